//! Gradient clipping, with PyTorch's arithmetic.

use kernwise::{Float, Result, Scalar, TensorsMut, kernel};

use crate::{Norm, clamp, grad_norm, require};

/// Scales all gradients by `max_norm / (norm + 1e-6)`, if that is below 1, and returns their
/// [norm](grad_norm) from before.
///
/// As in PyTorch, a norm that is not finite spoils the gradients. To skip such a step, and to save
/// a pass over memory, use [`Optimizer::clip_norm`](crate::optim::Optimizer::clip_norm).
///
/// # Errors
///
/// If `max_norm` is negative or NaN, or [`grad_norm`] fails.
pub fn clip_grad_norm<F: Float>(
    mut grads: impl TensorsMut<F>,
    max_norm: impl Into<f64>,
    norm: Norm,
) -> Result<Scalar<F>> {
    #[kernel]
    fn clip<F: Float>(grads: &mut F, norm: F, max_norm: F) {
        *grads *= clip_factor(norm, max_norm);
    }

    let max_norm: F = checked_limit("max_norm", max_norm.into())?;
    let grads = grads.views_mut();
    let Some(device) = grads.first().map(|first| first.device().clone()) else {
        return grad_norm(grads, norm);
    };
    device.batch(|| {
        let before = grad_norm(&grads, norm)?;
        clip::launch(grads, &before, max_norm)?;
        Ok(before)
    })
}

/// Limits every gradient to `-limit..=limit`. A NaN stays NaN.
///
/// # Errors
///
/// If `limit` is negative or NaN.
pub fn clip_grad_value<F: Float>(grads: impl TensorsMut<F>, limit: F) -> Result<()> {
    let limit: F = checked_limit("limit", limit.to_f64())?;
    clamp(grads, -limit, limit)
}

#[kernel]
pub(crate) fn clip_factor<F: Float>(norm: F, max_norm: F) -> F {
    let padded = norm + F::from_f64(1e-6);
    if padded <= max_norm { F::ONE } else { max_norm / padded }
}

pub(crate) fn checked_limit<F: Float>(name: &str, limit: f64) -> Result<F> {
    require(limit >= 0.0, || format!("cannot clip with `{name}` = {limit}; pass 0 or more"))?;
    Ok(F::from_f64(limit))
}
