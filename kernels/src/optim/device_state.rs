//! The small values that an optimizer keeps on its device: step counts, the loss scale,
//! hyperparameters, and the results that one launch of a step passes to the next.

use std::sync::Arc;

use kernwise::{Device, PerTensor, Result, Scalar, Value};

use super::fuse::Update;
use super::guard::GuardDecision;
use super::hyperparams::HyperparamTable;
use super::loss_scale::LossScale;
use super::param::ParamKind;
use super::param_step::{LayerSquares, ParamStep};
use super::rounding::Mode;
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
    pub table: HyperparamTable<S>,
    pub squares: Scalar<Squares>,
    pub layer_squares: PerTensor<LayerSquares>,
    /// A step reuses a decision that no `Step` holds any more, so that it allocates nothing.
    pub decisions: Vec<Arc<Scalar<GuardDecision>>>,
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
            table: HyperparamTable::new(&device)?,
            squares: device.scalar(Squares::default())?,
            layer_squares: device.per_tensor(&[])?,
            decisions: (0..POOLED_DECISIONS).map(decision).collect::<Result<_>>()?,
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

    /// Makes room for parameters of these `kinds` that use these moments, and has `allocate` make
    /// their buffers, unless the last step had the same. An error leaves the step counts as they were.
    pub fn prepare(
        &mut self,
        kinds: &[Option<ParamKind>],
        uses: u32,
        settings: S,
        update: &Update<S>,
        allocate: impl FnOnce(&mut PerTensor<ParamStep>) -> Result<()>,
    ) -> Result<()> {
        if self.table.kinds.as_deref() == Some(kinds) && self.table.uses == uses {
            return Ok(());
        }
        self.device.batch(|| {
            self.table.reset(kinds.len(), settings)?;
            if update.sum_squares.is_some() && self.layer_squares.len() != kinds.len() {
                let zeros = vec![LayerSquares::default(); kinds.len()];
                self.layer_squares = self.device.per_tensor(&zeros)?;
            }
            allocate(&mut self.steps)
        })?;
        (self.table.kinds, self.table.uses) = (Some(kinds.to_vec()), uses);
        Ok(())
    }
}
