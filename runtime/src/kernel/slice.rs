//! The slices that the CPU's copy of a row kernel takes, and the shape of its parallel loops.

use std::marker::PhantomData;
use std::ops::Range;

use half::f16;

use crate::base::{Format, Value, f8e4m3, f8e5m2, round_to_bf16};

/// The turns of a parallel loop that each have their own share of its totals.
pub const LANES: usize = 64;
/// The turns after which those shares are combined, so that none is a long sum.
const RUN: usize = 32 * LANES;

/// The formats that round what is stored. A [`RowShape`] has an index into these.
const NARROW: [Format; 9] = [
    Format::F16,
    Format::Bf16,
    Format::Bf16Truncated,
    Format::F8E4M3,
    Format::F8E5M2,
    Format::U16,
    Format::U8,
    Format::I16,
    Format::I8,
];

/// How one slice's rows lie in its column.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct RowShape {
    len: u32,
    /// The items from one row to the next.
    stride: u32,
    format: u32,
}

impl RowShape {
    /// A `format` has the kernel round what it stores.
    pub(crate) fn new(len: usize, is_shared: bool, format: Option<Format>) -> Self {
        let format = NARROW.iter().position(|it| Some(*it) == format).unwrap_or(NARROW.len());
        Self {
            len: len as u32,
            stride: if is_shared { 0 } else { len as u32 },
            format: format as u32,
        }
    }

    #[inline(always)]
    pub fn of(shapes: &super::Column, param: usize) -> Self {
        bytemuck::cast_slice(shapes.all())[param]
    }

    #[inline(always)]
    fn words<V: Value>(self, lane: usize) -> Range<usize> {
        let start = lane * self.stride as usize;
        start * V::WORDS..(start + self.len as usize) * V::WORDS
    }

    #[inline(always)]
    pub fn row<V: Value>(self, column: &[u32], lane: usize) -> Slice<&[u32], V> {
        Slice { words: &column[self.words::<V>(lane)], format: self.format, item: PhantomData }
    }

    #[inline(always)]
    pub fn row_mut<V: Value>(self, column: &mut [u32], lane: usize) -> Slice<&mut [u32], V> {
        Slice { words: &mut column[self.words::<V>(lane)], format: self.format, item: PhantomData }
    }
}

/// One row, as the words of the `V`s that a kernel computes with.
///
/// An item is named by the start and the length of a view, and an index in that view.
pub struct Slice<W, V> {
    words: W,
    format: u32,
    item: PhantomData<V>,
}

#[allow(clippy::len_without_is_empty, reason = "only generated code calls it")]
impl<W: AsRef<[u32]>, V: Value> Slice<W, V> {
    #[inline(always)]
    pub fn len(&self) -> u32 {
        (self.words.as_ref().len() / V::WORDS) as u32
    }

    #[inline(always)]
    fn position(&self, start: u32, len: u32, index: u32) -> Option<usize> {
        let position = start as usize + index as usize;
        (index < len && position < self.words.as_ref().len() / V::WORDS).then_some(position)
    }

    #[inline(always)]
    pub fn item(&self, start: u32, len: u32, index: u32) -> V {
        match self.position(start, len, index) {
            Some(position) => V::load(self.words.as_ref(), 1, position),
            None => V::load(&[0; 2], 1, 0),
        }
    }

    #[inline(always)]
    pub fn clamped_item(&self, start: u32, len: u32, index: u32) -> V {
        self.item(start, len, index.min(len.wrapping_sub(1)))
    }

    #[inline(always)]
    pub fn rounding(&self) -> Rounding {
        Rounding(self.format)
    }

    /// The words of these items. If the slice ends before them, they are in `spare`, and repeat its last.
    #[inline(always)]
    pub fn items<'a>(&'a self, turns: Range<usize>, spare: &'a mut Vec<u32>) -> &'a [u32] {
        let (all, count) = (self.words.as_ref(), (turns.end - turns.start) * V::WORDS);
        let found = match all.get(turns.start * V::WORDS..turns.end * V::WORDS) {
            Some(words) => words,
            None => padded(
                all,
                turns.start * V::WORDS,
                count,
                all.len().saturating_sub(V::WORDS),
                spare,
            ),
        };
        &found[..count]
    }
}

impl<V: Value> Slice<&mut [u32], V> {
    #[inline(always)]
    pub fn set_item(&mut self, start: u32, len: u32, index: u32, value: V) {
        if let Some(position) = self.position(start, len, index) {
            value.store(self.words, 1, position);
        }
    }

