//! How large and how deep a type may be.

use proc_macro2::Span;

use crate::diagnostic::{Result, refuse_at};
use crate::ir::Type;

/// Limits a value's size, since it lives in a thread's registers.
pub const MAX_VALUE_WORDS: usize = 256;
/// Limits a parameter or result: a launch has code for each word, which drivers compile slowly.
pub const MAX_PASSED_WORDS: usize = 64;
/// A looser limit for inferred types: `[0.0; 256]` is accepted before it turns out to hold `f64`s.
const MAX_INFERRED_WORDS: usize = 16 * MAX_VALUE_WORDS;
/// Limits a type's nesting, since every pass over a type recurses.
const MAX_TYPE_DEPTH: usize = 80;

#[derive(Clone, Copy)]
pub struct TypeSize {
    pub words: usize,
    /// How deeply tuples, arrays and structs nest.
    pub depth: usize,
}

impl TypeSize {
    pub fn of(ty: &Type) -> Self {
        Self { words: ty.words(), depth: ty.depth() }
    }

    /// Whether it is so far beyond the limits that measuring can stop.
    pub fn is_excessive(self) -> bool {
        self.violation(MAX_INFERRED_WORDS).is_some()
    }

    /// Whether an array of `len` of these is small enough for a value.
    pub fn fits_times(self, len: usize) -> bool {
        self.words.saturating_mul(len) <= MAX_VALUE_WORDS
    }

    /// Checks a type, or a value's type, where it is written.
    pub fn check(self, span: Span) -> Result<()> {
        self.violation(MAX_VALUE_WORDS).map_or(Ok(()), |violation| refuse_at(span, violation))
    }

    /// Checks a type that may have grown since, as its parts became known.
    pub fn check_inferred(self, span: Span) -> Result<()> {
        self.violation(MAX_INFERRED_WORDS).map_or(Ok(()), |violation| refuse_at(span, violation))
    }

    fn violation(self, max_words: usize) -> Option<String> {
        if self.depth > MAX_TYPE_DEPTH {
            return Some(format!(
                "a kernel's tuples, arrays and structs nest at most {MAX_TYPE_DEPTH} deep; flatten this"
            ));
        }
        let bytes = 4 * MAX_VALUE_WORDS;
        (self.words > max_words).then(|| {
            format!("a kernel's values hold at most {bytes} bytes; use a `const` table or a tensor")
        })
    }
}
