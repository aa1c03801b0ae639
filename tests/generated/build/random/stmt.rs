//! Random statements.

use super::{F32, Generator, I32, TRIPLE, Ty, U32, USIZE};

impl Generator {
    pub fn statements(&mut self) -> String {
        (0..self.random.usize(1..3)).map(|_| self.statement()).collect()
    }

    fn body(&mut self, added: &[(&'static str, Option<Ty>)]) -> String {
        // The last statement leaves a trace of the block's own variables.
        self.scoped(added, |this| {
            let (statements, used) =
                (this.statements(), added.iter().find(|it| matches!(it.1, Some(Ty::Int(_)))));
            let trace =
                used.filter(|used| this.visible().iter().any(|it| (it.name, it.ty) == **used));
            let trace =
                trace.map(|(name, _)| this.trace(&format!("{name} as u32"))).unwrap_or_default();
            format!("{{\n{statements}{trace}}}")
        })
    }

    pub fn statement(&mut self) -> String {
        self.fuel = self.fuel.saturating_sub(1);
        if self.is_smooth
            && self.random.u8(..3) == 0
            && let Some(text) = self.smooth_statement()
        {
            return text;
        }
        let text = match self.random.u8(..if self.fuel == 0 { 6 } else { 21 }) {
            0 | 1 => {
                let ty = self.any_type();
                self.declaration(ty)
            }
            2..=5 => self.assignment(),
            6 => self.destructuring(),
            7 | 8 => format!(
                "if {} {} else {}",
                self.expr(Ty::Bool, true),
                self.body(&[]),
                self.body(&[])
            ),
            9 | 10 => format!("if {} {{ {} }}", self.expr(Ty::Bool, true), self.jump()),
            11 => self.for_loop(),
            12 | 13 => self.for_chain(),
            14 => self.while_loop(),
            15 if self.random.bool() => self.let_else(),
            15 | 16 => return self.definition_and_calls(),
            _ => self.everyday_statement(),
        };
        text + ";\n"
    }

    pub(super) fn declaration(&mut self, ty: Ty) -> String {
        let name = self.name();
        let text = match self.random.u8(..4) {
            0 => format!("let mut {name}: {ty} = {}", self.expr(ty, true)),
            1 => self.scoped(&[(name, None)], |this| {
                let (condition, yes, no) =
                    (this.expr(Ty::Bool, true), this.expr(ty, false), this.expr(ty, true));
                format!(
                    "let mut {name}; if {condition} {{ {name} = {yes} }} else {{ {name} = {no} }}"
                )
            }),
            _ => format!("let mut {name} = {}", self.expr(ty, false)),
        };
        self.declare(name, ty, true);
        text
    }

    fn destructuring(&mut self) -> String {
        let (ty, pattern, bound) = self.pick(&[
            (Ty::Pair, "(x, y)", [("x", F32), ("y", I32)]),
            (TRIPLE, "[z, .., min]", [("z", I32), ("min", I32)]),
            (Ty::Record, "Record { count: step, inner: (_, t), .. }", [("step", U32), ("t", I32)]),
        ]);
        let value = self.expr(ty, false);
        bound.into_iter().for_each(|(name, ty)| self.declare(name, ty, false));
        format!("let {pattern} = {value}")
    }

    /// Something of this type to assign to or to borrow.
    pub fn place(&mut self, ty: Ty) -> Option<String> {
        let whole = self.pick(&[ty, ty, Ty::Pair, ty.in_array().unwrap_or(ty), Ty::Record]);
        let part = self
            .variable(whole, true)
            .and_then(|name| Some(format!("{name}{}", self.part(whole, ty)?)));
        part.or_else(|| self.variable(ty, true).map(String::from))
    }

    fn assignment(&mut self) -> String {
        let ty = self.any_type();
        let Some(place) = self.place(ty) else {
            return match self.place(I32) {
                Some(place) => format!("{place} ^= {}", self.expr(I32, true)),
                None => self.declaration(ty),
            };
        };
        let sign =
            if matches!(ty, Ty::Int(_)) { self.pick(&["", "+", "-", "*", "^", "|"]) } else { "" };
        format!("{place} {sign}= {}", self.expr(ty, true))
    }

    /// A `return`, `break` or `continue`.
    pub fn jump(&mut self) -> String {
        let Some(target) = self.random.choice(self.targets.clone()) else {
            return match self.result {
                Some(Ty::Unit) => "return".into(),
                // A closure may have no written type for its result.
                Some(ty) => format!("return {}", self.expr(ty, false)),
                None => {
                    let (exact, word) = (self.leaf(F32, true), self.leaf(U32, true));
                    format!("return ({exact}, 1.0, {}, {word})", self.expr(I32, true))
                }
            };
        };
        let is_innermost =
            self.targets.last().is_some_and(|last| last.label == target.label && last.is_loop);
        let label = if is_innermost && self.random.bool() { "" } else { &target.label };
        if target.is_loop && self.random.bool() {
            return format!("continue {label}");
        }
        format!(
            "break {label} {}",
            target.value.map(|ty| format!("({})", self.expr(ty, true))).unwrap_or_default()
        )
    }

    fn for_loop(&mut self) -> String {
        let (name, adapter) =
            (self.name(), self.pick(&["", "", ".rev()", ".step_by(2)", ".rev().step_by(3)"]));
        let mut added = vec![(name, Some(I32))];
        let items = match (self.random.u8(..5), self.variable(TRIPLE, true)) {
            (0, Some(array)) if array != name => {
                let change =
                    self.scoped(&[(array, None), (name, None)], |this| this.pure(I32, true));
                return format!(
                    "for {name} in {array}.iter_mut(){adapter} {{ *{name} += {change} }}"
                );
            }
            (1, _) => format!("{}.into_iter()", self.pure(TRIPLE, false)),
            _ => {
                let ty = self.integer_type();
                added[0].1 = Some(ty);
                let (start, end, dots) =
                    (self.pure(ty, false), self.pure(ty, false), self.pick(&["..", "..="]));
                format!("({start} % 3{dots}{end} % 6)")
            }
        };
        let (pattern, items) = if name != "auto" && self.random.u8(..4) == 0 {
            added.insert(0, ("auto", Some(USIZE)));
            (format!("(auto, {name})"), format!("{items}{adapter}.enumerate()"))
        } else {
            (name.to_owned(), format!("{items}{adapter}"))
        };
        self.labelled(true, None, |this, _| {
            format!("for {pattern} in {items} {}", this.body(&added))
        })
    }

    fn while_loop(&mut self) -> String {
        let (count, condition) = (self.unique_name("count"), self.pure(Ty::Bool, true));
        let repeat = self.labelled(true, None, |this, _| {
            format!("while {count} < 3 && {condition} {{ {count} += 1; {} }}", this.body(&[]))
        });
        format!("let mut {count} = 0; {repeat}")
    }
}
