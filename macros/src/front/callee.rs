//! Lowers calls of other kernels, which include the members of `#[kernel] impl`s.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::GenericArgument;
use syn::spanned::Spanned;

use super::call::Callable;
use super::infer::Bound;
use super::inlining::Namespace;
use super::{Lowerer, Value};
use crate::chain::{Interface, MemberKey};
use crate::diagnostic::{Diagnostic, Result, if_accepted, refuse_at};
use crate::ir::{Call, Expr, ExprKind, Generic, LocalKind, Prim, Signature, StmtKind, TypeId};

pub struct PendingCallee {
    pub name: String,
    pub path: TokenStream,
    pub signature: Signature,
    pub float: Option<TypeId>,
    /// The arguments for its const parameters, and then its signature's other lengths.
    pub lengths: Vec<TypeId>,
    pub span: Span,
}

impl<'a> Lowerer<'a> {
    /// The kernel behind the hidden type at `path`, with any generic arguments that are written.
    pub(super) fn callee(
        &mut self,
        name: String,
        path: TokenStream,
        signature: &Signature,
        written: &[&GenericArgument],
    ) -> Result<Callable> {
        let is_same =
            |it: &PendingCallee| it.name == name && it.path.to_string() == path.to_string();
        if let Some(known) =
            self.pending.callees.iter().position(is_same).filter(|_| signature.generics.is_empty())
        {
            return Ok(Callable::Kernel(known));
        }
        let (mut float, mut lengths, span) = (None, Vec::new(), path.span());
        for (at, generic) in signature.generics.iter().enumerate() {
            match (generic, written.get(at)) {
                (Generic::Const(ty), Some(arg)) => lengths.push(self.generic_const(arg, *ty)?),
                (Generic::Const(_), None) => lengths.push(self.types.unknown(Bound::Any)),
                (Generic::Float, arg) => {
                    let own = *float.insert(self.types.unknown(Bound::Float));
                    if let Some(GenericArgument::Type(arg)) = arg {
                        let given = self.annotation(arg)?;
                        self.types.unify(own, given, arg.span())?;
                    }
                }
            }
        }
        if let Some(origin) = &signature.inlined {
            let body = self.member_interface(&MemberKey::of_body(origin, span))?;
            let Interface::Inlined(function) = body else { return Err(Diagnostic::IllTyped(span)) };
            self.namespaces.push(Namespace { function: Some(function), float, consts: lengths });
            return Ok(Callable::Inlined(self.namespaces.len() - 1));
        }
        for at in 0..signature.constants() - lengths.len() {
            let value = quote!(<#path>::__LENGTHS[#at]);
            lengths.push(self.const_length(
                format!("a length of {name}"),
                value,
                Prim::Usize,
                span,
            ));
        }
        let signature = signature.clone();
        self.pending.callees.push(PendingCallee { name, path, signature, float, lengths, span });
        Ok(Callable::Kernel(self.pending.callees.len() - 1))
    }

    /// The argument for a const parameter. syn takes a lone name there for a type's.
    pub(super) fn generic_const(&mut self, arg: &GenericArgument, ty: Prim) -> Result<TypeId> {
        let arg: syn::Expr = syn::parse2(quote!(#arg))?;
        let length = if ty == Prim::Usize { if_accepted(self.length(&arg))? } else { None };
        Ok(length.unwrap_or_else(|| self.const_argument(&arg, ty)))
    }

    /// A key means the same everywhere, so the kernel can ask for one that inlined code lacks.
    fn member_interface(&self, key: &MemberKey) -> Result<&'a Interface> {
        self.names.member(key).or_else(|_| self.own_names.member(key))
    }

    /// A function of a `#[kernel] impl`, and its signature.
    pub(super) fn member(
        &mut self,
        key: &MemberKey,
        written: &[&GenericArgument],
    ) -> Result<(Callable, &'a Signature)> {
        let Interface::Function(signature) = self.member_interface(key)? else {
            return refuse_at(
                key.path().span(),
                format!("a kernel cannot call the const `{}`; call a function", key.name),
            );
        };
        Ok((
            self.callee(key.name.clone(), key.projection("Kernel"), signature, written)?,
            signature,
        ))
    }

    pub(super) fn call_kernel(
        &mut self,
        callee: usize,
        values: Vec<Value>,
        span: Span,
    ) -> Result<Value> {
        let PendingCallee { signature, float, lengths, .. } = &self.pending.callees[callee];
        let (Signature { params, result, .. }, float, lengths) =
            (signature.clone(), *float, lengths.clone());
        if values.len() != params.len() {
            return Err(Diagnostic::IllTyped(span));
        }
        let writes = params.iter().any(|param| param.writable);
        let (mut args, mut write_backs) = (Vec::new(), Vec::new());
        for (value, param) in values.into_iter().zip(&params) {
            let declared = self.types.instantiate(&param.ty, float, &lengths);
            let arg = match value {
                Value::Borrowed(place) if param.writable && self.code.is_assignable(&place) => {
                    self.borrow(place, &mut write_backs)
                }
                _ if param.writable => return Err(Diagnostic::IllTyped(span)),
                value => match self.as_value(value.shared(), &span)? {
                    // In `f(y, *y)` the value is read before the borrow begins.
                    value if writes && self.code.can_change(&value) => self.code.as_temp(value),
                    value => value,
                },
            };
            args.push(self.conform(arg, declared)?);
        }

        let (call, ty) = (Call { callee, args }, self.types.instantiate(&result, float, &lengths));
        if !result.is_unit() && !writes {
            return Ok(Value::Expr(Expr { kind: ExprKind::Call(call), ty, span }));
        }
        let result =
            (!result.is_unit()).then(|| self.code.local("t".into(), ty, LocalKind::Immutable));
        self.code.emit(StmtKind::Call(result, call), span);
        for (place, copy) in write_backs {
            self.code.emit(StmtKind::Assign(place, copy), span);
        }
        Ok(result.map_or(Value::Unit, |result| Value::Expr(self.code.read(result, span))))
    }

    /// Lowers a `&mut` argument. WGSL can point only at a whole variable, so a field or element is
    /// copied out and written back. A `&mut` is exclusive, so nothing can tell.
    fn borrow(&mut self, place: Expr, write_backs: &mut Vec<(Expr, Expr)>) -> Expr {
        let (ty, span) = (place.ty, place.span);
        let local = match place.kind {
            ExprKind::Local(local) => local,
            _ => {
                let copy = self.code.local("t".into(), ty, LocalKind::Mutable);
                self.code.emit(StmtKind::Let(copy, Some(place.clone())), span);
                write_backs.push((place, self.code.read(copy, span)));
                copy
            }
        };
        Expr { kind: ExprKind::Borrow(local), ty, span }
    }
}
