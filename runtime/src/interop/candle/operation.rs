//! A kernel and its backward kernel, as one operation on candle's tensors.

use std::sync::Arc;

use candle_core::Tensor;

use super::backward::Backward;
use super::operand::{OwnedArgument, with_arguments};
use super::{failure, graph, memory_of, storage};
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
    let backward = Arc::new(Backward::new(forward, backward, &operands)?);
    let outputs = Outputs { kernel: forward, inputs: &operands, device, backward };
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
    backward: Arc<Backward>,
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
        let (def, outputs) = (self.kernel.def(), self.allocate(&planner)?);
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

    /// Makes a tensor for each output, and puts those of floats in candle's graph.
    fn allocate(&self, planner: &Planner) -> Result<Vec<Output>> {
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
                let parents = if number.is_some() { self.backward.parents() } else { Vec::new() };
                let (backward, number) = (self.backward.clone(), number.unwrap_or(0));
                let gradients =
                    Arc::new(move |upstream: &Tensor| backward.gradients(number, upstream, format));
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
