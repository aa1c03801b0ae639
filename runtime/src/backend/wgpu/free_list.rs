//! The free ranges of an address space. Each operation takes logarithmic time, however many tensors
//! there are, where the usual crates search a list.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

#[derive(Default)]
pub struct FreeList {
    /// Each one's end, by its start.
    ends: BTreeMap<u64, u64>,
    /// Each one's size and start.
    sizes: BTreeSet<(u64, u64)>,
}

impl FreeList {
    /// Takes the start of the smallest gap that has room.
    pub fn take(&mut self, size: u64) -> Option<Range<u64>> {
        let &(room, start) = self.sizes.range((size, 0)..).next()?;
        self.remove(start);
        self.insert(start + size..start + room);
        Some(start..start + size)
    }

    /// Frees a range, and returns the gap that it is now part of.
    pub fn give(&mut self, Range { start, end }: Range<u64>) -> Range<u64> {
        let before = self.ends.range(..start).next_back().filter(|(_, reach)| **reach == start);
        let start = before.map_or(start, |(&start, _)| start);
        self.remove(start);
        let gap = start..self.remove(end).unwrap_or(end);
        self.insert(gap.clone());
        gap
    }

    pub fn contains(&self, gap: &Range<u64>) -> bool {
        self.ends.get(&gap.start) == Some(&gap.end)
    }

    /// Forgets the gap that starts here, if there is one, and returns its end.
    pub fn remove(&mut self, start: u64) -> Option<u64> {
        let end = self.ends.remove(&start)?;
        self.sizes.remove(&(end - start, start));
        Some(end)
    }

    fn insert(&mut self, gap: Range<u64>) {
        if !gap.is_empty() {
            self.ends.insert(gap.start, gap.end);
            self.sizes.insert((gap.end - gap.start, gap.start));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::FreeList;

    #[test]
    fn the_smallest_gap_is_used_and_neighbours_merge() {
        let mut free_list = FreeList::default();
        free_list.give(0..10);
        let [a, b, c, d] = [4, 1, 2, 3].map(|size| free_list.take(size).unwrap());
        assert_eq!(free_list.take(1), None);
        assert_eq!([free_list.give(a), free_list.give(c)], [0..4, 5..7]);
        assert_eq!([free_list.take(5), free_list.take(1)], [None, Some(5..6)]);
        assert_eq!(
            [free_list.give(d), free_list.give(b), free_list.give(5..6)],
            [6..10, 0..5, 0..10]
        );
    }
}
