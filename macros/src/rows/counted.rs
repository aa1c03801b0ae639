//! Finds the loops over slices whose number of turns is known, and makes each a [`For`].

use std::collections::BTreeMap;
use std::mem;

use super::idioms;
use super::polynomial::{Algebra, Atom, Definitions, MOST_ITEMS, Polynomial};
use crate::diagnostic::Result;
use crate::ir::cursor::Cursor;
use crate::ir::edit::{self, Locals};
use crate::ir::{Block, Expr, ExprKind, For, IrBuilder, Label, LocalId, LocalKind};
use crate::ir::{Prim, RowOp, Stmt, StmtKind, Type};

pub fn find_loops(out: &mut IrBuilder, block: &mut Block) -> Result<()> {
    let (definitions, mentions) =
        (Definitions::of(&out.function, block), edit::mention_counts(block));
    Finder { out, definitions, mentions }.block(block)
}

struct Finder<'a> {
    out: &'a mut IrBuilder,
    definitions: Definitions,
    mentions: BTreeMap<LocalId, usize>,
}

impl Finder<'_> {
    fn block(&mut self, block: &mut Block) -> Result<()> {
        for mut stmt in mem::take(block) {
            stmt.kind.blocks_mut().into_iter().try_for_each(|inner| self.block(inner))?;
            self.out.span = stmt.span;
            let counted = match &stmt.kind {
                StmtKind::Loop(label, body) => {
                    match Cursor::of(&self.out.function, &self.mentions, block, body) {
                        Some(cursor) => {
                            self.counted(cursor, *label, &body[Cursor::STATEMENTS..])?
                        }
                        None => None,
                    }
                }
                _ => None,
            };
            block.extend(counted.unwrap_or_else(|| vec![stmt]));
        }
        Ok(())
    }

    /// The statements that replace the loop, if its turns fit in a `u32`.
    fn counted(&mut self, cursor: Cursor, label: Label, rest: &[Stmt]) -> Result<Option<Block>> {
        let (out, Cursor { counter, any, last }) = (&mut *self.out, cursor);
        let last = out.op("position", [last])?;
        let mut count = out.op("turns", [last, any])?;
        let algebra = Algebra::new(&out.function, &self.definitions, rest);
        let is_short = algebra.of(&count).minimands().iter().any(is_short);
        if !is_short && !steps_through_a_slice(&algebra, counter, rest) {
            return Ok(None);
        }
        if let [first, others @ ..] = &algebra.bounds(&count)[..] {
            count = others.iter().try_fold(out.len(*first), |least, &slice| {
                let len = out.len(slice);
                out.op("min", [least, len])
            })?;
        }

        let mut rest = rest.to_vec();
        idioms::finish_search(&mut rest, label);
        let turn = out.local("turn", &Type::Prim(Prim::U32), LocalKind::Immutable);
        let ty = out.function.local_type(counter).clone();
        let value = out.convert(out.read(turn), &ty)?;
        let body = [
            vec![out.stmt(StmtKind::Let(counter, Some(value)))],
            out.without_continue(label, rest),
        ];
        let each = For { turn, count, body: body.concat(), parallel: None };
        self.definitions.add(&out.function, &each.body[..1]);
        Ok(Some(out.labelled(label, vec![out.stmt(StmtKind::For(Box::new(each)))])))
    }
}

/// Whether a count is at most a few times a slice's length.
fn is_short(count: &Polynomial) -> bool {
    let mut greatest = count.terms().map(|term| match term {
        ([], constant) => Some(constant.max(0)),
        ([_], ..=0) => Some(0),
        ([Atom::Len(_)], times) => times.checked_mul(MOST_ITEMS),
        ([Atom::Op("div" | "shr" | "strides", operands)], 1) => {
            operands[0].minimands().iter().any(is_short).then_some(3 * MOST_ITEMS)
        }
        _ => None,
    });
    let sum = greatest.try_fold(0_i128, |sum, term| sum.checked_add(term?));
    sum.is_some_and(|sum| sum <= 3 * MOST_ITEMS + MOST_ITEMS / 2)
}

/// Whether each turn uses another item of a slice, so that Rust would panic in too long a loop.
fn steps_through_a_slice(algebra: &Algebra, counter: LocalId, body: &[Stmt]) -> bool {
    let varying: Locals = &edit::declared(body) | &edit::assigned(body);
    // The counter is defined as the old loop's variable, which the algebra leaves as it is.
    certain_items(body, None).into_iter().any(|item| {
        let (stride, rest) = algebra.of(&item.operands()[2]).along(counter);
        stride.as_constant().is_some_and(|stride| stride != 0)
            && !rest.varies(&|local| local == counter || varying.contains(&local))
    })
}

/// The items that `block` is sure to use, unless it breaks to `ignored`.
pub fn certain_items(block: &[Stmt], ignored: Option<Label>) -> Vec<&Expr> {
    let mut items = Vec::new();
    for stmt in block {
        let mut pending = stmt.kind.exprs();
        while let Some(expr) = pending.pop() {
            items.extend(expr.slice().map(|_| expr));
            pending.extend(expr.operands());
        }
        if let StmtKind::Block(_, inner) = &stmt.kind {
            items.extend(certain_items(inner, ignored));
        }
        if edit::may_leave(std::slice::from_ref(stmt), ignored) {
            break;
        }
    }
    items
}

/// Moves each integer or flag that depends on no item and on no variable to the function's start.
/// Every later pass can then name it anywhere.
pub fn hoist_invariants(out: &mut IrBuilder, block: &mut Block) {
    let params = out.function.params().filter(|(_, param)| !param.writable);
    let mut known = Locals::from_iter(params.map(|(id, _)| id));
    edit::expand(block, &mut |stmt| match &stmt.kind {
        StmtKind::Let(local, Some(value))
            if !out.function.can_change(*local)
                && out
                    .function
                    .local_type(*local)
                    .as_prim()
                    .is_some_and(|it| !it.widened().is_float())
                && is_invariant(value, &known) =>
        {
            known.insert(*local);
            out.emit_all([stmt]);
            Vec::new()
        }
        _ => vec![stmt],
    });
}

/// Whether `expr` depends only on lengths, constants and the `known` locals.
pub fn is_invariant(expr: &Expr, known: &Locals) -> bool {
    match &expr.kind {
        ExprKind::Local(local) => known.contains(local),
        ExprKind::Literal(_) | ExprKind::Constant(_) | ExprKind::Row(RowOp::Len(_), _) => true,
        ExprKind::Op(..) | ExprKind::Field(..) => {
            expr.operands().iter().all(|operand| is_invariant(operand, known))
        }
        _ => false,
    }
}
