//! Tensors that kernwise owns.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::{View, ViewMut};
use crate::base::{Holds, Result, Storage};
use crate::device::{Allocation, Device};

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
        self.memory.region().read().map(S::from_raw)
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
