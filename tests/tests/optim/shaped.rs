//! Muon, Adafactor and schedule-free AdamW, and several rules in one step.

use kernwise::{Buffer, Device, Result, bf16};
use kernwise_kernels::optim::{
    Adafactor, AdamW, AdjustLr, Context, Muon, Optimizer, Param, Rule, ScheduleFreeAdamW, Sgd,
    schedule_free,
};
use kernwise_tests::{
    HostMatMul, assert_close, assert_refused, assert_same, each_device, each_real_device, noise,
    relative_error,
};
use safetensors::SafeTensors;

use crate::model::widened;

/// As in `fixtures/shaped.py`, whose `train` is the counterpart of `Replay`.
const PARAMS: [(&str, &[usize]); 7] = [
    ("matrix.wide", &[6, 10]),
    ("matrix.tall", &[9, 4]),
    ("matrix.rare", &[6, 10]),
    ("matrix.row", &[1, 5]),
    ("vector", &[7]),
    ("cube", &[2, 3, 4]),
    ("number", &[]),
];

pub fn recorded<T: bytemuck::Pod>(name: &str) -> Vec<T> {
    let file =
        SafeTensors::deserialize(include_bytes!("../../fixtures/shaped.safetensors")).unwrap();
    bytemuck::pod_collect_to_vec(file.tensor(name).unwrap().data())
}

fn split(device: &Device, mut all: &[f32]) -> Result<Vec<Buffer<f32>>> {
    PARAMS
        .iter()
        .map(|(_, shape)| device.upload(all.split_off(..shape.iter().product()).unwrap()))
        .collect()
}

fn joined(tensors: &[Buffer<f32>]) -> Result<Vec<f32>> {
    Ok(tensors.iter().map(Buffer::to_vec).collect::<Result<Vec<_>>>()?.concat())
}

pub struct Replay(Vec<Buffer<f32>>);

impl Replay {
    pub fn new(device: &Device) -> Result<Self> {
        split(device, &recorded("weights")).map(Self)
    }

    /// Takes these of the 50 steps, and returns the weights.
    pub fn run(
        &mut self,
        optimizer: &mut Optimizer<impl Rule>,
        steps: std::ops::Range<usize>,
    ) -> Result<Vec<f32>> {
        let (device, all) = (self.0[0].device().clone(), recorded::<f32>("grads"));
        for step in steps {
            if step == 30 {
                optimizer.skip_next_step();
            }
            let grads = split(&device, &all[step * all.len() / 50..])?;
            let params = PARAMS.iter().zip(&mut self.0).zip(&grads);
            let params =
                params.filter(|(((name, _), _), _)| *name != "matrix.rare" || step % 3 != 1);
            optimizer.step(
                params.map(|((&(name, shape), w), g)| Param::new(name, w, g).shaped(shape)),
            )?;
        }
        joined(&self.0)
    }
}

/// The error of the weights' whole change, which is stricter than that of the weights.
fn error_of_change(weights: &[f32], case: &str) -> f64 {
    let start = recorded::<f32>("weights");
    let expected =
        recorded::<f64>(case).into_iter().zip(&start).map(|(end, &start)| end - f64::from(start));
    let found = weights.iter().zip(&start).map(|(end, start)| end - start);
    let error = relative_error(&Vec::from_iter(found), &Vec::from_iter(expected));
    println!("{case} is off by {error:.1e}");
    error
}

pub fn with_muon(muon: Muon) -> Optimizer<AdamW> {
    Optimizer::new(AdamW { lr: 0.002, ..AdamW::default() })
        .group_with(
            |name| name.starts_with("matrix"),
            move |adamw| Muon { lr: 10.0 * adamw.lr, ..muon },
        )
        .matmul(HostMatMul)
        .clip_norm(3.0)
}

#[test]
fn muon_beside_adamw_follows_pytorch() -> Result<()> {
    each_real_device(|device| {
        let weights = Replay::new(device)?.run(&mut with_muon(Muon::default()), 0..50)?;
        assert!(error_of_change(&weights, "muon") < 2e-5);
        assert!(error_of_change(&weights, "muon in bf16") < 0.02);
        Ok(())
    });
    let (cpu, muon) = (
        Device::open("cpu")?,
        Muon {
            weight_decay: 0.0,
            momentum: 0.8,
            nesterov: false,
            ns_coefficients: (1.875, -1.25, 0.375),
            ns_steps: 7,
            adjust_lr_fn: AdjustLr::MatchRmsAdamW,
            ..Muon::default()
        },
    );
    assert!(
        error_of_change(&Replay::new(&cpu)?.run(&mut with_muon(muon), 0..50)?, "muon options")
            < 2e-5
    );
    let mut quantized = with_muon(Muon::default()).quantized(1);
    assert!(error_of_change(&Replay::new(&cpu)?.run(&mut quantized, 0..50)?, "muon") < 0.15);
    Ok(())
}

