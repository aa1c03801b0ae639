//! The one exchange of a sharded call.
//!
//! Each rank fills slots of its own and leaves zeros in the others, so the sum rounds nothing. All
//! ranks then combine the same numbers, in whatever order the collective added them.

use kernwise::{Buffer, Index, Input, Max, Result, Scalar, View, kernel};

use super::Collective;
use crate::math::cast;
use crate::random::philox;
use crate::require;

/// What a rank makes of a step. The last that any rank takes holds for all.
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stance {
    Empty = 1,
    Ready,
    Skipping,
    Disagreeing,
    Failed,
}

pub struct Poll<'a> {
    pub collective: &'a dyn Collective,
    pub has_voted: bool,
    /// The replicas' norm, and then three lists: each rank's shards' norm, replicas' norm and ballot.
    slots: &'a mut Option<Buffer<f32>>,
}

pub struct Tally<'a> {
    /// Norms whose own norm is the global one.
    pub norms: View<'a, f32>,
    pub stance: Scalar<Stance>,
}

pub fn slot_count(ranks: usize) -> usize {
    1 + 3 * ranks
}

/// Runs `work`, which votes once. If it fails before that, this abstains, so that no rank hangs.
pub fn hold<T>(
    collective: &dyn Collective,
    slots: &mut Option<Buffer<f32>>,
    work: impl FnOnce(&mut Poll) -> Result<T>,
) -> Result<T> {
    let (rank, ranks) = (collective.rank(), collective.ranks());
    require(rank < ranks && ranks <= 1 << 24, || {
        format!("the collective is rank {rank} of {ranks}; number the ranks from 0, below 2^24")
    })?;
    let mut poll = Poll { collective, slots, has_voted: false };
    let outcome = work(&mut poll);
    if !poll.has_voted {
        // The first failure is the one to report.
        let _ = collective.abstain(slot_count(ranks));
    }
    outcome
}

impl Poll<'_> {
    /// Takes the norms of this rank's shards and of its replicas, which count once among all ranks.
    /// The ranks must agree on the last two arguments.
    pub fn vote(
        &mut self,
        [shards, replicas]: &[Scalar<f32>; 2],
        stance: Stance,
        loss_scale: impl Input<f32> + Copy,
        settings: [f32; 2],
    ) -> Result<Tally<'_>> {
        let (device, ranks) = (self.collective.device(), self.collective.ranks());
        let fits = |kept: &Buffer<f32>| kept.device() == device && kept.len() == slot_count(ranks);
        let kept = self.slots.take().filter(fits);
        let slots = self.slots.insert(kept.map_or_else(|| device.zeros(slot_count(ranks)), Ok)?);
        let own = [0, 1, 2].map(|list| (1 + list * ranks + self.collective.rank()) as u32);
        fill::map_into(&mut *slots, Index, own, shards, replicas, stance, loss_scale, settings)?;
        self.has_voted = true;
        self.collective.all_reduce(slots)?;

        let list = |list: usize| slots.slice(1 + list * ranks..1 + (list + 1) * ranks);
        let gravest = graver::reduction(Stance::Empty);
        let stance = read_ballot::reduce(gravest, list(2)?, loss_scale, settings)?;
        // The copies are equal, but for a rank that has none, or a NaN in its own.
        let replicas = cast::reduce::<f32>(Max, list(1)?)?;
        cast::map_into::<f32>(slots.slice_mut(..1)?, &replicas)?;
        Ok(Tally { norms: slots.slice(..=ranks)?, stance })
    }
}

/// A ballot is a stance, in three bits, below these 21. An `f32` holds that exactly.
#[kernel]
fn fingerprint(loss_scale: f32, [first, second]: [f32; 2]) -> u32 {
    philox([loss_scale.to_bits(), first.to_bits(), second.to_bits(), 0], [0; 2])[0] >> 11
}

#[kernel]
fn fill(
    slot: u32,
    own: [u32; 3],
    shards: f32,
    replicas: f32,
    stance: Stance,
    loss_scale: f32,
    settings: [f32; 2],
) -> f32 {
    if slot == own[0] {
        shards
    } else if slot == own[1] {
        replicas
    } else if slot == own[2] {
        (fingerprint(loss_scale, settings) << 3 | stance as u32) as f32
    } else {
        0.0
    }
}

/// A rank that has failed leaves its slots empty.
#[kernel]
fn read_ballot(ballot: f32, loss_scale: f32, settings: [f32; 2]) -> Stance {
    match ballot as u32 & 7 {
        1..=3 if ballot as u32 >> 3 != fingerprint(loss_scale, settings) => Stance::Disagreeing,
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
