//! Records commands, and submits them.
//!
//! `Queue::write_buffer` takes effect before all the commands of the next submit, so it cannot
//! order a write between two of them. Everything from the host therefore goes to a fresh part of
//! one *inbox* buffer. Dispatches read their tables there, and uploads are copied out of it.

use std::collections::VecDeque;
use std::sync::Arc;

use wgpu::BufferUsages;

use super::driver::{Driver, failure};
use super::heap::{ALIGNMENT, window_bytes};
use crate::stats::Counters;
use crate::{Error, Result};

const INBOX_BYTES: usize = 4 << 20;
/// A host that runs further ahead than this waits, which bounds the memory that the queue holds.
const MOST_IN_FLIGHT: usize = 64;

pub struct Recorder {
    driver: Driver,
    counters: Arc<Counters>,
    encoder: Option<wgpu::CommandEncoder>,
    inbox: wgpu::Buffer,
    /// What the inbox will hold at the next submit.
    posted: Vec<u8>,
    in_flight: VecDeque<wgpu::SubmissionIndex>,
    /// A submit that fails loses work that had been promised, so nothing after it can be trusted.
    failure: Option<Error>,
}

/// A dispatch that is ready to record.
pub struct Command {
    pub pipeline: wgpu::ComputePipeline,
    pub bindings: wgpu::BindGroup,
    pub table: Vec<u32>,
    pub workgroups: u32,
}

/// The size of the binding through which a dispatch sees its table.
pub fn table_bytes(limits: &wgpu::Limits) -> u64 {
    window_bytes(limits).min(1 << 20)
}

impl Recorder {
    pub fn new(driver: Driver, counters: Arc<Counters>) -> Result<Self> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let inbox = driver.buffer(INBOX_BYTES as u64 + table_bytes(&driver.limits), usage)?;
        let (encoder, posted, in_flight) = Default::default();
        Ok(Self { driver, counters, encoder, inbox, posted, in_flight, failure: None })
    }

    pub fn inbox(&self) -> &wgpu::Buffer {
        &self.inbox
    }

    pub fn encoder(&mut self) -> &mut wgpu::CommandEncoder {
        let device = &self.driver.device;
        self.encoder.get_or_insert_with(|| device.create_command_encoder(&Default::default()))
    }

    /// Returns where `bytes` will be in the inbox, for the next command that is recorded.
    fn post(&mut self, bytes: &[u8]) -> Result<u32> {
        if self.posted.len() + bytes.len() > INBOX_BYTES {
            self.submit()?;
        }
        let offset = self.posted.len();
        self.posted.extend_from_slice(bytes);
        self.posted.resize(self.posted.len().next_multiple_of(ALIGNMENT as usize), 0);
        Ok(offset as u32)
    }

    /// Copies move whole words, so up to three bytes after `bytes` are overwritten too.
    pub fn write(&mut self, buffer: &wgpu::Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
        for (offset, piece) in (offset..).step_by(INBOX_BYTES).zip(bytes.chunks(INBOX_BYTES)) {
            let (source, inbox) = (self.post(piece)?.into(), self.inbox.clone());
            let size = piece.len().next_multiple_of(4) as u64;
            self.encoder().copy_buffer_to_buffer(&inbox, source, buffer, offset, size);
        }
        Ok(())
    }

    pub fn dispatch(&mut self, command: &Command) -> Result<()> {
        let table = self.post(bytemuck::cast_slice(&command.table))?;
        let height =
            command.workgroups.div_ceil(self.driver.limits.max_compute_workgroups_per_dimension);
        self.counters.launches.increment();
        let mut pass = self.encoder().begin_compute_pass(&Default::default());
        pass.set_pipeline(&command.pipeline);
        pass.set_bind_group(0, &command.bindings, &[table]);
        pass.dispatch_workgroups(command.workgroups.div_ceil(height), height, 1);
        Ok(())
    }

    /// Submits what has been recorded, and returns the latest submission.
    pub fn submit(&mut self) -> Result<Option<wgpu::SubmissionIndex>> {
        if let Some(encoder) = self.encoder.take() {
            let queue = &self.driver.queue;
            let submitted = self.driver.checked(|_| {
                queue.write_buffer(&self.inbox, 0, &self.posted);
                queue.submit([encoder.finish()])
            });
            self.posted.clear();
            self.counters.submits.increment();
            match submitted.and_then(|index| index.ok_or_else(|| failure("the device was lost"))) {
                Ok(index) => self.in_flight.push_back(index),
                Err(error) => {
                    self.failure = Some(failure(format!("queued work was lost: {error}")))
                }
            }
        }
        if let Some(failure) = &self.failure {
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
