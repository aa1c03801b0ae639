//! Steps, launches and candle's own reads all finish, whichever threads they are on.
//!
//! Each case runs in child processes, since the size of rayon's global pool is set once.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use candle_core::{DType, Device, Result, Tensor, Var};
use kernwise::candle::{borrow, borrow_mut};
use kernwise::{Max, Min, kernel};
use kernwise_kernels::candle::Fused;
use rayon::prelude::*;

use crate::{axpy, each_device, sgd, values};

/// Long enough for a launch to use several threads.
const LEN: usize = 70_000;
const WATCHDOG: Duration = Duration::from_secs(120);

#[kernel]
fn advance_both(a: &mut f32, b: &mut f32, by: f32) {
    *a += by;
    *b += 2.0 * by;
}

#[kernel]
fn same(x: f32) -> f32 {
    x
}

/// Runs the test `name` again in a child for each size of pool. In a child, it runs `case`.
fn on_each_pool(name: &str, case: fn(&Device) -> Result<()>) {
    const IS_CHILD: &str = "KERNWISE_TEST_IS_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        let (is_running, ended) = mpsc::channel::<()>();
        let case = thread::spawn(move || {
            let _is_running = is_running;
            each_device(case);
        });
        assert_ne!(ended.recv_timeout(WATCHDOG), Err(RecvTimeoutError::Timeout), "it hangs");
        return case.join().unwrap();
    }
    for threads in ["1", "2", "16"] {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args([&format!("locking::{name}"), "--exact"]).env(IS_CHILD, "1");
        let output = child.env("RAYON_NUM_THREADS", threads).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains("1 passed"), "on a pool of {threads}:\n{printed}");
    }
}

