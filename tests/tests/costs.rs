//! How many launches, submits, compilations and reads a piece of work takes.
//!
//! A device counts for all threads, so this is one test in a process of its own.

use kernwise::{Device, Result, Sum, kernel};
use kernwise_kernels::optim::{AdamW, Optimizer, Param};
use kernwise_tests::{each_device, is_wgpu};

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
        let mut optimizer = Optimizer::new(AdamW::default()).clip_norm(1.0);
        assert_costs(device, 3, || {
            optimizer.rule_mut().lr *= 0.5;
            let params =
                names.iter().zip(&mut ys).zip(&xs).map(|((name, y), x)| Param::new(name, y, x));
            optimizer.step(params).map(drop)
        })
    });
}
