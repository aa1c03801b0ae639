//! Rules with their types erased, so that one optimizer can hold several.

use std::any::Any;

use kernwise::{Device, PerTensor, Result, Scalar, Value};

use super::matmul::MatMul;
use super::param_list::ParamList;
use super::param_step::{Hyperparams, Tables};
use super::registry::ParamRegistry;
use super::transform::StepInputs;
use super::update::{Update, Workspace};

/// A group's settings, with the launches of its rule.
pub trait AnySettings: Any + Send + Sync {
    fn equals(&self, other: &dyn AnySettings) -> bool;

    /// Whether a step with the other settings would have the same launches, with the same host values.
    fn has_same_launches(&self, other: &dyn AnySettings) -> bool;

    /// A table of this rule for `len` tensors. With `may_spread` it can [spread](RuleTable::spread).
    fn new_table(
        &self,
        device: &Device,
        len: usize,
        may_spread: bool,
    ) -> Result<Box<dyn RuleTable>>;
}

/// One rule's settings for each tensor, on the device.
pub trait RuleTable: Send + Sync {
    /// Takes each group's settings, or `None` for a group of another rule. It sends nothing yet.
    fn set_groups(&mut self, groups: &mut dyn Iterator<Item = Option<&dyn AnySettings>>);

    /// Uploads the settings of every tensor.
    fn upload(&mut self, group_of: &[usize]) -> Result<()>;

    /// Uploads the settings of the group `new.group`, and has a launch copy them and `new` to its tensors.
    fn spread(&mut self, hyperparams: &mut PerTensor<Hyperparams>, new: Hyperparams) -> Result<()>;

    /// Queues the update of the lists of the rule, which has this position among the optimizer's.
    fn queue(
        &self,
        lists: (u32, &mut [ParamList]),
        params: (&ParamRegistry, &[usize]),
        hyperparams: &PerTensor<Hyperparams>,
        matmul: Option<&dyn MatMul>,
        workspace: &mut Workspace,
    ) -> Result<()>;
}

pub struct TypedSettings<S: 'static> {
    pub update: &'static Update<S>,
    pub value: S,
}

fn downcast<S: Value>(settings: &dyn AnySettings) -> Option<S> {
    (settings as &dyn Any).downcast_ref::<TypedSettings<S>>().map(|typed| typed.value)
}

impl<S: Value + PartialEq> AnySettings for TypedSettings<S> {
    fn equals(&self, other: &dyn AnySettings) -> bool {
        downcast(other) == Some(self.value)
    }

    fn has_same_launches(&self, other: &dyn AnySettings) -> bool {
        let both = self.update.transform.zip(downcast(other));
        both.is_none_or(|(transform, other)| (transform.has_same_launches)(self.value, other))
    }

    fn new_table(
        &self,
        device: &Device,
        len: usize,
        may_spread: bool,
    ) -> Result<Box<dyn RuleTable>> {
        Ok(Box::new(TypedTable {
            update: self.update,
            filler: self.value,
            groups: Vec::new(),
            tensors: device.per_tensor(&vec![self.value; len])?,
            staging: may_spread.then(|| device.scalar(self.value)).transpose()?,
        }))
    }
}

struct TypedTable<S: 'static> {
    update: &'static Update<S>,
    /// Any valid settings, for the tensors of other rules.
    filler: S,
    groups: Vec<Option<S>>,
    tensors: PerTensor<S>,
    /// One group's settings on their way to its tensors. A CUDA graph would capture a launch's
    /// host value and so undo `upload_settings` at each replay, whereas it refuses an upload.
    staging: Option<Scalar<S>>,
}

impl<S: Value> RuleTable for TypedTable<S> {
    fn set_groups(&mut self, groups: &mut dyn Iterator<Item = Option<&dyn AnySettings>>) {
        self.groups.clear();
        self.groups.extend(groups.map(|group| group.and_then(downcast)));
    }

    fn upload(&mut self, group_of: &[usize]) -> Result<()> {
        let each = group_of.iter().map(|&group| self.groups[group].unwrap_or(self.filler));
        self.tensors.write(&Vec::from_iter(each))
    }

    fn spread(&mut self, hyperparams: &mut PerTensor<Hyperparams>, new: Hyperparams) -> Result<()> {
        let staging = self.staging.as_mut().expect("the table was made to spread");
        staging.write(self.groups[new.group as usize].unwrap_or(self.filler))?;
        (self.update.spread)(&mut self.tensors, hyperparams, staging, new)
    }

    fn queue(
        &self,
        lists: (u32, &mut [ParamList]),
        (registry, group_of): (&ParamRegistry, &[usize]),
        hyperparams: &PerTensor<Hyperparams>,
        matmul: Option<&dyn MatMul>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let inputs = StepInputs { registry, group_of, settings: &self.groups, matmul };
        self.update.queue(
            lists,
            &Tables { hyperparams, settings: &self.tensors },
            &inputs,
            workspace,
        )
    }
}
