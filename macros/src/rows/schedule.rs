//! Decides which loops of a row kernel are parallel, and sums up how it uses each parameter.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use proc_macro2::Span;

use super::polynomial::{Algebra, Definitions};
use super::totals::{self, Totals};
use super::{Requirements, footprint};
use crate::diagnostic::Result;
use crate::ir::access::{self, Access, Usage};
use crate::ir::{Block, ExprKind, For, Function, IrBuilder, LocalId, LocalKind, Parallel, RowOp};
use crate::ir::{Stmt, StmtKind, all_exprs, edit};

/// A loop of at most this many turns is not worth a barrier.
const FEW_TURNS: i128 = 32;

pub struct Scheduled {
    /// It has one `return`, at its end, and a `For` only where that is parallel.
    pub function: Function,
    pub requirements: Requirements,
    pub params: Vec<ParamUse>,
    /// Each loop over slices that is in no parallel one, and why it is serial if it is.
    pub loops: Vec<(Span, Option<String>)>,
}

pub struct ParamUse {
    /// For a slice, `Write` holds only if none of `filled_by` is shorter.
    pub access: Access,
    pub filled_by: BTreeSet<usize>,
    /// Whether a slice is read after it may have been written.
    pub is_read_back: bool,
    /// Whether a slice is used other than at the turns of sweeps.
    pub is_indexed: bool,
    /// Whether rows may share a slice that they write, to sum what each would have left in it.
    pub is_summable: bool,
}

/// The totals of a loop whose turns can run in any order, or why they cannot.
pub fn independence(
    out: &mut IrBuilder,
    definitions: &Definitions,
    each: &For,
) -> std::result::Result<Totals, String> {
    let name = |out: &IrBuilder, local: LocalId| out.function.locals[local.0].name.clone();
    if edit::may_leave(&each.body, None) {
        return Err("it may stop early, by a `break`, a `return` or a check that panics".into());
    }
    let algebra = Algebra::new(&out.function, definitions, &each.body);
    if let Some(slice) = footprint::contended_slice(&algebra, each) {
        let name = name(out, LocalId(slice));
        return Err(format!("one turn may write an item of `{name}` that another uses"));
    }
    totals::find(out, &each.body, edit::carried(&each.body)).map_err(|local| {
        let name = name(out, local);
        format!("`{name}` carries more than a sum, a product or an extreme from turn to turn")
    })
}

pub const NOT_COUNTED: &str = "its number of turns is not known when it starts";

/// Replaces each item at a sweep's own turn by a local, which `local_for` gives for its slice.
pub fn take_items(
    out: &mut IrBuilder,
    definitions: &Definitions,
    each: &mut For,
    mut local_for: impl FnMut(&mut IrBuilder, usize) -> Option<LocalId>,
) -> Vec<(usize, LocalId)> {
    let function = out.function.clone();
    let algebra = Algebra::new(&function, definitions, &each.body);
    let (bounds, written) = (algebra.bounds(&each.count), edit::stores(&each.body));
    let is_at_turn = |item: &_| footprint::is_at_turn(&algebra, item, each.turn, &bounds);
    let items = all_exprs(&each.body).filter_map(|item| Some((item.slice()?, is_at_turn(item))));
    let items = BTreeSet::from_iter(items);
    // A copy of a written item would hide it from the other expressions that may reach it.
    let taken = items.iter().filter(|&&(slice, is_own)| {
        is_own && !(written.contains(&slice) && items.contains(&(slice, false)))
    });
    let locals = BTreeMap::from_iter(taken.filter_map(|it| Some((it.0, local_for(out, it.0)?))));
    edit::rewrite(&mut each.body, &mut |item| {
        if let Some(local) =
            item.slice().and_then(|it| locals.get(&it)).filter(|_| is_at_turn(item))
        {
            item.kind = ExprKind::Local(*local);
        }
    });
    locals.into_iter().collect()
}

