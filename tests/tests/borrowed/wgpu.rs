//! A caller's wgpu device, at WebGPU's default limits, and its buffers and encoders.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Pod;
use kernwise::wgpu::util::{BufferInitDescriptor, DeviceExt};
use kernwise::wgpu::{self, BufferUsages};
use kernwise::{BoundList, BoundListMut, Device, Result, Sum, bf16, f16, kernel};
use kernwise_kernels::optim::{AdamW, Optimizer, Param, Sgd};
use kernwise_kernels::reduce_sum_sq;
use kernwise_tests::{assert_refused, noise, on_device, relative_error};

use crate::{Matrices, axpy};

struct Caller {
    gpu: wgpu::Device,
    queue: wgpu::Queue,
    device: Device,
}

fn as_a_caller(test: impl Fn(&Caller) -> Result<()>) {
    as_a_caller_with(wgpu::Limits::default(), test);
}

fn as_a_caller_with(limits: wgpu::Limits, test: impl Fn(&Caller) -> Result<()>) {
    let request = wgpu::DeviceDescriptor { required_limits: limits, ..Default::default() };
    on_device("wgpu:0", |_| {
        static INSTANCE: std::sync::LazyLock<wgpu::Instance> =
            std::sync::LazyLock::new(Default::default);
        let adapter = pollster::block_on(INSTANCE.request_adapter(&Default::default())).unwrap();
        let (gpu, queue) = pollster::block_on(adapter.request_device(&request)).unwrap();
        test(&Caller { device: Device::from_wgpu(&gpu, &queue)?, gpu, queue })
    });
}

