//! A caller's CUDA stream, slices and pointers.

#![allow(unsafe_code, reason = "raw pointers are part of the API")]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use kernwise::cudarc::driver::{CudaContext, CudaStream, DevicePtr, result, sys};
use kernwise::{BoundListMut, Buffer, CudaHost, Device, Result};
use kernwise_kernels::optim::{Adafactor, Lamb, LossScale, Optimizer, Param, Sgd};
use kernwise_kernels::reduce_sum_sq;
use kernwise_tests::{assert_refused, assert_same, capture, noise, on_device};

use crate::{Matrices, axpy};

/// The tests take turns, since a new context waits for the whole GPU, and that spoils any capture.
fn on_cuda(test: impl Fn(&Arc<CudaContext>) -> Result<()>) {
    static TURNS: Mutex<()> = Mutex::new(());
    let _turn = TURNS.lock();
    on_device("cuda:0", |_| test(&CudaContext::new(0).unwrap()));
}

fn each_stream(test: impl Fn(&Arc<CudaStream>, &Device) -> Result<()>) {
    on_cuda(|context| {
        let streams =
            [context.default_stream(), context.per_thread_stream(), context.new_stream().unwrap()];
        streams.iter().try_for_each(|stream| test(stream, &Device::from_cuda(stream)?))
    });
}

#[test]
fn slices_and_views_are_used_in_place() {
    each_stream(|stream, device| {
        assert_eq!(Device::from_cuda(device.cuda_stream()?)?, *device);
        let (mut y, x) = (
            stream.alloc_zeros::<f32>(5000).unwrap(),
            stream.clone_htod(&[1.0_f32; 5000]).unwrap(),
        );
        axpy::launch(
            device.borrow_cuda_mut(&mut y.slice_mut(1..4999))?,
            device.borrow_cuda(&x.slice(2..))?,
            2.0,
        )?;
        {
            let (mut w, g) = (device.borrow_cuda_mut(&mut y)?, device.borrow_cuda(&x)?);
            Optimizer::new(Sgd { lr: 5.0, ..Sgd::default() })
                .step([Param::new("w", &mut w, &g)])?;
        }
        assert_eq!(stream.clone_dtoh(&y).unwrap(), [&[-5.0][..], &[-3.0; 4998], &[-5.0]].concat());

        let foreign = stream.fork().unwrap().alloc_zeros::<f32>(1).unwrap();
        assert_refused(device.borrow_cuda(&foreign), &["another stream"]);
        Ok(())
    });
}

#[test]
fn another_stream_waits_for_our_writes() {
    each_stream(|stream, device| {
        let (other, mut y) = (stream.fork().unwrap(), stream.alloc_zeros::<f32>(1 << 24).unwrap());
        let mut borrowed = device.borrow_cuda_mut(&mut y)?;
        (0..200).try_for_each(|_| axpy::launch(&mut borrowed, 1.0, 1.0))?;
        drop(borrowed);
        assert_eq!(other.clone_dtoh(&y.slice(..2)).unwrap(), [200.0; 2]);
        Ok(())
    });
}

#[test]
fn threads_share_a_device_on_any_stream() {
    each_stream(|_, device| {
        std::thread::scope(|scope| {
            for thread in 1..5 {
                scope.spawn(move || {
                    let x = device.upload(&vec![thread as f32; 1 << 19]).unwrap();
                    let totals: Vec<_> = (0..50).map(|_| reduce_sum_sq(&x).unwrap()).collect();
                    assert!(
                        totals.iter().all(|it| it.read() == Ok(((thread * thread) << 19) as f32))
                    );
                });
            }
        });
        Ok(())
    });
}

