//! How f32 results are kept in 16 bits, without losing updates smaller than the last bit.
//!
//! The rounding works on a magnitude's *ordinal*: its f32 bits as an integer, whose low bits the
//! 16-bit type drops. The store that follows rounds nothing: the value is exact, or is truncated.

#![allow(missing_docs, reason = "public only for the expansion of `fuse!`")]

use kernwise::{bf16, kernel};
use miniserde::{Deserialize, Serialize};

use super::spec::MomentKind;

/// How weights are stored. Checkpoints spell it as safetensors does.
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dtype {
    F32,
    F16,
    #[serde(rename = "BF16")]
    Bf16,
}

/// How a parameter's moments are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Precision {
    #[serde(rename = "exact")]
    Exact,
    #[serde(rename = "compact")]
    Compact,
    #[serde(rename = "quantized")]
    Quantized,
}

impl Precision {
    /// For the last two, this is also the name of the optimizer's method that chooses it.
    pub fn name(self) -> &'static str {
        ["exact", "compact", "quantized"][self as usize]
    }

    /// The greatest relative distance between two values that a moment can have.
    pub fn epsilon(self) -> f32 {
        [f32::EPSILON, bf16::EPSILON.into(), 1.0 / 16.0][self as usize]
    }

    pub fn of_moment(self, kind: MomentKind) -> Self {
        if kind == MomentKind::Exact { Self::Exact } else { self }
    }

    pub fn format(self) -> StateFormat {
        if self == Self::Exact { StateFormat::Exact } else { StateFormat::Stochastic }
    }

    pub fn has_low_part(self, dtype: Dtype) -> bool {
        self == Self::Exact && dtype != Dtype::F32
    }
}

/// The precision of the parameters that have not opted out of it, and the seed of their rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    pub precision: Precision,
    pub seed: u64,
}

impl Mode {
    pub const EXACT: Self = Self { precision: Precision::Exact, seed: 0 };

    /// The seed as Philox's key.
    pub fn key(self) -> [u32; 2] {
        [self.seed as u32, (self.seed >> 32) as u32]
    }
}

/// How the update kernel stores 16-bit values.
#[kernel]
#[derive(Clone, Copy)]
pub enum StateFormat {
    /// A 16-bit weight is the nearest value, and its low part counts the f32 ULPs to the exact one.
    /// A low part is under half a 16-bit ULP, so it cannot change a weight that the caller sets.
    Exact,
    /// 16-bit weights and bf16 moments round up or down at random, and are right on average.
    Stochastic,
}

/// The number of ordinals from one power of two to the next.
const BINADE: u32 = 1 << 23;
/// The ordinal of a NaN that is still a NaN when it is rounded up or down.
const MIDDLE_NAN: u32 = 0x7fc0_0000;
/// The ordinal of the greatest finite f16. No draw takes a value from there to infinity.
const GREATEST_F16: u32 = 0x477f_e000;
/// The least normal f16. Below it f16 values are evenly spaced, and f32 values are not.
const F16_FLOOR: f32 = 1.0 / 16384.0;

/// The bits of an ordinal that a 16-bit type drops.
#[kernel]
fn dropped(dtype: Dtype) -> u32 {
    if dtype == Dtype::F16 { 0x1fff } else { 0xffff }
}

#[kernel]
fn ordinal(value: f32, dtype: Dtype) -> u32 {
    let size = value.abs();
    if dtype == Dtype::F16 && size < F16_FLOOR {
        return (size + F16_FLOOR).to_bits() - BINADE;
    }
    size.to_bits().min(MIDDLE_NAN)
}

#[kernel]
fn from_ordinal(ordinal: u32, sign: f32, dtype: Dtype) -> f32 {
    if dtype == Dtype::F16 && ordinal < f32::to_bits(F16_FLOOR) {
        return (f32::from_bits(ordinal + BINADE) - F16_FLOOR).copysign(sign);
    }
    f32::from_bits(ordinal).copysign(sign)
}

#[kernel]
pub fn restore(format: StateFormat, weight: f32, low: i32, dtype: Dtype) -> f32 {
    match format {
        // The low part may be from before the caller set the weight to zero or infinity.
        StateFormat::Exact if dtype != Dtype::F32 && weight.is_finite() => {
            let exact = (ordinal(weight, dtype) as i32).wrapping_add(low);
            from_ordinal(exact.max(ordinal(0.0, dtype) as i32) as u32, weight, dtype)
        }
        _ => weight,
    }
}

#[kernel]
pub fn store_weight(
    format: StateFormat,
    exact: f32,
    weight: &mut f32,
    low: &mut i32,
    dtype: Dtype,
    noise: &mut u32,
) {
    let (whole, mask, draw) = (ordinal(exact, dtype), dropped(dtype), draw(noise) >> 16);
    match (format, dtype) {
        (_, Dtype::F32) => *weight = exact,
        (StateFormat::Exact, _) => {
            // Ties go away from zero: then every low part fits in an i16.
            let rounded = (whole + mask / 2 + 1) & !mask;
            (*weight, *low) = (from_ordinal(rounded, exact, dtype), whole as i32 - rounded as i32);
        }
        (_, Dtype::Bf16) => *weight = stochastic_bf16(exact, draw),
        (_, Dtype::F16) => {
            let raised = if whole < GREATEST_F16 { whole + (draw & mask) } else { whole };
            *weight = from_ordinal(raised & !mask, exact, dtype);
        }
    }
}

