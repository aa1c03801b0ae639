//! Slopes over the whole range of `f32`, against their formulas in `f64`. The error is relative, so
//! a slope that cancels or overflows on the way shows, however small it is.

use kernwise::{Buffer, Result, kernel};
use kernwise_tests::{each_device, is_wgpu};

struct Case {
    name: &'static str,
    backward: fn(&mut Buffer<f32>, &Buffer<f32>) -> Result<()>,
    value: fn(f32) -> f32,
    slope: fn(f64) -> f64,
}

macro_rules! cases {
    ($($name:ident: $slope:expr,)*) => {
        $(#[kernel(grad)]
        fn $name(x: f32) -> f32 {
            x.$name()
        })*

        const CASES: &[Case] = &[$(Case {
            name: stringify!($name),
            backward: |dx, x| $name::backward(dx, x, 1.0),
            value: $name,
            slope: $slope,
        }),*];
    };
}

cases! {
    acos: |x| -(1.0 - x * x).sqrt().recip(),
    acosh: |x| (x * x - 1.0).sqrt().recip(),
    asin: |x| (1.0 - x * x).sqrt().recip(),
    asinh: |x| (x * x + 1.0).sqrt().recip(),
    atan: |x| (1.0 + x * x).recip(),
    atanh: |x| (1.0 - x * x).recip(),
    cbrt: |x| x.cbrt() / (3.0 * x),
    cosh: f64::sinh,
    exp_m1: f64::exp,
    ln_1p: |x| (1.0 + x).recip(),
    log10: |x| (x * 10_f64.ln()).recip(),
    recip: |x| -(x * x).recip(),
    sinh: f64::cosh,
    sqrt: |x| 0.5 / x.sqrt(),
    tan: |x| x.cos().powi(-2),
    tanh: |x| x.cosh().powi(-2),
}

#[test]
fn no_slope_loses_its_digits() {
    let sizes = (-1000..1016).map(|eighths| (eighths as f32 / 8.0).exp2());
    let near_one = (1..24).flat_map(|bits| [-1.0, 1.0].map(|side| 1.0 + side * 0.5_f32.powi(bits)));
    let points = Vec::from_iter(sizes.chain(near_one).chain([9.25]).flat_map(|x| [x, -x]));
    each_device(|device| {
        let (x, mut dx) = (device.upload(&points)?, device.zeros(points.len())?);
        // WGSL bounds `exp` by 3 + 2|x| ULPs.
        let tolerance = if is_wgpu(device) { 3e-5 } else { 1e-5 };
        for Case { name, backward, value, slope } in CASES {
            backward(&mut dx, &x)?;
            for (&point, found) in points.iter().zip(dx.to_vec()?) {
                let expected = slope(point.into());
                // A subnormal may count as zero, and so may a product of one.
                let allowed = tolerance * expected.abs() + 4.0 * f64::from(f32::MIN_POSITIVE);
                let fits = value(point).is_finite() && (expected as f32).is_finite();
                assert!(
                    !fits || (f64::from(found) - expected).abs() <= allowed,
                    "the slope of {name} at {point:e} is {found:e}, not {expected:e}"
                );
            }
        }
        Ok(())
    });
}
