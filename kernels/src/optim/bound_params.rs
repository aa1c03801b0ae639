//! A step's parameters and their state, in bound lists whose launches are prepared only once.

use kernwise::{BoundList, BoundListMut, Buffer, Device, Holds, Result, Scalar, Sum, ViewMut};

use super::moment::Moment;
use super::param::{GradAccess, ParamKind, Placement};
use super::param_list::{GradList, MomentList, ParamList};
use super::param_state::ParamState;
use super::registry::ParamRegistry;
use super::rounding::Precision;
use super::step_params::StepParams;
use crate::invalid;
use crate::norm::euclidean::{Squares, scaled_squares};

pub struct BoundParams<'a> {
    pub registry: &'a ParamRegistry,
    /// The kind of the parameter at each index of the registry, or `None` if it is not bound.
    pub kinds: Vec<Option<ParamKind>>,
    /// One list for each kind that occurs, in the order of their rules.
    pub lists: Vec<ParamList<'a>>,
    /// For each rule, a bit for each moment that is bound.
    pub uses: Vec<u32>,
    /// Whether every registered parameter is bound.
    is_complete: bool,
    /// The read-only gradients of each [`Subset`], gathered when their norm is first taken.
    gathered: [Option<BoundList<'a, f32>>; 3],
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

impl<'a> BoundParams<'a> {
    /// Binds `params` with their low parts, and the moments that have a bit in their rule's `uses`.
    /// Those must have been allocated in `state`.
    pub fn new(
        params: StepParams<'a>,
        state: &'a mut ParamState,
        uses: Vec<u32>,
        device: &'a Device,
    ) -> Self {
        let StepParams { kinds, lists, count, .. } = params;
        let mut lists = Vec::from_iter(lists.into_iter().map(ParamList::new));
        let has_low = |kind: ParamKind| kind.treatment.precision.has_low_part(kind.dtype);
        let targets = lists.iter_mut().filter(|list| has_low(list.kind));
        let low = state.low.iter_mut().map(|low| low.as_mut().map(Buffer::view_mut));
        bind_by_kind(low, &kinds, targets.map(|list| (list.kind, &mut list.low)), device);

        lists
            .iter_mut()
            .for_each(|list| list.moments.resize_with(state.moments.len(), MomentList::default));
        let is_quantized = |list: &ParamList| list.kind.treatment.precision == Precision::Quantized;
        let has_codes = lists.iter().any(is_quantized);
        for (bit, moments) in state.moments.iter_mut().enumerate() {
            let is_used = |list: &&mut ParamList| uses[list.kind.rule()] >> bit & 1 == 1;
            let (mut floats, mut codes, mut scales) = (Vec::new(), Vec::new(), Vec::new());
            for list in lists.iter_mut().filter(is_used) {
                let (kind, is_quantized) = (list.kind, is_quantized(list));
                let moment = &mut list.moments[bit];
                floats.push((kind, &mut moment.floats));
                codes.extend(is_quantized.then_some((kind, &mut moment.codes)));
                scales.extend(is_quantized.then_some((kind, &mut moment.scales)));
            }
            let mut bytes = (Vec::new(), Vec::new());
            let views = moments.iter_mut().map(|moment| {
                let (values, pair) = moment.as_mut().map(Moment::views_mut).unwrap_or_default();
                bytes.extend(has_codes.then(|| <(_, _)>::from(pair)));
                values
            });
            bind_by_kind(views, &kinds, floats, device);
            bind_by_kind(bytes.0, &kinds, codes, device);
            bind_by_kind(bytes.1, &kinds, scales, device);
        }
        let is_complete = count == kinds.len();
        let (registry, gathered) = (&state.registry, Default::default());
        Self { registry, kinds, lists, uses, is_complete, gathered }
    }

    /// Sets aside the bound moments that have no bit in their rule's `uses`, and brings back the others.
    pub fn select_moments(&mut self, uses: &[u32]) {
        for ParamList { kind, moments, .. } in &mut self.lists {
            for (bit, moment) in moments.iter_mut().enumerate() {
                moment.is_idle = uses[kind.rule()] >> bit & 1 == 0;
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
            return scaled_squares::reduce_into(out, Sum, list.grads.as_input());
        }
        let lists = self.lists.iter().filter(|list| subset.contains(list.kind));
        let members = self.kinds.iter().enumerate().filter_map(|(index, &kind)| {
            Some((&lists.clone().find(|list| Some(list.kind) == kind)?.grads, index))
        });
        if lists.clone().any(|list| list.kind.access != GradAccess::ReadOnly) {
            // A writable tensor can be in only one bound list, so these are gathered at each step.
            let grads =
                Vec::from_iter(members.filter_map(|(grads, index)| grads.as_input().get(index)));
            return scaled_squares::reduce_into(out, Sum, &grads);
        }
        let read_only = members.filter_map(|(grads, index)| match grads {
            GradList::ReadOnly(list) => list.get(index),
            _ => None,
        });
        let grads = self.gathered[subset as usize].get_or_insert_with(|| read_only.collect());
        scaled_squares::reduce_into(out, Sum, &*grads)
    }
}

/// Fills each target with a list of its kind's tensors, which has empty views between them.
fn bind_by_kind<'a: 't, 't, V: Holds<V> + 't>(
    tensors: impl IntoIterator<Item = Option<ViewMut<'a, V>>>,
    kinds: &[Option<ParamKind>],
    targets: impl IntoIterator<Item = (ParamKind, &'t mut Option<BoundListMut<'a, V>>)>,
    device: &'a Device,
) {
    let view = |tensor: Option<_>| tensor.unwrap_or_else(|| ViewMut::empty(device));
    let (buffers, mut targets) = (tensors.into_iter().zip(kinds), targets.into_iter().peekable());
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
