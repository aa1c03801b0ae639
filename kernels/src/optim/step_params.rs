//! A step's parameters, checked and sorted into the lists that its launches take.

use std::borrow::Cow;
use std::collections::HashMap;

use kernwise::{Device, Result, View, ViewMut, find_overlap};

use super::param::{Grads, Param, ParamKind, ParamLayout, Placement};
use super::registry::ParamRegistry;
use crate::{invalid, require};

/// Parameters are numbered as in the registry, and new ones follow the registered ones.
pub struct StepParams<'a> {
    /// The kind of the parameter at each index, or `None` if this step leaves it out.
    pub kinds: Vec<Option<ParamKind>>,
    /// One list for each kind that occurs.
    pub lists: Vec<ParamList<'a>>,
    pub new_names: Vec<&'a str>,
    count: usize,
}

/// The tensors of one update launch: those of the parameters of one kind. Other parameters' indices
/// hold empty views, so that each tensor lines up with its values in a `PerTensor`.
#[allow(missing_docs, reason = "public only for the expansion of `fuse!`")]
pub struct ParamList<'a> {
    pub kind: ParamKind,
    pub weights: Vec<ViewMut<'a, f32>>,
    /// The gradients are all here, or all in `zeroed`.
    pub kept: Option<Vec<View<'a, f32>>>,
    pub zeroed: Option<Vec<ViewMut<'a, f32>>>,
    /// The optimizer's state, which is `None` where the launch does without it.
    pub low: Option<Vec<ViewMut<'a, i32>>>,
    pub moments: Vec<Option<Vec<ViewMut<'a, f32>>>>,
}

impl<'a> ParamList<'a> {
    fn new(kind: ParamKind, capacity: usize) -> Self {
        let kept = (!kind.is_zeroing).then(|| Vec::with_capacity(capacity));
        let zeroed = kind.is_zeroing.then(|| Vec::with_capacity(capacity));
        let weights = Vec::with_capacity(capacity);
        Self { kind, weights, kept, zeroed, low: None, moments: Vec::new() }
    }

    #[cold]
    fn pad(&mut self, len: usize, device: &'a Device) {
        self.weights.resize_with(len, || ViewMut::empty(device));
        self.kept.iter_mut().for_each(|list| list.resize_with(len, || View::empty(device)));
        self.zeroed.iter_mut().for_each(|list| list.resize_with(len, || ViewMut::empty(device)));
    }

    #[inline(always)]
    fn put(&mut self, index: usize, param: Param<'a>, device: &'a Device) {
        #[inline(always)]
        fn put<T>(list: &mut Vec<T>, index: usize, view: T) {
            if index == list.len() { list.push(view) } else { list[index] = view }
        }

        if index > self.weights.len() {
            self.pad(index, device);
        }
        put(&mut self.weights, index, param.weights);
        match param.grads {
            Grads::Kept(grads) => put(self.kept.get_or_insert_default(), index, grads),
            Grads::Zeroed(grads) => put(self.zeroed.get_or_insert_default(), index, grads),
        }
    }

    #[inline]
    fn grads(&self, index: usize) -> Option<View<'_, f32>> {
        let kept = self.kept.as_ref().map(|kept| kept[index].clone());
        kept.or_else(|| self.zeroed.as_ref().map(|zeroed| zeroed[index].view()))
    }

    /// The weights and then the gradients, each with whether the step writes it.
    fn views(&self) -> impl Iterator<Item = (View<'_, f32>, bool)> + Clone {
        let written = self.weights.iter().chain(self.zeroed.iter().flatten());
        let read = self.kept.iter().flatten().map(|view| (view.clone(), false));
        written.map(|view| (view.view(), true)).chain(read)
    }
}

impl<'a> StepParams<'a> {
    /// Checks `params` against each other and against the registry. If that `is_unverified`, it
    /// comes from a checkpoint, which must be of this model.
    pub fn new<'p: 'a>(
        params: impl Iterator<Item = Param<'p>>,
        registry: &ParamRegistry,
        is_unverified: bool,
        device: &'a Device,
    ) -> Result<Self> {
        let registered = registry.params();
        let kinds = vec![None; registered.len()];
        let mut all = Self { kinds, lists: Vec::new(), new_names: Vec::new(), count: 0 };
        let (mut new_indices, mut next) = (HashMap::new(), 0);
        for param in params {
            let (name, kind) = (param.name, param.kind());
            // The order is usually the registry's, which saves hashing the name.
            let index = match registered.get(next) {
                Some(expected) if expected.name == name => next,
                _ => registry
                    .index_of(name)
                    .unwrap_or_else(|| *new_indices.entry(name).or_insert(all.kinds.len())),
            };
            if index == all.kinds.len() {
                all.new_names.push(name);
                all.kinds.push(None);
            }
            require(all.kinds[index].replace(kind).is_none(), || {
                format!("two parameters are named `{name}`; give each its own name")
            })?;
            let before = registered.get(index).filter(|_| !is_unverified);
            check(&param, before.map_or(param.weights.len(), |it| it.layout.len), device)?;
            all.list_for(kind).put(index, param, device);
            (next, all.count) = (index + 1, all.count + 1);
        }
        all.lists.iter_mut().for_each(|list| list.pad(all.kinds.len(), device));
        all.check_disjoint(registry)?;
        if is_unverified {
            registry.check_model(all.layouts().map(|(at, it)| (all.name(at, registry), it)))?;
        }
        Ok(all)
    }

