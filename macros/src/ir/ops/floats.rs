//! The floats' methods whose results are exact, or rounded once. WGSL sees only the `f32` ones.
//!
//! WGSL promises nothing about NaNs, infinities or the sign of zero, so its templates work on bits.

use super::*;

const TO_BITS: OpTypes = types(&[T], &[Unsigned]);
const FROM_BITS: OpTypes = types(&[Unsigned], &[T]);
/// The slopes of `min` and `max`. A tie is shared, as by `torch.maximum`.
const MIN_MAX: &[&str] = &[
    "if a == b { 0.5 } else if a == r { 1.0 } else { 0.0 }",
    "if a == b { 0.5 } else if b == r { 1.0 } else { 0.0 }",
];

pub const ROWS: &[Op] = &[
    method("to_bits", &[F32], TO_BITS).derivative(NonDifferentiable).wgsl("bitcast<u32>($a)").cuda("__float_as_uint($a)"),
    method("to_bits", &[F64], TO_BITS).derivative(NonDifferentiable).cuda("(($R)__double_as_longlong($a))"),
    // A function, because WGSL refuses a constant expression that is not finite.
    method("from_bits", &[F32], FROM_BITS).wgsl("return bitcast<f32>($a);").cuda("__uint_as_float($a)"),
    method("from_bits", &[F64], FROM_BITS).cuda("__longlong_as_double($a)"),
    // `from_bits`, for code that has a value of the type but not its name.
    internal("with_bits", &[F32, F64, F16, Bf16], types(&[T, Unsigned], &[T])).define("$T::from_bits(b)"),
    // An integer that sorts as `total_cmp` sorts the floats.
    internal("total_order", &[F32, F64, F16, Bf16], TO_BITS).define("if a.is_sign_negative() { !a.to_bits() } else { a.to_bits() | !(!0 >> 1) }"),
    method("is_nan", FLOATS, TEST).wgsl("((bitcast<u32>($a) & 0x7fffffffu) > 0x7f800000u)").cuda("isnan($a)"),
    method("is_infinite", FLOATS, TEST).wgsl("((bitcast<u32>($a) & 0x7fffffffu) == 0x7f800000u)").cuda("isinf($a)"),
    method("is_finite", FLOATS, TEST).wgsl("((bitcast<u32>($a) & 0x7fffffffu) < 0x7f800000u)").cuda("isfinite($a)"),
    method("is_normal", FLOATS, TEST).define("a.is_finite() && a.to_bits() << 1 >> 1 + $FRACTION != 0"),
    method("is_subnormal", FLOATS, TEST).define("a.is_finite() && !a.is_normal() && a.to_bits() << 1 != 0"),
    method("is_sign_negative", FLOATS, TEST).define("(a.to_bits() as $S) < 0"),
    method("is_sign_positive", FLOATS, TEST).define("a.to_bits() as $S >= 0"),
    method("next_up", FLOATS, UNARY).slopes(&["1.0"]).define(
        "let bits = a.to_bits();
        if a.is_nan() || (a.is_infinite() && a.is_sign_positive()) { return a; }
        $T::from_bits(if bits << 1 == 0 { 1 } else if a.is_sign_positive() { bits + 1 } else { bits - 1 })",
    ),
    method("next_down", FLOATS, UNARY).slopes(&["1.0"]).define("-(-a).next_up()"),
    // Bitwise on CUDA too: NVRTC 13.0 to 13.5 take `fabsf(x) >= 0` for true, even of a NaN.
    method("abs", FLOATS, UNARY).slopes(&["if a == 0.0 { 0.0 } else { a.signum() }"]).define("$T::from_bits(a.to_bits() & !0 >> 1)"),
    method("copysign", FLOATS, BINARY).slopes(&["if a == 0.0 { 0.0 } else { a.signum() * r.signum() }", "0.0"]).define("$T::from_bits(a.abs().to_bits() | b.to_bits() & !(!0 >> 1))"),
    method("signum", FLOATS, UNARY).derivative(Zero).define("a.pick($T::copysign(1.0, a), a.is_nan())"),
    method("min", FLOATS, BINARY).slopes(MIN_MAX).cuda("fmin$f($a, $b)").define("b.pick(a, a.is_nan() || b < a)"),
    method("max", FLOATS, BINARY).slopes(MIN_MAX).cuda("fmax$f($a, $b)").define("b.pick(a, a.is_nan() || b > a)"),
    method("clamp", FLOATS, TERNARY).slopes(&["if a >= b && a <= c { 1.0 } else { 0.0 }", "if a < b && b <= c { 1.0 } else { 0.0 }", "if a > c || c < b { 1.0 } else { 0.0 }"])
        // `raised` is NaN only if `a` is, so one test of its bits serves both comparisons.
        .wgsl(
            "let raised = kw_pick_f32($b, $a, kw_lt_f32($a, $b));
        return kw_pick_f32($c, raised, (raised > $c) & kw_ordered_f32($a, $c));",
        )
        .define_all("let raised = b.pick(a, a < b); c.pick(raised, raised > c)"),
    // `a` if `c`, or else `b`. It selects bits, so a driver cannot rewrite it to its own `min`.
    internal("pick", FLOATS, types(&[T, T, Is(Bool)], &[T]))
        .wgsl("bitcast<f32>(select(bitcast<u32>($b), bitcast<u32>($a), $c))")
        .define("if c { a } else { b }"),
    // The chain rule's product, tangent times slope. Zero times infinity or NaN is zero here.
    internal("chain", FLOATS, BINARY)
        // One test of bits is cheaper than a comparison. It takes a subnormal for zero, as WGSL allows.
        .wgsl(
            "let has_exponent = (bitcast<vec2<u32>>(vec2($a, $b)) & vec2(0x7f800000u)) != vec2(0u);
        return kw_pick_f32($a * $b, 0.0f, has_exponent.x & has_exponent.y);",
        )
        .define("$T::pick(0.0, $T::pick(0.0, a * b, b == 0.0), a == 0.0)"),
    // `chain` if `c`, and otherwise the plain product, which differs only for a factor that counts as zero.
    internal("chain_if", FLOATS, types(&[T, T, Is(Bool)], &[T])).define("if c { a.chain(b) } else { a * b }"),
    // NaN if `b`, or else `a`. WGSL does not promise that invalid arithmetic gives a NaN.
    internal("nan_if", FLOATS, types(&[T, Is(Bool)], &[T])).define("$T::from_bits(!0 >> 1).pick(a, b)"),
    method("floor", FLOATS, UNARY).derivative(Zero).wgsl("floor($a)").cuda("floor$f($a)"),
    method("ceil", FLOATS, UNARY).derivative(Zero).wgsl("ceil($a)").cuda("ceil$f($a)"),
    method("trunc", FLOATS, UNARY).derivative(Zero).wgsl("trunc($a)").cuda("trunc$f($a)"),
    method("round_ties_even", FLOATS, UNARY).derivative(Zero).wgsl("round($a)").cuda("rint$f($a)"),
    method("round", FLOATS, UNARY).derivative(Zero).cuda("round$f($a)").define(
        "let whole = a.abs().trunc();
        (whole + 1.0).pick(whole, a.abs() - whole >= 0.5).copysign(a)",
    ),
    method("fract", FLOATS, UNARY).slopes(&["1.0"]).define("(a - a.trunc()).nan_if(!a.is_finite())"),
    method("recip", FLOATS, UNARY).slopes(&["-r * r"]).gpus("($T(1) / $a)").rounded(),
    method("sqrt", FLOATS, UNARY).slopes(&["0.5 / r"]).wgsl("sqrt($a)").cuda("sqrt$f($a)").rounded(),
    method("mul_add", FLOATS, TERNARY).slopes(&["b", "a", "1.0"]).wgsl("fma($a, $b, $c)").cuda("fma$f($a, $b, $c)").rounded(),
    method("to_degrees", FLOATS, UNARY).derivative(Linear).define("a * 57.29577951308232").rounded(),
    method("to_radians", FLOATS, UNARY).derivative(Linear).define("a * 0.017453292519943295").rounded(),
    method("midpoint", FLOATS, BINARY).slopes(&["0.5", "0.5"])
        .define("let sum = a + b; if sum.is_infinite() { a * 0.5 + b * 0.5 } else { sum * 0.5 }")
        .rounded(),
    method("rem_euclid", FLOATS, BINARY).slopes(&["1.0", "-a.div_euclid(b)"])
        .define("let rest = a % b; if rest < 0.0 { rest + b.abs() } else { rest }")
        .rounded(),
    method("div_euclid", FLOATS, BINARY).derivative(Zero).define(
        "let whole = a.exact_div(b).trunc();
        if a % b < 0.0 { whole - b.signum() } else { whole }",
    ),
    // Correctly rounded division, for callers that truncate: one ULP could change the integer.
    internal("exact_div", FLOATS, BINARY).cuda("($a / $b)").define(
        "if !(a.is_normal() && b.is_normal()) { return a / b; }
        let (x, y) = (a.abs().to_bits(), b.abs().to_bits());
        let (dividend, divisor) = (x & 0x7fffff | 0x800000, y & 0x7fffff | 0x800000);
        let doubled = (dividend < divisor) as u32;
        let (mut quotient, mut rest) = (1, (dividend << doubled) - divisor);
        for _ in 0..3 {
            (quotient, rest) = (quotient << 8 | (rest << 8) / divisor, (rest << 8) % divisor);
        }
        let exponent = ((x >> 23) + 126 - (y >> 23) - doubled) as i32;
        let size = (((exponent.min(254) as u32) << 23) + ((quotient + 1) >> 1)).min(0x7f800000);
        f32::from_bits(if exponent < 0 { 0 } else { size } | (a.to_bits() ^ b.to_bits()) & 0x80000000)",
    ),
];
