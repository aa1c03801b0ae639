//! The optimizer's methods that save and load its state.

use std::path::Path;

use kernwise::Result;

use super::checkpoint;
use super::device_state::DeviceState;
use super::groups::Assignment;
use super::lifecycle::Lifecycle;
use super::loss_scale::LossScale;
use super::optimizer::Optimizer;
use super::registry::Unverified;
use super::rule::Rule;
use crate::prefixed;

/// How closely a checkpoint must fit the model.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fit {
    Strict,
    Partial,
    Lenient,
}

impl<R: Rule> Optimizer<R> {
    /// Waits for the device, and writes the state to a safetensors file: the moments, low bits, step
    /// counts, loss scale and seed. It holds no weights or hyperparameters.
    ///
    /// A file that is already there is replaced only once the new one is whole and on disk. It
    /// keeps its mode, and a symbolic link is followed.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let write = |state: &DeviceState| {
            state.check_mode(self.mode)?;
            let schedule = self.guard.loss_scale.map(LossScale::checked).transpose()?;
            checkpoint::save(
                state,
                &self.param_state,
                &self.groups.rules,
                (self.mode, schedule),
                path,
            )
        };
        let saved = self.lifecycle.state().and_then(|state| match state {
            Some(state) => write(state),
            None => write(&DeviceState::new(None, self.mode, self.guard.schedule()?)?),
        });
        saved.map_err(|error| prefixed(format_args!("cannot save `{}`", path.display()), error))
    }

    /// Replaces the state with that of a [saved](Self::save) optimizer, from any device.
    ///
    /// # Errors
    ///
    /// If the file is cut short, damaged, foreign or newer than this release, or is from another rule,
    /// mode or model. The optimizer is then as it was. If it has not stepped yet, a checkpoint of
    /// another model is found by the next step, which gives the error.
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.load_file(path.as_ref(), Fit::Strict)
    }

    /// Like [`load`](Self::load), for a model that has gained some parameters and lost others. The new
    /// ones start afresh, and the rest are checked as ever. There must be some of those. The state of
    /// the lost ones is kept, as for any parameter that sits steps out.
    pub fn load_partial(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.load_file(path.as_ref(), Fit::Partial)
    }

    /// Like [`load`](Self::load), for a model that has changed more. Parameters that the file lacks
    /// start afresh, those whose storage type has changed lose their low bits, and a loss scale
    /// that the optimizer does not use is dropped. A resized parameter still needs a new name.
    pub fn load_lenient(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.load_file(path.as_ref(), Fit::Lenient)
    }

    fn load_file(&mut self, path: &Path, fit: Fit) -> Result<()> {
        let (device, rules) = (self.lifecycle.device(), &self.groups.rules);
        let (is_checked, allows_changes) = (fit != Fit::Lenient, fit == Fit::Partial);
        // Only an optimizer that is on a device has seen the model's parameters.
        let model = self.lifecycle.unverified().map_or(&self.param_state.registry, |it| &it.before);
        let model = device.map(|_| model.clone()).filter(|_| is_checked).unwrap_or_default();
        let load = || {
            let mut state = DeviceState::new(device, self.mode, self.guard.schedule()?)?;
            let takes_scale = self.guard.loss_scale.is_some() || !is_checked;
            let loaded = checkpoint::load(&mut state, rules, takes_scale, path)?;
            loaded.registry.check_model(model.iter(), allows_changes)?;
            for ((name, layout), param) in model.iter().zip(model.params()) {
                if let Some(index) = loaded.registry.index_of(name) {
                    let given = (layout.treatment, param.shape.as_deref());
                    loaded.registry.params()[index].check_state(name, given, rules)?;
                }
            }
            Ok((state, loaded))
        };
        let (state, loaded) = load()
            .map_err(|error| prefixed(format_args!("cannot load `{}`", path.display()), error))?;
        (self.mode, self.param_state) = (state.mode, loaded);
        let unverified = is_checked.then_some(Unverified { before: model, allows_changes });
        self.lifecycle = match device {
            Some(_) => Lifecycle::OnDevice { state, unverified },
            None => Lifecycle::Loaded { state, unverified },
        };
        self.groups.assignment = Assignment::default();
        Ok(())
    }
}
