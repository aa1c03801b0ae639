//! Norms of all the elements of a list together.

use kernwise::{Float, Result, Scalar, Sum, Tensors, kernel};

/// Which norm to take.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Norm {
    /// The square root of the sum of squares.
    L2,
}

/// The sum of the squares of all elements. Unlike [`grad_norm`], it can overflow or underflow.
pub fn reduce_sum_sq<F: Float>(tensors: impl Tensors<F>) -> Result<Scalar<F>> {
    #[kernel]
    fn square<F: Float>(tensors: F) -> F {
        tensors * tensors
    }

    square::reduce(Sum, tensors)
}

/// The norm of all elements together: 0 if there are none, and NaN if any is.
///
/// It neither overflows nor underflows where the true norm fits in an `F`.
pub fn grad_norm<F: Float>(grads: impl Tensors<F>, norm: Norm) -> Result<Scalar<F>> {
    let Norm::L2 = norm;
    let squares = sorted_square::reduce(Sum, grads)?;
    // The sum of one value: a new scalar that needs no upload.
    root::reduce::<F>(Sum, &squares)
}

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
pub(crate) type Squares = [f32; 3];

/// The square as that of a small, a medium or a large element, each scaled so that its sum stays
/// in range (J. L. Blue's method, 1978).
#[kernel]
pub(crate) fn sorted_square<F: Float>(grads: F) -> [F; 3] {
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
pub(crate) fn root<F: Float>([small, medium, large]: [F; 3]) -> F {
    let [_, _, up, down] = ranges::<F>();
    // Beside any large element, the small ones are far below the last bit.
    let other = if large > F::ZERO { large.sqrt() * up } else { small.sqrt() * down };
    if medium.is_nan() || other == F::ZERO {
        return medium.sqrt();
    }
    medium.sqrt().hypot(other)
}
