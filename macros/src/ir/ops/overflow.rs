//! The integers' wrapping, overflowing, saturating and carrying methods. Operators wrap already.

use super::*;

const WITH_SIGNED: OpTypes = types(&[T, Signed], &[T]);
const WITH_UNSIGNED: OpTypes = types(&[T, Unsigned], &[T]);
/// The unsigned types with a signed counterpart. Kernels have no `isize`.
const PAIRED: &[Prim] = &[U32, U64, U8, U16];

const fn flagged(name: &'static str, on: &'static [Prim], operands: &'static [Slot]) -> Op {
    method(name, on, types(operands, &[T, Is(Bool)]))
}

pub const ROWS: &[Op] = &[
    method("wrapping_add", INTEGERS, BINARY).define("a + b"),
    method("wrapping_sub", INTEGERS, BINARY).define("a - b"),
    method("wrapping_mul", INTEGERS, BINARY).define("a * b"),
    method("wrapping_div", INTEGERS, BINARY).define_all("a / b"),
    method("wrapping_rem", INTEGERS, BINARY).define_all("a % b"),
    method("wrapping_div_euclid", INTEGERS, BINARY).define_all("a.div_euclid(b)"),
    method("wrapping_rem_euclid", INTEGERS, BINARY).define_all("a.rem_euclid(b)"),
    method("wrapping_neg", INTEGERS, UNARY).define("0 - a"),
    method("wrapping_abs", SIGNED, UNARY).define("a.abs()"),
    method("wrapping_shl", INTEGERS, BY_COUNT).define("a << b"),
    method("wrapping_shr", INTEGERS, BY_COUNT).define("a >> b"),
    method("wrapping_add_signed", PAIRED, WITH_SIGNED).define("a + b as $T"),
    method("wrapping_sub_signed", PAIRED, WITH_SIGNED).define("a - b as $T"),
    method("wrapping_add_unsigned", SIGNED, WITH_UNSIGNED).define("a + b as $T"),
    method("wrapping_sub_unsigned", SIGNED, WITH_UNSIGNED).define("a - b as $T"),
    method("wrapping_pow", INTEGERS, BY_COUNT).define(
        "let (mut power, mut square, mut rest) = (1, a, b);
        while rest != 0 {
            if rest & 1 == 1 { power *= square; }
            (square, rest) = (square * square, rest >> 1);
        }
        power",
    ),
    flagged("overflowing_add", INTEGERS, &[T, T]).define("(a + b, (a + b < a) != (b < 0))"),
    flagged("overflowing_sub", INTEGERS, &[T, T]).define("(a - b, (a - b > a) != (b < 0))"),
    flagged("overflowing_mul", INTEGERS, &[T, T])
        .define("(a * b, a != 0 && (a * b / a != b || b.overflowing_div(a).1))"),
    flagged("overflowing_div", INTEGERS, &[T, T])
        .define_all("(a / b, a < 0 && a == $MIN && b == !0)"),
    flagged("overflowing_rem", INTEGERS, &[T, T]).define_all("(a % b, a.overflowing_div(b).1)"),
    flagged("overflowing_div_euclid", INTEGERS, &[T, T])
        .define_all("(a.div_euclid(b), a.overflowing_div(b).1)"),
    flagged("overflowing_rem_euclid", INTEGERS, &[T, T])
        .define_all("(a.rem_euclid(b), a.overflowing_div(b).1)"),
    flagged("overflowing_neg", INTEGERS, &[T]).define("$T::overflowing_sub(0, a)"),
    flagged("overflowing_abs", SIGNED, &[T]).define("(a.abs(), a == $MIN)"),
    flagged("overflowing_shl", INTEGERS, &[T, Is(U32)]).define("(a << b, b >= $BITS)"),
    flagged("overflowing_shr", INTEGERS, &[T, Is(U32)]).define("(a >> b, b >= $BITS)"),
    flagged("overflowing_add_signed", PAIRED, &[T, Signed])
        .define("(a + b as $T, (a + (b as $T) < a) != (b < 0))"),
    flagged("overflowing_sub_signed", PAIRED, &[T, Signed])
        .define("(a - b as $T, (a - (b as $T) > a) != (b < 0))"),
    flagged("overflowing_add_unsigned", SIGNED, &[T, Unsigned])
        .define("(a + b as $T, a + (b as $T) < a)"),
    flagged("overflowing_sub_unsigned", SIGNED, &[T, Unsigned])
        .define("(a - b as $T, a - (b as $T) > a)"),
    flagged("overflowing_pow", INTEGERS, &[T, Is(U32)]).define(
        "let (mut power, mut overflows): ($T, bool) = (1, false);
        for _ in 0..b.min($BITS) {
            let step = power.overflowing_mul(a);
            (power, overflows) = (step.0, overflows | step.1);
        }
        (a.wrapping_pow(b), overflows)",
    ),
    // Saturates: `a` unless `b` says that it overflowed, and then `MIN` if `c`, or else `MAX`.
    internal("or_limit", INTEGERS, types(&[T, Is(Bool), Is(Bool)], &[T]))
        .define("if !b { a } else if c { $MIN } else { $MAX }"),
    method("saturating_add", INTEGERS, BINARY)
        .define("(a + b).or_limit(a.overflowing_add(b).1, b < 0)"),
    method("saturating_sub", INTEGERS, BINARY)
        .define("(a - b).or_limit(a.overflowing_sub(b).1, b > 0)"),
    method("saturating_mul", INTEGERS, BINARY)
        .define("(a * b).or_limit(a.overflowing_mul(b).1, a ^ b < 0)"),
    method("saturating_div", INTEGERS, BINARY)
        .define_all("(a / b).or_limit(a.overflowing_div(b).1, false)"),
    method("saturating_neg", SIGNED, UNARY).define("(-a).or_limit(a == $MIN, false)"),
    method("saturating_abs", SIGNED, UNARY).define("a.abs().or_limit(a == $MIN, false)"),
    method("saturating_pow", INTEGERS, BY_COUNT)
        .define("let power = a.overflowing_pow(b); power.0.or_limit(power.1, a < 0 && b & 1 == 1)"),
    method("saturating_add_signed", PAIRED, WITH_SIGNED)
        .define("(a + b as $T).or_limit(a.overflowing_add_signed(b).1, b < 0)"),
    method("saturating_sub_signed", PAIRED, WITH_SIGNED)
        .define("(a - b as $T).or_limit(a.overflowing_sub_signed(b).1, b > 0)"),
    method("saturating_add_unsigned", SIGNED, WITH_UNSIGNED)
        .define("(a + b as $T).or_limit(a.overflowing_add_unsigned(b).1, false)"),
    method("saturating_sub_unsigned", SIGNED, WITH_UNSIGNED)
        .define("(a - b as $T).or_limit(a.overflowing_sub_unsigned(b).1, true)"),
    flagged("carrying_add", UNSIGNED, &[T, T, Is(Bool)])
        .define("let sum = a + b + c as $T; (sum, if c { sum <= a } else { sum < a })"),
    flagged("borrowing_sub", UNSIGNED, &[T, T, Is(Bool)])
        .define("(a - b - c as $T, if c { a <= b } else { a < b })"),
    method("carrying_mul", UNSIGNED, types(&[T, T, T], &[T, T]))
        .define("let low = a * b + c; (low, a.mul_high(b) + (low < c) as $T)"),
    Op { on: &[U8, U16], ..MUL_HIGH }.define("(a as u32 * b as u32 >> $BITS) as $T"),
    MUL_HIGH.cuda("__umulhi($a, $b)"),
    Op { on: &[U64, Usize], ..MUL_HIGH }.cuda("__umul64hi($a, $b)"),
];

/// The upper half of the double-width product.
const MUL_HIGH: Op = internal("mul_high", &[U32], BINARY).define(
    "let (half, mask) = ($BITS / 2, $MAX >> $BITS / 2);
        let inner = (a >> half) * (b & mask) + ((a & mask) * (b & mask) >> half);
        let outer = (a & mask) * (b >> half) + (inner & mask);
        (a >> half) * (b >> half) + (inner >> half) + (outer >> half)",
);
