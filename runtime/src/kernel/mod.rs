//! What `#[kernel]` emits: definitions, which are linked here, and entry points for the CPU.

#![allow(missing_docs, reason = "public only for generated code")]

pub mod confirm;
mod def;
mod entry;
pub mod link;
mod reduction;
mod tile;

pub use def::{Access, Def, Leaf, ParamDef, Prim, Source, TypeLayout};
pub use entry::Entry;
pub(crate) use entry::TileFn;
pub use reduction::{Combine, Combiner, Reduction};
pub use tile::{Column, TILE, fold, store_result};

/// Marks the form of a `#[kernel(grad)]` that also takes and returns tangents, for its callers.
pub struct Tangent<F>(F);
/// Marks its backward kernel.
pub struct Backward<F>(F);

/// Never implemented. It gives the error for a `backward` that a `#[kernel(grad)]` cannot have.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no `backward` or `apply`, though other kernels can use its derivative",
    label = "these need a kernel that takes a float, returns one float, and has no `&mut`",
    note = "call it from such a kernel, with one for each result"
)]
pub trait HasBackward {}

/// Implemented by the hidden type that shares a kernel's name. `F` is `()`, or for a generic kernel
/// the float of one instance; either may be marked.
///
/// # Safety
///
/// The GPUs run the text in `DEF` unchecked. It must be a function with the parameters and result
/// that `DEF` declares, and touch no memory but those and its own locals.
#[allow(unsafe_code, reason = "the back ends trust the definition")]
pub unsafe trait Kernel<F> {
    const DEF: &'static Def;

    /// Runs the kernel on `len` elements, at most [`TILE`]. For `ADDS`, see [`store_result`].
    ///
    /// There is a column for each parameter, and then one for the result if there is one. Those
    /// of primitives and of the result are laid out with a stride of `TILE` (see `Value::load`).
    /// That of a compound parameter holds one value, which serves the whole tile.
    fn tile<const ADDS: bool>(_len: usize, _columns: &mut [Column<'_>]) {}

    /// For a kernel of the form `fn(V, V) -> V`, combines the lanes of a column into the first.
    fn fold(_len: usize, _column: &mut [u32]) {}
}
