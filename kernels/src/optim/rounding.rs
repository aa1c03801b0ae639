//! How f32 results are kept in 16 bits, without losing updates smaller than the last bit.
//!
//! It is all done on a magnitude's *ordinal*: its bits as an f32, whose low end the 16-bit type
//! drops. Storage rounds nothing: values are exact in it, or it truncates them.

#![allow(missing_docs, reason = "public only for the expansion of `fuse!`")]

use kernwise::kernel;

use super::param::Stored;

#[kernel]
#[derive(Clone, Copy)]
pub enum Keeping {
    /// A 16-bit weight is the nearest value, and beside it a low part counts the f32 ULPs to the
    /// exact one. That stays below half a step of whatever weight the caller puts there.
    Exact,
    /// 16-bit weights and bf16 moments round up or down at random, and are right on average.
    Stochastic,
}

/// The ordinals from one power of two to the next.
const BINADE: u32 = 1 << 23;
/// Rounding this one up or down leaves a NaN.
const MIDDLE_NAN: u32 = 0x7fc0_0000;
/// The ordinal of the greatest finite f16. No draw takes a value from there to infinity.
const GREATEST_F16: u32 = 0x477f_e000;
/// Below this f16's steps no longer shrink, where f32's do.
const F16_FLOOR: f32 = 1.0 / 16384.0;

/// The bits of an ordinal that a 16-bit type drops.
#[kernel]
fn dropped(stored: Stored) -> u32 {
    if stored == Stored::F16 { 0x1fff } else { 0xffff }
}

#[kernel]
fn ordinal(value: f32, stored: Stored) -> u32 {
    let size = value.abs();
    if stored == Stored::F16 && size < F16_FLOOR {
        return (size + F16_FLOOR).to_bits() - BINADE;
    }
    size.to_bits().min(MIDDLE_NAN)
}

#[kernel]
fn from_ordinal(ordinal: u32, sign: f32, stored: Stored) -> f32 {
    if stored == Stored::F16 && ordinal < f32::to_bits(F16_FLOOR) {
        return (f32::from_bits(ordinal + BINADE) - F16_FLOOR).copysign(sign);
    }
    f32::from_bits(ordinal).copysign(sign)
}

#[kernel]
pub fn restore(keeping: Keeping, weight: f32, low: i32, stored: Stored) -> f32 {
    match keeping {
        // The low part may be from before the caller set the weight to zero or infinity.
        Keeping::Exact if stored != Stored::F32 && weight.is_finite() => {
            let exact = (ordinal(weight, stored) as i32).wrapping_add(low);
            from_ordinal(exact.max(ordinal(0.0, stored) as i32) as u32, weight, stored)
        }
        _ => weight,
    }
}

#[kernel]
pub fn store_weight(
    keeping: Keeping,
    exact: f32,
    weight: &mut f32,
    low: &mut i32,
    stored: Stored,
    noise: &mut u32,
) {
    let (whole, mask, draw) = (ordinal(exact, stored), dropped(stored), draw(noise));
    match (keeping, stored) {
        (_, Stored::F32) => *weight = exact,
        (Keeping::Exact, _) => {
            // Ties go away from zero: then every low part fits in an i16.
            let rounded = (whole + mask / 2 + 1) & !mask;
            (*weight, *low) = (from_ordinal(rounded, exact, stored), whole as i32 - rounded as i32);
        }
        (_, Stored::Bf16) => *weight = stochastic_bf16(exact, draw),
        (_, Stored::F16) => {
            let raised = if whole < GREATEST_F16 { whole + (draw & mask) } else { whole };
            *weight = from_ordinal(raised & !mask, exact, stored);
        }
    }
}

#[kernel]
pub fn store_moment(keeping: Keeping, moment: &mut f32, noise: &mut u32) {
    if let Keeping::Stochastic = keeping {
        *moment = stochastic_bf16(*moment, draw(noise));
    }
}

