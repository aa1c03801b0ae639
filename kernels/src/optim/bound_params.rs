//! A step's parameters and their state, in bound lists whose launches are prepared only once.

#![allow(missing_docs, reason = "public only for the expansion of `fuse!`")]

use std::mem;

use kernwise::{
    BoundList, BoundListMut, Buffer, Device, Holds, Result, Scalar, Sum, View, ViewMut,
};

use super::param::{Dtype, GradAccess, ParamKind, Placement};
use super::param_state::{Moment, ParamState};
use super::registry::ParamRegistry;
use super::rounding::Mode;
use super::step_params::{ParamViews, StepParams};
use crate::invalid;
use crate::norm::euclidean::{Squares, scaled_squares};

pub struct BoundParams<'a> {
    pub registry: &'a ParamRegistry,
    /// The kind of the parameter at each index of the registry, or `None` if it is not bound.
    pub kinds: Vec<Option<ParamKind>>,
    /// One list for each kind that occurs.
    pub lists: Vec<ParamList<'a>>,
    /// A bit for each moment that is bound.
    pub moments: u32,
    /// Whether every registered parameter is bound.
    is_complete: bool,
    /// The read-only gradients of each [`Subset`], gathered when their norm is first taken.
    gathered: [Option<BoundList<'a, f32>>; 3],
}

/// The tensors of one update launch: those of the parameters of one kind. Other parameters' indices
/// hold empty views, so that each tensor lines up with its values in a `PerTensor`.
pub struct ParamList<'a> {
    pub kind: ParamKind,
    pub weights: BoundListMut<'a, f32>,
    pub grads: GradList<'a>,
    /// The low parts and each of the rule's moments, or `None` where the launch does without.
    pub low: Option<BoundListMut<'a, i32>>,
    pub moments: Vec<Option<BoundListMut<'a, f32>>>,
    /// The moments that are bound, but that the present settings do not use.
    pub(super) unused_moments: Vec<Option<BoundListMut<'a, f32>>>,
}

