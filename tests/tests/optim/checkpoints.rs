//! Saving and resuming.

use std::fs;
use std::path::{Path, PathBuf};

use kernwise::{Device, ErrorKind, Result, bf16};
use kernwise_kernels::optim::{
    Adafactor, Adam, AdamW, Lamb, LossScale, Muon, Optimizer, Param, Rule, ScheduleFreeAdamW, Sgd,
};
use kernwise_tests::{assert_refused, assert_same, each_device, is_wgpu, relative_error};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use tempfile::TempDir;

use crate::model::{Model, widened};
use crate::shaped::{Replay, with_muon};

fn place() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("optimizer.safetensors");
    (folder, path)
}

fn adamw() -> Optimizer<AdamW> {
    let rule = AdamW { lr: 0.01, amsgrad: true, ..AdamW::default() };
    Optimizer::new(rule).loss_scale(LossScale::dynamic(4.0).growth(2.0, 3))
}

/// The weights and loss scale after 9 steps, with a checkpoint after 4. `new` takes a seed.
fn resumed<R: Rule>(
    new: impl Fn(u64) -> Optimizer<R>,
    devices: [&Device; 2],
    is_broken: bool,
) -> Result<Vec<f32>> {
    let (mut model, mut optimizer) = (Model::new(devices[0], 1500)?, new(1));
    let weights = model.train(&mut optimizer, 0..4)?;
    if is_broken {
        let (_folder, path) = place();
        optimizer.save(&path)?;
        (model, optimizer) = (Model::from_weights(devices[1], &weights)?, new(2));
        optimizer.load(&path)?;
    }
    let mut outcome = model.train(&mut optimizer, 4..9)?;
    outcome.push(optimizer.current_scale(devices[1])?.read()?);
    Ok(outcome)
}

#[test]
fn resuming_gives_the_same_bits() {
    fn check<R: Rule>(new: impl Fn(u64) -> Optimizer<R>) {
        each_device(|device| {
            assert_same(&resumed(&new, [device; 2], true)?, &resumed(&new, [device; 2], false)?);
            Ok(())
        });
    }
    check(|_| adamw().clip_norm(1.0));
    check(|seed| adamw().compact(seed));
    check(|seed| Optimizer::new(AdamW::default()).quantized(seed));
    check(|_| Optimizer::new(Sgd { momentum: 0.9, dampening: 0.5, ..Sgd::default() }));
    check(|_| Optimizer::new(Lamb::default()));
    check(|_| adamw().group(|name| name == "single", |rule| rule.amsgrad = false));
}

#[test]
fn a_checkpoint_moves_between_back_ends() {
    each_device(|device| {
        let cpu = &Device::open("cpu")?;
        let expected = resumed(|_| adamw(), [cpu; 2], false)?;
        let expected: Vec<_> = expected.into_iter().map(f64::from).collect();
        for devices in [[cpu, device], [device, cpu]] {
            let found = resumed(|_| adamw(), devices, true)?;
            assert!(relative_error(&found[..1500], &expected[..1500]) < 1e-6);
            assert!(relative_error(&found, &expected) <= if is_wgpu(device) { 1e-3 } else { 0.0 });
        }
        Ok(())
    });
}

#[test]
fn loading_rolls_a_running_optimizer_back() {
    each_device(|device| {
        let (_folder, path) = place();
        let (mut model, mut optimizer) = (Model::new(device, 10)?, adamw());
        // This step leaves a parameter out, which the checkpoint so lacks.
        let start = model.train(&mut optimizer, 2..3)?;
        optimizer.save(&path)?;
        let expected = model.train(&mut optimizer, 3..8)?;
        optimizer.load(&path)?;
        assert_same(&Model::from_weights(device, &start)?.train(&mut optimizer, 3..8)?, &expected);
        Ok(())
    });
}

/// Those in `fixtures` must open for good. They hold these optimizers after steps 0..4 of a
/// `Model` of length 5, on the CPU.
#[test]
fn version_1_always_opens() -> Result<()> {
    let cpu = Device::open("cpu")?;
    let plain = include_bytes!("../../fixtures/checkpoint-v1.safetensors").as_slice();
    let compact = include_bytes!("../../fixtures/checkpoint-v1-compact.safetensors").as_slice();
    for (bytes, is_compact) in [(plain, false), (compact, true)] {
        let new = |seed| if is_compact { adamw().compact(seed) } else { adamw() };
        let (_folder, path) = place();
        let (mut model, mut unbroken, mut loaded) = (Model::new(&cpu, 5)?, new(7), new(0));
        let weights = model.train(&mut unbroken, 0..4)?;
        fs::write(&path, bytes).unwrap();
        loaded.load(&path)?;

        loaded.save(&path)?;
        let again = fs::read(&path).unwrap();
        let again = SafeTensors::deserialize(&again).unwrap();
        for (name, tensor) in SafeTensors::deserialize(bytes).unwrap().iter() {
            assert_eq!(again.tensor(name).unwrap(), tensor, "{name}");
        }
        let found = Model::from_weights(&cpu, &weights)?.train(&mut loaded, 4..8)?;
        let expected = model.train(&mut unbroken, 4..8)?.into_iter().map(f64::from);
        assert!(relative_error(&found, &Vec::from_iter(expected)) < 1e-6);
    }
    Ok(())
}

