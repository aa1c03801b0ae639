//! The L2 norm as a plain sum that neither overflows nor underflows.

use kernwise::{Float, kernel};

// The squares are summed three times over: scaled up, as they are, and scaled down. The root takes
// the sum that is in range. This is after J. L. Blue (1978), but with no choice for each element.

const fn two_to(power: i64) -> f64 {
    f64::from_bits(((1023 + power) as u64) << 52)
}

/// The [`ranges`] of f32 and f64. Every scaled square is normal, and 2^47 can be summed safely.
const SINGLE: [f64; 5] = [two_to(-25), two_to(86), two_to(25), two_to(-88), two_to(60)];
const DOUBLE: [f64; 5] = [two_to(-450), two_to(563), two_to(29), two_to(-540), two_to(500)];

/// In order: the norm below which the scaled-up sum is used, and that sum's scale; the least
/// magnitude in the scaled-down sum, that sum's scale, and the norm above which it is used.
#[kernel]
fn ranges<F: Float>() -> [F; 5] {
    let is_single = F::MANTISSA_DIGITS == f32::MANTISSA_DIGITS;
    [
        if is_single { F::from_f64(SINGLE[0]) } else { F::from_f64(DOUBLE[0]) },
        if is_single { F::from_f64(SINGLE[1]) } else { F::from_f64(DOUBLE[1]) },
        if is_single { F::from_f64(SINGLE[2]) } else { F::from_f64(DOUBLE[2]) },
        if is_single { F::from_f64(SINGLE[3]) } else { F::from_f64(DOUBLE[3]) },
        if is_single { F::from_f64(SINGLE[4]) } else { F::from_f64(DOUBLE[4]) },
    ]
}

/// The sum of [`scaled_squares`] over `f32`s.
#[kernel]
pub type Squares = [f32; 3];

#[kernel]
pub fn scaled_squares<F: Float>(grads: F) -> [F; 3] {
    let [small, up, floor, down, _] = ranges::<F>();
    // The limits keep CPUs from slow subnormals, and WGSL drivers from squaring before they scale.
    let (raised, lowered) = (small.min(grads.abs()) * up, floor.max(grads.abs()) * down);
    [raised * raised, grads * grads, lowered * lowered]
}

/// Whether the sum is of any elements, since even a 0 adds to its last part.
#[kernel]
pub fn has_terms(squares: Squares) -> bool {
    squares[2] != 0.0
}

#[kernel]
pub fn root<F: Float>(squares: [F; 3]) -> F {
    let [root, scale] = scaled_root(squares);
    if root.is_nan() { root } else { root / scale }
}

/// The norm times a scale that keeps it in range, and that scale.
#[kernel]
pub fn scaled_root<F: Float>([raised, plain, lowered]: [F; 3]) -> [F; 2] {
    let [small, up, _, down, large] = ranges::<F>();
    if plain.is_nan() {
        [plain, F::ONE]
    } else if lowered.sqrt() > large * down {
        [lowered.sqrt(), down]
    } else if plain.sqrt() < small {
        [raised.sqrt(), up]
    } else {
        [plain.sqrt(), F::ONE]
    }
}
