//! Rotary position embeddings, which turn pairs of a head's items by an angle for each pair.

use kernwise::{Float, kernel};

/// Turns each item of the first half of `x` with its match in the second half, as Llama does in
/// `transformers`. `cos` and `sin` are half as long as `x`.
#[kernel(grad)]
pub fn rope<F: Float>(y: &mut [F], x: &[F], cos: &[F], sin: &[F]) {
    let half = cos.len();
    assert!(y.len() == x.len() && x.len() == 2 * half && sin.len() == half);
    for i in 0..half {
        y[i] = x[i] * cos[i] - x[i + half] * sin[i];
        y[i + half] = x[i] * sin[i] + x[i + half] * cos[i];
    }
}

/// As [`rope()`], where each pair is two neighbours, as in GPT-J.
#[kernel(grad)]
pub fn rope_interleaved<F: Float>(y: &mut [F], x: &[F], cos: &[F], sin: &[F]) {
    assert!(y.len() == x.len() && x.len() == 2 * cos.len() && sin.len() == cos.len());
    for i in 0..cos.len() {
        y[2 * i] = x[2 * i] * cos[i] - x[2 * i + 1] * sin[i];
        y[2 * i + 1] = x[2 * i] * sin[i] + x[2 * i + 1] * cos[i];
    }
}
