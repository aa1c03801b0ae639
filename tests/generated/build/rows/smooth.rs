//! Kernels whose loops are all parallel, so that they have derivatives.

use std::ops::Range;

use fastrand::Rng;

use super::{TURNS, Turns, WHOLE_ROW, module, pick};

/// Whole statements, in which `$` stands for a variable.
const STATEMENTS: [&str; 7] = [
    "$ += x[k] * w[0];",
    "$ *= x.iter().copied().fold(F::NEG_INFINITY, F::max);",
    "$ += x.iter().zip(w).map(|(&v, &u)| (v * u + $).sin()).sum::<F>() / count;",
    "$ = x.iter().map(|&v| F::ONE + v * $.cos() / count).product::<F>();",
    "$ -= w[k..].windows(2).map(|v| v[0] * v[1]).sum::<F>() / count;",
    "{ let mut t = $; for c in x.chunks_exact(3) { for &v in c { t += (v * a).sin() / count; } } $ = t; }",
    "if k % 3 == 1 { return $ * a; }",
];

pub fn kernels(seeds: Range<u64>) -> String {
    module(seeds, |random, name| {
        let mut body = statement(random, false);
        if random.bool() {
            // What the kernel has written to all of `y`, it may read back.
            let value = value(random, &WHOLE_ROW, false);
            body += &format!("\nfor i in 0..n {{ y[i] = {value}; }}\n");
            body.extend((0..random.usize(1..3)).map(|_| statement(random, true) + "\n"));
        } else {
            let turns = &TURNS[random.usize(..TURNS.len())];
            let (index, value) = (pick(random, turns.distinct), value(random, turns, false));
            body += &format!("\nfor i in {} {{ y[{index}] = {value}; }}\n", turns.range);
            body += &statement(random, false);
        }
        format!(
            "#[kernel(grad)]\nfn {name}<F: Float>(y: &mut [F], x: &[F], w: &[F], k: u32, mut a: F) -> F {{
            let (n, k, mut b) = (x.len(), k as usize, a.cos());
            let count = F::from_usize(n);\n{body}\na * b\n}}"
        )
    })
}

fn statement(random: &mut Rng, uses_y: bool) -> String {
    let variable = pick(random, &["a", "b"]);
    let turns = if uses_y { &WHOLE_ROW } else { &TURNS[random.usize(..TURNS.len())] };
    let [first, second] = [(); 2].map(|()| value(random, turns, uses_y));
    let store = if uses_y && random.bool() { format!("y[i] = {second};") } else { String::new() };
    let (update, scale) = match random.u32(..7) {
        0..2 => return pick(random, &STATEMENTS).replace('$', variable),
        2 => (format!("t = t.min({first} + x[i]);"), "F::ONE"),
        3 => (format!("if w[i] > F::ZERO {{ t -= {first}; }}"), "count"),
        _ => (format!("t += {first};"), "count"),
    };
    let each = format!(
        "let mut t = a; for i in {} {{ {update} {store} }} {variable} += t / {scale};",
        turns.range
    );
    format!("{} {{ {each} }}", pick(random, &["", "", "if k % 2 == 0", "if b > a"]))
}

fn value(random: &mut Rng, turns: &Turns, uses_y: bool) -> String {
    let [first, second, third] = [(); 3].map(|()| match random.u32(..8) {
        0..2 if uses_y => "y[i]".to_owned(),
        0..4 => format!("x[{}]", turns.index(random)),
        4..6 => format!("w[{}]", turns.index(random)),
        6 => "a".to_owned(),
        _ => "b".to_owned(),
    });
    match random.u32(..4) {
        0 => format!("{first} * {second}"),
        1 => format!("({first} + {second}).sin() * {third}"),
        2 => format!("({first} * {second}).tanh() - {third}"),
        _ => format!("{first} / (F::ONE + {second} * {second})"),
    }
}
