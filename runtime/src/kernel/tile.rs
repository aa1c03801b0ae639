//! The arguments of the loop that `#[kernel]` generates for the CPU.

use crate::base::Value;

/// The elements in a tile. Its columns stay in the first-level cache, and memory is asked for the
/// next in bursts that are short enough to overlap with the kernel.
pub const TILE: usize = 256;

/// `#[kernel]` refuses a larger result.
const MAX_RESULT_WORDS: usize = 64;

/// One parameter's words for a tile.
///
/// The loop asks for a constant number of them, which lets its bounds checks be compiled away.
pub enum Column<'a> {
    Shared(&'a [u32]),
    Exclusive(&'a mut [u32]),
}

impl Column<'_> {
    #[inline(always)]
    pub fn all(&self) -> &[u32] {
        match self {
            Self::Shared(column) => column,
            Self::Exclusive(column) => column,
        }
    }

    #[inline(always)]
    pub fn all_mut(&mut self) -> &mut [u32] {
        match self {
            Self::Shared(_) => unreachable!("a parameter that is written gets an exclusive column"),
            Self::Exclusive(column) => column,
        }
    }

    #[inline(always)]
    pub fn readable(&self, words: usize) -> &[u32] {
        &self.all()[..words]
    }

    #[inline(always)]
    pub fn writable(&mut self, words: usize) -> &mut [u32] {
        &mut self.all_mut()[..words]
    }
}

/// Puts a lane's result in its column, or if it `ADDS`, adds its words to those there as `f32`s.
#[inline(always)]
pub fn store_result<V: Value, const ADDS: bool>(result: V, column: &mut [u32], lane: usize) {
    if !ADDS {
        return result.store(column, TILE, lane);
    }
    let mut words = [0; MAX_RESULT_WORDS];
    result.store(&mut words, 1, 0);
    for (at, &word) in words[..V::WORDS].iter().enumerate() {
        let sum = &mut column[at * TILE + lane];
        *sum = (f32::from_bits(*sum) + f32::from_bits(word)).to_bits();
    }
}

/// Combines the upper half of the lanes into the lower, until one is left.
#[inline(always)]
pub fn fold<V: Value>(mut len: usize, column: &mut [u32], combine: impl Fn(V, V) -> V) {
    while len > 1 {
        let kept = len.div_ceil(2);
        for lane in 0..len - kept {
            let [lower, upper] = [lane, lane + kept].map(|lane| V::load(column, TILE, lane));
            combine(lower, upper).store(column, TILE, lane);
        }
        len = kept;
    }
}
