//! Tensors in memory that another library owns.

use std::fmt;
use std::marker::PhantomData;

use super::{View, ViewMut};
use crate::device::ExternalMemory;
use crate::launch::overlap;

/// Someone else's tensor, which a kernel reads as `V` with no copy.
///
/// It goes wherever a [`Buffer`](crate::Buffer) does, and a launch also takes it by value. It comes
/// from `Device::borrow_cuda` or `candle::borrow`. A host slice needs no wrapper.
pub struct Borrowed<'a, V> {
    memory: ExternalMemory<'a>,
    value: PhantomData<V>,
}

/// Like [`Borrowed`], but a kernel can write to it.
///
/// It comes from `Device::borrow_wgpu`, `Device::borrow_cuda_mut`, `Device::borrow_ptr` or
/// `candle::borrow_mut`. A launch that writes to memory that another argument shares is an error.
pub struct BorrowedMut<'a, V> {
    memory: ExternalMemory<'a>,
    value: PhantomData<V>,
}

macro_rules! shared_methods {
    ($($kind:ident)*) => {$(
        impl<'a, V> $kind<'a, V> {
            pub(crate) fn new(memory: ExternalMemory<'a>) -> Self {
                Self { memory, value: PhantomData }
            }

            /// A view of all the elements, which can be measured and sliced.
            pub fn view(&self) -> View<'_, V> {
                View::new(self.memory.region())
            }
        }

        impl<'a, V> From<&'a $kind<'_, V>> for View<'a, V> {
            fn from(tensor: &'a $kind<'_, V>) -> Self {
                tensor.view()
            }
        }

        impl<V> fmt::Debug for $kind<'_, V> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.memory.region().describe(stringify!($kind), f)
            }
        }
    )*};
}

shared_methods!(Borrowed BorrowedMut);

impl<V> BorrowedMut<'_, V> {
    /// A mutable view of all the elements.
    pub fn view_mut(&mut self) -> ViewMut<'_, V> {
        ViewMut::new(self.memory.region())
    }
}

impl<'a, V> From<&'a mut BorrowedMut<'_, V>> for ViewMut<'a, V> {
    fn from(tensor: &'a mut BorrowedMut<'_, V>) -> Self {
        tensor.view_mut()
    }
}

/// The positions of two views that share memory, and of which at least one is to be written.
///
/// Each view comes with whether it is. Every launch checks its own arguments; this is for a library
/// that wants to name them in its own terms, or to check before the first of several launches. It
/// is cheap unless some are [`Borrowed`], since no others can overlap.
pub fn find_overlap<'a, V>(
    views: impl IntoIterator<Item = (View<'a, V>, bool), IntoIter: Clone>,
) -> Option<[usize; 2]> {
    let regions = views.into_iter().map(|(view, is_written)| (view.region, is_written));
    let borrows = regions.clone().filter(|(region, _)| region.borrow().is_some()).count();
    if borrows == 0 { None } else { overlap::find(regions) }
}
