//! Single kernels on one large tensor.

use kernwise::{f16, kernel};
use kernwise_kernels::math::{cast, gelu_tanh};
use kernwise_kernels::reduce_sum_sq;

use crate::Result;
use crate::data::{Element, GRADS, WEIGHTS, Workload, check, check_tensor};
use crate::timing::{Bench, Case};

const LARGE: usize = 1 << 26;

#[kernel]
pub fn axpy(y: &mut f32, x: f32, a: f32) {
    *y += a * x;
}

pub fn gelu(x: f64) -> f64 {
    0.5 * x * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}

/// Copies 1 GiB, as PyTorch's side does.
pub fn time_copy(bench: &mut Bench) -> Result<()> {
    let workload = Workload::new("1 GiB", &[LARGE; 4]);
    let source = workload.tensors::<f32>(bench.device, GRADS)?;
    let mut target = workload.tensors::<f32>(bench.device, WEIGHTS)?;
    let case =
        Case { workload: "1 GiB", dtype: "f32", job: "copy", bytes: 8 * workload.elements() };
    bench.time(case, false, || cast::map_into::<f32>(&mut target, &source))?;
    check_tensor::<f32>("copy", target[3].view(), |_, x| x)
}

pub fn time<S: Element>(bench: &mut Bench) -> Result<()> {
    let workload = Workload::new("flat", &[LARGE]);
    let x = &workload.tensors::<S>(bench.device, GRADS)?[0];
    let y = &mut workload.tensors::<S>(bench.device, WEIGHTS)?[0];
    let case = |job, passes| Case {
        workload: "flat",
        dtype: S::NAME,
        job,
        bytes: passes * size_of::<S>() * LARGE,
    };
    if bench.wants("axpy") {
        axpy::launch(&mut *y, x, 0.5)?;
        check_tensor::<S>("axpy", y.view(), |y, x| y + 0.5 * x)?;
        // The factor is small, so that f16 does not overflow.
        bench.time(case("axpy", 3), true, || axpy::launch(&mut *y, x, 0.01))?;
    }
    if bench.wants("gelu") {
        bench.time(case("gelu", 2), true, || gelu_tanh::map_into::<f32>(&mut *y, x))?;
        check_tensor::<S>("gelu", y.view(), |_, x| gelu(x))?;
    }
    // These two take bf16's gelu apart on wgpu: without its arithmetic, and without its rounding.
    if bench.wants("gelu") && bench.is("wgpu") && S::NAME == "bf16" {
        bench.time(case("cast", 2), true, || cast::map_into::<f32>(&mut *y, x))?;
        check_tensor::<S>("cast", y.view(), |_, x| x)?;
        let halves = &mut bench.device.zeros::<f16>(LARGE)?;
        bench.time(case("gelu to f16", 2), true, || gelu_tanh::map_into::<f32>(&mut *halves, x))?;
        check_tensor::<f16>("gelu to f16", halves.view(), |_, x| gelu(x))?;
    }
    if bench.wants("sum_sq") {
        let exact = workload.grad_norm.powi(2);
        check("sum_sq", reduce_sum_sq(x)?.read()?, exact, 1e-6 * exact)?;
        bench.time(case("sum_sq", 1), true, || reduce_sum_sq(x).map(drop))?;
    }
    Ok(())
}
