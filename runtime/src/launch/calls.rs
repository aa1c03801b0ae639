//! The functions behind a kernel's `launch`, `map`, `reduce` and `backward`.
//!
//! Each takes one argument for each of the kernel's parameters. The public ones borrow those
//! mutably, so that two threads cannot write through the same one.

use super::argument::{Argument, ArgumentKind, Regions};
use super::axes;
use super::broadcast::ReducedOutputs;
use super::planner::Planner;
use crate::backend;
use crate::base::{Error, Fieldwise, Format, Layout, Result, Value};
use crate::device::{Allocation, Contents, Mode};
use crate::kernel::{Access, BackwardEntry, Combiner, Def, Entry, Reduction};

#[allow(missing_docs, reason = "public only for generated code")]
impl Entry {
    pub fn launch(self, args: &mut [Argument]) -> Result<()> {
        let Def { params, result, .. } = self.def();
        if result.words() > 0 && params.iter().all(|param| param.access == Access::Read) {
            let fault = "it writes nothing, and `launch` drops its result; use `map` or `reduce`";
            return Err(Error::invalid(fault).during(self.action(args, None)));
        }
        self.with_planner(args, |planner| planner.run(Mode::Elements))
    }

    pub(crate) fn map_to_new(self, format: Format, args: &[Argument]) -> Result<Allocation> {
        self.with_planner(args, |planner| {
            let shape = planner.shape().ok_or_else(|| not_single("map", "map_into"))?;
            let memory = Allocation::new(planner.device, format, planner.lens[0], Contents::Any)?;
            let layout = planner.space.as_ref().map(|_| Layout::row_major(shape)).transpose()?;
            let out = Argument::new(match &layout {
                Some(layout) => ArgumentKind::Shaped(memory.region(), layout),
                None => ArgumentKind::Tensors(Regions::One(memory.region())),
            });
            planner.with_output(&out.exclusive())?.run(Mode::Elements)?;
            Ok(memory)
        })
    }

    pub fn map_into(self, out: Argument, args: &mut [Argument]) -> Result<()> {
        self.plan(args, Some(&out), ReducedOutputs::None, |planner| planner.run(Mode::Elements))
    }

    /// Reduces to one `V`, or to one for `each` tensor.
    pub(crate) fn reduce_to_new<V: Value>(
        self,
        op: impl Reduction<V>,
        each: bool,
        args: &[Argument],
    ) -> Result<Allocation> {
        self.with_planner(args, |planner| {
            let tensors = planner.lens.len();
            let device = if tensors == 0 { backend::host() } else { planner.device };
            let len = if each { tensors } else { 1 };
            let memory = Allocation::new(device, Format::of_value::<V>(), len, Contents::Any)?;
            let kind = if each { ArgumentKind::PerTensor } else { ArgumentKind::Scalar };
            planner.reduce(&op.combiner(), &Argument::new(kind(memory.region())).exclusive())?;
            Ok(memory)
        })
    }

    pub fn reduce_into<V>(
        self,
        out: Argument,
        op: impl Reduction<V>,
        args: &mut [Argument],
    ) -> Result<()> {
        let is_flat = matches!(out.kind, ArgumentKind::Tensors(_));
        let (combiner, reduced) = (op.combiner(), ReducedOutputs::Result);
        let has_shapes = self.def().rows.is_some() || args.iter().any(|it| it.kind.is_shaped());
        if out.kind.is_shaped() || (is_flat && has_shapes) {
            self.plan(args, Some(&out), reduced, |planner| axes::run(planner, reduced, &combiner))
        } else {
            self.with_planner(args, |planner| planner.reduce(&combiner, &out))
        }
    }

    pub(crate) fn reduce_axes_to_new(
        self,
        (format, combiner): (Format, Combiner),
        axes: &[usize],
        args: &[Argument],
    ) -> Result<Allocation> {
        self.with_planner(args, |planner| {
            let whole = planner.shape().ok_or_else(|| not_single("reduce_axes", "reduce_each"))?;
            let mut shape = whole.to_vec();
            for (at, &axis) in axes.iter().enumerate() {
                if axis >= whole.len() || axes[..at].contains(&axis) {
                    return Err(Error::invalid(format!(
                        "the shape {whole:?} cannot be reduced along {axes:?}; name each axis at \
                         most once, counting from 0"
                    )));
                }
                shape[axis] = 1;
            }
            let layout = Layout::row_major(&shape)?;
            let memory = Allocation::new(planner.device, format, layout.span(), Contents::Any)?;
            let out = Argument::new(ArgumentKind::Shaped(memory.region(), &layout)).exclusive();
            axes::run(planner.with_output(&out)?, ReducedOutputs::Result, &combiner)?;
            Ok(memory)
        })
    }

    /// As [`Self::plan`], for a call whose arguments are just the kernel's own.
    #[inline]
    pub(crate) fn with_planner<T>(
        self,
        args: &[Argument],
        work: impl FnOnce(Planner) -> Result<T>,
    ) -> Result<T> {
        self.plan(args, None, ReducedOutputs::None, work)
    }

    /// Checks the arguments and passes them to `work`. Its errors are given the kernel's name.
    #[inline]
    fn plan<T>(
        self,
        args: &[Argument],
        out: Option<&Argument>,
        reduced: ReducedOutputs,
        work: impl FnOnce(Planner) -> Result<T>,
    ) -> Result<T> {
        let outcome = Planner::new(self, args, out, reduced).and_then(work);
        outcome.map_err(|error| error.during(self.action(args, out)))
    }

    /// Describes the launch for an error, with all its shapes if it has any.
    #[cold]
    fn action(self, args: &[Argument], out: Option<&Argument>) -> String {
        let (def, mut kinds) = (self.def(), args.iter().chain(out).map(|arg| &arg.kind));
        let shapes = kinds.clone().enumerate().filter_map(|(operand, kind)| {
            let shape = match (kind, kind.regions()) {
                (ArgumentKind::Shaped(_, layout), _) => layout.shape.clone(),
                (ArgumentKind::Tensors(_), [only]) => vec![only.len()],
                _ => return None,
            };
            Some(format!("`{}` {shape:?}", def.operand(operand).0))
        });
        match kinds.any(ArgumentKind::is_shaped) {
            true => format!("launch `{}` on {}", def.name, Vec::from_iter(shapes).join(", ")),
            false => format!("launch `{}`", def.name),
        }
    }
}

#[allow(missing_docs, reason = "public only for generated code")]
impl BackwardEntry {
    /// The gradients come first, and are summed where they broadcast.
    pub fn launch(self, args: &mut [Argument]) -> Result<()> {
        let Self { kernel, gradients, upstreams } = self;
        let reduced = ReducedOutputs::Gradients { gradients, upstreams };
        let sum = Combiner::ByField(Fieldwise::Sum);
        kernel.plan(args, None, reduced, |planner| axes::run(planner, reduced, &sum))
    }
}

fn not_single(call: &str, instead: &str) -> Error {
    Error::invalid(format!(
        "`{call}` makes one buffer from single tensors; for lists, a `Scalar` or a `PerTensor`, use \
         `{instead}`"
    ))
}
