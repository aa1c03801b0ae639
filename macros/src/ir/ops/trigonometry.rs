//! Trigonometry. WGSL's own is loose, and has no bound at all beyond ±π, so `f32` is defined here.

use super::*;

pub const ROWS: &[Op] = &[
    method("sin", FLOATS, UNARY).slopes(&["a.cos()"]).cuda("sin$f($a)").define("a.turned_sine(0)").within("8"),
    method("cos", FLOATS, UNARY).slopes(&["-a.sin()"]).cuda("cos$f($a)").define("a.abs().turned_sine(1)").within("8"),
    method("tan", FLOATS, UNARY).slopes(&["1.0 + r * r"]).cuda("tan$f($a)").define("a.sin() / a.cos()").within("8"),
    method("sin_cos", FLOATS, types(&[T], &[T, T])).slopes(&["(r.1, -r.0)"]).define("(a.sin(), a.cos())").within("8"),
    // The sine of |a| plus `b` quarter turns, with the sign of `a`.
    internal("turned_sine", &[F32], BY_COUNT).define(
        "let (x, quarters) = if a.abs() > 0.78 { a.abs().quarter_turns() } else { (a.abs(), 0) };
        let s = x * x;
        let size = if (quarters + b) & 1 == 0 {
            x * (1.0 - s * (0.16666667 - s * (8.333334e-3 - s * (1.984127e-4 - s * 2.7557319e-6))))
        } else {
            1.0 - s * (0.5 - s * (4.1666668e-2 - s * (1.3888889e-3 - s * (2.4801588e-5 - s * 2.755732e-7))))
        };
        let sign = ((quarters + b) << 30 ^ a.to_bits()) & 0x80000000;
        f32::from_bits(size.to_bits() ^ sign).nan_if(!a.is_finite())",
    ),
    // An angle within ±π/4, and the quarter turns that make up the rest. It multiplies by the 96
    // bits of 2/π that matter at this exponent, in integers (Payne and Hanek's method).
    internal("quarter_turns", &[F32], types(&[T], &[T, Is(U32)])).define(
        "let digits: [u32; 8] =
            [0, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab];
        let (significand, skipped) = (a.to_bits() & 0x7fffff | 0x800000, (a.to_bits() >> 23) - 120);
        let (at, shift) = ((skipped / 32) as usize, skipped % 32);
        let first = digits[at] << shift | digits[at + 1] >> 1 >> 31 - shift;
        let second = digits[at + 1] << shift | digits[at + 2] >> 1 >> 31 - shift;
        let third = digits[at + 2] << shift | digits[at + 3] >> 1 >> 31 - shift;
        let (low, carry) = significand.carrying_mul(second, significand.mul_high(third));
        let high = significand * first + carry;
        let (coarse, fine) = ((high << 2 | low >> 30) as i32, low << 2);
        let rest = if coarse < 0 {
            -((!coarse) as f32 + (!fine) as f32 * 2.3283064e-10)
        } else {
            coarse as f32 + fine as f32 * 2.3283064e-10
        };
        (rest * 3.657295e-10, (high + 0x20000000) >> 30)",
    ),
    method("atan", FLOATS, UNARY).slopes(&["(1.0 + a * a).recip()"]).cuda("atan$f($a)").define("a.atan2(1.0)").within("8"),
    method("asin", FLOATS, UNARY).slopes(&["((1.0 - a) * (1.0 + a)).sqrt().recip()"]).cuda("asin$f($a)").define("a.atan2(a.other_side())").within("8"),
    method("acos", FLOATS, UNARY).slopes(&["-((1.0 - a) * (1.0 + a)).sqrt().recip()"]).cuda("acos$f($a)").define("a.other_side().atan2(a)").within("8"),
    // The other side of a right triangle whose hypotenuse is 1.
    internal("other_side", &[F32], UNARY).define("((1.0 - a) * (1.0 + a)).sqrt().nan_if(a.abs() > 1.0)"),
    method("atan2", FLOATS, BINARY).slopes(&["let h = a.hypot(b); if h == 0.0 { 0.0 } else { b / h / h }", "let h = a.hypot(b); if h == 0.0 { 0.0 } else { -a / h / h }"]).cuda("atan2$f($a, $b)").within("8").define(
        "let (longer, shorter) = (a.abs().max(b.abs()), a.abs().min(b.abs()));
        let slope = if shorter == 0.0 { 0.0 } else if shorter == longer { 1.0 } else { shorter / longer };
        let (x, base) = if slope > 0.41421357 { ((slope - 1.0) / (slope + 1.0), 0.7853982) } else { (slope, 0.0) };
        let s = x * x;
        let high = 0.11111111 - s * (0.09090909 - s * (0.07692308 - s * (0.06666667 - s * 0.05882353)));
        let mut angle = base + x * (1.0 - s * (0.33333334 - s * (0.2 - s * (0.14285715 - s * high))));
        if a.abs() > b.abs() { angle = 1.5707964 - angle; }
        if b.is_sign_negative() { angle = 3.1415927 - angle; }
        angle.copysign(a).nan_if(a.is_nan() || b.is_nan())",
    ),
];
