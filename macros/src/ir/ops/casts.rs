//! `as`, and the conversions that `From` and `Float` spell differently. Floats saturate, and NaN
//! becomes 0.

use super::*;

const fn cast(from: &'static [Prim], to: &'static [Prim]) -> Op {
    Op { to, ..internal("as", from, types(&[T], &[Slot::To])) }.cuda("(($R)$a)").rust("($a as $R)")
}

/// A cast that the GPUs make of other casts.
const fn composed(from: &'static [Prim], to: &'static [Prim], definition: &'static str) -> Op {
    Op { cuda: None, ..cast(from, to) }.define(definition)
}

pub const ROWS: &[Op] = &[
    cast(&[U8, U16], &[U32]).gpus("$a"),
    cast(&[I8, I16], &[I32]).gpus("$a"),
    cast(&[U32], &[U8, U16]).gpus("($a & $TO_MAXu)"),
    cast(&[I32], &[I8]).wgsl("return ($a << 24u) >> 24u;").cuda("int((signed char)$a)"),
    cast(&[I32], &[I16]).wgsl("return ($a << 16u) >> 16u;").cuda("int((short)$a)"),
    composed(FLOATS, NARROW, "(a as i32).clamp($TO_MIN, $TO_MAX) as $R"),
    composed(INTEGERS, NARROW, "a as $TO_WIDE as $R"),
    composed(&[Bool], NARROW, "a as $TO_WIDE as $R"),
    composed(NARROW, &[F32, F64, U32, I32, U64, I64, Usize], "a as $W as $R"),
    cast(&[F32], &[U32]).cuda("__float2uint_rz($a)").wgsl(
        "if kw_is_nan_f32($a) { return 0u; }
        return select(u32($a), 0xffffffffu, $a >= 4294967296.0f);",
    ),
    cast(&[F32], &[I32]).cuda("__float2int_rz($a)").wgsl(
        "if kw_is_nan_f32($a) { return 0i; }
        return select(i32($a), 0x7fffffffi, $a >= 2147483648.0f);",
    ),
    // With 64 bits on either side, CUDA's conversions give NaN the top bit.
    cast(&[F64], &[U32]).cuda("return isnan($a) ? 0 : __double2uint_rz($a);"),
    cast(&[F64], &[I32]).cuda("return isnan($a) ? 0 : __double2int_rz($a);"),
    cast(FLOATS, &[I64]).cuda("return isnan($a) ? 0 : __double2ll_rz($a);"),
    cast(FLOATS, &[U64, Usize]).cuda("return isnan($a) ? 0 : __double2ull_rz($a);").define(
        "if !(a >= 4294967296.0) { return a as u32 as usize; }
        if a >= 18446744073709551616.0 { return !0; }
        ((a.to_bits() & 0x7fffff | 0x800000) as usize) << ((a.to_bits() >> 23) - 150)",
    ),
    cast(&[Usize], &[F32]).define(
        "let shift = 32 - ((a >> 32) as u32).leading_zeros();
        let lost = shift > 0 && a << (64 - shift) != 0;
        ((a >> shift) as u32 | lost as u32) as f32 * f32::from_bits((127 + shift) << 23)",
    ),
    cast(&[Usize], &[Usize]).gpus("$a"),
    cast(&[Usize], &[F64, U32, I32, U64, I64]).wgsl("$R($a.x)"),
    cast(&[I32], &[Usize]).wgsl("return vec2(u32($a), u32($a >> 31u));"),
    cast(&[U32, U64, I64, Bool], &[Usize]).wgsl("vec2(u32($a), 0u)"),
    cast(&[Bool], FLOATS).wgsl("$R($a)").rust("$R::from($a)"),
    cast(&[Bool], &[Bool]).gpus("$a"),
    cast(FLOATS, FLOATS).derivative(Linear).wgsl("$R($a)"),
    cast(&[U32, I32, U64, I64, Bool], &[F32, F64, U32, I32, U64, I64]).wgsl("$R($a)"),
];
