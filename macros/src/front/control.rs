//! Lowers blocks, `let`, `if`, `return` and `?`.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{Item, Stmt};

use super::builder::OpenBlock;
use super::infer::{Bound, Term};
use super::matching::has_let;
use super::nesting::TOO_DEEP;
use super::scope::Items;
use super::{Lowerer, Value};
use crate::diagnostic::{Diagnostic, Result, refuse_at};
use crate::ir::{Expr, ExprKind, Literal, LocalKind, Prim, StmtKind};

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
        let mut items = Items::default();
        for stmt in &block.stmts {
            let Stmt::Item(item) = stmt else { continue };
            if let Item::Fn(function) = item {
                items.functions.push((function.sig.ident.clone(), self.nested_function(function)));
            }
            if !matches!(item, Item::Fn(function) if function.sig.constness.is_none()) {
                items.hoisted.push(item.clone());
            }
        }
        self.scopes.enter(items);
        let mut last = Value::Unit;
        for stmt in &block.stmts {
            last = Value::Unit;
            match stmt {
                Stmt::Local(local) => self.let_statement(local)?,
                // A lone `;`.
                Stmt::Expr(syn::Expr::Verbatim(tokens), _) if tokens.is_empty() => {}
                Stmt::Expr(expr, None) => last = self.expr(expr)?,
                Stmt::Expr(expr, Some(_)) => drop(self.expr(expr)?),
                // `desugar` has made each macro an expression.
                Stmt::Item(_) | Stmt::Macro(_) => {}
            }
        }
        self.scopes.leave();
        let last = self.as_rvalue(last);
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
        let value = self.expr(&init.expr)?;
        match &init.diverge {
            Some((_, otherwise)) => self.let_else(&local.pat, value, otherwise),
            None => self.bind(&local.pat, value),
        }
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
        self.scopes.enter(Items::default());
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
        if has_let(&expr.cond) {
            return self.if_let(
                &expr.cond,
                &|this| this.block(&expr.then_branch),
                &otherwise,
                span,
            );
        }
        let condition = self.condition(&expr.cond)?;
        // The library's checks of lengths mostly fold away, and must then leave no `return` behind.
        if matches!(condition.kind, ExprKind::Literal(Literal::Bool(false)))
            && !self.is_users()
            && expr.else_branch.is_none()
        {
            return Ok(Value::Unit);
        }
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
            (Value::Unit | Value::Expr(_), _) => return Err(Diagnostic::IllTyped(span)),
            (other, _) => {
                let span = other.referent().map_or(span, |place| place.span);
                let value = self.as_value(other, &span)?;
                return self.merge(result, Value::Expr(value), span);
            }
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

    pub(super) fn try_expr(&mut self, expr: &syn::ExprTry) -> Result<Value> {
        let (option, span) = (self.value(&expr.expr)?, expr.question_token.span);
        let [own, returned] = [(); 2].map(|()| {
            let value = self.types.unknown(Bound::Any);
            self.types.add(Term::Option(value))
        });
        let option = self.conform(option, own)?;
        let option = self.code.as_temp(option);
        let is_none = self.is_variant(&option, 0)?;
        self.emit_if(is_none, |this| {
            this.emit_return(Value::Expr(this.zero(returned, span)), span)
        })?;
        self.part(Value::Expr(option), "value", span)
    }

    pub(super) fn emit_return(&mut self, value: Value, span: Span) -> Result<()> {
        if let Some(exit) = self.frame.exit {
            return self.break_to(exit, value, span);
        }
        match value {
            Value::Never => {}
            Value::Unit if self.signature.result.is_unit() => {
                self.code.emit(StmtKind::Return(None), span)
            }
            Value::Unit => return Err(Diagnostic::IllTyped(span)),
            value => {
                let value = self.as_value(value.shared(), &span)?;
                let (span, value) = (value.span, self.conform(value, self.result)?);
                self.code.emit(StmtKind::Return(Some(value)), span);
            }
        }
        self.code.diverge();
        Ok(())
    }
}
