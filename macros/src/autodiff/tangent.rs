//! Forward-mode differentiation. Only the branch taken is differentiated, so no other leaks a NaN.

use std::collections::BTreeMap;

use super::activity::Activity;
use super::{
    begin, call_form, chain_rule, shadow, slope, tangent_field, tangent_signature, tangent_type,
};
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::ops::{self, Derivative};
use crate::ir::{
    Call, Expr, ExprKind, Form, Function, IrBuilder, LocalId, LocalKind, Stmt, StmtKind,
};

pub fn tangent(primal: &Function) -> Result<Function> {
    let activity = Activity::of(primal, &primal.body, primal.params().map(|(id, _)| id));
    activity.check(primal, &primal.body)?;
    let mut out = begin(primal, "tangent");
    let pass = ForwardPass::new(&mut out, activity);
    pass.block(&primal.body, &mut out)?;
    Ok(pass.finish(out, primal))
}

/// A dual number: a value, and its tangent unless that is known to be zero.
type Dual = (Expr, Option<Expr>);

/// Copies code, adding a tangent for each active value.
pub struct ForwardPass {
    activity: Activity,
    pub tangents: BTreeMap<LocalId, LocalId>,
}

impl ForwardPass {
    pub fn new(out: &mut IrBuilder, activity: Activity) -> Self {
        let tangents = activity.0.iter().filter_map(|&local| {
            let kind = out.function.locals[local.0].kind;
            Some((local, shadow(out, local, "tangent", kind)?))
        });
        Self { tangents: tangents.collect(), activity }
    }

    /// The tangent form of `primal`, whose body has been emitted.
    pub fn finish(&self, out: IrBuilder, primal: &Function) -> Function {
        let own = || primal.params().map(|(id, _)| id);
        let params =
            Vec::from_iter(own().chain(own().filter_map(|id| self.tangents.get(&id).copied())));
        out.finish(&params, tangent_signature(&primal.signature))
    }

    pub fn block(&self, block: &[Stmt], out: &mut IrBuilder) -> Result<()> {
        block.iter().try_for_each(|stmt| self.statement(stmt, out))
    }

    fn statement(&self, Stmt { kind, span }: &Stmt, out: &mut IrBuilder) -> Result<()> {
        out.span = *span;
        let copy = match kind {
            StmtKind::Let(local, None) => {
                self.tangents
                    .get(local)
                    .into_iter()
                    .for_each(|it| out.emit(StmtKind::Let(*it, None)));
                kind.clone()
            }
            StmtKind::Let(local, Some(value)) => {
                let dual = self.dual(value, out)?;
                self.declare(*local, dual, out)
            }
            StmtKind::Assign(place, value) => {
                let ((place, tangent_place), dual) =
                    (self.dual(place, out)?, self.dual(value, out)?);
                // The tangent goes first, since it may need the old value.
                if let Some((place, tangent)) = tangent_place.zip(or_zero(&dual, out)) {
                    out.emit(StmtKind::Assign(place, tangent));
                }
                StmtKind::Assign(place, dual.0)
            }
            StmtKind::Call(result, call) => {
                let (call, is_pair) = self.call(call, out)?;
                let Some(result) = result else {
                    out.emit(StmtKind::Call(None, call));
                    return Ok(());
                };
                let ty = out.function.callees[call.callee].signature.result.clone();
                let returned = out.local("t", &ty, LocalKind::Immutable);
                out.emit(StmtKind::Call(Some(returned), call));
                let dual = split_pair(out.read(returned), is_pair, out);
                self.declare(*result, dual, out)
            }
            StmtKind::Return(Some(value)) => {
                let dual = self.dual(value, out)?;
                StmtKind::Return(Some(match or_zero(&dual, out) {
                    Some(tangent) => out.tuple(vec![dual.0, tangent]),
                    None => dual.0,
                }))
            }
            other => {
                let mut copy = other.clone();
                for block in copy.blocks_mut() {
                    *block = out.block(|out| self.block(block, out))?;
                }
                copy
            }
        };
        out.emit(copy);
        Ok(())
    }

    /// Declares the tangent, and returns the statement that declares the value.
    fn declare(&self, local: LocalId, dual: Dual, out: &mut IrBuilder) -> StmtKind {
        if let Some(tangent) = self.tangents.get(&local) {
            let value = or_zero(&dual, out);
            out.emit(StmtKind::Let(*tangent, value));
        }
        StmtKind::Let(local, Some(dual.0))
    }

