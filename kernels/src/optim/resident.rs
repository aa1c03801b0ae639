//! A step's launches: reduce the gradients, decide, advance each tensor's ticket, update.

use std::sync::Arc;

use kernwise::{Device, Holds, PerTensor, Result, Scalar, Sum, Value, ViewMut};

use super::fuse::{LayerSquares, Pass, Update};
use super::groups::Resolved;
use super::guard::{Terms, Verdict, decide, unscaled_norm};
use super::param::{Kind, Placement};
use super::rounding::Keeping;
use super::seats::{Lineup, Seats};
use super::state::{Mode, State};
use super::ticket::{Order, tick};
use crate::collective::poll::{Poll, Stance};
use crate::norm::euclidean::{Squares, scaled_squares};
use crate::require;

/// Enough for a caller who reads each report a few steps late.
const VERDICTS: usize = 8;

/// An optimizer's state on a device, and the memory that its steps work in.
pub struct Resident<S> {
    pub state: State,
    /// Whether a step failed after it had begun to change the state.
    pub is_torn: bool,
    update: Update<S>,
    /// A bit for each moment that any group uses. All parameters get those, to share a launch.
    uses: u32,
    /// What the two below were made from, so that only a change is uploaded.
    prepared: (Vec<Option<Kind>>, Vec<Resolved<S>>),
    orders: PerTensor<Order>,
    settings: PerTensor<S>,
    squares: Scalar<Squares>,
    layer_squares: PerTensor<LayerSquares>,
    /// One that no `Step` still holds is used again.
    verdicts: Vec<Arc<Scalar<Verdict>>>,
}

impl<S: Value + PartialEq> Resident<S> {
    pub fn new(state: State, update: Update<S>) -> Result<Self> {
        let device = &state.device;
        let verdicts =
            (0..VERDICTS).map(|_| device.scalar(Verdict::unguarded(Stance::Empty)).map(Arc::new));
        Ok(Self {
            is_torn: false,
            update,
            uses: 0,
            prepared: Default::default(),
            orders: device.per_tensor(&[])?,
            settings: device.per_tensor(&[])?,
            squares: device.scalar(Squares::default())?,
            layer_squares: device.per_tensor(&[])?,
            verdicts: verdicts.collect::<Result<_>>()?,
            state,
        })
    }

    /// Allocates and uploads what the step needs. If that fails, the state is as it was.
    pub fn prepare(
        &mut self,
        seats: &Seats,
        groups: &[Resolved<S>],
        group_of: &[usize],
    ) -> Result<()> {
        let (kinds, known) = &self.prepared;
        let needs = |group: &Resolved<S>| group.uses;
        if *kinds != seats.kinds || !known.iter().map(needs).eq(groups.iter().map(needs)) {
            self.prepared = Default::default();
            let (device, len) = (&self.state.device, group_of.len());
            if self.orders.len() != len {
                let squares = if self.update.measure.is_some() { len } else { 0 };
                (self.layer_squares, self.settings, self.orders) = (
                    device.per_tensor(&vec![LayerSquares::default(); squares])?,
                    device.per_tensor(&vec![groups[0].settings; len])?,
                    device.per_tensor(&vec![Order::default(); len])?,
                );
            }
            self.uses = group_of.iter().fold(0, |uses, &group| uses | groups[group].uses);
            self.state.provide(seats, self.uses)?;
            self.prepared.0.clone_from(&seats.kinds);
        }
        self.retune(groups, group_of)
    }

    /// Uploads the hyperparameters that have changed, for the parameters of the last step.
    pub fn retune(&mut self, groups: &[Resolved<S>], group_of: &[usize]) -> Result<()> {
        let (kinds, known) = &mut self.prepared;
        if known == groups || kinds.len() != self.orders.len() {
            return Ok(());
        }
        let groups_in_order = || group_of[..kinds.len()].iter().map(|&group| &groups[group]);
        require(groups_in_order().all(|group| group.uses & !self.uses == 0), || {
            "the new settings need another moment; take a step with them, and capture again".into()
        })?;
        let ordering = |group: &Resolved<S>| (group.uses, group.shares);
        if !std::mem::take(known).iter().map(ordering).eq(groups.iter().map(ordering)) {
            let members = self.state.roster.members().iter().zip(&*kinds);
            let orders = members.zip(groups_in_order()).map(|((member, kind), group)| Order {
                has_grad: kind.is_some(),
                uses: group.uses,
                shares: group.shares,
                stream: member.stream,
            });
            self.orders.write(&Vec::from_iter(orders))?;
        }
        self.settings.write(&Vec::from_iter(groups_in_order().map(|group| group.settings)))?;
        known.extend_from_slice(groups);
        Ok(())
    }

