//! What changes while the caller captures our stream in a CUDA graph.
//!
//! A graph replays addresses. So memory is allocated at once, outside the graph, and all that a
//! captured launch uses is kept until the graph and its instances have been destroyed.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr;
use std::sync::{Arc, Weak};

use cudarc::driver::{DriverError, result, sys};

use super::stream::{Memory, Stream};
use crate::base::{Error, Result};

/// A capture that is under way.
pub struct Capture<'a> {
    pub(super) stream: &'a Stream,
}

/// The addresses that a captured launch uses. The graph holds the only strong count of `token`.
pub struct GraphMemory {
    token: Weak<()>,
    /// Sorted.
    addresses: Vec<u64>,
    /// The blocks at those addresses that have been dropped, to be freed after the graph is.
    pub deferred_frees: Vec<Memory>,
}

impl GraphMemory {
    /// Holds `memory` for no graph, so that it is freed at the next chance after the capture.
    pub fn expired(memory: Memory) -> Self {
        Self { token: Weak::new(), addresses: Vec::new(), deferred_frees: vec![memory] }
    }

    pub fn is_alive(&self) -> bool {
        self.token.strong_count() > 0
    }

    pub fn covers(&self, block: &Range<u64>) -> bool {
        let first = self.addresses.partition_point(|&address| address < block.start);
        self.is_alive() && self.addresses.get(first).is_some_and(|it| block.contains(it))
    }
}

pub fn refusal(what: &str) -> Error {
    Error::invalid(format!(
        "cannot {what} while the stream is being captured, since each replay would repeat it; run \
         the same work once before the capture"
    ))
}

/// Runs calls that a capture on this thread would otherwise forbid.
pub fn relaxed<T>(calls: impl FnOnce() -> Result<T, DriverError>) -> Result<T, DriverError> {
    let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: it swaps this thread's mode with `mode`.
    let mut swap = || unsafe { sys::cuThreadExchangeStreamCaptureMode(&raw mut mode) }.result();
    swap()?;
    let outcome = calls();
    swap().and(outcome)
}

impl Capture<'_> {
    /// Memory that is not part of the graph.
    pub fn allocate(&self, bytes: usize) -> Result<Memory> {
        // SAFETY: the memory is written before it is read.
        let address = self.stream.call(|_| relaxed(|| unsafe { result::malloc_sync(bytes) }))?;
        Ok(Memory::outside_the_pool(address, bytes, self.stream))
    }

    /// The address of a copy of `bytes`, which is made now and lives as long as the graph.
    pub fn upload(&self, bytes: &[u8]) -> Result<u64> {
        let memory = self.allocate(bytes.len())?;
        let address = memory.address();
        self.retain(vec![address])?;
        // SAFETY: the memory is new and as long as `bytes`, and the stream is used only here.
        let copy = || unsafe {
            let side = result::stream::create(result::stream::StreamKind::NonBlocking)?;
            let copied = result::memcpy_htod_async(address, bytes, side);
            copied.and(result::stream::synchronize(side)).and(result::stream::destroy(side))
        };
        self.stream.call(|_| relaxed(copy))?;
        Ok(address)
    }

    /// Keeps the blocks that hold these addresses for as long as the graph, even if they are dropped.
    pub fn retain(&self, mut addresses: Vec<u64>) -> Result<()> {
        unsafe extern "C" fn release(token: *mut c_void) {
            // SAFETY: the driver calls this once, with the pointer from `into_raw` below.
            drop(unsafe { Arc::from_raw(token.cast::<()>()) });
        }

        let token = Arc::new(());
        addresses.sort_unstable();
        let retained =
            GraphMemory { token: Arc::downgrade(&token), addresses, deferred_frees: Vec::new() };
        self.stream.graph_memory().push(retained);
        let flags = sys::CUuserObject_flags::CU_USER_OBJECT_NO_DESTRUCTOR_SYNC as u32;
        let moves = sys::CUuserObjectRetain_flags::CU_GRAPH_USER_OBJECT_MOVE as u32;
        // SAFETY: the graph is that of the capture under way. It takes over the new object's one
        // reference, and `release` calls no CUDA function, as the driver demands.
        self.stream.call(|raw| unsafe {
            let (graph, mut object) = (graph_of(raw)?, ptr::null_mut());
            let token = Arc::into_raw(token).cast_mut().cast();
            sys::cuUserObjectCreate(&raw mut object, token, Some(release), 1, flags).result()?;
            sys::cuGraphRetainUserObject(graph, object, 1, moves).result()
        })
    }
}

/// # Safety
///
/// The stream is alive, and the context is current.
unsafe fn graph_of(stream: sys::CUstream) -> Result<sys::CUgraph, DriverError> {
    type GetCaptureInfo = unsafe extern "C" fn(
        sys::CUstream,
        *mut u32,
        *mut u64,
        *mut sys::CUgraph,
        *mut c_void,
        *mut usize,
    ) -> sys::CUresult;

    // cudarc binds a different version of this for each toolkit, but every driver has this one.
    let missing = DriverError(sys::CUresult::CUDA_ERROR_NOT_SUPPORTED);
    let address = super::libraries::driver_symbol("cuStreamGetCaptureInfo_v2").ok_or(missing)?;
    let (mut status, mut graph) = (0, ptr::null_mut());
    // SAFETY: that is its signature in `cuda.h`, and the outputs that are not wanted may be null.
    unsafe {
        let get = std::mem::transmute::<*const (), GetCaptureInfo>(address);
        get(
            stream,
            &raw mut status,
            ptr::null_mut(),
            &raw mut graph,
            ptr::null_mut(),
            ptr::null_mut(),
        )
    }
    .result()?;
    let invalidated = DriverError(sys::CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    let is_active = status == sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE as u32;
    if is_active { Ok(graph) } else { Err(invalidated) }
}
