//! Lowers `match` and `if let` to a block that tests each arm in turn, and breaks at a match.

use proc_macro2::Span;
use syn::Pat;
use syn::visit::{self, Visit};

use super::expr::is_place;
use super::loops::BlockKind;
use super::names::Names;
use super::operator::operator;
use super::pattern::{Case, Context};
use super::{Lowerer, Value};
use crate::chain::Interface;
use crate::diagnostic::Result;
use crate::ir::Label;

type ArmBody<'b, L> = &'b dyn Fn(&mut L) -> Result<Value>;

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
                this.try_cases(cases, guard, &|this| this.expr(body), label, span)?;
            }
            Ok(())
        })
    }

    pub(super) fn if_let(
        &mut self,
        test: &syn::ExprLet,
        yes: ArmBody<Self>,
        no: ArmBody<Self>,
    ) -> Result<Value> {
        let (scrutinee, span) = (self.scrutinee(&test.expr, false)?, test.let_token.span);
        self.breakable(BlockKind::Block, None, span, |this, label| {
            let cases = this.cases(&test.pat, scrutinee, Context::Refutable)?;
            this.try_cases(cases, None, yes, label, span)?;
            this.try_cases(vec![Case::default()], None, no, label, span)
        })
    }

    /// Lowers the matched value. A place is not copied if a guard may write it, for later arms.
    fn scrutinee(&mut self, expr: &syn::Expr, guards_write: bool) -> Result<Value> {
        Ok(match self.expr(expr)? {
            Value::Expr(place) if guards_write && is_place(expr) && place.root().is_some() => {
                Value::Expr(place)
            }
            Value::Expr(value) => Value::Expr(self.code.as_temp(value)),
            other => other,
        })
    }

    fn try_cases(
        &mut self,
        cases: Vec<Case>,
        guard: Option<&syn::Expr>,
        body: ArmBody<Self>,
        label: Label,
        span: Span,
    ) -> Result<()> {
        let finish = |this: &mut Self| {
            let value = body(this)?;
            this.break_to(label, value, span)
        };
        for Case { test, bindings } in cases {
            let enter = |this: &mut Self| {
                this.scopes.enter(Vec::new());
                this.bind_all(bindings);
                match guard {
                    Some(guard) => {
                        this.condition(guard).and_then(|holds| this.emit_if(holds, finish))?
                    }
                    None => finish(this)?,
                }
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

/// Whether `expr` has an assignment, or a call of a kernel that takes a `&mut`.
fn may_write(expr: &syn::Expr, names: &Names) -> bool {
    struct WriteFinder<'a>(&'a Names, bool);

    impl Visit<'_> for WriteFinder<'_> {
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

    let mut finder = WriteFinder(names, false);
    finder.visit_expr(expr);
    finder.1
}
