//! The backward form of a row kernel.
//!
//! It first runs the kernel again without its stores, then goes back through the values between its
//! loops, and last writes each slice's gradient. An item that sweeps use gets all its terms in one turn
//! of one loop, so its gradient is rounded and stored once. Any other item's terms are added in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use proc_macro2::Span;

use super::activity::Activity;
use super::backward::reads_its_output;
use super::replay::{BY_HAND, Replay};
use super::reverse::Tape;
use super::slices::{Analysis, Slices, Write, gradient_of};
use super::stores::track_overwrites;
use super::{Backward, Outcome, Upstream, begin, tangent_field};
use crate::diagnostic::{Diagnostic, Result, refuse_at};
use crate::ir::access::{Access, Usage};
use crate::ir::edit::{self, Locals};
use crate::ir::{Block, Expr, ExprKind, For, IrBuilder, Label, Literal, LocalId, LocalKind};
use crate::ir::{RowOp, Stmt, StmtKind, all_exprs};
use crate::rows::polynomial::{Algebra, Definitions};
use crate::rows::schedule::{self, independence, take_items};
use crate::rows::{Requirements, RowKernel, Scheduled};

pub fn backward_rows(kernel: &RowKernel, backward: &Backward) -> Result<Outcome<Scheduled>> {
    let primal = &kernel.prelude;
    let mut out = begin(primal, "backward");
    out.emit_all(primal.body.clone());
    let (mut body, result) = out.single_exit(kernel.body.clone());
    let mut definitions = Definitions::of(primal, &primal.body);
    definitions.add(&out.function, &body);
    let mut slices = Slices::default();
    find_sweeps(&mut out, &definitions, &mut body, &mut slices);
    name_items(&mut out, &mut body, &mut slices);
    definitions.add(&out.function, &body);

    let inputs = slices.items.iter().map(|(slice, item)| (item, slice)).chain(&slices.reads);
    let varied =
        inputs.filter(|(_, slice)| backward.gradients.contains(slice)).map(|(local, _)| *local);
    let varied = varied.chain(backward.gradients.iter().copied().map(LocalId));
    let activity = Activity::of(&out.function, &body, varied);
    activity.check(&out.function, &body)?;
    let pointers = primal.params().filter(|(_, it)| it.writable && !it.is_slice).map(|(id, _)| id);
    let outputs = pointers.chain(result).chain(slices.outputs.keys().copied()).collect();
    let activity = activity.leading_to(&out.function, &body, outputs);

    let mut derivative = Derivative { kernel, backward, slices, activity, result };
    let checked = derivative.check_outputs(&body).and_then(|()| {
        track_overwrites(
            &mut out,
            &definitions,
            &body,
            &derivative.activity,
            &mut derivative.slices,
        )
    });
    match checked.and_then(|()| derivative.finish(out, &body)) {
        Err(Diagnostic::Unsupported(reason)) => Ok(Err(reason)),
        other => other.map(Ok),
    }
}

/// Analyses each loop, and has the sweeps at the top use [`Slices::items`].
fn find_sweeps(
    out: &mut IrBuilder,
    definitions: &Definitions,
    body: &mut Block,
    slices: &mut Slices,
) {
    // An output's item can be a variable only if nothing but sweeps uses that output.
    let mut trial = body.clone();
    analyse(out, definitions, &mut trial, false, &mut Slices::default(), &BTreeSet::new());
    let indexed = all_exprs(&trial).filter_map(Expr::slice);
    let excluded = indexed.filter(|&slice| out.function.can_change(LocalId(slice))).collect();
    analyse(out, definitions, body, false, slices, &excluded);
}

fn analyse(
    out: &mut IrBuilder,
    definitions: &Definitions,
    block: &mut Block,
    is_nested: bool,
    slices: &mut Slices,
    excluded: &BTreeSet<usize>,
) {
    for Stmt { kind, .. } in block {
        if let StmtKind::For(each) = kind {
            let bounds = Algebra::new(&out.function, definitions, &each.body).bounds(&each.count);
            let analysis =
                independence(out, definitions, each).map(|_| Analysis { bounds, is_nested });
            if analysis.is_ok() && !is_nested {
                take_items(out, definitions, each, |out, slice| {
                    let is_output = out.function.can_change(LocalId(slice));
                    let kind = if is_output { LocalKind::Mutable } else { LocalKind::Immutable };
                    if excluded.contains(&slice) {
                        return None;
                    }
                    let item = *slices
                        .items
                        .entry(slice)
                        .or_insert_with(|| out.local_like(LocalId(slice), kind));
                    slices.outputs.extend(is_output.then_some((item, slice)));
                    Some(item)
                });
            }
            slices.loops.insert(each.turn, analysis);
        }
        let is_nested = is_nested || matches!(kind, StmtKind::For(_) | StmtKind::Loop(..));
        for inner in kind.blocks_mut() {
            analyse(out, definitions, inner, is_nested, slices, excluded);
        }
    }
}

