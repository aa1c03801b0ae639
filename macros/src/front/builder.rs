//! Collects statements, keeping Rust's order of evaluation.

use std::mem;

use proc_macro2::Span;

use crate::ir::{Block, Expr, ExprKind, Local, LocalId, LocalKind, Stmt, StmtKind, TypeId, walk};

/// Deeper expressions are split into `let`s, for legible output and naga's recursion limit.
const MAX_EXPR_DEPTH: usize = 12;

#[derive(Default)]
pub struct Builder {
    locals: Vec<Local>,
    current: OpenBlock,
    depth: usize,
}

/// A block that is still being built.
#[derive(Default)]
pub struct OpenBlock {
    pub block: Block,
    /// Control cannot reach the block's end, so later statements are dropped.
    pub diverged: bool,
}

pub struct Effects {
    pub writes: bool,
    pub jumps: bool,
}

impl OpenBlock {
    pub fn emit(&mut self, kind: StmtKind, span: Span) {
        if !self.diverged {
            self.block.push(Stmt { kind, span });
        }
    }
}

impl Builder {
    pub fn local(&mut self, name: String, ty: TypeId, kind: LocalKind) -> LocalId {
        self.locals.push(Local { name, ty, kind });
        LocalId(self.locals.len() - 1)
    }

    pub fn read(&self, local: LocalId, span: Span) -> Expr {
        Expr { kind: ExprKind::Local(local), ty: self.locals[local.0].ty, span }
    }

    pub fn emit(&mut self, kind: StmtKind, span: Span) {
        self.current.emit(kind, span);
    }

    pub fn diverge(&mut self) {
        self.current.diverged = true;
    }

    pub fn has_diverged(&self) -> bool {
        self.current.diverged
    }

    /// Starts an inner block. Pass the result to [`Self::close`].
    pub fn open(&mut self) -> OpenBlock {
        self.depth += 1;
        let inner = OpenBlock { block: Block::new(), diverged: self.current.diverged };
        mem::replace(&mut self.current, inner)
    }

    /// Ends an inner block and returns it.
    pub fn close(&mut self, outer: OpenBlock) -> OpenBlock {
        self.depth -= 1;
        mem::replace(&mut self.current, outer)
    }

    /// The number of open blocks.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Declares a local that holds `value`, and returns it.
    pub fn declare(&mut self, name: &str, kind: LocalKind, value: Expr) -> Expr {
        let (local, span) = (self.local(name.into(), value.ty, kind), value.span);
        self.emit(StmtKind::Let(local, Some(value)), span);
        self.read(local, span)
    }

    /// Declares a local that is assigned later, and returns it.
    pub fn declare_unset(&mut self, name: &str, ty: TypeId, span: Span) -> Expr {
        let local = self.local(name.into(), ty, LocalKind::Mutable);
        self.emit(StmtKind::Let(local, None), span);
        self.read(local, span)
    }

    /// Copies `value` to a temporary, unless it is cheap to repeat and cannot change.
    pub fn as_temp(&mut self, value: Expr) -> Expr {
        let is_cheap = value.root().is_some() || matches!(value.kind, ExprKind::Literal(_));
        if is_cheap && !self.can_change(&value) {
            return value;
        }
        self.declare("t", LocalKind::Immutable, value)
    }

    pub fn limit_depth(&mut self, value: Expr) -> Expr {
        if value.depth() > MAX_EXPR_DEPTH { self.as_temp(value) } else { value }
    }

    pub fn is_assignable(&self, place: &Expr) -> bool {
        variable(place).is_some_and(|local| self.is_mutable(local))
    }

    pub fn can_change(&self, value: &Expr) -> bool {
        value.reads(&|local| self.is_mutable(local))
            || value.reads_items(&|slice| self.is_mutable(LocalId(slice)))
    }

    fn is_mutable(&self, local: LocalId) -> bool {
        self.locals[local.0].kind != LocalKind::Immutable
    }

    /// The index of the next statement in the current block.
    pub fn position(&self) -> usize {
        self.current.block.len()
    }

    /// The current position and number of locals, for [`Self::effects_since`].
    pub fn checkpoint(&self) -> (usize, usize) {
        (self.position(), self.locals.len())
    }

    /// Whether the statements since a checkpoint write an older local, or jump out.
    pub fn effects_since(&self, (position, locals): (usize, usize)) -> Effects {
        let (mut writes, mut jumps, mut inner_labels) = (false, false, Vec::new());
        walk(&self.current.block[position..], &mut |stmt| match stmt {
            StmtKind::Assign(place, _) => writes |= variable(place).is_some_and(|it| it.0 < locals),
            StmtKind::Call(..) => writes = true,
            StmtKind::Loop(label, _) | StmtKind::Block(label, _) => inner_labels.push(*label),
            StmtKind::Jump(jump) => jumps |= !inner_labels.contains(&jump.label()),
            StmtKind::Return(_) => jumps = true,
            StmtKind::Let(..) | StmtKind::If(..) | StmtKind::For(_) => {}
        });
        Effects { writes, jumps }
    }

    /// Copies `value` to a temporary at `position` if later statements could change it, as in `x +
    /// { x = 1.0; x }`. That inserts a statement, so call it for the latest position first.
    pub fn snapshot(&mut self, value: &mut Expr, position: usize) {
        if position < self.position() && self.can_change(value) {
            let (local, span) =
                (self.local("t".into(), value.ty, LocalKind::Immutable), value.span);
            let early = mem::replace(value, self.read(local, span));
            let kind = StmtKind::Let(local, Some(early));
            self.current.block.insert(position, Stmt { kind, span });
        }
    }

    pub fn finish(self) -> (Block, Vec<Local>) {
        (self.current.block, self.locals)
    }
}

/// The local or the slice parameter that a place is part of.
fn variable(place: &Expr) -> Option<LocalId> {
    place.root().or(place.slice().map(LocalId))
}
