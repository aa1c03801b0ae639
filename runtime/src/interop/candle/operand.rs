//! What a kernel's `apply` takes.

use candle_core::{Tensor, Var};

use super::{format_of, memory_of};
use crate::base::{Format, Holds, Layout, Result, Value, words_of};
use crate::device::ExternalMemory;
use crate::launch::{Argument, ArgumentKind, Index, Unused, WrappingIndex};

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

impl OwnedArgument {
    pub(super) fn tensor(&self) -> Option<(&Tensor, Format)> {
        if let Self::Tensor(tensor, format) = self { Some((tensor, *format)) } else { None }
    }

    /// A tensor's memory, whatever its strides.
    pub(super) fn memory(&self) -> Result<Option<(ExternalMemory<'static>, Layout)>> {
        let Self::Tensor(tensor, format) = self else { return Ok(None) };
        let strides = Vec::from_iter(tensor.stride().iter().map(|&stride| stride as isize));
        let layout = Layout::new(tensor.dims(), &strides)?;
        Ok(Some((memory_of(tensor, *format, layout.span())?, layout)))
    }
}

/// Calls `work` with an argument for each output, and then for each input.
pub(super) fn with_arguments<T>(
    outputs: &[OwnedArgument],
    inputs: &[OwnedArgument],
    work: impl FnOnce(&mut [Argument]) -> Result<T>,
) -> Result<T> {
    let operands = outputs.iter().chain(inputs);
    let borrows = operands.clone().map(OwnedArgument::memory).collect::<Result<Vec<_>>>()?;
    let args = operands.zip(&borrows).map(|pair| match pair {
        (_, Some((memory, layout))) => ArgumentKind::Shaped(memory.region(), layout),
        (OwnedArgument::Host(words), _) => ArgumentKind::Host(words.clone()),
        (&OwnedArgument::Index { may_wrap }, _) => ArgumentKind::Index { may_wrap },
        _ => ArgumentKind::Unused,
    });
    let args = args.map(Argument::new).enumerate();
    let args = args.map(|(at, arg)| if at < outputs.len() { arg.exclusive() } else { arg });
    work(&mut Vec::from_iter(args))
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
