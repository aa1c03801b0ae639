//! The parameters that an optimizer has met, in the order of meeting.
//!
//! That order never changes, so per-tensor values on the device need no shuffling when a step
//! lists its parameters differently, or leaves some out.

use std::collections::HashMap;

use kernwise::{Device, Result, find_overlap};

use super::Param;
use super::param::{Grads, Kind, Layout};
use crate::{invalid, require};

#[derive(Clone, Default)]
pub struct Roster {
    members: Vec<Member>,
    places: HashMap<String, usize>,
    /// Whether it comes from a checkpoint that no step has been compared with yet.
    pub is_unconfirmed: bool,
}

#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub layout: Layout,
    /// The name's [`stream`].
    pub stream: [u32; 2],
}

/// A step's parameters, each at its place in the roster. Newcomers follow the members.
pub struct Seats<'a> {
    pub params: Vec<Option<Param<'a>>>,
    /// The same in brief, which is quick to compare with the last step's.
    pub kinds: Vec<Option<Kind>>,
}

/// The 64-bit FNV-1a hash. Resuming from a checkpoint needs one that never changes.
fn stream(name: &str) -> [u32; 2] {
    let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = name.bytes().fold(0xcbf2_9ce4_8422_2325, mix);
    [hash as u32, (hash >> 32) as u32]
}

impl Roster {
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn contains(&self, name: &str) -> bool {
        self.places.contains_key(name)
    }

    /// Records the parameter at `place`, which is a member's or the next one.
    pub fn enter(&mut self, place: usize, name: &str, layout: Layout) {
        if let Some(member) = self.members.get_mut(place) {
            member.layout = layout;
        } else {
            self.places.insert(name.to_owned(), place);
            self.members.push(Member { name: name.to_owned(), layout, stream: stream(name) });
        }
    }

    /// Checks `params` against each other and against the earlier steps.
    pub fn seat<'a>(
        &self,
        params: impl Iterator<Item = Param<'a>>,
        device: &Device,
    ) -> Result<Seats<'a>> {
        let mut seats = Vec::with_capacity(self.members.len());
        let mut kinds = vec![None; self.members.len()];
        let mut newcomers = HashMap::new();
        let mut expected = 0;
        for param in params {
            let name = param.name;
            // The order is usually last step's, which saves hashing the name.
            let as_expected = self.members.get(expected).filter(|member| member.name == name);
            let known = as_expected.map(|_| expected).or_else(|| self.places.get(name).copied());
            let place = known.unwrap_or_else(|| *newcomers.entry(name).or_insert(kinds.len()));
            if place == kinds.len() {
                kinds.push(None);
            }
            if kinds[place].replace(param.kind()).is_some() {
                return Err(invalid(format!(
                    "two parameters are named `{name}`; give each its own name"
                )));
            }
            let before = self.members.get(place).filter(|_| !self.is_unconfirmed);
            check(&param, before.map_or(param.weights.len(), |it| it.layout.len), device)?;
            if place < seats.len() {
                seats[place] = Some(param);
            } else {
                seats.resize_with(place, || None);
                seats.push(Some(param));
            }
            expected = place + 1;
        }
        seats.resize_with(kinds.len(), || None);
        check_disjoint(&seats)?;
        if self.is_unconfirmed {
            self.fits(seats.iter().flatten().map(|param| (param.name, param.layout())))?;
        }
        Ok(Seats { params: seats, kinds })
    }

    /// Checks that a checkpoint's roster is that of the same model as `params`. Either may have
    /// names that the other lacks, since gradients come and go; if both do, they were renamed.
    pub fn fits<'a>(&self, params: impl Iterator<Item = (&'a str, Layout)>) -> Result<()> {
        let (mut is_met, mut stranger) = (vec![false; self.members.len()], None);
        for (name, given) in params {
            let Some(&place) = self.places.get(name) else {
                stranger.get_or_insert(name);
                continue;
            };
            let saved = self.members[place].layout;
            require(given.len == saved.len, || {
                format!(
                    "`{name}` has {} weights but {} in the checkpoint; load one of this model",
                    given.len, saved.len
                )
            })?;
            require(given.stored == saved.stored, || {
                format!(
                    "`{name}` is stored as {:?} but as {:?} in the checkpoint; if that is meant, \
                     use `load_lenient`",
                    given.stored, saved.stored
                )
            })?;
            is_met[place] = true;
        }
        let Some((stranger, unmet)) = stranger.zip(is_met.iter().position(|met| !met)) else {
            return Ok(());
        };
        Err(invalid(format!(
            "the checkpoint has no `{stranger}`, and its `{}` is not among the parameters; use \
                 the names that it was saved with, or else `load_lenient`",
            self.members[unmet].name
        )))
    }
}

fn check_disjoint(seats: &[Option<Param>]) -> Result<()> {
    let params = seats.iter().filter_map(Option::as_ref);
    let weights = params.clone().map(|param| (param.weights.view(), true));
    let grads = params.clone().map(|it| (it.grads.view(), matches!(it.grads, Grads::Zeroed(_))));
    let Some(pair) = find_overlap(weights.chain(grads)) else { return Ok(()) };
    let names: Vec<_> = params.map(|param| param.name).collect();
    let [one, other] = pair.map(|position| {
        let part = ["weights", "gradients"][position / names.len()];
        format!("the {part} of `{}`", names[position % names.len()])
    });
    Err(invalid(format!(
        "{one} and {other} share memory; list tied weights once, with the sum of their gradients"
    )))
}

/// `before` is the parameter's length in earlier steps.
#[inline]
fn check(param: &Param, before: usize, device: &Device) -> Result<()> {
    let (weights, grads) = (&param.weights, param.grads.view());
    let lengths_agree = weights.len() == before && grads.len() == before;
    if lengths_agree && weights.device() == device && grads.device() == device {
        return Ok(());
    }
    Err(invalid(fault(param, before, device)))
}

#[cold]
fn fault(param: &Param, before: usize, device: &Device) -> String {
    let (name, len, grads) = (param.name, param.weights.len(), param.grads.view());
    if grads.len() != len {
        let count = grads.len();
        return format!(
            "`{name}` has {len} weights but {count} gradients; pass one gradient for each weight"
        );
    }
    if len != before {
        return format!(
            "`{name}` has {len} weights but had {before} in an earlier step; give a resized tensor a \
             new name"
        );
    }
    let (part, place) = match param.weights.device() {
        place if place != device => ("weights", place.name()),
        _ => ("gradients", grads.device().name()),
    };
    format!(
        "the {part} of `{name}` are on {place} but the optimizer is on {}; use one optimizer for each \
         device",
        device.name()
    )
}
