//! Runs chunks on one thread, a tile at a time.

use std::mem::swap;

use super::Chunk;
use super::convert::Staging;
use super::fold::Folder;
use super::stage::Stage;
use crate::backend::LONGEST_RUN;
use crate::kernel::{Column, TILE};
use crate::memory::Region;
use crate::plan::Plan;
use crate::plan::walk::Fold;
use crate::reduction::Combiner;

pub(super) struct Worker<'a> {
    plan: &'a Plan<'a>,
    /// One for each column that the kernel takes.
    stages: Vec<Stage<'a>>,
    /// The elements that one call of the kernel's loop can take.
    step: usize,
    /// With the results so far of a chunk, if the launch is a reduction.
    folder: Option<(Folder<'a>, Staging)>,
}

impl<'a> Worker<'a> {
    /// Each of `substitutes` is an operand, and a copy of its tensor to use in place of the plan's.
    pub fn new(plan: &'a Plan<'a>, substitutes: &[(usize, Region<'a>)]) -> Self {
        let def = plan.kernel().def();
        let columns = def.params.len() + usize::from(def.result.words() > 0);
        let substitute = |column| substitutes.iter().find(|it| it.0 == column).map(|it| it.1);
        let stages = Vec::from_iter((0..columns).map(|at| Stage::new(plan, at, substitute(at))));
        let streams = stages.iter().filter(|stage| stage.is_stream());
        let step = streams.map(|stage| stage.staging.stride).min().unwrap_or(TILE);
        let folder =
            plan.reduction().map(|reduce| Folder { combiner: reduce.combiner, shape: &def.result });
        let folder = folder.map(|folder| (folder, Staging::new(folder.shape, TILE)));
        Self { plan, stages, step, folder }
    }

    /// Returns the words of the chunk's total, if the launch is a reduction.
    pub fn run(&mut self, chunk: Chunk) -> Vec<u32> {
        for stage in &mut self.stages {
            stage.begin(chunk);
        }
        let (mut totals, walk) = (Vec::new(), self.plan.walk());
        if let Some(fold) = walk.and_then(|walk| walk.fold.as_ref()) {
            self.fold(chunk, fold);
            return totals;
        }
        for run in chunk.pieces(LONGEST_RUN * self.step) {
            for tile in run.pieces(self.step) {
                match walk {
                    Some(_) => self.run_tile::<true>(tile),
                    None => self.run_tile::<false>(tile),
                }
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
                    Combiner::ByField(_) => {
                        folder.accumulate(running, &mut results.staging, tile.len)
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

    /// Takes a tile of results from one row at a time, so that each turn is consecutive positions.
    fn fold(&mut self, chunk: Chunk, &Fold { span, width, .. }: &Fold) {
        let (mut start, end) = (chunk.start, chunk.start + chunk.len);
        while start < end {
            let (row, first) = (start / width, start % width);
            let results = Chunk { start, len: TILE.min(width - first).min(end - start), ..chunk };
            for place in (first..span).step_by(width) {
                let len = results.len.min(span - place);
                self.run_tile::<true>(Chunk { start: row * span + place, len, ..chunk });
            }
            self.stages.iter_mut().for_each(|stage| stage.drain(results));
            start += results.len;
        }
    }

    /// A tile is so short that tests for strides would show in a flat launch's time.
    fn run_tile<const WALKS: bool>(&mut self, tile: Chunk) {
        let (count, kernel) = (self.stages.len(), self.plan.kernel().tile);
        let columns = self.stages.iter_mut().map(|stage| stage.load::<WALKS>(tile));
        // A tile is too short to pay for an allocation.
        let mut few = [const { Column::Shared(&[]) }; 16];
        if count <= few.len() {
            few.iter_mut().zip(columns).for_each(|(place, column)| *place = column);
            kernel(tile.len, &mut few[..count]);
        } else {
            kernel(tile.len, &mut Vec::from_iter(columns));
        }
        for stage in &mut self.stages {
            stage.finish::<WALKS>(tile);
        }
    }
}
