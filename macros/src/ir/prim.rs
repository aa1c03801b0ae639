//! The primitive types.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Prim {
    F32,
    F64,
    U32,
    I32,
    U64,
    I64,
    /// 64 bits, as on the host. WGSL holds it in two words, so that indexing works on any adapter.
    Usize,
    Bool,
}

use Prim::*;

impl Prim {
    pub const ALL: [Self; 8] = [F32, F64, U32, I32, U64, I64, Usize, Bool];

    pub fn name(self) -> &'static str {
        match self {
            F32 => "f32",
            F64 => "f64",
            U32 => "u32",
            I32 => "i32",
            U64 => "u64",
            I64 => "i64",
            Usize => "usize",
            Bool => "bool",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|prim| prim.name() == name)
    }

    pub fn is_float(self) -> bool {
        matches!(self, F32 | F64)
    }

    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Bool
    }

    pub fn is_signed(self) -> bool {
        matches!(self, I32 | I64)
    }

    /// The size in 32-bit words.
    pub fn words(self) -> usize {
        if matches!(self, F64 | U64 | I64 | Usize) { 2 } else { 1 }
    }

    /// The unsigned integer of the same size.
    pub fn unsigned(self) -> Self {
        match self {
            F32 | U32 | I32 | Bool => U32,
            F64 | U64 | I64 => U64,
            Usize => Usize,
        }
    }

    /// The signed integer of the same size.
    pub fn signed(self) -> Self {
        if self.words() == 1 { I32 } else { I64 }
    }

    /// An integer's least and greatest values.
    pub fn range(self) -> (i128, i128) {
        let count = 1_i128 << (32 * self.words());
        if self.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
    }

    /// Wraps `value` into this integer type's range, as `as` does.
    pub fn wrap(self, value: i128) -> i128 {
        let (least, greatest) = self.range();
        value.wrapping_sub(least).rem_euclid(greatest - least + 1) + least
    }
}
