//! What the lists and slices among a launch's arguments can hold.

use bytemuck::TransparentWrapper;
use half::{bf16, f16};

use super::{Borrowed, BorrowedMut, Buffer, View, ViewMut};
use crate::base::{Holds, f8e4m3, f8e5m2};
use crate::launch::Argument;

/// What a list can hold.
pub trait ListItem<V> {
    fn as_view(&self) -> View<'_, V>;

    fn input(list: &[Self]) -> Argument<'_>
    where
        Self: Sized,
    {
        Argument::of_tensors(list.iter().map(|item| item.as_view().region))
    }
}

pub trait ListItemMut<V>: ListItem<V> {
    fn as_view_mut(&mut self) -> ViewMut<'_, V>;

    fn output(list: &mut [Self]) -> Argument<'_>
    where
        Self: Sized,
    {
        Argument::of_tensors(list.iter_mut().map(|item| item.as_view_mut().region))
    }
}

macro_rules! list_items {
    ($([$($generics:tt)*] $ty:ty: $as_view:path $(, $as_view_mut:path)?;)*) => {$(
        impl<V, $($generics)*> ListItem<V> for $ty {
            fn as_view(&self) -> View<'_, V> {
                $as_view(self)
            }
        }

        list_items!(@mutable [$($generics)*] $ty: $($as_view_mut)?);
    )*};
    (@mutable $generics:tt $ty:ty:) => {};
    (@mutable [$($generics:tt)*] $ty:ty: $as_view_mut:path) => {
        impl<V, $($generics)*> ListItemMut<V> for $ty {
            fn as_view_mut(&mut self) -> ViewMut<'_, V> {
                $as_view_mut(self)
            }
        }
    };
}

list_items! {
    [S: Holds<V>] Buffer<S>: Self::view, Self::view_mut;
    [S: Holds<V>] [S]: View::from, ViewMut::from;
    [S: Holds<V>] Vec<S>: View::from, ViewMut::from;
    [] Borrowed<'_, V>: Self::view;
    [] BorrowedMut<'_, V>: Self::view, Self::view_mut;
    [T: ListItem<V> + ?Sized] &T: T::as_view;
    [T: ListItem<V> + ?Sized] &mut T: T::as_view;
}

macro_rules! views {
    ($($view:ident)*) => {$(
        impl<V> ListItem<V> for $view<'_, V> {
            fn as_view(&self) -> View<'_, V> {
                View::new(self.region)
            }

            fn input(list: &[Self]) -> Argument<'_> {
                Argument::of_list(Self::peel_slice(list))
            }
        }
    )*};
}

views!(View ViewMut);

impl<V> ListItemMut<V> for ViewMut<'_, V> {
    fn as_view_mut(&mut self) -> ViewMut<'_, V> {
        self.view_mut()
    }

    fn output(list: &mut [Self]) -> Argument<'_> {
        ListItem::input(list)
    }
}

impl<V, T: ListItemMut<V> + ?Sized> ListItemMut<V> for &mut T {
    fn as_view_mut(&mut self) -> ViewMut<'_, V> {
        T::as_view_mut(self)
    }
}

/// What a slice can hold: the tensors of a list, or the elements of one tensor on the host.
pub trait SliceItem<V>: Sized {
    fn views_of(items: &[Self]) -> impl Iterator<Item = View<'_, V>>;

    fn input(items: &[Self]) -> Argument<'_> {
        Argument::of_tensors(Self::views_of(items).map(|view| view.region))
    }
}

pub trait SliceItemMut<V>: SliceItem<V> {
    fn views_of_mut(items: &mut [Self]) -> impl Iterator<Item = ViewMut<'_, V>>;

    fn output(items: &mut [Self]) -> Argument<'_> {
        Argument::of_tensors(Self::views_of_mut(items).map(|view| view.region))
    }
}

impl<V, T: ListItem<V>> SliceItem<V> for T {
    fn views_of(items: &[T]) -> impl Iterator<Item = View<'_, V>> {
        items.iter().map(T::as_view)
    }

    fn input(items: &[T]) -> Argument<'_> {
        <T as ListItem<V>>::input(items)
    }
}

impl<V, T: ListItemMut<V>> SliceItemMut<V> for T {
    fn views_of_mut(items: &mut [T]) -> impl Iterator<Item = ViewMut<'_, V>> {
        items.iter_mut().map(T::as_view_mut)
    }

    fn output(items: &mut [T]) -> Argument<'_> {
        <T as ListItemMut<V>>::output(items)
    }
}

macro_rules! elements {
    ($($value:ty: $($ty:ty)*;)*) => {$($(
        impl SliceItem<$value> for $ty {
            fn views_of(items: &[Self]) -> impl Iterator<Item = View<'_, $value>> {
                std::iter::once(items.into())
            }
        }

        impl SliceItemMut<$value> for $ty {
            fn views_of_mut(items: &mut [Self]) -> impl Iterator<Item = ViewMut<'_, $value>> {
                std::iter::once(items.into())
            }
        }
    )*)*};
}

elements! {
    f32: f32 f16 bf16 f8e4m3 f8e5m2;
    u32: u32 u16 u8;
    i32: i32 i16 i8;
    f64: f64;
    u64: u64;
    i64: i64;
    bool: bool;
}
