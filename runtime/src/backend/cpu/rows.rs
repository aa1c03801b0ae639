//! The column of a slice parameter: a tile's rows in memory itself where that will do, or else a copy.

use bytemuck::{cast_slice, cast_slice_mut};

use super::convert::{narrow, widen};
use super::reducer::add_lanes;
use super::{Chunk, memory};
use crate::device::{Operand, Plan, Region, Rows, SliceAxis};
use crate::kernel::slice::RowShape;
use crate::kernel::{Access, Column, TypeLayout};

pub(super) struct SliceColumn<'a> {
    plan: &'a Plan<'a>,
    rows: &'a Rows,
    operand: usize,
    axis: SliceAxis,
    access: Access,
    layout: &'static TypeLayout,
    /// A copy to write in place of the operand's tensor, which another thread is reading.
    substitute: Option<Region<'a>>,
    /// Its items are as large as any, so that it is aligned for all.
    buffer: Vec<u64>,
    /// What `buffer` holds, if it is a row that is only read, which later tiles may share.
    held: Option<Place>,
    /// The items of one row as they are stored, where they lie apart in memory.
    scattered: Vec<u64>,
}

/// Where a tile's rows lie.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    tensor: usize,
    offset: usize,
    /// It is 1 if the tile's rows share the slice.
    rows: usize,
    row_stride: isize,
    len: usize,
}

impl<'a> SliceColumn<'a> {
    pub fn new(plan: &'a Plan<'a>, operand: usize, substitute: Option<Region<'a>>) -> Option<Self> {
        let (rows, (_, access, layout)) = (plan.rows()?, plan.kernel.def().operand(operand));
        let (axis, (buffer, scattered)) = ((*rows.slices.get(operand)?)?, Default::default());
        Some(Self {
            plan,
            rows,
            operand,
            axis,
            access,
            layout,
            substitute,
            buffer,
            held: None,
            scattered,
        })
    }

