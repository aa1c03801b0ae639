//! Launches of row kernels: their slices' lengths, and the plan for their rows.

use std::slice::from_ref;

use super::broadcast::{LastAxes, ReducedOutputs};
use super::check::{NamedArgument, count};
use super::planner::Planner;
use super::{Argument, ArgumentKind};
use crate::base::{Error, Format, Result};
use crate::device::{Allocation, Contents, IndexSpace, MOST_ITEMS, Mode, Operand, Plan, Rows};
use crate::device::{Region, SliceAxis, Strides};
use crate::kernel::{Access, Combiner, Def, LengthFault, LoopDef};

/// The most items in a slice that is `Unused` and yet read back.
const MOST_SCRATCH_ITEMS: usize = 256;

/// Gives every slice its axis, and checks the lengths. `lens` has the rows of each tensor.
pub(super) fn slices(
    def: &'static Def,
    (args, operands): (&[NamedArgument], &[Operand]),
    last_axes: &LastAxes,
    reduced: ReducedOutputs,
    lens: &[usize],
) -> Result<Rows> {
    let gradients =
        if let ReducedOutputs::Gradients { gradients, .. } = reduced { gradients } else { 0 };
    let inputs = Vec::from_iter(
        (gradients..args.len()).filter(|&at| args[at].layout.is_float()).take(gradients),
    );
    let has_tensor = |at: &usize| last_axes[*at].is_some();
    let first = (0..args.len()).filter(has_tensor).min_by_key(|&at| args[at].writes);
    let slices = args.iter().enumerate().map(|(operand, arg)| {
        // One that is `Unused` is as long as the input that it is the gradient of, or the first slice read.
        let as_long_as =
            [operand].into_iter().chain(inputs.get(operand).copied()).find(has_tensor).or(first);
        let (len, stride) = as_long_as.and_then(|at| last_axes[at]).unwrap_or((0, 1));
        let as_long_as = as_long_as.unwrap_or(operand);
        let is_chunked = args[as_long_as].kind.chunk_len().is_some();
        let stride = if as_long_as == operand && len > 1 { stride } else { 1 };
        arg.is_slice.then_some(SliceAxis {
            len,
            stride,
            as_long_as,
            like: operand,
            // A gradient is read back only to be added to, so nothing needs what is dropped.
            is_scratch: !has_tensor(&operand)
                && def.slice(operand).is_some_and(|it| it.is_read_back && !it.is_summable),
            is_chunked,
            is_filled: false,
            is_summed: false,
        })
    });
    let mut rows = Rows { slices: slices.collect(), span: 1, parts: 1 };
    find_alike(&mut rows, operands);
    if let Some((operand, axis)) = rows.axes().find(|(_, axis)| axis.len > MOST_ITEMS) {
        return Err(Error::invalid(format!(
            "`{}` has rows of {}, and a slice holds at most {MOST_ITEMS}; give it a shape with shorter ones",
            args[operand].name, axis.len
        )));
    }

    let mut is_filled =
        Vec::from_iter((0..args.len()).map(|at| def.operand(at).1 == Access::Write));
    let (mut known, distinct) = (
        Vec::new(),
        Vec::from_iter(rows.axes().filter(|(at, axis)| axis.like == *at).map(|it| it.0)),
    );
    // Only the last row of a tensor can differ from the first.
    for (tensor, &count) in lens.iter().enumerate().filter(|(_, count)| **count > 0) {
        for row in [0, count - 1] {
            let len = |at| rows.len_in(operands, at, tensor, row) as u32;
            if known.is_empty() || distinct.iter().any(|&at| known[at] != len(at)) {
                known = (0..args.len()).map(len).collect();
                check_lengths(def, &known)?;
                for (at, slice) in (0..args.len()).filter_map(|at| Some((at, def.slice(at)?))) {
                    is_filled[at] &= slice.filled_by.iter().all(|&bound| known[bound] >= known[at]);
                }
            }
        }
    }
    for (axis, is_filled) in rows.slices.iter_mut().zip(is_filled) {
        axis.iter_mut().for_each(|axis| axis.is_filled = is_filled);
    }
    Ok(rows)
}

/// Sets each slice's `like`.
fn find_alike(rows: &mut Rows, operands: &[Operand]) {
    let lens = |axis: SliceAxis| operands[axis.as_long_as].regions().iter().map(Region::len);
    for operand in 0..rows.slices.len() {
        let Some(own) = rows.slices[operand] else { continue };
        let is_alike = |&(_, other): &(usize, SliceAxis)| {
            (own.len, own.is_chunked) == (other.len, other.is_chunked)
                && (!own.is_chunked
                    || own.as_long_as == other.as_long_as
                    || lens(own).eq(lens(other)))
        };
        let like = rows.axes().find(is_alike).map_or(operand, |(first, _)| first);
        rows.slices[operand] = Some(SliceAxis { like, ..own });
    }
}