/// Gives each other item that is read, and each value that is stored, a local of its own.
fn name_items(out: &mut IrBuilder, body: &mut Block, slices: &mut Slices) {
    edit::expand(body, &mut |mut stmt| {
        let (mut block, stored, span) = (Vec::new(), stmt.kind.stores(), stmt.span);
        let mut name = |out: &mut IrBuilder, value: &mut Expr, slice| {
            let local = out.local_like(LocalId(slice), LocalKind::Immutable);
            let value = mem::replace(value, out.read(local));
            block.push(Stmt { kind: StmtKind::Let(local, Some(value)), span });
            local
        };
        for expr in stmt.kind.exprs_mut().into_iter().skip(usize::from(stored.is_some())) {
            expr.rewrite(&mut |item| {
                if let Some(slice) = item.slice() {
                    slices.reads.insert(name(out, item, slice), slice);
                }
            });
            slices.writes.extend(stored.map(|slice| (name(out, expr, slice), Write::default())));
        }
        block.push(stmt);
        block
    });
}

/// Gives the slices in `block` their new positions. Returns one that has none, and where it is used.
fn move_slices(block: &mut Block, positions: &BTreeMap<usize, usize>) -> Option<(usize, Span)> {
    let mut missing = None;
    edit::rewrite(block, &mut |expr| {
        if let ExprKind::Row(RowOp::Len(slice) | RowOp::Item { slice, .. }, _) = &mut expr.kind {
            match positions.get(slice) {
                Some(new) => *slice = *new,
                None => missing = Some((*slice, expr.span)),
            }
        }
    });
    missing
}

struct Derivative<'a> {
    kernel: &'a RowKernel,
    backward: &'a Backward,
    slices: Slices,
    activity: Activity,
    result: Option<LocalId>,
}

