//! Random expressions. Each is parenthesized or atomic, so it can stand anywhere.
//!
//! Where `is_known` is set, the context fixes the type, so literals go without a suffix.

use super::types::NARROW;
use super::{F32, Generator, I32, Ty, U32, USIZE};

impl Generator {
    pub fn expr(&mut self, ty: Ty, is_known: bool) -> String {
        if self.fuel == 0 || self.random.u8(..5) == 0 {
            return self.leaf(ty, is_known);
        }
        self.fuel -= 1;
        if self.is_surrounded
            && self.random.u8(..4) == 0
            && let Some(text) = self.misleading(ty)
        {
            return format!("({text})");
        }
        if let Some(text) = self.uncommon(ty, is_known) {
            return format!("({text})");
        }
        let text = match (self.random.u8(..20), ty) {
            (0 | 1, _) => {
                format!(
                    "if {} {{ {} }} else {{ {} }}",
                    self.expr(Ty::Bool, true),
                    self.expr(ty, is_known),
                    self.expr(ty, true)
                )
            }
            (2 | 3, _) => self.matching(ty, is_known),
            (4..=6, _) if !self.is_pure => self.with_effects(ty, is_known),
            (7, _) => self.projection(ty).unwrap_or_else(|| self.leaf(ty, is_known)),
            (_, Ty::Int(name)) => self.integer(name, is_known),
            (_, F32) if self.is_smooth && self.random.u8(..3) != 0 => self.smooth_float(),
            (_, Ty::Float(name)) => self.float(name, is_known),
            (_, Ty::Bool) => self.boolean(),
            _ => self.construction(ty, is_known),
        };
        format!("({text})")
    }

    pub(super) fn pure(&mut self, ty: Ty, is_known: bool) -> String {
        let was_pure = std::mem::replace(&mut self.is_pure, true);
        let text = self.expr(ty, is_known);
        self.is_pure = was_pure;
        text
    }

    /// Perhaps a call, a `?`, an `if let` or one of the `forms`.
    fn uncommon(&mut self, ty: Ty, is_known: bool) -> Option<String> {
        let has_operators = matches!(ty, Ty::Int(_) | Ty::Float(_) | Ty::Bool);
        let may_try = matches!(self.result, Some(Ty::Option(_))) && !self.is_pure;
        match self.random.u8(..60) {
            0..15 => self.everyday(ty),
            15..35 if !has_operators => self.everyday(ty),
            35..45 => self.call(ty),
            45..55 if may_try => Some(format!("{}?", self.expr(ty.in_option()?, false))),
            55 => Some(self.if_let(ty, is_known)),
            // The test of traps builds a surrounded kernel twice, and a method can exist only once.
            56 if !self.is_surrounded && ty != Ty::Ordering => Some(self.new_method_call(ty)),
            _ => None,
        }
    }

    pub(super) fn leaf(&mut self, ty: Ty, is_known: bool) -> String {
        if let Some(name) = self.variable(ty, false).filter(|_| self.random.u8(..4) != 0) {
            return name.into();
        }
        // No parameter is narrow, so such a leaf would mostly be a literal.
        if NARROW.contains(&ty) && self.random.bool() {
            let wider = self.pick(&[I32, U32]);
            return format!("({} as {ty})", self.leaf(wider, false));
        }
        let suffix = if is_known { String::new() } else { ty.to_string() };
        match ty {
            Ty::Int(name) if self.random.u8(..6) == 0 => {
                format!("{name}::{}", self.pick(&["MIN", "MAX"]))
            }
            I32 if is_known && self.random.u8(..4) == 0 => "LIMIT".into(),
            Ty::Int(name) if name.starts_with('i') => {
                format!("({}{suffix})", self.random.i32(-9..40))
            }
            Ty::Int(name) => {
                let large = match name {
                    "u8" => 200,
                    "u16" => 50_000,
                    _ => 4_000_000_000_u32,
                };
                format!("{}{suffix}", self.pick(&[0, 1, 2, 5, 33, large]))
            }
            Ty::Float(_) if self.is_smooth => {
                format!("({:?}{suffix})", self.pick(&[0.3, -1.7, 2.1]))
            }
            Ty::Float(name) if self.random.u8(..5) == 0 => {
                format!("{name}::{}", self.pick(&["NAN", "INFINITY"]))
            }
            Ty::Float(_) => format!("({:?}{suffix})", self.pick(&[0.0, 0.1, -1.5, 2.5, 3e9])),
            Ty::Bool => self.random.bool().to_string(),
            _ => format!("({})", self.construction(ty, is_known)),
        }
    }

