//! Rewrites a row kernel for a GPU, where every thread of a row's group runs the one program.
//!
//! Each parallel loop becomes functions for a turn and for merging totals, around which the runtime
//! writes the loop. All threads compute the values between loops, and the first alone does what
//! stores to a slice.
//!
//! WGSL allows a barrier only where all of a workgroup's threads are sure to arrive, and a workgroup
//! may hold several rows. So nothing branches around a parallel loop. Instead a jump sets the variable
//! `skip` to a code for its target, and all code until that target does nothing.

use std::collections::BTreeMap;
use std::mem;

use crate::diagnostic::Result;
use crate::ir::access::{self, Access};
use crate::ir::edit::{self, Locals};
use crate::ir::{
    Block, Expr, ExprKind, For, Function, GroupOp, IrBuilder, Jump, LocalId, LocalKind,
};
use crate::ir::{Parallel, ParamType, Prim, RowOp, Signature, Stmt, StmtKind, Type};

pub struct Program {
    pub main: Function,
    pub loops: Vec<Loop>,
    /// The tuple that each [`GroupOp::Broadcast`] passes on.
    pub broadcasts: Vec<Type>,
}

pub struct Loop {
    /// Takes the turn, each of `items`, the captures, `&mut` the totals, and whether the chain rule's
    /// products must guard against zero times infinity.
    pub turn: Function,
    /// Takes two shares of the totals and the captures, and returns the two combined.
    pub merge: Function,
    pub bounds: Vec<usize>,
    pub items: Vec<(usize, Access)>,
    /// Whether a turn writes to a slice other than through `items`.
    pub stores: bool,
    /// Tuples, each of which holds one unused word if it would be empty.
    pub captures: Type,
    pub totals: Type,
    pub has_totals: bool,
    pub guards: usize,
}

/// The value of `skip` in a group that has no row. No jump has it for its code.
const NO_ROW: usize = 1;

pub fn spmd(source: &Function) -> Result<Program> {
    let (mut out, mut body) = (IrBuilder::new(source), source.body.clone());
    let last = body.pop();
    let mentions = edit::mention_counts(&source.body);

    let is_live = group(&mut out, GroupOp::IsLive, Vec::new(), &Type::Prim(Prim::Bool));
    let is_idle = out.op("not", [is_live])?;
    let first = out.convert(is_idle, &Type::Prim(Prim::U32))?;
    let no_row = out.word(NO_ROW);
    let first = out.op("mul", [first, no_row])?;
    let skip = out.declare("skip", LocalKind::Mutable, first);
    let (hoisted, loops, broadcasts) = Default::default();
    let mut pass = Predication { skip, mentions, hoisted, loops, broadcasts };
    let body = out.block(|out| pass.block(out, body))?;
    pass.hoisted.iter().for_each(|local| out.emit(StmtKind::Let(*local, None)));
    out.emit_all(body.into_iter().chain(last));

    let params = Vec::from_iter(source.params().map(|(id, _)| id));
    let main = out.function_of(out.function.body.clone(), &params, source.signature.clone());
    Ok(Program { main, loops: pass.loops, broadcasts: pass.broadcasts })
}

struct Predication {
    skip: Expr,
    mentions: BTreeMap<LocalId, usize>,
    /// The locals that are declared at the start, since each statement now stands under an `if`.
    hoisted: Locals,
    loops: Vec<Loop>,
    broadcasts: Vec<Type>,
}

fn group(out: &mut IrBuilder, op: GroupOp, operands: Vec<Expr>, ty: &Type) -> Expr {
    out.expr(ExprKind::Row(RowOp::Group(op), operands), ty)
}

fn code(jump: Jump) -> usize {
    NO_ROW + 1 + 2 * jump.label().0 + usize::from(matches!(jump, Jump::Continue(_)))
}

fn has_parallel_loop(stmt: &Stmt) -> bool {
    edit::any(std::slice::from_ref(stmt), |it| matches!(it, StmtKind::For(_)))
}

/// A tuple of these locals.
fn pack(out: &mut IrBuilder, locals: &[LocalId]) -> Expr {
    let parts = locals.iter().map(|local| out.read(*local));
    let parts = if locals.is_empty() { vec![out.word(0)] } else { parts.collect() };
    out.tuple(parts)
}

fn declare_parts(out: &mut IrBuilder, locals: &[LocalId], tuple: &Expr) {
    for (at, local) in locals.iter().enumerate() {
        let part = out.field(tuple.clone(), at);
        out.emit(StmtKind::Let(*local, Some(part)));
    }
}

fn assign_parts(out: &mut IrBuilder, locals: &[LocalId], tuple: &Expr) {
    for (at, local) in locals.iter().enumerate() {
        let part = out.field(tuple.clone(), at);
        out.assign(&out.read(*local), part);
    }
}

impl Predication {
    fn skip_is(&self, out: &mut IrBuilder, code: usize) -> Result<Expr> {
        let code = out.word(code);
        out.op("eq", [self.skip.clone(), code])
    }

