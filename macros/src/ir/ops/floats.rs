//! Methods of the floats whose results are exact, or rounded once.
//!
//! WGSL promises nothing about NaNs, infinities or the sign of zero, so its forms work on bits.

use super::*;

pub const ROWS: &[Op] = &[
    method("to_bits", &[F32], types(&[Slot::T], Slot::Is(U32)))
        .wgsl("bitcast<u32>($a)")
        .cuda("__float_as_uint($a)"),
    method("from_bits", &[F32], types(&[Slot::Is(U32)], Slot::T))
        // A function, because WGSL refuses a constant expression that is not finite.
        .wgsl("return bitcast<f32>($a);")
        .cuda("__uint_as_float($a)"),
    method("is_nan", &[F32], TEST)
        .wgsl("((bitcast<u32>($a) & 0x7fffffffu) > 0x7f800000u)")
        .cuda("isnan($a)"),
    method("is_infinite", &[F32], TEST)
        .wgsl("((bitcast<u32>($a) & 0x7fffffffu) == 0x7f800000u)")
        .cuda("isinf($a)"),
    method("is_finite", &[F32], TEST)
        .wgsl("((bitcast<u32>($a) & 0x7fffffffu) < 0x7f800000u)")
        .cuda("isfinite($a)"),
    method("is_sign_negative", &[F32], TEST).gpus("(kw_to_bits_f32($a) >= 0x80000000u)"),
    method("is_sign_positive", &[F32], TEST).gpus("(kw_to_bits_f32($a) < 0x80000000u)"),
    method("abs", &[F32], UNARY)
        .wgsl("bitcast<f32>(bitcast<u32>($a) & 0x7fffffffu)")
        .cuda("fabsf($a)"),
    method("copysign", &[F32], BINARY)
        .wgsl("bitcast<f32>((bitcast<u32>($a) & 0x7fffffffu) | (bitcast<u32>($b) & 0x80000000u))")
        .cuda("copysignf($a, $b)"),
    method("signum", &[F32], UNARY)
        .wgsl("return select(kw_copysign_f32(1.0f, $a), $a, kw_is_nan_f32($a));")
        .cuda("return isnan($a) ? $a : copysignf(1.0f, $a);"),
    method("min", &[F32], BINARY)
        .wgsl("return kw_pick_f32($b, $a, kw_is_nan_f32($a) || kw_lt_f32($b, $a));")
        .cuda("fminf($a, $b)"),
    method("max", &[F32], BINARY)
        .wgsl("return kw_pick_f32($b, $a, kw_is_nan_f32($a) || kw_gt_f32($b, $a));")
        .cuda("fmaxf($a, $b)"),
    method("clamp", &[F32], TERNARY)
        .wgsl(
            "let raised = kw_pick_f32($b, $a, kw_lt_f32($a, $b));
            return kw_pick_f32($c, raised, kw_gt_f32(raised, $c));",
        )
        .cuda(
            "const float raised = $a < $b ? $b : $a;
            return raised > $c ? $c : raised;",
        )
        .rust(
            "let raised = if $a < $b { $b } else { $a };
            return if raised > $c { $c } else { raised };",
        ),
    // Selects between bits, which a driver cannot turn into a `min` or `max` of its own.
    internal("pick", &[F32], types(&[Slot::T, Slot::T, Slot::Is(Bool)], Slot::T))
        .wgsl("bitcast<f32>(select(bitcast<u32>($b), bitcast<u32>($a), $c))"),
    method("floor", &[F32], UNARY).wgsl("floor($a)").cuda("floorf($a)"),
    method("ceil", &[F32], UNARY).wgsl("ceil($a)").cuda("ceilf($a)"),
    method("trunc", &[F32], UNARY).wgsl("trunc($a)").cuda("truncf($a)"),
    method("round_ties_even", &[F32], UNARY).wgsl("round($a)").cuda("rintf($a)"),
    method("round", &[F32], UNARY)
        .wgsl(
            "let whole = trunc(abs($a));
            return kw_copysign_f32(select(whole, whole + 1.0f, abs($a) - whole >= 0.5f), $a);",
        )
        .cuda("roundf($a)"),
    method("fract", &[F32], UNARY)
        .wgsl("return kw_pick_f32($a - trunc($a), kw_from_bits_f32(0x7fc00000u), kw_is_finite_f32($a));")
        .cuda("return $a - truncf($a);"),
    method("recip", &[F32], UNARY).gpus("(1.0f / $a)"),
    method("sqrt", &[F32], UNARY).wgsl("sqrt($a)").cuda("sqrtf($a)"),
    method("mul_add", &[F32], TERNARY).wgsl("fma($a, $b, $c)").cuda("fmaf($a, $b, $c)"),
];
