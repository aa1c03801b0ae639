//! The one stream that orders all of a device's work, its allocations and frees included.

use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use cudarc::driver::{CudaFunction, CudaStream, DriverError, result, sys};
use cudarc::nvrtc::Ptx;

use crate::backend::{Block, Contents, lock};
use crate::{Error, ErrorKind, Result};

pub fn failure(error: DriverError) -> Error {
    let kind = match error.0 {
        sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        _ => ErrorKind::Driver,
    };
    Error::new(kind, format!("the CUDA driver failed with {:?}", error.0))
}

#[derive(Clone)]
pub struct Stream(Arc<Shared>);

struct Shared {
    stream: Arc<CudaStream>,
    /// CUDA's per-thread handle is another stream on each thread. For it, this is the last to call.
    last_thread: Option<Mutex<Option<ThreadId>>>,
}

/// Freed, in the stream's order, when it is dropped. A `CudaSlice` would also make two events.
struct Memory(u64, Stream);

impl Drop for Memory {
    fn drop(&mut self) {
        let Self(address, stream) = self;
        // SAFETY: this is the memory's only owner, and all work on it is ahead on the stream.
        // Nothing can be done about a failure.
        let _ = stream.call(|raw| unsafe {
            if stream.native().context().has_async_alloc() {
                result::free_async(*address, raw)
            } else {
                result::stream::synchronize(raw).and_then(|()| result::free_sync(*address))
            }
        });
    }
}

impl Stream {
    pub fn new(stream: Arc<CudaStream>) -> Self {
        let is_per_thread = stream.cu_stream() == stream.context().per_thread_stream().cu_stream();
        Self(Arc::new(Shared { stream, last_thread: is_per_thread.then(Mutex::default) }))
    }

    pub fn native(&self) -> &Arc<CudaStream> {
        &self.0.stream
    }

    /// Calls the driver with the context current, after all earlier calls in the stream's order.
    pub fn call<T>(&self, call: impl FnOnce(sys::CUstream) -> Result<T, DriverError>) -> Result<T> {
        let context = self.native().context();
        context.bind_to_thread().map_err(failure)?;
        let mut last_thread = self.0.last_thread.as_ref().map(lock);
        if let Some(last) = &mut last_thread {
            let this = thread::current().id();
            if last.replace(this).is_some_and(|last| last != this) {
                context.synchronize().map_err(failure)?;
            }
        }
        call(self.native().cu_stream()).map_err(failure)
    }

    pub fn allocate(&self, bytes: usize, contents: Contents) -> Result<Block> {
        // SAFETY: the stream is alive, and the memory is cleared or written before it is read.
        let address = self.call(|raw| unsafe {
            if self.native().context().has_async_alloc() {
                result::malloc_async(raw, bytes)
            } else {
                result::malloc_sync(bytes)
            }
        });
        let address = address.map_err(|error| match error.kind() {
            ErrorKind::OutOfMemory => Error::out_of_memory(bytes, "the GPU"),
            _ => error,
        })?;
        let memory = Memory(address, self.clone());
        if contents == Contents::Zeros {
            // SAFETY: these are the bytes that were just allocated.
            self.call(|raw| unsafe { result::memset_d8_async(address, 0, bytes, raw) })?;
        }
        Ok(Block { address, _owner: Box::new(memory) })
    }

    /// # Safety
    ///
    /// `address` is the start of `bytes.len()` live bytes on this device.
    pub unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        // A caller's slice could be page-locked, and would then be read after the call returns.
        // The driver stages ordinary memory at once, so a copy of a small one need not be awaited.
        const SMALL: usize = 1 << 20;
        let copy = (bytes.len() <= SMALL).then(|| bytes.to_vec());
        let source = copy.as_deref().unwrap_or(bytes);
        // SAFETY: the caller vouches for the destination, and the source lives until it is read.
        self.call(|raw| unsafe { result::memcpy_htod_async(address, source, raw) })?;
        if copy.is_some() { Ok(()) } else { self.synchronize() }
    }

    pub fn load(&self, code: Ptx, name: &str) -> Result<CudaFunction> {
        let module = self.native().context().load_module(code);
        module.and_then(|module| module.load_function(name)).map_err(failure)
    }

    /// # Safety
    ///
    /// `function` takes one parameter, laid out as `parameter`, and touches only live memory that
    /// nothing else is writing.
    pub unsafe fn launch(
        &self,
        function: &CudaFunction,
        (blocks, threads): (u32, u32),
        parameter: &mut [u64],
    ) -> Result<()> {
        let parameters = &mut [parameter.as_mut_ptr().cast()];
        let (grid, block) = ((blocks, 1, 1), (threads, 1, 1));
        // SAFETY: the caller vouches for the kernel; the driver copies the parameter at once.
        self.call(|raw| unsafe {
            result::launch_kernel(function.cu_function(), grid, block, 0, raw, parameters)
        })
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        self.call(|raw| unsafe { result::stream::synchronize(raw) })
    }
}
