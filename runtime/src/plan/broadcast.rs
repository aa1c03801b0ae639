//! NumPy's rules: shapes are lined up at their last axes, and a length of 1 stretches.

use std::borrow::Cow;
use std::ops::Range;

use super::check::Named;
use super::walk::{Space, Track};
use crate::argument::Given;
use crate::layout::Layout;
use crate::{Error, Result};

/// The shape that all the tensors broadcast to. Only a sink may be written and still be smaller.
pub(super) fn space(args: &[Named], sinks: Range<usize>) -> Result<Space> {
    let layouts = args.iter().map(layout).collect::<Result<Vec<_>>>()?;
    let rank = layouts.iter().flatten().map(|layout| layout.shape.len()).max().unwrap_or(0);
    let mut shape = vec![1; rank];
    for (arg, layout) in args.iter().zip(&layouts) {
        let lens = layout.iter().flat_map(|layout| layout.shape.iter().rev());
        for (common, &len) in shape.iter_mut().rev().zip(lens).filter(|(_, len)| **len != 1) {
            if ![1, len].contains(common) {
                return Err(Error::invalid(format!(
                    "`{}` has an axis of {len} where another argument has {common}; counted from \
                     the last axis, lengths must be equal or 1",
                    arg.name
                )));
            }
            *common = len;
        }
    }

    let positions = Layout::row_major(&shape)?;
    let tracks = args.iter().zip(layouts).enumerate().map(|(operand, (arg, layout))| {
        let is_index = matches!(arg.given, Given::Index { .. });
        let Some(layout) = layout.as_deref().or(is_index.then_some(&positions)) else {
            return Ok(None);
        };
        if arg.writes
            && !sinks.contains(&operand)
            && layout.shape.iter().product::<usize>() != positions.span()
        {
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
