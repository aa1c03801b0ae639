//! The outputs of a row kernel that many rows share, such as the gradient of a weight.
//!
//! The kernel writes partial results to new memory, which a reduction along axes then combines. For a
//! slice, a group of threads stays for many rows and sums them as it goes, so there are few partials.

use super::planner::Planner;
use super::rows::{long_axes, run_plan};
use super::{Argument, ArgumentKind, axes};
use crate::base::{Layout, Result};
use crate::device::{Allocation, Contents, IndexSpace, Mode, Operand, Plan, Region, Rows, Strides};
use crate::kernel::Combiner;

/// A group sums at most this many rows, if there is memory for that.
const MOST_ROWS: usize = 256;
/// The memory for one slice's partial sums, beyond one for each row that is kept.
const MOST_BYTES: usize = 64 << 20;

/// An output that the kernel cannot write in place.
struct Staged {
    operand: usize,
    /// Its items in a row.
    len: usize,
    /// The axes along which groups sum it. If there are none, it has a partial for each row.
    summed: Vec<usize>,
    /// Whether the kernel may read it, or leave some of it unwritten.
    needs_zeros: bool,
}

pub(super) fn run(
    planner: &Planner,
    rows: &Rows,
    space: &IndexSpace,
    outputs: &[usize],
    combiner: &Combiner,
) -> Result<()> {
    let def = planner.kernel.def();
    let mut staged = Vec::new();
    for &operand in outputs.iter().filter(|&&at| planner.operands[at].regions()[0].len() > 0) {
        let (axes, axis) = (axes::reduced_axes(space, operand), rows.slices[operand]);
        let (len, needs_zeros) = axis.map_or((1, false), |it| (it.len, !it.is_filled));
        if space.shape.contains(&0) {
            let (region, layout) = own_layout(planner, rows, space, operand);
            axes::fill(region, &layout, combiner.identity(def.operand(operand).2), planner.kernel)?;
        } else if needs_zeros || !axes.is_empty() {
            // Where a loop stops short of the slice's end, the rest of a shared row would be stale.
            let adds = def.operand(operand).1.reads() || !needs_zeros;
            let is_summable = adds && def.slice(operand).is_some_and(|it| it.is_summable);
            staged.push(Staged {
                operand,
                len,
                summed: if is_summable { axes } else { Vec::new() },
                needs_zeros,
            });
        }
    }
    if space.shape.contains(&0) {
        return Ok(());
    }

    // Slices that are summed along different axes take a pass each. The first writes all else.
    let mut passes =
        Vec::from_iter(staged.iter().map(|it| &it.summed[..]).filter(|it| !it.is_empty()));
    passes.sort_unstable();
    passes.dedup();
    passes.extend(passes.is_empty().then_some(&[][..]));
    planner.device.batch(|| {
        passes.iter().enumerate().try_for_each(|(number, &summed)| {
            let is_ours = |at| match staged.iter().find(|it| it.operand == at) {
                Some(it) if !it.summed.is_empty() => it.summed == summed,
                _ => number == 0 || !def.operand(at).1.writes(),
            };
            let operands = planner.operands.iter().enumerate();
            let operands =
                operands.map(|(at, it)| if is_ours(at) { it.clone() } else { Operand::Unused });
            let staged = Vec::from_iter(staged.iter().filter(|it| is_ours(it.operand)));
            Pass { planner, space, summed, staged, operands: operands.collect() }
                .run(rows, combiner)
        })
    })
}

/// An output's tensor, with an axis for parts before the launch's axes, and one for items after them.
fn own_layout<'a>(
    planner: &Planner<'a>,
    rows: &Rows,
    space: &IndexSpace,
    operand: usize,
) -> (Region<'a>, Layout) {
    let (len, stride) = rows.slices[operand].map_or((1, 0), |axis| (axis.len, axis.stride));
    let Layout { shape, strides } = axes::output_layout(space, operand);
    let layout = Layout {
        shape: [&[1], &shape[..], &[len]].concat(),
        strides: [&[0], &strides[..], &[stride]].concat(),
    };
    (planner.operands[operand].regions()[0], layout)
}

struct Pass<'a> {
    planner: &'a Planner<'a>,
    space: &'a IndexSpace,
    summed: &'a [usize],
    staged: Vec<&'a Staged>,
    operands: Vec<Operand<'a>>,
}

