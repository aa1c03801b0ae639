//! The functions behind a kernel's `launch`, `map` and `reduce`.

use std::hash::{Hash, Hasher};

use super::{Access, Def, Kernel};
use crate::argument::{Argument, Given, Regions};
use crate::backend::{Contents, TileFn, vectorized};
use crate::memory::Allocation;
use crate::plan::{Domain, Plan};
use crate::{Buffer, Device, Error, Float, PerTensor, Reduction, Result, Scalar, Storage, Value};

/// A kernel, ready to launch. Each function takes one argument for each of its parameters.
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

    pub fn of_float<K: Kernel<f32> + Kernel<f64>, F: Float>() -> Self {
        if const { F::WORDS == 1 } { Self::of::<K, f32>() } else { Self::of::<K, f64>() }
    }

    pub fn def(self) -> &'static Def {
        self.def
    }

    pub fn launch(self, args: &[Argument]) -> Result<()> {
        self.attempt(|| {
            let only_reads = self.def.params.iter().all(|param| param.access == Access::Read);
            if only_reads && self.def.result.words() > 0 {
                return Err(Error::invalid(
                    "it writes nothing, and `launch` drops its result; use `map` or `reduce`",
                ));
            }
            Plan::new(self, args, None)?.run()
        })
    }

    pub fn map<S: Storage>(self, args: &[Argument]) -> Result<Buffer<S>> {
        self.attempt(|| {
            let inputs = Plan::new(self, args, None)?;
            let (Domain::Elements, &[len]) = (inputs.domain(), inputs.lens()) else {
                return Err(Error::invalid(
                    "`map` makes one buffer from single tensors; for lists, a `Scalar` or a \
                     `PerTensor`, use `map_into`",
                ));
            };
            let memory = Allocation::new(inputs.device(), S::FORMAT, len, Contents::Any)?;
            let out = Argument(Given::Tensors(Regions::One(memory.region())));
            Plan::new(self, args, Some(&out))?.run()?;
            Ok(Buffer::new(memory))
        })
    }

    pub fn map_into(self, out: Argument, args: &[Argument]) -> Result<()> {
        self.attempt(|| Plan::new(self, args, Some(&out))?.run())
    }

    pub fn reduce<V: Value>(self, op: impl Reduction<V>, args: &[Argument]) -> Result<Scalar<V>> {
        self.attempt(|| {
            let plan = Plan::new(self, args, None)?;
            let total = Scalar::unset(home_of_results(&plan))?;
            plan.reduce(&op.combiner(), &Given::Scalar(total.memory.region()))?;
            Ok(total)
        })
    }

    pub fn reduce_each<V: Value>(
        self,
        op: impl Reduction<V>,
        args: &[Argument],
    ) -> Result<PerTensor<V>> {
        self.attempt(|| {
            let plan = Plan::new(self, args, None)?;
            let totals = PerTensor::unset(home_of_results(&plan), plan.lens().len())?;
            plan.reduce(&op.combiner(), &Given::PerTensor(totals.memory.region()))?;
            Ok(totals)
        })
    }

    pub fn reduce_into<V>(
        self,
        out: Argument,
        op: impl Reduction<V>,
        args: &[Argument],
    ) -> Result<()> {
        self.attempt(|| Plan::new(self, args, None)?.reduce(&op.combiner(), &out.0))
    }

    fn attempt<T>(self, launch: impl FnOnce() -> Result<T>) -> Result<T> {
        launch().map_err(|error| error.during(format_args!("launch `{}`", self.def.name)))
    }
}

fn home_of_results<'a>(plan: &Plan<'a>) -> &'a Device {
    if plan.lens().is_empty() { Device::host() } else { plan.device() }
}
