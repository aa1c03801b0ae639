//! The same random kernels with more arithmetic in them, to be differentiated.

use std::fmt::Write;
use std::ops::Range;

use super::form::Form;
use super::{F32, Generator};

const ITEMS: &str = "
#[kernel(grad)]
fn blend(a: f32, b: f32) -> f32 { 0.5 * a + b.sin() }

#[kernel(grad)]
fn twist(x: &mut f32, by: Record) -> (i32, f32) {
    let before = *x;
    *x = before.sin() * by.size + 0.5;
    (by.inner.1, before * before)
}
";

const ARITHMETIC: &[&str] = &[
    "`f32` + `f32`",
    "`f32` - `f32`",
    "`f32` * `f32`",
    "`f32` * `f32`",
    "`f32` / (`f32`.abs() + 1.5)",
    "`f32`.sin()",
    "`f32`.tanh().exp()",
    "`f32`.hypot(`f32`).ln_1p()",
    "(`f32`.abs() + 0.5).powf(`f32`.cos())",
    "`f32`.atan2(`f32`)",
    "`f32`.mul_add(`f32`, `f32`)",
    "`f32`.clamp(-1.1, 1.3).powi(3)",
    "{ let mut row = [`f32`, `f32`, 0.5]; row[`pure usize` % 3] *= `f32`; row[0] + row[1] * row[2] }",
    "{ let mut own = `f32`; let (_, old) = twist(&mut own, `known Record`); own - old }",
];

/// A family of `forms` that round, so that no other kernel can use them.
pub(super) const REDUCTIONS: &[Form] = &[
    ("f32", "`iter f32`.sum::<f32>()"),
    ("f32", "`iter f32`.map(f32::`cos|tanh`).product::<f32>()"),
    ("f32", "`[f32; 3]`.iter().`sum|product`::<f32>()"),
    ("f32", "`pure iter f32`.zip(&WEIGHTS).map(|(it, weight)| it * weight).sum::<f32>()"),
    ("f32", "{ let own = `f32`.sin(); `iter f32`.fold(0.5f32, |all, it| all * own + it) }"),
    ("f32", "`[f32; 3]`.windows(2).map(|it| it[0] * it[1]).sum::<f32>()"),
    ("()", "{ let own = `f32`.cos(); `mut [f32; 3]`.iter_mut().for_each(|it| *it *= own) }"),
];

/// Each kernel twice: in a module for `f32`, and in one for `f64`.
pub fn kernels(seeds: Range<u64>) -> String {
    let prelude =
        ["fn", "impl"].iter().fold(include_str!("prelude.rs").to_owned(), |text, keyword| {
            text.replace(&format!("#[kernel]\n{keyword}"), &format!("#[kernel(grad)]\n{keyword}"))
        });
    let (mut text, mut cases) = (prelude + ITEMS, String::new());
    for seed in seeds {
        let mut generator =
            Generator { is_smooth: true, result: Some(F32), ..Generator::new(seed, false) };
        let function = generator.smooth_function();
        let _ =
            writeln!(text, "{}#[kernel(grad)]\npub fn seed_{seed}{function}\n", generator.impls);
        let _ = writeln!(cases, "case!(seed_{seed}),");
    }
    let double = text.replace("f32", "f64");
    format!(
        "mod single {{ use super::*;\n{text} }}\nmod double {{ use super::*;\n{double} }}
        pub const CASES: &[Case] = &[\n{cases}];\n"
    )
}

impl Generator {
    /// Its result depends on every float in scope.
    fn smooth_function(&mut self) -> String {
        let (params, body) = self.opening();
        let floats = self.visible().into_iter().filter_map(|it| it.ty?.float_part(it.name));
        let sum: String =
            (1..).zip(floats).map(|(weight, it)| format!(" + 0.{weight} * {it}")).collect();
        format!("({params}) -> f32 {{\n{body}{}{sum}\n}}", self.expr(F32, true))
    }

    /// None if no float can be written.
    pub(super) fn smooth_statement(&mut self) -> Option<String> {
        let (place, sign) = (self.place(F32)?, self.pick(&["+", "-", "*"]));
        Some(format!("{place} {sign}= {};\n", self.expr(F32, true)))
    }

    pub(super) fn smooth_float(&mut self) -> String {
        let form = self.pick(ARITHMETIC);
        self.fill(form)
    }
}
