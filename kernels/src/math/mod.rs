//! Activations and other functions, to launch or to call from your own kernels.
//!
//! Each serves `f32` and `f64`, keeps a NaN, and reaches its limit at an infinity. Each is a
//! `#[kernel(grad)]`.
//!
//! ```
//! use kernwise::{Device, bf16, kernel};
//! use kernwise_kernels::math::{cast, silu};
//!
//! #[kernel]
//! fn swiglu(gate: f32, up: f32) -> f32 {
//!     silu(gate) * up
//! }
//!
//! let x = Device::best()?.upload(&[0.0_f32, 20.0])?;
//! let narrow = cast::map::<_, bf16>(&swiglu::map::<f32>(&x, 0.5)?)?;
//! assert_eq!(narrow.to_vec()?, [0.0, 10.0].map(bf16::from_f32));
//! # Ok::<(), kernwise::Error>(())
//! ```

mod error_function;
mod slopes;

use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E, SQRT_2};

pub use error_function::erf;
use kernwise::{Float, kernel};

use self::error_function::tail;

/// Returns `x`. Launched from one storage type into another, it converts between them.
#[kernel(grad)]
pub fn cast<F: Float>(x: F) -> F {
    x
}

/// `max(x, 0)`.
#[kernel(grad = slopes::relu)]
pub fn relu<F: Float>(x: F) -> F {
    x.clamp(F::ZERO, F::INFINITY)
}

/// `1 / (1 + exp(−x))`.
#[kernel(grad = slopes::sigmoid)]
pub fn sigmoid<F: Float>(x: F) -> F {
    let small = (-x.abs()).exp();
    (if x >= F::ZERO { F::ONE } else { small }) / (F::ONE + small)
}

/// `ln(1 + exp(x))`.
#[kernel(grad = sigmoid)]
pub fn softplus<F: Float>(x: F) -> F {
    relu(x) + (-x.abs()).exp().ln_1p()
}

/// `x · sigmoid(x)`.
#[kernel(grad = slopes::silu)]
pub fn silu<F: Float>(x: F) -> F {
    gated(x, sigmoid(x))
}

/// `x · Φ(x)`, where Φ is the standard normal distribution function.
#[kernel(grad = slopes::gelu)]
pub fn gelu<F: Float>(x: F) -> F {
    gated(x, normal_cdf(x))
}

/// `Φ(x)`.
#[kernel]
fn normal_cdf<F: Float>(x: F) -> F {
    let beyond = F::from_f32(0.5) * tail(x.abs() * F::FRAC_1_SQRT_2);
    if x >= F::ZERO { F::ONE - beyond } else { beyond }
}

/// The approximation `x/2 · (1 + tanh(√(2/π) · (x + 0.044715 x³)))` to [`gelu()`].
#[kernel(grad = slopes::gelu_tanh)]
pub fn gelu_tanh<F: Float>(x: F) -> F {
    // `max` keeps −∞ from giving NaN. It also drops a NaN `x`, which the divisor keeps.
    F::MIN.max(x) / tanh_divisor(x)
}

/// `2u` is `x · (LINEAR + CUBIC x²)` in [`gelu_tanh()`]'s `tanh u`.
const LINEAR: f64 = FRAC_2_SQRT_PI * SQRT_2;
const CUBIC: f64 = 0.044715 * LINEAR;

/// `2 / (1 + tanh u)`, as `1 + exp(−2u)`, which does not cancel for negative `u`.
#[kernel]
fn tanh_divisor<F: Float>(x: F) -> F {
    F::ONE + (x * (F::from_f64(-LINEAR * LOG2_E) + F::from_f64(-CUBIC * LOG2_E) * x * x)).exp2()
}

/// `x · gate`, but 0 and not NaN for −∞, where the gate is 0.
#[kernel]
fn gated<F: Float>(x: F, gate: F) -> F {
    x.clamp(F::MIN, F::INFINITY) * gate
}
