//! Methods of the integers. C++ leaves signed overflow undefined, so it computes in `unsigned`.

use super::*;

pub const ROWS: &[Op] = &[
    method("wrapping_add", INTEGERS, BINARY)
        .wgsl("($a + $b)")
        .cuda("$C(unsigned($a) + unsigned($b))"),
    method("wrapping_sub", INTEGERS, BINARY)
        .wgsl("($a - $b)")
        .cuda("$C(unsigned($a) - unsigned($b))"),
    method("wrapping_mul", INTEGERS, BINARY)
        .wgsl("($a * $b)")
        .cuda("$C(unsigned($a) * unsigned($b))"),
    method("wrapping_neg", INTEGERS, UNARY).gpus("kw_wrapping_sub_$T(0, $a)"),
    method("min", INTEGERS, BINARY).gpus("min($a, $b)"),
    method("max", INTEGERS, BINARY).gpus("max($a, $b)"),
    method("clamp", INTEGERS, TERNARY).gpus("min(max($a, $b), $c)").rust("$T::max($a, $b).min($c)"),
    method("abs", &[I32], UNARY)
        .wgsl("abs($a)")
        .cuda("return $a < 0 ? kw_wrapping_neg_$T($a) : $a;")
        .rust("$T::wrapping_abs($a)"),
];
