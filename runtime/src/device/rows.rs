//! How a launch gives a row kernel its slices.

use super::{Operand, Plan, Region};

/// The most items in a slice. Positions in it, and sums of a few of them, then fit in a `u32`.
pub const MOST_ITEMS: usize = 1 << 30;

/// A plan's positions are rows, and its strides lead to the first item of each.
///
/// The plan's lengths count *groups*. A group is one row, unless a slice is summed. Then the rows are
/// cut into runs of `span` that share that slice, and each run is dealt out to `parts` groups.
#[derive(Clone)]
pub(crate) struct Rows {
    /// One for each operand. `None` unless it is a slice.
    pub slices: Vec<Option<SliceAxis>>,
    pub span: usize,
    /// At most `span`.
    pub parts: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct SliceAxis {
    pub len: usize,
    pub stride: isize,
    /// The operand whose length it has. That is another for a slice that is `Unused`.
    pub as_long_as: usize,
    /// The first slice that is as long as it in every row.
    pub like: usize,
    /// Whether it has no tensor and yet is read after it is written, so that a GPU keeps it in registers.
    pub is_scratch: bool,
    /// Whether its last row ends early, where its tensor does.
    pub is_chunked: bool,
    /// Whether the kernel overwrites every item before it reads any.
    pub is_filled: bool,
    /// Whether each group has a row of its own in it, for the sum over that group's rows. It has no
    /// strides, and is in the type that the kernel computes with.
    pub is_summed: bool,
}

impl SliceAxis {
    /// Whether the back end adds each row to the group's sum. Otherwise a kernel adds to that itself.
    pub fn is_added(&self) -> bool {
        self.is_summed && self.is_filled
    }
}

impl Rows {
    pub fn axes(&self) -> impl Iterator<Item = (usize, SliceAxis)> {
        self.slices.iter().enumerate().filter_map(|(operand, axis)| Some((operand, (*axis)?)))
    }

    /// The most rows in a group.
    pub fn rows_in_group(&self) -> usize {
        self.span.div_ceil(self.parts)
    }

    /// The length of a slice in a row of one of the tensors in these operands' lists.
    pub fn len_in(&self, operands: &[Operand], operand: usize, tensor: usize, row: usize) -> usize {
        let Some(SliceAxis { len, as_long_as, is_chunked, .. }) = self.slices[operand] else {
            return 0;
        };
        match operands[as_long_as].regions().get(tensor).filter(|_| is_chunked) {
            Some(region) => len.min(region.len().saturating_sub(row * len)),
            None => len,
        }
    }
}

impl<'a> Plan<'a> {
    /// Whether an operand is scratch. One that was given a new tensor after planning no longer is.
    pub fn is_scratch(&self, operand: usize) -> bool {
        let axis = self.rows().and_then(|rows| rows.slices[operand]);
        axis.is_some_and(|axis| axis.is_scratch)
            && matches!(self.operands[operand], Operand::Unused)
    }

    pub fn rows(&self) -> Option<&'a Rows> {
        if let super::Mode::Rows(rows) = self.mode { Some(rows) } else { None }
    }

    /// The lists whose tensors are cut into chunks. A GPU's table has their lengths.
    pub fn chunked_lists(&self) -> impl Iterator<Item = &'a [Region<'a>]> {
        let axes = self.rows().into_iter().flat_map(Rows::axes).filter(|(_, axis)| axis.is_chunked);
        axes.filter_map(|(operand, _)| {
            if let Operand::List(regions) = self.operands[operand] { Some(regions) } else { None }
        })
    }
}
