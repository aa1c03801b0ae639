//! Brings each group's hyperparameters to the device, where launches read them for each tensor.

use std::mem;

use kernwise::{Device, PerTensor, Result, Scalar, Value};

use super::fuse::Update;
use super::groups::{Assignment, GroupSettings};
use super::param::ParamKind;
use super::param_step::Hyperparams;
use super::registry::ParamRegistry;
use crate::require;

/// Above this many tensors for each group, a launch that copies a group's values to its tensors
/// costs the host less than an upload of every tensor's values.
const MOST_UPLOADED_PER_GROUP: usize = 512;

/// Each `PerTensor` is in the registry's order. `S` is the rule's settings.
pub struct HyperparamTable<S> {
    pub hyperparams: PerTensor<Hyperparams>,
    pub settings: PerTensor<S>,
    /// The kinds of the parameters that the table is for, or `None` while it is being prepared.
    pub kinds: Option<Vec<Option<ParamKind>>>,
    /// A bit for each moment that the latest step's update was given.
    pub uses: u32,
    /// Whether `kinds` has changed since `hyperparams` was uploaded.
    has_new_kinds: bool,
    /// Each group's values as the device has them, so that only a change is uploaded.
    uploaded: Vec<GroupSettings<S>>,
    /// One group's settings on their way to its tensors. A CUDA graph would capture a launch's
    /// host value and so undo `upload_settings` at each replay, whereas it refuses an upload.
    staging: Option<Scalar<S>>,
}

impl<S: Value + PartialEq> HyperparamTable<S> {
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self {
            hyperparams: device.per_tensor(&[])?,
            settings: device.per_tensor(&[])?,
            kinds: None,
            uses: 0,
            has_new_kinds: false,
            uploaded: Vec::new(),
            staging: None,
        })
    }

    /// Makes room for `len` tensors, and forgets their kinds. `filler` is any valid settings.
    pub fn reset(&mut self, len: usize, filler: S) -> Result<()> {
        (self.kinds, self.has_new_kinds) = (None, true);
        if self.settings.len() != len {
            let device = self.settings.device();
            // On the CPU a launch is the host's work too, and costs more than the upload.
            let may_spread = len > MOST_UPLOADED_PER_GROUP && device.name() != "cpu";
            self.uploaded.clear();
            (self.staging, self.hyperparams, self.settings) = (
                may_spread.then(|| device.scalar(filler)).transpose()?,
                device.per_tensor(&vec![Hyperparams::default(); len])?,
                device.per_tensor(&vec![filler; len])?,
            );
        }
        Ok(())
    }

    /// Sends the device what has changed in `groups`. If only their values have, the host's cost
    /// on a GPU is bounded by the number of groups.
    pub fn upload(
        &mut self,
        groups: &[GroupSettings<S>],
        assignment: &Assignment,
        registry: &ParamRegistry,
        update: &Update<S>,
    ) -> Result<()> {
        let Some(kinds) = &self.kinds else { return Ok(()) };
        if self.uploaded == groups && !self.has_new_kinds {
            return Ok(());
        }
        require(assignment.used_moments(groups) & !self.uses == 0, || {
            "the new settings need another moment; take a step with them, and capture again".into()
        })?;
        // If an upload below fails, the next call finds no record and sends everything.
        let mut old = mem::take(&mut self.uploaded);
        if old.len() != groups.len() {
            old.clear();
        }
        let of_group = |group: usize| {
            let GroupSettings { uses, one_minus_betas, .. } = groups[group];
            Hyperparams { group: group as u32, uses, one_minus_betas, ..Hyperparams::default() }
        };
        let is_long = kinds.len() > MOST_UPLOADED_PER_GROUP * assignment.occupied.len();
        let staging = self.staging.as_mut().filter(|_| is_long);

        let key = |group: &GroupSettings<S>| (group.uses, group.one_minus_betas);
        let has_new_betas = || !old.iter().map(key).eq(groups.iter().map(key));
        if self.has_new_kinds || old.is_empty() || (staging.is_none() && has_new_betas()) {
            let params = registry.params().iter().zip(kinds).zip(&assignment.group_of);
            self.hyperparams.write(&Vec::from_iter(params.map(|((param, kind), &group)| {
                Hyperparams { has_grad: kind.is_some(), stream: param.stream, ..of_group(group) }
            })))?;
        }
        if let Some(staging) = staging {
            for &group in assignment.occupied.iter().filter(|&&it| old.get(it) != groups.get(it)) {
                staging.write(groups[group].settings)?;
                (update.spread)(
                    &mut self.settings,
                    &mut self.hyperparams,
                    staging,
                    of_group(group),
                )?;
            }
        } else if old != groups {
            let each = assignment.group_of.iter().map(|&group| groups[group].settings);
            self.settings.write(&Vec::from_iter(each))?;
        }
        (self.uploaded, self.has_new_kinds) = (groups.to_vec(), false);
        Ok(())
    }
}
