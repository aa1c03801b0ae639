//! The table of operators, casts and methods: each one's types, and its form in every target.
//!
//! A form names its operands `$a`, `$b` and `$c`, and the type that it is used on `$T` (in C++, `$C`). It is
//! either an expression that uses each operand once, or the body of a helper function, known by
//! its `return`. A form may call any row as `kw_<name>_<type>`.

mod casts;
mod floats;
mod integers;
mod maths;
mod operators;

use super::Prim::{self, Bool, F32, I32, U32};

pub struct Op {
    pub name: &'static str,
    pub spelling: Spelling,
    /// The types that `$T` may be.
    pub on: &'static [Prim],
    pub types: Types,
    pub wgsl: &'static str,
    pub cuda: &'static str,
    /// A Rust expression, where the CPU does not simply call the method of this name.
    pub rust: Option<&'static str>,
}

/// How a kernel's source refers to a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    /// `x.name(..)` or `f32::name(x, ..)`.
    Method,
    /// Not by name: an operator, a cast, or a part of other rows.
    Internal,
}

#[derive(Clone, Copy)]
pub struct Types {
    pub operands: &'static [Slot],
    pub result: Slot,
}

#[derive(Clone, Copy)]
pub enum Slot {
    /// The type that the row is used on.
    T,
    Is(Prim),
}

/// A row, on one of its types.
#[derive(Clone, Copy)]
pub struct Instance {
    pub op: &'static Op,
    pub on: Prim,
}

impl Instance {
    pub fn resolve(self, slot: Slot) -> Prim {
        match slot {
            Slot::T => self.on,
            Slot::Is(prim) => prim,
        }
    }
}

pub fn all() -> impl Iterator<Item = &'static Op> {
    [operators::ROWS, casts::ROWS, integers::ROWS, floats::ROWS, maths::ROWS].into_iter().flatten()
}

/// The rows of one name all have the same [`Types`], so any serves until `$T` is known.
pub fn named(name: &str) -> Option<&'static Op> {
    all().find(|op| op.name == name)
}

pub fn find(name: &str, on: Prim) -> Option<Instance> {
    all().find(|op| op.name == name && op.on.contains(&on)).map(|op| Instance { op, on })
}

const INTEGERS: &[Prim] = &[U32, I32];
const NUMBERS: &[Prim] = &[F32, U32, I32];

const UNARY: Types = types(&[Slot::T], Slot::T);
const BINARY: Types = types(&[Slot::T, Slot::T], Slot::T);
const TERNARY: Types = types(&[Slot::T, Slot::T, Slot::T], Slot::T);
const TEST: Types = types(&[Slot::T], Slot::Is(Bool));

const fn types(operands: &'static [Slot], result: Slot) -> Types {
    Types { operands, result }
}

const fn method(name: &'static str, on: &'static [Prim], types: Types) -> Op {
    Op { name, spelling: Spelling::Method, on, types, wgsl: "", cuda: "", rust: None }
}

const fn internal(name: &'static str, on: &'static [Prim], types: Types) -> Op {
    Op { spelling: Spelling::Internal, ..method(name, on, types) }
}

impl Op {
    const fn wgsl(self, wgsl: &'static str) -> Self {
        Self { wgsl, ..self }
    }

    const fn cuda(self, cuda: &'static str) -> Self {
        Self { cuda, ..self }
    }

    const fn rust(self, rust: &'static str) -> Self {
        Self { rust: Some(rust), ..self }
    }

    const fn gpus(self, form: &'static str) -> Self {
        self.wgsl(form).cuda(form)
    }

    const fn everywhere(self, form: &'static str) -> Self {
        self.gpus(form).rust(form)
    }
}
