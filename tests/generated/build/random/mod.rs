//! Random well-typed kernels, which never panic and always end.
//!
//! Only exact `f32` operations feed a branch or a cast, so every back end must agree with Rust. One
//! result is inexact, but free of cancellation. A quarter of the kernels also use 64-bit types,
//! and half have [`surroundings`] that mislead.

mod expr;
pub mod smooth;
mod stmt;
pub mod surroundings;

use std::fmt::Write;
use std::ops::Range;

use fastrand::Rng;

use self::surroundings::{LABELS, PASSED_NAMES, Trap};

/// What the module that holds the kernels begins with.
pub const PREAMBLE: &str = "
use kernwise::kernel;

use crate::compare::{Case, Outcome, case};
use crate::items::*;

const ORIGIN: Record = Record { size: 0.75, count: 9, inner: (true, -4) };

#[kernel]
#[derive(Clone, Copy, PartialEq)]
struct Record { size: f32, count: u32, inner: (bool, i32) }

#[kernel]
fn weigh(record: &Record) -> i32 {
    record.size as i32 ^ record.count as i32 * 3 ^ record.inner.1 * 5 + record.inner.0 as i32
}
";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ty {
    Int(&'static str),
    Float(&'static str),
    Bool,
    Pair,
    Triple,
    Record,
    Mode,
}

const I32: Ty = Ty::Int("i32");
const U32: Ty = Ty::Int("u32");
const USIZE: Ty = Ty::Int("usize");
const F32: Ty = Ty::Float("f32");

impl Ty {
    fn name(self) -> &'static str {
        match self {
            Self::Int(name) | Self::Float(name) => name,
            Self::Bool => "bool",
            Self::Pair => "(f32, i32)",
            Self::Triple => "[i32; 3]",
            Self::Record => "Record",
            Self::Mode => "Mode",
        }
    }
}

/// Few, so that they shadow each other, and reserved in one target or another.
const NAMES: [&str; 12] =
    ["x", "y", "z", "target", "float", "min", "step", "shared", "this", "t", "turn", "auto"];

#[derive(Clone)]
struct Variable {
    name: &'static str,
    /// None while it is borrowed, or unset.
    ty: Option<Ty>,
    is_mutable: bool,
}

/// An open loop or labelled block, and the type that its `break`s carry.
#[derive(Clone)]
struct Target {
    label: String,
    is_loop: bool,
    value: Option<Ty>,
}

struct Generator {
    random: Rng,
    is_wide: bool,
    /// Whether the kernel is to be differentiated. It then returns one float.
    is_smooth: bool,
    /// Whether a macro writes the kernel, beside items that mislead.
    is_surrounded: bool,
    variables: Vec<Variable>,
    targets: Vec<Target>,
    labels: usize,
    /// Where Rust allows no assignment or jump, as in a guard.
    is_pure: bool,
    /// Nodes that may still be made before only leaves are.
    fuel: usize,
}

/// A module with these kernels, all of which must compile.
pub fn kernels(seeds: Range<u64>) -> String {
    let (mut text, mut cases) = (PREAMBLE.to_owned(), String::new());
    // Vector loads copy a kernel many times, so only a few are compiled for them. None is wide.
    let on_tensors = seeds.clone().filter(|seed| seed % 12 == 0);
    let on_tensors =
        String::from_iter(on_tensors.map(|seed| format!("tensor_case!(case_{seed}),\n")));
    for seed in seeds {
        let module = match seed / 4 % 2 {
            0 => format!("use super::*; {}", Generator::new(seed, is_wide(seed)).function(None)),
            _ => surrounded(seed, None),
        };
        let _ = writeln!(text, "mod case_{seed} {{\n{module}\n}}\n");
        let _ = writeln!(cases, "case!(case_{seed}::seed, case_{seed}::seed, {}),", is_wide(seed));
    }
    format!(
        "{text}use crate::tensors::{{TensorCase, tensor_case}};
        pub const CASES: &[Case] = &[\n{cases}];
        pub const TENSOR_CASES: &[TensorCase] = &[\n{on_tensors}];\n"
    )
}

fn is_wide(seed: u64) -> bool {
    seed % 4 == 3
}

/// The contents of a module in which a macro writes the kernel `seed`.
pub fn surrounded(seed: u64, trap: Option<&Trap>) -> String {
    let mut generator = Generator { is_surrounded: true, ..Generator::new(seed, is_wide(seed)) };
    let function = generator.function(trap);
    generator.surround(&function, trap)
}

impl Generator {
    fn new(seed: u64, is_wide: bool) -> Self {
        let (variables, targets) = (Vec::new(), Vec::new());
        Self {
            random: Rng::with_seed(seed),
            is_wide,
            is_smooth: false,
            is_surrounded: false,
            variables,
            targets,
            labels: 0,
            is_pure: false,
            fuel: 0,
        }
    }

