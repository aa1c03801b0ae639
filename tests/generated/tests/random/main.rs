//! Random kernels, each compiled both by rustc and by the macro, on random and special inputs.
//!
//! `KERNWISE_RANDOM_KERNELS` and `KERNWISE_FIRST_SEED` choose them at build time. A failing one's
//! source is in `random.rs`, in this crate's `OUT_DIR`.

mod derivatives;
mod items;

use fastrand::Rng;
use kernwise::{Device, ErrorKind, PerTensor, Result, Value};
use kernwise_tests::{each_device, is_wgpu};

/// An exact float, an inexact one, and two integers.
#[kernwise::kernel]
type Outcome = (f32, f32, i32, u32);

type Inputs = (f32, f32, f32, i32, i32, u32, u32, bool, usize);

struct Columns(
    [PerTensor<f32>; 3],
    [PerTensor<i32>; 2],
    [PerTensor<u32>; 2],
    PerTensor<bool>,
    PerTensor<usize>,
);

struct Case {
    name: &'static str,
    may_be_wide: bool,
    rust: fn(f32, f32, f32, i32, i32, u32, u32, bool, usize) -> Outcome,
    launch: fn(&mut PerTensor<Outcome>, &Columns) -> Result<()>,
}

#[allow(warnings, arithmetic_overflow, unconditional_panic, clippy::all)]
mod generated {
    use kernwise::kernel;

    use super::items::*;
    use super::{Case, Columns, Outcome};

    const ORIGIN: Record = Record { size: 0.75, count: 9, inner: (true, -4) };

    #[kernel]
    #[derive(Clone, Copy, PartialEq)]
    struct Record {
        size: f32,
        count: u32,
        inner: (bool, i32),
    }

    #[kernel]
    fn weigh(record: &Record) -> i32 {
        record.size as i32 ^ record.count as i32 * 3 ^ record.inner.1 * 5 + record.inner.0 as i32
    }

    macro_rules! case {
        ($kernel:ident, $may_be_wide:literal) => {
            Case {
                name: stringify!($kernel),
                may_be_wide: $may_be_wide,
                rust: $kernel,
                launch: |out, Columns([a, b, c], [i, j], [u, v], p, n)| {
                    $kernel::map_into(out, a, b, c, i, j, u, v, p, n)
                },
            }
        };
    }

    include!(concat!(env!("OUT_DIR"), "/random.rs"));
}

fn inputs() -> Vec<Inputs> {
    fn float(random: &mut Rng) -> f32 {
        let specials =
            [0.0, -0.0, 1.0, -2.5, 0.5, 3e9, -1e20, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
        random.choice(specials).filter(|_| random.bool()).unwrap_or(random.f32() * 20.0 - 10.0)
    }
    fn int(random: &mut Rng) -> i64 {
        let (small, any) = (random.i64(-9..14), random.i64(..));
        random.choice([small, small, small, any, i32::MIN.into(), i32::MAX.into()]).unwrap()
    }
    let r = &mut Rng::with_seed(1);
    let mut one = || {
        (
            float(r),
            float(r),
            float(r),
            int(r) as _,
            int(r) as _,
            int(r) as _,
            int(r) as _,
            r.bool(),
            int(r) as _,
        )
    };
    (0..200).map(|_| one()).collect()
}

fn upload(device: &Device, inputs: &[Inputs]) -> Result<Columns> {
    fn column<V: Value>(
        device: &Device,
        inputs: &[Inputs],
        field: fn(&Inputs) -> V,
    ) -> Result<PerTensor<V>> {
        device.per_tensor(&inputs.iter().map(field).collect::<Vec<_>>())
    }
    macro_rules! columns {
        ($($field:tt)*) => { [$(column(device, inputs, |it| it.$field)?),*] };
    }
    let ([flags], [sizes]) = (columns!(7), columns!(8));
    Ok(Columns(columns!(0 1 2), columns!(3 4), columns!(5 6), flags, sizes))
}

/// The sign of a zero may differ, since `min` and `max` do not promise it.
fn agrees(found: Outcome, rust: Outcome, tolerance: f32) -> bool {
    let near = |a: f32, b: f32, tolerance: f32| {
        a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() < tolerance * b.abs()
    };
    near(found.0, rust.0, 0.0)
        && near(found.1, rust.1, tolerance)
        && (found.2, found.3) == (rust.2, rust.3)
}

/// Checks one of `SHARES` equal shares of the kernels, so that tests run side by side.
fn check_share(share: usize) {
    const SHARES: usize = 4;

    let (inputs, mut faults) = (inputs(), Vec::new());
    let cases = generated::CASES
        .chunks(generated::CASES.len().div_ceil(SHARES))
        .nth(share)
        .unwrap_or_default();
    each_device(|device| {
        // Its shaders would be those of the other wgpu device.
        if device.name() == "wgpu-limited" {
            return Ok(());
        }
        let (columns, tolerance) =
            (upload(device, &inputs)?, if is_wgpu(device) { 1e-6 } else { 0.0 });
        let mut out = device.per_tensor(&vec![Outcome::default(); inputs.len()])?;
        for case in cases {
            match (case.launch)(&mut out, &columns) {
                Err(error)
                    if error.kind() == ErrorKind::Unsupported
                        && case.may_be_wide
                        && is_wgpu(device) => {}
                Err(error) => faults.push(format!("{} on {device}: {error}", case.name)),
                Ok(()) => faults.extend(out.to_vec()?.into_iter().zip(&inputs).find_map(
                    |(found, &input)| {
                        let (a, b, c, i, j, u, v, p, n) = input;
                        let rust = (case.rust)(a, b, c, i, j, u, v, p, n);
                        let fault = || {
                            format!(
                                "{} on {device}: {input:?} gave {found:?}, not {rust:?}",
                                case.name
                            )
                        };
                        (!agrees(found, rust, tolerance)).then(fault)
                    },
                )),
            }
        }
        Ok(())
    });
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

macro_rules! shares {
    ($($name:ident: $share:literal),*) => {$(
        #[test]
        fn $name() {
            check_share($share);
        }
    )*};
}

shares!(first_quarter: 0, second_quarter: 1, third_quarter: 2, last_quarter: 3);
