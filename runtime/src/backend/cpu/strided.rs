//! Moves a tile between a tensor with strides and consecutive bytes.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{Chunk, memory};
use crate::device::{IndexSpace, Region, Strides};

/// One operand's strides, and the space that they are in.
#[derive(Clone, Copy)]
pub(super) struct StridedOperand<'a> {
    pub space: &'a IndexSpace,
    pub strides: &'a Strides,
}

/// Calls a function that is generic over an integer of the element's size.
macro_rules! by_size {
    ($region:expr, $strided:ident.$function:ident $args:tt) => {
        match $region.format().size() {
            1 => $strided.$function::<u8> $args,
            2 => $strided.$function::<u16> $args,
            4 => $strided.$function::<u32> $args,
            _ => $strided.$function::<u64> $args,
        }
    };
}

impl StridedOperand<'_> {
    /// The first offset of the tile, if its elements lie side by side.
    #[inline]
    pub fn consecutive(self, tile: Chunk) -> Option<usize> {
        let (offset, row) = self.space.locate(self.strides, tile.start);
        (self.strides.inner_stride() == 1 && row >= tile.len).then_some(offset)
    }

    /// Calls `visit` with each lane and its offset.
    #[inline(always)]
    pub fn each(self, tile: Chunk, mut visit: impl FnMut(usize, usize)) {
        let (mut lane, stride) = (0, self.strides.inner_stride());
        while lane < tile.len {
            let (mut offset, row) = self.space.locate(self.strides, tile.start + lane);
            for lane in lane..tile.len.min(lane + row) {
                visit(lane, offset);
                offset = offset.wrapping_add_signed(stride);
            }
            lane += row;
        }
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

    // These make no slice of the region, since other threads write between the tile's elements.

    unsafe fn gather_as<T: Pod>(self, region: Region, tile: Chunk, lanes: &mut [T]) {
        let start = memory::pointer(region).cast::<T>();
        // SAFETY: an operand's offsets lie within its region, whose elements are `T`s in size.
        self.each(tile, |lane, offset| lanes[lane] = unsafe { start.add(offset).read() });
    }

    unsafe fn scatter_as<T: Pod>(self, region: Region, tile: Chunk, lanes: &[T]) {
        let start = memory::pointer(region).cast::<T>();
        // SAFETY: as for `gather_as`.
        self.each(tile, |lane, offset| unsafe { start.add(offset).write(lanes[lane]) });
    }
}
