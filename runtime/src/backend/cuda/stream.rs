//! The one stream that orders all of a device's work, its allocations and frees included.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread::{self, ThreadId};

use cudarc::driver::{CudaFunction, CudaStream, DriverError, result, sys};
use cudarc::nvrtc::Ptx;

use super::capture::{Capture, GraphMemory, refusal, relaxed};
use super::pool::Pool;
use super::uploads::{MOST_PENDING_BYTES, Uploads};
use crate::base::{Error, ErrorKind, Result, lock};
use crate::device::{Block, Contents};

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
    /// CUDA's per-thread handle is another stream on each thread. This is the last thread to use it.
    last_thread: Option<Mutex<Option<ThreadId>>>,
    graph_memory: Mutex<Vec<GraphMemory>>,
    uploads: Mutex<Uploads>,
    pool: Option<Pool>,
}

/// Freed, in the stream's order, when it is dropped. A `CudaSlice` would also make two events.
pub struct Memory {
    range: Range<u64>,
    /// Whether it came from the stream's pool.
    is_pooled: bool,
    /// Weak, since the stream owns some memory itself. It outlives all the rest.
    stream: Weak<Shared>,
}

impl Memory {
    pub fn new(address: u64, bytes: usize, is_pooled: bool, stream: &Stream) -> Self {
        let range = address..address + bytes as u64;
        Self { range, is_pooled, stream: Arc::downgrade(&stream.0) }
    }

    pub fn address(&self) -> u64 {
        self.range.start
    }
}

// Nothing can be done about a failure here.
impl Drop for Memory {
    fn drop(&mut self) {
        let Some(stream) = self.stream.upgrade().map(Stream) else { return };
        let (address, is_pooled) = (self.address(), self.is_pooled);
        let is_capturing = stream.is_capturing() == Ok(true);
        let mut graph_memory = stream.graph_memory();
        let retained = graph_memory.iter().rposition(|retained| retained.covers(&self.range));
        if retained.is_some() || is_capturing {
            let (range, stream) = (self.range.clone(), std::mem::take(&mut self.stream));
            let memory = Self { range, is_pooled, stream };
            return match retained {
                Some(index) => graph_memory[index].deferred_frees.push(memory),
                // The free would be captured too, and repeated at each replay.
                None => graph_memory.push(GraphMemory::expired(memory)),
            };
        }
        drop(graph_memory);
        // SAFETY: this is the memory's only owner, and all work on it is ahead on the stream.
        let _ = stream.call(|raw| unsafe {
            if is_pooled {
                result::free_async(address, raw)
            } else {
                relaxed(|| {
                    result::stream::synchronize(raw).and_then(|()| result::free_sync(address))
                })
            }
        });
    }
}

impl Stream {
    pub fn new(stream: Arc<CudaStream>) -> Result<Self> {
        let is_per_thread = stream.cu_stream() == stream.context().per_thread_stream().cu_stream();
        stream.context().bind_to_thread().map_err(failure)?;
        Ok(Self(Arc::new(Shared {
            // The caller may be capturing another stream on this thread.
            pool: relaxed(|| Pool::new(stream.context())).map_err(failure)?,
            stream,
            last_thread: is_per_thread.then(Mutex::default),
            graph_memory: Mutex::default(),
            uploads: Mutex::default(),
        })))
    }

    pub fn native(&self) -> &Arc<CudaStream> {
        &self.0.stream
    }

    pub fn pool(&self) -> Option<&Pool> {
        self.0.pool.as_ref()
    }

    /// Calls the driver with the context current, after all earlier calls in the stream's order.
    pub fn call<T>(&self, call: impl FnOnce(sys::CUstream) -> Result<T, DriverError>) -> Result<T> {
        let context = self.native().context();
        context.bind_to_thread().map_err(failure)?;
        let mut last_thread = self.0.last_thread.as_ref().map(lock);
        if let Some(last) = &mut last_thread {
            let this = thread::current().id();
            if **last != Some(this) && !self.is_capturing()? && last.replace(this).is_some() {
                // The legacy stream comes after all earlier work on every thread's stream.
                let earlier = context.default_stream().record_event(None).map_err(failure)?;
                self.native().wait(&earlier).map_err(failure)?;
            }
        }
        call(self.native().cu_stream()).map_err(failure)
    }

    /// The most threads that the GPU runs at once.
    pub fn resident_threads(&self) -> Result<usize> {
        use sys::CUdevice_attribute::{
            CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR as THREADS,
            CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT as PROCESSORS,
        };

        let get = |attribute| self.native().context().attribute(attribute).map_err(failure);
        Ok(get(THREADS)? as usize * get(PROCESSORS)? as usize)
    }

