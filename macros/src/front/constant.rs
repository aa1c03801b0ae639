//! Lowers uses of `const`s. A macro cannot see their values or types, so each is *hoisted* into the
//! kernel's `Def` as a Rust expression, which rustc evaluates and checks against the inferred type.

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
use super::resolve::ConstantOrigin;
use super::types::{referent, ungrouped, value_type};
use crate::diagnostic::Result;
use crate::ir::Prim::{F32, Usize};
use crate::ir::{Constant, Expr, ExprKind, Prim, Type, TypeId};

/// Limits a const table, since WGSL gives each thread its own copy.
const MAX_TABLE_LEN: usize = 1024;
const TABLE_ADVICE: &str =
    "a kernel's table has 1 to 1,024 entries; compute the values, or pass a tensor";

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
            Syntax::Path(_) | Syntax::Field(_) | Syntax::Index(_) | Syntax::MethodCall(_) => {
                self.whole_constant(expr)
            }
            Syntax::Binary(binary) if compares(binary) => {
                let constness = self.constness(&binary.left).max(self.constness(&binary.right));
                let ty = self.types.prim(Prim::Bool);
                Ok((constness == Constness::Const)
                    .then(|| self.hoist(expr, quote!(#expr), ty, false)))
            }
            _ => Ok(None),
        }
    }

    /// Hoists all of `expr` as one constant, if it is made only of consts and literals.
    pub(super) fn whole_constant(&mut self, expr: &Syntax) -> Result<Option<Expr>> {
        if self.constness(expr) != Constness::Const {
            return Ok(None);
        }
        let ty = match self.declared_type(expr)? {
            Some(ty) => self.types.known(&ty),
            None => self.types.unknown(Bound::Any),
        };
        Ok(Some(self.hoist(expr, quote!(#expr), ty, false)))
    }

    /// Hoists `expr as to` for a const or a table entry, whose own type then need not be known.
    pub(super) fn constant_as(&mut self, expr: &Syntax, to: Prim) -> Result<Option<Expr>> {
        if let Syntax::Index(entry) = ungrouped(expr)
            && self.constness(&entry.index) == Constness::Runtime
            && let Some(table) = self.table(&entry.expr, Some(to))?
        {
            return self.index(&table, &entry.index).map(Some);
        }
        let ty = self.types.prim(to);
        let is_constant = match self.constness(expr) {
            // So that `(1.0 / 3.0) as f32` needs no `f64` on the device.
            Constness::Literal => to.is_float() && !self.is_op_body,
            constness => constness == Constness::Const,
        };
        Ok(is_constant.then(|| self.hoist(expr, quote!((#expr) as #to), ty, false)))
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
        Some(self.hoist(expr, quote!(#to::#function(#argument)), ty, false))
    }

    /// Hoists `expr` as a const table if it is constant, casting its entries if `to` is given.
    pub(super) fn table(&mut self, expr: &Syntax, to: Option<Prim>) -> Result<Option<Indexable>> {
        if self.constness(expr) != Constness::Const {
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
        // The pattern admits only arrays and slices: another type's `Index` could be user code.
        let len = quote!({ let [__entries @ ..] = &(#expr); <[_]>::len(__entries) });
        let (fits, advice) = (quote!(::core::matches!(#len, 1..=#MAX_TABLE_LEN)), TABLE_ADVICE);
        let fits = quote_spanned!(expr.span()=> ::core::assert!(#fits, #advice));
        let entry_at = quote!(|__at: #Usize| (&(#expr))[__at] #(as #cast)*);
        self.hoist(expr, quote!((#len, #entry_at)), entry, true);
        let table = self.pending.constants.len() - 1;
        self.pending.constants[table].0.checks.push(self.scopes.with_consts(fits));
        let count = self.types.prim(Prim::Usize);
        Ok(Some(Indexable::Table(table, self.hoist(expr, len, count, false))))
    }

    fn hoist(&mut self, source: &Syntax, rust: TokenStream, ty: TypeId, is_table: bool) -> Expr {
        let (name, rust, span) = (spelled(source), self.scopes.with_consts(rust), source.span());
        // A launch evaluates every constant, even in a branch that is not taken. So any that could
        // panic is also evaluated at build time.
        let parts = match ungrouped(source) {
            Syntax::Binary(binary) if compares(binary) => vec![&*binary.left, &*binary.right],
            _ => vec![source],
        };
        let risky = parts.into_iter().filter(|part| may_panic(part));
        let checks =
            risky.map(|part| self.scopes.with_consts(quote!({ let _ = #part; }))).collect();
        let origin = ConstantOrigin { node: NodeId::of(source), span };
        self.pending.constants.push((Constant { name, rust, ty, is_table, checks }, origin));
        Expr { kind: ExprKind::Constant(self.pending.constants.len() - 1), ty, span }
    }

    fn constness(&self, expr: &Syntax) -> Constness {
        let parts: [&Syntax; 2] = match ungrouped(expr) {
            Syntax::Lit(_) => return Constness::Literal,
            // A bare `crate` is never a const, and would be a syntax error once hoisted.
            Syntax::Path(path) if path.path.is_ident("crate") => return Constness::Runtime,
            Syntax::Path(path) => {
                let is_local = path.path.get_ident().is_some_and(|name| self.scopes.is_local(name));
                return if is_local { Constness::Runtime } else { Constness::Const };
            }
            Syntax::Unary(unary) if !matches!(unary.op, UnOp::Deref(_)) => {
                return self.constness(&unary.expr);
            }
            Syntax::Cast(cast) => return self.constness(&cast.expr),
            Syntax::Field(access) => return self.constness(&access.base),
            Syntax::MethodCall(call) if call.method == "len" => {
                return self.constness(&call.receiver);
            }
            // A comparison is hoisted alone, since `==` on enums cannot run at build time.
            Syntax::Binary(binary) if !compares(binary) => [&binary.right, &binary.left],
            Syntax::Index(access) => [&access.index, &access.expr],
            _ => return Constness::Runtime,
        };
        match self.constness(parts[0]) {
            Constness::Runtime => Constness::Runtime,
            first => first.max(self.constness(parts[1])),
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
