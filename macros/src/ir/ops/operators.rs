//! Operators, under the names of their `std::ops` and `std::cmp` methods.
//!
//! Integer arithmetic wraps, and in C++ is unsigned, since signed overflow is undefined there.
//! Division by zero follows WGSL: `x / 0` is `x`, and `x % 0` is 0.

use super::*;

const ADD: Op =
    internal("add", UNSIGNED, BINARY).gpus("($a + $b)").rust("$T::wrapping_add($a, $b)");
const SUB: Op =
    internal("sub", UNSIGNED, BINARY).gpus("($a - $b)").rust("$T::wrapping_sub($a, $b)");
const MUL: Op =
    internal("mul", UNSIGNED, BINARY).gpus("($a * $b)").rust("$T::wrapping_mul($a, $b)");
const DIV: Op = internal("div", UNSIGNED, BINARY)
    .wgsl("return $a / $b;")
    .cuda("return $b == 0 ? $a : $a / $b;")
    .rust("(match ($a, $b) { (__a, __b) => $T::checked_div(__a, __b).unwrap_or(__a) })");
const REM: Op = internal("rem", INTEGERS, BINARY)
    // Vulkan leaves its own remainder undefined for negative operands.
    .define("if b == 0 { 0 } else { a - a / b * b }")
    .rust("$T::checked_rem($a, $b).unwrap_or(0)");
const SHL: Op = internal("shl", INTEGERS, BY_COUNT)
    .wgsl("return $a << ($b & 31u);")
    .cuda("return ($U)$a << ($b & ($BITS - 1));")
    .rust("$T::wrapping_shl($a, $b)");
const SHR: Op = internal("shr", INTEGERS, BY_COUNT)
    .wgsl("return $a >> ($b & 31u);")
    .cuda("return $a >> ($b & ($BITS - 1));")
    .rust("$T::wrapping_shr($a, $b)");
const NOT: Op = internal("not", INTEGERS, UNARY).gpus("(~$a)").rust("(!$a)");

const fn on(types: &'static [Prim], op: Op) -> Op {
    Op { on: types, ..op }
}

/// The narrow integers' form of a row, which computes in 32 bits and casts back.
const fn narrow(op: Op, definition: &'static str) -> Op {
    Op { on: NARROW, wgsl: None, cuda: None, ..op }.define(definition)
}

/// A comparison. A WGSL driver may assume that there are no NaNs, so their bits are tested too.
/// The tests are joined by `&`, since NVIDIA's compiler spends three more instructions on `&&`.
macro_rules! comparison {
    ($name:literal, $sign:literal, usize: $usize:literal, bool: $bool:literal) => {{
        const PLAIN: Op =
            internal($name, INTEGERS, COMPARISON).everywhere(concat!("($a ", $sign, " $b)"));
        [
            on(&[Usize], PLAIN).wgsl($usize),
            PLAIN,
            on(FLOATS, PLAIN).wgsl(concat!("return ($a ", $sign, " $b) & kw_ordered_$T($a, $b);")),
            internal($name, &[Bool], COMPARISON).define($bool),
        ]
    }};
}

pub const COMPARISONS: &[[Op; 4]] = &[
    comparison!("eq", "==", usize: "all($a == $b)", bool: "!(a ^ b)"),
    comparison!("lt", "<", usize: "return select($a.y < $b.y, $a.x < $b.x, $a.y == $b.y);", bool: "!a & b"),
    comparison!("le", "<=", usize: "(!kw_lt_$T($b, $a))", bool: "!a | b"),
    comparison!("gt", ">", usize: "kw_lt_$T($b, $a)", bool: "a & !b"),
    comparison!("ge", ">=", usize: "(!kw_lt_$T($a, $b))", bool: "a | !b"),
];

