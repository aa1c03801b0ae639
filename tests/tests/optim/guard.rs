//! Unscaling, clipping and skipping.

use kernwise::{Device, ErrorKind, Result, kernel};
use kernwise_kernels::optim::{
    Context, LossScale, Optimizer, Param, Report, Rule, Sgd, SkipReason, Update, fuse,
};
use kernwise_tests::{assert_close, assert_refused, each_real_device, is_wgpu};

fn sgd() -> Optimizer<Sgd> {
    Optimizer::new(Sgd { lr: 1.0, ..Sgd::default() })
}

/// Steps from weights of zero.
fn step(
    device: &Device,
    optimizer: &mut Optimizer<impl Rule>,
    grads: [f32; 2],
) -> Result<(Report, Vec<f32>)> {
    let (mut w, g) = (device.zeros::<f32>(2)?, device.upload(&grads)?);
    Ok((optimizer.step([Param::new("w", &mut w, &g)])?.report()?, w.to_vec()?))
}

#[test]
fn gradients_are_unscaled_and_then_clipped() {
    each_real_device(|device| {
        let mut optimizer = sgd().loss_scale(LossScale::fixed(1024.0)).clip_norm(2.5);
        let (report, w) = step(device, &mut optimizer, [3072.0, 4096.0])?;
        assert_close(report.grad_norm.unwrap(), 5.0, 2e-7);
        assert_close(report.clip_factor, 0.5, 1e-6);
        assert_close(w[1], -2.0, 1e-6);
        assert_eq!((report.loss_scale, report.skipped), (1024.0, None));

        let (report, w) = step(device, &mut optimizer, [1.0, f32::INFINITY])?;
        assert_eq!((report.skipped, w), (Some(SkipReason::NonFinite), vec![0.0; 2]));
        assert_eq!(optimizer.current_scale(device)?.read()?, 1024.0);
        Ok(())
    });
}

#[test]
fn with_no_guard_nothing_is_checked() {
    each_real_device(|device| {
        let (report, w) = step(device, &mut sgd(), [1.0, f32::INFINITY])?;
        assert_eq!((report.grad_norm, report.skipped, report.clip_factor), (None, None, 1.0));
        assert!(w[0] == -1.0 && !w[1].is_finite());
        Ok(())
    });
}

#[test]
fn a_report_can_be_an_error() {
    each_real_device(|device| {
        let mut optimizer = sgd().error_if_non_finite();
        let error = step(device, &mut optimizer, [f32::NAN, 0.0]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NonFinite);
        assert_eq!(step(device, &mut optimizer, [1.0, 2.0])?.1, [-1.0, -2.0]);
        Ok(())
    });
}

#[test]
fn a_requested_or_empty_step_leaves_the_loss_scale() {
    each_real_device(|device| {
        let mut optimizer = sgd().loss_scale(LossScale::dynamic(8.0).growth(2.0, 1));
        assert_eq!(optimizer.step([])?.report()?.loss_scale, 8.0);
        for grads in [[8.0, 0.0], [f32::NAN, 0.0]] {
            optimizer.skip_next_step();
            let (report, w) = step(device, &mut optimizer, grads)?;
            assert_eq!((report.skipped, w), (Some(SkipReason::Requested), vec![0.0; 2]));
        }
        assert_eq!(optimizer.step([])?.report()?.skipped, Some(SkipReason::Empty));
        assert_eq!(step(device, &mut optimizer, [8.0, 0.0])?.1, [-1.0, 0.0]);
        assert_eq!(optimizer.current_scale(device)?.read()?, 16.0);
        Ok(())
    });
}

#[test]
fn a_loss_scale_cannot_run_away() {
    each_real_device(|device| {
        let mut optimizer = sgd().loss_scale(LossScale::dynamic(65536.0).growth(2.0, 1));
        let mut w = device.zeros::<f32>(1)?;
        for (grad, bound) in [(0.0, 2_f32.powi(32)), (f32::NAN, 2_f32.powi(-24))] {
            let g = device.upload(&[grad])?;
            for _ in 0..2000 {
                optimizer.step([Param::new("w", &mut w, &g)])?;
            }
            assert_eq!(optimizer.current_scale(device)?.read()?, bound);
        }
        Ok(())
    });
}