    /// Stops skipping, if `jump` was taken.
    fn land(&self, out: &mut IrBuilder, jump: Jump) -> Result<()> {
        let (was_taken, zero) = (self.skip_is(out, code(jump))?, out.word(0));
        out.emit_if(Some(was_taken), vec![out.stmt(StmtKind::Assign(self.skip.clone(), zero))]);
        Ok(())
    }

    fn block(&mut self, out: &mut IrBuilder, block: Block) -> Result<()> {
        let mut plain = Vec::new();
        for stmt in block {
            if !has_parallel_loop(&stmt) {
                plain.push(stmt);
                continue;
            }
            self.between_loops(out, mem::take(&mut plain))?;
            out.span = stmt.span;
            self.around_a_loop(out, stmt.kind)?;
        }
        self.between_loops(out, plain)
    }

    fn around_a_loop(&mut self, out: &mut IrBuilder, stmt: StmtKind) -> Result<()> {
        match stmt {
            StmtKind::For(each) => self.parallel_loop(out, *each),
            StmtKind::If(condition, yes, no) => {
                let [end, otherwise] = [(); 2].map(|()| out.label());
                let leave = |out: &IrBuilder, to| vec![out.stmt(StmtKind::Jump(Jump::Break(to)))];
                let test = out.stmt(StmtKind::If(condition, Vec::new(), leave(out, otherwise)));
                let yes = StmtKind::Block(otherwise, [vec![test], yes, leave(out, end)].concat());
                self.around_a_loop(out, StmtKind::Block(end, [vec![out.stmt(yes)], no].concat()))
            }
            StmtKind::Block(label, body) => {
                self.block(out, body)?;
                self.land(out, Jump::Break(label))
            }
            StmtKind::Loop(label, body) => {
                let body = out.block(|out| {
                    let is_running = self.skip_is(out, 0)?;
                    let any = group(out, GroupOp::Any, vec![is_running], &Type::Prim(Prim::Bool));
                    let leave = vec![out.stmt(StmtKind::Jump(Jump::Break(label)))];
                    out.emit(StmtKind::If(any, Vec::new(), leave));
                    self.block(out, body)?;
                    self.land(out, Jump::Continue(label))
                })?;
                out.emit(StmtKind::Loop(label, body));
                self.land(out, Jump::Break(label))
            }
            _ => unreachable!("no other statement holds a loop"),
        }
    }

    /// Leaves the statements from the first store to the last to one thread.
    fn between_loops(&mut self, out: &mut IrBuilder, mut block: Block) -> Result<()> {
        let stores = |stmt: &Stmt| !edit::stores(std::slice::from_ref(stmt)).is_empty();
        let after = block.split_off(block.iter().rposition(stores).map_or(0, |last| last + 1));
        let alone = block.split_off(block.iter().position(stores).unwrap_or(0));
        self.guarded(out, block)?;
        if !alone.is_empty() {
            let inside = edit::mention_counts(&alone);
            let mut shared = Vec::from_iter(&edit::assigned(&alone) | &edit::declared(&alone));
            shared.retain(|local| self.mentions.get(local) > inside.get(local));
            shared.extend(self.skip.as_local().filter(|_| edit::may_leave(&alone, None)));

            let is_first = group(out, GroupOp::Elect, Vec::new(), &Type::Prim(Prim::Bool));
            let alone = out.block(|out| self.guarded(out, alone))?;
            out.emit_if(Some(is_first), alone);
            let own = pack(out, &shared);
            let (number, ty) = (self.broadcasts.len(), out.type_of(&own));
            let first = group(out, GroupOp::Broadcast(number), vec![own], &ty);
            let first = out.as_temp(first);
            assign_parts(out, &shared, &first);
            self.broadcasts.push(ty);
        }
        self.guarded(out, after)
    }

    /// Emits statements that have no parallel loop, to run unless they are skipped.
    fn guarded(&mut self, out: &mut IrBuilder, block: Block) -> Result<()> {
        if block.is_empty() {
            return Ok(());
        }
        let (exits, end) = (edit::exits(&block), out.label());
        let mut body = out.block(|out| {
            block.into_iter().for_each(|stmt| self.hoist(out, stmt));
            Ok(())
        })?;
        edit::expand(&mut body, &mut |stmt| match stmt.kind {
            StmtKind::Jump(jump) if exits.contains(&jump) => {
                let note = StmtKind::Assign(self.skip.clone(), out.word(code(jump)));
                [note, StmtKind::Jump(Jump::Break(end))].map(|kind| out.stmt(kind)).into()
            }
            _ => vec![stmt],
        });
        if !exits.is_empty() {
            body = vec![out.stmt(StmtKind::Block(end, body))];
        }
        let is_running = self.skip_is(out, 0)?;
        out.emit_if(Some(is_running), body);
        Ok(())
    }

