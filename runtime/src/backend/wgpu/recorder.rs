//! Where commands go: to our next submit, or to an encoder of the caller's.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};

use super::driver::{Driver, failure};
use super::heap::window_bytes;
use super::script::{Command, Inbox, Place, Script};
use crate::stats::Counters;
use crate::{Error, ErrorKind, Result};

const INBOX_BYTES: usize = 4 << 20;
/// What a caller's encoder can be given from the host. Its inbox is one buffer.
const RECORDING_BYTES: usize = 128 << 20;
/// A host that runs further ahead than this waits, which bounds the memory that the queue holds.
const MOST_IN_FLIGHT: usize = 64;

pub struct Recorder {
    driver: Driver,
    counters: Arc<Counters>,
    table_layout: wgpu::BindGroupLayout,
    inbox: Inbox,
    last_posted: Vec<u8>,
    script: Script,
    /// What each thread is recording for a caller's encoder.
    recordings: HashMap<ThreadId, Script>,
    /// A thread for each open batch.
    batches: Vec<ThreadId>,
    in_flight: VecDeque<wgpu::SubmissionIndex>,
}

/// Fails the device if it is dropped while it still holds its failure.
struct Promise(Option<Arc<OnceLock<Error>>>);

impl Promise {
    fn keep(mut self) {
        self.0 = None;
    }
}

impl Drop for Promise {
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
    pub fn new(
        driver: Driver,
        table_layout: wgpu::BindGroupLayout,
        counters: Arc<Counters>,
    ) -> Result<Self> {
        let inbox =
            Inbox::new(&driver, &table_layout, INBOX_BYTES as u64, table_bytes(&driver.limits))?;
        let (last_posted, script, recordings, batches, in_flight) = Default::default();
        Ok(Self {
            driver,
            counters,
            table_layout,
            inbox,
            last_posted,
            script,
            recordings,
            batches,
            in_flight,
        })
    }

    /// This thread's script, with room for `bytes` more in its inbox.
    pub fn script(&mut self, bytes: usize) -> Result<&mut Script> {
        let is_full = self.script.posted.len() + bytes > INBOX_BYTES || self.script.is_long();
        if is_full && !self.is_recording() {
            self.submit()?;
        }
        match self.recordings.get_mut(&thread::current().id()) {
            None => Ok(&mut self.script),
            Some(script) if script.posted.len() + bytes <= RECORDING_BYTES => Ok(script),
            Some(_) => Err(Error::new(
                ErrorKind::Unsupported,
                "a recording holds at most 128 MiB from the host; upload before `record_wgpu`",
            )),
        }
    }

    pub fn write(&mut self, (buffer, offset): Place, bytes: &[u8]) -> Result<()> {
        if self.is_recording() {
            return self.script(bytes.len()).map(|script| script.upload((buffer, offset), bytes));
        }
        for (offset, piece) in (offset..).step_by(INBOX_BYTES).zip(bytes.chunks(INBOX_BYTES)) {
            self.script(piece.len())?.upload((buffer.clone(), offset), piece);
        }
        Ok(())
    }

    pub fn dispatch(&mut self, command: Command) -> Result<()> {
        let widest = self.driver.limits.max_compute_workgroups_per_dimension;
        self.script(4 * command.table.len())?.dispatch(command, widest);
        self.counters.launches.increment();
        Ok(())
    }

    pub fn begin_batch(&mut self) {
        self.batches.push(thread::current().id());
    }

    pub fn end_batch(&mut self) {
        let this = thread::current().id();
        if let Some(index) = self.batches.iter().position(|&thread| thread == this) {
            self.batches.swap_remove(index);
        }
    }

    pub fn is_batching(&self) -> bool {
        self.batches.contains(&thread::current().id())
    }

    pub fn is_recording(&self) -> bool {
        self.recordings.contains_key(&thread::current().id())
    }

    pub fn begin_recording(&mut self) {
        self.recordings.insert(thread::current().id(), Script::default());
    }

    pub fn end_recording(&mut self) -> Script {
        self.recordings.remove(&thread::current().id()).unwrap_or_default()
    }

    /// Encodes a recording, with an inbox of its own. What we hold is submitted, to run before it.
    pub fn hand_over(&mut self, script: Script, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        let (bytes, table_bytes) = (script.posted.len() as u64, script.longest_table.max(4));
        let inbox = Inbox::new(&self.driver, &self.table_layout, bytes, table_bytes);
        let inbox = inbox.inspect_err(|error| {
            if script.sets_memory() {
                self.driver.failure.get_or_init(|| failure(format!("uploads were lost: {error}")));
            }
        })?;
        self.submit()?;
        let promise = Promise(script.sets_memory().then(|| self.driver.failure.clone()));
        encoder.on_submitted_work_done(move || promise.keep());
        self.driver.checked(|_| {
            self.driver.queue.write_buffer(&inbox.buffer, 0, &script.posted);
            script.encode(&inbox, encoder);
        })
    }

    /// Submits what has been recorded, and returns the latest submission.
    pub fn submit(&mut self) -> Result<Option<wgpu::SubmissionIndex>> {
        if !self.script.is_empty() {
            let (script, queue) = (std::mem::take(&mut self.script), &self.driver.queue);
            let submitted = self.driver.checked(|device| {
                let mut encoder = device.create_command_encoder(&Default::default());
                // A loop that repeats its launches finds their tables already there.
                if script.posted != self.last_posted {
                    queue.write_buffer(&self.inbox.buffer, 0, &script.posted);
                }
                script.encode(&self.inbox, &mut encoder);
                self.last_posted = script.posted;
                queue.submit([encoder.finish()])
            });
            self.counters.submits.increment();
            match submitted.and_then(|index| index.ok_or_else(|| self.driver.lost())) {
                Ok(index) => self.in_flight.push_back(index),
                Err(error) => {
                    self.driver
                        .failure
                        .get_or_init(|| failure(format!("queued work was lost: {error}")));
                }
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
