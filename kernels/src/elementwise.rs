//! Changes to each element on its own.

use kernwise::{Float, Input, Result, Tensors, TensorsMut, kernel};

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

/// Adds each of `grads` to its tensor in `sums`.
///
/// Keep the sums in f32 even if the gradients have 16 bits, in which small terms would be lost. An
/// optimizer takes them as gradients, and [`Param::zeroing`](crate::optim::Param::zeroing) clears them.
pub fn accumulate<F: Float>(sums: impl TensorsMut<F>, grads: impl Tensors<F>) -> Result<()> {
    #[kernel]
    fn accumulate<F: Float>(sums: &mut F, grads: F) {
        *sums += grads;
    }

    accumulate::launch(sums, grads)
}

/// Updates exponential moving averages: each becomes `decay · average + (1 − decay) · weight`.
///
/// Keep the averages in f32, since 16 bits would round most updates away.
///
/// # Errors
///
/// If `decay` is not in `0..=1`.
pub fn update_average<F: Float>(
    averages: impl TensorsMut<F>,
    weights: impl Tensors<F>,
    decay: f64,
) -> Result<()> {
    #[kernel]
    fn update_average<F: Float>(averages: &mut F, weights: F, rate: F) {
        *averages += rate * (weights - *averages);
    }

    require((0.0..=1.0).contains(&decay), || {
        format!("cannot average with `decay` = {decay}; pass 0 to 1")
    })?;
    update_average::launch(averages, weights, F::from_f64(1.0 - decay))
}