/// Whether each of a GPU's threads would come back to just its own few items of the scratch `operand`.
fn fits_registers(def: &Def, rows: &Rows, operand: usize) -> bool {
    let (loops, like) = (def.rows.map_or(&[][..], |rows| rows.parallel), |at: usize| {
        rows.slices[at].map(|axis| axis.like)
    });
    rows.slices[operand].is_some_and(|axis| axis.len <= MOST_SCRATCH_ITEMS)
        && rows.span == 1
        && def.slice(operand).is_some_and(|slice| !slice.is_indexed)
        && loops.iter().all(|each| each.items.is_empty() || !each.bounds.is_empty())
        && loops.iter().flat_map(LoopDef::slices).all(|at| like(at) == like(operand))
}

fn check_lengths(def: &'static Def, lens: &[u32]) -> Result<()> {
    let fault =
        def.rows.and_then(|rows| rows.faults.get((rows.check)(lens).checked_sub(1)? as usize));
    let Some(LengthFault { short_slice, place }) = fault else { return Ok(()) };
    let slices = (0..def.params.len()).filter(|&at| def.slice(at).is_some());
    let all = Vec::from_iter(slices.map(|at| format!("`{}` {}", def.params[at].name, lens[at])))
        .join(", ");
    let fault = match *short_slice {
        Some(at) => {
            let (name, items) = (def.params[at].name, count(lens[at] as usize, "item"));
            format!("`{name}` has {items}, too few for the loop at {place}")
        }
        None => format!("the check at {place} fails"),
    };
    Err(Error::invalid(format!(
        "{fault}, with rows of these lengths: {all}; pass lengths that fit, and give each tensor of several \
         rows its shape"
    )))
}

/// Runs the kernel on every row.
pub(super) fn run(
    planner: &Planner,
    rows: &Rows,
    space: &IndexSpace,
    operands: Vec<Operand>,
) -> Result<()> {
    // Beside lists, a slice that all rows share stands in every tensor's place.
    let tensors = planner.lens.len();
    let repeated = operands.iter().map(|operand| match operand {
        Operand::List([shared]) if tensors > 1 => vec![*shared; tensors],
        _ => Vec::new(),
    });
    let repeated = Vec::from_iter(repeated);
    let operands = operands
        .into_iter()
        .zip(&repeated)
        .map(|(own, all)| if all.is_empty() { own } else { Operand::List(all) });
    let strides = space.along(&long_axes(space), |_| true);
    run_plan(Plan { strides: Some(&strides), ..planner.pass(operands.collect(), Mode::Rows(rows)) })
}

pub(super) fn long_axes(space: &IndexSpace) -> Vec<usize> {
    (0..space.shape.len()).filter(|&axis| space.shape[axis] > 1).collect()
}

pub(super) fn run_plan(plan: Plan) -> Result<()> {
    let def = plan.kernel.def();
    let mut written = (0..plan.operands.len()).filter(|&at| def.operand(at).1.writes());
    let fits = |at: usize| plan.rows().is_some_and(|rows| fits_registers(def, rows, at));
    if let Some(lost) = written.clone().find(|&at| plan.is_scratch(at) && !fits(at)) {
        return Err(Error::invalid(format!(
            "the kernel reads `{}` after writing it, so that cannot be `Unused` unless it is used only \
             in parallel loops over slices of one length, at most {MOST_SCRATCH_ITEMS}; pass a tensor",
            def.params[lost].name
        )));
    }
    let has_effect =
        written.any(|at| plan.operands[at].regions().iter().any(|region| region.len() > 0));
    if has_effect { plan.run() } else { Ok(()) }
}

/// Stores each row's result, and then combines those into a `Scalar` or a `PerTensor`.
pub(super) fn reduce(
    planner: &Planner,
    rows: &Rows,
    space: &IndexSpace,
    combiner: &Combiner,
    out: &Argument,
) -> Result<()> {
    let (kernel, lens) = (planner.kernel, &planner.lens);
    let format = Format::Words(kernel.def().result.words() as u32);
    let memory = Allocation::new(planner.device, format, lens.iter().sum(), Contents::Any)?;
    let results = Vec::from_iter(lens.iter().scan(0, |start, &len| {
        *start += len;
        Some(memory.region().part(*start - len, len))
    }));
    let (mut space, mut rows, mut operands) =
        (space.clone(), rows.clone(), planner.operands.clone());
    let layout = crate::base::Layout::row_major(&space.shape)?;
    space.operands.push(Some(Strides::broadcast(&layout, space.shape.len())));
    rows.slices.push(None);
    operands.push(Operand::List(&results));
    planner.device.batch(|| {
        run(planner, &rows, &space, operands)?;
        let results =
            Argument::new(ArgumentKind::Tensors(super::argument::Regions::Slice(&results)));
        Planner::new(kernel.identity(), from_ref(&results), None, ReducedOutputs::None)?
            .reduce(combiner, out)
    })
}
