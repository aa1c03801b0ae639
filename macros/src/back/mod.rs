//! Prints the IR. Types are resolved by now, so only a bug in the op table can make this fail.

mod cuda;
pub mod namer;
pub mod rust;
pub mod shader;
mod support;
mod target;
mod template;
mod wgsl;

pub use cuda::Cuda;
pub use target::Target;
pub use wgsl::Wgsl;

use proc_macro2::Span;

use crate::diagnostic::{Result, refuse_at};
use crate::front;
use crate::ir::Function;
use crate::ir::ops::Instance;

/// Lowers the definition of a row that has no template for the current target.
fn definition(row: Instance) -> Result<Function> {
    let lowered = row.op.definition.map(|definition| front::lower_definition(row, definition));
    lowered.unwrap_or_else(|| {
        refuse_at(
            Span::call_site(),
            format!("`{}` has no definition, which is a bug in kernwise", row.symbol()),
        )
    })
}
