//! Borrowed tensors.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use bytemuck::TransparentWrapper;

use super::Buffer;
use crate::backend;
use crate::base::{Format, Holds, Result};
use crate::device::{Device, Region};

/// Borrowed elements that a kernel reads as `V`.
///
/// How they are stored is not part of the type, so one list of views can mix f32, f16 and bf16.
#[derive(TransparentWrapper)]
#[repr(transparent)]
#[transparent(Region<'a>)]
pub struct View<'a, V> {
    pub(crate) region: Region<'a>,
    value: PhantomData<V>,
}

/// Like [`View`], but exclusive, so that a kernel can write to it.
#[derive(TransparentWrapper)]
#[repr(transparent)]
#[transparent(Region<'a>)]
pub struct ViewMut<'a, V> {
    pub(crate) region: Region<'a>,
    value: PhantomData<V>,
}

macro_rules! shared_methods {
    ($($view:ident)*) => {$(
        impl<'a, V> $view<'a, V> {
            pub(crate) fn new(region: Region<'a>) -> Self {
                Self { region, value: PhantomData }
            }

            /// A view of nothing. It holds a tensor's place in a list, so that the others keep
            /// their values in a [`PerTensor`](crate::PerTensor).
            pub fn empty(device: &'a Device) -> Self
            where
                V: Holds<V>,
            {
                Self::new(Region::empty(device, V::FORMAT))
            }

            /// The number of elements.
            pub fn len(&self) -> usize {
                self.region.len()
            }

            /// Whether there are no elements.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// Whether the elements are stored as `S`.
            pub fn is_stored_as<S: Holds<V>>(&self) -> bool {
                match self.region.format() {
                    Format::Bf16Truncated => S::FORMAT == Format::Bf16,
                    format => S::FORMAT == format,
                }
            }

            /// The device that holds the elements.
            pub fn device(&self) -> &Device {
                self.region.device()
            }
        }

        impl<V> fmt::Debug for $view<'_, V> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.region.describe(stringify!($view), f)
            }
        }
    )*};
}

shared_methods!(View ViewMut);

impl<V> View<'_, V> {
    /// Some of the elements.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.region.slice(range).map(Self::new)
    }
}

impl<V> Clone for View<'_, V> {
    fn clone(&self) -> Self {
        Self::new(self.region)
    }
}

impl<V> ViewMut<'_, V> {
    /// Lends the elements for reading.
    pub fn view(&self) -> View<'_, V> {
        View::new(self.region)
    }

    /// Lends the elements for writing.
    pub fn view_mut(&mut self) -> ViewMut<'_, V> {
        ViewMut::new(self.region)
    }

    /// Lends some of the elements for writing.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, V>> {
        self.region.slice(range).map(ViewMut::new)
    }

    /// Cuts the view in two, before the element `mid`, so that one list can hold both parts.
    pub fn split_at(self, mid: usize) -> Result<(Self, Self)> {
        Ok((Self::new(self.region.slice(..mid)?), Self::new(self.region.slice(mid..)?)))
    }
}

impl ViewMut<'_, f32> {
    /// If the elements are bf16, makes writes through this view keep the upper half of an f32's
    /// bits. That spares a kernel which does its own rounding a second one, which is slow on wgpu.
    ///
    /// ```
    /// use kernwise::{Device, bf16, kernel};
    ///
    /// #[kernel]
    /// fn fill(out: &mut f32, value: f32) {
    ///     *out = value;
    /// }
    ///
    /// let mut buffer = Device::best()?.zeros::<bf16>(1)?;
    /// let mut view = buffer.view_mut();
    /// view.truncate_bf16();
    /// fill::launch(view, 257.9)?;
    /// assert_eq!(buffer.to_vec()?, [bf16::from_f32(256.0)]);
    /// # Ok::<(), kernwise::Error>(())
    /// ```
    #[inline]
    pub fn truncate_bf16(&mut self) {
        if self.region.format() == Format::Bf16 {
            self.region = self.region.cast(Format::Bf16Truncated);
        }
    }
}

impl<'a, V, S: Holds<V>> From<&'a Buffer<S>> for View<'a, V> {
    fn from(buffer: &'a Buffer<S>) -> Self {
        buffer.view()
    }
}

impl<'a, V, S: Holds<V>> From<&'a mut Buffer<S>> for ViewMut<'a, V> {
    fn from(buffer: &'a mut Buffer<S>) -> Self {
        buffer.view_mut()
    }
}

impl<'a, V> From<ViewMut<'a, V>> for View<'a, V> {
    fn from(view: ViewMut<'a, V>) -> Self {
        Self::new(view.region)
    }
}

macro_rules! host_memory {
    ($([$($generics:tt)*] $ty:ty;)*) => {$(
        impl<'a, V, S: Holds<V>, $($generics)*> From<&'a $ty> for View<'a, V> {
            fn from(elements: &'a $ty) -> Self {
                Self::new(Region::of_slice(backend::cpu(), elements))
            }
        }

        impl<'a, V, S: Holds<V>, $($generics)*> From<&'a mut $ty> for ViewMut<'a, V> {
            fn from(elements: &'a mut $ty) -> Self {
                Self::new(Region::of_mut_slice(backend::cpu(), elements))
            }
        }
    )*};
}

host_memory! {
    [] [S];
    [] Vec<S>;
    [const N: usize] [S; N];
}
