//! NumPy's rules: shapes are lined up at their last axes, and a length of 1 stretches.

use std::borrow::Cow;
use std::ops::Range;

use super::check::Named;
use super::walk::{Space, Track};
use crate::argument::Given;
use crate::layout::{Layout, count};
use crate::{Error, Result};

/// The operands that are written and may still be broadcast, since what meets in them is combined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sinks {
    None,
    /// The last.
    Result,
    /// So many of the first, of a backward kernel. Its last operand is the upstream gradient.
    Gradients(usize),
}

impl Sinks {
    pub fn among(self, operands: usize) -> Range<usize> {
        match self {
            Self::None => 0..0,
            Self::Result => operands - 1..operands,
            Self::Gradients(count) => 0..count,
        }
    }
}

/// The shape that the tensors broadcast to.
pub(super) fn space(args: &[Named], sinks: Sinks) -> Result<Space> {
    let mut layouts = args.iter().map(layout).collect::<Result<Vec<_>>>()?;
    let (last, sunk) = (args.len() - 1, sinks.among(args.len()));
    // If these could add to the shape, a sum would count terms several times.
    let follows = |operand| sunk.contains(&operand) || (operand == last && sinks != Sinks::None);

    let rank = layouts.iter().flatten().map(|layout| layout.shape.len()).max().unwrap_or(0);
    let mut shape = vec![1; rank];
    for operand in (0..=last).filter(|&operand| !follows(operand)) {
        stretch(&mut shape, &args[operand], layouts[operand].as_deref())?;
    }
    if let Sinks::Gradients(gradients) = sinks {
        shape_gradients(args, &mut layouts, gradients, &shape)?;
    }

    let positions = Layout::row_major(&shape)?;
    let tracks = args.iter().zip(layouts).enumerate().map(|(operand, (arg, layout))| {
        let is_index = matches!(arg.given, Given::Index { .. });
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
        if arg.writes && !sunk.contains(&operand) && count(&layout.shape)? != positions.span() {
            return Err(Error::invalid(format!(
                "the launch has the shape {shape:?}, so it would not write each element of `{}` \
                 once; give that the whole shape, or reduce into it",
                arg.name
            )));
        }
        let own = layout.shape.iter().zip(&layout.strides);
        let own = own.map(|(&len, &stride)| if len == 1 { 0 } else { stride });
        let strides = std::iter::repeat_n(0, rank - layout.shape.len()).chain(own).collect();
        Ok(Some(Track { origin: layout.origin(), strides }))
    });
    Ok(Space { tracks: tracks.collect::<Result<_>>()?, shape })
}

fn stretch(shape: &mut [usize], arg: &Named, layout: Option<&Layout>) -> Result<()> {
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

/// A gradient has the shape of what it is the gradient of. A flat one takes that shape.
fn shape_gradients(
    args: &[Named],
    layouts: &mut [Option<Cow<Layout>>],
    gradients: usize,
    whole: &[usize],
) -> Result<()> {
    let adopt = |operand: usize, layout: &mut Option<Cow<Layout>>, shape: &[usize]| {
        let given = args[operand].given;
        if matches!(given, Given::Tensors(_)) && given.regions()[0].len() == count(shape)? {
            *layout = Some(Cow::Owned(Layout::row_major(shape)?));
        }
        Result::Ok(())
    };
    let inputs = (gradients..args.len()).filter(|&operand| args[operand].shape.is_float());
    for (gradient, input) in (0..gradients).zip(inputs) {
        let Some(shape) = layouts[input].as_ref().map(|it| it.shape.clone()) else { continue };
        adopt(gradient, &mut layouts[gradient], &shape)?;
        if layouts[gradient].as_ref().is_some_and(|it| essence(&it.shape) != essence(&shape)) {
            return Err(Error::invalid(format!(
                "`{}` does not have the shape of `{}`; pass one that does",
                args[gradient].name, args[input].name
            )));
        }
    }
    adopt(args.len() - 1, &mut layouts[args.len() - 1], whole)
}

/// A shape without its leading 1s.
fn essence(shape: &[usize]) -> &[usize] {
    &shape[shape.iter().take_while(|&&len| len == 1).count()..]
}

fn layout<'a>(arg: &Named<'a>) -> Result<Option<Cow<'a, Layout>>> {
    match (arg.given, arg.given.regions()) {
        (Given::Shaped(_, layout), _) => Ok(Some(Cow::Borrowed(layout))),
        (Given::Tensors(_), [only]) => {
            Layout::row_major(&[only.len()]).map(|it| Some(Cow::Owned(it)))
        }
        (Given::Tensors(_), _) => Err(Error::invalid(format!(
            "`{}` is a list, and a launch with shapes takes single tensors; launch once for each",
            arg.name
        ))),
        _ => Ok(None),
    }
}
