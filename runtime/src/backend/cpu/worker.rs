//! Runs chunks on one thread, a tile at a time.

use std::mem::replace;

use super::Chunk;
use super::column::OperandColumn;
use super::convert::ColumnBuffer;
use super::reducer::Reducer;
use super::rows::SliceColumn;
use crate::base::Fieldwise;
use crate::device::{AxisReduction, LONGEST_RUN, Mode, Operand, Plan, Rows, Substitute};
use crate::kernel::slice::RowShape;
use crate::kernel::{Column, Combiner, TILE, TileFn};

/// A tile of a row kernel has about this many items of each slice, which stay in the nearest caches.
const TILE_ITEMS: usize = 8192;

pub(super) struct Worker<'a> {
    plan: &'a Plan<'a>,
    /// One for each column that the kernel takes.
    columns: Vec<OperandColumn<'a>>,
    /// For a row kernel, what takes the place of each slice's column.
    slices: Vec<Option<SliceColumn<'a>>>,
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
        let slices = (0..columns.len())
            .filter(|_| def.rows.is_some())
            .map(|at| SliceColumn::new(plan, at, substitute(at)));
        Self { plan, slices: slices.collect(), columns, step, spare: None }
    }

    /// Returns the words of the chunk's total, if the launch is a reduction.
    pub fn run(&mut self, chunk: Chunk) -> Vec<u32> {
        let lanes = if self.slices.is_empty() { chunk } else { Chunk { len: TILE, ..chunk } };
        self.columns.iter_mut().for_each(|column| column.begin(lanes));
        match self.plan.mode {
            Mode::Elements => self.run_elements(chunk),
            Mode::Reduce(reduction) => return self.reduce(chunk, reduction.combiner),
            Mode::Axes(axes) if axes.tree > 1 => self.reduce_trees(chunk, axes),
            Mode::Axes(axes) => self.reduce_axes(chunk, axes),
            Mode::Rows(rows) => self.run_groups(chunk, rows),
        }
        Vec::new()
    }

    /// Ends a tile where a long row does, so that it needs no gathering.
    fn run_elements(&mut self, chunk: Chunk) {
        let row = self.plan.strides.map(|space| space.inner_len()).filter(|&len| len >= TILE / 4);
        let head = row.map_or(chunk.len, |len| (len - chunk.start % len).min(chunk.len));
        let rest = Chunk { start: chunk.start + head, len: chunk.len - head, ..chunk };
        for part in [Chunk { len: head, ..chunk }].into_iter().chain(rest.pieces(row.unwrap_or(1)))
        {
            part.pieces(self.step).for_each(|tile| self.run_tile(self.plan.kernel.tile, tile));
        }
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
                reducer
                    .accumulate((&mut running, TILE), (&mut self.columns[last].buffer, tile.len));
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

    /// Takes a tree at a time. If that is a whole row's lanes, a tile has several terms for each.
    fn reduce_trees(
        &mut self,
        chunk: Chunk,
        &AxisReduction { span, width, tree, .. }: &AxisReduction,
    ) {
        let (step, len) = if width == tree { (span, span) } else { (width, tree) };
        for lanes in chunk.pieces(tree) {
            let (row, first) = (lanes.start / width, lanes.start % width);
            for place in (first..span).step_by(step) {
                let terms =
                    Chunk { start: row * span + place, len: len.min(span - place), ..chunk };
                // A plain sum needs no copy of its terms, which would take longer than adding them.
                if let [input, result] = &mut self.columns[..]
                    && self.plan.kernel.def().is_identity
                    && result.accumulate_stored(input, terms)
                {
                    continue;
                }
                terms.pieces(TILE).for_each(|tile| self.run_tile(self.plan.kernel.tile, tile));
            }
            self.columns.iter_mut().for_each(OperandColumn::end_tree);
        }
        let results = Chunk { start: chunk.start / tree, len: chunk.len / tree, ..chunk };
        self.columns.iter_mut().for_each(|column| column.drain(results));
    }

    fn run_groups(&mut self, groups: Chunk, rows: &Rows) {
        let Rows { span, parts, .. } = *rows;
        if span == 1 {
            return self.run_rows(groups, 0, rows);
        }
        for group in groups.start..groups.start + groups.len {
            let (first, part) = (group / parts * span, group % parts);
            let [start, end] = [part, part + 1]
                .map(|part| first + (part as u128 * span as u128 / parts as u128) as usize);
            self.slices.iter_mut().flatten().for_each(|slice| slice.begin_group(group));
            self.run_rows(Chunk { start, len: end - start, ..groups }, group, rows);
        }
    }

    fn run_rows(&mut self, all: Chunk, group: usize, rows: &Rows) {
        let (inner, end) =
            (self.plan.strides.map_or(1, |space| space.inner_len()), all.start + all.len);
        let step = (TILE_ITEMS / super::row_items(self.plan).max(1)).clamp(1, self.step);
        // The last of a tensor's chunks may be shorter than the others, and so has a tile of its own.
        let is_chunked = rows.axes().any(|(_, axis)| axis.is_chunked);
        let last =
            if is_chunked { self.plan.lens[all.tensor].saturating_sub(1) } else { usize::MAX };
        let (mut start, mut shapes) = (all.start, vec![RowShape::default(); self.columns.len()]);
        while start < end {
            let len = step.min(end - start).min(inner - start % inner).min((last - start).max(1));
            let tile = Chunk { start, len, ..all };
            let operands = self.columns.iter_mut().zip(&mut self.slices).zip(&mut shapes);
            let mut columns =
                Vec::from_iter(operands.map(|((column, slice), shape)| match slice {
                    Some(slice) => {
                        let column;
                        (column, *shape) = slice.load(tile, group);
                        column
                    }
                    None => column.load::<true>(tile),
                }));
            columns.push(Column::Shared(bytemuck::cast_slice(&shapes)));
            (self.plan.kernel.tile)(len, &mut columns);
            for (column, slice) in self.columns.iter_mut().zip(&mut self.slices) {
                match slice {
                    Some(slice) => slice.finish(tile, group),
                    None => column.finish::<true>(tile),
                }
            }
            start += len;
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
