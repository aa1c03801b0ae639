//! Arguments for a kernel's parameters of 8 or 16 bits.
//!
//! A buffer of `u8` is an [`Input`] of `u32` alone, and callers infer types from that. So these
//! parameters have traits of their own, and a launch checks that a tensor has their very format.

use half::{bf16, f16};

use super::{Chunks, PerTensor, Scalar, Shaped, ShapedMut, Tensors, TensorsMut};
use crate::launch::{Argument, ArgumentKind, Input, Output, Unused};

/// As [`Input`], for a parameter of 8 or 16 bits.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel's `{V}` parameter",
    label = "not an input of `{V}`",
    note = "pass a `{V}`, or a `&Buffer`, view, list, `&Scalar` or `&PerTensor` of `{V}`s"
)]
pub trait NarrowInput<V> {
    #[doc(hidden)]
    fn input(&self) -> Argument<'_>;
}

/// As [`Output`], for a parameter or a result of 8 or 16 bits.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel's `&mut {V}` parameter",
    label = "not an output of `{V}`",
    note = "pass a `&mut Buffer`, mutable view, list, `&mut Scalar` or `&mut PerTensor` of `{V}`s"
)]
pub trait NarrowOutput<V> {
    #[doc(hidden)]
    fn output(&mut self) -> Argument<'_>;
}

/// Implements both traits for `$narrow`, by those of the type that each argument has already.
macro_rules! narrow {
    (@inputs $narrow:ty: $([$($generics:tt)*] $argument:ty as $held:ty),*) => {
        $(#[diagnostic::do_not_recommend]
        impl<$($generics)*> NarrowInput<$narrow> for $argument {
            fn input(&self) -> Argument<'_> {
                Input::<$held>::input(self)
            }
        })*

        #[diagnostic::do_not_recommend]
        impl<T: NarrowInput<$narrow>> NarrowInput<$narrow> for Option<T> {
            fn input(&self) -> Argument<'_> {
                self.as_ref().map_or(Argument::new(ArgumentKind::Unused), T::input)
            }
        }
    };
    (@outputs $narrow:ty: $([$($generics:tt)*] $argument:ty as $held:ty),*) => {
        $(#[diagnostic::do_not_recommend]
        impl<$($generics)*> NarrowOutput<$narrow> for $argument {
            fn output(&mut self) -> Argument<'_> {
                Output::<$held>::output(self)
            }
        })*

        #[diagnostic::do_not_recommend]
        impl<T: NarrowOutput<$narrow>> NarrowOutput<$narrow> for Option<T> {
            fn output(&mut self) -> Argument<'_> {
                self.as_mut().map_or(Argument::new(ArgumentKind::Unused), T::output)
            }
        }
    };
    ($($narrow:ty as $wide:ty),*) => {$(
        narrow!(@inputs $narrow: [T: Tensors<$wide>] T as $wide, [] Shaped<'_, $wide> as $wide,
            [] &Shaped<'_, $wide> as $wide, [] ShapedMut<'_, $wide> as $wide,
            [] &ShapedMut<'_, $wide> as $wide, [] Unused as $wide, [] $narrow as $narrow, [T: Tensors<$wide>] Chunks<T> as $wide,
            [] &Scalar<$narrow> as $narrow, [] &PerTensor<$narrow> as $narrow);
        narrow!(@outputs $narrow: [T: TensorsMut<$wide>] T as $wide, [] ShapedMut<'_, $wide> as $wide,
            [] &mut ShapedMut<'_, $wide> as $wide, [] Unused as $wide, [T: TensorsMut<$wide>] Chunks<T> as $wide,
            [] &mut Scalar<$narrow> as $narrow, [] &mut PerTensor<$narrow> as $narrow);
    )*};
}

narrow!(u8 as u32, u16 as u32, i8 as i32, i16 as i32, f16 as f32, bf16 as f32);
