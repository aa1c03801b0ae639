//! Enums, arrays, 64-bit numbers and generic floats, in kernels and as arguments.

use kernwise::{Buffer, Device, ErrorKind, Float, Index, Min, Result, Sum, bf16, kernel};
use kernwise_tests::{each_device, is_wgpu};

use crate::assert_as_in_rust;

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
enum Side {
    Left = -2,
    Middle,
    Right = 40,
}

#[kernel]
fn side(x: f32) -> Side {
    if x < 0.0 {
        Side::Left
    } else if x > 0.0 {
        Side::Right
    } else {
        Side::Middle
    }
}

/// Runs `test` where there are 64-bit types, and expects a clear refusal elsewhere.
fn each_wide_device(ty: &str, test: impl Fn(&Device) -> Result<()>) {
    each_device(|device| {
        if !is_wgpu(device) {
            return test(device);
        }
        let error = test(device).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains(&format!("computes with {ty}")), "{error}");
        Ok(())
    });
}

#[test]
fn enums_match_compare_and_cast() {
    use Side::*;

    #[kernel]
    fn weight(x: f32) -> i32 {
        let bonus = if side(x) != Side::Right { 100 } else { 0 };
        let bonus = bonus + [5, 6][(Side::Left == Side::Right) as usize % 2];
        match side(x) {
            Left | Middle => side(x) as i32 + bonus,
            other => other as i32 + bonus + Side::Middle as i32,
        }
    }
    assert_as_in_rust!(weight, x = [-1.0_f32, 0.0, 1.0]);
}

#[test]
fn enums_arrays_and_aliases_travel() {
    #[kernel]
    type Weights = [f32; 3];

    #[kernel]
    fn tally(x: f32, wanted: Side, weights: Weights) -> ([f32; 3], usize) {
        let mut bins = [0.0; 3];
        bins[x.abs() as usize % 3] = weights[2] * x;
        (bins, (side(x) == wanted) as usize * 0xffff_ffff)
    }
    each_device(|device| {
        let x = device.upload(&[1.0_f32, -2.0, 4.0, 3.0])?;
        let totals = tally::reduce(Sum, &x, Side::Right, [0.0, 0.0, 2.0])?;
        assert_eq!(totals.read()?, ([6.0, 10.0, -4.0], 3 * 0xffff_ffff));

        let mut sides = device.per_tensor(&[Side::Middle; 2])?;
        side::map_into(&mut sides, &device.per_tensor(&[5.0, -5.0])?)?;
        assert_eq!(sides.to_vec()?, [Side::Right, Side::Left]);
        Ok(())
    });
}

#[test]
fn the_largest_value_fits_every_back_end() {
    #[kernel]
    fn histogram(byte: u32) -> [u32; 64] {
        let mut counts = [0; 64];
        counts[byte as usize] = 1;
        counts
    }
    let bytes: Vec<_> = (0..3000_u32).map(|at| (at * at % 64) as u8).collect();
    let expected = std::array::from_fn(|byte| {
        bytes.iter().filter(|&&it| usize::from(it) == byte).count() as u32
    });
    each_device(|device| {
        assert_eq!(histogram::reduce(Sum, &device.upload(&bytes)?)?.read()?, expected);
        Ok(())
    });
}

#[test]
fn wide_storage_mixes_with_narrow() {
    #[kernel]
    fn widen(real: &mut f64, whole: &mut i64, byte: u32, index: u64) -> (u64, f64, bool, i64) {
        *real = *real * 1e300 + f64::from(byte);
        *whole = -((index << 33) as i64);
        (index << 40, *real, byte > 0, *whole)
    }
    const LEN: usize = 2051;
    each_wide_device("f64", |device| {
        let (mut real, mut whole) = (device.upload(&[1e-290; LEN])?, device.zeros::<i64>(LEN)?);
        let least =
            widen::reduce(Min, &mut real, &mut whole, &device.upload(&[7_u8; LEN])?, Index)?;
        let (expected, last) = (1e-290 * 1e300 + 7.0, LEN as i64 - 1);
        assert_eq!(least.read()?, (0, expected, true, -last << 33));
        assert_eq!(real.to_vec()?, [expected; LEN]);
        assert!(whole.to_vec()?.into_iter().eq((0..=last).map(|at| -at << 33)));
        Ok(())
    });
}

#[test]
fn a_literal_that_nothing_decides_is_an_f64() {
    #[kernel]
    fn residue() -> f32 {
        let tenth = 0.1;
        (tenth * 3.0 - 0.3) as f32
    }
    #[kernel]
    fn caller(x: f32) -> f32 {
        x + residue()
    }
    each_wide_device("f64", |device| {
        assert_eq!(caller::map::<f32>(&device.zeros::<f32>(1)?)?.to_vec()?, [5.551_115e-17]);
        Ok(())
    });
}

#[kernel]
fn blend<F: Float>(y: &mut F, x: F, by: [F; 2]) -> F {
    *y = *y * by[0] + x.abs() * F::from_f64(0.1) + by[1] * F::EPSILON;
    F::max(*y, F::ZERO)
}

#[test]
fn one_source_serves_f32_and_f64() {
    /// Generic code can launch it with no further bound.
    fn launched<F: Float>(device: &Device, x: F) -> Result<(F, F)> {
        let (mut y, by) = (device.upload(&[F::ONE])?, [F::from_f32(2.0), F::ONE]);
        let total = blend::reduce(Sum, &mut y, x, by)?.read()?;
        Ok((total, blend(&mut F::from_f32(1.0), x, by)))
    }
    each_device(|device| {
        let (found, expected) = launched(device, -10.0_f32)?;
        assert_eq!(found, expected);
        let mut y: Buffer<bf16> = device.zeros(1)?;
        blend::launch(&mut y, 20.0, [0.0, 0.0])?;
        assert_eq!(y.to_vec()?, [bf16::from_f32(2.0)]);
        Ok(())
    });
    each_wide_device("f64", |device| {
        launched(device, -0.3_f64).map(|(found, expected)| assert_eq!(found, expected))
    });
}

#[test]
fn a_generic_callee_takes_its_float_from_each_call() {
    #[kernel]
    fn both(x: f32) -> f64 {
        let (mut single, mut double) = (x, 1.0);
        f64::from(blend(&mut single, x, [1.0, 1.0]))
            + blend::<f64>(&mut double, x.into(), [1.0, 1.0])
    }
    each_wide_device("f64", |device| {
        assert_eq!(both::map::<f64>(&device.upload(&[3.0_f32])?)?.to_vec()?, [both(3.0)]);
        Ok(())
    });
}

#[test]
fn conversions_and_other_spellings() {
    #[kernel]
    type Real = f32;
    #[kernel]
    #[derive(Clone, Copy)]
    enum Order {
        L1 = 1,
        L2,
    }
    #[kernel]
    fn counted<F: Float>(a: u32, b: i32, c: usize) -> F {
        F::from_u32(a) + F::from_i32(b) * F::from_usize(c)
    }
    #[kernel]
    fn spelled(x: Real) -> f32 {
        let _: Order = Order::L1;
        let order = if x > 0.0 { Order::L1 } else { Order::L2 };
        Real::abs(x) + <f32>::floor(x) + f32::from(x > 0.0) + counted::<f32>(order as u32, -2, 3)
    }
    assert_as_in_rust!(spelled, x = [-1.5_f32, 2.5]);
}
