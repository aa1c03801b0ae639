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
}

#[derive(Default)]
pub(crate) struct Counters {
    pub compilations: Counter,
    pub launches: Counter,
    pub submits: Counter,
    pub reads: Counter,
    pub allocations: Counter,
}

impl Counters {
    pub fn snapshot(&self) -> Stats {
        Stats {
            compilations: self.compilations.get(),
            launches: self.launches.get(),
            submits: self.submits.get(),
            reads: self.reads.get(),
            allocations: self.allocations.get(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub fn increment(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}
