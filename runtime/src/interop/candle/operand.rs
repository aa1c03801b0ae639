//! What a kernel's `apply` takes.

use candle_core::{Tensor, Var};

use super::format_of;
use crate::base::{Format, Holds, Result, Value, words_of};
use crate::launch::{Index, Unused, WrappingIndex};

/// An argument of a kernel's `apply`, for a parameter of type `V`: a `&Tensor`, a `&Var`, a `V`,
/// an [`Index`] or [`WrappingIndex`], [`Unused`], or an `Option` of these.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be applied as a kernel's `{V}` parameter",
    note = "pass a `{V}`, or a `&Tensor` that holds `{V}`s"
)]
pub trait Operand<V> {
    #[doc(hidden)]
    fn keep(self) -> Result<OwnedArgument>;
}

/// An argument that lasts until the backward pass.
#[derive(Clone)]
pub enum OwnedArgument {
    Tensor(Tensor, Format),
    Host(Vec<u32>),
    Index { may_wrap: bool },
    Unused,
}

#[diagnostic::do_not_recommend]
impl<V: Value> Operand<V> for V {
    fn keep(self) -> Result<OwnedArgument> {
        Ok(OwnedArgument::Host(words_of(self)))
    }
}

#[diagnostic::do_not_recommend]
impl<V: Holds<V>> Operand<V> for &Tensor {
    fn keep(self) -> Result<OwnedArgument> {
        Ok(OwnedArgument::Tensor(self.clone(), format_of::<V>(self)?))
    }
}

#[diagnostic::do_not_recommend]
impl<V: Holds<V>> Operand<V> for &Var {
    fn keep(self) -> Result<OwnedArgument> {
        Operand::<V>::keep(self.as_tensor())
    }
}

#[diagnostic::do_not_recommend]
impl<V: Holds<V>, T: Operand<V>> Operand<V> for Option<T> {
    fn keep(self) -> Result<OwnedArgument> {
        self.map_or(Ok(OwnedArgument::Unused), T::keep)
    }
}

#[diagnostic::do_not_recommend]
impl<V: Holds<V>> Operand<V> for Unused {
    fn keep(self) -> Result<OwnedArgument> {
        Ok(OwnedArgument::Unused)
    }
}

/// A launch checks that the tensor has the parameter's very type.
macro_rules! narrow {
    ($($narrow:ty as $wide:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Operand<$narrow> for &Tensor {
            fn keep(self) -> Result<OwnedArgument> {
                Operand::<$wide>::keep(self)
            }
        }
    )*};
}

narrow!(u8 as u32, i16 as i32, half::f16 as f32, half::bf16 as f32);

macro_rules! indices {
    ($($index:ident for $ty:ty, may_wrap: $may_wrap:literal;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Operand<$ty> for $index {
            fn keep(self) -> Result<OwnedArgument> {
                Ok(OwnedArgument::Index { may_wrap: $may_wrap })
            }
        }
    )*};
}

indices! {
    Index for u32, may_wrap: false;
    Index for u64, may_wrap: false;
    Index for usize, may_wrap: false;
    WrappingIndex for u32, may_wrap: true;
}
