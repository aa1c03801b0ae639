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
    U8,
    I8,
    U16,
    I16,
    F16,
    Bf16,
}

use Prim::*;

impl Prim {
    pub const ALL: [Self; 14] =
        [F32, F64, U32, I32, U64, I64, Usize, Bool, U8, I8, U16, I16, F16, Bf16];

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
            U8 => "u8",
            I8 => "i8",
            U16 => "u16",
            I16 => "i16",
            F16 => "f16",
            Bf16 => "bf16",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|prim| prim.name() == name)
    }

    /// Whether it is a float that kernels compute with. They only convert the 16-bit ones.
    pub fn is_float(self) -> bool {
        matches!(self, F32 | F64)
    }

    pub fn is_half(self) -> bool {
        matches!(self, F16 | Bf16)
    }

    pub fn is_integer(self) -> bool {
        !self.is_float() && !self.is_half() && self != Bool
    }

    pub fn is_signed(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    /// Whether it has 8 or 16 bits, which no GPU register has.
    pub fn is_narrow(self) -> bool {
        self.bits() < 32
    }

    /// The type that holds its values in a register. For all but the narrow types, that is itself.
    pub fn widened(self) -> Self {
        match self {
            U8 | U16 => U32,
            I8 | I16 => I32,
            F16 | Bf16 => F32,
            _ => self,
        }
    }

    pub fn bits(self) -> usize {
        match self {
            U8 | I8 => 8,
            U16 | I16 | F16 | Bf16 => 16,
            F32 | U32 | I32 | Bool => 32,
            F64 | U64 | I64 | Usize => 64,
        }
    }

    /// The size in 32-bit words.
    pub fn words(self) -> usize {
        self.bits().div_ceil(32)
    }

    /// The unsigned integer of the same size.
    pub fn unsigned(self) -> Self {
        match self {
            U8 | I8 => U8,
            U16 | I16 | F16 | Bf16 => U16,
            F32 | U32 | I32 | Bool => U32,
            F64 | U64 | I64 => U64,
            Usize => Usize,
        }
    }

    /// The signed integer of the same size.
    pub fn signed(self) -> Self {
        match self.bits() {
            8 => I8,
            16 => I16,
            32 => I32,
            _ => I64,
        }
    }

    /// An integer's least and greatest values.
    pub fn range(self) -> (i128, i128) {
        let count = 1_i128 << self.bits();
        if self.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
    }

    /// Wraps `value` into this integer type's range, as `as` does.
    pub fn wrap(self, value: i128) -> i128 {
        let (least, greatest) = self.range();
        value.wrapping_sub(least).rem_euclid(greatest - least + 1) + least
    }
}
