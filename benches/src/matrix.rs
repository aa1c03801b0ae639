//! Broadcasting, a backward pass and sums along each axis, on one large matrix.

use kernwise::{Sum, View, kernel};
use kernwise_kernels::math::{cast, gelu_tanh};

use crate::Result;
use crate::data::{Element, GRADS, WEIGHTS, Workload, check, noise};
use crate::elementwise::gelu;
use crate::timing::{Bench, Case};

pub const SHAPE: [usize; 2] = [ROWS, COLUMNS];
const ROWS: usize = 16_384;
const COLUMNS: usize = 4096;

#[kernel(grad)]
pub fn bias_gelu(x: f32, bias: f32) -> f32 {
    gelu_tanh(x + bias)
}

pub fn case<S: Element>(job: &str, passes: usize) -> Case<'_> {
    Case {
        workload: "matrix",
        dtype: S::NAME,
        job,
        bytes: passes * size_of::<S>() * ROWS * COLUMNS,
    }
}

fn noise_at(row: usize, column: usize, seed: u32) -> f64 {
    noise((row * COLUMNS + column) as u32, seed).into()
}

/// The matrix is made from `GRADS`, and the bias from `WEIGHTS`.
fn biased(row: usize, column: usize) -> f64 {
    noise_at(row, column, GRADS) + noise_at(0, column, WEIGHTS)
}

/// The slope of the result there.
pub fn slope(row: usize, column: usize) -> f64 {
    (gelu(biased(row, column) + 1e-6) - gelu(biased(row, column) - 1e-6)) / 2e-6
}

/// Checks the first and last few values. `size` is about that of a value's terms together.
pub fn check_ends<S: Element>(
    job: &str,
    found: View<f32>,
    size: f64,
    expected: impl Fn(usize) -> f64,
) -> Result<()> {
    for start in [0, found.len() - 16] {
        let values = cast::map::<_, f32>(found.slice(start..start + 16)?)?.to_vec()?;
        for (at, found) in (start..).zip(values) {
            check(job, found, expected(at), S::TOLERANCE * (expected(at).abs() + size))?;
        }
    }
    Ok(())
}

pub fn time<S: Element>(bench: &mut Bench) -> Result<()> {
    let workload = Workload::new("matrix", &[ROWS * COLUMNS, COLUMNS, ROWS]);
    let tensors = |seed| workload.tensors::<S>(bench.device, seed);
    let (inputs, weights) = (tensors(GRADS)?, tensors(WEIGHTS)?);
    let (mut outputs, mut gradients) = (tensors(0)?, tensors(0)?);
    let (x, upstream, bias) = (inputs[0].shaped(&SHAPE)?, weights[0].shaped(&SHAPE)?, &weights[1]);
    let ([y, down, across], [dx, dbias, _]) = (&mut outputs[..], &mut gradients[..]) else {
        unreachable!()
    };

    if bench.wants("bias_gelu") {
        let mut forward = || bias_gelu::map_into(y.shaped_mut(&SHAPE)?, &x, bias);
        bench.time(case::<S>("bias_gelu", 2), true, &mut forward)?;
        let job = "bias_gelu+backward";
        bench.time(case::<S>(job, 5), true, || {
            forward()?;
            bias_gelu::backward(dx.shaped_mut(&SHAPE)?, &mut *dbias, &x, bias, &upstream)
        })?;
        let gradient = |row, column| noise_at(row, column, WEIGHTS) * slope(row, column);
        check_ends::<S>(job, y.view(), 1.0, |at| gelu(biased(at / COLUMNS, at % COLUMNS)))?;
        check_ends::<S>(job, dx.view(), 8.0, |at| gradient(at / COLUMNS, at % COLUMNS))?;
        check_ends::<S>(job, dbias.view(), 300.0, |at| {
            (0..ROWS).map(|row| gradient(row, at)).sum()
        })?;
    }
    if bench.wants("sums") {
        bench.time(case::<S>("column sums", 1), true, || cast::reduce_into(&mut *down, Sum, &x))?;
        bench.time(case::<S>("row sums", 1), true, || {
            cast::reduce_into(across.shaped_mut(&[ROWS, 1])?, Sum, &x)
        })?;
        check_ends::<S>("column sums", down.view(), 100.0, |at| {
            (0..ROWS).map(|row| noise_at(row, at, GRADS)).sum()
        })?;
        check_ends::<S>("row sums", across.view(), 100.0, |at| {
            (0..COLUMNS).map(|it| noise_at(at, it, GRADS)).sum()
        })?;
    }
    Ok(())
}
