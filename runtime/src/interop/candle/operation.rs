//! A kernel and its backward kernel, as one operation on candle's tensors.

use std::sync::Arc;

use candle_core::Tensor;

use super::operand::OwnedArgument;
use super::saved::Saved;
use super::{failure, format_of, graph, memory_of, storage};
use crate::base::{Error, Format, Layout, Result};
use crate::device::{Allocation, Contents, ExternalMemory, Mode};
use crate::kernel::{BackwardEntry, Entry, Prim};
use crate::launch::planner::Planner;
use crate::launch::{Argument, ArgumentKind, axes, fields};

#[allow(missing_docs, reason = "public only for generated code")]
pub type Applied<T> = candle_core::Result<T>;

/// Stands for a `&mut` parameter, whose tensor `apply` makes.
pub fn output() -> Result<OwnedArgument> {
    Ok(OwnedArgument::Unused)
}

/// Runs `forward`, and leaves `backward` for candle's backward pass. It returns a tensor for each `&mut`
/// parameter, and then for the result or for each field of that.
pub fn apply<const OUTPUTS: usize>(
    forward: Entry,
    backward: BackwardEntry,
    operands: Vec<Result<OwnedArgument>>,
) -> Applied<[Tensor; OUTPUTS]> {
    let name = forward.def().name;
    let operands = operands.into_iter().collect::<Result<Vec<_>>>();
    let operands = operands.map_err(|error| error.during(format_args!("apply `{name}`")))?;
    let no_tensor =
        || Error::invalid(format!("cannot apply `{name}` to no tensor; call it directly"));
    let device = operands.iter().find_map(OwnedArgument::tensor).ok_or_else(no_tensor)?.0.device();
    let pullback = Arc::new(Pullback::new(forward, backward, &operands)?);
    let outputs = Outputs { kernel: forward, inputs: &operands, device, pullback };
    let tensors =
        with_arguments(&[], &operands, |args| forward.with_planner(args, |it| outputs.write(it)))?;
    let miscounted =
        |_| Error::invalid(format!("`{name}` has another number of outputs; call its own `apply`"));
    Ok(tensors.try_into().map_err(miscounted)?)
}

/// What it takes to make the tensors that an `apply` returns.
struct Outputs<'a> {
    kernel: Entry,
    inputs: &'a [OwnedArgument],
    device: &'a candle_core::Device,
    pullback: Arc<Pullback>,
}

/// A new tensor, and what the kernel writes there.
struct Output {
    operand: usize,
    /// Where it starts in each of the operand's values, if those are tuples.
    first_word: Option<usize>,
    is_filled: bool,
    tensor: Tensor,
    memory: ExternalMemory<'static>,
    layout: Layout,
}

impl Outputs<'_> {
    fn write(&self, planner: Planner) -> Result<Vec<Tensor>> {
        let (def, outputs) = (self.kernel.def(), self.blanks(&planner)?);
        for Output { operand, memory, layout, .. } in outputs.iter().filter(|it| !it.is_filled) {
            axes::fill(
                memory.region(),
                layout,
                vec![0; def.operand(*operand).2.words()],
                self.kernel,
            )?;
        }
        // A launch stores a tuple whole, so its fields are moved apart afterwards.
        let format = Format::Words(def.result.words() as u32);
        let tuples = outputs.iter().find(|it| it.first_word.is_some()).map(|field| {
            Allocation::new(planner.device, format, field.layout.span(), Contents::Any)
                .map(|it| (field, it))
        });
        let tuples = tuples.transpose()?;
        let whole =
            outputs.iter().filter(|it| it.first_word.is_none()).map(|it| (it, it.memory.region()));
        let regions = whole.chain(tuples.iter().map(|(field, memory)| (*field, memory.region())));
        let args = Vec::from_iter(regions.map(|(Output { operand, layout, .. }, region)| {
            (*operand, Argument::new(ArgumentKind::Shaped(region, layout)).exclusive())
        }));
        args.iter()
            .fold(planner, |planner, (operand, out)| planner.with_tensor(*operand, out))
            .run(Mode::Elements)?;
        for Output { first_word, memory, .. } in &outputs {
            if let (Some(word), Some((_, tuples))) = (first_word, &tuples) {
                fields::copy(self.kernel, (tuples.region(), *word), memory.region())?;
            }
        }
        Ok(outputs.iter().map(|output| output.tensor.clone()).collect())
    }

    /// Those that are floats are in candle's graph.
    fn blanks(&self, planner: &Planner) -> Result<Vec<Output>> {
        let (def, mut outputs, mut floats) = (self.kernel.def(), Vec::new(), 0..);
        for operand in (0..=def.params.len()).filter(|&at| def.operand(at).1.writes()) {
            let ((name, _, ty), (shape, is_filled)) =
                (def.operand(operand), planner.output_shape(operand));
            for (word, leaf) in ty.placed() {
                let format = ty.narrow.unwrap_or_else(|| self.storage_for(leaf.prim));
                let dtype = storage::dtype(format).ok_or_else(|| {
                    Error::invalid(format!("candle has no tensor of {format:?} for `{name}`; make that a `u32` or an `i32`"))
                })?;
                let number = dtype.is_float().then(|| floats.next()).flatten();
                let parents =
                    if number.is_some() { tensors_in(&self.pullback.varied) } else { Vec::new() };
                let (pullback, number) = (self.pullback.clone(), number.unwrap_or(0));
                let gradients =
                    Arc::new(move |upstream: &Tensor| pullback.gradients(number, upstream, format));
                let like = (shape[..].into(), dtype, self.device.clone());
                let tensor = graph::attach(def.name, like, parents, gradients).map_err(failure)?;
                let (layout, first_word) =
                    (Layout::row_major(&shape)?, (!ty.is_primitive()).then_some(word));
                let memory = memory_of(&tensor, format, layout.span())?;
                outputs.push(Output { operand, first_word, is_filled, tensor, memory, layout });
            }
        }
        Ok(outputs)
    }

    /// A float is stored as the input tensors of its type are, or as that type itself if they differ.
    fn storage_for(&self, output: Prim) -> Format {
        let own = output.format().unwrap_or(Format::U64);
        let inputs = self.inputs.iter().filter_map(|it| Some(it.tensor()?.1));
        let floats = inputs.filter(|format| own == Format::F32 && format.computed() == own);
        floats.reduce(|a, b| if a == b { a } else { own }).unwrap_or(own)
    }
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
