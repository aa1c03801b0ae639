//! Lowers `match` and `if let` to a block that tests each arm in turn, and breaks at a match. Also
//! lowers `let else`.

use proc_macro2::Span;
use syn::Pat;
use syn::visit::{self, Visit};

use super::expr::is_place;
use super::loops::BlockKind;
use super::names::Names;
use super::operator::operator;
use super::pattern::{Case, Context};
use super::scope::Items;
use super::types::ungrouped;
use super::{Lowerer, Value};
use crate::chain::Interface;
use crate::diagnostic::{Result, refuse};

type Lower<'b, L, T> = &'b dyn Fn(&mut L) -> Result<T>;

/// Whether a condition is a `let`, or a chain of `&&`s that has one.
pub fn has_let(condition: &syn::Expr) -> bool {
    match ungrouped(condition) {
        syn::Expr::Binary(both) if matches!(both.op, syn::BinOp::And(_)) => {
            has_let(&both.right) || has_let(&both.left)
        }
        other => matches!(other, syn::Expr::Let(_)),
    }
}

/// Splits a condition at the `&&`s around its `let`s.
fn conjuncts(condition: &syn::Expr) -> Vec<&syn::Expr> {
    match ungrouped(condition) {
        syn::Expr::Binary(both) if has_let(condition) => {
            [conjuncts(&both.left), conjuncts(&both.right)].concat()
        }
        other => vec![other],
    }
}

impl Lowerer<'_> {
    pub(super) fn match_expr(&mut self, expr: &syn::ExprMatch) -> Result<Value> {
        let arms = expr.arms.iter().map(|arm| match &arm.pat {
            Pat::Guard(guarded) => (&*guarded.pat, Some(&*guarded.guard), &*arm.body),
            pattern => (pattern, None, &*arm.body),
        });
        let writes = |guard: Option<_>| guard.is_some_and(|guard| may_write(guard, self.names));
        let arms = Vec::from_iter(arms.map(|arm| (arm, writes(arm.1))));
        let guards_write = arms.iter().any(|(_, writes)| *writes);
        let (scrutinee, span) = (self.scrutinee(&expr.expr, guards_write)?, expr.match_token.span);
        self.breakable(BlockKind::Block, None, span, |this, label| {
            for (index, &((pattern, guard, body), writes)) in arms.iter().enumerate() {
                let context = if writes { Context::GuardWrites } else { Context::Refutable };
                let mut cases = this.cases(pattern, scrutinee.clone(), context)?;
                // rustc has checked that the arms cover everything.
                if let (Some(last), true) = (cases.last_mut(), index + 1 == arms.len()) {
                    last.test = None;
                }
                let finish =
                    |this: &mut Self| this.expr(body).and_then(|it| this.break_to(label, it, span));
                let guard = guard.map(conjuncts).unwrap_or_default();
                this.try_cases(cases, &|this| this.when(&guard, &finish))?;
            }
            Ok(())
        })
    }

    pub(super) fn if_let(
        &mut self,
        condition: &syn::Expr,
        yes: Lower<Self, Value>,
        no: Lower<Self, Value>,
        span: Span,
    ) -> Result<Value> {
        self.breakable(BlockKind::Block, None, span, |this, label| {
            let finish = |this: &mut Self, arm: Lower<Self, Value>| {
                arm(this).and_then(|it| this.break_to(label, it, span))
            };
            this.when(&conjuncts(condition), &|this| finish(this, yes))?;
            finish(this, no)
        })
    }

    /// Emits `body` under all the `conditions`, with the names that their `let`s bind.
    fn when(&mut self, conditions: &[&syn::Expr], body: Lower<Self, ()>) -> Result<()> {
        match conditions {
            [] => body(self),
            [syn::Expr::Let(test), rest @ ..] => {
                let scrutinee = self.scrutinee(&test.expr, false)?;
                let mut cases = self.cases(&test.pat, scrutinee, Context::Refutable)?;
                if !rest.is_empty() {
                    self.exclude_earlier(&mut cases)?;
                }
                self.try_cases(cases, &|this| this.when(rest, body))
            }
            [condition, rest @ ..] => {
                let holds = self.condition(condition)?;
                self.emit_if(holds, |this| this.when(rest, body))
            }
        }
    }

    /// Lets only the first case that matches be entered. Unlike a guard, the rest of a chain of
    /// conditions does not go on to the next alternative when it fails.
    fn exclude_earlier(&mut self, cases: &mut [Case]) -> Result<()> {
        let mut unmatched = None;
        for case in cases {
            let own = case.test.take().unwrap_or_else(|| self.flag(true, Span::call_site()));
            let (span, own) = (own.span, self.code.as_temp(own));
            case.test = self.and(unmatched.clone(), Some(own.clone()))?;
            let fails = self.op("not", vec![own], span)?;
            unmatched = self.and(unmatched, Some(fails))?;
        }
        Ok(())
    }

    pub(super) fn let_else(
        &mut self,
        pattern: &Pat,
        value: Value,
        otherwise: &syn::Expr,
    ) -> Result<()> {
        let value = self.settled(value);
        let Ok([case]) = <[Case; 1]>::try_from(self.cases(pattern, value, Context::Refutable)?)
        else {
            return refuse(pattern, "a kernel's `let` cannot choose between patterns; use `match`");
        };
        if let Some(test) = case.test {
            let (span, fails) = (test.span, vec![test]);
            let fails = self.op("not", fails, span)?;
            self.emit_if(fails, |this| this.expr(otherwise).map(drop))?;
        }
        self.bind_all(case.bindings)
    }

    /// Lowers the matched value. A place is not copied if a guard may write it, for later arms.
    fn scrutinee(&mut self, expr: &syn::Expr, guards_write: bool) -> Result<Value> {
        Ok(match self.expr(expr)? {
            Value::Expr(place)
                if guards_write
                    && is_place(expr)
                    && (place.root().is_some() || place.slice().is_some()) =>
            {
                Value::Expr(place)
            }
            Value::Expr(value) => Value::Expr(self.code.as_temp(value)),
            other => other,
        })
    }

    fn try_cases(&mut self, cases: Vec<Case>, body: Lower<Self, ()>) -> Result<()> {
        for Case { test, bindings } in cases {
            let enter = |this: &mut Self| {
                this.scopes.enter(Items::default());
                this.bind_all(bindings)?;
                body(this)?;
                this.scopes.leave();
                Ok(())
            };
            match test {
                Some(test) => self.emit_if(test, enter)?,
                None => enter(self)?,
            }
        }
        Ok(())
    }
}

/// Whether `expr` has an assignment, or a call that is not known to take no `&mut`.
fn may_write(expr: &syn::Expr, names: &Names) -> bool {
    struct WriteFinder<'a>(&'a Names, bool);

    impl Visit<'_> for WriteFinder<'_> {
        fn visit_expr(&mut self, expr: &syn::Expr) {
            self.1 |= match expr {
                // A method of the user's may have a built-in one's name, and take `&mut self`.
                syn::Expr::Assign(_) | syn::Expr::MethodCall(_) => true,
                syn::Expr::Binary(binary) => operator(&binary.op).is_some_and(|(_, it)| it),
                syn::Expr::Call(call) => !matches!(
                    ungrouped(&call.func),
                    syn::Expr::Path(callee) if matches!(
                        self.0.get(&callee.path),
                        Some(Interface::Function(it)) if it.inlined.is_none() && it.params.iter().all(|param| !param.writable)
                    )
                ),
                _ => false,
            };
            visit::visit_expr(self, expr);
        }
    }

    let mut finder = WriteFinder(names, false);
    finder.visit_expr(expr);
    finder.1
}
