//! Methods of the floats that every target approximates.
//!
//! WGSL bounds some of its functions only in absolute terms or on part of their domain. Those get
//! a series near their zeros, and explicit cases for the rest of Rust's domain.

use super::*;

pub const ROWS: &[Op] = &[
    method("exp", &[F32], UNARY).wgsl("return kw_exp2_f32($a * 1.442695f);").cuda("expf($a)"),
    method("exp2", &[F32], UNARY)
        .wgsl("return kw_pick_f32($a, exp2($a), kw_is_nan_f32($a));")
        .cuda("exp2f($a)"),
    method("exp_m1", &[F32], UNARY)
        .wgsl(
            "if !kw_lt_f32(abs($a), 0.5f) { return kw_exp_f32($a) - 1.0f; }
            let high = 1.0f / 120.0f + $a * (1.0f / 720.0f + $a * (1.0f / 5040.0f + $a / 40320.0f));
            return $a * (1.0f + $a * (0.5f + $a * (1.0f / 6.0f + $a * (1.0f / 24.0f + $a * high))));",
        )
        .cuda("expm1f($a)"),
    // ln((1 + a) / (1 - a)), for |a| up to 1/3.
    internal("ln_ratio", &[F32], UNARY).wgsl(
        "let s = $a * $a;
        let high = 2.0f / 9.0f + s * (2.0f / 11.0f + s * (2.0f / 13.0f + s * (2.0f / 15.0f)));
        return $a * (2.0f + s * (2.0f / 3.0f + s * (2.0f / 5.0f + s * (2.0f / 7.0f + s * high))));",
    ),
    method("log2", &[F32], UNARY)
        .wgsl(
            "if !kw_ge_f32($a, 0.0f) { return kw_from_bits_f32(0x7fc00000u); }
            if $a == 0.0f { return kw_from_bits_f32(0xff800000u); }
            if kw_is_infinite_f32($a) { return $a; }
            if $a > 0.5f && $a < 2.0f { return kw_ln_ratio_f32(($a - 1.0f) / ($a + 1.0f)) * 1.442695f; }
            return log2($a);",
        )
        .cuda("log2f($a)"),
    method("ln", &[F32], UNARY).wgsl("(kw_log2_f32($a) * 0.6931472f)").cuda("logf($a)"),
    method("log10", &[F32], UNARY).wgsl("(kw_log2_f32($a) * 0.30103f)").cuda("log10f($a)"),
    method("ln_1p", &[F32], UNARY)
        .wgsl(
            "if kw_gt_f32($a, -0.5f) && $a < 1.0f { return kw_ln_ratio_f32($a / (2.0f + $a)); }
            return kw_ln_f32(1.0f + $a);",
        )
        .cuda("log1pf($a)"),
    method("tanh", &[F32], UNARY)
        .wgsl(
            "if kw_gt_f32(abs($a), 10.0f) { return kw_copysign_f32(1.0f, $a); }
            let grown = kw_exp_m1_f32(2.0f * abs($a));
            return kw_copysign_f32(grown / (grown + 2.0f), $a);",
        )
        .cuda("tanhf($a)"),
    method("sin", &[F32], UNARY).wgsl("return kw_turned_sine_f32($a, 0u);").cuda("sinf($a)"),
    method("cos", &[F32], UNARY).wgsl("return kw_turned_sine_f32(abs($a), 1u);").cuda("cosf($a)"),
    // The sine of |a| plus `b` quarter turns, with the sign of `a`. The angle is multiplied by
    // the 96 bits of 2/pi that matter at its exponent, in integers (Payne and Hanek's method).
    internal("turned_sine", &[F32], types(&[Slot::T, Slot::Is(U32)], Slot::T)).wgsl(
        "if !kw_is_finite_f32($a) { return kw_from_bits_f32(0x7fc00000u); }
        var x = kw_abs_f32($a);
        var quarters = $b;
        if x > 0.78f {
            var digits = array(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu);
            let significand = (bitcast<u32>(x) & 0x7fffffu) | 0x800000u;
            let skipped = (bitcast<u32>(x) >> 23u) - 120u;
            let at = skipped / 32u;
            let window = (vec3(digits[at], digits[at + 1u], digits[at + 2u]) << vec3(skipped % 32u))
                | ((vec3(digits[at + 1u], digits[at + 2u], digits[at + 3u]) >> vec3(1u)) >> vec3(31u - skipped % 32u));
            let carried = kw_mul_high_u32(significand, window.z);
            let low = significand * window.y + carried;
            let high = significand * window.x + kw_mul_high_u32(significand, window.y) + u32(low < carried);
            quarters += (high + 0x20000000u) >> 30u;
            let coarse = bitcast<i32>((high << 2u) | (low >> 30u));
            let fine = low << 2u;
            let rest = select(f32(coarse) + f32(fine) * 0x1p-32f, -(f32(~coarse) + f32(~fine) * 0x1p-32f), coarse < 0);
            x = rest * (1.5707964f * 0x1p-32f);
        }
        let s = x * x;
        let sine = x * (1.0f - s * (1.0f / 6.0f - s * (1.0f / 120.0f - s * (1.0f / 5040.0f - s / 362880.0f))));
        let cosine = 1.0f - s * (0.5f - s * (1.0f / 24.0f - s * (1.0f / 720.0f - s * (1.0f / 40320.0f - s / 3628800.0f))));
        let sign = ((quarters << 30u) ^ bitcast<u32>($a)) & 0x80000000u;
        return bitcast<f32>(bitcast<u32>(select(sine, cosine, (quarters & 1u) == 1u)) ^ sign);",
    ),
    // The upper half of a 64-bit product.
    internal("mul_high", &[U32], BINARY).wgsl(
        "let inner = ($a >> 16u) * ($b & 0xffffu) + ((($a & 0xffffu) * ($b & 0xffffu)) >> 16u);
        let outer = ($a & 0xffffu) * ($b >> 16u) + (inner & 0xffffu);
        return ($a >> 16u) * ($b >> 16u) + (inner >> 16u) + (outer >> 16u);",
    ),
    method("powf", &[F32], BINARY)
        .wgsl(
            "if kw_eq_f32($b, 0.0f) || kw_eq_f32($a, 1.0f) { return 1.0f; }
            if kw_eq_f32($a, -1.0f) && kw_is_infinite_f32($b) { return 1.0f; }
            let whole = trunc($b) == $b;
            if !kw_ordered_f32($a, $b) || ($a < 0.0f && kw_is_finite_f32($a) && !whole) {
                return kw_from_bits_f32(0x7fc00000u);
            }
            let size = kw_exp2_f32($b * kw_log2_f32(abs($a)));
            let odd = whole && abs($b) < 16777216.0f && (i32($b) & 1) == 1;
            return kw_pick_f32(kw_copysign_f32(size, $a), size, odd);",
        )
        .cuda("powf($a, $b)"),
    method("powi", &[F32], types(&[Slot::T, Slot::Is(I32)], Slot::T))
        .wgsl(
            "var power = 1.0f;
            var square = $a;
            for (var rest = u32(abs($b)); rest != 0u; rest >>= 1u) {
                if (rest & 1u) == 1u { power *= square; }
                square *= square;
            }
            return select(power, 1.0f / power, $b < 0);",
        )
        .cuda(
            "float power = 1.0f, square = $a;
            for (unsigned rest = kw_abs_i32($b); rest != 0; rest >>= 1) {
                if (rest & 1) power *= square;
                square *= square;
            }
            return $b < 0 ? 1.0f / power : power;",
        ),
];
