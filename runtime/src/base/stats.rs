//! Counts of the work that a device has been given.

use std::sync::atomic::{AtomicU64, Ordering};

/// What a [`Device`](crate::Device) has done since it was opened, on all threads. Take the
/// difference of two to see what a piece of code costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Kernels compiled for a GPU.
    pub compilations: u64,
    /// Launches on CUDA and the CPU, and dispatches on wgpu.
    pub launches: u64,
    /// Submissions to wgpu's queue.
    pub submits: u64,
    /// Copies to the host, each of which waits for the device.
    pub reads: u64,
    /// Blocks of memory allocated.
    pub allocations: u64,
    /// The bytes in those blocks, whether or not they have been freed since.
    pub allocated_bytes: u64,
}

#[derive(Default)]
pub(crate) struct Counters {
    pub compilations: Counter,
    pub launches: Counter,
    pub submits: Counter,
    pub reads: Counter,
    pub allocations: Counter,
    pub allocated_bytes: Counter,
}

impl Counters {
    pub fn snapshot(&self) -> Stats {
        Stats {
            compilations: self.compilations.get(),
            launches: self.launches.get(),
            submits: self.submits.get(),
            reads: self.reads.get(),
            allocations: self.allocations.get(),
            allocated_bytes: self.allocated_bytes.get(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub fn increment(&self) {
        self.add(1);
    }

    pub fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Ordering::Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}
