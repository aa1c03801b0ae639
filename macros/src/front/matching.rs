//! `match` and `if let`: a scope that tries each arm in turn, and is left by the first that fits.

use proc_macro2::Span;
use syn::Pat;

use super::loops::Runs;
use super::pattern::Case;
use super::{Lowerer, Value};
use crate::ir::Label;
use crate::rejection::Result;

type Body<'b, L> = &'b dyn Fn(&mut L) -> Result<Value>;

impl Lowerer<'_> {
    pub(super) fn match_expr(&mut self, expr: &syn::ExprMatch) -> Result<Value> {
        let (subject, span) = (self.subject(&expr.expr)?, expr.match_token.span);
        self.target(Runs::Once, None, span, |this, label| {
            for (index, arm) in expr.arms.iter().enumerate() {
                let (pattern, guard) = match &arm.pat {
                    Pat::Guard(guarded) => (&*guarded.pat, Some(&*guarded.guard)),
                    pattern => (pattern, None),
                };
                let mut cases = this.cases(pattern, subject.clone(), true)?;
                // rustc has checked that the arms cover everything.
                if let (Some(last), true) = (cases.last_mut(), index + 1 == expr.arms.len()) {
                    last.test = None;
                }
                this.try_cases(cases, guard, &|this| this.expr(&arm.body), label, span)?;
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
        let (subject, span) = (self.subject(&test.expr)?, test.let_token.span);
        self.target(Runs::Once, None, span, |this, label| {
            let cases = this.cases(&test.pat, subject, true)?;
            this.try_cases(cases, None, yes, label, span)?;
            this.try_cases(vec![Case::default()], None, no, label, span)
        })
    }

    fn subject(&mut self, expr: &syn::Expr) -> Result<Value> {
        Ok(match self.expr(expr)? {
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