impl Caller {
    fn buffer(&self, values: &[impl Pod]) -> wgpu::Buffer {
        let (contents, usage) =
            (bytemuck::cast_slice(values), BufferUsages::STORAGE | BufferUsages::COPY_SRC);
        self.gpu.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage })
    }

    fn blank(&self, size: u64, usage: BufferUsages) -> wgpu::Buffer {
        self.gpu.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    fn encoder(&self) -> wgpu::CommandEncoder {
        self.gpu.create_command_encoder(&Default::default())
    }

    fn read<T: Pod>(&self, buffer: &wgpu::Buffer) -> Vec<T> {
        self.read_range(buffer, 0, buffer.size())
    }

    fn read_range<T: Pod>(&self, buffer: &wgpu::Buffer, offset: u64, size: u64) -> Vec<T> {
        let copy = self.blank(size, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let mut encoder = self.encoder();
        encoder.copy_buffer_to_buffer(buffer, offset, &copy, 0, size);
        encoder.map_buffer_on_submit(&copy, wgpu::MapMode::Read, .., drop);
        self.queue.submit([encoder.finish()]);
        self.gpu.poll(wgpu::PollType::wait_indefinitely()).unwrap();
        bytemuck::pod_collect_to_vec(&copy.get_mapped_range(..).unwrap())
    }
}

#[test]
fn neighbours_in_one_buffer_share_words_and_keep_their_bits() {
    #[kernel]
    fn add(y: &mut u32, x: u32) {
        *y += x;
    }
    as_a_caller(|caller| {
        let mut random = fastrand::Rng::with_seed(1);
        let mut expected: Vec<u8> = (0..4000).map(|_| random.u8(..100)).collect();
        let buffer = caller.buffer(&expected);
        let (mut ys, mut xs, mut at) = (Vec::new(), Vec::new(), 0);
        while at < 1950 {
            let len = random.usize(..12);
            ys.push(caller.device.borrow_wgpu::<u8>(&buffer, at as u64, len)?);
            xs.push(caller.device.borrow_wgpu::<u8>(&buffer, 2000 + at as u64, len)?);
            (at..at + len).for_each(|at| expected[at] += expected[2000 + at]);
            at += len + random.usize(..2);
        }
        add::launch(&mut ys, &xs)?;
        assert_eq!(caller.read::<u8>(&buffer), expected);
        Ok(())
    });
}

#[test]
fn an_optimizer_steps_on_separate_buffers() {
    as_a_caller(|caller| {
        let device = &caller.device;
        let names: Vec<_> = (0..40).map(|at| at.to_string()).collect();
        let mut hosts: Vec<_> = (0..40).map(|at| noise(2 + 2 * at, at as u64)).collect();
        let halves: Vec<Vec<_>> =
            hosts.iter().map(|it| it.iter().map(|&g| f16::from_f32(g)).collect()).collect();
        let buffers: Vec<_> = hosts.iter().map(|host| caller.buffer(host)).collect();
        let new =
            || Optimizer::new(AdamW { lr: 0.1, amsgrad: true, ..AdamW::default() }).clip_norm(1.0);
        let (mut here, mut there) = (new(), new());
        for _ in 0..3 {
            let mut pairs = Vec::new();
            for (buffer, grads) in buffers.iter().zip(&halves) {
                let weights = device.borrow_wgpu::<f32>(buffer, 0, grads.len())?;
                pairs.push((
                    weights,
                    device.borrow_wgpu::<f16>(&caller.buffer(grads), 0, grads.len())?,
                ));
            }
            there.step(
                names.iter().zip(&mut pairs).map(|(name, (w, g))| Param::new(name, w, &*g)),
            )?;
            let params = names.iter().zip(&mut hosts).zip(&halves);
            here.step(params.map(|((name, w), g)| Param::new(name, w, g)))?;
        }
        let found: Vec<f32> = buffers.iter().flat_map(|buffer| caller.read(buffer)).collect();
        let expected: Vec<_> = hosts.concat().into_iter().map(f64::from).collect();
        assert!(relative_error(&found, &expected) < 1e-6);
        Ok(())
    });
}

#[test]
fn a_range_may_lie_across_the_binding_limit() {
    as_a_caller(|caller| {
        let limit = caller.gpu.limits().max_storage_buffer_binding_size;
        let buffer = caller.blank(limit + 16, BufferUsages::STORAGE | BufferUsages::COPY_SRC);
        axpy::launch(caller.device.borrow_wgpu::<f32>(&buffer, limit - 8, 4)?, 1.0, 2.0)?;
        assert_eq!(
            caller.read_range::<f32>(&buffer, limit - 12, 24),
            [0.0, 2.0, 2.0, 2.0, 2.0, 0.0]
        );
        Ok(())
    });
}

#[test]
fn bad_ranges_are_named_and_reach_no_handler() {
    as_a_caller(|caller| {
        let (device, errors) = (&caller.device, Arc::new(AtomicUsize::new(0)));
        let count = errors.clone();
        caller.gpu.on_uncaptured_error(Arc::new(move |_| _ = count.fetch_add(1, Ordering::SeqCst)));
        assert_eq!(Device::from_wgpu(&caller.gpu, &caller.queue)?, *device);

        let buffer = caller.buffer(&[1.0_f32; 4]);
        let destroyed = caller.buffer(&[1.0_f32; 4]);
        destroyed.destroy();
        assert_refused(
            device.borrow_wgpu::<f32>(&caller.blank(16, BufferUsages::UNIFORM), 0, 4),
            &["`STORAGE`"],
        );
        assert_refused(device.borrow_wgpu::<f32>(&buffer, 4, 4), &["4..20 are out of bounds"]);
        assert_refused(device.borrow_wgpu::<f32>(&buffer, 4, usize::MAX), &["out of bounds"]);
        assert_refused(device.borrow_wgpu::<bf16>(&buffer, 1, 1), &["multiple of 2"]);
        assert_refused(
            device.borrow_wgpu::<f16>(&caller.blank(6, BufferUsages::STORAGE), 0, 3),
            &["pad it"],
        );
        assert_refused(device.borrow_wgpu::<f32>(&destroyed, 0, 4), &["destroyed"]);
        assert_refused(Device::open("wgpu")?.borrow_wgpu::<f32>(&buffer, 0, 4), &["not of wgpu:0"]);

        let range = |offset, len| device.borrow_wgpu::<f32>(&buffer, offset, len);
        assert_refused(axpy::launch(range(0, 2)?, range(4, 2)?, 1.0), &["`y` and `x` overlap"]);
        let ys = [range(0, 4)?, range(4, 0)?, range(12, 1)?];
        assert_refused(axpy::launch(ys, 1.0, 1.0), &["`y[0]` and `y[2]` overlap"]);
        let (mut a, mut b, g) = (range(0, 2)?, range(0, 2)?, range(8, 2)?);
        let tied = [Param::new("embedding", &mut a, &g), Param::new("head", &mut b, &g)];
        let step = Optimizer::new(Sgd::default()).step(tied);
        assert_refused(step, &["weights of `embedding` and the weights of `head` share memory"]);
        assert_eq!(reduce_sum_sq([range(0, 4)?, range(0, 4)?])?.read()?, 8.0);

        assert_eq!(errors.load(Ordering::SeqCst), 0);
        caller.blank(4, BufferUsages::empty());
        assert_eq!(errors.load(Ordering::SeqCst), 1, "the caller's handler is still there");
        Ok(())
    });
}

#[test]
fn our_buffers_hand_out_their_range() {
    as_a_caller(|caller| {
        let (_first, mut y) =
            (caller.device.zeros::<u8>(1)?, caller.device.upload(&[bf16::ONE; 3])?);
        let range = y.wgpu_range()?;
        y.write(&[bf16::NEG_ONE; 3])?;
        assert_eq!(
            caller.read_range::<bf16>(&range.buffer, range.offset, range.size)[..3],
            [bf16::NEG_ONE; 3]
        );
        let alias = caller.device.borrow_wgpu::<bf16>(&range.buffer, range.offset, 3)?;
        assert_refused(axpy::launch(&mut y, &alias, 1.0), &["overlap"]);
        drop(y);
        axpy::launch(alias, 1.0, 1.0)
    });
}

#[test]
fn recorded_work_runs_when_the_caller_submits_it() {
    #[kernel]
    fn same(x: f32) -> f32 {
        x
    }
    as_a_caller(|caller| {
        let (device, buffer) = (&caller.device, caller.buffer(&[1.0_f32; 9000]));
        let mut y = device.borrow_wgpu::<f32>(&buffer, 0, 9000)?;
        let [mut first, mut second, mut dropped] = [(); 3].map(|()| caller.encoder());
        // Each has temporaries, which are freed long before it runs.
        device.record_wgpu(&mut second, || {
            let total = same::reduce(Sum, &y)?;
            axpy::launch(&mut y, &device.upload(&[2.0_f32; 9000])?, &total)
        })?;
        device.record_wgpu(&mut first, || {
            axpy::launch(&mut y, &device.zeros::<f32>(9000)?, 1.0)
                .and(axpy::launch(&mut y, 1.0, 1.0))
        })?;
        device.record_wgpu(&mut dropped, || axpy::launch(&mut y, 1.0, 0.5))?;
        let (later, scalar) = (device.upload(&[7.0_f32; 9000])?, device.scalar(7.0_f32)?);
        assert_eq!(caller.read::<f32>(&buffer), [1.0; 9000]);

        caller.queue.submit([first.finish(), second.finish()]);
        assert_eq!(caller.read::<f32>(&buffer), [36_002.0; 9000]);
        assert_eq!((later.to_vec()?, scalar.read()?), (vec![7.0; 9000], 7.0));

        assert_refused(device.record_wgpu(&mut dropped, || scalar.read()), &["after you submit"]);
        let nested = || device.record_wgpu(&mut caller.encoder(), || Ok(()));
        assert_refused(device.record_wgpu(&mut dropped, nested), &["already recording"]);
        drop(dropped);
        assert_eq!(scalar.read()?, 7.0);

        let zeros = device.record_wgpu(&mut caller.encoder(), || device.zeros::<f32>(1))?;
        assert!(zeros.to_vec().unwrap_err().to_string().contains("encoder was dropped"));
        Ok(())
    });
}

#[test]
fn a_recorded_run_on_bound_lists_keeps_its_values_and_overlap_is_always_refused() {
    as_a_caller(|caller| {
        let (device, buffer) = (&caller.device, caller.buffer(&[0.0_f32; 2]));
        let [first, second, again] = [0, 4, 4].map(|at| device.borrow_wgpu::<f32>(&buffer, at, 1));
        let (mut ys, again) = ([first?, second?], again?);
        let mut y = BoundListMut::from_iter(ys.iter_mut().map(Into::into));
        let overlapping = BoundList::from(vec![again.view(); 2]);
        let mut encoder = caller.encoder();
        (0..3).try_for_each(|_| axpy::launch(&mut y, 1.0, 1.0))?;
        device.record_wgpu(&mut encoder, || axpy::launch(&mut y, 1.0, 10.0))?;
        axpy::launch(&mut y, 1.0, 100.0)?;
        caller.queue.submit([encoder.finish()]);
        axpy::launch(&mut y, 1.0, 100.0)?;
        for _ in 0..2 {
            assert_refused(axpy::launch(&mut y, &overlapping, 1.0), &["overlap"]);
        }
        assert_eq!(caller.read::<f32>(&buffer), [213.0; 2]);
        Ok(())
    });
}

#[test]
fn steps_can_be_recorded_and_other_threads_are_not() {
    as_a_caller(|caller| {
        let device = &caller.device;
        let (mut w, g) = (device.zeros::<f32>(1)?, device.upload(&[4.0_f32])?);
        let mut optimizer =
            Optimizer::new(Sgd { momentum: 0.5, ..Sgd::default() }).skip_non_finite();
        let mut encoder = caller.encoder();
        for lr in [1.0, 10.0] {
            optimizer.rule_mut().lr = lr;
            device.record_wgpu(&mut encoder, || {
                let elsewhere = || reduce_sum_sq(&g)?.read();
                assert_eq!(
                    std::thread::scope(|scope| scope.spawn(elsewhere).join()).unwrap()?,
                    16.0
                );
                optimizer.step([Param::new("w", &mut w, &g)])
            })?;
        }
        assert_eq!(w.to_vec()?, [0.0]);
        caller.queue.submit([encoder.finish()]);
        assert_eq!(w.to_vec()?, [-64.0]);
        Ok(())
    });
}

#[test]
fn what_was_recorded_before_a_panic_still_runs() {
    as_a_caller(|caller| {
        let (device, mut encoder) = (&caller.device, caller.encoder());
        let mut y = device.zeros::<f32>(2)?;
        let record = AssertUnwindSafe(|| {
            device.record_wgpu::<()>(&mut encoder, || {
                y.write(&[1.0, 2.0])?;
                axpy::launch(&mut y, 1.0, 10.0)?;
                panic!("the caller's own")
            })
        });
        assert_eq!(catch_unwind(record).unwrap_err().downcast_ref(), Some(&"the caller's own"));
        caller.queue.submit([encoder.finish()]);
        assert_eq!(y.to_vec()?, [11.0, 12.0]);

        let record = AssertUnwindSafe(|| {
            device.record_wgpu::<()>(&mut caller.encoder(), || {
                y.write(&[3.0, 4.0])?;
                panic!("this one drops the encoder")
            })
        });
        assert!(catch_unwind(record).is_err());
        assert!(y.to_vec().unwrap_err().to_string().contains("encoder was dropped"));
        Ok(())
    });
}

#[test]
fn a_batch_that_panics_is_submitted_before_the_callers_own_work() {
    as_a_caller(|caller| {
        let buffer = caller.buffer(&[1.0_f32]);
        let mut y = caller.device.borrow_wgpu::<f32>(&buffer, 0, 1)?;
        let batch = AssertUnwindSafe(|| {
            caller.device.batch::<()>(|| {
                axpy::launch(&mut y, 1.0, 1.0)?;
                panic!("the caller's own")
            })
        });
        assert!(catch_unwind(batch).is_err());
        assert_eq!(caller.read::<f32>(&buffer), [2.0]);
        Ok(())
    });
}

#[test]
fn the_halves_of_a_matrix_do_not_overlap() {
    #[kernel]
    fn exchange(a: &mut f32, b: &mut f32) {
        (*a, *b) = (*b, *a);
    }
    as_a_caller(|caller| {
        // In f16, halves of an odd width share words.
        for half in [1, 3, 4, 16] {
            let (rows, shape) = (40, [40, 2 * half]);
            let numbers = Vec::from_iter((0..rows * 2 * half).map(|at| at as f32));
            let buffer =
                caller.buffer(&Vec::from_iter(numbers.iter().map(|&it| f16::from_f32(it))));
            let borrow = || caller.device.borrow_wgpu::<f16>(&buffer, 0, numbers.len());
            let (mut one, mut other) = (borrow()?, borrow()?);
            let mut left = one.view_mut().shaped(&shape)?.narrow(1, ..half)?;
            let mut whole = other.view_mut().shaped(&shape)?;
            if half > 1 {
                let shifted = whole.view_mut().narrow(1, half - 1..2 * half - 1)?;
                assert_refused(axpy::launch(&mut left, shifted, 1.0), &["`y` and `x` overlap"]);
            }
            let mut right = whole.narrow(1, half..)?;
            exchange::launch(&mut left, &mut right)?;
            axpy::launch(&mut left, &right, -1.0)?;

            let differences = vec![half as f32; half];
            let expected = numbers.chunks(2 * half).flat_map(|row| [&differences, &row[..half]]);
            let found = caller.read::<f16>(&buffer).into_iter().map(f16::to_f32);
            assert_eq!(Vec::from_iter(found), Vec::from_iter(expected).concat());
        }
        Ok(())
    });
}

#[test]
fn wide_totals_fit_in_a_downlevel_devices_workgroup_memory() {
    #[kernel]
    fn spread(x: f32) -> [f32; 16] {
        [x; 16]
    }
    as_a_caller_with(wgpu::Limits::downlevel_defaults(), |caller| {
        let x = caller.device.upload(&[1.0_f32; 3000])?;
        assert_eq!(spread::reduce(Sum, &x)?.read()?, [3000.0; 16]);
        Ok(())
    });
}

#[test]
fn shaped_launches_can_be_recorded() {
    as_a_caller(|caller| {
        let (mut matrices, mut encoder) = (Matrices::new(&caller.device)?, caller.encoder());
        caller.device.record_wgpu(&mut encoder, || matrices.launch())?;
        matrices.refill(2)?;
        caller.queue.submit([encoder.finish()]);
        matrices.check()
    });
}
