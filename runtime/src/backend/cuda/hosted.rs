//! A device whose streams and tensor memory are a framework's.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cudarc::driver::{CudaContext, sys};

use super::Cuda;
use crate::base::Result;
use crate::device::{Backend, Block, Pending, Plan, Region, Request, Transfer};

/// A framework that has a current CUDA stream and an allocator of its own, as PyTorch does. See
/// [`Device::from_cuda_host`](crate::Device::from_cuda_host).
///
/// # Safety
///
/// Each stream must belong to the device's context, and outlive the device. Each allocation must be
/// memory of that context that nothing else uses until its owner is dropped, and after that only in
/// order with the work that is then queued on its stream.
///
/// The device does not order its streams, so its callers must. Work on one stream must wait for any on
/// another that uses the same memory. What has been used on a second stream may be dropped only once the
/// stream that it was made on has been told to wait for that use.
pub unsafe trait CudaHost: Send + Sync + 'static {
    /// The stream for the calling thread's work. It must not change during a call of kernwise.
    fn stream(&self) -> sys::CUstream;

    /// The address of `bytes` for use on that stream, which is a multiple of 16, and their owner.
    fn allocate(&self, bytes: usize) -> Result<(u64, Box<dyn Send + Sync>)>;
}

/// Passes each call to a back end for the host's current stream. They share one address space.
pub struct HostedCuda {
    host: Box<dyn CudaHost>,
    first: PerStream,
}

/// A list that only grows, so that it can lend its items without a lock.
struct PerStream {
    cuda: Cuda,
    next: OnceLock<Box<PerStream>>,
}

impl PerStream {
    fn new(context: &Arc<CudaContext>, stream: sys::CUstream) -> Result<Self> {
        // SAFETY: the host vouches that the stream is of this context, and outlives the device.
        let stream = unsafe { context.wrap_borrowed_stream(stream) };
        Ok(Self { cuda: Cuda::on_stream(stream)?, next: OnceLock::new() })
    }
}

impl HostedCuda {
    pub fn new(context: &Arc<CudaContext>, host: Box<dyn CudaHost>) -> Result<Self> {
        Ok(Self { first: PerStream::new(context, host.stream())?, host })
    }

    pub fn current(&self) -> Result<&Cuda> {
        let (stream, mut item) = (self.host.stream(), &self.first);
        while item.cuda.stream().cu_stream() != stream {
            item = match item.next.get() {
                Some(next) => next,
                None => {
                    let new = PerStream::new(item.cuda.stream().context(), stream)?;
                    item.next.get_or_init(|| Box::new(new))
                }
            };
        }
        Ok(&item.cuda)
    }
}

impl Backend for HostedCuda {
    fn hardware(&self) -> String {
        self.first.cuda.hardware()
    }

    fn is_gpu(&self) -> bool {
        true
    }

    fn allocate(&self, request: Request) -> Result<Block> {
        let cuda = self.current()?;
        // Values take a few bytes, for which a call into the host would cost more than it saves.
        if request.holds_values {
            return cuda.allocate(request);
        }
        let (address, _owner) = self.host.allocate(request.bytes)?;
        // SAFETY: the host vouches for the memory.
        unsafe { cuda.stream.initialize(address, request.bytes, request.contents) }?;
        Ok(Block { address, _owner })
    }

    fn write(&self, to: Region, bytes: &[u8]) -> Result<()> {
        self.current()?.write(to, bytes)
    }

    fn read(&self, from: Region, bytes: &mut [u8]) -> Result<()> {
        self.current()?.read(from, bytes)
    }

    fn start_read(&self, from: Region) -> Result<Arc<dyn Transfer>> {
        self.current()?.start_read(from)
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Pending<Duration>> {
        self.current()?.time(work)
    }

    fn run(&self, plan: &Plan) -> Result<()> {
        self.current()?.run(plan)
    }

    fn resident_groups(&self, plan: &Plan) -> Result<usize> {
        self.current()?.resident_groups(plan)
    }

    fn synchronize(&self) -> Result<()> {
        self.current()?.synchronize()
    }
}
