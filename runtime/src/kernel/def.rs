//! The const data that describes a kernel.

/// A kernel in both shader languages. It knows of one element, and nothing of buffers.
pub struct Def {
    pub name: &'static str,
    /// The name, in characters that every target accepts.
    pub symbol: &'static str,
    pub params: &'static [ParamDef],
    /// Has no leaves if the kernel returns nothing.
    pub result: Shape,
    pub wgsl: Source,
    pub cuda: Source,
    pub callees: &'static [&'static Def],
    /// Appends the words of the `const`s that the kernel uses.
    pub constants: fn(&mut Vec<u32>),
}

impl Def {
    /// Stands in for a kernel that failed to compile, so that its callers need not.
    pub const REFUSED: Self = Self {
        name: "",
        symbol: "",
        params: &[],
        result: Shape { wgsl: "", cuda: "", leaves: &[] },
        wgsl: Source { support: &[], text: "" },
        cuda: Source { support: &[], text: "" },
        callees: &[],
        constants: |_| {},
    };
}

pub struct Source {
    /// The types and helpers that `text` needs, each after those that it needs itself.
    pub support: &'static [&'static str],
    /// The function, with holes for the linker: `$self$`, `$call0$`, `$word0$` and so on.
    pub text: &'static str,
}

pub struct ParamDef {
    pub name: &'static str,
    pub access: Access,
    pub shape: Shape,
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

/// A type: its name in each language, and the primitives in it, one for each of its words.
pub struct Shape {
    pub wgsl: &'static str,
    pub cuda: &'static str,
    pub leaves: &'static [Leaf],
}

impl Shape {
    pub(crate) fn words(&self) -> usize {
        self.leaves.len()
    }

    pub(crate) fn is_primitive(&self) -> bool {
        matches!(self.leaves, [Leaf { path: "", .. }])
    }
}

pub struct Leaf {
    /// What follows a variable's name to reach the primitive, in either language: `.gain_0`.
    pub path: &'static str,
    pub prim: Prim,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prim {
    F32,
    U32,
    I32,
    Bool,
}
