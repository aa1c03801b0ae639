//! A step's parameters, checked and sorted by kind.

use std::borrow::Cow;
use std::collections::HashMap;

use kernwise::{Device, Result, View, ViewMut, find_overlap};

use super::param::{GradAccess, Grads, Param, ParamKind, ParamLayout, Treatment, fills};
use super::registry::{ParamRegistry, Unverified};
use super::spec::RuleSpec;
use crate::{invalid, require};

/// Parameters are numbered as in the registry, and new ones follow the registered ones.
pub struct StepParams<'a> {
    /// The kind of the parameter at each index, or `None` if this step leaves it out.
    pub kinds: Vec<Option<ParamKind>>,
    /// One list for each kind that occurs, in the order of their rules.
    pub lists: Vec<ParamViews<'a>>,
    pub new_names: Vec<&'a str>,
    /// The shapes that the registry lacks, by index.
    pub new_shapes: HashMap<usize, Cow<'a, [usize]>>,
    pub count: usize,
}

/// The tensors of the parameters of one kind, each at its index, with empty views between them.
pub struct ParamViews<'a> {
    pub kind: ParamKind,
    pub weights: Vec<ViewMut<'a, f32>>,
    /// The gradients are all here if they are read-only, and otherwise all in `grads_mut`.
    pub grads: Vec<View<'a, f32>>,
    pub grads_mut: Vec<ViewMut<'a, f32>>,
}

impl<'a> ParamViews<'a> {
    fn new(kind: ParamKind, capacity: usize) -> Self {
        let (grads, grads_mut) = match kind.access {
            GradAccess::ReadOnly => (Vec::with_capacity(capacity), Vec::new()),
            _ => (Vec::new(), Vec::with_capacity(capacity)),
        };
        Self { kind, weights: Vec::with_capacity(capacity), grads, grads_mut }
    }

    #[cold]
    fn pad(&mut self, len: usize, device: &'a Device) {
        self.weights.resize_with(len, || ViewMut::empty(device));
        match self.kind.access {
            GradAccess::ReadOnly => self.grads.resize_with(len, || View::empty(device)),
            _ => self.grads_mut.resize_with(len, || ViewMut::empty(device)),
        }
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
            Grads::ReadOnly(grads) => put(&mut self.grads, index, grads),
            Grads::Writable(grads) | Grads::Zeroed(grads) => put(&mut self.grads_mut, index, grads),
        }
    }

    /// The weights and then the gradients, each with whether it may be written.
    fn views(&self) -> impl Iterator<Item = (View<'_, f32>, bool)> + Clone {
        let written = self.weights.iter().chain(&self.grads_mut).map(|view| (view.view(), true));
        written.chain(self.grads.iter().map(|view| (view.clone(), false)))
    }
}

impl<'a> StepParams<'a> {
    /// Checks `params` against each other and against the registry. If that is `unverified`, it
    /// comes from a checkpoint, which must be of this model. `treatment` takes an index and a name.
    pub fn new<'p: 'a>(
        params: impl Iterator<Item = Param<'p>>,
        (registry, unverified): (&ParamRegistry, Option<&Unverified>),
        rules: &[RuleSpec],
        mut treatment: impl FnMut(usize, &str) -> Treatment,
        device: &'a Device,
    ) -> Result<Self> {
        let registered = registry.params();
        let kinds = vec![None; registered.len()];
        let (lists, new_names, new_shapes) = Default::default();
        let mut all = Self { kinds, lists, new_names, new_shapes, count: 0 };
        let (mut new_indices, mut next) = (HashMap::new(), 0);
        for mut param in params {
            let name = param.name;
            // The order is usually the registry's, which saves hashing the name.
            let index = match registered.get(next) {
                Some(_) if registry.name(next) == name => next,
                _ => registry
                    .index_of(name)
                    .unwrap_or_else(|| *new_indices.entry(name).or_insert(all.kinds.len())),
            };
            if index == all.kinds.len() {
                all.new_names.push(name);
                all.kinds.push(None);
            }
            let kind = param.kind(treatment(index, name))?;
            require(all.kinds[index].replace(kind).is_none(), || {
                format!("two parameters are named `{name}`; give each its own name")
            })?;
            let known = registered.get(index);
            let before = known.filter(|_| unverified.is_none());
            check(&param, before.map_or(param.weights.len(), |it| it.layout.len), device)?;
            let (given, kept) = (param.shape.take(), known.and_then(|it| it.shape.as_deref()));
            known.map_or(Ok(()), |it| {
                it.check_state(name, (kind.treatment, given.as_deref()), rules)
            })?;
            rules[kind.rule()].check_shape(name, kept.or(given.as_deref()))?;
            if let (Some(shape), None) = (given, kept) {
                all.new_shapes.insert(index, shape);
            }
            all.list_for(kind).put(index, param, device);
            (next, all.count) = (index + 1, all.count + 1);
        }
        all.lists.iter_mut().for_each(|list| list.pad(all.kinds.len(), device));
        all.lists.sort_by_key(|list| list.kind.rule());
        all.check_disjoint(registry)?;
        if let Some(unverified) = unverified {
            let layouts = all.layouts().map(|(at, it)| (all.name(at, registry), it));
            registry.check_model(layouts, unverified.allows_changes)?;
        }
        Ok(all)
    }

    #[inline]
    fn list_for(&mut self, kind: ParamKind) -> &mut ParamViews<'a> {
        let position = self.lists.iter().position(|list| list.kind == kind);
        let position = position.unwrap_or_else(|| {
            self.lists.push(ParamViews::new(kind, self.kinds.len()));
            self.lists.len() - 1
        });
        &mut self.lists[position]
    }

    /// The index and the layout of each parameter in the step, in order.
    pub fn layouts(&self) -> impl Iterator<Item = (usize, ParamLayout)> {
        self.kinds.iter().enumerate().filter_map(|(index, &kind)| {
            let list = self.lists.iter().find(|list| Some(list.kind) == kind)?;
            let ParamKind { dtype, treatment, .. } = list.kind;
            Some((index, ParamLayout { len: list.weights[index].len(), dtype, treatment }))
        })
    }

    pub fn name<'n>(&'n self, index: usize, registry: &'n ParamRegistry) -> &'n str {
        match index.checked_sub(self.kinds.len() - self.new_names.len()) {
            Some(position) => self.new_names[position],
            None => registry.name(index),
        }
    }

    fn check_disjoint(&self, registry: &ParamRegistry) -> Result<()> {
        let Some(pair) = find_overlap(self.lists.iter().flat_map(ParamViews::views)) else {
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
             new name, or a new optimizer"
        )
    })?;
    if let Some(shape) = param.shape.as_deref() {
        require(fills(len, shape), || {
            format!(
                "`{name}` has {len} weights, which do not fill the shape {shape:?}; pass its own shape"
            )
        })?;
    }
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
