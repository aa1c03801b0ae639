//! An optimizer's state in a file. `docs/checkpoints.md` describes the format.

mod draft;
mod file;

use std::collections::BTreeMap;
use std::path::Path;

use kernwise::{Buffer, Error, ErrorKind, Result, Storage};
use miniserde::{Deserialize, Serialize, json};

use self::file::{Element, Entry, Reader};
use super::Rule;
use super::param::{Layout, Stored};
use super::state::{Mode, Moment, State};
use super::ticket::Ticket;
use crate::{invalid, require};

const FORMAT: &str = "kernwise-optimizer";
const VERSION: u32 = 1;

/// A parameter in the list that gives their order, on which the last bits of the norm depend.
#[derive(Serialize, Deserialize)]
struct Listed {
    name: String,
    len: usize,
    dtype: Stored,
    /// Those in the file.
    moments: Vec<String>,
    /// Those of them that only other groups have used.
    unused: Vec<String>,
}

/// `scale` is the loss scale and its clean steps, if there is one.
pub fn save<R: Rule>(
    state: &State,
    mode: Mode,
    scale: Option<(f32, u32)>,
    path: &Path,
) -> Result<()> {
    fn entry<S: Storage + Element>(name: String, buffer: &Buffer<S>) -> Entry<'_> {
        Entry::new(name, &[buffer.len()], || buffer.to_vec())
    }

    let mut entries = Vec::from_iter(mode.seed().map(|seed| Entry::scalar("seed", seed as i64)));
    if let Some((scale, clean_steps)) = scale {
        entries.push(Entry::scalar("loss_scale", scale));
        entries.push(Entry::scalar("clean_steps", i64::from(clean_steps)));
    }
    let mut params = Vec::new();
    let (members, tensors) = (state.roster.members().iter().enumerate(), &state.tensors);
    for ((place, member), ticket) in members.zip(state.tickets.to_vec()?) {
        let (name, Layout { len, stored }) = (&member.name, member.layout);
        let (mut moments, mut unused) = (Vec::new(), Vec::new());
        entries.push(Entry::scalar(format!("{name}.step"), i64::from(ticket.context.step)));
        entries
            .extend(tensors.low[place].as_ref().map(|low| entry(format!("{name}.low_part"), low)));
        for (bit, (key, list)) in R::UPDATE.moments.iter().zip(&tensors.moments).enumerate() {
            let Some(moment) = &list[place] else { continue };
            moments.push(key.to_string());
            unused.extend((ticket.used >> bit & 1 == 0).then(|| key.to_string()));
            entries.push(match moment {
                Moment::Exact(buffer) => entry(format!("{name}.{key}"), buffer),
                Moment::Compact(buffer) => entry(format!("{name}.{key}"), buffer),
            });
        }
        params.push(Listed { name: name.clone(), len, dtype: stored, moments, unused });
    }
    let metadata = BTreeMap::from([
        ("format", FORMAT.into()),
        ("version", VERSION.to_string()),
        ("rule", R::NAME.into()),
        ("params", json::to_string(&params)),
    ]);
    file::write(path, metadata, entries)
}

/// Fills a `state` that has the optimizer's device, mode and schedule, and no parameters.
pub fn load<R: Rule>(mut state: State, takes_scale: bool, path: &Path) -> Result<State> {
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

    let mut tickets = Vec::new();
    for (place, listed) in params.iter().enumerate() {
        let name = &listed.name;
        if state.roster.place_of(name).is_some() {
            return Err(damaged(&format!("it lists `{name}` twice")));
        }
        read_tensors::<R>(&mut file, &mut state, listed)?;
        let is_used = |key: String| listed.moments.contains(&key) && !listed.unused.contains(&key);
        let used = R::UPDATE.moments.iter().enumerate();
        let used = used.map(|(bit, key)| u32::from(is_used(key.to_string())) << bit).sum();
        tickets.push(Ticket::after(read_count(&mut file, &format!("{name}.step"))?, used));
        state.roster.enter(place, name, Layout { len: listed.len, stored: listed.dtype });
    }
    if let Some(name) = file.leftover() {
        return Err(damaged(&format!("{} keeps nothing like its `{name}`", R::NAME)));
    }
    state.tickets = state.device.per_tensor(&tickets)?;
    Ok(state)
}

fn failure(error: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, error.to_string())
}

fn damaged(how: &str) -> Error {
    invalid(format!("it is damaged: {how}"))
}

fn missing(key: &str) -> Error {
    damaged(&format!("it has no `{key}`"))
}

fn read_metadata(file: &Reader, rule: &str) -> Result<Vec<Listed>> {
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

fn read_tensors<R: Rule>(file: &mut Reader, state: &mut State, listed: &Listed) -> Result<()> {
    let has_low = state.mode.has_low_part(listed.dtype);
    let low = has_low.then(|| read_buffer(file, state, listed, "low_part")).transpose()?;
    state.tensors.low.push(low);
    for (bit, &key) in R::UPDATE.moments.iter().enumerate() {
        let moment = listed.moments.iter().any(|saved| saved == key).then(|| match state.mode {
            Mode::Exact => read_buffer(file, state, listed, key).map(Moment::Exact),
            Mode::Compact { .. } => read_buffer(file, state, listed, key).map(Moment::Compact),
        });
        state.tensors.moments[bit].push(moment.transpose()?);
    }
    Ok(())
}

fn read_buffer<S: Storage + Element>(
    file: &mut Reader,
    state: &State,
    listed: &Listed,
    key: &str,
) -> Result<Buffer<S>> {
    let name = format!("{}.{key}", listed.name);
    state.device.upload(&file.tensor(&name, &[listed.len])?.ok_or_else(|| missing(&name))?)
}
