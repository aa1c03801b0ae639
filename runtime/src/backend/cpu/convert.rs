//! Between a tile in memory and the column of words that a kernel works on.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::f16;
use half::slice::HalfFloatSliceExt;
use multiversion::multiversion;

use super::memory::CACHE_LINE;
use crate::base::{Format, f8e4m3, f8e5m2, round_to_bf16};
use crate::kernel::{TILE, TypeLayout};

/// The words of a column. See `Value::load` for the layout.
pub struct ColumnBuffer {
    layout: &'static TypeLayout,
    pub stride: usize,
    memory: Vec<u64>,
    /// Where the column lies in `memory`. It starts a cache line, so that no vector spans two.
    column: Range<usize>,
}

impl ColumnBuffer {
    pub fn new(layout: &'static TypeLayout, stride: usize) -> Self {
        let len = (layout.words() * stride).div_ceil(2);
        let memory = vec![0; len + CACHE_LINE / 8];
        let start = memory.as_ptr().addr().wrapping_neg() % CACHE_LINE / 8;
        Self { layout, stride, memory, column: start..start + len }
    }

    #[inline]
    pub fn words(&mut self) -> &mut [u32] {
        cast_slice_mut(&mut self.memory[self.column.clone()])
    }

    /// For each primitive, its words in one value, and where its lanes start in the column.
    fn primitives(&self) -> impl Iterator<Item = (Range<usize>, usize)> + use<> {
        let stride = self.stride;
        self.layout.placed().map(move |(at, leaf)| (at..at + leaf.prim.words(), at * stride))
    }

    /// Puts `value` in each of `lanes`.
    pub fn fill(&mut self, lanes: Range<usize>, value: &[u32]) {
        for (words, start) in self.primitives() {
            let column =
                &mut self.words()[start..][lanes.start * words.len()..lanes.end * words.len()];
            match value[words] {
                [word] => column.fill(word),
                ref words => column
                    .chunks_exact_mut(words.len())
                    .for_each(|lane| lane.copy_from_slice(words)),
            }
        }
    }

    /// Copies the first lane to the others of the first `len`.
    pub fn repeat_first(&mut self, len: usize) {
        for (words, start) in self.primitives() {
            match &mut self.words()[start..][..len * words.len()] {
                [first, rest @ ..] if words.len() == 1 => rest.fill(*first),
                lanes => (2..lanes.len()).for_each(|at| lanes[at] = lanes[at - 2]),
            }
        }
    }

    /// Copies one lane to `value`.
    pub fn get(&mut self, lane: usize, value: &mut [u32]) {
        for (words, start) in self.primitives() {
            let count = words.len();
            value[words].copy_from_slice(&self.words()[start + lane * count..][..count]);
        }
    }

    /// Fills the first lanes with the elements in `bytes`.
    pub fn decode(&mut self, format: Format, bytes: &[u8]) {
        let Format::Words(count) = format else { return widen(format, bytes, self.words()) };
        for (lane, value) in cast_slice(bytes).chunks(count as usize).enumerate() {
            self.fill(lane..lane + 1, value);
        }
    }

    /// The reverse of [`Self::decode`].
    pub fn encode(&mut self, format: Format, bytes: &mut [u8]) {
        let Format::Words(count) = format else { return narrow(format, self.words(), bytes) };
        for (lane, value) in cast_slice_mut(bytes).chunks_mut(count as usize).enumerate() {
            self.get(lane, value);
        }
    }
}

/// Fills a column of 32- or 64-bit indices.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl", "x86_64+avx2"))]
pub fn count_from(first: usize, column: &mut [u32]) {
    if column.len() == TILE {
        (0..TILE as u32).zip(column).for_each(|(at, lane)| *lane = (first as u32).wrapping_add(at));
    } else {
        (0..TILE as u64)
            .zip(cast_slice_mut(column))
            .for_each(|(at, lane)| *lane = first as u64 + at);
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl", "x86_64+avx2"))]
pub fn widen(format: Format, bytes: &[u8], column: &mut [u32]) {
    match format {
        Format::F16 => {
            let halves: &[f16] = cast_slice(bytes);
            halves.convert_to_f32_slice(cast_slice_mut(&mut column[..halves.len()]));
        }
        Format::Bf16 | Format::Bf16Truncated => {
            each(bytes, column, |bits: u16| u32::from(bits) << 16)
        }
        Format::F8E4M3 => each(bytes, column, f8e4m3::to_f32),
        Format::F8E5M2 => each(bytes, column, f8e5m2::to_f32),
        Format::U16 => each(bytes, column, |x: u16| u32::from(x)),
        Format::U8 | Format::Bool => each(bytes, column, |x: u8| u32::from(x)),
        Format::I16 => each(bytes, column, |x: i16| i32::from(x)),
        Format::I8 => each(bytes, column, |x: i8| i32::from(x)),
        _ => each(bytes, column, |word: u32| word),
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl", "x86_64+avx2"))]
pub fn narrow(format: Format, column: &[u32], bytes: &mut [u8]) {
    match format {
        Format::F16 => {
            let halves: &mut [f16] = cast_slice_mut(bytes);
            halves.convert_from_f32_slice(cast_slice(&column[..halves.len()]));
        }
        Format::Bf16 => each(column, bytes, round_to_bf16),
        Format::Bf16Truncated => each(column, bytes, |word: u32| (word >> 16) as u16),
        Format::F8E4M3 => each(column, bytes, f8e4m3::from_f32),
        Format::F8E5M2 => each(column, bytes, f8e5m2::from_f32),
        Format::U16 | Format::I16 => each(column, bytes, |word: u32| word as u16),
        Format::U8 | Format::I8 => each(column, bytes, |word: u32| word as u8),
        // Any other byte would be an invalid `bool` in the caller's slice.
        Format::Bool => each(column, bytes, |word: u32| u8::from(word != 0)),
        _ => each(column, bytes, |word: u32| word),
    }
}

#[inline(always)]
fn each<A: Pod, B: Pod>(from: &[impl Pod], to: &mut [impl Pod], convert: impl Fn(A) -> B) {
    for (to, from) in cast_slice_mut(to).iter_mut().zip(cast_slice(from)) {
        *to = convert(*from);
    }
}
