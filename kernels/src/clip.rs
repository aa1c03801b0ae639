//! Gradient clipping, with PyTorch's arithmetic.

use kernwise::{Float, Result, Scalar, Sum, Tensors, TensorsMut, kernel};

use crate::collective::Collective;
use crate::collective::exchange::{RankExchange, RankStatus, with_exchange};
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
        *grads = clipped(*grads, norm, max_norm);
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

/// Like [`clip_grad_norm`], for one rank's share of the gradients. It clips by, and returns, the
/// norm over all ranks, which all get with the same bits on the same kind of device.
///
/// `is_replicated` picks, by their positions in the list, the tensors that are equal on all ranks.
/// They count once.
///
/// # Errors
///
/// Also if the gradients are not on the collective's device. The other ranks do not hang then: they
/// get a NaN, and their gradients stay as they are. So do all, if they pass different settings.
pub fn clip_grad_norm_sharded(
    mut grads: impl TensorsMut<f32>,
    is_replicated: impl Fn(usize) -> bool,
    max_norm: impl Into<f64>,
    norm: Norm,
    collective: &dyn Collective,
) -> Result<Scalar<f32>> {
    #[kernel]
    fn clip(grads: &mut f32, norm: f32, max_norm: f32, status: RankStatus) {
        if status == RankStatus::Ready {
            *grads = clipped(*grads, norm, max_norm);
        }
    }

    let grads = grads.views_mut();
    with_exchange(collective, &mut None, |exchange| {
        let max_norm: f32 = checked_limit("max_norm", max_norm.into())?;
        let (before, status) = shared_norm(&grads, is_replicated, (max_norm, norm), exchange)?;
        clip::launch(grads, &before, max_norm, &status)?;
        Ok(before)
    })
}

/// The norm that [`clip_grad_norm_sharded`] would return, with the same errors. It clips nothing.
pub fn grad_norm_sharded(
    grads: impl Tensors<f32>,
    is_replicated: impl Fn(usize) -> bool,
    norm: Norm,
    collective: &dyn Collective,
) -> Result<Scalar<f32>> {
    with_exchange(collective, &mut None, |exchange| {
        Ok(shared_norm(grads, is_replicated, (f32::INFINITY, norm), exchange)?.0)
    })
}

/// The norm over all ranks and their common status. They must agree on `max_norm` and `norm`.
fn shared_norm(
    grads: impl Tensors<f32>,
    is_replicated: impl Fn(usize) -> bool,
    (max_norm, norm): (f32, Norm),
    exchange: &mut RankExchange,
) -> Result<(Scalar<f32>, Scalar<RankStatus>)> {
    #[kernel]
    fn if_all_are_ready(norm: f32, status: RankStatus) -> f32 {
        if status == RankStatus::Ready { norm } else { f32::NAN }
    }

    let (grads, device) = (grads.views(), exchange.collective.device());
    require(grads.iter().all(|grads| grads.device() == device), || {
        format!("the collective is on {}; put the gradients there", device.name())
    })?;
    let [shards, replicas] = [false, true].map(|wanted| {
        let picked = grads.iter().enumerate().filter(|(at, _)| is_replicated(*at) == wanted);
        grad_norm(Vec::from_iter(picked.map(|(_, grads)| grads.clone())), norm)
    });
    let (own, settings) = ([shards?, replicas?], [max_norm, norm.power()]);
    let (norms, status) = exchange.share(&own, RankStatus::Ready, 1.0, settings)?;
    Ok((if_all_are_ready::reduce(Sum, &grad_norm(norms, norm)?, &status)?, status))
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

/// What clipping adds to a norm before it divides by it.
pub(crate) const NORM_PADDING: f64 = 1e-6;

#[kernel]
fn clipped<F: Float>(grad: F, norm: F, max_norm: F) -> F {
    let padded = norm + F::from_f64(NORM_PADDING);
    let factor = max_norm / padded;
    if padded <= max_norm {
        grad
    } else if factor.is_normal() {
        grad * factor
    } else {
        // The factor has underflowed, so it is applied in two parts, which `abs` keeps apart in WGSL.
        let room = F::from_f64(16.0);
        ((grad * (room / padded)).abs() * (max_norm / room)).copysign(grad)
    }
}

pub(crate) fn checked_limit<F: Float>(name: &str, limit: f64) -> Result<F> {
    require(limit >= 0.0, || format!("cannot clip with `{name}` = {limit}; pass 0 or more"))?;
    Ok(F::from_f64(limit))
}
