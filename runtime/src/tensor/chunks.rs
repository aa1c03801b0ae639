//! Flat tensors and lists, cut into rows.

use super::{Buffer, Tensors, TensorsMut, View, ViewMut};
use crate::launch::{Argument, Input, Output};

/// Tensors that a slice parameter takes in rows. See [`chunks`].
#[derive(Clone, Copy, Debug)]
pub struct Chunks<T> {
    tensors: T,
    len: usize,
}

/// Cuts a tensor, or each of a list, into rows of `len` for a slice parameter. A tensor's last row may
/// be shorter. For a `&mut` slice, pass the tensors as `&mut`.
///
/// Beside chunks, a plain tensor has an element for each row. If its parameter is a slice, it is one
/// row that all share.
///
/// ```
/// use kernwise::{Device, chunks, kernel};
///
/// #[kernel]
/// fn normalize(block: &mut [f32]) -> f32 {
///     let scale = block.iter().fold(0.0_f32, |top, x| top.max(x.abs()));
///     block.iter_mut().for_each(|x| *x /= scale);
///     scale
/// }
///
/// let device = Device::best()?;
/// let mut list = [device.upload(&[1.0_f32, -2.0, 4.0])?, device.upload(&[8.0_f32, 2.0])?];
/// let mut scales = [device.zeros::<f32>(2)?, device.zeros::<f32>(1)?];
/// normalize::map_into(&mut scales, chunks(&mut list, 2))?;
/// assert_eq!((list[0].to_vec()?, scales[0].to_vec()?), (vec![0.5, -1.0, 1.0], vec![2.0, 4.0]));
/// # Ok::<(), kernwise::Error>(())
/// ```
// Not a method of `Tensors`, where it would hide that of a `Vec` or a slice.
pub fn chunks<T>(tensors: T, len: usize) -> Chunks<T> {
    Chunks { tensors, len }
}

#[diagnostic::do_not_recommend]
impl<V, T: Tensors<V>> Input<V> for Chunks<T> {
    fn input(&self) -> Argument<'_> {
        self.tensors.input().in_chunks(self.len)
    }
}

#[diagnostic::do_not_recommend]
impl<V, T: TensorsMut<V>> Output<V> for Chunks<T> {
    fn output(&mut self) -> Argument<'_> {
        self.tensors.output().in_chunks(self.len)
    }
}

impl<S> Buffer<S> {
    /// Borrows the elements as rows of `len`. See [`chunks`].
    pub fn chunks(&self, len: usize) -> Chunks<&Self> {
        chunks(self, len)
    }

    /// The same, for writing.
    pub fn chunks_mut(&mut self, len: usize) -> Chunks<&mut Self> {
        chunks(self, len)
    }
}

impl<V> View<'_, V> {
    /// The elements as rows of `len`. See [`chunks`].
    pub fn chunks(self, len: usize) -> Chunks<Self> {
        chunks(self, len)
    }
}

impl<V> ViewMut<'_, V> {
    /// The elements as rows of `len`. See [`chunks`].
    pub fn chunks(self, len: usize) -> Chunks<Self> {
        chunks(self, len)
    }
}
