//! Plain `const`s. A macro cannot see their values or types, so it leaves them to rustc: each
//! becomes an expression in the kernel's definition, whose type rustc checks against its use.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::spanned::Spanned;
use syn::{Expr as Syntax, UnOp};

use super::Lowerer;
use super::infer::Bound;
use super::names::spelled;
use super::operator::operator;
use super::types::{ungrouped, value_type};
use crate::ir::{Constant, Expr, ExprKind, Prim, TypeId};
use crate::rejection::Result;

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
        let is_whole = match expr {
            Syntax::Path(_) | Syntax::Field(_) | Syntax::Index(_) => true,
            Syntax::Binary(binary) => {
                matches!(operator(&binary.op), Some(("eq" | "ne" | "lt" | "le" | "gt" | "ge", _)))
            }
            _ => false,
        };
        if !is_whole || self.made_of(expr) != MadeOf::Consts {
            return Ok(None);
        }
        let ty = match expr {
            Syntax::Path(path) => self.declared_type(&path.path)?,
            _ => None,
        };
        let ty = ty.unwrap_or_else(|| self.types.unknown(Bound::Any));
        Ok(Some(self.hoist(spelled(expr), expr.to_token_stream(), ty, expr.span())))
    }

    /// `expr as to` as one constant, if it is made of consts. They may then have any type.
    pub(super) fn constant_as(&mut self, expr: &Syntax, to: Prim) -> Option<Expr> {
        (self.made_of(expr) == MadeOf::Consts).then(|| {
            let (ty, name) = (self.types.prim(to), format_ident!("{}", to.name()));
            self.hoist(spelled(expr), quote!((#expr) as #name), ty, expr.span())
        })
    }

    fn hoist(&mut self, name: String, rust: TokenStream, ty: TypeId, span: Span) -> Expr {
        self.constants.push((Constant { name, rust: self.scopes.detach(rust), ty }, span));
        Expr { kind: ExprKind::Constant(self.constants.len() - 1), ty, span }
    }

    fn made_of(&self, expr: &Syntax) -> MadeOf {
        match ungrouped(expr) {
            Syntax::Lit(_) => MadeOf::Literals,
            Syntax::Path(path) => match path.path.get_ident() {
                Some(name) if self.scopes.local(name).is_some() => MadeOf::Locals,
                _ => MadeOf::Consts,
            },
            Syntax::Unary(unary) if !matches!(unary.op, UnOp::Deref(_)) => {
                self.made_of(&unary.expr)
            }
            Syntax::Binary(binary) => self.made_of(&binary.left).max(self.made_of(&binary.right)),
            Syntax::Cast(cast) => self.made_of(&cast.expr),
            Syntax::Field(access) => self.made_of(&access.base),
            Syntax::Index(access) => self.made_of(&access.expr).max(self.made_of(&access.index)),
            _ => MadeOf::Locals,
        }
    }

    /// The type of a const that the body declares, or whose path shows it, as `f32::MAX` does.
    fn declared_type(&mut self, path: &syn::Path) -> Result<Option<TypeId>> {
        if let Some(item) = path.get_ident().and_then(|name| self.scopes.constant(name)) {
            let ty = value_type(&item.ty, self.names)?;
            return Ok(Some(self.types.known(&ty)));
        }
        let names: Vec<_> = path.segments.iter().map(|part| part.ident.to_string()).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let prim = match names[..] {
            [.., _, "BITS" | "DIGITS" | "MANTISSA_DIGITS" | "RADIX"] => Some(Prim::U32),
            [.., _, "MIN_EXP" | "MAX_EXP" | "MIN_10_EXP" | "MAX_10_EXP"] => Some(Prim::I32),
            [.., owner, "consts", _] | [.., owner, _] => Prim::named(owner),
            _ => None,
        };
        let is_standard = names.iter().any(|name| Prim::named(name).is_some());
        Ok(prim.filter(|_| is_standard).map(|prim| self.types.prim(prim)))
    }
}