    #[inline]
    fn list_for(&mut self, kind: ParamKind) -> &mut ParamList<'a> {
        let position = self.lists.iter().position(|list| list.kind == kind);
        let position = position.unwrap_or_else(|| {
            self.lists.push(ParamList::new(kind, self.kinds.len()));
            self.lists.len() - 1
        });
        &mut self.lists[position]
    }

    /// The index and the list of each parameter in the step, in order.
    fn present(&self) -> impl Iterator<Item = (usize, &ParamList<'a>)> {
        self.kinds.iter().enumerate().filter_map(|(index, &kind)| {
            Some((index, self.lists.iter().find(|list| Some(list.kind) == kind)?))
        })
    }

    pub fn layouts(&self) -> impl Iterator<Item = (usize, ParamLayout)> {
        self.present().map(|(index, ParamList { kind, weights, .. })| {
            (index, ParamLayout { len: weights[index].len(), dtype: kind.dtype })
        })
    }

    /// The gradients of the `wanted` kinds. They are in the registry's order, so that their norm
    /// has the same bits however they were listed.
    pub fn grads(&self, wanted: impl Fn(ParamKind) -> bool) -> Cow<'_, [View<'_, f32>]> {
        if let [ParamList { kind, kept: Some(kept), .. }] = &self.lists[..]
            && wanted(*kind)
            && kept.len() == self.count
        {
            return kept.into();
        }
        let picked = self.present().filter(|(_, list)| wanted(list.kind));
        picked.filter_map(|(index, list)| list.grads(index)).collect()
    }

    /// Checks that no parameter may be a piece of a larger tensor, as a layer-wise `rule` needs.
    pub fn check_whole(&self, rule: &str, registry: &ParamRegistry) -> Result<()> {
        let split = self.present().find(|(_, list)| list.kind.placement == Placement::Split);
        let Some(name) = split.map(|(index, _)| self.name(index, registry)) else { return Ok(()) };
        Err(invalid(format!(
            "{rule} needs the norms of whole tensors, and `{name}` may be a piece of one; give each \
             tensor to one rank and mark it `whole`, or mark it `replicated`"
        )))
    }

    pub fn name<'n>(&'n self, index: usize, registry: &'n ParamRegistry) -> &'n str {
        match index.checked_sub(self.kinds.len() - self.new_names.len()) {
            Some(position) => self.new_names[position],
            None => &registry.params()[index].name,
        }
    }

    fn check_disjoint(&self, registry: &ParamRegistry) -> Result<()> {
        let Some(pair) = find_overlap(self.lists.iter().flat_map(ParamList::views)) else {
            return Ok(());
        };
        let [one, other] = pair.map(|position| {
            let part = ["weights", "gradients"][position / self.kinds.len() % 2];
            format!("the {part} of `{}`", self.name(position % self.kinds.len(), registry))
        });
        Err(invalid(format!(
            "{one} and {other} share memory; list tied weights once, with the sum of their gradients"
        )))
    }
}

/// Checks a parameter's lengths and devices. `before` is its length in earlier steps.
#[inline(always)]
fn check(param: &Param, before: usize, device: &Device) -> Result<()> {
    let (name, weights, grads) = (param.name, &param.weights, param.grads.view());
    let (len, count) = (weights.len(), grads.len());
    require(count == len, || {
        format!(
            "`{name}` has {len} weights but {count} gradients; pass one gradient for each weight"
        )
    })?;
    require(len == before, || {
        format!(
            "`{name}` has {len} weights but had {before} in an earlier step; give a resized tensor a \
             new name"
        )
    })?;
    for (part, found) in [("weights", weights.device()), ("gradients", grads.device())] {
        require(found == device, || {
            let (found, own) = (found.name(), device.name());
            format!(
                "the {part} of `{name}` are on {found} but the optimizer is on {own}; use one \
                 optimizer for each device"
            )
        })?;
    }
    Ok(())
}
