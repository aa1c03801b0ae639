//! Turns a *row kernel*, which takes slices, into one that a group of threads can run.
//!
//! 1. `counted` finds the loops whose number of turns is known, and `requirements` takes out the
//!    checks that a launch can make. `autodiff` works on the result.
//! 2. `schedule` makes each loop parallel whose turns it can prove independent. `footprint` does that
//!    for slices and `totals` for variables, with the algebra of `polynomial`. The CPU runs this form.
//! 3. `spmd` rewrites it for the GPUs, where all threads of a group must reach each barrier.

mod counted;
pub mod footprint;
mod idioms;
pub mod polynomial;
mod requirements;
pub mod schedule;
mod spmd;
pub mod totals;

use std::mem;

pub use self::requirements::Requirements;
pub use self::schedule::Scheduled;
pub use self::spmd::{Loop, Program, spmd};
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::{Block, Function, IrBuilder, Jump, Label, LocalId, Stmt, StmtKind, edit, simplify};

/// A row kernel whose counted loops have been found.
pub struct RowKernel {
    /// Holds the tables. Its body declares the integers that are known before any item is read.
    pub prelude: Function,
    pub body: Block,
    /// What `body` breaks to if it panics, and the code that then runs.
    pub on_panic: (Label, Block),
    pub requirements: Requirements,
}

impl RowKernel {
    /// `lowered` has the shape that `front` gives a row kernel.
    pub fn new(lowered: &Function) -> Result<Self> {
        let (mut out, mut all) = (IrBuilder::new(lowered), lowered.body.clone());
        counted::find_loops(&mut out, &mut all)?;
        idioms::find_extrema(&mut out, &mut all)?;
        counted::hoist_invariants(&mut out, &mut all);
        let is_body = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Block(..));
        let start = all.iter().position(is_body).ok_or(Diagnostic::IllTyped(out.span))?;
        let handler = all.split_off(start + 1);
        let Some(Stmt { kind: StmtKind::Block(label, mut body), .. }) = all.pop() else {
            return Err(Diagnostic::IllTyped(out.span));
        };
        // What comes before the block binds the parameters' patterns.
        body.splice(..0, all);
        let requirements = requirements::take(&mut out, &mut body, label)?;
        Ok(Self { prelude: out.function, body, on_panic: (label, handler), requirements })
    }

    pub fn can_panic(&self) -> bool {
        edit::exits(&self.body).contains(&Jump::Break(self.on_panic.0))
    }

    pub fn schedule(&self) -> Result<Scheduled> {
        let (mut function, (label, handler)) = (self.prelude.clone(), self.on_panic.clone());
        let handler = if self.can_panic() { handler } else { Vec::new() };
        let fills = edit::stores(&handler).len();
        let kind = StmtKind::Block(label, self.body.clone());
        function
            .body
            .extend([Stmt { kind, span: function.name.span() }].into_iter().chain(handler));
        let params = Vec::from_iter((0..function.signature.params.len()).map(LocalId));
        edit::renumber(&mut function, &params);
        simplify(&mut function);
        let mut scheduled = schedule::schedule(&function, self.requirements.clone())?;
        // The user did not write the loops that a panic runs, which come last.
        let loops = mem::take(&mut scheduled.loops);
        scheduled.loops = loops[..loops.len().saturating_sub(fills)].to_vec();
        Ok(scheduled)
    }
}
