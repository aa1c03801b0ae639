//! A [`Walk`] as a GPU takes it: the facts that are compiled in, and the numbers that are passed.

use crate::plan::walk::Walk;
use crate::reduction::Combiner;

/// Below this, positions and offsets fit in 32 bits, even a few turns beyond the end.
pub const NARROW: usize = 1 << 30;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Gait {
    /// The axes of the elements' space, and then of the results' if there is a fold.
    pub ranks: Vec<usize>,
    /// For each operand that has a track.
    pub paths: Vec<Option<Path>>,
    /// The widest pack that stays in a row and is aligned, on every track.
    pub width: usize,
    /// Whether it needs 64-bit arithmetic.
    pub is_wide: bool,
    pub combiner: Option<Combiner>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Path {
    Packed,
    /// One element serves a whole pack.
    Repeated,
    /// Packed, among a fold's results.
    Sink,
}

impl Gait {
    /// No region is longer than `longest`.
    pub fn of(walk: &Walk, longest: usize) -> Self {
        let path = |operand| {
            walk.track_of(operand).map(|(_, track)| match track.inner_stride() {
                _ if walk.is_sink(operand) => Path::Sink,
                0 => Path::Repeated,
                _ => Path::Packed,
            })
        };
        Self {
            ranks: walk.spaces().map(|space| space.shape.len()).collect(),
            paths: (0..walk.elements.tracks.len()).map(path).collect(),
            width: widest_pack(walk),
            is_wide: longest.max(walk.elements.shape.iter().product()) > NARROW,
            combiner: walk.fold.as_ref().map(|fold| fold.combiner.clone()),
        }
    }

    /// The operands that have a track in the elements' space, number 0, or else in the results'.
    pub fn tracked_in(&self, space: usize) -> impl Iterator<Item = usize> {
        let is_in = move |path: Path| usize::from(path == Path::Sink) == space;
        (0..self.paths.len()).filter(move |&operand| self.paths[operand].is_some_and(is_in))
    }

    /// What the generated code calls each of the [`numbers`].
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (space, &rank) in self.ranks.iter().enumerate() {
            names.extend((1..rank).map(|axis| format!("len{space}_{axis}")));
            for operand in self.tracked_in(space) {
                names.push(format!("origin{operand}"));
                names.extend((0..rank).map(|axis| format!("stride{operand}_{axis}")));
            }
        }
        names.extend(self.combiner.iter().flat_map(|_| ["span".into(), "width".into()]));
        names
    }
}

/// A negative stride wraps, and so does the arithmetic on it.
pub fn numbers(walk: &Walk) -> impl Iterator<Item = u64> {
    let of_spaces = walk.spaces().flat_map(|space| {
        let tracks = space.tracks.iter().flatten().flat_map(|track| {
            [track.origin as u64].into_iter().chain(track.strides.iter().map(|&it| it as u64))
        });
        space.shape[1..].iter().map(|&len| len as u64).chain(tracks)
    });
    of_spaces.chain(walk.fold.iter().flat_map(|fold| [fold.span as u64, fold.width as u64]))
}

fn widest_pack(walk: &Walk) -> usize {
    // All of these must be multiples of it.
    let mut bits = 16 | walk.fold.as_ref().map_or(0, |fold| fold.span | fold.width);
    for space in walk.spaces() {
        bits |= space.inner_len();
        for track in space.tracks.iter().flatten() {
            bits |= match track.strides[..] {
                [.., 0] => 0,
                [ref outer @ .., 1] => {
                    outer.iter().fold(track.origin, |all, &it| all | it as usize)
                }
                _ => 1,
            };
        }
    }
    1 << bits.trailing_zeros()
}
