//! A kernel and its backward kernel, as one operation on candle's tensors.

use std::sync::Arc;

use candle_core::{DType, Tensor, Var};

use super::saved::Saved;
use super::{failure, format_of, graph, memory_of};
use crate::base::{Error, Format, Holds, Layout, Result, Value, words_of};
use crate::device::{ExternalMemory, Mode};
use crate::kernel::Entry;
use crate::launch::planner::Planner;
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

#[allow(missing_docs, reason = "public only for generated code")]
pub type Applied = candle_core::Result<Tensor>;

/// Runs the first kernel, and leaves the second for candle's backward pass. The result is stored as
/// the tensors that hold an `R` are, or as an `R` if they differ.
pub fn apply<R: Holds<R>>(
    [forward, backward]: [Entry; 2],
    operands: Vec<Result<OwnedArgument>>,
) -> Applied {
    let name = forward.def().name;
    let operands = operands.into_iter().collect::<Result<Vec<_>>>();
    let operands = operands.map_err(|error| error.during(format_args!("apply `{name}`")))?;
    let tensors = operands.iter().filter_map(OwnedArgument::tensor);
    let no_tensor =
        || Error::invalid(format!("cannot apply `{name}` to no tensor; call it directly"));
    let device = tensors.clone().next().ok_or_else(no_tensor)?.0.device().clone();
    let own = (if R::FORMAT == Format::F64 { DType::F64 } else { DType::F32 }, R::FORMAT);
    let holders = tensors.filter(|(_, format)| format.computed() == R::FORMAT);
    let stored = holders.map(|(tensor, format)| (tensor.dtype(), format));
    let (dtype, format) = stored.reduce(|a, b| if a == b { a } else { own }).unwrap_or(own);

    let params = forward.def().params.iter().zip(&operands);
    let floats = params.filter(|(param, _)| param.layout.is_float()).map(|(_, operand)| operand);
    let tracked = |operand: &OwnedArgument| {
        operand.tensor().filter(|(it, _)| it.track_op()).map(|_| operand.clone())
    };
    let varied =
        Vec::from_iter(floats.map(|operand| tracked(operand).unwrap_or(OwnedArgument::Unused)));
    let parents = tensors_in(&varied);

    let inputs = operands.clone();
    let saved = if parents.is_empty() { Vec::new() } else { save(forward, &inputs)? };
    let gradients = move |upstream: &Tensor| {
        let gradients = varied.iter().map(|it| it.blank_gradient(name));
        let gradients = gradients.collect::<Result<Vec<_>>>()?;
        let upstream = OwnedArgument::Tensor(upstream.clone(), format_of::<R>(upstream)?);
        let inputs = [&inputs[..], &[upstream]].concat();
        with_arguments(&gradients, &inputs, |args| backward.backward(args))?;
        // Afterwards, so that a write by another thread during the launch is seen too.
        if let Some((input, _)) = saved.iter().find(|(_, saved)| saved.is_overwritten()) {
            return Err(Error::invalid(format!(
                "cannot go backward through `{name}`: its input `{input}` has been written since \
                 the forward pass; call `backward` before the step or launch, or apply it again"
            )));
        }
        Ok(tensors_in(&gradients))
    };
    let run = |planner: Planner| {
        let layout = Layout::row_major(planner.shape().unwrap_or(&[]))?;
        let like = (layout.shape[..].into(), dtype, device);
        let result = graph::attach(name, like, parents, Arc::new(gradients)).map_err(failure)?;
        let memory = memory_of(&result, format, layout.span())?;
        let out = Argument::new(ArgumentKind::Shaped(memory.region(), &layout)).exclusive();
        planner.with_output(&out)?.run(Mode::Elements)?;
        Ok(result)
    };
    Ok(with_arguments(&[], &operands, |args| forward.with_planner(args, run))?)
}

/// Begins to watch the tensors among a kernel's inputs, and gives each its parameter's name.
fn save(kernel: Entry, inputs: &[OwnedArgument]) -> Result<Vec<(&'static str, Saved)>> {
    let mut all = Vec::new();
    for (param, input) in kernel.def().params.iter().zip(inputs) {
        let saved = input.memory()?.and_then(|(memory, _)| Saved::new(memory));
        all.extend(saved.map(|saved| (param.name, saved)));
    }
    Ok(all)
}

fn tensors_in(operands: &[OwnedArgument]) -> Vec<Tensor> {
    operands.iter().filter_map(|it| Some(it.tensor()?.0.clone())).collect()
}

impl OwnedArgument {
    fn tensor(&self) -> Option<(&Tensor, Format)> {
        if let Self::Tensor(tensor, format) = self { Some((tensor, *format)) } else { None }
    }

    /// A new tensor like this one, if it is one, to be written in full. It is in candle's graph, so
    /// that a backward pass through it fails instead of taking it for a constant.
    fn blank_gradient(&self, name: &'static str) -> Result<Self> {
        let Self::Tensor(input, format) = self else { return Ok(Self::Unused) };
        let refuse = move |_: &Tensor| {
            Err(Error::invalid(format!(
                "`{name}` has no second derivative; `detach` its gradients, or write it in \
                 candle's own operations"
            )))
        };
        let like = (input.shape().clone(), input.dtype(), input.device().clone());
        let tensor = graph::attach(name, like, vec![input.clone()], Arc::new(refuse));
        Ok(Self::Tensor(tensor.map_err(failure)?, *format))
    }

    /// A tensor's memory, whatever its strides.
    fn memory(&self) -> Result<Option<(ExternalMemory<'static>, Layout)>> {
        let Self::Tensor(tensor, format) = self else { return Ok(None) };
        let strides = Vec::from_iter(tensor.stride().iter().map(|&stride| stride as isize));
        let layout = Layout::new(tensor.dims(), &strides)?;
        Ok(Some((memory_of(tensor, *format, layout.span())?, layout)))
    }
}

/// Calls `work` with an argument for each output, and then for each input.
fn with_arguments<T>(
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
