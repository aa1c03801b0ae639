//! Training with 16-bit weights, in both modes.

use kernwise::{Device, Holds, Result, bf16, f16};
use kernwise_kernels::optim::{AdamW, Lamb, Optimizer, Param, Rule, Sgd};
use kernwise_tests::{assert_close, assert_refused, assert_same, each_device, noise};
use safetensors::SafeTensors;

use crate::model::Model;

fn mean(values: impl ExactSizeIterator<Item = f32>) -> f32 {
    let len = values.len();
    (values.map(f64::from).sum::<f64>() / len as f64) as f32
}

fn train<S: Holds<f32> + Into<f32>>(
    device: &Device,
    mut optimizer: Optimizer<impl Rule>,
    start: &[S],
    steps: u64,
    grads: impl Fn(u64) -> Vec<f32>,
) -> Result<Vec<f32>> {
    let mut w = device.upload(start)?;
    for step in 0..steps {
        optimizer.step([Param::new("w", &mut w, &device.upload(&grads(step))?)])?;
    }
    Ok(w.to_vec()?.into_iter().map(Into::into).collect())
}

#[test]
fn weights_follow_the_path_of_f32() {
    fn check<S: Holds<f32> + Into<f32>>(rule: impl Rule, narrow: fn(f32) -> S, last_bit: f32) {
        let start: Vec<_> = noise(2001, 1).into_iter().map(narrow).collect();
        let wide: Vec<f32> = start.iter().map(|&w| w.into()).collect();
        each_device(|device| {
            let (new, grads) = (|| Optimizer::new(rule.clone()), |step| noise(2001, step % 3));
            let exact = train(device, new(), &wide, 40, grads)?;
            for (found, exact) in train(device, new(), &start, 40, grads)?.into_iter().zip(exact) {
                let nearest: f32 = narrow(exact).into();
                let slack = 1e-3 * last_bit * exact.abs().max(1e-2);
                assert!(
                    (found - exact).abs() <= (nearest - exact).abs() + slack,
                    "{found} {exact}"
                );
            }
            Ok(())
        });
    }
    let adamw = AdamW { lr: 2e-4, ..AdamW::default() };
    check(adamw, bf16::from_f32, bf16::EPSILON.into());
    check(adamw, f16::from_f32, f16::EPSILON.into());
    check(Lamb::default(), bf16::from_f32, bf16::EPSILON.into());
}

#[test]
fn updates_below_the_last_bit_add_up() {
    each_device(|device| {
        let sgd = |lr| Optimizer::new(Sgd { lr, ..Sgd::default() });
        let ones = |_| vec![1.0; 4096];
        assert_eq!(train(device, sgd(1e-5), &[bf16::ONE; 4096], 800, ones)?[0], 0.992_187_5);
        // These end on the fourth subnormal.
        assert_eq!(train(device, sgd(1e-9), &[f16::ZERO; 4096], 240, ones)?[0], -2_f32.powi(-22));

        let brain = train(device, sgd(1e-5).compact(1), &[bf16::ONE; 4096], 500, ones)?;
        assert_close(1.0 - mean(brain.into_iter()), 5e-3, 0.05);
        let half = train(device, sgd(1e-9).compact(1), &[f16::ZERO; 4096], 240, ones)?;
        assert_close(mean(half.into_iter()), -2.4e-7, 0.05);
        Ok(())
    });
}

#[test]
fn a_second_moment_decays_in_both_modes() {
    each_device(|device| {
        let new = || Optimizer::new(AdamW { lr: 0.0, ..AdamW::default() });
        for (mut optimizer, bytes) in [(new(), 2 + 4 + 4), (new().compact(9), 2 + 2)] {
            let mut w = device.zeros::<bf16>(2000)?;
            let mut g = device.upload(&[1000_f32.sqrt(); 2000])?;
            for _ in 0..1001 {
                optimizer.step([Param::zeroing("w", &mut w, &mut g)])?;
            }
            let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
            optimizer.save(&path)?;
            let file = std::fs::read(path).unwrap();
            let file = SafeTensors::deserialize(&file).unwrap();
            let held = file.iter().filter(|(_, tensor)| tensor.shape() == [2000]);
            assert_eq!(held.map(|(_, tensor)| tensor.data().len()).sum::<usize>(), 2000 * bytes);

            let v = file.tensor("w.exp_avg_sq").unwrap().data();
            let v: Vec<f32> = match v.len() / 2000 {
                2 => {
                    bytemuck::pod_collect_to_vec::<_, bf16>(v).into_iter().map(f32::from).collect()
                }
                _ => bytemuck::pod_collect_to_vec(v),
            };
            assert_close(mean(v.into_iter()), 0.999_f64.powi(1000), 0.005);
        }
        Ok(())
    });
}

#[test]
fn stochastic_rounding_depends_on_the_seed_and_the_name() {
    each_device(|device| {
        let train = |seed, name| {
            let mut model = Model::new(device, 100)?;
            model.names[2] = name;
            model.train(&mut Optimizer::new(AdamW::default()).compact(seed), 0..5)
        };
        let first = train(1, "a")?;
        assert_same(&train(1, "a")?, &first);
        assert_ne!(train(2, "a")?[200..], first[200..]);
        let renamed = train(1, "b")?;
        assert!(renamed[..200] == first[..200] && renamed[200..] != first[200..]);
        Ok(())
    });
}

#[test]
fn the_callers_edits_to_the_weights_hold() {
    each_device(|device| {
        let (mut w, g) = (device.upload(&[bf16::ONE; 4])?, device.upload(&noise(4, 1))?);
        let mut optimizer = Optimizer::new(Sgd::default());
        optimizer.step([Param::new("w", &mut w, &g)])?;
        optimizer.rule_mut().lr = 0.0;
        let edited = [0.0, 5.0, -1e-3, 0.0].map(bf16::from_f32);
        w.write(&edited)?;
        optimizer.step([Param::new("w", &mut w, &g)])?;
        assert_eq!(w.to_vec()?, edited);

        // A low part of bf16's would span several of f16's steps.
        let mut w = device.upload(&[f16::ONE; 4])?;
        optimizer.step([Param::new("w", &mut w, &g)])?;
        assert_eq!(w.to_vec()?, [f16::ONE; 4]);
        assert_refused(optimizer.compact(0).step([]), &["before the first step"]);
        Ok(())
    });
}

#[test]
fn zeroed_weights_have_a_trust_ratio_of_one() {
    each_device(|device| {
        let (mut w, g) = (device.upload(&[f16::ONE; 4])?, device.upload(&[-1.0_f32; 4])?);
        let mut optimizer = Optimizer::new(Lamb { lr: 1e-4, ..Lamb::default() });
        optimizer.step([Param::new("w", &mut w, &g)])?;
        w.write(&[f16::ZERO; 4])?;
        optimizer.step([Param::new("w", &mut w, &g)])?;
        assert_close(w.to_vec()?[0].into(), 1e-4, 2e-3);
        Ok(())
    });
}
