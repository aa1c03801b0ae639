//! Lowers operators and casts.

use proc_macro2::Span;
use quote::quote;
use syn::spanned::Spanned;
use syn::{BinOp, Expr as Syntax, Lit, UnOp};

use super::assumption::Claim;
use super::compound::UNKNOWN_TYPE;
use super::infer::{Bound, Term};
use super::resolve::PendingOp;
use super::types::ungrouped;
use super::{Lowerer, Value};
use crate::diagnostic::{Diagnostic, Result, refuse_at, untyped};
use crate::ir::ops::{self, Slot};
use crate::ir::{Expr, ExprKind, Literal, Prim, StmtKind, TypeId};

impl Lowerer<'_> {
    /// Applies the op table's row of this name.
    pub(super) fn op(&mut self, name: &str, operands: Vec<Expr>, span: Span) -> Result<Expr> {
        let on = self.types.unknown(Bound::Any);
        self.op_on(name, on, operands, span)
    }

    /// Like [`Self::op`], with `on` as the row's `$T`.
    pub(super) fn op_on(
        &mut self,
        name: &str,
        on: TypeId,
        operands: Vec<Expr>,
        span: Span,
    ) -> Result<Expr> {
        let op = ops::named(name).filter(|op| op.types.operands.len() == operands.len());
        let op = op.ok_or(Diagnostic::IllTyped(span))?;
        for (operand, slot) in operands.iter().zip(op.types.operands) {
            let expected = self.slot(*slot, on, operands[0].span)?;
            self.types.unify(expected, operand.ty, operand.span)?;
        }
        let results = op.types.results.iter().map(|slot| self.slot(*slot, on, operands[0].span));
        let ty = match results.collect::<Result<Vec<_>>>()? {
            results if results.len() == 1 => results[0],
            results => self.types.add(Term::Tuple(results)),
        };
        if let Some(folded) = self.fold(name, &operands, ty) {
            return Ok(folded);
        }
        self.pending.ops.push(PendingOp { name: op.name, on, to: None, span });
        Ok(Expr { kind: ExprKind::Op(self.pending.ops.len() - 1, operands), ty, span })
    }

    fn slot(&mut self, slot: Slot, on: TypeId, span: Span) -> Result<TypeId> {
        match (slot, self.types.term(on)) {
            (Slot::T, _) => Ok(on),
            (Slot::Is(prim), _) => Ok(self.types.prim(prim)),
            (_, &Term::Prim(on)) => Ok(self.types.prim(slot.resolve(on, None))),
            _ => untyped(span, UNKNOWN_TYPE),
        }
    }

    /// Like [`Self::op`], and records that the result depends on the first operand's integer type.
    pub(super) fn arithmetic(
        &mut self,
        name: &str,
        operands: Vec<Expr>,
        span: Span,
    ) -> Result<Expr> {
        let first = operands.first().filter(|_| self.is_users());
        self.pending.width_matters.extend(first.map(|first| first.ty));
        self.op(name, operands, span)
    }

    pub(super) fn cast_to(&mut self, value: Expr, to: TypeId, span: Span) -> Expr {
        if let Some(folded) = self.fold_cast(&value, to) {
            return folded;
        }
        let value = self.code.limit_depth(value);
        self.pending.ops.push(PendingOp { name: "as", on: value.ty, to: Some(to), span });
        Expr { kind: ExprKind::Op(self.pending.ops.len() - 1, vec![value]), ty: to, span }
    }

    pub(super) fn cast_as(&mut self, value: Expr, to: Prim) -> Expr {
        let (to, span) = (self.types.prim(to), value.span);
        self.cast_to(value, to, span)
    }

    /// Has rustc cast a const or a table's entry, which then need not be of a type that kernels have.
    pub(super) fn cast_hoisted(&mut self, value: &Expr, to: TypeId) -> Option<Expr> {
        let from_half =
            self.types.as_prim(value.ty).is_some_and(|it| it.is_half() || it == Prim::Bool);
        let prim = self
            .types
            .as_prim(to)
            .filter(|to| self.is_hoisted(value) && !from_half && !to.is_half())?;
        Some(self.derive(value, to, move |value| quote!(((#value) as #prim))))
    }

    /// Combines one or more values with a binary row, in a tree that stays shallow.
    pub(super) fn reduce(&mut self, name: &str, mut values: Vec<Expr>, span: Span) -> Result<Expr> {
        if values.len() <= 1 {
            return values.pop().ok_or(Diagnostic::IllTyped(span));
        }
        let later = values.split_off(values.len() / 2);
        let halves = vec![self.reduce(name, values, span)?, self.reduce(name, later, span)?];
        let joined = self.op(name, halves, span)?;
        Ok(self.code.limit_depth(joined))
    }

    pub(super) fn unary(&mut self, expr: &Syntax, unary: &syn::ExprUnary) -> Result<Expr> {
        let name = match (&unary.op, ungrouped(&unary.expr)) {
            (UnOp::Neg(_), Syntax::Lit(number)) if !matches!(number.lit, Lit::Bool(_)) => {
                return self.literal(expr, &number.lit, true);
            }
            (UnOp::Neg(_), _) => "neg",
            _ => "not",
        };
        let operand = self.operands([&*unary.expr])?;
        if self.is_overloaded(&operand[0]) {
            let operand = operand.into_iter().map(Value::Expr).collect();
            let result = self.overloaded(name, operand, &[&unary.expr], unary.op.span())?;
            return self.as_value(result, expr);
        }
        self.arithmetic(name, operand, unary.op.span())
    }

    pub(super) fn binary(&mut self, binary: &syn::ExprBinary) -> Result<Value> {
        let span = binary.op.span();
        let (name, assigns) = operator(&binary.op).ok_or(Diagnostic::IllTyped(span))?;
        if matches!(name, "and" | "or") {
            return self.short_circuit(name, binary);
        }
        // A shift count may have any integer type, so a const's cannot be inferred: cast it.
        let shifts = matches!(name, "shl" | "shr");
        let count = if shifts { self.constant_as(&binary.right, Prim::U32) } else { None };
        let start = self.code.checkpoint();
        let left = (!assigns).then_some(&*binary.left);
        let mut operands =
            self.operands(left.into_iter().chain(count.is_none().then_some(&*binary.right)))?;
        let mut right = count.or_else(|| operands.pop()).ok_or(Diagnostic::IllTyped(span))?;
        // On numbers, Rust evaluates the right side of `+=` before it reads the left.
        let before_left = self.code.checkpoint();
        let left = operands.pop().map_or_else(|| self.place_after(&mut right, &binary.left), Ok)?;
        if is_comparison(name) {
            return self.comparison(name, [left, right], binary).map(Value::Expr);
        }
        // With a reference, a generic float or a type of the user's, it is a call: the left is first.
        let order_matters = assigns && {
            let (both, own) =
                (self.code.effects_since(start), self.code.effects_since(before_left));
            let computes_index = self.code.position() > before_left.0;
            own.writes || own.jumps || (both.writes && computes_index)
        };
        if self.is_overloaded(&left) || self.is_overloaded(&right) {
            if order_matters {
                return refuse_at(
                    span,
                    "neither side of this operator may assign; put the right side in a `let` first",
                );
            }
            let (method, left) = match assigns {
                true => (format!("{name}_assign"), Value::Borrowed(left)),
                false => (name.to_owned(), Value::Expr(left)),
            };
            return self.overloaded(
                &method,
                vec![left, Value::Expr(right)],
                &[&binary.left, &binary.right],
                span,
            );
        }
        if shifts {
            self.assume(&binary.right, Claim::Integer);
            right = self.shift_count(right);
        }
        let value = self.arithmetic(name, vec![left.clone(), right], span)?;
        if !assigns {
            return Ok(Value::Expr(value));
        } else if order_matters {
            self.assume(&binary.right, Claim::RightFirst);
        }
        self.code.emit(StmtKind::Assign(left, value), span);
        Ok(Value::Unit)
    }

    fn comparison(
        &mut self,
        name: &str,
        [left, right]: [Expr; 2],
        binary: &syn::ExprBinary,
    ) -> Result<Expr> {
        let span = binary.op.span();
        let is_compound = self.is_compound(&left) || self.is_compound(&right);
        if matches!(name, "eq" | "ne") {
            // rustc must know the type of the side that it checks, and that of a `None` it may not.
            let side = if self.is_compound(&left) && !self.types.is_decided(left.ty) {
                &binary.right
            } else {
                &binary.left
            };
            self.assume(side, Claim::Compared(left.ty));
        }
        match name {
            "eq" => self.equal(left, right, false, span),
            "ne" if is_compound => {
                let equal = self.equal(left, right, false, span)?;
                self.op("not", vec![equal], span)
            }
            "ne" => self.op(name, vec![left, right], span),
            _ => self.ordered(name, left, right, span),
        }
    }

    fn shift_count(&mut self, count: Expr) -> Expr {
        let (ty, span) = (self.types.prim(Prim::U32), count.span);
        match (&count.kind, self.types.term(count.ty)) {
            (ExprKind::Literal(Literal::Int(_)), _) => Expr { ty, ..count },
            (_, Term::Prim(Prim::U32)) => count,
            _ => self.cast_hoisted(&count, ty).unwrap_or_else(|| self.cast_to(count, ty, span)),
        }
    }

    fn short_circuit(&mut self, name: &str, binary: &syn::ExprBinary) -> Result<Value> {
        let span = binary.op.span();
        let left = self.condition(&binary.left)?;
        let left = self.code.limit_depth(left);
        let right = self.arm(span, |this| this.condition(&binary.right).map(Value::Expr))?;
        if let (branch, Value::Expr(right)) = &right
            && branch.block.is_empty()
            && !right.calls()
        {
            // The right side has no statements or calls to skip, so `&&` is `&`.
            let operands = vec![left, right.clone()];
            return self.op(&format!("bit{name}"), operands, span).map(Value::Expr);
        }
        let decided = Expr { kind: ExprKind::Literal(Literal::Bool(name == "or")), ..left };
        let decided = self.arm(span, |_| Ok(Value::Expr(decided)))?;
        self.branch(left, if name == "or" { [decided, right] } else { [right, decided] }, span)
    }

    pub(super) fn cast(&mut self, cast: &syn::ExprCast) -> Result<Expr> {
        let (to, span) = (self.annotation(&cast.ty)?, cast.as_token.span);
        let Term::Prim(prim) = *self.types.term(to) else {
            let value = self.value(&cast.expr)?;
            return Ok(self.cast_to(value, to, span));
        };
        let is_literal = ends_in_literal(&cast.expr);
        if !is_literal && let Some(constant) = self.constant_as(&cast.expr, prim) {
            return Ok(constant);
        }
        let value = self.value(&cast.expr)?;
        if let Some(entry) = self.cast_hoisted(&value, to) {
            return Ok(entry);
        }
        let adopts = match self.types.term(value.ty) {
            Term::Unknown(Bound::Integer) => prim.is_integer(),
            Term::Unknown(Bound::Float) => prim.is_float(),
            _ => false,
        };
        if adopts && is_literal {
            self.expect(&value, prim)?;
        }
        Ok(self.cast_to(value, to, span))
    }
}

/// Whether a cast's operand is a literal, which takes the cast's type, as in `4000000000 as u32`.
fn ends_in_literal(expr: &Syntax) -> bool {
    match ungrouped(expr) {
        Syntax::Lit(_) => true,
        Syntax::Unary(unary) => ends_in_literal(&unary.expr),
        Syntax::Block(block) => {
            matches!(block.block.stmts.last(), Some(syn::Stmt::Expr(last, None)) if ends_in_literal(last))
        }
        _ => false,
    }
}

pub fn is_comparison(name: &str) -> bool {
    matches!(name, "eq" | "ne" | "lt" | "le" | "gt" | "ge")
}

/// The operator's name in the op table, and whether it is a compound assignment.
pub(super) fn operator(op: &BinOp) -> Option<(&'static str, bool)> {
    Some(match op {
        BinOp::Add(_) => ("add", false),
        BinOp::Sub(_) => ("sub", false),
        BinOp::Mul(_) => ("mul", false),
        BinOp::Div(_) => ("div", false),
        BinOp::Rem(_) => ("rem", false),
        BinOp::And(_) => ("and", false),
        BinOp::Or(_) => ("or", false),
        BinOp::BitXor(_) => ("bitxor", false),
        BinOp::BitAnd(_) => ("bitand", false),
        BinOp::BitOr(_) => ("bitor", false),
        BinOp::Shl(_) => ("shl", false),
        BinOp::Shr(_) => ("shr", false),
        BinOp::Eq(_) => ("eq", false),
        BinOp::Lt(_) => ("lt", false),
        BinOp::Le(_) => ("le", false),
        BinOp::Ne(_) => ("ne", false),
        BinOp::Ge(_) => ("ge", false),
        BinOp::Gt(_) => ("gt", false),
        BinOp::AddAssign(_) => ("add", true),
        BinOp::SubAssign(_) => ("sub", true),
        BinOp::MulAssign(_) => ("mul", true),
        BinOp::DivAssign(_) => ("div", true),
        BinOp::RemAssign(_) => ("rem", true),
        BinOp::BitXorAssign(_) => ("bitxor", true),
        BinOp::BitAndAssign(_) => ("bitand", true),
        BinOp::BitOrAssign(_) => ("bitor", true),
        BinOp::ShlAssign(_) => ("shl", true),
        BinOp::ShrAssign(_) => ("shr", true),
        _ => return None,
    })
}
