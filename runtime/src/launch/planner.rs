//! The one path from a call's arguments to a [`Plan`].

use std::borrow::Cow;
use std::sync::Arc;

use super::bound::KnownLaunch;
use super::broadcast::{self, ReducedOutputs};
use super::check::{self, Domain, Lens, NamedArgument};
use super::{Argument, ArgumentKind, BoundRegions, chunks, rows, signature};
use crate::base::Result;
use crate::device::{
    Allocation, Contents, Device, IndexSpace, ListReduction, Mode, Operand, Plan, Prepared, Rows,
    Strides, Summary,
};
use crate::kernel::{Combiner, Entry};

/// Arguments that have passed every check. It makes a plan for each pass that the call needs.
pub(crate) struct Planner<'a> {
    pub(super) kernel: Entry,
    pub device: &'a Device,
    pub(super) domain: Domain,
    pub(super) operands: Vec<Operand<'a>>,
    pub(super) lens: Lens<'a>,
    /// What the tensors broadcast to, if any has a shape.
    pub(super) space: Option<IndexSpace>,
    /// The slices of a row kernel, which always has a space too.
    pub(super) rows: Option<Rows>,
    summary: Summary<'a>,
    known: Option<Arc<KnownLaunch>>,
}

impl<'a> Planner<'a> {
    pub(super) fn new(
        kernel: Entry,
        args: &'a [Argument],
        out: Option<&'a Argument>,
        reduced: ReducedOutputs,
    ) -> Result<Self> {
        signature::arguments(kernel.def(), args, out, reduced)?;
        let args = args.iter().chain(out).enumerate().map(|(operand, Argument { kind, .. })| {
            let (name, access, layout) = kernel.def().operand(operand);
            let summary = kind.bound().map_or_else(|| Summary::of(kind.regions()), |it| it.summary);
            let is_slice = kernel.def().slice(operand).is_some();
            NamedArgument { name, writes: access.writes(), is_slice, layout, kind, summary }
        });
        let args = Vec::from_iter(args);
        let has_rows = kernel.def().rows.is_some();
        let has_shapes = args.iter().any(|arg| arg.kind.is_shaped());
        let chunked = args.iter().find(|arg| has_rows && arg.kind.chunk_len().is_some());
        // Bound lists that have passed their checks once are not gone through again.
        let cache = BoundRegions::newest(&args)
            .filter(|_| !has_rows || (chunked.is_some() && reduced == ReducedOutputs::None));
        let known = cache.and_then(|cache| cache.find(kernel, &args));
        let known_chunks = known.as_ref().and_then(|known| known.chunks.clone());
        let (mut rows, mut last_axes) = (None, Vec::new());
        let (space, counted) = if let Some((space, known_rows, lens)) = known_chunks {
            rows = Some(known_rows);
            Some((space, lens))
        } else if let Some(lead) = chunked {
            let (space, axes, lens) = chunks::space(&args, lead, reduced)?;
            last_axes = axes;
            Some((space, lens.into()))
        } else if has_shapes || has_rows {
            let (space, axes) = broadcast::space(&args, reduced)?;
            last_axes = axes;
            let positions = space.shape.iter().product();
            Some((space, [positions].into()))
        } else {
            None
        }
        .unzip();
        let (domain, lens) = check::extent(&args, counted.clone(), reduced, known.is_some())?;
        let device = check::device(&args)?;
        let summary = args.iter().fold(Summary::default(), |all, arg| all.merge(arg.summary));
        if summary.has_borrows && known.is_none() {
            check::disjoint(&args, has_shapes)?;
        }
        let operands = args.iter().map(|arg| operand(arg.kind, domain, device));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        if has_rows && rows.is_none() {
            rows =
                Some(rows::slices(kernel.def(), (&args, &operands), &last_axes, reduced, &lens)?);
        }
        let remember = |cache: &BoundRegions| {
            let chunks = counted.and_then(|lens| Some((space.clone()?, rows.clone()?, lens)));
            cache.insert(kernel, &args, KnownLaunch { prepared: Prepared::new(device), chunks })
        };
        let known = known.or_else(|| cache.map(remember));
        Ok(Self { kernel, device, domain, operands, lens, space, rows, summary, known })
    }

    /// The shape of the launch, unless it is over lists or values.
    pub fn shape(&self) -> Option<&[usize]> {
        let shape = self.space.as_ref().map_or(&*self.lens, |space| &space.shape);
        let is_single = self.space.is_some() || self.domain == Domain::Elements;
        (is_single && self.lens.len() == 1).then_some(shape)
    }

    /// The shape of a tensor for an operand that is `Unused`, or for the results. Also says whether the
    /// kernel writes all of that.
    #[allow(dead_code, reason = "only an optional feature makes a kernel's outputs")]
    pub fn output_shape(&self, operand: usize) -> (Vec<usize>, bool) {
        let axis = self.rows.as_ref().and_then(|rows| *rows.slices.get(operand)?);
        let shape = self.shape().unwrap_or_default().iter().copied().chain(axis.map(|it| it.len));
        (
            shape.collect(),
            axis.map_or(!self.kernel.def().operand(operand).1.reads(), |it| it.is_filled),
        )
    }

