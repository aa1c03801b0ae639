//! 8-bit moments, against f32 ones. The statistics are taken on the CPU, whose bits the GPUs must have.

use kernwise::{Device, Result, bf16, f8e4m3};
use kernwise_kernels::math::cast;
use kernwise_kernels::optim::{
    Adagrad, AdamW, Lamb, Lars, Lion, Optimizer, Param, RmsProp, Rule, Sgd,
};
use kernwise_tests::{assert_refused, assert_same, each_device, is_wgpu, noise, relative_error};

use crate::model::{Model, widened};

const ADAM: AdamW = AdamW {
    lr: 1.0,
    betas: (0.9, 0.999),
    eps: 0.0,
    weight_decay: 0.0,
    amsgrad: false,
    maximize: false,
};

/// Where weights that start at zero end, with 8-bit moments and with f32 ones.
fn both(rule: impl Rule, steps: u64, grads: impl Fn(u64) -> Vec<f32>) -> Result<[Vec<f32>; 2]> {
    let mut optimizers = [Optimizer::new(rule.clone()).quantized(1), Optimizer::new(rule)];
    let mut weights = [(); 2].map(|()| vec![0.0; grads(0).len()]);
    for grads in (0..steps).map(grads) {
        for (optimizer, w) in optimizers.iter_mut().zip(&mut weights) {
            optimizer.step([Param::new("w", w, &grads)])?;
        }
    }
    Ok(weights)
}

/// Noisy, with a mean that differs between weights.
fn drifting(len: usize, step: u64) -> Vec<f32> {
    noise(len, 0).iter().zip(noise(len, 1 + step)).map(|(mean, noise)| 0.5 * mean + noise).collect()
}

#[test]
fn every_rule_stays_near_its_f32_path() -> Result<()> {
    fn check<R: Rule>(rule: R, tolerance: f64) -> Result<()> {
        let [found, expected] = both(rule, 100, |step| drifting(203, step))?;
        let error = relative_error(&found, &widened(&expected));
        assert!(error > 0.0 && error < tolerance, "{} is off by {error}", R::NAME);
        Ok(())
    }
    check(AdamW::default(), 0.05)?;
    check(AdamW { amsgrad: true, ..AdamW::default() }, 0.05)?;
    check(Sgd { momentum: 0.9, ..Sgd::default() }, 0.03)?;
    check(Adagrad::default(), 0.05)?;
    check(RmsProp { momentum: 0.5, centered: true, ..RmsProp::default() }, 0.06)?;
    check(Lion::default(), 0.1)?;
    check(Lamb::default(), 0.05)?;
    check(Lars::default(), 0.03)
}

#[test]
fn the_scale_of_the_gradients_does_not_matter() -> Result<()> {
    for power in [-12, -6, 0, 6, 12] {
        let scaled = |step| drifting(64, step).iter().map(|g| g * 10_f32.powi(power)).collect();
        let [found, expected] = both(ADAM, 60, scaled)?;
        assert!(relative_error(&found, &widened(&expected)) < 0.05, "at 1e{power}");
    }
    Ok(())
}

#[test]
fn sparse_gradients_move_only_their_own_weights() -> Result<()> {
    let sparse = |step| {
        let draws = noise(128, step).into_iter().enumerate();
        draws.map(|(at, draw)| if at % 2 == 1 && draw > 0.9 { 1.0 } else { 0.0 }).collect()
    };
    let [found, expected] = both(ADAM, 300, sparse)?;
    assert!(found.iter().step_by(2).all(|&w| w == 0.0));
    assert!(relative_error(&found, &widened(&expected)) < 0.08);
    Ok(())
}

#[test]
fn a_large_neighbour_never_speeds_a_weight_up() -> Result<()> {
    for (ratio, least) in [(1e2, 0.8), (1e4, 0.02), (1e6, 0.0)] {
        let uneven =
            |_| Vec::from_iter((0..256).map(|at| if at % 16 == 0 { -ratio } else { -1.0 }));
        let [found, expected] = both(ADAM, 200, uneven)?;
        let shares =
            Vec::from_iter(found.iter().zip(expected).map(|(found, expected)| found / expected));
        let (low, high) =
            shares.iter().fold((f32::MAX, 0.0_f32), |(low, high), &it| (low.min(it), high.max(it)));
        let mean = shares.iter().sum::<f32>() / 256.0;
        assert!(
            low >= 0.0 && high < 1.5 && mean > least,
            "{low}, {mean} and {high} beside {ratio:e}"
        );
    }
    Ok(())
}

