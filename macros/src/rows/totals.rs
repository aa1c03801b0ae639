//! Proves that all a loop carries from turn to turn is *totals*: sums, products, extremes and the like,
//! to which the turns add and which they do not otherwise read.

use std::collections::{BTreeMap, BTreeSet};

use crate::ir::edit::{self, Locals};
use crate::ir::{Block, Expr, ExprKind, Function, IrBuilder, Literal, LocalId, RowOp, Stmt};
use crate::ir::{StmtKind, Type};

#[derive(Clone, Default)]
pub struct Totals {
    /// Each primitive that the loop changes, and the op that combines two shares of it.
    pub parts: Vec<(Expr, &'static str)>,
    pub folds: Vec<Fold>,
}

/// A total of `fold_unordered`.
#[derive(Clone)]
pub struct Fold {
    pub total: LocalId,
    pub item: LocalId,
    /// Combines the item into the total.
    pub step: Block,
}

/// A local, and the fields that lead to a part of it.
type Path = (LocalId, Vec<usize>);

/// The totals among the `carried` locals, or one that the loop carries in some other way.
pub fn find(out: &mut IrBuilder, body: &[Stmt], carried: Locals) -> Result<Totals, LocalId> {
    let mut flows = Flows { carried: carried.clone(), ..Flows::default() };
    flows.block(out, body);
    let Flows { copies, uses, changed, folds, .. } = &flows;

    for fold in folds {
        let reads = &edit::free(&fold.step) - &[fold.total, fold.item].into();
        let is_alone = edit::mentions(body).filter(|it| *it == fold.total).count()
            == 1 + edit::mentions(&fold.step).filter(|it| *it == fold.total).count();
        let is_pure = edit::carried(&fold.step) == [fold.total].into()
            && reads.is_disjoint(&(&carried | &edit::declared(body)))
            && !edit::may_leave(&fold.step, None)
            && !crate::ir::all_exprs(&fold.step).any(|expr| expr.slice().is_some());
        if !(is_alone && is_pure) {
            return Err(fold.total);
        }
    }
    if let Some(local) = changed.intersection(&carried).next() {
        return Err(*local);
    }

    let places = copies.iter().filter_map(|(place, _)| Some((path(place)?, place)));
    let places = BTreeMap::from_iter(places.filter(|(path, _)| carried.contains(&path.0)));
    let mut parts = Vec::new();
    for (own, place) in places {
        // The total, and every local part that its value flows into.
        let mut holders = BTreeSet::from([own.clone()]);
        while let Some(new) = (copies.iter().filter(|(_, value)| reads(value, &holders)))
            .filter_map(|(place, _)| path(place))
            .find(|it| !holders.contains(it))
        {
            holders.insert(new);
        }
        let mut chain = Chain { function: &out.function, holders: &holders, ops: BTreeSet::new() };
        let mut written =
            copies.iter().filter(|it| path(&it.0).is_some_and(|it| holders.contains(&it)));
        let is_total = holders
            .iter()
            .all(|it| *it == own || !(carried.contains(&it.0) || changed.contains(&it.0)))
            && !uses.iter().any(|expr| reads(expr, &holders))
            && written.all(|(_, value)| chain.extends(value))
            && chain.ops.len() <= 1;
        if !is_total {
            return Err(own.0);
        }
        parts.extend(chain.ops.first().map(|op| (place.clone(), *op)));
    }
    Ok(Totals { parts, folds: flows.folds })
}

/// Where values go in a loop's body, whatever the order of its statements.
#[derive(Default)]
struct Flows {
    carried: Locals,
    /// Each assignment, split into its primitive parts.
    copies: Vec<(Expr, Expr)>,
    /// The values that go anywhere else.
    uses: Vec<Expr>,
    /// The locals that change other than by those copies.
    changed: Locals,
    folds: Vec<Fold>,
}

impl Flows {
    fn block(&mut self, out: &mut IrBuilder, block: &[Stmt]) {
        for Stmt { kind, .. } in block {
            match kind {
                StmtKind::Let(local, Some(value)) => {
                    self.copy(out, out.read(*local), value.clone())
                }
                StmtKind::Assign(place, value) if path(place).is_some() => {
                    self.copy(out, place.clone(), value.clone())
                }
                StmtKind::If(Expr { kind: ExprKind::Row(RowOp::Combines, both), .. }, step, _)
                    if both[0].as_local().is_some_and(|total| self.carried.contains(&total)) =>
                {
                    let [total, item] = [0, 1].map(|at| both[at].as_local().unwrap_or(LocalId(0)));
                    self.uses.push(both[1].clone());
                    self.folds.push(Fold { total, item, step: step.clone() });
                }
                other => {
                    self.uses.extend(other.exprs().into_iter().cloned());
                    self.changed.extend(other.assigns());
                    other.blocks().for_each(|inner| self.block(out, inner));
                }
            }
        }
    }

    fn copy(&mut self, out: &mut IrBuilder, place: Expr, value: Expr) {
        let parts = out.type_of(&place).fields().len();
        let is_split = matches!(value.kind, ExprKind::Construct(_)) || value.root().is_some();
        if parts == 0 || !is_split {
            if !matches!(out.type_of(&place), Type::Prim(_)) {
                self.changed.extend(place.root());
            }
            return self.copies.push((place, value));
        }
        for at in 0..parts {
            let part = match &value.kind {
                ExprKind::Construct(parts) => parts[at].clone(),
                _ => out.field(value.clone(), at),
            };
            let place = out.field(place.clone(), at);
            self.copy(out, place, part);
        }
    }
}

fn path(place: &Expr) -> Option<Path> {
    match &place.kind {
        ExprKind::Local(local) | ExprKind::Borrow(local) => Some((*local, Vec::new())),
        ExprKind::Field(whole, index) => {
            path(whole).map(|(local, fields)| (local, [fields, vec![*index]].concat()))
        }
        _ => None,
    }
}

fn reads(expr: &Expr, parts: &BTreeSet<Path>) -> bool {
    match path(expr) {
        Some((local, fields)) => parts.iter().any(|(other, others)| {
            *other == local && (fields.starts_with(others) || others.starts_with(&fields))
        }),
        None => expr.operands().iter().any(|operand| reads(operand, parts)),
    }
}

/// Checks that values are a total, combined with terms that do not depend on it.
struct Chain<'a> {
    function: &'a Function,
    holders: &'a BTreeSet<Path>,
    /// The ops that do the combining.
    ops: BTreeSet<&'static str>,
}

impl Chain<'_> {
    fn extends(&mut self, value: &Expr) -> bool {
        if let ExprKind::Literal(Literal::Bool(flag)) = value.kind {
            self.ops.insert(if flag { "bitor" } else { "bitand" });
            return true;
        }
        let Some((name, operands)) = self.function.op(value) else {
            return path(value).is_some_and(|path| self.holders.contains(&path));
        };
        let holding =
            Vec::from_iter((0..operands.len()).filter(|&at| reads(&operands[at], self.holders)));
        let op = match (name, &holding[..]) {
            ("add" | "wrapping_add", [_]) | ("sub" | "wrapping_sub", [0]) | ("mul_add", [2]) => {
                "add"
            }
            ("mul" | "wrapping_mul", [_]) => "mul",
            ("min" | "max" | "bitand" | "bitor" | "bitxor", [_]) => name,
            ("raise" | "lower" | "raise_on_tie" | "lower_on_tie", [0]) => name,
            _ => return false,
        };
        self.ops.insert(op);
        self.extends(&operands[holding[0]])
    }
}
