//! Norms of a list, as a whole or tensor by tensor.

pub(crate) mod euclidean;
mod power;

use kernwise::{Float, Max, PerTensor, Result, Scalar, Sum, Tensors, kernel};

use self::euclidean::{root, scaled_squares};
use self::power::{at_least_zero, finish, size, term};
use crate::require;

/// Which norm to take.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Norm {
    /// The square root of the sum of squares.
    L2,
    /// The sum of the magnitudes.
    L1,
    /// The largest magnitude.
    Inf,
    /// `(Σ |x|ᵖ)^(1/p)`, for any `p` above 0. Unless `p` is 1, 2 or ∞, it reads the elements twice.
    /// Below 1, rounding errors grow as `1 / p`.
    P(f64),
}

impl Norm {
    pub(crate) fn power(self) -> f32 {
        match self {
            Self::L1 => 1.0,
            Self::L2 => 2.0,
            Self::Inf => f32::INFINITY,
            Self::P(p) => p as f32,
        }
    }

    /// Checks the power, and turns `P(1)`, `P(2)` and `P(∞)` into their faster variants.
    fn simplest(self) -> Result<Self> {
        let Self::P(p) = self else { return Ok(self) };
        require(p > 0.0, || format!("cannot take the norm with p = {p}; pass a power above 0"))?;
        Ok(match p {
            1.0 => Self::L1,
            2.0 => Self::L2,
            _ if p > f32::MAX.into() => Self::Inf,
            _ => Self::P(p.max(f32::MIN_POSITIVE.into())),
        })
    }
}

/// The sum of the squares of all elements. Unlike [`grad_norm`], it can overflow or underflow.
pub fn reduce_sum_sq<F: Float>(tensors: impl Tensors<F>) -> Result<Scalar<F>> {
    #[kernel]
    fn square<F: Float>(tensors: F) -> F {
        tensors * tensors
    }

    square::reduce(Sum, tensors)
}

/// The norm of all elements together: 0 if there are none, and NaN if any is.
///
/// It neither overflows nor underflows where the true norm fits in an `F`.
///
/// # Errors
///
/// If the power is not above 0, or the tensors are on different devices.
pub fn grad_norm<F: Float>(grads: impl Tensors<F>, norm: Norm) -> Result<Scalar<F>> {
    // The outer `Sum` is over one value. It serves to make a new scalar without an upload.
    match norm.simplest()? {
        Norm::L1 => size::reduce(Sum, grads),
        Norm::L2 => root::reduce::<F>(Sum, &scaled_squares::reduce(Sum, grads)?),
        Norm::Inf => at_least_zero::reduce(Sum, &size::reduce(Max, grads)?),
        Norm::P(p) => {
            let grads = &grads.views();
            let (peak, p) = (&size::reduce(Max, grads)?, F::from_f64(p));
            finish::reduce(Sum, &term::reduce(Sum, grads, peak, p)?, peak, p)
        }
    }
}

/// The [norm](grad_norm) of each tensor on its own, for logging.
///
/// ```
/// use kernwise_kernels::{Norm, tensor_norms};
///
/// let device = kernwise::Device::best()?;
/// let grads = vec![device.upload(&[3.0_f32, -4.0])?, device.upload(&[2.0_f32])?];
/// assert_eq!(tensor_norms(&grads, Norm::L1)?.to_vec()?, [7.0, 2.0]);
/// # Ok::<(), kernwise::Error>(())
/// ```
pub fn tensor_norms<F: Float>(tensors: impl Tensors<F>, norm: Norm) -> Result<PerTensor<F>> {
    let (tensors, norm) = (&tensors.views(), norm.simplest()?);
    let Some(first) = tensors.first().filter(|_| norm != Norm::L1) else {
        return size::reduce_each(Sum, tensors);
    };
    let mut norms = first.device().per_tensor(&vec![F::ZERO; tensors.len()])?;
    match norm {
        Norm::Inf => at_least_zero::map_into(&mut norms, &size::reduce_each(Max, tensors)?),
        Norm::P(p) => {
            let (peaks, p) = (&size::reduce_each(Max, tensors)?, F::from_f64(p));
            finish::map_into(&mut norms, &term::reduce_each(Sum, tensors, peaks, p)?, peaks, p)
        }
        _ => root::map_into(&mut norms, &scaled_squares::reduce_each(Sum, tensors)?),
    }?;
    Ok(norms)
}
