//! Random well-typed kernels, which never panic and always end.
//!
//! Only exact `f32` operations feed a branch or a cast, so every back end must agree with Rust. One
//! result is inexact, but free of cancellation. A quarter of the kernels also use 64-bit types,
//! and half have [`surroundings`] that mislead.
//!
//! `expr`, `stmt` and `matching` write the core of the language, `function` the closures and
//! methods, and `iterator` the chains. The standard library and the items of `prelude.rs` are used
//! through the tables in `forms`.

mod expr;
mod form;
mod forms;
mod function;
mod iterator;
mod matching;
mod scope;
pub mod smooth;
mod stmt;
pub mod surroundings;
mod types;

use std::fmt::Write;
use std::ops::Range;

use fastrand::Rng;

use self::function::Callable;
use self::scope::{Target, Variable};
use self::surroundings::Trap;
use self::types::{F32, I32, TRIPLE, Ty, U32, USIZE};

/// What the module that holds the kernels begins with.
pub const PREAMBLE: &str = concat!(
    include_str!("prelude.rs"),
    "
use kernwise::{bf16, f16, kernel};

use crate::compare::{Case, Outcome, case};
use crate::items::*;

#[kernel]
fn blend(a: f32, b: f32) -> f32 { if a < b { -a } else { b } }

#[kernel]
fn regular(x: f32) -> f32 { if x.is_nan() || x == 0.0 { 0.3 } else { x } }
"
);

struct Generator {
    seed: u64,
    random: Rng,
    is_wide: bool,
    /// Whether the kernel is to be differentiated. It then returns one float.
    is_smooth: bool,
    /// Whether a macro writes the kernel, beside items that mislead.
    is_surrounded: bool,
    variables: Vec<Variable>,
    callables: Vec<Callable>,
    targets: Vec<Target>,
    /// The type that `return` takes here. None stands for an `Outcome`.
    result: Option<Ty>,
    /// The `impl`s of the methods that were made for this kernel.
    impls: String,
    unique_names: usize,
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
        Self {
            seed,
            random: Rng::with_seed(seed),
            is_wide,
            is_smooth: false,
            is_surrounded: false,
            variables: Vec::new(),
            callables: Vec::new(),
            targets: Vec::new(),
            result: None,
            impls: String::new(),
            unique_names: 0,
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
        params.into_iter().for_each(|(name, ty)| self.declare(name, ty, true));
        let params = params.map(|(name, ty)| format!("mut {name}: {ty}")).join(", ");
        let mut body = String::new();
        for _ in 0..self.random.usize(2..5) {
            self.fuel = 7;
            body += &self.statement();
        }
        self.fuel = 3;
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
        let bait = trap.map_or("0".into(), |trap| self.bait(trap));
        // The result depends on every variable in scope, so that no statement goes unobserved.
        let (live, impls) = (Self::digest(&self.visible()), &self.impls);
        format!(
            "{impls}#[kernel]\npub(super) fn seed({params}) -> Outcome {{
            {body}({exact}, {inexact}, {int} ^ {bait}, {word} ^ {live})\n}}"
        )
    }

    /// A `u32` that depends on all the `variables`.
    fn digest(variables: &[Variable]) -> String {
        let words = variables.iter().filter_map(|it| Some(format!("({})", it.ty?.digest(it.name))));
        words.reduce(|digest, word| format!("({digest} * 31 + {word})")).unwrap_or("1u32".into())
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.random.usize(..options.len())]
    }
}
