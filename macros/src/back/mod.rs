//! Prints the IR. Types are settled by now, so only a fault in the table can make this fail.

mod cuda;
mod form;
pub mod namer;
pub mod rust;
pub mod shader;
mod support;
mod target;
mod wgsl;

pub use cuda::Cuda;
pub use target::Target;
pub use wgsl::Wgsl;

use proc_macro2::Span;

use crate::diagnostic::{Result, refuse_at};
use crate::front;
use crate::ir::Function;
use crate::ir::ops::Instance;

/// A row that has no form in the target at hand, as a function.
fn definition(row: Instance) -> Result<Function> {
    let lowered = row.op.definition.map(|definition| front::lower_definition(row, definition));
    lowered.unwrap_or_else(|| {
        refuse_at(
            Span::call_site(),
            format!("`{}` has no definition, which is a bug in kernwise", row.symbol()),
        )
    })
}
