//! Ranks as threads, which works on every back end.

use std::sync::mpsc::{Receiver, Sender, channel};

use kernwise::{Buffer, Device, Error, ErrorKind, Result};
use kernwise_kernels::collective::Collective;
use kernwise_kernels::optim::{Optimizer, Param, Sgd, SkipReason};
use kernwise_tests::{assert_fails, assert_refused, each_device};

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
fn a_rank_that_fails_after_its_vote_does_not_go_on_alone() -> Result<()> {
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
