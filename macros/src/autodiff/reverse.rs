//! Reverse-mode differentiation of code in which no statement runs twice.
//!
//! The forward half is a copy that also saves each slope in a variable of its own, and notes in a
//! flag each stretch of code that it reaches. The reverse half goes through those stretches from last
//! to first, and so needs no other control flow. Only the branch taken is differentiated.

use std::collections::BTreeMap;
use std::mem;
use std::slice::from_ref;

use super::activity::Activity;
use super::slices::Slices;
use super::tangent::ForwardPass;
use super::{call_form, chain_rule, shadow, slope, tangent_field, tangent_type, wanted_bit};
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::edit::{self, Locals};
use crate::ir::ops::{self, Derivative};
use crate::ir::{Block, Call, Expr, ExprKind, Form, IrBuilder, Jump, Literal, LocalId, LocalKind};
use crate::ir::{Prim, Stmt, StmtKind, Type};

/// The longest array whose adjoint is added up without a loop.
const UNROLLED: usize = 16;

pub struct Tape {
    pub activity: Activity,
    adjoints: BTreeMap<LocalId, Expr>,
    /// The locals that the code declares, which may be out of scope for the reverse half.
    declared: Locals,
    /// The first of the locals that the forward half adds, which may be out of scope too.
    first_new: LocalId,
    /// Declares the adjoints and the saved values, before both halves.
    declarations: Block,
    steps: Vec<(Option<Expr>, Step)>,
    reach: Reach,
    /// What every gradient gets from a failed assertion, if there can be one.
    pub poison: Option<Expr>,
    /// For a local, the condition under which its adjoint is worth a pass of tangents.
    pub wanted: BTreeMap<LocalId, Expr>,
}

pub enum Step {
    Code(Block),
    /// An index into the replays, whose code waits until all later loops are known.
    Replay(usize),
}

/// When the current statement runs.
#[derive(Clone)]
enum Reach {
    Always,
    /// Under a condition that no flag holds yet.
    Sometimes,
    If(Expr),
}

/// Emits `to += from`, for each float.
pub fn accumulate(out: &mut IrBuilder, to: &Expr, from: Expr) -> Result<()> {
    let from = out.as_temp(from);
    out.each_part(&[to.clone(), from], UNROLLED, &mut |out, parts| {
        out.update(&parts[0], "add", parts[1].clone())
    })
}

/// An adjoint to which nothing has been added. Compilers drop an addition to -0, but not one to 0.
fn nothing(out: &mut IrBuilder, ty: &Type) -> Expr {
    if ty.is_float() { out.float(ty, "-0.0") } else { out.zero(ty) }
}

/// Copies an adjoint, and leaves nothing in its place.
fn take(out: &mut IrBuilder, adjoint: &Expr) -> Expr {
    let (taken, nothing) = (
        out.declare("t", LocalKind::Immutable, adjoint.clone()),
        nothing(out, &out.type_of(adjoint)),
    );
    out.assign(adjoint, nothing);
    taken
}

impl Tape {
    pub fn new(out: &mut IrBuilder, activity: Activity, code: &[Stmt]) -> Self {
        let (adjoints, declarations, steps, wanted) = Default::default();
        let (declared, reach) = (edit::declared(code), Reach::Always);
        let (first_new, poison) = (LocalId(out.function.locals.len()), None);
        let mut tape = Self {
            activity,
            adjoints,
            declared,
            first_new,
            declarations,
            steps,
            reach,
            poison,
            wanted,
        };
        tape.activity.0.clone().into_iter().for_each(|local| tape.activate(out, local));
        tape
    }

    fn activate(&mut self, out: &mut IrBuilder, local: LocalId) {
        let Some(adjoint) = shadow(out, local, "adjoint", LocalKind::Mutable) else { return };
        let nothing = nothing(out, &out.function.local_type(adjoint).clone());
        self.declarations.push(out.stmt(StmtKind::Let(adjoint, Some(nothing))));
        self.adjoints.insert(local, out.read(adjoint));
        self.activity.0.insert(local);
    }

