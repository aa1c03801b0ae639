//! Runs chunks on one thread, a tile at a time.

use std::mem::swap;

use super::Chunk;
use super::column::OperandColumn;
use super::convert::ColumnBuffer;
use super::reducer::Reducer;
use crate::base::Fieldwise;
use crate::device::{AxisReduction, LONGEST_RUN, Mode, Plan, Substitute};
use crate::kernel::{Column, Combiner, TILE, TileFn};

pub(super) struct Worker<'a> {
    plan: &'a Plan<'a>,
    /// One for each column that the kernel takes.
    columns: Vec<OperandColumn<'a>>,
    /// The elements that one call of the kernel's loop can take.
    step: usize,
    /// For a reduction, how to combine results, and the chunk's running totals.
    reducer: Option<(Reducer<'a>, ColumnBuffer)>,
}

impl<'a> Worker<'a> {
    pub fn new(plan: &'a Plan<'a>, substitutes: &[Substitute<'a>]) -> Self {
        let def = plan.kernel.def();
        let columns = def.params.len() + usize::from(def.result.words() > 0);
        let substitute = |column| substitutes.iter().find(|it| it.0 == column).map(|it| it.1);
        let columns =
            Vec::from_iter((0..columns).map(|at| OperandColumn::new(plan, at, substitute(at))));
        let lists = columns.iter().filter(|column| column.is_list());
        let step = lists.map(|column| column.buffer.stride).min().unwrap_or(TILE);
        let reducer = plan
            .reduction()
            .map(|reduce| Reducer { combiner: reduce.combiner, layout: &def.result });
        let reducer = reducer.map(|reducer| (reducer, ColumnBuffer::new(reducer.layout, TILE)));
        Self { plan, columns, step, reducer }
    }

    /// Returns the words of the chunk's total, if the launch is a reduction.
    pub fn run(&mut self, chunk: Chunk) -> Vec<u32> {
        for column in &mut self.columns {
            column.begin(chunk);
        }
        let mut totals = Vec::new();
        if let Mode::Axes(axes) = self.plan.mode {
            self.reduce_axes(chunk, axes);
            return totals;
        }
        let (kernel, combiner) = (self.plan.kernel, self.plan.reduction().map(|it| it.combiner));
        let is_sum = combiner == Some(&Combiner::ByField(Fieldwise::Sum));
        let adding_tile = kernel.adding_tile.filter(|_| is_sum);
        for run in chunk.pieces(LONGEST_RUN * self.step) {
            for tile in run.pieces(self.step) {
                let function =
                    adding_tile.filter(|_| tile.start > run.start).unwrap_or(kernel.tile);
                match self.plan.strides {
                    Some(_) => self.run_tile::<true>(function, tile),
                    None => self.run_tile::<false>(function, tile),
                }
                let Some(((reducer, running), results)) =
                    self.reducer.as_mut().zip(self.columns.last_mut())
                else {
                    continue;
                };
                match reducer.combiner {
                    Combiner::Kernel(..) => {
                        reducer.tile(&mut results.buffer, tile.len, &mut totals)
                    }
                    // The kernel keeps the running sums in its own column until the run's last tile.
                    _ if adding_tile.is_some() && tile.start + tile.len < run.start + run.len => {}
                    _ if adding_tile.is_some() || tile.start == run.start => {
                        swap(running, &mut results.buffer)
                    }
                    Combiner::ByField(_) => {
                        reducer.accumulate(running, &mut results.buffer, tile.len)
                    }
                }
            }
            if let Some((reducer @ Reducer { combiner: Combiner::ByField(_), .. }, running)) =
                &mut self.reducer
            {
                reducer.tile(running, run.len.min(self.step), &mut totals);
            }
        }
        let Some((reducer, scratch)) = &mut self.reducer else { return totals };
        reducer.values(totals, scratch)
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
                self.run_tile::<true>(self.plan.kernel.tile, tile);
            }
            self.columns.iter_mut().for_each(|column| column.drain(results));
            start += results.len;
        }
    }

    /// It has a copy without strides, since testing for them at each tile would slow a flat launch.
    fn run_tile<const IS_STRIDED: bool>(&mut self, kernel: TileFn, tile: Chunk) {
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
        for column in &mut self.columns {
            column.finish::<IS_STRIDED>(tile);
        }
    }
}
