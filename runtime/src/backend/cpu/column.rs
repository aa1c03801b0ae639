//! One column of the kernel's loop: memory itself where that will do, or else a copy.

use std::mem::swap;

use bytemuck::{cast_slice, cast_slice_mut};

use super::convert::{ColumnBuffer, count_from};
use super::reducer::{Reducer, fold};
use super::strided::{Run, StridedOperand};
use super::{Chunk, memory};
use crate::base::Format;
use crate::device::{AxisReduction, Operand, Plan, Region};
use crate::kernel::{Access, Column, Combiner, TILE};

/// How many elements ahead of the tile to prefetch.
const PREFETCH_DISTANCE: usize = 4 * TILE;
/// With more lists, a tile's prefetches are more than a core can have in flight, and it stalls.
const MOST_PREFETCHED_LISTS: usize = 3;

pub(super) struct OperandColumn<'a> {
    /// None for a result that is reduced or dropped.
    operand: Option<&'a Operand<'a>>,
    /// A copy to write in place of the operand's tensor, which another thread is reading.
    substitute: Option<Region<'a>>,
    access: Access,
    prefetches: bool,
    pub buffer: ColumnBuffer,
    /// The chunk's tensor, if this is a list, and whether it is stored as a column is.
    tensor: Option<(Region<'a>, bool)>,
    strided: Option<StridedOperand<'a>>,
    latest_run: Run,
    accumulator: Option<Accumulator<'a>>,
}

/// The running results of a reduction along axes.
struct Accumulator<'a> {
    reducer: Reducer<'a>,
    running: ColumnBuffer,
    /// The lanes of `running` that are in use.
    lanes: usize,
    identity: Vec<u32>,
    /// The words of each finished tree's result.
    trees: Vec<u32>,
}

