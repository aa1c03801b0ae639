//! Forward-mode differentiation. Only the branch taken is differentiated, so no other leaks a NaN.

use super::activity::Activity;
use super::builder::IrBuilder;
use super::{begin_tangent, tangent_type};
use crate::diagnostic::{Diagnostic, Result, refuse_at};
use crate::front;
use crate::ir::ops::{self, Derivative};
use crate::ir::{Call, Expr, ExprKind, Form, Function, LocalId, LocalKind, Stmt, StmtKind, Type};

pub fn tangent(primal: &Function) -> Result<Function> {
    let (mut out, count) = (begin_tangent(primal), primal.signature.params.len());
    out.copy_constants(primal, primal.constants.len());
    let mut tangents = (count..).map(LocalId);
    let params =
        primal.params().map(|(id, it)| (id, tangent_type(&it.ty).and_then(|_| tangents.next())));
    ForwardPass::new(Activity::of(primal)?, params.collect(), &mut out)
        .block(&primal.body, &mut out)?;
    Ok(out.finish())
}

/// A dual number: a value, and its tangent unless that is known to be zero.
type Dual = (Expr, Option<Expr>);

/// Copies a function's body, adding a tangent for each active value.
struct ForwardPass<'a> {
    activity: Activity<'a>,
    /// For each local of the source, its copy and its tangent.
    locals: Vec<(LocalId, Option<LocalId>)>,
}

impl<'a> ForwardPass<'a> {
    /// Creates the copy's locals. `locals` holds those of the parameters, if they exist already.
    fn new(
        activity: Activity<'a>,
        mut locals: Vec<(LocalId, Option<LocalId>)>,
        out: &mut IrBuilder,
    ) -> Self {
        for (at, local) in activity.function.locals.iter().enumerate().skip(locals.len()) {
            let ty = activity.function.ty(local.ty);
            let tangent = tangent_type(ty).filter(|_| activity.is_active_local(LocalId(at)));
            let tangent = tangent.map(|ty| out.local(format!("d{}", local.name), &ty, local.kind));
            locals.push((out.local(local.name.clone(), ty, local.kind), tangent));
        }
        Self { activity, locals }
    }