impl Pass<'_> {
    fn run(&self, rows: &Rows, combiner: &Combiner) -> Result<()> {
        let (planner, span) = (self.planner, self.space.count(self.summed));
        let formats = self
            .staged
            .iter()
            .map(|it| planner.operands[it.operand].regions()[0].format().computed());
        let empty = Vec::from_iter(formats.map(|format| Region::empty(planner.device, format)));
        let parts = if span == 1 { 1 } else { self.parts(rows, &empty)? };

        let layouts =
            self.staged.iter().map(|it| self.layout(it, parts)).collect::<Result<Vec<_>>>()?;
        let memory = empty.iter().zip(&layouts).map(|(like, layout)| {
            Allocation::new(planner.device, like.format(), layout.span(), Contents::Any)
        });
        let memory = memory.collect::<Result<Vec<_>>>()?;
        let partials = Vec::from_iter(memory.iter().map(Allocation::region));
        for (_, partial) in self.staged.iter().zip(&partials).filter(|(it, _)| it.needs_zeros) {
            axes::fill(
                *partial,
                &Layout::row_major(&[partial.len()])?,
                vec![0; partial.format().size() / 4],
                planner.kernel,
            )?;
        }
        self.with_plan(rows, parts, &partials, run_plan)?;
        for ((staged, partial), layout) in self.staged.iter().zip(partials).zip(&layouts) {
            let (region, totals) = own_layout(planner, rows, self.space, staged.operand);
            let out = Argument::new(ArgumentKind::Shaped(region, &totals)).exclusive();
            axes::combine(planner.kernel, (partial, layout), &out, combiner)?;
        }
        Ok(())
    }

    /// Enough groups to fill the device a whole number of times, and to keep each one's sum short.
    fn parts(&self, rows: &Rows, partials: &[Region]) -> Result<usize> {
        let (backend, span) = (self.planner.device.backend(), self.space.count(self.summed));
        let kept = self.space.shape.iter().product::<usize>() / span;
        let resident =
            self.with_plan(rows, span, partials, |plan| backend.resident_groups(&plan))?;
        let wanted = span.div_ceil(MOST_ROWS).next_multiple_of((resident / kept).max(1));
        let summed = self.staged.iter().zip(partials).filter(|(it, _)| !it.summed.is_empty());
        let row_bytes =
            summed.map(|(it, partial)| it.len * partial.format().size()).max().unwrap_or(1);
        let room = MOST_BYTES.min(backend.most_strided_bytes()) / row_bytes / kept;
        Ok(wanted.min(room).clamp(1, span))
    }

    /// The layout of an output's partials, whose axes are those of [`own_layout`].
    fn layout(&self, staged: &Staged, parts: usize) -> Result<Layout> {
        let outer = self
            .space
            .shape
            .iter()
            .enumerate()
            .map(|(axis, &len)| if staged.summed.contains(&axis) { 1 } else { len });
        let parts = if staged.summed.is_empty() { 1 } else { parts };
        let (in_memory, rank) =
            (Vec::from_iter(outer.chain([parts, staged.len])), self.space.shape.len());
        Layout::row_major(&in_memory)?
            .permuted(&Vec::from_iter([rank].into_iter().chain(0..rank).chain([rank + 1])))
    }

    fn with_plan<T>(
        &self,
        rows: &Rows,
        parts: usize,
        partials: &[Region],
        work: impl FnOnce(Plan) -> Result<T>,
    ) -> Result<T> {
        let (span, mut space, mut operands) =
            (self.space.count(self.summed), self.space.clone(), self.operands.clone());
        let mut rows = Rows { span, parts, ..rows.clone() };
        for (staged, partial) in self.staged.iter().zip(partials) {
            let (is_summed, strides) = (!staged.summed.is_empty(), self.layout(staged, 1)?.strides);
            let strides = Strides { origin: 0, strides: strides[1..strides.len() - 1].into() };
            operands[staged.operand] = Operand::List(std::slice::from_ref(partial));
            space.operands[staged.operand] = (!is_summed).then_some(strides);
            if let Some(axis) = &mut rows.slices[staged.operand] {
                (axis.stride, axis.is_summed) = (1, is_summed);
            }
        }
        let mut order = long_axes(&space);
        order.sort_by_key(|axis| self.summed.contains(axis));
        let strides = space.along(&order, |at| !matches!(operands[at], Operand::Unused));
        let groups = [space.count(&order) / span * parts];
        work(Plan {
            lens: &groups,
            strides: Some(&strides),
            ..self.planner.pass(operands, Mode::Rows(&rows))
        })
    }
}