#[test]
fn raw_pointers_go_both_ways() {
    each_stream(|stream, device| {
        let (theirs, mut ours) =
            (stream.clone_htod(&[1.0_f32, 2.0, 3.0]).unwrap(), device.zeros::<f32>(2)?);
        let (address, _guard) = theirs.device_ptr(stream);
        // SAFETY: the ranges that are launched on lie in `theirs` or `ours`, which outlive the work.
        let raw = |address, len| unsafe { device.borrow_cuda_ptr::<f32>(address, len) };
        axpy::launch(&mut ours, raw(address + 4, 2)?, 10.0)?;
        let mut host = [0.0_f32; 2];
        // SAFETY: both sides hold two floats, and `host` is pageable, so the call waits.
        unsafe { result::memcpy_dtoh_async(&mut host, ours.cuda_ptr()?, stream.cu_stream()) }
            .unwrap();
        assert_eq!(host, [20.0, 30.0]);

        assert_refused(raw(address + 1, 1), &["multiple of 4"]);
        assert_refused(raw(0, 1), &["at 0x0"]);
        assert_refused(axpy::launch(raw(address, 2)?, raw(address + 4, 2)?, 1.0), &["overlap"]);
        assert_refused(axpy::launch(raw(ours.cuda_ptr()?, 2)?, &ours, 1.0), &["overlap"]);
        Ok(())
    });
}

fn each_capturable_stream(test: impl Fn(&Arc<CudaStream>, &Device) -> Result<()>) {
    on_cuda(|context| {
        let stream = context.new_stream().unwrap();
        test(&stream, &Device::from_cuda(&stream)?)
    });
}

#[test]
fn a_captured_step_replays_as_if_it_were_called() {
    fn train(
        stream: &Arc<CudaStream>,
        device: &Device,
        (is_captured, is_mixed): (bool, bool),
    ) -> Result<Vec<f32>> {
        let list = |seed| [9000, 3].map(|len| device.upload(&noise(len, seed)).unwrap());
        let (mut weights, mut grads) = (list(1), list(2));
        let mut optimizer = Optimizer::new(Lamb::default())
            .group(|name| name == "b", |rule| rule.lr *= 2.0)
            .loss_scale(LossScale::dynamic(4.0).growth(2.0, 2))
            .clip_norm(1.0)
            .compact(3);
        if is_mixed {
            optimizer = optimizer
                .quantized(3)
                .group_with(|_| true, |lamb| Adafactor { lr: lamb.lr, ..Adafactor::default() });
        }
        let mut step = |optimizer: &mut Optimizer<Lamb>, grads: &[Buffer<f32>; 2]| {
            let [a, b] = &mut weights;
            optimizer.step([
                Param::new("a", a, &grads[0]).shaped(&[90, 100]),
                Param::new("b", b, &grads[1]),
            ])
        };
        step(&mut optimizer, &grads)?;
        let captured =
            is_captured.then(|| capture(stream, || step(&mut optimizer, &grads).unwrap()));

        let mut outcome = Vec::new();
        for turn in 0..30 {
            grads[1].write(&[if turn == 4 { f32::NAN } else { turn as f32 }; 3])?;
            optimizer.rule_mut().lr *= 0.9;
            // Other work takes over the tables and scratch that launches share.
            reduce_sum_sq(&[device.zeros::<f32>(50_000 * turn)?, device.zeros(1)?])?;
            let report = match &captured {
                Some((graph, step)) => {
                    optimizer.upload_settings()?;
                    graph.launch().unwrap();
                    step.report()?
                }
                None => step(&mut optimizer, &grads)?.report()?,
            };
            assert_eq!(report.skipped.is_some(), turn == 4);
            outcome.push(report.loss_scale);
        }
        Ok([outcome, weights[0].to_vec()?, weights[1].to_vec()?].concat())
    }
    each_capturable_stream(|stream, device| {
        for is_mixed in [false, true] {
            assert_same(
                &train(stream, device, (true, is_mixed))?,
                &train(stream, device, (false, is_mixed))?,
            );
        }
        Ok(())
    });
}