    fn type_of(&self, expr: &Expr) -> &'a Type {
        self.activity.function.ty(expr.ty)
    }

    fn block(&self, block: &[Stmt], out: &mut IrBuilder) -> Result<()> {
        block.iter().try_for_each(|stmt| self.statement(stmt, out))
    }

    fn statement(&self, Stmt { kind, span }: &Stmt, out: &mut IrBuilder) -> Result<()> {
        out.span = *span;
        let copy = match kind {
            StmtKind::Let(local, None) => {
                let (local, tangent) = self.locals[local.0];
                tangent.into_iter().for_each(|tangent| out.emit(StmtKind::Let(tangent, None)));
                StmtKind::Let(local, None)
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
                let (call, ty, is_pair) = self.call(call, out)?;
                let Some(result) = result else {
                    out.emit(StmtKind::Call(None, call));
                    return Ok(());
                };
                let returned = out.local("t".into(), &ty, LocalKind::Immutable);
                out.emit(StmtKind::Call(Some(returned), call));
                let dual = split_pair(out.read(returned), is_pair, out);
                self.declare(*result, dual, out)
            }
            StmtKind::If(condition, yes, no) => {
                let condition = self.value(condition, out);
                let yes = out.block(|out| self.block(yes, out))?;
                StmtKind::If(condition, yes, out.block(|out| self.block(no, out))?)
            }
            StmtKind::Loop(label, body) => {
                StmtKind::Loop(*label, out.block(|out| self.block(body, out))?)
            }
            StmtKind::Block(label, body) => {
                StmtKind::Block(*label, out.block(|out| self.block(body, out))?)
            }
            StmtKind::Jump(jump) => StmtKind::Jump(*jump),
            StmtKind::Return(None) => StmtKind::Return(None),
            StmtKind::Return(Some(value)) => {
                let dual = self.dual(value, out)?;
                StmtKind::Return(Some(match or_zero(&dual, out) {
                    Some(tangent) => out.tuple(vec![dual.0, tangent]),
                    None => dual.0,
                }))
            }
        };
        out.emit(copy);
        Ok(())
    }

    /// Declares the tangent, and returns the statement that declares the value.
    fn declare(&self, local: LocalId, dual: Dual, out: &mut IrBuilder) -> StmtKind {
        let (local, tangent) = self.locals[local.0];
        if let Some(tangent) = tangent {
            let value = or_zero(&dual, out);
            out.emit(StmtKind::Let(tangent, value));
        }
        StmtKind::Let(local, Some(dual.0))
    }

    /// Copies `expr` without computing its tangent.
    fn value(&self, expr: &Expr, out: &mut IrBuilder) -> Expr {
        let operands = expr.operands().iter().map(|operand| self.value(operand, out)).collect();
        self.with_operands(expr, operands, out)
    }

    fn with_operands(&self, expr: &Expr, mut operands: Vec<Expr>, out: &mut IrBuilder) -> Expr {
        let function = self.activity.function;
        let kind = match &expr.kind {
            ExprKind::Literal(_) | ExprKind::Constant(_) => expr.kind.clone(),
            ExprKind::Local(local) => ExprKind::Local(self.locals[local.0].0),
            ExprKind::Borrow(local) => ExprKind::Borrow(self.locals[local.0].0),
            ExprKind::Field(_, index) => ExprKind::Field(Box::new(operands.remove(0)), *index),
            ExprKind::Element(_) => {
                ExprKind::Element(Box::new([(); 2].map(|()| operands.remove(0))))
            }
            ExprKind::Lookup(table, _) => ExprKind::Lookup(*table, Box::new(operands.remove(0))),
            ExprKind::Construct(_) => ExprKind::Construct(operands),
            ExprKind::Op(row, _) => return out.apply(function.ops[*row], operands),
            ExprKind::Call(call) => {
                return out.call_for_result(&function.callees[call.callee], Form::Plain, operands);
            }
        };
        out.expr(kind, self.type_of(expr))
    }

    fn dual(&self, expr: &Expr, out: &mut IrBuilder) -> Result<Dual> {
        let Some(ty) = tangent_type(self.type_of(expr)).filter(|_| self.activity.is_active(expr))
        else {
            return Ok((self.value(expr, out), None));
        };
        if let ExprKind::Call(call) = &expr.kind {
            let (call, ty, is_pair) = self.call(call, out)?;
            let returned = out.expr(ExprKind::Call(call), &ty);
            return Ok(split_pair(returned, is_pair, out));
        }
        let mut operands = self.duals(expr.operands(), out)?;
        operands.iter_mut().for_each(|(value, _)| *value = out.as_temp(value.clone()));
        let value = self.with_operands(expr, operands.iter().map(|it| it.0.clone()).collect(), out);
        let kind = match (&expr.kind, &operands[..]) {
            (ExprKind::Literal(_), _) => Some(expr.kind.clone()),
            (ExprKind::Local(local), _) => self.locals[local.0].1.map(ExprKind::Local),
            (ExprKind::Borrow(local), _) => self.locals[local.0].1.map(ExprKind::Borrow),
            (ExprKind::Field(whole, index), [(_, Some(tangent))]) => {
                let earlier = self.type_of(whole).fields().into_iter().take(*index);
                let index = index - earlier.filter(|it| tangent_type(&it.ty).is_none()).count();
                Some(out.field(tangent.clone(), index).kind)
            }
            (ExprKind::Element(_), [(_, Some(array)), (position, _)]) => {
                Some(ExprKind::Element(Box::new([out.as_temp(array.clone()), position.clone()])))
            }
            (ExprKind::Op(row, _), _) => {
                let (row, result) = (self.activity.function.ops[*row], out.as_temp(value));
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

    /// Copies a call. Also returns its result's type, and whether that is `(value, tangent)`.
    fn call(&self, call: &Call, out: &mut IrBuilder) -> Result<(Call, Type, bool)> {
        let (callee, duals) =
            (&self.activity.function.callees[call.callee], self.duals(&call.args, out)?);
        let form = if self.activity.needs_tangent(call) { Form::Tangent } else { Form::Plain };
        let mut args = Vec::from_iter(duals.iter().map(|(value, _)| value.clone()));
        args.extend(
            duals.iter().filter(|_| form == Form::Tangent).filter_map(|it| or_zero(it, out)),
        );
        let (call, ty) = out.call(callee, form, args);
        let is_pair = ty != callee.signature.result;
        Ok((call, ty, is_pair))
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
    let slopes = match row.op.derivative {
        Derivative::Slopes(slopes) => slopes,
        Derivative::Linear => {
            let tangents = operands.iter().filter_map(|operand| or_zero(operand, out)).collect();
            let tangent = out.apply(row, tangents);
            return Ok(out.as_temp(tangent));
        }
        _ => {
            let message =
                format!("`{}` has no derivative, which is a bug in kernwise", row.op.name);
            return refuse_at(out.span, message);
        }
    };
    let args = Vec::from_iter(operands.iter().map(|(value, _)| value).chain([result]).cloned());
    let mut terms = Vec::new();
    for (slope, (_, tangent)) in slopes.iter().zip(operands) {
        let Some(tangent) = tangent else { continue };
        let slope = (*slope != "1.0").then(|| inline(&front::lower_slope(row, slope)?, &args, out));
        terms.push((out.as_temp(tangent.clone()), slope.transpose()?));
    }

    let ty = tangent_type(&out.type_of(result)).ok_or(Diagnostic::IllTyped(out.span))?;
    if ty.is_float() {
        return out.chain_rule(terms, &ty);
    }
    let parts = ty.fields().into_iter().enumerate().map(|(index, part)| {
        let terms =
            terms.iter().cloned().map(|(tangent, it)| (tangent, it.map(|it| out.field(it, index))));
        let terms = terms.collect();
        out.chain_rule(terms, &part.ty)
    });
    let parts = parts.collect::<Result<_>>()?;
    Ok(out.tuple(parts))
}

/// Emits the body of a slope, and returns its value.
fn inline(slope: &Function, args: &[Expr], out: &mut IrBuilder) -> Result<Expr> {
    let (span, pass) = (out.span, ForwardPass::new(Activity::none(slope), Vec::new(), out));
    for (arg, (param, _)) in args.iter().zip(&pass.locals) {
        out.emit(StmtKind::Let(*param, Some(arg.clone())));
    }
    let Some((Stmt { kind: StmtKind::Return(Some(value)), .. }, body)) = slope.body.split_last()
    else {
        return Err(Diagnostic::IllTyped(span));
    };
    pass.block(body, out)?;
    out.span = span;
    Ok(pass.value(value, out))
}
