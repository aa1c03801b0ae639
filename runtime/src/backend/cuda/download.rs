//! Reads and timings that do not wait.
//!
//! A copy to ordinary host memory holds the host until the stream reaches it, and pinning memory is slow.
//! So a read first copies on the device, and fetches that copy on another stream once an event has passed.

use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::{CUevent_flags, CUresult, cuEventQuery};
use cudarc::driver::{CudaEvent, result};

use super::capture::relaxed;
use super::stream::{Stream, failure};
use crate::base::Result;
use crate::device::{Block, Contents, Pending, Region, Transfer};

/// An event, and for a read the copy that is whole once that has passed.
struct Download {
    /// It is first so that it is freed while the stream lives.
    copy: Option<Block>,
    passed: CudaEvent,
    stream: Stream,
}

fn record(stream: &Stream, flags: CUevent_flags) -> Result<CudaEvent> {
    stream.call(|_| stream.native().record_event(Some(flags)))
}

pub fn start_read(stream: &Stream, from: Region) -> Result<Arc<dyn Transfer>> {
    stream.refuse_in_capture("read")?;
    let copy = stream.allocate(from.bytes(), Contents::Any)?;
    // SAFETY: both are live memory of that size on this device. A free of either is ordered after this.
    stream.call(|raw| unsafe {
        result::memcpy_dtod_async(copy.address, from.address(), from.bytes(), raw)
    })?;
    let passed = record(stream, CUevent_flags::CU_EVENT_BLOCKING_SYNC)?;
    Ok(Arc::new(Download { copy: Some(copy), passed, stream: stream.clone() }))
}

pub fn time(stream: &Stream, work: &mut dyn FnMut() -> Result<()>) -> Result<Pending<Duration>> {
    stream.refuse_in_capture("time launches")?;
    let start = record(stream, CUevent_flags::CU_EVENT_DEFAULT)?;
    work()?;
    let passed = record(stream, CUevent_flags::CU_EVENT_DEFAULT)?;
    let end = Arc::new(Download { copy: None, passed, stream: stream.clone() });
    Ok(Pending::new(Ok(end.clone()), move |_| {
        let milliseconds = relaxed(|| start.elapsed_ms(&end.passed)).map_err(failure)?;
        Ok(Duration::from_secs_f32(milliseconds.max(0.0) / 1e3))
    }))
}

impl Download {
    /// Calls the driver from any thread, even one that is capturing another stream.
    fn call<T>(&self, call: impl FnOnce() -> Result<T, result::DriverError>) -> Result<T> {
        self.stream
            .native()
            .context()
            .bind_to_thread()
            .and_then(|()| relaxed(call))
            .map_err(failure)
    }
}

impl Transfer for Download {
    fn is_done(&self) -> bool {
        // SAFETY: the event is alive.
        let status = self.call(|| Ok(unsafe { cuEventQuery(self.passed.cu_event()) }));
        status != Ok(CUresult::CUDA_ERROR_NOT_READY)
    }

    fn wait(&self) -> Result<()> {
        self.call(|| self.passed.synchronize())
    }

    fn copy_to(&self, bytes: &mut [u8]) -> Result<()> {
        self.wait()?;
        let Some(copy) = &self.copy else { return Ok(()) };
        self.call(|| {
            let side = result::stream::create(result::stream::StreamKind::NonBlocking)?;
            // SAFETY: the copy is whole, alive and as long as `bytes`, which stay borrowed until the new
            // stream has been waited for. Nothing else has that stream.
            unsafe {
                let fetched = result::memcpy_dtoh_async(bytes, copy.address, side);
                fetched.and(result::stream::synchronize(side)).and(result::stream::destroy(side))
            }
        })
    }
}
