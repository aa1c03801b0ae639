//! Rewrites common ways to spell a reduction into the form that `totals` recognises.

use std::mem;

use super::polynomial::{Algebra, Definitions};
use crate::diagnostic::Result;
use crate::ir::{
    Block, Expr, ExprKind, IrBuilder, Jump, Label, Literal, Stmt, StmtKind, edit, ops,
};

/// Lets a loop like that of `any`, which only sets a flag and stops, run on to its end.
pub fn finish_search(body: &mut Block, label: Label) {
    let [flag] = Vec::from_iter(edit::carried(body))[..] else { return };
    let is_found = |arm: &Block| match &arm[..] {
        [
            Stmt { kind: StmtKind::Assign(place, value), .. },
            Stmt { kind: StmtKind::Jump(jump), .. },
        ] => {
            (place.as_local(), *jump) == (Some(flag), Jump::Break(label))
                && matches!(value.kind, ExprKind::Literal(Literal::Bool(_)))
        }
        _ => false,
    };
    let is_search = edit::any(body, |it| matches!(it, StmtKind::If(_, yes, _) if is_found(yes)))
        && edit::mentions(body).filter(|local| *local == flag).count() == 1
        && edit::exits(body).iter().filter(|it| **it != Jump::Continue(label)).count() == 1
        && edit::stores(body).is_empty()
        && !edit::any(body, |it| matches!(it, StmtKind::Return(_) | StmtKind::Loop(..)));
    edit::walk_mut(body, &mut |stmt| match stmt {
        StmtKind::Jump(jump) if is_search => {
            *jump = if *jump == Jump::Break(label) { Jump::Continue(label) } else { *jump }
        }
        _ => {}
    });
}

/// Turns `if x > top { top = x }`, and `if x > top { x } else { top }`, into the op `raise`.
pub fn find_extrema(out: &mut IrBuilder, block: &mut Block) -> Result<()> {
    let definitions = Definitions::of(&out.function, block);
    rewrite_extrema(out, &definitions, block)
}

fn rewrite_extrema(
    out: &mut IrBuilder,
    definitions: &Definitions,
    block: &mut Block,
) -> Result<()> {
    for mut stmt in mem::take(block) {
        if let Some((place, op, operands)) = extremum(out, definitions, &stmt) {
            let kind = StmtKind::Assign(place, out.op(op, operands)?);
            block.push(Stmt { kind, ..stmt });
            continue;
        }
        stmt.kind
            .blocks_mut()
            .into_iter()
            .try_for_each(|it| rewrite_extrema(out, definitions, it))?;
        block.push(stmt);
    }
    Ok(())
}

/// The place that an `if` assigns, and the op and the operands that give the same value.
fn extremum(
    out: &IrBuilder,
    definitions: &Definitions,
    stmt: &Stmt,
) -> Option<(Expr, &'static str, [Expr; 2])> {
    let StmtKind::If(condition, yes, no) = &stmt.kind else { return None };
    let (greater, lesser, is_strict) = match out.function.op(condition)? {
        ("gt", [a, b]) | ("lt", [b, a]) => (a, b, true),
        ("ge", [a, b]) | ("le", [b, a]) => (a, b, false),
        _ => return None,
    };
    let algebra = Algebra::new(&out.function, definitions, std::slice::from_ref(stmt));
    let (place, new) = only_assignment(yes).filter(|(place, _)| place.root().is_some())?;
    let old = match only_assignment(no) {
        Some((other, old)) if algebra.are_same(place, other) => old,
        None if no.is_empty() => place,
        _ => return None,
    };
    let [raise, lower] = match is_strict || !out.type_of(new).is_float() {
        true => ["raise", "lower"],
        false => ["raise_on_tie", "lower_on_tie"],
    };
    let choices = [(raise, greater, lesser), (lower, lesser, greater)];
    let (op, new, old) = choices
        .into_iter()
        .find(|it| algebra.are_same(new, it.1) && algebra.are_same(old, it.2))?;
    let is_in_scope = !place.reads(&|local| edit::declared(yes).contains(&local));
    ops::find(op, out.type_of(new).as_prim()?, None).filter(|_| is_in_scope)?;
    Some((place.clone(), op, [old.clone(), new.clone()]))
}

/// The assignment that ends an arm which otherwise only declares locals.
fn only_assignment(arm: &[Stmt]) -> Option<(&Expr, &Expr)> {
    let (Stmt { kind: StmtKind::Assign(place, value), .. }, before) = arm.split_last()? else {
        return None;
    };
    before.iter().all(|stmt| matches!(stmt.kind, StmtKind::Let(..))).then_some((place, value))
}
