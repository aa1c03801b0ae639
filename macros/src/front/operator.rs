//! Operators, casts and assignments.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{BinOp, Expr as Syntax, Lit, UnOp};

use super::expr::is_place;
use super::infer::{Bound, Term};
use super::types::{ungrouped, value_type};
use super::{Lowerer, PendingOp, Value};
use crate::ir::ops::{self, Slot};
use crate::ir::{Expr, ExprKind, Literal, Prim, StmtKind, TypeId};
use crate::rejection::{Rejection, Result, refuse};

impl Lowerer<'_> {
    /// Applies the table's row of this name. `on` is its `$T`, if the source spells that out.
    pub(super) fn op(
        &mut self,
        name: &str,
        on: Option<Prim>,
        operands: Vec<Expr>,
        span: Span,
    ) -> Result<Expr> {
        let op = ops::named(name).filter(|op| op.types.operands.len() == operands.len());
        let op = op.ok_or(Rejection::IllTyped(span))?;
        let on = self.types.add(on.map_or(Term::Unknown(Bound::Any), Term::Prim));
        for (operand, slot) in operands.iter().zip(op.types.operands) {
            let expected = self.slot(*slot, on);
            self.types.unify(expected, operand.ty, operand.span)?;
        }
        self.ops.push(PendingOp { name: op.name, on, span });
        let kind = ExprKind::Op(self.ops.len() - 1, operands);
        Ok(Expr { kind, ty: self.slot(op.types.result, on), span })
    }

    fn slot(&mut self, slot: Slot, on: TypeId) -> TypeId {
        match slot {
            Slot::T => on,
            Slot::Is(prim) => self.types.prim(prim),
        }
    }

    pub(super) fn unary(&mut self, unary: &syn::ExprUnary) -> Result<Expr> {
        let name = match (&unary.op, ungrouped(&unary.expr)) {
            (UnOp::Neg(_), Syntax::Lit(number)) if !matches!(number.lit, Lit::Bool(_)) => {
                return self.literal(&number.lit, true);
            }
            (UnOp::Neg(_), _) => "neg",
            _ => "not",
        };
        let operand = self.operands([&*unary.expr])?;
        self.op(name, None, operand, unary.op.span())
    }

    pub(super) fn binary(&mut self, binary: &syn::ExprBinary) -> Result<Value> {
        let span = binary.op.span();
        let (name, assigns) = operator(&binary.op).ok_or(Rejection::IllTyped(span))?;
        if matches!(name, "and" | "or") {
            return self.short_circuit(name, binary);
        }
        // A shift count may be any integer type, so its use does not show a const's.
        let shifts = matches!(name, "shl" | "shr");
        let count = shifts.then(|| self.constant_as(&binary.right, Prim::U32)).flatten();
        let left = (!assigns).then_some(&*binary.left);
        let right = count.is_none().then_some(&*binary.right);
        let mut operands = self.operands(left.into_iter().chain(right))?;
        operands.extend(count);
        if shifts && let Some(count) = operands.pop() {
            operands.push(self.op("as_u32", None, vec![count], span)?);
        }
        if !assigns {
            return self.op(name, None, operands, span).map(Value::Is);
        }
        // On numbers, Rust evaluates the right side of `+=` before it reads the left.
        let place = self.place(&binary.left)?;
        operands.insert(0, place.clone());
        let value = self.op(name, None, operands, span)?;
        self.code.emit(StmtKind::Assign(place, value), span);
        Ok(Value::Unit)
    }

    fn short_circuit(&mut self, name: &str, binary: &syn::ExprBinary) -> Result<Value> {
        let span = binary.op.span();
        let left = self.condition(&binary.left)?;
        let left = self.code.shallow(left);
        let right = self.arm(|this| this.condition(&binary.right).map(Value::Is))?;
        if let (branch, Value::Is(right)) = &right
            && branch.block.is_empty()
        {
            // With no effects to skip, `&&` is `&`.
            let operands = vec![left, right.clone()];
            return self.op(&format!("bit{name}"), None, operands, span).map(Value::Is);
        }
        let decided = Expr { kind: ExprKind::Literal(Literal::Bool(name == "or")), ..left };
        let decided = self.arm(|_| Ok(Value::Is(decided)))?;
        self.choose(left, if name == "or" { [decided, right] } else { [right, decided] }, span)
    }

    pub(super) fn cast(&mut self, cast: &syn::ExprCast) -> Result<Expr> {
        let span = cast.as_token.span;
        let to = value_type(&cast.ty, self.names)?.as_prim().ok_or(Rejection::IllTyped(span))?;
        if let Some(constant) = self.constant_as(&cast.expr, to) {
            return Ok(constant);
        }
        let value = self.value(&cast.expr)?;
        let adopts = match self.types.term(value.ty) {
            Term::Unknown(Bound::Integer) => to.is_integer(),
            Term::Unknown(Bound::Float) => to.is_float(),
            _ => false,
        };
        if adopts && ends_in_literal(&cast.expr) {
            self.expect(&value, to)?;
        }
        let value = self.code.shallow(value);
        self.op(&format!("as_{}", to.name()), None, vec![value], span)
    }

    pub(super) fn assign(&mut self, assign: &syn::ExprAssign) -> Result<Value> {
        let value = self.value(&assign.right)?;
        self.assign_to(&assign.left, value)?;
        Ok(Value::Unit)
    }

    fn assign_to(&mut self, target: &Syntax, value: Expr) -> Result<()> {
        let span = target.span();
        match ungrouped(target) {
            Syntax::Infer(_) => {}
            Syntax::Tuple(targets) => {
                let whole = self.code.pin(value);
                for (position, target) in targets.elems.iter().enumerate() {
                    let part = self.field(whole.clone(), &position.to_string(), span)?;
                    self.assign_to(target, part)?;
                }
            }
            _ => {
                let place = self.place(target)?;
                self.types.unify(place.ty, value.ty, value.span)?;
                self.code.emit(StmtKind::Assign(place, value), span);
            }
        }
        Ok(())
    }

    fn place(&mut self, target: &Syntax) -> Result<Expr> {
        if !is_place(target) {
            return refuse(target, "a kernel can assign to a name, a field or a tuple of them");
        }
        match self.expr(target)? {
            Value::Is(place) if place.root().is_some() && self.code.can_change(&place) => Ok(place),
            _ => Err(Rejection::IllTyped(target.span())),
        }
    }
}

/// Whether a cast's type reaches a literal, which then takes it: `4000000000 as u32` is no `i32`.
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

/// The operator's name in the table, and whether it assigns.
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