    fn construction(&mut self, ty: Ty, is_known: bool) -> String {
        match ty {
            Ty::Pair => format!("{}, {}", self.expr(F32, is_known), self.expr(I32, is_known)),
            Ty::Array(&element) if self.random.u8(..4) == 0 => {
                format!("[{}; 3]", self.expr(element, is_known))
            }
            Ty::Array(&element) => format!(
                "[{}, {}, {}]",
                self.expr(element, is_known),
                self.expr(element, true),
                self.expr(element, true)
            ),
            Ty::Option(element) if self.random.u8(..5) == 0 => {
                if is_known {
                    "None".into()
                } else {
                    format!("None::<{element}>")
                }
            }
            Ty::Option(&element) => format!("Some({})", self.expr(element, is_known)),
            Ty::Shape => {
                let form = self.pick(&[
                    "Shape::Empty",
                    "Shape::Circle(`known f32`)",
                    "Shape::Block { count: `known u8`, width: `known f32` }",
                    "Shape::Tagged(`Mode`, `known Option<i32>`)",
                ]);
                self.fill(form)
            }
            Ty::Ordering if self.random.bool() => self.fill("`ref i32`.cmp(&`i32`)"),
            Ty::Ordering => self.fill("Ordering::`Less|Equal|Greater`"),
            Ty::Record => {
                let (count, flag, int) =
                    (self.expr(U32, true), self.expr(Ty::Bool, true), self.expr(I32, true));
                let rest = if self.random.bool() {
                    "..ORIGIN".into()
                } else {
                    format!("size: {}", self.expr(F32, true))
                };
                format!("Record {{ inner: ({flag}, {int}), count: {count}, {rest} }}")
            }
            _ => format!("Mode::{}", self.pick(&["Off", "Low", "High"])),
        }
    }

    /// What follows a value of type `whole` to reach a part of type `ty`.
    pub fn part(&mut self, whole: Ty, ty: Ty) -> Option<String> {
        Some(match (whole, ty) {
            (Ty::Pair, F32) => ".0".into(),
            (Ty::Pair, I32) => ".1".into(),
            (Ty::Array(&element), _) if element == ty => {
                format!("[{} % 3]", self.pure(USIZE, true))
            }
            (Ty::Record, F32) => ".size".into(),
            (Ty::Record, U32) => ".count".into(),
            (Ty::Record, I32) => ".inner.1".into(),
            (Ty::Record, Ty::Bool) => ".inner.0".into(),
            _ => return None,
        })
    }

    fn projection(&mut self, ty: Ty) -> Option<String> {
        let whole = self.pick(&[Ty::Pair, ty.in_array()?, Ty::Record]);
        let part = self.part(whole, ty)?;
        Some(format!("{}{part}", self.expr(whole, false)))
    }

    fn with_effects(&mut self, ty: Ty, is_known: bool) -> String {
        match self.random.u8(..5) {
            0 => format!(
                "if {} {{ {} }} else {{ {} }}",
                self.expr(Ty::Bool, true),
                self.expr(ty, is_known),
                self.jump()
            ),
            1 => {
                let (count, last) = (self.unique_name("count"), self.pure(ty, is_known));
                let repeat = self.labelled(true, Some(ty), |this, label| {
                    let body = this.scoped(&[], Self::statements);
                    format!(
                        "loop {{ {count} += 1; if {count} > 2 {{ break {label} {last} }} {body} }}"
                    )
                });
                format!("{{ let mut {count} = 0; {repeat} }}")
            }
            2 => self.labelled(false, Some(ty), |this, _| this.block(ty, is_known)),
            _ => self.block(ty, is_known),
        }
    }

