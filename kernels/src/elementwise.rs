//! Changes to each element on its own.

use kernwise::{Float, Input, Result, TensorsMut, kernel};

use crate::require;

/// Multiplies every element by `factor`: a number, a `&Scalar` or a `&PerTensor`.
pub fn scale<F: Float>(tensors: impl TensorsMut<F>, factor: impl Input<F>) -> Result<()> {
    #[kernel]
    fn scale<F: Float>(tensors: &mut F, factor: F) {
        *tensors *= factor;
    }

    scale::launch(tensors, factor)
}

/// Limits every element to `min..=max`. A NaN stays NaN.
///
/// # Errors
///
/// If `min` is above `max`, or either is NaN.
pub fn clamp<F: Float>(tensors: impl TensorsMut<F>, min: F, max: F) -> Result<()> {
    #[kernel]
    fn clamp<F: Float>(tensors: &mut F, min: F, max: F) {
        *tensors = tensors.clamp(min, max);
    }

    require(min <= max, || format!("cannot clamp to {min}..={max}; pass numbers with min <= max"))?;
    clamp::launch(tensors, min, max)
}
