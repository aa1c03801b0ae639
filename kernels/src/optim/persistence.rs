//! The optimizer's methods that save and load its state.

use std::fs::File;
use std::io::{Cursor, Write};
use std::path::Path;

use kernwise::{Error, ErrorKind, Result};

use super::checkpoint::{self, Source, io_error};
use super::device_state::DeviceState;
use super::groups::Assignment;
use super::lifecycle::Lifecycle;
use super::loss_scale::LossScale;
use super::optimizer::Optimizer;
use super::registry::Unverified;
use super::rounding::Mode;
use super::rule::Rule;
use crate::prefixed;

/// How closely a checkpoint must fit the model.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fit {
    Strict,
    Partial,
    Lenient,
}

fn require_files(instead: &str) -> Result<()> {
    let refusal =
        || Error::new(ErrorKind::Unsupported, format!("a browser has no files; use `{instead}`"));
    if cfg!(target_family = "wasm") { Err(refusal()) } else { Ok(()) }
}

impl<R: Rule> Optimizer<R> {
    /// Waits for the device, and writes the state to a safetensors file: the moments, low bits, step
    /// counts, loss scale and seed. It holds no weights or hyperparameters.
    ///
    /// A file that is already there is replaced only once the new one is whole and on disk. It
    /// keeps its mode, and a symbolic link is followed.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let saved = require_files("to_bytes_async")
            .and_then(|()| checkpoint::replace(path, |file| self.write(file)));
        saved.map_err(|error| prefixed(format_args!("cannot save `{}`", path.display()), error))
    }

    /// What [`save`](Self::save) would write.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write(&mut bytes).map(|()| bytes).map_err(|error| prefixed("cannot save", error))
    }

    /// As [`to_bytes`](Self::to_bytes), without waiting. It has the state as of this call and borrows nothing,
    /// so steps can go on. Meanwhile both the device and the host hold a copy of the state.
    pub fn to_bytes_async(&self) -> impl Future<Output = Result<Vec<u8>>> + Send + use<R> {
        let started = self.with_state(|state, settings| {
            Ok((state.download(), self.param_state.download(), self.groups.rules.clone(), settings))
        });
        let save = async {
            let ((state, tensors, rules, settings), mut bytes) = (started?, Vec::new());
            checkpoint::save(&state.await?, &tensors.await?, &rules, settings, &mut bytes)?;
            Ok(bytes)
        };
        async { save.await.map_err(|error| prefixed("cannot save", error)) }
    }

    fn write(&self, file: &mut dyn Write) -> Result<()> {
        self.with_state(|state, settings| {
            checkpoint::save(state, &self.param_state, &self.groups.rules, settings, file)
        })
    }

    /// Lends the state to save, which before any step is a new one, with the settings that go into a checkpoint.
    fn with_state<T>(
        &self,
        save: impl FnOnce(&DeviceState, (Mode, Option<LossScale>)) -> Result<T>,
    ) -> Result<T> {
        let settings = (self.mode, self.guard.loss_scale.map(LossScale::checked).transpose()?);
        match self.lifecycle.state()? {
            Some(state) => state.check_mode(self.mode).and_then(|()| save(state, settings)),
            None => save(&DeviceState::new(None, self.mode, self.guard.schedule()?)?, settings),
        }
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

    /// As [`load`](Self::load), from the bytes of a checkpoint.
    pub fn load_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.load_slice(bytes, Fit::Strict)
    }

    /// As [`load_partial`](Self::load_partial), from the bytes of a checkpoint.
    pub fn load_bytes_partial(&mut self, bytes: &[u8]) -> Result<()> {
        self.load_slice(bytes, Fit::Partial)
    }

    /// As [`load_lenient`](Self::load_lenient), from the bytes of a checkpoint.
    pub fn load_bytes_lenient(&mut self, bytes: &[u8]) -> Result<()> {
        self.load_slice(bytes, Fit::Lenient)
    }

    fn load_slice(&mut self, bytes: &[u8], fit: Fit) -> Result<()> {
        self.load_from(&mut Cursor::new(bytes), fit)
            .map_err(|error| prefixed("cannot load the bytes", error))
    }

    fn load_file(&mut self, path: &Path, fit: Fit) -> Result<()> {
        let instead = match fit {
            Fit::Strict => "load_bytes",
            Fit::Partial => "load_bytes_partial",
            Fit::Lenient => "load_bytes_lenient",
        };
        let file = require_files(instead).and_then(|()| File::open(path).map_err(io_error));
        let loaded = file.and_then(|mut file| self.load_from(&mut file, fit));
        loaded.map_err(|error| prefixed(format_args!("cannot load `{}`", path.display()), error))
    }

    fn load_from(&mut self, source: &mut dyn Source, fit: Fit) -> Result<()> {
        let (device, rules) = (self.lifecycle.device(), &self.groups.rules);
        let (is_checked, allows_changes) = (fit != Fit::Lenient, fit == Fit::Partial);
        // Only an optimizer that is on a device has seen the model's parameters.
        let model = self.lifecycle.unverified().map_or(&self.param_state.registry, |it| &it.before);
        let model = device.map(|_| model.clone()).filter(|_| is_checked).unwrap_or_default();
        let mut state = DeviceState::new(device, self.mode, self.guard.schedule()?)?;
        let takes_scale = self.guard.loss_scale.is_some() || !is_checked;
        let loaded = checkpoint::load(&mut state, rules, takes_scale, source)?;
        loaded.registry.check_model(model.iter(), allows_changes)?;
        for ((name, layout), param) in model.iter().zip(model.params()) {
            if let Some(index) = loaded.registry.index_of(name) {
                let given = (layout.treatment, param.shape.as_deref());
                loaded.registry.params()[index].check_state(name, given, rules)?;
            }
        }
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
