//! Constant folding of small integers, so that a known length or index stays a literal.
//!
//! An integer's type may still be unknown, so only what holds for every type is folded.

use super::Lowerer;
use crate::ir::{Expr, ExprKind, Literal, TypeId};

impl Lowerer<'_> {
    /// The result of the op table's row `name`, if that is known without running it.
    pub(super) fn fold(&self, name: &str, operands: &[Expr], ty: TypeId) -> Option<Expr> {
        let [left, right] = operands else { return None };
        let literal =
            |literal| Some(Expr { kind: ExprKind::Literal(literal), ty, span: left.span });
        // `x + 0` is a value, and must not become the place `x`.
        let same = |value: &Expr| (!self.code.is_assignable(value)).then(|| value.clone());
        if let (ExprKind::Literal(Literal::Bool(a)), ExprKind::Literal(Literal::Bool(b))) =
            (&left.kind, &right.kind)
        {
            let value = [("bitand", a & b), ("bitor", a | b)].into_iter().find(|it| it.0 == name);
            return literal(Literal::Bool(value?.1));
        }
        // Sums and differences wrap alike before and after their operands do.
        match (name, as_integer(left), as_integer(right)) {
            ("add", Some(0), _) => return same(right),
            ("add" | "sub", _, Some(0)) => return same(left),
            ("add", Some(a), Some(b)) => return literal(Literal::Int(a.wrapping_add(b))),
            ("sub", Some(a), Some(b)) => return literal(Literal::Int(a.wrapping_sub(b))),
            _ => {}
        }
        match (name, self.known_integer(left), self.known_integer(right)) {
            ("min" | "in_range", Some(a), Some(b)) => literal(Literal::Int(a.min(b))),
            ("lt", Some(a), Some(b)) => literal(Literal::Bool(a < b)),
            ("gt", Some(a), Some(b)) => literal(Literal::Bool(a > b)),
            ("eq", Some(a), Some(b)) => literal(Literal::Bool(a == b)),
            _ => None,
        }
    }

    pub(super) fn fold_cast(&self, value: &Expr, to: TypeId) -> Option<Expr> {
        let prim = self.types.as_prim(to).filter(|prim| prim.is_integer())?;
        Some(self.integer(prim.wrap(self.known_integer(value)?), to, value.span))
    }

    /// A literal's value, if its type is sure to hold it.
    fn known_integer(&self, expr: &Expr) -> Option<i128> {
        let range = self.types.as_prim(expr.ty).map_or((0, i8::MAX.into()), |it| it.range());
        as_integer(expr).filter(|value| (range.0..=range.1).contains(value))
    }
}

fn as_integer(expr: &Expr) -> Option<i128> {
    if let ExprKind::Literal(Literal::Int(value)) = expr.kind { Some(value) } else { None }
}
