//! The methods of arrays and slices, and `mem`'s functions.

use super::Form;

pub const FORMS: &[Form] = &[
    ("[T; 3]", "`[Any; 3]`.map(`fn(Any) -> T`)"),
    ("[T; 3]", "array::from_fn::<T, 3, _>(`fn(usize) -> T`)"),
    ("[T; 3]", "{ let own: [T; 3] = std::array::from_fn(`fn(usize) -> T`); own }"),
    ("T", "`[Any; 3]`.map(`fn(Any) -> T`)[`pure usize` % 3]"),
    ("T", "`ref [T; 3]`[1..][`pure usize` % 2]"),
    ("T", "`ref [T; 3]`.split_at(`usize` % 3).1[0]"),
    ("T", "{ let own = `[T; 3]`; let part = &own[`pure usize` % 3..]; part[part.len() / 2] }"),
    ("Option<T>", "`ref [T; 3]`.get(`usize` `% 4|^ 1`).copied()"),
    ("Option<T>", "`ref [T; 3]`[`pure usize` % 4..].`first|last`().copied()"),
    ("Option<Int>", "`[Int; 3]`.iter().`max|min`().copied()"),
    ("Int", "`[Int; 3]`.iter().filter(|it| *it % 3 != 0).fold(`Int`, |all, it| all * 5 + it)"),
    ("Int", "`ref [Any; 3]`[`pure usize` % 2..`pure usize` % 3 + 1].len() as Int"),
    ("Int", "{ let mut own = [`Int`, `Int`, 3, `Int`, `Int`]; own.sort(); own[1] * 3 + own[3] }"),
    ("bool", "`ref [Any; 3]`.contains(&`Any`)"),
    ("bool", "`ref [Any; 3]`[`pure usize` % 4..].is_empty()"),
    ("()", "`mut [Any; 3]`.swap(`usize` % 3, `usize` % 3)"),
    ("()", "`mut [Any; 3]`[`pure usize` % 4..].fill(`known Any`)"),
    ("()", "`mut [Any; 3]`.fill_with(`fn() -> Any`)"),
    ("()", "`mut [Any; 3]``[..]|[1..]|[..2]|.as_mut_slice()`.reverse()"),
    ("()", "`mut [Any; 3]`.`rotate_left|rotate_right`(`usize` % 4)"),
    ("()", "`mut [Any; 3]`[1..].`copy_from_slice|clone_from_slice`(&`[Any; 3]`[..2])"),
    ("()", "`mut [AnyInt; 3]`.`sort|sort_unstable`()"),
    ("()", "`mut [AnyInt; 3]`.`sort_by|sort_unstable_by`(|a, b| b.cmp(a))"),
    ("()", "`mut [Any; 3]`.sort_by_key(`pure fn(&Any) -> bool`)"),
    ("()", "`mut [Any; 3]`.iter_mut().zip(`pure iter Any`).for_each(|(it, new)| *it = new)"),
    ("()", "for it in `mut [Any; 3]`.iter_mut().rev().skip(`usize` % 3) { *it = `pure Any` }"),
    ("()", "for part in `mut [Any; 3]`.`chunks_mut|chunks_exact_mut`(2) { part.reverse() }"),
    (
        "()",
        "let (low, high) = `mut [Any; 3]`.split_at_mut(`usize` % 2 + 1);
        mem::swap(&mut low[0], &mut high[0])",
    ),
    ("T", "mem::replace(&mut `place T`, `known T`)"),
    ("Int", "std::mem::take(&mut `place Int`)"),
    ("Record", "{ let mut own: Record = `known Record`; mem::take(&mut own) + own }"),
    ("()", "mem::swap(&mut `mut Any`, &mut `place Any`)"),
    ("()", "core::mem::swap(&mut `place f32`, &mut `place f32`)"),
];
