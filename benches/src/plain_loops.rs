//! A clipped AdamW step on the CPU as one would write it by hand: a loop for the norm and one for
//! the update, with no care for overflow.

use kernwise::Buffer;
use multiversion::multiversion;
use rayon::prelude::*;

use crate::Result;
use crate::data::{GRADS, WEIGHTS, Workload, check_tensor, sample};
use crate::steps::LR;
use crate::timing::{Bench, Case, median_ms};

const JOB: &str = "clip+adamw";
/// The elements that a thread takes at a time.
const PIECE: usize = 1 << 18;
const BETAS: (f32, f32) = (0.9, 0.999);

#[multiversion(targets("x86_64+avx512f+avx512vl+fma", "x86_64+avx2+fma"))]
fn sum_of_squares(grads: &[f32]) -> f64 {
    let (mut sums, (rows, rest)) = ([0.0_f32; 64], grads.as_chunks::<64>());
    for row in rows {
        sums.iter_mut().zip(row).for_each(|(sum, g)| *sum += g * g);
    }
    sums.into_iter().chain(rest.iter().map(|g| g * g)).map(f64::from).sum()
}

#[multiversion(targets("x86_64+avx512f+avx512vl+fma", "x86_64+avx2+fma"))]
fn update([weights, means, squares]: [&mut [f32]; 3], grads: &[f32], clip: f32, step: i32) {
    let (lr, (beta1, beta2)) = (LR as f32, BETAS);
    let (rate, debias) = (lr / (1.0 - beta1.powi(step)), (1.0 - beta2.powi(step)).sqrt().recip());
    for (((w, m), v), g) in weights.iter_mut().zip(means).zip(squares).zip(grads) {
        let g = g * clip;
        *m = beta1 * *m + (1.0 - beta1) * g;
        *v = beta2 * *v + (1.0 - beta2) * g * g;
        *w = *w * (1.0 - lr * 0.01) - rate * *m / (v.sqrt() * debias + 1e-8);
    }
}

fn pieces(tensors: &mut [Buffer<f32>]) -> kernwise::Result<Vec<&mut [f32]>> {
    let slices = tensors.iter_mut().map(Buffer::as_mut_slice);
    let slices = slices.collect::<kernwise::Result<Vec<_>>>()?;
    Ok(slices.into_iter().flat_map(|slice| slice.chunks_mut(PIECE)).collect())
}

pub fn time(bench: &mut Bench, workload: &Workload) -> Result<()> {
    if !bench.is("cpu") || !bench.wants(JOB) {
        return Ok(());
    }
    let device = bench.device;
    let zeros = || workload.lengths.iter().map(|&len| device.zeros(len)).collect();
    let [means, squares]: [kernwise::Result<Vec<_>>; 2] = [zeros(), zeros()];
    let (mut means, mut squares, mut steps) = (means?, squares?, 0);
    let mut weights = workload.tensors::<f32>(device, WEIGHTS)?;
    let mut grads = workload.tensors::<f32>(device, GRADS)?;

    let mut step = |weights: &mut [Buffer<f32>]| {
        steps += 1;
        let grads = pieces(&mut grads)?;
        let norm = grads.par_iter().map(|it| sum_of_squares(it)).sum::<f64>().sqrt();
        let clip = (1.0 / (norm + 1e-6)).min(1.0) as f32;
        let all = (pieces(weights)?, pieces(&mut means)?, pieces(&mut squares)?, grads);
        all.into_par_iter().for_each(|(w, m, v, g)| update([w, m, v], g, clip, steps));
        Result::Ok(())
    };
    step(&mut weights)?;
    for tensor in sample(&weights) {
        // These loops round `1 - beta` in f32, so they get the looser bound of f16.
        check_tensor::<kernwise::f16>("plain loops", tensor.view(), |w, g| {
            let g = g / workload.grad_norm;
            w - LR * (g / (g.abs() + 1e-8) + 0.01 * w)
        })?;
    }
    let ms = median_ms(1, || step(&mut weights), || Ok(()))?;
    let bytes = 8 * size_of::<f32>() * workload.elements();
    bench.record(Case { workload: &workload.name, dtype: "f32", job: JOB, bytes }, "loops", ms);
    Ok(())
}
