//! The consumers of iterator chains.
//!
//! An integer `sum` or `product` that may overflow has a closure before it. Without one, rustc can
//! reuse an instance from a dependency, which was built with overflow checks.

use super::Form;

pub const FORMS: &[Form] = &[
    ("T", "`iter Any`.fold(`T`, `fn(T, Any) -> T`)"),
    ("T", "`iter T`.fold(`T`, `fn(T, T) -> T`)"),
    ("T", "`iter T`.reduce(`fn(T, T) -> T`).unwrap_or(`known T`)"),
    ("T", "`pure iter T`.last().unwrap_or(`known T`)"),
    ("T", "`iter T`.`max_by_key|min_by_key`(`fn(&T) -> AnyInt`).unwrap_or(`known T`)"),
    ("T", "{ let mut own = `stored iter T`; own.next(); own.next().unwrap_or(`known T`) }"),
    ("Int", "`iter Int`.map(|it| it ^ 1).sum::<Int>()"),
    ("Int", "{ let own: Int = `iter Int`.map(|it| it | 1).product(); own }"),
    ("Int", "`iter Int`.`max|min`().unwrap_or(`known Int`)"),
    ("Int", "`pure iter Any`.count() as Int"),
    ("Int", "`sized iter Any`.len() as Int"),
    ("Int", "`iter Any`.position(`fn(Any) -> bool`).map_or(99, |at| at as Int)"),
    ("Int", "`reversible sized iter Any`.rposition(`fn(Any) -> bool`).map_or(99, |at| at as Int)"),
    (
        "Int",
        "iter::zip(`pure iter Int`, 1..).fold(`Int`, |all, (it, at): (Int, Int)| all + it * at)",
    ),
    (
        "Int",
        "{ let mut own = `stored iter Int`;
        let first = own.by_ref().take(`usize` % 3).fold(`Int`, |all, it| all * 3 + it);
        own.fold(first, |all, it| all * 5 + it) }",
    ),
    (
        "Int",
        "{ let (mut all, mut own) = (`Int`, `stored iter Int`);
        while let Some(it) = own.next() { all = all * 3 + it; if it % 2 == 0 { own.next(); } } all }",
    ),
    (
        "Int",
        "{ let mut own = `stored iter Int`; let found = own.any(|it| it % 3 == 1);
        own.fold(found as Int, |all, it| all * 3 + it) }",
    ),
    // Every partial sum is exact, so their order cannot matter.
    ("f32", "`iter i32`.map(|it| (it % 64) as f32 * 0.25).sum::<f32>()"),
    ("f32", "`iter f32`.fold(`f32`, f32::`max|min`)"),
    ("bool", "`iter Any`.`any|all`(`fn(Any) -> bool`)"),
    ("Option<T>", "`iter T`.next()"),
    ("Option<T>", "`pure iter T`.nth(`usize` % 4)"),
    ("Option<T>", "`iter T`.find(`fn(&T) -> bool`)"),
    ("Option<T>", "`iter Any`.find_map(`fn(Any) -> Option<T>`)"),
    ("Option<T>", "`reversible iter T`.next_back()"),
    ("Option<T>", "`reversible iter T`.rfind(`fn(&T) -> bool`)"),
    ("Option<Int>", "`iter Int`.`max_by|min_by`(|a, b| (a % 3).cmp(&(b % 3)))"),
    ("()", "`iter Any`.for_each(`fn(Any) -> ()`)"),
];
