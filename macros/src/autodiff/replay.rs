//! The derivative of a loop whose turns are independent.
//!
//! Such a loop needs no tape: its reverse runs each turn again, and differentiates that alone. The
//! adjoint of a sum then reaches every turn, and that of a captured value is a sum over the turns.
//! So the reverse of a parallel loop is parallel too.

use std::collections::{BTreeMap, BTreeSet};
use std::slice::from_ref;

use super::activity::Activity;
use super::reverse::{Step, Tape, accumulate};
use super::slices::{Analysis, Slices, without_stores};
use crate::diagnostic::{Diagnostic, Result, refuse_at};
use crate::ir::edit::{self, Locals};
use crate::ir::{Block, Expr, For, IrBuilder, LocalId, LocalKind, Stmt, StmtKind, Type};
use crate::rows::totals;

/// All that it takes to run a loop's turns again, after the variables that it used have changed.
#[derive(Clone)]
pub struct Replay {
    turn: LocalId,
    pub count: Expr,
    pub bounds: Vec<usize>,
    pub has_run: Option<Expr>,
    /// Gives a turn totals of its own, which come to hold what that turn adds.
    setup: Block,
    pub body: Block,
    /// Each active local that the body uses, and the saved copy by which it does.
    captures: Vec<(LocalId, LocalId)>,
    totals: Vec<Total>,
    /// Whether it is inside another loop, whose turn declares the swept items.
    pub is_nested: bool,
}

/// An active float that a loop adds to.
#[derive(Clone)]
struct Total {
    adjoint: Expr,
    /// Where a replayed turn leaves its own term.
    term: Expr,
    /// The adjoint that the total has after the loop.
    upstream: Expr,
    /// `None` for a sum, whose slope by each term is 1.
    slope: Option<Slope>,
}

/// What the slope of a product, a maximum or a minimum by one term depends on.
#[derive(Clone)]
struct Slope {
    is_product: bool,
    /// The total before the loop, which is one of the terms.
    first: Expr,
    /// The extreme, or the product of the terms that are not zero.
    whole: Expr,
    /// How many terms equal the extreme, or are zero.
    count: Expr,
}

impl Slope {
    fn times(&self, out: &mut IrBuilder, upstream: &Expr, term: &Expr) -> Result<Expr> {
        let row = if self.is_product { "product_slope" } else { "extremum_slope" };
        let slope = out.op(row, [term.clone(), self.whole.clone(), self.count.clone()])?;
        out.op("chain", [upstream.clone(), slope])
    }

    fn count_in(&self, out: &mut IrBuilder, term: &Expr) -> Result<()> {
        let ty = out.type_of(term);
        let [zero, one] = ["0.0", "1.0"].map(|digits| out.float(&ty, digits));
        let counts =
            out.op("eq", [term.clone(), if self.is_product { zero } else { self.whole.clone() }])?;
        if self.is_product {
            let factor = out.op("pick", [one, term.clone(), counts.clone()])?;
            out.update(&self.whole, "mul", factor)?;
        }
        let counts = out.convert(counts, &ty)?;
        out.update(&self.count, "add", counts)
    }
}

impl Tape {
    pub(super) fn forward_loop(
        &mut self,
        out: &mut IrBuilder,
        slices: &mut Slices,
        stmt: &Stmt,
    ) -> Result<()> {
        let code = from_ref(stmt);
        let uses_active_items = edit::any(code, |stmt| match stmt {
            StmtKind::Let(local, Some(item)) => item.slice().is_some() && self.activity.has(*local),
            StmtKind::Assign(item, value) => {
                item.slice().is_some() && self.activity.is_active(&out.function, value)
            }
            _ => false,
        });
        let is_active = uses_active_items || !edit::carried(code).is_disjoint(&self.activity.0);
        let analysis =
            if let StmtKind::For(each) = &stmt.kind { slices.loops.get(&each.turn) } else { None };
        match (&stmt.kind, analysis.cloned()) {
            (StmtKind::For(each), Some(Ok(analysis))) if is_active || !analysis.is_nested => {
                self.independent_loop(out, slices, each, analysis)
            }
            _ if !is_active => {
                out.emit_all(without_stores(code));
                Ok(())
            }
            _ if !uses_active_items => self.by_tangents(out, &without_stores(code)[0]),
            (_, analysis) => {
                let reason = analysis.and_then(|it| it.err());
                let reason = reason.as_deref().unwrap_or(crate::rows::schedule::NOT_COUNTED);
                refuse_at(
                    stmt.span,
                    format!("this loop over a slice is serial, since {reason}; {BY_HAND}"),
                )
            }
        }
    }

