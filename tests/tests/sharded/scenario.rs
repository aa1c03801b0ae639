//! What each rank does and checks, whatever the collective.

use std::ops::Range;

use kernwise::{Buffer, Result};
use kernwise_kernels::collective::Collective;
use kernwise_kernels::optim::{
    Adafactor, AdamW, Lamb, LossScale, Optimizer, Param, Report, Rule, Sgd, SkipReason,
};
use kernwise_kernels::{Norm, clip_grad_norm_sharded, grad_norm_sharded};
use kernwise_tests::{assert_close, assert_refused, noise};

const LEN: usize = 3001;
const SHARED: usize = 50;

pub fn run(group: &dyn Collective) -> Result<()> {
    training_matches_one_process(group)?;
    skips_reach_all_ranks(group)?;
    trust_ratios_are_right_or_refused(group)?;
    quantized_shards_share_their_guard(group)?;
    clipping_takes_every_norm(group)
}

/// Uneven shares. Of three ranks or more, the first has none.
fn share(group: &dyn Collective) -> Range<usize> {
    let idle = usize::from(group.ranks() > 2);
    let bound =
        |rank: usize| LEN * rank.saturating_sub(idle).pow(2) / (group.ranks() - idle).pow(2);
    bound(group.rank())..bound(group.rank() + 1)
}

fn is_last(group: &dyn Collective) -> bool {
    group.rank() + 1 == group.ranks()
}

fn assert_near(found: &Buffer<f32>, expected: &[f32]) {
    let found = found.to_vec().unwrap();
    assert_eq!(found.len(), expected.len());
    found.iter().zip(expected).for_each(|(a, b)| assert!((a - b).abs() <= 1e-6, "{a} is not {b}"));
}

fn assert_alike(found: Report, expected: Report) {
    assert_eq!((found.skipped, found.loss_scale), (expected.skipped, expected.loss_scale));
    if expected.skipped.is_none() {
        assert_close(found.grad_norm.unwrap(), expected.grad_norm.unwrap().into(), 1e-6);
    }
}

/// At step 3 one rank has a NaN in its shard, and at step 5 one in its copy of a replica.
fn follow<R: Rule>(group: &dyn Collective, rule: R) -> Result<()> {
    let (device, own) = (group.device(), share(group));
    let scale = LossScale::dynamic(64.0).growth(2.0, 2);
    let [mut sharded, mut alone] =
        [(); 2].map(|()| Optimizer::new(rule.clone()).clip_norm(1.0).loss_scale(scale));
    let (mut all, mut all_shared) = (noise(LEN, 0), noise(SHARED, 1));
    let (mut shard, mut replica) = (device.upload(&all[own.clone()])?, device.upload(&all_shared)?);
    for step in 0..8 {
        let scale = sharded.current_scale(device)?.read()?;
        let grads = |len, size: f32| {
            Vec::from_iter(noise(len, 9 + step).iter().map(|it| it * size * scale))
        };
        let (mut split, mut shared) = (grads(LEN, 0.1), grads(SHARED, 1.0));
        let mut own_shared = shared.clone();
        match step {
            3 => split[LEN - 1] = f32::NAN,
            5 => {
                (shared[0], own_shared[0]) = (f32::NAN, if is_last(group) { f32::NAN } else { 0.0 })
            }
            _ => {}
        }
        let expected = alone
            .step([Param::new("w", &mut all, &split), Param::new("b", &mut all_shared, &shared)])?;

        let (split, shared) = (device.upload(&split[own.clone()])?, device.upload(&own_shared)?);
        let params = [
            Param::new("w", &mut shard, &split),
            Param::new("b", &mut replica, &shared).replicated(),
        ];
        let report = sharded
            .step_sharded(params.into_iter().filter(|_| !own.is_empty()), group)?
            .report()?;
        assert_alike(report, expected.report()?);
        if step == 3 || step == 5 {
            assert_eq!(report.skipped, Some(SkipReason::NonFinite));
            assert_eq!(sharded.current_scale(device)?.read()?, scale / 2.0);
        }
    }
    if !own.is_empty() {
        assert_near(&shard, &all[own]);
        assert_near(&replica, &all_shared);
    }
    Ok(())
}

fn training_matches_one_process(group: &dyn Collective) -> Result<()> {
    follow(group, AdamW { lr: 0.01, ..AdamW::default() })?;
    // Unlike Adam's, its step shows a wrong clip factor.
    follow(group, Sgd { lr: 1.0, momentum: 0.5, ..Sgd::default() })
}

fn quantized_shards_share_their_guard(group: &dyn Collective) -> Result<()> {
    let (device, own, grads) = (group.device(), share(group), noise(LEN, 1));
    let (mut w, g) = (device.zeros::<f32>(own.len())?, device.upload(&grads[own.clone()])?);
    let rule = Sgd { lr: 1.0, momentum: 0.5, ..Sgd::default() };
    let mut optimizer = Optimizer::new(rule).quantized(1).clip_norm(1.0);
    (0..2)
        .try_for_each(|_| optimizer.step_sharded([Param::new("w", &mut w, &g)], group).map(drop))?;
    let norm = grads.iter().map(|g| g * g).sum::<f32>().sqrt();
    assert!(w.to_vec()?.iter().zip(&grads[own]).all(|(w, g)| (w * norm + 2.5 * g).abs() < 0.04));

    let mut factored = Optimizer::new(Adafactor::default());
    let piece = Param::new("w", &mut w, &g).shaped(vec![g.len()]);
    assert_refused(factored.step_sharded([piece], group), &["Adafactor", "whole"]);
    Ok(())
}