#[test]
fn asking_for_the_scale_settles_the_device() {
    each_real_device(|device| {
        let (mut optimizer, cpu) = (sgd(), Device::open("cpu")?);
        assert_eq!(optimizer.current_scale(device)?.device(), device);
        if *device != cpu {
            assert_refused(optimizer.current_scale(&cpu), &[device.name()]);
            assert_refused(step(&cpu, &mut optimizer, [0.0; 2]), &[device.name()]);
        }
        Ok(())
    });
}

#[test]
fn meaningless_guards_are_named() {
    assert_refused(sgd().clip_norm(-1.0).step([]), &["`max_norm`"]);
    let dynamic = LossScale::dynamic(4.0);
    for (scale, phrase) in [
        (LossScale::fixed(0.0), "loss scale is 0"),
        (LossScale::dynamic(f64::NAN), "loss scale is NaN"),
        (dynamic.bounds(8.0..=16.0), "`bounds`"),
        (dynamic.bounds(8.0..=4.0), "`bounds`"),
        (dynamic.bounds(0.0..=16.0), "`bounds`"),
        (dynamic.growth(0.5, 10), "`growth`"),
        (dynamic.growth(2.0, 0), "`growth`"),
        (dynamic.backoff(2.0), "`backoff`"),
    ] {
        assert_refused(sgd().loss_scale(scale).step([]), &[phrase]);
    }
}

#[test]
fn a_step_that_fails_halfway_is_not_built_upon() {
    #[kernel]
    fn wide(w: &mut f32, g: f32, lr: f32, _: Context) {
        *w -= (lr as f64 * g as f64) as f32;
    }

    #[derive(Clone)]
    struct Wide;

    impl Rule for Wide {
        const NAME: &str = "Wide";
        const UPDATE: Update<f32> = fuse!(wide(; f32));
        type Settings = f32;

        fn settings(&self) -> Result<f32> {
            Ok(0.5)
        }
    }

    each_real_device(|device| {
        let mut optimizer = Optimizer::new(Wide);
        let first = step(device, &mut optimizer, [1.0, 2.0]);
        if is_wgpu(device) {
            assert_eq!(first.unwrap_err().kind(), ErrorKind::Unsupported);
            assert_refused(optimizer.step([]), &["part of the way"]);
            assert_refused(
                optimizer.save(tempfile::tempdir().unwrap().path().join("a")),
                &["part of the way"],
            );
        } else {
            assert_eq!(first?.1, [-0.5, -1.0]);
        }
        Ok(())
    });
}

#[test]
fn a_callers_own_loss_scale_is_followed_for_one_step() {
    each_real_device(|device| {
        let (mut w, dw) = (device.zeros::<f32>(2)?, device.upload(&[24.0_f32, 32.0])?);
        let numbers = device.upload(&[0.0_f32, 1.0, 8.0])?;
        let [clean, spoilt, scale] = [0, 1, 2].map(|at| numbers.slice(at..=at).unwrap());
        for (limit, length) in [(None, 1.0), (Some(2.5), 0.5)] {
            let mut optimizer = limit.into_iter().fold(sgd(), |it, limit: f64| it.clip_norm(limit));
            w.write(&[0.0; 2])?;
            for (found_inf, skipped) in [(&spoilt, Some(SkipReason::NonFinite)), (&clean, None)] {
                optimizer.unscale_next_step(Some(scale.clone()), found_inf.clone())?;
                assert_eq!(
                    optimizer.step([Param::new("w", &mut w, &dw)])?.report()?.skipped,
                    skipped
                );
            }
            assert_close(w.to_vec()?[1], -4.0 * length, 1e-6);

            optimizer.unscale_next_step(None, spoilt.clone())?;
            assert_refused(optimizer.step([Param::new("w", &mut w, &numbers)]), &["3 gradients"]);
            let report = optimizer.step([Param::new("w", &mut w, &dw)])?.report()?;
            assert_eq!((report.skipped, report.loss_scale), (None, 1.0));
            assert_refused(optimizer.unscale_next_step(None, numbers.view()), &["one element"]);
        }
        let mut scaled = Optimizer::new(Sgd::default()).loss_scale(LossScale::fixed(2.0));
        assert_refused(scaled.unscale_next_step(None, clean), &["of its own"]);
        Ok(())
    });
}
