//! Plain `const`s. A macro cannot see their values or types, so it leaves them to rustc: each
//! becomes an expression in the kernel's definition, whose type rustc checks against its use.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr as Syntax, Ident, UnOp};

use super::Lowerer;
use super::assumption::NodeId;
use super::compound::Indexable;
use super::infer::Bound;
use super::names::{enum_of, is_owned_by, spelled};
use super::operator::{is_comparison, operator};
use super::resolve::Origin;
use super::types::{referent, ungrouped, value_type};
use crate::diagnostic::Result;
use crate::ir::Prim::{F32, Usize};
use crate::ir::{Constant, Expr, ExprKind, Prim, Type, TypeId};

/// WGSL gives each thread its own copy of a table.
const LONGEST_TABLE: usize = 1024;
const TABLE_ADVICE: &str =
    "a kernel's table has 1 to 1,024 entries; compute the values, or pass a tensor";

/// What an expression is made of. The greater of two parts describes their whole.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum MadeOf {
    Literals,
    Consts,
    Locals,
}

impl Lowerer<'_> {
    /// `expr` as a constant, if it names a const, or hides one whose type no use would show.
    pub(super) fn constant(&mut self, expr: &Syntax) -> Result<Option<Expr>> {
        match expr {
            Syntax::Path(_) | Syntax::Field(_) | Syntax::Index(_) | Syntax::MethodCall(_) => {
                self.whole_constant(expr)
            }
            Syntax::Binary(binary) if compares(binary) => {
                let made_of = self.made_of(&binary.left).max(self.made_of(&binary.right));
                let ty = self.types.prim(Prim::Bool);
                Ok((made_of == MadeOf::Consts).then(|| self.hoist(expr, quote!(#expr), ty, false)))
            }
            _ => Ok(None),
        }
    }

    /// All of `expr` as one constant, if it is made of consts.
    pub(super) fn whole_constant(&mut self, expr: &Syntax) -> Result<Option<Expr>> {
        if self.made_of(expr) != MadeOf::Consts {
            return Ok(None);
        }
        let ty = match self.declared_type(expr)? {
            Some(ty) => self.types.known(&ty),
            None => self.types.unknown(Bound::Any),
        };
        Ok(Some(self.hoist(expr, quote!(#expr), ty, false)))
    }

    /// `expr as to`, left to rustc if it is constant or a table's entry. Its type is then free.
    pub(super) fn constant_as(&mut self, expr: &Syntax, to: Prim) -> Result<Option<Expr>> {
        if let Syntax::Index(entry) = ungrouped(expr)
            && self.made_of(&entry.index) == MadeOf::Locals
            && let Some(table) = self.table(&entry.expr, Some(to))?
        {
            return self.index(&table, &entry.index).map(Some);
        }
        let ty = self.types.prim(to);
        let is_constant = match self.made_of(expr) {
            // Spares a kernel the `f64` of `(1.0 / 3.0) as f32`.
            MadeOf::Literals => to.is_float() && !self.in_table,
            made_of => made_of == MadeOf::Consts,
        };
        Ok(is_constant.then(|| self.hoist(expr, quote!((#expr) as #to), ty, false)))
    }

    /// `to::function(expr)`, left to rustc if `expr` is constant. `callee` is that path as written.
    pub(super) fn constant_call(
        &mut self,
        to: Prim,
        callee: &Syntax,
        function: &Ident,
        expr: &Syntax,
    ) -> Option<Expr> {
        let on_generic = self.names.float().is_some_and(|float| is_owned_by(callee, float));
        let argument = match self.made_of(expr) {
            MadeOf::Locals => return None,
            // `F` can have only the conversions that `f32` has, so the literal is no `f64`.
            MadeOf::Literals if on_generic && function == "from" => quote!(#F32::from(#expr)),
            _ => quote!(#expr),
        };
        let ty = self.types.prim(to);
        Some(self.hoist(expr, quote!(#to::#function(#argument)), ty, false))
    }

    /// `expr` as a table, if it is constant, with its entries cast `to` a type or as they are.
    pub(super) fn table(&mut self, expr: &Syntax, to: Option<Prim>) -> Result<Option<Indexable>> {
        if self.made_of(expr) != MadeOf::Consts {
            return Ok(None);
        }
        let declared = match self.local_constant(expr).map(|item| referent(&item.ty).0) {
            Some(
                syn::Type::Array(syn::TypeArray { elem, .. })
                | syn::Type::Slice(syn::TypeSlice { elem, .. }),
            ) => value_type(elem, self.names).ok(),
            _ => None,
        };
        let entry = match to.map(Type::Prim).or(declared) {
            Some(ty) => self.types.known(&ty),
            None => self.types.unknown(Bound::Any),
        };
        let cast = to.iter();
        // Only an array or a slice fits the pattern. Any other type's entries could be the user's code.
        let len = quote!({ let [__entries @ ..] = &(#expr); <[_]>::len(__entries) });
        let (fits, advice) = (quote!(::core::matches!(#len, 1..=#LONGEST_TABLE)), TABLE_ADVICE);
        let fits = quote_spanned!(expr.span()=> ::core::assert!(#fits, #advice));
        let entry_at = quote!(|__at: #Usize| (&(#expr))[__at] #(as #cast)*);
        self.hoist(expr, quote!((#len, #entry_at)), entry, true);
        let table = self.pending.constants.len() - 1;
        self.pending.constants[table].0.checks.push(self.scopes.detach(fits));
        let count = self.types.prim(Prim::Usize);
        Ok(Some(Indexable::Table(table, self.hoist(expr, len, count, false))))
    }

    fn hoist(&mut self, source: &Syntax, rust: TokenStream, ty: TypeId, is_table: bool) -> Expr {
        let (name, rust, span) = (spelled(source), self.scopes.detach(rust), source.span());
        // A launch needs the value even where the kernel's branches would spare it, and must not be
        // the first to find that it panics.
        let parts = match ungrouped(source) {
            Syntax::Binary(binary) if compares(binary) => vec![&*binary.left, &*binary.right],
            _ => vec![source],
        };
        let risky = parts.into_iter().filter(|part| may_panic(part));
        let checks = risky.map(|part| self.scopes.detach(quote!({ let _ = #part; }))).collect();
        let origin = Origin { node: NodeId::of(source), span };
        self.pending.constants.push((Constant { name, rust, ty, is_table, checks }, origin));
        Expr { kind: ExprKind::Constant(self.pending.constants.len() - 1), ty, span }
    }

    fn made_of(&self, expr: &Syntax) -> MadeOf {
        let parts: [&Syntax; 2] = match ungrouped(expr) {
            Syntax::Lit(_) => return MadeOf::Literals,
            // No const has this name, and it cannot stand everywhere that one can.
            Syntax::Path(path) if path.path.is_ident("crate") => return MadeOf::Locals,
            Syntax::Path(path) => {
                let is_local = path.path.get_ident().is_some_and(|name| self.scopes.is_local(name));
                return if is_local { MadeOf::Locals } else { MadeOf::Consts };
            }
            Syntax::Unary(unary) if !matches!(unary.op, UnOp::Deref(_)) => {
                return self.made_of(&unary.expr);
            }
            Syntax::Cast(cast) => return self.made_of(&cast.expr),
            Syntax::Field(access) => return self.made_of(&access.base),
            Syntax::MethodCall(call) if call.method == "len" => {
                return self.made_of(&call.receiver);
            }
            // A comparison is a constant of its own: that of two enums cannot run at build time.
            Syntax::Binary(binary) if !compares(binary) => [&binary.right, &binary.left],
            Syntax::Index(access) => [&access.index, &access.expr],
            _ => return MadeOf::Locals,
        };
        match self.made_of(parts[0]) {
            MadeOf::Locals => MadeOf::Locals,
            first => first.max(self.made_of(parts[1])),
        }
    }

    fn local_constant(&self, expr: &Syntax) -> Option<&syn::ItemConst> {
        let Syntax::Path(path) = ungrouped(expr) else { return None };
        self.scopes.constant(path.path.get_ident()?)
    }

    /// The type of a const that the body declares, or whose spelling shows it, as `f32::MAX` does.
    fn declared_type(&self, expr: &Syntax) -> Result<Option<Type>> {
        if let Some(item) = self.local_constant(expr) {
            return value_type(&item.ty, self.names).map(Some);
        }
        let path = match ungrouped(expr) {
            Syntax::Path(path) => &path.path,
            Syntax::Cast(cast) => return value_type(&cast.ty, self.names).map(Some),
            Syntax::Unary(unary) => return self.declared_type(&unary.expr),
            Syntax::Binary(binary) => {
                let shifts = matches!(operator(&binary.op), Some(("shl" | "shr", _)));
                let mut operands =
                    [&binary.left].into_iter().chain((!shifts).then_some(&binary.right));
                return Ok(operands.find_map(|it| {
                    self.declared_type(it).ok()?.filter(|ty| ty.as_prim().is_some())
                }));
            }
            Syntax::MethodCall(_) => return Ok(Some(Type::Prim(Prim::Usize))),
            _ => return Ok(None),
        };
        if let Some(owner) = enum_of(path) {
            return self.names.ty(&owner).map(Some);
        }
        let names: Vec<_> = path.segments.iter().map(|part| &part.ident).collect();
        let (owner, name) = match names[..] {
            [.., owner, module, name] if module == "consts" => (owner, name),
            [.., owner, name] => (owner, name),
            _ => return Ok(None),
        };
        Ok(self.names.simple_type(owner).map(|owner| match name.to_string().as_str() {
            "BITS" | "DIGITS" | "MANTISSA_DIGITS" | "RADIX" => Type::Prim(Prim::U32),
            "MIN_EXP" | "MAX_EXP" | "MIN_10_EXP" | "MAX_10_EXP" => Type::Prim(Prim::I32),
            _ => owner,
        }))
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
