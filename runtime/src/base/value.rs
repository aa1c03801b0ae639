//! The types that kernels compute with, as 32-bit words.

#![allow(unsafe_code, reason = "the back ends trust a value's layout")]

use std::cmp::Ordering;

use half::{bf16, f16};

use super::ByField;

/// A type that a kernel can take or return: a number of up to 64 bits, `bool`, a `#[kernel]` struct
/// or enum, or a tuple, array or `Option` of these.
///
/// # Safety
///
/// Only [`#[kernel]`](macro@crate::kernel) may implement it for other types. Device memory is sized
/// and read by the layout that it generates.
#[diagnostic::on_unimplemented(
    message = "kernels cannot compute with `{Self}`",
    note = "use a number of up to 64 bits, `bool`, a tuple, an array, an `Option`, or a type marked `#[kernel]`"
)]
pub unsafe trait Value: Copy + Send + Sync + 'static {
    /// Those of each primitive in the value, in order. One of 8 or 16 bits is widened to a word.
    #[doc(hidden)]
    const WORDS: usize;

    /// Reads one of `stride` values, which lie primitive by primitive: all of the first, then all
    /// of the second, and so on. With a stride of 1 that is a single value's words.
    #[doc(hidden)]
    fn load(words: &[u32], stride: usize, lane: usize) -> Self;

    /// Leaves alone the words of an enum's other variants.
    #[doc(hidden)]
    fn store(self, words: &mut [u32], stride: usize, lane: usize);
}

/// The words of one value.
pub fn words_of<V: Value>(value: V) -> Vec<u32> {
    to_words(&[value])
}

/// The words of a const table, given its length and a way to get each entry.
pub fn table_words<V: Value>((len, entry): (usize, impl Fn(usize) -> V)) -> Vec<u32> {
    to_words(&(0..len).map(entry).collect::<Vec<_>>())
}

/// Gives a value's words another type that has the same layout.
#[inline(always)]
pub fn reinterpret<From: Value, To: Value, const WORDS: usize>(value: From) -> To {
    let mut words = [0; WORDS];
    value.store(&mut words, 1, 0);
    To::load(&words, 1, 0)
}

pub(crate) fn to_words<V: Value>(values: &[V]) -> Vec<u32> {
    let mut words = vec![0; values.len() * V::WORDS];
    for (value, words) in values.iter().zip(words.chunks_exact_mut(V::WORDS)) {
        value.store(words, 1, 0);
    }
    words
}

/// Implements [`Value`] for types of one word, and for those of two.
macro_rules! primitives {
    ({ $($narrow:ty: $decode:expr, $encode:expr;)* } { $($wide:ty: $from:expr, $to:expr;)* }) => {
        $(
        // SAFETY: each of these is one word.
        unsafe impl Value for $narrow {
            const WORDS: usize = 1;

            #[inline(always)]
            fn load(words: &[u32], _: usize, lane: usize) -> Self {
                $decode(words[lane])
            }

            #[inline(always)]
            fn store(self, words: &mut [u32], _: usize, lane: usize) {
                words[lane] = $encode(self);
            }
        })*

        $(
        // SAFETY: each of these is two words.
        unsafe impl Value for $wide {
            const WORDS: usize = 2;

            #[inline(always)]
            fn load(words: &[u32], _: usize, lane: usize) -> Self {
                $from(bytemuck::cast::<_, u64>(words.as_chunks::<2>().0[lane]))
            }

            #[inline(always)]
            fn store(self, words: &mut [u32], _: usize, lane: usize) {
                words.as_chunks_mut::<2>().0[lane] = bytemuck::cast::<u64, _>($to(self));
            }
        })*
    };
}

primitives! {{
    f32: f32::from_bits, f32::to_bits;
    u32: u32::from, u32::from;
    i32: u32::cast_signed, i32::cast_unsigned;
    bool: |word| word != 0, u32::from;
    u8: |word| word as u8, u32::from;
    u16: |word| word as u16, u32::from;
    i8: |word| word as i8, |value| value as u32;
    i16: |word| word as i16, |value| value as u32;
    f16: |word| f16::from_f32(f32::from_bits(word)), |value| f32::from(value).to_bits();
    bf16: |word| bf16::from_f32(f32::from_bits(word)), |value| f32::from(value).to_bits();
    Ordering: |word: u32| word.cast_signed().cmp(&0), |value| value as u32;
} {
    f64: f64::from_bits, f64::to_bits;
    u64: u64::from, u64::from;
    i64: u64::cast_signed, i64::cast_unsigned;
    usize: |bits| bits as usize, |value| value as u64;
}}

// SAFETY: an array is the words of its items, in order.
unsafe impl<V: Value, const N: usize> Value for [V; N] {
    const WORDS: usize = {
        assert!(N > 0, "kernels cannot use empty arrays");
        N * V::WORDS
    };

    #[inline(always)]
    fn load(words: &[u32], stride: usize, lane: usize) -> Self {
        std::array::from_fn(|at| V::load(&words[at * V::WORDS * stride..], stride, lane))
    }

    #[inline(always)]
    fn store(self, words: &mut [u32], stride: usize, lane: usize) {
        for (at, item) in self.into_iter().enumerate() {
            item.store(&mut words[at * V::WORDS * stride..], stride, lane);
        }
    }
}

// SAFETY: an `Option` is a `bool` and then its value.
unsafe impl<V: Value> Value for Option<V> {
    const WORDS: usize = 1 + V::WORDS;

    #[inline(always)]
    fn load(words: &[u32], stride: usize, lane: usize) -> Self {
        bool::load(words, stride, lane).then(|| V::load(&words[stride..], stride, lane))
    }

    #[inline(always)]
    fn store(self, words: &mut [u32], stride: usize, lane: usize) {
        self.is_some().store(words, stride, lane);
        if let Some(value) = self {
            value.store(&mut words[stride..], stride, lane);
        }
    }
}

/// Implements [`Value`] for the tuple of these types, and for each shorter one.
macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($item:ident)*) => {
        impl<Op, $($item: ByField<Op>),*> ByField<Op> for ($($item,)*) {}

        #[allow(non_snake_case, unused_assignments)]
        // SAFETY: a tuple is the words of its items, in order.
        unsafe impl<$($item: Value),*> Value for ($($item,)*) {
            const WORDS: usize = 0 $(+ $item::WORDS)*;

            #[inline(always)]
            fn load(words: &[u32], stride: usize, lane: usize) -> Self {
                let mut at = 0;
                $(let $item = $item::load(&words[at * stride..], stride, lane); at += $item::WORDS;)*
                ($($item,)*)
            }

            #[inline(always)]
            fn store(self, words: &mut [u32], stride: usize, lane: usize) {
                let (($($item,)*), mut at) = (self, 0);
                $($item.store(&mut words[at * stride..], stride, lane); at += $item::WORDS;)*
            }
        }
    };
}

tuples!(A B C D E F G H I J K L);
