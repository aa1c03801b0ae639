//! Recognises the loops that `front` makes of counted iterators.

use std::collections::BTreeMap;
use std::mem;

use super::{
    Block, Expr, ExprKind, Function, IrBuilder, Jump, Literal, LocalId, Stmt, StmtKind, edit,
};

/// The state of a counted iterator that starts before its loop, and is used nowhere else.
pub struct Cursor {
    pub counter: LocalId,
    pub any: Expr,
    pub last: Expr,
}

impl Cursor {
    /// A loop begins with these: it stops if no item is left, reads the counter, and in two more
    /// advances.
    pub const STATEMENTS: usize = 4;

    /// `before` is what precedes the loop in its block. `mentions` counts those of each local.
    pub fn of(
        function: &Function,
        mentions: &BTreeMap<LocalId, usize>,
        before: &[Stmt],
        body: &[Stmt],
    ) -> Option<Self> {
        use StmtKind::{Assign, If, Let};

        let [
            If(is_over, yes, no),
            Let(counter, Some(turn)),
            Assign(more, is_before_last),
            Assign(next, step),
        ] = body.first_chunk()?.each_ref().map(|stmt| &stmt.kind)
        else {
            return None;
        };
        let (("not", [tested]), ("ne", [compared, last]), ("add", [from, by])) =
            (function.op(is_over)?, function.op(is_before_last)?, function.op(step)?)
        else {
            return None;
        };
        let first_value = |variable: &Expr| {
            let variable = variable.as_local().filter(|local| mentions[local] == 2)?;
            before.iter().rev().find_map(|stmt| match &stmt.kind {
                Let(local, value) if *local == variable => value.as_ref(),
                _ => None,
            })
        };
        let is_literal = |it: &Expr, value| matches!(&it.kind, ExprKind::Literal(it) if *it == Literal::Int(value));
        let is_fixed = |it: &Expr| {
            !it.reads(&|it| it == *counter || function.can_change(it)) && !it.reads_items(&|_| true)
        };
        let any = first_value(more)?;
        let is_cursor = (tested.as_local(), next.as_local()) == (more.as_local(), turn.as_local())
            && [compared, from].iter().all(|it| it.as_local() == Some(*counter))
            && is_literal(first_value(turn)?, 0)
            && is_literal(by, 1)
            && is_fixed(any)
            && is_fixed(last)
            && matches!(
                (&yes[..], &no[..]),
                ([Stmt { kind: StmtKind::Jump(Jump::Break(_)), .. }], [])
            )
            && !function.can_change(*counter);
        is_cursor.then(|| Self { counter: *counter, any: any.clone(), last: last.clone() })
    }
}

/// Has each counted loop with a `continue`, as `filter` makes, advance at the end of its turn. LLVM
/// takes a second way back to the top for a second loop, and then neither unrolls nor vectorises.
pub fn advance_last(function: Function) -> Function {
    if !edit::any(&function.body, |stmt| matches!(stmt, StmtKind::Jump(Jump::Continue(_)))) {
        return function;
    }
    let (mut out, mut body) = (IrBuilder::new(&function), function.body);
    let mentions = edit::mention_counts(&body);
    rotate(&mut out, &mentions, &mut body);
    Function { body, ..out.function }
}

fn rotate(out: &mut IrBuilder, mentions: &BTreeMap<LocalId, usize>, block: &mut Block) {
    for mut stmt in mem::take(block) {
        stmt.kind.blocks_mut().into_iter().for_each(|inner| rotate(out, mentions, inner));
        if let StmtKind::Loop(label, body) = &mut stmt.kind
            && edit::exits(body).contains(&Jump::Continue(*label))
            && Cursor::of(&out.function, mentions, block, body).is_some()
        {
            let rest = body.split_off(Cursor::STATEMENTS);
            body.splice(2..2, out.without_continue(*label, rest));
        }
        block.push(stmt);
    }
}
