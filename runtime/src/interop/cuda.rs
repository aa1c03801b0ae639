//! Sharing streams and memory with a caller's own CUDA code.

#![allow(unsafe_code, reason = "the caller vouches for a raw address")]

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream, DevicePtr, DevicePtrMut, SyncOnDrop};

use crate::backend;
use crate::backend::cuda::{Cuda, CudaHost, HostedCuda};
use crate::base::{Error, Result, Storage};
use crate::device::{Device, ExternalMemory};
use crate::tensor::{Borrowed, BorrowedMut, Buffer};

/// Two `CudaContext` values for one GPU compare equal, but track their events apart.
fn is_same(one: &CudaStream, other: &CudaStream) -> bool {
    one.cu_stream() == other.cu_stream() && Arc::ptr_eq(one.context(), other.context())
}

impl Device {
    /// A device that queues all its work on the caller's stream, in order with the caller's own.
    ///
    /// While one is in use, the same stream gives the same device. It makes no stream, and changes
    /// no setting of the context. On CUDA's per-thread stream, it launches on that of the calling
    /// thread, after the work that it gave to the others.
    ///
    /// ```no_run
    #[doc = include_str!("../../examples/with_cuda.rs")]
    /// ```
    pub fn from_cuda(stream: &Arc<CudaStream>) -> Result<Self> {
        backend::adopt(
            &format!("cuda:{}", stream.context().ordinal()),
            |cuda: &Cuda| is_same(cuda.stream(), stream),
            || Cuda::on_stream(stream.clone()),
        )
    }

    /// A new device that queues each call on the current stream of `host`, and has it allocate every
    /// [`Buffer`] and scratch tensor. Its buffers, and so an optimizer's state, serve on all those streams.
    ///
    /// Only [`Scalar`](crate::Scalar)s, [`PerTensor`](crate::PerTensor)s and the tables of launches
    /// come from a pool of kernwise's. Kernels are loaded once for each stream.
    pub fn from_cuda_host(context: &Arc<CudaContext>, host: impl CudaHost) -> Result<Self> {
        backend::adopt(
            &format!("cuda:{}", context.ordinal()),
            |_| false,
            || HostedCuda::new(context, Box::new(host)),
        )
    }

    /// The stream that a CUDA device queues its work on. With a [`CudaHost`] that is its current one.
    pub fn cuda_stream(&self) -> Result<&Arc<CudaStream>> {
        if let Some(hosted) = self.backend_as::<HostedCuda>() {
            return Ok(hosted.current()?.stream());
        }
        let cuda = self.backend_as::<Cuda>().ok_or_else(|| {
            Error::invalid(format!("{} is not a CUDA device; use `Device::from_cuda`", self.name()))
        })?;
        Ok(cuda.stream())
    }

    /// Borrows a `CudaSlice` or a view of one. cudarc counts it as read until this is dropped.
    ///
    /// # Errors
    ///
    /// If the slice belongs to another stream than this device does.
    pub fn borrow_cuda<'a, S: Storage>(
        &'a self,
        slice: &'a impl DevicePtr<S>,
    ) -> Result<Borrowed<'a, S::Computed>> {
        let pointer = slice.device_ptr(self.stream_of(slice.stream())?);
        Ok(Borrowed::new(self.external::<S>(pointer, slice.len())))
    }

    /// Like [`borrow_cuda`](Self::borrow_cuda), for writing.
    pub fn borrow_cuda_mut<'a, S: Storage>(
        &'a self,
        slice: &'a mut impl DevicePtrMut<S>,
    ) -> Result<BorrowedMut<'a, S::Computed>> {
        let (stream, len) = (self.stream_of(slice.stream())?, slice.len());
        Ok(BorrowedMut::new(self.external::<S>(slice.device_ptr_mut(stream), len)))
    }

    /// Like [`borrow_ptr`](Self::borrow_ptr), but only for a CUDA device.
    ///
    /// # Errors
    ///
    /// If this is not a CUDA device, or the address is null or not aligned for an `S`.
    ///
    /// # Safety
    ///
    /// The memory must be allocated in this device's context, until all launches that are given it
    /// have run. Other streams must not use it during one that writes it, nor write it during any.
    pub unsafe fn borrow_cuda_ptr<S: Storage>(
        &self,
        address: u64,
        len: usize,
    ) -> Result<BorrowedMut<'static, S::Computed>> {
        self.cuda_stream()?;
        // SAFETY: the caller vouches for the same.
        unsafe { self.borrow_ptr::<S>(address, len) }
    }

    fn stream_of(&self, theirs: &CudaStream) -> Result<&CudaStream> {
        match self.cuda_stream()? {
            ours if is_same(ours, theirs) => Ok(ours),
            _ => Err(Error::invalid(format!(
                "the slice is on another stream than {}; use `Device::from_cuda(slice.stream())`",
                self.name()
            ))),
        }
    }

    fn external<'a, S: Storage>(
        &self,
        (address, guard): (u64, SyncOnDrop<'a>),
        len: usize,
    ) -> ExternalMemory<'a> {
        let (device, format) = (self.clone(), S::FORMAT);
        ExternalMemory { device, address, format, len, borrow: None, _guard: Box::new(guard) }
    }
}

impl<S: Storage> Buffer<S> {
    /// The device address of the first element, for your own work on the
    /// [device's stream](Device::cuda_stream). It is valid until the buffer is dropped.
    pub fn cuda_ptr(&self) -> Result<u64> {
        self.device().cuda_stream().map(|_| self.memory.region().address())
    }
}
