//! An optimizer's state in a file. `docs/checkpoints.md` describes the format.

mod draft;
mod file;

use std::collections::BTreeMap;
use std::path::Path;

use kernwise::{Buffer, Device, Error, Result, Storage};
use miniserde::{Deserialize, Serialize, json};

use self::file::{Element, Entry, Reader};
use super::device_state::DeviceState;
use super::loss_scale::LossScale;
use super::param::{Dtype, ParamLayout};
use super::param_state::{Moment, ParamState};
use super::param_step::ParamStep;
use super::rounding::Mode;
use super::rule::Rule;
use crate::{invalid, require};

const FORMAT: &str = "kernwise-optimizer";
const VERSION: u32 = 1;

/// A parameter in the file's list. The list keeps the order, on which the norm's last bits depend.
#[derive(Serialize, Deserialize)]
struct SavedParam {
    name: String,
    len: usize,
    dtype: Dtype,
    /// The names of the moments that the file has for it.
    moments: Vec<String>,
    /// The moments among those that no step has updated, because only other groups use them.
    unused: Vec<String>,
}

/// Writes a checkpoint. `schedule` is the optimizer's loss scale, if it has one.
pub fn save<R: Rule>(
    state: &DeviceState<R::Settings>,
    tensors: &ParamState,
    mode: Mode,
    schedule: Option<LossScale>,
    path: &Path,
) -> Result<()> {
    fn entry<S: Storage + Element>(name: String, buffer: &Buffer<S>) -> Entry<'_> {
        Entry::new(name, &[buffer.len()], || buffer.to_vec())
    }

    let mut entries = Vec::from_iter(mode.seed().map(|seed| Entry::scalar("seed", seed as i64)));
    if let Some(schedule) = schedule {
        // A schedule that has been replaced since the last step starts again.
        let (scale, clean_steps) = match schedule == state.schedule {
            true => (state.scale.read()?, state.clean_steps.read()?),
            false => (schedule.initial(), 0),
        };
        entries.push(Entry::scalar("loss_scale", scale));
        entries.push(Entry::scalar("clean_steps", i64::from(clean_steps)));
    }
    let mut params = Vec::new();
    for ((index, (name, layout)), step) in
        tensors.registry.iter().enumerate().zip(state.steps.to_vec()?)
    {
        let ParamLayout { len, dtype } = layout;
        let (mut moments, mut unused) = (Vec::new(), Vec::new());
        entries.push(Entry::scalar(format!("{name}.step"), i64::from(step.context.step)));
        entries
            .extend(tensors.low[index].as_ref().map(|low| entry(format!("{name}.low_part"), low)));
        for (bit, (key, list)) in R::UPDATE.moments.iter().zip(&tensors.moments).enumerate() {
            let Some(moment) = &list[index] else { continue };
            moments.push(key.to_string());
            unused.extend((step.used >> bit & 1 == 0).then(|| key.to_string()));
            entries.push(match moment {
                Moment::Exact(buffer) => entry(format!("{name}.{key}"), buffer),
                Moment::Compact(buffer) => entry(format!("{name}.{key}"), buffer),
            });
        }
        params.push(SavedParam { name: name.into(), len, dtype, moments, unused });
    }
    let metadata = BTreeMap::from([
        ("format", FORMAT.into()),
        ("version", VERSION.to_string()),
        ("rule", R::NAME.into()),
        ("params", json::to_string(&params)),
    ]);
    file::write(path, metadata, entries)
}

