//! What a step does with its parameters, shown with AdamW against its equations in f64.

use kernwise::{Buffer, Device, Result, bf16, f16};
use kernwise_kernels::optim::{AdamW, Optimizer, Param, Sgd, SkipReason};
use kernwise_tests::noise;
use kernwise_tests::{assert_close, assert_refused, assert_same, each_device, relative_error};

struct Reference {
    weights: Vec<f64>,
    moments: Vec<(f64, f64)>,
    steps: i32,
}

impl Reference {
    fn new(weights: &[f32]) -> Self {
        let weights: Vec<_> = weights.iter().map(|&w| f64::from(w)).collect();
        Self { moments: vec![(0.0, 0.0); weights.len()], weights, steps: 0 }
    }

    fn step(&mut self, rule: &AdamW, grads: &[f32], factor: f64) {
        let (beta1, beta2) = rule.betas;
        self.steps += 1;
        for ((w, (m, v)), &grad) in self.weights.iter_mut().zip(&mut self.moments).zip(grads) {
            let g = f64::from(grad) * factor;
            *m = beta1 * *m + (1.0 - beta1) * g;
            *v = beta2 * *v + (1.0 - beta2) * g * g;
            let (m, v) = (*m / (1.0 - beta1.powi(self.steps)), *v / (1.0 - beta2.powi(self.steps)));
            *w = *w * (1.0 - rule.lr * rule.weight_decay) - rule.lr * m / (v.sqrt() + rule.eps);
        }
    }
}

/// Parameters come late, sit out steps and change order, and the learning rate moves.
fn follows_the_reference(device: &Device, rule: AdamW, max_norm: Option<f64>) -> Result<()> {
    let hosts = [5, 0, 4100, 768].map(|len| noise(len, len as u64));
    let names = ["a", "b", "c", "d"];
    let mut weights = hosts.iter().map(|host| device.upload(host)).collect::<Result<Vec<_>>>()?;
    let mut references = hosts.each_ref().map(|host| Reference::new(host));
    let mut optimizer = Optimizer::new(rule);
    if let Some(max_norm) = max_norm {
        optimizer = optimizer.clip_norm(max_norm);
    }
    let mut random = fastrand::Rng::with_seed(2);
    let mut steps = Vec::new();
    for step in 0..25 {
        let present = [true, true, step >= 3, step % 3 != 1];
        let size = if step % 2 == 0 { 1.0 } else { 0.01 };
        let grads = hosts
            .each_ref()
            .map(|host| noise(host.len(), step).iter().map(|g| g * size).collect::<Vec<_>>());
        optimizer.rule_mut().lr *= 0.95;

        let all = (0..4).filter(|&at| present[at]).flat_map(|at| &grads[at]);
        let norm = all.map(|&g| f64::from(g).powi(2)).sum::<f64>().sqrt();
        let factor = max_norm.map_or(1.0, |max_norm| (max_norm / (norm + 1e-6)).min(1.0));
        for at in (0..4).filter(|&at| present[at]) {
            references[at].step(optimizer.rule(), &grads[at], factor);
        }

        let grads = grads.iter().map(|host| device.upload(host)).collect::<Result<Vec<_>>>()?;
        let params = weights.iter_mut().enumerate().filter(|&(at, _)| present[at]);
        let mut params: Vec<_> =
            params.map(|(at, w)| Param::new(names[at], w, &grads[at])).collect();
        random.shuffle(&mut params);
        steps.push((optimizer.step(params)?, norm));
    }

    for (step, norm) in steps {
        let report = step.report()?;
        assert_eq!((report.skipped, report.grad_norm.is_some()), (None, max_norm.is_some()));
        report.grad_norm.inspect(|&found| assert_close(found, norm, 1e-6));
    }
    for at in [0, 2, 3] {
        let error = relative_error(&weights[at].to_vec()?, &references[at].weights);
        assert!(error < 1e-6, "`{}` is off by {error:e}", names[at]);
    }
    Ok(())
}

#[test]
fn adamw_follows_the_reference() {
    let eager =
        AdamW { lr: 0.05, betas: (0.0, 0.95), eps: 1e-3, weight_decay: 0.3, ..AdamW::default() };
    each_device(|device| {
        follows_the_reference(device, AdamW::default(), None)?;
        follows_the_reference(device, AdamW { lr: 0.05, ..AdamW::default() }, Some(1.0))?;
        follows_the_reference(device, eager, Some(2.0))
    });
}

#[test]
fn decay_comes_before_the_update() {
    each_device(|device| {
        let (mut w, g) = (device.upload(&[1.0_f32])?, device.upload(&[1.0_f32])?);
        Optimizer::new(AdamW { lr: 0.1, weight_decay: 0.5, ..AdamW::default() })
            .step([Param::new("w", &mut w, &g)])?;
        assert_close(w.to_vec()?[0], 0.85, 2e-7);
        Ok(())
    });
}

