//! Gradient clipping, with PyTorch's arithmetic.

use kernwise::{Result, Scalar, TensorsMut, kernel};

use crate::{Norm, clamp, grad_norm, require};

/// Scales all gradients by `max_norm / (norm + 1e-6)`, if that is below 1, and returns their
/// [norm](grad_norm) from before.
///
/// As in PyTorch, a norm that is not finite spoils the gradients. To skip such a step, and to save
/// a pass over memory, use [`Optimizer::clip_norm`](crate::optim::Optimizer::clip_norm).
///
/// # Errors
///
/// If `max_norm` is negative or NaN, or the gradients are on different devices.
pub fn clip_grad_norm(
    mut grads: impl TensorsMut<f32>,
    max_norm: impl Into<f64>,
    norm: Norm,
) -> Result<Scalar<f32>> {
    #[kernel]
    fn clip(grads: &mut f32, norm: f32, max_norm: f32) {
        *grads *= clip_factor(norm, max_norm);
    }

    let max_norm = checked_limit("max_norm", max_norm.into())?;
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
pub fn clip_grad_value(grads: impl TensorsMut<f32>, limit: f32) -> Result<()> {
    let limit = checked_limit("limit", limit.into())?;
    clamp(grads, -limit, limit)
}

#[kernel]
pub(crate) fn clip_factor(norm: f32, max_norm: f32) -> f32 {
    let padded = norm + 1e-6;
    if padded <= max_norm { 1.0 } else { max_norm / padded }
}

pub(crate) fn checked_limit(name: &str, limit: f64) -> Result<f32> {
    require(limit >= 0.0, || format!("cannot clip with `{name}` = {limit}; pass 0 or more"))?;
    Ok(limit as f32)
}