/// Runs `work` while each of `others` repeats on a thread of its own.
fn beside(others: &[&(dyn Fn() -> Result<()> + Sync)], work: impl FnOnce() -> Result<()>) {
    let is_done = &AtomicBool::new(false);
    thread::scope(|scope| {
        for other in others {
            scope.spawn(move || {
                while !is_done.load(Ordering::Relaxed) {
                    other().unwrap();
                }
            });
        }
        let outcome = work();
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

fn zeros<const N: usize>(device: &Device) -> [Tensor; N] {
    let tensors = [(); N].map(|()| Tensor::zeros(LEN, DType::F32, device).unwrap());
    device.synchronize().unwrap();
    tensors
}

/// Takes so many steps, each of which subtracts 1.
fn descend(weights: &Var, steps: usize) -> Result<()> {
    let mut optimizer = Fused::from_named([("w".into(), weights.clone())], sgd())?;
    let grads = weights.sum_all()?.backward()?;
    for _ in 0..steps {
        optimizer.apply(&grads)?;
    }
    weights.device().synchronize()
}

/// A write is seen whole or not at all. On a GPU, each thread may have a stream of its own.
fn assert_whole(tensor: &Tensor) -> Result<()> {
    let values = values(tensor)?;
    assert!(!tensor.device().is_cpu() || values.iter().all(|&value| value == values[0]));
    Ok(())
}

#[test]
fn the_pool_reads_weights_during_steps() {
    on_each_pool("the_pool_reads_weights_during_steps", |device| {
        let weights = Var::zeros(LEN, DType::F32, device)?;
        let read = || (0..32).into_par_iter().try_for_each(|_| weights.get(0)?.copy().map(drop));
        let allocated = || Result::Ok(kernwise::candle::device(device)?.stats().allocated_bytes);
        let before = allocated()?;
        device.synchronize()?;
        beside(&[&read], || descend(&weights, 30));
        assert!(allocated()? - before < LEN as u64, "a step must not copy the weights");
        assert_eq!(values(&weights)?, [-30.0; LEN]);
        Ok(())
    });
}

#[test]
fn the_pool_writes_rows_of_one_tensor() {
    on_each_pool("the_pool_writes_rows_of_one_tensor", |device| {
        let matrix = Tensor::zeros((20, LEN), DType::F32, device)?;
        device.synchronize()?;
        // Queued tasks are what a thread finds when it waits for the pool.
        rayon::scope(|scope| {
            for task in 0..200 {
                let row = matrix.get(task % 20).unwrap();
                scope.spawn(move |_| {
                    axpy::launch(borrow_mut(&row).unwrap(), 1.0, 1.0).unwrap();
                    device.synchronize().unwrap();
                });
            }
        });
        (0..20).into_par_iter().try_for_each(|row| {
            axpy::launch(borrow_mut(&matrix.get(row)?)?, 1.0, row as f32)?;
            device.synchronize()
        })?;
        for row in 0..20 {
            assert_eq!(values(&matrix.get(row)?)?, [10.0 + row as f32; LEN]);
        }
        Ok(())
    });
}

#[test]
fn two_tensors_are_written_while_candle_adds_them_in_both_orders() {
    on_each_pool("two_tensors_are_written_while_candle_adds_them_in_both_orders", |device| {
        let [a, b] = &zeros(device);
        // A pause lets a writer in: candle's readers pass it for as long as one holds the lock.
        let pause = |_| thread::sleep(Duration::from_micros(200));
        beside(&[&|| (a + b).map(pause), &|| (b + a).map(pause)], || {
            (0..30).try_for_each(|_| Ok(advance_both::launch(borrow_mut(a)?, borrow_mut(b)?, 1.0)?))
        });
        assert_eq!((values(a)?, values(b)?), (vec![30.0; LEN], vec![60.0; LEN]));
        Ok(())
    });
}

#[test]
fn a_launch_that_waits_for_one_tensor_lets_the_other_be_read() {
    on_each_pool("a_launch_that_waits_for_one_tensor_lets_the_other_be_read", |device| {
        let [a, b] = &zeros(device);
        for (held, other) in [(a, b), (b, a)] {
            let parts = [borrow_mut(&a.narrow(0, 3, 5)?)?, borrow_mut(&b.narrow(0, 1, 5)?)?];
            thread::scope(|scope| {
                let guard = held.storage_and_layout();
                scope.spawn(|| {
                    let [a, b] = parts;
                    advance_both::launch(a, b, 1.0).unwrap();
                    device.synchronize().unwrap();
                });
                for _ in 0..20 {
                    thread::sleep(Duration::from_millis(5));
                    values(other).unwrap();
                }
                drop(guard);
            });
        }
        assert_eq!(values(a)?[..9], [0.0, 0.0, 0.0, 2.0, 2.0, 2.0, 2.0, 2.0, 0.0]);
        assert_eq!(values(b)?[..7], [0.0, 4.0, 4.0, 4.0, 4.0, 4.0, 0.0]);
        Ok(())
    });
}

#[test]
fn a_tensor_that_candle_reads_can_be_borrowed_while_a_step_waits() {
    on_each_pool("a_tensor_that_candle_reads_can_be_borrowed_while_a_step_waits", |device| {
        if !device.is_cpu() {
            return Ok(());
        }
        let weights = Var::zeros(LEN, DType::F32, device)?;
        let mut optimizer = Fused::from_named([("w".into(), weights.clone())], sgd())?;
        let grads = weights.sum_all()?.backward()?;
        thread::scope(|scope| {
            // So it is for a task that a thread takes up in the middle of a parallel `matmul`.
            let _guard = weights.storage_and_layout();
            scope.spawn(|| optimizer.apply(&grads).unwrap());
            thread::sleep(Duration::from_millis(200));
            assert_eq!(same::reduce(Max, borrow(&weights)?)?.read()?, 0.0);
            Result::Ok(())
        })?;
        assert_eq!(values(&weights)?, [-1.0; LEN]);
        Ok(())
    });
}

#[test]
fn a_random_mix_loses_no_update() {
    on_each_pool("a_random_mix_loses_no_update", |device| {
        let (tensors, weights) = (&zeros::<3>(device), &Var::zeros(LEN, DType::F32, device)?);
        let column = Tensor::ones((350, 32), DType::F32, device)?;
        device.synchronize()?;
        let mut random = fastrand::Rng::with_seed(13);
        let tasks = Vec::from_iter((0..90).map(|_| {
            let first = random.usize(..3);
            (random.u8(..7), first, (first + random.usize(1..3)) % 3)
        }));
        let run = |&(kind, first, second): &(u8, usize, usize)| {
            let (a, b) = (&tensors[first], &tensors[second]);
            match kind {
                0 => axpy::launch(borrow_mut(a)?, 1.0, 1.0)?,
                1 => axpy::launch(borrow_mut(a)?, borrow(b)?, 0.0)?,
                2 => advance_both::launch(borrow_mut(a)?, borrow_mut(b)?, 1.0)?,
                3 => assert_whole(&(a + b)?)?,
                4 => assert_whole(&(weights.as_tensor() + a)?)?,
                5 => axpy::launch(borrow_mut(a)?, borrow(weights)?, 0.0)?,
                _ => assert!(same::reduce(Min, [borrow(a)?, borrow(b)?])?.read()? >= 0.0),
            }
            device.synchronize()
        };
        let multiply = || weights.reshape((200, 350))?.matmul(&column).map(drop);
        thread::scope(|scope| {
            scope.spawn(|| descend(weights, 20).unwrap());
            scope.spawn(|| (0..3).try_for_each(|_| multiply()).unwrap());
            scope.spawn(|| tasks[..20].iter().try_for_each(run).unwrap());
            tasks[20..].par_iter().try_for_each(run).unwrap();
        });

        let mut expected = [0.0; 3];
        for (kind, first, second) in tasks {
            expected[first] += if matches!(kind, 0 | 2) { 1.0 } else { 0.0 };
            expected[second] += if kind == 2 { 2.0 } else { 0.0 };
        }
        for (tensor, expected) in tensors.iter().zip(expected) {
            assert_eq!(values(tensor)?, [expected; LEN]);
        }
        assert_eq!(values(weights)?, [-20.0; LEN]);
        Ok(())
    });
}
