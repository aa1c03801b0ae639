//! What a training loop needs around its optimizer.

use std::collections::HashMap;
use std::sync::{Barrier, Mutex};

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Result, Tensor, Var};
use candle_nn::{Init, VarMap};
use kernwise::Buffer;
use kernwise_kernels::candle::{Fused, accumulate, keep_freed_memory, update_average};
use kernwise_kernels::collective::Collective;
use kernwise_kernels::optim::{Muon, Optimizer, Schedule, ScheduleFreeAdamW, SkipReason};

use crate::{assert_refused, each_device, sgd, values};

#[test]
fn schedules_have_the_rates_of_transformers() {
    let rates = |schedule: Schedule| [0, 1, 4, 7, 16, 99].map(|step| schedule.warm_up(4).at(step));
    assert_eq!(rates(Schedule::constant(2.0)), [0.0, 0.5, 2.0, 2.0, 2.0, 2.0]);
    assert_eq!(rates(Schedule::linear(2.0, 16)), [0.0, 0.5, 2.0, 1.5, 0.0, 0.0]);
    let cosine = rates(Schedule::cosine(2.0, 16).floor(1.0));
    assert_eq!(cosine.map(|it| it as f32), [0.0, 0.5, 2.0, 1.853_553_4, 1.0, 1.0]);
}

#[test]
fn muon_multiplies_in_candle_beside_a_schedule_free_rule() {
    // What five Newton–Schulz steps make of a singular value.
    let orthogonalized =
        |x: f32| (0..5).fold(x, |x, _| 3.4445 * x - 4.775 * x.powi(3) + 2.0315 * x.powi(5));
    each_device(|device| {
        let wide = Tensor::new(&[[0.0_f32, 0.8, 0.0], [0.0, 0.0, -0.6]], device)?;
        let slopes = [wide.clone(), wide.t()?.contiguous()?, Tensor::ones(1, DType::F32, device)?];
        let vars =
            slopes.clone().map(|slope| Var::zeros(slope.shape(), DType::F32, device).unwrap());
        let config = Optimizer::new(ScheduleFreeAdamW { lr: 1.0, ..Default::default() })
            .group_with(
                |name| name != "bias",
                |_| Muon { lr: 0.5, weight_decay: 0.0, ..Muon::default() },
            );
        let mut fused = Fused::from_named(
            ["wide", "tall", "bias"].map(String::from).into_iter().zip(vars.clone()),
            config,
        )?;
        let terms = vars.iter().zip(&slopes).map(|(var, slope)| var.mul(slope)?.sum_all());
        let grads = Tensor::stack(&terms.collect::<Result<Vec<_>>>()?, 0)?.sum_all()?.backward()?;
        (0..2).try_for_each(|_| fused.apply(&grads).map(drop))?;

        let (found, [a, b]) =
            (fused.evaluation_weights()?, [0.8, -0.6].map(|it| -orthogonalized(it)));
        let tall = [0.0, 0.0, a, 0.0, 0.0, b].map(|it| it * 1.5_f32.sqrt());
        let tolerance = if device.is_cpu() { 1e-4 } else { 0.15 };
        for (name, expected) in
            [("wide", &[0.0, a, 0.0, 0.0, 0.0, b][..]), ("tall", &tall), ("bias", &[-1.5])]
        {
            let found = values(&found[name])?;
            assert!(
                found.iter().zip(expected).all(|(x, y)| (x - y).abs() <= tolerance * y.abs()),
                "{name} is {found:?}"
            );
        }
        Ok(())
    });
}

#[test]
fn small_gradients_add_up_in_f32() {
    each_device(|device| {
        keep_freed_memory(device)?;
        let [x, idle] = [(); 2].map(|()| Var::zeros(2, DType::BF16, device).unwrap());
        let (vars, mut sums) = ([x.clone(), idle.clone(), x.clone()], GradStore::default());
        for slope in [512.0, 1.0, 1.0, -512.0] {
            accumulate(&mut sums, &x.affine(slope, 0.0)?.backward()?, &vars)?;
        }
        assert!(sums.get(&idle).is_none());
        Fused::from_named([("x".into(), x.clone())], sgd())?.apply(&sums)?;
        assert_eq!(values(&x)?, [-2.0; 2]);
        Ok(())
    });
}

#[test]
fn an_average_follows_the_weights_in_f32() {
    each_device(|device| {
        for dtype in [DType::BF16, DType::F32] {
            let (mut vars, mut averages) = (VarMap::new(), HashMap::new());
            let w = vars.get(2, "w", Init::Const(256.0), dtype, device)?;
            update_average(&mut averages, &vars, 0.75)?;
            vars.set_one("w", (&w + 2.0)?)?;
            (0..2).try_for_each(|_| update_average(&mut averages, &vars, 0.75))?;
            assert_eq!([values(&averages["w"])?, values(&w)?], [[256.875; 2], [258.0; 2]]);
            assert_refused(update_average(&mut averages, &vars, 1.5), "`decay` = 1.5");
        }
        Ok(())
    });
}

/// One of two ranks, which are threads.
struct Rank<'a>(usize, &'a kernwise::Device, &'a (Barrier, Mutex<[Vec<f32>; 2]>));

impl Collective for Rank<'_> {
    fn device(&self) -> &kernwise::Device {
        self.1
    }

    fn rank(&self) -> usize {
        self.0
    }

    fn ranks(&self) -> usize {
        2
    }

    fn all_reduce(&self, values: &mut Buffer<f32>) -> kernwise::Result<()> {
        let (barrier, shares) = self.2;
        shares.lock().unwrap()[self.0] = values.to_vec()?;
        barrier.wait();
        let [first, second] = shares.lock().unwrap().clone();
        barrier.wait();
        values.write(&Vec::from_iter(first.iter().zip(second).map(|(a, b)| a + b)))
    }
}

#[test]
fn ranks_share_one_norm_and_learn_of_a_failure() -> Result<()> {
    fn steps(rank: &Rank) -> Result<()> {
        let vars = ["own", "shared"]
            .map(|name| (name.to_owned(), Var::new(&[0.0_f32], &Device::Cpu).unwrap()));
        let [own, shared] = vars.clone().map(|it| it.1);
        let mut fused =
            Fused::from_named(vars, sgd().clip_norm(6.5))?.replicated(|name| name == "shared");
        let slope = [3.0, 4.0][rank.0];
        let mut grads = (own.affine(slope, 0.0)? + shared.affine(12.0, 0.0)?)?.backward()?;
        assert_eq!(fused.apply_sharded(&grads, rank)?.report()?.grad_norm, Some(13.0));
        assert!((f64::from(values(&own)?[0]) + slope / 2.0).abs() < 1e-5);

        grads.insert(&own, Tensor::zeros(1 + rank.0, DType::F32, &Device::Cpu)?);
        match fused.apply_sharded(&grads, rank) {
            Ok(step) => {
                assert_eq!((rank.0, step.report()?.skipped), (0, Some(SkipReason::RankFailed)))
            }
            failure => assert_refused(failure, "its gradient [2]"),
        }
        Ok(())
    }
    let (cpu, shared) = (kernwise::Device::open("cpu")?, (Barrier::new(2), Mutex::default()));
    std::thread::scope(|scope| {
        let other = scope.spawn(|| steps(&Rank(1, &cpu, &shared)));
        steps(&Rank(0, &cpu, &shared)).and(other.join().unwrap())
    })
}
