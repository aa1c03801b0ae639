//! An address space over a few large buffers, so that one dispatch can reach many tensors.
//!
//! An address is a slab's number above an offset in it. The space is also cut into *windows*,
//! each small enough to bind. A slab is one window, unless it holds a single larger tensor.
//! `Scalar`s and `PerTensor`s have slabs of their own, so that together they take one binding.

use std::ops::Range;

use range_alloc::RangeAllocator;
use wgpu::BufferUsages;

use super::driver::Driver;
use crate::{Error, ErrorKind, Result};

const OFFSET_BITS: u32 = 40;
/// The strictest alignment that an adapter asks of a binding.
pub const ALIGNMENT: u64 = 256;
const SMALLEST_SLAB: u64 = 4 << 20;
const LARGEST_WINDOW: u64 = 1 << 30;

pub struct Heap {
    driver: Driver,
    slabs: Vec<Option<Slab>>,
    /// Goes up when a slab is released, since its addresses may then come to mean another.
    generation: u64,
    /// The bytes released since [`Self::has_released_much`] last said so.
    released: u64,
}

struct Slab {
    buffer: wgpu::Buffer,
    ranges: RangeAllocator<u64>,
    holds_values: bool,
}

/// A power of two.
pub fn window_bytes(limits: &wgpu::Limits) -> u64 {
    1 << limits
        .max_storage_buffer_binding_size
        .min(limits.max_buffer_size)
        .min(LARGEST_WINDOW)
        .ilog2()
}

fn split(address: u64) -> (usize, u64) {
    ((address >> OFFSET_BITS) as usize, address % (1 << OFFSET_BITS))
}

impl Heap {
    pub fn new(driver: Driver) -> Self {
        Self { driver, slabs: Vec::new(), generation: 0, released: 0 }
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn has_released_much(&mut self) -> bool {
        let is_much = self.released >= LARGEST_WINDOW;
        if is_much {
            self.released = 0;
        }
        is_much
    }

    pub fn allocate(&mut self, bytes: u64, holds_values: bool) -> Result<Range<u64>> {
        let size = bytes.next_multiple_of(ALIGNMENT);
        let limit = self.driver.limits.max_buffer_size.min(1 << OFFSET_BITS);
        if size > limit {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!(
                    "a tensor of {bytes} bytes is above this adapter's `max_buffer_size` of \
                     {limit}; split it into a list"
                ),
            ));
        }
        loop {
            for (number, slab) in (0_u64..).zip(&mut self.slabs) {
                let slab = slab.as_mut().filter(|slab| slab.holds_values == holds_values);
                if let Some(range) = slab.and_then(|slab| slab.ranges.allocate_range(size).ok()) {
                    let start = number << OFFSET_BITS | range.start;
                    return Ok(start..start + size);
                }
            }
            self.grow(size, holds_values)?;
        }
    }

    /// Adds a slab with room for `size`. Slabs grow with the heap, so that there are few.
    fn grow(&mut self, size: u64, holds_values: bool) -> Result<()> {
        let kin = self.slabs.iter().flatten().filter(|slab| slab.holds_values == holds_values);
        let held: u64 = kin.map(|slab| slab.buffer.size()).sum();
        let roomy = (held / 2).next_multiple_of(ALIGNMENT).max(SMALLEST_SLAB);
        let roomy = roomy.min(window_bytes(&self.driver.limits)).max(size);
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffer =
            self.driver.buffer(roomy, usage).or_else(|_| self.driver.buffer(size, usage))?;
        let slab =
            Some(Slab { ranges: RangeAllocator::new(0..buffer.size()), buffer, holds_values });
        match self.slabs.iter_mut().find(|slab| slab.is_none()) {
            Some(vacant) => *vacant = slab,
            None => self.slabs.push(slab),
        }
        Ok(())
    }

    /// Commands run in order, so those already recorded are safe from the range's next user.
    pub fn free(&mut self, range: Range<u64>) {
        let (number, offset) = split(range.start);
        let Some(slab) = &mut self.slabs[number] else { return };
        slab.ranges.free_range(offset..offset + (range.end - range.start));
        if !slab.ranges.is_empty() {
            return;
        }
        // One empty slab of each kind is kept, for a loop that makes and drops a temporary.
        let (kind, keeps_this) =
            (slab.holds_values, slab.buffer.size() <= window_bytes(&self.driver.limits));
        for (other, slab) in self.slabs.iter_mut().enumerate() {
            let is_kept = (other == number) == keeps_this;
            if let Some(slab) =
                slab.take_if(|it| it.holds_values == kind && it.ranges.is_empty() && !is_kept)
            {
                self.generation += 1;
                self.released += slab.buffer.size();
            }
        }
    }

    /// The buffer that holds an allocated address, and the offset there.
    pub fn locate(&self, address: u64) -> (wgpu::Buffer, u64) {
        let (number, offset) = split(address);
        let slab = self.slabs[number].as_ref().expect("a slab lives while any of it is allocated");
        (slab.buffer.clone(), offset)
    }
}
