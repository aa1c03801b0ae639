//! Each rule, against PyTorch or optax and against cases worked from its equations.

use kernwise::{Device, Result, Unused};
use kernwise_kernels::optim::{
    Adagrad, Adam, AdamW, Context, Lamb, Lars, Lion, LossScale, Optimizer, Param, RmsProp, Rule,
    Sgd, adam, lamb,
};
use kernwise_kernels::scale;
use kernwise_tests::{
    assert_close, assert_refused, assert_same, each_device, is_wgpu, noise, relative_error,
};
use safetensors::SafeTensors;
use serde_json::{Value, from_value};

use crate::model::Model;

/// From `fixtures/record.py`, whose `train` is the counterpart of `replay`.
const RECORDED: &[u8] = include_bytes!("../../fixtures/rules.safetensors");
const LENGTHS: [(&str, usize); 4] =
    [("a.weight", 37), ("a.bias", 5), ("late.weight", 9), ("rare.weight", 70)];

fn recorded<T: bytemuck::Pod>(name: &str) -> Vec<T> {
    let file = SafeTensors::deserialize(RECORDED).unwrap();
    bytemuck::pod_collect_to_vec(file.tensor(name).unwrap().data())
}

/// Returns the weights after 50 steps. `fields` gives a rule's `lr` and `weight_decay`.
fn replay<R: Rule + 'static>(
    device: &Device,
    rule: R,
    fields: fn(&mut R) -> [&mut f64; 2],
    is_guarded: bool,
) -> Result<Vec<f32>> {
    let split = |all: &[f32]| {
        let mut rest = all;
        LENGTHS.iter().map(|(_, len)| device.upload(rest.split_off(..*len).unwrap())).collect()
    };
    let mut optimizer = Optimizer::new(rule).group(
        |name| name.ends_with(".bias"),
        move |rule| {
            let [lr, weight_decay] = fields(rule);
            (*lr, *weight_decay) = (2.0 * *lr, 0.0);
        },
    );
    if is_guarded {
        optimizer = optimizer.clip_norm(3.0).loss_scale(LossScale::dynamic(1024).growth(2.0, 6));
    }
    let (start, mut steps) = (recorded::<f32>("weights"), Vec::new());
    let weights: Result<Vec<_>> = split(&start);
    let mut weights = weights?;
    for (step, grads) in recorded::<f32>("grads").chunks_mut(start.len()).enumerate() {
        if is_guarded && [0, 7, 8, 23].contains(&step) {
            grads[0] = f32::INFINITY;
        }
        if step == 30 {
            optimizer.skip_next_step();
        }
        let mut grads: Vec<_> = split(grads)?;
        scale(&mut grads, optimizer.current_scale(device)?)?;
        let has_grad = [true, true, step >= 5, step % 3 != 1];
        let params = weights.iter_mut().enumerate().filter(|&(at, _)| has_grad[at]);
        steps.push(optimizer.step(params.map(|(at, w)| Param::new(LENGTHS[at].0, w, &grads[at])))?);
        *fields(optimizer.rule_mut())[0] *= 0.98;
    }
    for (step, scale) in steps.iter().zip(recorded::<f32>("scales")).filter(|_| is_guarded) {
        assert_eq!(step.report()?.loss_scale, scale);
    }
    Ok(weights.iter().map(|w| w.to_vec()).collect::<Result<Vec<_>>>()?.concat())
}

fn follows_the_record<R: Rule + 'static>(
    name: &str,
    parse: fn(&Value) -> R,
    fields: fn(&mut R) -> [&mut f64; 2],
) {
    let (_, header) = SafeTensors::read_metadata(RECORDED).unwrap();
    let cases = &header.metadata().as_ref().unwrap()["cases"];
    let cases: Vec<Value> = serde_json::from_str(cases).unwrap();
    let cases = Vec::from_iter(cases.iter().enumerate().filter(|(_, it)| it["rule"] == name));
    assert!(cases.len() >= 4);
    each_device(|device| {
        for (number, case) in &cases {
            let weights = replay(device, parse(&case["options"]), fields, case["guarded"] == true)?;
            let error = relative_error(&weights, &recorded(&format!("case{number}")));
            println!("error {error:.2e} in {case}");
            assert!(error <= f64::max(2e-6, 3.0 * case["f32_error"].as_f64().unwrap()));
        }
        Ok(())
    });
}

macro_rules! recorded_rules {
    ($($test:ident: $rule:ident { $($field:ident)* })*) => {$(
        #[test]
        fn $test() {
            let parse = |options: &Value| {
                let mut rule = $rule::default();
                for (key, value) in options.as_object().unwrap() {
                    match key.as_str() {
                        $(stringify!($field) => rule.$field = from_value(value.clone()).unwrap(),)*
                        _ => panic!("`{key}` is not a field"),
                    }
                }
                rule
            };
            follows_the_record($rule::NAME, parse, |rule| [&mut rule.lr, &mut rule.weight_decay]);
        }
    )*};
}

