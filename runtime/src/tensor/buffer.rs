//! Tensors that kernwise owns.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::{View, ViewMut, copy_bits};
use crate::base::{Error, Holds, Result, Storage};
use crate::device::{Allocation, Contents, Device, Pending, Region};

/// A flat tensor of `S` on a device, made by [`Device::upload`] or [`Device::zeros`].
///
/// It may be dropped while work on it is still queued.
pub struct Buffer<S> {
    pub(crate) memory: Allocation,
    element: PhantomData<S>,
}

impl<S: Storage> Buffer<S> {
    pub(crate) fn new(memory: Allocation) -> Self {
        Self { memory, element: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.memory.region().len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The device that holds the elements.
    pub fn device(&self) -> &Device {
        self.memory.region().device()
    }

    /// Waits for the work queued so far, and copies the elements to the host.
    pub fn to_vec(&self) -> Result<Vec<S>> {
        self.read_range(..)
    }

    /// As [`to_vec`](Self::to_vec), without waiting.
    pub fn to_vec_async(&self) -> Pending<Vec<S>> {
        self.read_range_async(..)
    }

    /// As [`to_vec`](Self::to_vec), for some of the elements. Only those cross to the host.
    pub fn read_range(&self, range: impl RangeBounds<usize>) -> Result<Vec<S>> {
        self.memory.region().slice(range)?.read().map(S::from_raw)
    }

    /// As [`read_range`](Self::read_range), without waiting.
    pub fn read_range_async(&self, range: impl RangeBounds<usize>) -> Pending<Vec<S>> {
        match self.memory.region().slice(range) {
            Ok(region) => region.read_async().and_then(|raw| Ok(S::from_raw(raw))),
            Err(error) => Pending::ready(Err(error)),
        }
    }

    /// Replaces as many elements as `data` has, from the one at `start`. The others keep their values.
    pub fn write_at(&mut self, start: usize, data: &[S]) -> Result<()> {
        let is_to_the_end = self.len().checked_sub(start) == Some(data.len());
        let (to, bytes) = (self.room(start, data.len())?, bytemuck::cast_slice(data));
        let may_end_there = is_to_the_end || bytes.len().is_multiple_of(4);
        if bytes.is_empty() {
            Ok(())
        } else if (start * size_of::<S>()).is_multiple_of(4) && may_end_there {
            to.device().backend().write(to, bytes)
        } else {
            // wgpu uploads only whole words.
            copy_bits(to, Allocation::upload(to.device(), S::FORMAT, bytes)?.region())
        }
    }

    /// Copies a `range` of `source` to the elements from `start`, bit for bit.
    ///
    /// On one device it does not wait. Between two it goes through the host, and waits for the source's.
    ///
    /// ```
    /// use kernwise::Device;
    ///
    /// let source = Device::open("cpu")?.upload(&[1_u8, 2, 3, 4])?;
    /// let mut target = Device::best()?.zeros::<u8>(5)?;
    /// target.copy_from(1, &source, 2..)?;
    /// target.write_at(4, &[9])?;
    /// assert_eq!(target.read_range(1..)?, [3, 4, 0, 9]);
    /// # Ok::<(), kernwise::Error>(())
    /// ```
    pub fn copy_from(
        &mut self,
        start: usize,
        source: &Self,
        range: impl RangeBounds<usize>,
    ) -> Result<()> {
        let from = source.memory.region().slice(range)?;
        let to = self.room(start, from.len())?;
        if to.device() == from.device() {
            return copy_bits(to, from);
        }
        self.write_at(start, &S::from_raw(from.read()?))
    }

    /// A new buffer on `device` with the same elements, as [`copy_from`](Self::copy_from) copies them.
    pub fn copy_to(&self, device: &Device) -> Result<Self> {
        let mut copy = Self::new(Allocation::new(device, S::FORMAT, self.len(), Contents::Any)?);
        copy.copy_from(0, self, ..).map(|()| copy)
    }

    /// The `count` elements from `start`, to write.
    fn room(&mut self, start: usize, count: usize) -> Result<Region<'_>> {
        let len = self.len();
        self.memory.region().slice(start..start.saturating_add(count)).map_err(|_| {
            Error::invalid(format!(
                "cannot write {count} values from element {start} of {len}; write fewer, or earlier"
            ))
        })
    }

    /// Replaces the elements with `data`, which must be as long.
    pub fn write(&mut self, data: &[S]) -> Result<()> {
        self.memory.write(bytemuck::cast_slice(data))
    }

    /// Borrows all the elements, forgetting their storage type.
    pub fn view<V>(&self) -> View<'_, V>
    where
        S: Holds<V>,
    {
        View::new(self.memory.region())
    }

    /// Borrows all the elements for writing, forgetting their storage type.
    pub fn view_mut<V>(&mut self) -> ViewMut<'_, V>
    where
        S: Holds<V>,
    {
        ViewMut::new(self.memory.region())
    }

    /// Borrows some of the elements.
    pub fn slice<V>(&self, range: impl RangeBounds<usize>) -> Result<View<'_, V>>
    where
        S: Holds<V>,
    {
        self.view().slice(range)
    }

    /// Borrows some of the elements for writing.
    pub fn slice_mut<V>(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, V>>
    where
        S: Holds<V>,
    {
        self.memory.region().slice(range).map(ViewMut::new)
    }
}

impl<S> fmt::Debug for Buffer<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.memory.region().describe("Buffer", f)
    }
}
