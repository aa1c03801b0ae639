//! What the lists and slices among a launch's arguments can hold.

use bytemuck::TransparentWrapper;

use crate::argument::Argument;
use crate::{Borrowed, BorrowedMut, Buffer, Holds, View, ViewMut, bf16, f16};

/// What a list can hold.
pub trait Member<V> {
    fn lend(&self) -> View<'_, V>;

    fn input(list: &[Self]) -> Argument<'_>
    where
        Self: Sized,
    {
        Argument::of_tensors(list.iter().map(|member| member.lend().region))
    }
}

pub trait MemberMut<V>: Member<V> {
    fn lend_mut(&mut self) -> ViewMut<'_, V>;

    fn output(list: &mut [Self]) -> Argument<'_>
    where
        Self: Sized,
    {
        Argument::of_tensors(list.iter_mut().map(|member| member.lend_mut().region))
    }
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
    [] Borrowed<'_, V>: Self::view;
    [] BorrowedMut<'_, V>: Self::view, Self::view_mut;
    [T: Member<V> + ?Sized] &T: T::lend;
    [T: Member<V> + ?Sized] &mut T: T::lend;
}

macro_rules! views {
    ($($view:ident)*) => {$(
        impl<V> Member<V> for $view<'_, V> {
            fn lend(&self) -> View<'_, V> {
                View::new(self.region)
            }

            fn input(list: &[Self]) -> Argument<'_> {
                Argument::of_list(Self::peel_slice(list))
            }
        }
    )*};
}

views!(View ViewMut);

impl<V> MemberMut<V> for ViewMut<'_, V> {
    fn lend_mut(&mut self) -> ViewMut<'_, V> {
        self.view_mut()
    }

    fn output(list: &mut [Self]) -> Argument<'_> {
        Member::input(list)
    }
}

impl<V, T: MemberMut<V> + ?Sized> MemberMut<V> for &mut T {
    fn lend_mut(&mut self) -> ViewMut<'_, V> {
        T::lend_mut(self)
    }
}

/// What a slice can hold: the members of a list, or the elements of one tensor on the host.
pub trait Item<V>: Sized {
    fn lend_all(items: &[Self]) -> impl Iterator<Item = View<'_, V>>;

    fn input(items: &[Self]) -> Argument<'_> {
        Argument::of_tensors(Self::lend_all(items).map(|view| view.region))
    }
}

pub trait ItemMut<V>: Item<V> {
    fn lend_all_mut(items: &mut [Self]) -> impl Iterator<Item = ViewMut<'_, V>>;

    fn output(items: &mut [Self]) -> Argument<'_> {
        Argument::of_tensors(Self::lend_all_mut(items).map(|view| view.region))
    }
}

impl<V, T: Member<V>> Item<V> for T {
    fn lend_all(items: &[T]) -> impl Iterator<Item = View<'_, V>> {
        items.iter().map(T::lend)
    }

    fn input(items: &[T]) -> Argument<'_> {
        <T as Member<V>>::input(items)
    }
}

impl<V, T: MemberMut<V>> ItemMut<V> for T {
    fn lend_all_mut(items: &mut [T]) -> impl Iterator<Item = ViewMut<'_, V>> {
        items.iter_mut().map(T::lend_mut)
    }

    fn output(items: &mut [T]) -> Argument<'_> {
        <T as MemberMut<V>>::output(items)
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