pub fn schedule(source: &Function, requirements: Requirements) -> Result<Scheduled> {
    let (mut out, mut body) = (IrBuilder::new(source), source.body.clone());
    // A loop's functions cannot name the kernel's pointers, so the kernel works on copies.
    let pointers = source.params().filter(|(_, it)| it.writable && !it.is_slice);
    let copies =
        BTreeMap::from_iter(pointers.map(|(id, _)| (id, out.local_like(id, LocalKind::Mutable))));
    edit::substitute(&mut body, &copies);
    let (mut body, result) = out.single_exit(body);

    let definitions = Definitions::of(source, &body);
    let mut scheduler = Scheduler { out, definitions, loops: Vec::new() };
    scheduler.block(&mut body)?;
    let Scheduler { mut out, loops, .. } = scheduler;
    out.lower_loops(&mut body)?;
    let params = source.params().map(|(id, param)| match param.is_slice {
        true => slice_use(&mut out, &mut body, id.0, param.writable),
        false => {
            let access = if param.writable {
                Usage::of_local(&source.body, id).access()
            } else {
                Access::Read
            };
            ParamUse {
                access,
                filled_by: BTreeSet::new(),
                is_read_back: false,
                is_indexed: false,
                is_summable: false,
            }
        }
    });
    let params = params.collect();

    copies.iter().for_each(|(id, copy)| out.emit(StmtKind::Let(*copy, Some(out.read(*id)))));
    out.emit_all(body);
    copies.iter().for_each(|(id, copy)| out.assign(&out.read(*id), out.read(*copy)));
    out.emit(StmtKind::Return(result.map(|result| out.read(result))));
    Ok(Scheduled { function: out.function, requirements, params, loops })
}

struct Scheduler {
    out: IrBuilder,
    definitions: Definitions,
    loops: Vec<(Span, Option<String>)>,
}

impl Scheduler {
    fn block(&mut self, block: &mut Block) -> Result<()> {
        for stmt in block {
            let is_on_slices = all_exprs(std::slice::from_ref(stmt))
                .any(|it| matches!(it.kind, ExprKind::Row(RowOp::Item { .. } | RowOp::Len(_), _)));
            self.out.span = stmt.span;
            let verdict = match &mut stmt.kind {
                _ if !is_on_slices => continue,
                StmtKind::For(each) => Some(self.make_parallel(each)?),
                StmtKind::Loop(..) => Some(Some(NOT_COUNTED.into())),
                _ => None,
            };
            let is_parallel = verdict == Some(None);
            self.loops.extend(verdict.map(|reason| (stmt.span, reason)));
            if !is_parallel {
                stmt.kind.blocks_mut().into_iter().try_for_each(|inner| self.block(inner))?;
            }
        }
        Ok(())
    }

    /// Returns the reason if the loop must stay serial.
    fn make_parallel(&mut self, each: &mut For) -> Result<Option<String>> {
        let Self { out, definitions, .. } = self;
        let algebra = Algebra::new(&out.function, definitions, &each.body);
        let (bounds, count) = (algebra.bounds(&each.count), algebra.of(&each.count));
        if count.as_constant().is_some_and(|count| count <= FEW_TURNS) {
            return Ok(Some("it has too few turns to share out".into()));
        }
        let totals = match independence(out, definitions, each) {
            Ok(totals) => totals,
            Err(reason) => return Ok(Some(reason)),
        };
        let items = take_items(out, definitions, each, |out, slice| {
            Some(out.local_like(LocalId(slice), LocalKind::Mutable))
        });
        // The last item, which a read beyond the end would give, belongs to another turn.
        let written = edit::stores(&each.body);
        edit::rewrite(&mut each.body, &mut |item| {
            if let ExprKind::Row(RowOp::Item { slice, is_clamped }, _) = &mut item.kind {
                *is_clamped &= !written.contains(slice);
            }
        });
        each.parallel = Some(parallel(out, &totals, bounds, items)?);
        Ok(None)
    }
}

