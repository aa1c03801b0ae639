//! Kernels and optimizers on candle's tensors: on the CPU, and with `candle-cuda` on both streams.

mod layers;
mod locking;
mod operations;
mod training;

use std::io::Write;
use std::thread;

use candle_core::{DType, Device, Result, Tensor, Var};
use candle_nn::{Init, Optimizer as _, ParamsAdamW, VarMap};
use kernwise::candle::{borrow, borrow_mut, map_like};
use kernwise::{Sum, kernel};
use kernwise_kernels::candle::Fused;
use kernwise_kernels::optim::{AdamW, LossScale, Optimizer, Sgd, SkipReason};

#[kernel]
fn axpy(y: &mut f32, x: f32, a: f32) {
    *y += a * x;
}

#[kernel]
fn square(x: f32) -> f32 {
    x * x
}

/// The test harness would swallow `eprintln!`.
fn skip(what: &str) {
    let _ = writeln!(std::io::stderr(), "SKIPPING {what}");
}

fn each_device(test: impl Fn(&Device) -> Result<()>) {
    let mut devices = vec![Device::Cpu];
    if cfg!(feature = "candle-cuda") {
        devices.extend([Device::new_cuda(0).unwrap(), Device::new_cuda_with_stream(0).unwrap()]);
    } else {
        skip("candle on CUDA: it needs `candle-cuda`");
    }
    devices.iter().for_each(|device| test(device).unwrap());
}

fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1()
}

#[track_caller]
fn assert_refused<T>(outcome: std::result::Result<T, impl ToString>, phrase: &str) {
    let message = outcome.err().expect("this should be refused").to_string();
    assert!(message.contains(phrase), "{phrase:?} is not in {message:?}");
}

fn sgd() -> Optimizer<Sgd> {
    Optimizer::new(Sgd { lr: 1.0, ..Sgd::default() })
}

#[test]
fn tensors_may_be_offset_strided_or_broadcast() {
    each_device(|device| {
        let all = Tensor::arange(0_f32, 8.0, device)?.to_dtype(DType::BF16)?.reshape((2, 2, 2))?;
        let (first, second) = (all.get(0)?, all.get(1)?);
        axpy::launch(borrow_mut(&second)?, borrow(&first)?, 10.0)?;
        axpy::launch(borrow_mut(&first)?, borrow(&first.t()?)?, 1.0)?;
        let ones = Tensor::new(1_f32, device)?.broadcast_as(8)?;
        axpy::launch(borrow_mut(&all)?, borrow(&ones)?, 1.0)?;
        assert_eq!(values(&all)?, [1.0, 4.0, 4.0, 7.0, 5.0, 16.0, 27.0, 38.0]);

        let squares = map_like(&first, |out| square::map_into(out, borrow(&first)?))?;
        assert_eq!((squares.dims(), squares.dtype()), (&[2, 2][..], DType::BF16));
        assert_eq!(values(&squares)?, [1.0, 16.0, 16.0, 49.0]);
        assert_eq!(square::reduce(Sum, [borrow(&first)?, borrow(&ones)?])?.read()?, 90.0);
        Ok(())
    });
}

#[test]
fn what_cannot_be_written_is_refused() {
    each_device(|device| {
        let x = Tensor::ones((2, 2), DType::F32, device)?;
        assert_refused(borrow_mut::<f32>(&x.t()?), "make it contiguous");
        assert_refused(borrow::<u32>(&x), "F32 cannot hold a kernel's `u32`");
        assert_refused(
            axpy::launch(borrow_mut(&x)?, borrow(&x.detach())?, 1.0),
            "`y` and `x` overlap",
        );
        assert_eq!(values(&x)?, [1.0; 4]);
        Ok(())
    });
}

#[test]
fn a_list_may_have_thousands_of_tensors() {
    each_device(|device| {
        let tensors = (0..5000).map(|_| Tensor::zeros(2, DType::F16, device));
        let tensors = tensors.collect::<Result<Vec<_>>>()?;
        let borrowed = tensors.iter().map(borrow_mut).collect::<kernwise::Result<Vec<_>>>()?;
        axpy::launch(borrowed, 1.0, 3.0)?;
        assert_eq!(values(&Tensor::cat(&tensors, 0)?)?, [3.0; 10_000]);
        Ok(())
    });
}

#[test]
fn threads_take_turns_on_a_tensor() {
    each_device(|device| {
        let [a, b] = &[(); 2].map(|()| Tensor::zeros(50_000, DType::F32, device).unwrap());
        device.synchronize()?;
        thread::scope(|scope| {
            scope.spawn(|| (0..200).for_each(|_| drop((b + a, a + b))));
            for order in [[a, b], [b, a]] {
                scope.spawn(move || {
                    for _ in 0..50 {
                        axpy::launch(order.map(|it| borrow_mut(it).unwrap()), 1.0, 1.0).unwrap();
                    }
                    device.synchronize().unwrap();
                });
            }
        });
        assert_eq!(values(&(a + b)?)?, [200.0; 50_000]);
        Ok(())
    });
}