    /// The parameters, and the statements before the result.
    fn opening(&mut self) -> (String, String) {
        let params = [
            ("a", F32),
            ("b", F32),
            ("c", F32),
            ("i", I32),
            ("j", I32),
            ("u", U32),
            ("v", U32),
            ("p", Ty::Bool),
            ("n", USIZE),
        ];
        self.variables.extend(params.map(|(name, ty)| Variable {
            name,
            ty: Some(ty),
            is_mutable: true,
        }));
        let params = params.map(|(name, ty)| format!("mut {name}: {}", ty.name())).join(", ");
        let mut body = String::new();
        for _ in 0..self.random.usize(3..7) {
            self.fuel = 9;
            body += &self.statement();
        }
        self.fuel = 6;
        (params, body)
    }

    fn function(&mut self, trap: Option<&Trap>) -> String {
        let (params, body) = self.opening();
        let (exact, int, word) = (self.expr(F32, true), self.expr(I32, true), self.expr(U32, true));
        let inexact = format!(
            "({}.abs() * 1.1 + {}.abs()).sqrt()",
            self.expr(F32, false),
            self.expr(F32, false)
        );
        let (bait, live) = (trap.map_or("0".into(), |trap| self.bait(trap)), self.digest());
        format!(
            "#[kernel]\npub(super) fn seed({params}) -> Outcome {{
            {body}({exact}, {inexact}, {int} ^ {bait}, {word} ^ {live})\n}}"
        )
    }

    /// A word that depends on every variable in scope, so that no statement goes unobserved.
    fn digest(&self) -> String {
        let words = self.visible().into_iter().filter_map(|Variable { name, ty, .. }| {
            Some(match ty? {
                Ty::Int(_) => format!("({name} ^ {name} >> 16 >> 16) as u32"),
                Ty::Float(_) => format!("({name} * 8.0) as i32 as u32"),
                Ty::Bool | Ty::Mode => format!("{name} as u32"),
                Ty::Pair => format!("({name}.0 as i32 ^ {name}.1) as u32"),
                Ty::Triple => format!("({name}[0] + {name}[1] * 3 + {name}[2] * 5) as u32"),
                Ty::Record => format!("weigh(&{name}) as u32"),
            })
        });
        words.fold("0u32".into(), |digest, word| format!("({digest} * 31 + ({word}))"))
    }

    fn visible(&self) -> Vec<Variable> {
        let mut visible: Vec<Variable> = Vec::new();
        for variable in self.variables.iter().rev() {
            if visible.iter().all(|inner| inner.name != variable.name) {
                visible.push(variable.clone());
            }
        }
        visible
    }

    fn variable(&mut self, ty: Ty, must_be_mutable: bool) -> Option<&'static str> {
        let fits = |it: &Variable| it.ty == Some(ty) && (it.is_mutable || !must_be_mutable);
        let names: Vec<_> = self.visible().into_iter().filter(fits).map(|it| it.name).collect();
        self.random.choice(names)
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.random.usize(..options.len())]
    }

    /// A name for a new variable.
    fn name(&mut self) -> &'static str {
        let is_passed = self.is_surrounded && self.random.bool();
        self.pick(if is_passed { &PASSED_NAMES } else { &NAMES })
    }

    fn integer_type(&mut self) -> Ty {
        let types = [I32, I32, U32, USIZE, Ty::Int("i64"), Ty::Int("u64")];
        self.pick(&types[..if self.is_wide { 6 } else { 4 }])
    }

    fn number_type(&mut self) -> Ty {
        match self.random.u8(..6) {
            0 if self.is_wide => Ty::Float("f64"),
            0 | 1 => F32,
            _ => self.integer_type(),
        }
    }

    fn any_type(&mut self) -> Ty {
        let number = self.number_type();
        self.pick(&[
            number,
            number,
            number,
            number,
            Ty::Bool,
            Ty::Pair,
            Ty::Triple,
            Ty::Record,
            Ty::Mode,
        ])
    }

    /// Runs `make` with more variables in scope, and forgets all that it declares.
    fn scoped(
        &mut self,
        added: &[(&'static str, Option<Ty>)],
        make: impl FnOnce(&mut Self) -> String,
    ) -> String {
        let outer = self.variables.len();
        self.variables.extend(added.iter().map(|&(name, ty)| Variable {
            name,
            ty,
            is_mutable: false,
        }));
        let text = make(self);
        self.variables.truncate(outer);
        text
    }

    fn pure(&mut self, ty: Ty, is_known: bool) -> String {
        let was_pure = std::mem::replace(&mut self.is_pure, true);
        let text = self.expr(ty, is_known);
        self.is_pure = was_pure;
        text
    }

    /// Runs `make`, which is given the label, inside a loop or a labelled block.
    fn labelled(
        &mut self,
        is_loop: bool,
        value: Option<Ty>,
        make: impl FnOnce(&mut Self, &str) -> String,
    ) -> String {
        self.labels += 1;
        let alike = LABELS.get(self.targets.len()).filter(|_| self.is_surrounded);
        let label = alike.map_or(format!("'l{}", self.labels), |label| (*label).into());
        self.targets.push(Target { label: label.clone(), is_loop, value });
        let text = make(self, &label);
        self.targets.pop();
        format!("{label}: {text}")
    }
}
