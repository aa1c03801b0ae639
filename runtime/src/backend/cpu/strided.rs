//! Moves a tile between a tensor with strides and consecutive bytes.

use std::ops::Range;
use std::slice;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{Chunk, memory};
use crate::base::Format;
use crate::device::{IndexSpace, Region, Strides};

/// One operand's strides, and the space that they are in.
#[derive(Clone, Copy)]
pub(super) struct StridedOperand<'a> {
    pub space: &'a IndexSpace,
    pub strides: &'a Strides,
}

/// The positions from one to the end of its inner row, and the offset of the first.
#[derive(Default)]
pub(super) struct Run {
    positions: Range<usize>,
    offset: usize,
}

/// Calls a function that is generic over an integer, and passes it the number of those in an element.
macro_rules! by_size {
    ($region:expr, $strided:ident.$function:ident($($arg:expr),*)) => {
        match ($region.format(), $region.format().size()) {
            (Format::Words(count), _) => $strided.$function::<u32>(count as usize, $($arg),*),
            (_, 1) => $strided.$function::<u8>(1, $($arg),*),
            (_, 2) => $strided.$function::<u16>(1, $($arg),*),
            (_, 4) => $strided.$function::<u32>(1, $($arg),*),
            _ => $strided.$function::<u64>(1, $($arg),*),
        }
    };
}

impl StridedOperand<'_> {
    /// The tile's first offset, if it lies within one inner row. `known` spares a row's other tiles a search.
    #[inline]
    pub fn in_one_row(self, tile: Chunk, known: &mut Run) -> Option<usize> {
        if !known.positions.contains(&tile.start) {
            let (offset, len) = self.space.locate(self.strides, tile.start);
            *known = Run { positions: tile.start..tile.start + len, offset };
        }
        let distance = (tile.start - known.positions.start) as isize * self.strides.inner_stride();
        (tile.start + tile.len <= known.positions.end)
            .then(|| known.offset.wrapping_add_signed(distance))
    }

    /// Calls `visit` with the lanes of each inner row that the tile reaches, and the first one's offset.
    #[inline(always)]
    fn each_run(self, tile: Chunk, mut visit: impl FnMut(Range<usize>, usize)) {
        let mut lane = 0;
        while lane < tile.len {
            let (offset, row) = self.space.locate(self.strides, tile.start + lane);
            visit(lane..tile.len.min(lane + row), offset);
            lane += row;
        }
    }

    /// Calls `visit` with each lane and its offset.
    #[inline(always)]
    pub fn each(self, tile: Chunk, mut visit: impl FnMut(usize, usize)) {
        self.each_run(tile, |lanes, mut offset| {
            for lane in lanes {
                visit(lane, offset);
                offset = offset.wrapping_add_signed(self.strides.inner_stride());
            }
        });
    }

    /// # Safety
    ///
    /// `region` is this operand's, on the CPU, and nothing writes the tile's elements meanwhile.
    pub unsafe fn gather(self, region: Region, tile: Chunk, bytes: &mut [u8]) {
        // SAFETY: the caller's promises are the same.
        unsafe { by_size!(region, self.gather_as(region, tile, cast_slice_mut(bytes))) }
    }

    /// # Safety
    ///
    /// `region` is this operand's, on the CPU, and nothing else uses the tile's elements meanwhile.
    pub unsafe fn scatter(self, region: Region, tile: Chunk, bytes: &[u8]) {
        // SAFETY: the caller's promises are the same.
        unsafe { by_size!(region, self.scatter_as(region, tile, cast_slice(bytes))) }
    }

    // These make no slice of the whole region, since other threads write between the tile's elements.

    #[inline(always)]
    unsafe fn gather_as<T: Pod>(self, count: usize, region: Region, tile: Chunk, lanes: &mut [T]) {
        let start = memory::pointer(region).cast::<T>();
        self.each_run(tile, |run, offset| {
            let lanes = &mut lanes[run.start * count..run.end * count];
            // SAFETY: an operand's offsets lie within its region, whose elements are `count` `T`s.
            let element = |offset: usize| unsafe { start.add(offset * count) };
            match self.strides.inner_stride() {
                // SAFETY: as above, and the run's elements lie side by side.
                1 => lanes.copy_from_slice(unsafe {
                    slice::from_raw_parts(element(offset), lanes.len())
                }),
                // SAFETY: as above.
                0 if count == 1 => lanes.fill(unsafe { element(offset).read() }),
                stride => (0..).zip(lanes.chunks_exact_mut(count)).for_each(|(at, lane)| {
                    let from = element(offset.wrapping_add_signed(at * stride));
                    // SAFETY: as above.
                    lane.copy_from_slice(unsafe { slice::from_raw_parts(from, count) });
                }),
            }
        });
    }

    #[inline(always)]
    unsafe fn scatter_as<T: Pod>(self, count: usize, region: Region, tile: Chunk, lanes: &[T]) {
        let start = memory::pointer(region).cast::<T>();
        self.each(tile, |lane, offset| {
            // SAFETY: as for `gather_as`.
            let to = unsafe { slice::from_raw_parts_mut(start.add(offset * count), count) };
            to.copy_from_slice(&lanes[lane * count..][..count]);
        });
    }
}
