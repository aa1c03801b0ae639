//! Blocks, `let`, `if` and `return`.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{Item, Stmt};

use super::builder::Branch;
use super::expr::NOT_A_VALUE;
use super::{Lowerer, Value};
use crate::ir::{Expr, Prim, StmtKind};
use crate::rejection::{Rejection, Result, refuse, refuse_at};

/// One side of an `if`: its statements, and the value that it ends in.
pub type Arm = (Branch, Value);

impl Lowerer<'_> {
    pub(super) fn block(&mut self, block: &syn::Block) -> Result<Value> {
        let consts = block.stmts.iter().filter_map(|stmt| match stmt {
            Stmt::Item(Item::Const(item)) => Some(item.clone()),
            _ => None,
        });
        self.scopes.enter(consts.collect());
        let mut last = Value::Unit;
        for stmt in &block.stmts {
            last = Value::Unit;
            match stmt {
                Stmt::Local(local) => self.let_statement(local)?,
                Stmt::Expr(expr, None) => last = self.expr(expr)?,
                Stmt::Expr(expr, Some(_)) => drop(self.expr(expr)?),
                // Screening has refused macros, and all items but consts.
                Stmt::Item(_) | Stmt::Macro(_) => {}
            }
        }
        self.scopes.leave();
        Ok(if self.code.has_diverged() && matches!(last, Value::Unit) {
            Value::Never
        } else {
            last
        })
    }

    fn let_statement(&mut self, local: &syn::Local) -> Result<()> {
        let Some(init) = &local.init else {
            return self.bind_unset(&local.pat).map(drop);
        };
        if let Some((keyword, _)) = &init.diverge {
            return refuse(keyword, "kernels cannot use `let else`; use `if`");
        }
        let value = self.expr(&init.expr)?;
        self.bind(&local.pat, value)
    }

    pub(super) fn arm(&mut self, lower: impl FnOnce(&mut Self) -> Result<Value>) -> Result<Arm> {
        let outer = self.code.open();
        let value = lower(self)?;
        Ok((self.code.close(outer), value))
    }

    pub(super) fn condition(&mut self, expr: &syn::Expr) -> Result<Expr> {
        let condition = self.value(expr)?;
        self.expect(&condition, Prim::Bool)?;
        Ok(condition)
    }

    pub(super) fn if_else(&mut self, expr: &syn::ExprIf) -> Result<Value> {
        let condition = self.condition(&expr.cond)?;
        let yes = self.arm(|this| this.block(&expr.then_branch))?;
        let no = self.arm(|this| match &expr.else_branch {
            Some((_, otherwise)) => this.expr(otherwise),
            None => Ok(Value::Unit),
        })?;
        self.choose(condition, [yes, no], expr.if_token.span)
    }

    /// Emits an `if`, whose arms assign their values to a new local.
    pub(super) fn choose(&mut self, condition: Expr, arms: [Arm; 2], span: Span) -> Result<Value> {
        let mut chosen = Value::Never;
        let mut branches = Vec::new();
        for (mut branch, value) in arms {
            match (value, &chosen) {
                (Value::Never, _) => {}
                (Value::Unit, Value::Never | Value::Unit) => chosen = Value::Unit,
                (Value::Is(value), Value::Never | Value::Is(_)) => {
                    let result = match chosen {
                        Value::Is(result) => result,
                        _ => self.code.declare_unset("t", value.ty, span),
                    };
                    self.types.unify(result.ty, value.ty, value.span)?;
                    branch.emit(StmtKind::Assign(result.clone(), value), span);
                    chosen = Value::Is(result);
                }
                (Value::Borrowed(place), _) => return refuse_at(place.span, NOT_A_VALUE),
                _ => return Err(Rejection::IllTyped(span)),
            }
            branches.push(branch);
        }
        let diverged = branches.iter().all(|branch| branch.diverged);
        let mut blocks = branches.into_iter().map(|branch| branch.block);
        let (yes, no) = (blocks.next().unwrap_or_default(), blocks.next().unwrap_or_default());
        self.code.emit(StmtKind::If(condition, yes, no), span);
        if diverged {
            self.code.diverge();
        }
        Ok(chosen)
    }

    pub(super) fn return_expr(&mut self, expr: &syn::ExprReturn) -> Result<Value> {
        let value = expr.expr.as_ref().map_or(Ok(Value::Unit), |value| self.expr(value))?;
        self.leave_with(value, expr.span())?;
        Ok(Value::Never)
    }

    pub(super) fn leave_with(&mut self, value: Value, span: Span) -> Result<()> {
        match value {
            Value::Never => {}
            Value::Unit if self.result.is_unit() => self.code.emit(StmtKind::Return(None), span),
            Value::Is(value) => {
                let (result, span) = (self.types.known(&self.result), value.span);
                self.types.unify(result, value.ty, span)?;
                self.code.emit(StmtKind::Return(Some(value)), span);
            }
            Value::Unit | Value::Borrowed(_) => return Err(Rejection::IllTyped(span)),
        }
        self.code.diverge();
        Ok(())
    }
}
