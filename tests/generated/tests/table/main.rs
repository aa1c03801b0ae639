//! Every row of the compiler's table, on special values and a seeded sweep.
//!
//! With `KERNWISE_RECORD=folder`, each back end's largest errors are added to a file there.

mod operands;
mod tensors;

use std::cell::Cell;
use std::io::Write;
use std::panic;
use std::sync::Once;

use kernwise::{Device, ErrorKind, PerTensor, Result};
use kernwise_tests::{each_device, is_wgpu};

use crate::operands::Operand;

#[allow(unused, clippy::all)]
mod generated {
    use kernwise::kernel;

    use super::tensors::check_on_tensors;
    use super::{Promise, Row, check};

    include!(concat!(env!("OUT_DIR"), "/table.rs"));
}

/// The bits of a row's one or two results.
type Bits = (usize, usize);

struct Row {
    name: &'static str,
    /// The size of the results, if they are floats.
    float_words: Option<usize>,
    promise: Promise,
}

enum Promise {
    Exact,
    Rounded,
    Within { truth: fn(f64, f64) -> (f64, f64), ulps: fn(f64, f64) -> f64 },
}

fn check<T: Operand>(
    rows: &[Row],
    is_wide: bool,
    rust: fn(u32, T, T, T) -> Bits,
    launch: impl Fn(&mut PerTensor<Bits>, u32, &[PerTensor<T>; 3]) -> Result<()>,
) {
    let triples = T::triples();
    let run = |device: &Device, which| {
        let column =
            |at: usize| device.per_tensor(&triples.iter().map(|it| it[at]).collect::<Vec<_>>());
        let mut out = device.per_tensor(&vec![(0, 0); triples.len()])?;
        launch(&mut out, which, &[column(0)?, column(1)?, column(2)?])?;
        out.to_vec()
    };
    let mut faults = Vec::new();
    for (which, row) in (0..).zip(rows) {
        // Where Rust panics, every back end must give what the CPU gives.
        let on_cpu = run(&Device::open("cpu").unwrap(), which).unwrap();
        let in_rust = triples.iter().map(|&[a, b, c]| unless_it_panics(|| rust(which, a, b, c)));
        let expected: Vec<_> = in_rust.zip(on_cpu).map(|(rust, cpu)| rust.unwrap_or(cpu)).collect();
        each_device(|device| {
            // Its shaders would be those of the other wgpu device.
            if device.name() == "wgpu-limited" {
                return Ok(());
            }
            if is_wide && is_wgpu(device) {
                assert_eq!(run(device, which).unwrap_err().kind(), ErrorKind::Unsupported);
                return Ok(());
            }
            let mut worst = 0.0_f64;
            let mut wrong = Vec::new();
            for ((found, expected), operands) in
                run(device, which)?.into_iter().zip(&expected).zip(&triples)
            {
                match row.judge(is_wgpu(device), *operands, found, *expected) {
                    Ok(error) => worst = worst.max(error),
                    Err(fault) => wrong.push(format!("{operands:?} {fault}")),
                }
            }
            if !wrong.is_empty() {
                faults.push(format!(
                    "{} on {device}, {} times: {}",
                    row.name,
                    wrong.len(),
                    wrong[0]
                ));
            }
            record(device, row, worst);
            Ok(())
        });
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

impl Row {
    /// The error in ULPs, if the result is acceptable.
    fn judge<T: Operand>(
        &self,
        wgpu: bool,
        operands: [T; 3],
        found: Bits,
        rust: Bits,
    ) -> Result<f64, String> {
        let [a, b, c] = operands.map(T::as_float);
        if wgpu && operands.iter().any(|operand| operand.is_subnormal()) {
            return Ok(0.0);
        }
        let Some(words) = self.float_words else {
            return if found == rust {
                Ok(0.0)
            } else {
                Err(format!("gave {found:x?}, not {rust:x?}"))
            };
        };
        let float = |bits: usize| {
            if words == 1 {
                f32::from_bits(bits as u32).into()
            } else {
                f64::from_bits(bits as u64)
            }
        };
        let (found, rust) = ([found.0, found.1].map(float), [rust.0, rust.1].map(float));
        let (expected, bound) = match self.promise {
            Promise::Within { truth, ulps } => (truth(a, b).into(), ulps(a, b)),
            Promise::Rounded if wgpu => (rust, 3.0),
            _ => (rust, 0.0),
        };
        let error_from = |expected: [f64; 2]| {
            let errors = found
                .into_iter()
                .zip(expected)
                .map(|(found, expected)| ulps(found, expected, words, wgpu));
            errors.fold(0.0, f64::max)
        };
        let error = match self.name {
            // WGSL need not fuse it.
            "mul_add_f32" if wgpu => {
                error_from(expected).min(error_from([(a as f32 * b as f32 + c as f32).into(), 0.0]))
            }
            // Like Rust's, it gives 0 for a subnormal power, as the reciprocal of an overflow.
            "powi_f32" | "powi_f64" if found[0] == 0.0 && rust[0] == 0.0 => 0.0,
            _ => error_from(expected),
        };
        let sign_matters =
            bound == 0.0 && !self.name.starts_with("min_") && !self.name.starts_with("max_");
        let has_wrong_zero =
            sign_matters && rust[0] == 0.0 && found[0].to_bits() != rust[0].to_bits();
        let has_wrong_infinity = bound == 0.0 && found[0].is_infinite() != rust[0].is_infinite();
        // A bound is NaN for some special operands, whose results must then be exact.
        if (error == 0.0 || error <= bound) && !has_wrong_zero && !has_wrong_infinity {
            return Ok(error);
        }
        Err(format!("gave {found:?}, not {expected:?}: {error:.1} ULPs"))
    }
}

/// The distance from `exact`, in units of the last place of a float of so many words. An infinity
/// counts as the greatest float, since an approximation may fall on either side of overflow.
fn ulps(found: f64, exact: f64, words: usize, flushes: bool) -> f64 {
    let (epsilon, least_normal, greatest) = match words {
        1 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into(), f32::MAX.into()),
        _ => (f64::EPSILON, f64::MIN_POSITIVE, f64::MAX),
    };
    if found.is_nan() || exact.is_nan() {
        return if found.is_nan() == exact.is_nan() { 0.0 } else { f64::INFINITY };
    }
    if flushes && found == 0.0 && exact.abs() < least_normal * 1.001 {
        return 0.0;
    }
    let [found, exact] = [found, exact].map(|x| x.clamp(-greatest, greatest));
    let power = f64::from_bits(exact.abs().max(least_normal).to_bits() & 0x7ff0 << 48);
    (found - exact).abs() / (power * epsilon)
}

fn unless_it_panics<T>(work: impl FnOnce() -> T) -> Option<T> {
    thread_local!(static IS_EXPECTED: Cell<bool> = const { Cell::new(false) });
    static QUIETEN: Once = Once::new();

    QUIETEN.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_EXPECTED.get() {
                usual(panic);
            }
        }));
    });
    IS_EXPECTED.set(true);
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(work));
    IS_EXPECTED.set(false);
    outcome.ok()
}

fn record(device: &Device, row: &Row, worst: f64) {
    let family =
        device.name().split(':').next().filter(|name| ["cpu", "cuda", "wgpu"].contains(name));
    let (Some(folder), Some(family)) = (std::env::var_os("KERNWISE_RECORD"), family) else {
        return;
    };
    if row.name.ends_with("_f32") || row.name.ends_with("_f64") {
        let path = std::path::Path::new(&folder).join(format!("{family}.tsv"));
        let mut file = std::fs::File::options().create(true).append(true).open(path).unwrap();
        file.write_all(format!("{}\t{}\n", row.name, (worst * 10.0).ceil() / 10.0).as_bytes())
            .unwrap();
    }
}

#[test]
fn the_reference_page_is_current() {
    let (page, path) =
        (include_str!(concat!(env!("OUT_DIR"), "/reference.md")), "../../docs/reference.md");
    if std::env::var_os("KERNWISE_UPDATE").is_some() {
        return std::fs::write(path, page).unwrap();
    }
    let committed = include_str!("../../../../docs/reference.md");
    assert!(page == committed, "run this test with KERNWISE_UPDATE=1 to rewrite {path}");
}
