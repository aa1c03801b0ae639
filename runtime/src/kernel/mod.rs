//! What `#[kernel]` emits: definitions, which are linked here, and entry points for the CPU.

#![allow(missing_docs, reason = "public only for generated code")]

pub mod confirm;
mod def;
mod entry;
mod identity;
pub mod lengths;
pub mod link;
pub mod marks;
mod reduction;
mod rows;
pub mod slice;
mod tile;

pub use def::{Access, Def, Leaf, ParamDef, Prim, Source, TypeLayout};
pub(crate) use entry::TileFn;
pub use entry::{BackwardEntry, Entry};
pub use reduction::{Combine, Combiner, Reduction};
pub use rows::{LengthFault, Loop, LoopDef, RowDef, SliceDef, SourceLine, loops};
pub use tile::{Column, TILE, fold, store_result};

/// Marks the form of a `#[kernel(grad)]` that also takes and returns tangents, for its callers.
pub struct Tangent<F>(F);
/// Marks the form that gives its callers the adjoints of its parameters.
pub struct Adjoint<F>(F);
/// Marks its backward kernel.
pub struct Backward<F>(F);

/// Types that mark the arguments of a kernel's const parameters, one for each type of parameter.
#[allow(non_camel_case_types)]
pub mod consts {
    macro_rules! markers {
        ($($ty:ident)*) => { $(pub struct $ty<const VALUE: core::primitive::$ty>;)* };
    }

    markers!(bool u8 u16 u32 u64 usize i8 i16 i32 i64);
}

/// Names a member of a `#[kernel] impl`, for a caller that has no path to it.
pub struct Key<const ID: u64>;

/// Implemented once for each [`Key`], so rustc infers the parameters. They repeat the associated
/// types, since a crate may implement this only for a type of its own.
pub trait Member<Kernel, Owner, Argument> {
    /// The hidden type that implements [`Kernel`](trait@Kernel).
    type Kernel;
    /// The `impl`'s `Self`.
    type Owner;
    /// An operator's right side, or the source of a `From`.
    type Argument;
}

/// Silences the callers of a kernel that calls a member which has no `#[kernel]`, and so is never
/// defined. `T` is then a type with an error in it, and rustc reports nothing on uses of that.
#[allow(non_upper_case_globals)]
pub trait Undefined<T> {
    const __Plain: T = unreachable!();
    const __Plainf32: T = unreachable!();
    const __Plainf64: T = unreachable!();
    const __Tangent: T = unreachable!();
    const __Tangentf32: T = unreachable!();
    const __Tangentf64: T = unreachable!();
    const __Adjoint: T = unreachable!();
    const __Adjointf32: T = unreachable!();
    const __Adjointf64: T = unreachable!();
}

/// Spreads an error in a part of a type to the whole of it.
pub trait Identity {
    type Is;
}

impl<T> Identity for T {
    type Is = T;
}

/// Never implemented. It gives the error for the `apply` of a kernel with a compound output.
#[diagnostic::on_unimplemented(
    message = "this kernel has no `apply`, since a tensor holds only numbers and `bool`s",
    note = "return those in a flat tuple or write each to a `&mut` parameter, and `apply` gives a tensor for each"
)]
pub trait HasPlainOutputs {}

/// Implemented by the hidden type that shares a kernel's name. `F` is `()`, or for a generic kernel
/// the float of one instance. Either may be marked, and followed in a tuple by [`consts`].
///
/// # Safety
///
/// The GPUs run the text in `DEF` unchecked. It must be a function with the parameters and result
/// that `DEF` declares, and touch no memory but those and its own locals. It may reach slices only
/// through the functions that the runtime defines for it.
#[allow(unsafe_code, reason = "the back ends trust the definition")]
pub unsafe trait Kernel<F> {
    const DEF: &'static Def;

    /// `DEF`, with no placeholder for a length in its layouts.
    #[inline]
    fn def() -> &'static Def {
        Self::DEF
    }

    /// Runs the kernel on `len` elements, at most [`TILE`]. For `ADDS`, see [`store_result`].
    ///
    /// There is a column for each parameter, and then one for the result if there is one. Those
    /// of primitives and of the result are laid out with a stride of `TILE` (see `Value::load`).
    /// That of a compound parameter holds one value, which serves the whole tile.
    /// That of a slice holds rows, and a kernel that has one takes a last column of their shapes.
    fn tile<const ADDS: bool>(_len: usize, _columns: &mut [Column<'_>]) {}

    /// For a kernel of the form `fn(V, V) -> V`, combines the lanes of a column into the first.
    fn fold(_len: usize, _column: &mut [u32]) {}
}
