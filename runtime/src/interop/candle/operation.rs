//! A kernel and its backward kernel, as one operation on candle's tensors.

use std::sync::Arc;

use candle_core::{DType, Tensor, Var};

use super::saved::Saved;
use super::{failure, format_of, graph, memory_of};
use crate::base::{Error, Format, Holds, Layout, Result, Value, words_of};
use crate::device::{ExternalMemory, Mode};
use crate::kernel::{BackwardEntry, Entry, TypeLayout};
use crate::launch::planner::Planner;
use crate::launch::{Argument, ArgumentKind, Index, Unused, WrappingIndex, axes};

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
pub type Applied<T> = candle_core::Result<T>;

/// Stands for a `&mut` parameter, whose tensor `apply` makes.
pub fn output() -> Result<OwnedArgument> {
    Ok(OwnedArgument::Unused)
}

/// Runs `forward`, and leaves `backward` for candle's backward pass. It returns a tensor for each
/// output that is a float.
pub fn apply<const OUTPUTS: usize>(
    forward: Entry,
    backward: BackwardEntry,
    operands: Vec<Result<OwnedArgument>>,
) -> Applied<[Tensor; OUTPUTS]> {
    let (def, name) = (forward.def(), forward.def().name);
    let operands = operands.into_iter().collect::<Result<Vec<_>>>();
    let operands = operands.map_err(|error| error.during(format_args!("apply `{name}`")))?;
    let no_tensor =
        || Error::invalid(format!("cannot apply `{name}` to no tensor; call it directly"));
    let device = operands.iter().find_map(OwnedArgument::tensor).ok_or_else(no_tensor)?.0.device();
    let pullback = Arc::new(Pullback::new(forward, backward, &operands)?);

    let run = |planner: Planner| {
        let outputs = (0..=def.params.len())
            .filter(|&at| def.operand(at).1.writes() && def.operand(at).2.is_float());
        let outputs = outputs.enumerate().map(|(number, operand)| {
            let (shape, is_filled) = planner.output_shape(operand);
            let (dtype, format) = storage_for(def.operand(operand).2, &operands);
            let (parents, pullback) = (tensors_in(&pullback.varied), pullback.clone());
            let gradients =
                Arc::new(move |upstream: &Tensor| pullback.gradients(number, upstream, format));
            let like = (shape[..].into(), dtype, device.clone());
            let tensor = graph::attach(name, like, parents, gradients).map_err(failure)?;
            let layout = Layout::row_major(&shape)?;
            let memory = memory_of(&tensor, format, layout.span())?;
            if !is_filled {
                axes::fill(
                    memory.region(),
                    &layout,
                    vec![0; def.operand(operand).2.words()],
                    forward,
                )?;
            }
            Ok((operand, tensor, memory, layout))
        });
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        let args = outputs.iter().map(|(operand, _, memory, layout)| {
            (*operand, Argument::new(ArgumentKind::Shaped(memory.region(), layout)).exclusive())
        });
        let args = Vec::from_iter(args);
        args.iter()
            .fold(planner, |planner, (operand, out)| planner.with_tensor(*operand, out))
            .run(Mode::Elements)?;
        let tensors = Vec::from_iter(outputs.iter().map(|output| output.1.clone()));
        tensors
            .try_into()
            .map_err(|_| Error::invalid("it has another number of outputs; call its own `apply`"))
    };
    Ok(with_arguments(&[], &operands, |args| forward.with_planner(args, run))?)
}

/// An output is stored as the input tensors of its type are, or as that type itself if they differ.
fn storage_for(output: &TypeLayout, inputs: &[OwnedArgument]) -> (DType, Format) {
    let own =
        if output.words() == 2 { (DType::F64, Format::F64) } else { (DType::F32, Format::F32) };
    let holders = inputs
        .iter()
        .filter_map(OwnedArgument::tensor)
        .filter(|(_, format)| format.computed() == own.1);
    let stored = holders.map(|(tensor, format)| (tensor.dtype(), format));
    stored.reduce(|a, b| if a == b { a } else { own }).unwrap_or(own)
}

/// What the backward pass needs of one `apply`.
struct Pullback {
    name: &'static str,
    backward: BackwardEntry,
    inputs: Vec<OwnedArgument>,
    /// Each float input if candle tracks it, and otherwise `Unused`.
    varied: Vec<OwnedArgument>,
    saved: Vec<(&'static str, Saved)>,
}

impl Pullback {
    fn new(forward: Entry, backward: BackwardEntry, operands: &[OwnedArgument]) -> Result<Self> {
        let params =
            forward.def().params.iter().zip(operands).filter(|(param, _)| !param.access.writes());
        let tracked = |operand: &OwnedArgument| match operand.tensor() {
            Some((tensor, _)) if tensor.track_op() => operand.clone(),
            _ => OwnedArgument::Unused,
        };
        let floats = params.clone().filter(|(param, _)| param.layout.is_float());
        let varied = Vec::from_iter(floats.map(|(_, operand)| tracked(operand)));
        let saved =
            if tensors_in(&varied).is_empty() { Vec::new() } else { save(forward, operands)? };
        let inputs = params.map(|(_, operand)| operand.clone()).collect();
        Ok(Self { name: forward.def().name, backward, inputs, varied, saved })
    }

    /// The varied inputs' gradients, given that of one output, which has this format.
    fn gradients(&self, output: usize, upstream: &Tensor, format: Format) -> Result<Vec<Tensor>> {
        let Self { name, backward, inputs, varied, saved } = self;
        let gradients =
            varied.iter().map(|it| it.blank_gradient(name)).collect::<Result<Vec<_>>>()?;
        let format = if format == Format::F64 {
            format_of::<f64>(upstream)
        } else {
            format_of::<f32>(upstream)
        }?;
        let upstreams = (0..backward.upstreams).map(|at| match at == output {
            true => OwnedArgument::Tensor(upstream.clone(), format),
            false => OwnedArgument::Unused,
        });
        let inputs = Vec::from_iter(inputs.iter().cloned().chain(upstreams));
        with_arguments(&gradients, &inputs, |args| backward.launch(args))?;
        // Afterwards, so that a write by another thread during the launch is seen too.
        if let Some((input, _)) = saved.iter().find(|(_, saved)| saved.is_overwritten()) {
            return Err(Error::invalid(format!(
                "cannot go backward through `{name}`: its input `{input}` has been written since \
                 the forward pass; call `backward` before the step or launch, or apply it again"
            )));
        }
        Ok(tensors_in(&gradients))
    }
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