/// Fits a small model, and returns its weights.
fn fit<O: candle_nn::Optimizer>(device: &Device, config: O::Config) -> Result<Vec<f32>> {
    let x = Tensor::arange(0_f32, 12.0, device)?.sin()?.reshape((4, 3))?;
    let (w, b) = (Var::from_tensor(&x.narrow(0, 1, 3)?.cos()?)?, Var::ones(3, DType::F32, device)?);
    let idle = Var::ones(2, DType::F32, device)?;
    let count = Var::ones(2, DType::U32, device)?;
    let mut optimizer = O::from_slice(&[&w, &idle, &count, &b], config)?;
    for _ in 0..40 {
        optimizer.set_learning_rate(0.97 * optimizer.learning_rate());
        optimizer
            .backward_step(&(x.matmul(&w)?.broadcast_add(&b)?.tanh()? - &x)?.sqr()?.mean_all()?)?;
    }
    Ok([values(&w)?, values(&b)?, values(&idle)?].concat())
}

#[test]
fn adamw_follows_candles_own() {
    each_device(|device| {
        let theirs =
            fit::<candle_nn::AdamW>(device, ParamsAdamW { lr: 0.05, ..Default::default() })?;
        let ours = || Optimizer::new(AdamW { lr: 0.05, ..AdamW::default() });
        for config in [ours(), ours().loss_scale(LossScale::dynamic(8.0).growth(2.0, 3))] {
            let ours = fit::<Fused<_>>(device, config)?;
            assert!(
                ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() < 1e-5),
                "{ours:?} {theirs:?}"
            );
        }
        Ok(())
    });
}

#[test]
fn tied_weights_step_once_and_gradients_have_any_layout() {
    each_device(|device| {
        let map = VarMap::new();
        let w = map.get((2, 2), "embedding", Init::Const(0.0), DType::BF16, device)?;
        let b = map.get(2, "bias", Init::Const(0.0), DType::F32, device)?;
        let tied = Var::from_tensor(&w)?;
        map.data().lock().unwrap().insert("head".into(), tied);
        let config = sgd().group(|name| name == "bias", |rule| rule.lr = 2.0).skip_non_finite();
        let mut optimizer = Fused::from_varmap(&map, config)?;

        let (mut grads, ramp) = (b.sum_all()?.backward()?, Tensor::arange(0_f32, 4.0, device)?);
        grads.insert(&w, ramp.reshape((2, 2))?.t()?);
        grads.insert(&b, ramp.narrow(0, 1, 2)?);
        optimizer.step(&grads)?;
        assert_eq!((values(&w)?, values(&b)?), (vec![0.0, -2.0, -1.0, -3.0], vec![-2.0, -4.0]));

        grads.insert(&b, ramp.narrow(0, 0, 2)?.log()?);
        assert_eq!(optimizer.apply(&grads)?.report()?.skipped, Some(SkipReason::NonFinite));
        assert_refused(
            Fused::from_varmap(&map, sgd().error_if_non_finite())?.step(&grads),
            "skipped",
        );
        let scaled = sgd().loss_scale(LossScale::fixed(2.0));
        assert_refused(Fused::from_varmap(&map, scaled)?.step(&grads), "not scaled");
        grads.insert(&w, ramp.clone());
        assert_refused(
            optimizer.step(&grads),
            "`embedding` has the shape [2, 2] but its gradient [4]",
        );
        let double = Var::zeros(1, DType::F64, device)?;
        assert_refused(Fused::from_named([("wide".into(), double)], sgd()), "cannot train `wide`");
        Ok(())
    });
}

#[test]
fn a_dynamic_loss_scale_must_have_been_read() {
    each_device(|device| {
        let w = Var::zeros(1, DType::F32, device)?;
        let new = |scale| Fused::from_slice(&[&w], sgd().loss_scale(scale));
        let grads = |scale: f32| (w.sum_all()? * f64::from(scale))?.backward();
        let mut dynamic = new(LossScale::dynamic(1024.0))?;
        assert_refused(dynamic.apply(&grads(1.0)?), "not scaled");
        assert_refused(dynamic.step(&grads(1.0)?), "not scaled");
        assert_eq!(values(&w)?, [0.0]);

        // The caller scales by hand, with a scale that was read or that never changes.
        let home = kernwise::candle::device(device)?;
        let scale = dynamic.optimizer_mut().current_scale(&home)?.read()?;
        dynamic.apply(&grads(scale)?)?;
        dynamic.step(&grads(scale)?)?;
        new(LossScale::fixed(8.0))?.apply(&grads(8.0)?)?;
        assert_eq!(values(&w)?, [-3.0]);

        let mut config = sgd();
        config.current_scale(&home)?;
        let mut replaced = Fused::from_slice(&[&w], config.loss_scale(LossScale::dynamic(4.0)))?;
        assert_refused(replaced.apply(&grads(1.0)?), "not scaled");
        Ok(())
    });
}

#[test]
fn a_checkpoint_needs_an_order_that_lasts() {
    each_device(|device| {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("optimizer.safetensors");
        let (a, b) = (Var::zeros(1, DType::F32, device)?, Var::zeros(1, DType::F32, device)?);
        let loss = || (a.as_tensor() + (b.as_tensor() * 10.0)?)?.sum_all();
        let config = || Optimizer::new(Sgd { lr: 1.0, momentum: 0.5, ..Sgd::default() });
        let mut first = Fused::from_slice(&[&a, &b], config())?;
        first.backward_step(&loss()?)?;
        first.save(&path)?;

        assert_refused(Fused::from_slice(&[&b, &a], config())?.load(&path), "from_varmap");
        let mut second = Fused::from_slice(&[&a, &b], config())?;
        second.load(&path)?;
        second.backward_step(&loss()?)?;
        assert_eq!([values(&a)?, values(&b)?], [[-2.5], [-25.0]]);
        Ok(())
    });
}
