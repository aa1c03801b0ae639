//! The table of operators, casts and methods: each one's types, accuracy, derivative, and form in
//! every target.
//! The tests and the reference page are generated from it too.
//!
//! A row has a *form* in a target, or falls back on its *definition*:
//!
//! - A form names its operands `$a`, `$b` and `$c`. It is either an expression that uses each once,
//!   or the body of a helper function, known by its `return`. It may call a row as
//!   `kw_<name>_<type>`.
//! - A definition is the body of a kernel with parameters `a`, `b` and `c`, and is compiled like
//!   any other. It may call every row as a method.
//!
//! Both may use the placeholders of [`Instance::specialize`].

mod bits;
mod casts;
mod floats;
mod integers;
mod maths;
mod operators;
mod overflow;
mod trigonometry;

use self::Derivative::{Hidden, Linear, Zero};
use self::Slot::{Is, Signed, T, Unsigned};
use super::Prim::{self, Bool, F32, F64, I32, I64, U32, U64, Usize};

pub struct Op {
    pub name: &'static str,
    /// Whether kernels call it as `x.name(..)` or `f32::name(x, ..)`. Other rows are operators,
    /// casts, and parts of rows.
    pub is_method: bool,
    /// The types that `$T` may be.
    pub on: &'static [Prim],
    /// For a cast, the types that it may be to.
    pub to: &'static [Prim],
    pub types: Types,
    #[allow(dead_code, reason = "the tests and the reference page read it")]
    pub accuracy: Accuracy,
    pub wgsl: Option<&'static str>,
    pub cuda: Option<&'static str>,
    pub cpu: Cpu,
    pub definition: Option<&'static str>,
    pub derivative: Derivative,
}

/// What a row does with its float operands' tangents. At kinks the choices are PyTorch's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Derivative {
    /// It gives no float, or kernels cannot call it.
    Needless,
    /// It is constant between its jumps.
    Zero,
    /// The row itself applies to the tangent.
    Linear,
    /// Each float operand's slope, as a definition that may also name the result `r`.
    Slopes(&'static [&'static str]),
    /// It gives bits that could become a float again.
    Hidden,
}

#[derive(Clone, Copy)]
pub enum Cpu {
    /// Calls the standard library's method of this name.
    Standard,
    /// A form, which here is always an expression.
    Form(&'static str),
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
pub struct Types {
    pub operands: &'static [Slot],
    /// Several make a tuple.
    pub results: &'static [Slot],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    /// The type that the row is used on.
    T,
    /// The integers of `T`'s size.
    Unsigned,
    Signed,
    /// What a cast is to.
    To,
    Is(Prim),
}

/// A row, on one of its types.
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

    /// Unique among instances, as in `min_f32` or `as_u32_f32`.
    pub fn symbol(self) -> String {
        let to = self.to.map(|to| format!("{}_", to.name())).unwrap_or_default();
        format!("{}_{to}{}", self.op.name, self.on.name())
    }

    /// Fills in what depends on the type. `spell` gives a type's name in the text's language.
    pub fn specialize(self, text: &str, spell: impl Fn(Prim) -> &'static str) -> String {
        let (on, (least, greatest)) = (self.on, self.on.range());
        let (bits, name) = (32 * on.words(), on.name());
        let placeholders = [
            // An integer's limits and width, and the bits of a float's fraction.
            ("$MIN", format!("({least}{name})")),
            ("$MAX", format!("{greatest}{name}")),
            ("$BITS", bits.to_string()),
            ("$FRACTION", if bits == 32 { "23" } else { "52" }.into()),
            // The ending of a C function's name, as in `sqrtf`, and of a row's helper.
            ("$f", if on == F32 { "f" } else { "" }.into()),
            ("_$T(", format!("_{name}(")),
            // The type, its unsigned and signed kin, and the result's type.
            ("$T", spell(on).into()),
            ("$U", spell(on.unsigned()).into()),
            ("$S", spell(on.signed()).into()),
            ("$R", spell(self.results()[0]).into()),
        ];
        placeholders.iter().fold(text.to_owned(), |text, (mark, value)| text.replace(mark, value))
    }
}

pub fn all() -> impl Iterator<Item = &'static Op> {
    let operators = [operators::ROWS, operators::COMPARISONS.as_flattened(), casts::ROWS];
    let integers = [integers::ROWS, overflow::ROWS, bits::ROWS];
    [operators, integers, [floats::ROWS, maths::ROWS, trigonometry::ROWS]]
        .into_iter()
        .flatten()
        .flatten()
}

