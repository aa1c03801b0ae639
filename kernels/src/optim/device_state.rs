//! The small values that an optimizer keeps on its device: step counts, the loss scale,
//! hyperparameters, and the results that one launch of a step passes to the next.

use std::sync::Arc;

use kernwise::{Device, PerTensor, Result, Scalar};

use super::groups::GroupSettings;
use super::guard::GuardDecision;
use super::hyperparams::HyperparamTable;
use super::loss_scale::LossScale;
use super::param::ParamKind;
use super::param_step::{FirstPassSums, ParamStep};
use super::rounding::{Mode, Precision};
use super::update::Workspace;
use crate::collective::exchange::RankStatus;
use crate::norm::euclidean::Squares;
use crate::require;

/// The size of the pool of decisions: enough for a caller who reads each report a few steps late.
pub const POOLED_DECISIONS: usize = 8;

/// Each `PerTensor` is in the registry's order.
pub struct DeviceState {
    pub device: Device,
    pub mode: Mode,
    pub workspace: Workspace,
    /// The schedule that `scale` and `clean_steps` have followed.
    pub schedule: LossScale,
    pub scale: Scalar<f32>,
    pub clean_steps: Scalar<u32>,
    pub table: HyperparamTable,
    pub squares: Scalar<Squares>,
    /// A step reuses a decision that no `Step` holds any more, so that it allocates nothing.
    pub decisions: Vec<Arc<Scalar<GuardDecision>>>,
}

impl DeviceState {
    /// Makes the state of an optimizer with no parameters, on the CPU if `device` is `None`.
    pub fn new(device: Option<&Device>, mode: Mode, schedule: LossScale) -> Result<Self> {
        let device = device.cloned().map_or_else(|| Device::open("cpu"), Ok)?;
        let decision = |_| device.scalar(GuardDecision::unguarded(RankStatus::Empty)).map(Arc::new);
        Ok(Self {
            mode,
            workspace: Workspace {
                steps: device.per_tensor(&[])?,
                first_pass_sums: device.per_tensor(&[])?,
                totals: device.scalar([0.0; 4])?,
            },
            schedule,
            scale: device.scalar(schedule.initial())?,
            clean_steps: device.scalar(0)?,
            table: HyperparamTable::new(&device)?,
            squares: device.scalar(Squares::default())?,
            decisions: (0..POOLED_DECISIONS).map(decision).collect::<Result<_>>()?,
            device,
        })
    }

    /// Returns a copy of the state on `device`, or `None` if the state is there already.
    pub fn copy_to(&self, device: &Device) -> Result<Option<Self>> {
        if self.device == *device {
            return Ok(None);
        }
        let new = Self::new(Some(device), self.mode, self.schedule)?;
        let (steps, scale) = (self.workspace.steps.to_vec()?, self.scale.read()?);
        new.with_values(&steps, scale, self.clean_steps.read()?).map(Some)
    }

    /// Starts a copy to the CPU device.
    pub fn download(&self) -> impl Future<Output = Result<Self>> + use<> {
        let new = Self::new(None, self.mode, self.schedule);
        let (steps, scale) = (self.workspace.steps.to_vec_async(), self.scale.read_async());
        let clean_steps = self.clean_steps.read_async();
        async { new?.with_values(&steps.await?, scale.await?, clean_steps.await?) }
    }

    /// Replaces the values that last from step to step.
    fn with_values(self, steps: &[ParamStep], scale: f32, clean_steps: u32) -> Result<Self> {
        Ok(Self {
            workspace: Workspace { steps: self.device.per_tensor(steps)?, ..self.workspace },
            scale: self.device.scalar(scale)?,
            clean_steps: self.device.scalar(clean_steps)?,
            ..self
        })
    }

    pub fn check_mode(&self, mode: Mode) -> Result<()> {
        require(self.mode == mode || self.workspace.steps.is_empty(), || {
            let method =
                if mode.precision == Precision::Quantized { "quantized" } else { "compact" };
            format!(
                "the optimizer already has state; call `{method}` before the first step or load"
            )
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

    /// Makes room for parameters of these `kinds` whose rules use these moments, and has `allocate` make
    /// their buffers, unless the last step had the same. An error leaves the step counts as they were.
    pub fn prepare(
        &mut self,
        kinds: &[Option<ParamKind>],
        (groups, uses): (&[GroupSettings], &[u32]),
        has_first_pass: bool,
        allocate: impl FnOnce(&mut PerTensor<ParamStep>) -> Result<()>,
    ) -> Result<()> {
        if self.table.kinds.as_deref() == Some(kinds) && self.table.uses == uses {
            return Ok(());
        }
        let Workspace { steps, first_pass_sums, .. } = &mut self.workspace;
        self.device.batch(|| {
            self.table.reset(kinds.len(), groups)?;
            if has_first_pass && first_pass_sums.len() != kinds.len() {
                *first_pass_sums =
                    self.device.per_tensor(&vec![FirstPassSums::default(); kinds.len()])?;
            }
            allocate(steps)
        })?;
        (self.table.kinds, self.table.uses) = (Some(kinds.to_vec()), uses.to_vec());
        Ok(())
    }
}
