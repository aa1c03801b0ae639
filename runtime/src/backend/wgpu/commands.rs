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
    pub kernel: &'static str,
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
        kernel: &'static str,
    },
    /// Notes the time in one of the set's two queries.
    Timestamp(wgpu::QuerySet, u32),
    /// Copies both times to the buffer.
    Resolve(wgpu::QuerySet, wgpu::Buffer),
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
    pub fn new(driver: &Driver, bytes: u64, table_bytes: u64) -> Result<Self> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffer = driver.buffer(bytes + table_bytes, usage)?;
        let range =
            wgpu::BufferBinding { buffer: &buffer, offset: 0, size: NonZeroU64::new(table_bytes) };
        let tables = driver.bind_group(&driver.layout(1, true)?, [range])?;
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
        let (from, size) = ((Some(buffer), offset), to.size());
        self.commands.push(Command::Copy { from, to: (to.clone(), 0), size });
    }

    pub fn timestamp(&mut self, queries: &wgpu::QuerySet, index: u32) {
        self.commands.push(Command::Timestamp(queries.clone(), index));
    }

    pub fn resolve(&mut self, queries: wgpu::QuerySet, to: &wgpu::Buffer) {
        self.commands.push(Command::Resolve(queries, to.clone()));
    }

    /// `widest` is the most workgroups in one dimension.
    pub fn dispatch(&mut self, command: ReadyDispatch, widest: u32) {
        let ReadyDispatch { pipeline, bindings, table, buffer, workgroups, kernel } = command;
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
        self.commands.push(Command::Dispatch { pipeline, bindings, table, grid, kernel });
    }

    /// Neighbouring dispatches share a compute pass, which ends when it is dropped.
    pub fn encode(&self, staging: &TableBuffer, encoder: &mut wgpu::CommandEncoder) {
        let mut pass = None;
        for command in &self.commands {
            match command {
                Command::Clear((buffer, offset), size) => {
                    pass = None;
                    encoder.clear_buffer(buffer, *offset, Some(*size));
                }
                Command::Copy { from, to, size } => {
                    pass = None;
                    let source = from.0.as_ref().unwrap_or(&staging.buffer);
                    encoder.copy_buffer_to_buffer(source, from.1, &to.0, to.1, *size);
                }
                Command::Dispatch { pipeline, bindings, table: (own, offset), grid, kernel } => {
                    let pass = pass.get_or_insert_with(|| {
                        encoder.begin_compute_pass(&Default::default()).forget_lifetime()
                    });
                    pass.set_pipeline(pipeline);
                    pass.set_bind_group(0, own.as_ref().unwrap_or(&staging.tables), &[*offset]);
                    pass.set_bind_group(1, bindings, &[]);
                    if cfg!(feature = "tracing") {
                        pass.push_debug_group(kernel);
                    }
                    pass.dispatch_workgroups(grid[0], grid[1], 1);
                    if cfg!(feature = "tracing") {
                        pass.pop_debug_group();
                    }
                }
                Command::Timestamp(query_set, index) => {
                    pass = None;
                    // WebGPU notes a time only at an end of a pass.
                    let (beginning_of_pass_write_index, end_of_pass_write_index) =
                        (Some(*index), None);
                    let writes = wgpu::ComputePassTimestampWrites {
                        query_set,
                        beginning_of_pass_write_index,
                        end_of_pass_write_index,
                    };
                    encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
                        label: None,
                        timestamp_writes: Some(writes),
                    });
                }
                Command::Resolve(queries, buffer) => {
                    pass = None;
                    encoder.resolve_query_set(queries, 0..2, buffer, 0);
                }
            }
        }
    }
}
