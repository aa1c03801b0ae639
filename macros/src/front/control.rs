//! Lowers blocks, `let`, `if` and `return`.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{Item, Stmt};

use super::builder::OpenBlock;
use super::expr::NOT_A_VALUE;
use super::nesting::TOO_DEEP;
use super::types::ungrouped;
use super::{Lowerer, Value};
use crate::diagnostic::{Diagnostic, Result, refuse, refuse_at};
use crate::ir::{Expr, LocalKind, Prim, StmtKind};

/// WGSL allows 127 nested braces, a labelled block takes two, and a launch adds none.
const MAX_BLOCK_DEPTH: usize = 60;
/// Bounds code growth: an or-pattern that binds names copies its arm, and nesting multiplies that.
const MAX_BLOCKS: usize = 20_000;
const MAX_EXPRESSIONS: usize = 200_000;

const TOO_LARGE: &str = "this kernel is too large; move part of it to another `#[kernel]` function";

/// An inner block: its statements, and the value that it ends in.
pub type Arm = (OpenBlock, Value);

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
                // A lone `;`.
                Stmt::Expr(syn::Expr::Verbatim(tokens), _) if tokens.is_empty() => {}
                Stmt::Expr(expr, None) => last = self.expr(expr)?,
                Stmt::Expr(expr, Some(_)) => drop(self.expr(expr)?),
                // `check` has refused macros, and all items but consts.
                Stmt::Item(_) | Stmt::Macro(_) => {}
            }
        }
        self.scopes.leave();
        // `{ x }` is a copy of `x`, and not a place.
        if let Value::Expr(value) = &last
            && self.code.is_assignable(value)
        {
            last = Value::Expr(self.code.as_temp(value.clone()));
        }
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
            return refuse(keyword, "kernels cannot use `let else`; use `match` or `if let`");
        }
        let value = self.expr(&init.expr)?;
        self.bind(&local.pat, value)
    }

    /// Counts `count` more expressions, made from `source`, against the limit on a kernel's size.
    pub(super) fn count_exprs(&mut self, count: usize, source: &impl Spanned) -> Result<()> {
        self.expressions += count;
        if self.expressions > MAX_EXPRESSIONS {
            return refuse_at(source.span(), TOO_LARGE);
        }
        Ok(())
    }

    /// Lowers into an inner block, which is also a scope for names.
    pub(super) fn arm(
        &mut self,
        span: Span,
        lower: impl FnOnce(&mut Self) -> Result<Value>,
    ) -> Result<Arm> {
        if self.code.depth() == MAX_BLOCK_DEPTH {
            return refuse_at(span, TOO_DEEP);
        }
        self.blocks += 1;
        if self.blocks > MAX_BLOCKS {
            return refuse_at(span, TOO_LARGE);
        }
        let outer = self.code.open();
        self.scopes.enter(Vec::new());
        let value = lower(self)?;
        self.scopes.leave();
        Ok((self.code.close(outer), value))
    }

    /// Emits an `if condition` around what `lower` emits.
    pub(super) fn emit_if(
        &mut self,
        condition: Expr,
        lower: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let span = condition.span;
        let (branch, _) = self.arm(span, |this| lower(this).map(|()| Value::Unit))?;
        self.code.emit(StmtKind::If(condition, branch.block, Vec::new()), span);
        Ok(())
    }

    pub(super) fn condition(&mut self, expr: &syn::Expr) -> Result<Expr> {
        let condition = self.value(expr)?;
        self.expect(&condition, Prim::Bool)?;
        Ok(condition)
    }

    pub(super) fn if_else(&mut self, expr: &syn::ExprIf) -> Result<Value> {
        let span = expr.if_token.span;
        let otherwise = |this: &mut Self| match &expr.else_branch {
            Some((_, otherwise)) => this.expr(otherwise),
            None => Ok(Value::Unit),
        };
        if let syn::Expr::Let(test) = ungrouped(&expr.cond) {
            return self.if_let(test, &|this| this.block(&expr.then_branch), &otherwise);
        }
        let condition = self.condition(&expr.cond)?;
        let yes = self.arm(span, |this| this.block(&expr.then_branch))?;
        let no = self.arm(span, otherwise)?;
        self.branch(condition, [yes, no], span)
    }

    /// Emits an `if`, whose arms assign their values to a new local.
    pub(super) fn branch(&mut self, condition: Expr, arms: [Arm; 2], span: Span) -> Result<Value> {
        let mut result = Value::Never;
        let [(mut yes, yes_value), (mut no, no_value)] = arms;
        for (branch, value) in [(&mut yes, yes_value), (&mut no, no_value)] {
            if let Some(assignment) = self.merge(&mut result, value, span)? {
                branch.emit(assignment, span);
            }
        }
        self.declare_result(&result, span);
        let diverged = yes.diverged && no.diverged;
        self.code.emit(StmtKind::If(condition, yes.block, no.block), span);
        if diverged {
            self.code.diverge();
        }
        Ok(result)
    }

    /// Merges one branch's `value` into `result`, like a phi. Returns the assignment to emit there.
    pub(super) fn merge(
        &mut self,
        result: &mut Value,
        value: Value,
        span: Span,
    ) -> Result<Option<StmtKind>> {
        match (value, &*result) {
            (Value::Never, _) => {}
            (Value::Unit, Value::Never | Value::Unit) => *result = Value::Unit,
            (Value::Expr(value), Value::Never) => {
                let local = self.code.local("t".into(), value.ty, LocalKind::Mutable);
                *result = Value::Expr(self.code.read(local, span));
                return self.merge(result, Value::Expr(value), span);
            }
            (Value::Expr(value), Value::Expr(local)) => {
                self.types.unify(local.ty, value.ty, value.span)?;
                return Ok(Some(StmtKind::Assign(local.clone(), value)));
            }
            (Value::Borrowed(place), _) => return refuse_at(place.span, NOT_A_VALUE),
            _ => return Err(Diagnostic::IllTyped(span)),
        }
        Ok(None)
    }

    /// Declares the local that [`Self::merge`] made, if it made one.
    pub(super) fn declare_result(&mut self, result: &Value, span: Span) {
        if let Value::Expr(result) = result
            && let Some(local) = result.root()
        {
            self.code.emit(StmtKind::Let(local, None), span);
        }
    }

    pub(super) fn return_expr(&mut self, expr: &syn::ExprReturn) -> Result<Value> {
        let value = expr.expr.as_ref().map_or(Ok(Value::Unit), |value| self.expr(value))?;
        self.emit_return(value, expr.return_token.span())?;
        Ok(Value::Never)
    }

    pub(super) fn emit_return(&mut self, value: Value, span: Span) -> Result<()> {
        match value {
            Value::Never => {}
            Value::Unit if self.signature.result.is_unit() => {
                self.code.emit(StmtKind::Return(None), span)
            }
            Value::Expr(value) => {
                let (result, span) = (self.types.known(&self.signature.result), value.span);
                self.types.unify(result, value.ty, span)?;
                self.code.emit(StmtKind::Return(Some(value)), span);
            }
            Value::Unit | Value::Borrowed(_) => return Err(Diagnostic::IllTyped(span)),
        }
        self.code.diverge();
        Ok(())
    }
}
