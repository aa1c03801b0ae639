//! What CUDA and wgpu share: how a launch is cut up, and the code generated around a kernel.
//!
//! A block of threads takes one *chunk* of one tensor, and finds it by searching a table with a
//! row for each tensor. It works through the chunk in *rounds*. In a round each thread loads a few
//! *packs* of consecutive elements, all before it computes, to keep the memory system busy.
//! With strides, the loop is the same, and only the generated loads and stores differ. A row kernel's
//! chunk is a few rows, each for a group of threads: see `groups`.

mod access;
mod dump;
mod groups;
mod record;
mod source;
mod variant;

pub use access::MOST_NARROW_POSITIONS;
pub use access::PackAccess;
pub use dump::dump;
#[cfg(all(feature = "cuda", not(target_family = "wasm")))]
pub use groups::WANTED_WORDS;
pub use groups::{GroupLimits, GroupPattern, exchanged_words};
pub(super) use record::record;
pub use record::{Field, declare};
pub use source::{Dialect, Exchange, GROUP_FUNCTIONS, generate};
pub use variant::{Epilogue, OperandKind, Variant, Variants};

use crate::device::{LONGEST_RUN, Operand, Plan, Region};

/// How a block's threads share a round.
#[derive(Clone, Copy)]
pub struct Geometry {
    pub threads: usize,
    /// The elements in a pack.
    pub width: usize,
    /// The packs that a thread takes in a round.
    pub unroll: usize,
    /// In a reduction along axes, a pack holds lanes, and this many of their terms load at once.
    pub turns: usize,
    /// The threads that share one position, which for a row kernel is a row.
    pub group: usize,
}

impl Geometry {
    /// A thread has at most `most` packs in flight, but at least one.
    pub fn new(variant: &Variant, threads: usize, width: usize, most: usize) -> Self {
        if let Some(groups) = variant.groups() {
            return Self {
                threads: groups.block,
                width: 1,
                unroll: 1,
                turns: 1,
                group: groups.group,
            };
        }
        let reduces_axes = matches!(variant.epilogue, Epilogue::Axes(_));
        // The bytes that a thread has in flight. A reduction has no stores to keep memory busy.
        let in_flight = if variant.epilogue == Epilogue::Store { 32 } else { 64 };
        let loads = variant.lists().filter(|list| list.access.reads());
        let loaded: usize = loads.map(|it| (it.format.size() * it.lanes(width)).max(4)).sum();
        let packs = 1
            << (in_flight / loaded.max(1))
                .min(most)
                .min(variant.def().most_unroll())
                .max(1)
                .ilog2();
        let (unroll, turns) = if reduces_axes { (1, packs.min(4)) } else { (packs, 1) };
        Self { threads, width, unroll, turns, group: 1 }
    }

    /// The elements that a block takes in a round.
    #[inline]
    pub fn round(self) -> usize {
        self.threads * self.width * self.unroll / self.group
    }

    /// The rounds in a chunk. A block of a reduction is idle while it stores its total, so it takes
    /// several: as many as leave the launch about this many `blocks`. Other launches need only one.
    pub fn rounds(self, elements: usize, reduces: bool, blocks: usize) -> usize {
        if reduces { elements.div_ceil(self.round() * blocks).clamp(1, LONGEST_RUN) } else { 1 }
    }

    /// The chunks in a tensor. In a reduction an empty one has one, whose total is the identity.
    #[inline]
    pub fn chunks(self, len: usize, rounds: usize, reduces: bool) -> usize {
        // A round is a power of two, and a chunk often has just one.
        let all_rounds = (len + self.round() - 1) >> self.round().trailing_zeros();
        (if rounds == 1 { all_rounds } else { all_rounds.div_ceil(rounds) }).max(reduces.into())
    }
}

/// Appends the words that the generated `kw_uniforms` reads: each host value, and for each value on
/// the device the two words that `locate` makes of its place, and then any shapes and strides.
pub fn arguments(plan: &Plan, words: &mut Vec<u32>, mut locate: impl FnMut(Region) -> [u32; 2]) {
    for operand in &plan.operands {
        match operand {
            Operand::Host(value) => words.extend_from_slice(value),
            Operand::Scalar(region) | Operand::PerTensor(region) => words.extend(locate(*region)),
            Operand::List(_) | Operand::Index | Operand::Unused => {}
        }
    }
    let numbers = plan.strided().into_iter().flat_map(access::numbers);
    words.extend(numbers.flat_map(|number| [number as u32, (number >> 32) as u32]));
}
