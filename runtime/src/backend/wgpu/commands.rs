//! Commands that are not in an encoder yet.
//!
//! `Queue::write_buffer` takes effect before all the commands of the next submit, so it cannot
//! order a write between two of them. Everything from the host therefore goes to a fresh part of
//! a staging buffer. Dispatches read their tables there, and uploads are copied out of it.

use std::num::NonZeroU64;

use wgpu::BufferUsages;

use super::driver::Driver;
use super::heap::ALIGNMENT;
use crate::base::Result;

/// A dispatch that is ready to record.
pub struct ReadyDispatch {
    pub pipeline: wgpu::ComputePipeline,
    pub bindings: wgpu::BindGroup,
    /// The whole table, or with a `buffer` the words at its start that must change.
    pub table: Vec<u32>,
    pub buffer: Option<TableBuffer>,
    pub workgroups: u32,
}

/// A buffer, and an offset in it.
pub type Place = (wgpu::Buffer, u64);

enum Command {
    Clear(Place, u64),
    /// From the staging buffer, if `from` names no other.
    Copy {
        from: (Option<wgpu::Buffer>, u64),
        to: Place,
        size: u64,
    },
    Dispatch {
        pipeline: wgpu::ComputePipeline,
        bindings: wgpu::BindGroup,
        /// The table's offset in the staging buffer, unless it has a bind group of its own.
        table: (Option<wgpu::BindGroup>, u32),
        grid: [u32; 2],
    },
}

#[derive(Default)]
pub struct CommandList {
    commands: Vec<Command>,
    /// What the staging buffer must hold.
    pub staged: Vec<u8>,
    pub longest_table: u64,
}

/// A buffer of bytes from the host, with the bind group through which dispatches read tables in it.
#[derive(Clone)]
pub struct TableBuffer {
    pub buffer: wgpu::Buffer,
    tables: wgpu::BindGroup,
}

impl TableBuffer {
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

impl CommandList {
    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    /// A clear stages no bytes, so the staging buffer's size alone does not bound the list.
    pub fn is_long(&self) -> bool {
        self.commands.len() >= 1 << 14
    }

    pub fn sets_memory(&self) -> bool {
        self.commands.iter().any(|command| !matches!(command, Command::Dispatch { .. }))
    }

    fn stage(&mut self, bytes: &[u8]) -> u64 {
        let offset = self.staged.len();
        self.staged.extend_from_slice(bytes);
        self.staged.resize(self.staged.len().next_multiple_of(ALIGNMENT as usize), 0);
        offset as u64
    }

    pub fn clear(&mut self, place: Place, size: u64) {
        match self.commands.last_mut() {
            Some(Command::Clear(last, done)) if last.0 == place.0 && last.1 + *done == place.1 => {
                *done += size;
            }
            _ => self.commands.push(Command::Clear(place, size)),
        }
    }

    /// Copies move whole words, so up to three bytes after `bytes` are overwritten too.
    pub fn upload(&mut self, to: Place, bytes: &[u8]) {
        let (from, size) = ((None, self.stage(bytes)), bytes.len().next_multiple_of(4) as u64);
        self.commands.push(Command::Copy { from, to, size });
    }

    pub fn download(&mut self, (buffer, offset): Place, to: &wgpu::Buffer) {
        self.commands.push(Command::Copy {
            from: (Some(buffer), offset),
            to: (to.clone(), 0),
            size: to.size(),
        });
    }

    /// `widest` is the most workgroups in one dimension.
    pub fn dispatch(&mut self, command: ReadyDispatch, widest: u32) {
        let ReadyDispatch { pipeline, bindings, table, buffer, workgroups } = command;
        let bytes = bytemuck::cast_slice(&table);
        let table = match buffer {
            Some(TableBuffer { buffer, tables }) => {
                if !bytes.is_empty() {
                    self.upload((buffer, 0), bytes);
                }
                (Some(tables), 0)
            }
            None => {
                self.longest_table = self.longest_table.max(bytes.len() as u64);
                (None, self.stage(bytes) as u32)
            }
        };
        let height = workgroups.div_ceil(widest);
        let grid = [workgroups.div_ceil(height), height];
        self.commands.push(Command::Dispatch { pipeline, bindings, table, grid });
    }

    /// Neighbouring dispatches share a pass.
    pub fn encode(&self, staging: &TableBuffer, encoder: &mut wgpu::CommandEncoder) {
        let is_dispatch = |command: &Command| matches!(command, Command::Dispatch { .. });
        for run in self.commands.chunk_by(|a, b| is_dispatch(a) && is_dispatch(b)) {
            match &run[0] {
                Command::Clear((buffer, offset), size) => {
                    encoder.clear_buffer(buffer, *offset, Some(*size))
                }
                Command::Copy { from, to, size } => {
                    let source = from.0.as_ref().unwrap_or(&staging.buffer);
                    encoder.copy_buffer_to_buffer(source, from.1, &to.0, to.1, *size);
                }
                Command::Dispatch { .. } => {
                    let mut pass = encoder.begin_compute_pass(&Default::default());
                    for command in run {
                        let Command::Dispatch { pipeline, bindings, table, grid } = command else {
                            continue;
                        };
                        pass.set_pipeline(pipeline);
                        pass.set_bind_group(
                            0,
                            table.0.as_ref().unwrap_or(&staging.tables),
                            &[table.1],
                        );
                        pass.set_bind_group(1, bindings, &[]);
                        pass.dispatch_workgroups(grid[0], grid[1], 1);
                    }
                }
            }
        }
    }
}