/// Where a tile's elements are.
enum Place<'a> {
    /// Laid out as a column is, so the kernel uses them in place.
    Column(Region<'a>),
    Consecutive(Region<'a>),
    /// One element, which is broadcast.
    Repeated(Region<'a>),
    Scattered(Region<'a>, StridedOperand<'a>),
}

impl<'a> OperandColumn<'a> {
    pub fn new(plan: &'a Plan<'a>, column: usize, substitute: Option<Region<'a>>) -> Self {
        let (def, spaces) = (plan.kernel.def(), plan.strided());
        let (_, access, layout) = def.operand(column);
        let has_lanes =
            layout.is_primitive() || column == def.params.len() || plan.kernel.has_lanes;
        let stride = if has_lanes { TILE } else { 1 };
        let strided = spaces
            .and_then(|it| it.strides_of(column))
            .map(|(space, strides)| StridedOperand { space, strides });
        let axes = spaces.filter(|it| it.is_reduced(column)).and_then(|it| it.axes);
        let accumulator = axes.map(|&AxisReduction { combiner, tree, .. }| {
            let (mut running, identity) =
                (ColumnBuffer::new(layout, TILE), combiner.identity(layout));
            running.fill(0..TILE, &identity);
            let (reducer, lanes) =
                (Reducer { combiner, layout }, if tree > 1 { tree } else { TILE });
            Accumulator { reducer, running, lanes, identity, trees: Vec::new() }
        });
        let (operand, buffer) = (plan.operands.get(column), ColumnBuffer::new(layout, stride));
        let prefetches = plan.lists().count() <= MOST_PREFETCHED_LISTS;
        Self {
            operand,
            substitute,
            access,
            prefetches,
            buffer,
            tensor: None,
            strided,
            latest_run: Run::default(),
            accumulator,
        }
    }

    /// Finds the chunk's tensor, or fills the column if it is the same for the whole chunk.
    pub fn begin(&mut self, chunk: Chunk) {
        // SAFETY: a plan writes only its lists and totals, which share no element with a value.
        let stored = |region| cast_slice(unsafe { memory::shared(region) });
        let value: &[u32] = match self.operand {
            Some(Operand::Host(words)) => words,
            Some(Operand::Scalar(value)) => stored(*value),
            Some(Operand::PerTensor(values)) => stored(values.part(chunk.tensor, 1)),
            Some(Operand::List(regions)) => {
                let region = self.substitute.unwrap_or(regions[chunk.tensor]);
                let format = region.format();
                let is_words = !matches!(format, Format::Words(_)) && format.size() >= 4;
                self.tensor = Some((region, is_words));
                return;
            }
            _ => return,
        };
        self.buffer.fill(0..chunk.len.min(self.buffer.stride), value);
    }

    #[inline(always)]
    fn place<const IS_STRIDED: bool>(
        &mut self,
        tile: Chunk,
        prefetches: bool,
    ) -> Option<Place<'a>> {
        let (whole, is_words) = self.tensor?;
        let start = match self.strided.filter(|_| IS_STRIDED) {
            None => tile.start,
            Some(strided) => match (
                strided.in_one_row(tile, &mut self.latest_run),
                strided.strides.inner_stride(),
            ) {
                (Some(start), 1) => start,
                (Some(start), 0) => return Some(Place::Repeated(whole.part(start, 1))),
                _ => return Some(Place::Scattered(whole, strided)),
            },
        };
        if prefetches {
            memory::prefetch(whole.part(start + PREFETCH_DISTANCE, tile.len));
        }
        let region = whole.part(start, tile.len);
        let is_column = is_words && tile.len == TILE;
        Some(if is_column { Place::Column(region) } else { Place::Consecutive(region) })
    }

    #[inline(always)]
    pub fn load<const IS_STRIDED: bool>(&mut self, tile: Chunk) -> Column<'_> {
        let is_reduced = IS_STRIDED && self.accumulator.is_some();
        let place = if is_reduced { None } else { self.place::<IS_STRIDED>(tile, self.prefetches) };
        // SAFETY, throughout: an element that is written is in no other list, and this tile is ours
        // alone. Lists may interleave, so a slice covers only a tile's own elements.
        // Only `store` could write them, and that runs after the kernel.
        match (place, self.operand) {
            (Some(Place::Column(region)), _) if self.access.writes() => {
                // SAFETY: see above.
                return Column::Exclusive(cast_slice_mut(unsafe { memory::exclusive(region) }));
            }
            _ if !self.access.reads() => {}
            (Some(Place::Column(region)), _) => {
                // SAFETY: see above.
                return Column::Shared(cast_slice(unsafe { memory::shared(region) }));
            }
            (Some(Place::Consecutive(region)), _) => {
                // SAFETY: see above.
                self.buffer.decode(region.format(), unsafe { memory::shared(region) });
            }
            (Some(Place::Repeated(region)), _) => {
                // SAFETY: see above.
                self.buffer.decode(region.format(), unsafe { memory::shared(region) });
                self.buffer.repeat_first(tile.len);
            }
            (Some(Place::Scattered(region, strided)), _) => with_scratch(region, tile, |bytes| {
                // SAFETY: see above.
                unsafe { strided.gather(region, tile, bytes) };
                self.buffer.decode(region.format(), bytes);
            }),
            (None, Some(Operand::Index)) => self.fill_indices(tile),
            (None, Some(Operand::Unused)) if self.access.writes() => self.buffer.words().fill(0),
            (None, _) => {}
        }
        Column::Exclusive(self.buffer.words())
    }

    fn fill_indices(&mut self, tile: Chunk) {
        let column = self.buffer.words();
        match self.strided {
            None => count_from(tile.start, column),
            Some(strided) if column.len() == TILE => {
                strided.each(tile, |lane, at| column[lane] = at as u32)
            }
            Some(strided) => {
                strided.each(tile, |lane, at| cast_slice_mut(column)[lane] = at as u64)
            }
        }
    }

    /// Stores or accumulates the values that the kernel has left in the column.
    #[inline(always)]
    pub fn finish<const IS_STRIDED: bool>(&mut self, tile: Chunk) {
        match &mut self.accumulator {
            Some(Accumulator { reducer, running, lanes, .. }) if IS_STRIDED => {
                reducer.accumulate((running, *lanes), (&mut self.buffer, tile.len))
            }
            _ if self.access.writes() => self.store::<IS_STRIDED>(tile, false),
            _ => {}
        }
    }

    /// Accumulates the elements of `input` where they lie, if they are stored as results are.
    pub fn accumulate_stored(&mut self, input: &mut Self, terms: Chunk) -> bool {
        if let Some(Accumulator { reducer, running, lanes, .. }) = &mut self.accumulator
            && let Combiner::ByField(operation) = *reducer.combiner
            && let Some((_, true)) = input.tensor
            && let Some(Place::Column(region) | Place::Consecutive(region)) =
                input.place::<true>(terms, false)
        {
            // SAFETY: an input's elements are in no list that is written.
            let (terms, prim) =
                (cast_slice(unsafe { memory::shared(region) }), reducer.layout.leaves[0].prim);
            fold(operation, prim, &mut running.words()[..*lanes * prim.words()], Some(terms));
            return true;
        }
        false
    }

    /// Combines the accumulator's lanes into one result, and resets them.
    pub fn end_tree(&mut self) {
        if let Some(Accumulator { reducer, running, lanes, identity, trees }) =
            &mut self.accumulator
        {
            reducer.tile(running, *lanes, trees);
            running.fill(0..*lanes, identity);
        }
    }

    /// Stores the accumulator's results, which are its trees' or else its lanes, and resets it.
    pub fn drain(&mut self, results: Chunk) {
        let Some(accumulator) = &mut self.accumulator else { return };
        if accumulator.trees.is_empty() {
            swap(&mut accumulator.running, &mut self.buffer);
            accumulator.running.fill(0..TILE, &accumulator.identity);
        } else {
            let format = Format::Words(accumulator.identity.len() as u32);
            self.buffer.decode(format, cast_slice(&accumulator.trees));
            accumulator.trees.clear();
        }
        self.store::<true>(results, true);
    }

    #[inline(always)]
    fn store<const IS_STRIDED: bool>(&mut self, tile: Chunk, is_in_buffer: bool) {
        match self.place::<IS_STRIDED>(tile, false) {
            Some(Place::Column(_)) if !is_in_buffer => {}
            Some(Place::Column(region) | Place::Consecutive(region) | Place::Repeated(region)) => {
                // SAFETY: these elements are in no other list, and this tile is ours alone.
                self.buffer.encode(region.format(), unsafe { memory::exclusive(region) });
            }
            Some(Place::Scattered(region, strided)) => with_scratch(region, tile, |bytes| {
                self.buffer.encode(region.format(), bytes);
                // SAFETY: as above.
                unsafe { strided.scatter(region, tile, bytes) };
            }),
            None => {}
        }
    }
}

/// Lends `work` as many bytes as a tile of `region` has.
#[inline(never)]
fn with_scratch(region: Region, tile: Chunk, work: impl FnOnce(&mut [u8])) {
    let bytes = tile.len * region.format().size();
    match bytes <= size_of::<[u64; TILE]>() {
        true => work(&mut cast_slice_mut(&mut [0_u64; TILE])[..bytes]),
        false => work(&mut cast_slice_mut(&mut vec![0_u64; bytes.div_ceil(8)])[..bytes]),
    }
}
