//! Norms, softmax and cross-entropy, written plainly, with generated derivatives.

use kernwise::{Buffer, Device, Sum, Unused, detach, kernel};

use crate::Result;
use crate::data::{Element, GRADS, WEIGHTS, Workload, noise};
use crate::matrix::check_ends;
use crate::timing::{Bench, Case};

pub const EPS: f32 = 1e-5;
const NORMS: [[usize; 2]; 3] = [[16_384, 4096], [65_536, 768], [524_288, 128]];
const SOFTMAXES: [[usize; 2]; 2] = [[16_384, 4096], [131_072, 512]];
const VOCABULARIES: [[usize; 2]; 2] = [[8192, 50_257], [4096, 128_256]];
/// The one shape on the CPU.
pub const SMALL: [usize; 2] = [512, 576];

#[kernel(grad)]
pub fn rms_norm(y: &mut [f32], x: &[f32], w: &[f32], eps: f32) {
    let mean = x.iter().map(|v| v * v).sum::<f32>() / x.len() as f32;
    let scale = 1.0 / (mean + eps).sqrt();
    for i in 0..x.len() {
        y[i] = x[i] * scale * w[i];
    }
}

#[kernel(grad)]
pub fn layer_norm(y: &mut [f32], x: &[f32], w: &[f32], b: &[f32], eps: f32) {
    let mean = x.iter().sum::<f32>() / x.len() as f32;
    let variance = x.iter().map(|v| (v - mean) * (v - mean)).sum::<f32>() / x.len() as f32;
    let scale = 1.0 / (variance + eps).sqrt();
    for i in 0..x.len() {
        y[i] = (x[i] - mean) * scale * w[i] + b[i];
    }
}

#[kernel(grad)]
pub fn softmax(y: &mut [f32], x: &[f32]) {
    let top = detach(x.iter().copied().fold(f32::NEG_INFINITY, f32::max));
    let scale = 1.0 / x.iter().map(|v| (v - top).exp()).sum::<f32>();
    for i in 0..x.len() {
        y[i] = (x[i] - top).exp() * scale;
    }
}

#[kernel(grad)]
fn cross_entropy(logits: &[f32], label: u32) -> f32 {
    let top = detach(logits.iter().copied().fold(f32::NEG_INFINITY, f32::max));
    let sum: f32 = logits.iter().map(|logit| (logit - top).exp()).sum();
    top + sum.ln() - logits[label as usize]
}

/// The first row of a tensor made from `seed`.
fn first_row(len: usize, seed: u32) -> Vec<f64> {
    Vec::from_iter((0..len as u32).map(|at| noise(at, seed).into()))
}

fn standardized(x: &[f64], is_centred: bool) -> Vec<f64> {
    let mean = if is_centred { x.iter().sum::<f64>() / x.len() as f64 } else { 0.0 };
    let variance = x.iter().map(|v| (v - mean).powi(2)).sum::<f64>() / x.len() as f64;
    Vec::from_iter(x.iter().map(|v| (v - mean) / (variance + f64::from(EPS)).sqrt()))
}

fn shares(x: &[f64]) -> Vec<f64> {
    let sum: f64 = x.iter().map(|v| v.exp()).sum();
    Vec::from_iter(x.iter().map(|v| v.exp() / sum))
}

/// A job's inputs and outputs. The input is made from `GRADS`, and the rest from `WEIGHTS`.
struct Data<S> {
    shape: [usize; 2],
    x: Buffer<S>,
    y: Buffer<S>,
    dx: Buffer<S>,
    dy: Buffer<S>,
    w: Buffer<S>,
    dw: Buffer<S>,
    db: Buffer<S>,
}

impl<S: Element> Data<S> {
    fn new(device: &Device, shape @ [rows, len]: [usize; 2]) -> Result<Self> {
        let make = |len, seed| -> Result<_> {
            let workload = Workload { name: String::new(), lengths: vec![len], grad_norm: 0.0 };
            Ok(workload.tensors(device, seed)?.remove(0))
        };
        let (x, dy, w) =
            (make(rows * len, GRADS)?, make(rows * len, WEIGHTS)?, make(len, WEIGHTS)?);
        let (y, dx) = (device.zeros(rows * len)?, device.zeros(rows * len)?);
        Ok(Self { shape, x, y, dx, dy, w, dw: device.zeros(len)?, db: device.zeros(len)? })
    }

