//! Reads that are under way: staging buffers that a submit fills, and wgpu then maps.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::driver::{Driver, failure};
use crate::base::{Error, ErrorKind, IS_WEB, Result, lock};
use crate::device::{Callback, Transfer};

pub struct Download {
    driver: Driver,
    submission: Option<wgpu::SubmissionIndex>,
    staging: Staging,
    progress: Arc<Progress>,
}

pub struct Staging {
    pub buffer: wgpu::Buffer,
    /// The bytes before those that are wanted, since a copy starts a word.
    pub skip: usize,
    /// A copy of the word that says whether the driver has cut a loop short.
    pub loop_limit_flag: Option<wgpu::Buffer>,
}

#[derive(Default)]
struct Progress {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The events that it still waits for.
    remaining: usize,
    error: Option<Error>,
    callbacks: Vec<Callback>,
}

impl State {
    fn is_done(&self) -> bool {
        self.remaining == 0 || self.error.is_some()
    }
}

impl Progress {
    fn advance(&self, outcome: Result<()>) {
        let mut state = lock(&self.state);
        state.remaining = state.remaining.saturating_sub(1);
        state.error = state.error.take().or(outcome.err());
        let callbacks =
            if state.is_done() { std::mem::take(&mut state.callbacks) } else { Vec::new() };
        drop(state);
        self.changed.notify_all();
        callbacks.into_iter().for_each(|callback| callback());
    }
}

impl Download {
    /// Maps the buffers once the `submission` has filled them.
    pub fn start(
        driver: &Driver,
        staging: Staging,
        submission: Option<wgpu::SubmissionIndex>,
    ) -> Result<Arc<dyn Transfer>> {
        let (buffers, progress) = (
            [&staging.buffer].into_iter().chain(&staging.loop_limit_flag),
            Arc::<Progress>::default(),
        );
        lock(&progress.state).remaining = buffers.clone().count() + 1;
        for buffer in buffers {
            let progress = progress.clone();
            let mapped = move |outcome: std::result::Result<_, _>| {
                progress.advance(outcome.map_err(failure))
            };
            driver.checked(|_| buffer.map_async(wgpu::MapMode::Read, .., mapped))?;
        }
        // A call that failed may have left the memory as it was.
        let checked = progress.clone();
        driver.scopes.when_resolved(Box::new(move || checked.advance(Ok(()))));
        Ok(Arc::new(Self { driver: driver.clone(), submission, staging, progress }))
    }

    fn has_ended(&self) -> bool {
        lock(&self.progress.state).is_done()
    }
}

impl Transfer for Download {
    fn is_done(&self) -> bool {
        if !self.has_ended()
            && let Err(error) = self.driver.poll(wgpu::PollType::Poll)
        {
            self.progress.advance(Err(error));
        }
        self.has_ended()
    }

    fn wait(&self) -> Result<()> {
        if self.has_ended() {
            return Ok(());
        }
        if IS_WEB {
            return Err(Error::would_block("the result, or take it only once it `is_ready`"));
        }
        self.driver
            .wait(self.submission.clone())
            .inspect_err(|error| self.progress.advance(Err(error.clone())))?;
        // Another thread that polls the device may still be running the callbacks.
        let ended =
            self.progress.changed.wait_while(lock(&self.progress.state), |state| !state.is_done());
        drop(ended.unwrap_or_else(PoisonError::into_inner));
        Ok(())
    }

    fn copy_to(&self, bytes: &mut [u8]) -> Result<()> {
        if let Some(error) = self.driver.failure.get().or(lock(&self.progress.state).error.as_ref())
        {
            return Err(error.clone());
        }
        let Staging { buffer, skip, loop_limit_flag } = &self.staging;
        if let Some(flag) = loop_limit_flag
            && flag.get_mapped_range(..).map_err(failure)?[..] != [0; 4]
        {
            return Err(Error::new(
                ErrorKind::Driver,
                "this software adapter cut a kernel's loops short after 65,535 turns, so its memory \
                 holds wrong results; use the CPU or a real GPU",
            ));
        }
        bytes.copy_from_slice(
            &buffer.get_mapped_range(..).map_err(failure)?[*skip..][..bytes.len()],
        );
        Ok(())
    }

    /// A browser makes progress by itself.
    #[cfg(target_family = "wasm")]
    fn when_done(self: Arc<Self>, callback: Callback) -> Result<()> {
        if self.has_ended() {
            callback()
        } else {
            lock(&self.progress.state).callbacks.push(callback)
        }
        Ok(())
    }
}
