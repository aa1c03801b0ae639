//! The drop-in layers, against candle's slow forms, which have gradients.

use candle_core::{D, DType, Device, Result, Tensor};
use candle_nn::{loss, ops as slow, rotary_emb};
use kernwise_kernels::candle::ops;

use crate::operations::{assert_alike, var};
use crate::{assert_refused, each_device, values};

/// Runs `test` with each type, and its tolerance against candle in f32.
fn each_type(test: impl Fn(&Device, DType, f32) -> Result<()>) {
    let types = [(DType::F32, 2e-5), (DType::F64, 2e-5), (DType::BF16, 3e-2)];
    each_device(|device| {
        types.iter().try_for_each(|&(dtype, tolerance)| test(device, dtype, tolerance))
    });
}

fn wide(tensor: &Tensor) -> Tensor {
    tensor.to_dtype(DType::F32).unwrap()
}

#[test]
fn norms_take_any_strides() {
    each_type(|device, dtype, tolerance| {
        let [all, w, b] =
            [&[2, 40, 7][..], &[40], &[1, 40]].map(|shape| var(shape, dtype, device).unwrap());
        let (x, bias) = (all.narrow(2, 1, 5)?.t()?, b.get(0)?);
        let expected = slow::rms_norm_slow(&wide(&x), &wide(&w), 1e-5)?;
        assert_alike(&ops::rms_norm(&x, &w, 1e-5)?, &expected, &[&all, &w], tolerance)?;
        let expected = slow::layer_norm_slow(&wide(&x), &wide(&w), &wide(&bias), 1e-5)?;
        assert_alike(
            &ops::layer_norm(&x, &w, &bias, 1e-5)?,
            &expected,
            &[&all, &w, &b],
            tolerance,
        )?;

        let (y, sum) = ops::add_rms_norm(&x, &bias, &w, 1e-5)?;
        let exact = wide(&x).broadcast_add(&wide(&bias))?;
        let expected = (slow::rms_norm_slow(&exact, &wide(&w), 1e-5)? - exact)?;
        assert_alike(&(y - sum)?, &expected, &[&all, &w, &b], 3.0 * tolerance)?;
        assert_refused(ops::rms_norm(&x.narrow(2, 0, 39)?, &w, 1e-5), "`weight` 40");
        Ok(())
    });
}

#[test]
fn softmaxes_take_any_axis_and_masks() {
    each_type(|device, dtype, tolerance| {
        let (x, check) =
            (var(&[3, 4, 6], dtype, device)?, |ours: Result<Tensor>, theirs: Result<Tensor>, x| {
                assert_alike(&ours?, &theirs?, &[x], tolerance)
            });
        check(ops::softmax_last_dim(&x), slow::softmax(&wide(&x), 2), &x)?;
        check(ops::softmax(&x, 0), slow::softmax(&wide(&x), 0), &x)?;
        check(ops::log_softmax(&x, D::Minus2), slow::log_softmax(&wide(&x), 1), &x)?;

        let mask = Tensor::tril2(6, DType::F32, device)?.log()?.narrow(0, 2, 4)?;
        let expected = slow::softmax(&(wide(&x) * 0.3)?.broadcast_add(&mask)?, 2)?;
        check(ops::masked_softmax(&x, &mask.to_dtype(dtype)?, 0.3), Ok(expected.clone()), &x)?;
        check(ops::causal_softmax(&x, 0.3), Ok(expected), &x)?;
        assert_refused(ops::causal_softmax(&x.t()?, 1.0), "6 queries but 4 keys");
        assert_eq!(
            ops::argmax_last_dim(&x.t()?)?.to_vec2::<u32>()?,
            x.argmax(1)?.to_vec2::<u32>()?
        );
        Ok(())
    });
}

