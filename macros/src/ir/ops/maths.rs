//! Powers, logarithms and hyperbolic functions, which every target approximates.
//!
//! WGSL bounds some of its functions only in absolute terms, or on part of their domain. So the
//! definitions here, which are for `f32`, add a series near each zero and the rest of Rust's domain.

use super::*;

const EXPONENTIAL: &str = "8 + 2 * a.abs()";

pub const ROWS: &[Op] = &[
    // e^a times 2^n, for |a| up to ln(2) / 2. `b` is n + 1.5 * 2^23, whose low bits are then n's.
    internal("scaled_exp", &[F32], BINARY).define(
        "let high = 8.333334e-3 + a * (1.3888889e-3 + a * 1.984127e-4);
        let near_one = 1.0 + (a + a * a * (0.5 + a * (0.16666667 + a * (4.1666668e-2 + a * high))));
        let n = b.to_bits() as i32 - 0x4b400000;
        let (first, second) = ((n >> 1) + 127, n - (n >> 1) + 127);
        near_one * f32::from_bits((first << 23) as u32) * f32::from_bits((second << 23) as u32)",
    ),
    method("exp2", FLOATS, UNARY).slopes(&["r * 0.6931471805599453"])
        .wgsl("return kw_pick_f32($a, exp2($a), kw_is_nan_f32($a));")
        .cuda("exp2$f($a)")
        .within(EXPONENTIAL)
        .vectorized()
        .define(
            "let x = a.clamp(-160.0, 130.0);
            let shifted = x + 12582912.0;
            ((x - (shifted - 12582912.0)) * 0.6931472).scaled_exp(shifted)",
        ),
    method("exp", FLOATS, UNARY).slopes(&["r"])
        .wgsl("kw_exp2_f32($a * 1.442695f)")
        .cuda("exp$f($a)")
        .within(EXPONENTIAL)
        .vectorized()
        .define(
            "let x = a.clamp(-110.0, 90.0);
            let shifted = x * 1.442695 + 12582912.0;
            let n = shifted - 12582912.0;
            (x - n * 0.693359375 + n * 2.1219444e-4).scaled_exp(shifted)",
        ),
    method("exp_m1", FLOATS, UNARY).slopes(&["a.exp()"]).cuda("expm1$f($a)").within(EXPONENTIAL).vectorized().define(
        "if !(a.abs() < 0.5) { return a.exp() - 1.0; }
        let high = 8.333334e-3 + a * (1.3888889e-3 + a * (1.984127e-4 + a * 2.4801588e-5));
        a * (1.0 + a * (0.5 + a * (0.16666667 + a * (4.1666668e-2 + a * high))))",
    ),
    // ln((1 + a) / (1 - a)), for |a| up to 1/3.
    internal("ln_ratio", &[F32], UNARY).define(
        "let s = a * a;
        let high = 0.22222222 + s * (0.18181819 + s * (0.15384616 + s * 0.13333334));
        a * (2.0 + s * (0.6666667 + s * (0.4 + s * (0.2857143 + s * high))))",
    ),
    internal("native_log2", &[F32], UNARY).wgsl("log2($a)").define(
        "let (normal, bias) = if a < 1.1754944e-38 { (a * 16777216.0, 24) } else { (a, 0) };
        let exponent = normal.to_bits() as i32 - 0x3f3504f3 >> 23;
        let near_one = f32::from_bits(normal.to_bits() - (exponent << 23) as u32);
        (exponent - bias) as f32 + ((near_one - 1.0) / (near_one + 1.0)).ln_ratio() * 1.442695",
    ),
    method("log2", FLOATS, UNARY).slopes(&["(a * 0.6931471805599453).recip()"]).cuda("log2$f($a)").within("8").vectorized().define(
        "if a > 0.5 && a < 2.0 { return ((a - 1.0) / (a + 1.0)).ln_ratio() * 1.442695; }
        let regular = f32::from_bits(0xff800000).pick(a.native_log2(), a == 0.0);
        a.pick(regular, a.is_infinite()).nan_if(!(a >= 0.0))",
    ),
    method("ln", FLOATS, UNARY).slopes(&["a.recip()"]).cuda("log$f($a)").define("a.log2() * 0.6931472").within("8").vectorized(),
    method("log10", FLOATS, UNARY).slopes(&["(a * 2.302585092994046).recip()"]).cuda("log10$f($a)").define("a.log2() * 0.30103").within("8"),
    method("log", FLOATS, BINARY).slopes(&["(a * b.ln()).recip()", "-r / (b * b.ln())"]).define("a.log2() / b.log2()").within("16"),
    method("ln_1p", FLOATS, UNARY).slopes(&["(1.0 + a).recip()"]).cuda("log1p$f($a)").within("8").vectorized().define(
        "if a.abs() < 1e-8 { return a; }
        if a > -0.5 && a < 1.0 { (a / (2.0 + a)).ln_ratio() } else { (1.0 + a).ln() }",
    ),
    method("powf", FLOATS, BINARY).slopes(&["if b == 0.0 { 0.0 } else { b * a.powf(b - 1.0) }", "if a == 0.0 && b >= 0.0 { 0.0 } else { r * a.ln() }"])
        .cuda("pow$f($a, $b)")
        .within("8 + 8 * (b * a.abs().log2()).abs()")
        .define(
            "if b == 0.0 || a == 1.0 || (a == -1.0 && b.is_infinite()) { return 1.0; }
            let whole = b.trunc() == b;
            let odd = whole && b.abs() < 16777216.0 && b as i32 & 1 == 1;
            let size = (b * a.abs().log2()).exp2();
            size.copysign(a).pick(size, odd).nan_if(b.is_nan() || (a < 0.0 && a.is_finite() && !whole))",
        ),
    method("powi", FLOATS, types(&[T, Is(I32)], &[T])).slopes(&["if b == 0 { 0.0 } else { b as $T * a.powi(b.saturating_sub(1)) }"]).within("4 + b.abs()").define_all(
        "let (mut power, mut square, mut rest) = (1.0, a, b.unsigned_abs());
        while rest != 0 {
            if rest & 1 == 1 { power *= square; }
            (square, rest) = (square * square, rest >> 1);
        }
        if b < 0 { 1.0 / power } else { power }",
    ),
    method("cbrt", FLOATS, UNARY).slopes(&["(3.0 * r * r).recip()"]).cuda("cbrt$f($a)").within("8").define(
        "if !a.is_normal() { return a; }
        let guess = (a.abs().native_log2() * 0.33333334).exp2();
        (guess - (guess - a.abs() / (guess * guess)) * 0.33333334).copysign(a)",
    ),
    method("hypot", FLOATS, BINARY).slopes(&["if r == 0.0 { 0.0 } else { a / r }", "if r == 0.0 { 0.0 } else { b / r }"]).cuda("hypot$f($a, $b)").within("8").define(
        "let (longer, shorter) = (a.abs().max(b.abs()), a.abs().min(b.abs()));
        if longer.is_infinite() { return longer; }
        let ratio = if longer == 0.0 { 0.0 } else { shorter / longer };
        (longer * (1.0 + ratio * ratio).sqrt()).nan_if(a.is_nan() || b.is_nan())",
    ),
    // e^|a| / 2, computed so that it does not overflow where only e^|a| would.
    internal("half_exp", &[F32], UNARY).define("(a.abs() * 1.442695 - 1.0).exp2()"),
    method("sinh", FLOATS, UNARY).slopes(&["a.cosh()"]).cuda("sinh$f($a)").within(EXPONENTIAL).define(
        "if !(a.abs() < 1.0) { return (a.half_exp() - 0.25 / a.half_exp()).copysign(a); }
        let grown = a.abs().exp_m1();
        (0.5 * grown * (1.0 + 1.0 / (grown + 1.0))).copysign(a)",
    ),
    method("cosh", FLOATS, UNARY).slopes(&["a.sinh()"])
        .cuda("cosh$f($a)")
        .define("let half = a.half_exp(); half + 0.25 / half")
        .within(EXPONENTIAL),
    // The usual slope, 1 - r², cancels as the result nears 1.
    method("tanh", FLOATS, UNARY).slopes(&["let small = (-2.0 * a.abs()).exp(); 4.0 * small / ((1.0 + small) * (1.0 + small))"]).cuda("tanh$f($a)").within("8").vectorized().define(
        "if a.abs() > 10.0 { return f32::copysign(1.0, a); }
        let grown = (2.0 * a.abs()).exp_m1();
        (grown / (grown + 2.0)).copysign(a)",
    ),
    // The standard library's formulas for these three overflow, or cancel near the domain's ends.
    method("asinh", FLOATS, UNARY).slopes(&["a.hypot(1.0).recip()"]).cuda("asinh$f($a)").within("8").define_all(
        "let x = a.abs();
        if x > 1e9 { return (x.ln() + 0.6931471805599453).copysign(a); }
        (x + x * x / (1.0 + (1.0 + x * x).sqrt())).ln_1p().copysign(a)",
    ),
    method("acosh", FLOATS, UNARY).slopes(&["((a - 1.0).sqrt() * (a + 1.0).sqrt()).recip()"]).cuda("acosh$f($a)").within("8").define_all(
        "if a > 1e9 { return a.ln() + 0.6931471805599453; }
        let above = a - 1.0;
        (above + (above * (a + 1.0)).sqrt()).ln_1p().nan_if(a < 1.0)",
    ),
    method("atanh", FLOATS, UNARY).slopes(&["((1.0 - a) * (1.0 + a)).recip()"]).cuda("atanh$f($a)").within("8").define_all(
        "let x = a.abs();
        (0.5 * (2.0 * x / (1.0 - x)).ln_1p()).copysign(a).nan_if(x > 1.0)",
    ),
];
