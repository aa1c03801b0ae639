//! How the time grows with the number of tensors, when each is tiny.

use std::time::Instant;

use kernwise::Buffer;
use kernwise_kernels::optim::{AdamW, Optimizer, Param};

use crate::Result;
use crate::data::{GRADS, WEIGHTS, Workload, check_tensor, sample};
use crate::timing::{Bench, Case};

pub fn time(bench: &mut Bench) -> Result<()> {
    if !bench.wants("long list") {
        return Ok(());
    }
    // The first two only compile the kernels.
    for (round, count) in [100_000, 10_000, 10_000, 100_000].into_iter().enumerate() {
        let workload = Workload::new(&format!("{count} tensors"), &vec![16; count]);
        let names = Vec::from_iter((0..count).map(|at| format!("layers.{at}.weight")));
        let case = |job| Case { workload: &workload.name, dtype: "f32", job, bytes: 0 };

        let start = Instant::now();
        let mut weights = workload.tensors::<f32>(bench.device, WEIGHTS)?;
        let grads = workload.tensors::<f32>(bench.device, GRADS)?;
        let rule = AdamW { lr: 0.125, weight_decay: 0.0, ..AdamW::default() };
        let mut optimizer = Optimizer::new(rule).skip_non_finite();
        let mut step = |weights: &mut [Buffer<f32>]| {
            let params = names.iter().zip(weights).zip(&grads);
            optimizer.step(params.map(|((name, w), g)| Param::new(name, w, g))).map(drop)
        };
        step(&mut weights).and_then(|()| bench.device.synchronize())?;
        let ms = start.elapsed().as_secs_f64() * 1e3;
        if round < 2 {
            continue;
        }
        bench.record(case("allocate and step"), &bench.own_name(), ms);

        for tensor in sample(&weights) {
            check_tensor::<f32>("long list", tensor.view(), |w, g| {
                w - 0.125 * g / (g.abs() + 1e-8)
            })?;
        }
        bench.time(case("long list"), false, || step(&mut weights))?;
        let params = names.iter().zip(&mut weights).zip(&grads);
        let mut bound = optimizer.bind(params.map(|((name, w), g)| Param::new(name, w, g)))?;
        bench.time_bound(case("long list"), false, || bound.step().map(drop))?;
    }
    Ok(())
}
