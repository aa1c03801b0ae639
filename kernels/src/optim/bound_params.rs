//! A step's parameters and their state, in bound lists whose launches are prepared only once.

#![allow(missing_docs, reason = "public only for the expansion of `fuse!`")]

use std::mem;

use kernwise::{BoundList, BoundListMut, Device, Holds, Result, Scalar, Sum, View, ViewMut};

use super::param::{Dtype, GradAccess, ParamKind, Placement};
use super::param_state::{Moment, ParamState};
use super::registry::ParamRegistry;
use super::rounding::Mode;
use super::step_params::StepParams;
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

impl<'a> BoundParams<'a> {
    /// Binds `params` with their low parts and the `moments` that have a bit. Those must have been
    /// allocated in `state`.
    ///
    /// The update kernel rounds to bf16 itself, so its bf16 views are set to truncate.
    pub fn new(
        params: StepParams<'a>,
        state: &'a mut ParamState,
        (mode, moments): (Mode, u32),
        device: &'a Device,
    ) -> Self {
        let StepParams { kinds, lists, count, .. } = params;
        let present = Vec::from_iter(lists.iter().map(|list| list.kind));
        let has_low = |kind: &ParamKind| mode.has_low_part(kind.dtype);
        let with_low = Vec::from_iter(present.iter().copied().filter(has_low));
        let mut low = split_by_kind(&mut state.low, |it| it.view_mut(), &kinds, &with_low, device);
        let mut by_moment = Vec::new();
        for (bit, buffers) in state.moments.iter_mut().enumerate() {
            let wanted = if moments >> bit & 1 == 1 { &present[..] } else { &[] };
            by_moment.push(split_by_kind(buffers, Moment::view_mut, &kinds, wanted, device));
        }

        let lists = lists.into_iter().map(|mut views| {
            let kind = views.kind;
            if kind.dtype == Dtype::Bf16 {
                views.weights.iter_mut().for_each(ViewMut::truncate_bf16);
            }
            let grads = match kind.access {
                GradAccess::ReadOnly => GradList::ReadOnly(views.grads.into()),
                GradAccess::Writable => GradList::Writable(views.grads_mut.into()),
                GradAccess::Zeroed => GradList::Zeroed(views.grads_mut.into()),
            };
            ParamList {
                kind,
                weights: views.weights.into(),
                grads,
                low: has_low(&kind).then(|| low.next()).flatten(),
                moments: by_moment.iter_mut().map(Iterator::next).collect(),
                unused_moments: Vec::new(),
            }
        });
        let (lists, is_complete) = (lists.collect(), count == kinds.len());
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

/// A list for each `wanted` kind, with views of that kind's buffers and empty views between them.
fn split_by_kind<'a, T, V: Holds<V>, F: Fn(&'a mut T) -> ViewMut<'a, V>>(
    buffers: &'a mut [Option<T>],
    view: F,
    kinds: &[Option<ParamKind>],
    wanted: &[ParamKind],
    device: &'a Device,
) -> impl Iterator<Item = BoundListMut<'a, V>> + use<'a, T, V, F> {
    let mut lists = Vec::from_iter(wanted.iter().map(|_| Vec::with_capacity(kinds.len())));
    for (buffer, &kind) in buffers.iter_mut().zip(kinds).take_while(|_| !wanted.is_empty()) {
        let mut buffer = buffer.as_mut();
        for (list, &wanted) in lists.iter_mut().zip(wanted) {
            let own = buffer.take_if(|_| kind == Some(wanted));
            list.push(own.map_or_else(|| ViewMut::empty(device), &view));
        }
    }
    lists.into_iter().map(BoundListMut::from)
}
