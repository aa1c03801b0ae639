//! Reductions along axes, as a few [`AxisReduction`]s that each combine short runs.
//!
//! The runs depend only on the shapes and strides, so the results have the same bits every time.

use kernwise_macros::kernel;

use super::broadcast::ReducedOutputs;
use super::planner::Planner;
use super::{Argument, ArgumentKind, row_sums, signature};
use crate::base::{Format, Layout, Result};
use crate::device::{
    Allocation, AxisReduction, Contents, IndexSpace, LONGEST_RUN, Mode, Operand, Plan, Region,
    Strides,
};
use crate::kernel::{Combiner, Entry};

/// A multiple of the number of floats that a thread loads at once, on every GPU.
const PACK: usize = 8;
/// The fewest and the most lanes in a tree. It fills a CPU's vectors, and fits in a warp's packs.
const TREES: [usize; 2] = [32, 256];

/// Runs a launch whose `reduced` outputs may be broadcast, and combines all the values that fall on
/// each of their elements. Outputs that are reduced along different axes take a pass each.
pub(super) fn run(planner: Planner, reduced: ReducedOutputs, combiner: &Combiner) -> Result<()> {
    let def = planner.kernel.def();
    signature::combiner(combiner, &def.result)?;
    let Some(space) = &planner.space else { return planner.run(Mode::Elements) };
    let mut outputs =
        reduced.indices(space.operands.len()).filter(|&at| space.operands[at].is_some());
    if let Some(rows) = &planner.rows {
        return row_sums::run(&planner, rows, space, &Vec::from_iter(outputs), combiner);
    } else if *planner.lens == [0] {
        return outputs.try_for_each(|at| {
            let (region, identity) =
                (planner.operands[at].regions()[0], combiner.identity(def.operand(at).2));
            fill(region, &output_layout(space, at), identity, planner.kernel)
        });
    }

    let mut outputs = Vec::from_iter(outputs.map(|at| (reduced_axes(space, at), at)));
    outputs.retain(|(axes, _)| !axes.is_empty());
    outputs.sort();
    if outputs.is_empty() {
        return planner.run(Mode::Elements);
    }
    // Check every tensor first, since a later pass must not fail after an earlier one has written.
    let mut tensors = planner.operands.iter().filter(|it| matches!(it, Operand::List(_)));
    tensors.try_for_each(|it| planner.device.backend().check_strided(it.regions()[0]))?;
    planner.device.batch(|| {
        for (number, group) in outputs.chunk_by(|a, b| a.0 == b.0).enumerate() {
            let group = Vec::from_iter(group.iter().map(|(_, at)| *at));
            let mut operands = planner.operands.clone();
            // The first pass also writes the tensors that are not broadcast.
            for at in (0..operands.len()).filter(|at| !group.contains(at)) {
                let is_repeat = number > 0 && def.operand(at).1.writes();
                if is_repeat || outputs.iter().any(|(_, other)| *other == at) {
                    operands[at] = Operand::Unused;
                }
            }
            reduce(&planner, space, operands, &group, combiner)?;
        }
        Ok(())
    })
}

/// The axes along which an output is broadcast.
pub(super) fn reduced_axes(space: &IndexSpace, operand: usize) -> Vec<usize> {
    let strides = space.operands[operand].iter().flat_map(|it| it.strides.iter().enumerate());
    strides.filter(|&(axis, &by)| by == 0 && space.shape[axis] > 1).map(|(axis, _)| axis).collect()
}

