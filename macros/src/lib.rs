//! The compiler behind `#[kernel]`. Use it through the `kernwise` crate, which documents it.
//!
//! An item passes through these modules in order:
//!
//! 1. `expand` emits what needs no knowledge of other items, and starts a `chain` that gathers
//!    the signatures and layouts of those that the item names.
//! 2. `front` infers types and lowers the body to the `ir`.
//!    It records what it assumes from spelling, which `expand` has rustc confirm.
//! 3. `autodiff` makes the IR of its derivatives, if they are asked for.
//! 4. `rows` finds the parallel loops of a kernel that takes slices.
//! 5. `back` prints the IR as WGSL, CUDA C and Rust, and `valid` has naga check the WGSL.

mod autodiff;
mod back;
mod chain;
mod diagnostic;
mod expand;
mod front;
#[cfg(test)]
mod fuzz;
mod ir;
mod rows;
mod valid;

use proc_macro::TokenStream;
use proc_macro_crate::FoundCrate;
use quote::{format_ident, quote};

#[allow(missing_docs, reason = "documented where `kernwise` re-exports it")]
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::begin(options.into(), item.into()).into()
}

/// Calls `callback!` with each built-in method's name, and a `_` for each of its arguments.
#[doc(hidden)]
#[proc_macro]
pub fn with_methods(callback: TokenStream) -> TokenStream {
    expand::with_methods(callback.into()).into()
}

/// Ends a `chain`: finishes expanding an item, given the interfaces of its dependencies.
#[doc(hidden)]
#[proc_macro]
pub fn resume(gathered: TokenStream) -> TokenStream {
    expand::resume(gathered.into()).into()
}

/// The path of the runtime's items for generated code, under the name that the caller gave it.
fn runtime() -> proc_macro2::TokenStream {
    let name = match proc_macro_crate::crate_name("kernwise") {
        Ok(FoundCrate::Name(name)) => format_ident!("{name}"),
        Ok(FoundCrate::Itself) | Err(_) => format_ident!("kernwise"),
    };
    quote!(::#name::__private)
}
