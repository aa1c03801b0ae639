//! A seeded mutation fuzzer for all that runs in the user's compiler.
//!
//! Whatever the input, expansion must end soon, in bounded stack and memory, with valid Rust and
//! without blaming kernwise. `KERNWISE_FUZZ_SECONDS=600` fuzzes for that long, and
//! `KERNWISE_FIRST_SEED` picks other cases.

mod expansion;
mod mutate;
mod regressions;
mod watchdog;

use std::time::{Duration, Instant};

use self::expansion::Outcome;
use crate::front::nesting;

const DEFAULT_CASES: u64 = 700;

/// Valid programs. Each stands alone, so that a mutated item reaches the items that name it.
fn corpus() -> Vec<&'static str> {
    include_str!("corpus.txt").split("\n\n").collect()
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect(name))
}

#[test]
fn the_corpus_compiles() {
    watchdog::watch(|expand| {
        for program in corpus() {
            assert_eq!(expand(program), Outcome::Compiled);
        }
    });
}

/// The limits on nesting must leave room on the stack, which matters most in a debug build.
#[test]
fn the_deepest_syntax_that_is_let_through_fits_the_stack() {
    watchdog::watch(|expand| {
        for wrapper in mutate::WRAPPERS.split("  ") {
            let (before, after) = wrapper.split_once('$').unwrap();
            for place in ["let _ = $;", "let $ = x;", "let _: $ = x;"] {
                let function = |times: &usize| {
                    let nested = mutate::nest(before, "x", after, *times);
                    format!("fn f(x: u32) {{ {} }}", place.replace('$', &nested))
                };
                let passes = |times: &_| nesting::check(&function(times).parse().unwrap()).is_ok();
                let deepest = Vec::from_iter(1..400).partition_point(passes);
                expand(&format!("#[kernel] {}", function(&deepest)));
            }
        }
    });
}

#[test]
fn mutated_programs_compile_or_are_refused() {
    watchdog::watch(|expand| {
        let (corpus, start) = (mutate::Corpus::new(&corpus()), Instant::now());
        let first_seed = setting("KERNWISE_FIRST_SEED").unwrap_or(0);
        let duration = setting("KERNWISE_FUZZ_SECONDS").map(Duration::from_secs);
        let (mut cases, mut parsed, mut compiled) = (0, 0, 0);
        while duration.map_or(cases < DEFAULT_CASES, |duration| start.elapsed() < duration) {
            let outcome = expand(&corpus.mutant(first_seed + cases));
            cases += 1;
            parsed += u64::from(outcome != Outcome::Unparsed);
            compiled += u64::from(outcome == Outcome::Compiled);
        }
        eprintln!("{cases} cases: {parsed} parsed as Rust, {compiled} compiled");
        assert!(parsed > cases / 3 && compiled > cases / 10, "too few cases reach deep code");
    });
}
