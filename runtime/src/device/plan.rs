//! A launch whose arguments have been checked against each other.
//!
//! The back ends' `unsafe` rests on what the planner in `launch` guarantees of a [`Plan`]:
//!
//! - All its regions are on its device, and each holds the type of its parameter.
//! - Each list has at least `lens[t]` elements for tensor `t`, or else all that its strides reach.
//!   A slice also has all that its axis reaches from there.
//! - No element is written at two positions, or is written and belongs to another region too. Only
//!   exclusive arguments are written, and borrowed memory is checked for overlap.

use std::borrow::Cow;
use std::mem::discriminant;

use super::{AxisReduction, Device, IndexSpace, Lock, Prepared, Region, Rows, StridedLoop};
use crate::base::{Result, span};
use crate::kernel::{Combiner, Entry};

pub(crate) struct Plan<'a> {
    pub kernel: Entry,
    pub device: &'a Device,
    pub mode: Mode<'a>,
    /// One for each of the kernel's parameters, and then one for a map's output.
    pub operands: Vec<Operand<'a>>,
    /// The length of each tensor. A plan that reaches a back end has at least one.
    pub lens: &'a [usize],
    /// Where each position's elements lie, unless they are consecutive. A plan with strides has one
    /// tensor, unless its rows are chunks. Its length counts positions, results or groups of rows.
    pub strides: Option<&'a IndexSpace>,
    pub summary: Summary<'a>,
    /// Where a back end may keep work for the next run. Only a launch on bound lists has it.
    pub prepared: Option<&'a Prepared>,
}

/// What a launch does with the kernel's results.
#[derive(Clone, Copy)]
pub(crate) enum Mode<'a> {
    /// Stores each element's own.
    Elements,
    /// Combines them over whole tensors.
    Reduce(ListReduction<'a>),
    /// Combines them along axes.
    Axes(&'a AxisReduction<'a>),
    /// Stores each row's own, for a kernel that takes slices.
    Rows(&'a Rows),
}

#[derive(Clone, Copy)]
pub(crate) struct ListReduction<'a> {
    pub combiner: &'a Combiner,
    /// Whether `out` takes a result for each tensor, or one for all.
    pub each: bool,
    pub out: Region<'a>,
}

/// Where a parameter's values come from, or go to.
#[derive(Clone)]
pub(crate) enum Operand<'a> {
    /// A region for each tensor, whose elements each go to one call of the kernel. In a launch
    /// without tensors, a `PerTensor` or `Scalar` is such a list, with one region.
    List(&'a [Region<'a>]),
    PerTensor(Region<'a>),
    Scalar(Region<'a>),
    Host(Cow<'a, [u32]>),
    Index,
    Unused,
}

/// Facts about a list of regions, gathered in one loop so that each check need not make its own.
#[derive(Clone, Copy, Default)]
pub(crate) struct Summary<'a> {
    pub has_borrows: bool,
    /// The first lock among the borrows. A back end takes them all through this one.
    pub lock: Option<&'a dyn Lock>,
    /// Whether a list holds several storage types.
    pub mixes_formats: bool,
    pub mixes_devices: bool,
}

impl<'a> Summary<'a> {
    pub fn of(regions: &[Region<'a>]) -> Self {
        Self::visiting(regions, |_, _| {})
    }

    /// Also calls `visit` on each region and its index, which spares a long list a second pass.
    #[inline]
    pub fn visiting(regions: &[Region<'a>], mut visit: impl FnMut(usize, &Region)) -> Self {
        let mut summary = Self::default();
        let Some(&first) = regions.first() else { return summary };
        for (index, region) in regions.iter().enumerate() {
            summary.has_borrows |= region.borrow().is_some();
            summary.mixes_formats |=
                discriminant(&region.format()) != discriminant(&first.format());
            summary.mixes_devices |= region.device() != first.device();
            visit(index, region);
        }
        if summary.has_borrows {
            summary.lock = regions.iter().find_map(Region::lock);
        }
        summary
    }

    pub fn merge(self, other: Self) -> Self {
        Self {
            has_borrows: self.has_borrows || other.has_borrows,
            lock: self.lock.or(other.lock),
            mixes_formats: self.mixes_formats || other.mixes_formats,
            mixes_devices: self.mixes_devices || other.mixes_devices,
        }
    }
}

impl<'a> Operand<'a> {
    pub fn regions(&self) -> &[Region<'a>] {
        match self {
            Self::List(regions) => regions,
            Self::PerTensor(region) | Self::Scalar(region) => std::slice::from_ref(region),
            Self::Host(_) | Self::Index | Self::Unused => &[],
        }
    }
}

impl<'a> Plan<'a> {
    pub fn run(&self) -> Result<()> {
        if self.reduction().is_none() && self.lens.iter().all(|&len| len == 0) {
            return Ok(());
        }
        span!(
            "launch",
            kernel = self.kernel.def().name,
            device = self.device.name(),
            tensors = self.lens.len()
        );
        // Beforehand, since a launch that fails may have written some of its tensors.
        self.summary.lock.inspect(|lock| lock.note_writes(self));
        self.device.backend().run(self)
    }

    /// The regions of each list.
    pub fn lists(&self) -> impl Iterator<Item = &'a [Region<'a>]> + Clone {
        self.operands.iter().filter_map(|operand| match operand {
            Operand::List(regions) => Some(*regions),
            _ => None,
        })
    }

    pub fn reduction(&self) -> Option<ListReduction<'a>> {
        if let Mode::Reduce(reduction) = self.mode { Some(reduction) } else { None }
    }

    pub fn strided(&self) -> Option<StridedLoop<'a>> {
        let axes = if let Mode::Axes(axes) = self.mode { Some(axes) } else { None };
        self.strides.map(|elements| StridedLoop { elements, axes, rows: self.rows() })
    }
}
