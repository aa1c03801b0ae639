//! Layers that bring a row to a standard size.

use kernwise::{Float, detach, kernel};

/// `x / √(mean(x²) + eps) · weight`.
#[kernel(grad)]
pub fn rms_norm<F: Float>(y: &mut [F], x: &[F], weight: &[F], eps: F) {
    assert!(y.len() == x.len() && weight.len() == x.len());
    let mean_square = x.iter().map(|&v| v * v).sum::<F>() / F::from_usize(x.len());
    let scale = (mean_square + eps).sqrt().recip();
    for i in 0..x.len() {
        y[i] = x[i] * scale * weight[i];
    }
}

/// Writes `x + residual` to `sum`, and the [`rms_norm()`] of that to `y`, in one pass over memory.
#[kernel(grad)]
pub fn add_rms_norm<F: Float>(
    y: &mut [F],
    sum: &mut [F],
    x: &[F],
    residual: &[F],
    weight: &[F],
    eps: F,
) {
    assert!(sum.len() == x.len() && residual.len() == x.len());
    for i in 0..x.len() {
        sum[i] = x[i] + residual[i];
    }
    rms_norm(y, sum, weight, eps);
}

/// `(x − mean(x)) / √(variance(x) + eps) · weight + bias`.
#[kernel(grad)]
pub fn layer_norm<F: Float>(y: &mut [F], x: &[F], weight: &[F], bias: &[F], eps: F) {
    assert!(y.len() == x.len() && weight.len() == x.len() && bias.len() == x.len());
    // Measuring from one of the items keeps a large mean from rounding a small variance away.
    let origin = detach(x.first().copied().unwrap_or(F::ZERO));
    let mean = x.iter().map(|&v| v - origin).sum::<F>() / F::from_usize(x.len());
    let centred = |v: F| v - origin - mean;
    let variance = x.iter().map(|&v| centred(v) * centred(v)).sum::<F>() / F::from_usize(x.len());
    let scale = (variance + eps).sqrt().recip();
    for i in 0..x.len() {
        y[i] = centred(x[i]) * scale * weight[i] + bias[i];
    }
}
