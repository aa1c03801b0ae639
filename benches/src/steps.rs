//! Optimizer steps, ordinary and bound. In bf16 they are compact, like PyTorch's moments.

use kernwise::{Buffer, Index, View, ViewMut, wgpu};
use kernwise_kernels::optim::{
    Adagrad, Adam, AdamW, Lamb, Lars, Lion, Optimizer, Param, RmsProp, Rule, Sgd,
};

use crate::Result;
use crate::data::{Element, GRADS, WEIGHTS, Workload, check_tensor, noise, sample, sum_over};
use crate::timing::{Bench, Case};

/// Large enough for a step to show in bf16.
pub const LR: f64 = 0.125;
/// The job whose gradients lie at addresses that the last thousand steps' did not.
const MOVING: &str = "clip+adamw new gradients";

struct Steps<'a, 'b, S> {
    bench: &'a mut Bench<'b>,
    workload: &'a Workload,
    names: Vec<String>,
    weights: Vec<Buffer<S>>,
    grads: Vec<Buffer<S>>,
}

/// At the first step, Adam's corrected moments are the gradient and its square.
fn adam(g: f64, eps: f64) -> f64 {
    g / (g.abs() + eps)
}

fn norm(len: usize, of: impl Fn(f64, f64) -> f64 + Sync) -> f64 {
    sum_over(len, |w, g| of(w, g).powi(2)).sqrt()
}

fn optimizer<S, R: Rule>(rule: R) -> Optimizer<R> {
    if size_of::<S>() == 2 { Optimizer::new(rule).compact(0) } else { Optimizer::new(rule) }
}

fn step<'a>(
    optimizer: &mut Optimizer<impl Rule>,
    names: &'a [String],
    weights: impl Iterator<Item = ViewMut<'a, f32>>,
    grads: impl Iterator<Item = View<'a, f32>>,
) -> kernwise::Result<()> {
    let params = names.iter().zip(weights.zip(grads));
    optimizer.step(params.map(|(name, (w, g))| Param::new(name, w, g))).map(drop)
}

pub fn time<S: Element>(bench: &mut Bench, workload: &Workload) -> Result<()> {
    let names = (0..workload.lengths.len()).map(|at| format!("layers.{at}.weight")).collect();
    let (weights, grads) =
        (workload.tensors(bench.device, WEIGHTS)?, workload.tensors(bench.device, GRADS)?);
    let mut steps = Steps::<S> { bench, workload, names, weights, grads };
    let (adamw, one) = (AdamW { lr: LR, ..AdamW::default() }, |_| 1.0);
    let clipped = |w, g| adam(g / workload.grad_norm, 1e-8) + 0.01 * w;
    let unclipped = |w, g| adam(g, 1e-8) + 0.01 * w;

    // Each with its passes over memory, the first step's direction, and a tensor's factor on that.
    steps.time("clip+adamw", 8, optimizer::<S, _>(adamw).clip_norm(1.0), clipped, one)?;
    steps.time("adamw", 7, optimizer::<S, _>(adamw), unclipped, one)?;
    steps.time(
        "adam",
        7,
        optimizer::<S, _>(Adam { lr: LR, ..Adam::default() }),
        |_, g| adam(g, 1e-8),
        one,
    )?;
    let rule = Sgd { lr: LR, momentum: 0.9, ..Sgd::default() };
    steps.time("sgd", 5, optimizer::<S, _>(rule), |_, g| g, one)?;
    let rule = Adagrad { lr: LR, ..Adagrad::default() };
    steps.time("adagrad", 5, optimizer::<S, _>(rule), |_, g| adam(g, 1e-10), one)?;
    let rule = RmsProp { lr: LR, alpha: 0.75, ..RmsProp::default() };
    steps.time("rmsprop", 5, optimizer::<S, _>(rule), |_, g| adam(g, 2e-8), |_| 2.0)?;
    let rule = Lion { lr: LR, ..Lion::default() };
    steps.time("lion", 5, optimizer::<S, _>(rule), |_, g| adam(g, 1e-30), one)?;
    let (rule, lamb) = (Lamb { lr: LR, ..Lamb::default() }, |w, g| adam(g, 1e-6) + 0.01 * w);
    steps.time("lamb", 11, optimizer::<S, _>(rule), lamb, |len| {
        norm(len, |w, _| w) / norm(len, lamb)
    })?;
    let (rule, trust) = (Lars { lr: LR, trust_coefficient: 1.0, ..Lars::default() }, |len| {
        norm(len, |w, _| w) / norm(len, |_, g| g)
    });
    steps.time("lars", 7, optimizer::<S, _>(rule), |_, g| g, trust)?;

    if size_of::<S>() == 2 {
        steps.time("clip+adamw exact", 14, Optimizer::new(adamw).clip_norm(1.0), clipped, one)?;
        let quantized = || Optimizer::new(adamw).quantized(0);
        // Each moment takes 17 bytes for 16 parameters, which is counted here as half of a bf16.
        steps.time("clip+adamw 8-bit", 6, quantized().clip_norm(1.0), clipped, one)?;
        steps.time("adamw 8-bit", 5, quantized(), unclipped, one)?;
    } else if workload.name == "many" {
        steps.time(MOVING, 8, Optimizer::new(adamw).clip_norm(1.0), clipped, one)?;
        steps.time_separate(Optimizer::new(adamw), unclipped)?;
    }
    Ok(())
}