pub const ROWS: &[Op] = &[
    internal("ordered", &[F32], COMPARISON).wgsl("!(kw_is_nan_$T($a) | kw_is_nan_$T($b))"),
    internal("ne", &[U32, I32, U64, I64, Bool, U8, I8, U16, I16], COMPARISON)
        .everywhere("($a != $b)"),
    internal("ne", &[F32, F64, Usize], COMPARISON)
        .everywhere("($a != $b)")
        .wgsl("(!kw_eq_$T($a, $b))"),
    internal("add", FLOATS, BINARY).slopes(&["1.0", "1.0"]).everywhere("($a + $b)").rounded(),
    internal("sub", FLOATS, BINARY).slopes(&["1.0", "-1.0"]).everywhere("($a - $b)").rounded(),
    internal("mul", FLOATS, BINARY).slopes(&["b", "a"]).everywhere("($a * $b)").rounded(),
    internal("div", FLOATS, BINARY)
        .slopes(&["b.recip()", "-r / b"])
        .everywhere("($a / $b)")
        .rounded()
        .wgsl(
            // WGSL has no bound for a divisor above 2^126, whose reciprocal a GPU flushes to zero.
            "let scale = select(1.0f, 0.25f, abs($b) > 8e37f);
        return ($a * scale) / ($b * scale);",
        ),
    internal("neg", FLOATS, UNARY)
        .derivative(Linear)
        .everywhere("(-$a)")
        // A driver may compute `-x` as `0 - x`, which loses the sign of a zero.
        .wgsl("bitcast<f32>(bitcast<u32>($a) ^ 0x80000000u)"),
    internal("rem", FLOATS, BINARY)
        .slopes(&["1.0", "-((a - r) / b).round()"])
        .cuda("fmod$f($a, $b)")
        .rust("($a % $b)")
        .define(
            // WGSL's own `%` can be off by a whole divisor, so divide the significands as integers.
            "let (x, y) = (a.abs().to_bits(), b.abs().to_bits());
        if !a.is_finite() || b.is_nan() || y == 0 { return f32::from_bits(0x7fc00000); }
        if x < y { return a; }
        let (x_exponent, y_exponent) = ((x >> 23).max(1), (y >> 23).max(1));
        let divisor = y - ((y_exponent - 1) << 23);
        let mut rest = (x - ((x_exponent - 1) << 23)) % divisor;
        let mut gap = x_exponent - y_exponent;
        while gap > 0 {
            rest = (rest << gap.min(8)) % divisor;
            gap -= gap.min(8);
        }
        let shift = (rest.leading_zeros() - 8).min(y_exponent - 1);
        let bits = if rest == 0 { 0 } else { (rest << shift) + ((y_exponent - 1 - shift) << 23) };
        f32::from_bits(bits).copysign(a)",
        ),
    on(&[Usize], ADD).wgsl("return vec2($a.x + $b.x, $a.y + $b.y + u32($a.x + $b.x < $a.x));"),
    on(&[Usize], SUB).wgsl("return vec2($a.x - $b.x, $a.y - $b.y - u32($a.x < $b.x));"),
    on(&[Usize], MUL)
        .wgsl("return vec2($a.x * $b.x, kw_mul_high_u32($a.x, $b.x) + $a.x * $b.y + $a.y * $b.x);"),
    Op { wgsl: None, ..on(&[Usize], DIV) }.define(
        "if (a | b) >> 32 == 0 { return (a as u32 / b as u32) as usize; }
        if b == 0 { return a; }
        let (mut quotient, mut rest) = (0, a);
        for bit in (0..b.leading_zeros() + 1).rev() {
            if rest >= b << bit {
                rest -= b << bit;
                quotient |= 1 << bit;
            }
        }
        quotient",
    ),
    on(&[Usize], SHL).wgsl(
        "let low = $a.x << ($b & 31u);
        let high = ($a.y << ($b & 31u)) | (($a.x >> 1u) >> (31u - ($b & 31u)));
        return select(vec2(low, high), vec2(0u, low), ($b & 32u) != 0u);",
    ),
    on(&[Usize], SHR).wgsl(
        "let high = $a.y >> ($b & 31u);
        let low = ($a.x >> ($b & 31u)) | (($a.y << 1u) << (31u - ($b & 31u)));
        return select(vec2(low, high), vec2(high, 0u), ($b & 32u) != 0u);",
    ),
    narrow(ADD, "(a as $W + b as $W) as $T"),
    narrow(SUB, "(a as $W - b as $W) as $T"),
    narrow(MUL, "(a as $W * b as $W) as $T"),
    narrow(DIV, "(a as $W / b as $W) as $T"),
    narrow(SHL, "((a as $W) << (b & $BITS - 1)) as $T"),
    narrow(SHR, "(a as $W >> (b & $BITS - 1)) as $T"),
    narrow(NOT, "!(a as $W) as $T"),
    ADD,
    SUB,
    MUL,
    DIV,
    on(&[U32, U64], REM).wgsl("return $a % $b;").cuda("return $b == 0 ? 0 : $a % $b;"),
    REM,
    SHL,
    SHR,
    on(SIGNED, ADD).cuda("return ($U)$a + ($U)$b;"),
    on(SIGNED, SUB).cuda("return ($U)$a - ($U)$b;"),
    on(SIGNED, MUL).cuda("return ($U)$a * ($U)$b;"),
    on(SIGNED, DIV).cuda("return $b == 0 ? $a : $b == -1 ? kw_neg_$T($a) : $a / $b;"),
    internal("neg", SIGNED, UNARY).define("0 - a"),
    NOT,
    internal("bitand", INTEGERS, BINARY).everywhere("($a & $b)"),
    internal("bitor", INTEGERS, BINARY).everywhere("($a | $b)"),
    internal("bitxor", INTEGERS, BINARY).everywhere("($a ^ $b)"),
    internal("not", &[Bool], UNARY).everywhere("(!$a)"),
    internal("bitand", &[Bool], BINARY).everywhere("($a && $b)").cuda("(kw_count_$T($a, $b) == 2)"),
    internal("bitor", &[Bool], BINARY).everywhere("($a || $b)").cuda("(kw_count_$T($a, $b) != 0)"),
    internal("bitxor", &[Bool], BINARY).everywhere("($a != $b)"),
    // How many of the two are true. NVRTC 13.0 to 13.5 fuse `a && b` with `a || b`, and when short
    // of predicate registers recompute the second as the first. An integer sum is never fused.
    internal("count", &[Bool], types(&[T, T], &[Is(U32)])).cuda(
        r#"unsigned count;
        asm("add.u32 %0, %1, %2;" : "=r"(count) : "r"(unsigned($a)), "r"(unsigned($b)));
        return count;"#,
    ),
];