impl Derivative<'_> {
    /// Refuses reads of an output whose values the backward kernel could not work out.
    fn check_outputs(&self, body: &Block) -> Result<()> {
        let primal = &self.kernel.prelude;
        for (id, param) in primal.params().filter(|(_, param)| param.writable) {
            let usage = match param.is_slice {
                false => Usage::of_local(body, id),
                true => Usage::of(body, &|stmt| self.usage_in_sweep(stmt, id.0)),
            };
            if usage.reads_old {
                return Err(reads_its_output(primal, id.0).into());
            }
            let reads: Vec<_> = edit::gather(body, |stmt| match stmt {
                StmtKind::Let(_, Some(item)) if item.slice() == Some(id.0) => Some(item.span),
                _ => None,
            });
            if let Some(&span) = reads.first() {
                let fault = format!(
                    "this reads `{}`, which not every loop uses at its own turn",
                    primal.locals[id.0].name
                );
                return refuse_at(span, format!("{fault}; compute the value again, or {BY_HAND}"));
            }
        }
        Ok(())
    }

    fn usage_in_sweep(&self, stmt: &StmtKind, slice: usize) -> Usage {
        match (stmt, self.slices.items.get(&slice)) {
            (StmtKind::For(each), Some(item)) if self.is_at_top(each) => {
                Usage::of_local(&each.body, *item)
            }
            _ => Usage { reads_old: false, overwrites: false },
        }
    }

    /// The kernel's requirements, and that no sweep reads an output back beyond where one has filled it.
    fn requirements(&self, body: &Block) -> Result<Requirements> {
        let mut requirements = self.kernel.requirements.clone();
        for &output in self.slices.outputs.values() {
            let sweeps = |wanted: fn(Usage) -> bool| -> Vec<_> {
                edit::gather(body, |stmt| match stmt {
                    StmtKind::For(each) if wanted(self.usage_in_sweep(stmt, output)) => Some((
                        &self.slices.loops[&each.turn].as_ref().ok()?.bounds,
                        each.count.span,
                    )),
                    _ => None,
                })
            };
            let fills = sweeps(|it| it.access() == Access::Write).into_iter().flat_map(|it| it.0);
            let fills = BTreeSet::from_iter(fills);
            for (bounds, span) in sweeps(|it| it.reads_old) {
                for &&slice in fills.iter().filter(|slice| !bounds.contains(slice)) {
                    requirements.add_length(slice, bounds, span)?;
                }
            }
        }
        Ok(requirements)
    }

    fn is_at_top(&self, each: &For) -> bool {
        self.slices.loops[&each.turn].as_ref().is_ok_and(|analysis| !analysis.is_nested)
    }

    fn finish(mut self, mut out: IrBuilder, body: &Block) -> Result<Scheduled> {
        let (primal, (panic, _)) = (&self.kernel.prelude, &self.kernel.on_panic);
        let [gradients, upstreams] = self.backward.locals(&mut out);
        for (id, _) in primal.params().filter(|(_, it)| it.writable && !it.is_slice) {
            out.function.locals[id.0].kind = LocalKind::Mutable;
            out.emit(StmtKind::Let(id, None));
        }
        let main = out.block(|out| self.both_halves(out, body, [&gradients, &upstreams]))?;
        let can_panic = edit::exits(&main).iter().any(|jump| jump.label() == *panic);
        self.emit_with_handler(&mut out, main, can_panic.then_some(*panic), &gradients)?;

        let signature = self.backward.signature(&primal.signature);
        let mut function = out.finish(&self.backward.params([&gradients, &upstreams]), signature);
        let (positions, mut requirements) = (self.positions(), self.requirements(body)?);
        if let Some((slice, span)) = move_slices(&mut function.body, &positions) {
            let name = &primal.locals[slice].name;
            return refuse_at(
                span,
                format!(
                    "the derivative depends on the length of `{name}`, which `backward` does not take; loop over \
                 an input's length, or {BY_HAND}"
                ),
            );
        }
        requirements.keep_slices(|slice| positions.contains_key(&slice));
        move_slices(&mut requirements.check.body, &positions);
        for slice in requirements.faults.iter_mut().map(|it| &mut it.short_slice) {
            *slice = slice.and_then(|it| positions.get(&it).copied());
        }
        let mut scheduled = schedule::schedule(&function, requirements)?;
        for (param, input) in scheduled.params.iter_mut().zip(&self.backward.gradients) {
            param.is_summable = true;
            if self.slices.scattered.contains(input) {
                param.access = Access::Update;
            }
        }
        Ok(scheduled)
    }

    /// Where each slice's position leads in the backward form. An output of integers has no place there.
    fn positions(&self) -> BTreeMap<usize, usize> {
        let (Backward { gradients, inputs, upstreams }, params) =
            (self.backward, &self.kernel.prelude.signature.params);
        let outputs =
            upstreams.iter().map(|it| if let Upstream::Param(at) = it.0 { at } else { usize::MAX });
        let all = gradients
            .iter()
            .map(|at| params.len() + at)
            .chain(inputs.iter().copied())
            .chain(outputs);
        all.zip(0..).collect()
    }

    /// Emits `main`, and then what a panic in it runs, which makes every gradient NaN.
    fn emit_with_handler(
        &self,
        out: &mut IrBuilder,
        mut main: Block,
        panic: Option<Label>,
        gradients: &[LocalId],
    ) -> Result<()> {
        let Some(panic) = panic else {
            out.emit_all(main);
            return Ok(());
        };
        main.push(out.stmt(StmtKind::Return(None)));
        out.emit(StmtKind::Block(panic, main));
        for (&input, &gradient) in self.backward.gradients.iter().zip(gradients) {
            let param = &self.kernel.prelude.signature.params[input];
            let (nan, count) =
                (out.expr(ExprKind::Literal(Literal::Poison), &param.ty), out.len(input));
            if !param.is_slice {
                out.assign(&out.read(gradient), nan);
                continue;
            }
            out.emit_for(count, |out, turn| {
                let item = out.item(gradient_of(out, input), turn, &param.ty, false);
                out.assign(&item, nan);
                Ok(())
            })?;
        }
        Ok(())
    }

    fn both_halves(
        &mut self,
        out: &mut IrBuilder,
        body: &Block,
        [gradients, upstreams]: [&[LocalId]; 2],
    ) -> Result<()> {
        let in_loops: Locals = edit::gather(body, |stmt| match stmt {
            StmtKind::For(_) | StmtKind::Loop(..) => {
                stmt.blocks().flat_map(|it| edit::declared(it)).collect()
            }
            _ => Vec::new(),
        });
        let reads = self.slices.reads.iter().filter(|(local, _)| self.activity.has(**local));
        let is_swept =
            |slice| self.slices.items.get(slice).is_some_and(|item| self.activity.has(*item));
        let scattered = reads.filter(|(local, slice)| in_loops.contains(local) || !is_swept(slice));
        self.slices.scattered = scattered.map(|(_, slice)| *slice).collect();

        let mut tape = Tape::new(out, self.activity.clone(), body);
        tape.forward(out, &mut self.slices, body)?;
        for ((output, _), &upstream) in self.backward.upstreams.iter().zip(upstreams) {
            let of_result = self.result.and_then(|result| tape.adjoint_of(result));
            let adjoint = match *output {
                Upstream::Param(at) => tape.adjoint_of(LocalId(at)),
                Upstream::Result => of_result,
                Upstream::Field(at) => of_result.map(|it| {
                    out.field(it, tangent_field(&self.kernel.prelude.signature.result, at))
                }),
            };
            adjoint.into_iter().for_each(|adjoint| out.assign(&adjoint, out.read(upstream)));
        }
        tape.reverse(out, &mut self.slices)?;
        for (&input, &gradient) in self.backward.gradients.iter().zip(gradients) {
            let param = &self.kernel.prelude.signature.params[input];
            if param.is_slice {
                self.slice_gradient(out, input)?;
            } else {
                let adjoint =
                    tape.adjoint_of(LocalId(input)).unwrap_or_else(|| out.zero(&param.ty));
                out.assign(&out.read(gradient), adjoint);
            }
        }
        Ok(())
    }

    fn slice_gradient(&mut self, out: &mut IrBuilder, input: usize) -> Result<()> {
        let (slices, ty) =
            (&mut self.slices, self.kernel.prelude.signature.params[input].ty.clone());
        let at_top =
            Vec::from_iter(slices.replays.iter().cloned().enumerate().filter(|it| !it.1.is_nested));
        let is_scattered = slices.scattered.contains(&input);
        let item = slices.items.get(&input).copied().filter(|item| self.activity.has(*item));
        if item.is_some() || !is_scattered {
            let users =
                at_top.iter().filter(|(_, it)| edit::mentions(&it.body).any(|it| Some(it) == item));
            let (users, lead) = (slices.linked(users.map(|it| it.0)), Replay::over(out, input));
            out.emit_for(lead.count.clone(), |out, turn| {
                let tape = slices.differentiate_turn(
                    out,
                    &users,
                    &lead,
                    &turn,
                    item.into_iter().collect(),
                )?;
                let terms =
                    item.and_then(|item| tape.adjoint_of(item)).unwrap_or_else(|| out.zero(&ty));
                let sum = out.declare("sum", LocalKind::Mutable, terms);
                for (_, ordinal, adjoint) in slices.gathered.iter().filter(|it| it.0 == input) {
                    let one = out.word(1);
                    let position = out.op("sub", [ordinal.clone(), one])?;
                    let is_here = out.op("eq", [turn.clone(), position])?;
                    let add = out.block(|out| out.update(&sum, "add", adjoint.clone()))?;
                    out.emit_if(Some(is_here), add);
                }
                let gradient = out.item(gradient_of(out, input), turn, &ty, false);
                if is_scattered {
                    out.update(&gradient, "add", sum)
                } else {
                    out.assign(&gradient, sum);
                    Ok(())
                }
            })?;
        }
        // With a loop for each read, the neighbours in a stencil do not make that loop serial.
        for (number, replay) in at_top {
            for read in edit::declared(&replay.body) {
                if slices.reads.get(&read) == Some(&input) && self.activity.has(read) {
                    let linked = slices.linked([number]);
                    let scatter = out.block(|out| {
                        out.emit_for(replay.count.clone(), |out, turn| {
                            slices
                                .differentiate_turn(out, &linked, &replay, &turn, [read].into())
                                .map(drop)
                        })
                    })?;
                    out.emit_if(replay.has_run.clone(), scatter);
                }
            }
        }
        Ok(())
    }
}
