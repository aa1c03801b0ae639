//! An address space over a few large buffers, so that one dispatch can reach many tensors.
//!
//! Each buffer is a *slab*. An address has the slab's number in its high bits and an offset in its
//! low ones. The space is also cut into *windows*, each small enough to bind. A slab is one window,
//! unless it holds a single larger tensor.
//! A caller's buffer is a slab too, while any of it is borrowed.
//! `Scalar`s and `PerTensor`s have slabs of their own, so that together they take one binding.

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;
use wgpu::BufferUsages;

use super::driver::Driver;
use super::free_list::FreeList;
use crate::base::{Error, Result};
use crate::device::Request;

const OFFSET_BITS: u32 = 40;
/// The strictest alignment that an adapter asks of a binding.
pub const ALIGNMENT: u64 = 256;
const SMALLEST_SLAB: u64 = 4 << 20;
const LARGEST_WINDOW: u64 = 1 << 30;
const MOST_BIND_GROUPS: usize = 16_384;

#[derive(Default)]
pub struct Heap {
    window_bytes: u64,
    /// Each buffer, with its number of users: our pool, or each borrowed range.
    slabs: Vec<Option<(wgpu::Buffer, usize)>>,
    numbers: FxHashMap<wgpu::Buffer, usize>,
    vacant: Vec<usize>,
    /// For tensors, and for `Scalar`s and `PerTensor`s.
    pools: [Pool; 2],
    /// Commands in callers' encoders, each alive until it has run or been dropped.
    recordings: Vec<Weak<()>>,
    /// Freed ranges, each with the recordings that may still use it.
    held_back: Vec<(Range<u64>, Vec<Weak<()>>)>,
    /// By their windows' addresses.
    bind_groups: FxHashMap<Vec<u64>, wgpu::BindGroup>,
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
    pub fn new(window_bytes: u64) -> Self {
        Self { window_bytes, ..Self::default() }
    }

    pub fn has_released_much(&mut self) -> bool {
        let is_much = self.released >= LARGEST_WINDOW;
        if is_much {
            self.released = 0;
        }
        is_much
    }

    pub fn allocate(&mut self, driver: &Driver, request: Request) -> Result<Range<u64>> {
        let (bytes, pool) = (request.bytes as u64, usize::from(request.holds_values));
        let size = bytes.next_multiple_of(ALIGNMENT);
        // Half of a slab's address range stays unused, so that the free list never joins two.
        let limit = driver.limits.max_buffer_size.min(1 << (OFFSET_BITS - 1));
        if size > limit {
            return Err(Error::unsupported(format!(
                "a tensor of {bytes} bytes is above this adapter's `max_buffer_size` of \
                     {limit}; split it into a list"
            )));
        }
        let has_run = |(_, recordings): &mut (_, Vec<Weak<()>>)| {
            recordings.iter().all(|it| it.strong_count() == 0)
        };
        for (range, _) in Vec::from_iter(self.held_back.extract_if(.., has_run)) {
            self.reuse(range);
        }
        loop {
            match self.pools[pool].free_list.take(size) {
                Some(range) => return Ok(range),
                None => self.grow(driver, size, pool)?,
            }
        }
    }

    /// Adds a slab with room for `size`. Slabs grow with the heap, so that there are few.
    fn grow(&mut self, driver: &Driver, size: u64, pool: usize) -> Result<()> {
        let held: u64 = self.pools[pool].slabs.iter().map(size_of_range).sum();
        let roomy = (held / 2).next_multiple_of(ALIGNMENT).max(SMALLEST_SLAB);
        let roomy = roomy.min(self.window_bytes).max(size);
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffer = driver.buffer(roomy, usage).or_else(|_| driver.buffer(size, usage))?;
        let (start, pool) = (self.register(&buffer), &mut self.pools[pool]);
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
            // They would keep the buffer alive, and its addresses may come to mean another.
            self.bind_groups.clear();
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
        let keeps_this = size_of_range(&gap) <= self.window_bytes;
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

    /// Binds the windows that start at these addresses.
    pub fn bind_group(&mut self, driver: &Driver, windows: &[u64]) -> Result<wgpu::BindGroup> {
        if let Some(group) = self.bind_groups.get(windows) {
            return Ok(group.clone());
        }
        let places: Vec<_> = windows.iter().map(|&window| self.locate(window)).collect();
        let ranges = places.iter().map(|(buffer, offset)| {
            let size = self.window_bytes.min((buffer.size() - offset) / 4 * 4);
            wgpu::BufferBinding { buffer, offset: *offset, size: NonZeroU64::new(size) }
        });
        let group = driver.bind_group(&driver.layout(windows.len(), false)?, ranges)?;
        if self.bind_groups.len() > MOST_BIND_GROUPS {
            self.bind_groups.clear();
        }
        self.bind_groups.insert(windows.to_vec(), group.clone());
        Ok(group)
    }
}
