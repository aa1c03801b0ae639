//! A launch whose arguments have been checked against each other.
//!
//! The back ends' `unsafe` rests on what a [`Plan`] guarantees: all its regions are on its device,
//! each stream has at least `lens[t]` elements for every tensor `t` or else all that its walk
//! reaches, no element is written at two positions, each region holds the type of its parameter,
//! and no element that is written belongs to another region too. The last holds because only
//! exclusive arguments are written, and borrowed memory is checked for overlap.

pub mod axes;
mod broadcast;
mod check;
mod signature;
pub mod walk;

use std::borrow::Cow;
use std::slice;

pub(crate) use self::broadcast::Sinks;
use self::check::Survey;
use self::walk::{Space, Walk};
use crate::argument::{Argument, Given, Regions};
use crate::backend::Contents;
use crate::kernel::{Access, Def, Entry, Shape};
use crate::memory::{Allocation, Region};
use crate::reduction::Combiner;
use crate::{Device, Result};

/// What a launch runs once for: the finest thing among its arguments.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Domain {
    Scalar,
    Tensors,
    Elements,
}

#[derive(Clone)]
pub(crate) enum Operand<'a> {
    /// One value for each run of the kernel, in a region for each tensor. In a launch without
    /// tensors, a `PerTensor` or `Scalar` plays the part of the only one.
    Stream(&'a [Region<'a>]),
    PerTensor(Region<'a>),
    Scalar(Region<'a>),
    Host(Cow<'a, [u32]>),
    Index,
    Unused,
}

#[derive(Clone, Copy)]
pub(crate) struct Reduce<'a> {
    pub combiner: &'a Combiner,
    /// Whether `out` takes a result for each tensor, or one for all.
    pub each: bool,
    pub out: Region<'a>,
}

pub(crate) struct Plan<'a> {
    kernel: Entry,
    device: &'a Device,
    domain: Domain,
    operands: Vec<Operand<'a>>,
    lens: Vec<usize>,
    /// What the tensors broadcast to, if any has a shape.
    space: Option<Box<Space>>,
    walk: Option<Box<Walk>>,
    reduce: Option<Reduce<'a>>,
    has_loans: bool,
    mixes_formats: bool,
}

/// The name, use and type of an operand. After the parameters may come the output of a map.
pub(crate) fn role(def: &'static Def, operand: usize) -> (&'static str, Access, &'static Shape) {
    match def.params.get(operand) {
        Some(param) => (param.name, param.access, &param.shape),
        None => ("out", Access::Write, &def.result),
    }
}

impl<'a> Operand<'a> {
    pub fn regions(&self) -> &[Region<'a>] {
        match self {
            Self::Stream(regions) => regions,
            Self::PerTensor(region) | Self::Scalar(region) => slice::from_ref(region),
            Self::Host(_) | Self::Index | Self::Unused => &[],
        }
    }
}

impl Given<'_> {
    fn domain(&self) -> Option<Domain> {
        match self {
            Self::Tensors(_) | Self::Shaped(..) => Some(Domain::Elements),
            Self::PerTensor(_) => Some(Domain::Tensors),
            Self::Scalar(_) => Some(Domain::Scalar),
            Self::Host(_) | Self::Index { .. } | Self::Unused => None,
        }
    }

    pub fn regions(&self) -> &[Region<'_>] {
        match self {
            Self::Tensors(Regions::Many(regions)) => regions,
            Self::Tensors(Regions::Lent(regions)) => regions,
            Self::Tensors(Regions::One(region))
            | Self::Shaped(region, _)
            | Self::PerTensor(region)
            | Self::Scalar(region) => slice::from_ref(region),
            Self::Host(_) | Self::Index { .. } | Self::Unused => &[],
        }
    }
}

impl<'a> Plan<'a> {
    pub fn new(kernel: Entry, args: &'a [Argument], out: Option<&'a Argument>) -> Result<Self> {
        Self::unwalked(kernel, args, out, Sinks::None).map(Self::walking)
    }

