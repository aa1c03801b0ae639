//! Assignments, and the places that they write.

use syn::Expr as Syntax;
use syn::spanned::Spanned;

use super::expr::is_place;
use super::infer::Term;
use super::types::ungrouped;
use super::{Lowerer, Value};
use crate::diagnostic::{Diagnostic, Result, refuse};
use crate::ir::{Expr, LocalKind, StmtKind};

impl Lowerer<'_> {
    pub(super) fn assign(&mut self, assign: &syn::ExprAssign) -> Result<Value> {
        let value = self.value(&assign.right)?;
        self.assign_to(&assign.left, value)?;
        Ok(Value::Unit)
    }

    fn assign_to(&mut self, target: &Syntax, mut value: Expr) -> Result<()> {
        let span = target.span();
        match ungrouped(target) {
            Syntax::Infer(_) => {}
            Syntax::Tuple(syn::ExprTuple { elems, .. })
            | Syntax::Array(syn::ExprArray { elems, .. }) => {
                if let Term::Array(item, _) = *self.types.term(value.ty) {
                    let written = self.types.array(item, elems.len());
                    self.types.unify(written, value.ty, span)?;
                }
                let whole = self.code.as_temp(value);
                for (position, target) in elems.iter().enumerate() {
                    let part = self.field(whole.clone(), &position.to_string(), span)?;
                    self.assign_to(target, part)?;
                }
            }
            _ => {
                let place = self.place_after(&mut value, target)?;
                let value = self.conform(value, place.ty)?;
                self.code.emit(StmtKind::Assign(place, value), span);
            }
        }
        Ok(())
    }

    /// Lowers an assignment's target. Rust evaluates `value` first, so it may need a snapshot.
    pub(super) fn place_after(&mut self, value: &mut Expr, target: &Syntax) -> Result<Expr> {
        if !is_place(target) {
            return refuse(
                target,
                "a kernel can assign to a name, a part of one, or a tuple of those",
            );
        }
        let position = self.code.position();
        let place = self.expr(target)?;
        self.code.snapshot(value, position);
        match place {
            Value::Expr(place) if self.code.is_assignable(&place) => Ok(place),
            Value::Borrowed(_) => {
                refuse(target, "a kernel cannot re-point a `&mut`; use `*` to write through it")
            }
            Value::Expr(indexed) if indexed.calls() => refuse(
                target,
                "a kernel cannot assign through `IndexMut`; assign to the field itself",
            ),
            Value::Expr(_) => Err(Diagnostic::IllTyped(target.span())),
            other => self.as_value(other, target).and(Err(Diagnostic::IllTyped(target.span()))),
        }
    }

    /// The place that `&mut value` points at: `value` itself if assignable, or else a temporary.
    pub(super) fn borrowable(&mut self, value: Expr) -> Expr {
        if self.code.is_assignable(&value) {
            return value;
        }
        self.code.declare("t", LocalKind::Mutable, value)
    }
}