    /// Times the forward pass, which moves the matrix `passes` times, and then both passes.
    fn time(
        &mut self,
        bench: &mut Bench,
        (job, passes): (&str, usize),
        forward: impl Fn(&mut Self) -> kernwise::Result<()>,
        backward: impl Fn(&mut Self) -> kernwise::Result<()>,
    ) -> Result<()> {
        let (workload, bytes) = (&name(self.shape), size_of::<S>() * self.x.len());
        let case = |job, passes| Case { workload, dtype: S::NAME, job, bytes: passes * bytes };
        bench.time(case(job, passes), true, || forward(self))?;
        let job = format!("{job}+backward");
        bench.time(case(&job, 2 * passes + 1), true, || forward(self).and_then(|()| backward(self)))
    }

    /// Checks the first row's outputs against `row`, and its gradient against differences of that.
    fn check(&self, job: &str, size: f64, row: impl Fn(&[f64]) -> Vec<f64>) -> Result<()> {
        let len = self.shape[1];
        let (x, dy) = (first_row(len, GRADS), first_row(len, WEIGHTS));
        let moved = |at: usize, step: f64| -> f64 {
            let mut x = x.clone();
            x[at] += step;
            row(&x).iter().zip(&dy).map(|(y, dy)| y * dy).sum()
        };
        check_ends::<S>(job, self.y.slice(..len)?, size, |at| row(&x)[at])?;
        check_ends::<S>(job, self.dx.slice(..len)?, 8.0 * size, |at| {
            (moved(at, 1e-4) - moved(at, -1e-4)) / 2e-4
        })
    }
}

pub fn name([rows, len]: [usize; 2]) -> String {
    format!("{rows}x{len}")
}

pub fn time<S: Element>(bench: &mut Bench) -> Result<()> {
    let shapes = |job, all: &'static [[usize; 2]]| match bench.wants(job) {
        false => &[],
        true if bench.is("cpu") => &[SMALL][..],
        true => all,
    };
    let (norms, layer_norms) = (shapes("rms_norm", &NORMS), shapes("layer_norm", &NORMS[..2]));
    let (softmaxes, mut losses) =
        (shapes("softmax", &SOFTMAXES), shapes("cross_entropy", &VOCABULARIES));
    if size_of::<S>() > 2 && bench.is("wgpu") {
        // These logits are larger than a binding.
        losses = &[];
    }
    for shape in norms {
        let (mut data, w) = (Data::<S>::new(bench.device, *shape)?, first_row(shape[1], WEIGHTS));
        data.time(
            bench,
            ("rms_norm", 2),
            |it| rms_norm::launch(it.y.shaped_mut(shape)?, it.x.shaped(shape)?, &it.w, EPS),
            |it| {
                rms_norm::backward(
                    &mut it.dx,
                    &mut it.dw,
                    Unused,
                    it.x.shaped(shape)?,
                    &it.w,
                    EPS,
                    &it.dy,
                )
            },
        )?;
        data.check("rms_norm", 4.0, |x| {
            standardized(x, false).iter().zip(&w).map(|(x, w)| x * w).collect()
        })?;
    }
    for shape in layer_norms {
        let (mut data, w) = (Data::<S>::new(bench.device, *shape)?, first_row(shape[1], WEIGHTS));
        data.time(
            bench,
            ("layer_norm", 2),
            |it| {
                layer_norm::launch(it.y.shaped_mut(shape)?, it.x.shaped(shape)?, &it.w, &it.w, EPS)
            },
            |Data { x, dx, dy, w, dw, db, .. }| {
                layer_norm::backward(dx, dw, db, Unused, x.shaped(shape)?, &*w, &*w, EPS, &*dy)
            },
        )?;
        data.check("layer_norm", 4.0, |x| {
            standardized(x, true).iter().zip(&w).map(|(x, w)| x * w + w).collect()
        })?;
    }
    for shape in softmaxes {
        let mut data = Data::<S>::new(bench.device, *shape)?;
        data.time(
            bench,
            ("softmax", 2),
            |it| softmax::launch(it.y.shaped_mut(shape)?, it.x.shaped(shape)?),
            |it| softmax::backward(&mut it.dx, it.x.shaped(shape)?, &it.dy),
        )?;
        data.check("softmax", 8.0 / shape[1] as f64, shares)?;
    }
    for shape @ [rows, len] in losses {
        let (mut data, labels) =
            (Data::<S>::new(bench.device, *shape)?, bench.device.zeros::<u32>(*rows)?);
        data.time(
            bench,
            ("cross_entropy", 1),
            |it| cross_entropy::reduce(Sum, it.x.shaped(shape)?, &labels).map(drop),
            |it| cross_entropy::backward(&mut it.dx, it.x.shaped(shape)?, &labels, 1024.0),
        )?;
        let shares = shares(&first_row(*len, GRADS));
        check_ends::<S>("cross_entropy", data.dx.slice(..*len)?, 1.0, |at| {
            1024.0 * (shares[at] - f64::from(at == 0))
        })?;
    }
    Ok(())
}
