//! The *op table*. Each row is an operator, cast or method, with its types, accuracy, derivative
//! and code for every target. The tests and the reference page are generated from it too.
//!
//! A row has a *template* for a target, or falls back on its *definition*:
//!
//! - A template is target code over `$a`, `$b` and `$c`: an expression that uses each once, or, if
//!   it has a `return`, the body of a helper function. It may call a row as `kw_<name>_<type>`.
//! - A definition is the body of a kernel with parameters `a`, `b` and `c`, and is compiled like
//!   any other. It may call every row as a method.
//!
//! Both may use the placeholders of [`Instance::specialize`].

mod bits;
mod casts;
mod floats;
mod halves;
mod integers;
mod loops;
mod maths;
mod operators;
mod overflow;
mod trigonometry;

use self::Derivative::{Linear, NonDifferentiable, Zero};
use self::Slot::{Is, Signed, T, Unsigned};
use super::Prim::{self, Bf16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Usize};

pub struct Op {
    pub name: &'static str,
    /// Whether kernels can call it as `x.name(..)` or `f32::name(x, ..)`. Other rows are operators,
    /// casts, and helpers of other rows.
    pub is_method: bool,
    /// The types that `$T` may be.
    pub on: &'static [Prim],
    /// For a cast, the possible target types.
    pub to: &'static [Prim],
    pub types: OpTypes,
    #[allow(dead_code, reason = "the tests and the reference page read it")]
    pub accuracy: Accuracy,
    pub wgsl: Option<&'static str>,
    pub cuda: Option<&'static str>,
    pub cpu: CpuImpl,
    pub definition: Option<&'static str>,
    pub derivative: Derivative,
}

/// How a row is differentiated. At kinks the choices are PyTorch's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Derivative {
    /// The result is not a float, or kernels cannot call the row.
    NotApplicable,
    /// Piecewise constant, as `floor` is.
    Zero,
    /// Linear, so the tangent goes through the same row.
    Linear,
    /// The *slope*, or partial derivative, for each float operand: a definition that may also name
    /// the result `r`.
    Slopes(&'static [&'static str]),
    /// A compile error to differentiate: `to_bits` would silently lose the tangent.
    NonDifferentiable,
}

/// How the CPU computes a row.
#[derive(Clone, Copy)]
pub enum CpuImpl {
    /// Calls the standard library's method of this name.
    Standard,
    /// A template that is a Rust expression.
    Template(&'static str),
    /// Uses the definition, as where the standard library could panic.
    Definition,
    /// Uses the definition for `f32`, since a loop can vectorise that but not a library call.
    Vectorized,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Accuracy {
    /// Rust's result on every back end.
    Exact,
    /// Rust's result on the CPU and CUDA, and within WGSL's bounds on wgpu.
    Rounded,
    /// Within this many ULPs of the true value: an `f64` expression over the operands.
    Within(&'static str),
}

#[derive(Clone, Copy)]
pub struct OpTypes {
    pub operands: &'static [Slot],
    /// More than one result makes a tuple.
    pub results: &'static [Slot],
}

/// The type of an operand or result, in terms of the type `T` that the row is instantiated for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    T,
    /// The integers of `T`'s size.
    Unsigned,
    Signed,
    /// A cast's target type.
    To,
    Is(Prim),
}

/// A row instantiated for one type `on` and, if it is a cast, one target type `to`.
#[derive(Clone, Copy)]
pub struct Instance {
    pub op: &'static Op,
    pub on: Prim,
    pub to: Option<Prim>,
}

impl Slot {
    pub fn resolve(self, on: Prim, to: Option<Prim>) -> Prim {
        match self {
            T => on,
            Unsigned => on.unsigned(),
            Signed => on.signed(),
            Self::To => to.unwrap_or(on),
            Is(prim) => prim,
        }
    }
}

impl Instance {
    pub fn operands(self) -> Vec<Prim> {
        self.op.types.operands.iter().map(|slot| slot.resolve(self.on, self.to)).collect()
    }

    pub fn results(self) -> Vec<Prim> {
        self.op.types.results.iter().map(|slot| slot.resolve(self.on, self.to)).collect()
    }

    /// A name that is unique among instances, such as `min_f32` or `as_u32_f32`.
    pub fn symbol(self) -> String {
        let to = self.to.map(|to| format!("{}_", to.name())).unwrap_or_default();
        format!("{}_{to}{}", self.op.name, self.on.name())
    }

    /// Replaces the type placeholders in `text`. `spell` names a type in the text's language.
    pub fn specialize(self, text: &str, spell: impl Fn(Prim) -> &'static str) -> String {
        let (on, (least, greatest)) = (self.on, self.on.range());
        let (bits, name, result) = (on.bits(), on.name(), self.results()[0]);
        let placeholders = [
            // The limits of a cast's target, and the type that holds it in a register.
            ("$TO_MIN", format!("({})", result.range().0)),
            ("$TO_MAX", result.range().1.to_string()),
            ("$TO_WIDE", spell(result.widened()).into()),
            // An integer's limits and width, and the bits of a float's fraction.
            ("$MIN", format!("({least}{name})")),
            ("$MAX", format!("{greatest}{name}")),
            ("$BITS", bits.to_string()),
            ("$FRACTION", if bits == 32 { "23" } else { "52" }.into()),
            // The suffix of a C function's name, as in `sqrtf`, and of a row's helper function.
            ("$f", if on == F32 { "f" } else { "" }.into()),
            ("_$T(", format!("_{name}(")),
            // The type, its widened form, the unsigned and signed integers of its size, and the
            // result's type.
            ("$T", spell(on).into()),
            ("$W", spell(on.widened()).into()),
            ("$U", spell(on.unsigned()).into()),
            ("$S", spell(on.signed()).into()),
            ("$R", spell(result).into()),
        ];
        placeholders.iter().fold(text.to_owned(), |text, (mark, value)| text.replace(mark, value))
    }
}

pub fn all() -> impl Iterator<Item = &'static Op> {
    let operators =
        [operators::ROWS, operators::COMPARISONS.as_flattened(), casts::ROWS, loops::ROWS];
    let integers = [integers::ROWS, overflow::ROWS, bits::ROWS];
    let floats = [floats::ROWS, maths::ROWS, trigonometry::ROWS, halves::ROWS];
    operators.into_iter().chain(integers).chain(floats).flatten()
}

/// Any row of this name. They share their [`OpTypes`], so any serves until `$T` is inferred.
pub fn named(name: &str) -> Option<&'static Op> {
    all().find(|op| op.name == name)
}