#[test]
fn a_learning_rate_of_zero_moves_only_the_moments() {
    each_device(|device| {
        let (mut w, mut reference) = (device.upload(&[1.0_f32])?, Reference::new(&[1.0]));
        let mut optimizer = Optimizer::new(AdamW::default());
        for (lr, grad) in [(0.0, 5.0_f32), (0.1, -1.0)] {
            assert_eq!(w.to_vec()?, [1.0]);
            optimizer.rule_mut().lr = lr;
            optimizer.step([Param::new("w", &mut w, &device.upload(&[grad])?)])?;
            reference.step(optimizer.rule(), &[grad], 1.0);
        }
        assert_close(w.to_vec()?[0], reference.weights[0], 2e-7);
        Ok(())
    });
}

#[test]
fn storage_types_mix_and_eps_survives_them() {
    each_device(|device| {
        let (mut a, da) = (device.upload(&[f16::ONE; 2])?, device.upload(&[f16::ZERO, f16::ONE])?);
        let (mut b, db) = (device.upload(&[bf16::ONE])?, device.upload(&[-2.0_f32])?);
        let (mut c, dc) = (device.upload(&[1.0_f32])?, device.upload(&[bf16::from_f32(2.0)])?);
        let rule = AdamW { lr: 0.25, weight_decay: 0.0, ..AdamW::default() };
        let params = [
            Param::new("a", &mut a, &da),
            Param::new("b", &mut b, &db),
            Param::new("c", &mut c, &dc),
        ];
        let report = Optimizer::new(rule).clip_norm(1.0).step(params)?.report()?;
        assert_close(report.grad_norm.unwrap(), 3.0, 2e-7);
        assert_eq!(a.to_vec()?, [f16::ONE, f16::from_f32(0.75)]);
        assert_eq!(b.to_vec()?, [bf16::from_f32(1.25)]);
        assert_close(c.to_vec()?[0], 0.75, 2e-7);
        assert_eq!(db.to_vec()?, [-2.0], "clipping leaves the gradients alone");
        Ok(())
    });
}

/// The weights after two good steps, with `between` run in the middle.
fn two_steps(
    device: &Device,
    between: impl FnOnce(&mut Optimizer<AdamW>, &mut [Buffer<f32>; 2]) -> Result<()>,
) -> Result<Vec<f32>> {
    let mut weights = [device.upload(&noise(3, 1))?, device.upload(&noise(5000, 2))?];
    let mut optimizer = Optimizer::new(AdamW { lr: 0.1, ..AdamW::default() }).clip_norm(1.0);
    let step = |optimizer: &mut Optimizer<AdamW>, [a, b]: &mut [Buffer<f32>; 2], seed| {
        let (da, db) = (device.upload(&noise(3, seed))?, device.upload(&noise(5000, seed))?);
        optimizer.step([Param::new("a", a, &da), Param::new("b", b, &db)])
    };
    step(&mut optimizer, &mut weights, 3)?;
    between(&mut optimizer, &mut weights)?;
    step(&mut optimizer, &mut weights, 4)?;
    Ok([weights[0].to_vec()?, weights[1].to_vec()?].concat())
}

#[test]
fn a_skipped_step_changes_nothing() {
    each_device(|device| {
        let disturbed = two_steps(device, |optimizer, [a, b]| {
            for bad in [f32::INFINITY, f32::NAN] {
                let (da, db) = (
                    device.upload(&noise(3, 5))?,
                    device.upload(&[noise(4999, 6), vec![bad]].concat())?,
                );
                let step = optimizer
                    .step([Param::new("a", &mut *a, &da), Param::new("b", &mut *b, &db)])?;
                assert_eq!(step.report()?.skipped, Some(SkipReason::NonFinite));
            }
            let (da, db) = (device.upload(&noise(3, 5))?, device.upload(&noise(5000, 6))?);
            optimizer.skip_next_step();
            let step = optimizer.step([Param::new("a", a, &da), Param::new("b", b, &db)])?;
            assert_eq!(step.report()?.skipped, Some(SkipReason::Requested));
            let report = optimizer.step([])?.report()?;
            assert_eq!((report.skipped, report.grad_norm), (Some(SkipReason::Empty), Some(0.0)));
            Ok(())
        })?;
        assert_same(&disturbed, &two_steps(device, |_, _| Ok(()))?);
        Ok(())
    });
}

