//! An address space over a few large buffers, so that one dispatch can reach many tensors.
//!
//! An address is a slab's number above an offset in it. The space is also cut into *windows*,
//! each small enough to bind. A slab is one window, unless it holds a single larger tensor.
//! A caller's buffer is a slab too, while any of it is borrowed.
//! `Scalar`s and `PerTensor`s have slabs of their own, so that together they take one binding.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use wgpu::BufferUsages;

use super::driver::Driver;
use super::free_list::FreeList;
use crate::base::{Error, ErrorKind, Result};

const OFFSET_BITS: u32 = 40;
/// The strictest alignment that an adapter asks of a binding.
pub const ALIGNMENT: u64 = 256;
const SMALLEST_SLAB: u64 = 4 << 20;
const LARGEST_WINDOW: u64 = 1 << 30;

pub struct Heap {
    driver: Driver,
    /// Each buffer, with its number of users: our pool, or each borrowed range.
    slabs: Vec<Option<(wgpu::Buffer, usize)>>,
    numbers: HashMap<wgpu::Buffer, usize>,
    vacant: Vec<usize>,
    /// For tensors, and for values.
    pools: [Pool; 2],
    /// Commands in callers' encoders, each alive until it has run or been dropped.
    recordings: Vec<Weak<()>>,
    /// Freed ranges, each with the recordings that may still use it.
    held_back: Vec<(Range<u64>, Vec<Weak<()>>)>,
    /// Goes up when a slab is released, since its addresses may then come to mean another.
    generation: u64,
    /// The bytes released since [`Self::has_released_much`] last said so.
    released: u64,
}

/// The slabs that we allocated for one kind of memory.
#[derive(Default)]
struct Pool {
    slabs: Vec<Range<u64>>,
    free_list: FreeList,
}

fn size_of_range(range: &Range<u64>) -> u64 {
    range.end - range.start
}

/// The size of a window, which is a power of two.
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
        let (slabs, numbers, vacant, pools, recordings, held_back) = Default::default();
        Self {
            driver,
            slabs,
            numbers,
            vacant,
            pools,
            recordings,
            held_back,
            generation: 0,
            released: 0,
        }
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
        // Half of a slab's address range stays unused, so that the free list never joins two.
        let limit = self.driver.limits.max_buffer_size.min(1 << (OFFSET_BITS - 1));
        if size > limit {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!(
                    "a tensor of {bytes} bytes is above this adapter's `max_buffer_size` of \
                     {limit}; split it into a list"
                ),
            ));
        }
        let has_run = |(_, recordings): &mut (_, Vec<Weak<()>>)| {
            recordings.iter().all(|it| it.strong_count() == 0)
        };
        for (range, _) in Vec::from_iter(self.held_back.extract_if(.., has_run)) {
            self.reuse(range);
        }
        loop {
            match self.pools[usize::from(holds_values)].free_list.take(size) {
                Some(range) => return Ok(range),
                None => self.grow(size, holds_values)?,
            }
        }
    }

    /// Adds a slab with room for `size`. Slabs grow with the heap, so that there are few.
    fn grow(&mut self, size: u64, holds_values: bool) -> Result<()> {
        let held: u64 = self.pools[usize::from(holds_values)].slabs.iter().map(size_of_range).sum();
        let roomy = (held / 2).next_multiple_of(ALIGNMENT).max(SMALLEST_SLAB);
        let roomy = roomy.min(window_bytes(&self.driver.limits)).max(size);
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffer =
            self.driver.buffer(roomy, usage).or_else(|_| self.driver.buffer(size, usage))?;
        let (start, pool) = (self.register(&buffer), &mut self.pools[usize::from(holds_values)]);
        pool.slabs.push(pool.free_list.give(start..start + buffer.size()));
        Ok(())
    }

    /// The address of a buffer's start, which holds until the matching [`Self::unregister`].
    pub fn register(&mut self, buffer: &wgpu::Buffer) -> u64 {
        let number = *self.numbers.entry(buffer.clone()).or_insert_with(|| {
            self.vacant.pop().unwrap_or_else(|| {
                self.slabs.push(None);
                self.slabs.len() - 1
            })
        });
        self.slabs[number].get_or_insert_with(|| (buffer.clone(), 0)).1 += 1;
        (number as u64) << OFFSET_BITS
    }

    pub fn unregister(&mut self, address: u64) {
        let number = split(address).0;
        let is_last = |(_, users): &mut (_, usize)| {
            *users -= 1;
            *users == 0
        };
        if let Some((buffer, _)) = self.slabs[number].take_if(is_last) {
            self.numbers.remove(&buffer);
            self.vacant.push(number);
            self.generation += 1;
        }
    }

    /// Keeps whatever is freed from now on out of use, for as long as the result lives.
    pub fn begin_recording(&mut self) -> Arc<()> {
        let recording = Arc::new(());
        self.recordings.retain(|it| it.strong_count() > 0);
        self.recordings.push(Arc::downgrade(&recording));
        recording
    }

    /// Our own commands run in order, so those already recorded are safe from the range's next
    /// user. Those in a caller's encoder run whenever the caller likes.
    pub fn free(&mut self, range: Range<u64>) {
        self.recordings.retain(|it| it.strong_count() > 0);
        if self.recordings.is_empty() {
            self.reuse(range);
        } else {
            self.held_back.push((range, self.recordings.clone()));
        }
    }

    fn reuse(&mut self, range: Range<u64>) {
        let holds = |pool: &Pool| pool.slabs.iter().any(|slab| slab.contains(&range.start));
        let Pool { slabs, free_list } = &mut self.pools[usize::from(holds(&self.pools[1]))];
        let gap = free_list.give(range);
        if !slabs.contains(&gap) {
            return;
        }
        // One empty slab of each kind is kept, for a loop that makes and drops a temporary.
        let keeps_this = size_of_range(&gap) <= window_bytes(&self.driver.limits);
        let is_spare =
            |slab: &mut Range<u64>| free_list.contains(slab) && (*slab == gap) != keeps_this;
        let spares = Vec::from_iter(slabs.extract_if(.., is_spare));
        spares.iter().for_each(|slab| _ = free_list.remove(slab.start));
        for slab in spares {
            self.released += size_of_range(&slab);
            self.unregister(slab.start);
        }
    }

    /// The buffer that holds an address in use, and the offset there.
    pub fn locate(&self, address: u64) -> (wgpu::Buffer, u64) {
        let (number, offset) = split(address);
        let (buffer, _) = self.slabs[number].as_ref().expect("a slab lives while it is in use");
        (buffer.clone(), offset)
    }
}
