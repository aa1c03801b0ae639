//! Gives a `#[kernel(grad)]` to PyTorch, as a function that autograd follows. See [`module!`].

mod call;
mod device;
mod dlpack;
mod error;
mod function;
mod module;
mod tensor;

/// For the expansion of [`module!`], and for the `kernwise` package. Not part of the public API.
#[doc(hidden)]
pub mod __private {
    pub use pyo3;

    pub use crate::call::{Call, Kind};
    pub use crate::device::{Location, Place};
    pub use crate::error::{in_callback, raised};
    pub use crate::function::{Function, Passes};
    pub use crate::tensor::{Dtype, Real, Word};
}
