//! Commands that are not in an encoder yet.
//!
//! `Queue::write_buffer` takes effect before all the commands of the next submit, so it cannot
//! order a write between two of them. Everything from the host therefore goes to a fresh part of
//! an *inbox* buffer. Dispatches read their tables there, and uploads are copied out of it.

use std::num::NonZeroU64;

use wgpu::BufferUsages;

use super::driver::Driver;
use super::heap::ALIGNMENT;
use crate::Result;

/// A dispatch that is ready to record.
pub struct Command {
    pub pipeline: wgpu::ComputePipeline,
    pub bindings: wgpu::BindGroup,
    pub table: Vec<u32>,
    pub workgroups: u32,
}

/// A buffer, and an offset in it.
pub type Place = (wgpu::Buffer, u64);

enum Step {
    Clear(Place, u64),
    /// From the inbox, if there is no other buffer.
    Copy {
        from: (Option<wgpu::Buffer>, u64),
        to: Place,
        size: u64,
    },
    Dispatch {
        pipeline: wgpu::ComputePipeline,
        bindings: wgpu::BindGroup,
        table: u32,
        grid: [u32; 2],
    },
}

#[derive(Default)]
pub struct Script {
    steps: Vec<Step>,
    /// What the inbox must hold.
    pub posted: Vec<u8>,
    pub longest_table: u64,
}

pub struct Inbox {
    pub buffer: wgpu::Buffer,
    tables: wgpu::BindGroup,
}

impl Inbox {
    /// Has room for `bytes`, in which a table of up to `table_bytes` may start anywhere.
    pub fn new(
        driver: &Driver,
        layout: &wgpu::BindGroupLayout,
        bytes: u64,
        table_bytes: u64,
    ) -> Result<Self> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffer = driver.buffer(bytes + table_bytes, usage)?;
        let range =
            wgpu::BufferBinding { buffer: &buffer, offset: 0, size: NonZeroU64::new(table_bytes) };
        let tables = driver.bind_group(layout, [range])?;
        Ok(Self { buffer, tables })
    }
}

impl Script {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Clearing posts nothing, so the inbox alone does not bound a script.
    pub fn is_long(&self) -> bool {
        self.steps.len() >= 1 << 14
    }

    pub fn sets_memory(&self) -> bool {
        self.steps.iter().any(|step| !matches!(step, Step::Dispatch { .. }))
    }

    fn post(&mut self, bytes: &[u8]) -> u64 {
        let offset = self.posted.len();
        self.posted.extend_from_slice(bytes);
        self.posted.resize(self.posted.len().next_multiple_of(ALIGNMENT as usize), 0);
        offset as u64
    }

    pub fn clear(&mut self, place: Place, size: u64) {
        match self.steps.last_mut() {
            Some(Step::Clear(last, done)) if last.0 == place.0 && last.1 + *done == place.1 => {
                *done += size;
            }
            _ => self.steps.push(Step::Clear(place, size)),
        }
    }

    /// Copies move whole words, so up to three bytes after `bytes` are overwritten too.
    pub fn upload(&mut self, to: Place, bytes: &[u8]) {
        let (from, size) = ((None, self.post(bytes)), bytes.len().next_multiple_of(4) as u64);
        self.steps.push(Step::Copy { from, to, size });
    }

    pub fn download(&mut self, (buffer, offset): Place, to: &wgpu::Buffer) {
        self.steps.push(Step::Copy {
            from: (Some(buffer), offset),
            to: (to.clone(), 0),
            size: to.size(),
        });
    }

    /// `widest` is the most workgroups in one dimension.
    pub fn dispatch(&mut self, command: Command, widest: u32) {
        let Command { pipeline, bindings, table, workgroups } = command;
        self.longest_table = self.longest_table.max(4 * table.len() as u64);
        let (table, height) =
            (self.post(bytemuck::cast_slice(&table)) as u32, workgroups.div_ceil(widest));
        let grid = [workgroups.div_ceil(height), height];
        self.steps.push(Step::Dispatch { pipeline, bindings, table, grid });
    }

    /// Neighbouring dispatches share a pass.
    pub fn encode(&self, inbox: &Inbox, encoder: &mut wgpu::CommandEncoder) {
        let is_dispatch = |step: &Step| matches!(step, Step::Dispatch { .. });
        for run in self.steps.chunk_by(|a, b| is_dispatch(a) && is_dispatch(b)) {
            match &run[0] {
                Step::Clear((buffer, offset), size) => {
                    encoder.clear_buffer(buffer, *offset, Some(*size))
                }
                Step::Copy { from, to, size } => {
                    let source = from.0.as_ref().unwrap_or(&inbox.buffer);
                    encoder.copy_buffer_to_buffer(source, from.1, &to.0, to.1, *size);
                }
                Step::Dispatch { .. } => {
                    let mut pass = encoder.begin_compute_pass(&Default::default());
                    for step in run {
                        let Step::Dispatch { pipeline, bindings, table, grid } = step else {
                            continue;
                        };
                        pass.set_pipeline(pipeline);
                        pass.set_bind_group(0, &inbox.tables, &[*table]);
                        pass.set_bind_group(1, bindings, &[]);
                        pass.dispatch_workgroups(grid[0], grid[1], 1);
                    }
                }
            }
        }
    }
}