/// The rows of one name all have the same [`Types`], so any serves until `$T` is known.
pub fn named(name: &str) -> Option<&'static Op> {
    all().find(|op| op.name == name)
}

/// The first row that fits, so a row for one type may come before the one for its kin.
pub fn find(name: &str, on: Prim, to: Option<Prim>) -> Option<Instance> {
    let fits = |op: &&Op| op.on.contains(&on) && to.is_none_or(|to| op.to.contains(&to));
    all().filter(|op| op.name == name).find(fits).map(|op| Instance { op, on, to })
}

const FLOATS: &[Prim] = &[F32, F64];
const SIGNED: &[Prim] = &[I32, I64];
const UNSIGNED: &[Prim] = &[U32, U64, Usize];
const INTEGERS: &[Prim] = &[U32, I32, U64, I64, Usize];

const UNARY: Types = types(&[T], &[T]);
const BINARY: Types = types(&[T, T], &[T]);
const TERNARY: Types = types(&[T, T, T], &[T]);
const TEST: Types = types(&[T], &[Is(Bool)]);
const COMPARISON: Types = types(&[T, T], &[Is(Bool)]);
const COUNT: Types = types(&[T], &[Is(U32)]);
const BY_COUNT: Types = types(&[T, Is(U32)], &[T]);

const fn types(operands: &'static [Slot], results: &'static [Slot]) -> Types {
    Types { operands, results }
}

const fn method(name: &'static str, on: &'static [Prim], types: Types) -> Op {
    let (accuracy, cpu) = (Accuracy::Exact, Cpu::Standard);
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
        derivative: Derivative::Needless,
    }
}

const fn internal(name: &'static str, on: &'static [Prim], types: Types) -> Op {
    Op { is_method: false, cpu: Cpu::Definition, ..method(name, on, types) }
}

impl Op {
    const fn wgsl(self, form: &'static str) -> Self {
        Self { wgsl: Some(form), ..self }
    }

    const fn cuda(self, form: &'static str) -> Self {
        Self { cuda: Some(form), ..self }
    }

    const fn rust(self, form: &'static str) -> Self {
        Self { cpu: Cpu::Form(form), ..self }
    }

    const fn gpus(self, form: &'static str) -> Self {
        self.wgsl(form).cuda(form)
    }

    const fn everywhere(self, form: &'static str) -> Self {
        self.gpus(form).rust(form)
    }

    const fn define(self, definition: &'static str) -> Self {
        Self { definition: Some(definition), ..self }
    }

    /// Defines the row, for the CPU too.
    const fn replace(self, definition: &'static str) -> Self {
        Self { cpu: Cpu::Definition, ..self.define(definition) }
    }

    const fn derivative(self, derivative: Derivative) -> Self {
        Self { derivative, ..self }
    }

    const fn slopes(self, slopes: &'static [&'static str]) -> Self {
        self.derivative(Derivative::Slopes(slopes))
    }

    const fn vectorized(self) -> Self {
        Self { cpu: Cpu::Vectorized, ..self }
    }

    const fn rounded(self) -> Self {
        Self { accuracy: Accuracy::Rounded, ..self }
    }

    const fn within(self, ulps: &'static str) -> Self {
        Self { accuracy: Accuracy::Within(ulps), ..self }
    }
}
