//! The one path from a call's arguments to a [`Plan`].

use std::borrow::Cow;
use std::sync::Arc;

use super::broadcast::{self, ReducedOutputs};
use super::check::{self, Domain, NamedArgument};
use super::signature;
use super::{Argument, ArgumentKind, BoundRegions};
use crate::base::Result;
use crate::device::{
    Allocation, Contents, Device, IndexSpace, ListReduction, Mode, Operand, Plan, Prepared,
    Strides, Summary,
};
use crate::kernel::{Combiner, Entry};

/// Arguments that have passed every check. It makes a plan for each pass that the call needs.
pub(crate) struct Planner<'a> {
    pub(super) kernel: Entry,
    pub device: &'a Device,
    pub(super) domain: Domain,
    pub(super) operands: Vec<Operand<'a>>,
    pub(super) lens: Cow<'a, [usize]>,
    /// What the tensors broadcast to, if any has a shape.
    pub(super) space: Option<IndexSpace>,
    summary: Summary<'a>,
    prepared: Option<Arc<Prepared>>,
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
            NamedArgument { name, writes: access.writes(), layout, kind, summary }
        });
        let args = Vec::from_iter(args);
        let has_shapes = args.iter().any(|arg| arg.kind.is_shaped());
        let space = has_shapes.then(|| broadcast::space(&args, reduced)).transpose()?;
        let positions = space.as_ref().map(|space| space.shape.iter().product());
        // Bound lists that have passed their checks once are not gone through again.
        let cache = BoundRegions::newest(&args);
        let known = cache.and_then(|cache| cache.find(kernel, &args));
        let (domain, lens) = check::extent(&args, positions, reduced, known.is_some())?;
        let device = check::device(&args)?;
        let summary = args.iter().fold(Summary::default(), |all, arg| all.merge(arg.summary));
        if summary.has_borrows && known.is_none() {
            check::disjoint(&args, has_shapes)?;
        }
        let operands = args.iter().map(|arg| operand(arg.kind, domain, device));
        let operands = operands.collect::<Result<_>>()?;
        let prepared = known.or_else(|| Some(cache?.insert(kernel, &args, device)));
        Ok(Self { kernel, device, domain, operands, lens, space, summary, prepared })
    }

    /// The shape of the launch, unless it is over lists or values.
    pub fn shape(&self) -> Option<&[usize]> {
        match &self.space {
            Some(space) => Some(&space.shape),
            None => (self.domain == Domain::Elements && self.lens.len() == 1).then_some(&self.lens),
        }
    }

    /// Adds a new tensor for the results. The caller has allocated it on the planner's device, with
    /// the planner's [shape](Self::shape) but for a length of 1 on any axes to be reduced.
    pub fn with_output(mut self, out: &'a Argument) -> Result<Self> {
        signature::output(self.kernel.def(), out)?;
        if let ArgumentKind::Shaped(_, layout) = out.kind {
            let space = self.space.get_or_insert_with(|| {
                let varies = |it: &Operand| matches!(it, Operand::List(_) | Operand::Index);
                let strides = self.operands.iter().map(|it| varies(it).then(Strides::consecutive));
                IndexSpace { shape: self.lens.to_vec(), operands: strides.collect() }
            });
            space.operands.push(Some(Strides::broadcast(layout, space.shape.len())));
        }
        self.operands.push(Operand::List(out.kind.regions()));
        let summary = self.summary.merge(Summary::of(out.kind.regions()));
        Ok(Self { summary, prepared: None, ..self })
    }

    /// The plan for one pass, with these operands in place of the planner's own and no strides.
    pub(super) fn pass<'p>(&'p self, operands: Vec<Operand<'p>>, mode: Mode<'p>) -> Plan<'p> {
        let Self { kernel, device, ref lens, summary, .. } = *self;
        let prepared = self.prepared.as_deref();
        Plan { kernel, device, mode, operands, lens, strides: None, summary, prepared }
    }

    /// Runs the kernel once for each position, in the order of memory.
    pub fn run(mut self, mode: Mode) -> Result<()> {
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
    pub(super) fn reduce(self, combiner: &Combiner, out: &Argument) -> Result<()> {
        let result = &self.kernel.def().result;
        signature::output(self.kernel.def(), out)?;
        signature::combiner(combiner, result)?;
        let (out, each) = check::totals(&self, &out.kind)?;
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
