//! The const data that describes a kernel.

/// A kernel in both shader languages. It knows of one element, and nothing of buffers.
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
}

impl Def {
    /// Stands in for a kernel that failed to compile, so that its callers need not.
    pub const REFUSED: Self = Self {
        name: "",
        symbol: "",
        params: &[],
        result: TypeLayout { wgsl: "", cuda: "", leaves: &[] },
        wide_type: "",
        wgsl: Source { support: &[], text: "" },
        cuda: Source { support: &[], text: "" },
        callees: &[],
        constants: |_| {},
    };

    /// The name, use and type of a launch's operand: a parameter, or after those a map's output.
    pub(crate) fn operand(&self, index: usize) -> (&'static str, Access, &TypeLayout) {
        let param = self.params.get(index).map(|param| (param.name, param.access, &param.layout));
        param.unwrap_or(("out", Access::Write, &self.result))
    }
}

/// A kernel's text in one language.
pub struct Source {
    /// The types and helpers that `text` needs, each after those that it needs itself.
    pub support: &'static [&'static str],
    /// The function, with holes for the linker: `$self$`, `$call0$`, `$const0$` and so on.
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
pub struct TypeLayout {
    pub wgsl: &'static str,
    pub cuda: &'static str,
    pub leaves: &'static [Leaf],
}

macro_rules! primitives {
    ($($name:ident: $prim:ident, $wgsl:literal, $cuda:literal;)*) => {$(
        pub const $name: Self = Self { wgsl: $wgsl, cuda: $cuda, leaves: &[Leaf { path: "", prim: Prim::$prim }] };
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
        self.is_primitive() && matches!(self.leaves[0].prim, Prim::F32 | Prim::F64)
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
    pub(crate) fn words(self) -> usize {
        if matches!(self, Self::F64 | Self::U64 | Self::I64 | Self::Usize) { 2 } else { 1 }
    }
}
