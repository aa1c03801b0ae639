//! The one stream that orders all of a device's work, its allocations and frees included.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaFunction, CudaStream, DevicePtr, DriverError, result, sys};
use cudarc::nvrtc::Ptx;

use crate::backend::{Block, Contents};
use crate::{Error, ErrorKind, Result};

pub fn failure(error: DriverError) -> Error {
    let kind = match error.0 {
        sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        _ => ErrorKind::Driver,
    };
    Error::new(kind, format!("the CUDA driver failed with {:?}", error.0))
}

#[derive(Clone)]
pub struct Stream(Arc<CudaStream>);

impl Stream {
    pub fn new(context: &Arc<CudaContext>) -> Result<Self> {
        // SAFETY: tracking orders work between the streams of this `CudaContext` value. The value
        // is ours, and has only the stream made here.
        unsafe { context.disable_event_tracking() };
        Ok(Self(context.new_stream().map_err(failure)?))
    }

    /// Makes the context current on this thread, and returns the driver's handle.
    pub fn bind(&self) -> Result<sys::CUstream> {
        self.0.context().bind_to_thread().map_err(failure)?;
        Ok(self.0.cu_stream())
    }

    pub fn allocate(&self, bytes: usize, contents: Contents) -> Result<Block> {
        let memory = match contents {
            Contents::Zeros => self.0.alloc_zeros::<u8>(bytes),
            // SAFETY: the caller writes all of it before anything reads it.
            Contents::Any => unsafe { self.0.alloc::<u8>(bytes) },
        };
        let memory = memory.map_err(|error| match failure(error) {
            error if error.kind() == ErrorKind::OutOfMemory => {
                Error::out_of_memory(bytes, "the GPU")
            }
            error => error,
        })?;
        let address = memory.device_ptr(&self.0).0;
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
        // SAFETY: the caller vouches for the destination, and the source lives until it is read.
        unsafe {
            result::memcpy_htod_async(address, copy.as_deref().unwrap_or(bytes), self.bind()?)
        }
        .map_err(failure)?;
        if copy.is_some() { Ok(()) } else { self.synchronize() }
    }

    pub fn load(&self, code: Ptx, name: &str) -> Result<CudaFunction> {
        self.0
            .context()
            .load_module(code)
            .and_then(|module| module.load_function(name))
            .map_err(failure)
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
        let (stream, parameters) = (self.bind()?, &mut [parameter.as_mut_ptr().cast()]);
        let (grid, block) = ((blocks, 1, 1), (threads, 1, 1));
        // SAFETY: the caller vouches for the kernel; the driver copies the parameter at once.
        unsafe {
            result::launch_kernel(function.cu_function(), grid, block, 0, stream, parameters)
        }
        .map_err(failure)?;
        Ok(())
    }

    pub fn synchronize(&self) -> Result<()> {
        self.0.synchronize().map_err(failure)
    }
}
