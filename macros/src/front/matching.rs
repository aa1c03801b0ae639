//! `match` and `if let`: a scope that tries each arm in turn, and is left by the first that fits.

use proc_macro2::Span;
use syn::Pat;
use syn::visit::{self, Visit};

use super::expr::is_place;
use super::loops::Runs;
use super::names::Names;
use super::operator::operator;
use super::pattern::{Case, Context};
use super::{Lowerer, Value};
use crate::chain::Interface;
use crate::diagnostic::Result;
use crate::ir::Label;

type Body<'b, L> = &'b dyn Fn(&mut L) -> Result<Value>;

impl Lowerer<'_> {
    pub(super) fn match_expr(&mut self, expr: &syn::ExprMatch) -> Result<Value> {
        let arms = expr.arms.iter().map(|arm| match &arm.pat {
            Pat::Guard(guarded) => (&*guarded.pat, Some(&*guarded.guard), &*arm.body),
            pattern => (pattern, None, &*arm.body),
        });
        let writes = |guard: Option<_>| guard.is_some_and(|guard| may_write(guard, self.names));
        let arms = Vec::from_iter(arms.map(|arm| (arm, writes(arm.1))));
        let guards_write = arms.iter().any(|(_, writes)| *writes);
        let (subject, span) = (self.subject(&expr.expr, guards_write)?, expr.match_token.span);
        self.target(Runs::Once, None, span, |this, label| {
            for (index, &((pattern, guard, body), writes)) in arms.iter().enumerate() {
                let context = if writes { Context::GuardWrites } else { Context::Refutable };
                let mut cases = this.cases(pattern, subject.clone(), context)?;
                // rustc has checked that the arms cover everything.
                if let (Some(last), true) = (cases.last_mut(), index + 1 == arms.len()) {
                    last.test = None;
                }
                this.try_cases(cases, guard, &|this| this.expr(body), label, span)?;
            }
            Ok(())
        })
    }

    pub(super) fn if_let(
        &mut self,
        test: &syn::ExprLet,
        yes: Body<Self>,
        no: Body<Self>,
    ) -> Result<Value> {
        let (subject, span) = (self.subject(&test.expr, false)?, test.let_token.span);
        self.target(Runs::Once, None, span, |this, label| {
            let cases = this.cases(&test.pat, subject, Context::Refutable)?;
            this.try_cases(cases, None, yes, label, span)?;
            this.try_cases(vec![Case::default()], None, no, label, span)
        })
    }

    /// Rust matches a place where it lies, so a later arm sees what a guard has written to it.
    fn subject(&mut self, expr: &syn::Expr, guards_write: bool) -> Result<Value> {
        Ok(match self.expr(expr)? {
            Value::Is(place) if guards_write && is_place(expr) && place.root().is_some() => {
                Value::Is(place)
            }
            Value::Is(value) => Value::Is(self.code.pin(value)),
            other => other,
        })
    }

    fn try_cases(
        &mut self,
        cases: Vec<Case>,
        guard: Option<&syn::Expr>,
        body: Body<Self>,
        label: Label,
        span: Span,
    ) -> Result<()> {
        let finish = |this: &mut Self| {
            let value = body(this)?;
            this.leave(label, value, span)
        };
        for Case { test, bindings } in cases {
            let enter = |this: &mut Self| {
                this.scopes.enter(Vec::new());
                this.introduce(bindings);
                match guard {
                    Some(guard) => {
                        this.condition(guard).and_then(|holds| this.when(holds, finish))?
                    }
                    None => finish(this)?,
                }
                this.scopes.leave();
                Ok(())
            };
            match test {
                Some(test) => self.when(test, enter)?,
                None => enter(self)?,
            }
        }
        Ok(())
    }
}

/// Whether `expr` has an assignment, or a call of a kernel that takes a `&mut`.
fn may_write(expr: &syn::Expr, names: &Names) -> bool {
    struct Search<'a>(&'a Names, bool);

    impl Visit<'_> for Search<'_> {
        fn visit_expr(&mut self, expr: &syn::Expr) {
            self.1 |= match expr {
                syn::Expr::Assign(_) => true,
                syn::Expr::Binary(binary) => operator(&binary.op).is_some_and(|(_, it)| it),
                syn::Expr::Path(callee) => matches!(
                    self.0.get(&callee.path),
                    Some(Interface::Function(it)) if it.params.iter().any(|param| param.writable)
                ),
                _ => false,
            };
            visit::visit_expr(self, expr);
        }
    }

    let mut search = Search(names, false);
    search.visit_expr(expr);
    search.1
}
