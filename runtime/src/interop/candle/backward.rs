//! The backward pass of a kernel's `apply`.

use std::sync::Arc;

use candle_core::Tensor;

use super::operand::{OwnedArgument, with_arguments};
use super::saved::Saved;
use super::{failure, format_of, graph};
use crate::base::{Error, Format, Result};
use crate::kernel::{BackwardEntry, Entry};

/// What the backward pass needs of one `apply`.
pub struct Backward {
    name: &'static str,
    kernel: BackwardEntry,
    inputs: Vec<OwnedArgument>,
    /// Each float input if candle tracks it, and otherwise `Unused`.
    tracked: Vec<OwnedArgument>,
    saved: Vec<(&'static str, Saved)>,
}

impl Backward {
    pub fn new(forward: Entry, kernel: BackwardEntry, operands: &[OwnedArgument]) -> Result<Self> {
        let params =
            forward.def().params.iter().zip(operands).filter(|(param, _)| !param.access.writes());
        let if_tracked = |operand: &OwnedArgument| match operand.tensor() {
            Some((tensor, _)) if tensor.track_op() => operand.clone(),
            _ => OwnedArgument::Unused,
        };
        let floats = params.clone().filter(|(param, _)| param.layout.is_float());
        let tracked = Vec::from_iter(floats.map(|(_, operand)| if_tracked(operand)));
        let saved =
            if tensors_in(&tracked).is_empty() { Vec::new() } else { save(forward, operands)? };
        let inputs = params.map(|(_, operand)| operand.clone()).collect();
        Ok(Self { name: forward.def().name, kernel, inputs, tracked, saved })
    }

    /// The tensors that get a gradient.
    pub fn parents(&self) -> Vec<Tensor> {
        tensors_in(&self.tracked)
    }

    /// The parents' gradients, given that of one output, which has this format.
    pub fn gradients(
        &self,
        output: usize,
        upstream: &Tensor,
        format: Format,
    ) -> Result<Vec<Tensor>> {
        let Self { name, kernel, inputs, tracked, saved } = self;
        let gradients =
            tracked.iter().map(|it| blank_gradient(it, name)).collect::<Result<Vec<_>>>()?;
        let format = if format == Format::F64 {
            format_of::<f64>(upstream)
        } else {
            format_of::<f32>(upstream)
        }?;
        let upstreams = (0..kernel.upstreams).map(|at| match at == output {
            true => OwnedArgument::Tensor(upstream.clone(), format),
            false => OwnedArgument::Unused,
        });
        let inputs = Vec::from_iter(inputs.iter().cloned().chain(upstreams));
        with_arguments(&gradients, &inputs, |args| kernel.launch(args))?;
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

/// A new tensor like `input`, if that is one, to be written in full. It is in candle's graph, so
/// that a backward pass through it fails instead of taking it for a constant.
fn blank_gradient(input: &OwnedArgument, name: &'static str) -> Result<OwnedArgument> {
    let OwnedArgument::Tensor(input, format) = input else { return Ok(OwnedArgument::Unused) };
    let refuse = move |_: &Tensor| {
        Err(Error::invalid(format!(
            "`{name}` has no second derivative; `detach` its gradients, or write it in \
                 candle's own operations"
        )))
    };
    let like = (input.shape().clone(), input.dtype(), input.device().clone());
    let tensor = graph::attach(name, like, vec![input.clone()], Arc::new(refuse));
    Ok(OwnedArgument::Tensor(tensor.map_err(failure)?, *format))
}
