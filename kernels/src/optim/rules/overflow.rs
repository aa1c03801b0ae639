//! What keeps the rules' arithmetic within f32's range.
//!
//! Each rule computes its formula as it stands, and turns to these only if a result is not finite.

use kernwise::kernel;

/// What [`shrink`] divides by.
const HEADROOM: f32 = 65536.0;

/// Turns infinity into the greatest finite value of its sign.
#[kernel]
pub fn saturate(value: f32) -> f32 {
    f32::from_bits(value.to_bits() - value.is_infinite() as u32)
}

/// The decay rate `β` of a second moment, and the limit that follows from it.
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SquareDecay {
    keep: f32,
    take: f32,
    /// The greatest gradient whose share of the moment fits.
    limit: f32,
}

impl SquareDecay {
    /// For the moment `keep · v + take · g²`.
    pub fn new(keep: f64, take: f64) -> Self {
        let limit = (f64::from(f32::MAX) / take).sqrt().min(f32::MAX.into());
        Self { keep: keep as f32, take: take as f32, limit: limit as f32 }
    }

    pub fn of_average(beta: f64) -> Self {
        Self::new(beta, 1.0 - beta)
    }
}

/// Updates the second moment `square` with `g`, which is `grad` after weight decay, and returns `g`.
///
/// If the moment does not fit, it saturates, `g` is cut to the greatest gradient that would fit by
/// itself, and the first moment `mean` starts again. The rules do not depend on the gradients'
/// scale, so a lone spike still takes the steps of the formula.
#[kernel]
pub fn average_square(
    square: &mut f32,
    mean: &mut f32,
    g: f32,
    grad: f32,
    beta: SquareDecay,
) -> f32 {
    let old = beta.keep * *square;
    *square = (beta.take * g).mul_add(g, old);
    if *square <= f32::MAX {
        return g;
    }
    let cut = if grad.is_finite() { g.clamp(-beta.limit, beta.limit) } else { g };
    // A WGSL driver may have squared `g` first, and overflowed for that reason alone.
    let again = old + (beta.take * cut).abs() * cut.abs();
    *square = if grad.is_finite() { saturate(again) } else { again };
    if g.abs() >= beta.limit || again.is_infinite() {
        *mean = 0.0;
    }
    cut
}

/// `√square`, where a square that has underflowed counts as the least normal f32. With a tiny `eps`
/// the step is then too short, and never too long.
#[kernel]
pub fn root(square: f32) -> f32 {
    // Unlike `f32::max`, the maximum of the bits keeps a NaN.
    f32::from_bits(square.to_bits().max(f32::to_bits(f32::MIN_POSITIVE))).sqrt()
}

/// Scales an input down, for a second try at a step that is linear in its inputs.
#[kernel]
pub fn shrink(value: f32) -> f32 {
    // The test keeps a WGSL driver from moving the division past the overflow.
    if value.is_finite() { value / HEADROOM } else { value }
}

/// Undoes [`shrink`] for a moment, which saturates.
#[kernel]
pub fn grow(shrunk: f32) -> f32 {
    saturate(shrunk * HEADROOM)
}

/// `w` less a step that was computed from [shrunk](shrink) inputs, and may itself not fit.
#[kernel]
pub fn after_shrunk_step(w: f32, shrunk: f32) -> f32 {
    let step = shrunk * HEADROOM;
    if step.is_finite() { w - step } else { (shrink(w) - shrunk) * HEADROOM }
}