#[test]
fn adafactor_follows_pytorch() {
    let other = Adafactor {
        lr: 0.3,
        beta2_decay: -0.5,
        eps: (Some(1e-2), 1.0),
        d: 1.2,
        weight_decay: 0.1,
        maximize: true,
    };
    each_device(|device| {
        for (case, rule) in [("adafactor", Adafactor::default()), ("adafactor options", other)] {
            let mut optimizer = Optimizer::new(rule).clip_norm(3.0);
            assert!(
                error_of_change(&Replay::new(device)?.run(&mut optimizer, 0..50)?, case) < 2e-5
            );
            assert_eq!(optimizer.state_names("cube").unwrap(), ["row_var", "col_var"]);
            assert_eq!(optimizer.state("cube", "col_var")?.len(), 8);
        }
        Ok(())
    });
}

#[test]
fn schedule_free_adamw_follows_its_authors() {
    let rule = ScheduleFreeAdamW {
        lr: 0.02,
        betas: (0.8, 0.95),
        weight_decay: 0.1,
        warmup_steps: 5,
        ..Default::default()
    };
    each_device(|device| {
        let (mut replay, mut optimizer) =
            (Replay::new(device)?, Optimizer::new(rule).clip_norm(3.0));
        assert!(error_of_change(&replay.run(&mut optimizer, 0..50)?, "schedule-free") < 2e-5);
        let Replay(mut averages) = Replay::new(device)?;
        for (((name, _), training), out) in PARAMS.iter().zip(&replay.0).zip(&mut averages) {
            schedule_free::evaluation_weights(&optimizer, name, training, out)?;
        }
        assert!(error_of_change(&joined(&averages)?, "schedule-free evaluation") < 2e-5);
        Ok(())
    });
}

/// The paper's algorithm, with its three sequences, while the learning rate and `β₁` change.
#[test]
fn schedule_free_adamw_follows_its_paper() -> Result<()> {
    let (mut w, mut optimizer) = ([1.0_f32], Optimizer::new(ScheduleFreeAdamW::default()));
    let (mut x, mut z, mut v, mut weight_sum) = (1.0, 1.0, 0.0, 0.0);
    for (step, g) in (1..).zip(noise(50, 1)) {
        let (lr, beta) = (0.1 / f64::from(step).sqrt(), if step < 20 { 0.0 } else { 0.9 });
        (optimizer.rule_mut().lr, optimizer.rule_mut().betas.0) = (lr, beta);
        optimizer.step([Param::new("w", &mut w, &[g])])?;

        v = 0.999 * v + 0.001 * f64::from(g * g);
        z -= lr * f64::from(g) / ((v / (1.0 - 0.999_f64.powi(step))).sqrt() + 1e-8);
        weight_sum += lr * lr;
        x += lr * lr / weight_sum * (z - x);
        let mut average = [0.0_f32];
        schedule_free::evaluation_weights(&optimizer, "w", &w, &mut average)?;
        assert_close(w[0], (1.0 - beta) * z + beta * x, 2e-6);
        assert_close(average[0], x, 2e-6);
    }
    Ok(())
}

#[test]
fn whole_tensor_rules_keep_small_steps_of_16_bit_weights_and_survive_huge_gradients() -> Result<()>
{
    fn check(rule: impl Rule) -> Result<()> {
        let new = || Optimizer::new(rule.clone()).matmul(HostMatMul);
        let (mut single, mut narrow, mut optimizers) =
            ([1.0_f32; 6], [bf16::ONE; 6], [new(), new()]);
        for _ in 0..100 {
            let mut grads = noise(6, 1);
            optimizers[0].step([Param::new("w", &mut single, &grads).shaped(&[2, 3])])?;
            optimizers[1].step([Param::zeroing("w", &mut narrow, &mut grads).shaped(&[2, 3])])?;
            assert_eq!(grads, [0.0; 6]);
        }
        assert!(relative_error(&single, &[1.0; 6]) > 0.02);
        assert!(relative_error(&narrow.map(f32::from), &widened(&single)) < 0.003);
        for size in [0.0, 1e-40, f32::MAX] {
            new().step([Param::new("w", &mut single, &[size; 6]).shaped(&[2, 3])])?;
            assert!(single.iter().all(|w| (0.5..1.5).contains(w)), "{single:?} after {size}");
        }
        Ok(())
    }
    check(Muon::default())?;
    check(Adafactor { lr: 1e-3, ..Adafactor::default() })
}

