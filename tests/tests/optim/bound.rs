//! Parameters that are bound once and stepped many times.

use std::fs;

use kernwise::cudarc::driver::CudaContext;
use kernwise::{Buffer, Device, Result, ViewMut, bf16, f16, kernel, wgpu};
use kernwise_kernels::math::cast;
use kernwise_kernels::optim::{
    AdamW, Context, Lamb, LearningRate, LossScale, Optimizer, Param, Report, Rule, Sgd, SkipReason,
    Update, fuse,
};
use kernwise_tests::{assert_refused, assert_same, capture, each_real_device, noise, on_device};

const NAMES: [&str; 4] = ["embedding", "gain", "empty", "head.bias"];
const LENS: [usize; 4] = [9000, 5, 0, 700];

type MakeParam = for<'a> fn(&'a str, ViewMut<'a, f32>, &'a mut Buffer<f32>) -> Param<'a>;

const READ_ONLY: MakeParam = |name, w, g| Param::new(name, w, &*g);
const WRITABLE: MakeParam = |name, w, g| Param::writable(name, w, g);
const ZEROING: MakeParam = |name, w, g| Param::zeroing(name, w, g);

enum Weights {
    F32(Buffer<f32>),
    F16(Buffer<f16>),
    Bf16(Buffer<bf16>),
}

impl Weights {
    fn view_mut(&mut self) -> ViewMut<'_, f32> {
        match self {
            Self::F32(buffer) => buffer.view_mut(),
            Self::F16(buffer) => buffer.view_mut(),
            Self::Bf16(buffer) => buffer.view_mut(),
        }
    }
}

struct Model {
    weights: Vec<Weights>,
    grads: Vec<Buffer<f32>>,
    makers: [MakeParam; 4],
}

impl Model {
    /// The weights are all bf16, unless `is_mixed`.
    fn new(device: &Device, is_mixed: bool, makers: [MakeParam; 4]) -> Result<Self> {
        let (mut weights, mut grads) = (Vec::new(), Vec::new());
        for (at, len) in LENS.into_iter().enumerate() {
            weights.push(match at {
                1 if is_mixed => Weights::F32(device.zeros(len)?),
                3 if is_mixed => Weights::F16(device.zeros(len)?),
                _ => Weights::Bf16(device.zeros(len)?),
            });
            cast::map_into(weights[at].view_mut(), &device.upload(&noise(len, 1))?)?;
            grads.push(device.upload(&gradient(at, 0))?);
        }
        Ok(Self { weights, grads, makers })
    }

    fn params(&mut self) -> impl Iterator<Item = Param<'_>> {
        let tensors = self.weights.iter_mut().zip(&mut self.grads).zip(self.makers);
        NAMES.into_iter().zip(tensors).map(|(name, ((w, g), make))| make(name, w.view_mut(), g))
    }

    fn values(&mut self) -> Result<Vec<f32>> {
        let mut values = Vec::new();
        for (weights, grads) in self.weights.iter_mut().zip(&self.grads) {
            values.extend(cast::map::<f32, f32>(weights.view_mut())?.to_vec()?);
            values.extend(grads.to_vec()?);
        }
        Ok(values)
    }
}

/// The gradient of parameter `at` in step number `step`. One in step 2 is not finite.
fn gradient(at: usize, step: u64) -> Vec<f32> {
    let mut grads = noise(LENS[at], 10 * step + at as u64);
    if (at, step) == (1, 2) {
        grads[0] = f32::NAN;
    }
    grads
}

fn saved(optimizer: &Optimizer<impl Rule>) -> Result<Vec<u8>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    optimizer.save(&file).map(|()| fs::read(&file).unwrap())
}

