//! Conversions to and from low-precision formats.

use std::cmp::Ordering;

use kernwise::kernel;

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Affine {
    pub scale: f32,
    pub zero_point: i8,
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rounding {
    NearestEven,
    TowardZero,
    /// `noise` is uniform in `0.0..1.0`.
    Stochastic {
        noise: f32,
    },
}

/// Eight 4-bit weights, low nibble first, each stored with an offset of 8.
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Q4Block {
    pub scale: f32,
    pub nibbles: [u8; 4],
}

#[kernel]
impl Q4Block {
    fn levels(&self) -> impl Iterator<Item = i8> {
        self.nibbles.into_iter().flat_map(|byte| [byte & 0x0f, byte >> 4]).map(|n| n as i8 - 8)
    }
}

#[kernel]
pub fn quantize_i8(x: f32, params: Affine, rounding: Rounding) -> i8 {
    let scaled = x / params.scale;
    let rounded = match rounding {
        Rounding::NearestEven => scaled.round_ties_even(),
        Rounding::TowardZero => scaled.trunc(),
        Rounding::Stochastic { noise } => (scaled + noise).floor(),
    };
    let shifted = (rounded as i32).saturating_add(params.zero_point.into());
    shifted.clamp(i8::MIN.into(), i8::MAX.into()) as i8
}

#[kernel]
pub fn pack_q4(weights: &[f32; 8]) -> Q4Block {
    let max_abs = weights.iter().copied().map(f32::abs).reduce(f32::max).unwrap_or(0.0);
    let scale = max_abs / 7.0;
    let inverse = if scale == 0.0 { 0.0 } else { scale.recip() };
    let level = |w: f32| ((w * inverse).round() + 8.0).clamp(0.0, 15.0) as u8;
    let nibbles = std::array::from_fn(|i| level(weights[2 * i]) | (level(weights[2 * i + 1]) << 4));
    Q4Block { scale, nibbles }
}

#[kernel]
pub fn dot_q4_q8(block: &Q4Block, activations: &[i8; 8], activation_scale: f32) -> f32 {
    let sum: i32 = block.levels().zip(activations).map(|(w, &a)| i32::from(w) * i32::from(a)).sum();
    sum as f32 * block.scale * activation_scale
}

/// The bits of the nearest bfloat16, ties to even.
#[kernel]
pub fn f32_to_bf16(x: f32) -> u16 {
    const QUIET: u16 = 0x0040;

    let bits = x.to_bits();
    let (high, low) = ((bits >> 16) as u16, bits as u16);
    if x.is_nan() {
        return high | QUIET;
    }
    match low.cmp(&0x8000) {
        Ordering::Less => high,
        Ordering::Equal => high + (high & 1),
        Ordering::Greater => high + 1,
    }
}

#[test]
fn launches_agree_with_calls() {
    agrees!(
        quantize_i8(x, params, rounding),
        [
            (0.73, Affine { scale: 0.02, zero_point: -5 }, Rounding::NearestEven),
            (-1.29, Affine { scale: 0.05, zero_point: 0 }, Rounding::TowardZero),
            (0.314, Affine { scale: 0.01, zero_point: 12 }, Rounding::Stochastic { noise: 0.8 }),
            (9.0, Affine { scale: 0.02, zero_point: 3 }, Rounding::NearestEven),
        ]
    );
    agrees!(
        pack_q4(&weights),
        [
            [0.12, -0.5, 0.33, 0.0, 0.7, -0.21, 0.04, -0.68],
            [1.0, 2.0, 3.0, 4.0, -5.0, -6.0, -7.0, -8.5],
            [0.0; 8],
        ]
    );
    agrees!(
        dot_q4_q8(&block, &activations, activation_scale),
        [
            (
                Q4Block { scale: 0.1, nibbles: [0x39, 0x8b, 0x6f, 0x18] },
                [1, -2, 3, 4, 5, -6, 7, 8],
                0.5
            ),
            (Q4Block { scale: 0.02, nibbles: [0xff, 0x00, 0xf0, 0x7a] }, [127; 8], 0.01),
            (Q4Block { scale: 1.5, nibbles: [0x12; 4] }, [-128, 90, 0, 17, -45, 3, 64, -1], 0.003),
        ]
    );
    agrees!(f32_to_bf16(x), [1.0, -0.1, 259.0 / 256.0, f32::MAX, f32::NAN,]);
}
