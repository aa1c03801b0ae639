//! What the process holds and wakes. It watches the whole process, so it is one test.

#![allow(unsafe_code, reason = "it counts allocations")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use kernwise::{Device, Result};
use kernwise_kernels::optim::{AdamW, Lamb, Optimizer, Param, Rule};
use kernwise_kernels::scale;

static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HELD.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// On the CPU a device's memory is the process's, so one count covers all that a step holds.
fn assert_lean(rule: impl Rule) -> Result<()> {
    let (device, len) = (Device::open("cpu")?, 3 << 20);
    let (mut w, g) = (device.zeros::<f32>(len)?, device.zeros::<f32>(len)?);
    let before = HELD.load(Relaxed);
    PEAK.store(before, Relaxed);
    Optimizer::new(rule).clip_norm(1.0).step([Param::new("w", &mut w, &g)])?;
    let beyond_state = PEAK.load(Relaxed) - before - 2 * 4 * len;
    assert!(beyond_state < 4 * len / 200 + (4 << 20), "{beyond_state} bytes");
    Ok(())
}

#[test]
fn tiny_launches_wake_no_thread_and_steps_hold_no_copy() -> Result<()> {
    scale(&mut [1.0_f32; 1000], 2.0)?;
    let pool = rayon::ThreadPoolBuilder::new().build_global();
    assert!(pool.is_ok(), "the launch has started the pool");

    assert_lean(AdamW::default())?;
    assert_lean(Lamb::default())
}
