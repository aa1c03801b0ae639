//! PyTorch's devices, streams and allocator.

#![allow(unsafe_code, reason = "it hands PyTorch's streams and memory to the driver")]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::{fmt, ptr};

use kernwise::cudarc::driver::{CudaContext, DriverError, result, sys};
use kernwise::{CudaHost, Device, Error, ErrorKind};
use pyo3::prelude::*;

use crate::dlpack::Api;
use crate::error::raised;

thread_local! {
    /// PyTorch's current stream, as of the latest [`Place::new`] on this thread.
    static STREAM: Cell<sys::CUstream> = const { Cell::new(ptr::null_mut()) };
}

/// The CPU, or one of PyTorch's GPUs. It is shown as PyTorch names it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Location {
    #[allow(missing_docs)]
    Cpu,
    #[allow(missing_docs)]
    Cuda(i32),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => write!(f, "cpu"),
            Self::Cuda(gpu) => write!(f, "cuda:{gpu}"),
        }
    }
}

/// A location, for the length of one call from Python.
pub struct Place {
    /// kernwise's device for it, which queues its work on PyTorch's current stream.
    pub device: Device,
    #[allow(missing_docs)]
    pub location: Location,
    /// kernwise makes its GPU the thread's current one, which PyTorch would see as a `set_device`.
    earlier_context: Option<sys::CUcontext>,
}

impl Place {
    /// Notes the current stream, and opens the device on first use.
    pub fn new(py: Python, location: Location) -> PyResult<Self> {
        let Location::Cuda(gpu) = location else {
            return Ok(Self {
                device: Device::open("cpu").map_err(raised)?,
                location,
                earlier_context: None,
            });
        };
        let api = *Api::get(py)?;
        STREAM.set(api.current_stream(py, gpu)?.cast());
        let earlier_context = result::ctx::get_current().map_err(failure).map_err(raised)?;
        Ok(Self { device: open(Torch { api, gpu }).map_err(raised)?, location, earlier_context })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Some(context) = self.earlier_context {
            // SAFETY: it was current on this thread a moment ago, and PyTorch never destroys a context.
            let _ = unsafe { result::ctx::set_current(context) };
        }
    }
}

fn failure(error: DriverError) -> Error {
    Error::new(ErrorKind::Driver, format!("the CUDA driver failed with {:?}", error.0))
}

/// The device of each GPU is kept for the rest of the process, with the kernels that it has loaded.
fn open(torch: Torch) -> kernwise::Result<Device> {
    static OPENED: Mutex<BTreeMap<i32, Device>> = Mutex::new(BTreeMap::new());

    let (gpu, mut opened) = (torch.gpu, OPENED.lock().unwrap_or_else(PoisonError::into_inner));
    if let Some(device) = opened.get(&gpu) {
        return Ok(device.clone());
    }
    let device = Device::from_cuda_host(&CudaContext::new(gpu as usize).map_err(failure)?, torch)?;
    Ok(opened.entry(gpu).or_insert(device).clone())
}

struct Torch {
    api: Api,
    gpu: i32,
}

// SAFETY: PyTorch's streams are of the GPU's primary context, as kernwise's device is, and it never
// destroys them. Its allocator aligns to 512 bytes, and reuses a block in the order of the stream that was
// current at the allocation. Its users order their streams, as they must for its own operations.
unsafe impl CudaHost for Torch {
    fn stream(&self) -> sys::CUstream {
        STREAM.get()
    }

    fn allocate(&self, bytes: usize) -> kernwise::Result<(u64, Box<dyn Send + Sync>)> {
        let (address, owner) = self.api.allocate(self.gpu, bytes)?;
        Ok((address, Box::new(owner)))
    }
}
