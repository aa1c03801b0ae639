//! Between a tile in memory and the column of words that a kernel works on.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use multiversion::multiversion;

use crate::storage::Format;

/// Widens the elements in `bytes`. `stride` is that of the column, as in `Value::load`.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl", "x86_64+avx2"))]
pub fn decode(format: Format, bytes: &[u8], column: &mut [u32], stride: usize) {
    match format {
        Format::F32 | Format::U32 | Format::I32 => each(bytes, column, |word: u32| word),
        Format::F16 => {
            let halves: &[f16] = cast_slice(bytes);
            halves.convert_to_f32_slice(cast_slice_mut(&mut column[..halves.len()]));
        }
        Format::Bf16 => each(bytes, column, |bits: u16| u32::from(bits) << 16),
        Format::U16 => each(bytes, column, |x: u16| u32::from(x)),
        Format::U8 | Format::Bool => each(bytes, column, |x: u8| u32::from(x)),
        Format::I16 => each(bytes, column, |x: i16| i32::from(x)),
        Format::I8 => each(bytes, column, |x: i8| i32::from(x)),
        Format::Words(count) => {
            for (lane, value) in cast_slice::<_, u32>(bytes).chunks(count as usize).enumerate() {
                for (slot, word) in column[lane..].iter_mut().step_by(stride).zip(value) {
                    *slot = *word;
                }
            }
        }
    }
}

/// The reverse of [`decode`].
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl", "x86_64+avx2"))]
pub fn encode(format: Format, column: &[u32], stride: usize, bytes: &mut [u8]) {
    match format {
        Format::F32 | Format::U32 | Format::I32 => each(column, bytes, |word: u32| word),
        Format::F16 => {
            let halves: &mut [f16] = cast_slice_mut(bytes);
            halves.convert_from_f32_slice(cast_slice(&column[..halves.len()]));
        }
        Format::Bf16 => each(column, bytes, bf16::from_f32),
        Format::U16 | Format::I16 => each(column, bytes, |word: u32| word as u16),
        Format::U8 | Format::I8 | Format::Bool => each(column, bytes, |word: u32| word as u8),
        Format::Words(count) => {
            let values = cast_slice_mut::<_, u32>(bytes).chunks_mut(count as usize);
            for (lane, value) in values.enumerate() {
                for (word, slot) in value.iter_mut().zip(column[lane..].iter().step_by(stride)) {
                    *word = *slot;
                }
            }
        }
    }
}

#[inline(always)]
fn each<A: Pod, B: Pod>(from: &[impl Pod], to: &mut [impl Pod], convert: impl Fn(A) -> B) {
    for (to, from) in cast_slice_mut(to).iter_mut().zip(cast_slice(from)) {
        *to = convert(*from);
    }
}
