//! Finds borrowed tensors that share memory.

use crate::View;
use crate::memory::Region;

/// The positions of two views that share memory, and of which at least one is to be written.
///
/// Each view comes with whether it is. Every launch checks its own arguments; this is for a library
/// that wants to name them in its own terms, or to check before the first of several launches. It
/// is cheap unless some are [`Borrowed`](crate::Borrowed), since no others can overlap.
pub fn find_overlap<'a, V>(
    views: impl IntoIterator<Item = (View<'a, V>, bool), IntoIter: Clone>,
) -> Option<[usize; 2]> {
    let regions = views.into_iter().map(|(view, is_written)| (view.region, is_written));
    let loans = regions.clone().filter(|(region, _)| region.loan().is_some()).count();
    if loans == 0 { None } else { find(regions) }
}

pub(crate) fn find<'a>(regions: impl Iterator<Item = (Region<'a>, bool)>) -> Option<[usize; 2]> {
    let spans = regions.enumerate().filter(|(_, (region, _))| region.len() > 0);
    let spans = spans.map(|(position, (region, is_written))| {
        let start = (region.device().id(), region.address());
        (start, (start.0, start.1 + region.bytes() as u64), is_written, position)
    });
    let mut spans: Vec<_> = spans.collect();
    spans.sort_unstable_by_key(|span| span.0);

    // The furthest end so far, of any span and of a written one, with its position.
    let (mut any, mut written) = (((0, 0), 0), ((0, 0), 0));
    for (start, end, is_written, position) in spans {
        let (reached, other) = if is_written { any } else { written };
        if start < reached {
            return Some([position.min(other), position.max(other)]);
        }
        any = any.max((end, position));
        if is_written {
            written = (end, position);
        }
    }
    None
}
