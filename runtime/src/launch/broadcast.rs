//! NumPy's rules: shapes are lined up at their last axes, and a length of 1 stretches.

use std::borrow::Cow;
use std::ops::Range;

use super::ArgumentKind;
use super::check::NamedArgument;
use crate::base::{Error, Layout, Result, element_count};
use crate::device::{IndexSpace, Strides};

/// The outputs that may be broadcast, because the values that fall on one element are combined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReducedOutputs {
    None,
    /// The last operand, which takes the kernel's results.
    Result,
    /// This many leading operands of a backward kernel, whose last is the upstream gradient.
    Gradients(usize),
}

impl ReducedOutputs {
    /// Their indices, in a launch with this many operands.
    pub fn indices(self, operands: usize) -> Range<usize> {
        match self {
            Self::None => 0..0,
            Self::Result => operands - 1..operands,
            Self::Gradients(count) => 0..count,
        }
    }
}

/// The shape that the tensors broadcast to.
pub(super) fn space(args: &[NamedArgument], reduced: ReducedOutputs) -> Result<IndexSpace> {
    let mut layouts = args.iter().map(layout).collect::<Result<Vec<_>>>()?;
    let (last, outputs) = (args.len() - 1, reduced.indices(args.len()));
    // Reduced outputs and the upstream gradient cannot widen the shape: a sum would repeat terms.
    let follows = |operand| {
        outputs.contains(&operand) || (operand == last && reduced != ReducedOutputs::None)
    };

    let rank = layouts.iter().flatten().map(|layout| layout.shape.len()).max().unwrap_or(0);
    let mut shape = vec![1; rank];
    for operand in (0..=last).filter(|&operand| !follows(operand)) {
        stretch(&mut shape, &args[operand], layouts[operand].as_deref())?;
    }
    if let ReducedOutputs::Gradients(gradients) = reduced {
        shape_gradients(args, &mut layouts, gradients, &shape)?;
    }

    let positions = Layout::row_major(&shape)?;
    let operands = args.iter().zip(layouts).enumerate().map(|(operand, (arg, layout))| {
        let is_index = matches!(arg.kind, ArgumentKind::Index { .. });
        let Some(layout) = layout.as_deref().or(is_index.then_some(&positions)) else {
            return Ok(None);
        };
        let mut lens = layout.shape.iter().rev().zip(shape.iter().rev());
        if lens.any(|(&own, &common)| own != 1 && own != common) {
            return Err(Error::invalid(format!(
                "the inputs have the shape {shape:?}, and `{}` does not broadcast to it; counted \
                 from the last axis, its lengths must be the same or 1",
                arg.name
            )));
        }
        if arg.writes
            && !outputs.contains(&operand)
            && element_count(&layout.shape)? != positions.span()
        {
            return Err(Error::invalid(format!(
                "the launch has the shape {shape:?}, so it would not write each element of `{}` \
                 once; give that the whole shape, or reduce into it",
                arg.name
            )));
        }
        Ok(Some(Strides::broadcast(layout, rank)))
    });
    Ok(IndexSpace { operands: operands.collect::<Result<_>>()?, shape })
}

/// Broadcasts `shape` with an argument's.
fn stretch(shape: &mut [usize], arg: &NamedArgument, layout: Option<&Layout>) -> Result<()> {
    let lens = layout.iter().flat_map(|layout| layout.shape.iter().rev());
    for (common, &len) in shape.iter_mut().rev().zip(lens).filter(|(_, len)| **len != 1) {
        if ![1, len].contains(common) {
            return Err(Error::invalid(format!(
                "`{}` has an axis of {len} where another argument has {common}; counted from the \
                 last axis, lengths must be equal or 1",
                arg.name
            )));
        }
        *common = len;
    }
    Ok(())
}

/// Gives each flat gradient its input's shape, and checks that the others have it.
fn shape_gradients(
    args: &[NamedArgument],
    layouts: &mut [Option<Cow<Layout>>],
    gradients: usize,
    whole: &[usize],
) -> Result<()> {
    let adopt = |operand: usize, layout: &mut Option<Cow<Layout>>, shape: &[usize]| {
        let kind = args[operand].kind;
        if matches!(kind, ArgumentKind::Tensors(_))
            && kind.regions()[0].len() == element_count(shape)?
        {
            *layout = Some(Cow::Owned(Layout::row_major(shape)?));
        }
        Result::Ok(())
    };
    let inputs = (gradients..args.len()).filter(|&operand| args[operand].layout.is_float());
    for (gradient, input) in (0..gradients).zip(inputs) {
        let Some(shape) = layouts[input].as_ref().map(|it| it.shape.clone()) else { continue };
        adopt(gradient, &mut layouts[gradient], &shape)?;
        if layouts[gradient]
            .as_ref()
            .is_some_and(|it| without_leading_ones(&it.shape) != without_leading_ones(&shape))
        {
            return Err(Error::invalid(format!(
                "`{}` does not have the shape of `{}`; pass one that does",
                args[gradient].name, args[input].name
            )));
        }
    }
    adopt(args.len() - 1, &mut layouts[args.len() - 1], whole)
}

fn without_leading_ones(shape: &[usize]) -> &[usize] {
    &shape[shape.iter().take_while(|&&len| len == 1).count()..]
}

fn layout<'a>(arg: &NamedArgument<'a>) -> Result<Option<Cow<'a, Layout>>> {
    match (arg.kind, arg.kind.regions()) {
        (ArgumentKind::Shaped(_, layout), _) => Ok(Some(Cow::Borrowed(layout))),
        (ArgumentKind::Tensors(_), [only]) => {
            Layout::row_major(&[only.len()]).map(|it| Some(Cow::Owned(it)))
        }
        (ArgumentKind::Tensors(_), _) => Err(Error::invalid(format!(
            "`{}` is a list, and a launch with shapes takes single tensors; launch once for each",
            arg.name
        ))),
        _ => Ok(None),
    }
}
