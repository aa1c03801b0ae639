//! The activations' derivatives. Derived from the code, they would be wrong at 0 and NaN at infinity.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use kernwise::{Float, kernel};

use super::{CUBIC, LINEAR, normal_cdf, tanh_divisor};

#[kernel]
pub(super) fn relu<F: Float>(x: F) -> F {
    if x <= F::ZERO { F::ZERO } else { F::ONE }
}

#[kernel]
pub(super) fn sigmoid<F: Float>(x: F) -> F {
    let small = (-x.abs()).exp();
    small / ((F::ONE + small) * (F::ONE + small))
}

#[kernel]
pub(super) fn silu<F: Float>(x: F) -> F {
    super::sigmoid(x) + x.clamp(F::MIN, F::MAX) * sigmoid(x)
}

#[kernel]
pub(super) fn erf<F: Float>(x: F) -> F {
    F::from_f64(FRAC_2_SQRT_PI) * (-x * x).exp()
}

#[kernel]
pub(super) fn gelu<F: Float>(x: F) -> F {
    let density = F::from_f64(FRAC_1_SQRT_2 / 2.0) * erf(x * F::FRAC_1_SQRT_2);
    normal_cdf(x) + x.clamp(F::MIN, F::MAX) * density
}

#[kernel]
pub(super) fn gelu_tanh<F: Float>(x: F) -> F {
    let gate = tanh_divisor(x).recip();
    // Beyond ±30 the gate is exactly 0 or 1, so the clamp only keeps the cubic finite.
    let x = x.clamp(F::from_f32(-30.0), F::from_f32(30.0));
    gate + gate * (F::ONE - gate) * x * (F::from_f64(LINEAR) + F::from_f64(3.0 * CUBIC) * x * x)
}
