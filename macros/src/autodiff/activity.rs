//! Activity analysis. A value is *active* if it depends differentiably on a float parameter.

use super::tangent_type;
use crate::diagnostic::{Result, refuse_at};
use crate::ir::ops::Derivative;
use crate::ir::{Call, Expr, ExprKind, Function, Literal, LocalId, Prim, StmtKind, Type};
use crate::ir::{all_exprs, walk};

pub struct Activity<'a> {
    pub function: &'a Function,
    /// For each local, whether it ever holds an active value.
    locals: Vec<bool>,
}

impl<'a> Activity<'a> {
    pub fn none(function: &'a Function) -> Self {
        Self { function, locals: vec![false; function.locals.len()] }
    }

    pub fn of(function: &'a Function) -> Result<Self> {
        let mut activity = Self::none(function);
        function.params().for_each(|(param, _)| _ = activity.mark(param));
        // A loop can carry a value back to an earlier statement.
        while activity.propagate() {}
        activity.check()?;
        Ok(activity)
    }

    pub fn is_active_local(&self, local: LocalId) -> bool {
        self.locals[local.0]
    }

    pub fn is_active(&self, expr: &Expr) -> bool {
        let depends = || match &expr.kind {
            ExprKind::Local(local) | ExprKind::Borrow(local) => self.is_active_local(*local),
            ExprKind::Literal(literal) => matches!(literal, Literal::Poison),
            ExprKind::Op(row, _) if self.function.ops[*row].op.derivative == Derivative::Zero => {
                false
            }
            _ => self.any_active(expr.operands()),
        };
        tangent_type(self.function.ty(expr.ty)).is_some() && depends()
    }

    /// Whether a call needs the callee's tangent form. A pure predicate, like `<`, does not.
    pub fn needs_tangent(&self, call: &Call) -> bool {
        let signature = &self.function.callees[call.callee].signature;
        let is_test = signature.result == Type::Prim(Prim::Bool)
            && signature.params.iter().all(|param| !param.writable);
        !is_test && self.any_active(&call.args)
    }

    pub fn any_active(&self, exprs: &[Expr]) -> bool {
        exprs.iter().any(|expr| self.is_active(expr))
    }

    /// Marks `local` active if it holds floats. Returns whether that changed anything.
    fn mark(&mut self, local: LocalId) -> bool {
        let has_floats = tangent_type(self.function.ty(self.function.locals[local.0].ty)).is_some();
        has_floats && !std::mem::replace(&mut self.locals[local.0], true)
    }

    fn propagate(&mut self) -> bool {
        let mut changed = false;
        walk(&self.function.body, &mut |stmt| {
            let written = match stmt {
                StmtKind::Let(local, Some(value)) if self.is_active(value) => vec![*local],
                StmtKind::Assign(place, value) if self.is_active(value) => {
                    Vec::from_iter(place.root())
                }
                StmtKind::Call(result, call) if self.any_active(&call.args) => {
                    let borrowed = call.args.iter().filter_map(|arg| match arg.kind {
                        ExprKind::Borrow(local) => Some(local),
                        _ => None,
                    });
                    borrowed.chain(*result).collect()
                }
                _ => Vec::new(),
            };
            written.into_iter().for_each(|local| changed |= self.mark(local));
        });
        changed
    }

    fn check(&self) -> Result<()> {
        let mut calls = Vec::new();
        walk(&self.function.body, &mut |stmt| {
            if let StmtKind::Call(_, call) = stmt {
                calls.push(call);
            }
        });
        for expr in all_exprs(&self.function.body).filter(|expr| self.any_active(expr.operands())) {
            match &expr.kind {
                ExprKind::Call(call) => calls.push(call),
                ExprKind::Op(row, _)
                    if self.function.ops[*row].op.derivative == Derivative::NonDifferentiable =>
                {
                    return refuse_at(
                        expr.span,
                        "a float's bits have no derivative; move this to a kernel of its own, and \
                         give that one with `#[kernel(grad = slope)]`",
                    );
                }
                _ => {}
            }
        }
        calls.into_iter().try_for_each(|call| self.check_call(call))
    }

    fn check_call(&self, call: &Call) -> Result<()> {
        let callee = &self.function.callees[call.callee];
        let lacks_grad = self.needs_tangent(call) && !callee.signature.has_grad;
        match call.args.iter().find(|arg| lacks_grad && self.is_active(arg)) {
            Some(arg) => refuse_at(
                arg.span,
                format!(
                    "this goes to `{}`, which has no derivative; mark that `#[kernel(grad)]` too",
                    callee.name
                ),
            ),
            None => Ok(()),
        }
    }
}
