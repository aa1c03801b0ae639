//! Jobs on candle's variables, with kernwise and with candle's own operations.

use candle_core::{DType, Device, Tensor, Var};
use candle_nn::{Optimizer as _, ParamsAdamW, ops};
use kernwise::candle::{borrow, borrow_mut};
use kernwise::{Index, Sum, kernel};
use kernwise_kernels::candle::{Fused, keep_freed_memory};
use kernwise_kernels::math::cast;
use kernwise_kernels::optim::{AdamW, Optimizer};

use crate::Result;
use crate::data::{GRADS, WEIGHTS, Workload, check_tensor, noise};
use crate::matrix::{SHAPE, bias_gelu, case, check_ends, slope};
use crate::results::family;
use crate::rows::{self, EPS, SMALL, layer_norm, rms_norm, softmax};
use crate::timing::{Bench, Case, median_ms};

/// candle's device, if it has this one and the job is wanted.
fn device_for(bench: &Bench, job: &str) -> Result<Option<Device>> {
    Ok(match family(bench.device) {
        _ if !bench.wants(job) => None,
        "cpu" => Some(Device::Cpu),
        "cuda" if cfg!(feature = "candle-cuda") => Some(Device::new_cuda(0)?),
        _ => None,
    })
}

/// The upstream gradient is all ones, as candle makes it. From here on, CUDA keeps what candle frees.
pub fn time_bias_gelu(bench: &mut Bench) -> Result<()> {
    let job = "bias_gelu+backward in candle";
    let Some(device) = device_for(bench, job)? else { return Ok(()) };
    let (x, bias) =
        (Var::zeros(&SHAPE, DType::F32, &device)?, Var::zeros(SHAPE[1], DType::F32, &device)?);
    noise::map_into(borrow_mut(&x)?, Index, GRADS)?;
    noise::map_into(borrow_mut(&bias)?, Index, WEIGHTS)?;
    let us = bench.own_name();
    let forwards: [(_, &dyn Fn() -> _); 2] = [
        (us.as_str(), &|| bias_gelu::apply(&x, &bias)),
        ("candle", &|| x.broadcast_add(&bias)?.gelu()),
    ];
    for (pool, (peer, forward)) in
        ["", "+kept"].into_iter().flat_map(|it| forwards.map(|each| (it, each)))
    {
        if !pool.is_empty() {
            keep_freed_memory(&device)?;
        }
        let grads = forward()?.backward()?;
        let dbias = borrow(grads.get(&bias).ok_or("the bias has no gradient")?)?;
        // candle's own derivative has constants of six digits.
        check_ends::<f32>(job, dbias.view(), 1e5, |at| {
            (0..SHAPE[0]).map(|row| slope(row, at)).sum()
        })?;
        let ms =
            median_ms(1, || Ok(forward()?.backward().map(drop)?), || Ok(device.synchronize()?))?;
        bench.record(case::<f32>(job, 5), &format!("{peer}{pool}"), ms);
    }
    Ok(())
}

#[kernel(grad)]
fn scaled(x: f32, row: f32, w: f32) -> f32 {
    x * row * w
}

/// Forward passes on a small matrix. Each side makes its output, and must agree with the other.
pub fn time_rows(bench: &mut Bench) -> Result<()> {
    let Some(device) = device_for(bench, "rows in candle")? else { return Ok(()) };
    let made = |shape: &[usize]| Tensor::randn(0_f32, 1.0, shape, &device);
    let (x, w, row) = (made(&SMALL)?, made(&SMALL[1..])?, made(&[SMALL[0], 1])?);
    let sums = || {
        kernwise::candle::map_like(&row, |mut sums| {
            let sums = sums.view_mut().shaped(row.dims())?;
            cast::reduce_into::<f32>(sums, Sum, borrow(&x)?.view().shaped(&SMALL)?)
        })
    };
    type Job<'a> = &'a dyn Fn() -> Result<Tensor>;
    let jobs: [(&str, Job, Job); 5] = [
        ("rms_norm", &|| Ok(rms_norm::apply(&x, &w, EPS)?), &|| Ok(ops::rms_norm(&x, &w, EPS)?)),
        ("layer_norm", &|| Ok(layer_norm::apply(&x, &w, &w, EPS)?), &|| {
            Ok(ops::layer_norm(&x, &w, &w, EPS)?)
        }),
        ("softmax", &|| Ok(softmax::apply(&x)?), &|| Ok(ops::softmax_last_dim(&x)?)),
        ("row sums", &|| Ok(sums()?), &|| Ok(x.sum_keepdim(1)?)),
        ("x * row * w", &|| Ok(scaled::apply(&x, &row, &w)?), &|| {
            Ok(x.broadcast_mul(&row)?.broadcast_mul(&w)?)
        }),
    ];
    for (job, ours, theirs) in jobs {
        let (workload, job) = (&rows::name(SMALL), &format!("{job} in candle"));
        crate::data::check(job, (ours()? - theirs()?)?.abs()?.max_all()?.to_scalar()?, 0.0, 1e-3)?;
        for (peer, call) in [(bench.own_name(), ours), ("candle".into(), theirs)] {
            let ms = median_ms(20, || call().map(drop), || Ok(device.synchronize()?))?;
            bench.record(Case { workload, dtype: "f32", job, bytes: 0 }, &peer, ms);
        }
    }
    Ok(())
}

/// kernwise's step clips, and candle's AdamW does not.
pub fn time_step(bench: &mut Bench, workload: &Workload) -> Result<()> {
    let job = "step in candle";
    if workload.name != "gpt2" {
        return Ok(());
    }
    let Some(device) = device_for(bench, job)? else { return Ok(()) };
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
    let us = bench.own_name();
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