    /// Emits the forward half.
    pub fn forward(
        &mut self,
        out: &mut IrBuilder,
        slices: &mut Slices,
        code: &[Stmt],
    ) -> Result<()> {
        let code = out.block(|out| self.block(out, slices, code))?;
        out.emit_all(mem::take(&mut self.declarations).into_iter().chain(code));
        Ok(())
    }

    /// Emits the reverse half. The outputs' adjoints must have been set.
    pub fn reverse(&mut self, out: &mut IrBuilder, slices: &mut Slices) -> Result<()> {
        let steps = Vec::from_iter(mem::take(&mut self.steps).into_iter().rev());
        let flag = |step: &(Option<Expr>, Step)| step.0.as_ref().map(Expr::as_local);
        for stretch in steps.chunk_by(|a, b| flag(a) == flag(b)) {
            let code = out.block(|out| {
                stretch.iter().try_for_each(|(_, step)| match step {
                    Step::Code(code) => {
                        out.emit_all(code.clone());
                        Ok(())
                    }
                    Step::Replay(number) => self.reverse_loop(out, slices, *number),
                })
            })?;
            out.emit_if(stretch[0].0.clone(), code);
        }
        Ok(())
    }

    pub fn adjoint_of(&self, local: LocalId) -> Option<Expr> {
        self.adjoints.get(&local).cloned()
    }

    /// The place that holds the adjoint of a place, if it is active.
    pub fn adjoint(&mut self, out: &mut IrBuilder, place: &Expr) -> Option<Expr> {
        tangent_type(&out.type_of(place))?;
        match &place.kind {
            ExprKind::Local(local) | ExprKind::Borrow(local) => self.adjoint_of(*local),
            ExprKind::Field(whole, index) => {
                let adjoint = self.adjoint(out, whole)?;
                Some(out.field(adjoint, tangent_field(&out.type_of(whole), *index)))
            }
            ExprKind::Element(parts) => {
                let (array, position) =
                    (self.adjoint(out, &parts[0])?, self.save(out, parts[1].clone()));
                Some(out.element(array, position))
            }
            _ => None,
        }
    }

    /// A new variable that both halves can use. It starts as zero.
    pub fn variable(&mut self, out: &mut IrBuilder, name: &str, ty: &Type) -> Expr {
        let local = out.local(name, ty, LocalKind::Mutable);
        self.declarations.push(out.stmt(StmtKind::Let(local, None)));
        out.read(local)
    }

    /// An expression for the reverse half that has the value that `value` has now.
    pub fn save(&mut self, out: &mut IrBuilder, value: Expr) -> Expr {
        let may_change = |local| {
            local >= self.first_new
                || out.function.can_change(local)
                || self.declared.contains(&local)
        };
        if !value.reads(&may_change) && !value.calls() && !value.reads_items(&|_| true) {
            return value;
        }
        self.copy(out, value)
    }

    /// As [`Self::save`], but always in a new variable.
    pub fn copy(&mut self, out: &mut IrBuilder, value: Expr) -> Expr {
        let name =
            value.as_local().map_or("saved".into(), |it| out.function.locals[it.0].name.clone());
        let saved = self.variable(out, &name, &out.type_of(&value));
        out.assign(&saved, value);
        saved
    }

    /// Whether the current statement has run, for the reverse half. `None` if it always does.
    pub fn has_run(&mut self, out: &mut IrBuilder) -> Option<Expr> {
        if matches!(self.reach, Reach::Sometimes) {
            let (flag, yes) = (self.variable(out, "ran", &Type::Prim(Prim::Bool)), out.flag(true));
            out.assign(&flag, yes);
            self.reach = Reach::If(flag);
        }
        if let Reach::If(flag) = &self.reach { Some(flag.clone()) } else { None }
    }

    pub fn push(&mut self, out: &mut IrBuilder, step: Step) {
        let has_run = self.has_run(out);
        self.steps.push((has_run, step));
    }

