//! How large and how deep a type may be.

use proc_macro2::Span;
use quote::ToTokens;

use crate::diagnostic::{Result, refuse, refuse_at};
use crate::ir::Type;

/// A value lives in a thread's registers.
const LARGEST_VALUE_WORDS: usize = 256;
/// `[0.0; 256]` is accepted before it turns out to hold `f64`s, so what is inferred has some slack.
const LARGEST_INFERRED_WORDS: usize = 16 * LARGEST_VALUE_WORDS;
/// All that works on a type recurses through it.
const DEEPEST_TYPE: usize = 80;

#[derive(Clone, Copy)]
pub struct Extent {
    pub words: usize,
    /// The tuples, arrays and structs inside each other.
    pub depth: usize,
}

impl Extent {
    pub fn of(ty: &Type) -> Self {
        Self { words: ty.words(), depth: ty.depth() }
    }

    /// Whether it is so far beyond the limits that measuring can stop.
    pub fn is_excessive(self) -> bool {
        self.fault(LARGEST_INFERRED_WORDS).is_some()
    }

    /// Checks a type, or a value's type, where it is written.
    pub fn check(self, tokens: impl ToTokens) -> Result<()> {
        self.fault(LARGEST_VALUE_WORDS).map_or(Ok(()), |fault| refuse(tokens, fault))
    }

    /// Checks a type that may have grown since, as its parts became known.
    pub fn check_inferred(self, span: Span) -> Result<()> {
        self.fault(LARGEST_INFERRED_WORDS).map_or(Ok(()), |fault| refuse_at(span, fault))
    }

    fn fault(self, most_words: usize) -> Option<String> {
        if self.depth > DEEPEST_TYPE {
            return Some(format!(
                "a kernel's tuples, arrays and structs nest at most {DEEPEST_TYPE} deep; flatten this"
            ));
        }
        let bytes = 4 * LARGEST_VALUE_WORDS;
        (self.words > most_words).then(|| {
            format!("a kernel's values hold at most {bytes} bytes; use a `const` table or a tensor")
        })
    }
}
