//! Kernels with loops of every kind. They compute small whole numbers, which any order of a sum and
//! any storage keep exact.

use std::ops::Range;

use fastrand::Rng;

use super::{TURNS, Turns, module, pick};

/// Loops over iterators, as the head of a `for`, its item to write, and two items to read.
const ITERATORS: [[&str; 4]; 8] = [
    ["(out, &v) in y.iter_mut().zip(x)", "*out", "v", "*out"],
    ["((out, &v), &u) in y.iter_mut().zip(x).zip(w)", "*out", "v", "u"],
    ["(out, &v) in y.iter_mut().rev().zip(&x[k..])", "*out", "v", "*out"],
    ["(out, v) in y[k..].iter_mut().zip(x.windows(2))", "*out", "v[0]", "v[1]"],
    ["(out, v) in y.chunks_exact_mut(2).zip(w)", "out[0]", "out[1]", "*v"],
    ["(out, v) in y.iter_mut().zip(x.chunks_exact(3))", "*out", "v[2]", "v[0]"],
    ["(out, &v) in y.iter_mut().skip(1).step_by(2).zip(w)", "*out", "v", "*out"],
    ["(i, out) in y.iter_mut().enumerate()", "*out", "x[i]", "(i % 3) as f32"],
];

/// Whole statements, in which `$` stands for a variable.
const STATEMENTS: [&str; 14] = [
    "y.fill($);",
    "y[..k].fill($);",
    "y.copy_from_slice(x);",
    "y[k..].copy_from_slice(&w[..n - k]);",
    "if n > 0 { y[k] = small($ + y[n - 1]); }",
    "if let Some(v) = y.get(k) { $ = *v; }",
    "if $ > 2.0 { return $; }",
    "$ = small(y.iter().sum::<f32>());",
    "$ = y.iter().copied().fold($, f32::min);",
    "$ = small(x.iter().zip(w).map(|(v, u)| v * u).sum::<f32>());",
    "$ = (y.iter().filter(|v| **v > $).count() % 5) as f32;",
    "$ = y.iter().position(|v| *v == $).map_or(-1.0, |at| (at % 5) as f32);",
    "if y.iter().any(|v| *v == $) { $ = 1.0; }",
    "{ let (low, high) = y.split_at_mut(n / 2); for (l, h) in low.iter_mut().zip(high) { (*l, *h) = (*h, small(*l + $)); } }",
];

pub fn kernels(seeds: Range<u64>) -> String {
    module(seeds, |random, name| {
        let body = String::from_iter((0..random.usize(2..5)).map(|_| statement(random, 2) + "\n"));
        format!(
            "#[kernel]\nfn {name}(y: &mut [f32], x: &[f32], w: &[f32], k: u32, mut a: f32) -> f32 {{
            let (n, k, mut b) = (x.len(), k as usize, 1.0_f32);\n{body}a + 16.0 * b\n}}"
        )
    })
}

fn statement(random: &mut Rng, depth: usize) -> String {
    let variable = pick(random, &["a", "b"]);
    match random.u32(..if depth == 0 { 9 } else { 12 }) {
        0..6 => each(random, variable),
        6..9 => pick(random, &STATEMENTS).replace('$', variable),
        9 => format!("if {variable} > 0.0 {{ {} }}", statement(random, depth - 1)),
        10 => {
            let [first, second] = [(); 2].map(|()| statement(random, depth - 1));
            format!("if k % 2 == 0 {{ {first} }} else {{ {second} }}")
        }
        // Rows that share a workgroup then leave the loop at different times.
        _ => format!("for _ in 0..k % 3 {{ {} }}", statement(random, 0)),
    }
}

/// A loop, which may carry the variable `t` from turn to turn.
fn each(random: &mut Rng, variable: &str) -> String {
    let (head, place, reads) = if random.u32(..3) == 0 {
        let [head, place, first, second] = pick(random, &ITERATORS);
        (head.to_owned(), vec![place.to_owned()], vec![first.to_owned(), second.to_owned()])
    } else {
        let turns = &TURNS[random.usize(..TURNS.len())];
        let adapter = pick(random, &["", "", "", "", ".rev()", ".step_by(2)"]);
        let places = items(random, turns, &["y", "y"]);
        let mut reads = items(random, turns, &["x", "x", "w", "y"]);
        reads.push(places[0].clone());
        (format!("i in ({}){adapter}", turns.range), places, reads)
    };
    let body = String::from_iter((0..random.usize(1..3)).map(|_| turn(random, &place, &reads)));
    format!("{{ let mut t = {variable}; for {head} {{ {body}}} {variable} = small(t); }}")
}

fn items(random: &mut Rng, turns: &Turns, slices: &[&str]) -> Vec<String> {
    slices.iter().map(|slice| format!("{slice}[{}]", turns.index(random))).collect()
}

fn turn(random: &mut Rng, places: &[String], reads: &[String]) -> String {
    let [first, second] = [(); 2].map(|()| match random.u32(..12) {
        0 => "a",
        1 => "b",
        _ => &reads[random.usize(..reads.len())],
    });
    let value = format!("small({first} {} {second})", pick(random, &["+", "-", "*"]));
    let place = &places[random.usize(..places.len())];
    let statement = match random.u32(..16) {
        0..8 => format!("{place} = {value};"),
        8..11 => format!("t += {value};"),
        11 => format!("t = t.max({value});"),
        12 => format!("t = small(t + {value}); {place} = t;"),
        13 => format!("if {first} > {second} {{ continue; }}"),
        14 => {
            format!("if {first} * {second} > 12.0 {{ {}; }}", pick(random, &["break", "return t"]))
        }
        _ => format!("{place} = {value}; t -= {place};"),
    };
    match random.u32(..5) {
        0 => format!("if {second} < 1.0 {{ {statement} }} "),
        _ => statement + " ",
    }
}
