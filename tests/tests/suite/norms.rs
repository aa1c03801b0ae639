//! Norms, scaling and clipping, against their formulas in f64.

use kernwise::{Buffer, ErrorKind, Result, bf16, f16};
use kernwise_kernels::{
    Norm, clamp, clip_grad_norm, clip_grad_value, grad_norm, reduce_sum_sq, scale, tensor_norms,
};
use kernwise_tests::noise;
use kernwise_tests::{assert_close, assert_refused, assert_same, each_device, is_wgpu};

const NORMS: [(Norm, f64); 7] = [
    (Norm::L1, 1.0),
    (Norm::L2, 2.0),
    (Norm::Inf, f64::INFINITY),
    (Norm::P(f64::INFINITY), f64::INFINITY),
    (Norm::P(3.0), 3.0),
    (Norm::P(0.5), 0.5),
    (Norm::P(500.0), 500.0),
];

fn exact_norm(values: &[f32], p: f64) -> f64 {
    let sizes = values.iter().map(|&x| f64::from(x).abs());
    let peak = sizes.clone().fold(0.0, f64::max);
    if p.is_infinite() || peak == 0.0 {
        return peak;
    }
    peak * sizes.map(|size| (size / peak).powf(p)).sum::<f64>().powf(1.0 / p)
}

#[test]
fn every_norm_of_a_list_and_of_each_tensor() {
    each_device(|device| {
        for size in [1e-30, 1.0, 1e28] {
            let hosts =
                [9000, 0, 3, 1].map(|len| Vec::from_iter(noise(len, 4).iter().map(|x| x * size)));
            let hosts = [&hosts[..], &[vec![0.0; 5]]].concat();
            let mut grads = hosts.iter().map(|it| device.upload(it)).collect::<Result<Vec<_>>>()?;
            for (norm, p) in NORMS {
                let tolerance = if is_wgpu(device) && p < 1.0 { 2e-5 } else { 1e-6 };
                let total = clip_grad_norm(&mut grads, f32::INFINITY, norm)?.read()?;
                assert_close(total, exact_norm(&hosts.concat(), p), tolerance);
                for (found, host) in tensor_norms(&grads, norm)?.to_vec()?.into_iter().zip(&hosts) {
                    assert_close(found, exact_norm(host, p), tolerance);
                }
            }
        }
        let huge = [2e38, -1e38];
        for p in [3.0, 1e30] {
            assert_close(
                grad_norm(&device.upload(&huge)?, Norm::P(p))?.read()?,
                exact_norm(&huge, p),
                1e-6,
            );
        }
        Ok(())
    });
}

#[test]
fn millions_of_equal_values_keep_adding_up() {
    each_device(|device| {
        let grads = device.upload(&vec![f16::from_f32(0.1); 5_000_000])?;
        for (norm, p) in [NORMS[0], NORMS[1], NORMS[4]] {
            let exact = f16::from_f32(0.1).to_f64() * 5e6_f64.powf(1.0 / p);
            assert_close(grad_norm(&grads, norm)?.read()?, exact, 1e-6);
        }
        Ok(())
    });
}

#[test]
fn a_list_is_clipped_together_and_its_old_norm_returned() {
    each_device(|device| {
        for (max_norm, factor) in
            [(1.0, 0.2), (2.5, 0.5), (6.0, 1.0), (0.0, 0.0), (f32::INFINITY, 1.0)]
        {
            let mut grads =
                vec![device.upload(&[3.0_f32])?, device.zeros(0)?, device.upload(&[4.0])?];
            assert_close(clip_grad_norm(&mut grads, max_norm, Norm::L2)?.read()?, 5.0, 2e-7);
            assert_close(grads[0].to_vec()?[0], 3.0 * factor, 1e-6);
            assert_close(grads[2].to_vec()?[0], 4.0 * factor, 1e-6);
        }
        Ok(())
    });
}

#[test]
fn sixteen_bit_gradients_are_squared_in_f32() {
    each_device(|device| {
        let (mut a, mut b) =
            (device.upload(&[f16::from_f32(300.0)])?, device.upload(&[bf16::ZERO])?);
        assert_close(
            clip_grad_norm([a.view_mut(), b.view_mut()], 1.0, Norm::L2)?.read()?,
            300.0,
            2e-7,
        );
        assert_eq!(a.to_vec()?, [f16::ONE]);
        Ok(())
    });
}

#[test]
fn norms_neither_overflow_nor_underflow() {
    let scales = [1e-34, 1e-25, 1e-15, 1.0, 2e12, 1e25, 1e36_f32];
    each_device(|device| {
        for (first, second) in scales.into_iter().flat_map(|a| scales.map(|b| (a, b))) {
            let mut host = noise(600, 5);
            host.iter_mut().zip([first, second].iter().cycle()).for_each(|(x, scale)| *x *= scale);
            let exact = host.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
            assert_close(grad_norm(&device.upload(&host)?, Norm::L2)?.read()?, exact, 5e-7);
        }
        Ok(())
    });
}

