//! `matches!`, and the macros and methods that can panic, in places where they never do.

use super::Form;

pub const FORMS: &[Form] = &[
    ("T", "`Option<T>`.or(Some(`known T`)).unwrap()"),
    ("T", "Some(`T`).expect(\"it is there\")"),
    ("T", "match `usize` % 2 { 0 => `T`, 1 => `known T`, _ => `unreachable|panic|todo`!() }"),
    ("T", "{ let Some(own) = Some(`T`) else { unreachable!(\"it is {}\", 1) }; own }"),
    ("Int", "{ let own = `Int`; `assert|debug_assert`!(own | 1 != 0, \"{own} is odd\"); own }"),
    ("Int", "{ let own = `Int`; `assert_eq|debug_assert_eq`!(own ^ own, 0); own }"),
    ("Int", "(`Int` & 63).checked_add(`Int` & 63).unwrap()"),
    ("bool", "matches!(`i32`, ..0 | 7 | LIMIT)"),
    ("bool", "matches!(`Shape`, Shape::Circle(_) | Shape::Tagged(_, None))"),
    ("bool", "matches!(`Option<AnyInt>`, Some(it) if it > `pure AnyInt`)"),
    ("()", "`assert|debug_assert`!(`bool` | true)"),
    ("()", "assert_ne!(`AnyInt` | 1, 0, \"it is odd\")"),
];
