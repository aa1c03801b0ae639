//! The one all-reduce of a sharded call, which shares every rank's norms and status.
//!
//! Each rank fills slots of its own and leaves zeros in the others, so the sum rounds nothing. All
//! ranks then combine the same numbers, in whatever order the collective added them.

use kernwise::{Buffer, Index, Input, Max, Result, Scalar, View, kernel};

use super::Collective;
use crate::math::cast;
use crate::random::philox;
use crate::require;

/// Whether a rank can take a step. The greatest status of any rank applies to all of them.
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RankStatus {
    Empty = 1,
    Ready,
    Skipping,
    Disagreeing,
    Failed,
}

/// One rank's part in the all-reduce.
pub struct RankExchange<'a> {
    pub collective: &'a dyn Collective,
    /// Whether this rank has entered the all-reduce, after which the others go on without it.
    pub has_sent: bool,
    /// The replicas' norm, and then three lists by rank: shard norms, replica norms and statuses.
    slots: &'a mut Option<Buffer<f32>>,
}

pub fn slot_count(ranks: usize) -> usize {
    1 + 3 * ranks
}

/// Runs `work`, which calls [`RankExchange::share`] once. If it fails before that, this rank sends
/// zeros, so that the others do not hang.
pub fn with_exchange<T>(
    collective: &dyn Collective,
    slots: &mut Option<Buffer<f32>>,
    work: impl FnOnce(&mut RankExchange) -> Result<T>,
) -> Result<T> {
    let (rank, ranks) = (collective.rank(), collective.ranks());
    require(rank < ranks && ranks <= 1 << 24, || {
        format!("the collective is rank {rank} of {ranks}; number the ranks from 0, below 2^24")
    })?;
    let mut exchange = RankExchange { collective, slots, has_sent: false };
    let outcome = work(&mut exchange);
    if !exchange.has_sent {
        // The first failure is the one to report.
        let _ = collective.abstain(slot_count(ranks));
    }
    outcome
}

impl RankExchange<'_> {
    /// Sends the norms of this rank's shards and replicas. Returns values whose norm is the global
    /// one, and the common status, which is `Disagreeing` if `loss_scale` or `settings` differ.
    pub fn share(
        &mut self,
        [shards, replicas]: &[Scalar<f32>; 2],
        status: RankStatus,
        loss_scale: impl Input<f32> + Copy,
        settings: [f32; 2],
    ) -> Result<(View<'_, f32>, Scalar<RankStatus>)> {
        let (device, ranks) = (self.collective.device(), self.collective.ranks());
        let fits = |kept: &Buffer<f32>| kept.device() == device && kept.len() == slot_count(ranks);
        let kept = self.slots.take().filter(fits);
        let slots = self.slots.insert(kept.map_or_else(|| device.zeros(slot_count(ranks)), Ok)?);
        let own = [0, 1, 2].map(|list| (1 + list * ranks + self.collective.rank()) as u32);
        fill::map_into(&mut *slots, Index, own, shards, replicas, status, loss_scale, settings)?;
        self.has_sent = true;
        self.collective.all_reduce(slots)?;

        let list = |list: usize| slots.slice(1 + list * ranks..1 + (list + 1) * ranks);
        let greatest = max_status::reduction(RankStatus::Empty);
        let status = decode_status::reduce(greatest, list(2)?, loss_scale, settings)?;
        // Ranks have equal replica norms, unless one has no replicas or a NaN, so take the largest.
        let replicas = cast::reduce::<f32>(Max, list(1)?)?;
        cast::map_into::<f32>(slots.slice_mut(..1)?, &replicas)?;
        Ok((slots.slice(..=ranks)?, status))
    }
}

/// A 21-bit hash of what the ranks must agree on. With a 3-bit status it fits an `f32` exactly.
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
    status: RankStatus,
    loss_scale: f32,
    settings: [f32; 2],
) -> f32 {
    if slot == own[0] {
        shards
    } else if slot == own[1] {
        replicas
    } else if slot == own[2] {
        (fingerprint(loss_scale, settings) << 3 | status as u32) as f32
    } else {
        0.0
    }
}

/// Reads a rank's status slot. One that has failed leaves a zero there.
#[kernel]
fn decode_status(slot: f32, loss_scale: f32, settings: [f32; 2]) -> RankStatus {
    match slot as u32 & 7 {
        1..=3 if slot as u32 >> 3 != fingerprint(loss_scale, settings) => RankStatus::Disagreeing,
        1 => RankStatus::Empty,
        2 => RankStatus::Ready,
        3 => RankStatus::Skipping,
        _ => RankStatus::Failed,
    }
}

#[kernel]
fn max_status(a: RankStatus, b: RankStatus) -> RankStatus {
    if a as u32 > b as u32 { a } else { b }
}