    /// Adds what `write` emits to the reverse half.
    pub fn record(
        &mut self,
        out: &mut IrBuilder,
        write: impl FnOnce(&mut IrBuilder) -> Result<()>,
    ) -> Result<()> {
        let code = out.block(write)?;
        self.push(out, Step::Code(code));
        Ok(())
    }

    fn block(&mut self, out: &mut IrBuilder, slices: &mut Slices, block: &[Stmt]) -> Result<()> {
        for stmt in block {
            out.span = stmt.span;
            self.statement(out, slices, stmt)?;
            if edit::may_leave(from_ref(stmt), None) {
                self.reach = Reach::Sometimes;
            }
        }
        Ok(())
    }

    fn statement(&mut self, out: &mut IrBuilder, slices: &mut Slices, stmt: &Stmt) -> Result<()> {
        let copy = match &stmt.kind {
            StmtKind::Let(local, Some(item)) if item.slice().is_some() => {
                slices.read(out, self, *local, item)?;
                stmt.kind.clone()
            }
            StmtKind::Assign(item, value) if item.slice().is_some() => {
                return slices.write(out, self, item, value);
            }
            StmtKind::Let(local, Some(value)) if self.activity.has(*local) => {
                return self.define(out, &out.read(*local), value, true);
            }
            StmtKind::Assign(place, value) if self.activity.is_active(&out.function, place) => {
                return self.define(out, place, value, false);
            }
            StmtKind::Call(result, call) if self.activity.needs_derivative(&out.function, call) => {
                let upstream = result.and_then(|result| self.adjoint_of(result));
                StmtKind::Call(*result, self.call(out, call, upstream)?)
            }
            StmtKind::If(..) | StmtKind::Block(..) => {
                let (mut copy, before) = (stmt.kind.clone(), self.reach.clone());
                let is_branch = matches!(copy, StmtKind::If(..));
                for block in copy.blocks_mut() {
                    self.reach = if is_branch { Reach::Sometimes } else { before.clone() };
                    *block = out.block(|out| self.block(out, slices, block))?;
                }
                self.reach = before;
                copy
            }
            StmtKind::Loop(..) | StmtKind::For(_) => return self.forward_loop(out, slices, stmt),
            other => other.clone(),
        };
        out.emit(copy);
        Ok(())
    }

    /// Declares or assigns an active place.
    fn define(
        &mut self,
        out: &mut IrBuilder,
        place: &Expr,
        value: &Expr,
        declares: bool,
    ) -> Result<()> {
        let adjoint = self.adjoint(out, place).ok_or(Diagnostic::IllTyped(out.span))?;
        if !declares {
            // The old value leads nowhere, though the new one may have been computed from it.
            let value = self.operand(out, value, true)?;
            let source = self.adjoint(out, &value);
            self.record(out, |out| {
                let upstream = take(out, &adjoint);
                source.map_or(Ok(()), |source| accumulate(out, &source, upstream))
            })?;
            out.assign(place, value);
            return Ok(());
        }
        let local = place.as_local().ok_or(Diagnostic::IllTyped(out.span))?;
        let mut value = value.clone();
        match value.kind.clone() {
            _ if !self.activity.is_active(&out.function, &value) => {}
            ExprKind::Call(call) => {
                value.kind = ExprKind::Call(self.call(out, &call, Some(adjoint))?)
            }
            ExprKind::Literal(_) => {
                let ty = out.type_of(&adjoint);
                let poison = self
                    .poison
                    .take()
                    .unwrap_or_else(|| self.variable(out, "poison", &Type::Prim(Prim::F32)));
                self.record(out, |out| {
                    let nan = out.expr(ExprKind::Literal(Literal::Poison), &ty);
                    let term = out.op("chain", [adjoint, nan])?;
                    let term = out.convert(term, &Type::Prim(Prim::F32))?;
                    out.update(&poison, "add", term)
                })?;
                self.poison = Some(poison);
            }
            kind => {
                for operand in value.operands_mut() {
                    *operand = self.operand(out, operand, false)?;
                }
                if let ExprKind::Op(row, _) = kind {
                    out.emit(StmtKind::Let(local, Some(value.clone())));
                    return self.operation(
                        out,
                        out.function.ops[row],
                        value.operands(),
                        place,
                        adjoint,
                    );
                }
                self.copies(out, &value, adjoint)?;
            }
        }
        out.emit(StmtKind::Let(local, Some(value)));
        Ok(())
    }