#[test]
fn what_is_not_finite_shows_in_the_norm() {
    each_device(|device| {
        let (nan, inf) = (f32::NAN, f32::INFINITY);
        let cases = [([1.0, nan], nan), ([1e30, nan], nan), ([-inf, 1.0], inf), ([inf, nan], nan)];
        for ((host, expected), (norm, _)) in cases.into_iter().flat_map(|it| NORMS.map(|n| (it, n)))
        {
            assert_same(&[grad_norm(&device.upload(&host)?, norm)?.read()?], &[expected]);
            assert_same(&tensor_norms(&device.upload(&host)?, norm)?.to_vec()?, &[expected]);
        }
        assert_eq!(grad_norm(&device.upload(&[3e38_f32; 2])?, Norm::L2)?.read()?, inf);
        Ok(())
    });
}

#[test]
fn no_tensors_have_norm_zero() -> Result<()> {
    let mut none = Vec::<Buffer<f32>>::new();
    for (norm, _) in NORMS {
        assert_eq!(clip_grad_norm(&mut none, 1.0, norm)?.read()?, 0.0);
        assert!(tensor_norms(&none, norm)?.is_empty());
    }
    assert_eq!(reduce_sum_sq(&none)?.read()?, 0.0);
    Ok(())
}

#[test]
fn scale_clamp_and_sum_of_squares() {
    each_device(|device| {
        let mut y = device.upload(&[-3.0_f32, 0.5, 1.0])?;
        let total = reduce_sum_sq(&y)?;
        assert_eq!(total.read()?, 10.25);
        scale(&mut y, &total)?;
        scale(y.slice_mut(1..)?, 0.5)?;
        assert_eq!(y.to_vec()?, [-30.75, 2.5625, 5.125]);

        let mut y = device.upload(&[-3.0, 0.5, f32::NAN, f32::INFINITY])?;
        clamp(&mut y, -2.0, 1.5)?;
        assert_same(&y.to_vec()?, &[-2.0, 0.5, f32::NAN, 1.5]);
        clip_grad_value(&mut y, 1.0)?;
        assert_same(&y.to_vec()?, &[-1.0, 0.5, f32::NAN, 1.0]);
        Ok(())
    });
}

#[test]
fn meaningless_limits_change_nothing() {
    each_device(|device| {
        let mut y = device.upload(&[3.0_f32])?;
        for limit in [-1.0, f32::NAN] {
            assert_refused(
                clip_grad_norm(&mut y, limit, Norm::L2),
                &["`max_norm`", &limit.to_string()],
            );
            assert_refused(clip_grad_norm(&mut y, 1.0, Norm::P(limit.into())), &["above 0"]);
            assert_refused(clip_grad_value(&mut y, limit), &["`limit`", &limit.to_string()]);
            assert_refused(clamp(&mut y, 1.0, limit), &["min <= max"]);
        }
        assert_eq!(y.to_vec()?, [3.0]);
        Ok(())
    });
}

#[test]
fn f64_buffers_give_f64_results() {
    each_device(|device| {
        if is_wgpu(device) {
            let refused = grad_norm(&device.upload(&[1.0_f64])?, Norm::L2);
            assert_eq!(refused.unwrap_err().kind(), ErrorKind::Unsupported);
            return Ok(());
        }
        // 3 and 4 times these fall within each range of sizes, and on both sides of each border.
        for size in [1e-310, 1e-200, 2_f64.powi(-482), 1.0, 0.3 * 2_f64.powi(480), 1e300] {
            let norm = grad_norm(&device.upload(&[3.0 * size, -4.0 * size])?, Norm::L2)?.read()?;
            assert!((norm / (5.0 * size) - 1.0).abs() < 1e-13, "{norm:e} for {size:e}");
            let cubes = device.upload(&[3.0, -4.0, 5.0].map(|x| x * size))?;
            let norm = tensor_norms(&cubes, Norm::P(3.0))?.to_vec()?[0];
            assert!((norm / (6.0 * size) - 1.0).abs() < 1e-13, "{norm:e} for {size:e}");
        }
        let mut y = device.upload(&[3.0_f64, -4.0])?;
        assert_eq!(reduce_sum_sq(&y)?.read()?, 25.0);
        clip_grad_norm(&mut y, 1.0, Norm::L2)?;
        scale(&mut y, 0.1)?;
        clip_grad_value(&mut y, 0.07)?;
        assert_eq!(y.to_vec()?, [3.0 * (1.0 / (5.0 + 1e-6)) * 0.1, -0.07]);
        Ok(())
    });
}
