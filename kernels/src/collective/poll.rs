//! The one exchange of a sharded call.
//!
//! Each rank fills slots of its own and leaves zeros in the others, so the sum rounds nothing. All
//! ranks then combine the same numbers, in whatever order the collective added them.

use kernwise::{Buffer, Index, Input, Max, Result, Scalar, View, kernel};

use super::Collective;
use crate::math::cast;
use crate::require;

/// What a rank makes of a step. The last that any rank takes holds for all.
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stance {
    Empty = 1,
    Ready,
    Skipping,
    Failed,
}

pub struct Poll<'a> {
    pub collective: &'a dyn Collective,
    /// The replicas' norm, and then three lists: each rank's shards' norm, replicas' norm and stance.
    slots: &'a mut Buffer<f32>,
    has_voted: bool,
}

pub struct Tally<'a> {
    /// Norms whose own norm is the global one.
    pub norms: View<'a, f32>,
    pub stance: Scalar<Stance>,
}

/// Runs `work`, which votes once. If it fails before that, this does, so that no rank hangs.
pub fn hold<T>(
    collective: &dyn Collective,
    slots: &mut Option<Buffer<f32>>,
    work: impl FnOnce(&mut Poll) -> Result<T>,
) -> Result<T> {
    let (device, rank, ranks) = (collective.device(), collective.rank(), collective.ranks());
    require(rank < ranks && ranks <= 1 << 24, || {
        format!("the collective is rank {rank} of {ranks}; number the ranks from 0, below 2^24")
    })?;
    let slots = match slots.take().filter(|it| it.device() == device && it.len() == 1 + 3 * ranks) {
        Some(kept) => slots.insert(kept),
        None => slots.insert(device.zeros(1 + 3 * ranks)?),
    };
    let mut poll = Poll { collective, slots, has_voted: false };
    let outcome = work(&mut poll);
    if !poll.has_voted {
        // The first failure is the one to report.
        let _ = poll.cast_vote(0.0, 0.0, Stance::Failed);
    }
    outcome
}

impl Poll<'_> {
    /// Takes the norms of this rank's shards and of its replicas, which count once among all ranks.
    pub fn vote(
        &mut self,
        shards: impl Input<f32>,
        replicas: impl Input<f32>,
        stance: Stance,
    ) -> Result<Tally<'_>> {
        self.cast_vote(shards, replicas, stance)?;
        let ranks = self.collective.ranks();
        let list = |number: usize| self.slots.slice(1 + number * ranks..1 + (number + 1) * ranks);
        let stance = read_stance::reduce(graver::reduction(Stance::Empty), list(2)?)?;
        // The copies are equal, but for a rank that has none, or a NaN in its own.
        let replicas = cast::reduce::<f32>(Max, list(1)?)?;
        cast::map_into::<f32>(self.slots.slice_mut(..1)?, &replicas)?;
        Ok(Tally { norms: self.slots.slice(..=ranks)?, stance })
    }

    fn cast_vote(
        &mut self,
        shards: impl Input<f32>,
        replicas: impl Input<f32>,
        stance: Stance,
    ) -> Result<()> {
        let [rank, ranks] = [self.collective.rank(), self.collective.ranks()].map(|it| it as u32);
        fill_slots::map_into(&mut *self.slots, Index, 1 + rank, ranks, shards, replicas, stance)?;
        self.has_voted = true;
        self.collective.all_reduce(self.slots)
    }
}

#[kernel]
fn fill_slots(slot: u32, own: u32, ranks: u32, shards: f32, replicas: f32, stance: Stance) -> f32 {
    if slot == own {
        shards
    } else if slot == own + ranks {
        replicas
    } else if slot == own + 2 * ranks {
        stance as u32 as f32
    } else {
        0.0
    }
}

/// A slot that was never filled is a failure too.
#[kernel]
fn read_stance(slot: f32) -> Stance {
    match slot as u32 {
        1 => Stance::Empty,
        2 => Stance::Ready,
        3 => Stance::Skipping,
        _ => Stance::Failed,
    }
}

#[kernel]
fn graver(a: Stance, b: Stance) -> Stance {
    if a as u32 > b as u32 { a } else { b }
}
