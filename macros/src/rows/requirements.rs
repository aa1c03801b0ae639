//! Finds what a row kernel needs of its slices' lengths, which a launch checks before it starts.

use std::slice::from_ref;

use proc_macro2::Span;

use super::counted::{certain_items, is_invariant};
use super::polynomial::{Algebra, Atom, Definitions};
use crate::diagnostic::Result;
use crate::ir::edit::{self, Locals};
use crate::ir::{Block, Expr, ExprKind, For, Function, IrBuilder, Jump, Label, Prim, Signature};
use crate::ir::{RowOp, Stmt, StmtKind, Type, all_exprs, simplify};

#[derive(Clone)]
pub struct Requirements {
    /// Reads only lengths. It returns 0 if they will do, or else one more than an index into `faults`.
    pub check: Function,
    pub faults: Vec<Fault>,
}

#[derive(Clone, Copy)]
pub struct Fault {
    /// The slice that a loop would run beyond. `None` for an assertion or a range.
    pub short_slice: Option<usize>,
    pub span: Span,
}

impl Requirements {
    /// Also requires `slice` to be as long as the shortest of `bounds`, for the loop at `span`.
    pub fn add_length(&mut self, slice: usize, bounds: &[usize], span: Span) -> Result<()> {
        let mut out = IrBuilder::new(&self.check);
        self.faults.push(Fault { short_slice: Some(slice), span });
        let mut is_short = out.flag(true);
        for &bound in bounds {
            let lens = [slice, bound].map(|it| out.len(it));
            let is_shorter = out.op("lt", lens)?;
            is_short = out.op("bitand", [is_short, is_shorter])?;
        }
        let (number, mut body) = (out.word(self.faults.len()), self.check.body.clone());
        let check =
            StmtKind::If(is_short, vec![out.stmt(StmtKind::Return(Some(number)))], Vec::new());
        body.insert(body.len() - 1, out.stmt(check));
        self.check = Function { body, ..out.function };
        Ok(())
    }

    /// Drops the checks that depend on any other slice's length.
    pub fn keep_slices(&mut self, is_kept: impl Fn(usize) -> bool) {
        let mut dropped = Locals::new();
        self.check.body.retain(|stmt| {
            let is_lost = all_exprs(from_ref(stmt)).any(|expr| match expr.kind {
                ExprKind::Row(RowOp::Len(slice), _) => !is_kept(slice),
                ExprKind::Local(local) => dropped.contains(&local),
                _ => false,
            });
            dropped.extend(stmt.kind.declares().filter(|_| is_lost));
            !is_lost
        });
    }
}

/// Removes the checks of lengths from `body`, as far as every row is sure to reach them. `out` has
/// the hoisted locals, and `panic` is the label that a failed check breaks to.
pub fn take(out: &mut IrBuilder, body: &mut Block, panic: Label) -> Result<Requirements> {
    let mut definitions = Definitions::of(&out.function, &out.function.body);
    definitions.add(&out.function, body);
    let mut finder = Finder { definitions, known: Locals::new(), panic, failures: Vec::new() };
    let mut lengths = out.function.body.clone();
    lengths.retain(|stmt| match &stmt.kind {
        StmtKind::Let(local, Some(value)) => {
            is_invariant(value, &finder.known) && finder.known.insert(*local)
        }
        _ => false,
    });
    finder.block(out, body)?;

    let checks = out.block(|out| {
        for (number, (condition, _)) in (1..).zip(&finder.failures) {
            let number = out.word(number);
            out.emit_if(Some(condition.clone()), vec![out.stmt(StmtKind::Return(Some(number)))]);
        }
        let none = out.word(0);
        out.emit(StmtKind::Return(Some(none)));
        Ok(())
    })?;
    let (params, result) = (Vec::new(), Type::Prim(Prim::U32));
    let signature = Signature { params, result, ..out.function.signature.clone() };
    let mut check = out.function_of([lengths, checks].concat(), &[], signature);
    simplify(&mut check);
    Ok(Requirements { check, faults: finder.failures.into_iter().map(|it| it.1).collect() })
}

struct Finder {
    definitions: Definitions,
    /// The locals that depend on lengths and constants alone.
    known: Locals,
    panic: Label,
    /// Each fault, after the condition under which it occurs.
    failures: Vec<(Expr, Fault)>,
}

impl Finder {
    fn block(&mut self, out: &mut IrBuilder, block: &mut Block) -> Result<()> {
        let mut is_reached = true;
        for mut stmt in std::mem::take(block) {
            let may_leave = edit::may_leave(from_ref(&stmt), Some(self.panic));
            match &mut stmt.kind {
                _ if !is_reached => {}
                StmtKind::If(condition, yes, no) if self.is_check(condition, yes, no) => {
                    let fault = Fault { short_slice: None, span: stmt.span };
                    self.failures.push((condition.clone(), fault));
                    continue;
                }
                StmtKind::Block(_, inner) => self.block(out, inner)?,
                StmtKind::For(each) if !may_leave => self.sweep(out, each, stmt.span)?,
                _ => {}
            }
            is_reached &= !may_leave;
            block.push(stmt);
        }
        Ok(())
    }

    fn is_check(&self, condition: &Expr, yes: &[Stmt], no: &[Stmt]) -> bool {
        matches!(yes, [Stmt { kind: StmtKind::Jump(jump), .. }] if *jump == Jump::Break(self.panic))
            && no.is_empty()
            && is_invariant(condition, &self.known)
    }

    /// Requires `b` to be long enough for a `b[i]` over all of `0..a.len()`.
    fn sweep(&mut self, out: &mut IrBuilder, each: &For, span: Span) -> Result<()> {
        let algebra = Algebra::new(&out.function, &self.definitions, &each.body);
        let (bounds, mut slices) = (algebra.bounds(&each.count), Vec::new());
        for item in certain_items(&each.body, Some(self.panic)).into_iter().rev() {
            if let ExprKind::Row(RowOp::Item { slice, is_clamped: true }, operands) = &item.kind
                && algebra.of(&operands[1]).as_len() == Some(*slice)
                && algebra.of(&operands[2]) == Atom::Local(each.turn).into()
                && !(bounds.is_empty() || bounds.contains(slice) || slices.contains(slice))
                && is_invariant(&each.count, &self.known)
            {
                slices.push(*slice);
            }
        }
        for slice in slices {
            let len = out.len(slice);
            let is_short = out.op("lt", [len, each.count.clone()])?;
            self.failures.push((is_short, Fault { short_slice: Some(slice), span }));
        }
        Ok(())
    }
}
