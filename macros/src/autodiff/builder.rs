//! Builds the IR of a derivative. Unlike in `front`, every type is already known.

use std::mem;

use proc_macro2::Span;
use quote::format_ident;
use syn::ext::IdentExt;

use crate::diagnostic::{Diagnostic, Result};
use crate::ir::{Block, Call, Callee, Constant, Expr, ExprKind, Form, Function, KernelInstance};
use crate::ir::{Literal, Local, LocalId, LocalKind, Signature, Stmt, StmtKind, Type, TypeId, ops};

pub struct IrBuilder {
    /// The function so far. Its body is the innermost open block.
    pub function: Function,
    /// The source span given to what is emitted next.
    pub span: Span,
}

impl IrBuilder {
    /// Starts a function called `{primal}_{suffix}`, whose parameters have these `names`.
    pub fn new(primal: &Function, suffix: &str, signature: Signature, names: Vec<String>) -> Self {
        let span = primal.name.span();
        let function = Function {
            name: format_ident!("{}_{suffix}", primal.name.unraw(), span = span),
            signature: signature.clone(),
            body: Vec::new(),
            locals: Vec::new(),
            types: Vec::new(),
            ops: Vec::new(),
            callees: Vec::new(),
            constants: Vec::new(),
        };
        let mut builder = Self { function, span };
        builder.copy_constants(primal, signature.constants());
        for (name, param) in names.into_iter().zip(signature.params) {
            let kind = if param.writable { LocalKind::Pointer } else { LocalKind::Immutable };
            builder.local(name, &param.ty, kind);
        }
        builder
    }

    pub fn finish(self) -> Function {
        self.function
    }

    /// Copies the first `count` constants of `primal`, at the same indices.
    pub fn copy_constants(&mut self, primal: &Function, count: usize) {
        for constant in &primal.constants[self.function.constants.len()..count] {
            let ty = self.type_id(primal.ty(constant.ty));
            self.function.constants.push(Constant { ty, ..constant.clone() });
        }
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

    pub fn local(&mut self, name: String, ty: &Type, kind: LocalKind) -> LocalId {
        let ty = self.type_id(ty);
        self.function.locals.push(Local { name, ty, kind });
        LocalId(self.function.locals.len() - 1)
    }

    pub fn emit(&mut self, kind: StmtKind) {
        self.function.body.push(Stmt { kind, span: self.span });
    }

    /// Returns what `write` emits, as an inner block.
    pub fn block(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<Block> {
        let (outer, span) = (mem::take(&mut self.function.body), self.span);
        write(self)?;
        self.span = span;
        Ok(mem::replace(&mut self.function.body, outer))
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
        let local = self.local("t".into(), &self.type_of(&value), LocalKind::Immutable);
        self.emit(StmtKind::Let(local, Some(value)));
        self.read(local)
    }

    pub fn float(&mut self, ty: &Type, digits: &str) -> Expr {
        self.expr(ExprKind::Literal(Literal::Float(digits.into())), ty)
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

    pub fn apply(&mut self, row: ops::Instance, operands: Vec<Expr>) -> Expr {
        let ty = match row.results()[..] {
            [only] => Type::Prim(only),
            ref several => Type::Tuple(several.iter().map(|&prim| Type::Prim(prim)).collect()),
        };
        self.function.ops.push(row);
        self.expr(ExprKind::Op(self.function.ops.len() - 1, operands), &ty)
    }

    /// Applies the op table's row of this name, for the type of the first operand.
    pub fn op(&mut self, name: &str, operands: Vec<Expr>) -> Result<Expr> {
        let row = self.type_of(&operands[0]).as_prim().and_then(|on| ops::find(name, on, None));
        Ok(self.apply(row.ok_or(Diagnostic::IllTyped(self.span))?, operands))
    }

    /// Casts a float to the float type `to`, if that differs.
    pub fn convert(&mut self, value: Expr, to: &Type) -> Result<Expr> {
        let from = self.type_of(&value);
        if from == *to {
            return Ok(value);
        }
        let row = from.as_prim().and_then(|on| ops::find("as", on, to.as_prim()));
        Ok(self.apply(row.ok_or(Diagnostic::IllTyped(self.span))?, vec![value]))
    }

    /// Builds a call of one form of `primal`. Also returns the type of its result.
    pub fn call(&mut self, primal: &Callee, form: Form, args: Vec<Expr>) -> (Call, Type) {
        let (instance, callees) =
            (KernelInstance { form, ..primal.instance }, &mut self.function.callees);
        let is_same = |it: &Callee| {
            (it.instance, &it.consts) == (instance, &primal.consts)
                && it.path.to_string() == primal.path.to_string()
        };
        let callee = callees.iter().position(is_same).unwrap_or_else(|| {
            let signature =
                super::signature(form, &primal.signature).unwrap_or(primal.signature.clone());
            callees.push(Callee { instance, signature, ..primal.clone() });
            callees.len() - 1
        });
        (Call { callee, args }, callees[callee].signature.result.clone())
    }

    pub fn call_for_result(&mut self, primal: &Callee, form: Form, args: Vec<Expr>) -> Expr {
        let (call, ty) = self.call(primal, form, args);
        self.expr(ExprKind::Call(call), &ty)
    }

    /// The sum of each tangent times its slope, where a slope of `None` is 1.
    pub fn chain_rule(&mut self, terms: Vec<(Expr, Option<Expr>)>, ty: &Type) -> Result<Expr> {
        let mut sum = None;
        for (tangent, slope) in terms {
            let tangent = self.convert(tangent, ty)?;
            let term = match slope {
                Some(slope) => {
                    let slope = self.convert(slope, ty)?;
                    self.op("chain", vec![tangent, slope])?
                }
                None => tangent,
            };
            let total = match sum {
                Some(sum) => self.op("add", vec![sum, term])?,
                None => term,
            };
            sum = Some(self.as_temp(total));
        }
        Ok(sum.unwrap_or_else(|| self.zero(ty)))
    }
}