#[test]
fn rope_takes_each_layout() {
    each_type(|device, dtype, tolerance| {
        let (x, angles) =
            (var(&[2, 5, 3, 8], dtype, device)?, var(&[7, 4], dtype, device)?.detach());
        let (heads, cos, sin) = (x.transpose(1, 2)?, angles.cos()?, angles.sin()?);
        let expected = rotary_emb::rope_slow(&wide(&heads), &wide(&cos), &wide(&sin))?;
        assert_alike(&ops::rope(&heads, &cos, &sin)?, &expected, &[&x], tolerance)?;
        let [each_cos, each_sin] = [&cos, &sin].map(|it| Tensor::stack(&[it, it], 0).unwrap());
        assert_alike(
            &ops::rope_thd(&x, &each_cos, &each_sin)?,
            &expected.transpose(1, 2)?,
            &[&x],
            tolerance,
        )?;
        let expected =
            rotary_emb::rope_i_slow(&wide(&heads).contiguous()?, &wide(&cos), &wide(&sin))?;
        assert_alike(&ops::rope_i(&heads, &cos, &sin)?, &expected, &[&x], tolerance)?;
        assert_refused(ops::rope(&heads, &cos.narrow(0, 0, 4)?, &sin), "each of the 5 positions");
        assert_refused(ops::rope(&heads, &cos.narrow(1, 0, 3)?, &sin), "`cos` 3");
        Ok(())
    });
}

#[test]
fn cross_entropy_is_a_wide_mean_over_the_labels_that_count() {
    each_type(|device, dtype, tolerance| {
        let (x, labels) = (var(&[4, 50], dtype, device)?, Tensor::new(&[3_u32, 49, 0, 7], device)?);
        let found = ops::cross_entropy(&x, &labels)?;
        assert_eq!(found.dtype(), if dtype == DType::F64 { dtype } else { DType::F32 });
        assert_alike(&found, &loss::cross_entropy(&wide(&x), &labels)?, &[&x], tolerance)?;

        let with = |labels: [i64; 4], smoothing| {
            let options =
                ops::CrossEntropy::default().ignore_index(-100).label_smoothing(smoothing);
            options.loss(&x, &Tensor::new(&labels, device)?)
        };
        let kept = wide(&x).narrow(0, 0, 2)?;
        let spread = slow::log_softmax(&kept, 1)?.mean_all()?;
        let expected =
            ((loss::cross_entropy(&kept, &labels.narrow(0, 0, 2)?)? * 0.9)? - (spread * 0.1)?)?;
        assert_alike(&with([3, 49, -100, -100], 0.1)?, &expected, &[&x], tolerance)?;

        let of_none = with([-100; 4], 0.1)?;
        assert!(values(&of_none)?[0].is_nan());
        assert_eq!(values(of_none.backward()?.get(&x).unwrap())?, [0.0; 200]);
        for wrong in [50, -1, (1 << 32) + 3, u32::MAX.into()] {
            assert!(values(&with([3, wrong, 0, 7], 0.0)?)?[0].is_nan());
        }
        assert_refused(ops::cross_entropy(&x, &labels.narrow(0, 0, 1)?), "an integer for each row");
        assert_refused(
            ops::cross_entropy(&x.narrow(0, 0, 0)?, &labels.narrow(0, 0, 0)?),
            "with rows",
        );
        assert_refused(with([0; 4], 1.5), "smoothing 1.5");
        Ok(())
    });
}

#[test]
fn gated_units_and_dropout() {
    each_type(|device, dtype, tolerance| {
        let x = var(&[100, 20], dtype, device)?;
        let halves = wide(&x).chunk(2, 1)?;
        assert_alike(&ops::swiglu(&x)?, &slow::swiglu(&wide(&x))?, &[&x], tolerance)?;
        assert_alike(&ops::geglu(&x)?, &(halves[0].gelu_erf()? * &halves[1])?, &[&x], tolerance)?;
        assert_refused(ops::swiglu(&x.narrow(1, 0, 3)?), "even");

        let (once, again) = (ops::dropout(&x.t()?, 0.5)?, ops::dropout(&x.t()?, 0.5)?);
        let kept = wide(&once.ne(0.0)?);
        assert_alike(&once, &((wide(&x).t()? * &kept)? * 2.0)?, &[&x], tolerance)?;
        assert!((0.4..0.6).contains(&values(&kept.mean_all()?)?[0]));
        assert_ne!(values(&once)?, values(&again)?);
        // candle can seed only a GPU's generator.
        if device.is_cuda() {
            let seeded = || device.set_seed(7).and_then(|()| values(&ops::dropout(&x, 0.5)?));
            assert_eq!(seeded()?, seeded()?);
        }
        assert_refused(ops::dropout(&x, 1.0), "below 1");
        Ok(())
    });
}
