//! `match`, `if let` with its chains, and `let else`.

use super::{F32, Generator, I32, TRIPLE, Ty};

/// A subject's type, that of the name `$`, and three patterns that cover it. The second can fail.
const PATTERNS: &[(Ty, Ty, [&str; 3])] = &[
    (I32, I32, ["0 | 7 | LIMIT", "$ @ (-8..=-1 | 30..)", "$"]),
    (Ty::Int("u8"), Ty::Int("u8"), ["0 | b'0'..=b'9'", "$ @ 5..", "$"]),
    (Ty::Mode, I32, ["Mode::Low", "Mode::Off | Mode::Low | Mode::Off", "_"]),
    (Ty::Ordering, I32, ["Ordering::Less", "Ordering::Equal", "_"]),
    (Ty::Pair, I32, ["(0.0..=2.5, _)", "(_, $ @ ..0)", "(_, $)"]),
    (TRIPLE, I32, ["[0, ..]", "[$, _, 1..50] | [_, $, _]", "[.., $]"]),
    (Ty::Record, I32, ["Record { count: 0..5, .. }", "Record { inner: (true, $), .. }", "_"]),
    (Ty::Option(&I32), I32, ["Some(0 | LIMIT)", "Some($)", "Some(_) | None"]),
    (Ty::Option(&F32), F32, ["None", "Some($)", "Some($)"]),
    (Ty::Shape, I32, ["Shape::Block { count: 0..5, .. }", "Shape::Tagged(_, Some($))", "_"]),
    (
        Ty::Shape,
        F32,
        [
            "Shape::Empty | Shape::Tagged(Mode::Off, _)",
            "Shape::Circle($) | Shape::Block { width: $, count: 1.. }",
            "_",
        ],
    ),
];

impl Generator {
    pub(super) fn matching(&mut self, ty: Ty, is_known: bool) -> String {
        let (subject, bound, patterns) = self.pick(PATTERNS);
        let subject = self.expr(subject, false);
        let arms = patterns.into_iter().enumerate().map(|(position, pattern)| {
            self.scoped(&[], |this| {
                let pattern = this.bind(pattern, bound);
                let guard = match position {
                    1 if !this.is_pure && this.random.bool() => {
                        format!("if {{ {} {} }}", this.trace("1"), this.pure(Ty::Bool, true))
                    }
                    1 => format!("if {}", this.pure(Ty::Bool, true)),
                    _ => String::new(),
                };
                format!("{pattern} {guard} => {},", this.expr(ty, is_known || position > 0))
            })
        });
        format!("match {subject} {{ {} }}", arms.collect::<String>())
    }

    pub(super) fn if_let(&mut self, ty: Ty, is_known: bool) -> String {
        let then = self.scoped(&[], |this| {
            let mut conditions = vec![this.let_condition()];
            for _ in 0..this.random.usize(..3) {
                let is_let = this.random.bool();
                conditions.push(if is_let {
                    this.let_condition()
                } else {
                    this.expr(Ty::Bool, true)
                });
            }
            format!("if {} {{ {} }}", conditions.join(" && "), this.expr(ty, is_known))
        });
        format!("{then} else {{ {} }}", self.expr(ty, true))
    }

    fn let_condition(&mut self) -> String {
        let (subject, bound, [_, pattern, _]) = self.pick(PATTERNS);
        let subject = self.expr(subject, false);
        format!("let {} = {subject}", self.bind(pattern, bound))
    }

    pub(super) fn let_else(&mut self) -> String {
        // A kernel's `let` cannot choose between patterns.
        let single =
            Vec::from_iter(PATTERNS.iter().filter(|(.., patterns)| !patterns[1].contains('|')));
        let &(subject, bound, [_, pattern, _]) = self.pick(&single);
        let (subject, jump) = (self.expr(subject, false), self.jump());
        format!("let {} = {subject} else {{ {jump} }}", self.bind(pattern, bound))
    }

    /// Declares a variable for the pattern's `$`, if it has one.
    fn bind(&mut self, pattern: &str, ty: Ty) -> String {
        let name = self.name();
        if pattern.contains('$') {
            self.declare(name, ty, false);
        }
        pattern.replace('$', name)
    }
}
