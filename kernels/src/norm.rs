//! Norms of all the elements of a list together.

use kernwise::{Result, Scalar, Sum, Tensors, kernel};

/// Which norm to take.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Norm {
    /// The square root of the sum of squares.
    L2,
}

/// The sum of the squares of all elements. Unlike [`grad_norm`], it can overflow or underflow.
pub fn reduce_sum_sq(tensors: impl Tensors<f32>) -> Result<Scalar<f32>> {
    #[kernel]
    fn square(tensors: f32) -> f32 {
        tensors * tensors
    }

    square::reduce(Sum, tensors)
}

/// The norm of all elements together: 0 if there are none, and NaN if any is.
///
/// It neither overflows nor underflows where the true norm fits in an `f32`.
pub fn grad_norm(grads: impl Tensors<f32>, norm: Norm) -> Result<Scalar<f32>> {
    let Norm::L2 = norm;
    let squares = sorted_square::reduce(Sum, grads)?;
    // The sum of one value: a new scalar that needs no upload.
    root::reduce(Sum, &squares)
}

/// A sum of squares in three parts, each scaled to stay in range (J. L. Blue's method, 1978).
#[kernel]
#[derive(Clone, Copy, Default)]
pub(crate) struct Squares {
    small: f32,
    medium: f32,
    large: f32,
}

const fn two_to(power: i32) -> f32 {
    f32::from_bits(((127 + power) as u32) << 23)
}

// Every scaled square is a normal number of at most 2^80, so 2^47 of them can be added.
const SMALL: f32 = two_to(-50);
const LARGE: f32 = two_to(40);
const SCALE_UP: f32 = two_to(88);
const SCALE_DOWN: f32 = two_to(-88);

#[kernel]
pub(crate) fn sorted_square(grads: f32) -> Squares {
    let (is_small, is_large) = (grads.abs() < SMALL, grads.abs() > LARGE);
    let scale = if is_small {
        SCALE_UP
    } else if is_large {
        SCALE_DOWN
    } else {
        1.0
    };
    let scaled = grads * scale;
    let square = scaled * scaled;
    Squares {
        small: if is_small { square } else { 0.0 },
        medium: if scale == 1.0 { square } else { 0.0 },
        large: if is_large { square } else { 0.0 },
    }
}

#[kernel]
pub(crate) fn root(squares: Squares) -> f32 {
    let medium = squares.medium.sqrt();
    // Beside any large element, the small ones are far below the last bit.
    let other = if squares.large > 0.0 {
        squares.large.sqrt() * SCALE_UP
    } else {
        squares.small.sqrt() * SCALE_DOWN
    };
    if squares.medium.is_nan() || other == 0.0 {
        return medium;
    }
    let (longer, shorter) = (medium.max(other), medium.min(other));
    let ratio = shorter / longer;
    longer * (1.0 + ratio * ratio).sqrt()
}
