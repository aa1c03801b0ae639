//! Builds a function from another's IR. Unlike in `front`, every type is already known.

use std::mem;

use proc_macro2::Span;

use super::{Block, Call, Callee, Expr, ExprKind, For, Function, Jump, Label, Len, Literal, Local};
use super::{LocalId, LocalKind, Prim, RowOp, Signature, Stmt, StmtKind, Type, TypeId, edit, ops};
use crate::diagnostic::{Diagnostic, Result};

pub struct IrBuilder {
    /// The function so far. Its body is the innermost open block.
    pub function: Function,
    /// The source span given to what is emitted next.
    pub span: Span,
}

impl IrBuilder {
    /// Starts with no statements, but with the tables of `source`, whose code can so be copied in.
    pub fn new(source: &Function) -> Self {
        let function = Function { body: Vec::new(), ..source.clone() };
        Self { function, span: source.name.span() }
    }

    /// A function of this body, whose parameters are these locals.
    pub fn function_of(&self, body: Block, params: &[LocalId], signature: Signature) -> Function {
        let mut function = Function { signature, body, ..self.function.clone() };
        for (param, ty) in params.iter().zip(&function.signature.params) {
            function.locals[param.0].kind =
                if ty.writable { LocalKind::Pointer } else { LocalKind::Immutable };
        }
        edit::renumber(&mut function, params);
        function
    }

    /// The function of what has been emitted, without what it does not need.
    pub fn finish(mut self, params: &[LocalId], signature: Signature) -> Function {
        let body = mem::take(&mut self.function.body);
        let mut function = self.function_of(body, params, signature);
        super::simplify(&mut function);
        function
    }

    fn type_id(&mut self, ty: &Type) -> TypeId {
        let types = &mut self.function.types;
        TypeId(types.iter().position(|known| known == ty).unwrap_or_else(|| {
            types.push(ty.clone());
            types.len() - 1
        }))
    }

    pub fn type_of(&self, expr: &Expr) -> Type {
        self.function.ty(expr.ty).clone()
    }

    pub fn local(&mut self, name: impl Into<String>, ty: &Type, kind: LocalKind) -> LocalId {
        let ty = self.type_id(ty);
        self.function.locals.push(Local { name: name.into(), ty, kind });
        LocalId(self.function.locals.len() - 1)
    }

    /// A new local with the name and the type of another.
    pub fn local_like(&mut self, other: LocalId, kind: LocalKind) -> LocalId {
        self.function.locals.push(Local { kind, ..self.function.locals[other.0].clone() });
        LocalId(self.function.locals.len() - 1)
    }

    pub fn label(&mut self) -> Label {
        self.function.labels += 1;
        Label(self.function.labels - 1)
    }

    pub fn stmt(&self, kind: StmtKind) -> Stmt {
        Stmt { kind, span: self.span }
    }

    pub fn emit(&mut self, kind: StmtKind) {
        self.function.body.push(self.stmt(kind));
    }

    pub fn emit_all(&mut self, block: impl IntoIterator<Item = Stmt>) {
        self.function.body.extend(block);
    }

    pub fn assign(&mut self, place: &Expr, value: Expr) {
        self.emit(StmtKind::Assign(place.clone(), value));
    }

    /// Emits `place = place op value`, for the op table's row of this name.
    pub fn update(&mut self, place: &Expr, op: &str, value: Expr) -> Result<()> {
        let updated = self.op(op, [place.clone(), value])?;
        self.assign(place, updated);
        Ok(())
    }

    /// Declares a local that holds `value`, and returns it.
    pub fn declare(&mut self, name: &str, kind: LocalKind, value: Expr) -> Expr {
        let local = self.local(name, &self.type_of(&value), kind);
        self.emit(StmtKind::Let(local, Some(value)));
        self.read(local)
    }

