//! Checks arguments against a kernel's definition: their number, types and right to be written.
//!
//! A generated launcher's types already ensure all this. But safe code can reach an
//! [`Entry`](crate::kernel::Entry) without one, so memory safety must not depend on those types.

use super::broadcast::ReducedOutputs;
use super::{Argument, ArgumentKind};
use crate::base::{Error, Format, Result};
use crate::device::Region;
use crate::kernel::{Access, Combiner, Def, ParamDef, Prim, TypeLayout};

#[cold]
fn mismatch(fault: std::fmt::Arguments) -> Error {
    Error::invalid(format!("{fault}; call the functions that `#[kernel]` generates"))
}

pub(super) fn arguments(
    def: &'static Def,
    args: &[Argument],
    out: Option<&Argument>,
    reduced: ReducedOutputs,
) -> Result<()> {
    let (expected, given) = (def.params.len(), args.len());
    if expected != given {
        return Err(mismatch(format_args!("it takes {expected} arguments, not {given}")));
    }
    if let ReducedOutputs::Gradients { gradients, upstreams } = reduced {
        backward(def, gradients, upstreams)?;
    }
    args.iter().enumerate().try_for_each(|(index, arg)| operand(def, index, arg))?;
    out.map_or(Ok(()), |out| output(def, out))
}

fn backward(def: &'static Def, gradients: usize, upstreams: usize) -> Result<()> {
    let (gradients, inputs) = def.params.split_at_checked(gradients).unwrap_or_default();
    let is_backward = def.result.words() == 0
        && gradients.iter().all(|it| it.access.writes() && it.layout.is_float())
        && inputs.iter().all(|it| it.access == Access::Read)
        && (1..=inputs.len()).contains(&upstreams);
    if !is_backward {
        return Err(mismatch(format_args!("it is not a backward kernel")));
    }
    let mut scalars = gradients.iter().enumerate().filter(|(at, _)| def.slice(*at).is_none());
    scalars.find(|(_, it)| it.access != Access::Write).map_or(
        Ok(()),
        |(_, ParamDef { name, .. })| {
            Err(Error::invalid(format!(
                "its gradient `{name}` may be read or left unwritten; assign that on every path"
            )))
        },
    )
}

/// Checks the argument that takes a kernel's results, or their totals.
pub(super) fn output(def: &'static Def, out: &Argument) -> Result<()> {
    if def.result.words() == 0 {
        return Err(mismatch(format_args!("it returns nothing")));
    }
    operand(def, def.params.len(), out)
}

fn operand(def: &'static Def, index: usize, arg: &Argument) -> Result<()> {
    let (name, access, layout) = def.operand(index);
    if access.writes() && !arg.is_exclusive && !matches!(arg.kind, ArgumentKind::Unused) {
        return Err(mismatch(format_args!("`{name}` is written, but its argument is shared")));
    }
    let is_tensor = matches!(
        arg.kind,
        ArgumentKind::Tensors(_) | ArgumentKind::Shaped(..) | ArgumentKind::Unused
    );
    match (def.slice(index).is_some(), arg.kind.chunk_len().is_some()) {
        (true, false) if !is_tensor => {
            return Err(Error::invalid(format!(
                "`{name}` is a slice, and is given one value; pass a tensor"
            )));
        }
        (false, true) => {
            return Err(Error::invalid(format!(
                "`{name}` is not a slice, and is given `chunks`; pass the tensor itself"
            )));
        }
        _ => {}
    }
    let is_other = |format| !matches!(format, Format::Words(_)) && Some(format) != layout.narrow;
    if let Some(narrow) = layout.narrow
        && let Some(other) = arg.kind.regions().iter().map(Region::format).find(|it| is_other(*it))
    {
        let [narrow, other] = [narrow, other].map(|it| format!("{it:?}").to_lowercase());
        return Err(Error::invalid(format!(
            "`{name}` is a `{narrow}`, but its tensor holds `{other}`s; pass a tensor of `{narrow}`s"
        )));
    }
    let primitive = layout.is_primitive().then(|| layout.leaves[0].prim);
    let fits = match &arg.kind {
        ArgumentKind::Host(words) => words.len() == layout.words(),
        ArgumentKind::Index { .. } => {
            matches!(primitive, Some(Prim::U32 | Prim::U64 | Prim::Usize))
        }
        ArgumentKind::Unused => primitive.is_some(),
        // The tensors of a list are all computed with as one type, so checking the first is enough.
        memory => memory.regions().first().is_none_or(|first| match first.format().computed() {
            Format::Words(count) => count as usize == layout.words(),
            computed => primitive.and_then(Prim::format) == Some(computed),
        }),
    };
    if fits { Ok(()) } else { Err(mismatch(format_args!("`{name}` is given another type"))) }
}

/// Checks that a combiner which is a kernel takes two values of this type, and returns one.
pub(super) fn combiner(combiner: &Combiner, value: &TypeLayout) -> Result<()> {
    let Combiner::Kernel(kernel, identity) = combiner else { return Ok(()) };
    let Def { name, params, result, .. } = kernel.def();
    let is_value = |layout: &TypeLayout| {
        layout.is_primitive() == value.is_primitive()
            && layout.leaves.iter().map(|it| it.prim).eq(value.leaves.iter().map(|it| it.prim))
    };
    let fits = params.len() == 2
        && params.iter().all(|param| param.access == Access::Read && is_value(&param.layout))
        && is_value(result)
        && identity.len() == value.words();
    if fits { Ok(()) } else { Err(mismatch(format_args!("`{name}` cannot combine its results"))) }
}
