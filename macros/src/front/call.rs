//! Calls: of other kernels, of the table's methods, and of tuple structs.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{Expr as Syntax, Path};

use super::names::{same_path, spelled};
use super::types::{primitive_name, ungrouped, unsupported};
use super::{Lowerer, Value};
use crate::chain::{self, Interface};
use crate::ir::ops::{self, Spelling};
use crate::ir::{Call, Callee, Expr, ExprKind, LocalKind, Prim, Signature, StmtKind};
use crate::rejection::{Rejection, Result, refuse};

pub fn unknown_method(name: &str) -> String {
    format!(
        "kernels have no `{name}`; use the methods in the language reference, or write a \
         `#[kernel]` function and call that"
    )
}

impl Lowerer<'_> {
    pub(super) fn method_call(&mut self, call: &syn::ExprMethodCall) -> Result<Expr> {
        let operands = std::iter::once(&*call.receiver).chain(&call.args);
        self.method(&call.method, None, operands)
    }

    fn method<'e>(
        &mut self,
        name: &syn::Ident,
        on: Option<Prim>,
        operands: impl IntoIterator<Item = &'e Syntax> + Clone,
    ) -> Result<Expr> {
        let operands = self.operands(operands)?;
        match ops::named(&name.to_string()) {
            Some(op) if op.spelling == Spelling::Method => {
                self.op(op.name, on, operands, name.span())
            }
            _ => refuse(name, unknown_method(&name.to_string())),
        }
    }

    pub(super) fn call(&mut self, call: &syn::ExprCall) -> Result<Value> {
        let Syntax::Path(syn::ExprPath { path, qself: None, .. }) = ungrouped(&call.func) else {
            return refuse(
                &call.func,
                "a kernel can call only a `#[kernel]` function, by its path",
            );
        };
        let names: Vec<_> = path.segments.iter().map(|segment| &segment.ident).collect();
        if let [owner, name] = names[..]
            && let Some(owner_name) = primitive_name(owner)
        {
            return match Prim::named(owner_name) {
                Some(on) => self.method(name, Some(on), &call.args).map(Value::Is),
                None => refuse(owner, unsupported(owner_name)),
            };
        }
        match self.names.get(path) {
            Some(Interface::Function(signature)) => self.call_kernel(path, signature, call),
            Some(_) => {
                let fields = (0..).map(|at: usize| at.to_string()).zip(self.values(&call.args)?);
                self.construct(path, fields.collect(), None).map(Value::Is)
            }
            None if names.last().is_some_and(|name| chain::is_taken(name)) => refuse(
                path,
                "a kernel that shares its name with a standard macro can be launched, but not \
                 called by another; rename it",
            ),
            None => refuse(
                path,
                format!(
                    "`{}` is not a `#[kernel]` function, so a kernel cannot call it",
                    spelled(path)
                ),
            ),
        }
    }

    fn call_kernel(
        &mut self,
        path: &Path,
        signature: &Signature,
        call: &syn::ExprCall,
    ) -> Result<Value> {
        let (params, span) = (&signature.params, path.span());
        if call.args.len() != params.len() {
            return Err(Rejection::IllTyped(span));
        }
        let values = self.in_order(&call.args, |index, value| {
            if params[index].writable { value } else { value.dereferenced() }
        })?;
        let writes = params.iter().any(|param| param.writable);
        let mut args = Vec::new();
        let mut write_backs = Vec::new();
        for (value, param) in values.into_iter().zip(params) {
            let arg = match value {
                Value::Borrowed(place) if self.code.can_change(&place) => {
                    self.borrow(place, &mut write_backs)
                }
                Value::Is(value) if param.writable => return Err(Rejection::IllTyped(value.span)),
                // In `f(y, *y)` the value is read before the borrow begins.
                Value::Is(value) if writes && self.code.can_change(&value) => self.code.pin(value),
                Value::Is(value) => value,
                _ => return Err(Rejection::IllTyped(span)),
            };
            let declared = self.types.known(&param.ty);
            self.types.unify(declared, arg.ty, arg.span)?;
            args.push(arg);
        }

        let call = Call { callee: self.callee(path, signature), args };
        let ty = self.types.known(&signature.result);
        let returns = !signature.result.is_unit();
        if returns && !writes {
            return Ok(Value::Is(Expr { kind: ExprKind::Call(call), ty, span }));
        }
        let result = returns.then(|| self.code.local("t".into(), ty, LocalKind::Fixed));
        self.code.emit(StmtKind::Call(result, call), span);
        for (place, copy) in write_backs {
            self.code.emit(StmtKind::Assign(place, copy), span);
        }
        Ok(result.map_or(Value::Unit, |result| Value::Is(self.code.read(result, span))))
    }

    /// WGSL points only at whole variables, so a field is copied out and back. A `&mut` is
    /// exclusive, which hides the difference.
    fn borrow(&mut self, place: Expr, write_backs: &mut Vec<(Expr, Expr)>) -> Expr {
        let (ty, span): (_, Span) = (place.ty, place.span);
        let local = match place.kind {
            ExprKind::Local(local) => local,
            _ => {
                let copy = self.code.local("t".into(), ty, LocalKind::Variable);
                self.code.emit(StmtKind::Let(copy, Some(place.clone())), span);
                write_backs.push((place, self.code.read(copy, span)));
                copy
            }
        };
        Expr { kind: ExprKind::Borrow(local), ty, span }
    }

    fn callee(&mut self, path: &Path, signature: &Signature) -> usize {
        let known = self.callees.iter().position(|callee| same_path(&callee.path, path));
        known.unwrap_or_else(|| {
            self.callees.push(Callee { path: path.clone(), signature: signature.clone() });
            self.callees.len() - 1
        })
    }
}
