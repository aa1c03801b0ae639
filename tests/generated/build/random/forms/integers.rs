//! The integers' methods, conversions and bytes. `expr` has their operators and casts.

use super::Form;

pub const FORMS: &[Form] = &[
    ("Int", "`Int`.`saturating_sub|wrapping_add|wrapping_mul`(`known Int`)"),
    ("Int", "`Int`.`wrapping_neg|reverse_bits|swap_bytes`()"),
    ("Int", "`Int`.`rotate_left|rotate_right|wrapping_shr|unbounded_shl`(`u32`)"),
    ("Int", "`Int`.`wrapping_pow|saturating_pow`(`u32` % 9)"),
    ("Int", "`Int`.`wrapping_div|wrapping_rem_euclid`(`Int` | 1)"),
    ("Int", "`AnyInt`.`count_ones|leading_zeros|trailing_zeros`() as Int"),
    ("Int", "`AnyInt`.abs_diff(`known AnyInt`) as Int"),
    (
        "Int",
        "{ let (own, wraps) = `Int`.`overflowing_add|overflowing_mul`(`known Int`);
        own ^ wraps as Int }",
    ),
    ("Int", "std::cmp::`max|min`(`Int`, `known Int`)"),
    ("Signed", "`Signed`.`signum|wrapping_abs|saturating_neg`()"),
    ("Signed", "Signed::from(`i8`)"),
    ("Unsigned", "{ let own: Unsigned = `u8`.into(); own }"),
    ("f32", "f32::from(`i16`)"),
    ("f32", "f32::from(`u8`)"),
    ("Int", "Int::`from_le_bytes|from_be_bytes|from_ne_bytes`(`Int`.`to_le_bytes|to_be_bytes`())"),
    ("Int", "`AnyInt`.to_be_bytes().into_iter().fold(`Int`, |all, it| all * 7 + it as Int)"),
    ("Int", "i16::`from_le_bytes|from_be_bytes`([`known u8`, `known u8`]) as Int"),
    ("Int", "{ let [low, .., high] = `u32`.to_le_bytes(); (low - high) as Int }"),
    ("Int", "`u8`.`to_ascii_lowercase|to_ascii_uppercase`() as Int"),
    ("bool", "`u8`.`is_ascii|is_ascii_alphanumeric|is_ascii_hexdigit|is_ascii_whitespace`()"),
    ("Option<Int>", "`Int`.`checked_add|checked_sub|checked_mul`(`known Int`)"),
    (
        "Option<Int>",
        "`Int`.`checked_div|checked_rem|checked_div_euclid|checked_rem_euclid`(`known Int`)",
    ),
    ("Option<Int>", "`Int`.`checked_pow|checked_shl|checked_shr`(`u32` % 40)"),
    ("Option<Int>", "`Int`.checked_neg()"),
    ("Option<Signed>", "`Signed`.`checked_abs|checked_isqrt`()"),
    ("Option<Unsigned>", "`Unsigned`.checked_next_power_of_two()"),
    ("Option<Unsigned>", "`Unsigned`.checked_next_multiple_of(`known Unsigned`)"),
    ("Option<i32>", "`i32`.`checked_add_unsigned|checked_sub_unsigned`(`known u32`)"),
    ("Option<u32>", "`u32`.`checked_add_signed|checked_sub_signed`(`known i32`)"),
    ("Option<u32>", "`AnyInt`.`checked_ilog2|checked_ilog10`()"),
    ("Option<u32>", "`AnyInt`.checked_ilog(`known AnyInt`)"),
];
