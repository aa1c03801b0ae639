//! Statements that take values to and from words, and combine them, by the prelude's functions.

use crate::base::{Fieldwise, Format};
use crate::kernel::{Combiner, Prim, TypeLayout};

/// The suffix of the prelude's functions for a primitive, which a tensor may store in a `format`.
pub fn codec(prim: Prim, format: Option<Format>) -> String {
    match (format, prim) {
        (Some(format), _) if !matches!(format, Format::Words(_)) => {
            format!("{format:?}").to_lowercase()
        }
        (_, Prim::Usize) => "u64".into(),
        _ => format!("{prim:?}").to_lowercase(),
    }
}

/// Statements that set `variable` from its words.
pub fn decode(
    variable: &str,
    layout: &TypeLayout,
    format: Option<Format>,
    word: impl Fn(usize) -> String,
) -> Vec<String> {
    let lines = layout.placed().map(|(at, leaf)| {
        let words: Vec<_> = (at..at + leaf.prim.words()).map(&word).collect();
        format!(
            "{variable}{} = kw_decode_{}({});",
            leaf.path,
            codec(leaf.prim, format),
            words.join(", ")
        )
    });
    lines.collect()
}

/// A statement for each word of `variable`, which `store` makes from the word's index and bits.
pub fn encode(
    variable: &str,
    layout: &TypeLayout,
    format: Option<Format>,
    store: impl Fn(usize, String) -> String,
) -> Vec<String> {
    let mut lines = Vec::new();
    for (at, leaf) in layout.placed() {
        for (word, half) in (at..).zip(["", "high_"]).take(leaf.prim.words()) {
            lines.push(store(
                word,
                format!("kw_encode_{half}{}({variable}{})", codec(leaf.prim, format), leaf.path),
            ));
        }
    }
    lines
}

/// Statements that combine `a` and `b` into `result`, which may be `a`.
pub fn combine(
    combiner: &Combiner,
    kernel: &str,
    layout: &TypeLayout,
    [result, a, b]: [&str; 3],
) -> Vec<String> {
    let operation = match combiner {
        Combiner::Kernel(..) => return vec![format!("{result} = {kernel}({a}, {b});")],
        Combiner::ByField(Fieldwise::Sum) => "sum",
        Combiner::ByField(Fieldwise::Max) => "greatest",
        Combiner::ByField(Fieldwise::Min) => "least",
    };
    let lines = layout.leaves.iter().map(|leaf| {
        let (path, prim) = (leaf.path, codec(leaf.prim, None));
        format!("{result}{path} = kw_{operation}_{prim}({a}{path}, {b}{path});")
    });
    lines.collect()
}

/// Statements that set `variable` to the value that leaves any other unchanged.
pub fn identity(combiner: &Combiner, layout: &TypeLayout, variable: &str) -> Vec<String> {
    let words = combiner.identity(layout);
    decode(variable, layout, None, |word| format!("{:#x}u", words[word]))
}
