//! The small values that an optimizer keeps on its device: step counts, the loss scale,
//! hyperparameters, and the results that one launch of a step passes to the next.

use std::sync::Arc;

use kernwise::{Device, PerTensor, Result, Scalar, Value};

use super::groups::GroupSettings;
use super::guard::GuardDecision;
use super::loss_scale::LossScale;
use super::param::ParamKind;
use super::param_state::ParamState;
use super::param_step::{Hyperparams, LayerSquares, ParamStep};
use super::registry::ParamRegistry;
use super::rounding::Mode;
use super::step_params::StepParams;
use crate::collective::exchange::RankStatus;
use crate::norm::euclidean::Squares;
use crate::require;

/// The size of the pool of decisions: enough for a caller who reads each report a few steps late.
pub const POOLED_DECISIONS: usize = 8;

/// `S` is the rule's settings. Each `PerTensor` is in the registry's order.
pub struct DeviceState<S> {
    pub device: Device,
    pub mode: Mode,
    pub steps: PerTensor<ParamStep>,
    /// The schedule that `scale` and `clean_steps` have followed.
    pub schedule: LossScale,
    pub scale: Scalar<f32>,
    pub clean_steps: Scalar<u32>,
    pub hyperparams: PerTensor<Hyperparams>,
    pub settings: PerTensor<S>,
    pub squares: Scalar<Squares>,
    pub layer_squares: PerTensor<LayerSquares>,
    /// A step reuses a decision that no `Step` holds any more, so that it allocates nothing.
    pub decisions: Vec<Arc<Scalar<GuardDecision>>>,
    /// The kinds of parameters, and a bit for each moment, that memory was last allocated for.
    prepared: Option<(Vec<Option<ParamKind>>, u32)>,
    /// What `hyperparams` and `settings` hold, so that only a change is uploaded.
    uploaded: Vec<GroupSettings<S>>,
}

impl<S: Value + PartialEq> DeviceState<S> {
    /// Makes the state of an optimizer with no parameters, on the CPU if `device` is `None`.
    pub fn new(device: Option<&Device>, mode: Mode, schedule: LossScale) -> Result<Self> {
        let device = device.cloned().map_or_else(|| Device::open("cpu"), Ok)?;
        let decision = |_| device.scalar(GuardDecision::unguarded(RankStatus::Empty)).map(Arc::new);
        Ok(Self {
            mode,
            steps: device.per_tensor(&[])?,
            schedule,
            scale: device.scalar(schedule.initial())?,
            clean_steps: device.scalar(0)?,
            hyperparams: device.per_tensor(&[])?,
            settings: device.per_tensor(&[])?,
            squares: device.scalar(Squares::default())?,
            layer_squares: device.per_tensor(&[])?,
            decisions: (0..POOLED_DECISIONS).map(decision).collect::<Result<_>>()?,
            prepared: None,
            uploaded: Vec::new(),
            device,
        })
    }

    /// Returns a copy of the state on `device`, or `None` if the state is there already.
    pub fn copy_to(&self, device: &Device) -> Result<Option<Self>> {
        if self.device == *device {
            return Ok(None);
        }
        Ok(Some(Self {
            steps: device.per_tensor(&self.steps.to_vec()?)?,
            scale: device.scalar(self.scale.read()?)?,
            clean_steps: device.scalar(self.clean_steps.read()?)?,
            ..Self::new(Some(device), self.mode, self.schedule)?
        }))
    }

    pub fn check_mode(&self, mode: Mode) -> Result<()> {
        require(self.mode == mode || self.steps.is_empty(), || {
            "the optimizer already has state; call `compact` before the first step or load".into()
        })
    }

    /// Applies a mode or a loss scale that the caller chose after the state was made.
    pub fn configure(&mut self, mode: Mode, schedule: LossScale) -> Result<()> {
        self.check_mode(mode)?;
        self.mode = mode;
        if self.schedule != schedule {
            self.scale.write(schedule.initial())?;
            self.clean_steps.write(0)?;
            self.schedule = schedule;
        }
        Ok(())
    }

    /// Allocates what a step of `params` needs. If that fails, no step count or moment has changed.
    pub fn prepare(
        &mut self,
        params: &StepParams,
        param_state: &mut ParamState,
        settings: S,
        uses: u32,
        is_layer_wise: bool,
    ) -> Result<()> {
        if self.prepared.as_ref().is_some_and(|it| it.0 == params.kinds && it.1 == uses) {
            return Ok(());
        }
        (self.prepared, self.uploaded) = (None, Vec::new());
        let (device, len) = (&self.device, params.kinds.len());
        if self.settings.len() != len {
            let squares = if is_layer_wise { len } else { 0 };
            (self.layer_squares, self.settings, self.hyperparams) = (
                device.per_tensor(&vec![LayerSquares::default(); squares])?,
                device.per_tensor(&vec![settings; len])?,
                device.per_tensor(&vec![Hyperparams::default(); len])?,
            );
        }
        device.batch(|| param_state.allocate(params, &mut self.steps, self.mode, uses))?;
        self.prepared = Some((params.kinds.clone(), uses));
        Ok(())
    }

    /// Uploads the hyperparameters that have changed, for the parameters that were last prepared.
    pub fn upload(
        &mut self,
        groups: &[GroupSettings<S>],
        group_of: &[usize],
        registry: &ParamRegistry,
    ) -> Result<()> {
        let Some((kinds, uses)) = &self.prepared else { return Ok(()) };
        if self.uploaded == groups {
            return Ok(());
        }
        let each = || group_of[..kinds.len()].iter().map(|&group| &groups[group]);
        require(each().all(|group| group.uses & !uses == 0), || {
            "the new settings need another moment; take a step with them, and capture again".into()
        })?;
        let key = |group: &GroupSettings<S>| (group.uses, group.one_minus_betas);
        if !std::mem::take(&mut self.uploaded).iter().map(key).eq(groups.iter().map(key)) {
            let params = registry.params().iter().zip(kinds).zip(each());
            self.hyperparams.write(&Vec::from_iter(params.map(|((param, kind), group)| {
                let GroupSettings { uses, one_minus_betas, .. } = *group;
                let (has_grad, stream) = (kind.is_some(), param.stream);
                Hyperparams { has_grad, uses, one_minus_betas, stream }
            })))?;
        }
        self.settings.write(&Vec::from_iter(each().map(|group| group.settings)))?;
        self.uploaded.extend_from_slice(groups);
        Ok(())
    }
}
