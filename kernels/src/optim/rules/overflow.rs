//! What keeps the rules' arithmetic within f32's range.
//!
//! Each rule computes its formula as it stands, and turns to these only if a result is not finite.

use kernwise::kernel;

use super::Decay;

/// The greatest f32 whose square is finite.
const GREATEST_ROOT: f32 = 1.844_674_3e19;
/// The root of the least normal f32.
const LEAST_ROOT: f32 = 1.084_202_2e-19;
/// The factor of room that [`shrink`] makes.
const HEADROOM: f32 = 65536.0;

/// Turns infinity into the greatest finite value of its sign.
#[kernel]
pub fn saturate(value: f32) -> f32 {
    f32::from_bits(value.to_bits() - value.is_infinite() as u32)
}

/// Updates the second moment `square` with `g`, which is `grad` after weight decay, and returns `g`.
///
/// If the moment does not fit, it saturates, `g` is cut to the greatest gradient that would fit by
/// itself, and the first moment `mean` starts again. The rules do not depend on the gradients'
/// scale, so a lone spike still takes the steps of the formula.
#[kernel]
pub fn average_square(square: &mut f32, mean: &mut f32, mut g: f32, grad: f32, beta: Decay) -> f32 {
    let old = beta.keep * *square;
    *square = old + beta.take * g * g;
    if !square.is_finite() && grad.is_finite() {
        let limit = GREATEST_ROOT / beta.take.max(f32::MIN_POSITIVE).sqrt();
        g = g.clamp(-limit, limit);
        (*square, *mean) = (saturate(old + beta.take * g * g), 0.0);
    }
    g
}

/// `√square · scale + eps`. Where `square` has underflowed and `eps` is too small to stand in for
/// it, this takes it for the least normal f32, so that a step is too short and never too long.
#[kernel]
pub fn denominator(square: f32, scale: f32, eps: f32) -> f32 {
    // Unlike `max`, a choice between bits keeps a NaN.
    let (exact, least) = (square.sqrt() * scale + eps, LEAST_ROOT * scale);
    f32::from_bits(exact.to_bits().max(least.to_bits()))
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
