//! Changes to each element on its own.

use kernwise::{Input, Result, TensorsMut, kernel};

use crate::require;

/// Multiplies every element by `factor`: an `f32`, a `&Scalar` or a `&PerTensor`.
pub fn scale(tensors: impl TensorsMut<f32>, factor: impl Input<f32>) -> Result<()> {
    #[kernel]
    fn scale(tensors: &mut f32, factor: f32) {
        *tensors *= factor;
    }

    scale::launch(tensors, factor)
}

/// Limits every element to `min..=max`. A NaN stays NaN.
///
/// # Errors
///
/// If `min` is above `max`, or either is NaN.
pub fn clamp(tensors: impl TensorsMut<f32>, min: f32, max: f32) -> Result<()> {
    #[kernel]
    fn clamp(tensors: &mut f32, min: f32, max: f32) {
        *tensors = tensors.clamp(min, max);
    }

    require(min <= max, || format!("cannot clamp to {min}..={max}; pass numbers with min <= max"))?;
    clamp::launch(tensors, min, max)
}
