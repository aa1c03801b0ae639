//! Where the elements of a shaped tensor lie.
//!
//! A layout always covers its region exactly, from the lowest element to the highest. So with a
//! negative stride the first element is not at the start.

use std::ops::Range;

use super::{Error, Result};

#[derive(Clone)]
pub(crate) struct Layout {
    pub shape: Vec<usize>,
    /// In elements.
    pub strides: Vec<isize>,
}

/// The number of elements in a shape.
pub(crate) fn element_count(shape: &[usize]) -> Result<usize> {
    // Without the zeros, so that no product of some of the axes overflows either.
    let most = shape
        .iter()
        .try_fold(1_isize, |count, &len| count.checked_mul(len.max(1).try_into().ok()?));
    let too_many = || Error::invalid(format!("the shape {shape:?} has too many elements to count"));
    most.map(|_| shape.iter().product()).ok_or_else(too_many)
}

impl Layout {
    pub fn new(shape: &[usize], strides: &[isize]) -> Result<Self> {
        if shape.len() != strides.len() {
            return Err(Error::invalid(format!(
                "the shape {shape:?} cannot have the strides {strides:?}; pass one for each axis"
            )));
        }
        element_count(shape).map(|_| Self { shape: shape.into(), strides: strides.into() })
    }

    pub fn row_major(shape: &[usize]) -> Result<Self> {
        element_count(shape)?;
        let after = |axis: usize| shape[axis + 1..].iter().product::<usize>() as isize;
        Ok(Self { shape: shape.into(), strides: (0..shape.len()).map(after).collect() })
    }

    /// The distance between the ends of each axis, and whether it runs backwards.
    fn extents(&self) -> impl Iterator<Item = (usize, bool)> {
        let axes = self.shape.iter().zip(&self.strides).filter(|_| !self.shape.contains(&0));
        axes.map(|(len, stride)| ((len - 1).saturating_mul(stride.unsigned_abs()), *stride < 0))
    }

    /// The number of elements in memory from the lowest to the highest, gaps included.
    pub fn span(&self) -> usize {
        let first = usize::from(!self.shape.contains(&0));
        self.extents().fold(first, |span, (reach, _)| span.saturating_add(reach))
    }

    /// The offset of element `[0, 0, ..]` from the lowest.
    pub fn origin(&self) -> usize {
        self.extents().filter(|(_, is_backwards)| *is_backwards).map(|(reach, _)| reach).sum()
    }

    /// Whether some axis's stride is within the reach of the finer ones. That is so whenever two
    /// elements meet, and for a few odd layouts in which they only interleave.
    pub fn may_overlap_itself(&self) -> bool {
        let strides = self.strides.iter().map(|stride| stride.unsigned_abs());
        let axes = strides.zip(self.extents()).zip(&self.shape).filter(|(_, len)| **len > 1);
        let mut axes = Vec::from_iter(axes.map(|((stride, (reach, _)), _)| (stride, reach)));
        axes.sort_unstable();
        let beyond = |finer, (stride, reach)| (stride > finer).then_some(finer + reach);
        axes.into_iter().try_fold(0, beyond).is_none()
    }

    pub fn len_of(&self, axis: usize) -> Result<usize> {
        self.shape.get(axis).copied().ok_or_else(|| {
            let shape = &self.shape;
            Error::invalid(format!("the shape {shape:?} has no axis {axis}; count them from 0"))
        })
    }

    pub fn permuted(&self, axes: &[usize]) -> Result<Self> {
        let rank = self.shape.len();
        if axes.len() != rank || !(0..rank).all(|axis| axes.contains(&axis)) {
            return Err(Error::invalid(format!(
                "cannot permute the shape {:?} by {axes:?}; name each of its axes once",
                self.shape
            )));
        }
        let (shape, strides) = axes.iter().map(|&at| (self.shape[at], self.strides[at])).unzip();
        Ok(Self { shape, strides })
    }

    /// Keeps every `step`th position in a range of an axis, from its end if `step` is negative.
    /// Returns where the new span starts in the old.
    pub fn restrict(&mut self, axis: usize, range: Range<usize>, step: isize) -> usize {
        let (origin, stride) = (self.origin(), self.strides[axis]);
        self.shape[axis] = range.len().div_ceil(step.unsigned_abs());
        if self.shape.contains(&0) {
            return 0;
        }
        if self.shape[axis] > 1 {
            self.strides[axis] *= step;
        }
        let first = if step < 0 { range.end - 1 } else { range.start };
        origin.wrapping_add_signed(first as isize * stride) - self.origin()
    }
}