    /// Emits a statement, with an assignment in place of any declaration.
    fn hoist(&mut self, out: &mut IrBuilder, Stmt { kind, span }: Stmt) {
        out.span = span;
        let (local, value) = match kind {
            StmtKind::Let(local, value) => (local, value),
            StmtKind::Call(Some(local), call) => {
                let result = out.local_like(local, LocalKind::Immutable);
                out.emit(StmtKind::Call(Some(result), call));
                (local, Some(out.read(result)))
            }
            other => return out.emit(other),
        };
        out.function.locals[local.0].kind = LocalKind::Mutable;
        self.hoisted.insert(local);
        let value = value.unwrap_or_else(|| out.zero(&out.function.local_type(local).clone()));
        out.assign(&out.read(local), value);
    }

    fn parallel_loop(&mut self, out: &mut IrBuilder, each: For) -> Result<()> {
        let For { turn, count, mut body, parallel: Some(parallel) } = each else {
            unreachable!("a serial loop has been lowered")
        };
        let Parallel { bounds, items, totals, start, merge } = parallel;
        let (totals, others): (Vec<_>, Vec<_>) = totals.into_iter().unzip();
        let own = items.iter().map(|(_, item)| item).chain(&totals).chain(&others).chain([&turn]);
        let captures =
            Vec::from_iter(&(&edit::free(&body) | &edit::free(&merge)) - &own.copied().collect());

        let (is_running, before) = (self.skip_is(out, 0)?, pack(out, &totals));
        let before = out.declare("before", LocalKind::Immutable, before);
        out.emit_all(start);
        let runs = out.convert(is_running.clone(), &Type::Prim(Prim::U32))?;
        let operands =
            vec![out.op("mul", [count, runs])?, pack(out, &captures), pack(out, &totals)];
        let [captures_type, totals_type] = [1, 2].map(|at| out.type_of(&operands[at]));
        let shares = group(out, GroupOp::Loop(self.loops.len()), operands, &totals_type);
        let shares = out.as_temp(shares);
        assign_parts(out, &totals, &before);
        let combine = out.block(|out| {
            declare_parts(out, &others, &shares);
            out.emit_all(merge.clone());
            Ok(())
        })?;
        out.emit_if((!combine.is_empty()).then_some(is_running), combine);

        let [captured, first, second] =
            [("captures", &captures_type), ("totals", &totals_type), ("others", &totals_type)]
                .map(|(name, ty)| out.local(name, ty, LocalKind::Immutable));
        let accesses =
            Vec::from_iter(items.iter().map(|(slice, it)| (*slice, access::of_local(&body, *it))));
        let stores = !edit::stores(&body).is_empty();
        let is_guarded = out.local("is_guarded", &Type::Prim(Prim::Bool), LocalKind::Immutable);
        let guards = make_guards_optional(out, &mut body, is_guarded)?;
        let turn_body = out.block(|out| {
            declare_parts(out, &captures, &out.read(captured));
            declare_parts(out, &totals, &out.read(first));
            out.emit_all(body);
            let after = pack(out, &totals);
            out.assign(&out.read(first), after);
            Ok(())
        })?;
        let merge_body = out.block(|out| {
            for (locals, tuple) in [(&captures, captured), (&totals, first), (&others, second)] {
                declare_parts(out, locals, &out.read(tuple));
            }
            out.emit_all(merge);
            let merged = pack(out, &totals);
            out.emit(StmtKind::Return(Some(merged)));
            Ok(())
        })?;
        let item_params =
            items.iter().zip(&accesses).map(|((_, item), it)| (*item, it.1 != Access::Read));
        let turn_params = [(turn, false)].into_iter().chain(item_params).chain([
            (captured, false),
            (first, true),
            (is_guarded, false),
        ]);
        self.loops.push(Loop {
            turn: outlined(out, turn_body, turn_params, Type::UNIT),
            merge: outlined(
                out,
                merge_body,
                [first, second, captured].map(|it| (it, false)),
                totals_type.clone(),
            ),
            bounds,
            items: accesses,
            stores,
            captures: captures_type,
            totals: totals_type,
            has_totals: !totals.is_empty(),
            guards,
        });
        Ok(())
    }
}

/// Has each of the chain rule's products guard only if `is_guarded`. Returns their number.
fn make_guards_optional(
    out: &mut IrBuilder,
    body: &mut Block,
    is_guarded: LocalId,
) -> Result<usize> {
    let mut found = Ok(0);
    edit::rewrite(body, &mut |expr| {
        if let (Some(("chain", [a, b])), &Ok(count)) = (out.function.op(expr), &found) {
            let product = out.op("chain_if", [a.clone(), b.clone(), out.read(is_guarded)]);
            found = product.map(|product| *expr = product).map(|()| count + 1);
        }
    });
    found
}

/// A function of its own. Each of its parameters is a local, and whether that is a `&mut`.
fn outlined(
    out: &IrBuilder,
    body: Block,
    params: impl IntoIterator<Item = (LocalId, bool)>,
    result: Type,
) -> Function {
    let typed = |(local, writable)| {
        (local, ParamType::new(out.function.local_type(local).clone(), writable))
    };
    let (locals, params): (Vec<_>, _) = params.into_iter().map(typed).unzip();
    out.function_of(body, &locals, Signature { params, result, ..out.function.signature.clone() })
}
