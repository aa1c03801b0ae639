//! What a launch takes for each parameter.

use crate::memory::Region;
use crate::value::words_of;
use crate::{PerTensor, Scalar, Value};

/// An argument for a parameter that a kernel takes by value, as a `V`.
///
/// | argument | each element sees |
/// | --- | --- |
/// | `&buffer`, a view, or a list of them (see [`Tensors`](crate::Tensors)) | its own value |
/// | a `V`, such as `2.0` | that value |
/// | `&`[`Scalar`] | that value, which stays on the device |
/// | `&`[`PerTensor`] | its tensor's value |
/// | [`Index`] | its position in its tensor |
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel's `{V}` parameter",
    label = "not an input of `{V}`",
    note = "pass a `{V}`, or a `&Buffer`, view, list, `&Scalar` or `&PerTensor` that holds `{V}`s"
)]
pub trait Input<V> {
    #[doc(hidden)]
    fn input(&self) -> Argument<'_>;
}

/// An argument for a parameter that a kernel takes as `&mut V`, or for the results of `map_into`.
///
/// That is `&mut buffer`, a mutable view or a list of them (see [`TensorsMut`](crate::TensorsMut)).
/// In a launch without tensors it is a `&mut` [`PerTensor`], and in one without those either, a
/// `&mut` [`Scalar`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel's `&mut {V}` parameter",
    label = "not an output of `{V}`",
    note = "pass a `&mut Buffer`, mutable view, list, `&mut Scalar` or `&mut PerTensor` that holds `{V}`s"
)]
pub trait Output<V> {
    #[doc(hidden)]
    fn output(&mut self) -> Argument<'_>;
}

/// Gives a `u32`, `u64` or `usize` parameter each element's position in its tensor or view, from 0.
#[derive(Clone, Copy, Debug)]
pub struct Index;

/// An argument with its type erased. One made by [`Output`] borrows its memory exclusively.
pub struct Argument<'a>(pub(crate) Given<'a>);

pub(crate) enum Given<'a> {
    /// A single tensor is a list of one.
    Tensors(Vec<Region<'a>>),
    PerTensor(Region<'a>),
    Scalar(Region<'a>),
    Host(Vec<u32>),
    Index,
}

#[diagnostic::do_not_recommend]
impl<V: Value> Input<V> for V {
    fn input(&self) -> Argument<'_> {
        Argument(Given::Host(words_of(*self)))
    }
}

macro_rules! indices {
    ($($ty:ty)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Input<$ty> for Index {
            fn input(&self) -> Argument<'_> {
                Argument(Given::Index)
            }
        }
    )*};
}

indices!(u32 u64 usize);

macro_rules! device_values {
    ($($kind:ident)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<V: Value> Input<V> for &$kind<V> {
            fn input(&self) -> Argument<'_> {
                Argument(Given::$kind(self.memory.region()))
            }
        }

        #[diagnostic::do_not_recommend]
        impl<V: Value> Output<V> for &mut $kind<V> {
            fn output(&mut self) -> Argument<'_> {
                Argument(Given::$kind(self.memory.region()))
            }
        }
    )*};
}

device_values!(Scalar PerTensor);
