//! The parameters that an optimizer has state for, numbered in the order that it first saw them.
//!
//! An index never changes, so per-tensor values on the device need no shuffling when a step lists
//! its parameters differently, or leaves some out.

use std::collections::HashMap;
use std::ops::Range;
use std::slice;

use kernwise::Result;

use super::param::{ParamLayout, Treatment};
use super::spec::RuleSpec;
use crate::{invalid, require};

#[derive(Clone, Default)]
pub struct ParamRegistry {
    params: Vec<RegisteredParam>,
    /// All names, end to end. A step compares each, and would miss the cache on separate strings.
    names: String,
    indices: HashMap<String, usize>,
}

#[derive(Clone)]
pub struct RegisteredParam {
    /// Where the name lies in `names`.
    name: Range<usize>,
    pub layout: ParamLayout,
    /// `None` until a step or a checkpoint has given one.
    pub shape: Option<Box<[usize]>>,
    /// The parameter's stream of random numbers, which is a hash of its name.
    pub stream: [u32; 2],
}

impl RegisteredParam {
    /// The shape, which is flat if none is known.
    pub fn dims(&self) -> &[usize] {
        self.shape.as_deref().unwrap_or(slice::from_ref(&self.layout.len))
    }

    /// Checks that its state suits the parameter `name` as it is now given.
    #[inline]
    pub fn check_state(
        &self,
        name: &str,
        (treatment, shape): (Treatment, Option<&[usize]>),
        rules: &[RuleSpec],
    ) -> Result<()> {
        let own = self.layout.treatment;
        require(own == treatment, || {
            let [was, is] = [own, treatment]
                .map(|it| format!("{} {}", it.precision.name(), rules[it.rule as usize].name));
            format!(
                "`{name}` has the state of {was}, but would now get {is}; keep the `group_with` and \
                 `full_precision` that it was trained with, or give it a new name"
            )
        })?;
        require(shape.zip(self.shape.as_deref()).is_none_or(|(new, old)| new == old), || {
            format!(
                "`{name}` has the shape {:?}, but its state is for {:?}; use a checkpoint of this \
                 model, or give a reshaped tensor a new name or a new optimizer",
                shape.unwrap_or_default(),
                self.dims()
            )
        })
    }
}

/// The 64-bit FNV-1a hash. Resuming from a checkpoint needs a hash that never changes.
fn hash(name: &str) -> [u32; 2] {
    let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = name.bytes().fold(0xcbf2_9ce4_8422_2325, mix);
    [hash as u32, (hash >> 32) as u32]
}

impl ParamRegistry {
    #[inline]
    pub fn params(&self) -> &[RegisteredParam] {
        &self.params
    }

    #[inline]
    pub fn name(&self, index: usize) -> &str {
        &self.names[self.params[index].name.clone()]
    }

    /// The name and the layout of each parameter, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, ParamLayout)> {
        self.params.iter().map(|param| (&self.names[param.name.clone()], param.layout))
    }

    pub fn set_shape(&mut self, index: usize, shape: &[usize]) {
        self.params[index].shape = Some(shape.into());
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.indices.get(name).copied()
    }

    /// Sets the layout of the parameter at `index`, or adds the parameter if `index` is the next.
    pub fn register(&mut self, index: usize, name: &str, layout: ParamLayout) {
        if let Some(param) = self.params.get_mut(index) {
            param.layout = layout;
        } else {
            self.indices.insert(name.to_owned(), index);
            let range = self.names.len()..self.names.len() + name.len();
            self.names.push_str(name);
            self.params.push(RegisteredParam {
                name: range,
                layout,
                shape: None,
                stream: hash(name),
            });
        }
    }

    /// Checks that this registry, from a checkpoint, is of the same model as `params`. Either may
    /// have names that the other lacks, since gradients come and go. If both do, they were renamed,
    /// unless the caller `allows_changes` and they share some.
    pub fn check_model<'a>(
        &self,
        params: impl Iterator<Item = (&'a str, ParamLayout)>,
        allows_changes: bool,
    ) -> Result<()> {
        let (mut is_given, mut unknown) = (vec![false; self.params.len()], None);
        for (name, given) in params {
            let Some(index) = self.index_of(name) else {
                unknown.get_or_insert(name);
                continue;
            };
            let ParamLayout { len, dtype, .. } = self.params[index].layout;
            require(given.len == len, || {
                let advice = "load one of this model";
                format!("`{name}` has {} weights but {len} in the checkpoint; {advice}", given.len)
            })?;
            require(given.dtype == dtype, || {
                format!(
                    "`{name}` is stored as {:?} but as {dtype:?} in the checkpoint; if that is \
                     meant, use `load_lenient`",
                    given.dtype
                )
            })?;
            is_given[index] = true;
        }
        let (absent, shares_any) = (is_given.iter().position(|it| !it), is_given.contains(&true));
        let renamed = unknown.zip(absent).filter(|_| !(allows_changes && shares_any));
        let Some((unknown, absent)) = renamed else { return Ok(()) };
        Err(invalid(format!(
            "the checkpoint has no `{unknown}`, and its `{}` is not among the parameters; use the \
             names that it was saved with, or else `{}`",
            self.name(absent),
            if shares_any { "load_partial" } else { "load_lenient" }
        )))
    }
}

/// A load whose checkpoint no step has yet shown to be of this model.
#[derive(Clone, Default)]
pub struct Unverified {
    /// The parameters from before the load, to compare another checkpoint with.
    pub before: ParamRegistry,
    pub allows_changes: bool,
}
