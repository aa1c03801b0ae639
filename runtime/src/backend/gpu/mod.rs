//! What CUDA and wgpu share: how a launch is cut up, and the code generated around a kernel.
//!
//! A block of threads takes one *chunk* of one tensor, and finds it by searching a table with a
//! row for each tensor. It works through the chunk in *rounds*. In a round each thread loads a few
//! *packs* of consecutive elements, all before it computes, to keep the memory system busy.
//! With strides, the loop is the same, and only the generated loads and stores differ.

mod dump;
mod gait;
mod source;
mod variant;

pub use dump::dump;
#[cfg(feature = "wgpu")]
pub use gait::NARROW;
pub use gait::Path;
pub use source::{Dialect, generate};
pub use variant::{Slot, Variant, Variants};

pub use super::LONGEST_RUN;
use crate::memory::Region;
use crate::plan::{Operand, Plan};

#[derive(Clone, Copy)]
pub struct Geometry {
    pub threads: usize,
    /// The elements in a pack.
    pub width: usize,
    /// The packs that a thread takes in a round.
    pub unroll: usize,
    /// In a fold a pack is of results. This many turns of its loop are loaded at once.
    pub turns: usize,
}

impl Geometry {
    /// A thread has at most `most` packs on their way, unless that is 0.
    pub fn new(variant: &Variant, threads: usize, width: usize, most: usize) -> Self {
        let is_fold = variant.gait.as_ref().is_some_and(|gait| gait.combiner.is_some());
        // The bytes that a thread has on their way. A reduction has no stores to keep memory busy.
        let in_flight = if variant.combiner.is_some() || is_fold { 64 } else { 32 };
        let loads = variant.streams().filter(|stream| stream.access.reads());
        let loaded: usize = loads.map(|it| (it.format.size() * it.lanes(width)).max(4)).sum();
        let packs =
            1 << (in_flight / loaded.max(1)).min(most).min(variant.most_unroll()).max(1).ilog2();
        let (unroll, turns) = if is_fold { (1, packs.min(4)) } else { (packs, 1) };
        Self { threads, width, unroll, turns }
    }

    /// The elements that a block takes in a round.
    #[inline]
    pub fn round(self) -> usize {
        self.threads * self.width * self.unroll
    }

    /// The rounds in a chunk. A block of a reduction is idle while it hands in its total, so it takes
    /// several: as many as leaves about so many `blocks`.
    pub fn rounds(self, elements: usize, reduces: bool, blocks: usize) -> usize {
        if reduces { elements.div_ceil(self.round() * blocks).clamp(1, LONGEST_RUN) } else { 1 }
    }

    /// The chunks in a tensor. In a reduction an empty one has one, whose total is the identity.
    #[inline]
    pub fn chunks(self, len: usize, rounds: usize, reduces: bool) -> usize {
        // A round is a power of two, and most launches have one to a chunk.
        let all_rounds = (len + self.round() - 1) >> self.round().trailing_zeros();
        (if rounds == 1 { all_rounds } else { all_rounds.div_ceil(rounds) }).max(reduces.into())
    }
}

/// Appends the words that the generated `kw_uniforms` reads: each host value, and for each value on
/// the device the two words that `locate` makes of its place, and then the numbers of a walk.
pub fn arguments(plan: &Plan, words: &mut Vec<u32>, mut locate: impl FnMut(Region) -> [u32; 2]) {
    for operand in plan.operands() {
        match operand {
            Operand::Host(value) => words.extend_from_slice(value),
            Operand::Scalar(region) | Operand::PerTensor(region) => words.extend(locate(*region)),
            Operand::Stream(_) | Operand::Index | Operand::Unused => {}
        }
    }
    let numbers = plan.walk().into_iter().flat_map(gait::numbers);
    words.extend(numbers.flat_map(|number| [number as u32, (number >> 32) as u32]));
}
