//! How a launch's positions lead to memory, when its tensors are not just consecutive elements.

use std::cmp::Reverse;

use super::Rows;
use crate::base::Layout;
use crate::kernel::Combiner;

/// A launch's shape, and each operand's strides along it. Positions count in row-major order.
#[derive(Clone)]
pub(crate) struct IndexSpace {
    pub shape: Vec<usize>,
    /// `None` for an operand that is neither a tensor nor an index.
    pub operands: Vec<Option<Strides>>,
}

/// Maps a position to an offset in elements, which always lies within the operand's region.
#[derive(Clone)]
pub(crate) struct Strides {
    pub origin: usize,
    pub strides: Vec<isize>,
}

/// The index spaces of a plan with strides.
#[derive(Clone, Copy)]
pub(crate) struct StridedLoop<'a> {
    pub elements: &'a IndexSpace,
    pub axes: Option<&'a AxisReduction<'a>>,
    pub rows: Option<&'a Rows>,
}

/// One pass of a reduction along axes.
///
/// The positions are cut into rows of `span`, and each row has `width` lanes. Lane `j` combines that
/// row's positions `j`, `j + width` and so on. The launch runs over the lanes.
pub(crate) struct AxisReduction<'a> {
    pub span: usize,
    pub width: usize,
    /// The consecutive lanes that give one result, by combining their upper half into the lower until
    /// one is left. It is 1, or a power of two from 32 to 256 that divides `width`.
    pub tree: usize,
    pub combiner: &'a Combiner,
    /// Where the results go. Only the operands that are reduced have strides in it.
    pub results: IndexSpace,
}

impl Strides {
    pub fn consecutive() -> Self {
        Self { origin: 0, strides: vec![1] }
    }

    /// The strides of a tensor that is broadcast to a shape of `rank` axes.
    pub fn broadcast(layout: &Layout, rank: usize) -> Self {
        let own = layout.shape.iter().zip(&layout.strides);
        let own = own.map(|(&len, &stride)| if len == 1 { 0 } else { stride });
        let strides = std::iter::repeat_n(0, rank - layout.shape.len()).chain(own).collect();
        Self { origin: layout.origin(), strides }
    }

    #[inline]
    pub fn inner_stride(&self) -> isize {
        self.strides[self.strides.len() - 1]
    }
}

impl IndexSpace {
    pub fn count(&self, axes: &[usize]) -> usize {
        axes.iter().map(|&axis| self.shape[axis]).product()
    }

    /// The axes that are longer than 1, from the largest stride to the smallest. The strides are
    /// those of the first of `candidates` that has the most elements.
    pub fn memory_order(&self, candidates: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut axes = Vec::from_iter((0..self.shape.len()).filter(|&axis| self.shape[axis] > 1));
        let elements = |operand: &&Strides| {
            let own = axes.iter().filter(|&&axis| operand.strides[axis] != 0);
            Reverse(own.map(|&axis| self.shape[axis]).product::<usize>())
        };
        let operands = candidates.filter_map(|operand| self.operands[operand].as_ref());
        if let Some(lead) = operands.min_by_key(elements) {
            // The axes along which it is broadcast come first.
            axes.sort_by_key(|&axis| Reverse(lead.strides[axis].unsigned_abs().wrapping_sub(1)));
        }
        axes
    }

    /// The space of these axes, in this order, for the operands that it `keeps`. Adjacent axes that
    /// are contiguous in all of those are coalesced. The result has at least one axis.
    pub fn along(&self, axes: &[usize], keeps: impl Fn(usize) -> bool) -> Self {
        let kept = self.operands.iter().enumerate();
        let kept = Vec::from_iter(kept.map(|(at, strides)| strides.as_ref().filter(|_| keeps(at))));
        let coalesces = |&outer: &usize, &inner: &usize| {
            let is_contiguous =
                |it: &&Strides| it.strides[outer] == it.strides[inner] * self.shape[inner] as isize;
            kept.iter().flatten().all(is_contiguous)
        };
        let groups =
            Vec::from_iter(axes.chunk_by(coalesces).chain(axes.is_empty().then_some(axes)));
        let select = |old: &Strides| {
            let strides = groups.iter().map(|it| it.last().map_or(1, |&axis| old.strides[axis]));
            Strides { origin: old.origin, strides: strides.collect() }
        };
        Self {
            shape: groups.iter().map(|group| self.count(group)).collect(),
            operands: kept.iter().map(|kept| kept.map(select)).collect(),
        }
    }

    pub fn is_consecutive(&self) -> bool {
        self.operands.iter().flatten().all(|operand| operand.strides == [1])
    }

    #[inline]
    pub fn inner_len(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// The offset at a position, and how many positions from there on share its inner row.
    #[inline]
    pub fn locate(&self, operand: &Strides, position: usize) -> (usize, usize) {
        let (mut rest, mut offset, mut column) = (position, operand.origin, None);
        for (&len, &stride) in self.shape.iter().zip(&operand.strides).skip(1).rev() {
            column.get_or_insert(rest % len);
            offset = offset.wrapping_add_signed((rest % len) as isize * stride);
            rest /= len;
        }
        let offset = offset.wrapping_add_signed(rest as isize * operand.strides[0]);
        (offset, self.inner_len() - column.unwrap_or(position))
    }
}

impl<'a> StridedLoop<'a> {
    /// The elements' space, and then the results' if there is one.
    pub fn spaces(self) -> impl Iterator<Item = &'a IndexSpace> + Clone {
        [self.elements].into_iter().chain(self.axes.map(|axes| &axes.results))
    }

    pub fn is_reduced(self, operand: usize) -> bool {
        self.axes.and_then(|axes| axes.results.operands.get(operand)).is_some_and(Option::is_some)
    }

    pub fn strides_of(self, operand: usize) -> Option<(&'a IndexSpace, &'a Strides)> {
        self.spaces().find_map(|space| Some((space, space.operands.get(operand)?.as_ref()?)))
    }
}