    /// `value` as a place, if it is active. With `is_copied`, that place is a new local.
    fn operand(&mut self, out: &mut IrBuilder, value: &Expr, is_copied: bool) -> Result<Expr> {
        let is_place = value.borrowed().is_some() || (value.root().is_some() && !is_copied);
        if is_place || !self.activity.is_active(&out.function, value) {
            return Ok(value.clone());
        }
        let local = out.local("t", &out.type_of(value), LocalKind::Immutable);
        self.activate(out, local);
        self.define(out, &out.read(local), value, true)?;
        Ok(out.read(local))
    }

    /// Passes the adjoint of a place, or of an aggregate of places, back to those.
    fn copies(&mut self, out: &mut IrBuilder, value: &Expr, upstream: Expr) -> Result<()> {
        let mut parts = vec![(value, upstream.clone())];
        if let ExprKind::Construct(fields) = &value.kind {
            let fields = fields.iter().filter(|it| tangent_type(out.function.ty(it.ty)).is_some());
            let fields = Vec::from_iter(fields).into_iter().enumerate();
            parts = fields.map(|(at, field)| (field, out.field(upstream.clone(), at))).collect();
        }
        for (part, upstream) in parts {
            if let Some(source) = self.adjoint(out, part) {
                self.record(out, |out| accumulate(out, &source, upstream))?;
            }
        }
        Ok(())
    }

    fn operation(
        &mut self,
        out: &mut IrBuilder,
        row: ops::Instance,
        operands: &[Expr],
        result: &Expr,
        upstream: Expr,
    ) -> Result<()> {
        let values = [operands, from_ref(result)].concat();
        for (at, operand) in operands.iter().enumerate() {
            let Some(target) = self.adjoint(out, operand) else { continue };
            let is_linear = row.op.derivative == Derivative::Linear;
            let slope = if is_linear { None } else { slope(out, row, at, &values)? };
            let slope = slope.map(|slope| self.save(out, slope));
            self.record(out, |out| {
                let terms = match out.type_of(&upstream).fields().len() {
                    0 if is_linear && row.to.is_none() => {
                        vec![(out.apply(row, vec![upstream.clone()]), None)]
                    }
                    0 => vec![(upstream.clone(), slope)],
                    parts => Vec::from_iter((0..parts).map(|part| {
                        (
                            out.field(upstream.clone(), part),
                            slope.clone().map(|it| out.field(it, part)),
                        )
                    })),
                };
                let term = chain_rule(out, terms, &out.type_of(&target))?;
                out.update(&target, "add", term)
            })?;
        }
        Ok(())
    }

    /// Records a call of the callee's adjoint form, and returns the call for the forward half.
    fn call(&mut self, out: &mut IrBuilder, call: &Call, upstream: Option<Expr>) -> Result<Call> {
        let callee = out.function.callees[call.callee].clone();
        let args = call
            .args
            .iter()
            .map(|arg| self.operand(out, arg, false))
            .collect::<Result<Vec<_>>>()?;
        let targets = Vec::from_iter(args.iter().map(|arg| self.adjoint(out, arg)));
        let values = args.iter().map(|arg| arg.borrowed().map_or(arg.clone(), |it| out.read(it)));
        let mut saved =
            Vec::from_iter(Vec::from_iter(values).into_iter().map(|it| self.save(out, it)));
        self.record(out, |out| {
            let (mut wanted, mut returned) = (0, Vec::new());
            for (at, (arg, target)) in args.iter().zip(targets).enumerate() {
                let Some(ty) = tangent_type(&out.type_of(arg)) else { continue };
                let first = match target.as_ref().filter(|_| arg.borrowed().is_some()) {
                    Some(target) => take(out, target),
                    None => nothing(out, &ty),
                };
                let local = out.local("t", &ty, LocalKind::Mutable);
                out.emit(StmtKind::Let(local, Some(first)));
                saved.push(out.expr(ExprKind::Borrow(local), &ty));
                wanted |= if target.is_some() { wanted_bit(at) } else { 0 };
                returned.extend(target.map(|target| (target, out.read(local))));
            }
            if let Some(ty) = tangent_type(&callee.signature.result) {
                saved.push(upstream.unwrap_or_else(|| out.zero(&ty)));
            }
            saved.push(out.word(wanted));
            let call = call_form(out, &callee, Form::Adjoint, saved);
            out.emit(StmtKind::Call(None, call));
            returned.into_iter().try_for_each(|(target, adjoint)| accumulate(out, &target, adjoint))
        })?;
        Ok(Call { args, ..call.clone() })
    }