/// Reads a checkpoint into a new `state`, and returns the parameters' buffers, on its device.
pub fn load<R: Rule>(
    state: &mut DeviceState<R::Settings>,
    takes_scale: bool,
    path: &Path,
) -> Result<ParamState> {
    let mut file = Reader::open(path)?;
    let params = read_metadata(&file, R::NAME)?;
    state.mode = match (file.scalar::<i64>("seed")?, state.mode) {
        (None, Mode::Exact) => Mode::Exact,
        (Some(seed), Mode::Compact { .. }) => Mode::Compact { seed: seed as u64 },
        (None, _) => return Err(invalid("it is not compact; load it without calling `compact`")),
        (Some(_), _) => return Err(invalid("it is compact; call `compact` before loading it")),
    };
    if let Some(scale) = file.scalar::<f32>("loss_scale")? {
        require(takes_scale, || "it has a loss scale; call `loss_scale` before loading it".into())?;
        if !(scale > 0.0 && scale.is_finite()) {
            return Err(damaged(&format!("its loss scale is {scale}")));
        }
        state.scale.write(state.schedule.bounded(scale))?;
        state.clean_steps.write(read_count(&mut file, "clean_steps")?)?;
    }

    let (mut steps, mut tensors) = (Vec::new(), ParamState::new(R::UPDATE.moments.len()));
    tensors.device = Some(state.device.clone());
    for (index, saved) in params.iter().enumerate() {
        let name = &saved.name;
        if tensors.registry.index_of(name).is_some() {
            return Err(damaged(&format!("it lists `{name}` twice")));
        }
        let (device, has_low) = (&state.device, state.mode.has_low_part(saved.dtype));
        let low = has_low.then(|| read_buffer(&mut file, device, saved, "low_part"));
        tensors.low.push(low.transpose()?);
        let mut step = ParamStep::default();
        for (bit, &key) in R::UPDATE.moments.iter().enumerate() {
            let is_in = |names: &[String]| names.iter().any(|name| name == key);
            let moment = is_in(&saved.moments).then(|| match state.mode {
                Mode::Exact => read_buffer(&mut file, device, saved, key).map(Moment::Exact),
                _ => read_buffer(&mut file, device, saved, key).map(Moment::Compact),
            });
            tensors.moments[bit].push(moment.transpose()?);
            step.used |= u32::from(is_in(&saved.moments) && !is_in(&saved.unused)) << bit;
        }
        step.context.step = read_count(&mut file, &format!("{name}.step"))?;
        steps.push(step);
        tensors.registry.register(index, name, ParamLayout { len: saved.len, dtype: saved.dtype });
    }
    if let Some(name) = file.leftover() {
        return Err(damaged(&format!("{} keeps nothing like its `{name}`", R::NAME)));
    }
    state.steps = state.device.per_tensor(&steps)?;
    Ok(tensors)
}

fn damaged(how: &str) -> Error {
    invalid(format!("it is damaged: {how}"))
}

fn missing(key: &str) -> Error {
    damaged(&format!("it has no `{key}`"))
}

fn read_metadata(file: &Reader, rule: &str) -> Result<Vec<SavedParam>> {
    require(file.metadata("format") == Some(FORMAT), || {
        "it is not an optimizer's checkpoint; pass a file that `Optimizer::save` wrote".into()
    })?;
    let field = |key| file.metadata(key).ok_or_else(|| missing(key));
    match field("version")?.parse() {
        Ok(VERSION) => {}
        Ok(newer) if newer > VERSION => {
            return Err(invalid(format!(
                "its format version {newer} is newer than this release's {VERSION}; update kernwise"
            )));
        }
        _ => return Err(damaged("its `version` is not a number from 1")),
    }
    let saved = field("rule")?;
    require(saved == rule, || format!("it is from {saved}, not {rule}; load it with that rule"))?;
    json::from_str(field("params")?)
        .map_err(|_| damaged("its `params` are not a list of parameters"))
}

fn read_count(file: &mut Reader, name: &str) -> Result<u32> {
    let count: i64 = file.scalar(name)?.ok_or_else(|| missing(name))?;
    count.try_into().map_err(|_| damaged(&format!("`{name}` is {count}")))
}

fn read_buffer<S: Storage + Element>(
    file: &mut Reader,
    device: &Device,
    saved: &SavedParam,
    key: &str,
) -> Result<Buffer<S>> {
    let name = format!("{}.{key}", saved.name);
    device.upload(&file.tensor(&name, &[saved.len])?.ok_or_else(|| missing(&name))?)
}
