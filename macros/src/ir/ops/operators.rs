//! Operators, under the names of their `std::ops` and `std::cmp` methods.
//!
//! Integer arithmetic wraps. Division by zero follows WGSL: `x / 0` is `x`, and `x % 0` is 0.

use super::*;

const COMPARISON: Types = types(&[Slot::T, Slot::T], Slot::Is(Bool));
const SHIFT: Types = types(&[Slot::T, Slot::Is(U32)], Slot::T);

pub const ROWS: &[Op] = &[
    internal("add", &[F32], BINARY).everywhere("($a + $b)"),
    internal("sub", &[F32], BINARY).everywhere("($a - $b)"),
    internal("mul", &[F32], BINARY).everywhere("($a * $b)"),
    internal("div", &[F32], BINARY).everywhere("($a / $b)"),
    internal("neg", &[F32], UNARY)
        // A driver may compute `-x` as `0 - x`, which loses the sign of a zero.
        .wgsl("bitcast<f32>(bitcast<u32>($a) ^ 0x80000000u)")
        .cuda("(-$a)")
        .rust("(-$a)"),
    internal("rem", &[F32], BINARY)
        // WGSL's own `%` can be off by a whole divisor, so divide the significands as integers.
        .wgsl(
            "let x = bitcast<u32>($a) & 0x7fffffffu;
            let y = bitcast<u32>($b) & 0x7fffffffu;
            if x >= 0x7f800000u || y > 0x7f800000u || y == 0u { return kw_from_bits_f32(0x7fc00000u); }
            if x < y { return $a; }
            let x_exponent = max(x >> 23u, 1u);
            let y_exponent = max(y >> 23u, 1u);
            let divisor = y - ((y_exponent - 1u) << 23u);
            var rest = (x - ((x_exponent - 1u) << 23u)) % divisor;
            for (var gap = x_exponent - y_exponent; gap > 0u; gap -= min(gap, 8u)) {
                rest = (rest << min(gap, 8u)) % divisor;
            }
            let shift = min(countLeadingZeros(rest) - 8u, y_exponent - 1u);
            let bits = select((rest << shift) + ((y_exponent - 1u - shift) << 23u), 0u, rest == 0u);
            return kw_copysign_f32(bitcast<f32>(bits), $a);",
        )
        .cuda("fmodf($a, $b)")
        .rust("($a % $b)"),
    internal("add", INTEGERS, BINARY)
        .gpus("kw_wrapping_add_$T($a, $b)")
        .rust("$T::wrapping_add($a, $b)"),
    internal("sub", INTEGERS, BINARY)
        .gpus("kw_wrapping_sub_$T($a, $b)")
        .rust("$T::wrapping_sub($a, $b)"),
    internal("mul", INTEGERS, BINARY)
        .gpus("kw_wrapping_mul_$T($a, $b)")
        .rust("$T::wrapping_mul($a, $b)"),
    internal("neg", &[I32], UNARY).gpus("kw_wrapping_neg_$T($a)").rust("$T::wrapping_neg($a)"),
    internal("div", &[U32], BINARY)
        .wgsl("return $a / $b;")
        .cuda("return $b == 0 ? $a : $a / $b;")
        .rust("return $T::checked_div($a, $b).unwrap_or($a);"),
    internal("div", &[I32], BINARY)
        .wgsl("return $a / $b;")
        .cuda("return $b == 0 ? $a : $b == -1 ? kw_wrapping_neg_$T($a) : $a / $b;")
        .rust("return $T::checked_div($a, $b).unwrap_or($a);"),
    internal("rem", &[U32], BINARY)
        .wgsl("return $a % $b;")
        .cuda("return $b == 0 ? 0 : $a % $b;")
        .rust("$T::checked_rem($a, $b).unwrap_or(0)"),
    internal("rem", &[I32], BINARY)
        // Vulkan leaves the remainder of negative operands undefined.
        .wgsl("return select($a - $a / $b * $b, 0, $b == 0);")
        .cuda("return $b == 0 || $b == -1 ? 0 : $a % $b;")
        .rust("$T::checked_rem($a, $b).unwrap_or(0)"),
    internal("shl", INTEGERS, SHIFT)
        .wgsl("return $a << ($b & 31u);")
        .cuda("return (unsigned)$a << ($b & 31u);")
        .rust("$T::wrapping_shl($a, $b)"),
    internal("shr", INTEGERS, SHIFT)
        .gpus("return $a >> ($b & 31u);")
        .rust("$T::wrapping_shr($a, $b)"),
    internal("not", INTEGERS, UNARY).gpus("(~$a)").rust("(!$a)"),
    internal("not", &[Bool], UNARY).everywhere("(!$a)"),
    internal("bitand", INTEGERS, BINARY).everywhere("($a & $b)"),
    internal("bitand", &[Bool], BINARY)
        .everywhere("($a && $b)")
        .cuda("(kw_count_bool($a, $b) == 2)"),
    internal("bitor", INTEGERS, BINARY).everywhere("($a | $b)"),
    internal("bitor", &[Bool], BINARY)
        .everywhere("($a || $b)")
        .cuda("(kw_count_bool($a, $b) != 0)"),
    // How many of the two are true. NVRTC 13.0 to 13.5 fuse `a && b` with `a || b`, and when short
    // of predicate registers recompute the second as the first. An integer sum is never fused.
    internal("count", &[Bool], types(&[Slot::T, Slot::T], Slot::Is(U32))).cuda(
        r#"unsigned count;
        asm("add.u32 %0, %1, %2;" : "=r"(count) : "r"(unsigned($a)), "r"(unsigned($b)));
        return count;"#,
    ),
    internal("bitxor", INTEGERS, BINARY).everywhere("($a ^ $b)"),
    internal("bitxor", &[Bool], BINARY).everywhere("($a != $b)"),
    internal("eq", &[U32, I32, Bool], COMPARISON).everywhere("($a == $b)"),
    internal("ne", &[U32, I32, Bool], COMPARISON).everywhere("($a != $b)"),
    internal("lt", INTEGERS, COMPARISON).everywhere("($a < $b)"),
    internal("le", INTEGERS, COMPARISON).everywhere("($a <= $b)"),
    internal("gt", INTEGERS, COMPARISON).everywhere("($a > $b)"),
    internal("ge", INTEGERS, COMPARISON).everywhere("($a >= $b)"),
    internal("lt", &[Bool], COMPARISON).gpus("kw_bitand_bool(!$a, $b)").rust("(!$a && $b)"),
    internal("le", &[Bool], COMPARISON).gpus("kw_bitor_bool(!$a, $b)").rust("(!$a || $b)"),
    internal("gt", &[Bool], COMPARISON).gpus("kw_bitand_bool($a, !$b)").rust("($a && !$b)"),
    internal("ge", &[Bool], COMPARISON).gpus("kw_bitor_bool($a, !$b)").rust("($a || !$b)"),
    // A WGSL driver may assume that there are no NaNs, so their bits are tested beside it.
    internal("ordered", &[F32], COMPARISON).gpus("!(kw_is_nan_$T($a) || kw_is_nan_$T($b))"),
    internal("eq", &[F32], COMPARISON)
        .everywhere("($a == $b)")
        .wgsl("return $a == $b && kw_ordered_$T($a, $b);"),
    internal("ne", &[F32], COMPARISON).everywhere("($a != $b)").wgsl("(!kw_eq_$T($a, $b))"),
    internal("lt", &[F32], COMPARISON)
        .everywhere("($a < $b)")
        .wgsl("return $a < $b && kw_ordered_$T($a, $b);"),
    internal("le", &[F32], COMPARISON)
        .everywhere("($a <= $b)")
        .wgsl("return $a <= $b && kw_ordered_$T($a, $b);"),
    internal("gt", &[F32], COMPARISON)
        .everywhere("($a > $b)")
        .wgsl("return $a > $b && kw_ordered_$T($a, $b);"),
    internal("ge", &[F32], COMPARISON)
        .everywhere("($a >= $b)")
        .wgsl("return $a >= $b && kw_ordered_$T($a, $b);"),
];
