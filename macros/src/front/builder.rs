//! Collects statements, keeping Rust's order of evaluation.

use std::mem;

use proc_macro2::Span;

use crate::ir::{Block, Expr, ExprKind, Local, LocalId, LocalKind, Stmt, StmtKind, TypeId, walk};

/// Deeper expressions are cut into `let`s, for the reader and for naga's parser.
const DEEPEST_EXPRESSION: usize = 12;

#[derive(Default)]
pub struct Builder {
    locals: Vec<Local>,
    current: Branch,
    depth: usize,
}

/// A block in the making.
#[derive(Default)]
pub struct Branch {
    pub block: Block,
    /// Control has left, so later statements are dropped.
    pub diverged: bool,
}

pub struct Effects {
    pub writes: bool,
    pub jumps: bool,
}

impl Branch {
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
    pub fn open(&mut self) -> Branch {
        self.depth += 1;
        let inner = Branch { block: Block::new(), diverged: self.current.diverged };
        mem::replace(&mut self.current, inner)
    }

    /// Ends an inner block and returns it.
    pub fn close(&mut self, outer: Branch) -> Branch {
        self.depth -= 1;
        mem::replace(&mut self.current, outer)
    }

    /// The blocks that are open.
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
        let local = self.local(name.into(), ty, LocalKind::Variable);
        self.emit(StmtKind::Let(local, None), span);
        self.read(local, span)
    }

    /// `value` in a form that is cheap to repeat, and that no later statement can change.
    pub fn pin(&mut self, value: Expr) -> Expr {
        let is_cheap = value.root().is_some() || matches!(value.kind, ExprKind::Literal(_));
        if is_cheap && !self.can_change(&value) {
            return value;
        }
        self.declare("t", LocalKind::Fixed, value)
    }

    pub fn shallow(&mut self, value: Expr) -> Expr {
        if value.depth() > DEEPEST_EXPRESSION { self.pin(value) } else { value }
    }

    /// Whether `place` is one that can be assigned to.
    pub fn is_assignable(&self, place: &Expr) -> bool {
        place.root().is_some_and(|local| self.locals[local.0].kind != LocalKind::Fixed)
    }

    pub fn can_change(&self, value: &Expr) -> bool {
        value.reads(&|local| self.locals[local.0].kind != LocalKind::Fixed)
    }

    /// Where the next statement goes.
    pub fn position(&self) -> usize {
        self.current.block.len()
    }

    /// The position, and the number of locals.
    pub fn mark(&self) -> (usize, usize) {
        (self.position(), self.locals.len())
    }

    /// What the statements since the mark may do that the code before it could notice.
    pub fn effects_since(&self, (position, locals): (usize, usize)) -> Effects {
        let (mut writes, mut jumps, mut inner_labels) = (false, false, Vec::new());
        walk(&self.current.block[position..], &mut |stmt| match stmt {
            StmtKind::Assign(place, _) => writes |= place.root().is_some_and(|it| it.0 < locals),
            StmtKind::Call(..) => writes = true,
            StmtKind::Loop(label, _) | StmtKind::Scope(label, _) => inner_labels.push(*label),
            StmtKind::Jump(jump) => jumps |= !inner_labels.contains(&jump.label()),
            StmtKind::Return(_) => jumps = true,
            StmtKind::Let(..) | StmtKind::If(..) => {}
        });
        Effects { writes, jumps }
    }

    /// Makes `value`, computed at `position`, safe from the statements emitted since, as in
    /// `x + { x = 1.0; x }`. Call it for the latest position first.
    pub fn protect(&mut self, value: &mut Expr, position: usize) {
        if position < self.position() && self.can_change(value) {
            let (local, span) = (self.local("t".into(), value.ty, LocalKind::Fixed), value.span);
            let early = mem::replace(value, self.read(local, span));
            let kind = StmtKind::Let(local, Some(early));
            self.current.block.insert(position, Stmt { kind, span });
        }
    }

    pub fn finish(self) -> (Block, Vec<Local>) {
        (self.current.block, self.locals)
    }
}
