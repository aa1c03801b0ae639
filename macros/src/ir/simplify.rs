//! Removes the code, labels and callees that a function does not need.

use std::collections::BTreeSet;

use super::edit::{self, Locals};
use super::{Block, ExprKind, Function, Jump, Label, Stmt, StmtKind};

/// The function's locals and labels must be unique.
pub fn simplify(function: &mut Function) {
    let pointers = function.params().filter(|(_, param)| param.writable).map(|(id, _)| id);
    let mut live = Liveness { locals: pointers.collect(), labels: BTreeSet::new() };
    let mut size = None;
    while size.replace(live.size()) != Some(live.size()) {
        live.mark(&mut function.body, false);
    }
    live.mark(&mut function.body, true);
    drop_unused_labels(&mut function.body);
    drop_unused_callees(function);
}

/// What the function's outputs depend on, as far as is known.
struct Liveness {
    locals: Locals,
    labels: BTreeSet<Label>,
}

impl Liveness {
    fn size(&self) -> usize {
        self.locals.len() + self.labels.len()
    }

    /// Returns whether any statement is live. If it `prunes`, it removes the others.
    fn mark(&mut self, block: &mut Block, prunes: bool) -> bool {
        let mut live = Vec::from_iter(block.iter_mut().rev().map(|it| self.is_live(it, prunes)));
        let is_any = live.contains(&true);
        block.retain(|_| live.pop() == Some(true) || !prunes);
        is_any
    }

    fn is_live(&mut self, Stmt { kind, .. }: &mut Stmt, prunes: bool) -> bool {
        // A function may end in a loop that never does, and then needs no `return`. This is asked
        // before the pruning, which takes the `break`s out of a loop that is dead.
        let mut is_live = matches!(kind, StmtKind::Loop(label, body) if !edit::exits(body).contains(&Jump::Break(*label)));
        kind.blocks_mut().into_iter().for_each(|block| is_live |= self.mark(block, prunes));
        match &*kind {
            StmtKind::Loop(label, _) | StmtKind::Block(label, _) => {
                self.labels.extend(is_live.then_some(*label))
            }
            StmtKind::Jump(jump) => is_live = self.labels.contains(&jump.label()),
            StmtKind::Return(_) => is_live = true,
            other => {
                let mut written = other.assigns().into_iter().chain(other.declares());
                is_live |= other.stores().is_some() || written.any(|it| self.locals.contains(&it));
            }
        }
        for expr in kind.exprs_mut().into_iter().filter(|_| is_live) {
            expr.rewrite(&mut |it| self.locals.extend(it.as_local().or(it.borrowed())));
        }
        is_live
    }
}

/// Replaces each block that nothing leaves early by its statements.
pub(super) fn drop_unused_labels(block: &mut Block) {
    edit::expand(block, &mut |mut stmt| {
        if let StmtKind::Block(label, body) = &mut stmt.kind {
            drop_last_break(body, *label);
            if !edit::exits(body).contains(&Jump::Break(*label)) {
                return std::mem::take(body);
            }
        }
        vec![stmt]
    });
}

fn drop_last_break(block: &mut Block, label: Label) {
    match block.last_mut().map(|stmt| &mut stmt.kind) {
        Some(StmtKind::Jump(jump)) if *jump == Jump::Break(label) => drop(block.pop()),
        Some(StmtKind::If(_, yes, no)) => {
            [yes, no].into_iter().for_each(|arm| drop_last_break(arm, label))
        }
        _ => {}
    }
}

fn drop_unused_callees(function: &mut Function) {
    let mut used = Vec::new();
    let mut renumber = |callee: &mut usize| {
        used.extend((!used.contains(callee)).then_some(*callee));
        *callee = used.iter().position(|it| it == callee).unwrap_or_default();
    };
    edit::walk_mut(&mut function.body, &mut |stmt| {
        if let StmtKind::Call(_, call) = stmt {
            renumber(&mut call.callee);
        }
    });
    edit::rewrite(&mut function.body, &mut |expr| {
        if let ExprKind::Call(call) = &mut expr.kind {
            renumber(&mut call.callee);
        }
    });
    function.callees = used.into_iter().map(|callee| function.callees[callee].clone()).collect();
}
