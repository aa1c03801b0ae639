//! Brings each group's hyperparameters to the device, where launches read them for each tensor.

use std::mem;

use kernwise::{Device, PerTensor, Result};

use super::groups::{Assignment, GroupSettings};
use super::param::ParamKind;
use super::param_step::{Hyperparams, four_axes};
use super::registry::ParamRegistry;
use super::rule_table::RuleTable;
use crate::require;

/// Above this many tensors for each group, a launch that copies a group's values to its tensors
/// costs the host less than an upload of every tensor's values.
const MOST_UPLOADED_PER_GROUP: usize = 512;

/// Each `PerTensor` is in the registry's order.
pub struct HyperparamTable {
    pub hyperparams: PerTensor<Hyperparams>,
    /// The settings of each of the optimizer's rules.
    pub rules: Vec<Box<dyn RuleTable>>,
    /// The kinds of the parameters that the table is for, or `None` while it is being prepared.
    pub kinds: Option<Vec<Option<ParamKind>>>,
    /// For each rule, a bit for each moment that the latest step's update was given.
    pub uses: Vec<u32>,
    /// Whether `kinds` has changed since `hyperparams` was uploaded.
    has_new_kinds: bool,
    may_spread: bool,
    /// Each group's values as the device has them, so that only a change is uploaded.
    uploaded: Vec<GroupSettings>,
}

impl HyperparamTable {
    pub fn new(device: &Device) -> Result<Self> {
        let (rules, kinds, uses, has_new_kinds, may_spread, uploaded) = Default::default();
        let hyperparams = device.per_tensor(&[])?;
        Ok(Self { hyperparams, rules, kinds, uses, has_new_kinds, may_spread, uploaded })
    }

    /// Makes room for `len` tensors under the rules of `groups`, and forgets the tensors' kinds.
    pub fn reset(&mut self, len: usize, groups: &[GroupSettings]) -> Result<()> {
        (self.kinds, self.has_new_kinds) = (None, true);
        let rules = (0..).map_while(|rule| groups.iter().find(|group| group.rule == rule));
        if (self.hyperparams.len(), self.rules.len()) != (len, rules.clone().count()) {
            let device = self.hyperparams.device();
            // On the CPU a launch is the host's work too, and costs more than the upload.
            let may_spread = len > MOST_UPLOADED_PER_GROUP && device.name() != "cpu";
            let tables = rules.map(|group| group.settings.new_table(device, len, may_spread));
            self.uploaded.clear();
            (self.rules, self.hyperparams, self.may_spread) = (
                tables.collect::<Result<_>>()?,
                device.per_tensor(&vec![Hyperparams::default(); len])?,
                may_spread,
            );
        }
        Ok(())
    }

    /// As [`Self::upload`], for a step that has been captured.
    pub fn upload_for_replay(
        &mut self,
        groups: &[GroupSettings],
        assignment: &Assignment,
        registry: &ParamRegistry,
    ) -> Result<()> {
        let mut pairs = self.uploaded.iter().zip(groups);
        require(pairs.all(|(old, new)| old.settings.has_same_launches(&*new.settings)), || {
            "the new settings change a step's launches; take a step with them, and capture again"
                .into()
        })?;
        self.upload(groups, assignment, registry)
    }

    /// Sends the device what has changed in `groups`. If only their values have, the host's cost
    /// on a GPU is bounded by the number of groups.
    pub fn upload(
        &mut self,
        groups: &[GroupSettings],
        assignment: &Assignment,
        registry: &ParamRegistry,
    ) -> Result<()> {
        let Some(kinds) = &self.kinds else { return Ok(()) };
        if self.uploaded == groups && !self.has_new_kinds {
            return Ok(());
        }
        let uses = assignment.used_moments(groups);
        let is_covered = uses.iter().zip(&self.uses).all(|(new, old)| new & !old == 0);
        require(is_covered && uses.len() == self.uses.len(), || {
            "the new settings need another moment; take a step with them, and capture again".into()
        })?;
        // If an upload below fails, the next call finds no record and sends everything.
        let mut old = mem::take(&mut self.uploaded);
        if old.len() != groups.len() {
            old.clear();
        }
        let of_group = |group: usize| {
            let GroupSettings { rule, uses, one_minus_betas, .. } = groups[group];
            let (group, rule) = (group as u32, rule as u32);
            Hyperparams { group, rule, uses, one_minus_betas, ..Hyperparams::default() }
        };
        let spreads =
            self.may_spread && kinds.len() > MOST_UPLOADED_PER_GROUP * assignment.occupied.len();

        let key = |group: &GroupSettings| (group.uses, group.one_minus_betas);
        let has_new_betas = || !old.iter().map(key).eq(groups.iter().map(key));
        if self.has_new_kinds || old.is_empty() || (!spreads && has_new_betas()) {
            let params = registry.params().iter().zip(kinds).zip(&assignment.group_of);
            self.hyperparams.write(&Vec::from_iter(params.map(|((param, kind), &group)| {
                Hyperparams {
                    has_grad: kind.is_some(),
                    stream: param.stream,
                    moment_epsilon: param.layout.treatment.precision.epsilon(),
                    rank: param.dims().len(),
                    shape: four_axes(param.dims()),
                    ..of_group(group)
                }
            })))?;
        }
        for (rule, table) in self.rules.iter_mut().enumerate() {
            table.set_groups(
                &mut groups.iter().map(|it| (it.rule == rule).then_some(&*it.settings)),
            );
            let has_changed =
                |&group: &usize| groups[group].rule == rule && old.get(group) != groups.get(group);
            if spreads {
                for group in assignment.occupied.iter().copied().filter(has_changed) {
                    table.spread(&mut self.hyperparams, of_group(group))?;
                }
            } else if (0..groups.len()).any(|group| has_changed(&group)) {
                table.upload(&assignment.group_of)?;
            }
        }
        (self.uploaded, self.has_new_kinds) = (groups.to_vec(), false);
        Ok(())
    }
}
