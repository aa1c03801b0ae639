//! The functions behind a kernel's `launch`, `map` and `reduce`.

use std::hash::{Hash, Hasher};

use super::{Access, Def, Kernel};
use crate::argument::{Argument, Given, Regions};
use crate::backend::{Contents, TileFn, vectorized};
use crate::layout::Layout;
use crate::memory::Allocation;
use crate::plan::{Plan, Sinks, axes, role};
use crate::reduction::{Combiner, Fieldwise};
use crate::{Buffer, Device, Error, Float, PerTensor, Reduction, Result, Scalar, Storage, Value};

/// A kernel, ready to launch. Each function takes one argument for each of its parameters.
///
/// They borrow the arguments mutably, so that two threads cannot write through the same one.
#[derive(Clone, Copy)]
pub struct Entry {
    def: &'static Def,
    pub(crate) tile: TileFn,
    pub(crate) fold: fn(usize, &mut [u32]),
}

/// Equal addresses mean equal kernels. A second copy of a const only costs a second compilation.
impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.def, other.def)
    }
}

impl Eq for Entry {}

impl Hash for Entry {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.def, state);
    }
}

impl Entry {
    pub fn of<K: Kernel<F>, F>() -> Self {
        Self { def: K::DEF, tile: vectorized::<K, F>, fold: K::fold }
    }

    /// The instance for `f32` or the one for `f64`, whichever `F` is.
    pub fn of_float<K: Kernel<Single> + Kernel<Double>, Single, Double, F: Float>() -> Self {
        if const { F::WORDS == 1 } { Self::of::<K, Single>() } else { Self::of::<K, Double>() }
    }