/// An optimizer with all that version 2 added.
fn of_every_kind(seed: u64) -> Optimizer<AdamW> {
    with_muon(Muon::default())
        .group_with(|name| name == "cube", |_| Adafactor::default())
        .group_with(|name| name == "number", |_| ScheduleFreeAdamW::default())
        .quantized(seed)
        .full_precision(|name| name == "matrix.row")
}

/// `of_every_kind(7)` after steps 0..4 of a `Replay`, on the CPU. It must open for good.
const VERSION_2: &[u8] = include_bytes!("../../fixtures/checkpoint-v2.safetensors");

#[test]
fn version_2_always_opens() -> Result<()> {
    let ((_folder, path), cpu) = (place(), Device::open("cpu")?);
    let (mut replays, mut unbroken) = ([Replay::new(&cpu)?, Replay::new(&cpu)?], of_every_kind(7));
    replays[0].run(&mut of_every_kind(7), 0..4)?;
    let expected = replays[1].run(&mut unbroken, 0..9)?;
    fs::write(&path, VERSION_2).unwrap();
    let mut loaded = of_every_kind(0);
    loaded.load(&path)?;
    assert!(relative_error(&replays[0].run(&mut loaded, 4..9)?, &widened(&expected)) < 1e-6);
    assert_refused(
        with_muon(Muon::default()).quantized(0).load(&path),
        &["`cube` is from Adafactor"],
    );
    Ok(())
}

#[test]
fn any_flipped_bit_is_found() {
    let ((_folder, path), mut optimizer) = (place(), of_every_kind(0));
    for at in 0..VERSION_2.len() {
        let mut bytes = VERSION_2.to_vec();
        bytes[at] ^= 1 << (at % 8);
        fs::write(&path, bytes).unwrap();
        assert_refused(optimizer.load(&path), &[]);
    }
}

#[test]
fn shapes_are_checked_even_where_parameters_come_and_go() -> Result<()> {
    let ((_folder, path), g) = (place(), [1.0_f32; 6]);
    let step = |optimizer: &mut Optimizer<AdamW>, names: [&str; 2], shape: &[usize]| {
        let (mut a, mut b) = ([0.0_f32; 6], [0.0_f32; 6]);
        optimizer.step([
            Param::new(names[0], &mut a, &g).shaped(shape),
            Param::new(names[1], &mut b, &g),
        ])
    };
    let (mut saved, mut loaded, mut other) = (adamw(), adamw(), adamw());
    step(&mut saved, ["kept", "removed"], &[2, 3])?;
    saved.save(&path)?;
    step(&mut other, ["kept", "removed"], &[3, 2])?;
    assert_refused(other.load(&path), &["`kept` has the shape [3, 2]", "[2, 3]"]);

    loaded.load(&path)?;
    assert_refused(step(&mut loaded, ["kept", "added"], &[2, 3]), &["load_partial"]);
    loaded.load_partial(&path)?;
    assert_refused(step(&mut loaded, ["kept", "added"], &[3, 2]), &["[3, 2]", "[2, 3]"]);
    assert_refused(step(&mut loaded, ["all", "renamed"], &[2, 3]), &["has no `all`"]);
    assert_refused(
        loaded.step([Param::new("kept", &mut [bf16::ZERO; 6], &g)]),
        &["stored as Bf16"],
    );
    step(&mut loaded, ["kept", "added"], &[2, 3])?;
    assert_eq!([loaded.step_count("kept")?, loaded.step_count("added")?], [2, 1]);
    Ok(())
}

#[test]
fn settings_chosen_after_the_state_was_made_are_saved() -> Result<()> {
    let ((_folder, path), cpu) = (place(), Device::open("cpu")?);
    let mut optimizer = Optimizer::new(AdamW::default());
    optimizer.current_scale(&cpu)?;
    let mut optimizer = optimizer.compact(1).loss_scale(LossScale::dynamic(64.0));
    optimizer.save(&path)?;
    optimizer.load(&path)?;
    assert_eq!(optimizer.current_scale(&cpu)?.read()?, 64.0);
    Ok(())
}

#[test]
fn saving_what_was_loaded_gives_the_same_file() -> Result<()> {
    let (_folder, path) = place();
    let (mut first, mut second) = (adamw(), adamw());
    for steps in [0, 3] {
        Model::new(&Device::open("cpu")?, 5)?.train(&mut first, 0..steps)?;
        first.save(&path)?;
        let bytes = fs::read(&path).unwrap();
        second.load(&path)?;
        second.save(&path)?;
        assert_eq!(fs::read(&path).unwrap(), bytes);
    }
    Ok(())
}

