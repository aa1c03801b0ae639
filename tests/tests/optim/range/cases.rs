//! Worked cases at the ends of the range, and what happens where the state does not fit.

use kernwise::{Device, Holds, Result, bf16, f16};
use kernwise_kernels::optim::{
    Adagrad, Adam, AdamW, Context, Lamb, Lars, Lion, Optimizer, Param, RmsProp, Rule, Sgd,
    SkipReason, lars,
};
use kernwise_kernels::{Norm, clip_grad_norm};
use kernwise_tests::{assert_close, each_real_device, is_wgpu};

/// A weight after each of some steps.
fn path(
    device: &Device,
    mut optimizer: Optimizer<impl Rule>,
    start: f32,
    grads: &[f32],
) -> Result<Vec<f32>> {
    let mut w = device.upload(&[start])?;
    let step = |&g: &f32| {
        optimizer.step([Param::new("w", &mut w, &device.upload(&[g])?)])?;
        Ok(w.to_vec()?[0])
    };
    grads.iter().map(step).collect()
}

#[track_caller]
fn assert_path(rule: impl Rule, grads: &[f32], expected: &[f64]) {
    each_real_device(|device| {
        let found = path(device, Optimizer::new(rule.clone()), 1.0, grads)?;
        found.iter().zip(expected).for_each(|(&found, &it)| assert_close(found, it, 1e-4));
        Ok(())
    });
}

/// These rules do not depend on the gradients' scale, so every spike that dwarfs the other
/// gradients gives the same path. The second moment of the first fits in an f32.
#[test]
fn a_lone_spike_follows_the_formula_even_if_its_square_does_not_fit() {
    for spike in [1e20, 1e22, 3e38] {
        let grads = &[spike, 1.0, 1.0];
        assert_path(Adam { lr: 0.1, ..Adam::default() }, grads, &[0.9, 0.833, 0.7812]);
        assert_path(Lamb { lr: 0.1, ..Lamb::default() }, grads, &[0.9, 0.81, 0.729]);
        assert_path(Adagrad { lr: 0.1, ..Adagrad::default() }, grads, &[0.9; 3]);
        assert_path(RmsProp::default(), grads, &[0.9; 3]);
        // The step is lr / √(0.01 − 0.01²).
        assert_path(RmsProp { centered: true, ..RmsProp::default() }, grads, &[0.899_496; 3]);
    }
}

#[test]
fn a_weight_moves_again_once_a_spike_has_decayed() {
    fn check(rule: impl Rule) {
        let grads = [&[3e38, f32::MAX, -3e38][..], &[1.0; 90]].concat();
        each_real_device(|device| {
            for optimizer in [Optimizer::new(rule.clone()), Optimizer::new(rule.clone()).compact(1)]
            {
                let path = path(device, optimizer, 0.0, &grads)?;
                assert!(path.windows(2).all(|pair| (pair[0] - pair[1]).abs() < 0.3), "{path:?}");
                assert_close(path[91] - path[92], 0.1, 0.02);
            }
            Ok(())
        });
    }
    check(Adam { lr: 0.1, betas: (0.3, 0.3), ..Adam::default() });
    check(RmsProp { lr: 0.1, alpha: 0.3, ..RmsProp::default() });
}

#[test]
fn momentum_that_does_not_fit_is_kept_as_the_greatest_value() {
    each_real_device(|device| {
        let new = || Optimizer::new(Sgd { lr: 1e-30, momentum: 0.5, ..Sgd::default() });
        for optimizer in [new(), new().compact(1)] {
            let path = path(device, optimizer, 0.0, &[3e38, 3e38, 0.0])?;
            assert_close(path[0] - path[1], 4.5e8, 1e-2);
            assert_close(path[1] - path[2], 1.7e8, 1e-2);
        }
        Ok(())
    });
}

#[test]
fn a_gradient_that_is_not_finite_is_not_hidden() {
    fn check(rule: impl Rule) {
        each_real_device(|device| {
            // WGSL leaves arithmetic on such values to the driver.
            for bad in [f32::INFINITY, f32::NAN].into_iter().filter(|_| !is_wgpu(device)) {
                assert!(!path(device, Optimizer::new(rule.clone()), 1.0, &[bad])?[0].is_finite());
            }
            Ok(())
        });
    }
    check(Sgd { momentum: 0.9, ..Sgd::default() });
    check(AdamW { amsgrad: true, ..AdamW::default() });
    check(Adagrad::default());
    check(RmsProp { momentum: 0.5, centered: true, ..RmsProp::default() });
    check(Lamb::default());
    check(Lars::default());
}

