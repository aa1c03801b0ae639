//! `as`, under the name of the type cast to. Floats saturate, and NaN becomes 0.

use super::*;

const fn cast(name: &'static str, from: &'static [Prim], to: Prim) -> Op {
    internal(name, from, types(&[Slot::T], Slot::Is(to)))
}

pub const ROWS: &[Op] = &[
    cast("as_f32", NUMBERS, F32).wgsl("f32($a)").cuda("float($a)").rust("($a as f32)"),
    cast("as_u32", &[U32, I32, Bool], U32).wgsl("u32($a)").cuda("unsigned($a)").rust("($a as u32)"),
    cast("as_i32", &[U32, I32, Bool], I32).wgsl("i32($a)").cuda("int($a)").rust("($a as i32)"),
    cast("as_bool", &[Bool], Bool).everywhere("$a"),
    cast("as_u32", &[F32], U32)
        .wgsl(
            "if kw_is_nan_f32($a) { return 0u; }
            return select(u32($a), 0xffffffffu, $a >= 4294967296.0f);",
        )
        .cuda("__float2uint_rz($a)")
        .rust("($a as u32)"),
    cast("as_i32", &[F32], I32)
        .wgsl(
            "if kw_is_nan_f32($a) { return 0i; }
            return select(i32($a), 0x7fffffffi, $a >= 2147483648.0f);",
        )
        .cuda("__float2int_rz($a)")
        .rust("($a as i32)"),
];