    fn block(&mut self, ty: Ty, is_known: bool) -> String {
        self.scoped(&[], |this| format!("{{ {} {} }}", this.statements(), this.expr(ty, is_known)))
    }

    /// Braces keep an operand from being constant, since arithmetic on consts may not overflow.
    fn integer(&mut self, name: &'static str, is_known: bool) -> String {
        let ty = Ty::Int(name);
        match self.random.u8(..14) {
            0..=3 => {
                let sign = self.pick(&["+", "-", "*", "&", "|", "^"]);
                format!("{{ {} }} {sign} {}", self.expr(ty, is_known), self.expr(ty, true))
            }
            4 => format!(
                "{} {} (({} & 127) | 1)",
                self.expr(ty, false),
                self.pick(&["/", "%"]),
                self.expr(ty, false)
            ),
            5 => {
                let count = self.integer_type();
                format!(
                    "{{ {} }} {} {}",
                    self.expr(ty, false),
                    self.pick(&["<<", ">>"]),
                    self.expr(count, false)
                )
            }
            6 => format!(
                "{}{{ {} }}",
                if name.starts_with('i') && self.random.bool() { "-" } else { "!" },
                self.expr(ty, false)
            ),
            7 | 8 => {
                let method = self.pick(&[
                    "min",
                    "max",
                    "saturating_add",
                    "saturating_mul",
                    "wrapping_sub",
                    "midpoint",
                ]);
                format!("{}.{method}({})", self.expr(ty, false), self.expr(ty, true))
            }
            9 => format!("PRIMES[{} % 5] as {name}", self.expr(USIZE, false)),
            // A literal that nothing else decides is an i32.
            10 => format!("{{ let default = -7; (default >> 1) as {name} }}"),
            _ => {
                let number = self.number_type();
                let from = self.pick(&[number, number, Ty::Bool, Ty::Mode]);
                format!("{} as {name}", self.expr(from, false))
            }
        }
    }

    fn float(&mut self, name: &'static str, is_known: bool) -> String {
        let ty = Ty::Float(name);
        match self.random.u8(..10) {
            0 => format!("-{}", self.expr(ty, is_known)),
            1 | 2 => format!(
                "{}.{}()",
                self.expr(ty, false),
                self.pick(&["abs", "floor", "ceil", "round", "trunc"])
            ),
            3 => format!(
                "{}.{}({})",
                self.expr(ty, false),
                self.pick(&["min", "max"]),
                self.expr(ty, true)
            ),
            4 => format!("{} % {}", self.expr(ty, false), self.expr(ty, true)),
            5 => format!("limited({}, {})", self.expr(ty, is_known), self.expr(ty, true)),
            6 => format!("({} % 64) as {name} * 0.25 - 1.5", self.expr(I32, false)),
            7 if name == "f64" => format!(
                "{} * {} + {}",
                self.expr(ty, false),
                self.expr(ty, true),
                self.expr(ty, true)
            ),
            // A literal that nothing else decides is an f64.
            8 if self.is_wide => {
                format!("{{ let default = 0.1; (default * 3.0 - 0.3) as {name} }}")
            }
            _ => {
                let from = self.number_type();
                format!("{} as {name}", self.expr(from, false))
            }
        }
    }

    fn boolean(&mut self) -> String {
        match self.random.u8(..10) {
            0..=2 => {
                let sign = self.pick(&["&&", "||", "&", "|", "^"]);
                format!("{} {sign} {}", self.expr(Ty::Bool, true), self.expr(Ty::Bool, true))
            }
            3 => format!("!{}", self.expr(Ty::Bool, true)),
            4 => format!("{}.{}()", self.expr(F32, false), self.pick(&["is_nan", "is_finite"])),
            5 => self.fill("bump(`known i32`, &mut `place i32`)"),
            6 => {
                let ty = self.any_type();
                format!(
                    "{} {} {}",
                    self.pure(ty, false),
                    self.pick(&["==", "!="]),
                    self.pure(ty, false)
                )
            }
            _ => {
                let ty = self.number_type();
                format!(
                    "{} {} {}",
                    self.expr(ty, false),
                    self.pick(&["<", "<=", ">", ">=", "!="]),
                    self.expr(ty, true)
                )
            }
        }
    }
}
