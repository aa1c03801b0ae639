//! The same random kernels with more arithmetic in them, to be differentiated.

use std::fmt::Write;
use std::ops::Range;

use super::{F32, Generator, Ty, USIZE};

const ITEMS: &str = "
const ORIGIN: Record = Record { size: 0.75, count: 9, inner: (true, -4) };

#[kernel]
#[derive(Clone, Copy, PartialEq)]
struct Record { size: f32, count: u32, inner: (bool, i32) }

#[kernel(grad)]
fn twist(x: &mut f32, by: Record) -> (i32, f32) {
    let before = *x;
    *x = before.sin() * by.size + 0.5;
    (by.inner.1, before * before)
}
";

/// Each kernel twice: in a module for `f32`, and in one for `f64`.
pub fn kernels(seeds: Range<u64>) -> String {
    let (mut text, mut cases) = (ITEMS.to_owned(), String::new());
    for seed in seeds {
        let function =
            Generator { is_smooth: true, ..Generator::new(seed, false) }.smooth_function();
        let _ = writeln!(text, "#[kernel(grad)]\npub fn seed_{seed}{function}\n");
        let _ = writeln!(cases, "case!(seed_{seed}),");
    }
    let double = text.replace("f32", "f64");
    format!(
        "mod single {{ use super::*; {text} }}\nmod double {{ use super::*; {double} }}
        pub const CASES: &[Case] = &[\n{cases}];\n"
    )
}

impl Generator {
    /// Its result depends on every float in scope.
    fn smooth_function(&mut self) -> String {
        let (params, body) = self.opening();
        let floats = self.visible().into_iter().filter_map(|it| match it.ty? {
            F32 => Some(it.name.to_owned()),
            Ty::Pair => Some(format!("{}.0", it.name)),
            Ty::Record => Some(format!("{}.size", it.name)),
            _ => None,
        });
        let sum: String =
            (1..).zip(floats).map(|(weight, it)| format!(" + 0.{weight} * {it}")).collect();
        format!("({params}) -> f32 {{\n{body}{}{sum}\n}}", self.expr(F32, true))
    }

    pub(super) fn smooth_statement(&mut self) -> String {
        let (place, sign) = (self.place(F32).unwrap_or("a".into()), self.pick(&["+", "-", "*"]));
        format!("{place} {sign}= {};\n", self.expr(F32, true))
    }

    pub(super) fn smooth_float(&mut self) -> String {
        let form = self.pick(&[
            "$ + $",
            "$ - $",
            "$ * $",
            "$ * $",
            "$ / ($.abs() + 1.5)",
            "$.sin()",
            "$.tanh().exp()",
            "$.hypot($).ln_1p()",
            "($.abs() + 0.5).powf($.cos())",
            "$.atan2($)",
            "$.mul_add($, $)",
            "$.clamp(-1.1, 1.3).powi(3)",
            "{ let mut row = [$, $, 0.5]; row[# % 3] *= $; row[0] + row[1] * row[2] }",
            "{ let mut own = $; let (_, old) = twist(&mut own, @); own - old }",
        ]);
        let pieces = form.chars().map(|mark| match mark {
            '$' => self.expr(F32, false),
            '#' => self.pure(USIZE, true),
            '@' => self.expr(Ty::Record, true),
            _ => mark.to_string(),
        });
        pieces.collect()
    }
}
