//! Moving one field of a kernel's tuples to a tensor of its own.

use kernwise_macros::kernel;

use super::{Argument, ArgumentKind, axes};
use crate::base::{Format, Layout, Result};
use crate::device::Region;
use crate::kernel::Entry;

#[kernel]
fn is_set(word: u32) -> bool {
    word != 0
}

/// Fills `field` from the `tuples` that `kernel` has returned, in each of which it starts at `first_word`.
pub(crate) fn copy(
    kernel: Entry,
    (tuples, first_word): (Region, usize),
    field: Region,
) -> Result<()> {
    let (len, words) = (tuples.len(), field.format().size().div_ceil(4));
    // A field of two words need not be aligned for its own type.
    let (from, to) = match field.format() {
        _ if words == 2 => (Format::U32, Format::U32),
        Format::Bool => (Format::U32, Format::Bool),
        stored => (stored.computed(), stored),
    };
    let copier = if to == Format::Bool { is_set::__entry() } else { axes::copier(kernel, from) };
    let apart = Layout::new(&[len, words], &[tuples.format().size() as isize / 4, 1])?;
    let packed = Layout::row_major(&[len, words])?;
    let from = tuples.cast(from).part(first_word, apart.span());
    let out = Argument::new(ArgumentKind::Shaped(field.cast(to), &packed)).exclusive();
    copier.map_into(out, &mut [Argument::new(ArgumentKind::Shaped(from, &apart))])
}
