//! The L2 norm as a plain sum that neither overflows nor underflows.

use kernwise::{Float, kernel};

const fn two_to(power: i64) -> f64 {
    f64::from_bits(((1023 + power) as u64) << 52)
}

// Every scaled square is a normal number, and small enough that 2^47 of them can be added.
const SINGLE: [f64; 4] = [two_to(-50), two_to(40), two_to(88), two_to(-88)];
const DOUBLE: [f64; 4] = [two_to(-480), two_to(480), two_to(564), two_to(-564)];

/// Where small elements end and large ones begin, and what each kind is scaled by.
#[kernel]
fn ranges<F: Float>() -> [F; 4] {
    if F::MANTISSA_DIGITS == f32::MANTISSA_DIGITS {
        [
            F::from_f64(SINGLE[0]),
            F::from_f64(SINGLE[1]),
            F::from_f64(SINGLE[2]),
            F::from_f64(SINGLE[3]),
        ]
    } else {
        [
            F::from_f64(DOUBLE[0]),
            F::from_f64(DOUBLE[1]),
            F::from_f64(DOUBLE[2]),
            F::from_f64(DOUBLE[3]),
        ]
    }
}

/// The sum of [`sorted_square`] over `f32`s.
#[kernel]
pub type Squares = [f32; 3];

/// The square as that of a small, a medium or a large element, each scaled so that its sum stays
/// in range (J. L. Blue's method, 1978).
#[kernel]
pub fn sorted_square<F: Float>(grads: F) -> [F; 3] {
    let [small, large, up, down] = ranges::<F>();
    let (is_small, is_large) = (grads.abs() < small, grads.abs() > large);
    let scale = if is_small {
        up
    } else if is_large {
        down
    } else {
        F::ONE
    };
    let scaled = grads * scale;
    let square = scaled * scaled;
    [
        if is_small { square } else { F::ZERO },
        if scale == F::ONE { square } else { F::ZERO },
        if is_large { square } else { F::ZERO },
    ]
}

#[kernel]
pub fn root<F: Float>([small, medium, large]: [F; 3]) -> F {
    let [_, _, up, down] = ranges::<F>();
    // Beside any large element, the small ones are far below the last bit.
    let other = if large > F::ZERO { large.sqrt() * up } else { small.sqrt() * down };
    if medium.is_nan() || other == F::ZERO {
        return medium.sqrt();
    }
    medium.sqrt().hypot(other)
}