    /// Returns what `write` emits, as an inner block.
    pub fn block(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<Block> {
        let (outer, span) = (mem::take(&mut self.function.body), self.span);
        write(self)?;
        self.span = span;
        Ok(mem::replace(&mut self.function.body, outer))
    }

    /// Emits `block` under an `if`, or as it is if there is no condition.
    pub fn emit_if(&mut self, condition: Option<Expr>, block: Block) {
        match condition {
            Some(condition) => self.emit(StmtKind::If(condition, block, Vec::new())),
            None => self.emit_all(block),
        }
    }

    /// Emits a [`For`]. `write` is given its turn.
    pub fn emit_for(
        &mut self,
        count: Expr,
        write: impl FnOnce(&mut Self, Expr) -> Result<()>,
    ) -> Result<()> {
        let turn = self.local("turn", &Type::Prim(Prim::U32), LocalKind::Immutable);
        let body = self.block(|out| write(out, out.read(turn)))?;
        self.emit(StmtKind::For(Box::new(For { turn, count, body, parallel: None })));
        Ok(())
    }

    pub fn expr(&mut self, kind: ExprKind, ty: &Type) -> Expr {
        Expr { kind, ty: self.type_id(ty), span: self.span }
    }

    pub fn read(&self, local: LocalId) -> Expr {
        Expr { kind: ExprKind::Local(local), ty: self.function.locals[local.0].ty, span: self.span }
    }

    /// Copies `value` to a temporary, unless it is a literal or a place (which may change later).
    pub fn as_temp(&mut self, value: Expr) -> Expr {
        if value.root().is_some() || matches!(value.kind, ExprKind::Literal(_)) {
            return value;
        }
        self.declare("t", LocalKind::Immutable, value)
    }

    pub fn float(&mut self, ty: &Type, digits: &str) -> Expr {
        self.expr(ExprKind::Literal(Literal::Float(digits.into())), ty)
    }

    pub fn word(&mut self, value: usize) -> Expr {
        self.expr(ExprKind::Literal(Literal::Int(value as i128)), &Type::Prim(Prim::U32))
    }

    pub fn flag(&mut self, value: bool) -> Expr {
        self.expr(ExprKind::Literal(Literal::Bool(value)), &Type::Prim(Prim::Bool))
    }

    pub fn zero(&mut self, ty: &Type) -> Expr {
        self.expr(ExprKind::Literal(Literal::Zero), ty)
    }

    pub fn tuple(&mut self, parts: Vec<Expr>) -> Expr {
        let ty = Type::Tuple(parts.iter().map(|part| self.type_of(part)).collect());
        self.expr(ExprKind::Construct(parts), &ty)
    }

    pub fn field(&mut self, whole: Expr, index: usize) -> Expr {
        let ty = match self.type_of(&whole) {
            Type::Array(item, _) => *item,
            ty => ty.fields().swap_remove(index).ty,
        };
        let whole = self.as_temp(whole);
        self.expr(ExprKind::Field(Box::new(whole), index), &ty)
    }

    pub fn element(&mut self, array: Expr, position: Expr) -> Expr {
        let ty = self.type_of(&array).parts()[0].clone();
        let array = self.as_temp(array);
        self.expr(ExprKind::Element(Box::new([array, position])), &ty)
    }

    pub fn len(&mut self, slice: usize) -> Expr {
        self.expr(ExprKind::Row(RowOp::Len(slice), Vec::new()), &Type::Prim(Prim::U32))
    }

    /// The item of a whole slice at a `u32` index.
    pub fn item(&mut self, slice: usize, index: Expr, ty: &Type, is_clamped: bool) -> Expr {
        let operands = vec![self.word(0), self.len(slice), index];
        self.expr(ExprKind::Row(RowOp::Item { slice, is_clamped }, operands), ty)
    }

    pub fn apply(&mut self, row: ops::Instance, operands: Vec<Expr>) -> Expr {
        let ty = match row.results()[..] {
            [only] => Type::Prim(only),
            ref several => Type::Tuple(several.iter().map(|&prim| Type::Prim(prim)).collect()),
        };
        self.function.ops.push(row);
        self.expr(ExprKind::Op(self.function.ops.len() - 1, operands), &ty)
    }

    /// Applies the op table's row of this name, for the type of the first operand.
    pub fn op<const N: usize>(&mut self, name: &str, operands: [Expr; N]) -> Result<Expr> {
        let row = self.type_of(&operands[0]).as_prim().and_then(|on| ops::find(name, on, None));
        Ok(self.apply(row.ok_or(Diagnostic::IllTyped(self.span))?, operands.into()))
    }

    /// Casts a number to the type `to`, if that differs.
    pub fn convert(&mut self, value: Expr, to: &Type) -> Result<Expr> {
        let from = self.type_of(&value);
        if from == *to {
            return Ok(value);
        }
        let row = from.as_prim().and_then(|on| ops::find("as", on, to.as_prim()));
        Ok(self.apply(row.ok_or(Diagnostic::IllTyped(self.span))?, vec![value]))
    }

    pub fn call(&mut self, callee: Callee, args: Vec<Expr>) -> Call {
        let callees = &mut self.function.callees;
        let is_same = |it: &Callee| {
            (it.instance, &it.consts) == (callee.instance, &callee.consts)
                && it.path.to_string() == callee.path.to_string()
        };
        let known = callees.iter().position(is_same);
        callees.extend(known.is_none().then_some(callee));
        Call { callee: known.unwrap_or(callees.len() - 1), args }
    }

    pub fn result_of(&mut self, call: Call) -> Expr {
        let ty = self.function.callees[call.callee].signature.result.clone();
        self.expr(ExprKind::Call(call), &ty)
    }

    /// Emits the body of a function that calls no other and returns only at its end.
    pub fn inline(&mut self, callee: &Function, args: &[Expr]) -> Result<Expr> {
        let Function { types, ops, locals, .. } = &mut self.function;
        let (first_type, first_op, first_local) = (types.len(), ops.len(), locals.len());
        let moved = |ty: TypeId| TypeId(first_type + ty.0);
        types.extend_from_slice(&callee.types);
        ops.extend_from_slice(&callee.ops);
        locals.extend(callee.locals.iter().map(|it| Local { ty: moved(it.ty), ..it.clone() }));

        let mut body = callee.body.clone();
        edit::rewrite(&mut body, &mut |expr| {
            expr.ty = moved(expr.ty);
            match &mut expr.kind {
                ExprKind::Local(local) => local.0 += first_local,
                ExprKind::Op(row, _) => *row += first_op,
                _ => {}
            }
        });
        edit::walk_mut(&mut body, &mut |stmt| {
            if let StmtKind::Let(local, _) = stmt {
                local.0 += first_local;
            }
        });
        let Some(Stmt { kind: StmtKind::Return(Some(result)), .. }) = body.pop() else {
            return Err(Diagnostic::IllTyped(self.span));
        };
        for (param, arg) in (first_local..).zip(args) {
            self.emit(StmtKind::Let(LocalId(param), Some(arg.clone())));
        }
        self.emit_all(body);
        Ok(result)
    }

    /// Calls `visit` with each primitive part of some places of one type. An array of more than
    /// `unrolled` items gets a loop.
    pub fn each_part(
        &mut self,
        places: &[Expr],
        unrolled: usize,
        visit: &mut dyn FnMut(&mut Self, &[Expr]) -> Result<()>,
    ) -> Result<()> {
        let count = match self.type_of(&places[0]) {
            ty if ty.scalar().is_some() => return visit(self, places),
            Type::Array(_, Len::Known(len)) if len > unrolled => self.word(len),
            Type::Array(_, Len::Const(index)) => {
                let ty = self.function.ty(self.function.constants[index].ty).clone();
                let len = self.expr(ExprKind::Constant(index), &ty);
                self.convert(len, &Type::Prim(Prim::U32))?
            }
            ty => {
                return (0..ty.fields().len()).try_for_each(|at| {
                    let parts = Vec::from_iter(places.iter().map(|it| self.field(it.clone(), at)));
                    self.each_part(&parts, unrolled, visit)
                });
            }
        };
        self.emit_for(count, |out, turn| {
            let parts = places.iter().map(|it| out.element(it.clone(), turn.clone()));
            let parts = Vec::from_iter(parts);
            out.each_part(&parts, unrolled, visit)
        })
    }

    /// Puts `block` under `label`, if it breaks to that.
    pub fn labelled(&self, label: Label, block: Block) -> Block {
        match edit::exits(&block).contains(&Jump::Break(label)) {
            true => vec![self.stmt(StmtKind::Block(label, block))],
            false => block,
        }
    }

    /// The `body` of the loop `label`, in which each `continue` goes to the body's end.
    pub fn without_continue(&mut self, label: Label, mut body: Block) -> Block {
        let end = self.label();
        edit::walk_mut(&mut body, &mut |stmt| match stmt {
            StmtKind::Jump(jump) if *jump == Jump::Continue(label) => *jump = Jump::Break(end),
            _ => {}
        });
        self.labelled(end, body)
    }

    /// Turns each `return` into a jump to the end of `body`. Also gives the local for the result.
    pub fn single_exit(&mut self, mut body: Block) -> (Block, Option<LocalId>) {
        let (ty, exit) = (self.function.signature.result.clone(), self.label());
        let result = (!ty.is_unit()).then(|| self.local("result", &ty, LocalKind::Mutable));
        edit::expand(&mut body, &mut |Stmt { kind, span }| {
            let kinds = match kind {
                StmtKind::Return(value) => {
                    let assign =
                        result.zip(value).map(|(to, it)| StmtKind::Assign(self.read(to), it));
                    Vec::from_iter(assign.into_iter().chain([StmtKind::Jump(Jump::Break(exit))]))
                }
                other => vec![other],
            };
            kinds.into_iter().map(|kind| Stmt { kind, span }).collect()
        });
        let kinds = result.map(|it| StmtKind::Let(it, None)).into_iter();
        let mut block =
            Vec::from_iter(kinds.chain([StmtKind::Block(exit, body)]).map(|it| self.stmt(it)));
        super::simplify::drop_unused_labels(&mut block);
        (block, result)
    }

    /// Turns each [`For`] that is not parallel into a plain loop, which every printer knows.
    pub fn lower_loops(&mut self, block: &mut Block) -> Result<()> {
        for mut stmt in mem::take(block) {
            stmt.kind.blocks_mut().into_iter().try_for_each(|inner| self.lower_loops(inner))?;
            self.span = stmt.span;
            match stmt.kind {
                StmtKind::For(each) if each.parallel.is_none() => {
                    block.extend(self.block(|out| out.plain_loop(*each))?)
                }
                _ => block.push(stmt),
            }
        }
        Ok(())
    }

    fn plain_loop(&mut self, For { turn, count, body, .. }: For) -> Result<()> {
        let (zero, one, label) = (self.word(0), self.word(1), self.label());
        let count = self.declare("count", LocalKind::Immutable, count);
        let next = self.declare("next", LocalKind::Mutable, zero);
        let body = self.block(|out| {
            let is_over = out.op("ge", [next.clone(), count])?;
            out.emit_if(Some(is_over), vec![out.stmt(StmtKind::Jump(Jump::Break(label)))]);
            out.emit(StmtKind::Let(turn, Some(next.clone())));
            out.emit_all(body);
            out.update(&next, "add", one)
        })?;
        self.emit(StmtKind::Loop(label, body));
        Ok(())
    }
}