/// A copy of a file with some of its header replaced by text of the same length.
fn edited(bytes: &[u8], from: &str, to: &str) -> Vec<u8> {
    let at = bytes.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
    [&bytes[..at], to.as_bytes(), &bytes[at + to.len()..]].concat()
}

fn pytorchs_state() -> Vec<u8> {
    let tensor = TensorView::new(Dtype::F32, vec![1], &[0; 4]).unwrap();
    safetensors::serialize([("state.0.exp_avg", tensor)], None).unwrap()
}

#[test]
fn a_bad_file_is_named_and_changes_nothing() {
    each_device(|device| {
        let (_folder, path) = place();
        let saved =
            |optimizer: &Optimizer<AdamW>| optimizer.save(&path).map(|()| fs::read(&path).unwrap());
        let other = |mut optimizer, mut model: Model| {
            model.train(&mut optimizer, 0..1)?;
            saved(&optimizer)
        };
        let (mut model, mut optimizer) = (Model::new(device, 10)?, adamw());
        model.train(&mut optimizer, 0..4)?;
        let good = saved(&optimizer)?;
        optimizer.load(&path)?;
        let mut renamed = Model::new(device, 10)?;
        renamed.names[1] = "other";
        let mut retyped = Model::new(device, 10)?;
        retyped.names.swap(1, 2);

        for (bytes, phrase) in [
            (Vec::new(), "cut short"),
            (good[..100].to_vec(), "cut short"),
            (good[..good.len() - 1].to_vec(), "cut short"),
            ([&good[..], &[0]].concat(), "goes on after"),
            (b"some text that is no checkpoint".to_vec(), "not a safetensors file"),
            ([&u64::MAX.to_le_bytes()[..], b"{}"].concat(), "not a safetensors file"),
            (include_bytes!("../../fixtures/rules.safetensors").to_vec(), "not an optimizer's"),
            (edited(&good, r#""version":"2""#, r#""version":"3""#), "version 3 is newer"),
            (edited(&good, "single.exp_avg\"", "single.exp_avh\""), "no `single.exp_avg`"),
            (edited(&good, "\"I16\"", "\"U16\""), "should be I16"),
            (edited(&good, r#"\"max_exp"#, r#"\"min_exp"#), "nothing like"),
            (other(adamw().compact(1), Model::new(device, 10)?)?, "call `compact`"),
            (other(adamw().quantized(1), Model::new(device, 10)?)?, "call `quantized`"),
            (b"PK\x03\x04 and so on".to_vec(), "`torch.save`"),
            (pytorchs_state(), "PyTorch's, such as `state.0.exp_avg`"),
            (other(adamw(), Model::new(device, 11)?)?, "`single` has 10 weights but 11"),
            (other(adamw(), renamed)?, "has no `layer.half`, and its `other`"),
            (other(adamw(), retyped)?, "`layer.half` is stored as F16 but as Bf16"),
        ] {
            fs::write(&path, bytes).unwrap();
            assert_refused(optimizer.load(&path), &["optimizer.safetensors", phrase]);
            assert_eq!(saved(&optimizer)?, good);
        }
        assert_refused(Optimizer::new(Adam::default()).load(&path), &["from AdamW, not Adam"]);
        assert_refused(Optimizer::new(AdamW::default()).load(&path), &["call `loss_scale`"]);
        assert_refused(adamw().compact(0).load(&path), &["not compact"]);
        assert_eq!(
            optimizer.load(path.with_extension("absent")).unwrap_err().kind(),
            ErrorKind::Io
        );
        Ok(())
    });
}

#[test]
fn a_new_optimizer_meets_another_model_at_its_first_step() {
    each_device(|device| {
        let (_folder, path) = place();
        let (mut model, mut optimizer) = (Model::new(device, 10)?, adamw());
        let start = model.train(&mut optimizer, 0..4)?;
        optimizer.save(&path)?;
        let expected = model.train(&mut optimizer, 4..5)?;

        let mut optimizer = adamw();
        optimizer.load(&path)?;
        let (mut w, g) = (device.zeros::<f32>(3)?, device.upload(&[8.0_f32; 3])?);
        assert_refused(optimizer.step([Param::new("single", &mut w, &g)]), &["3 weights but 10"]);
        assert_refused(optimizer.step([Param::new("new", &mut w, &g)]), &["has no `new`"]);
        assert_eq!(w.to_vec()?, [0.0; 3]);
        assert_same(&Model::from_weights(device, &start)?.train(&mut optimizer, 4..5)?, &expected);

        optimizer.load_lenient(&path)?;
        optimizer.step([Param::new("new", &mut w, &g)])?;
        assert!(relative_error(&w.to_vec()?, &[-0.01; 3]) < 1e-6);
        Ok(())
    });
}

#[test]
fn a_failed_save_leaves_nothing_behind() -> Result<()> {
    let (folder, path) = place();
    fs::create_dir(&path).unwrap();
    for path in [&path, Path::new("no/such/folder"), Path::new("")] {
        assert_eq!(adamw().save(path).unwrap_err().kind(), ErrorKind::Io);
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    Ok(())
}
