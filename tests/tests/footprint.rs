//! What the process holds and wakes. It watches the whole process, so it is one test.

#![allow(unsafe_code, reason = "it counts allocations")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use kernwise::cudarc::driver::sys;
use kernwise::cudarc::driver::sys::CUmemPool_attribute::{
    CU_MEMPOOL_ATTR_USED_MEM_CURRENT as USED, CU_MEMPOOL_ATTR_USED_MEM_HIGH as USED_AT_MOST,
};
use kernwise::{Device, Result};
use kernwise_kernels::optim::{
    Adagrad, Adam, AdamW, Lamb, Lars, Lion, Optimizer, Param, RmsProp, Rule, Sgd,
};
use kernwise_kernels::scale;
use kernwise_tests::{each_real_device, is_wgpu};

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

/// The most device memory that `work` holds at once, or a bound on it.
fn peak_during(device: &Device, work: impl FnOnce() -> Result<()>) -> Result<usize> {
    if is_wgpu(device) {
        let before = device.stats().allocated_bytes;
        return work().map(|()| (device.stats().allocated_bytes - before) as usize);
    }
    let Ok(stream) = device.cuda_stream() else {
        let before = HELD.load(Relaxed);
        PEAK.store(before, Relaxed);
        return work().map(|()| PEAK.load(Relaxed) - before);
    };
    device.synchronize()?;
    let (mut pool, [mut before, mut peak]) = (std::ptr::null_mut(), [0_u64; 2]);
    // SAFETY: the pool is the GPU's own, and both attributes are 64-bit counts.
    unsafe {
        sys::cuDeviceGetMemPool(&raw mut pool, stream.context().cu_device()).result().unwrap();
        sys::cuMemPoolSetAttribute(pool, USED_AT_MOST, (&raw mut peak).cast()).result().unwrap();
        sys::cuMemPoolGetAttribute(pool, USED, (&raw mut before).cast()).result().unwrap();
        work().and_then(|()| device.synchronize())?;
        sys::cuMemPoolGetAttribute(pool, USED_AT_MOST, (&raw mut peak).cast()).result().unwrap();
    }
    Ok((peak - before) as usize)
}

/// A copy of the weights, even at one byte each, would be above the bound.
fn assert_lean<R: Rule>(device: &Device, rule: R, moments: usize) -> Result<()> {
    let len = 5 << 20;
    let (mut w, g) = (device.zeros::<f32>(len)?, device.zeros::<f32>(len)?);
    let mut optimizer = Optimizer::new(rule).clip_norm(1.0);
    let peak = peak_during(device, || optimizer.step([Param::new("w", &mut w, &g)]).map(drop))?;
    let beyond_state = peak - moments * 4 * len;
    println!("{} holds {beyond_state} bytes beyond its state", R::NAME);
    assert!(beyond_state < 4 * len / 200 + (4 << 20));
    Ok(())
}

#[test]
fn tiny_launches_wake_no_thread_and_steps_hold_no_copy() -> Result<()> {
    scale(&mut [1.0_f32; 1000], 2.0)?;
    let pool = rayon::ThreadPoolBuilder::new().build_global();
    assert!(pool.is_ok(), "the launch has started the pool");

    each_real_device(|device| {
        assert_lean(device, Sgd::default(), 0)?;
        assert_lean(device, Adam::default(), 2)?;
        assert_lean(device, AdamW { amsgrad: true, ..AdamW::default() }, 3)?;
        assert_lean(device, Adagrad::default(), 1)?;
        assert_lean(device, RmsProp::default(), 1)?;
        assert_lean(device, Lion::default(), 1)?;
        assert_lean(device, Lamb::default(), 2)?;
        assert_lean(device, Lars::default(), 1)
    });
    Ok(())
}
