//! Runs chunks on one thread, a tile at a time.

use std::mem::replace;

use super::Chunk;
use super::column::OperandColumn;
use super::convert::ColumnBuffer;
use super::reducer::Reducer;
use crate::base::Fieldwise;
use crate::device::{AxisReduction, LONGEST_RUN, Mode, Operand, Plan, Substitute};
use crate::kernel::{Column, Combiner, TILE, TileFn};

pub(super) struct Worker<'a> {
    plan: &'a Plan<'a>,
    /// One for each column that the kernel takes.
    columns: Vec<OperandColumn<'a>>,
    /// The elements that one call of the kernel's loop can take.
    step: usize,
    /// Takes a reduction's next results, while the running totals are set aside.
    spare: Option<ColumnBuffer>,
}

impl<'a> Worker<'a> {
    pub fn new(plan: &'a Plan<'a>, substitutes: &[Substitute<'a>]) -> Self {
        let def = plan.kernel.def();
        let columns = def.params.len() + usize::from(def.result.words() > 0);
        let substitute = |column| substitutes.iter().find(|it| it.0 == column).map(|it| it.1);
        let columns =
            Vec::from_iter((0..columns).map(|at| OperandColumn::new(plan, at, substitute(at))));
        let lists =
            columns.iter().zip(&plan.operands).filter(|it| matches!(it.1, Operand::List(_)));
        let step = lists.map(|(column, _)| column.buffer.stride).min().unwrap_or(TILE);
        Self { plan, columns, step, spare: None }
    }

    /// Returns the words of the chunk's total, if the launch is a reduction.
    pub fn run(&mut self, chunk: Chunk) -> Vec<u32> {
        self.columns.iter_mut().for_each(|column| column.begin(chunk));
        let tile = self.plan.kernel.tile;
        match self.plan.mode {
            Mode::Elements => chunk.pieces(self.step).for_each(|it| self.run_tile(tile, it)),
            Mode::Reduce(reduction) => return self.reduce(chunk, reduction.combiner),
            Mode::Axes(axes) => self.reduce_axes(chunk, axes),
        }
        Vec::new()
    }

    /// Combines each run of tiles lane by lane, then its lanes, and at last the runs' totals.
    fn reduce(&mut self, chunk: Chunk, combiner: &Combiner) -> Vec<u32> {
        let (kernel, last, mut totals) = (self.plan.kernel, self.columns.len() - 1, Vec::new());
        let reducer = Reducer { combiner, layout: &kernel.def().result };
        let adds = kernel.adding_tile.filter(|_| *combiner == Combiner::ByField(Fieldwise::Sum));
        let tiles = if matches!(combiner, Combiner::Kernel(..)) { 1 } else { LONGEST_RUN };
        for run in chunk.pieces(tiles * self.step) {
            for tile in run.pieces(self.step) {
                let in_place = if tile.start == run.start { Some(kernel.tile) } else { adds };
                if let Some(function) = in_place {
                    self.run_tile(function, tile);
                    continue;
                }
                let spare =
                    self.spare.take().unwrap_or_else(|| ColumnBuffer::new(reducer.layout, TILE));
                let mut running = replace(&mut self.columns[last].buffer, spare);
                self.run_tile(kernel.tile, tile);
                reducer.accumulate(&mut running, &mut self.columns[last].buffer, tile.len);
                self.spare = Some(replace(&mut self.columns[last].buffer, running));
            }
            reducer.tile(&mut self.columns[last].buffer, run.len.min(self.step), &mut totals);
        }
        reducer.values(totals, &mut self.columns[last].buffer)
    }

    /// Takes a tile of results from one row at a time, so that each load is of consecutive positions.
    fn reduce_axes(&mut self, chunk: Chunk, &AxisReduction { span, width, .. }: &AxisReduction) {
        let (mut start, end) = (chunk.start, chunk.start + chunk.len);
        while start < end {
            let (row, first) = (start / width, start % width);
            let results = Chunk { start, len: TILE.min(width - first).min(end - start), ..chunk };
            for place in (first..span).step_by(width) {
                let len = results.len.min(span - place);
                let tile = Chunk { start: row * span + place, len, ..chunk };
                self.run_tile(self.plan.kernel.tile, tile);
            }
            self.columns.iter_mut().for_each(|column| column.drain(results));
            start += results.len;
        }
    }

    /// A flat launch has its own copy, since testing each column for strides would slow it.
    fn run_tile(&mut self, kernel: TileFn, tile: Chunk) {
        match self.plan.strides {
            Some(_) => self.run_columns::<true>(kernel, tile),
            None => self.run_columns::<false>(kernel, tile),
        }
    }

    fn run_columns<const IS_STRIDED: bool>(&mut self, kernel: TileFn, tile: Chunk) {
        let count = self.columns.len();
        let columns = self.columns.iter_mut().map(|column| column.load::<IS_STRIDED>(tile));
        // A tile is too short to pay for an allocation.
        let mut few = [const { Column::Shared(&[]) }; 16];
        if count <= few.len() {
            few.iter_mut().zip(columns).for_each(|(place, column)| *place = column);
            kernel(tile.len, &mut few[..count]);
        } else {
            kernel(tile.len, &mut Vec::from_iter(columns));
        }
        self.columns.iter_mut().for_each(|column| column.finish::<IS_STRIDED>(tile));
    }
}
