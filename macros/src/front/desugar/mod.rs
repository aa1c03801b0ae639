//! Rewrites a function into plainer Rust that means the same, before anything else reads it.

mod imports;
mod macros;
mod receiver;

use syn::{Ident, ItemFn};

pub use self::receiver::{free_function, with_static_lifetimes, without_self_type};
use crate::diagnostic::Result;

/// Expands the standard macros and the body's `use` items. Returns the macros that were named
/// without a path, which a macro of the user's could be hiding.
pub fn function(item: &mut ItemFn) -> Result<Vec<Ident>> {
    let macros = macros::expand(item)?;
    imports::expand(item)?;
    Ok(macros)
}