#[test]
fn a_second_moment_decays_beside_one_that_does_not() -> Result<()> {
    let (mut w, mut optimizer) = (vec![0.0_f32; 256], Optimizer::new(ADAM).quantized(1));
    optimizer.bind([Param::new("w", &mut w, &[0.0_f32; 256])])?;
    optimizer.set_state("w", "exp_avg_sq", &[1.0_f32; 256])?;
    let grads = Vec::from_iter((0..256).map(|at| f32::from(at % 16 == 0)));
    let mut bound = optimizer.bind([Param::new("w", &mut w, &grads)])?;
    (0..2000).try_for_each(|_| bound.step().map(drop))?;
    let squares = optimizer.state("w", "exp_avg_sq")?.to_vec()?;
    let decayed = squares
        .iter()
        .zip(&grads)
        .filter(|(_, g)| **g == 0.0)
        .map(|(v, _)| v / 0.999_f32.powi(2000));
    assert!(decayed.clone().all(|share| (0.2..3.0).contains(&share)));
    assert!((decayed.sum::<f32>() / 240.0 - 1.0).abs() < 0.08);
    Ok(())
}

#[test]
fn an_infinite_gradient_spoils_only_its_own_weight() -> Result<()> {
    let grads = |step| vec![if step == 1 { f32::INFINITY } else { 1.0 }, 1.0];
    let [found, expected] = both(ADAM, 5, grads)?;
    assert!(found[0].is_nan() && relative_error(&found[1..], &widened(&expected[1..])) < 0.05);
    Ok(())
}

#[test]
fn every_back_end_has_the_same_draws() {
    let train = |device: &Device| {
        let rule = AdamW { lr: 0.01, ..AdamW::default() };
        let (mut model, mut optimizer) =
            (Model::new(device, 1003)?, Optimizer::new(rule).quantized(5));
        let weights = model.train(&mut optimizer, 0..6)?;
        Ok::<_, kernwise::Error>((weights, optimizer.state("single", "exp_avg")?.to_vec()?))
    };
    let (weights, moment) = train(&Device::open("cpu").unwrap()).unwrap();
    each_device(|device| {
        let found = train(device)?;
        // WGSL's last bits differ, which now and then tips a rounding.
        for (found, expected) in [(&found.0[1003..], &weights[1003..]), (&found.1, &moment)] {
            let differing = found.iter().zip(expected).filter(|(a, b)| a != b).count();
            assert!(differing <= if is_wgpu(device) { 10 } else { 0 }, "{differing} differ");
        }
        Ok(())
    });
}

#[test]
fn a_bound_guarded_layer_wise_step_skips_and_zeroes() {
    let train = |device: &Device| {
        let mut w = [(); 2].map(|()| device.upload(&noise(2100, 1)).unwrap());
        let mut g = [(); 2].map(|()| device.zeros::<bf16>(2100).unwrap());
        let mut optimizer =
            Optimizer::new(Lamb { lr: 0.1, ..Lamb::default() }).quantized(1).clip_norm(1.0);
        let params = ["a", "b"].into_iter().zip(&mut w).zip(&mut g);
        let mut bound = optimizer.bind(params.map(|((name, w), g)| Param::zeroing(name, w, g)))?;
        for step in 0..4 {
            let mut grads = noise(2100, step);
            grads[7] = if step == 2 { f32::NAN } else { 1.0 };
            cast::map_into(bound.grads_mut("b")?, &device.upload(&grads)?)?;
            assert_eq!(bound.step()?.report()?.skipped.is_some(), step == 2);
        }
        assert!(g[1].to_vec()?.iter().all(|&g| g == bf16::ZERO));
        assert_eq!(optimizer.step_count("b")?, 3);
        w[1].to_vec()
    };
    let expected = widened(&train(&Device::open("cpu").unwrap()).unwrap());
    each_device(|device| {
        assert!(relative_error(&train(device)?, &expected) < 1e-3);
        Ok(())
    });
}

#[test]
fn parameters_that_opt_out_have_the_bits_of_the_default() -> Result<()> {
    let (cpu, new) = (Device::open("cpu")?, || Optimizer::new(AdamW::default()));
    let expected = Model::new(&cpu, 40)?.train(&mut new(), 0..9)?;
    for optimizer in [new().quantized(1), new().compact(1)] {
        let (mut model, mut optimizer) =
            (Model::new(&cpu, 40)?, optimizer.full_precision(|name| name != "single"));
        let found = model.train(&mut optimizer, 0..9)?;
        assert_same(&found[40..], &expected[40..]);
        assert_ne!(found[..40], expected[..40]);
        let changed = model.step(&mut optimizer.full_precision(|_| true), 0);
        assert_refused(changed, &["`single`", "would now get exact AdamW"]);
    }
    Ok(())
}

#[test]
fn gradients_may_be_fp8_and_weights_may_not() -> Result<()> {
    let (mut w, mut g) = ([0.0_f32], [f8e4m3::from_f32(3.0)]);
    let mut optimizer = Optimizer::new(Sgd { lr: 1.0, ..Sgd::default() });
    optimizer.step([Param::new("w", &mut w, &g)])?;
    assert_eq!(w, [-3.0]);
    assert_refused(optimizer.step([Param::new("g", &mut g, &w)]), &["`g` has 8-bit weights"]);
    Ok(())
}
