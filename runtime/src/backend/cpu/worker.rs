//! Runs chunks on one thread, a tile at a time.

use bytemuck::{cast_slice, cast_slice_mut};

use super::convert::Staging;
use super::fold::Folder;
use super::{Chunk, memory};
use crate::kernel::{Access, Column, TILE};
use crate::memory::Region;
use crate::plan::{Operand, Plan, role};
use crate::storage::Format;

pub(super) struct Worker<'a> {
    plan: &'a Plan<'a>,
    /// One for each column that the kernel takes.
    stages: Vec<Stage<'a>>,
    /// The elements that one call of the kernel's loop can take.
    step: usize,
    folder: Option<Folder<'a>>,
}

/// The place where a column is put together, when the kernel cannot work on memory directly.
struct Stage<'a> {
    /// None for a result that is reduced or dropped.
    operand: Option<&'a Operand<'a>>,
    access: Access,
    staging: Staging,
}

impl<'a> Worker<'a> {
    pub fn new(plan: &'a Plan<'a>) -> Self {
        let def = plan.kernel().def();
        let columns = def.params.len() + usize::from(def.result.words() > 0);
        let stages = (0..columns).map(|column| {
            let (_, access, shape) = role(def, column);
            let stride = if shape.is_primitive() || column == def.params.len() { TILE } else { 1 };
            Stage {
                operand: plan.operands().get(column),
                access,
                staging: Staging::new(shape, stride),
            }
        });
        let stages: Vec<_> = stages.collect();
        let streams =
            stages.iter().filter(|stage| matches!(stage.operand, Some(Operand::Stream(_))));
        let step = streams.map(|stage| stage.staging.stride).min().unwrap_or(TILE);
        let folder =
            plan.reduction().map(|reduce| Folder { combiner: reduce.combiner, shape: &def.result });
        Self { plan, stages, step, folder }
    }

    /// Returns the words of the chunk's total, if the launch is a reduction.
    pub fn run(&mut self, chunk: Chunk) -> Vec<u32> {
        for stage in &mut self.stages {
            stage.broadcast(chunk);
        }
        let mut totals = Vec::new();
        let end = chunk.start + chunk.len;
        for start in (chunk.start..end).step_by(self.step) {
            let tile = Chunk { start, len: self.step.min(end - start), ..chunk };
            let mut columns: Vec<_> =
                self.stages.iter_mut().map(|stage| stage.load(tile)).collect();
            (self.plan.kernel().tile)(tile.len, &mut columns);
            for stage in &mut self.stages {
                stage.store(tile);
            }
            if let (Some(folder), Some(results)) = (self.folder, self.stages.last_mut()) {
                folder.tile(&mut results.staging, tile.len, &mut totals);
            }
        }
        let reducing = self.folder.zip(self.stages.last_mut());
        reducing
            .map(|(folder, results)| folder.values(totals, &mut results.staging))
            .unwrap_or_default()
    }
}

impl<'a> Stage<'a> {
    /// Fills the column, if it is the same for the whole chunk.
    fn broadcast(&mut self, chunk: Chunk) {
        // SAFETY: a plan writes only its streams and totals, which overlap nothing else.
        let stored = |region| cast_slice(unsafe { memory::shared(region) });
        let value: &[u32] = match self.operand {
            Some(Operand::Host(words)) => words,
            Some(Operand::Scalar(value)) => stored(*value),
            Some(Operand::PerTensor(values)) => stored(values.part(chunk.tensor, 1)),
            _ => return,
        };
        self.staging.fill(0..chunk.len.min(self.staging.stride), value);
    }

    /// The tile's memory, and whether it is already a column.
    fn stream(&self, tile: Chunk) -> Option<(Region<'a>, bool)> {
        let Some(Operand::Stream(regions)) = self.operand else { return None };
        let region = regions[tile.tensor].part(tile.start, tile.len);
        let is_words = !matches!(region.format(), Format::Words(_)) && region.format().size() >= 4;
        Some((region, is_words && tile.len == TILE))
    }

    fn load(&mut self, tile: Chunk) -> Column<'_> {
        match self.stream(tile) {
            Some((region, true)) if self.access.writes() => {
                // SAFETY: a stream that is written overlaps no other, and this tile is ours alone.
                return Column::Exclusive(cast_slice_mut(unsafe { memory::exclusive(region) }));
            }
            Some((region, is_column)) if self.access.reads() => {
                // SAFETY: only `store` could write this tile, and it runs after the kernel.
                let bytes = unsafe { memory::shared(region) };
                if is_column {
                    return Column::Shared(cast_slice(bytes));
                }
                self.staging.decode(region.format(), bytes);
            }
            None if matches!(self.operand, Some(Operand::Index)) => {
                let words = self.staging.words();
                if words.len() == TILE {
                    (tile.start..)
                        .zip(&mut words[..tile.len])
                        .for_each(|(index, lane)| *lane = index as u32);
                } else {
                    (tile.start as u64..)
                        .zip(cast_slice_mut(words))
                        .for_each(|(index, lane)| *lane = index);
                }
            }
            None if matches!(self.operand, Some(Operand::Unused))
                && self.access == Access::Update =>
            {
                self.staging.words().fill(0);
            }
            _ => {}
        }
        Column::Exclusive(self.staging.words())
    }

    fn store(&mut self, tile: Chunk) {
        if let (Some((region, false)), true) = (self.stream(tile), self.access.writes()) {
            // SAFETY: a stream that is written overlaps no other, and this tile is ours alone.
            let bytes = unsafe { memory::exclusive(region) };
            self.staging.encode(region.format(), bytes);
        }
    }
}
