//! The const data that describes a kernel.

use super::{RowDef, SliceDef};
use crate::base::Format;

/// A kernel in both shader languages. It knows of one element or one row, and nothing of buffers.
#[derive(Clone, Copy)]
pub struct Def {
    pub name: &'static str,
    /// The name, in characters that every target accepts.
    pub symbol: &'static str,
    pub params: &'static [ParamDef],
    /// Has no leaves if the kernel returns nothing.
    pub result: TypeLayout,
    /// A type that the kernel itself uses and that WGSL lacks, or else empty.
    pub wide_type: &'static str,
    pub wgsl: Source,
    pub cuda: Source,
    pub callees: &'static [&'static Def],
    /// Appends the words of each `const` that the kernel uses.
    pub constants: fn(&mut Vec<Vec<u32>>),
    /// `None` unless the kernel takes slices.
    pub rows: Option<&'static RowDef>,
    /// Whether it only returns its one parameter, which is a number of 32 or 64 bits.
    pub is_identity: bool,
}

impl Def {
    /// Stands in for a kernel that failed to compile, so that its callers need not.
    pub const REFUSED: Self = Self {
        name: "",
        symbol: "",
        params: &[],
        result: TypeLayout { wgsl: "", cuda: "", leaves: &[], narrow: None },
        wide_type: "",
        wgsl: Source { support: &[], text: "" },
        cuda: Source { support: &[], text: "" },
        callees: &[],
        constants: |_| {},
        rows: None,
        is_identity: false,
    };

    pub(crate) fn constant_words(&self) -> Vec<Vec<u32>> {
        let mut constants = Vec::new();
        (self.constants)(&mut constants);
        constants
    }

    /// The most packs that a GPU's thread may take in a round. Each is a copy of the kernel and of the
    /// code for its values, and drivers are slow to compile many copies of a large one.
    pub(crate) fn most_unroll(&self) -> usize {
        let layouts = self.params.iter().map(|param| &param.layout).chain([&self.result]);
        (64 / layouts.map(TypeLayout::words).max().unwrap_or(1).max(1)).max(1)
    }

    /// `None` unless this operand is a slice. Its layout is then that of an item.
    pub(crate) fn slice(&self, operand: usize) -> Option<&'static SliceDef> {
        self.rows?.slices.get(operand)?.as_ref()
    }

    /// The name, use and type of a launch's operand: a parameter, or after those a map's output.
    pub(crate) fn operand(&self, index: usize) -> (&'static str, Access, &TypeLayout) {
        let param = self.params.get(index).map(|param| (param.name, param.access, &param.layout));
        param.unwrap_or(("out", Access::Write, &self.result))
    }
}

/// A kernel's text in one language.
#[derive(Clone, Copy)]
pub struct Source {
    /// The types and helpers that `text` needs, each after those that it needs itself.
    pub support: &'static [&'static str],
    /// The function, with holes for the linker: `$self$`, `$call0$`, `$const0$`, `$len0$` and so on.
    pub text: &'static str,
}

pub struct ParamDef {
    pub name: &'static str,
    pub access: Access,
    pub layout: TypeLayout,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    /// A `&mut` whose old value is never needed.
    Write,
    Update,
}

impl Access {
    pub(crate) fn reads(self) -> bool {
        self != Self::Write
    }

    pub(crate) fn writes(self) -> bool {
        self != Self::Read
    }
}

/// A type: its name in each language, and the primitives in it.
#[derive(Clone, Copy)]
pub struct TypeLayout {
    pub wgsl: &'static str,
    pub cuda: &'static str,
    pub leaves: &'static [Leaf],
    /// For a primitive of 8 or 16 bits, the format that its tensors must have. Its leaf is widened.
    pub narrow: Option<Format>,
}

macro_rules! primitives {
    ($($name:ident: $prim:ident, $wgsl:literal, $cuda:literal;)*) => {$(
        pub const $name: Self = Self { wgsl: $wgsl, cuda: $cuda, leaves: &[Leaf { path: "", prim: Prim::$prim }], narrow: None };
    )*};
}

impl TypeLayout {
    primitives! {
        F32: F32, "f32", "float";
        F64: F64, "f64", "double";
        U32: U32, "u32", "unsigned";
        I32: I32, "i32", "int";
        U64: U64, "u64", "unsigned long long";
        I64: I64, "i64", "long long";
        USIZE: Usize, "vec2<u32>", "unsigned long long";
        BOOL: Bool, "bool", "bool";
    }

    pub const U8: Self = Self { narrow: Some(Format::U8), ..Self::U32 };
    pub const U16: Self = Self { narrow: Some(Format::U16), ..Self::U32 };
    pub const I8: Self = Self { narrow: Some(Format::I8), ..Self::I32 };
    pub const I16: Self = Self { narrow: Some(Format::I16), ..Self::I32 };
    pub const F16: Self = Self { narrow: Some(Format::F16), ..Self::F32 };
    pub const BF16: Self = Self { narrow: Some(Format::Bf16), ..Self::F32 };

    pub(crate) fn words(&self) -> usize {
        self.leaves.iter().map(|leaf| leaf.prim.words()).sum()
    }

    /// The index of each primitive's first word, and that primitive.
    pub(crate) fn placed(&self) -> impl Iterator<Item = (usize, &'static Leaf)> + use<> {
        self.leaves
            .iter()
            .scan(0, |next, leaf| Some((std::mem::replace(next, *next + leaf.prim.words()), leaf)))
    }

    pub(crate) fn is_primitive(&self) -> bool {
        matches!(self.leaves, [Leaf { path: "", .. }])
    }

    pub(crate) fn is_float(&self) -> bool {
        self.narrow.is_none()
            && matches!(self.leaves, [Leaf { path: "", prim: Prim::F32 | Prim::F64 }])
    }
}

/// One primitive within a type.
pub struct Leaf {
    /// What follows a variable's name to reach the primitive, in either language: `.gain_0`.
    pub path: &'static str,
    pub prim: Prim,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prim {
    F32,
    F64,
    U32,
    I32,
    U64,
    I64,
    Usize,
    Bool,
}

impl Prim {
    /// The format that stores it whole. A `usize` has none, since its size differs between devices.
    pub(crate) fn format(self) -> Option<Format> {
        match self {
            Self::F32 => Some(Format::F32),
            Self::F64 => Some(Format::F64),
            Self::U32 => Some(Format::U32),
            Self::I32 => Some(Format::I32),
            Self::U64 => Some(Format::U64),
            Self::I64 => Some(Format::I64),
            Self::Bool => Some(Format::Bool),
            Self::Usize => None,
        }
    }

    pub(crate) fn words(self) -> usize {
        if matches!(self, Self::F64 | Self::U64 | Self::I64 | Self::Usize) { 2 } else { 1 }
    }
}
