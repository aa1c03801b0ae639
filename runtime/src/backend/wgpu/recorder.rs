//! Where commands go: to our next submit, or to an encoder of the caller's.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};

use super::commands::{CommandList, Place, ReadyDispatch, TableBuffer};
use super::driver::{Driver, failure};
use super::heap::window_bytes;
use crate::base::{Error, Result};

const STAGING_BYTES: usize = 4 << 20;
/// The most that can be staged for a caller's encoder, which gets one staging buffer.
const RECORDING_BYTES: usize = 128 << 20;
/// A host that runs further ahead than this waits, which bounds the memory that the queue holds.
const MOST_IN_FLIGHT: usize = 64;

pub struct Recorder {
    driver: Driver,
    staging: TableBuffer,
    /// What `staging` holds since the last submit.
    last_staged: Vec<u8>,
    commands: CommandList,
    /// What each thread is recording for a caller's encoder.
    recordings: HashMap<ThreadId, CommandList>,
    /// A thread for each open batch. Batches nest, so one may be here several times.
    pub batches: Vec<ThreadId>,
    in_flight: VecDeque<wgpu::SubmissionIndex>,
}

/// Marks the device as failed if an encoder that holds uploads is dropped and not submitted.
struct SubmitGuard(Option<Arc<OnceLock<Error>>>);

impl SubmitGuard {
    fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for SubmitGuard {
    fn drop(&mut self) {
        if let Some(slot) = &self.0 {
            slot.get_or_init(|| {
                failure(
                    "an encoder was dropped with uploads recorded in it, so memory holds wrong \
                     values; submit every encoder that `record_wgpu` has been given",
                )
            });
        }
    }
}

/// The size of the binding through which a dispatch sees its table.
pub fn table_bytes(limits: &wgpu::Limits) -> u64 {
    window_bytes(limits).min(1 << 20)
}

impl Recorder {
    pub fn new(driver: Driver) -> Result<Self> {
        let staging = TableBuffer::new(&driver, STAGING_BYTES as u64, table_bytes(&driver.limits))?;
        let (last_staged, commands, recordings, batches, in_flight) = Default::default();
        Ok(Self { driver, staging, last_staged, commands, recordings, batches, in_flight })
    }

    /// This thread's command list, with room to stage `bytes` more.
    pub fn commands(&mut self, bytes: usize) -> Result<&mut CommandList> {
        let is_full = self.commands.staged.len() + bytes > STAGING_BYTES || self.commands.is_long();
        if is_full && !self.is_recording() {
            self.submit()?;
        }
        if self.recordings.is_empty() {
            return Ok(&mut self.commands);
        }
        match self.recordings.get_mut(&thread::current().id()) {
            None => Ok(&mut self.commands),
            Some(commands) if commands.staged.len() + bytes <= RECORDING_BYTES => Ok(commands),
            Some(_) => Err(Error::unsupported(
                "a recording holds at most 128 MiB from the host; upload before `record_wgpu`",
            )),
        }
    }

    pub fn write(&mut self, (buffer, offset): Place, bytes: &[u8]) -> Result<()> {
        if self.is_recording() {
            return self.commands(bytes.len()).map(|it| it.upload((buffer, offset), bytes));
        }
        for (offset, piece) in (offset..).step_by(STAGING_BYTES).zip(bytes.chunks(STAGING_BYTES)) {
            self.commands(piece.len())?.upload((buffer.clone(), offset), piece);
        }
        Ok(())
    }

    pub fn dispatch(&mut self, command: ReadyDispatch) -> Result<()> {
        let widest = self.driver.limits.max_compute_workgroups_per_dimension;
        self.commands(4 * command.table.len())?.dispatch(command, widest);
        Ok(())
    }

    pub fn is_recording(&self) -> bool {
        self.recordings.contains_key(&thread::current().id())
    }

    pub fn refuse_in_recording(&self, what: &str) -> Result<()> {
        match self.is_recording() {
            true => Err(Error::invalid(format!(
                "cannot {what} inside `record_wgpu`, whose work has not run; {what} after you submit"
            ))),
            false => Ok(()),
        }
    }

    pub fn begin_recording(&mut self) {
        self.recordings.insert(thread::current().id(), CommandList::default());
    }

    /// Encodes a recording, with a staging buffer of its own. Our list is submitted, to run first.
    pub fn end_recording(&mut self, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        let commands = self.recordings.remove(&thread::current().id()).unwrap_or_default();
        let (bytes, table_bytes) = (commands.staged.len() as u64, commands.longest_table.max(4));
        let staging = TableBuffer::new(&self.driver, bytes, table_bytes);
        let staging = staging.inspect_err(|error| {
            if commands.sets_memory() {
                self.driver.fail(format!("uploads were lost: {error}"));
            }
        })?;
        self.submit()?;
        let guard = SubmitGuard(commands.sets_memory().then(|| self.driver.failure.clone()));
        encoder.on_submitted_work_done(move || guard.disarm());
        self.driver.checked(|_| {
            self.driver.queue.write_buffer(&staging.buffer, 0, &commands.staged);
            commands.encode(&staging, encoder);
        })
    }

    /// Submits what has been recorded, and returns the latest submission.
    pub fn submit(&mut self) -> Result<Option<wgpu::SubmissionIndex>> {
        if !self.commands.is_empty() {
            let (commands, queue) = (std::mem::take(&mut self.commands), &self.driver.queue);
            let submitted = self.driver.checked(|device| {
                let mut encoder = device.create_command_encoder(&Default::default());
                // A loop that repeats its launches finds their tables already there.
                if commands.staged != self.last_staged {
                    queue.write_buffer(&self.staging.buffer, 0, &commands.staged);
                }
                commands.encode(&self.staging, &mut encoder);
                self.last_staged = commands.staged;
                queue.submit([encoder.finish()])
            });
            self.driver.submits.increment();
            match submitted.and_then(|index| self.driver.submitted(index)) {
                Ok(index) => self.in_flight.extend(index),
                Err(error) => _ = self.driver.fail(format!("queued work was lost: {error}")),
            }
        }
        if let Some(failure) = self.driver.failure.get() {
            return Err(failure.clone());
        }
        // A software adapter's threads crash if the process exits while they work.
        let most = if self.driver.is_software { 0 } else { MOST_IN_FLIGHT };
        if self.in_flight.len() > most {
            self.driver.wait(self.in_flight.pop_front())?;
        }
        Ok(self.in_flight.back().cloned())
    }
}