    /// As [`Self::items`], but with zeros beyond the end. Call [`Self::put_back`] afterwards.
    #[inline(always)]
    pub fn items_mut<'a>(
        &'a mut self,
        turns: Range<usize>,
        spare: &'a mut Vec<u32>,
    ) -> &'a mut [u32] {
        let (first, count) = (turns.start * V::WORDS, (turns.end - turns.start) * V::WORDS);
        let found = match first + count <= self.words.len() {
            true => &mut self.words[first..],
            false => padded(self.words, first, count, self.words.len(), spare),
        };
        &mut found[..count]
    }

    /// Also rounds the items, if the kernel will read them again.
    #[inline(always)]
    pub fn put_back(&mut self, turns: Range<usize>, spare: &[u32]) {
        if !spare.is_empty() {
            let words = self.words.iter_mut().skip(turns.start * V::WORDS);
            words.zip(spare).for_each(|(to, from)| *to = *from);
        }
        if (self.format as usize) < NARROW.len() {
            round_all(self.words, turns, self.rounding());
        }
    }
}

/// It is apart, so that each loop does not hold a copy for every format.
#[inline(never)]
fn round_all(words: &mut [u32], items: Range<usize>, rounding: Rounding) {
    words.iter_mut().take(items.end).skip(items.start).for_each(|word| *word = rounding.of(*word));
}

/// What a trip through a slice's own memory does to a value. A loop can use it while it holds the items.
#[derive(Clone, Copy)]
pub struct Rounding(u32);

impl Rounding {
    #[inline(always)]
    pub fn of<V: Value>(self, value: V) -> V {
        let mut words = [0; 2];
        value.store(&mut words, 1, 0);
        let word = words[0];
        words[0] = match NARROW.get(self.0 as usize) {
            Some(Format::F16) => f16::from_f32_const(f32::from_bits(word)).to_f32_const().to_bits(),
            Some(Format::Bf16) => u32::from(round_to_bf16(f32::from_bits(word))) << 16,
            Some(Format::Bf16Truncated) => word & 0xffff_0000,
            Some(Format::F8E4M3) => f8e4m3::from_f32(f32::from_bits(word)).to_f32().to_bits(),
            Some(Format::F8E5M2) => f8e5m2::from_f32(f32::from_bits(word)).to_f32().to_bits(),
            Some(Format::U16) => word & 0xffff,
            Some(Format::U8) => word & 0xff,
            Some(Format::I16) => word as i16 as u32,
            Some(Format::I8) => word as i8 as u32,
            _ => word,
        };
        V::load(&words, 1, 0)
    }
}

/// Puts `count` words from `first` in `spare`. Beyond the end it repeats those from `last`, or zeros.
#[cold]
fn padded<'a>(
    all: &[u32],
    first: usize,
    count: usize,
    last: usize,
    spare: &'a mut Vec<u32>,
) -> &'a mut [u32] {
    spare.extend(all.iter().skip(first).chain(all[last..].iter().cycle()).take(count));
    spare.resize(count, 0);
    spare
}

/// Cuts a range into pieces of at most `STEP`. It has no adapters, which might not be inlined.
pub struct Pieces<const STEP: usize>(Range<usize>);

impl<const STEP: usize> Iterator for Pieces<STEP> {
    type Item = Range<usize>;

    #[inline(always)]
    fn next(&mut self) -> Option<Range<usize>> {
        let (start, len) = (self.0.start, (self.0.end - self.0.start).min(STEP));
        self.0.start += len;
        (len > 0).then_some(start..start + len)
    }
}

#[inline(always)]
pub fn runs(count: u32) -> Pieces<RUN> {
    Pieces(0..count as usize)
}

#[inline(always)]
pub fn blocks(run: Range<usize>) -> Pieces<LANES> {
    Pieces(run)
}

/// Combines the lanes that a `run` of turns has used into the first. `merge(half)` combines each lane below
/// `half` with the one that far above it. Each call has a constant, which lets it be a few vector instructions.
#[inline(always)]
pub fn halve(run: Range<usize>, mut merge: impl FnMut(usize)) {
    const { assert!(LANES == 64) };
    if run.len() > 32 {
        merge(32);
    }
    if run.len() > 16 {
        merge(16);
    }
    merge(8);
    merge(4);
    merge(2);
    merge(1);
}
