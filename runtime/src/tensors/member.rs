//! What the lists and slices among a launch's arguments can hold.

use crate::{Borrowed, BorrowedMut, Buffer, Holds, View, ViewMut, bf16, f16};

/// What a list can hold.
pub trait Member<V> {
    fn lend(&self) -> View<'_, V>;
}

pub trait MemberMut<V>: Member<V> {
    fn lend_mut(&mut self) -> ViewMut<'_, V>;
}

macro_rules! members {
    ($([$($generics:tt)*] $ty:ty: $lend:path $(, $lend_mut:path)?;)*) => {$(
        impl<V, $($generics)*> Member<V> for $ty {
            fn lend(&self) -> View<'_, V> {
                $lend(self)
            }
        }

        members!(@mutable [$($generics)*] $ty: $($lend_mut)?);
    )*};
    (@mutable $generics:tt $ty:ty:) => {};
    (@mutable [$($generics:tt)*] $ty:ty: $lend_mut:path) => {
        impl<V, $($generics)*> MemberMut<V> for $ty {
            fn lend_mut(&mut self) -> ViewMut<'_, V> {
                $lend_mut(self)
            }
        }
    };
}

members! {
    [S: Holds<V>] Buffer<S>: Self::view, Self::view_mut;
    [S: Holds<V>] [S]: View::from, ViewMut::from;
    [S: Holds<V>] Vec<S>: View::from, ViewMut::from;
    [] View<'_, V>: Self::clone;
    [] ViewMut<'_, V>: Self::view, Self::view_mut;
    [] Borrowed<'_, V>: Self::view;
    [] BorrowedMut<'_, V>: Self::view, Self::view_mut;
    [T: Member<V> + ?Sized] &T: T::lend;
    [T: Member<V> + ?Sized] &mut T: T::lend;
}

impl<V, T: MemberMut<V> + ?Sized> MemberMut<V> for &mut T {
    fn lend_mut(&mut self) -> ViewMut<'_, V> {
        T::lend_mut(self)
    }
}

/// What a slice can hold: the members of a list, or the elements of one tensor on the host.
pub trait Item<V>: Sized {
    fn lend_all(items: &[Self]) -> impl Iterator<Item = View<'_, V>>;
}

pub trait ItemMut<V>: Item<V> {
    fn lend_all_mut(items: &mut [Self]) -> impl Iterator<Item = ViewMut<'_, V>>;
}

impl<V, T: Member<V>> Item<V> for T {
    fn lend_all(items: &[T]) -> impl Iterator<Item = View<'_, V>> {
        items.iter().map(T::lend)
    }
}

impl<V, T: MemberMut<V>> ItemMut<V> for T {
    fn lend_all_mut(items: &mut [T]) -> impl Iterator<Item = ViewMut<'_, V>> {
        items.iter_mut().map(T::lend_mut)
    }
}

macro_rules! elements {
    ($($value:ty: $($ty:ty)*;)*) => {$($(
        impl Item<$value> for $ty {
            fn lend_all(items: &[Self]) -> impl Iterator<Item = View<'_, $value>> {
                std::iter::once(items.into())
            }
        }

        impl ItemMut<$value> for $ty {
            fn lend_all_mut(items: &mut [Self]) -> impl Iterator<Item = ViewMut<'_, $value>> {
                std::iter::once(items.into())
            }
        }
    )*)*};
}

elements! {
    f32: f32 f16 bf16;
    u32: u32 u16 u8;
    i32: i32 i16 i8;
    f64: f64;
    u64: u64;
    i64: i64;
    bool: bool;
}
