//! Random row kernels over `y`, `x` and `w`, which have one length `n`, and a position `k` in them.
//!
//! No index leaves its slice, so a call never panics.

pub mod exact;
pub mod smooth;

use std::fmt::Write;
use std::ops::Range;

use fastrand::Rng;

/// The values of a loop's `i`, and the indices other than `i` that lie in a row for all of them.
struct Turns {
    range: &'static str,
    /// No two turns have the same.
    distinct: &'static [&'static str],
}

const WHOLE_ROW: Turns = Turns { range: "0..n", distinct: &["n - 1 - i"] };
const TURNS: [Turns; 7] = [
    WHOLE_ROW,
    Turns { range: "0..y.len()", distinct: &["n - i - 1"] },
    Turns { range: "1..n", distinct: &["i - 1", "n - i"] },
    Turns { range: "0..n.saturating_sub(1)", distinct: &["i + 1"] },
    Turns { range: "0..n / 2", distinct: &["2 * i", "2 * i + 1", "i + n / 2", "n - 1 - i"] },
    Turns { range: "k..n", distinct: &["i - k"] },
    Turns { range: "0..k", distinct: &["i + 1", "k - i", "i + n - k"] },
];
/// Indices that any loop may use, at which turns may meet.
const COMPUTED: [&str; 4] = ["i / 2", "(i * 3 + k) % n", "k", "0"];

impl Turns {
    fn index(&self, random: &mut Rng) -> &'static str {
        match random.u32(..8) {
            0..4 => "i",
            4..7 => pick(random, self.distinct),
            _ => pick(random, &COMPUTED),
        }
    }
}

fn pick<T: Copy>(random: &mut Rng, options: &[T]) -> T {
    options[random.usize(..options.len())]
}

/// A module's text: the function `row_<seed>` for each seed, and a list of them.
fn module(seeds: Range<u64>, function: fn(&mut Rng, &str) -> String) -> String {
    let (mut text, mut cases) = (String::new(), String::new());
    for seed in seeds {
        let _ = writeln!(text, "{}\n", function(&mut Rng::with_seed(seed), &format!("row_{seed}")));
        let _ = writeln!(cases, "case!(row_{seed}),");
    }
    format!("{text}pub const CASES: &[Case] = &[\n{cases}];\n")
}
