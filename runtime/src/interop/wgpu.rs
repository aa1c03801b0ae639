//! Sharing a device, buffers and encoders with a caller's own wgpu code.

use crate::backend;
use crate::backend::wgpu::Wgpu;
use crate::base::{Error, Result, Storage};
use crate::device::{Borrow, Device, ExternalMemory};
use crate::tensor::{BorrowedMut, Buffer};

/// Where a [`Buffer`] lies in one of kernwise's wgpu buffers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WgpuRange {
    /// It has the usages `STORAGE`, `COPY_SRC` and `COPY_DST`, and holds other tensors too.
    pub buffer: wgpu::Buffer,
    /// The first byte, which is a multiple of 256.
    pub offset: u64,
    /// The bytes, rounded up to a multiple of 4 as bindings and copies need.
    pub size: u64,
}

impl Device {
    /// A device that works on the caller's wgpu device, and submits to its queue.
    ///
    /// WebGPU's default limits are enough, with no optional feature. It catches its own errors in
    /// scopes, and sets no handler. While one is in use, the same wgpu device gives the same one.
    /// Do not call it from a wgpu callback, which may run inside one of its own submits.
    ///
    /// ```
    #[doc = include_str!("../../examples/with_wgpu.rs")]
    /// ```
    pub fn from_wgpu(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        let open = |counters| Wgpu::on_queue(device, queue, counters);
        let adopted = backend::adopt("wgpu", |wgpu: &Wgpu| wgpu.driver.device == *device, open)?;
        adopted.wgpu()?.share()?;
        Ok(adopted)
    }

    /// The wgpu device and queue under this one, for work of your own.
    pub fn wgpu_handles(&self) -> Result<(&wgpu::Device, &wgpu::Queue)> {
        self.wgpu()?.share().map(|Wgpu { driver, .. }| (&driver.device, &driver.queue))
    }

    /// Borrows `len` elements of a buffer, from the byte at `offset`. It keeps the buffer alive.
    ///
    /// Any number of tensors can lie in one buffer. Bytes outside the range keep their values. Keep
    /// the result from step to step, since dropping a buffer's last one drops cached bind groups.
    ///
    /// # Errors
    ///
    /// If the buffer lacks the `STORAGE` usage or cannot be bound on this device, `offset` is not a
    /// multiple of the element's size, or the range's last 32-bit word is not all in the buffer.
    pub fn borrow_wgpu<S: Storage>(
        &self,
        buffer: &wgpu::Buffer,
        offset: u64,
        len: usize,
    ) -> Result<BorrowedMut<'static, S::Computed>> {
        let backend = self.wgpu()?;
        let refuse = |why: &str| Err(Error::invalid(format!("cannot borrow the buffer: {why}")));
        let (size, room) = (size_of::<S>() as u64, buffer.size());
        let end = (len as u64).saturating_mul(size).saturating_add(offset);
        if !buffer.usage().contains(wgpu::BufferUsages::STORAGE) {
            return refuse("it lacks the `STORAGE` usage; add that where it is created");
        } else if !offset.is_multiple_of(size) {
            return refuse(&format!("byte {offset} starts no element; pass a multiple of {size}"));
        } else if end > room {
            return refuse(&format!("bytes {offset}..{end} are out of bounds; it has {room}"));
        } else if len > 0 && end > room / 4 * 4 {
            return refuse(&format!(
                "its {room} bytes end inside a word; pad it to a multiple of 4"
            ));
        }

        let imported = backend.import(buffer);
        if let Some(Err(error)) = (len > 0).then(|| imported.check_bindable()) {
            return refuse(&format!("it is destroyed, or not of {} ({error})", self.name()));
        }
        let (device, address, format) = (self.clone(), imported.address + offset, S::FORMAT);
        let (borrow, _guard) = (Some(Borrow::default()), Box::new(imported));
        let memory = ExternalMemory { device, address, format, len, borrow, _guard };
        Ok(BorrowedMut::new(memory))
    }

    /// Runs `work`, and records what it does on this thread into `encoder` instead of submitting it.
    ///
    /// That covers launches, optimizer steps, uploads and clearing. They run when you submit the
    /// encoder: after whatever else has been submitted by then, including kernwise's later calls.
    /// Submit it once, and before using their results. Memory that is freed in the meantime is not
    /// used again until the encoder has run or been dropped.
    ///
    /// An encoder with only launches in it may be dropped. Dropping one with an upload or a new
    /// buffer, as an optimizer's step may have, makes all later calls on this device errors.
    ///
    /// # Errors
    ///
    /// If `work` reads a result, or calls this again. If it fails or panics, what it had done is
    /// still recorded.
    pub fn record_wgpu<T>(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.wgpu()?.record(encoder, work)
    }

    fn wgpu(&self) -> Result<&Wgpu> {
        self.backend_as().ok_or_else(|| {
            Error::invalid(format!("{} is not a wgpu device; use `Device::from_wgpu`", self.name()))
        })
    }
}

impl<S: Storage> Buffer<S> {
    /// Where the elements lie, for your own work on the [device's queue](Device::wgpu_handles). The
    /// range is this buffer's until it is dropped.
    ///
    /// # Errors
    ///
    /// If the buffer is not on wgpu, or is empty.
    pub fn wgpu_range(&self) -> Result<WgpuRange> {
        let (backend, region) = (self.device().wgpu()?.share()?, self.memory.region());
        if self.is_empty() {
            return Err(Error::invalid("an empty buffer has no memory; check `is_empty` first"));
        }
        let (buffer, offset) = backend.locate(region.address());
        Ok(WgpuRange { buffer, offset, size: region.bytes().next_multiple_of(4) as u64 })
    }
}
