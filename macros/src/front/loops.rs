//! Lowers loops, labelled blocks, `break` and `continue`.

use proc_macro2::Span;
use syn::Lifetime;
use syn::ext::IdentExt;
use syn::spanned::Spanned;

use super::matching::has_let;
use super::{Lowerer, Value, hygiene};
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::{Expr, Jump, Label, StmtKind};

/// An open loop or block that a `break` can leave.
pub struct JumpTarget {
    label: Label,
    name: Option<Lifetime>,
    is_loop: bool,
    /// The merged value of its `break`s.
    result: Value,
    has_break: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BlockKind {
    Block,
    Loop,
}

impl Lowerer<'_> {
    /// Emits a loop or a block around what `lower` emits, and returns the value of its `break`s.
    pub(super) fn breakable(
        &mut self,
        kind: BlockKind,
        name: Option<&syn::Label>,
        span: Span,
        lower: impl FnOnce(&mut Self, Label) -> Result<()>,
    ) -> Result<Value> {
        let (label, name) = (Label(self.blocks), name.map(|label| label.name.clone()));
        let (is_loop, result) = (kind == BlockKind::Loop, Value::Never);
        self.targets.push(JumpTarget { label, name, is_loop, result, has_break: false });
        let (body, _) = self.arm(span, |this| lower(this, label).map(|()| Value::Unit))?;
        let JumpTarget { result, has_break, .. } =
            self.targets.pop().ok_or(Diagnostic::IllTyped(span))?;

        self.declare_result(&result, span);
        let statement = if is_loop { StmtKind::Loop } else { StmtKind::Block };
        self.code.emit(statement(label, body.block), span);
        if !has_break {
            self.code.diverge();
        }
        Ok(result)
    }

    /// Emits `break 'label value`.
    pub(super) fn break_to(&mut self, label: Label, value: Value, span: Span) -> Result<()> {
        let index = self.targets.iter().position(|target| target.label == label);
        let index = index.ok_or(Diagnostic::IllTyped(span))?;
        let mut result = self.targets[index].result.clone();
        if let Some(assignment) = self.merge(&mut result, value, span)? {
            self.code.emit(assignment, span);
        }
        self.targets[index].result = result;
        self.targets[index].has_break |= !self.code.has_diverged();
        self.jump(Jump::Break(label), span);
        Ok(())
    }

    fn jump(&mut self, jump: Jump, span: Span) {
        self.code.emit(StmtKind::Jump(jump), span);
        self.code.diverge();
    }

    pub(super) fn break_unless(&mut self, label: Label, condition: Expr) -> Result<()> {
        let span = condition.span;
        let is_over = self.op("not", vec![condition], span)?;
        self.emit_if(is_over, |this| this.break_to(label, Value::Unit, span))
    }

    /// The label of the jump target with this name, or with no name that of the innermost loop.
    pub(super) fn label(&mut self, name: Option<&Lifetime>, span: Span) -> Result<Label> {
        let mut targets = self.targets.iter().rev();
        let Some(name) = name else {
            let innermost = targets.find(|target| target.is_loop);
            return innermost.map(|target| target.label).ok_or(Diagnostic::IllTyped(span));
        };
        let named = targets.filter_map(|target| Some((target.name.as_ref()?, target.label)));
        let named = named.filter(|(declared, _)| declared.ident.unraw() == name.ident.unraw());
        let (label, ambiguity) =
            hygiene::lookup(name, named, |name| &name.ident).ok_or(Diagnostic::IllTyped(span))?;
        let ambiguity = ambiguity.filter(|_| self.is_own());
        self.assumptions.labels.extend(ambiguity);
        Ok(label)
    }

    pub(super) fn break_expr(&mut self, expr: &syn::ExprBreak) -> Result<Value> {
        let span = expr.break_token.span;
        let value = expr.expr.as_ref().map_or(Ok(Value::Unit), |value| self.expr(value))?;
        let label = self.label(expr.label.as_ref(), span)?;
        self.break_to(label, value, span)?;
        Ok(Value::Never)
    }

    pub(super) fn continue_expr(&mut self, expr: &syn::ExprContinue) -> Result<Value> {
        let span = expr.continue_token.span;
        let label = self.label(expr.label.as_ref(), span)?;
        if !self.targets.iter().any(|target| target.label == label && target.is_loop) {
            return Err(Diagnostic::IllTyped(span));
        }
        self.jump(Jump::Continue(label), span);
        Ok(Value::Never)
    }

    pub(super) fn labelled_block(&mut self, expr: &syn::ExprBlock) -> Result<Value> {
        let span = expr.label.span();
        self.breakable(BlockKind::Block, expr.label.as_ref(), span, |this, label| {
            let value = this.block(&expr.block)?;
            this.break_to(label, value, span)
        })
    }

    pub(super) fn endless_loop(&mut self, expr: &syn::ExprLoop) -> Result<Value> {
        let body = |this: &mut Self, _| this.block(&expr.body).map(drop);
        self.breakable(BlockKind::Loop, expr.label.as_ref(), expr.loop_token.span, body)
    }

    pub(super) fn while_loop(&mut self, expr: &syn::ExprWhile) -> Result<Value> {
        let span = expr.while_token.span;
        self.breakable(BlockKind::Loop, expr.label.as_ref(), span, |this, label| {
            if has_let(&expr.cond) {
                let stop = |this: &mut Self| {
                    this.break_to(label, Value::Unit, span).map(|()| Value::Never)
                };
                return this
                    .if_let(&expr.cond, &|this| this.block(&expr.body), &stop, span)
                    .map(drop);
            }
            let condition = this.condition(&expr.cond)?;
            this.break_unless(label, condition)?;
            this.block(&expr.body).map(drop)
        })
    }
}
