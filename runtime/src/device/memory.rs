//! Device memory, with its element type erased.
//!
//! Every back end has one flat space of 64-bit addresses, so slicing is the same arithmetic on
//! all. The back ends' `unsafe` rests on this module: a [`Region`] can only be made here, and
//! always lies within memory that is alive for its lifetime, or that its [`Borrow`] keeps in place
//! during a launch.

use std::any::Any;
use std::fmt;
use std::ops::{Bound, Range, RangeBounds};

use bytemuck::Pod;

use super::{Block, Contents, Device, Pending, Plan, Request};
use crate::base::{Error, Format, Result, Storage, span};

/// Memory that this crate owns.
pub(crate) struct Allocation {
    // Declared first, so that it is freed while its device is still open.
    block: Block,
    device: Device,
    format: Format,
    len: usize,
}

impl Allocation {
    pub fn new(device: &Device, format: Format, len: usize, contents: Contents) -> Result<Self> {
        let size = format.size();
        // Half the address space leaves the back ends room to round up.
        let bytes = len.checked_mul(size).filter(|&bytes| bytes <= isize::MAX as usize / 2);
        let bytes = bytes.ok_or_else(|| {
            Error::invalid(format!("{len} elements of {size} bytes are more than any device holds"))
        })?;
        let block = match bytes {
            0 => Block { address: 0, _owner: Box::new(()) },
            _ => device.backend().allocate(Request {
                bytes,
                contents,
                holds_values: matches!(format, Format::Words(_)),
            })?,
        };
        device.counters().allocations.increment();
        device.counters().allocated_bytes.add(bytes);
        Ok(Self::of_block(device, format, len, block))
    }

    /// `block` must hold `len` elements.
    pub fn of_block(device: &Device, format: Format, len: usize, block: Block) -> Self {
        Self { block, device: device.clone(), format, len }
    }

    pub fn upload(device: &Device, format: Format, bytes: &[u8]) -> Result<Self> {
        let mut memory = Self::new(device, format, bytes.len() / format.size(), Contents::Any)?;
        memory.write(bytes)?;
        Ok(memory)
    }

    /// Replaces all of the contents.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let (given, len) = (bytes.len() / self.format.size(), self.len);
        if bytes.len() != self.region().bytes() {
            return Err(Error::invalid(format!(
                "cannot write {given} values over {len}; pass exactly {len}"
            )));
        }
        if bytes.is_empty() { Ok(()) } else { self.device.backend().write(self.region(), bytes) }
    }

    #[inline]
    pub fn region(&self) -> Region<'_> {
        let Self { block, device, format, len } = self;
        Region { device, address: block.address, format: *format, len: *len, borrow: None }
    }
}

/// Marks memory that the borrow checker does not watch, so that a launch checks it for overlap.
#[derive(Default)]
pub(crate) struct Borrow {
    pub lock: Option<Box<dyn Lock>>,
}

/// An operand's index, and a copy of its tensor to write in its place.
pub(crate) type Substitute<'a> = (usize, Region<'a>);

/// The lock of the library that owns a tensor. Each method covers all such tensors in the plan.
pub(crate) trait Lock: Any + Send + Sync {
    /// Tells the library that the plan is about to write to its tensors.
    fn note_writes(&self, plan: &Plan);

    /// Calls `work` with the locks for one position of the plan's lists. `work` must not wait for
    /// rayon's pool. It must write to the substitutes that it is given.
    fn on_cpu(&self, plan: &Plan, tensor: usize, work: &dyn Fn(&[Substitute])) -> Result<()>;

    /// Calls `launch`, which queues the plan on a CUDA stream, with the locks for all its tensors.
    fn on_stream(&self, _: &Plan, launch: &dyn Fn() -> Result<()>) -> Result<()> {
        launch()
    }
}

/// Memory that someone else owns.
pub(crate) struct ExternalMemory<'a> {
    pub device: Device,
    pub address: u64,
    pub format: Format,
    pub len: usize,
    pub borrow: Option<Borrow>,
    /// Keeps the memory alive, unless the borrow's lock does.
    pub _guard: Box<dyn Send + Sync + 'a>,
}

