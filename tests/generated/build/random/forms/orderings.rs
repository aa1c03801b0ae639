//! `Ordering`, and `Range::contains`.

use super::Form;

pub const FORMS: &[Form] = &[
    ("Ordering", "`ref AnyInt`.cmp(&`AnyInt`)"),
    ("Ordering", "`ref bool`.cmp(&`bool`)"),
    ("Ordering", "`ref f32`.partial_cmp(&`f32`).unwrap_or(`Ordering`)"),
    ("Ordering", "`Ordering`.reverse()"),
    ("Ordering", "`Ordering`.then(`Ordering`)"),
    ("Ordering", "`Ordering`.then_with(`fn() -> Ordering`)"),
    ("Int", "`Ordering` as Int"),
    ("bool", "`Ordering`.`is_eq|is_ne|is_lt|is_le|is_gt|is_ge`()"),
    ("bool", "`ref f32`.partial_cmp(&`f32`) == Some(`Ordering`)"),
    ("bool", "(`AnyInt` `..|..=` `AnyInt`).contains(&`AnyInt`)"),
    ("bool", "(`f32` `..|..=` `f32`).contains(&`f32`)"),
    ("bool", "(`AnyInt`..).contains(&`AnyInt`)"),
    ("bool", "(`..|..=` `AnyInt`).contains(&`AnyInt`)"),
];
