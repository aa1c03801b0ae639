//! Checks arguments against a kernel's definition: their number, types and right to be written.
//!
//! A generated launcher's types already ensure all this. But safe code can reach an
//! [`Entry`](crate::kernel::Entry) without one, so memory safety must not depend on those types.

use super::{Sinks, role};
use crate::argument::{Argument, Given};
use crate::kernel::{Access, Def, Prim, Shape};
use crate::reduction::Combiner;
use crate::storage::Format;
use crate::{Error, Result};

#[cold]
fn mismatch(fault: std::fmt::Arguments) -> Error {
    Error::invalid(format!("{fault}; call the functions that `#[kernel]` generates"))
}

pub(super) fn arguments(
    def: &'static Def,
    args: &[Argument],
    out: Option<&Argument>,
    sinks: Sinks,
) -> Result<()> {
    let (expected, given) = (def.params.len(), args.len());
    if expected != given {
        return Err(mismatch(format_args!("it takes {expected} arguments, not {given}")));
    }
    if let Sinks::Gradients(count) = sinks {
        let (gradients, inputs) = def.params.split_at(count);
        let is_backward = def.result.words() == 0
            && gradients.iter().all(|it| it.access == Access::Write && it.shape.is_float())
            && inputs.iter().all(|it| it.access == Access::Read)
            && !inputs.is_empty();
        if !is_backward {
            return Err(mismatch(format_args!("it is not a backward kernel")));
        }
    }
    args.iter().enumerate().try_for_each(|(index, arg)| operand(def, index, arg))?;
    out.map_or(Ok(()), |out| output(def, out))
}

/// Checks the argument that takes a kernel's results, or their totals.
pub(super) fn output(def: &'static Def, out: &Argument) -> Result<()> {
    if def.result.words() == 0 {
        return Err(mismatch(format_args!("it returns nothing")));
    }
    operand(def, def.params.len(), out)
}

fn operand(def: &'static Def, index: usize, arg: &Argument) -> Result<()> {
    let (name, access, shape) = role(def, index);
    if access.writes() && !arg.is_exclusive && !matches!(arg.given, Given::Unused) {
        return Err(mismatch(format_args!("`{name}` is written, but its argument is shared")));
    }
    let primitive = shape.is_primitive().then(|| shape.leaves[0].prim);
    let fits = match &arg.given {
        Given::Host(words) => words.len() == shape.words(),
        Given::Index { .. } => matches!(primitive, Some(Prim::U32 | Prim::U64 | Prim::Usize)),
        Given::Unused => primitive.is_some(),
        // The tensors of a list are all computed with as one type, so the first speaks for them.
        memory => memory.regions().first().is_none_or(|first| match first.format().computed() {
            Format::Words(count) => count as usize == shape.words(),
            computed => primitive.and_then(format_of) == Some(computed),
        }),
    };
    if fits { Ok(()) } else { Err(mismatch(format_args!("`{name}` is given another type"))) }
}

fn format_of(prim: Prim) -> Option<Format> {
    match prim {
        Prim::F32 => Some(Format::F32),
        Prim::F64 => Some(Format::F64),
        Prim::U32 => Some(Format::U32),
        Prim::I32 => Some(Format::I32),
        Prim::U64 => Some(Format::U64),
        Prim::I64 => Some(Format::I64),
        Prim::Bool => Some(Format::Bool),
        Prim::Usize => None,
    }
}

/// Checks that a combiner which is a kernel takes two values of this type, and returns one.
pub(super) fn combiner(combiner: &Combiner, value: &Shape) -> Result<()> {
    let Combiner::Kernel(kernel, identity) = combiner else { return Ok(()) };
    let Def { name, params, result, .. } = kernel.def();
    let is_value = |shape: &Shape| {
        shape.is_primitive() == value.is_primitive()
            && shape.leaves.iter().map(|it| it.prim).eq(value.leaves.iter().map(|it| it.prim))
    };
    let fits = params.len() == 2
        && params.iter().all(|param| param.access == Access::Read && is_value(&param.shape))
        && is_value(result)
        && identity.len() == value.words();
    if fits { Ok(()) } else { Err(mismatch(format_args!("`{name}` cannot combine its results"))) }
}