    fn region(&self, tensor: usize) -> Option<Region<'a>> {
        let Operand::List(regions) = self.plan.operands[self.operand] else { return None };
        Some(self.substitute.unwrap_or(regions[tensor]))
    }

    /// A tile lies within the innermost axis of the rows, and within one group if that has several.
    fn place(&self, tile: Chunk, group: usize) -> Place {
        let len = self.rows.len_in(&self.plan.operands, self.operand, tile.tensor, tile.start);
        let (offset, row_stride) =
            match self.plan.strided().and_then(|it| it.strides_of(self.operand)) {
                Some((space, strides)) => {
                    (space.locate(strides, tile.start).0, strides.inner_stride())
                }
                None => (group * len, 0),
            };
        // Each row is written apart, even if it is then summed or dropped.
        let is_apart = self.access.writes() && (!self.axis.is_summed || self.axis.is_filled);
        let rows = if row_stride != 0 || is_apart { tile.len } else { 1 };
        Place { tensor: tile.tensor, offset, rows, row_stride, len }
    }

    /// All of a tile's items, if they lie side by side.
    fn consecutive(&self, place: Place) -> Option<Region<'a>> {
        let is_packed =
            self.axis.stride == 1 && (place.rows == 1 || place.row_stride == place.len as isize);
        self.region(place.tensor)
            .filter(|_| is_packed)
            .map(|it| it.part(place.offset, place.rows * place.len))
    }

    fn in_place(&self, place: Place) -> Option<Region<'a>> {
        let is_added = self.axis.is_added();
        self.consecutive(place).filter(|region| region.format().size() >= 4 && !is_added)
    }

    /// Clears a group's own sum.
    pub fn begin_group(&mut self, group: usize) {
        if let Some(sums) = self.region(0).filter(|_| self.axis.is_summed) {
            // SAFETY: this group's row of the sums is its alone.
            unsafe { memory::exclusive(sums.part(group * self.axis.len, self.axis.len)) }.fill(0);
        }
    }

    pub fn load(&mut self, tile: Chunk, group: usize) -> (Column<'_>, RowShape) {
        let (place, format) =
            (self.place(tile, group), self.region(tile.tensor).map(|it| it.format()));
        let is_read_back =
            self.plan.kernel.def().slice(self.operand).is_some_and(|it| it.is_read_back);
        let shape = RowShape::new(place.len, place.rows == 1, format.filter(|_| is_read_back));
        if let Some(region) = self.in_place(place) {
            // SAFETY: an item that is written is in no other operand, and these rows are ours alone.
            let column = unsafe {
                match self.access.writes() {
                    true => Column::Exclusive(cast_slice_mut(memory::exclusive(region))),
                    false => Column::Shared(cast_slice(memory::shared(region))),
                }
            };
            return (column, shape);
        }
        let words = place.rows * place.len * self.layout.words();
        self.buffer.resize(self.buffer.len().max(words.div_ceil(2)), 0);
        if !self.axis.is_filled && self.held != Some(place) {
            match format {
                Some(_) => self.transfer(place, false),
                None => self.buffer[..words.div_ceil(2)].fill(0),
            }
            self.held = (!self.access.writes()).then_some(place);
        }
        (Column::Exclusive(&mut cast_slice_mut(&mut self.buffer)[..words]), shape)
    }

    /// Stores or sums the rows that the kernel has left in the buffer.
    pub fn finish(&mut self, tile: Chunk, group: usize) {
        let place = self.place(tile, group);
        let Some(region) = self.region(tile.tensor).filter(|_| self.access.writes()) else {
            return;
        };
        if self.axis.is_added() {
            // SAFETY: this group's row of the sums is its alone.
            let sums: &mut [u32] =
                cast_slice_mut(unsafe { memory::exclusive(region.part(place.offset, place.len)) });
            let rows = &cast_slice(&self.buffer)[..place.rows * sums.len()];
            add_lanes(self.layout.leaves[0].prim, sums, rows);
        } else if self.in_place(place).is_none() {
            self.transfer(place, true);
        }
    }

    /// Converts a tile's rows into the buffer, or if it `stores`, out of it.
    fn transfer(&mut self, place: Place, stores: bool) {
        let (Some(region), whole) = (self.region(place.tensor), self.consecutive(place)) else {
            return;
        };
        let (format, size, stride) = (region.format(), region.format().size(), self.axis.stride);
        let (rows, len) =
            if whole.is_some() { (1, place.rows * place.len) } else { (place.rows, place.len) };
        let words = cast_slice_mut::<_, u32>(&mut self.buffer)
            .chunks_mut((len * self.layout.words()).max(1));
        for (row, words) in words.take(if len == 0 { 0 } else { rows }).enumerate() {
            let first = place.offset.wrapping_add_signed(row as isize * place.row_stride);
            let item = |at: usize| region.part(first.wrapping_add_signed(at as isize * stride), 1);
            self.scattered.resize(if stride == 1 { 0 } else { len }, 0);
            let apart = cast_slice_mut::<_, u8>(&mut self.scattered);
            // SAFETY: an item that is written is in no other operand, and these rows are ours alone.
            // Operands may interleave, so each slice of memory covers only this one's items.
            unsafe {
                match (stride, stores) {
                    (1, false) => widen(format, memory::shared(region.part(first, len)), words),
                    (1, true) => narrow(format, words, memory::exclusive(region.part(first, len))),
                    (_, false) => {
                        let items = apart.chunks_mut(size).take(len).enumerate();
                        items.for_each(|(at, to)| to.copy_from_slice(memory::shared(item(at))));
                        widen(format, &apart[..len * size], words);
                    }
                    (_, true) => {
                        narrow(format, words, &mut apart[..len * size]);
                        let items = apart.chunks(size).take(len).enumerate();
                        items.for_each(|(at, from)| {
                            memory::exclusive(item(at)).copy_from_slice(from)
                        });
                    }
                }
            }
        }
    }
}
