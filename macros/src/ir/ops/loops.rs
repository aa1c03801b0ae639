//! Internal rows for indexing, for iterators, and for parallel loops and their derivatives.

use super::*;

pub const ROWS: &[Op] = &[
    // Clamps the index `a` to `b`, an array's last index.
    internal("in_range", &[Usize], types(&[T, T], &[Is(U32)])).define("a.min(b) as u32"),
    // An index into a slice parameter, which is shorter than the greatest `u32`.
    internal("slice_index", &[Usize], COUNT).define("a.min(0xffff_ffff) as u32"),
    // The position of item `c` of the view of `b` items at `a`, counted from 1. It is 0 for none.
    internal("ordinal", &[U32], TERNARY).define("if c < b { a + c + 1 } else { 0 }"),
    // The sum and the product of no numbers. The operand gives only their type.
    internal("empty_sum", FLOATS, UNARY).define("-0.0"),
    internal("empty_sum", INTEGERS, UNARY).define("0"),
    internal("empty_product", FLOATS, UNARY).define("1.0"),
    internal("empty_product", INTEGERS, UNARY).define("1"),
    // For iterators' adapters. A loop counter has its range's type, but is read as unsigned.
    internal("position", INTEGERS, types(&[T], &[Is(Usize)])).define("a as $U as usize"),
    internal("at_most", INTEGERS, types(&[T, Is(Usize)], &[T])).define("a.position().min(b) as $T"),
    internal("strides", INTEGERS, types(&[T, Is(Usize)], &[T])).define("(a.position() / b) as $T"),
    // The turns of a loop over slices whose last turn is `a`, if `b` says that it has any. More than
    // any slice could need come from a subtraction that wrapped, as in `0..x.len() - 1`.
    internal("turns", &[Usize], types(&[T, Is(Bool)], &[Is(U32)]))
        .define("if b && a < 0xf000_0000 { a as u32 + 1 } else { 0 }"),
    // `if b > a { b } else { a }`, and the same with `<`. Unlike `max` and `min`, they keep a NaN `a`.
    internal("raise", FLOATS, BINARY)
        .slopes(&["if b > a { 0.0 } else { 1.0 }", "if b > a { 1.0 } else { 0.0 }"])
        .define("b.pick(a, b > a)"),
    internal("lower", FLOATS, BINARY)
        .slopes(&["if b < a { 0.0 } else { 1.0 }", "if b < a { 1.0 } else { 0.0 }"])
        .define("b.pick(a, b < a)"),
    // The same with `>=` and `<=`, which give `b` its slope at a tie.
    internal("raise_on_tie", FLOATS, BINARY)
        .slopes(&["if b >= a { 0.0 } else { 1.0 }", "if b >= a { 1.0 } else { 0.0 }"])
        .define("b.pick(a, b >= a)"),
    internal("lower_on_tie", FLOATS, BINARY)
        .slopes(&["if b <= a { 0.0 } else { 1.0 }", "if b <= a { 1.0 } else { 0.0 }"])
        .define("b.pick(a, b <= a)"),
    internal("raise", INTEGERS, BINARY).define("a.max(b)"),
    internal("lower", INTEGERS, BINARY).define("a.min(b)"),
    // The slope of a maximum or minimum `b` by one of its terms `a`, where `c` of those tie.
    internal("extremum_slope", FLOATS, TERNARY)
        .define("if a == b { 1.0 / c.max(1.0) } else { 0.0 }"),
    // The slope of a product by its factor `a`, where `c` factors are zero and the rest make `b`.
    internal("product_slope", FLOATS, TERNARY)
        .define("if c == 0.0 { b / a } else if c == 1.0 && a == 0.0 { b } else { 0.0 }"),
];