    pub fn def(self) -> &'static Def {
        self.def
    }

    pub fn launch(self, args: &mut [Argument]) -> Result<()> {
        self.attempt(args, None, || {
            let only_reads = self.def.params.iter().all(|param| param.access == Access::Read);
            if only_reads && self.def.result.words() > 0 {
                return Err(Error::invalid(
                    "it writes nothing, and `launch` drops its result; use `map` or `reduce`",
                ));
            }
            Plan::new(self, args, None)?.run()
        })
    }

    pub fn map<S: Storage>(self, args: &mut [Argument]) -> Result<Buffer<S>> {
        self.attempt(args, None, || {
            let inputs = Plan::new(self, args, None)?;
            let shape = inputs.shape().ok_or_else(|| not_single("map", "map_into"))?;
            let memory =
                Allocation::new(inputs.device(), S::FORMAT, inputs.lens()[0], Contents::Any)?;
            let layout = has_shapes(args).then(|| Layout::row_major(shape)).transpose()?;
            let out = Argument::new(match &layout {
                Some(layout) => Given::Shaped(memory.region(), layout),
                None => Given::Tensors(Regions::One(memory.region())),
            });
            Plan::new(self, args, Some(&out.exclusive()))?.run()?;
            Ok(Buffer::new(memory))
        })
    }

    pub fn map_into(self, out: Argument, args: &mut [Argument]) -> Result<()> {
        self.map_onto(&out, args)
    }

    pub(crate) fn map_onto(self, out: &Argument, args: &[Argument]) -> Result<()> {
        self.attempt(args, Some(out), || Plan::new(self, args, Some(out))?.run())
    }

    /// What single tensors broadcast to.
    #[cfg(feature = "candle")]
    pub(crate) fn shape_of(self, args: &[Argument]) -> Result<Vec<usize>> {
        self.attempt(args, None, || {
            Ok(Plan::new(self, args, None)?.shape().unwrap_or(&[]).to_vec())
        })
    }

    pub fn reduce<V: Value>(
        self,
        op: impl Reduction<V>,
        args: &mut [Argument],
    ) -> Result<Scalar<V>> {
        self.attempt(args, None, || {
            let plan = Plan::new(self, args, None)?;
            let total = Scalar::unset(home_of_results(&plan))?;
            let out = Argument::new(Given::Scalar(total.memory.region())).exclusive();
            plan.reduce(&op.combiner(), &out)?;
            Ok(total)
        })
    }

    pub fn reduce_each<V: Value>(
        self,
        op: impl Reduction<V>,
        args: &mut [Argument],
    ) -> Result<PerTensor<V>> {
        self.attempt(args, None, || {
            let plan = Plan::new(self, args, None)?;
            let totals = PerTensor::unset(home_of_results(&plan), plan.lens().len())?;
            let out = Argument::new(Given::PerTensor(totals.memory.region())).exclusive();
            plan.reduce(&op.combiner(), &out)?;
            Ok(totals)
        })
    }

    pub fn reduce_into<V>(
        self,
        out: Argument,
        op: impl Reduction<V>,
        args: &mut [Argument],
    ) -> Result<()> {
        self.attempt(args, Some(&out), || match out.given {
            Given::Tensors(_) if has_shapes(args) => self.reduce_onto(&out, op, args),
            Given::Shaped(..) => self.reduce_onto(&out, op, args),
            _ => Plan::new(self, args, None)?.reduce(&op.combiner(), &out),
        })
    }

    pub fn reduce_axes<V, S: Storage>(
        self,
        op: impl Reduction<V>,
        axes: &[usize],
        args: &mut [Argument],
    ) -> Result<Buffer<S>> {
        self.attempt(args, None, || {
            let inputs = Plan::new(self, args, None)?;
            let whole = inputs.shape().ok_or_else(|| not_single("reduce_axes", "reduce_each"))?;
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
            let memory = Allocation::new(inputs.device(), S::FORMAT, layout.span(), Contents::Any)?;
            let out = Argument::new(Given::Shaped(memory.region(), &layout)).exclusive();
            self.reduce_onto(&out, op, args)?;
            Ok(Buffer::new(memory))
        })
    }

    fn reduce_onto<V>(
        self,
        out: &Argument,
        op: impl Reduction<V>,
        args: &[Argument],
    ) -> Result<()> {
        axes::run(self, args, Some(out), Sinks::Result, &op.combiner())
    }

    /// Launches a backward kernel. The gradients come first, and are summed where they broadcast.
    pub fn backward(self, args: &mut [Argument]) -> Result<()> {
        let gradients = self.def.params.iter().take_while(|param| param.access.writes()).count();
        let sum = Combiner::ByField(Fieldwise::Sum);
        self.attempt(args, None, || axes::run(self, args, None, Sinks::Gradients(gradients), &sum))
    }

    #[inline]
    fn attempt<T>(
        self,
        args: &[Argument],
        out: Option<&Argument>,
        launch: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        launch().map_err(|error| error.during(self.action(args, out)))
    }

    /// What an error says was being done. With shapes, it shows them all.
    #[cold]
    fn action(self, args: &[Argument], out: Option<&Argument>) -> String {
        let shapes = args.iter().chain(out).enumerate().filter_map(|(operand, arg)| {
            let (name, given) = (role(self.def, operand).0, &arg.given);
            match (given, given.regions()) {
                (Given::Shaped(_, layout), _) => Some(format!("`{name}` {:?}", layout.shape)),
                (Given::Tensors(_), [only]) => Some(format!("`{name}` [{}]", only.len())),
                _ => None,
            }
        });
        match has_shapes(args) || out.is_some_and(is_shaped) {
            true => format!("launch `{}` on {}", self.def.name, Vec::from_iter(shapes).join(", ")),
            false => format!("launch `{}`", self.def.name),
        }
    }
}

fn is_shaped(arg: &Argument) -> bool {
    matches!(arg.given, Given::Shaped(..))
}

fn has_shapes(args: &[Argument]) -> bool {
    args.iter().any(is_shaped)
}

fn not_single(call: &str, instead: &str) -> Error {
    Error::invalid(format!(
        "`{call}` makes one buffer from single tensors; for lists, a `Scalar` or a `PerTensor`, use \
         `{instead}`"
    ))
}

fn home_of_results<'a>(plan: &Plan<'a>) -> &'a Device {
    if plan.lens().is_empty() { Device::host() } else { plan.device() }
}