    /// Differentiates a statement as a whole, by a pass of tangents for each float that enters it.
    pub fn by_tangents(&mut self, out: &mut IrBuilder, stmt: &Stmt) -> Result<()> {
        let (mut code, end) = (vec![stmt.clone()], out.label());
        let exits = edit::exits(&code);
        edit::walk_mut(&mut code, &mut |stmt| match stmt {
            StmtKind::Jump(jump) if exits.contains(jump) => *jump = Jump::Break(end),
            _ => {}
        });
        let code = out.labelled(end, code);
        let (free, carried) = (edit::free(&code), edit::carried(&code));
        let saved =
            Vec::from_iter(free.iter().map(|&local| (local, self.save(out, out.read(local)))));
        let active = Vec::from_iter(free.iter().filter_map(|&it| Some((it, self.adjoint_of(it)?))));
        let activity = Activity::of(&out.function, &code, active.iter().map(|it| it.0));
        let (pass, wanted) = (ForwardPass::new(out, activity), self.wanted.clone());

        self.record(out, |out| {
            let outputs = active.iter().filter(|(local, _)| carried.contains(local));
            let outputs = Vec::from_iter(
                outputs.map(|(local, adjoint)| (pass.tangents[local], take(out, adjoint))),
            );
            for (input, adjoint) in &active {
                let zero = out.zero(&out.type_of(adjoint));
                let seed = out.declare("seed", LocalKind::Mutable, zero);
                let passes = out.block(|out| {
                    out.each_part(&[seed.clone(), adjoint.clone()], 0, &mut |out, parts| {
                        let ty = out.type_of(&parts[0]);
                        let [one, zero] = ["1.0", "0.0"].map(|digits| out.float(&ty, digits));
                        out.assign(&parts[0], one);
                        let run = out.block(|out| {
                            for (local, value) in &saved {
                                let tangent = pass.tangents.get(local).copied();
                                if let Some(tangent) = tangent {
                                    let zero = out.zero(&out.function.local_type(tangent).clone());
                                    out.emit(StmtKind::Let(
                                        tangent,
                                        Some(if local == input { seed.clone() } else { zero }),
                                    ));
                                }
                                out.emit(StmtKind::Let(*local, Some(value.clone())));
                            }
                            pass.block(&code, out)?;
                            outputs.iter().try_for_each(|(tangent, upstream)| {
                                out.each_part(
                                    &[upstream.clone(), out.read(*tangent)],
                                    UNROLLED,
                                    &mut |out, pair| {
                                        let term = chain_rule(
                                            out,
                                            vec![(pair[0].clone(), Some(pair[1].clone()))],
                                            &ty,
                                        )?;
                                        out.update(&parts[1], "add", term)
                                    },
                                )
                            })
                        })?;
                        // The copy declares the same locals again, and so needs a scope of its own.
                        let scope = out.label();
                        out.emit(StmtKind::Block(scope, run));
                        out.assign(&parts[0], zero);
                        Ok(())
                    })
                })?;
                out.emit_if(wanted.get(input).cloned(), passes);
            }
            Ok(())
        })?;
        out.emit(stmt.kind.clone());
        Ok(())
    }
}
