//! An optimizer's state in tensors that a framework owns.

use kernwise::{Buffer, Device, Result, Storage, bf16};

use super::param_step::ParamStep;
use super::spec::RuleSpec;
use crate::require;

/// Gives an optimizer its parameters' state, in place of new zeros. See [`state_store`](super::Optimizer::state_store).
///
/// A step updates those buffers in place. So a framework that [adopts](Device::adopt_ptr) its own tensors
/// can save them as it saves any others, along with the optimizer's [`progress`](super::Optimizer::progress). A
/// new optimizer then goes on from there, with the same bits.
pub trait StateStore: Send + Sync {
    /// How far a parameter has come, when the optimizer first sees it. A new one has the default.
    fn progress(&self, param: &str) -> Result<Progress>;

    /// One of a parameter's tensors, when a step first needs it. A new one holds zeros.
    fn tensor<S: Storage>(&self, request: StateRequest<'_>) -> Result<Buffer<S>>;
}

/// Which tensor a [`StateStore`] is asked for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct StateRequest<'a> {
    /// The parameter's name.
    pub param: &'a str,
    /// The tensor's name in a checkpoint, such as `exp_avg`, `exp_avg:scales` or `low_part`.
    pub key: &'a str,
    /// Its shape, which is flat for a parameter that has been given none.
    pub shape: &'a [usize],
    /// The device that it must be on.
    pub device: &'a Device,
}

/// A parameter's state beside its tensors.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The number of steps that have updated it.
    pub steps: u32,
    /// The moments that those steps have updated. A rule may start any other afresh.
    pub moments: Vec<String>,
    /// The numbers that its rule keeps, by name. One that is left out is 0.
    pub scalars: Vec<(String, f32)>,
}

impl Progress {
    pub(super) fn of_step(step: ParamStep, rule: &RuleSpec) -> Self {
        let used = rule.tensors().enumerate().filter(|(bit, _)| step.used >> bit & 1 == 1);
        let scalars = rule.scalars.iter().map(|key| key.to_string()).zip(step.scalars);
        Self {
            steps: step.count,
            moments: used.map(|(_, (key, _))| key.into()).collect(),
            scalars: scalars.collect(),
        }
    }

    /// Names that the rule does not have are passed over, since a framework may keep more.
    pub(super) fn to_step(&self, rule: &RuleSpec) -> ParamStep {
        let mut step = ParamStep::default();
        step.count = self.steps;
        for (bit, (key, _)) in rule.tensors().enumerate() {
            step.used |= u32::from(self.moments.iter().any(|it| it == key)) << bit;
        }
        for (key, value) in rule.scalars.iter().zip(&mut step.scalars) {
            *value = self.scalars.iter().find(|it| it.0 == *key).map_or(0.0, |it| it.1);
        }
        step
    }
}

/// The store of an optimizer that has been given none.
pub struct Zeros;

impl StateStore for Zeros {
    fn progress(&self, _: &str) -> Result<Progress> {
        Ok(Progress::default())
    }

    fn tensor<S: Storage>(&self, request: StateRequest) -> Result<Buffer<S>> {
        request.device.zeros(request.shape.iter().product())
    }
}

/// A [`StateStore`] as a trait object, with a method for each type of state.
pub trait AnyStore: Send + Sync {
    fn progress_of(&self, param: &str) -> Result<Progress>;
    fn f32s(&self, request: StateRequest) -> Result<Buffer<f32>>;
    fn bf16s(&self, request: StateRequest) -> Result<Buffer<bf16>>;
    fn i16s(&self, request: StateRequest) -> Result<Buffer<i16>>;
    fn u8s(&self, request: StateRequest) -> Result<Buffer<u8>>;
}

impl<T: StateStore> AnyStore for T {
    fn progress_of(&self, param: &str) -> Result<Progress> {
        self.progress(param)
    }

    fn f32s(&self, request: StateRequest) -> Result<Buffer<f32>> {
        checked(self, request)
    }

    fn bf16s(&self, request: StateRequest) -> Result<Buffer<bf16>> {
        checked(self, request)
    }

    fn i16s(&self, request: StateRequest) -> Result<Buffer<i16>> {
        checked(self, request)
    }

    fn u8s(&self, request: StateRequest) -> Result<Buffer<u8>> {
        checked(self, request)
    }
}

fn checked<S: Storage>(store: &impl StateStore, request: StateRequest) -> Result<Buffer<S>> {
    let (buffer, StateRequest { param, key, shape, device }) = (store.tensor(request)?, request);
    let len: usize = shape.iter().product();
    require(buffer.len() == len && buffer.device() == device, || {
        format!(
            "the store gave {} values on {} for `{key}` of `{param}`; give {len} on {}",
            buffer.len(),
            buffer.device().name(),
            device.name()
        )
    })?;
    Ok(buffer)
}
