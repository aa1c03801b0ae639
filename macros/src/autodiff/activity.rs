//! Activity analysis. A value is *active* if it depends differentiably on a float that is varied.

use super::tangent_type;
use crate::diagnostic::{Result, refuse_at};
use crate::ir::edit::{self, Locals};
use crate::ir::ops::Derivative;
use crate::ir::{Call, Expr, ExprKind, Function, Literal, LocalId, Prim, Stmt, StmtKind, Type};
use crate::ir::{all_exprs, walk};

/// The locals that ever hold an active value.
#[derive(Clone, Default)]
pub struct Activity(pub Locals);

impl Activity {
    /// Follows the values of the `varied` locals through `block`.
    pub fn of(
        function: &Function,
        block: &[Stmt],
        varied: impl IntoIterator<Item = LocalId>,
    ) -> Self {
        let has_floats = |local: &LocalId| tangent_type(function.local_type(*local)).is_some();
        let mut activity = Self(varied.into_iter().filter(has_floats).collect());
        // A loop can carry a value back to an earlier statement.
        let mut size = None;
        while size.replace(activity.0.len()) != Some(activity.0.len()) {
            walk(block, &mut |stmt| {
                if inputs(stmt).iter().any(|input| activity.is_active(function, input)) {
                    activity.0.extend(outputs(stmt).filter(has_floats));
                }
            });
        }
        activity
    }

    /// Keeps only the locals on which a slice, or one of `results`, depends differentiably.
    pub fn leading_to(self, function: &Function, block: &[Stmt], mut useful: Locals) -> Self {
        let mut size = None;
        while size.replace(useful.len()) != Some(useful.len()) {
            walk(block, &mut |stmt| {
                if stmt.stores().is_some() || outputs(stmt).any(|local| useful.contains(&local)) {
                    inputs(stmt).iter().for_each(|it| self.add_sources(function, it, &mut useful));
                }
            });
        }
        Self(&self.0 & &useful)
    }

    fn add_sources(&self, function: &Function, expr: &Expr, sources: &mut Locals) {
        if self.is_active(function, expr) {
            sources.extend(expr.as_local().or(expr.borrowed()));
            expr.operands().iter().for_each(|it| self.add_sources(function, it, sources));
        }
    }

    pub fn has(&self, local: LocalId) -> bool {
        self.0.contains(&local)
    }

    pub fn is_active(&self, function: &Function, expr: &Expr) -> bool {
        let depends = || match &expr.kind {
            ExprKind::Local(local) | ExprKind::Borrow(local) => self.has(*local),
            ExprKind::Literal(literal) => matches!(literal, Literal::Poison),
            ExprKind::Op(row, _) if function.ops[*row].op.derivative == Derivative::Zero => false,
            ExprKind::Call(call) if function.callees[call.callee].signature.is_detached => false,
            _ => self.any_active(function, expr.operands()),
        };
        tangent_type(function.ty(expr.ty)).is_some() && depends()
    }

    pub fn any_active(&self, function: &Function, exprs: &[Expr]) -> bool {
        exprs.iter().any(|expr| self.is_active(function, expr))
    }

    /// Whether a call needs the callee's derivative. A pure predicate, like `<`, does not.
    pub fn needs_derivative(&self, function: &Function, call: &Call) -> bool {
        let signature = &function.callees[call.callee].signature;
        let is_test = signature.result == Type::Prim(Prim::Bool)
            && signature.params.iter().all(|param| !param.writable);
        !is_test && !signature.is_detached && self.any_active(function, &call.args)
    }

    /// Refuses an active value that goes where its derivative would be lost.
    pub fn check(&self, function: &Function, block: &[Stmt]) -> Result<()> {
        let mut calls: Vec<_> =
            edit::gather(
                block,
                |it| if let StmtKind::Call(_, call) = it { Some(call) } else { None },
            );
        for expr in all_exprs(block).filter(|expr| self.any_active(function, expr.operands())) {
            match &expr.kind {
                ExprKind::Call(call) => calls.push(call),
                ExprKind::Op(row, _)
                    if function.ops[*row].op.derivative == Derivative::NonDifferentiable =>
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
        calls.into_iter().try_for_each(|call| self.check_call(function, call))
    }

    fn check_call(&self, function: &Function, call: &Call) -> Result<()> {
        let callee = &function.callees[call.callee];
        let lacks_grad = self.needs_derivative(function, call) && !callee.signature.has_grad;
        match call.args.iter().find(|arg| lacks_grad && self.is_active(function, arg)) {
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

/// The values that a statement passes on to its [`outputs`], or to a slice.
fn inputs(stmt: &StmtKind) -> &[Expr] {
    match stmt {
        StmtKind::Let(_, Some(value)) | StmtKind::Assign(_, value) => std::slice::from_ref(value),
        StmtKind::Call(_, call) => &call.args,
        _ => &[],
    }
}

fn outputs(stmt: &StmtKind) -> impl Iterator<Item = LocalId> {
    stmt.assigns().into_iter().chain(stmt.declares())
}