#[test]
fn the_least_gradients_count() {
    each_real_device(|device| {
        let lars = path(device, Optimizer::new(Lars::default()), 1.0, &[1e-43])?[0];
        let lion = Optimizer::new(Lion { lr: 0.1, ..Lion::default() });
        let lion = path(device, lion, 1.0, &[1e-45])?[0];
        for (found, expected) in [(lars, 0.999), (lion, 0.9)] {
            if !(is_wgpu(device) && found == 1.0) {
                assert_close(found, expected, 2e-7);
            }
        }
        Ok(())
    });
}

#[test]
fn stochastic_rounding_stops_at_the_greatest_value() {
    fn check<S: Holds<f32> + PartialEq + std::fmt::Debug>(ends: [S; 2], step: f32) {
        each_real_device(|device| {
            let start = ends.repeat(200);
            let (mut w, g) = (device.upload(&start)?, device.upload(&[-step, step].repeat(200))?);
            let mut optimizer = Optimizer::new(Sgd { lr: 1.0, ..Sgd::default() }).compact(0);
            optimizer.step([Param::new("w", &mut w, &g)])?;
            assert_eq!(w.to_vec()?, start);
            Ok(())
        });
    }
    check([f16::MAX, f16::MIN], 8.0);
    check([bf16::MAX, bf16::MIN], 3e35);
}

#[test]
fn a_norm_that_does_not_fit_skips_the_step() {
    each_real_device(|device| {
        let (mut w, g) = (device.zeros::<f32>(2)?, device.upload(&[3e38_f32; 2])?);
        let step =
            Optimizer::new(Sgd::default()).clip_norm(1.0).step([Param::new("w", &mut w, &g)])?;
        assert_eq!(step.report()?.skipped, Some(SkipReason::NonFinite));
        Ok(())
    });
}

#[test]
fn gradients_are_clipped_by_a_factor_below_the_normal_range() {
    each_real_device(|device| {
        let mut grads = device.upload(&[3e38_f32, -3e30])?;
        clip_grad_norm(&mut grads, 1e-4, Norm::L2)?;
        assert_close(grads.to_vec()?[0], 1e-4, 1e-6);
        assert_close(grads.to_vec()?[1], -1e-12, 1e-6);
        for (grads, max_norm, last) in
            [([1e28_f32, 1e-36], 5e27, 5e-37), ([0.0, 1e26], 1e-20, 1e-20)]
        {
            let mut grads = device.upload(&grads)?;
            clip_grad_norm(&mut grads, max_norm, Norm::L2)?;
            assert_close(grads.to_vec()?[1], last, 1e-6);
        }
        Ok(())
    });
}

/// A steady gradient moves the weight by `lr`. Its second moment, from 1.6e-38, is a normal f32.
#[test]
fn a_small_second_moment_counts_whole() {
    let rule = Adam { lr: 1e-3, betas: (0.9, 0.9), eps: 0.0, ..Adam::default() };
    let expected = Vec::from_iter((1..=40).map(|step| 1.0 - 1e-3 * f64::from(step)));
    assert_path(rule, &[4e-19; 40], &expected);
}

#[test]
fn a_context_with_small_norms_leaves_the_learning_rate_to_the_launch() {
    each_real_device(|device| {
        let (mut w, g) = (device.upload(&[1.0_f32])?, device.upload(&[1e-13_f32])?);
        let (rule, mut buffer) = (Lars::default(), device.zeros::<f32>(1)?);
        let contexts = Context::with_norms(&rule, 1, &mut w, &g, [&mut buffer])?;
        let settings = Lars { lr: 100.0, ..rule }.settings()?;
        lars::update::launch(&mut w, &g, &mut buffer, settings, &contexts)?;
        assert_close(w.to_vec()?[0], 0.9, 1e-6);
        Ok(())
    });
}