/// A NaN, and a value that might round up to infinity, are left for storage to truncate.
#[kernel]
fn stochastic_bf16(value: f32, draw: u32) -> f32 {
    let rounded = f32::from_bits(value.to_bits().wrapping_add(draw) & 0xffff_0000);
    // The product overflows from the greatest bf16 on. A GPU tests that faster than a magnitude.
    if (value * (256.0 / 255.0)).is_finite() { rounded } else { value }
}

/// One hash serves all of an element's draws. The multipliers are MurmurHash3's.
#[kernel]
pub fn first_noise(key: u32, index: u32) -> u32 {
    let mut bits = index.wrapping_add(key);
    bits = (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b);
    bits = (bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35);
    bits ^ (bits >> 16)
}

/// 16 random bits. An odd multiplier keeps the state uniform.
#[kernel]
fn draw(noise: &mut u32) -> u32 {
    *noise = noise.wrapping_mul(0x9e37_79b9);
    *noise >> 16
}

#[cfg(test)]
mod tests {
    use kernwise::{bf16, f16};

    use super::*;

    type Narrow = fn(f32) -> f32;

    const GRIDS: [(Stored, Narrow); 2] = [
        (Stored::Bf16, |x| bf16::from_f32(x).to_f32()),
        (Stored::F16, |x| f16::from_f32(x).to_f32()),
    ];

    fn floor(grid: Stored) -> f32 {
        if grid == Stored::F16 { F16_FLOOR } else { 0.0 }
    }

    fn stored(keeping: Keeping, exact: f32, grid: Stored, mut noise: u32) -> (f32, i32) {
        let (mut weight, mut low) = (0.0, 0);
        store_weight(keeping, exact, &mut weight, &mut low, grid, &mut noise);
        (weight, low)
    }

    #[test]
    fn a_split_weight_is_the_nearest_and_loses_nothing() {
        for (grid, narrow) in GRIDS {
            let values = (0..=u32::MAX).step_by(0x1001).map(f32::from_bits);
            for exact in values.filter(|&exact| narrow(exact).is_finite()) {
                let (weight, low) = stored(Keeping::Exact, exact, grid, 0);
                let slack = if exact.abs() < floor(grid) { 2_f32.powi(-37) } else { 0.0 };
                assert_eq!((narrow(weight), i32::from(low as i16)), (weight, low));
                let is_nearest = (weight - exact).abs() <= (narrow(exact) - exact).abs() + slack;
                assert!(is_nearest || weight.is_infinite(), "{exact:e} became {weight:e}");
                let restored = restore(Keeping::Exact, weight, low, grid);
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
                    let exact = restore(Keeping::Exact, weight, low, grid);
                    assert_eq!(
                        stored(Keeping::Exact, exact, grid, 0).0.to_bits(),
                        weight.to_bits()
                    );
                }
            }
        }
    }

    #[test]
    fn stochastic_rounding_is_right_on_average() {
        for (grid, narrow) in GRIDS {
            for exact in [1.0001, -0.7, 1e-7, 3e-5, 2.0] {
                let draws = (0..100_000).map(|at| first_noise(7, at));
                let rounded = draws.map(|noise| stored(Keeping::Stochastic, exact, grid, noise).0);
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
            store_moment(Keeping::Stochastic, &mut moment, &mut first_noise(0, bits));
            assert_eq!(moment.to_bits() >> 16, u32::from(bf16::MAX.to_bits()));
        }
    }

    #[test]
    fn every_nan_stays_one() {
        for nan in [0x7fff_ffff, 0xffff_ffff, 0x7fc0_0000].map(f32::from_bits) {
            for keeping in [Keeping::Exact, Keeping::Stochastic] {
                assert!(GRIDS.iter().all(|&(grid, _)| stored(keeping, nan, grid, 1).0.is_nan()));
                let mut moment = nan;
                store_moment(keeping, &mut moment, &mut 1);
                assert!(moment.is_nan());
            }
        }
    }
}
