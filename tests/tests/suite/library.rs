//! The functions in `math` and `random`, against libm and published values.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use kernwise::{Index, f16};
use kernwise_kernels::math::{cast, erf, gelu, gelu_tanh, relu, sigmoid, silu, softplus};
use kernwise_kernels::random::{Key, normal, philox, uniform};
use kernwise_tests::{assert_same, each_device, is_wgpu};

/// Checks that the error is within `$ulps` epsilons of the true value, in both precisions, and
/// that −∞, ∞ and NaN give the limits and NaN.
macro_rules! function {
    ($test:ident, $kernel:ident, |$x:ident| $truth:expr, within $ulps:expr, limits $limits:expr) => {
        #[test]
        fn $test() {
            let sweep = (-1200..=1200).map(|step| step as f32 / 100.0);
            let points: Vec<_> = sweep.chain([1e-20, -1e-6, 80.0, -80.0, 1e30, -1e30]).collect();
            let assert_near = |found: Vec<f64>, epsilon: f64, floor: f64| {
                for (found, $x) in found.into_iter().zip(points.iter().copied().map(f64::from)) {
                    let (truth, ulps): (f64, f64) = ($truth, $ulps);
                    assert!(
                        (found - truth).abs() <= ulps * epsilon * truth.abs() + floor,
                        "{}: {found:e}, not {truth:e}",
                        $x
                    );
                }
            };
            each_device(|device| {
                let single = $kernel::map::<f32, f32>(&device.upload(&points)?)?.to_vec()?;
                assert_near(
                    single.into_iter().map(f64::from).collect(),
                    f32::EPSILON.into(),
                    1e-36,
                );
                let ends = device.upload(&[f32::NEG_INFINITY, f32::INFINITY, f32::NAN])?;
                let ends = $kernel::map::<f32, f32>(&ends)?.to_vec()?;
                assert!(ends[..2] == $limits && ends[2].is_nan(), "{ends:?}");
                if !is_wgpu(device) {
                    let double = device
                        .upload(&points.iter().copied().map(f64::from).collect::<Vec<_>>())?;
                    assert_near($kernel::map::<f64, f64>(&double)?.to_vec()?, f64::EPSILON, 1e-300);
                }
                Ok(())
            });
        }
    };
}

const INF: f32 = f32::INFINITY;

function!(erf_is_accurate, erf, |x| libm::erf(x), within 4.0, limits [-1.0, 1.0]);
function!(relu_is_exact, relu, |x| x.max(0.0), within 0.0, limits [0.0, INF]);
function!(sigmoid_is_accurate, sigmoid, |x| 1.0 / (1.0 + (-x).exp()), within 4.0 + x.clamp(-1e3, 0.0).abs(), limits [0.0, 1.0]);
function!(silu_is_accurate, silu, |x| x / (1.0 + (-x).exp()), within 4.0 + x.clamp(-1e3, 0.0).abs(), limits [0.0, INF]);
function!(softplus_is_accurate, softplus, |x| if x > 40.0 { x } else { x.exp().ln_1p() },
    within 4.0 + x.clamp(-1e3, 0.0).abs(), limits [0.0, INF]);
function!(gelu_is_accurate, gelu, |x| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2),
    within 8.0 + 2.0 * x.clamp(-40.0, 0.0).powi(2), limits [0.0, INF]);
function!(gelu_tanh_is_accurate, gelu_tanh, |x| x / (1.0 + (-(8.0 / PI).sqrt() * (x + 0.044715 * x * x * x)).exp()),
    within 8.0 + x.clamp(-40.0, 0.0).abs().powi(3), limits [0.0, INF]);

#[test]
fn gelu_tanh_is_the_usual_approximation() {
    for x in [-2.0_f64, -0.5, 0.3, 1.0, 4.0] {
        let usual = 0.5 * x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh());
        assert!((gelu_tanh(x) - usual).abs() < 1e-15);
    }
}

#[test]
fn cast_converts_storage() {
    each_device(|device| {
        let mut narrow = device.zeros::<f16>(2)?;
        cast::map_into(&mut narrow, &device.upload(&[0.1_f32, 7e4])?)?;
        assert_eq!(narrow.to_vec()?, [f16::from_f32(0.1), f16::INFINITY]);
        Ok(())
    });
}

/// The known answers for Philox 4×32-10 that come with Random123.
#[test]
fn philox_gives_its_published_values() {
    let counters = [[0; 4], [u32::MAX; 4], [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344]];
    let keys = [[0; 2], [u32::MAX; 2], [0xa409_3822, 0x299f_31d0]];
    let published = [
        [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8],
        [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd],
        [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1],
    ];
    each_device(|device| {
        let mut out = device.per_tensor(&[[0; 4]; 3])?;
        philox::map_into(&mut out, &device.per_tensor(&counters)?, &device.per_tensor(&keys)?)?;
        assert_eq!(out.to_vec()?, published);
        Ok(())
    });
    let key = Key::new(0x299f_31d0_a409_3822, 0x0370_7344_1319_8a2e);
    assert_eq!(uniform(key, 0x85a3_08d3_243f_6a88), 0xd1_6cfe as f32 / 16_777_216.0);
}

/// The Kolmogorov–Smirnov distance of `draws` from a distribution, scaled by √n.
fn distance(mut draws: Vec<f32>, distribution: impl Fn(f64) -> f64) -> f64 {
    draws.sort_by(f32::total_cmp);
    let count = draws.len() as f64;
    let gaps =
        (0..).zip(draws).map(|(rank, x)| (distribution(x.into()) - f64::from(rank) / count).abs());
    gaps.fold(0.0, f64::max) * count.sqrt()
}

#[test]
fn draws_have_their_distributions_and_are_the_same_everywhere() {
    const LEN: usize = 20_000;
    let keys = [Key::new(7, 0), Key::new(7, 1)];
    each_device(|device| {
        let mut list = [device.zeros::<f32>(LEN)?, device.zeros(LEN)?];
        uniform::map_into(&mut list, &device.per_tensor(&keys)?, Index)?;
        assert_same(
            &list[1].to_vec()?,
            &(0..LEN).map(|at| uniform(keys[1], at)).collect::<Vec<_>>(),
        );
        assert_ne!(list[0].to_vec()?, list[1].to_vec()?);
        // Chance exceeds 1.63 once in a hundred seeds.
        assert!(distance(list[0].to_vec()?, |x| x) < 1.63);
        normal::map_into(&mut list[0], keys[0], Index)?;
        assert!(distance(list[0].to_vec()?, |x| 0.5 * libm::erfc(-x * FRAC_1_SQRT_2)) < 1.63);
        Ok(())
    });
}
