//! Ranks as threads, which works on every back end.

use std::sync::mpsc::{Receiver, Sender, channel};

use kernwise::{Buffer, Device, Error, ErrorKind, Result};
use kernwise_kernels::collective::Collective;
use kernwise_kernels::optim::{Lamb, Optimizer, Param, Sgd, SkipReason};
use kernwise_tests::{assert_close, assert_fails, assert_refused, each_device};

use crate::scenario;

/// It has a channel to and from each rank, so one that panics fails the others.
struct Rank {
    device: Device,
    number: usize,
    to: Vec<Sender<Vec<f32>>>,
    from: Vec<Receiver<Vec<f32>>>,
}

fn group(device: &Device, ranks: usize) -> Vec<Rank> {
    let new = |number| Rank { device: device.clone(), number, to: Vec::new(), from: Vec::new() };
    let mut group = Vec::from_iter((0..ranks).map(new));
    for pair in 0..ranks * ranks {
        let (sender, receiver) = channel();
        group[pair / ranks].to.push(sender);
        group[pair % ranks].from.push(receiver);
    }
    group
}

impl Collective for Rank {
    fn device(&self) -> &Device {
        &self.device
    }

    fn rank(&self) -> usize {
        self.number
    }

    fn ranks(&self) -> usize {
        self.to.len()
    }

    fn all_reduce(&self, values: &mut Buffer<f32>) -> Result<()> {
        let own = values.to_vec()?;
        self.to.iter().for_each(|to| drop(to.send(own.clone())));
        let all = Vec::from_iter(self.from.iter().map(|from| from.recv().unwrap()));
        values.write(&Vec::from_iter(
            (0..own.len()).map(|at| all.iter().map(|it| it[at]).sum::<f32>()),
        ))
    }
}

#[test]
fn one_two_and_four_ranks() {
    each_device(|device| {
        for ranks in [1, 2, 4] {
            std::thread::scope(|scope| {
                for rank in group(device, ranks) {
                    scope.spawn(move || scenario::run(&rank).unwrap());
                }
            });
        }
        Ok(())
    });
}

/// Rank 0 is bound, rank 1 is not, and rank 2 is bound to nothing.
#[test]
fn bound_and_ordinary_ranks_step_together() {
    fn train(rank: &Rank) -> Result<()> {
        let device = &rank.device;
        let [mut shard, mut replica] = [(); 2].map(|()| device.zeros::<f32>(1).unwrap());
        let own = [3.0_f32, 4.0, 0.0][rank.number];
        let (shard_grads, replica_grads) = (device.upload(&[own])?, device.upload(&[12.0_f32])?);
        let mut optimizer = Optimizer::new(Sgd { lr: 1.0, ..Sgd::default() }).clip_norm(6.5);
        let mut steps = Vec::new();
        for _ in 0..if rank.number == 1 { 2 } else { 1 } {
            let replica = Param::new("replica", &mut replica, &replica_grads).replicated();
            let params = [Param::new("shard", &mut shard, &shard_grads), replica];
            if rank.number == 1 {
                steps.push(optimizer.step_sharded(params, rank)?);
            } else {
                let mut bound = optimizer.bind(params.into_iter().filter(|_| rank.number == 0))?;
                steps.extend([bound.step_sharded(rank)?, bound.step_sharded(rank)?]);
            }
        }
        for step in steps {
            assert_close(step.report()?.grad_norm.unwrap(), 13.0, 1e-6);
        }
        // Each of the two steps is clipped to half of the gradient.
        assert_close(shard.to_vec()?[0], -f64::from(own), 1e-6);
        assert_close(replica.to_vec()?[0], if rank.number == 2 { 0.0 } else { -12.0 }, 1e-6);
        Ok(())
    }

    each_device(|device| {
        std::thread::scope(|scope| {
            for rank in group(device, 3) {
                scope.spawn(move || train(&rank).unwrap());
            }
        });
        Ok(())
    });
}

#[test]
fn a_bound_rank_that_refuses_a_step_does_not_hang_the_others() -> Result<()> {
    let device = Device::open("cpu")?;
    let [refusing, other] = <[Rank; 2]>::try_from(group(&device, 2)).ok().unwrap();
    let other =
        std::thread::spawn(move || Optimizer::new(Lamb::default()).step_sharded([], &other));
    let (mut w, g) = (device.upload(&[1.0_f32])?, device.upload(&[1.0_f32])?);
    let mut optimizer = Optimizer::new(Lamb::default());
    let step = optimizer.bind([Param::new("w", &mut w, &g)])?.step_sharded(&refusing);
    assert_refused(step, &["`w` may be a piece"]);
    assert_eq!(other.join().unwrap()?.report()?.skipped, Some(SkipReason::RankFailed));
    assert_eq!(w.to_vec()?, [1.0]);
    Ok(())
}

#[test]
fn a_collective_that_is_wrong_is_not_believed() {
    each_device(|device| {
        let (mut w, g) = (device.zeros::<f32>(1)?, device.upload(&[1.0_f32])?);
        let mut optimizer = Optimizer::new(Sgd::default());
        let mut step = |rank: &Rank| optimizer.step_sharded([Param::new("w", &mut w, &g)], rank);

        let mut deaf = group(device, 2).swap_remove(0);
        deaf.from.truncate(1);
        assert_eq!(step(&deaf)?.report()?.skipped, Some(SkipReason::RankFailed));
        assert_refused(step(&Rank { number: 2, ..deaf }), &["rank 2 of 2"]);
        if device.name() != "cpu" {
            assert_refused(step(&group(&Device::open("cpu")?, 1)[0]), &["not on cpu"]);
        }
        assert_eq!(w.to_vec()?, [0.0]);
        Ok(())
    });
}

#[test]
fn a_rank_that_fails_in_the_all_reduce_does_not_go_on_alone() -> Result<()> {
    struct Cut(Device);

    impl Collective for Cut {
        fn device(&self) -> &Device {
            &self.0
        }

        fn rank(&self) -> usize {
            0
        }

        fn ranks(&self) -> usize {
            2
        }

        fn all_reduce(&self, _: &mut Buffer<f32>) -> Result<()> {
            Err(Error::new(ErrorKind::Driver, "the link is down"))
        }
    }

    let (mut optimizer, cut) = (Optimizer::new(Sgd::default()), Cut(Device::open("cpu")?));
    assert_fails(optimizer.step_sharded([], &cut), ErrorKind::Driver, &["the link is down"]);
    assert_refused(optimizer.step_sharded([], &cut), &["part of the way through"]);
    Ok(())
}
