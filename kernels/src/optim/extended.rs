//! Numbers with f32's digits and a far wider range.
//!
//! A norm of f32s, or a ratio of two norms, may lie outside f32's range, and wgpu has no f64. These
//! round as f32 does, so inside its range they give the same bits. They are too slow to use for
//! each element.

use std::ops::{Add, Div, Mul};

use kernwise::kernel;

use crate::norm::euclidean::{Squares, scaled_root};

/// `fraction · 2^exponent`. The fraction's magnitude is in `1.0..2.0`, unless it is 0 or not finite.
#[kernel]
#[derive(Clone, Copy, Debug)]
pub struct Extended {
    pub fraction: f32,
    pub exponent: i32,
}

/// Infinity has this exponent and 0 has its negative, so that exponents order all magnitudes.
const INFINITE_EXPONENT: i32 = 1 << 20;
const TWO_TO_64: f32 = (1_u128 << 64) as f32;

/// `2^exponent`, for an exponent in `-126..=127`.
#[kernel]
pub fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) as u32) << 23)
}

#[kernel]
impl Extended {
    pub fn new(value: f32) -> Self {
        Self::with_exponent(value, 0)
    }

    /// `value · 2^exponent`.
    fn with_exponent(value: f32, exponent: i32) -> Self {
        if !value.is_finite() {
            return Self { fraction: value, exponent: INFINITE_EXPONENT };
        }
        let (normal, bias) =
            if value.is_normal() { (value, 127) } else { (value * TWO_TO_64, 191) };
        if !normal.is_normal() {
            return Self { fraction: 0.0, exponent: -INFINITE_EXPONENT };
        }
        let bits = normal.to_bits();
        Self {
            fraction: f32::from_bits(bits & 0x807f_ffff | 0x3f80_0000),
            exponent: exponent + (bits >> 23 & 0xff) as i32 - bias,
        }
    }

    /// The L2 norm, from the summed squares.
    pub fn root(squares: Squares) -> Self {
        let [root, scale] = scaled_root(squares);
        Self::new(root) / Self::new(scale)
    }

    /// The nearest f32, which may be infinite.
    pub fn to_f32(self) -> f32 {
        let Self { fraction, exponent } = self;
        if !fraction.is_normal() {
            fraction
        } else if exponent > 127 {
            f32::INFINITY.copysign(fraction)
        } else if exponent >= -126 {
            fraction * power_of_two(exponent)
        } else {
            fraction * power_of_two(exponent.max(-190) + 64) / TWO_TO_64
        }
    }

    /// The lesser of two numbers that are neither negative nor NaN.
    pub fn lesser(self, other: Self) -> Self {
        if (self.exponent, self.fraction) < (other.exponent, other.fraction) { self } else { other }
    }
}

#[kernel]
impl Add for Extended {
    type Output = Self;

    #[allow(
        clippy::suspicious_arithmetic_impl,
        reason = "the fractions are scaled to one exponent"
    )]
    fn add(self, other: Self) -> Self {
        let exponent = self.exponent.max(other.exponent);
        let aligned = |it: Self| it.fraction * power_of_two((it.exponent - exponent).max(-126));
        Self::with_exponent(aligned(self) + aligned(other), exponent)
    }
}

#[kernel]
impl Mul for Extended {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self::with_exponent(self.fraction * other.fraction, self.exponent + other.exponent)
    }
}

/// The divisor must be finite and not 0.
#[kernel]
impl Div for Extended {
    type Output = Self;

    fn div(self, divisor: Self) -> Self {
        // WGSL may turn the division of a NaN into anything.
        if !self.fraction.is_finite() {
            return self;
        }
        Self::with_exponent(self.fraction / divisor.fraction, self.exponent - divisor.exponent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_rounds_as_f32_does_and_keeps_its_range() {
        let mut random = fastrand::Rng::with_seed(1);
        let wide = |it: Extended| f64::from(it.fraction) * 2_f64.powi(it.exponent);
        for _ in 0..20_000 {
            let [a, b] = [(); 2].map(|()| f32::from_bits(random.u32(1..f32::INFINITY.to_bits())));
            let ([x, y], [wide_a, wide_b]) = ([a, b].map(Extended::new), [a, b].map(f64::from));
            assert_eq!(x.lesser(y).to_f32(), a.min(b));
            for (found, single, double) in [
                (x * y, a * b, wide_a * wide_b),
                (x / y, a / b, wide_a / wide_b),
                (x + y, a + b, wide_a + wide_b),
            ] {
                assert!((wide(found) / double - 1.0).abs() < 6e-8, "{a:e} and {b:e}");
                // A subnormal is rounded twice.
                let slack = u32::from(single < f32::MIN_POSITIVE);
                assert!(found.to_f32().to_bits().abs_diff(single.to_bits()) <= slack);
            }
        }
    }
}
