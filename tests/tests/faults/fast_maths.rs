//! An adapter whose compiler assumes that no value is a NaN or an infinity.

use kernwise::__private::testing::wgpu_with_fast_maths;
use kernwise::ErrorKind;
use kernwise_kernels::optim::{LossScale, Optimizer, Param, Sgd};
use kernwise_tests::{assert_fails, each_device};

#[test]
fn a_guard_that_could_not_see_them_is_refused() {
    each_device(|device| {
        assert_eq!(device.propagates_non_finite(), Ok(true));
        if device.name() != "wgpu:0" {
            return Ok(());
        }
        let device = wgpu_with_fast_maths()?;
        let (mut w, g) = (device.upload(&[3.0_f32])?, device.upload(&[1.0_f32])?);
        let sgd = || Optimizer::new(Sgd { lr: 1.0, ..Sgd::default() });
        for mut guarded in [
            sgd().skip_non_finite(),
            sgd().error_if_non_finite(),
            sgd().loss_scale(LossScale::dynamic(8.0)),
        ] {
            let step = guarded.step([Param::new("w", &mut w, &g)]);
            assert_fails(step, ErrorKind::Unsupported, &["lose NaNs", "use another device"]);
        }
        sgd().clip_norm(10.0).step([Param::new("w", &mut w, &g)])?;
        assert_eq!(w.to_vec()?, [2.0]);
        Ok(())
    });
}
