//! A step's launches: reduce the gradients, decide, advance each tensor's ticket, update.

use std::sync::Arc;

use kernwise::{Device, PerTensor, Result, Scalar, Sum, Value, View, ViewMut};

use super::fuse::{LayerSquares, Pass, Update};
use super::groups::Resolved;
use super::guard::{Terms, Verdict, decide};
use super::param::{Grads, Param, Stored};
use super::roster::{Seats, stream};
use super::rounding::{Grid, Keeping};
use super::state::{Mode, State};
use super::ticket::{Order, note_norms, tick};
use crate::norm::euclidean::{Squares, sorted_square};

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
    orders: Mirror<Order>,
    settings: Mirror<S>,
    squares: Scalar<Squares>,
    layer_squares: PerTensor<LayerSquares>,
    /// The oldest comes first. One that no `Step` still holds is used again.
    verdicts: Vec<Arc<Scalar<Verdict>>>,
}

/// Parameters that are alike in this share a launch.
#[derive(Clone, Copy, PartialEq)]
struct Kind {
    stored: Stored,
    is_zeroing: bool,
}

impl Kind {
    fn of(param: &Param) -> Self {
        Self { stored: param.layout().stored, is_zeroing: matches!(param.grads, Grads::Zeroed(_)) }
    }
}