#[test]
fn tensors_beyond_one_batch_step_as_they_do_alone() {
    kernwise_tests::on_device("cuda:0", |device| {
        let (names, shape) = (["a", "b", "c"], [2048, 3000]);
        let tensors =
            |seed: u64| [0, 1, 2].map(|at| device.upload(&noise(2048 * 3000, seed + at)).unwrap());
        let (mut together, mut alone, grads) = (tensors(0), tensors(0), tensors(3));
        let params = names.iter().zip(&mut together).zip(&grads);
        Optimizer::new(Adafactor::default())
            .step(params.map(|((name, w), g)| Param::new(name, w, g).shaped(&shape)))?;
        for ((w, g), found) in alone.iter_mut().zip(&grads).zip(&together) {
            Optimizer::new(Adafactor::default())
                .step([Param::new("w", &mut *w, g).shaped(&shape)])?;
            assert!(relative_error(&found.to_vec()?, &widened(&w.to_vec()?)) < 1e-7);
        }
        Ok(())
    });
}

#[test]
fn one_gradient_skips_every_rule_and_a_schedule_reaches_them_all() {
    each_real_device(|device| {
        let mut optimizer = Optimizer::new(Sgd { lr: 1.0, ..Sgd::default() })
            .group_with(
                |name| name == "b",
                |sgd| AdamW { lr: sgd.lr / 2.0, weight_decay: 0.0, ..AdamW::default() },
            )
            .skip_non_finite();
        let mut w = [device.zeros::<f32>(1)?, device.zeros(1)?];
        let mut step = |optimizer: &mut Optimizer<Sgd>, grad: f32| {
            let ([a, b], grads) = (&mut w, [device.upload(&[3.0_f32])?, device.upload(&[grad])?]);
            let step =
                optimizer.step([Param::new("b", b, &grads[1]), Param::new("a", a, &grads[0])])?;
            Ok::<_, kernwise::Error>((step.report()?.grad_norm.unwrap(), joined(&w)?))
        };
        assert_same(&step(&mut optimizer, f32::NAN)?.1, &[0.0; 2]);
        optimizer.rule_mut().lr = 2.0;
        let (norm, weights) = step(&mut optimizer, 4.0)?;
        assert!(relative_error(&[&[norm], &weights[..]].concat(), &[5.0, -6.0, -1.0]) < 1e-6);
        optimizer.set_group_with(0, |_| AdamW { lr: 0.0, ..AdamW::default() })?;
        assert_eq!(step(&mut optimizer, 4.0)?.1, [-12.0, weights[1]]);
        assert_refused(optimizer.set_group(0, |_| {}), &["group 0 has AdamW", "set_group_with"]);
        Ok(())
    });
}

#[test]
fn mistakes_are_named_and_change_nothing() -> Result<()> {
    let (mut w, g) = ([0.0_f32; 6], [1.0_f32; 6]);
    let mut muon = Optimizer::new(Muon::default());
    assert_refused(
        muon.step([Param::new("w", &mut w, &g).shaped(&[2, 3])]),
        &["give the optimizer a `MatMul`"],
    );
    let mut muon = muon.matmul(HostMatMul);
    assert_refused(muon.step([Param::new("w", &mut w, &g)]), &["needs the shape of `w`"]);
    assert_refused(
        muon.step([Param::new("w", &mut w, &g).shaped(&[6])]),
        &["only matrices", "[6]"],
    );
    assert_refused(
        muon.step([Param::new("w", &mut w, &g).shaped(&[usize::MAX, 2])]),
        &["do not fill"],
    );
    muon.bind([Param::new("w", &mut w, &g).shaped(vec![2, 3])])?;
    assert_refused(muon.step([Param::new("w", &mut w, &g).shaped(&[3, 2])]), &["[3, 2]", "[2, 3]"]);
    muon.upload_settings()?;
    muon.rule_mut().ns_steps = 6;
    assert_refused(muon.upload_settings(), &["capture again"]);
    let mut regrouped = muon.group_with(|_| true, |_| Sgd::default());
    assert_refused(regrouped.step([Param::new("w", &mut w, &g)]), &["state of exact Muon"]);
    assert_refused(Context::new(&Adafactor::default(), 1), &["use an `Optimizer`"]);
    assert_refused(Optimizer::new(Adafactor { d: 0.5, ..Adafactor::default() }).step([]), &["`d`"]);
    assert_refused(
        Optimizer::new(Muon { ns_steps: 100, ..Muon::default() }).step([]),
        &["`ns_steps`"],
    );
    assert_eq!(w, [0.0; 6]);
    Ok(())
}