    /// The most blocks of one function that it runs at once, which its registers may limit.
    pub fn resident_blocks(&self, function: &CudaFunction, threads: usize) -> Result<usize> {
        use sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT as PROCESSORS;

        let each = self.call(|_| {
            function.occupancy_max_active_blocks_per_multiprocessor(threads as u32, 0, None)
        })?;
        Ok(each as usize * self.native().context().attribute(PROCESSORS).map_err(failure)? as usize)
    }

    /// The capture that the caller has begun on this stream, if any.
    pub fn capture(&self) -> Result<Option<Capture<'_>>> {
        Ok(self.is_capturing()?.then_some(Capture { stream: self }))
    }

    fn is_capturing(&self) -> Result<bool> {
        let status = self.native().capture_status().map_err(failure)?;
        Ok(status != sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    /// Frees the memory of graphs that have been destroyed.
    pub fn reclaim(&self) {
        let unused =
            Vec::from_iter(self.graph_memory().extract_if(.., |retained| !retained.is_alive()));
        drop(unused);
    }

    pub fn refuse_in_capture(&self, what: &str) -> Result<()> {
        self.capture()?.map_or(Ok(()), |_| Err(refusal(what)))
    }

    pub fn graph_memory(&self) -> MutexGuard<'_, Vec<GraphMemory>> {
        lock(&self.0.graph_memory)
    }

    pub fn allocate(&self, bytes: usize, contents: Contents) -> Result<Block> {
        let memory = match self.capture()? {
            Some(capture) => capture.allocate(bytes)?,
            None => self.allocate_in_order(bytes)?,
        };
        // SAFETY: these are the bytes that were just allocated.
        unsafe { self.initialize(memory.address(), bytes, contents) }?;
        Ok(Block { address: memory.address(), _owner: Box::new(memory) })
    }

    fn allocate_in_order(&self, bytes: usize) -> Result<Memory> {
        self.reclaim();
        // SAFETY: the stream is alive, and the memory is cleared or written before it is read.
        let address = self.call(|raw| unsafe {
            match self.pool() {
                Some(pool) => pool.allocate(bytes, raw),
                None => result::malloc_sync(bytes),
            }
        });
        let address = address.map_err(|error| match error.kind() {
            ErrorKind::OutOfMemory => Error::out_of_memory(bytes, "the GPU"),
            _ => error,
        })?;
        Ok(Memory::new(address, bytes, self.pool().is_some(), self))
    }

    /// # Safety
    ///
    /// `address` is the start of `bytes` newly allocated bytes on this device.
    pub unsafe fn initialize(&self, address: u64, bytes: usize, contents: Contents) -> Result<()> {
        if contents == Contents::Any {
            return Ok(());
        }
        self.refuse_in_capture("make a buffer of zeros")?;
        // SAFETY: the caller vouches for the memory.
        self.call(|raw| unsafe { result::memset_d8_async(address, 0, bytes, raw) })
    }

    /// # Safety
    ///
    /// `address` is the start of `bytes.len()` live bytes on this device.
    pub unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        // A small source is copied and kept, so that the host need not wait for the stream.
        const SMALL: usize = 1 << 20;
        self.refuse_in_capture("upload")?;
        // SAFETY: the caller vouches for the destination. Both uses below keep the source alive until
        // the stream has passed the copy.
        let upload =
            |source: &[u8], raw| unsafe { result::memcpy_htod_async(address, source, raw) };
        if bytes.len() > SMALL {
            return self.call(|raw| upload(bytes, raw)).and_then(|()| self.synchronize());
        }
        let (source, mut uploads) = (bytes.to_vec(), lock(&self.0.uploads));
        self.call(|raw| {
            uploads.shrink_to(MOST_PENDING_BYTES)?;
            let copied = self.native().context().new_event(None)?;
            upload(&source, raw)?;
            match copied.record(self.native()) {
                Ok(()) => uploads.keep_until(copied, source),
                Err(_) => self.native().synchronize()?,
            }
            Ok(())
        })
    }

    pub fn load(&self, code: Vec<u8>, name: &str) -> Result<CudaFunction> {
        let module = self.native().context().load_module(Ptx::from_binary(code));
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
        self.refuse_in_capture("wait")?;
        self.reclaim();
        // SAFETY: the stream is alive.
        self.call(|raw| unsafe { result::stream::synchronize(raw) })
    }
}