/// Trains for six steps, with a schedule and a requested skip. Returns each report and next scale.
fn train<R: Rule + LearningRate>(
    device: &Device,
    (optimizer, model): (&mut Optimizer<R>, &mut Model),
    writes_grads: bool,
    is_bound: bool,
) -> Result<Vec<(Report, f32)>> {
    let (lr, mut log) = (|step| 0.1 / (1 + step) as f64, Vec::new());
    let written = if writes_grads { 0..4 } else { 0..0 };
    if is_bound {
        let mut bound = optimizer.bind(model.params())?;
        for step in 0..6 {
            for at in written.clone() {
                cast::map_into(bound.grads_mut(NAMES[at])?, &device.upload(&gradient(at, step))?)?;
            }
            bound.rule_mut().set_learning_rate(lr(step));
            if step == 4 {
                bound.skip_next_step();
            }
            log.push((bound.step()?.report()?, bound.current_scale(device)?.read()?));
        }
        return Ok(log);
    }
    for step in 0..6 {
        written.clone().try_for_each(|at| model.grads[at].write(&gradient(at, step)))?;
        optimizer.rule_mut().set_learning_rate(lr(step));
        if step == 4 {
            optimizer.skip_next_step();
        }
        let report = optimizer.step(model.params())?.report()?;
        log.push((report, optimizer.current_scale(device)?.read()?));
    }
    Ok(log)
}

fn assert_bound_equals_unbound<R: Rule + LearningRate>(new: impl Fn() -> Optimizer<R>) {
    each_real_device(|device| {
        // The norm is over the one list, or over gradients that are gathered once or at each step.
        for (is_mixed, makers, writes_grads) in [
            (false, [READ_ONLY; 4], false),
            (false, [WRITABLE; 4], true),
            (true, [READ_ONLY; 4], false),
            (true, [ZEROING, WRITABLE, ZEROING, WRITABLE], true),
        ] {
            let [bound, unbound] = [true, false].map(|is_bound| -> Result<_> {
                let (mut optimizer, mut model) = (new(), Model::new(device, is_mixed, makers)?);
                let log = train(device, (&mut optimizer, &mut model), writes_grads, is_bound)?;
                assert_eq!(log[4].0.skipped, Some(SkipReason::Requested));
                Ok((model.values()?, format!("{log:?}"), saved(&optimizer)?))
            });
            let (bound, unbound) = (bound?, unbound?);
            assert_same(&bound.0, &unbound.0);
            assert_eq!(bound.1, unbound.1);
            assert!(bound.2 == unbound.2, "the checkpoints differ");
        }
        Ok(())
    });
}

fn guarded<R: Rule + LearningRate>(rule: R) -> Optimizer<R> {
    Optimizer::new(rule)
        .group(|name| name.ends_with("bias"), |it| it.set_learning_rate(3.0 * it.learning_rate()))
        .loss_scale(LossScale::dynamic(4.0).growth(2.0, 2))
        .clip_norm(1.0)
}

#[test]
fn bound_steps_equal_ordinary_ones() {
    assert_bound_equals_unbound(|| guarded(AdamW::default()));
}

#[test]
fn compact_bound_steps_equal_ordinary_ones() {
    assert_bound_equals_unbound(|| guarded(AdamW::default()).compact(7));
}

#[test]
fn layer_wise_bound_steps_equal_ordinary_ones() {
    assert_bound_equals_unbound(|| guarded(Lamb::default()));
}

#[test]
fn unguarded_bound_steps_equal_ordinary_ones() {
    assert_bound_equals_unbound(|| Optimizer::new(Sgd::default()));
}

#[test]
fn a_loop_reads_weights_and_writes_gradients() {
    each_real_device(|device| {
        let [mut a, mut da, mut b, mut db] = [(); 4].map(|()| device.upload(&[8.0_f32]).unwrap());
        let mut optimizer = Optimizer::new(Sgd { lr: 0.5, ..Sgd::default() });
        let params = [Param::writable("a", &mut a, &mut da), Param::zeroing("b", &mut b, &mut db)];
        let mut bound = optimizer.bind(params)?;
        for expected in [4.0, 2.0] {
            for name in ["a", "b"] {
                let (weights, grads) = bound.weights_and_grads_mut(name)?;
                cast::map_into(grads, weights)?;
            }
            bound.step()?;
            let views =
                [bound.weights("a")?, bound.weights("b")?, bound.grads("a")?, bound.grads("b")?];
            let found = views.map(|view| cast::map::<f32, f32>(view).unwrap().to_vec().unwrap()[0]);
            assert_eq!(found, [expected, expected, 2.0 * expected, 0.0]);
        }
        Ok(())
    });
}

