//! How much memory the process and its devices hold.

#![allow(unsafe_code, reason = "it counts allocations, and asks the CUDA driver")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use kernwise::__private::testing;
use kernwise::cudarc::driver::sys::{self, CUmemPool_attribute as Attribute};
use kernwise::{Device, Result};

use crate::is_wgpu;

/// A global allocator that counts.
#[derive(Default)]
pub struct Meter {
    held: AtomicUsize,
    peak: AtomicUsize,
}

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Meter {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.peak.fetch_max(self.held.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        self.held.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

impl Meter {
    /// One that has counted nothing.
    pub const fn new() -> Self {
        Self { held: AtomicUsize::new(0), peak: AtomicUsize::new(0) }
    }

    /// The bytes on Rust's heap.
    pub fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    /// The most that `work` adds to the heap at once.
    pub fn host_peak(&self, work: impl FnOnce() -> Result<()>) -> Result<usize> {
        let before = self.held();
        self.peak.store(before, Relaxed);
        work().map(|()| self.peak.load(Relaxed) - before)
    }

    /// The same for a device's memory. On wgpu it is a bound.
    pub fn device_peak(&self, device: &Device, work: impl FnOnce() -> Result<()>) -> Result<usize> {
        if is_wgpu(device) {
            let before = device.stats().allocated_bytes;
            return work().map(|()| (device.stats().allocated_bytes - before) as usize);
        }
        let Some(pool) = testing::cuda_pool(device) else { return self.host_peak(work) };
        device.synchronize()?;
        let (most, mut zero) = (Attribute::CU_MEMPOOL_ATTR_USED_MEM_HIGH, 0_u64);
        // SAFETY: the pool is the GPU's own, and the attribute is a 64-bit count.
        unsafe { sys::cuMemPoolSetAttribute(pool, most, (&raw mut zero).cast()) }.result().unwrap();
        let before = count(pool, Attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
        work().and_then(|()| device.synchronize())?;
        Ok(count(pool, most) - before)
    }
}

/// What a GPU's allocator has taken from the driver. It does not wait for the device.
pub fn reserved_on(device: &Device) -> usize {
    match testing::cuda_pool(device) {
        Some(pool) => count(pool, Attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT),
        None => testing::wgpu_reserved_bytes(device).unwrap_or(0) as usize,
    }
}

/// One of the sizes in Linux's `/proc/self/status`, such as `VmRSS`, which count drivers' memory too.
pub fn process_bytes(key: &str) -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find(|line| line.starts_with(key))?;
    Some(1024 * line.split_whitespace().nth(1)?.parse::<usize>().ok()?)
}

fn count(pool: sys::CUmemoryPool, attribute: Attribute) -> usize {
    let mut bytes = 0_u64;
    // SAFETY: the pool is a GPU's own, and those of its attributes that are asked for are 64-bit.
    unsafe { sys::cuMemPoolGetAttribute(pool, attribute, (&raw mut bytes).cast()) }
        .result()
        .unwrap();
    bytes as usize
}