recorded_rules! {
    sgd_follows_pytorch: Sgd { lr momentum dampening weight_decay nesterov maximize }
    adam_follows_pytorch: Adam { lr betas eps weight_decay amsgrad maximize }
    adamw_follows_pytorch: AdamW { lr betas eps weight_decay amsgrad maximize }
    adagrad_follows_pytorch: Adagrad { lr lr_decay weight_decay initial_accumulator_value eps maximize }
    rmsprop_follows_pytorch: RmsProp { lr alpha eps weight_decay momentum centered maximize }
    lion_follows_optax: Lion { lr betas weight_decay }
    lamb_follows_optax: Lamb { lr betas eps weight_decay max_trust }
    lars_follows_optax: Lars { lr momentum weight_decay trust_coefficient max_trust adapt }
}

/// PyTorch's `AdamW` is its `Adam` with this option set.
#[test]
fn adam_with_decoupled_decay_follows_pytorchs_adamw() {
    let parse = |options: &Value| Adam {
        lr: options["lr"].as_f64().unwrap_or(1e-3),
        betas: from_value(options["betas"].clone()).unwrap_or((0.9, 0.999)),
        eps: options["eps"].as_f64().unwrap_or(1e-8),
        weight_decay: options["weight_decay"].as_f64().unwrap_or(0.01),
        amsgrad: options["amsgrad"] == true,
        maximize: options["maximize"] == true,
        decoupled_weight_decay: true,
    };
    follows_the_record("AdamW", parse, |rule| [&mut rule.lr, &mut rule.weight_decay]);
}

/// Checks the weights after each of some steps with the same gradient.
#[track_caller]
fn assert_steps<const N: usize>(rule: impl Rule, w: [f32; N], g: [f32; N], expected: &[[f64; N]]) {
    each_device(|device| {
        let (mut w, g) = (device.upload(&w)?, device.upload(&g)?);
        let mut optimizer = Optimizer::new(rule.clone());
        for expected in expected {
            optimizer.step([Param::new("w", &mut w, &g)])?;
            w.to_vec()?.iter().zip(expected).for_each(|(&w, &it)| assert_close(w, it, 2e-5));
        }
        Ok(())
    });
}

#[test]
fn the_first_gradient_of_a_momentum_is_not_dampened() {
    let rule = Sgd { lr: 1.0, momentum: 0.9, dampening: 0.5, ..Sgd::default() };
    assert_steps(rule, [0.0], [1.0], &[[-1.0], [-2.4]]);

    each_device(|device| {
        let (mut w, g) = (device.zeros::<f32>(1)?, device.upload(&[1.0_f32])?);
        let mut optimizer = Optimizer::new(rule);
        for momentum in [0.0, 0.9, 0.9] {
            optimizer.rule_mut().momentum = momentum;
            optimizer.step([Param::new("w", &mut w, &g)])?;
        }
        assert_close(w.to_vec()?[0], -3.4, 2e-7);
        Ok(())
    });
}

#[test]
fn lamb_scales_by_the_trust_ratio() {
    let rule = Lamb { lr: 0.1, ..Lamb::default() };
    assert_steps(rule, [3.0, 4.0], [1.0, 1.0], &[[2.6482, 3.6447]]);
    assert_steps(Lamb { max_trust: Some(2.0), ..rule }, [3.0, 4.0], [1.0, 1.0], &[[2.794, 3.792]]);
    // The ratio is 1 where either norm is 0.
    assert_steps(rule, [0.0, 0.0], [1.0, -1.0], &[[-0.1, 0.1]]);
    assert_steps(Lamb { weight_decay: 0.0, ..rule }, [3.0, 4.0], [0.0, 0.0], &[[3.0, 4.0]]);
    // The squares of these weights underflow.
    assert_steps(rule, [3e-30, 4e-30], [1.0, 0.0], &[[2.5e-30, 4e-30]]);
}

#[test]
fn lars_adds_the_norms_of_gradient_and_decay() {
    let rule = Lars { weight_decay: 0.2, trust_coefficient: 0.1, ..Lars::default() };
    // The ratio is 0.1 · 5 / (4 + 0.2 · 5), and the direction [-3.4, 0.8].
    assert_steps(rule, [3.0, 4.0], [-4.0, 0.0], &[[3.34, 3.92]]);
    assert_steps(Lars { max_trust: Some(0.05), ..rule }, [3.0, 4.0], [-4.0, 0.0], &[[3.17, 3.96]]);
}

#[test]
fn lion_stands_still_without_a_gradient() {
    assert_steps(Lion { lr: 0.5, ..Lion::default() }, [1.0, 1.0], [0.0, -1e-3], &[[1.0, 1.5]]);
}

#[test]
fn a_steady_gradient_gives_centered_rmsprop_no_negative_variance() {
    each_device(|device| {
        let new = || Optimizer::new(RmsProp { alpha: 0.3, centered: true, ..RmsProp::default() });
        for (mut optimizer, epsilon) in [(new(), f32::EPSILON), (new().compact(1), 1.0 / 128.0)] {
            let (mut w, g) = (device.zeros::<f32>(500)?, device.upload(&noise(500, 3))?);
            for _ in 0..30 {
                optimizer.step([Param::new("w", &mut w, &g)])?;
            }
            assert!(w.to_vec()?.iter().all(|w| w.abs() < 30.0 * 0.01 / epsilon.sqrt()));
        }
        Ok(())
    });
}

