//! Numbers with f32's digits and a far wider range.
//!
//! A norm of f32s, or a ratio of two norms, may lie outside f32's range, and wgpu has no f64. These
//! round as f32 does, so inside its range they give the same bits. They are too slow to use for
//! each element.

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

/// `value · 2^exponent`.
#[kernel]
pub fn with_exponent(value: f32, exponent: i32) -> Extended {
    if !value.is_finite() {
        return Extended { fraction: value, exponent: INFINITE_EXPONENT };
    }
    let (normal, bias) = if value.is_normal() { (value, 127) } else { (value * TWO_TO_64, 191) };
    if !normal.is_normal() {
        return Extended { fraction: 0.0, exponent: -INFINITE_EXPONENT };
    }
    let bits = normal.to_bits();
    Extended {
        fraction: f32::from_bits(bits & 0x807f_ffff | 0x3f80_0000),
        exponent: exponent + (bits >> 23 & 0xff) as i32 - bias,
    }
}

#[kernel]
pub fn extend(value: f32) -> Extended {
    with_exponent(value, 0)
}

/// The nearest f32, which may be infinite.
#[kernel]
pub fn narrow(Extended { fraction, exponent }: Extended) -> f32 {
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

/// `2^exponent`, for an exponent in `-126..=127`.
#[kernel]
pub fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) as u32) << 23)
}

#[kernel]
pub fn product(a: Extended, b: Extended) -> Extended {
    with_exponent(a.fraction * b.fraction, a.exponent + b.exponent)
}

/// `a / b`, for a divisor that is finite and not 0.
#[kernel]
pub fn quotient(a: Extended, b: Extended) -> Extended {
    // WGSL may turn the division of a NaN into anything.
    if !a.fraction.is_finite() {
        return a;
    }
    with_exponent(a.fraction / b.fraction, a.exponent - b.exponent)
}

#[kernel]
pub fn sum(a: Extended, b: Extended) -> Extended {
    let exponent = a.exponent.max(b.exponent);
    let first = a.fraction * power_of_two((a.exponent - exponent).max(-126));
    let second = b.fraction * power_of_two((b.exponent - exponent).max(-126));
    with_exponent(first + second, exponent)
}

/// The lesser of two numbers that are neither negative nor NaN.
#[kernel]
pub fn lesser(a: Extended, b: Extended) -> Extended {
    let is_first = a.exponent < b.exponent || (a.exponent == b.exponent && a.fraction < b.fraction);
    if is_first { a } else { b }
}

/// The L2 norm, from the summed squares.
#[kernel]
pub fn extended_root(squares: Squares) -> Extended {
    let [root, scale] = scaled_root(squares);
    quotient(extend(root), extend(scale))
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
            let ([x, y], [wide_a, wide_b]) = ([a, b].map(extend), [a, b].map(f64::from));
            assert_eq!(narrow(lesser(x, y)), a.min(b));
            for (found, single, double) in [
                (product(x, y), a * b, wide_a * wide_b),
                (quotient(x, y), a / b, wide_a / wide_b),
                (sum(x, y), a + b, wide_a + wide_b),
            ] {
                assert!((wide(found) / double - 1.0).abs() < 6e-8, "{a:e} and {b:e}");
                // A subnormal is rounded twice.
                let slack = u32::from(single < f32::MIN_POSITIVE);
                assert!(narrow(found).to_bits().abs_diff(single.to_bits()) <= slack);
            }
        }
    }
}
