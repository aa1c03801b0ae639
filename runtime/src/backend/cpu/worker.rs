//! Runs chunks on one thread, a tile at a time.

use std::mem::swap;

use bytemuck::{cast_slice, cast_slice_mut};

use super::convert::{Staging, count_from};
use super::fold::Folder;
use super::{Chunk, memory};
use crate::backend::LONGEST_RUN;
use crate::kernel::{Access, Column, TILE};
use crate::memory::Region;
use crate::plan::{Operand, Plan, role};
use crate::reduction::Combiner;
use crate::storage::Format;

/// In elements.
const PREFETCH_DISTANCE: usize = 4 * TILE;

pub(super) struct Worker<'a> {
    plan: &'a Plan<'a>,
    /// One for each column that the kernel takes.
    stages: Vec<Stage<'a>>,
    /// The elements that one call of the kernel's loop can take.
    step: usize,
    /// With the results so far of a chunk, if the launch is a reduction.
    folder: Option<(Folder<'a>, Staging)>,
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
        let folder = folder.map(|folder| (folder, Staging::new(folder.shape, TILE)));
        Self { plan, stages, step, folder }
    }

    /// Returns the words of the chunk's total, if the launch is a reduction.
    pub fn run(&mut self, chunk: Chunk) -> Vec<u32> {
        for stage in &mut self.stages {
            stage.broadcast(chunk);
        }
        let mut totals = Vec::new();
        for run in chunk.pieces(LONGEST_RUN * self.step) {
            for tile in run.pieces(self.step) {
                self.run_tile(tile);
                let Some(((folder, running), results)) =
                    self.folder.as_mut().zip(self.stages.last_mut())
                else {
                    continue;
                };
                match folder.combiner {
                    Combiner::Kernel(..) => {
                        folder.tile(&mut results.staging, tile.len, &mut totals)
                    }
                    _ if tile.start == run.start => swap(running, &mut results.staging),
                    Combiner::ByField(op) => {
                        folder.accumulate(*op, running, &mut results.staging, tile.len)
                    }
                }
            }
            if let Some((folder @ Folder { combiner: Combiner::ByField(_), .. }, running)) =
                &mut self.folder
            {
                folder.tile(running, run.len.min(self.step), &mut totals);
            }
        }
        let Some((folder, room)) = &mut self.folder else { return totals };
        folder.values(totals, room)
    }

    fn run_tile(&mut self, tile: Chunk) {
        for regions in self.plan.streams() {
            memory::prefetch(regions[tile.tensor].part(tile.start + PREFETCH_DISTANCE, tile.len));
        }
        let (count, kernel) = (self.stages.len(), self.plan.kernel().tile);
        let columns = self.stages.iter_mut().map(|stage| stage.load(tile));
        // A tile is too short to pay for an allocation.
        let mut few = [const { Column::Shared(&[]) }; 16];
        if count <= few.len() {
            few.iter_mut().zip(columns).for_each(|(place, column)| *place = column);
            kernel(tile.len, &mut few[..count]);
        } else {
            kernel(tile.len, &mut Vec::from_iter(columns));
        }
        for stage in &mut self.stages {
            stage.store(tile);
        }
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
    #[inline(always)]
    fn stream(&self, tile: Chunk) -> Option<(Region<'a>, bool)> {
        let Some(Operand::Stream(regions)) = self.operand else { return None };
        let region = regions[tile.tensor].part(tile.start, tile.len);
        let is_words = !matches!(region.format(), Format::Words(_)) && region.format().size() >= 4;
        Some((region, is_words && tile.len == TILE))
    }

    #[inline(always)]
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
                count_from(tile.start, self.staging.words());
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

    #[inline(always)]
    fn store(&mut self, tile: Chunk) {
        if let (Some((region, false)), true) = (self.stream(tile), self.access.writes()) {
            // SAFETY: a stream that is written overlaps no other, and this tile is ours alone.
            let bytes = unsafe { memory::exclusive(region) };
            self.staging.encode(region.format(), bytes);
        }
    }
}