#[test]
fn without_decay_an_infinite_weight_stays() {
    fn check(rule: impl Rule) {
        each_device(|device| {
            let (mut w, g) = (device.upload(&[f32::NEG_INFINITY])?, device.zeros::<f32>(1)?);
            Optimizer::new(rule.clone()).step([Param::new("mask", &mut w, &g)])?;
            assert_eq!(w.to_vec()?, [f32::NEG_INFINITY]);
            Ok(())
        });
    }
    check(Sgd::default());
    check(Adam::default());
    check(Lion::default());
}

#[test]
fn a_layer_wise_kernel_runs_on_the_callers_moments() {
    each_device(|device| {
        let rule = Lamb { lr: 0.1, ..Lamb::default() };
        let (mut w, g) = (device.upload(&[3.0_f32, 4.0])?, device.upload(&[1.0_f32; 2])?);
        let (mut m, mut v) = (device.zeros::<f32>(2)?, device.zeros::<f32>(2)?);
        assert_refused(Context::new(&rule, 1), &["with_norms"]);
        assert_refused(Context::with_norms(&rule, 1, &mut w, &g, [&mut m]), &["uses 2 moments"]);
        let context = Context::with_norms(&rule, 1, &mut w, &g, [&mut m, &mut v])?;
        lamb::update::launch(&mut w, &g, &mut m, &mut v, rule.settings()?, &context)?;
        assert!(relative_error(&w.to_vec()?, &[2.6482, 3.6447]) < 2e-5);
        Ok(())
    });
}

#[test]
fn a_rules_kernel_runs_on_the_callers_moments() {
    each_device(|device| {
        let (rule, g) = (AdamW::default(), device.upload(&noise(100, 1))?);
        let [mut ours, mut theirs, mut m, mut v] =
            [(); 4].map(|()| device.zeros::<f32>(100).unwrap());
        let mut optimizer = Optimizer::new(rule);
        for step in 1..=3 {
            optimizer.step([Param::new("w", &mut ours, &g)])?;
            let (settings, context) = (rule.settings()?, Context::new(&rule, step)?);
            adam::update::launch(&mut theirs, &g, &mut m, &mut v, Unused, settings, context)?;
        }
        let ours: Vec<_> = ours.to_vec()?.into_iter().map(f64::from).collect();
        assert!(
            relative_error(&theirs.to_vec()?, &ours) <= if is_wgpu(device) { 1e-6 } else { 0.0 }
        );
        Ok(())
    });
    assert_refused(Context::new(&Lion::default(), 0), &["from 1"]);
}

#[test]
fn without_clipping_cuda_has_the_bits_of_the_cpu() {
    fn check(rule: impl Rule) {
        for is_compact in [false, true] {
            let train = |device: &Device| {
                let optimizer = Optimizer::new(rule.clone()).loss_scale(LossScale::fixed(3.0));
                let mut optimizer = if is_compact { optimizer.compact(5) } else { optimizer };
                Model::new(device, 3001)?.train(&mut optimizer, 0..20)
            };
            let expected = train(&Device::open("cpu").unwrap()).unwrap();
            each_device(|device| {
                if !is_wgpu(device) {
                    assert_same(&train(device)?, &expected);
                }
                Ok(())
            });
        }
    }
    check(Sgd { momentum: 0.9, nesterov: true, weight_decay: 0.1, ..Sgd::default() });
    check(AdamW { amsgrad: true, ..AdamW::default() });
    check(Adagrad { lr_decay: 0.1, ..Adagrad::default() });
    check(RmsProp { momentum: 0.5, centered: true, ..RmsProp::default() });
    check(Lion::default());
}

#[test]
fn settings_out_of_range_are_named() {
    macro_rules! assert_named {
        ($($rule:ident { $field:ident: $value:expr })*) => {$(
            let step = Optimizer::new($rule { $field: $value, ..$rule::default() }).step([]);
            assert_refused(step, &[concat!(stringify!($rule), "'s `", stringify!($field), "`")]);
        )*};
    }
    assert_named! {
        AdamW { lr: -1.0 }
        AdamW { lr: f64::NAN }
        AdamW { betas: (1.0, 0.9) }
        Adam { betas: (0.9, -0.1) }
        Adam { eps: -1e-8 }
        AdamW { weight_decay: f64::INFINITY }
        Sgd { nesterov: true }
        Sgd { momentum: -0.5 }
        Sgd { dampening: f64::NAN }
        Adagrad { initial_accumulator_value: -1.0 }
        RmsProp { alpha: 1.5 }
        Lion { betas: (0.9, 1.0) }
        Lamb { max_trust: Some(0.0) }
        Lars { trust_coefficient: -1.0 }
    }
}
