//! Queries and rewrites of the IR, for the passes that go from IR to IR.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::{Block, Call, Expr, ExprKind, Function, Jump, Label, Local, LocalId, Stmt, StmtKind};
use super::{all_exprs, walk};

pub type Locals = BTreeSet<LocalId>;

impl StmtKind {
    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Let(_, value) | Self::Return(value) => value.iter_mut().collect(),
            Self::Assign(place, value) => vec![place, value],
            Self::Call(_, call) => call.args.iter_mut().collect(),
            Self::If(condition, ..) => vec![condition],
            Self::For(each) => vec![&mut each.count],
            Self::Loop(..) | Self::Block(..) | Self::Jump(_) => Vec::new(),
        }
    }

    pub fn blocks_mut(&mut self) -> Vec<&mut Block> {
        match self {
            Self::If(_, yes, no) => vec![yes, no],
            Self::Loop(_, body) | Self::Block(_, body) => vec![body],
            Self::For(each) => vec![&mut each.body],
            _ => Vec::new(),
        }
    }

    pub fn declares(&self) -> Option<LocalId> {
        match self {
            Self::Let(local, _) | Self::Call(Some(local), _) => Some(*local),
            Self::For(each) => Some(each.turn),
            _ => None,
        }
    }

    /// The locals that the statement itself changes, other than by declaring them.
    pub fn assigns(&self) -> Vec<LocalId> {
        match self {
            Self::Assign(place, _) => Vec::from_iter(place.root()),
            Self::Call(_, call) => call.args.iter().filter_map(Expr::borrowed).collect(),
            _ => Vec::new(),
        }
    }

    /// The slice whose item it assigns.
    pub fn stores(&self) -> Option<usize> {
        if let Self::Assign(place, _) = self { place.slice() } else { None }
    }

    /// Whether the statement itself reads an item of this slice.
    pub fn loads(&self, slice: usize) -> bool {
        let read = self.exprs().into_iter().skip(usize::from(self.stores().is_some()));
        read.into_iter().any(|expr| expr.reads_items(&|it| it == slice))
    }
}

impl Expr {
    pub fn operands_mut(&mut self) -> &mut [Expr] {
        match &mut self.kind {
            ExprKind::Field(only, _) | ExprKind::Lookup(_, only) => std::slice::from_mut(only),
            ExprKind::Element(both) => &mut both[..],
            ExprKind::Op(_, args)
            | ExprKind::Row(_, args)
            | ExprKind::Construct(args)
            | ExprKind::Call(Call { args, .. }) => args,
            _ => &mut [],
        }
    }

    pub fn borrowed(&self) -> Option<LocalId> {
        if let ExprKind::Borrow(local) = self.kind { Some(local) } else { None }
    }

    /// Calls `visit` on each part, after that part's operands.
    pub fn rewrite(&mut self, visit: &mut impl FnMut(&mut Expr)) {
        self.operands_mut().iter_mut().for_each(|operand| operand.rewrite(visit));
        visit(self);
    }

    pub fn substitute(&mut self, new: &BTreeMap<LocalId, LocalId>) {
        self.rewrite(&mut |expr| {
            if let ExprKind::Local(local) | ExprKind::Borrow(local) = &mut expr.kind {
                *local = *new.get(local).unwrap_or(local);
            }
        });
    }
}

pub fn walk_mut(block: &mut [Stmt], visit: &mut impl FnMut(&mut StmtKind)) {
    for Stmt { kind, .. } in block {
        visit(kind);
        kind.blocks_mut().into_iter().for_each(|block| walk_mut(block, visit));
    }
}

/// Calls `visit` on every expression, after its operands.
pub fn rewrite(block: &mut [Stmt], visit: &mut impl FnMut(&mut Expr)) {
    walk_mut(block, &mut |stmt| stmt.exprs_mut().into_iter().for_each(|it| it.rewrite(visit)));
}

pub fn substitute(block: &mut [Stmt], new: &BTreeMap<LocalId, LocalId>) {
    walk_mut(block, &mut |stmt| stmt.exprs_mut().into_iter().for_each(|it| it.substitute(new)));
}

/// Replaces each statement by any number of them, after doing so in its blocks.
pub fn expand(block: &mut Block, replace: &mut impl FnMut(Stmt) -> Block) {
    for mut stmt in mem::take(block) {
        stmt.kind.blocks_mut().into_iter().for_each(|inner| expand(inner, replace));
        block.extend(replace(stmt));
    }
}

/// Gathers what `find` gives for each statement, at any depth.
pub fn gather<'a, T, I: IntoIterator<Item = T>, All: Default + Extend<T>>(
    block: &'a [Stmt],
    mut find: impl FnMut(&'a StmtKind) -> I,
) -> All {
    let mut all = All::default();
    walk(block, &mut |stmt| all.extend(find(stmt)));
    all
}

