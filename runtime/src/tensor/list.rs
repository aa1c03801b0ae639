//! The many spellings of "a tensor, or a list of them".

use super::list_items::{ListItemMut, SliceItem, SliceItemMut};
use super::{Borrowed, BorrowedMut, Buffer, View, ViewMut};
use crate::base::Holds;
use crate::launch::{Argument, Input, Output};

/// A buffer, a view or a list, to be read as `V`s.
///
/// One tensor is a `&buffer`, a view, a [`Borrowed`] tensor, or a slice or `&Vec` of numbers, which
/// is on the CPU. A list is a `Vec`, array or slice of those or of references to them. A single
/// tensor counts as a list of one. A [`BoundList`](crate::BoundList) makes repeated launches cheaper.
///
/// ```
#[doc = include_str!("../../examples/with_slices.rs")]
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tensor of `{V}`, or a list of them",
    note = "pass a `&Buffer`, a view, or a `Vec`, array or slice of them"
)]
pub trait Tensors<V>: Input<V> {
    /// A view of each tensor, in order.
    fn views(&self) -> Vec<View<'_, V>>;
}

/// A buffer, a view or a list, to be written as `V`s: like [`Tensors`], but with `&mut`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a writable tensor of `{V}`, or a list of them",
    note = "pass a `&mut Buffer`, a mutable view, or a `Vec`, array or slice of them"
)]
pub trait TensorsMut<V>: Tensors<V> + Output<V> {
    /// A mutable view of each tensor, in order.
    fn views_mut(&mut self) -> Vec<ViewMut<'_, V>>;
}

// The forms are listed one by one: a blanket impl would overlap the one for host values.
macro_rules! readable {
    ($this:ident => $items:expr; $([$($generics:tt)*] $ty:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<V, $($generics)*> Tensors<V> for $ty {
            fn views(&$this) -> Vec<View<'_, V>> {
                SliceItem::views_of($items).collect()
            }
        }

        #[diagnostic::do_not_recommend]
        impl<V, $($generics)*> Input<V> for $ty {
            fn input(&$this) -> Argument<'_> {
                SliceItem::<V>::input($items)
            }
        }
    )*};
}

macro_rules! writable {
    ($this:ident => $items:expr; $([$($generics:tt)*] $ty:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<V, $($generics)*> TensorsMut<V> for $ty {
            fn views_mut(&mut $this) -> Vec<ViewMut<'_, V>> {
                SliceItemMut::views_of_mut($items).collect()
            }
        }

        #[diagnostic::do_not_recommend]
        impl<V, $($generics)*> Output<V> for $ty {
            fn output(&mut $this) -> Argument<'_> {
                SliceItemMut::<V>::output($items).exclusive()
            }
        }
    )*};
}

readable! { self => std::slice::from_ref(self);
    [S: Holds<V>] &Buffer<S>;
    [S: Holds<V>] &mut Buffer<S>;
    [] View<'_, V>;
    [] &View<'_, V>;
    [] ViewMut<'_, V>;
    [] &ViewMut<'_, V>;
    [] &mut ViewMut<'_, V>;
    [] Borrowed<'_, V>;
    [] &Borrowed<'_, V>;
    [] BorrowedMut<'_, V>;
    [] &BorrowedMut<'_, V>;
    [] &mut BorrowedMut<'_, V>;
}

readable! { self => &self[..];
    [T: SliceItem<V>] Vec<T>;
    [T: SliceItem<V>] &Vec<T>;
    [T: SliceItem<V>] &mut Vec<T>;
    [T: SliceItem<V>] &[T];
    [T: SliceItem<V>] &mut [T];
    [T: SliceItem<V>, const N: usize] &[T; N];
    [T: SliceItem<V>, const N: usize] &mut [T; N];
    [S: Holds<V>, const N: usize] [&Buffer<S>; N];
    [S: Holds<V>, const N: usize] [&mut Buffer<S>; N];
    [S: Holds<V>, const N: usize] [&[S]; N];
    [S: Holds<V>, const N: usize] [&Vec<S>; N];
    [S: Holds<V>, const N: usize] [&mut Vec<S>; N];
    [S: Holds<V>, const N: usize] [&mut [S]; N];
    [const N: usize] [Borrowed<'_, V>; N];
    [const N: usize] [&Borrowed<'_, V>; N];
    [const N: usize] [BorrowedMut<'_, V>; N];
    [const N: usize] [&BorrowedMut<'_, V>; N];
    [const N: usize] [&mut BorrowedMut<'_, V>; N];
    [const N: usize] [View<'_, V>; N];
    [const N: usize] [ViewMut<'_, V>; N];
}

writable! { self => std::slice::from_mut(self);
    [S: Holds<V>] &mut Buffer<S>;
    [] ViewMut<'_, V>;
    [] &mut ViewMut<'_, V>;
    [] BorrowedMut<'_, V>;
    [] &mut BorrowedMut<'_, V>;
}

writable! { self => &mut self[..];
    [T: ListItemMut<V>] Vec<T>;
    [T: SliceItemMut<V>] &mut Vec<T>;
    [T: SliceItemMut<V>] &mut [T];
    [T: SliceItemMut<V>, const N: usize] &mut [T; N];
    [S: Holds<V>, const N: usize] [&mut Buffer<S>; N];
    [S: Holds<V>, const N: usize] [&mut [S]; N];
    [S: Holds<V>, const N: usize] [&mut Vec<S>; N];
    [const N: usize] [BorrowedMut<'_, V>; N];
    [const N: usize] [&mut BorrowedMut<'_, V>; N];
    [const N: usize] [ViewMut<'_, V>; N];
}
