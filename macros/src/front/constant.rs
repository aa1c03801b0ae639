//! Finds the expressions that are made of consts, and what their spelling says of their types.

use proc_macro2::TokenStream;
use quote::quote;
use syn::spanned::Spanned;
use syn::{Expr as Syntax, Ident, UnOp};

use super::Lowerer;
use super::hoist::{Hoisted, Origin};
use super::infer::{Bound, Term};
use super::names::{enum_of, is_capitalized, is_owned_by, may_be_kernel_item, owner, spelled};
use super::operator::{is_comparison, operator};
use super::types::{member_name, ungrouped};
use crate::chain::{Interface, MemberKey, Request};
use crate::diagnostic::{Diagnostic, Result, if_accepted};
use crate::ir::Prim::F32;
use crate::ir::{Expr, Prim, Type, TypeId};

/// When an expression's value is known. A compound expression has the greatest of its parts'.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Constness {
    Literal,
    Const,
    Runtime,
}

impl Lowerer<'_> {
    /// Hoists `expr` if it is a const, a part of one, or a comparison of consts of unknown type.
    pub(super) fn constant(&mut self, expr: &Syntax) -> Result<Option<Expr>> {
        match expr {
            Syntax::Path(_)
            | Syntax::Field(_)
            | Syntax::Index(_)
            | Syntax::MethodCall(_)
            | Syntax::Macro(_) => self.whole_constant(expr),
            Syntax::Binary(binary) if compares(binary) => {
                let constness = self.constness(&binary.left).max(self.constness(&binary.right));
                let ty = self.types.prim(Prim::Bool);
                Ok((constness == Constness::Const).then(|| self.hoist(expr, quote!(#expr), ty)))
            }
            _ => Ok(None),
        }
    }

    /// Hoists all of `expr` as one constant, if it is made only of consts and literals.
    pub(super) fn whole_constant(&mut self, expr: &Syntax) -> Result<Option<Expr>> {
        if self.constness(expr) != Constness::Const {
            return Ok(None);
        }
        let ty = self.declared_type(expr)?.unwrap_or_else(|| self.types.unknown(Bound::Any));
        Ok(Some(self.hoist(expr, quote!(#expr), ty)))
    }

    /// Hoists `expr as to` for a const, whose own type then need not be known.
    pub(super) fn constant_as(&mut self, expr: &Syntax, to: Prim) -> Option<Expr> {
        let is_constant = match self.constness(expr) {
            // So that `(1.0 / 3.0) as f32` needs no `f64` on the device.
            Constness::Literal => to.is_float() && self.is_users(),
            constness => constness == Constness::Const,
        };
        let ty = self.types.prim(to);
        is_constant.then(|| self.hoist(expr, quote!((#expr) as #to), ty))
    }

    /// Hoists `to::function(expr)` if `expr` is constant. `callee` is that path as written.
    pub(super) fn constant_call(
        &mut self,
        to: Prim,
        callee: &Syntax,
        function: &Ident,
        expr: &Syntax,
    ) -> Option<Expr> {
        let on_generic = self.names.float().is_some_and(|float| is_owned_by(callee, float));
        let argument = match self.constness(expr) {
            Constness::Runtime => return None,
            // `F` can have only the conversions that `f32` has, so the literal is no `f64`.
            Constness::Literal if on_generic && function == "from" => quote!(#F32::from(#expr)),
            _ => quote!(#expr),
        };
        let ty = self.types.prim(to);
        Some(self.hoist(expr, quote!(#to::#function(#argument)), ty))
    }

    fn hoist(&mut self, source: &Syntax, rust: TokenStream, ty: TypeId) -> Expr {
        // A launch evaluates every constant, even in a branch that is not taken. So any that could
        // panic is also evaluated at build time.
        let parts = match ungrouped(source) {
            Syntax::Binary(binary) if compares(binary) => vec![&*binary.left, &*binary.right],
            _ => vec![source],
        };
        let checks =
            parts.into_iter().filter(|it| may_panic(it)).map(|it| quote!({ let _ = #it; }));
        let origin = self.site(source).map_or(Origin::Expression, Origin::Path);
        let constant = self.hoisted(spelled(source), rust, ty, source.span());
        self.add_constant(Hoisted { checks: checks.collect(), origin, ..constant })
    }

    fn constness(&self, expr: &Syntax) -> Constness {
        let parts: [&Syntax; 2] = match ungrouped(expr) {
            Syntax::Lit(_) => return Constness::Literal,
            Syntax::Macro(call) if call.mac.path.segments.iter().any(|it| it.ident == "cfg") => {
                return Constness::Const;
            }
            // A bare `crate` is never a const, and would be a syntax error once hoisted.
            Syntax::Path(path) if path.path.is_ident("crate") || self.is_named(&path.path) => {
                return Constness::Runtime;
            }
            Syntax::Path(_) => return Constness::Const,
            // An `impl` of the user's cannot run at build time.
            Syntax::Unary(unary) if self.has_marked_type(&unary.expr) => return Constness::Runtime,
            Syntax::Unary(unary) if !matches!(unary.op, UnOp::Deref(_)) => {
                return self.constness(&unary.expr);
            }
            Syntax::Cast(cast) => return self.constness(&cast.expr),
            Syntax::Field(access) => return self.constness(&access.base),
            Syntax::MethodCall(call)
                if call.method == "len" && !self.has_marked_type(&call.receiver) =>
            {
                return self.constness(&call.receiver);
            }
            // A comparison is hoisted alone, since `==` on enums cannot run at build time.
            Syntax::Binary(binary) if !compares(binary) => [&binary.right, &binary.left],
            Syntax::Index(access) if !self.has_marked_type(&access.expr) => {
                [&access.index, &access.expr]
            }
            _ => return Constness::Runtime,
        };
        match self.constness(parts[0]) {
            Constness::Runtime => Constness::Runtime,
            first => first.max(self.constness(parts[1])),
        }
    }

    fn has_marked_type(&self, expr: &Syntax) -> bool {
        let Syntax::Path(syn::ExprPath { path, .. }) = ungrouped(expr) else { return false };
        let owner = enum_of(path).and_then(|owner| self.names.get(&owner));
        matches!(owner, Some(Interface::Type(Type::Adt(_))))
            || matches!(self.marked_type(path), Some(Type::Adt(_)))
    }

    /// The type of a const that has `#[kernel]` on it or on its `impl`, once that has been asked for.
    fn marked_type(&self, path: &syn::Path) -> Option<&Type> {
        let key = self.associated_key(path).map(|key| key.path());
        match self.names.get(key.as_ref().unwrap_or(path)) {
            Some(Interface::Const(ty, _)) => Some(ty),
            _ => None,
        }
    }

    fn associated_key(&self, path: &syn::Path) -> Option<MemberKey> {
        let (Interface::Type(ty), name) =
            (self.names.get(&owner(path)?)?, &path.segments.last()?.ident)
        else {
            return None;
        };
        Some(MemberKey::named(ty, &name.to_string(), name.span())).filter(MemberKey::has_crate)
    }

    /// Asks for the types of the consts that were left to infer, and whose type passes `test`.
    ///
    /// That takes another pass, and fails for a const of an unmarked `impl`. So it is done only when
    /// inference has gone wrong, or may have.
    pub(super) fn request_const_types(&self, test: impl Fn(TypeId) -> bool) -> Result<()> {
        if self.scopes.is_foreign() {
            return Ok(());
        }
        let consts =
            self.pending.untyped_consts.iter().filter(|(_, ty)| test(*ty)).map(|(path, _)| path);
        let items = consts.clone().map(|path| owner(path).unwrap_or_else(|| path.clone()));
        self.own_names.request(items.filter(may_be_kernel_item))?;
        let mut keys = consts.filter_map(|path| self.associated_key(path));
        match keys.find(|key| self.own_names.get(&key.path()).is_none()) {
            Some(key) => Err(Diagnostic::Needs(Request::Member(key))),
            None => Ok(()),
        }
    }

    /// Asks for the types of the consts outside any `impl`, which never fails.
    pub(super) fn request_tables(&self) -> Result<()> {
        let paths = self.pending.untyped_consts.iter().map(|(path, _)| path.clone());
        self.own_names.request(paths.filter(may_be_kernel_item))
    }

    /// The type of a constant expression, as far as declarations and spelling show it.
    fn declared_type(&mut self, expr: &Syntax) -> Result<Option<TypeId>> {
        let prim = match ungrouped(expr) {
            Syntax::Path(path) => return self.path_type(path).map(Some),
            Syntax::Cast(cast) => return self.annotation(&cast.ty).map(Some),
            Syntax::Unary(unary) => return self.declared_type(&unary.expr),
            Syntax::Binary(binary) => {
                let shifts = matches!(operator(&binary.op), Some(("shl" | "shr", _)));
                let mut prim = None;
                for operand in [&binary.left].into_iter().chain((!shifts).then_some(&binary.right))
                {
                    let ty = if_accepted(self.declared_type(operand))?.flatten();
                    prim = prim.or(ty.and_then(|ty| self.types.as_prim(ty)));
                }
                prim
            }
            Syntax::Field(access) => {
                let whole = if_accepted(self.declared_type(&access.base))?.flatten();
                let whole = whole.map(|ty| self.zero(ty, access.member.span()));
                let field = whole
                    .map(|it| self.field(it, &member_name(&access.member), access.member.span()));
                return Ok(field.and_then(|field| Some(field.ok()?.ty)));
            }
            Syntax::Index(access) => {
                let whole = if_accepted(self.declared_type(&access.expr))?.flatten();
                let item = |ty| {
                    if let Term::Array(item, _) = self.types.term(ty) { Some(*item) } else { None }
                };
                return Ok(whole.and_then(item));
            }
            Syntax::MethodCall(call) => {
                // This notes the receiver, in case it is a struct with a `len` of its own.
                if_accepted(self.declared_type(&call.receiver))?;
                Some(Prim::Usize)
            }
            Syntax::Macro(_) => Some(Prim::Bool),
            _ => None,
        };
        Ok(prim.map(|prim| self.types.prim(prim)))
    }

    fn path_type(&mut self, expr: &syn::ExprPath) -> Result<TypeId> {
        let path = &expr.path;
        let local = path.get_ident().and_then(|name| self.scopes.constant(name));
        if let Some(written) = local.map(|it| it.ty.clone()) {
            // A table's entries may have any type, so long as they are cast.
            let ty = if_accepted(self.const_annotation(&written))?;
            return Ok(ty.unwrap_or_else(|| self.types.unknown(Bound::Any)));
        }
        let param = self
            .const_param(&Syntax::Path(expr.clone()))
            .map(|at| Type::Prim(self.names.lengths()[at].1));
        let known = match enum_of(path) {
            Some(_) if self.option_variant(path).is_some() => None,
            Some(owner) => Some(self.names.ty(&owner)?),
            None => param
                .or_else(|| self.marked_type(path).cloned())
                .or_else(|| self.spelled_type(path)),
        };
        if let Some(ty) = known {
            return Ok(self.types.known(&ty));
        }
        let ty = self.types.unknown(Bound::Any);
        let name = path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default();
        if expr.qself.is_none() && !name.contains(char::is_lowercase) && !self.scopes.is_foreign() {
            self.pending.untyped_consts.push((path.clone(), ty));
        }
        Ok(ty)
    }

    /// The type of a const such as `f32::MAX` or `f64::consts::PI`.
    fn spelled_type(&self, path: &syn::Path) -> Option<Type> {
        let names: Vec<_> = path.segments.iter().map(|part| &part.ident).collect();
        let (owner, name) = match names[..] {
            [.., owner, module, name] if module == "consts" => (owner, name),
            [.., owner, name] if is_capitalized(name) => (owner, name),
            _ => return None,
        };
        self.names.simple_type(owner).map(|owner| match name.to_string().as_str() {
            "BITS" | "DIGITS" | "MANTISSA_DIGITS" | "RADIX" => Type::Prim(Prim::U32),
            "MIN_EXP" | "MAX_EXP" | "MIN_10_EXP" | "MAX_10_EXP" => Type::Prim(Prim::I32),
            _ => owner,
        })
    }
}

fn compares(binary: &syn::ExprBinary) -> bool {
    operator(&binary.op).is_some_and(|(name, _)| is_comparison(name))
}

fn may_panic(expr: &Syntax) -> bool {
    match ungrouped(expr) {
        Syntax::Binary(binary) => match operator(&binary.op) {
            Some(("add" | "sub" | "mul" | "div" | "rem" | "shl" | "shr", _)) => true,
            _ => may_panic(&binary.left) || may_panic(&binary.right),
        },
        Syntax::Unary(unary) => matches!(unary.op, UnOp::Neg(_)) || may_panic(&unary.expr),
        Syntax::Cast(cast) => may_panic(&cast.expr),
        Syntax::Field(access) => may_panic(&access.base),
        Syntax::Index(_) => true,
        _ => false,
    }
}
