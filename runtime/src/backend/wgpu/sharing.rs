//! What changes when the caller uses the same wgpu device: its queue, buffers and encoders.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use super::{Driver, Resources, Wgpu};
use crate::base::{Counters, Error, ErrorKind, Result, lock};
use crate::device::Backend;

/// Keeps a caller's buffer in the heap's address space.
pub struct ImportedBuffer {
    pub address: u64,
    resources: Arc<Mutex<Resources>>,
}

impl ImportedBuffer {
    pub fn check_bindable(&self) -> Result<()> {
        let Resources { heap, pipelines } = &mut *lock(&self.resources);
        pipelines.bind_group(&[self.address], heap).map(drop)
    }
}

impl Drop for ImportedBuffer {
    fn drop(&mut self) {
        let Resources { heap, pipelines } = &mut *lock(&self.resources);
        heap.unregister(self.address);
        pipelines.forget_released(heap);
    }
}

impl Wgpu {
    pub fn on_queue(
        device: &wgpu::Device,
        queue: &wgpu::Queue,
        counters: Arc<Counters>,
    ) -> Result<Self> {
        let driver = Driver::new(device.clone(), queue.clone());
        let limits = &driver.limits;
        let threads = limits.max_compute_invocations_per_workgroup;
        if threads.min(limits.max_compute_workgroup_size_x) < 256
            || limits.max_storage_buffers_per_shader_stage < 4
        {
            let message = "the wgpu device's compute limits are too low; request the defaults";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Self::new(driver, counters)
    }

    /// Stops holding back uploads, since the caller may now submit work that depends on them.
    pub fn share(&self) -> Result<&Self> {
        self.is_shared.store(true, Ordering::Relaxed);
        self.submit().map(|()| self)
    }

    pub fn import(&self, buffer: &wgpu::Buffer) -> ImportedBuffer {
        let address = lock(&self.resources).heap.register(buffer);
        ImportedBuffer { address, resources: self.resources.clone() }
    }

    /// Runs `work`, and puts this thread's commands in `encoder`.
    pub fn record<T>(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if lock(&self.recorder).is_recording() {
            return Err(Error::invalid("this thread is already recording; use the outer encoder"));
        }
        let recording = lock(&self.resources).heap.begin_recording();
        encoder.on_submitted_work_done(move || drop(recording));
        lock(&self.recorder).begin_recording();
        let outcome = catch_unwind(AssertUnwindSafe(work));
        let commands = lock(&self.recorder).end_recording();
        let encoded = lock(&self.recorder).encode_recording(commands, encoder);
        outcome
            .unwrap_or_else(|panic| resume_unwind(panic))
            .and_then(|value| encoded.map(|()| value))
    }
}
