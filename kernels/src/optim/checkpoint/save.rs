//! Writes a checkpoint, in the latest version of the format.

use std::io::Write;

use kernwise::{Buffer, Result, Storage};

use super::file::{self, Element, Entry};
use super::header::{SavedParam, metadata};
use crate::optim::device_state::DeviceState;
use crate::optim::loss_scale::LossScale;
use crate::optim::moment::{Moment, scales_of};
use crate::optim::param::ParamLayout;
use crate::optim::param_state::ParamState;
use crate::optim::rounding::{Mode, Precision};
use crate::optim::spec::RuleSpec;

fn entry<'a, S: Storage + Element>(
    name: String,
    shape: &[usize],
    buffer: &'a Buffer<S>,
) -> Entry<'a> {
    Entry::new(name, shape, || buffer.to_vec())
}

/// `schedule` is the optimizer's loss scale, if it has one.
pub fn save(
    state: &DeviceState,
    tensors: &ParamState,
    rules: &[RuleSpec],
    (mode, schedule): (Mode, Option<LossScale>),
    file: &mut dyn Write,
) -> Result<()> {
    let has_seed = mode.precision != Precision::Exact;
    let mut entries = Vec::from_iter(has_seed.then(|| Entry::scalar("seed", mode.seed as i64)));
    if let Some(schedule) = schedule {
        // A schedule that has been replaced since the last step starts again.
        let (scale, clean_steps) = match schedule == state.schedule {
            true => (state.scale.read()?, state.clean_steps.read()?),
            false => (schedule.initial(), 0),
        };
        entries.push(Entry::scalar("loss_scale", scale));
        entries.push(Entry::scalar("clean_steps", i64::from(clean_steps)));
    }
    let (registry, mut params) = (&tensors.registry, Vec::new());
    for (index, (param, step)) in
        registry.params().iter().zip(state.workspace.steps.to_vec()?).enumerate()
    {
        let (name, ParamLayout { len, dtype, treatment }) = (registry.name(index), param.layout);
        let (rule, named) = (&rules[treatment.rule as usize], |key: &str| format!("{name}.{key}"));
        entries.push(Entry::scalar(named("step"), i64::from(step.count)));
        let scalars = rule.scalars.iter().zip(step.scalars);
        entries.extend(scalars.map(|(key, value)| Entry::scalar(named(key), value)));
        entries.extend(
            tensors.low[index].as_ref().map(|low| entry(named("low_part"), param.dims(), low)),
        );

        let (mut moments, mut unused) = (Vec::new(), Vec::new());
        for (bit, (key, _)) in rule.tensors().enumerate() {
            let held = tensors.moment(bit, index).zip(rule.shape_of(bit, param.dims()));
            let Some((moment, shape)) = held else { continue };
            moments.push(key.to_string());
            unused.extend((step.used >> bit & 1 == 0).then(|| key.to_string()));
            match moment {
                Moment::Exact(values) => entries.push(entry(named(key), &shape, values)),
                Moment::Compact(values) => entries.push(entry(named(key), &shape, values)),
                Moment::Quantized { codes, scales } => entries.extend([
                    entry(named(key), &shape, codes),
                    entry(named(&scales_of(key)), &[scales.len()], scales),
                ]),
            }
        }
        let shape = param.shape.as_deref().map(Vec::from);
        let (rule, mode) = (Some(rule.name.into()), Some(treatment.precision));
        params.push(SavedParam {
            name: name.into(),
            len,
            dtype,
            moments,
            unused,
            shape,
            rule,
            mode,
        });
    }
    file::write(file, metadata(rules[0].name, mode.precision, &params), entries)
}
