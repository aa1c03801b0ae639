//! Moments in 8 bits: a code for each element, and a scale for each block of them.
//!
//! A code is a small float `y` from 2 upwards, with 4 bits of mantissa, and stands for `(y − 2) · scale`.
//! So there is a zero, and neighbouring codes are 3 to 6% apart down to values hundreds of times smaller
//! than the block's greatest. A *signed* block spends the top bit on the sign, and has 3 bits of exponent.
//! Any other has 4, which gives a square the range that it needs.
//!
//! A scale is a power of two, stored as its f32 exponent, which is odd if the block is signed. So every
//! back end gets the same bits, and a value that stays the same keeps its code while its neighbours change.

#![allow(missing_docs, reason = "public only for the expansion of `fuse!`")]

use kernwise::kernel;

use super::spec::MomentKind;

/// The elements that share a scale. One thread of a GPU holds them all.
pub const BLOCK: usize = 16;
/// The blocks in a row of a pass that only reads the moments.
pub const BLOCKS_IN_ROW: usize = 64;
/// The bits of an f32's mantissa that a code drops.
const DROPPED: u32 = 19;
/// The draw that rounds to the nearest code.
const NEAREST: u32 = 1 << 31;
/// The bits of 2, which is code 0.
const ORIGIN: u32 = 0x4000_0000;

#[kernel]
fn is_signed(kind: MomentKind, scale: u32) -> bool {
    kind == MomentKind::Signed || (kind == MomentKind::Any && scale & 1 == 1)
}

/// A key that orders finite values by magnitude. Infinity and NaN wrap round to the least keys, so
/// that they do not take their neighbours' precision.
#[kernel]
pub fn magnitude(value: f32) -> i32 {
    (value.abs().to_bits() as i32).wrapping_add(1 << 23)
}

/// The scale of a block whose greatest `magnitude` is `top`.
#[kernel]
pub fn block_scale(kind: MomentKind, top: i32, has_negative: bool) -> u32 {
    let is_signed = kind == MomentKind::Signed || has_negative;
    // The eighth that is added leaves room to round up to the greatest code.
    let exponent = ((top as u32 + (1 << 20)) >> 23) as i32 - 1;
    // Within these bounds no code is subnormal or infinite.
    if is_signed {
        (exponent - 8).clamp(5, 245) as u32 | 1
    } else {
        (exponent - 15).clamp(4, 238) as u32 & !1
    }
}

#[kernel]
pub fn decode(kind: MomentKind, code: u32, scale: u32) -> f32 {
    let sign = if is_signed(kind, scale) { code & 0x80 } else { 0 };
    let raised = f32::from_bits(ORIGIN + ((code ^ sign) << DROPPED));
    let scale = f32::from_bits(scale << 23);
    let size = raised.mul_add(scale, -2.0 * scale);
    f32::from_bits(size.to_bits() + (sign << 24))
}

/// Rounds up or down as the uniform `draw` falls, and is right on average. To nearest, a decay of
/// 0.999 would never move a code.
#[kernel]
pub fn encode(kind: MomentKind, value: f32, scale: u32, draw: u32) -> u32 {
    let is_signed = is_signed(kind, scale);
    let inverse = f32::from_bits((254 - scale) << 23);
    let greatest = ORIGIN + (if is_signed { 0x7f } else { 0xff } << DROPPED);
    let raised = value.abs().mul_add(inverse, 2.0).to_bits().min(greatest);
    // A square that became 0 under a first moment that did not would give a huge step.
    let least = (ORIGIN + value.abs().to_bits()).min(ORIGIN + (1 << DROPPED));
    let code =
        (if is_signed { raised } else { raised.max(least) } + (draw >> (32 - DROPPED))) >> DROPPED;
    // The store drops all but the low byte.
    if is_signed { code | value.to_bits() >> 31 << 7 } else { code }
}

/// `decode` for a moment that stays in f32 among quantized ones.
#[kernel]
pub fn read_exact(_: MomentKind, value: f32, _scale: u32) -> f32 {
    value
}

/// Likewise for `encode`.
#[kernel]
pub fn write_exact(_: MomentKind, value: f32, _scale: u32, _draw: u32) -> f32 {
    value
}

#[kernel]
pub(super) fn decode_block(values: &mut [f32], codes: &[u32], scale: u32) {
    for i in 0..codes.len() {
        values[i] = decode(MomentKind::Any, codes[i], scale);
    }
}

/// 1 for a value that `encode` would change by more than rounding, and otherwise 0.
#[kernel]
pub(super) fn lacks_code(value: f32, kind: MomentKind) -> u32 {
    (!value.is_finite() || (kind == MomentKind::Square && value < 0.0)) as u32
}

/// Rounds to nearest.
#[kernel]
pub(super) fn encode_block(codes: &mut [u32], scale: &mut u32, values: &[f32], kind: MomentKind) {
    let top = values.iter().map(|&value| magnitude(value)).fold(0, i32::max);
    let has_negative = values.iter().any(|value| value.is_sign_negative());
    let new = block_scale(kind, top, kind == MomentKind::Any && has_negative);
    for i in 0..values.len() {
        codes[i] = encode(kind, values[i], new, NEAREST);
    }
    *scale = new;
}

#[cfg(test)]
mod tests {
    use super::MomentKind::{Any, Signed, Square};
    use super::*;

    fn stored(kind: MomentKind, value: f32, greatest: f32, draw: u32) -> f32 {
        let scale = block_scale(kind, magnitude(greatest), value < 0.0);
        decode(Any, encode(kind, value, scale, draw) & 0xff, scale)
    }

    #[test]
    fn a_value_lies_between_its_two_codes_and_is_their_mean() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let greatest = 10_f32.powf(60.0 * random.f32() - 30.0);
            for (kind, sign, range) in
                [(Signed, -1.0, 950.0), (Any, -1.0, 950.0), (Square, 1.0, 245e3)]
            {
                let value = sign * greatest * f32::powf(range, -random.f32());
                let [low, high] = [0, u32::MAX].map(|draw| stored(kind, value, greatest, draw));
                let gap = (high - low).abs();
                assert!(
                    gap <= value.abs() / 16.0 + 1.1 * greatest / range,
                    "{value:e} of {greatest:e}"
                );
                let draws = (0..256).map(|at| stored(kind, value, greatest, at << 24));
                let mean = draws.map(f64::from).sum::<f64>() / 256.0;
                assert!(
                    (mean - f64::from(value)).abs() <= f64::from(gap / 200.0 + value.abs() * 1e-5)
                );
            }
        }
    }

    #[test]
    fn only_a_square_of_zero_is_stored_as_zero() {
        for kind in [Square, Any] {
            assert_eq!(stored(kind, 0.0, 1.0, u32::MAX), 0.0);
            for (value, greatest) in [(1e-30, 1e30), (1e-39, 1.0), (1e-39, 1e-39)] {
                assert!(stored(kind, value, greatest, 0).is_normal());
            }
        }
    }

    #[test]
    fn nothing_is_stored_as_infinite_or_takes_its_neighbours_scale() {
        for kind in [Signed, Square, Any] {
            assert!((1.6e38..=f32::MAX).contains(&stored(kind, f32::MAX, f32::MAX, u32::MAX)));
            for spoilt in [f32::INFINITY, f32::NAN] {
                assert!(magnitude(spoilt) < magnitude(0.0));
                assert!((1.0..4.0).contains(&stored(kind, spoilt, 1.0, u32::MAX)));
            }
        }
    }
}
