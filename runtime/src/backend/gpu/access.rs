//! A [`StridedLoop`] as a GPU takes it: the facts that are compiled in, and the numbers that are passed.

use crate::device::{Plan, StridedLoop, Strides};

/// Below this, positions and offsets fit in 32 bits, even a few steps beyond the end.
pub const MOST_NARROW_POSITIONS: usize = 1 << 30;

/// What a program needs to know of strides when it is compiled.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct AccessPattern {
    /// The number of axes in the elements' space, and then in the results' if axes are reduced.
    pub ranks: Vec<usize>,
    /// `None` for an operand without strides.
    pub accesses: Vec<Option<PackAccess>>,
    /// The widest pack that stays in a row and is aligned, for every operand.
    pub width: usize,
    /// The lanes that a reduction along axes combines into one result, or else 1.
    pub tree: usize,
    /// Whether it needs 64-bit arithmetic.
    pub is_wide: bool,
    /// The operands that are slices.
    pub slices: Vec<usize>,
}

/// How the elements of a pack lie in an operand's memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum PackAccess {
    /// Consecutive elements.
    Packed,
    /// One element serves a whole pack.
    Repeated,
    /// An output of a reduction along axes.
    Reduced,
}

impl AccessPattern {
    pub fn of_plan(plan: &Plan) -> Option<Self> {
        let strided = plan.strided()?;
        let longest = plan.lists().flatten().map(|region| region.len()).max().unwrap_or(0);
        let access = |operand| {
            strided.strides_of(operand).map(|(_, strides)| match strides.inner_stride() {
                _ if strided.is_reduced(operand) => PackAccess::Reduced,
                0 => PackAccess::Repeated,
                _ => PackAccess::Packed,
            })
        };
        Some(Self {
            ranks: strided.spaces().map(|space| space.shape.len()).collect(),
            accesses: (0..strided.elements.operands.len()).map(access).collect(),
            width: if strided.rows.is_some() { 1 } else { widest_pack(plan, strided) },
            tree: strided.axes.map_or(1, |axes| axes.tree),
            slices: strided.rows.iter().flat_map(|rows| rows.axes()).map(|it| it.0).collect(),
            is_wide: longest.max(strided.elements.shape.iter().product()) > MOST_NARROW_POSITIONS,
        })
    }

    /// The operands that have strides in the elements' space, number 0, or else in the results'.
    pub fn operands_in(&self, space: usize) -> impl Iterator<Item = usize> {
        let is_in = move |access: PackAccess| usize::from(access == PackAccess::Reduced) == space;
        (0..self.accesses.len()).filter(move |&operand| self.accesses[operand].is_some_and(is_in))
    }

    /// What the generated code calls each of the [`numbers`].
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (space, &rank) in self.ranks.iter().enumerate() {
            names.extend((1..rank).map(|axis| format!("len{space}_{axis}")));
            for operand in self.operands_in(space) {
                names.push(format!("origin{operand}"));
                names.extend((0..rank).map(|axis| format!("stride{operand}_{axis}")));
            }
        }
        names.extend(self.ranks[1..].iter().flat_map(|_| ["span".into(), "width".into()]));
        names.extend(
            self.slices.iter().flat_map(|slice| [format!("items{slice}"), format!("step{slice}")]),
        );
        names.extend(self.slices.iter().take(1).flat_map(|_| ["span".into(), "parts".into()]));
        names
    }
}

/// The shapes and strides to pass. A negative stride wraps, and so does the arithmetic on it.
pub fn numbers(strided: StridedLoop) -> impl Iterator<Item = u64> {
    let of_spaces = strided.spaces().flat_map(|space| {
        let operands = space.operands.iter().flatten().flat_map(|Strides { origin, strides }| {
            [*origin as u64].into_iter().chain(strides.iter().map(|&it| it as u64))
        });
        space.shape[1..].iter().map(|&len| len as u64).chain(operands)
    });
    let of_rows = strided.rows.into_iter().flat_map(|rows| {
        let axes = rows.axes().flat_map(|(_, axis)| [axis.len as u64, axis.stride as u64]);
        axes.chain([rows.span as u64, rows.parts as u64])
    });
    of_spaces
        .chain(strided.axes.into_iter().flat_map(|it| [it.span as u64, it.width as u64]))
        .chain(of_rows)
}

fn widest_pack(plan: &Plan, strided: StridedLoop) -> usize {
    // All of these must be multiples of it.
    let mut bits = 16 | strided.axes.map_or(0, |axes| axes.span | axes.width);
    // A tree stores one result, and has no path for a tensor that starts within a pack.
    let has_trees = strided.axes.is_some_and(|axes| axes.tree > 1);
    for (operand, strides) in plan.operands.iter().zip(&strided.elements.operands) {
        if has_trees && strides.as_ref().is_some_and(|it| it.inner_stride() != 0) {
            let starts =
                operand.regions().iter().map(|it| it.address() as usize / it.format().size());
            bits = starts.fold(bits, |all, start| all | start);
        }
    }
    for space in strided.spaces().take(if has_trees { 1 } else { 2 }) {
        bits |= space.inner_len();
        for Strides { origin, strides } in space.operands.iter().flatten() {
            bits |= match strides[..] {
                [.., 0] => 0,
                [ref outer @ .., 1] => outer.iter().fold(*origin, |all, &it| all | it as usize),
                _ => 1,
            };
        }
    }
    1 << bits.trailing_zeros()
}
