//! A launch whose arguments have been checked against each other.
//!
//! The back ends' `unsafe` rests on what a [`Plan`] guarantees: all its regions are on its device,
//! each stream has a region of `lens[t]` elements for every tensor `t`, each region holds the type
//! of its parameter, and one that is written overlaps no other. The last two come from the types
//! and borrows in a kernel's generated signature.

mod check;

use std::borrow::Cow;
use std::slice;

use crate::argument::{Argument, Given};
use crate::kernel::{Access, Def, Entry, Prim, Shape};
use crate::memory::Region;
use crate::reduction::Combiner;
use crate::{Device, Error, Result};

/// What a launch runs once for: the finest thing among its arguments.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Domain {
    Scalar,
    Tensors,
    Elements,
}

pub(crate) enum Operand<'a> {
    /// One value for each run of the kernel, in a region for each tensor. In a launch without
    /// tensors, a `PerTensor` or `Scalar` plays the part of the only one.
    Stream(&'a [Region<'a>]),
    PerTensor(Region<'a>),
    Scalar(Region<'a>),
    Host(Cow<'a, [u32]>),
    Index,
}

#[derive(Clone, Copy)]
pub(crate) struct Reduce<'a> {
    pub combiner: Combiner,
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
    reduce: Option<Reduce<'a>>,
}

/// The name, use and type of an operand. After the parameters may come the output of a map.
pub(crate) fn role(def: &'static Def, operand: usize) -> (&'static str, Access, &'static Shape) {
    match def.params.get(operand) {
        Some(param) => (param.name, param.access, &param.shape),
        None => ("out", Access::Write, &def.result),
    }
}

impl Given<'_> {
    fn domain(&self) -> Option<Domain> {
        match self {
            Self::Tensors(_) => Some(Domain::Elements),
            Self::PerTensor(_) => Some(Domain::Tensors),
            Self::Scalar(_) => Some(Domain::Scalar),
            Self::Host(_) | Self::Index => None,
        }
    }

    fn regions(&self) -> &[Region<'_>] {
        match self {
            Self::Tensors(regions) => regions,
            Self::PerTensor(region) | Self::Scalar(region) => slice::from_ref(region),
            Self::Host(_) | Self::Index => &[],
        }
    }
}

impl<'a> Plan<'a> {
    pub fn new(kernel: Entry, args: &'a [Argument], out: Option<&'a Argument>) -> Result<Self> {
        let args = args.iter().chain(out).enumerate().map(|(operand, Argument(given))| {
            let (name, access, _) = role(kernel.def, operand);
            check::Named { name, writes: access.writes(), given }
        });
        let args: Vec<_> = args.collect();
        let (domain, lens) = check::extent(&args)?;
        let device = check::device(&args)?;
        let operands = args.iter().map(|arg| {
            Ok(match arg.given {
                Given::Scalar(region) if region.device() != device => {
                    Operand::Host(Cow::Owned(region.read()?))
                }
                given if given.domain() == Some(domain) => Operand::Stream(given.regions()),
                Given::Tensors(regions) => Operand::Stream(regions),
                Given::PerTensor(region) => Operand::PerTensor(*region),
                Given::Scalar(region) => Operand::Scalar(*region),
                Given::Host(words) => Operand::Host(Cow::Borrowed(words)),
                Given::Index => Operand::Index,
            })
        });
        let operands = operands.collect::<Result<_>>()?;
        Ok(Self { kernel, device, domain, operands, lens, reduce: None })
    }

    pub fn run(&self) -> Result<()> {
        if self.reduce.is_none() && self.lens.iter().all(|&len| len == 0) {
            return Ok(());
        }
        self.device.backend().run(self)
    }

    /// Runs the launch, and combines its results into `out`.
    pub fn reduce(self, combiner: Combiner, out: &Given<'_>) -> Result<()> {
        let result = &self.kernel.def.result;
        if combiner == Combiner::Sum && result.leaves.iter().any(|leaf| leaf.prim == Prim::Bool) {
            return Err(Error::invalid("a `bool` cannot be summed; return `x as u32` to count"));
        }
        let (out, each) = check::totals(&self, out)?;
        match (self.lens.is_empty(), each) {
            (true, true) => Ok(()),
            (true, false) => {
                let identity = combiner.identity(result);
                out.device().backend().write(out, bytemuck::cast_slice(&identity))
            }
            (false, _) => Plan { reduce: Some(Reduce { combiner, each, out }), ..self }.run(),
        }
    }

    pub fn kernel(&self) -> Entry {
        self.kernel
    }

    pub fn device(&self) -> &'a Device {
        self.device
    }

    pub fn domain(&self) -> Domain {
        self.domain
    }

    pub fn operands(&self) -> &[Operand<'a>] {
        &self.operands
    }

    /// The length of each tensor. A plan that reaches a back end has at least one.
    pub fn lens(&self) -> &[usize] {
        &self.lens
    }

    pub fn reduction(&self) -> Option<Reduce<'a>> {
        self.reduce
    }
}