impl<'a, S: Element> Steps<'a, '_, S> {
    fn case(&self, job: &'a str, passes: usize) -> Case<'a> {
        let bytes = passes * size_of::<S>() * self.workload.elements();
        Case { workload: &self.workload.name, dtype: S::NAME, job, bytes }
    }

    fn time(
        &mut self,
        job: &'a str,
        passes: usize,
        mut optimizer: Optimizer<impl Rule>,
        direction: impl Fn(f64, f64) -> f64,
        factor: impl Fn(usize) -> f64,
    ) -> Result<()> {
        if !self.bench.wants(job) {
            return Ok(());
        }
        let (case, Self { bench, workload, names, weights, grads }) =
            (self.case(job, passes), self);
        let mut call = |weights: &mut [Buffer<S>]| {
            grads.rotate_left(usize::from(job == MOVING));
            step(
                &mut optimizer,
                names,
                weights.iter_mut().map(Into::into),
                grads.iter().map(Into::into),
            )
        };
        noise::map_into(&mut *weights, Index, WEIGHTS)?;
        call(weights)?;
        for tensor in sample(weights) {
            let rate = LR * factor(tensor.len());
            check_tensor::<S>(job, tensor.view(), |w, g| w - rate * direction(w, g))?;
        }
        let also_queued = matches!(job, "clip+adamw" | "clip+adamw 8-bit");
        bench.time(case, also_queued, || call(weights))?;
        if job == MOVING || !bench.wants_bound(workload) {
            return Ok(());
        }
        let params = names.iter().zip(weights).zip(&*grads);
        let mut bound = optimizer.bind(params.map(|((name, w), g)| Param::new(name, w, g)))?;
        bench.time_bound(case, also_queued, || bound.step().map(drop))
    }

    /// Each tensor of weights or gradients is a wgpu buffer of the caller's.
    fn time_separate(
        &mut self,
        mut optimizer: Optimizer<AdamW>,
        direction: impl Fn(f64, f64) -> f64,
    ) -> Result<()> {
        let (job, device) = ("adamw separate buffers", self.bench.device);
        if !self.bench.wants(job) || !self.bench.is("wgpu") {
            return Ok(());
        }
        let (gpu, _) = device.wgpu_handles()?;
        let [weights, grads] = [WEIGHTS, GRADS].map(|seed| {
            let tensors = self.workload.lengths.iter().map(|&len| {
                let (size, usage) = (4 * len as u64, wgpu::BufferUsages::STORAGE);
                let descriptor =
                    wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
                device.borrow_wgpu::<f32>(&gpu.create_buffer(&descriptor), 0, len)
            });
            let mut tensors = tensors.collect::<kernwise::Result<Vec<_>>>()?;
            noise::map_into(&mut tensors, Index, seed).map(|()| tensors)
        });
        let (mut weights, grads) = (weights?, grads?);
        let mut call = |weights: &mut [kernwise::BorrowedMut<f32>]| {
            step(
                &mut optimizer,
                &self.names,
                weights.iter_mut().map(Into::into),
                grads.iter().map(Into::into),
            )
        };
        call(&mut weights)?;
        for tensor in sample(&weights) {
            check_tensor::<f32>(job, tensor.view(), |w, g| w - LR * direction(w, g))?;
        }
        let case = self.case(job, 7);
        self.bench.time(case, false, || call(&mut weights))
    }
}
