//! Patterns in `let`s and parameters.

use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Ident, Pat, Token};

use super::infer::{Bound, Term};
use super::types::{member_name, referent, value_type};
use super::{Lowerer, Value};
use crate::ir::{LocalKind, TypeId};
use crate::rejection::{Rejection, Result, refuse};

/// The name, if the pattern is only a name.
pub fn plain_name(pattern: &Pat) -> Option<&Ident> {
    match pattern {
        Pat::Ident(binding) => Some(&binding.ident),
        _ => None,
    }
}

pub fn local_name(name: &Ident) -> String {
    name.unraw().to_string()
}

impl Lowerer<'_> {
    /// Brings the names in `pattern` into scope, holding the parts of `value`.
    pub(super) fn bind(&mut self, pattern: &Pat, value: Value) -> Result<()> {
        let span = pattern.span();
        match pattern {
            Pat::Wild(_) => Ok(()),
            Pat::Paren(inner) => self.bind(&inner.pat, value),
            Pat::Type(typed) => {
                if let Value::Is(expr) | Value::Borrowed(expr) = &value {
                    let ty = self.annotation(&typed.ty)?;
                    self.types.unify(ty, expr.ty, expr.span)?;
                }
                self.bind(&typed.pat, value)
            }
            Pat::Reference(inner) => self.bind(&inner.pat, value.dereferenced()),
            Pat::Ident(binding) if binding.by_ref.is_none() && binding.subpat.is_none() => {
                let kind = binding.mutability.map_or(LocalKind::Fixed, |_| LocalKind::Variable);
                let value = match value {
                    Value::Is(expr) => {
                        Value::Is(self.code.declare(&local_name(&binding.ident), kind, expr))
                    }
                    other => other,
                };
                self.scopes.bind(&binding.ident, value);
                Ok(())
            }
            Pat::Tuple(tuple) if tuple.elems.is_empty() => Ok(()),
            Pat::Tuple(tuple) => self.bind_in_order(&tuple.elems, value, span),
            Pat::TupleStruct(tuple) => {
                self.expect_struct(&value, &tuple.path)?;
                self.bind_in_order(&tuple.elems, value, span)
            }
            Pat::Struct(record) => {
                self.expect_struct(&value, &record.path)?;
                let fields = record.fields.iter().map(|f| (member_name(&f.member), &*f.pat));
                self.bind_fields(fields, value, span)
            }
            _ => refuse(pattern, "kernels cannot use this pattern; bind a name, tuple or struct"),
        }
    }

    /// Declares the names in a `let` with no value, and returns the pattern's type.
    pub(super) fn bind_unset(&mut self, pattern: &Pat) -> Result<TypeId> {
        match pattern {
            Pat::Type(typed) => {
                let (declared, ty) = (self.annotation(&typed.ty)?, self.bind_unset(&typed.pat)?);
                self.types.unify(declared, ty, typed.ty.span())?;
                Ok(ty)
            }
            Pat::Tuple(tuple) if !tuple.elems.is_empty() => {
                let items = tuple.elems.iter().map(|item| self.bind_unset(item));
                let items = items.collect::<Result<_>>()?;
                Ok(self.types.add(Term::Tuple(items)))
            }
            Pat::Ident(syn::PatIdent { ident, by_ref: None, subpat: None, .. }) => {
                let ty = self.types.unknown(Bound::Any);
                let local = self.code.declare_unset(&local_name(ident), ty, ident.span());
                self.scopes.bind(ident, Value::Is(local));
                Ok(ty)
            }
            _ => refuse(pattern, "a `let` with no value declares a name or a tuple of names"),
        }
    }

    fn annotation(&mut self, written: &syn::Type) -> Result<TypeId> {
        match referent(written).0 {
            syn::Type::Infer(_) => Ok(self.types.unknown(Bound::Any)),
            syn::Type::Tuple(tuple) if !tuple.elems.is_empty() => {
                let items = tuple.elems.iter().map(|item| self.annotation(item));
                let items = items.collect::<Result<_>>()?;
                Ok(self.types.add(Term::Tuple(items)))
            }
            ty => Ok(self.types.known(&value_type(ty, self.names)?)),
        }
    }

    fn expect_struct(&mut self, value: &Value, path: &syn::Path) -> Result<()> {
        let ty = self.types.known(&self.names.ty(path)?);
        match value {
            Value::Is(expr) | Value::Borrowed(expr) => self.types.unify(ty, expr.ty, expr.span),
            Value::Unit | Value::Never => Ok(()),
        }
    }

    fn bind_in_order(
        &mut self,
        patterns: &Punctuated<Pat, Token![,]>,
        value: Value,
        span: Span,
    ) -> Result<()> {
        let (Value::Is(whole) | Value::Borrowed(whole)) = &value else {
            return Err(Rejection::IllTyped(span));
        };
        let rest = patterns.iter().position(|pattern| matches!(pattern, Pat::Rest(_)));
        if rest.is_none() && matches!(self.types.term(whole.ty), Term::Unknown(_)) {
            let items = patterns.iter().map(|_| self.types.unknown(Bound::Any)).collect();
            let tuple = self.types.add(Term::Tuple(items));
            self.types.unify(tuple, whole.ty, span)?;
        }
        let count = self.fields_of(whole)?.len();
        let fields = patterns.iter().enumerate().filter_map(|(written, pattern)| {
            let position = match rest {
                Some(rest) if written == rest => return None,
                Some(rest) if written > rest => (count + written).saturating_sub(patterns.len()),
                _ => written,
            };
            Some((position.to_string(), pattern))
        });
        self.bind_fields(fields, value, span)
    }

    fn bind_fields<'p>(
        &mut self,
        fields: impl Iterator<Item = (String, &'p Pat)>,
        value: Value,
        span: Span,
    ) -> Result<()> {
        let (whole, wrap): (_, fn(_) -> _) = match value {
            Value::Is(whole) => (self.code.pin(whole), Value::Is),
            Value::Borrowed(place) => (place, Value::Borrowed),
            Value::Unit | Value::Never => return Err(Rejection::IllTyped(span)),
        };
        for (name, pattern) in fields {
            let field = self.field(whole.clone(), &name, pattern.span())?;
            // In editions before 2024, `mut` makes a copy where a bare name would borrow.
            let copies = matches!(pattern, Pat::Ident(name) if name.mutability.is_some());
            self.bind(pattern, if copies { Value::Is(field) } else { wrap(field) })?;
        }
        Ok(())
    }
}
