//! NumPy's rules: shapes are lined up at their last axes, and a length of 1 stretches.

use std::borrow::Cow;
use std::ops::Range;

use super::ArgumentKind;
use super::check::NamedArgument;
use crate::base::{Error, Layout, Result, element_count};
use crate::device::{IndexSpace, Region, Strides};

/// The outputs that may be broadcast, because the values that fall on one element are combined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReducedOutputs {
    None,
    /// The last operand, which takes the kernel's results.
    Result,
    /// The leading operands of a backward kernel, which ends in its upstream gradients.
    Gradients {
        gradients: usize,
        upstreams: usize,
    },
}

impl ReducedOutputs {
    /// Their indices, in a launch with this many operands.
    pub fn indices(self, operands: usize) -> Range<usize> {
        match self {
            Self::None => 0..0,
            Self::Result => operands - 1..operands,
            Self::Gradients { gradients, .. } => 0..gradients,
        }
    }
}

/// For each operand that is a slice and has a tensor, the length and the stride of its last axis.
pub(super) type LastAxes = Vec<Option<(usize, isize)>>;

/// The shape that the tensors broadcast to. A slice takes its tensor's last axis out of that.
pub(super) fn space(
    args: &[NamedArgument],
    reduced: ReducedOutputs,
) -> Result<(IndexSpace, LastAxes)> {
    let mut layouts = args.iter().map(layout).collect::<Result<Vec<_>>>()?;
    let upstreams =
        if let ReducedOutputs::Gradients { upstreams, .. } = reduced { upstreams } else { 0 };
    let (first_upstream, outputs) = (args.len() - upstreams, reduced.indices(args.len()));

    let shapes = args.iter().zip(&layouts).map(|(arg, layout)| outer_shape(arg, layout.as_deref()));
    let shapes = shapes.collect::<Result<Vec<_>>>()?;
    let rank = shapes.iter().map(|shape| shape.len()).max().unwrap_or(0);
    let mut shape = vec![1; rank];
    // Reduced outputs and upstream gradients cannot widen the shape: a sum would repeat terms.
    for operand in (0..first_upstream).filter(|operand| !outputs.contains(operand)) {
        stretch(&mut shape, &args[operand], shapes[operand])?;
    }
    if let ReducedOutputs::Gradients { gradients, .. } = reduced {
        shape_gradients(args, &mut layouts, gradients, first_upstream, &shape)?;
    }
    let origins =
        Vec::from_iter(layouts.iter().map(|layout| layout.as_ref().map_or(0, |it| it.origin())));
    let last_axes = args.iter().zip(&mut layouts).map(|(arg, layout)| {
        let layout = layout.as_mut().filter(|_| arg.is_slice)?.to_mut();
        layout.shape.pop().zip(layout.strides.pop())
    });
    let last_axes = last_axes.collect();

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
        Ok(Some(Strides { origin: origins[operand], ..Strides::broadcast(layout, rank) }))
    });
    Ok((IndexSpace { operands: operands.collect::<Result<_>>()?, shape }, last_axes))
}

/// The axes of an argument that broadcast.
fn outer_shape<'a>(arg: &NamedArgument, layout: Option<&'a Layout>) -> Result<&'a [usize]> {
    match layout.map(|layout| &layout.shape[..]) {
        Some([]) if arg.is_slice => Err(Error::invalid(format!(
            "`{}` is a slice, and its tensor has no axis to give it; pass one that has",
            arg.name
        ))),
        Some([outer @ .., _]) if arg.is_slice => Ok(outer),
        shape => Ok(shape.unwrap_or_default()),
    }
}

/// Broadcasts `shape` with an argument's.
fn stretch(shape: &mut [usize], arg: &NamedArgument, own: &[usize]) -> Result<()> {
    for (common, &len) in shape.iter_mut().rev().zip(own.iter().rev()).filter(|(_, len)| **len != 1)
    {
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
    first_upstream: usize,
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
    (first_upstream..args.len()).try_for_each(|upstream| {
        // A flat upstream gradient of a slice is split evenly among the rows.
        let elements = args[upstream].kind.regions().first().map_or(0, Region::len);
        let len = elements.checked_div(element_count(whole)?).unwrap_or(0);
        let shape = Vec::from_iter(whole.iter().copied().chain(args[upstream].is_slice.then_some(len)));
        adopt(upstream, &mut layouts[upstream], &shape)?;
        match &layouts[upstream] {
            Some(flat) if args[upstream].is_slice && flat.shape.len() < shape.len() && !args[upstream].kind.is_shaped() => {
                Err(Error::invalid(format!(
                    "`{}` has {elements} elements, which cannot be split evenly among rows of the shape \
                     {whole:?}; pass one for each element of the output",
                    args[upstream].name
                )))
            }
            _ => Ok(()),
        }
    })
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
            "`{}` is a list, and a launch with {}; launch once for each",
            arg.name,
            if arg.is_slice {
                "slices takes lists only in `chunks`"
            } else {
                "shapes takes single tensors"
            },
        ))),
        _ => Ok(None),
    }
}
