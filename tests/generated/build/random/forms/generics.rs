//! Const generics, consts as lengths, and tables.

use super::Form;

pub const FORMS: &[Form] = &[
    ("Int", "weighted([`known i32`, `known i32`]) as Int"),
    ("Int", "weighted::<3>(`known [i32; 3]`) as Int"),
    ("Int", "weighted([`i32`; `1|7|WIDTH|LANES`]) as Int"),
    ("Int", "weighted::<`2|LANES|{ WIDTH + 2 }`>(array::from_fn(`fn(usize) -> i32`)) as Int"),
    ("f32", "series::<`2|6|WIDTH`>(`known f32`)[1]"),
    ("f32", "{ let own: [f32; LANES] = series(`known f32`); own[`usize` % LANES] }"),
    ("f32", "shift_in(&mut `mut [f32; 3]`, `known f32`)"),
    ("f32", "filtered::<`1|3|WIDTH`, `true|false|{ LIMIT > 3 }`>(`known f32`, `known f32`)"),
    ("[f32; 3]", "series::<3>(`known f32`)"),
    ("T", "{ let mut own = [`T`; LANES]; own[`pure usize` % LANES] = `known T`; own[LANES - 2] }"),
    (
        "T",
        "{ const LEN: usize = 2; let own: [T; LEN] = [`known T`, `known T`]; own[`usize` % LEN] }",
    ),
    (
        "Int",
        "{ let own = [`Int`; WIDTH * 2];
        own.iter().fold(own.len() as Int, |all, it| all * 3 + it) }",
    ),
    ("Int", "SQUARES[`usize` % SQUARES.len()] as Int"),
    ("Int", "ODDS[`usize` % 4] as Int"),
    ("Int", "GRID[`usize` % 2][`usize` % 3] as Int"),
    ("Int", "SQUARES[..`usize` % 7].iter().sum::<i16>() as Int"),
    ("Int", "{ let own = `i16`; SQUARES.partition_point(|it| *it < own) as Int }"),
    ("Int", "{ static OWN: [Int; 3] = [9, Int::MAX, 4]; OWN[`usize` % 3] }"),
    ("f32", "WEIGHTS[`usize` % 5]"),
    ("bool", "SQUARES.contains(&`i16`)"),
    ("Option<f32>", "WEIGHTS.get(`usize` % 7).copied()"),
];
