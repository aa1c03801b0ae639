//! The integers' ordinary methods. Where Rust's would panic, these wrap or give 0.

use super::*;

const LOGARITHM: OpTypes = types(&[T, T], &[Is(U32)]);

pub const ROWS: &[Op] = &[
    method("min", &[U32, I32, U64, I64, U8, I8, U16, I16], BINARY).gpus("min($a, $b)"),
    method("max", &[U32, I32, U64, I64, U8, I8, U16, I16], BINARY).gpus("max($a, $b)"),
    method("min", &[Usize, Bool], BINARY).define("if b < a { b } else { a }"),
    method("max", &[Usize, Bool], BINARY).define("if b > a { b } else { a }"),
    method("clamp", INTEGERS, TERNARY).define_all("a.max(b).min(c)"),
    method("abs", SIGNED, UNARY).define_all("if a < 0 { -a } else { a }"),
    method("unsigned_abs", SIGNED, types(&[T], &[Unsigned])).define("a.abs() as $U"),
    method("abs_diff", INTEGERS, types(&[T, T], &[Unsigned])).define("(a.max(b) - a.min(b)) as $U"),
    method("signum", SIGNED, UNARY).define("a.clamp(-1, 1)"),
    method("is_negative", SIGNED, TEST).define("a < 0"),
    method("is_positive", SIGNED, TEST).define("a > 0"),
    method("cast_signed", &[U32, U64, U8, U16], types(&[T], &[Signed])).define("a as $S"),
    method("cast_unsigned", SIGNED, types(&[T], &[Unsigned])).define("a as $U"),
    method("midpoint", INTEGERS, BINARY).define(
        "let floor = (a & b) + ((a ^ b) >> 1);
        if floor < 0 { floor + ((a ^ b) & 1) } else { floor }",
    ),
    method("div_euclid", INTEGERS, BINARY)
        .define_all("if a % b >= 0 { a / b } else if b > 0 { a / b - 1 } else { a / b + 1 }"),
    method("rem_euclid", INTEGERS, BINARY).define_all(
        "let rest = a % b; if rest >= 0 { rest } else if b > 0 { rest + b } else { rest - b }",
    ),
    method("div_ceil", UNSIGNED, BINARY).define_all("a / b + (a % b != 0) as $T"),
    method("next_multiple_of", UNSIGNED, BINARY)
        .define_all("if a % b == 0 { a } else { a + (b - a % b) }"),
    method("is_multiple_of", UNSIGNED, COMPARISON)
        .define("if b == 0 { a == 0 } else { a % b == 0 }"),
    method("is_power_of_two", UNSIGNED, TEST).define("a.count_ones() == 1"),
    method("next_power_of_two", UNSIGNED, UNARY)
        .define_all("if a <= 1 { 1 } else { ($MAX >> (a - 1).leading_zeros()) + 1 }"),
    method("pow", INTEGERS, BY_COUNT).define_all("a.wrapping_pow(b)"),
    method("isqrt", INTEGERS, UNARY).define_all(
        "let mut root: $U = 0;
        for bit in (0..$BITS / 2).rev() {
            let trial = root | 1 << bit;
            if trial * trial <= a.max(0) as $U { root = trial; }
        }
        root as $T",
    ),
    method("ilog2", INTEGERS, COUNT).define_all("$BITS - 1 - a.max(1).leading_zeros()"),
    method("ilog10", INTEGERS, COUNT).define_all("a.ilog(10)"),
    method("ilog", INTEGERS, LOGARITHM).define_all(
        "let (mut digits, mut rest) = (0, a);
        while b > 1 && rest >= b {
            rest /= b;
            digits += 1;
        }
        digits",
    ),
];
