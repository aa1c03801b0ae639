//! Reductions along axes, as a few [`Fold`]s that each combine short runs.
//!
//! The runs depend only on the shapes and strides, so the results have the same bits every time.

use super::walk::{Fold, Space, Track, Walk};
use super::{Operand, Plan, Sinks, role, signature};
use crate::argument::{Argument, Given};
use crate::backend::{Contents, LONGEST_RUN};
use crate::kernel::Entry;
use crate::layout::Layout;
use crate::memory::{Allocation, Region};
use crate::reduction::Combiner;
use crate::storage::Format;
use crate::{Result, kernel};

/// A multiple of every GPU's pack of floats.
const PACK: usize = 8;

/// Runs a launch whose write-only `sinks` may be broadcast, and combines all that falls on each of
/// their elements. Sinks that lack different axes take a pass each.
pub(crate) fn run(
    kernel: Entry,
    args: &[Argument],
    out: Option<&Argument>,
    sinks: Sinks,
    combiner: &Combiner,
) -> Result<()> {
    let plan = Plan::unwalked(kernel, args, out, sinks)?;
    signature::combiner(combiner, &kernel.def().result)?;
    let Some(space) = plan.space.as_deref() else { return plan.run() };
    let (args, sinks) = (args.iter().chain(out).enumerate(), sinks.among(plan.operands.len()));
    let mut sinks = args.filter(|(at, _)| sinks.contains(at) && space.tracks[*at].is_some());
    if plan.lens == [0] {
        return sinks.try_for_each(|(at, sink)| {
            let (region, shape) = (sink.given.regions()[0], role(kernel.def(), at).2);
            let identity = Argument::new(Given::Host(combiner.identity(shape)));
            Plan::new(copier(region.format()), &[identity], Some(sink))?.run()
        });
    }

    let mut lacking = Vec::from_iter(sinks.map(|(sink, _)| (lacked_axes(space, sink), sink)));
    lacking.retain(|(axes, _)| !axes.is_empty());
    lacking.sort();
    if lacking.is_empty() {
        return plan.walking().run();
    }
    // Some tensors meet the back end only in a later pass, when others have been written.
    plan.streams().try_for_each(|regions| plan.device.backend().check_walked(regions[0]))?;
    plan.device.batch(|| {
        for (number, group) in lacking.chunk_by(|a, b| a.0 == b.0).enumerate() {
            let sinks = Vec::from_iter(group.iter().map(|(_, sink)| *sink));
            let mut operands = plan.operands.clone();
            // The first pass also writes the tensors that are not broadcast.
            for (at, operand) in operands.iter_mut().enumerate().filter(|it| !sinks.contains(&it.0))
            {
                let is_repeat = number > 0 && role(kernel.def(), at).1.writes();
                if is_repeat || lacking.iter().any(|(_, other)| *other == at) {
                    *operand = Operand::Unused;
                }
            }
            fold(&plan, space, operands, &sinks, combiner)?;
        }
        Ok(())
    })
}

fn lacked_axes(space: &Space, operand: usize) -> Vec<usize> {
    let strides = space.tracks[operand].iter().flat_map(|track| track.strides.iter().enumerate());
    strides.filter(|&(axis, &by)| by == 0 && space.shape[axis] > 1).map(|(axis, _)| axis).collect()
}

fn fold<'a>(
    plan: &Plan<'a>,
    space: &Space,
    operands: Vec<Operand<'a>>,
    sinks: &[usize],
    combiner: &Combiner,
) -> Result<()> {
    let is_walked = |at| !sinks.contains(&at) && !matches!(operands[at], Operand::Unused);
    let order = space.memory_order((0..operands.len()).filter(|&at| is_walked(at)));
    let lacked = lacked_axes(space, sinks[0]);
    let inner_start = order.iter().rposition(|axis| lacked.contains(axis)).map_or(0, |at| at + 1);
    let (reduced, mut outer): (Vec<_>, Vec<_>) =
        order[..inner_start].iter().partition(|axis| lacked.contains(axis));
    let mut inner = order[inner_start..].to_vec();

    let parts = space.count(&reduced).div_ceil(LONGEST_RUN);
    let parts = if parts > PACK { parts.next_multiple_of(PACK) } else { parts };
    if parts * space.count(&inner) < plan.device.backend().narrowest_fold() {
        inner.splice(..0, outer.drain(..));
    }
    let elements = space.along(&[&outer[..], &reduced, &inner].concat(), is_walked);
    let (span, width) = (space.count(&reduced) * space.count(&inner), parts * space.count(&inner));
    let (count, kept) = (space.count(&outer) * width, [&outer[..], &inner].concat());
    let run = |operands, results| {
        let fold = Some(Fold { span, width, combiner: combiner.clone(), results });
        let walk = Some(Box::new(Walk { elements, fold }));
        Plan { operands, lens: vec![count], space: None, walk, ..*plan }.run()
    };
    if parts == 1 {
        return run(operands, space.along(&kept, |at| sinks.contains(&at)));
    }

    let regions = Vec::from_iter(sinks.iter().flat_map(|&sink| operands[sink].regions()).copied());
    let allocate =
        |it: &Region| Allocation::new(plan.device, it.format().computed(), count, Contents::Any);
    let memory = regions.iter().map(allocate).collect::<Result<Vec<_>>>()?;
    let partials = Vec::from_iter(memory.iter().map(Allocation::region));
    let (mut operands, mut tracks) = (operands, vec![None; space.tracks.len()]);
    for (&sink, partial) in sinks.iter().zip(&partials) {
        operands[sink] = Operand::Stream(std::slice::from_ref(partial));
        tracks[sink] = Some(Track::consecutive());
    }
    run(operands, Space { shape: vec![count], tracks })?;

    // The partial results have an axis for the parts, where the reduced ones were.
    let shape_with =
        |parts| with_middle(kept.iter().map(|&axis| space.shape[axis]), outer.len(), parts);
    let layout = Layout::row_major(&shape_with(parts))?;
    for ((&sink, region), &partial) in sinks.iter().zip(regions).zip(&partials) {
        let strides =
            space.tracks[sink].iter().flat_map(|it| kept.iter().map(|&at| it.strides[at]));
        let totals = Layout { shape: shape_with(1), strides: with_middle(strides, outer.len(), 0) };
        let partial = Argument::new(Given::Shaped(partial, &layout));
        let out = Argument::new(Given::Shaped(region, &totals)).exclusive();
        self::run(copier(region.format()), &[partial], Some(&out), Sinks::Result, combiner)?;
    }
    Ok(())
}

fn with_middle<T>(items: impl Iterator<Item = T>, place: usize, middle: T) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.insert(place, middle);
    items
}

/// A kernel that returns its argument, which a tensor of this format can hold.
fn copier(format: Format) -> Entry {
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