#[test]
fn a_refused_step_changes_nothing() {
    each_device(|device| {
        let disturbed = two_steps(device, |optimizer, [a, b]| {
            let (da, db) = (device.upload(&noise(3, 5))?, device.upload(&noise(5000, 6))?);
            for name in ["a", "new"] {
                let twice = [Param::new(name, &mut *a, &da), Param::new(name, &mut *b, &db)];
                assert_refused(
                    optimizer.step(twice),
                    &[&format!("two parameters are named `{name}`")],
                );
            }
            let short = [Param::new("a", &mut *a, &da), Param::new("b", &mut *b, &da)];
            assert_refused(optimizer.step(short), &["`b` has 5000 weights but 3 gradients"]);
            assert_refused(
                optimizer.step([Param::new("a", &mut *b, &db)]),
                &["`a` has 5000 weights but had 3"],
            );
            if device.name() != "cpu" {
                let elsewhere = Device::open("cpu")?.zeros::<f32>(3)?;
                let step = optimizer.step([Param::new("a", &mut *a, &elsewhere)]);
                assert_refused(step, &["gradients of `a` are on cpu", device.name()]);
            }
            Ok(())
        })?;
        assert_same(&disturbed, &two_steps(device, |_, _| Ok(()))?);
        Ok(())
    });
}

#[test]
fn gradients_are_zeroed_on_request_and_on_skipped_steps_too() {
    each_device(|device| {
        let (mut a, mut b) = (device.zeros::<f32>(2)?, device.zeros::<bf16>(1)?);
        let db = device.upload(&[1.0_f32])?;
        let mut optimizer = Optimizer::new(Sgd { lr: 1.0, ..Sgd::default() }).skip_non_finite();
        for (last, skipped) in [(2.0, None), (f32::NAN, Some(SkipReason::NonFinite))] {
            let mut da = device.upload(&[1.0, last].map(f16::from_f32))?;
            let params = [Param::zeroing("a", &mut a, &mut da), Param::new("b", &mut b, &db)];
            assert_eq!(optimizer.step(params)?.report()?.skipped, skipped);
            assert_eq!((da.to_vec()?, db.to_vec()?), (vec![f16::ZERO; 2], vec![1.0]));
            assert_eq!((a.to_vec()?, b.to_vec()?), (vec![-1.0, -2.0], vec![bf16::NEG_ONE]));
        }
        Ok(())
    });
}

#[test]
fn a_parameter_takes_the_first_group_that_matches() {
    each_device(|device| {
        let mut optimizer = Optimizer::new(Sgd { lr: 1.0, ..Sgd::default() })
            .group(|name| name.contains('a'), |rule| rule.lr *= 2.0)
            .group(|name| name.contains('b'), |rule| rule.maximize = true);
        let (mut weights, g) = (Vec::new(), device.upload(&[1.0_f32])?);
        for _ in 0..3 {
            weights.push(device.zeros::<f32>(1)?);
        }
        let mut step = |optimizer: &mut Optimizer<Sgd>| {
            let names = ["ab", "b", "c"].into_iter();
            optimizer.step(names.zip(&mut weights).map(|(name, w)| Param::new(name, w, &g)))?;
            weights.iter().map(|w| Ok(w.to_vec()?[0])).collect::<Result<Vec<_>>>()
        };
        assert_eq!(step(&mut optimizer)?, [-2.0, 1.0, -1.0]);
        optimizer.rule_mut().lr = 10.0;
        optimizer.set_group(1, |rule| rule.lr = 0.5)?;
        assert_eq!(step(&mut optimizer)?, [-22.0, 0.5, -11.0]);

        assert_refused(optimizer.set_group(2, |_| ()), &["no group 2"]);
        optimizer.set_group(1, |rule| rule.nesterov = true)?;
        assert_refused(step(&mut optimizer), &["in group 1", "`nesterov`"]);
        Ok(())
    });
}

#[test]
fn a_group_that_matches_nothing_can_be_found() -> Result<()> {
    let mut optimizer = Optimizer::new(Sgd::default())
        .group(|name| name.ends_with("bais"), |_| ())
        .group(|name| name.starts_with("head"), |_| ())
        .group(|name| name == "head.bias", |_| ());
    let (mut weights, g) = ([[0.0_f32]; 3].map(Vec::from), vec![1.0_f32]);
    let names = ["head.weight", "body.bias", "head.bias"].into_iter();
    optimizer.step(names.zip(&mut weights).map(|(name, w)| Param::new(name, w, &g)))?;
    assert!(optimizer.group_members(0)?.is_empty() && optimizer.group_members(2)?.is_empty());
    assert_eq!(optimizer.group_members(1)?, ["head.weight", "head.bias"]);
    assert_refused(optimizer.group_members(3), &["no group 3"]);
    Ok(())
}
