//! What changes when the caller uses the same wgpu device: its queue, buffers and encoders.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use super::heap::Heap;
use super::{Driver, Wgpu};
use crate::base::{Error, Result, finally, lock};

/// Keeps a caller's buffer in the heap's address space.
pub struct ImportedBuffer {
    pub address: u64,
    heap: Arc<Mutex<Heap>>,
}

impl Drop for ImportedBuffer {
    fn drop(&mut self) {
        lock(&self.heap).unregister(self.address);
    }
}

impl Wgpu {
    pub fn on_queue(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        let driver = Driver::new(device.clone(), queue.clone());
        let limits = &driver.limits;
        let threads = limits.max_compute_invocations_per_workgroup;
        if threads.min(limits.max_compute_workgroup_size_x) < 256
            || limits.max_storage_buffers_per_shader_stage < 4
        {
            let message = "the wgpu device's compute limits are too low; request the defaults";
            return Err(Error::unsupported(message));
        }
        Self::new(driver)
    }

    /// Stops holding back uploads, since the caller may now submit work that depends on them.
    pub fn share(&self) -> Result<&Self> {
        self.is_shared.store(true, Ordering::Relaxed);
        self.submit().map(|()| self)
    }

    pub fn import(&self, buffer: &wgpu::Buffer) -> ImportedBuffer {
        let address = lock(&self.heap).register(buffer);
        ImportedBuffer { address, heap: self.heap.clone() }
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
        let recording = lock(&self.heap).begin_recording();
        encoder.on_submitted_work_done(move || drop(recording));
        lock(&self.recorder).begin_recording();
        finally(work, || lock(&self.recorder).end_recording(encoder))
    }
}
