//! The stages of an optimizer's life, and the moves between them.

use std::mem;

use kernwise::{Device, Error, Result};

use super::device_state::DeviceState;
use super::loss_scale::LossScale;
use super::registry::Unverified;
use super::rounding::Mode;
use crate::{invalid, require};

/// `unverified` is `Some` from a load that checks the model until the next step.
pub enum Lifecycle {
    /// It has no parameters and no device. An empty state is made on the CPU on first use.
    New(Option<DeviceState>),
    /// It has a checkpoint's state, which waits on the CPU until the device is known.
    Loaded { state: DeviceState, unverified: Option<Unverified> },
    /// It is on the device that it stays on.
    OnDevice { state: DeviceState, unverified: Option<Unverified> },
    /// A step stopped after it had begun to change the state. Only a load leads on from here.
    Failed { device: Device, unverified: Option<Unverified> },
}

impl Lifecycle {
    /// The optimizer's device, once it is known.
    pub fn device(&self) -> Option<&Device> {
        match self {
            Self::New(_) | Self::Loaded { .. } => None,
            Self::OnDevice { state, .. } => Some(&state.device),
            Self::Failed { device, .. } => Some(device),
        }
    }

    pub fn unverified(&self) -> Option<&Unverified> {
        match self {
            Self::New(_) => None,
            Self::Loaded { unverified, .. }
            | Self::OnDevice { unverified, .. }
            | Self::Failed { unverified, .. } => unverified.as_ref(),
        }
    }

    /// Returns the device state, or `None` if it has not been allocated yet.
    pub fn state(&self) -> Result<Option<&DeviceState>> {
        match self {
            Self::New(state) => Ok(state.as_ref()),
            Self::Loaded { state, .. } | Self::OnDevice { state, .. } => Ok(Some(state)),
            Self::Failed { .. } => Err(failed()),
        }
    }

    /// Returns the device state, which must have been allocated.
    pub fn state_mut(&mut self) -> Result<&mut DeviceState> {
        match self {
            Self::New(Some(state)) => Ok(state),
            Self::Loaded { state, .. } | Self::OnDevice { state, .. } => Ok(state),
            Self::New(None) | Self::Failed { .. } => Err(failed()),
        }
    }

    /// Allocates the device state on first use, and applies a changed mode or loss scale to it.
    pub fn configure(&mut self, mode: Mode, schedule: LossScale) -> Result<()> {
        if let Self::New(state @ None) = self {
            *state = Some(DeviceState::new(None, mode, schedule)?);
        }
        self.state_mut()?.configure(mode, schedule)
    }

    /// Puts the optimizer on `device`. If it is on another, the error ends with `advice`.
    pub fn move_to(&mut self, device: &Device, advice: &str) -> Result<()> {
        if let Some(own) = self.device() {
            return require(own == device, || {
                format!("the optimizer is on {}, not on {}; {advice}", own.name(), device.name())
            });
        }
        let moved = self.state_mut()?.copy_to(device)?;
        self.enter_device(moved, self.unverified().cloned());
        Ok(())
    }

    /// Moves to `OnDevice`, with `moved` in place of the present state if it is `Some`.
    pub fn enter_device(&mut self, moved: Option<DeviceState>, unverified: Option<Unverified>) {
        *self = match mem::replace(self, Self::New(None)) {
            Self::New(Some(state)) | Self::Loaded { state, .. } | Self::OnDevice { state, .. } => {
                Self::OnDevice { state: moved.unwrap_or(state), unverified }
            }
            stateless => stateless,
        };
    }

    /// Runs `step` as one batch. If it panics, or fails after setting its flag to say that it has
    /// begun to change the state, the optimizer is left `Failed`.
    pub fn run_step<T>(
        &mut self,
        step: impl FnOnce(&mut DeviceState, &mut bool) -> Result<T>,
    ) -> Result<T> {
        let (device, mut has_begun) = (self.state_mut()?.device.clone(), false);
        let failed =
            Self::Failed { device: device.clone(), unverified: self.unverified().cloned() };
        let mut stage = mem::replace(self, failed);
        let outcome = device.batch(|| step(stage.state_mut()?, &mut has_begun));
        if outcome.is_ok() || !has_begun {
            *self = stage;
        }
        outcome
    }
}

fn failed() -> Error {
    invalid(
        "an earlier step failed part of the way through; load the weights and the optimizer from a \
         checkpoint",
    )
}
