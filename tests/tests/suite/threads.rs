//! Many threads on one device.

use kernwise::{Buffer, Device, Index, PerTensor, Result, Scalar, Sum, View, ViewMut, kernel};
use kernwise_kernels::optim::{AdamW, Lamb, Optimizer, Param, Step};
use kernwise_tests::{assert_same, each_device, noise};

const _: () = {
    const fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(Device, Buffer<f32>, Scalar<f32>, PerTensor<f32>, View<f32>, ViewMut<f32>)>();
    is_shareable::<(Optimizer<AdamW>, Step, kernwise::Error)>();
};

#[kernel]
fn ramp(y: &mut u32, i: u32) -> u32 {
    *y = i + 1;
    *y
}

/// Its gradients and temporaries are all dropped while their work is still queued.
fn train(device: &Device, seed: u64) -> Result<Vec<f32>> {
    let len = 1000 * (1 + seed as usize);
    let (mut w, mut b) = (device.upload(&noise(len, seed))?, device.upload(&noise(3, seed))?);
    let (mut optimizer, mut sums) = (Optimizer::new(Lamb::default()).clip_norm(1.0), Vec::new());
    for step in 0..6 {
        let grads = device.upload(&noise(len, step))?;
        optimizer
            .step([Param::new("w", &mut w, &grads), Param::new("b", &mut b, grads.slice(..3)?)])?;
        sums.push(ramp::reduce(Sum, &mut device.zeros::<u32>(len)?, Index)?);
    }
    assert!(sums.iter().all(|sum| sum.read() == Ok((len * (len + 1) / 2) as u32)));
    Ok([w.to_vec()?, b.to_vec()?].concat())
}

#[test]
fn eight_threads_get_what_each_would_alone() {
    each_device(|device| {
        let together = std::thread::scope(|scope| {
            let threads =
                Vec::from_iter((0..8).map(|seed| scope.spawn(move || train(device, seed))));
            threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<Vec<_>>>()
        })?;
        for (seed, found) in (0..).zip(together) {
            assert_same(&found, &train(device, seed)?);
        }
        Ok(())
    });
}
