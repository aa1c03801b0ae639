//! NVIDIA GPUs, through a driver and an NVRTC that are loaded at run time.

#![allow(unsafe_code)]

mod cache;
mod capture;
mod download;
mod hosted;
mod launcher;
mod libraries;
pub(super) mod nvrtc;
mod nvrtc_api;
mod pool;
pub(super) mod source;
mod stream;
mod uploads;
mod workspace;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use cudarc::driver::{CudaContext, CudaStream, result};

pub use self::hosted::{CudaHost, HostedCuda};
use self::launcher::Launcher;
use self::nvrtc::Nvrtc;
use self::stream::{Stream, failure};
use crate::base::{Error, Result, lock};
use crate::device::{Backend, Block, Pending, Plan, Region, Request, Transfer};

pub struct Cuda {
    hardware: String,
    // Declared first, so that its memory is freed while the stream is there.
    launcher: Mutex<Launcher>,
    stream: Stream,
}

impl Cuda {
    pub fn open(number: usize) -> Result<Self> {
        libraries::driver_version()?;
        let count = CudaContext::device_count().map_err(|error| {
            Error::unavailable(format!(
                "the CUDA driver found no usable GPU ({:?}); check `nvidia-smi` and \
                 `CUDA_VISIBLE_DEVICES`",
                error.0
            ))
        })?;
        if number >= count as usize {
            let message = format!("the CUDA driver counts {count} GPUs, numbered from 0");
            return Err(Error::unavailable(message));
        }
        let stream = CudaContext::new(number).and_then(|context| context.new_stream());
        Self::on_stream(stream.map_err(failure)?)
    }

    pub fn on_stream(stream: Arc<CudaStream>) -> Result<Self> {
        let (driver_version, context) = (libraries::driver_version()?, stream.context().clone());
        let (major, minor) = context.compute_capability().map_err(failure)?;
        let nvrtc = Nvrtc::find(driver_version, major * 10 + minor)?;
        let stream = Stream::new(stream)?;
        let launcher = Mutex::new(Launcher::new(stream.clone(), nvrtc)?);
        Ok(Self { hardware: context.name().map_err(failure)?, stream, launcher })
    }

    pub fn stream(&self) -> &Arc<CudaStream> {
        self.stream.native()
    }

    #[cfg(feature = "__testing")]
    pub fn pool(&self) -> Option<cudarc::driver::sys::CUmemoryPool> {
        self.stream.pool().map(pool::Pool::handle)
    }

    #[allow(dead_code, reason = "only an optional feature calls it")]
    pub fn keep_default_pool(stream: &CudaStream) -> Result<()> {
        pool::keep_default_pool(stream.context()).map_err(failure)
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        self.stream.reclaim();
    }
}

impl Backend for Cuda {
    fn hardware(&self) -> String {
        self.hardware.clone()
    }

    fn is_gpu(&self) -> bool {
        true
    }

    fn allocate(&self, request: Request) -> Result<Block> {
        self.stream.allocate(request.bytes, request.contents)
    }

    fn write(&self, to: Region, bytes: &[u8]) -> Result<()> {
        // SAFETY: `to` is live memory on this device, and as long as `bytes`.
        unsafe { self.stream.write(to.address(), bytes) }
    }

    fn read(&self, from: Region, bytes: &mut [u8]) -> Result<()> {
        self.stream.refuse_in_capture("read")?;
        // SAFETY: `from` is live memory on this device, and as long as `bytes`. Those stay
        // borrowed until the stream has been waited for.
        self.stream.call(|raw| unsafe { result::memcpy_dtoh_async(bytes, from.address(), raw) })?;
        self.synchronize()
    }

    fn start_read(&self, from: Region) -> Result<Arc<dyn Transfer>> {
        download::start_read(&self.stream, from)
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Pending<Duration>> {
        download::time(&self.stream, work)
    }

    fn run(&self, plan: &Plan) -> Result<()> {
        let launch = || lock(&self.launcher).run(plan);
        plan.summary.lock.map_or_else(launch, |locks| locks.on_stream(plan, &launch))
    }

    fn resident_groups(&self, plan: &Plan) -> Result<usize> {
        lock(&self.launcher).resident_groups(plan)
    }

    fn synchronize(&self) -> Result<()> {
        self.stream.synchronize()
    }
}