pub enum GradList<'a> {
    ReadOnly(BoundList<'a, f32>),
    Writable(BoundListMut<'a, f32>),
    Zeroed(BoundListMut<'a, f32>),
}

/// The parameters that a norm is taken over.
#[derive(Clone, Copy)]
pub enum Subset {
    All,
    Shards,
    Replicas,
}

impl Subset {
    pub fn contains(self, kind: ParamKind) -> bool {
        match self {
            Self::All => true,
            Self::Shards => kind.placement != Placement::Replicated,
            Self::Replicas => kind.placement == Placement::Replicated,
        }
    }
}

impl<'a> GradList<'a> {
    /// The list in the first place if it is read-only, and otherwise in the second.
    pub fn as_inputs(&self) -> (Option<&BoundList<'a, f32>>, Option<&BoundListMut<'a, f32>>) {
        match self {
            Self::ReadOnly(list) => (Some(list), None),
            Self::Writable(list) | Self::Zeroed(list) => (None, Some(list)),
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<View<'_, f32>> {
        match self {
            Self::ReadOnly(list) => list.get(index),
            Self::Writable(list) | Self::Zeroed(list) => list.get(index),
        }
    }
}

impl<'a> ParamList<'a> {
    /// Binds the weights and gradients, with no state yet.
    pub(super) fn new(views: ParamViews<'a>) -> Self {
        let ParamViews { kind, mut weights, grads, grads_mut } = views;
        // The update kernel rounds to bf16 itself.
        if kind.dtype == Dtype::Bf16 {
            weights.iter_mut().for_each(ViewMut::truncate_bf16);
        }
        let grads = match kind.access {
            GradAccess::ReadOnly => GradList::ReadOnly(grads.into()),
            GradAccess::Writable => GradList::Writable(grads_mut.into()),
            GradAccess::Zeroed => GradList::Zeroed(grads_mut.into()),
        };
        let (low, moments, unused_moments) = Default::default();
        Self { kind, weights: weights.into(), grads, low, moments, unused_moments }
    }
}

impl<'a> BoundParams<'a> {
    /// Binds `params` with their low parts and the `moments` that have a bit. Those must have been
    /// allocated in `state`.
    pub fn new(
        params: StepParams<'a>,
        state: &'a mut ParamState,
        (mode, moments): (Mode, u32),
        device: &'a Device,
    ) -> Self {
        let StepParams { kinds, lists, count, .. } = params;
        let mut lists = Vec::from_iter(lists.into_iter().map(ParamList::new));
        let has_low = lists.iter_mut().filter(|list| mode.has_low_part(list.kind.dtype));
        let targets = has_low.map(|list| (list.kind, &mut list.low));
        bind_by_kind(&mut state.low, Buffer::view_mut, &kinds, targets, device);
        lists.iter_mut().for_each(|list| list.moments.resize_with(state.moments.len(), || None));
        for (bit, buffers) in state.moments.iter_mut().enumerate() {
            let is_used = lists.iter_mut().filter(|_| moments >> bit & 1 == 1);
            let targets = is_used.map(|list| (list.kind, &mut list.moments[bit]));
            bind_by_kind(buffers, Moment::view_mut, &kinds, targets, device);
        }
        let is_complete = count == kinds.len();
        let (registry, gathered) = (&state.registry, Default::default());
        Self { registry, kinds, lists, moments, is_complete, gathered }
    }

    /// Sets aside the bound moments that have no bit in `uses`, and brings back those that have.
    pub fn select_moments(&mut self, uses: u32) {
        for ParamList { moments, unused_moments, .. } in &mut self.lists {
            for (bit, moment) in moments.iter_mut().enumerate() {
                if moment.is_some() != (uses >> bit & 1 == 1) {
                    unused_moments.resize_with(unused_moments.len().max(bit + 1), || None);
                    mem::swap(moment, &mut unused_moments[bit]);
                }
            }
        }
    }

    /// The position in `lists` of the list with the parameter `name`, and its index in that list.
    pub fn find(&self, name: &str) -> Result<(usize, usize)> {
        let found = self.registry.index_of(name).and_then(|index| {
            let kind = self.kinds[index]?;
            Some((self.lists.iter().position(|list| list.kind == kind)?, index))
        });
        found.ok_or_else(|| {
            invalid(format!(
                "no parameter named `{name}` is bound; use a name that `bind` was given"
            ))
        })
    }

    /// Sums the squares of the gradients in `subset` into `out`.
    ///
    /// The last bits of a sum depend on the list that it is taken over. So that they do not depend
    /// on the parameters' kinds or order, it is one list, in the registry's order and without gaps.
    pub fn sum_squares(&mut self, subset: Subset, out: &mut Scalar<Squares>) -> Result<()> {
        if let [list] = &self.lists[..]
            && self.is_complete
            && subset.contains(list.kind)
        {
            return match &list.grads {
                GradList::ReadOnly(grads) => scaled_squares::reduce_into(out, Sum, grads),
                GradList::Writable(grads) | GradList::Zeroed(grads) => {
                    scaled_squares::reduce_into(out, Sum, grads)
                }
            };
        }
        let lists = self.lists.iter().filter(|list| subset.contains(list.kind));
        let members = self.kinds.iter().enumerate().filter_map(|(index, &kind)| {
            Some((&lists.clone().find(|list| Some(list.kind) == kind)?.grads, index))
        });
        if lists.clone().any(|list| list.kind.access != GradAccess::ReadOnly) {
            // A writable tensor can be in only one bound list, so these are gathered at each step.
            let grads = Vec::from_iter(members.filter_map(|(grads, index)| grads.get(index)));
            return scaled_squares::reduce_into(out, Sum, &grads);
        }
        let read_only = members.filter_map(|(grads, index)| grads.as_inputs().0?.get(index));
        let grads = self.gathered[subset as usize].get_or_insert_with(|| read_only.collect());
        scaled_squares::reduce_into(out, Sum, &*grads)
    }
}

/// Fills each target with a list of its kind's buffers, which has empty views between them.
fn bind_by_kind<'a: 't, 't, T, V: Holds<V> + 't>(
    buffers: &'a mut [Option<T>],
    view: impl Fn(&'a mut T) -> ViewMut<'a, V>,
    kinds: &[Option<ParamKind>],
    targets: impl Iterator<Item = (ParamKind, &'t mut Option<BoundListMut<'a, V>>)>,
    device: &'a Device,
) {
    let view = |buffer: Option<&'a mut T>| buffer.map_or_else(|| ViewMut::empty(device), &view);
    let (buffers, mut targets) =
        (buffers.iter_mut().map(Option::as_mut).zip(kinds), targets.peekable());
    let Some((first, target)) = targets.next() else { return };
    // Most models have one kind, which needs no inner loop and no further allocation.
    if targets.peek().is_none() {
        *target =
            Some(buffers.map(|(it, &kind)| view(it.filter(|_| kind == Some(first)))).collect());
        return;
    }
    let targets = [(first, target)].into_iter().chain(targets);
    let mut lists = Vec::from_iter(targets.map(|it| (it, Vec::with_capacity(kinds.len()))));
    for (mut buffer, &kind) in buffers {
        for ((own, _), list) in &mut lists {
            list.push(view(buffer.take_if(|_| kind == Some(*own))));
        }
    }
    for ((_, target), list) in lists {
        *target = Some(list.into());
    }
}
