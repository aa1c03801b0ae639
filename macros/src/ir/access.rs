//! Finds the `&mut` parameters whose old value a launch need not load.

use std::collections::BTreeMap;

use super::{Jump, Label, LocalId, Stmt, StmtKind, edit};

/// How some code uses a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Overwrites it on every path, before it could be read.
    Write,
    Update,
}

/// What a statement or a block does with a variable's value.
#[derive(Clone, Copy)]
pub struct Usage {
    /// Whether it may read the value that the variable had before.
    pub reads_old: bool,
    /// Whether it is sure to replace all of the value.
    pub overwrites: bool,
}

impl Usage {
    pub fn of_local(block: &[Stmt], local: LocalId) -> Self {
        Self::of(block, &|stmt| {
            let (target, read) = match stmt {
                StmtKind::Assign(place, value) => (place.as_local(), vec![value]),
                other => (None, other.exprs()),
            };
            let reads_old = read.into_iter().any(|expr| expr.reads(&|it| it == local));
            Self { reads_old, overwrites: target == Some(local) }
        })
    }

    /// `own` gives the usage of one statement. Those in its blocks are asked in turn.
    pub fn of(block: &[Stmt], own: &dyn Fn(&StmtKind) -> Self) -> Self {
        let mut paths = Paths { own, reads_old: false, exits: BTreeMap::new() };
        let at_end = paths.follow(block, false);
        let overwrites = at_end && paths.exits.into_values().all(|it| it);
        Self { reads_old: paths.reads_old, overwrites }
    }

    /// The access of a variable that is written somewhere.
    pub fn access(self) -> Access {
        if self.overwrites && !self.reads_old { Access::Write } else { Access::Update }
    }
}

pub fn of_local(block: &[Stmt], local: LocalId) -> Access {
    match edit::assigned(block).contains(&local) {
        true => Usage::of_local(block, local).access(),
        false => Access::Read,
    }
}

/// Follows every path, and tracks whether the variable has been overwritten on all that lead to a
/// point. That holds, too, where none does.
struct Paths<'a> {
    own: &'a dyn Fn(&StmtKind) -> Usage,
    reads_old: bool,
    /// The same for the `break`s to each open label, and under `None` for the `return`s.
    exits: BTreeMap<Option<Label>, bool>,
}

impl Paths<'_> {
    fn follow(&mut self, block: &[Stmt], mut is_new: bool) -> bool {
        for Stmt { kind, .. } in block {
            let own = (self.own)(kind);
            self.reads_old |= own.reads_old && !is_new;
            is_new = match kind {
                StmtKind::If(_, yes, no) => self.follow(yes, is_new) & self.follow(no, is_new),
                StmtKind::Loop(label, body) | StmtKind::Block(label, body) => {
                    let at_end = self.follow(body, is_new) || matches!(kind, StmtKind::Loop(..));
                    self.exits.remove(&Some(*label)).unwrap_or(true) && at_end
                }
                StmtKind::For(each) => {
                    self.follow(&each.body, is_new);
                    is_new || own.overwrites
                }
                StmtKind::Jump(Jump::Break(label)) => self.leave(Some(*label), is_new),
                StmtKind::Jump(Jump::Continue(_)) => true,
                StmtKind::Return(_) => self.leave(None, is_new),
                _ => is_new || own.overwrites,
            };
        }
        is_new
    }

    fn leave(&mut self, target: Option<Label>, is_new: bool) -> bool {
        *self.exits.entry(target).or_insert(true) &= is_new;
        true
    }
}