#[test]
fn a_graph_keeps_its_memory_and_a_capture_refuses_what_it_would_repeat() {
    each_capturable_stream(|stream, device| {
        let (mut y, x) = (device.zeros::<f32>(2)?, device.upload(&[1.0_f32, 2.0])?);
        let unused = device.zeros::<f32>(2)?;
        let (graph, ()) = capture(stream, || {
            axpy::launch(&mut y, &x, &reduce_sum_sq(&x).unwrap()).unwrap();
            assert_refused(x.to_vec(), &["being captured"]);
            assert_refused(device.upload(&[1.0_f32]), &["being captured"]);
            let first_step = Optimizer::new(Lamb::default()).step([Param::new("y", &mut y, &x)]);
            assert_refused(first_step, &["once before the capture"]);
            drop(unused);
        });
        drop(x);
        let others = (0..100).map(|_| device.upload(&[7.0_f32; 2])).collect::<Result<Vec<_>>>()?;
        (0..2).for_each(|_| graph.launch().unwrap());
        assert_eq!(y.to_vec()?, [10.0, 20.0]);
        drop(graph);
        assert_eq!(reduce_sum_sq(&others)?.read()?, 9800.0);
        Ok(())
    });
}

#[test]
fn a_graph_outlives_the_bound_list_that_it_was_captured_on() {
    each_capturable_stream(|stream, device| {
        let mut ys = [device.zeros::<f32>(1)?, device.zeros::<f32>(2)?];
        let mut y = BoundListMut::from_iter(ys.iter_mut().map(Into::into));
        (0..2).try_for_each(|_| axpy::launch(&mut y, 1.0, 1.0))?;
        let (graph, launched) = capture(stream, || axpy::launch(&mut y, 1.0, 10.0));
        launched.and_then(|()| axpy::launch(&mut y, 1.0, 100.0))?;
        drop(y);
        // These push the list's table out of the device's cache.
        for len in 1..40 {
            axpy::launch([&mut device.zeros::<f32>(len)?, &mut device.zeros(1)?], 1.0, 1.0)?;
        }
        graph.launch().unwrap();
        assert_eq!(ys[1].to_vec()?, [112.0; 2]);
        Ok(())
    });
}

#[test]
fn shaped_launches_are_replayed() {
    each_capturable_stream(|stream, device| {
        let mut matrices = Matrices::new(device)?;
        matrices.launch()?;
        let (graph, launched) = capture(stream, || matrices.launch());
        launched?;
        for seed in [2, 3] {
            matrices.refill(seed)?;
            graph.launch().unwrap();
            matrices.check()?;
        }
        Ok(())
    });
}

#[test]
fn a_host_chooses_the_stream_and_allocates() {
    struct Host {
        streams: [Arc<CudaStream>; 2],
        current: Arc<AtomicUsize>,
        /// Each allocation has a clone.
        live: Arc<()>,
    }

    // SAFETY: it keeps its streams, and each slice is freed in the order of the one that it was made on.
    unsafe impl CudaHost for Host {
        fn stream(&self) -> sys::CUstream {
            self.streams[self.current.load(Relaxed)].cu_stream()
        }

        fn allocate(&self, bytes: usize) -> Result<(u64, Box<dyn Send + Sync>)> {
            let stream = &self.streams[self.current.load(Relaxed)];
            let slice = stream.clone_htod(&vec![0xff_u8; bytes]).unwrap();
            let address = slice.device_ptr(stream).0;
            Ok((address, Box::new((slice, self.live.clone()))))
        }
    }

    on_cuda(|context| {
        let streams = [(); 2].map(|()| context.new_stream().unwrap());
        let (current, live) = (Arc::<AtomicUsize>::default(), Arc::new(()));
        let host = Host { streams: streams.clone(), current: current.clone(), live: live.clone() };
        let device = Device::from_cuda_host(context, host)?;
        let (mut w, dw) = (device.zeros::<f32>(3)?, device.upload(&[1.0_f32; 3])?);
        let mut optimizer = Optimizer::new(Sgd { lr: 1.0, momentum: 0.5, ..Sgd::default() });
        for at in [0, 1, 0] {
            current.store(at, Relaxed);
            assert_eq!(device.cuda_stream()?.cu_stream(), streams[at].cu_stream());
            optimizer.step([Param::new("w", &mut w, &dw)])?;
            device.synchronize()?;
        }
        assert_eq!(w.to_vec()?, [-4.25; 3]);
        let held = Arc::strong_count(&live);
        drop(optimizer);
        assert_eq!(Arc::strong_count(&live), held - 1);
        Ok(())
    });
}
