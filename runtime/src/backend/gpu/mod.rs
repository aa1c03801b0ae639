//! What CUDA and wgpu share: how a launch is cut up, and the code generated around a kernel.
//!
//! A block of threads takes one *chunk* of one tensor, and finds it by searching a table with a
//! row for each tensor. It works through the chunk in *rounds*. In a round each thread loads a few
//! *packs* of consecutive elements, all before it computes, to keep the memory system busy.

mod dump;
mod source;
mod variant;

pub use dump::dump;
pub use source::{Dialect, generate};
pub use variant::{Slot, Variant};

use crate::memory::Region;
use crate::plan::{Operand, Plan};

/// A thread adds at most this many terms in a row, since long f32 sums lose accuracy.
pub const LONGEST_RUN: usize = 32;

#[derive(Clone, Copy)]
pub struct Geometry {
    pub threads: usize,
    /// The elements in a pack.
    pub width: usize,
    /// The packs that a thread takes in a round.
    pub unroll: usize,
}

impl Geometry {
    /// The elements that a block takes in a round.
    pub fn round(self) -> usize {
        self.threads * self.width * self.unroll
    }

    /// The rounds in a chunk. A large reduction takes several, which leaves fewer totals to
    /// combine, but still enough blocks to fill any GPU several times.
    pub fn rounds(self, elements: usize, reduces: bool) -> usize {
        const ENOUGH_BLOCKS: usize = 8192;
        if reduces { (elements / (self.round() * ENOUGH_BLOCKS)).clamp(1, LONGEST_RUN) } else { 1 }
    }

    /// The chunks in a tensor. In a reduction an empty one has one, whose total is the identity.
    pub fn chunks(self, len: usize, rounds: usize, reduces: bool) -> usize {
        len.div_ceil(self.round() * rounds).max(usize::from(reduces))
    }
}

/// The regions of each stream, in the order of [`Variant::streams`].
pub fn streams<'a>(plan: &Plan<'a>) -> Vec<&'a [Region<'a>]> {
    let streams = plan.operands().iter().filter_map(|operand| match operand {
        Operand::Stream(regions) => Some(*regions),
        _ => None,
    });
    streams.collect()
}

/// The words that the generated `kw_uniforms` reads: each host value, and for each value on the
/// device the two words that `locate` makes of its place.
pub fn arguments(plan: &Plan, mut locate: impl FnMut(Region) -> [u32; 2]) -> Vec<u32> {
    let mut words = Vec::new();
    for operand in plan.operands() {
        match operand {
            Operand::Host(value) => words.extend_from_slice(value),
            Operand::Scalar(region) | Operand::PerTensor(region) => words.extend(locate(*region)),
            Operand::Stream(_) | Operand::Index | Operand::Unused => {}
        }
    }
    words
}
