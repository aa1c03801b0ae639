//! Lists whose launches are prepared once.

use std::fmt;
use std::marker::PhantomData;

use bytemuck::allocation::TransparentWrapperAlloc;

use super::{Tensors, TensorsMut, View, ViewMut};
use crate::launch::{Argument, BoundRegions, Input, Output};

/// A list of tensors that stay where they are, for launches that are repeated.
///
/// If all of a launch's tensors are in bound lists, its first run checks them and builds its table,
/// and the lists keep both. Host values, [`Scalar`](crate::Scalar)s and
/// [`PerTensor`](crate::PerTensor)s may differ from run to run. On a GPU, later runs do no host work
/// for each tensor, except in a graph capture or `record_wgpu`, to lock candle's tensors, and to
/// reduce the results of [`chunks`](crate::chunks).
/// A list remembers only its latest launches, and prepares an older one again.
///
/// ```
/// use kernwise::{BoundList, BoundListMut, Device, kernel};
///
/// #[kernel]
/// fn axpy(y: &mut f32, x: f32, a: f32) {
///     *y += a * x;
/// }
///
/// let device = Device::best()?;
/// let xs = [device.upload(&[1.0_f32; 2])?, device.upload(&[2.0_f32; 3])?];
/// let mut ys = [device.zeros::<f32>(2)?, device.zeros::<f32>(3)?];
///
/// let x: BoundList<f32> = xs.iter().map(|x| x.view()).collect();
/// let mut y: BoundListMut<f32> = ys.iter_mut().map(|y| y.view_mut()).collect();
/// for a in [1.0, 10.0] {
///     axpy::launch(&mut y, &x, a)?;
/// }
/// assert_eq!(ys[1].to_vec()?, [22.0; 3]);
/// # Ok::<(), kernwise::Error>(())
/// ```
pub struct BoundList<'a, V> {
    list: BoundRegions<'a>,
    value: PhantomData<V>,
}

/// Like [`BoundList`], but exclusive, so that a kernel can write to its tensors.
pub struct BoundListMut<'a, V>(BoundList<'a, V>);

impl<'a, V> From<Vec<View<'a, V>>> for BoundList<'a, V> {
    fn from(views: Vec<View<'a, V>>) -> Self {
        Self { list: BoundRegions::new(View::peel_vec(views)), value: PhantomData }
    }
}

impl<'a, V> From<Vec<ViewMut<'a, V>>> for BoundListMut<'a, V> {
    fn from(views: Vec<ViewMut<'a, V>>) -> Self {
        Self(BoundList { list: BoundRegions::new(ViewMut::peel_vec(views)), value: PhantomData })
    }
}

macro_rules! shared_methods {
    ($($bound:ident of $view:ident;)*) => {$(
        impl<V> $bound<'_, V> {
            /// The number of tensors.
            pub fn len(&self) -> usize {
                self.bound().regions.len()
            }

            /// Whether there are no tensors.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }
        }

        impl<'a, V> FromIterator<$view<'a, V>> for $bound<'a, V> {
            fn from_iter<I: IntoIterator<Item = $view<'a, V>>>(views: I) -> Self {
                Vec::from_iter(views).into()
            }
        }

        impl<V> fmt::Debug for $bound<'_, V> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($bound)).field("len", &self.len()).finish()
            }
        }
    )*};
}

shared_methods! {
    BoundList of View;
    BoundListMut of ViewMut;
}

impl<'a, V> BoundList<'a, V> {
    /// The tensor at `index`, or `None` beyond the end.
    pub fn get(&self, index: usize) -> Option<View<'a, V>> {
        self.list.regions.get(index).copied().map(View::new)
    }

    fn bound(&self) -> &BoundRegions<'_> {
        &self.list
    }
}

impl<V> BoundListMut<'_, V> {
    /// Lends the whole list for reading.
    pub fn as_list(&self) -> &BoundList<'_, V> {
        &self.0
    }

    /// Lends the tensor at `index` for reading, or gives `None` beyond the end.
    pub fn get(&self, index: usize) -> Option<View<'_, V>> {
        self.as_list().get(index)
    }

    /// Lends the tensor at `index` for writing, or gives `None` beyond the end.
    pub fn get_mut(&mut self, index: usize) -> Option<ViewMut<'_, V>> {
        self.bound().regions.get(index).copied().map(ViewMut::new)
    }

    /// Lends all the tensors for writing.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = ViewMut<'_, V>> {
        self.bound().regions.iter().copied().map(ViewMut::new)
    }

    fn bound(&self) -> &BoundRegions<'_> {
        &self.0.list
    }
}

macro_rules! inputs {
    ($($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<V> Input<V> for $ty {
            fn input(&self) -> Argument<'_> {
                Argument::of_bound(self.bound())
            }
        }

        #[diagnostic::do_not_recommend]
        impl<V> Tensors<V> for $ty {
            fn views(&self) -> Vec<View<'_, V>> {
                self.bound().regions.iter().copied().map(View::new).collect()
            }
        }
    )*};
}

inputs!(&BoundList<'_, V>, &BoundListMut<'_, V>, &mut BoundListMut<'_, V>);

#[diagnostic::do_not_recommend]
impl<V> Output<V> for &mut BoundListMut<'_, V> {
    fn output(&mut self) -> Argument<'_> {
        Argument::of_bound(self.bound()).exclusive()
    }
}

#[diagnostic::do_not_recommend]
impl<V> TensorsMut<V> for &mut BoundListMut<'_, V> {
    fn views_mut(&mut self) -> Vec<ViewMut<'_, V>> {
        self.iter_mut().collect()
    }
}