/// The first row that matches, so a row for one type overrides a later, more general one.
pub fn find(name: &str, on: Prim, to: Option<Prim>) -> Option<Instance> {
    let fits = |op: &&Op| op.on.contains(&on) && to.is_none_or(|to| op.to.contains(&to));
    all().filter(|op| op.name == name).find(fits).map(|op| Instance { op, on, to })
}

const FLOATS: &[Prim] = &[F32, F64];
const SIGNED: &[Prim] = &[I32, I64, I8, I16];
const UNSIGNED: &[Prim] = &[U32, U64, Usize, U8, U16];
const INTEGERS: &[Prim] = &[U32, I32, U64, I64, Usize, U8, I8, U16, I16];
/// A GPU holds these in 32 bits, so their rows must leave each result within the type's range.
const NARROW: &[Prim] = &[U8, I8, U16, I16];

const UNARY: OpTypes = types(&[T], &[T]);
const BINARY: OpTypes = types(&[T, T], &[T]);
const TERNARY: OpTypes = types(&[T, T, T], &[T]);
const TEST: OpTypes = types(&[T], &[Is(Bool)]);
const COMPARISON: OpTypes = types(&[T, T], &[Is(Bool)]);
const COUNT: OpTypes = types(&[T], &[Is(U32)]);
const BY_COUNT: OpTypes = types(&[T, Is(U32)], &[T]);

const fn types(operands: &'static [Slot], results: &'static [Slot]) -> OpTypes {
    OpTypes { operands, results }
}

const fn method(name: &'static str, on: &'static [Prim], types: OpTypes) -> Op {
    let (accuracy, cpu) = (Accuracy::Exact, CpuImpl::Standard);
    Op {
        name,
        is_method: true,
        on,
        to: &[],
        types,
        accuracy,
        wgsl: None,
        cuda: None,
        cpu,
        definition: None,
        derivative: Derivative::NotApplicable,
    }
}

const fn internal(name: &'static str, on: &'static [Prim], types: OpTypes) -> Op {
    Op { is_method: false, cpu: CpuImpl::Definition, ..method(name, on, types) }
}

impl Op {
    const fn wgsl(self, template: &'static str) -> Self {
        Self { wgsl: Some(template), ..self }
    }

    const fn cuda(self, template: &'static str) -> Self {
        Self { cuda: Some(template), ..self }
    }

    const fn rust(self, template: &'static str) -> Self {
        Self { cpu: CpuImpl::Template(template), ..self }
    }

    const fn gpus(self, template: &'static str) -> Self {
        self.wgsl(template).cuda(template)
    }

    const fn everywhere(self, template: &'static str) -> Self {
        self.gpus(template).rust(template)
    }

    const fn define(self, definition: &'static str) -> Self {
        Self { definition: Some(definition), ..self }
    }

    /// Like [`Self::define`], but the CPU uses the definition too, instead of the standard library.
    const fn define_all(self, definition: &'static str) -> Self {
        Self { cpu: CpuImpl::Definition, ..self.define(definition) }
    }

    const fn derivative(self, derivative: Derivative) -> Self {
        Self { derivative, ..self }
    }

    const fn slopes(self, slopes: &'static [&'static str]) -> Self {
        self.derivative(Derivative::Slopes(slopes))
    }

    const fn vectorized(self) -> Self {
        Self { cpu: CpuImpl::Vectorized, ..self }
    }

    const fn rounded(self) -> Self {
        Self { accuracy: Accuracy::Rounded, ..self }
    }

    const fn within(self, ulps: &'static str) -> Self {
        Self { accuracy: Accuracy::Within(ulps), ..self }
    }
}
