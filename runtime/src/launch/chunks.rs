//! Rows that are chunks of flat tensors. Unlike shapes, they work on lists.

use super::ArgumentKind;
use super::broadcast::{LastAxes, ReducedOutputs};
use super::check::{NamedArgument, count};
use crate::base::{Error, Result};
use crate::device::{IndexSpace, Region, Strides};

/// The space of one tensor's rows, and the number of rows in each tensor. `lead` is in chunks.
pub(super) fn space(
    args: &[NamedArgument],
    lead: &NamedArgument,
    reduced: ReducedOutputs,
) -> Result<(IndexSpace, LastAxes, Vec<usize>)> {
    if reduced != ReducedOutputs::None || args.iter().any(|arg| arg.kind.is_shaped()) {
        return Err(Error::invalid(format!(
            "`{}` is in `chunks`, which go with no shapes and no `backward`; give it a shape instead",
            lead.name
        )));
    }
    let (lens, mut operands, mut last_axes) = (rows(lead)?, Vec::new(), Vec::new());
    for arg in args {
        let (stride, len) = match (arg.kind, arg.kind.regions()) {
            (ArgumentKind::Chunks(_, len), _) => (Some(*len), Some(*len)),
            (ArgumentKind::Tensors(_), [shared]) if arg.is_slice && !arg.writes => {
                (Some(0), Some(shared.len()))
            }
            (ArgumentKind::Tensors(_), _) if arg.is_slice => {
                return Err(Error::invalid(format!(
                    "`{}` is in `chunks`, and the slice `{}` is not; only a single tensor that is read \
                     can be shared by all rows",
                    lead.name, arg.name
                )));
            }
            (ArgumentKind::Tensors(_) | ArgumentKind::Index { .. }, _) => (Some(1), None),
            _ => (None, None),
        };
        if stride.is_some_and(|stride| stride > 0) || arg.kind.chunk_len().is_some() {
            same_rows(arg, lead, &lens)?;
        }
        operands.push(stride.map(|stride| Strides { origin: 0, strides: vec![stride as isize] }));
        last_axes.push(len.map(|len| (len, 1)));
    }
    let shape = vec![lens.iter().copied().max().unwrap_or(0)];
    Ok((IndexSpace { shape, operands }, last_axes, lens))
}

fn rows(arg: &NamedArgument) -> Result<Vec<usize>> {
    match arg.kind.chunk_len().unwrap_or(1) {
        0 => Err(Error::invalid(format!(
            "`{}` is in chunks of 0; pass a length of 1 or more",
            arg.name
        ))),
        len => Ok(arg.kind.regions().iter().map(|region| region.len().div_ceil(len)).collect()),
    }
}

fn same_rows(arg: &NamedArgument, lead: &NamedArgument, expected: &[usize]) -> Result<()> {
    // This spares a long list a division for each tensor.
    let (len, regions) = (arg.kind.chunk_len().unwrap_or(1), arg.kind.regions());
    let fits = |(region, &rows): (&Region, &usize)| {
        rows.checked_mul(len)
            .and_then(|room| room.checked_sub(region.len()))
            .is_some_and(|spare| spare < len)
    };
    if matches!(arg.kind, ArgumentKind::Index { .. })
        || (regions.len() == expected.len() && regions.iter().zip(expected).all(fits))
    {
        return Ok(());
    }
    let own = rows(arg)?;
    let noun = if arg.is_slice { "chunk" } else { "element" };
    Err(Error::invalid(match own.iter().zip(expected).position(|(a, b)| a != b) {
        Some(at) if own.len() == expected.len() => format!(
            "{} has {} but {} has {}; pass one for each",
            arg.tensor(at),
            count(own[at], noun),
            lead.tensor(at),
            count(expected[at], "chunk"),
        ),
        _ => format!(
            "`{}` has {} but `{}` has {}; pass lists of the same length",
            arg.name,
            count(own.len(), "tensor"),
            lead.name,
            expected.len(),
        ),
    }))
}
