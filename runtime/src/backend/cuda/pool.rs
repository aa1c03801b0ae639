//! Memory pools that keep what is freed.
//!
//! By default a pool returns its free memory to the system at each wait, and mapping it again takes
//! far longer than most kernels do. The driver still takes it back if the process needs it elsewhere.

use cudarc::driver::{CudaContext, DriverError, result, sys};

/// The pool of a device's own buffers, which leaves the settings of the process's default pool alone.
pub struct Pool(sys::CUmemoryPool);

// SAFETY: the driver's pool functions may be called from any thread.
unsafe impl Send for Pool {}
// SAFETY: as above.
unsafe impl Sync for Pool {}

impl Pool {
    /// `None` if the GPU has no pools. The context must be current.
    pub fn new(context: &CudaContext) -> Result<Option<Self>, DriverError> {
        if !context.has_async_alloc() {
            return Ok(None);
        }
        let location =
            [sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as i32, context.cu_device()];
        let mut properties = std::mem::MaybeUninit::<sys::CUmemPoolProps>::zeroed();
        // SAFETY: zeros are the driver's defaults for every field. A location is its type and the GPU's
        // number in every toolkit, though their names for the second differ.
        let pool = unsafe {
            let properties = properties.as_mut_ptr();
            (*properties).allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            (&raw mut (*properties).location).cast::<[i32; 2]>().write(location);
            Self(result::mem_pool::create(properties)?)
        };
        // SAFETY: the pool was just made.
        unsafe { keep_freed_memory(pool.0) }?;
        Ok(Some(pool))
    }

    #[cfg(feature = "__testing")]
    pub fn handle(&self) -> sys::CUmemoryPool {
        self.0
    }

    /// # Safety
    ///
    /// The stream is alive and on this pool's GPU, and the memory is written before it is read.
    pub unsafe fn allocate(&self, bytes: usize, stream: sys::CUstream) -> Result<u64, DriverError> {
        // SAFETY: the pool is alive, and the caller vouches for the rest.
        unsafe { result::mem_pool::alloc_async(self.0, bytes, stream) }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: this is its only owner. The driver keeps it until the frees that are queued have run.
        let _ = unsafe { result::mem_pool::destroy(self.0) };
    }
}

/// Has the pool from which other libraries allocate on this GPU keep what they free.
pub fn keep_default_pool(context: &CudaContext) -> Result<(), DriverError> {
    if !context.has_async_alloc() {
        return Ok(());
    }
    context.bind_to_thread()?;
    // SAFETY: the context keeps its GPU open, and a GPU's current pool is alive.
    unsafe { keep_freed_memory(result::device::get_mem_pool(context.cu_device())?) }
}

/// # Safety
///
/// The pool is alive.
unsafe fn keep_freed_memory(pool: sys::CUmemoryPool) -> Result<(), DriverError> {
    let (threshold, mut bytes) =
        (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
    // SAFETY: that attribute is a 64-bit integer, which the driver copies.
    unsafe { result::mem_pool::set_attribute(pool, threshold, (&raw mut bytes).cast()) }
}
