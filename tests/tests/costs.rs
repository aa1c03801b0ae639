//! How many launches, submits, compilations, reads and host bytes a piece of work takes.
//!
//! A device counts for all threads, so this is one test in a process of its own.

use kernwise::{Buffer, Device, Holds, Result, Sum, bf16, kernel};
use kernwise_kernels::optim::{AdamW, Lamb, LossScale, Optimizer, Param, Rule, Sgd};
use kernwise_tests::meter::Meter;
use kernwise_tests::{each_device, is_wgpu};

#[global_allocator]
static METER: Meter = Meter::new();

#[kernel]
fn add(y: &mut f32, x: f32) -> f32 {
    *y += x;
    *y
}

/// Runs `work` twice. The second time it may not compile or read, and must be one submit on wgpu,
/// and elsewhere `launches` launches.
#[track_caller]
fn assert_costs(
    device: &Device,
    launches: u64,
    mut work: impl FnMut() -> Result<()>,
) -> Result<()> {
    work()?;
    let before = device.stats();
    work()?;
    let after = device.stats();
    assert_eq!((after.compilations, after.reads), (before.compilations, before.reads));
    if is_wgpu(device) {
        assert_eq!(after.submits - before.submits, 1);
    } else {
        assert_eq!(after.launches - before.launches, launches);
    }
    Ok(())
}

#[test]
fn two_thousand_tensors_cost_what_one_does() {
    each_device(|device| {
        let list = || {
            (0..2000)
                .map(|at| device.upload(&vec![1.0_f32; 1 + at % 7]))
                .collect::<Result<Vec<_>>>()
        };
        let (mut ys, xs) = (list()?, list()?);
        assert_costs(device, 1, || add::launch(&mut ys, &xs))?;
        assert_costs(device, 1, || add::reduce(Sum, &mut ys, &xs).map(drop))?;
        assert_costs(device, 1, || add::reduce_each(Sum, &mut ys, &xs).map(drop))?;
        assert_costs(device, 3, || {
            device.batch(|| (0..3).try_for_each(|_| add::launch(&mut ys, 1.0)))
        })?;
        for y in &ys {
            assert!(y.to_vec()?.iter().all(|&y| y == 13.0));
        }

        let names: Vec<_> = (0..2000).map(|at| at.to_string()).collect();
        let halves = xs.iter().map(|x| device.zeros::<bf16>(x.len()));
        let mut halves = halves.collect::<Result<Vec<_>>>()?;
        let guarded = Optimizer::new(AdamW::default())
            .group(|name| name.ends_with('7'), |rule| rule.amsgrad = true)
            .clip_norm(1.0)
            .loss_scale(LossScale::dynamic(2.0));
        assert_steps(4, guarded, &names, &mut ys, &xs)?;
        assert_steps(2, Optimizer::new(AdamW::default()).compact(0), &names, &mut halves, &xs)?;
        assert_steps(6, Optimizer::new(Lamb::default()).clip_norm(1.0), &names, &mut halves, &xs)?;

        let before = device.stats().allocations;
        assert_steps(2, Optimizer::new(Sgd::default()), &names, &mut ys, &xs)?;
        assert!(device.stats().allocations - before < 100, "plain SGD keeps no moments");

        assert_bound_steps(&names, &mut ys, &mut halves, &xs)
    });
}

/// Bound steps under a schedule, for one kind of parameter with writable gradients and for two
/// kinds with read-only ones.
fn assert_bound_steps(
    names: &[String],
    singles: &mut [Buffer<f32>],
    halves: &mut [Buffer<bf16>],
    grads: &[Buffer<f32>],
) -> Result<()> {
    let device = grads[0].device();
    let check = |launches: u64, is_quantized: bool, params: Vec<Param>| {
        let optimizer = Optimizer::new(AdamW::default());
        let mut optimizer = if is_quantized { optimizer.quantized(1) } else { optimizer }
            .group(|name| name.ends_with('7'), |rule| rule.weight_decay = 0.0)
            .clip_norm(1.0);
        let mut bound = optimizer.bind(params)?;
        let mut step = || {
            bound.rule_mut().lr *= 0.5;
            bound.rule_mut().betas.0 *= 0.5;
            bound.step().map(drop)
        };
        // A GPU takes a launch for each group to spread its new hyperparameters.
        assert_costs(device, launches + if device.name() == "cpu" { 0 } else { 2 }, &mut step)?;
        // Elsewhere the host runs the kernels too. A list of 2,000 views alone takes 80,000 bytes.
        if !["cpu", "nvrtc"].contains(&device.name()) {
            let bytes = METER.host_peak(step)?;
            assert!(bytes < 60_000, "a bound step holds {bytes} bytes of the host");
        }
        Ok(())
    };
    for is_quantized in [false, true] {
        let params = names.iter().zip(&mut *halves).zip(&mut *singles);
        check(4, is_quantized, params.map(|((name, w), g)| Param::writable(name, w, g)).collect())?;
    }
    let weights = singles[..1000].iter_mut().map(Buffer::view_mut::<f32>);
    let weights = weights.chain(halves[1000..].iter_mut().map(Buffer::view_mut));
    check(
        5,
        false,
        names.iter().zip(weights).zip(grads).map(|((n, w), g)| Param::new(n, w, g)).collect(),
    )
}

/// Each step but the first leaves some other parameter out, and none may allocate a buffer.
#[track_caller]
fn assert_steps<S: Holds<f32>>(
    launches: u64,
    mut optimizer: Optimizer<impl Rule>,
    names: &[String],
    weights: &mut [Buffer<S>],
    grads: &[Buffer<f32>],
) -> Result<()> {
    let (device, mut absent, mut allocations) = (grads[0].device(), 0, Vec::new());
    assert_costs(device, launches, || {
        let params = names.iter().zip(&mut *weights).zip(grads).skip(absent);
        optimizer.step(params.map(|((name, w), g)| Param::new(name, w, g)))?;
        absent += 1;
        allocations.push(device.stats().allocations);
        Ok(())
    })?;
    // A reduction on wgpu borrows room for its partial sums from the heap.
    assert!(is_wgpu(device) || allocations[0] == allocations[1]);
    Ok(())
}