    fn dual(&self, expr: &Expr, out: &mut IrBuilder) -> Result<Dual> {
        let is_active = self.activity.is_active(&out.function, expr);
        let Some(ty) = tangent_type(&out.type_of(expr)).filter(|_| is_active) else {
            return Ok((expr.clone(), None));
        };
        if let ExprKind::Call(call) = &expr.kind {
            let (call, is_pair) = self.call(call, out)?;
            return Ok(split_pair(out.result_of(call), is_pair, out));
        }
        let (mut operands, mut value) = (self.duals(expr.operands(), out)?, expr.clone());
        for ((operand, _), copy) in operands.iter_mut().zip(value.operands_mut()) {
            *operand = out.as_temp(operand.clone());
            *copy = operand.clone();
        }
        let kind = match (&expr.kind, &operands[..]) {
            (ExprKind::Literal(_), _) => Some(expr.kind.clone()),
            (ExprKind::Local(local), _) => self.tangents.get(local).copied().map(ExprKind::Local),
            (ExprKind::Borrow(local), _) => self.tangents.get(local).copied().map(ExprKind::Borrow),
            (ExprKind::Field(whole, index), [(_, Some(tangent))]) => {
                Some(out.field(tangent.clone(), tangent_field(&out.type_of(whole), *index)).kind)
            }
            (ExprKind::Element(_), [(_, Some(array)), (position, _)]) => {
                Some(out.element(array.clone(), position.clone()).kind)
            }
            (ExprKind::Op(row, _), _) => {
                let (row, result) = (out.function.ops[*row], out.as_temp(value));
                let tangent = jvp(row, &operands, &result, out)?;
                return Ok((result, Some(tangent)));
            }
            _ => Some(ExprKind::Construct(
                operands.iter().filter_map(|it| or_zero(it, out)).collect(),
            )),
        };
        Ok((value, kind.map(|kind| out.expr(kind, &ty))))
    }

    fn duals(&self, exprs: &[Expr], out: &mut IrBuilder) -> Result<Vec<Dual>> {
        exprs.iter().map(|expr| self.dual(expr, out)).collect()
    }

    /// Copies a call. Also returns whether its result is then `(value, tangent)`.
    fn call(&self, call: &Call, out: &mut IrBuilder) -> Result<(Call, bool)> {
        if !self.activity.needs_derivative(&out.function, call) {
            return Ok((call.clone(), false));
        }
        let (callee, duals) =
            (out.function.callees[call.callee].clone(), self.duals(&call.args, out)?);
        let mut args = Vec::from_iter(duals.iter().map(|(value, _)| value.clone()));
        args.extend(duals.iter().filter_map(|dual| or_zero(dual, out)));
        Ok((
            call_form(out, &callee, Form::Tangent, args),
            tangent_type(&callee.signature.result).is_some(),
        ))
    }
}

/// The tangent, with an explicit zero for `None`, if the value's type has floats.
fn or_zero((value, tangent): &Dual, out: &mut IrBuilder) -> Option<Expr> {
    tangent.clone().or_else(|| tangent_type(&out.type_of(value)).map(|ty| out.zero(&ty)))
}

fn split_pair(returned: Expr, is_pair: bool, out: &mut IrBuilder) -> Dual {
    if !is_pair {
        return (returned, None);
    }
    let pair = out.as_temp(returned);
    (out.field(pair.clone(), 0), Some(out.field(pair, 1)))
}

/// The Jacobian-vector product of an operation: the tangent of its `result`.
fn jvp(row: ops::Instance, operands: &[Dual], result: &Expr, out: &mut IrBuilder) -> Result<Expr> {
    if row.op.derivative == Derivative::Linear {
        let tangents = operands.iter().filter_map(|operand| or_zero(operand, out)).collect();
        let tangent = out.apply(row, tangents);
        return Ok(out.as_temp(tangent));
    }
    let values = Vec::from_iter(operands.iter().map(|(value, _)| value).chain([result]).cloned());
    let mut terms = Vec::new();
    for (at, (_, tangent)) in operands.iter().enumerate() {
        let Some(tangent) = tangent else { continue };
        terms.push((out.as_temp(tangent.clone()), slope(out, row, at, &values)?));
    }

    let ty = tangent_type(&out.type_of(result)).ok_or(Diagnostic::IllTyped(out.span))?;
    if ty.is_float() {
        return chain_rule(out, terms, &ty);
    }
    let parts = ty.fields().into_iter().enumerate().map(|(index, part)| {
        let terms =
            terms.iter().cloned().map(|(tangent, it)| (tangent, it.map(|it| out.field(it, index))));
        let terms = terms.collect();
        chain_rule(out, terms, &part.ty)
    });
    let parts = parts.collect::<Result<_>>()?;
    Ok(out.tuple(parts))
}
