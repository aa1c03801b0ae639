//! How a launch's positions lead to memory, when its tensors are not just consecutive elements.

use std::cmp::Reverse;

use crate::reduction::Combiner;

/// Positions, numbered in row-major order, and where each operand has its element for each.
#[derive(Clone)]
pub(crate) struct Space {
    pub shape: Vec<usize>,
    /// For each operand that is a tensor or an index.
    pub tracks: Vec<Option<Track>>,
}

/// Offsets in elements, which for any position lie within the operand's region.
#[derive(Clone)]
pub(crate) struct Track {
    pub origin: usize,
    pub strides: Vec<isize>,
}

pub(crate) struct Walk {
    pub elements: Space,
    pub fold: Option<Fold>,
}

/// One pass of a reduction along axes, which needs no thread to meet another.
///
/// The positions are cut into rows of `span`, and each row gives `width` results. Result `j` combines
/// that row's positions `j`, `j + width` and so on. The launch runs over the results.
pub(crate) struct Fold {
    pub span: usize,
    pub width: usize,
    pub combiner: Combiner,
    /// Its tracks are those of the *sinks*: the operands whose values are combined.
    pub results: Space,
}

impl Track {
    pub fn consecutive() -> Self {
        Self { origin: 0, strides: vec![1] }
    }

    #[inline]
    pub fn inner_stride(&self) -> isize {
        self.strides[self.strides.len() - 1]
    }
}

impl Space {
    pub fn count(&self, axes: &[usize]) -> usize {
        axes.iter().map(|&axis| self.shape[axis]).product()
    }

    /// The axes that are longer than 1, from the outermost in memory to the innermost. That is for
    /// the operand with the most elements, and of those the first of `candidates`.
    pub fn memory_order(&self, candidates: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut axes = Vec::from_iter((0..self.shape.len()).filter(|&axis| self.shape[axis] > 1));
        let elements = |track: &&Track| {
            let own = axes.iter().filter(|&&axis| track.strides[axis] != 0);
            Reverse(own.map(|&axis| self.shape[axis]).product::<usize>())
        };
        let tracks = candidates.filter_map(|operand| self.tracks[operand].as_ref());
        if let Some(lead) = tracks.min_by_key(elements) {
            // The axes that it lacks come first.
            axes.sort_by_key(|&axis| Reverse(lead.strides[axis].unsigned_abs().wrapping_sub(1)));
        }
        axes
    }

    /// The space of these axes, in this order, for the operands that it `keeps`. Neighbours that
    /// all of them cross evenly become one axis, and there is always at least one.
    pub fn along(&self, axes: &[usize], keeps: impl Fn(usize) -> bool) -> Self {
        let kept = self.tracks.iter().enumerate();
        let kept = Vec::from_iter(kept.map(|(at, track)| track.as_ref().filter(|_| keeps(at))));
        let is_even = |&outer: &usize, &inner: &usize| {
            let crosses =
                |it: &&Track| it.strides[outer] == it.strides[inner] * self.shape[inner] as isize;
            kept.iter().flatten().all(crosses)
        };
        let groups = Vec::from_iter(axes.chunk_by(is_even).chain(axes.is_empty().then_some(axes)));
        let track = |track: &Track| {
            let strides = groups.iter().map(|it| it.last().map_or(1, |&axis| track.strides[axis]));
            Track { origin: track.origin, strides: strides.collect() }
        };
        Self {
            shape: groups.iter().map(|group| self.count(group)).collect(),
            tracks: kept.iter().map(|kept| kept.map(track)).collect(),
        }
    }

    pub fn is_consecutive(&self) -> bool {
        self.tracks.iter().flatten().all(|track| track.strides == [1])
    }

    #[inline]
    pub fn inner_len(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// The offset at a position, and how many positions from there on share its inner row.
    #[inline]
    pub fn locate(&self, track: &Track, position: usize) -> (usize, usize) {
        let (mut rest, mut offset) = (position, track.origin);
        for (&len, &stride) in self.shape.iter().zip(&track.strides).skip(1).rev() {
            offset = offset.wrapping_add_signed((rest % len) as isize * stride);
            rest /= len;
        }
        let offset = offset.wrapping_add_signed(rest as isize * track.strides[0]);
        (offset, self.inner_len() - position % self.inner_len())
    }
}

impl Walk {
    /// The elements' space, and then the results' if there is one.
    pub fn spaces(&self) -> impl Iterator<Item = &Space> + Clone {
        [&self.elements].into_iter().chain(self.fold.as_ref().map(|fold| &fold.results))
    }

    pub fn is_sink(&self, operand: usize) -> bool {
        let track = self.fold.as_ref().and_then(|fold| fold.results.tracks.get(operand));
        track.is_some_and(Option::is_some)
    }

    pub fn track_of(&self, operand: usize) -> Option<(&Space, &Track)> {
        self.spaces().find_map(|space| Some((space, space.tracks.get(operand)?.as_ref()?)))
    }
}
