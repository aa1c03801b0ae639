//! Layers that take a row of logits. Each subtracts the largest, so that no exponential overflows.

#![allow(clippy::needless_range_loop, reason = "an index reads as the formula does")]

use kernwise::{Float, Unordered, detach, kernel};

/// `exp(x) / Σ exp(x)`. A row that is all −∞ gives NaN, as in PyTorch.
#[kernel(grad)]
pub fn softmax<F: Float>(y: &mut [F], x: &[F]) {
    assert!(y.len() == x.len());
    let top = detach(x.iter().copied().fold(F::NEG_INFINITY, F::max));
    let share = x.iter().map(|&v| (v - top).exp()).sum::<F>().recip();
    for i in 0..x.len() {
        y[i] = (x[i] - top).exp() * share;
    }
}

/// The [`softmax()`] of `x · scale + mask`. A mask of −∞ hides an item, and one of 0 shows it.
#[kernel(grad)]
pub fn masked_softmax<F: Float>(y: &mut [F], x: &[F], mask: &[F], scale: F) {
    assert!(y.len() == x.len() && mask.len() == x.len());
    let logit = |i: usize| x[i] * scale + mask[i];
    let top = detach((0..x.len()).map(logit).fold(F::NEG_INFINITY, F::max));
    let share = (0..x.len()).map(|i| (logit(i) - top).exp()).sum::<F>().recip();
    for i in 0..x.len() {
        y[i] = (logit(i) - top).exp() * share;
    }
}

/// The [`softmax()`] of `x · scale` over the items up to and including `last`. Those after it get 0.
///
/// In attention, `last` is a tensor of each query's position. With `u32::MAX` it hides nothing.
#[kernel(grad)]
pub fn causal_softmax<F: Float>(y: &mut [F], x: &[F], last: u32, scale: F) {
    assert!(y.len() == x.len());
    let logit = |i: usize| if i as u32 <= last { x[i] * scale } else { F::NEG_INFINITY };
    let top = detach((0..x.len()).map(logit).fold(F::NEG_INFINITY, F::max));
    let share = (0..x.len()).map(|i| (logit(i) - top).exp()).sum::<F>().recip();
    for i in 0..x.len() {
        y[i] = (logit(i) - top).exp() * share;
    }
}

/// `x − ln Σ exp(x)`.
#[kernel(grad)]
pub fn log_softmax<F: Float>(y: &mut [F], x: &[F]) {
    assert!(y.len() == x.len());
    let top = detach(x.iter().copied().fold(F::NEG_INFINITY, F::max));
    let log_sum = x.iter().map(|&v| (v - top).exp()).sum::<F>().ln();
    for i in 0..x.len() {
        y[i] = x[i] - top - log_sum;
    }
}

/// One row's loss, `−log_softmax(logits)[label]`, or 0 if the label is `ignored`.
///
/// `smoothing` is the share of the target that is spread over all classes, as PyTorch's
/// `label_smoothing` is. Any other label beyond the row gives NaN.
#[kernel(grad)]
pub fn cross_entropy<F: Float>(logits: &[F], label: u32, ignored: u32, smoothing: F) -> F {
    let top = detach(logits.iter().copied().fold(F::NEG_INFINITY, F::max));
    let (mut exponentials, mut gaps) = (F::ZERO, F::ZERO);
    for &logit in logits {
        exponentials += (logit - top).exp();
        gaps += top - logit;
    }
    if label == ignored {
        return F::ZERO;
    }
    assert!((label as usize) < logits.len());
    // A hidden class has an infinite gap, which a smoothing of 0 must not turn into NaN.
    let smoothed =
        if smoothing == F::ZERO { F::ZERO } else { smoothing * gaps / F::from_usize(logits.len()) };
    exponentials.ln() + (F::ONE - smoothing) * (top - logits[label as usize]) + smoothed
}

/// The position of the first largest item, or of the first NaN.
#[kernel]
pub fn argmax<F: Float>(x: &[F]) -> u32 {
    assert!(!x.is_empty());
    let is_above = |a: F, b: F| a > b || (a.is_nan() && !b.is_nan());
    let wins = |a: (F, u32), b: (F, u32)| is_above(a.0, b.0) || (!is_above(b.0, a.0) && a.1 < b.1);
    let items = x.iter().copied().zip(0..);
    items.fold_unordered((F::NEG_INFINITY, u32::MAX), |a, b| if wins(b, a) { b } else { a }).1
}