/// A long list gets its hyperparameters from a launch for each group, and a short one by an upload.
#[test]
fn a_long_list_follows_the_schedules_of_its_groups_as_short_lists_do() {
    let train = |device: &Device, range: std::ops::Range<usize>| -> Result<Vec<f32>> {
        let names = Vec::from_iter(range.clone().map(|at| at.to_string()));
        let list = |seed| range.clone().map(move |at| device.upload(&noise(1, seed + at as u64)));
        let mut weights = list(0).collect::<Result<Vec<_>>>()?;
        let mut grads = list(5000).collect::<Result<Vec<_>>>()?;
        let mut optimizer = Optimizer::new(AdamW::default())
            .group(|name| name == "none", |rule| rule.lr = 9.0)
            .group(|name| name.ends_with('3'), |rule| rule.lr *= 2.0);
        let params = names.iter().zip(&mut weights).zip(&mut grads);
        let mut bound = optimizer.bind(params.map(|((name, w), g)| Param::writable(name, w, g)))?;
        for step in 0..5 {
            match step {
                1 => bound.rule_mut().lr = 0.25,
                2 => bound.rule_mut().betas = (0.5, 0.75),
                3 => bound.set_group(1, |rule| rule.maximize = true)?,
                _ => {}
            }
            bound.step()?;
        }
        weights.iter().map(|w| Ok(w.to_vec()?[0])).collect()
    };
    each_real_device(|device| {
        let short = (0..3).map(|part| train(device, 400 * part..400 * (part + 1)));
        assert_same(&train(device, 0..1200)?, &short.collect::<Result<Vec<_>>>()?.concat());
        Ok(())
    });
}

#[test]
fn an_unused_moment_reads_as_zero_and_a_new_one_needs_binding_again() {
    #[kernel]
    fn count(w: &mut f32, g: f32, total: &mut f32, _: f32, _: Context) {
        *total += g;
        *w += *total;
    }

    #[derive(Clone)]
    struct Counter {
        keeps_total: bool,
    }

    impl Rule for Counter {
        const NAME: &str = "Counter";
        const UPDATE: Update<f32> = fuse!(count(total; f32));
        type Settings = f32;

        fn settings(&self) -> Result<f32> {
            Ok(0.0)
        }

        fn uses(&self, _: &str) -> bool {
            self.keeps_total
        }
    }

    each_real_device(|device| {
        let (mut w, g) = (device.zeros::<f32>(1)?, device.upload(&[1.0_f32])?);
        let mut optimizer = Optimizer::new(Counter { keeps_total: false });
        let mut bound = optimizer.bind([Param::new("w", &mut w, &g)])?;
        bound.rule_mut().keeps_total = true;
        assert_refused(bound.step(), &["`total`", "`bind` again"]);
        assert_refused(bound.upload_settings(), &["another moment"]);

        let mut bound = optimizer.bind([Param::new("w", &mut w, &g)])?;
        for keeps_total in [true, false, true] {
            bound.rule_mut().keeps_total = keeps_total;
            bound.step()?;
        }
        assert_eq!(w.to_vec()?, [1.0 + 1.0 + 2.0]);
        Ok(())
    });
}

#[test]
fn mistakes_are_named_and_change_nothing() {
    each_real_device(|device| {
        let [mut a, mut b, g] = [(); 3].map(|()| device.upload(&[1.0_f32; 2]).unwrap());
        let mut optimizer = Optimizer::new(Sgd { lr: 1.0, ..Sgd::default() }).clip_norm(9.0);
        optimizer.step([Param::new("earlier", &mut b, &g)])?;
        let before = saved(&optimizer)?;
        let twice = [Param::new("a", &mut a, &g), Param::new("a", &mut b, &g)];
        assert_refused(optimizer.bind(twice), &["cannot bind", "two parameters are named `a`"]);
        let short = [Param::new("a", &mut a, g.slice(..1)?)];
        assert_refused(optimizer.bind(short), &["2 weights but 1 gradients"]);
        optimizer.rule_mut().lr = -1.0;
        assert_refused(optimizer.bind([Param::new("a", &mut a, &g)]), &["`lr`"]);
        assert!(saved(&optimizer)? == before);

        optimizer.rule_mut().lr = 1.0;
        let mut bound = optimizer.bind([Param::new("a", &mut a, &g)])?;
        assert_refused(bound.grads_mut("a"), &["read-only", "`Param::writable`"]);
        for name in ["earlier", "unknown"] {
            assert_refused(bound.weights(name), &[&format!("no parameter named `{name}`")]);
            assert_refused(bound.grads(name), &[&format!("no parameter named `{name}`")]);
        }
        assert_refused(bound.set_group(0, |_| ()), &["no group 0"]);
        if device.name() != "cpu" {
            assert_refused(bound.current_scale(&Device::open("cpu")?), &["not on cpu"]);
        }
        bound.rule_mut().lr = f64::NAN;
        assert_refused(bound.step(), &["cannot step", "`lr`"]);
        bound.rule_mut().lr = 0.25;
        bound.step()?;
        assert_eq!((a.to_vec()?, b.to_vec()?), (vec![0.75; 2], vec![0.0; 2]));
        Ok(())
    });
}