    fn independent_loop(
        &mut self,
        out: &mut IrBuilder,
        slices: &mut Slices,
        each: &For,
        analysis: Analysis,
    ) -> Result<()> {
        let Analysis { bounds, is_nested } = analysis;
        // An outer loop's replay renames the totals, so they are found in the body as it is now.
        let mut carried = edit::carried(&each.body);
        carried.retain(|local| !slices.outputs.contains_key(local));
        let totals =
            totals::find(out, &each.body, carried).map_err(|_| Diagnostic::IllTyped(out.span))?;
        if totals.folds.iter().any(|fold| self.activity.has(fold.total)) {
            return refuse_at(
                out.span,
                format!("`fold_unordered` has no derivative; `detach` its result, or {BY_HAND}"),
            );
        }
        let (mut free, carried) = (edit::free(&each.body), edit::carried(&each.body));
        free.retain(|local| {
            *local != each.turn && (is_nested || !slices.items.values().any(|it| it == local))
        });
        let (mut names, mut captures, mut setup) = (BTreeMap::new(), Vec::new(), Vec::new());
        for local in free {
            let (value, is_active) = (out.read(local), self.activity.has(local));
            // Loops may be replayed together, and each must then have its own adjoint of this.
            let saved = if is_active { self.copy(out, value) } else { self.save(out, value) };
            let mut name = saved.as_local().unwrap_or(local);
            // A turn does not depend on a total's earlier value, so that needs no sum over the turns.
            let is_total = totals.parts.iter().any(|(place, _)| place.as_local() == Some(local));
            captures.extend((is_active && !is_total).then_some((local, name)));
            if carried.contains(&local) {
                name = out.local_like(local, LocalKind::Mutable);
                setup.push(out.stmt(StmtKind::Let(name, Some(saved))));
            }
            names.insert(local, name);
        }
        let (mut active, mut extremes) = (Vec::new(), Vec::new());
        for (place, op) in &totals.parts {
            let Some(adjoint) = self.adjoint(out, place) else { continue };
            let (mut term, ty) = (place.clone(), out.type_of(place));
            term.substitute(&names);
            let identity = match *op {
                "add" => "-0.0",
                "mul" => "1.0",
                "max" | "raise" | "raise_on_tie" => "-inf",
                _ => "inf",
            };
            let identity = out.float(&ty, identity);
            setup.push(out.stmt(StmtKind::Assign(term.clone(), identity)));
            let [upstream, whole, count] =
                ["upstream", "whole", "count"].map(|name| self.variable(out, name, &ty));
            let slope = (*op != "add").then(|| Slope {
                is_product: *op == "mul",
                first: self.copy(out, place.clone()),
                whole,
                count,
            });
            extremes.extend(slope.clone().filter(|it| !it.is_product).map(|it| (it.whole, place)));
            active.push(Total { adjoint, term, upstream, slope });
        }
        let (mut body, count) = (each.body.clone(), self.save(out, each.count.clone()));
        edit::substitute(&mut body, &names);
        let (turn, has_run, number) = (each.turn, self.has_run(out), slices.replays.len());
        slices.replays.push(Replay {
            turn,
            count,
            bounds,
            has_run,
            setup,
            body,
            captures,
            totals: active,
            is_nested,
        });
        self.push(out, Step::Replay(number));

        out.emit_for(each.count.clone(), |out, turn| {
            let mut earlier = slices.linked([number]);
            earlier.remove(&number);
            let before = slices.turn_of(out, &earlier, &slices.replays[number], &turn)?;
            out.emit_all(without_stores(&before));
            out.emit(StmtKind::Let(each.turn, Some(turn)));
            out.emit_all(without_stores(&each.body));
            Ok(())
        })?;
        extremes.into_iter().for_each(|(whole, place)| out.assign(&whole, place.clone()));
        Ok(())
    }

    /// Passes the adjoints of a loop's totals back to what it captured. A loop at the top leaves the
    /// slices' gradients until the end, so that each is written once.
    pub(super) fn reverse_loop(
        &mut self,
        out: &mut IrBuilder,
        slices: &mut Slices,
        number: usize,
    ) -> Result<()> {
        let replay = slices.replays[number].clone();
        let linked = slices.linked([number]);
        replay.totals.iter().for_each(|total| out.assign(&total.upstream, total.adjoint.clone()));
        let sloped = Vec::from_iter(
            replay.totals.iter().filter_map(|total| Some((total, total.slope.as_ref()?))),
        );
        for (_, slope) in &sloped {
            let is_finite = out.op("is_finite", [slope.first.clone()])?;
            if slope.is_product {
                let one = out.float(&out.type_of(&slope.whole), "1.0");
                out.assign(&slope.whole, one);
            }
            // An infinite start is the identity, and takes no share of an extreme.
            let count = out.block(|out| slope.count_in(out, &slope.first))?;
            out.emit_if((!slope.is_product).then_some(is_finite), count);
        }
        out.emit_for(replay.count.clone(), |out, turn| {
            let code = slices.turn_of(out, &linked, &replay, &turn)?;
            out.emit_all(without_stores(&code));
            sloped.iter().try_for_each(|(total, slope)| slope.count_in(out, &total.term))
        })?;
        for (total, slope) in &sloped {
            let adjoint = slope.times(out, &total.upstream, &slope.first)?;
            out.assign(&total.adjoint, adjoint);
        }

        let mut varied = Locals::from_iter(replay.captures.iter().map(|it| it.1));
        if replay.is_nested {
            varied.extend(
                edit::declared(&replay.body)
                    .intersection(&self.activity.0)
                    .filter(|it| slices.reads.contains_key(it)),
            );
        }
        out.emit_for(replay.count.clone(), |out, turn| {
            let tape = slices.differentiate_turn(out, &linked, &replay, &turn, varied)?;
            for &(local, saved) in &replay.captures {
                if let Some((to, from)) = self.adjoint_of(local).zip(tape.adjoint_of(saved)) {
                    accumulate(out, &to, from)?;
                }
            }
            Ok(())
        })
    }
}