/// Reduces into `outputs`, which are all broadcast along the same axes. If those axes are longer
/// than one result can cover, partial results go to new memory, which is then reduced in turn.
fn reduce<'a>(
    planner: &'a Planner,
    space: &IndexSpace,
    operands: Vec<Operand<'a>>,
    outputs: &[usize],
    combiner: &Combiner,
) -> Result<()> {
    let is_strided = |at| !outputs.contains(&at) && !matches!(operands[at], Operand::Unused);
    let order = space.memory_order((0..operands.len()).filter(|&at| is_strided(at)));
    let axes = reduced_axes(space, outputs[0]);
    let inner_start = order.iter().rposition(|axis| axes.contains(axis)).map_or(0, |at| at + 1);
    let (reduced, mut outer): (Vec<_>, Vec<_>) =
        order[..inner_start].iter().partition(|axis| axes.contains(axis));
    let mut inner = order[inner_start..].to_vec();

    let (backend, runs) = (planner.device.backend(), space.count(&reduced).div_ceil(LONGEST_RUN));
    let has_trees = inner.is_empty() && runs > 1 && backend.combines_lanes();
    let tree = if has_trees { runs.next_power_of_two().clamp(TREES[0], TREES[1]) } else { 1 };
    let runs = runs.next_multiple_of(if runs > PACK { tree.max(PACK) } else { tree });
    if !has_trees && runs * space.count(&inner) < backend.min_axis_reduction_width() {
        inner.splice(..0, outer.drain(..));
    }
    let elements = space.along(&[&outer[..], &reduced, &inner].concat(), is_strided);
    let (span, width) = (space.count(&reduced) * space.count(&inner), runs * space.count(&inner));
    let (lanes, kept) = (space.count(&outer) * width, [&outer[..], &inner].concat());
    let (parts, count) = (runs / tree, lanes / tree);
    let run_pass = |operands, results| {
        let axes = AxisReduction { span, width, tree, combiner, results };
        let pass = planner.pass(operands, Mode::Axes(&axes));
        Plan { lens: &[lanes], strides: Some(&elements), ..pass }.run()
    };
    if parts == 1 {
        return run_pass(operands, space.along(&kept, |at| outputs.contains(&at)));
    }

    let regions = Vec::from_iter(outputs.iter().flat_map(|&at| operands[at].regions()).copied());
    let allocate =
        |it: &Region| Allocation::new(planner.device, it.format().computed(), count, Contents::Any);
    let memory = regions.iter().map(allocate).collect::<Result<Vec<_>>>()?;
    let partials = Vec::from_iter(memory.iter().map(Allocation::region));
    let (mut operands, mut strides) = (operands, vec![None; space.operands.len()]);
    for (&at, partial) in outputs.iter().zip(&partials) {
        operands[at] = Operand::List(std::slice::from_ref(partial));
        strides[at] = Some(Strides::consecutive());
    }
    run_pass(operands, IndexSpace { shape: vec![count], operands: strides })?;

    // The partial results have an axis for the parts, where the reduced ones were.
    let shape_with =
        |parts| with_middle(kept.iter().map(|&axis| space.shape[axis]), outer.len(), parts);
    let layout = Layout::row_major(&shape_with(parts))?;
    for ((&output, region), &partial) in outputs.iter().zip(regions).zip(&partials) {
        let strides =
            space.operands[output].iter().flat_map(|it| kept.iter().map(|&at| it.strides[at]));
        let totals = Layout { shape: shape_with(1), strides: with_middle(strides, outer.len(), 0) };
        let out = Argument::new(ArgumentKind::Shaped(region, &totals)).exclusive();
        combine(planner.kernel, (partial, &layout), &out, combiner)?;
    }
    Ok(())
}

/// Reduces the `partials` that `kernel` has written into `out`.
pub(super) fn combine(
    kernel: Entry,
    (partials, layout): (Region, &Layout),
    out: &Argument,
    combiner: &Combiner,
) -> Result<()> {
    let (copier, partials) = (
        copier(kernel, partials.format()),
        [Argument::new(ArgumentKind::Shaped(partials, layout))],
    );
    run(
        Planner::new(copier, &partials, Some(out), ReducedOutputs::Result)?,
        ReducedOutputs::Result,
        combiner,
    )
}

/// An output's own layout, which has a length of 1 along each axis that it is broadcast along.
pub(super) fn output_layout(space: &IndexSpace, output: usize) -> Layout {
    let strides = Vec::from_iter(space.operands[output].iter().flat_map(|it| it.strides.clone()));
    let shape = space.shape.iter().zip(&strides).map(|(&len, &by)| if by == 0 { 1 } else { len });
    Layout { shape: shape.collect(), strides }
}

/// Gives all elements of one of `kernel`'s outputs the value that has these `words`.
pub(crate) fn fill(region: Region, layout: &Layout, words: Vec<u32>, kernel: Entry) -> Result<()> {
    let out = Argument::new(ArgumentKind::Shaped(region, layout)).exclusive();
    match region.len() {
        0 => Ok(()),
        _ => copier(kernel, region.format())
            .map_into(out, &mut [Argument::new(ArgumentKind::Host(words))]),
    }
}

fn with_middle<T>(items: impl Iterator<Item = T>, place: usize, middle: T) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.insert(place, middle);
    items
}

/// A kernel that returns its argument, which a tensor of this format can hold. If that is compound,
/// it is a result of `kernel`.
pub(crate) fn copier(kernel: Entry, format: Format) -> Entry {
    if let Format::Words(_) = format {
        return kernel.identity();
    }
    macro_rules! copiers {
        ($($format:pat => $ty:ident),*) => {
            match format.computed() {$(
                $format => {
                    #[kernel]
                    fn partial(results: $ty) -> $ty {
                        results
                    }
                    partial::__entry()
                }
            )*}
        };
    }
    copiers!(
        Format::F32 => f32, Format::F64 => f64, Format::I32 => i32, Format::I64 => i64,
        Format::U64 => u64, Format::Bool => bool, _ => u32
    )
}
