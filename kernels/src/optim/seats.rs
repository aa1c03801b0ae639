//! A step's parameters, checked and sorted into the lists that its launches take.

use std::borrow::Cow;
use std::collections::HashMap;

use kernwise::{Device, Result, View, ViewMut, find_overlap};

use super::Param;
use super::param::{Grads, Kind, Layout, Placement};
use super::roster::Roster;
use crate::invalid;

/// A parameter's place is that in the roster. Newcomers follow the members.
pub struct Seats<'a> {
    /// For each place, unless it has no part in this step. It is quick to compare with the last.
    pub kinds: Vec<Option<Kind>>,
    pub lineups: Vec<Lineup<'a>>,
    pub newcomers: Vec<&'a str>,
    roster_len: usize,
    count: usize,
}

/// The parameters of one kind, each at its place, with empty views between them.
pub struct Lineup<'a> {
    pub kind: Kind,
    pub weights: Vec<ViewMut<'a, f32>>,
    /// The gradients are all here, or all in `zeroed`.
    pub kept: Vec<View<'a, f32>>,
    pub zeroed: Vec<ViewMut<'a, f32>>,
}

impl<'a> Lineup<'a> {
    fn new(kind: Kind, room: usize) -> Self {
        let (kept, zeroed) = if kind.is_zeroing { (0, room) } else { (room, 0) };
        let (kept, zeroed) = (Vec::with_capacity(kept), Vec::with_capacity(zeroed));
        Self { kind, weights: Vec::with_capacity(room), kept, zeroed }
    }

    #[cold]
    fn pad(&mut self, len: usize, device: &'a Device) {
        self.weights.resize_with(len, || ViewMut::empty(device));
        match self.kind.is_zeroing {
            true => self.zeroed.resize_with(len, || ViewMut::empty(device)),
            false => self.kept.resize_with(len, || View::empty(device)),
        }
    }

    #[inline(always)]
    fn put(&mut self, place: usize, param: Param<'a>, device: &'a Device) {
        #[inline(always)]
        fn put<T>(list: &mut Vec<T>, place: usize, view: T) {
            if place == list.len() { list.push(view) } else { list[place] = view }
        }

        if place > self.weights.len() {
            self.pad(place, device);
        }
        put(&mut self.weights, place, param.weights);
        match param.grads {
            Grads::Kept(grads) => put(&mut self.kept, place, grads),
            Grads::Zeroed(grads) => put(&mut self.zeroed, place, grads),
        }
    }

    #[inline]
    fn grads(&self, place: usize) -> View<'_, f32> {
        if self.kind.is_zeroing { self.zeroed[place].view() } else { self.kept[place].clone() }
    }

    /// The weights and then the gradients, each with whether the step writes it.
    fn views(&self) -> impl Iterator<Item = (View<'_, f32>, bool)> + Clone {
        let written = self.weights.iter().chain(&self.zeroed).map(|view| (view.view(), true));
        written.chain(self.kept.iter().map(|view| (view.clone(), false)))
    }
}

impl<'a> Seats<'a> {
    /// Checks `params` against each other and against the earlier steps.
    pub fn new<'p: 'a>(
        roster: &Roster,
        params: impl Iterator<Item = Param<'p>>,
        device: &'a Device,
    ) -> Result<Self> {
        let members = roster.members();
        let (kinds, roster_len) = (vec![None; members.len()], members.len());
        let (lineups, newcomers, count) = Default::default();
        let mut seats = Self { kinds, lineups, newcomers, roster_len, count };
        let (mut new_places, mut expected) = (HashMap::new(), 0);
        for param in params {
            let (name, kind) = (param.name, param.kind());
            // The order is usually last step's, which saves hashing the name.
            let place = match members.get(expected) {
                Some(member) if member.name == name => expected,
                _ => roster.place_of(name).unwrap_or_else(|| {
                    *new_places.entry(name).or_insert_with(|| seats.welcome(name))
                }),
            };
            if seats.kinds[place].replace(kind).is_some() {
                return Err(invalid(format!(
                    "two parameters are named `{name}`; give each its own name"
                )));
            }
            let before = members.get(place).filter(|_| !roster.is_unconfirmed);
            check(&param, before.map_or(param.weights.len(), |it| it.layout.len), device)?;
            seats.lineup_for(kind).put(place, param, device);
            (expected, seats.count) = (place + 1, seats.count + 1);
        }
        seats.lineups.iter_mut().for_each(|lineup| lineup.pad(seats.kinds.len(), device));
        seats.check_disjoint(roster)?;
        if roster.is_unconfirmed {
            roster.fits(seats.layouts().map(|(place, it)| (seats.name(place, roster), it)))?;
        }
        Ok(seats)
    }

    fn welcome(&mut self, name: &'a str) -> usize {
        self.newcomers.push(name);
        self.kinds.push(None);
        self.kinds.len() - 1
    }

    #[inline]
    fn lineup_for(&mut self, kind: Kind) -> &mut Lineup<'a> {
        let index = self.lineups.iter().position(|lineup| lineup.kind == kind);
        let index = index.unwrap_or_else(|| {
            self.lineups.push(Lineup::new(kind, self.roster_len));
            self.lineups.len() - 1
        });
        &mut self.lineups[index]
    }

    /// The places that take part, in order.
    fn taken(&self) -> impl Iterator<Item = (usize, &Lineup<'a>)> {
        self.kinds.iter().enumerate().filter_map(|(place, &kind)| {
            Some((place, self.lineups.iter().find(|lineup| Some(lineup.kind) == kind)?))
        })
    }

    pub fn layouts(&self) -> impl Iterator<Item = (usize, Layout)> {
        self.taken().map(|(place, Lineup { kind, weights, .. })| {
            (place, Layout { len: weights[place].len(), stored: kind.stored })
        })
    }

    /// Those of the `wanted` kinds. They are in the roster's order, so that their norm has the same
    /// bits however they were listed.
    pub fn grads(&self, wanted: impl Fn(Kind) -> bool) -> Cow<'_, [View<'_, f32>]> {
        match &self.lineups[..] {
            [Lineup { kind, kept, .. }] if wanted(*kind) && kept.len() == self.count => kept.into(),
            _ => {
                let picked = self.taken().filter(|(_, lineup)| wanted(lineup.kind));
                picked.map(|(place, lineup)| lineup.grads(place)).collect()
            }
        }
    }

    /// The name of a parameter that may be a piece of a larger tensor, if there is one.
    pub fn first_split<'n>(&'n self, roster: &'n Roster) -> Option<&'n str> {
        let (place, _) = self.taken().find(|(_, it)| it.kind.placement == Placement::Split)?;
        Some(self.name(place, roster))
    }

    pub fn name<'n>(&'n self, place: usize, roster: &'n Roster) -> &'n str {
        match place.checked_sub(self.roster_len) {
            Some(newcomer) => self.newcomers[newcomer],
            None => &roster.members()[place].name,
        }
    }

    fn check_disjoint(&self, roster: &Roster) -> Result<()> {
        let Some(pair) = find_overlap(self.lineups.iter().flat_map(Lineup::views)) else {
            return Ok(());
        };
        let [one, other] = pair.map(|position| {
            let (list, place) = (position / self.kinds.len(), position % self.kinds.len());
            format!("the {} of `{}`", ["weights", "gradients"][list % 2], self.name(place, roster))
        });
        Err(invalid(format!(
            "{one} and {other} share memory; list tied weights once, with the sum of their gradients"
        )))
    }
}

/// `before` is the parameter's length in earlier steps.
#[inline(always)]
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