    /// It must be given a walk before it runs.
    fn unwalked(
        kernel: Entry,
        args: &'a [Argument],
        out: Option<&'a Argument>,
        sinks: Sinks,
    ) -> Result<Self> {
        signature::arguments(kernel.def(), args, out, sinks)?;
        let args = args.iter().chain(out).enumerate().map(|(operand, Argument { given, .. })| {
            let (name, access, shape) = role(kernel.def(), operand);
            check::Named {
                name,
                writes: access.writes(),
                shape,
                given,
                survey: Survey::of(given.regions()),
            }
        });
        let args: Vec<_> = args.collect();
        let has_shapes = args.iter().any(|arg| matches!(arg.given, Given::Shaped(..)));
        let space = has_shapes.then(|| broadcast::space(&args, sinks).map(Box::new)).transpose()?;
        let (domain, lens) =
            check::extent(&args, space.as_ref().map(|it| it.shape.iter().product()), sinks)?;
        let device = check::device(&args)?;
        let has_loans = args.iter().any(|arg| arg.survey.has_loans);
        let mixes_formats = args.iter().any(|arg| arg.survey.mixes_formats);
        if has_loans {
            check::disjoint(&args, has_shapes)?;
        }
        let operands = args.iter().map(|arg| {
            Ok(match arg.given {
                Given::Scalar(region) if region.device() != device => {
                    Operand::Host(Cow::Owned(region.read()?))
                }
                Given::PerTensor(region) if domain != Domain::Tensors => {
                    Operand::PerTensor(*region)
                }
                Given::Scalar(region) if domain != Domain::Scalar => Operand::Scalar(*region),
                Given::Tensors(_) | Given::Shaped(..) | Given::PerTensor(_) | Given::Scalar(_) => {
                    Operand::Stream(arg.given.regions())
                }
                Given::Host(words) => Operand::Host(Cow::Borrowed(words)),
                Given::Index { .. } => Operand::Index,
                Given::Unused => Operand::Unused,
            })
        });
        let operands = operands.collect::<Result<_>>()?;
        let (walk, reduce) = (None, None);
        Ok(Self {
            kernel,
            device,
            domain,
            operands,
            lens,
            space,
            walk,
            reduce,
            has_loans,
            mixes_formats,
        })
    }

    /// Goes through the positions in the order of memory, and by a walk only if that is not even.
    #[inline]
    fn walking(mut self) -> Self {
        if let Some(space) = self.space.as_ref().filter(|_| self.lens != [0]) {
            let all = 0..self.operands.len();
            let written = all.clone().filter(|&at| role(self.kernel.def(), at).1.writes());
            let elements = space.along(&space.memory_order(written.chain(all)), |_| true);
            self.walk =
                (!elements.is_consecutive()).then(|| Box::new(Walk { elements, fold: None }));
        }
        self
    }

    /// The shape of the launch, unless it is over lists or values.
    pub fn shape(&self) -> Option<&[usize]> {
        match &self.space {
            Some(space) => Some(&space.shape),
            None => (self.domain == Domain::Elements && self.lens.len() == 1).then_some(&self.lens),
        }
    }

    /// With one, there is a single tensor, and its length counts positions or a fold's results.
    pub fn walk(&self) -> Option<&Walk> {
        self.walk.as_deref()
    }

    pub fn run(&self) -> Result<()> {
        if self.reduce.is_none() && self.lens.iter().all(|&len| len == 0) {
            return Ok(());
        }
        // Beforehand, since a launch that fails may have written some of its tensors.
        #[cfg(feature = "candle")]
        if self.has_loans {
            crate::candle::saved::note_writes(self);
        }
        self.device.backend().run(self)
    }

    /// Runs the launch, and combines its results into `out`.
    pub fn reduce(self, combiner: &Combiner, out: &Argument) -> Result<()> {
        let result = &self.kernel.def().result;
        signature::output(self.kernel.def(), out)?;
        signature::combiner(combiner, result)?;
        let (out, each) = check::totals(&self, &out.given)?;
        let words = match self.lens.is_empty() {
            true if each => return Ok(()),
            true => combiner.identity(result),
            false if out.device() == self.device => {
                return Plan { reduce: Some(Reduce { combiner, each, out }), ..self }.run();
            }
            // All inputs are on the host, which lends its result to any device too.
            false => {
                let total = Allocation::new(self.device, out.format(), 1, Contents::Any)?;
                self.reduce(combiner, &Argument::new(Given::Scalar(total.region())).exclusive())?;
                total.region().read()?
            }
        };
        out.device().backend().write(out, bytemuck::cast_slice(&words))
    }

    pub fn kernel(&self) -> Entry {
        self.kernel
    }

    pub fn device(&self) -> &'a Device {
        self.device
    }

    pub fn operands(&self) -> &[Operand<'a>] {
        &self.operands
    }

    /// The length of each tensor. A plan that reaches a back end has at least one.
    pub fn lens(&self) -> &[usize] {
        &self.lens
    }

    /// Whether any region has a [`Loan`](crate::memory::Loan), whose locks the back end must take.
    #[allow(dead_code, reason = "only some features need it")]
    pub fn has_loans(&self) -> bool {
        self.has_loans
    }

    /// Whether a list holds several storage types.
    #[allow(dead_code, reason = "only some features need it")]
    pub fn mixes_formats(&self) -> bool {
        self.mixes_formats
    }

    /// The regions of each stream.
    pub fn streams(&self) -> impl Iterator<Item = &'a [Region<'a>]> + Clone {
        self.operands.iter().filter_map(|operand| match operand {
            Operand::Stream(regions) => Some(*regions),
            _ => None,
        })
    }

    /// All the memory that it uses.
    #[cfg(feature = "cuda")]
    pub fn regions(&self) -> impl Iterator<Item = &Region<'a>> {
        let regions = self.operands.iter().flat_map(Operand::regions);
        regions.chain(self.reduce.as_ref().map(|reduce| &reduce.out))
    }

    pub fn reduction(&self) -> Option<Reduce<'a>> {
        self.reduce
    }
}
