//! The integers' bit methods. `u32` uses each target's intrinsics, and other types build on `u32`.

use super::*;

const WIDE: &[Prim] = &[U64, Usize];
const SHORT: &[Prim] = &[U8, U16];

pub const ROWS: &[Op] = &[
    method("count_ones", &[U32], COUNT).wgsl("countOneBits($a)").cuda("unsigned(__popc($a))"),
    method("count_ones", WIDE, COUNT)
        .define("(a as u32).count_ones() + ((a >> 32) as u32).count_ones()"),
    method("count_ones", SHORT, COUNT).define("(a as u32).count_ones()"),
    method("count_ones", SIGNED, COUNT).define("(a as $U).count_ones()"),
    method("leading_zeros", &[U32], COUNT)
        .wgsl("countLeadingZeros($a)")
        .cuda("unsigned(__clz($a))"),
    method("leading_zeros", WIDE, COUNT).define(
        "let high = (a >> 32) as u32;
        if high != 0 { high.leading_zeros() } else { 32 + (a as u32).leading_zeros() }",
    ),
    method("leading_zeros", SHORT, COUNT).define("(a as u32).leading_zeros() + $BITS - 32"),
    method("leading_zeros", SIGNED, COUNT).define("(a as $U).leading_zeros()"),
    method("reverse_bits", &[U32], UNARY).wgsl("reverseBits($a)").cuda("__brev($a)"),
    method("reverse_bits", WIDE, UNARY).define(
        "((a as u32).reverse_bits() as $T) << 32 | ((a >> 32) as u32).reverse_bits() as $T",
    ),
    method("reverse_bits", SHORT, UNARY).define("((a as u32).reverse_bits() >> 32 - $BITS) as $T"),
    method("reverse_bits", SIGNED, UNARY).define("(a as $U).reverse_bits() as $T"),
    method("swap_bytes", &[U32], UNARY)
        .define("(a & 0x00ff00ff).rotate_right(8) | (a & 0xff00ff00).rotate_left(8)"),
    method("swap_bytes", WIDE, UNARY)
        .define("((a as u32).swap_bytes() as $T) << 32 | ((a >> 32) as u32).swap_bytes() as $T"),
    method("swap_bytes", SHORT, UNARY).define("a.rotate_left(8)"),
    method("swap_bytes", SIGNED, UNARY).define("(a as $U).swap_bytes() as $T"),
    method("count_zeros", INTEGERS, COUNT).define("(!a).count_ones()"),
    method("leading_ones", INTEGERS, COUNT).define("(!a).leading_zeros()"),
    method("trailing_zeros", INTEGERS, COUNT).define("(!a & (a - 1)).count_ones()"),
    method("trailing_ones", INTEGERS, COUNT).define("(!a).trailing_zeros()"),
    method("rotate_left", INTEGERS, BY_COUNT).define("a << b | (a as $U >> (0 - b)) as $T"),
    method("rotate_right", INTEGERS, BY_COUNT).define("a.rotate_left(0 - b)"),
    method("unbounded_shl", INTEGERS, BY_COUNT).define("if b < $BITS { a << b } else { 0 }"),
    method("unbounded_shr", INTEGERS, BY_COUNT)
        .define("if b < $BITS { a >> b } else { a >> $BITS - 1 >> 1 }"),
    method("to_le", INTEGERS, UNARY).define("a"),
    method("from_le", INTEGERS, UNARY).define("a"),
    method("to_be", INTEGERS, UNARY).define("a.swap_bytes()"),
    method("from_be", INTEGERS, UNARY).define("a.swap_bytes()"),
];
