//! 16-bit floats, and the bits of floats.
//!
//! The sign of a zero and the bits of a NaN may differ from Rust's, so `regular` replaces those
//! values before bits are read. No form makes a subnormal `f32`, which wgpu may take for zero.

use super::Form;

pub const FORMS: &[Form] = &[
    ("f32", "`f16|bf16`::from_f32(`f32`).to_f32()"),
    ("f32", "f32::from(`f16|bf16`::from_f32(`f32`))"),
    ("f32", "regular(f16::from_bits(`u16`).to_f32())"),
    ("f32", "bf16::from_bits(`u16` & 0xbfff | 0x3000).to_f32()"),
    ("f32", "`[f32; 3]`.map(bf16::from_f32)[`pure usize` % 3].to_f32()"),
    ("f32", "{ let mut own = f16::ONE; if `bool` { own = f16::from_f32(`f32`) } own.to_f32() }"),
    ("Int", "`f16|bf16`::from_f32(regular(`f32`)).to_bits() as Int"),
    (
        "Int",
        "f16::from_f32((`i32` % 99999) as f32 * `0.5|0.0078125|9.313226e-10`).to_bits() as Int",
    ),
    ("bool", "`f16|bf16`::from_bits(`u16`).`is_nan|is_finite|is_infinite`()"),
    ("bool", "f16::from_f32(`f32`) `<|>=|==|!=` f16::from_f32(`f32`)"),
    ("f32", "f32::from_be_bytes(regular(`f32`).to_be_bytes())"),
    ("f32", "f32::from_le_bytes([`known u8`, `known u8`, `known u8`, 0xc1])"),
    ("Int", "regular(`f32`).`to_le_bytes|to_be_bytes`()[`pure usize` % 4] as Int"),
    ("Ordering", "regular(`f32`).total_cmp(&regular(`f32`))"),
    ("()", "`mut [f32; 3]`.sort_by(|a, b| regular(*a).total_cmp(&regular(*b)))"),
];