    /// Adds a new tensor for the results. The caller has allocated it on the planner's device, with
    /// the planner's [shape](Self::shape) but for a length of 1 on any axes to be reduced.
    pub fn with_output(self, out: &'a Argument) -> Result<Self> {
        signature::output(self.kernel.def(), out)?;
        let results = self.operands.len();
        Ok(self.with_tensor(results, out))
    }

    /// The same for any written operand that has no tensor yet. A slice's has an axis for its items.
    pub fn with_tensor(mut self, operand: usize, out: &'a Argument) -> Self {
        let count = self.operands.len().max(operand + 1);
        if let ArgumentKind::Shaped(_, layout) = out.kind {
            let space = self.space.get_or_insert_with(|| {
                let varies = |it: &Operand| matches!(it, Operand::List(_) | Operand::Index);
                let strides = self.operands.iter().map(|it| varies(it).then(Strides::consecutive));
                IndexSpace { shape: self.lens.to_vec(), operands: strides.collect() }
            });
            let mut strides = Strides::broadcast(layout, layout.shape.len());
            strides.strides.truncate(space.shape.len());
            space.operands.resize(count, None);
            space.operands[operand] = Some(strides);
        }
        self.rows.iter_mut().for_each(|rows| rows.slices.resize(count, None));
        self.operands.resize(count, Operand::Unused);
        self.operands[operand] = Operand::List(out.kind.regions());
        let summary = self.summary.merge(Summary::of(out.kind.regions()));
        Self { summary, known: None, ..self }
    }

    /// The plan for one pass, with these operands in place of the planner's own and no strides.
    pub(super) fn pass<'p>(&'p self, operands: Vec<Operand<'p>>, mode: Mode<'p>) -> Plan<'p> {
        let Self { kernel, device, ref lens, summary, .. } = *self;
        let prepared = self.known.as_ref().map(|known| &known.prepared);
        Plan { kernel, device, mode, operands, lens, strides: None, summary, prepared }
    }

    /// Runs the kernel once for each position, in the order of memory.
    pub fn run(mut self, mode: Mode) -> Result<()> {
        if let (Some(rows), Some(space)) = (&self.rows, &self.space) {
            return rows::run(&self, rows, space, self.operands.clone());
        }
        let space = self.space.as_ref().filter(|_| *self.lens != [0]).map(|space| {
            let all = 0..self.operands.len();
            let written = all.clone().filter(|&at| self.kernel.def().operand(at).1.writes());
            space.along(&space.memory_order(written.chain(all)), |_| true)
        });
        let strides = space.as_ref().filter(|space| !space.is_consecutive());
        let operands = std::mem::take(&mut self.operands);
        Plan { strides, ..self.pass(operands, mode) }.run()
    }

    /// Runs the kernel, and combines its results into a `Scalar` or a `PerTensor`.
    pub(super) fn reduce(mut self, combiner: &Combiner, out: &Argument) -> Result<()> {
        let result = &self.kernel.def().result;
        signature::output(self.kernel.def(), out)?;
        signature::combiner(combiner, result)?;
        let (given, (out, each)) = (out, check::totals(&self, &out.kind)?);
        if let (Some(rows), Some(space), false) = (&self.rows, &self.space, self.lens.is_empty()) {
            // The rows' results go to new memory on each run, so no table can be kept.
            self.known = None;
            return rows::reduce(&self, rows, space, combiner, given);
        }
        let into = |out| Mode::Reduce(ListReduction { combiner, each, out });
        let words = match self.lens.is_empty() {
            true if each => return Ok(()),
            true => combiner.identity(result),
            false if out.device() == self.device => return self.run(into(out)),
            // All inputs are on the host device, whose result may go to any other.
            false => {
                let total = Allocation::new(self.device, out.format(), 1, Contents::Any)?;
                self.run(into(total.region()))?;
                total.region().read()?
            }
        };
        out.device().backend().write(out, bytemuck::cast_slice(&words))
    }
}

fn operand<'a>(kind: &'a ArgumentKind, domain: Domain, device: &Device) -> Result<Operand<'a>> {
    Ok(match kind {
        ArgumentKind::Scalar(region) if region.device() != device => {
            Operand::Host(Cow::Owned(region.read()?))
        }
        ArgumentKind::Scalar(region) if domain != Domain::Scalar => Operand::Scalar(*region),
        ArgumentKind::PerTensor(region) if domain != Domain::Tensors => Operand::PerTensor(*region),
        ArgumentKind::Host(words) => Operand::Host(Cow::Borrowed(words)),
        ArgumentKind::Index { .. } => Operand::Index,
        ArgumentKind::Unused => Operand::Unused,
        memory => Operand::List(memory.regions()),
    })
}
