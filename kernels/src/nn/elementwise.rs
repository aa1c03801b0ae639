//! Layers that take each element by itself.

use kernwise::{Float, kernel};

use crate::math::{gelu, silu};
use crate::random::{Key, uniform};

/// `silu(gate) · up`.
#[kernel(grad)]
pub fn swiglu<F: Float>(gate: F, up: F) -> F {
    silu(gate) * up
}

/// `gelu(gate) · up`, with the exact [`gelu()`].
#[kernel(grad)]
pub fn geglu<F: Float>(gate: F, up: F) -> F {
    gelu(gate) * up
}

/// 0 with the probability `rate`, and otherwise `x / (1 − rate)`. A rate outside `0..=1` gives NaN.
///
/// Pass [`Index`](kernwise::Index) as `index`, and a new `key` for each call. The backward pass takes
/// the same key and draws again, so no mask is stored.
#[kernel(grad)]
pub fn dropout<F: Float>(x: F, key: Key, index: usize, rate: F) -> F {
    assert!(F::ZERO <= rate && rate <= F::ONE);
    if F::from_f32(uniform(key, index)) < rate { F::ZERO } else { x / (F::ONE - rate) }
}
