//! kernwise's side: each job through the public API, timed and then checked.

use std::time::{Duration, Instant};

use kernwise::{Buffer, Device, Index, kernel};
use kernwise_kernels::optim::{AdamW, Optimizer, Param};
use kernwise_kernels::{Norm, grad_norm};

use crate::Result;

/// Under Vulkan a card takes this long to leave its idle clock.
const WARM_UP: Duration = Duration::from_secs(2);

pub struct Job {
    pub name: &'static str,
    /// The least that it must move for each parameter.
    pub bytes: usize,
    run: fn(&Bench) -> Result<f64>,
}

pub const JOBS: &[Job] = &[
    Job { name: "norm", bytes: 4, run: norm },
    Job { name: "adamw", bytes: 28, run: |bench| step(bench, None) },
    Job { name: "clip + adamw", bytes: 32, run: |bench| step(bench, Some(1.0)) },
];

struct Bench<'a> {
    device: &'a Device,
    lengths: &'a [usize],
    runs: usize,
}

impl Job {
    /// The median milliseconds of one call and a wait for the device.
    pub fn time(&self, device: &Device, lengths: &[usize], runs: usize) -> Result<f64> {
        (self.run)(&Bench { device, lengths, runs })
    }
}

/// A value in -1..1 that looks random, since memory moves regular data with less power.
#[kernel]
fn noise(index: u32, seed: u32) -> f32 {
    let mixed = (index ^ seed).wrapping_mul(0x9e37_79b1);
    (mixed ^ (mixed >> 15)).wrapping_mul(0x85eb_ca6b) as i32 as f32 / 2_147_483_648.0
}

const WEIGHT_SEED: u32 = 0x1234_5678;
const GRAD_SEED: u32 = 0x0bad_cafe;

impl Bench<'_> {
    fn tensors(&self, seed: u32) -> Result<Vec<Buffer<f32>>> {
        let tensors = self.lengths.iter().map(|&len| self.device.zeros(len));
        let mut tensors = tensors.collect::<kernwise::Result<Vec<_>>>()?;
        noise::map_into(&mut tensors, Index, seed)?;
        Ok(tensors)
    }

    fn exact_norm(&self) -> f64 {
        let grads =
            self.lengths.iter().flat_map(|&len| (0..len as u32).map(|at| noise(at, GRAD_SEED)));
        grads.map(|grad| f64::from(grad).powi(2)).sum::<f64>().sqrt()
    }

    fn median_ms(&self, mut call: impl FnMut() -> kernwise::Result<()>) -> Result<f64> {
        let mut timed = || {
            let start = Instant::now();
            call().and_then(|()| self.device.synchronize()).map(|()| start.elapsed())
        };
        timed()?;
        let start = Instant::now();
        while start.elapsed() < WARM_UP {
            timed()?;
        }
        let mut times = (0..self.runs).map(|_| timed()).collect::<kernwise::Result<Vec<_>>>()?;
        times.sort();
        Ok(times[times.len() / 2].as_secs_f64() * 1e3)
    }
}

fn check(what: &str, found: f32, expected: f64, scale: f64) -> Result<()> {
    if (f64::from(found) - expected).abs() <= 1e-6 * scale {
        return Ok(());
    }
    Err(format!("the timed {what} is {found}, but should be {expected}").into())
}

fn norm(bench: &Bench) -> Result<f64> {
    let grads = bench.tensors(GRAD_SEED)?;
    let exact = bench.exact_norm();
    check("norm", grad_norm(&grads, Norm::L2)?.read()?, exact, exact)?;
    bench.median_ms(|| grad_norm(&grads, Norm::L2).map(drop))
}

fn step(bench: &Bench, max_norm: Option<f64>) -> Result<f64> {
    let (mut weights, grads) = (bench.tensors(WEIGHT_SEED)?, bench.tensors(GRAD_SEED)?);
    let names: Vec<_> = (0..grads.len()).map(|number| format!("layers.{number}.weight")).collect();
    let rule = AdamW::default();
    let mut optimizer = Optimizer::new(rule);
    let mut factor = 1.0;
    if let Some(max_norm) = max_norm {
        optimizer = optimizer.clip_norm(max_norm);
        factor = (max_norm / (bench.exact_norm() + 1e-6)).min(1.0);
    }
    let mut step = |weights: &mut [Buffer<f32>]| {
        let params = names.iter().zip(weights).zip(&grads);
        optimizer
            .step(params.map(|((name, weights), grads)| Param::new(name, weights, grads)))
            .map(drop)
    };

    // At the first step the corrected moments are the gradient and its square.
    step(&mut weights)?;
    for tensor in [&weights[0], &weights[weights.len() - 1]] {
        for (at, found) in (0..).zip(tensor.to_vec()?) {
            let (weight, grad) =
                (f64::from(noise(at, WEIGHT_SEED)), factor * f64::from(noise(at, GRAD_SEED)));
            let change = rule.weight_decay * weight + grad / (grad.abs() + rule.eps);
            check("weight", found, weight - rule.lr * change, 1.0)?;
        }
    }
    bench.median_ms(|| step(&mut weights))
}
