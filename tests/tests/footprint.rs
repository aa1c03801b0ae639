//! What the process holds and wakes. It watches the whole process, so it is one test.
//! `KERNWISE_TURNS` makes the search for leaks longer.

use kernwise::{BoundListMut, Device, Index, Max, Result, Sum, bf16, kernel};
use kernwise_kernels::math::cast;
use kernwise_kernels::optim::{
    Adagrad, Adam, AdamW, Lamb, Lars, Lion, LossScale, Optimizer, Param, RmsProp, Rule, Sgd,
};
use kernwise_kernels::scale;
use kernwise_tests::meter::{Meter, process_bytes, reserved_on};
use kernwise_tests::{assert_close, each_real_device, noise};

#[global_allocator]
static METER: Meter = Meter::new();

/// A copy of the weights, even at one byte each, would be above the bound.
fn assert_lean<R: Rule>(device: &Device, rule: R, moments: usize) -> Result<()> {
    let len = 5 << 20;
    let (mut w, g) = (device.zeros::<f32>(len)?, device.zeros::<f32>(len)?);
    let mut optimizer = Optimizer::new(rule).clip_norm(1.0);
    let step = || optimizer.step([Param::new("w", &mut w, &g)]).map(drop);
    let beyond_state = METER.device_peak(device, step)? - moments * 4 * len;
    println!("{} holds {beyond_state} bytes beyond its state", R::NAME);
    assert!(beyond_state < 4 * len / 200 + (4 << 20));
    Ok(())
}

/// The host memory that it takes to make `count` tensors and step them.
fn cost_of_a_list(device: &Device, count: usize) -> Result<usize> {
    METER.host_peak(|| {
        let names = Vec::from_iter((0..count).map(|at| at.to_string()));
        let list = |value| (0..count).map(move |at| device.upload(&[value; 3][at % 3..]));
        let mut weights = list(1.0_f32).collect::<Result<Vec<_>>>()?;
        let grads = list(2.0).collect::<Result<Vec<_>>>()?;
        let params = names.iter().zip(&mut weights).zip(&grads);
        let step = Optimizer::new(Sgd { lr: 1.0, ..Sgd::default() })
            .skip_non_finite()
            .step(params.map(|((name, w), g)| Param::new(name, w, g)))?;
        let elements: usize = grads.iter().map(|it| it.len()).sum();
        assert_close(step.report()?.grad_norm.unwrap(), 2.0 * (elements as f64).sqrt(), 1e-6);
        assert_eq!(cast::reduce::<f32>(Max, &weights)?.read()?, -1.0);
        Ok(())
    })
}

/// The host memory that a repeated launch on `count` bound tensors takes. Any pass over the list
/// would allocate a table or a list of lengths.
fn cost_of_a_bound_run(device: &Device, count: usize) -> Result<usize> {
    let mut tensors = (0..count).map(|_| device.upload(&[1.0_f32])).collect::<Result<Vec<_>>>()?;
    let mut list = BoundListMut::from_iter(tensors.iter_mut().map(Into::into));
    let mut total = device.scalar(0.0)?;
    let mut run = |factor| {
        scale(&mut list, factor)?;
        cast::reduce_into::<f32>(&mut total, Sum, &list)
    };
    [2.0, 0.5, 2.0].into_iter().try_for_each(&mut run)?;
    let peak = METER.host_peak(|| run(3.0))?;
    assert_eq!(total.read()?, 6.0 * count as f32);
    Ok(peak)
}

/// Compares the most memory in the last tenth of the turns with the first half's. Nothing is read.
fn assert_flat(
    device: &Device,
    turns: usize,
    mut work: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    let mut peaks = [[0; 3]; 10];
    for turn in 0..turns {
        work(turn)?;
        if turn % (turns / 200) == 0 {
            let now = [METER.held(), process_bytes("VmRSS").unwrap_or(0), reserved_on(device)];
            let peak = &mut peaks[10 * turn / turns];
            *peak = std::array::from_fn(|at| peak[at].max(now[at]));
        }
    }
    println!("heap, process and GPU bytes in each tenth of {turns} turns: {peaks:?}");
    // A driver takes memory for each submit in flight, and its queue may first fill late in a run.
    for (at, slack) in [128 << 10, 32 << 20, 0].into_iter().enumerate() {
        assert!(peaks[..5].iter().any(|early| peaks[9][at] <= early[at] + slack));
    }
    device.synchronize()
}

fn assert_no_leak(device: &Device, turns: usize) -> Result<()> {
    #[kernel]
    fn stir(y: &mut f32, x: f32, index: u32) -> f32 {
        *y = x + index as f32;
        *y
    }

    let mut optimizer = Optimizer::new(Lamb::default()).loss_scale(LossScale::dynamic(2.0));
    let (mut a, mut b) = (device.zeros::<f32>(300)?, device.zeros::<bf16>(7)?);
    let grads = device.upload(&noise(2000, 0))?;
    assert_flat(device, turns, |turn| {
        optimizer.rule_mut().lr = 1.0 / (1 + turn) as f64;
        let grads = |len| grads.slice(turn % 1009..turn % 1009 + len);
        let params = [Param::new("a", &mut a, grads(300)?), Param::new("b", &mut b, grads(7)?)];
        optimizer.step(params).map(drop)
    })?;

    let (mut random, mut alive) = (fastrand::Rng::with_seed(1), Vec::new());
    assert_flat(device, turns, |_| {
        alive.push(device.zeros::<f32>(random.usize(..1500))?);
        if alive.len() > 8 {
            alive.swap_remove(random.usize(..8));
        }
        stir::reduce(Max, &mut alive, 1.0, Index).map(drop)
    })
}

#[test]
fn memory_is_lean_and_flat_and_tiny_launches_wake_no_thread() -> Result<()> {
    scale(&mut [1.0_f32; 1000], 2.0)?;
    let pool = rayon::ThreadPoolBuilder::new().build_global();
    assert!(pool.is_ok(), "the launch has started the pool");

    let turns = std::env::var("KERNWISE_TURNS").map_or(2000, |turns| turns.parse().unwrap());
    each_real_device(|device| {
        assert_lean(device, Sgd::default(), 0)?;
        assert_lean(device, Adam::default(), 2)?;
        assert_lean(device, AdamW { amsgrad: true, ..AdamW::default() }, 3)?;
        assert_lean(device, Adagrad::default(), 1)?;
        assert_lean(device, RmsProp::default(), 1)?;
        assert_lean(device, Lion::default(), 1)?;
        assert_lean(device, Lamb::default(), 2)?;
        assert_lean(device, Lars::default(), 1)?;

        assert_no_leak(device, turns)?;

        // The first compiles.
        let [_, few, many] = [10, 10_000, 100_000].map(|count| cost_of_a_list(device, count));
        let (few, many) = (few?, many?);
        println!("10,000 tensors take {few} bytes of the host, and 100,000 take {many}");
        assert!(many <= 20 * few);

        if device.name() != "cpu" {
            let (few, many) =
                (cost_of_a_bound_run(device, 10)?, cost_of_a_bound_run(device, 10_000)?);
            println!("a bound run on 10 tensors takes {few} bytes, and on 10,000 it takes {many}");
            assert!(many < few + 40_000);
        }
        Ok(())
    });
    Ok(())
}
