//! Random kernels' backward passes, against finite differences of rustc's build in f64.

use fastrand::Rng;
use kernwise::{Device, Float, PerTensor, Result};
use kernwise_tests::{each_device, is_wgpu};

type Rest = (i32, i32, u32, u32, bool, usize);
type Plain<F> = fn(F, F, F, i32, i32, u32, u32, bool, usize) -> F;
type Backward<F> = fn(&mut [PerTensor<F>; 3], &[PerTensor<F>; 3], Rest) -> Result<()>;

struct Case {
    name: &'static str,
    single: (Plain<f32>, Backward<f32>),
    double: (Plain<f64>, Backward<f64>),
}

#[allow(warnings, arithmetic_overflow, unconditional_panic, clippy::all)]
mod generated {
    use kernwise::kernel;

    use super::Case;
    use crate::items::*;

    macro_rules! case {
        ($kernel:ident) => {
            Case { name: stringify!($kernel), single: case!(single $kernel), double: case!(double $kernel) }
        };
        ($module:ident $kernel:ident) => {
            ($module::$kernel, |[da, db, dc], [a, b, c], (i, j, u, v, p, n)| {
                $module::$kernel::backward(da, db, dc, a, b, c, i, j, u, v, p, n, 1.0)
            })
        };
    }

    include!(concat!(env!("OUT_DIR"), "/smooth.rs"));
}

fn value<F: Float>(plain: Plain<F>, point: [f64; 3], (i, j, u, v, p, n): Rest) -> f64 {
    let [a, b, c] = point.map(F::from_f64);
    plain(a, b, c, i, j, u, v, p, n).to_f64()
}

/// None at a jump or a kink, where the two sides differ, and where rounding would drown it.
fn finite_difference(case: &Case, point: [f64; 3], input: usize, rest: Rest) -> Option<f64> {
    const STEP: f64 = 1e-6;
    let [left, here, right] = [-STEP, 0.0, STEP].map(|step| {
        let moved = std::array::from_fn(|at| point[at] + if at == input { step } else { 0.0 });
        value(case.double.0, moved, rest)
    });
    let slope = (right - left) / (2.0 * STEP);
    let is_smooth = (right + left - 2.0 * here).abs() / STEP < 1e-4 * (1.0 + slope.abs());
    (is_smooth && here.abs() < 1e3).then_some(slope)
}

fn check<F: Float>(
    device: &Device,
    pick: fn(&Case) -> (Plain<F>, Backward<F>),
    tolerance: f64,
) -> Result<()> {
    let (random, mut faults, mut tried, mut varied) = (&mut Rng::with_seed(2), Vec::new(), 0, 0);
    let points =
        Vec::from_iter((0..16).map(|_| [(); 3].map(|()| f64::from(random.f32() * 5.0 - 2.5))));
    let column =
        |at: usize| device.per_tensor(&Vec::from_iter(points.iter().map(|it| F::from_f64(it[at]))));
    let [mut gradients, inputs] = [(); 2].map(|()| [0, 1, 2].map(|at| column(at).unwrap()));
    for case in generated::CASES.iter().flat_map(|case| [case; 4]) {
        let [i, j, u, v, n] = [(); 5].map(|()| random.i32(-9..14));
        let ((plain, backward), rest) =
            (pick(case), (i, j, u as u32, v as u32, random.bool(), n as usize));
        backward(&mut gradients, &inputs, rest)?;
        for (input, gradient) in gradients.iter().enumerate() {
            for (&point, found) in points.iter().zip(gradient.to_vec()?) {
                // In f32 a kernel may take another branch.
                let is_alike =
                    (value(plain, point, rest) - value(case.double.0, point, rest)).abs() < 1e-4;
                tried += 1;
                let Some(expected) =
                    finite_difference(case, point, input, rest).filter(|_| is_alike)
                else {
                    continue;
                };
                varied += usize::from(expected.abs() > 1e-3);
                let is_near =
                    (found.to_f64() - expected).abs() <= tolerance * (1.0 + expected.abs());
                if !is_near {
                    let name = case.name;
                    faults.push(format!(
                        "{name}{point:?} {rest:?} by {input} is {found}, not {expected}"
                    ));
                }
            }
        }
    }
    println!("{varied} of {tried} slopes were compared and not zero");
    assert!(
        faults.is_empty(),
        "{} faults:\n{}",
        faults.len(),
        faults[..faults.len().min(20)].join("\n")
    );
    assert!(2 * varied > tried);
    Ok(())
}

#[test]
fn in_f64() {
    each_device(
        |device| if is_wgpu(device) { Ok(()) } else { check(device, |it| it.double, 1e-6) },
    );
}

#[test]
fn in_f32() {
    each_device(|device| match device.name() {
        "wgpu-limited" | "nvrtc" => Ok(()),
        _ => check(device, |it| it.single, 1e-3),
    });
}