pub const BY_HAND: &str = "give a backward kernel by hand, with `#[kernel(backward = kernel)]`";

impl Replay {
    /// Stands for a new loop over all of a slice.
    pub fn over(out: &mut IrBuilder, slice: usize) -> Self {
        let (setup, body, captures, totals) = Default::default();
        let turn = out.local("turn", &Type::Prim(crate::ir::Prim::U32), LocalKind::Immutable);
        let (count, bounds) = (out.len(slice), vec![slice]);
        Self { turn, count, bounds, has_run: None, setup, body, captures, totals, is_nested: false }
    }
}

impl Slices {
    /// These replays, and those that share an output's items with them.
    pub fn linked(&self, first: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        let outputs = |number: usize| {
            let Replay { body, is_nested, .. } = &self.replays[number];
            let items =
                edit::mentions(body).filter(|it| !is_nested && self.outputs.contains_key(it));
            Locals::from_iter(items)
        };
        let mut linked = BTreeSet::from_iter(first);
        while let Some(new) = (0..self.replays.len()).find(|new| {
            !linked.contains(new)
                && linked.iter().any(|&old| !outputs(old).is_disjoint(&outputs(*new)))
        }) {
            linked.insert(new);
        }
        linked
    }

    /// One turn of each of these replays, for a loop with the count of `lead`. An output's item is a
    /// variable that they pass on, so the backward kernel needs no memory for outputs.
    fn turn_of(
        &self,
        out: &mut IrBuilder,
        numbers: &BTreeSet<usize>,
        lead: &Replay,
        turn: &Expr,
    ) -> Result<Block> {
        for (&slice, &item) in self.items.iter().filter(|_| !lead.is_nested) {
            let ty = out.function.local_type(item).clone();
            let is_input = !self.outputs.contains_key(&item);
            let value = is_input.then(|| out.item(slice, turn.clone(), &ty, true));
            out.emit(StmtKind::Let(item, value));
        }
        out.block(|out| {
            for replay in numbers.iter().map(|&number| &self.replays[number]) {
                let is_lead = replay.turn == lead.turn;
                let is_as_long = !replay.bounds.is_empty()
                    && replay.bounds.iter().all(|it| lead.bounds.contains(it));
                let mut runs = replay.has_run.clone().filter(|_| !is_lead);
                if !is_lead && !is_as_long {
                    let is_within = out.op("lt", [turn.clone(), replay.count.clone()])?;
                    runs =
                        Some(runs.map_or(Ok(is_within.clone()), |it| {
                            out.op("bitand", [it, is_within])
                        })?);
                }
                out.emit_all(replay.setup.clone());
                out.emit(StmtKind::Let(replay.turn, Some(turn.clone())));
                out.emit_if(runs, replay.body.clone());
            }
            Ok(())
        })
    }

    /// Emits both halves of a turn, by the `varied` locals. The tape then has their adjoints.
    pub fn differentiate_turn(
        &mut self,
        out: &mut IrBuilder,
        numbers: &BTreeSet<usize>,
        lead: &Replay,
        turn: &Expr,
        varied: Locals,
    ) -> Result<Tape> {
        let code = self.turn_of(out, numbers, lead, turn)?;
        let totals =
            Vec::from_iter(numbers.iter().flat_map(|&number| self.replays[number].totals.clone()));
        let outputs = Vec::from_iter(self.outputs.clone().into_iter().filter(|_| !lead.is_nested));
        let results = totals
            .iter()
            .filter_map(|total| total.term.root())
            .chain(outputs.iter().map(|it| it.0));
        let activity = Activity::of(&out.function, &code, varied).leading_to(
            &out.function,
            &code,
            results.collect(),
        );

        let mut tape = Tape::new(out, activity, &code);
        tape.forward(out, self, &code)?;
        for total in totals {
            let Some(adjoint) = tape.adjoint(out, &total.term) else { continue };
            let seed = total.slope.map_or(Ok(total.upstream.clone()), |it| {
                it.times(out, &total.upstream, &total.term)
            })?;
            out.assign(&adjoint, seed);
        }
        for (adjoint, slice) in
            outputs.into_iter().filter_map(|(item, slice)| Some((tape.adjoint_of(item)?, slice)))
        {
            let upstream = out.item(slice, turn.clone(), &out.type_of(&adjoint), false);
            out.assign(&adjoint, upstream);
        }
        tape.reverse(out, self)?;
        Ok(tape)
    }
}
