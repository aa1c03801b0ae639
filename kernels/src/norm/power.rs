//! The norm for any power `p`, in units of the largest element so that no power leaves the range.

use kernwise::{Float, kernel};

#[kernel]
pub(super) fn size<F: Float>(grads: F) -> F {
    grads.abs()
}

/// Turns -∞, which is the `Max` of an empty tensor, into 0.
#[kernel]
pub(super) fn at_least_zero<F: Float>(peak: F) -> F {
    peak.clamp(F::ZERO, F::INFINITY)
}

#[kernel]
pub(super) fn term<F: Float>(grads: F, peak: F, p: F) -> F {
    // A power below 1 stays in range, and dividing by the peak could underflow a term that matters.
    if p < F::ONE {
        return grads.abs().powf(p);
    }
    // WGSL need not divide by the largest floats, nor make `x / x` exactly 1.
    let shrink = if peak > F::from_f64(1e30) { F::from_f64(0.25) } else { F::ONE };
    let (size, peak) = (grads.abs() * shrink, peak * shrink);
    if size < peak { (size / peak).min(F::ONE).powf(p) } else { F::ONE }
}

#[kernel]
pub(super) fn finish<F: Float>(terms: F, peak: F, p: F) -> F {
    if !peak.is_finite() {
        return at_least_zero(peak);
    }
    terms.powf(p.recip()) * if p < F::ONE { F::ONE } else { peak }
}