fn parallel(
    out: &mut IrBuilder,
    Totals { parts, folds }: &Totals,
    bounds: Vec<usize>,
    items: Vec<(usize, LocalId)>,
) -> Result<Parallel> {
    let locals = parts.iter().filter_map(|(place, _)| place.root());
    let locals = BTreeSet::from_iter(locals.chain(folds.iter().map(|fold| fold.total)));
    let others = BTreeMap::from_iter(
        locals.into_iter().map(|it| (it, out.local_like(it, LocalKind::Immutable))),
    );
    // The other totals can be counted any number of times, so each share starts from their value.
    let start = out.block(|out| {
        for (place, op) in parts {
            let zero = out.zero(&out.type_of(place));
            let identity = match *op {
                "add" => out.op("empty_sum", [zero])?,
                "mul" => out.op("empty_product", [zero])?,
                "bitxor" => zero,
                _ => continue,
            };
            out.assign(place, identity);
        }
        Ok(())
    })?;
    let merge = out.block(|out| {
        for (place, op) in parts {
            let mut other = place.clone();
            other.substitute(&others);
            out.update(place, op, other)?;
        }
        for fold in folds {
            let mut step = fold.step.clone();
            out.lower_loops(&mut step)?;
            out.emit(StmtKind::Let(fold.item, Some(out.read(others[&fold.total]))));
            out.emit_all(step);
        }
        Ok(())
    })?;
    Ok(Parallel { bounds, items, totals: others.into_iter().collect(), start, merge })
}

/// The local that holds a slice's item in a sweep, and that sweep.
pub fn swept(stmt: &StmtKind, slice: usize) -> Option<(LocalId, &For)> {
    let StmtKind::For(each) = stmt else { return None };
    let (_, local) = each.parallel.as_ref()?.items.iter().find(|(it, _)| *it == slice)?;
    Some((*local, each))
}

/// Also has a slice that is read back round each value as it is stored, as memory would. A back end does
/// that itself for what a sweep leaves, so a turn need only round what it reads again.
fn slice_use(out: &mut IrBuilder, body: &mut Block, slice: usize, is_written: bool) -> ParamUse {
    let usage = Usage::of(body, &|stmt| match swept(stmt, slice) {
        Some((item, each)) => Usage::of_local(&each.body, item),
        None => Usage { reads_old: stmt.loads(slice), overwrites: false },
    });
    let sweeps: Vec<_> = edit::gather(body, |stmt| swept(stmt, slice));
    let fills =
        sweeps.iter().filter(|(item, each)| access::of_local(&each.body, *item) == Access::Write);
    let filled_by =
        fills.flat_map(|(_, each)| each.parallel.iter().flat_map(|it| it.bounds.clone()));
    let (filled_by, is_swept_once) = (filled_by.collect(), sweeps.len() == 1);
    let items = edit::Locals::from_iter(sweeps.iter().map(|(item, _)| *item));

    let writes = |stmt: &StmtKind| {
        stmt.stores() == Some(slice) || stmt.assigns().iter().any(|it| items.contains(it))
    };
    let reads = |stmt: &StmtKind| {
        let read = stmt.exprs().into_iter().skip(usize::from(writes(stmt)));
        stmt.loads(slice) || read.into_iter().any(|it| it.reads(&|it| items.contains(&it)))
    };
    let is_read_back = reads_after_writing(body, &reads, &writes, &mut false);
    let reread = sweeps
        .iter()
        .filter(|(_, each)| reads_after_writing(&each.body, &reads, &writes, &mut false));
    let reread = edit::Locals::from_iter(reread.map(|(item, _)| *item));
    edit::walk_mut(body, &mut |stmt| {
        if is_read_back
            && (stmt.stores() == Some(slice) || stmt.assigns().iter().any(|it| reread.contains(it)))
            && let StmtKind::Assign(_, value) = stmt
        {
            let (zero, ty) = (out.word(0), out.type_of(value));
            *value = out
                .expr(ExprKind::Row(RowOp::Rounded(slice), vec![mem::replace(value, zero)]), &ty);
        }
    });
    let access = if is_written { usage.access() } else { Access::Read };
    let is_indexed = all_exprs(body).any(|expr| expr.slice() == Some(slice));
    let is_summable = access == Access::Write && is_swept_once && !is_indexed && !is_read_back;
    ParamUse { access, filled_by, is_read_back, is_indexed, is_summable }
}

fn reads_after_writing(
    block: &[Stmt],
    reads: &dyn Fn(&StmtKind) -> bool,
    writes: &dyn Fn(&StmtKind) -> bool,
    has_written: &mut bool,
) -> bool {
    block.iter().any(|Stmt { kind, .. }| {
        let is_read_back = *has_written && reads(kind);
        // In a serial loop, any write comes before the next turn's reads.
        *has_written |=
            writes(kind) || matches!(kind, StmtKind::Loop(_, body) if edit::any(body, writes));
        is_read_back || kind.blocks().any(|it| reads_after_writing(it, reads, writes, has_written))
    })
}