fn skips_reach_all_ranks(group: &dyn Collective) -> Result<()> {
    let device = group.device();
    let (mut w, g) = (device.zeros::<f32>(2)?, device.upload(&[1.0_f32; 2])?);
    let mut unguarded = Optimizer::new(Sgd { lr: 1.0, ..Sgd::default() });
    assert_eq!(unguarded.step_sharded([], group)?.report()?.skipped, Some(SkipReason::Empty));

    if is_last(group) {
        unguarded.skip_next_step();
    }
    let report = unguarded.step_sharded([Param::new("w", &mut w, &g)], group)?.report()?;
    assert_eq!((report.skipped, report.grad_norm), (Some(SkipReason::Requested), None));

    let len = if is_last(group) { 1 } else { 2 };
    let step = unguarded.step_sharded([Param::new("w", &mut w, g.slice(..len)?)], group);
    match is_last(group) {
        true => assert_refused(step, &["2 weights but 1 gradients"]),
        false => assert_eq!(step?.report()?.skipped, Some(SkipReason::RankFailed)),
    }

    let scaled = |scale: f64| Optimizer::new(Sgd::default()).loss_scale(LossScale::fixed(scale));
    for odd in [Optimizer::new(Sgd::default()), scaled(2.0), scaled(1.0).clip_norm(1.0)] {
        let mut optimizer = if is_last(group) { odd } else { scaled(1.0) };
        let report = optimizer.step_sharded([], group)?.report()?;
        let reason = if group.ranks() > 1 { SkipReason::RanksDisagree } else { SkipReason::Empty };
        assert_eq!(report.skipped, Some(reason));
    }

    unguarded.step_sharded([Param::new("w", &mut w, &g)], group)?;
    assert_eq!(w.to_vec()?, [-1.0; 2]);
    Ok(())
}

fn trust_ratios_are_right_or_refused(group: &dyn Collective) -> Result<()> {
    let (device, rank) = (group.device(), group.rank());
    let [mut sharded, mut alone] = [(); 2]
        .map(|()| Optimizer::new(Lamb { lr: 0.1, eps: 0.1, ..Lamb::default() }).clip_norm(1.0));
    let tensors =
        |seed| Vec::from_iter((0..=group.ranks()).map(|at| noise(40 + at, seed + at as u64)));
    let (mut all, grads) = (tensors(0), tensors(100));
    let [mut own, mut replica] = [&all[rank + 1], &all[0]].map(|it| device.upload(it).unwrap());
    let [own_grads, replica_grads] =
        [&grads[rank + 1], &grads[0]].map(|it| device.upload(it).unwrap());

    let step = sharded.step_sharded([Param::new("own", &mut own, &own_grads)], group);
    assert_refused(step, &["Lamb", "`own` may be a piece", "`whole`"]);

    let params = [
        Param::new("own", &mut own, &own_grads).whole(),
        Param::new("replica", &mut replica, &replica_grads).replicated(),
    ];
    let step = sharded.step_sharded(params, group)?;
    let names = Vec::from_iter((0..all.len()).map(|at| at.to_string()));
    let params =
        names.iter().zip(&mut all).zip(&grads).map(|((name, w), g)| Param::new(name, w, g));
    assert_alike(step.report()?, alone.step(params)?.report()?);
    assert_near(&own, &all[rank + 1]);
    assert_near(&replica, &all[0]);
    Ok(())
}

fn clipping_takes_every_norm(group: &dyn Collective) -> Result<()> {
    let (device, own) = (group.device(), share(group));
    let upload = |values: &[f32], size: f32| {
        device.upload(&Vec::from_iter(values.iter().map(|it| it * size))).unwrap()
    };
    let (split, shared) = (noise(LEN, 2), noise(SHARED, 3));
    let cases = [
        (Norm::L1, 1.0, 1.0),
        (Norm::L2, 2.0, 1e25),
        (Norm::P(3.0), 3.0, 1.0),
        (Norm::Inf, 0.0, 1.0),
    ];
    for (norm, power, size) in cases {
        let sizes = split.iter().chain(&shared).map(|it| f64::from(it.abs() * size));
        let exact = match norm {
            Norm::Inf => sizes.fold(0.0, f64::max),
            _ => sizes.map(|it| it.powf(power)).sum::<f64>().powf(1.0 / power),
        };
        let mut grads = vec![upload(&split[own.clone()], size), upload(&shared, size)];
        grads.retain(|_| !own.is_empty());
        let unclipped = grad_norm_sharded(&grads, |at| at == 1, norm, group)?;
        let before = clip_grad_norm_sharded(&mut grads, |at| at == 1, 0.5, norm, group)?;
        assert_eq!(unclipped.read()?, before.read()?);
        assert_close(before.read()?, exact, 2e-6);
        let factor = (0.5 * f64::from(size) / (exact + 1e-6)) as f32;
        for (grads, values) in grads.iter().zip([&split[own.clone()], &shared]) {
            assert_near(grads, &Vec::from_iter(values.iter().map(|it| it * factor)));
        }
    }

    let (mut grads, limit) = (upload(&shared, 1.0), if is_last(group) { -1.0 } else { 0.5 });
    let before = clip_grad_norm_sharded(&mut grads, |_| false, limit, Norm::L2, group);
    match is_last(group) {
        true => assert_refused(before, &["`max_norm` = -1"]),
        false => assert!(before?.read()?.is_nan()),
    }
    assert_near(&grads, &shared);
    Ok(())
}
