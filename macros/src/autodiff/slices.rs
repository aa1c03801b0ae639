//! How a row kernel's derivative treats the items of its slices.
//!
//! Until the backward form is finished, an output's position stands for its upstream gradient, and an
//! input's gradient has a position beyond all parameters.

use std::collections::{BTreeMap, BTreeSet};

use super::replay::Replay;
use super::reverse::Tape;
use crate::diagnostic::Result;
use crate::ir::{Block, Expr, ExprKind, IrBuilder, LocalId, Prim, RowOp, Stmt, Type, edit};

/// It is empty for a kernel over one element.
#[derive(Default)]
pub struct Slices {
    /// The one local that stands for a slice's item in every sweep at the top of the kernel.
    pub items: BTreeMap<usize, LocalId>,
    /// Those of `items` that are an output's, and its position.
    pub outputs: BTreeMap<LocalId, usize>,
    /// Each local that is declared as any other item of an input, and that input.
    pub reads: BTreeMap<LocalId, usize>,
    /// The same for each local that is stored in any other item of an output.
    pub writes: BTreeMap<LocalId, Write>,
    /// The inputs whose gradients start as zeros and are added to, item by item.
    pub scattered: BTreeSet<usize>,
    /// For the other inputs, each item that is read outside any loop: its ordinal and its adjoint.
    pub gathered: Vec<(usize, Expr, Expr)>,
    /// By each loop's turn, what is known of it if its turns are independent, or else why they are not.
    pub loops: BTreeMap<LocalId, std::result::Result<Analysis, String>>,
    pub replays: Vec<Replay>,
}

#[derive(Clone)]
pub struct Analysis {
    pub bounds: Vec<usize>,
    pub is_nested: bool,
}

#[derive(Default)]
pub struct Write {
    /// For a write outside any loop, the variable that keeps its item's ordinal.
    pub ordinal: Option<Expr>,
    /// Those of the later writes of that kind, which may overwrite this one.
    pub later: Vec<Expr>,
}

pub fn gradient_of(out: &IrBuilder, input: usize) -> usize {
    out.function.signature.params.len() + input
}

/// The backward kernel computes the forward values again, but has no outputs to store them in.
pub fn without_stores(code: &[Stmt]) -> Block {
    let mut code = code.to_vec();
    edit::expand(&mut code, &mut |stmt| {
        Vec::from_iter(stmt.kind.stores().is_none().then_some(stmt))
    });
    code
}

fn ordinal(out: &mut IrBuilder, item: &Expr) -> Result<Expr> {
    out.op("ordinal", [0, 1, 2].map(|at| item.operands()[at].clone()))
}

/// The item at the same position in another slice, for the reverse half.
fn saved_item(out: &mut IrBuilder, tape: &mut Tape, item: &Expr, slice: usize) -> Expr {
    let operands = item.operands().iter().map(|it| tape.save(out, it.clone())).collect();
    Expr { kind: ExprKind::Row(RowOp::Item { slice, is_clamped: false }, operands), ..item.clone() }
}

impl Slices {
    /// Records the reverse of `let local = item`.
    pub fn read(
        &mut self,
        out: &mut IrBuilder,
        tape: &mut Tape,
        local: LocalId,
        item: &Expr,
    ) -> Result<()> {
        let Some((&slice, adjoint)) = self.reads.get(&local).zip(tape.adjoint_of(local)) else {
            return Ok(());
        };
        if !self.scattered.contains(&slice) {
            let ordinal = ordinal(out, item)?;
            self.gathered.push((slice, tape.copy(out, ordinal), adjoint));
            return Ok(());
        }
        let gradient = saved_item(out, tape, item, gradient_of(out, slice));
        tape.record(out, |out| out.update(&gradient, "add", adjoint))
    }

    /// Records the reverse of `item = value`, where the value is one of the locals in `writes`.
    pub fn write(
        &mut self,
        out: &mut IrBuilder,
        tape: &mut Tape,
        item: &Expr,
        value: &Expr,
    ) -> Result<()> {
        let Some((slice, write)) =
            item.slice().zip(value.as_local().and_then(|it| self.writes.get(&it)))
        else {
            return Ok(());
        };
        if let Some(variable) = &write.ordinal {
            let ordinal = ordinal(out, item)?;
            out.assign(variable, ordinal);
        }
        let Some(adjoint) = tape.adjoint(out, value) else { return Ok(()) };
        let upstream = saved_item(out, tape, item, slice);
        tape.record(out, |out| {
            let mut is_last = out.flag(true);
            for later in &write.later {
                let own = ordinal(out, &upstream)?;
                let differs = out.op("ne", [own, later.clone()])?;
                is_last = out.op("bitand", [is_last, differs])?;
            }
            let add = out.block(|out| out.update(&adjoint, "add", upstream))?;
            out.emit_if((!write.later.is_empty()).then_some(is_last), add);
            Ok(())
        })
    }
}

pub const ORDINAL: Type = Type::Prim(Prim::U32);