impl ExternalMemory<'_> {
    pub fn region(&self) -> Region<'_> {
        let Self { device, address, format, len, borrow, .. } = self;
        Region { device, address: *address, format: *format, len: *len, borrow: borrow.as_ref() }
    }
}

/// Consecutive elements on a device.
#[derive(Clone, Copy)]
pub(crate) struct Region<'a> {
    device: &'a Device,
    address: u64,
    format: Format,
    len: usize,
    borrow: Option<&'a Borrow>,
}

impl<'a> Region<'a> {
    pub fn of_slice<S: Storage>(cpu: &'a Device, slice: &'a [S]) -> Self {
        let address = slice.as_ptr().expose_provenance() as u64;
        Self { address, len: slice.len(), ..Self::empty(cpu, S::FORMAT) }
    }

    pub fn of_mut_slice<S: Storage>(cpu: &'a Device, slice: &'a mut [S]) -> Self {
        let address = slice.as_mut_ptr().expose_provenance() as u64;
        Self { address, len: slice.len(), ..Self::empty(cpu, S::FORMAT) }
    }

    #[inline]
    pub fn empty(device: &'a Device, format: Format) -> Self {
        Self { device, address: 0, format, len: 0, borrow: None }
    }

    #[inline]
    pub fn device(&self) -> &'a Device {
        self.device
    }

    #[inline]
    pub fn address(&self) -> u64 {
        self.address
    }

    #[inline]
    pub fn format(&self) -> Format {
        self.format
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn borrow(&self) -> Option<&'a Borrow> {
        self.borrow
    }

    #[inline]
    pub fn lock(&self) -> Option<&'a dyn Lock> {
        self.borrow?.lock.as_deref()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.len * self.format.size()
    }

    /// The `len` elements from `start`, cut short at the end of the region.
    #[inline]
    pub fn part(self, start: usize, len: usize) -> Self {
        let start = start.min(self.len);
        let address = self.address + (start * self.format.size()) as u64;
        Self { address, len: len.min(self.len - start), ..self }
    }

    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        within(range, self.len).map(|range| self.part(range.start, range.len()))
    }

    /// The same memory as elements of another format, for which it must be aligned.
    #[inline]
    pub fn cast(self, format: Format) -> Self {
        Self { format, len: self.bytes() / format.size(), ..self }
    }

    /// Waits for the device, and copies the contents. `T` must divide the element's size.
    pub fn read<T: Pod>(self) -> Result<Vec<T>> {
        span!("read", device = self.device.name(), bytes = self.bytes());
        let mut host = host_memory(self.bytes())?;
        if !host.is_empty() {
            self.device.counters().reads.increment();
            self.device.backend().read(self, bytemuck::cast_slice_mut(&mut host))?;
        }
        Ok(host)
    }

    /// As [`Self::read`], without waiting.
    pub fn read_async<T: Pod + Send>(self) -> Pending<Vec<T>> {
        let bytes = self.bytes();
        if bytes == 0 {
            return Pending::ready(Ok(Vec::new()));
        }
        self.device.counters().reads.increment();
        Pending::new(self.device.backend().start_read(self), move |transfer| {
            let mut host = host_memory(bytes)?;
            transfer.copy_to(bytemuck::cast_slice_mut(&mut host)).map(|()| host)
        })
    }

    /// The `Debug` form of a type that wraps this. It leaves the contents on the device.
    pub fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("device", &self.device.name())
            .field("storage", &self.format)
            .field("len", &self.len)
            .finish()
    }
}

fn host_memory<T: Pod>(bytes: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(bytes / size_of::<T>())
        .map_err(|()| Error::out_of_memory(bytes, "the host"))
}

/// `range`, if it lies within `0..len`.
pub(crate) fn within(range: impl RangeBounds<usize>, len: usize) -> Result<Range<usize>> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    if start > end || end > len {
        return Err(Error::invalid(format!(
            "cannot take elements {start}..{end} of {len}; use a range within 0..{len}"
        )));
    }
    Ok(start..end)
}
