//! A step on candle's variables: kernwise's with clipping, and candle's own AdamW without.

use candle_core::{DType, Tensor, Var};
use candle_nn::{Optimizer as _, ParamsAdamW};
use kernwise::Index;
use kernwise::candle::{borrow, borrow_mut};
use kernwise_kernels::candle::Fused;
use kernwise_kernels::optim::{AdamW, Optimizer};

use crate::Result;
use crate::data::{GRADS, WEIGHTS, Workload, check_tensor, noise};
use crate::results::family;
use crate::timing::{Bench, Case, median_ms};

pub fn time(bench: &mut Bench, workload: &Workload) -> Result<()> {
    let job = "step in candle";
    let device = match family(bench.device) {
        _ if workload.name != "gpt2" || !bench.wants(job) => return Ok(()),
        "cpu" => candle_core::Device::Cpu,
        "cuda" if cfg!(feature = "candle-cuda") => candle_core::Device::new_cuda(0)?,
        _ => return Ok(()),
    };
    let vars = workload.lengths.iter().map(|&len| Var::zeros(len, DType::F32, &device));
    let vars = vars.collect::<candle_core::Result<Vec<_>>>()?;
    let mut grads = Tensor::new(0_f32, &device)?.backward()?;
    for var in &vars {
        let grad = var.zeros_like()?;
        noise::map_into(borrow_mut(&grad)?, Index, GRADS)?;
        grads.insert(var, grad);
    }

    let case = Case { workload: "gpt2", dtype: "f32", job, bytes: 32 * workload.elements() };
    let mut ours = Fused::new(vars.clone(), Optimizer::new(AdamW::default()).clip_norm(1.0))?;
    let mut theirs = candle_nn::AdamW::new(vars.clone(), ParamsAdamW::default())?;
    let us = format!("kernwise-{}", family(bench.device));
    let steps: [(_, _, &mut dyn FnMut() -> _); 2] = [
        (us.as_str(), 1.0 / workload.grad_norm, &mut || ours.step(&grads)),
        ("candle", 1.0, &mut || theirs.step(&grads)),
    ];
    for (peer, factor, step) in steps {
        vars.iter().try_for_each(|var| noise::map_into(borrow_mut(var)?, Index, WEIGHTS))?;
        step()?;
        let expected = |w, g: f64| w - 1e-3 * (0.01 * w + factor * g / (factor * g.abs() + 1e-8));
        check_tensor::<f32>(job, borrow(&vars[0])?.view(), expected)?;
        bench.record(case, peer, median_ms(1, || Ok(step()?), || Ok(device.synchronize()?))?);
    }
    Ok(())
}