    /// Queues the step that has been prepared, and returns its verdict if the device makes one. It
    /// leaves `is_torn` for the caller to clear.
    pub fn queue(
        &mut self,
        seats: Seats,
        terms: Terms,
        stance: Stance,
        mut poll: Option<&mut Poll>,
    ) -> Result<Option<Arc<Scalar<Verdict>>>> {
        let is_judged = terms.needs_norm || poll.is_some();
        let mut verdict = is_judged.then(|| self.spare_verdict()).transpose()?;
        let measured = self.measure(&seats, terms, stance, poll.as_deref_mut());
        // After a vote the other ranks go on, whatever happens here.
        self.is_torn = measured.is_ok() || poll.is_some_and(|poll| poll.has_voted);
        let shared_stance = measured?;

        let Self { state, squares, orders, .. } = self;
        let State { tickets, scale, clean_steps, mode, .. } = state;
        if let Some(verdict) = &mut verdict {
            match &shared_stance {
                Some(it) => {
                    decide::map_into(&mut *verdict, scale, clean_steps, &*squares, true, terms, it)
                }
                None => decide::map_into(
                    &mut *verdict,
                    scale,
                    clean_steps,
                    &*squares,
                    false,
                    terms,
                    stance,
                ),
            }?;
            tick::launch(tickets, &*orders, &*verdict, mode.rounding())?;
        } else {
            tick::launch(tickets, &*orders, Verdict::unguarded(stance), mode.rounding())?;
        }
        for lineup in seats.lineups {
            self.apply(lineup, &seats.kinds)?;
        }
        let verdict = verdict.map(Arc::new);
        self.verdicts.extend(verdict.clone().filter(|_| self.verdicts.len() < VERDICTS));
        Ok(verdict)
    }

    /// Sums the gradients' squares, if they are needed. With a poll the sum is over all ranks and
    /// already unscaled, and this returns the stance of them all.
    fn measure(
        &mut self,
        seats: &Seats,
        terms: Terms,
        stance: Stance,
        poll: Option<&mut Poll>,
    ) -> Result<Option<Scalar<Stance>>> {
        let Some(poll) = poll else {
            if terms.needs_norm {
                scaled_squares::reduce_into(&mut self.squares, Sum, &*seats.grads(|_| true))?;
            }
            return Ok(None);
        };
        let [shards, replicas] = [false, true].map(|is_replicated| {
            let counts = |kind: Kind| (kind.placement == Placement::Replicated) == is_replicated;
            let grads = seats.grads(|kind| terms.needs_norm && counts(kind));
            unscaled_norm::reduce(Sum, &scaled_squares::reduce(Sum, &*grads)?, &self.state.scale)
        });
        let settings = [terms.max_norm, f32::from(u8::from(terms.needs_norm))];
        let tally = poll.vote(&[shards?, replicas?], stance, &self.state.scale, settings)?;
        scaled_squares::reduce_into(&mut self.squares, Sum, tally.norms)?;
        Ok(Some(tally.stance))
    }

    fn apply(&mut self, lineup: Lineup, kinds: &[Option<Kind>]) -> Result<()> {
        let Lineup { kind, weights, kept, zeroed } = lineup;
        let State { device, mode, tensors, tickets, .. } = &mut self.state;
        let low = mode.has_low_part(kind.stored);
        let low = low.then(|| line_up(&mut tensors.low, kinds, kind, device));
        let moments = tensors.moments.iter_mut().enumerate().map(|(bit, list)| {
            (self.uses >> bit & 1 == 1).then(|| line_up(list, kinds, kind, device))
        });
        let mut pass = Pass {
            weights,
            low,
            kept: (!kind.is_zeroing).then_some(kept),
            zeroed: kind.is_zeroing.then_some(zeroed),
            moments: moments.collect(),
            tickets,
            settings: &self.settings,
            stored: kind.stored,
        };

        if let Some(measure) = self.update.measure {
            measure(&pass, &mut self.layer_squares)?;
            (self.update.note_norms)(pass.tickets, &self.layer_squares, pass.settings)?;
        }
        let keeping = if *mode == Mode::Exact { Keeping::Exact } else { Keeping::Stochastic };
        self.update.apply(keeping, &mut pass)
    }

    fn spare_verdict(&mut self) -> Result<Scalar<Verdict>> {
        let spare = self.verdicts.iter().position(|verdict| Arc::strong_count(verdict) == 1);
        let reused = spare.and_then(|index| Arc::into_inner(self.verdicts.swap_remove(index)));
        reused.map_or_else(|| self.state.device.scalar(Verdict::unguarded(Stance::Empty)), Ok)
    }
}

/// The tensors at the places that have this `kind`, with empty views between them.
fn line_up<'a, T, V: Holds<V>>(
    tensors: &'a mut [Option<T>],
    kinds: &[Option<Kind>],
    kind: Kind,
    device: &'a Device,
) -> Vec<ViewMut<'a, V>>
where
    &'a mut T: Into<ViewMut<'a, V>>,
{
    let views = tensors.iter_mut().zip(kinds).map(|(tensor, &other)| match tensor {
        Some(tensor) if other == Some(kind) => tensor.into(),
        _ => ViewMut::empty(device),
    });
    views.collect()
}
