//! `f16` and `bf16`, which kernels convert, classify and compare. Every target holds one as the
//! `f32` of the same value. Rounding passes a derivative through, as PyTorch's `half()` does.

use super::*;

const HALVES: &[Prim] = &[F16, Bf16];

const fn cast(from: &'static [Prim], to: &'static [Prim]) -> Op {
    Op { to, ..internal("as", from, types(&[T], &[Slot::To])) }.slopes(&["1.0"])
}

/// A row that has the definition on every target, since the CPU has no such type to call.
const fn half(name: &'static str, types: OpTypes, definition: &'static str) -> Op {
    method(name, HALVES, types).define_all(definition)
}

const fn compare(name: &'static str, definition: &'static str) -> Op {
    internal(name, HALVES, COMPARISON).define(definition)
}

const TO_BITS: Op =
    method("to_bits", HALVES, types(&[T], &[Unsigned])).derivative(NonDifferentiable);
const FROM_BITS: Op = method("from_bits", HALVES, types(&[Unsigned], &[T]));

pub const ROWS: &[Op] = &[
    cast(HALVES, &[F32]).everywhere("$a"),
    cast(HALVES, &[F64]).define("a as f32 as f64"),
    cast(&[F32], &[F16]).define("f16::from_bits(a.f16_bits())"),
    cast(&[F32], &[Bf16]).define("bf16::from_bits(a.bf16_bits())"),
    cast(&[U8, I8], HALVES).define("$R::holding(a as f32)"),
    // Takes an `f32` that the type can hold exactly.
    internal("holding", HALVES, types(&[Is(F32)], &[T])).everywhere("$a"),
    // These two round to nearest, and ties to even.
    internal("bf16_bits", &[F32], types(&[T], &[Is(U16)])).define(
        "let bits = a.to_bits();
        (if a.is_nan() { bits | 0x400000 } else { bits + 0x7fff + (bits >> 16 & 1) } >> 16) as u16",
    ),
    internal("f16_bits", &[F32], types(&[T], &[Is(U16)])).define(
        "let size = a.abs().to_bits();
        let is_normal = size >= 0x38800000;
        let digits = if is_normal { size - 0x38000000 } else { size & 0x7fffff | 0x800000 };
        let shift = if is_normal { 13 } else { (126 - (size >> 23)).min(25) };
        let rounded = digits + (1 << shift - 1) - 1 + (digits >> shift & 1) >> shift;
        (if a.is_nan() { 0x7e00 } else { rounded.min(0x7c00) } | a.to_bits() >> 16 & 0x8000) as u16",
    ),
    Op { on: &[F16], ..TO_BITS }.define_all("(a as f32).f16_bits()"),
    Op { on: &[Bf16], ..TO_BITS }.define_all("((a as f32).to_bits() >> 16) as u16"),
    Op { on: &[F16], ..FROM_BITS }.define_all(
        "let size = a as u32 & 0x7fff;
        let rebias = if size >= 0x7c00 { 0x70000000 } else { 0x38000000 };
        let wide = if size < 0x400 { (size as f32 * 5.9604645e-8).to_bits() } else { (size << 13) + rebias };
        f16::holding(f32::from_bits(wide | (a as u32 & 0x8000) << 16))",
    ),
    Op { on: &[Bf16], ..FROM_BITS }.define_all("bf16::holding(f32::from_bits((a as u32) << 16))"),
    half("is_nan", TEST, "(a as f32).is_nan()"),
    half("is_infinite", TEST, "(a as f32).is_infinite()"),
    half("is_finite", TEST, "(a as f32).is_finite()"),
    half("is_sign_negative", TEST, "(a as f32).is_sign_negative()"),
    half("is_sign_positive", TEST, "(a as f32).is_sign_positive()"),
    compare("eq", "a as f32 == b as f32"),
    compare("ne", "a as f32 != b as f32"),
    compare("lt", "(a as f32) < b as f32"),
    compare("le", "a as f32 <= b as f32"),
    compare("gt", "a as f32 > b as f32"),
    compare("ge", "a as f32 >= b as f32"),
];