/// `store_weight` for a weight with no low part.
#[kernel]
pub fn round_weight(exact: f32, dtype: Dtype, noise: &mut u32) -> f32 {
    let (mut weight, mut low) = (0.0, 0);
    store_weight(StateFormat::Stochastic, exact, &mut weight, &mut low, dtype, noise);
    weight
}

#[kernel]
pub fn store_moment(format: StateFormat, kind: MomentKind, moment: &mut f32, noise: &mut u32) {
    if matches!(format, StateFormat::Stochastic) && kind != MomentKind::Exact {
        *moment = stochastic_bf16(*moment, draw(noise) >> 16);
    }
}

/// A NaN, and a value that might round up to infinity, are left for storage to truncate.
#[kernel]
fn stochastic_bf16(value: f32, draw: u32) -> f32 {
    let rounded = f32::from_bits(value.to_bits().wrapping_add(draw) & 0xffff_0000);
    // The product overflows from the greatest bf16 on, which a GPU tests faster than `abs(value)`.
    if (value * (256.0 / 255.0)).is_finite() { rounded } else { value }
}

/// Seeds an element's random draws with one hash. The multipliers are MurmurHash3's.
#[kernel]
pub fn first_noise(key: u32, index: u32) -> u32 {
    let mut bits = index.wrapping_add(key);
    bits = (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b);
    bits = (bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35);
    bits ^ (bits >> 16)
}

/// A random word, whose upper bits are the best. An odd multiplier keeps the state uniform.
#[kernel]
pub fn draw(noise: &mut u32) -> u32 {
    *noise = noise.wrapping_mul(0x9e37_79b9);
    *noise
}

#[cfg(test)]
mod tests {
    use kernwise::f16;

    use super::StateFormat::{Exact, Stochastic};
    use super::*;

    type Narrow = fn(f32) -> f32;

    const GRIDS: [(Dtype, Narrow); 2] = [
        (Dtype::Bf16, |x| bf16::from_f32(x).to_f32()),
        (Dtype::F16, |x| f16::from_f32(x).to_f32()),
    ];

    fn floor(grid: Dtype) -> f32 {
        if grid == Dtype::F16 { F16_FLOOR } else { 0.0 }
    }

    fn stored(format: StateFormat, exact: f32, grid: Dtype, mut noise: u32) -> (f32, i32) {
        let (mut weight, mut low) = (0.0, 0);
        store_weight(format, exact, &mut weight, &mut low, grid, &mut noise);
        (weight, low)
    }

    #[test]
    fn a_split_weight_is_the_nearest_and_loses_nothing() {
        for (grid, narrow) in GRIDS {
            let values = (0..=u32::MAX).step_by(0x1001).map(f32::from_bits);
            for exact in values.filter(|&exact| narrow(exact).is_finite()) {
                let (weight, low) = stored(Exact, exact, grid, 0);
                let slack = if exact.abs() < floor(grid) { 2_f32.powi(-37) } else { 0.0 };
                assert_eq!((narrow(weight), i32::from(low as i16)), (weight, low));
                let is_nearest = (weight - exact).abs() <= (narrow(exact) - exact).abs() + slack;
                assert!(is_nearest || weight.is_infinite(), "{exact:e} became {weight:e}");
                let restored = restore(Exact, weight, low, grid);
                assert!((restored - exact).abs() <= slack || weight.is_infinite(), "{exact:e}");
            }
        }
    }

    #[test]
    fn a_stale_low_part_never_changes_a_weight() {
        for (grid, narrow) in GRIDS {
            let half = dropped(grid) as i32 / 2;
            for weight in [0.0, -0.0, 6e-8, -1.0, 65504.0, f32::INFINITY].map(narrow) {
                for low in [-half - 1, -1, 1, half] {
                    let exact = restore(Exact, weight, low, grid);
                    assert_eq!(stored(Exact, exact, grid, 0).0.to_bits(), weight.to_bits());
                }
            }
        }
    }

    #[test]
    fn stochastic_rounding_is_right_on_average() {
        for (grid, narrow) in GRIDS {
            for exact in [1.0001, -0.7, 1e-7, 3e-5, 2.0] {
                let draws = (0..100_000).map(|at| first_noise(7, at));
                let rounded = draws.map(|noise| stored(Stochastic, exact, grid, noise).0);
                let errors = rounded.inspect(|&x| assert_eq!(narrow(x), x)).map(|x| x - exact);
                let mean = errors.map(f64::from).sum::<f64>() / 1e5;
                let step = exact.abs().max(floor(grid)) * dropped(grid) as f32 / BINADE as f32;
                assert!(mean.abs() < 0.005 * f64::from(step), "{exact:e} is off by {mean:e}");
            }
        }
    }

    #[test]
    fn no_draw_makes_a_finite_moment_infinite() {
        for bits in bf16::MAX.to_f32().to_bits()..=f32::MAX.to_bits() {
            let mut moment = f32::from_bits(bits);
            store_moment(Stochastic, MomentKind::Any, &mut moment, &mut first_noise(0, bits));
            assert_eq!(moment.to_bits() >> 16, u32::from(bf16::MAX.to_bits()));
        }
    }

    #[test]
    fn every_nan_stays_one() {
        for nan in [0x7fff_ffff, 0xffff_ffff, 0x7fc0_0000].map(f32::from_bits) {
            for format in [Exact, Stochastic] {
                assert!(GRIDS.iter().all(|&(grid, _)| stored(format, nan, grid, 1).0.is_nan()));
                let mut moment = nan;
                store_moment(format, MomentKind::Any, &mut moment, &mut 1);
                assert!(moment.is_nan());
            }
        }
    }
}
