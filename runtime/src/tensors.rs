//! The many spellings of "a tensor, or a list of them".

use self::member::{Member, MemberMut};
use crate::argument::{Argument, Given};
use crate::{Buffer, Holds, Input, Output, View, ViewMut};

/// A buffer, a view or a list, to be read as `V`s.
///
/// That is `&buffer` or a view, or a `Vec`, array or slice of buffers, of references to buffers,
/// or of views. A single tensor counts as a list of one.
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

mod member {
    use crate::{Buffer, Holds, View, ViewMut};

    /// What a list can hold.
    pub trait Member<V> {
        fn lend(&self) -> View<'_, V>;
    }

    pub trait MemberMut<V>: Member<V> {
        fn lend_mut(&mut self) -> ViewMut<'_, V>;
    }

    impl<V, S: Holds<V>> Member<V> for Buffer<S> {
        fn lend(&self) -> View<'_, V> {
            self.view()
        }
    }

    impl<V> Member<V> for View<'_, V> {
        fn lend(&self) -> View<'_, V> {
            self.clone()
        }
    }

    impl<V> Member<V> for ViewMut<'_, V> {
        fn lend(&self) -> View<'_, V> {
            self.view()
        }
    }

    impl<V, T: Member<V>> Member<V> for &T {
        fn lend(&self) -> View<'_, V> {
            T::lend(self)
        }
    }

    impl<V, T: Member<V>> Member<V> for &mut T {
        fn lend(&self) -> View<'_, V> {
            T::lend(self)
        }
    }

    impl<V, S: Holds<V>> MemberMut<V> for Buffer<S> {
        fn lend_mut(&mut self) -> ViewMut<'_, V> {
            self.view_mut()
        }
    }

    impl<V> MemberMut<V> for ViewMut<'_, V> {
        fn lend_mut(&mut self) -> ViewMut<'_, V> {
            self.view_mut()
        }
    }

    impl<V, T: MemberMut<V>> MemberMut<V> for &mut T {
        fn lend_mut(&mut self) -> ViewMut<'_, V> {
            T::lend_mut(self)
        }
    }
}

// The forms are listed one by one: a blanket impl would overlap the one for host values.
macro_rules! readable {
    ($members:path: $([$($generics:tt)*] $ty:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<V, $($generics)*> Tensors<V> for $ty {
            fn views(&self) -> Vec<View<'_, V>> {
                $members(self).iter().map(Member::lend).collect()
            }
        }

        #[diagnostic::do_not_recommend]
        impl<V, $($generics)*> Input<V> for $ty {
            fn input(&self) -> Argument<'_> {
                Argument(Given::Tensors(self.views().into_iter().map(|view| view.region).collect()))
            }
        }
    )*};
}

macro_rules! writable {
    ($members:path: $([$($generics:tt)*] $ty:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<V, $($generics)*> TensorsMut<V> for $ty {
            fn views_mut(&mut self) -> Vec<ViewMut<'_, V>> {
                $members(self).iter_mut().map(MemberMut::lend_mut).collect()
            }
        }

        #[diagnostic::do_not_recommend]
        impl<V, $($generics)*> Output<V> for $ty {
            fn output(&mut self) -> Argument<'_> {
                let views = self.views_mut().into_iter();
                Argument(Given::Tensors(views.map(|view| view.region).collect()))
            }
        }
    )*};
}

readable! { std::slice::from_ref:
    [S: Holds<V>] &Buffer<S>;
    [S: Holds<V>] &mut Buffer<S>;
    [] View<'_, V>;
    [] &View<'_, V>;
    [] ViewMut<'_, V>;
    [] &ViewMut<'_, V>;
    [] &mut ViewMut<'_, V>;
}

readable! { std::convert::identity:
    [T: Member<V>] Vec<T>;
    [T: Member<V>] &Vec<T>;
    [T: Member<V>] &mut Vec<T>;
    [T: Member<V>] &[T];
    [T: Member<V>] &mut [T];
    [T: Member<V>, const N: usize] &[T; N];
    [T: Member<V>, const N: usize] &mut [T; N];
    [S: Holds<V>, const N: usize] [&Buffer<S>; N];
    [S: Holds<V>, const N: usize] [&mut Buffer<S>; N];
    [const N: usize] [View<'_, V>; N];
    [const N: usize] [ViewMut<'_, V>; N];
}

writable! { std::slice::from_mut:
    [S: Holds<V>] &mut Buffer<S>;
    [] ViewMut<'_, V>;
    [] &mut ViewMut<'_, V>;
}

writable! { std::convert::identity:
    [T: MemberMut<V>] Vec<T>;
    [T: MemberMut<V>] &mut Vec<T>;
    [T: MemberMut<V>] &mut [T];
    [T: MemberMut<V>, const N: usize] &mut [T; N];
    [S: Holds<V>, const N: usize] [&mut Buffer<S>; N];
    [const N: usize] [ViewMut<'_, V>; N];
}