#[test]
fn a_checkpoint_waits_through_a_binding_of_nothing() {
    each_real_device(|device| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let new = || Optimizer::new(Sgd { lr: 1.0, momentum: 0.5, ..Sgd::default() });
        let (mut w, g) = (device.zeros::<f32>(1)?, device.upload(&[1.0_f32])?);
        let (mut first, mut resumed) = (new(), new());
        first.bind([Param::new("w", &mut w, &g)])?.step()?;
        first.save(&file)?;
        resumed.load(&file)?;

        let mut idle = resumed.bind([])?;
        assert_eq!(idle.current_scale(device)?.read()?, 1.0);
        assert_eq!(idle.step()?.report()?.skipped, Some(SkipReason::Empty));
        assert_refused(resumed.bind([Param::new("v", &mut w, &g)]), &["checkpoint has no `v`"]);
        resumed.bind([Param::new("w", &mut w, &g)])?.step()?;
        assert_eq!(w.to_vec()?, [-(1.0 + 1.5)]);
        Ok(())
    });
}

/// Tensors of one zero, enough of them for the hyperparameters to be spread on the device.
fn many_weights(device: &Device) -> Result<(Vec<String>, Vec<Buffer<f32>>)> {
    let weights = (0..1100).map(|_| device.zeros(1)).collect::<Result<_>>()?;
    Ok(((0..1100).map(|at| at.to_string()).collect(), weights))
}

fn doubled_at_7() -> Optimizer<Sgd> {
    Optimizer::new(Sgd::default())
        .group(|name| name == "7", |rule| rule.lr *= 2.0)
        .skip_non_finite()
}

#[test]
fn bound_steps_can_be_recorded() {
    on_device("wgpu:0", |device| {
        let ((names, mut weights), g) = (many_weights(device)?, device.upload(&[1.0_f32])?);
        let mut optimizer = doubled_at_7();
        let params = names.iter().zip(&mut weights).map(|(name, w)| Param::new(name, w, &g));
        let mut bound = optimizer.bind(params)?;
        let (gpu, queue) = device.wgpu_handles()?;
        let mut encoder = gpu.create_command_encoder(&wgpu::CommandEncoderDescriptor::default());
        for lr in [1.0, 10.0] {
            bound.rule_mut().lr = lr;
            device.record_wgpu(&mut encoder, || bound.step())?;
        }
        assert_eq!(cast::map::<f32, f32>(bound.weights("7")?)?.to_vec()?, [0.0]);
        queue.submit([encoder.finish()]);
        assert_eq!((weights[0].to_vec()?, weights[7].to_vec()?), (vec![-11.0], vec![-22.0]));
        Ok(())
    });
}

#[test]
fn a_bound_step_can_be_captured() {
    on_device("cuda:0", |_| {
        let stream = CudaContext::new(0).unwrap().new_stream().unwrap();
        let device = &Device::from_cuda(&stream)?;
        let ((names, mut weights), g) = (many_weights(device)?, device.upload(&[1.0_f32])?);
        let mut optimizer = doubled_at_7();
        let params = names.iter().zip(&mut weights).map(|(name, w)| Param::new(name, w, &g));
        let mut bound = optimizer.bind(params)?;
        bound.rule_mut().lr = 1.0;
        bound.step()?;
        let (graph, _step) = capture(&stream, || bound.step().unwrap());
        for lr in [10.0, 100.0] {
            bound.rule_mut().lr = lr;
            bound.upload_settings()?;
            graph.launch().unwrap();
        }
        assert_eq!((weights[0].to_vec()?, weights[7].to_vec()?), (vec![-111.0], vec![-222.0]));
        Ok(())
    });
}