pub fn any(block: &[Stmt], test: impl Fn(&StmtKind) -> bool) -> bool {
    let mut found = false;
    walk(block, &mut |stmt| found = found || test(stmt));
    found
}

pub fn declared(block: &[Stmt]) -> Locals {
    gather(block, StmtKind::declares)
}

pub fn assigned(block: &[Stmt]) -> Locals {
    gather(block, StmtKind::assigns)
}

/// Each use of a local, to read it or to write it.
pub fn mentions(block: &[Stmt]) -> impl Iterator<Item = LocalId> {
    all_exprs(block).filter_map(|expr| expr.as_local().or(expr.borrowed()))
}

pub fn mention_counts(block: &[Stmt]) -> BTreeMap<LocalId, usize> {
    let mut counts = BTreeMap::new();
    mentions(block).for_each(|local| *counts.entry(local).or_insert(0) += 1);
    counts
}

/// The locals that `block` uses and does not declare.
pub fn free(block: &[Stmt]) -> Locals {
    &mentions(block).collect() - &declared(block)
}

/// The locals from outside `block` that it changes.
pub fn carried(block: &[Stmt]) -> Locals {
    &assigned(block) - &declared(block)
}

pub fn stores(block: &[Stmt]) -> BTreeSet<usize> {
    gather(block, StmtKind::stores)
}

/// The jumps that leave `block`.
pub fn exits(block: &[Stmt]) -> Vec<Jump> {
    let own: BTreeSet<Label> = gather(block, |stmt| match stmt {
        StmtKind::Loop(label, _) | StmtKind::Block(label, _) => Some(*label),
        _ => None,
    });
    gather(block, |stmt| match stmt {
        StmtKind::Jump(jump) if !own.contains(&jump.label()) => Some(*jump),
        _ => None,
    })
}

/// Whether control may leave `block` other than at its end or by a `break` to `ignored`.
pub fn may_leave(block: &[Stmt], ignored: Option<Label>) -> bool {
    exits(block).iter().any(|jump| Some(jump.label()) != ignored)
        || any(block, |stmt| matches!(stmt, StmtKind::Return(_)))
}

/// Numbers the locals anew, these `params` first, and the labels as they open. A pass may copy
/// code, so that one declaration hides another: afterwards each is unique again.
pub fn renumber(function: &mut Function, params: &[LocalId]) {
    let old = mem::take(&mut function.locals);
    let mut numbering = Numbering { old: &old, locals: Vec::new(), labels: 0 };
    let mut scope = Scope::default();
    params.iter().for_each(|&param| numbering.declare(&mut { param }, &mut scope));
    numbering.block(&mut function.body, &mut scope);
    (function.locals, function.labels) = (numbering.locals, numbering.labels);
}

struct Numbering<'a> {
    old: &'a [Local],
    locals: Vec<Local>,
    labels: usize,
}

#[derive(Clone, Default)]
struct Scope {
    locals: BTreeMap<LocalId, LocalId>,
    labels: BTreeMap<Label, Label>,
}

impl Numbering<'_> {
    fn declare(&mut self, local: &mut LocalId, scope: &mut Scope) {
        self.locals.push(self.old[local.0].clone());
        let new = LocalId(self.locals.len() - 1);
        scope.locals.insert(mem::replace(local, new), new);
    }

    fn block(&mut self, block: &mut Block, scope: &mut Scope) {
        for Stmt { kind, .. } in block {
            kind.exprs_mut().into_iter().for_each(|expr| expr.substitute(&scope.locals));
            match kind {
                StmtKind::Let(local, _) | StmtKind::Call(Some(local), _) => {
                    self.declare(local, scope)
                }
                StmtKind::If(_, yes, no) => {
                    [yes, no].into_iter().for_each(|arm| self.block(arm, &mut scope.clone()))
                }
                StmtKind::Loop(label, body) | StmtKind::Block(label, body) => {
                    let (mut inner, new) = (scope.clone(), Label(self.labels));
                    inner.labels.insert(mem::replace(label, new), new);
                    self.labels += 1;
                    self.block(body, &mut inner);
                }
                StmtKind::For(each) => {
                    let mut inner = scope.clone();
                    self.declare(&mut each.turn, &mut inner);
                    self.block(&mut each.body, &mut inner);
                }
                StmtKind::Jump(Jump::Break(label) | Jump::Continue(label)) => {
                    *label = *scope.labels.get(label).unwrap_or(label)
                }
                _ => {}
            }
        }
    }
}
