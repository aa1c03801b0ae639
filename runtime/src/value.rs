//! The types that kernels compute with, as 32-bit words.

/// A type that a kernel can take or return: `f32`, `u32`, `i32`, `bool`, a `#[kernel]` struct, or
/// a tuple of these. Only [`#[kernel]`](macro@crate::kernel) implements it for other types.
#[diagnostic::on_unimplemented(
    message = "kernels cannot compute with `{Self}`",
    note = "use `f32`, `u32`, `i32`, `bool`, a tuple, or a struct marked `#[kernel]`"
)]
pub trait Value: Copy + Send + Sync + 'static {
    /// One for each primitive in the value, in order.
    #[doc(hidden)]
    const WORDS: usize;

    /// Reads the value whose word `k` is at `words[k * stride + lane]`.
    #[doc(hidden)]
    fn load(words: &[u32], stride: usize, lane: usize) -> Self;

    #[doc(hidden)]
    fn store(self, words: &mut [u32], stride: usize, lane: usize);
}

/// Appends the words of `value`.
pub fn push_words<V: Value>(words: &mut Vec<u32>, value: V) {
    let start = words.len();
    words.resize(start + V::WORDS, 0);
    value.store(&mut words[start..], 1, 0);
}

pub(crate) fn to_words<V: Value>(values: &[V]) -> Vec<u32> {
    let mut words = Vec::with_capacity(values.len() * V::WORDS);
    values.iter().for_each(|&value| push_words(&mut words, value));
    words
}

macro_rules! primitives {
    ($($ty:ty: $decode:expr, $encode:expr;)*) => {$(
        impl Value for $ty {
            const WORDS: usize = 1;

            #[inline(always)]
            fn load(words: &[u32], _: usize, lane: usize) -> Self {
                $decode(words[lane])
            }

            #[inline(always)]
            fn store(self, words: &mut [u32], _: usize, lane: usize) {
                words[lane] = $encode(self);
            }
        }
    )*};
}

primitives! {
    f32: f32::from_bits, f32::to_bits;
    u32: u32::from, u32::from;
    i32: u32::cast_signed, i32::cast_unsigned;
    bool: |word| word != 0, u32::from;
}

/// Implements [`Value`] for the tuple of these types, and for each shorter one.
macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($item:ident)*) => {
        #[allow(non_snake_case, unused_assignments)]
        impl<$($item: Value),*> Value for ($($item,)*) {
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
