//! The parameters that an optimizer has met, each with its moments, in the order of meeting.
//!
//! That order never changes, so per-tensor values on the device need no shuffling when a step
//! lists its parameters differently, or leaves some out.

use std::collections::HashMap;

use kernwise::{Buffer, Device, Result, View, ViewMut};

use super::Param;
use super::rule::Lists;
use crate::require;

#[derive(Default)]
pub struct Roster {
    members: Vec<Member>,
    places: HashMap<String, usize>,
}

pub struct Member {
    name: String,
    len: usize,
    moments: Vec<Buffer<f32>>,
}

/// A step's parameters, each at its place in the roster. Newcomers follow the members.
pub struct Seating<'a>(Vec<Option<Param<'a>>>);

impl Roster {
    /// Checks `params` against each other and against the earlier steps.
    pub fn seat<'a>(
        &self,
        params: impl Iterator<Item = Param<'a>>,
        device: &Device,
    ) -> Result<Seating<'a>> {
        let mut seats: Vec<_> = self.members.iter().map(|_| None).collect();
        let mut newcomers = HashMap::new();
        let mut expected = 0;
        for param in params {
            let name = param.name;
            // The order is usually last step's, which saves hashing the name.
            let as_expected = self.members.get(expected).filter(|member| member.name == name);
            let known = as_expected.map(|_| expected).or_else(|| self.places.get(name).copied());
            let place = known.unwrap_or_else(|| *newcomers.entry(name).or_insert(seats.len()));
            if place == seats.len() {
                seats.push(None);
            }
            require(seats[place].is_none(), || {
                format!("cannot step: two parameters are named `{name}`; give each its own name")
            })?;
            check(&param, self.members.get(place), device)?;
            seats[place] = Some(param);
            expected = place + 1;
        }
        Ok(Seating(seats))
    }

    /// Allocates what the newcomers need, and changes nothing yet.
    pub fn newcomers(&self, seating: &Seating, moments: usize) -> Result<Vec<Member>> {
        let newcomers = seating.0[self.members.len()..].iter().flatten().map(|param| {
            let (len, device) = (param.weights.len(), param.weights.device());
            let moments = (0..moments).map(|_| device.zeros(len)).collect::<Result<_>>()?;
            Ok(Member { name: param.name.to_owned(), len, moments })
        });
        newcomers.collect()
    }

    pub fn admit(&mut self, newcomers: Vec<Member>) {
        for member in newcomers {
            self.places.insert(member.name.clone(), self.members.len());
            self.members.push(member);
        }
    }

    pub fn lists<'a>(
        &'a mut self,
        seating: Seating<'a>,
        moments: usize,
        device: &'a Device,
    ) -> Lists<'a> {
        let count = self.members.len();
        let mut lists = Lists {
            weights: Vec::with_capacity(count),
            grads: Vec::with_capacity(count),
            moments: (0..moments).map(|_| Vec::with_capacity(count)).collect(),
        };
        for (member, seat) in self.members.iter_mut().zip(seating.0) {
            for (list, moment) in lists.moments.iter_mut().zip(&mut member.moments) {
                list.push(if seat.is_some() { moment.view_mut() } else { ViewMut::empty(device) });
            }
            let absent = || (ViewMut::empty(device), View::empty(device));
            let (weights, grads) = seat.map_or_else(absent, |param| (param.weights, param.grads));
            lists.weights.push(weights);
            lists.grads.push(grads);
        }
        lists
    }
}

impl Seating<'_> {
    pub fn attendance(&self) -> Vec<bool> {
        self.0.iter().map(Option::is_some).collect()
    }
}

fn check(param: &Param, member: Option<&Member>, device: &Device) -> Result<()> {
    let Param { name, weights, grads } = param;
    require(grads.len() == weights.len(), || {
        format!(
            "cannot step: `{name}` has {} weights but {} gradients; pass one gradient for each weight",
            weights.len(),
            grads.len()
        )
    })?;
    let before = member.map_or(weights.len(), |member| member.len);
    require(weights.len() == before, || {
        format!(
            "cannot step: `{name}` has {} weights but had {before} in an earlier step; give a \
             resized tensor a new name",
            weights.len()
        )
    })?;
    for (part, place) in [("weights", weights.device()), ("gradients", grads.device())] {
        require(place == device, || {
            format!(
                "cannot step: the {part} of `{name}` are on {} but the optimizer is on {}; use \
                 one optimizer for each device",
                place.name(),
                device.name()
            )
        })?;
    }
    Ok(())
}