impl<S: Value + PartialEq> Resident<S> {
    pub fn new(state: State, update: Update<S>) -> Result<Self> {
        let device = &state.device;
        let verdicts = (0..VERDICTS).map(|_| device.scalar(Verdict::unguarded(true)).map(Arc::new));
        Ok(Self {
            is_torn: false,
            update,
            uses: 0,
            orders: Mirror::new(device)?,
            settings: Mirror::new(device)?,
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
        let members = self.state.roster.members();
        self.settings.set(group_of.iter().map(|&group| groups[group].settings))?;
        self.orders.set(seats.iter().zip(group_of).enumerate().map(
            |(place, (seat, &group))| {
                let Resolved { uses, shares, .. } = groups[group];
                let newcomer = || stream(seat.as_ref().map_or("", |param| param.name));
                let stream = members.get(place).map_or_else(newcomer, |member| member.stream);
                Order { has_grad: seat.is_some(), uses, shares, stream }
            },
        ))?;
        if self.update.measure.is_some() && self.layer_squares.len() != seats.len() {
            let zeros = vec![LayerSquares::default(); seats.len()];
            self.layer_squares = self.state.device.per_tensor(&zeros)?;
        }
        self.uses = group_of.iter().fold(0, |uses, &group| uses | groups[group].uses);
        self.state.provide(seats, self.update.moments.len(), self.uses)
    }

    /// Queues the step that has been prepared, and returns its verdict if it has a guard. It leaves
    /// `is_torn` for the caller to clear.
    pub fn queue(
        &mut self,
        mut seats: Seats,
        terms: Option<Terms>,
        abstains: bool,
    ) -> Result<Option<Arc<Scalar<Verdict>>>> {
        let mut guard = terms.map(|terms| Ok((terms, self.spare_verdict()?))).transpose()?;
        if guard.is_some() {
            let grads: Vec<_> = seats.iter().flatten().map(|param| param.grads.view()).collect();
            sorted_square::reduce_into(&mut self.squares, Sum, grads)?;
        }
        self.is_torn = true;
        let State { tickets, scale, clean_steps, mode, .. } = &mut self.state;
        let rounding = mode.rounding();
        let orders = &self.orders.device;
        if let Some((terms, verdict)) = &mut guard {
            decide::map_into(&mut *verdict, scale, clean_steps, &self.squares, *terms)?;
            tick::launch(tickets, orders, &*verdict, rounding)?;
        } else {
            tick::launch(tickets, orders, Verdict::unguarded(abstains), rounding)?;
        }
        let mut kinds = Vec::new();
        for kind in seats.iter().flatten().map(Kind::of) {
            if !kinds.contains(&kind) {
                kinds.push(kind);
            }
        }
        kinds.into_iter().try_for_each(|kind| self.apply(kind, &mut seats))?;
        let verdict = guard.map(|(_, verdict)| Arc::new(verdict));
        self.verdicts.extend(verdict.clone());
        Ok(verdict)
    }

    fn apply(&mut self, kind: Kind, seats: &mut Seats) -> Result<()> {
        fn list<T>(is_used: bool, len: usize) -> Option<Vec<T>> {
            is_used.then(|| Vec::with_capacity(len))
        }

        fn push<T>(list: &mut Option<Vec<T>>, view: Option<T>, empty: impl FnOnce() -> T) {
            if let Some(list) = list {
                list.push(view.unwrap_or_else(empty));
            }
        }

        let State { device, mode, tensors, tickets, .. } = &mut self.state;
        let (device, len) = (&*device, seats.len());
        let moments =
            (0..self.update.moments.len()).map(|bit| list(self.uses >> bit & 1 == 1, len));
        let mut pass = Pass {
            weights: Vec::with_capacity(len),
            low: list(mode.has_low_part(kind.stored), len),
            kept: list(!kind.is_zeroing, len),
            zeroed: list(kind.is_zeroing, len),
            moments: moments.collect(),
            tickets,
            settings: &self.settings.device,
            grid: match kind.stored {
                Stored::F32 => Grid::F32,
                Stored::F16 => Grid::F16,
                Stored::Bf16 => Grid::BF16,
            },
        };
        for (seat, tensors) in seats.iter_mut().zip(tensors) {
            let param = seat.as_mut().filter(|param| Kind::of(param) == kind);
            let takes_part = param.is_some();
            let (weights, kept, zeroed) = match param {
                Some(Param { weights, grads: Grads::Kept(grads), .. }) => {
                    (weights.view_mut(), Some(grads.clone()), None)
                }
                Some(Param { weights, grads: Grads::Zeroed(grads), .. }) => {
                    (weights.view_mut(), None, Some(grads.view_mut()))
                }
                None => (ViewMut::empty(device), None, None),
            };
            pass.weights.push(weights);
            push(&mut pass.kept, kept, || View::empty(device));
            push(&mut pass.zeroed, zeroed, || ViewMut::empty(device));
            let low = tensors.low.as_mut().filter(|_| takes_part);
            push(&mut pass.low, low.map(ViewMut::from), || ViewMut::empty(device));
            for (list, moment) in pass.moments.iter_mut().zip(&mut tensors.moments) {
                let moment = moment.as_mut().filter(|_| takes_part);
                push(list, moment.map(|moment| moment.view_mut()), || ViewMut::empty(device));
            }
        }

        if let Some(measure) = self.update.measure {
            measure(&pass, &mut self.layer_squares)?;
            note_norms::launch(&mut *pass.tickets, &self.layer_squares)?;
        }
        let keeping = match (*mode, kind.stored) {
            (Mode::Compact { .. }, _) => Keeping::Stochastic,
            (Mode::Exact, Stored::F32) => Keeping::Whole,
            (Mode::Exact, _) => Keeping::Split,
        };
        self.update.apply(keeping, &mut pass)
    }

    fn spare_verdict(&mut self) -> Result<Scalar<Verdict>> {
        let spare = self.verdicts.iter().position(|verdict| Arc::strong_count(verdict) == 1);
        let oldest = (self.verdicts.len() >= VERDICTS).then_some(0);
        let reused =
            spare.or(oldest).and_then(|index| Arc::into_inner(self.verdicts.remove(index)));
        reused.map_or_else(|| self.state.device.scalar(Verdict::unguarded(true)), Ok)
    }
}

/// Values on the device beside their copy on the host, so that only a change is uploaded.
struct Mirror<V> {
    host: Vec<V>,
    device: PerTensor<V>,
}

impl<V: Value + PartialEq> Mirror<V> {
    fn new(device: &Device) -> Result<Self> {
        Ok(Self { host: Vec::new(), device: device.per_tensor(&[])? })
    }

    fn set(&mut self, values: impl Iterator<Item = V> + Clone) -> Result<()> {
        if values.clone().eq(self.host.iter().copied()) {
            return Ok(());
        }
        let values: Vec<_> = values.collect();
        if values.len() == self.host.len() {
            self.device.write(&values)?;
        } else {
            self.device = self.device.device().per_tensor(&values)?;
        }
        self.host = values;
        Ok(())
    }
}
