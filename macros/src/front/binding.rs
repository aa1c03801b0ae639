//! Declares the names that patterns bind, and reads the types that are written in a body.

use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Ident, Pat};

use super::infer::{Bound, Term};
use super::pattern::{Case, Context};
use super::placeholder::Opaque;
use super::slice::Slice;
use super::types::{literal_len, only_type_argument, referent, value_type};
use super::{Lowerer, Value};
use crate::diagnostic::{Result, if_accepted, refuse};
use crate::ir::{Len, LocalKind, TypeId};

pub fn local_name(name: &Ident) -> String {
    name.unraw().to_string()
}

impl Lowerer<'_> {
    /// Brings the names in an irrefutable pattern into scope.
    pub(super) fn bind(&mut self, pattern: &Pat, value: Value) -> Result<()> {
        let Ok([case]) = <[Case; 1]>::try_from(self.cases(pattern, value, Context::Irrefutable)?)
        else {
            return refuse(pattern, "a kernel's `let` cannot choose between patterns; use `match`");
        };
        self.bind_all(case.bindings)
    }

    pub(super) fn bind_all(&mut self, bindings: Vec<(Ident, LocalKind, Value)>) -> Result<()> {
        for (name, kind, value) in bindings {
            let value = self.declare(&name, kind, value)?;
            self.scopes.bind(&name, value);
        }
        Ok(())
    }

    fn declare(&mut self, name: &Ident, kind: LocalKind, value: Value) -> Result<Value> {
        let is_mutable = kind == LocalKind::Mutable;
        Ok(match value {
            Value::Expr(_) if !is_mutable && !self.is_users() => self.settled(value),
            // The name stands for the const, so that each use can still show what it is.
            Value::Expr(value)
                if !is_mutable && self.is_hoisted(&value) && self.may_be_table(value.ty) =>
            {
                Value::Expr(value)
            }
            Value::Expr(value) => {
                let value = self.copy_if_table(value)?;
                Value::Expr(self.code.declare(&local_name(name), kind, value))
            }
            Value::Tuple(_) if is_mutable && value.exists_at_run_time() => {
                let whole = self.as_value(value, name)?;
                Value::Expr(self.code.declare(&local_name(name), kind, whole))
            }
            Value::Tuple(parts) if is_mutable => Value::Tuple(
                parts.into_iter().map(|it| self.declare(name, kind, it)).collect::<Result<_>>()?,
            ),
            Value::Tuple(_) => self.settled(value),
            Value::Iterator(_) | Value::Range(_) if is_mutable => {
                self.started(value, name.span())?
            }
            other => other,
        })
    }

    fn may_be_table(&self, ty: TypeId) -> bool {
        matches!(self.types.term(ty), Term::Unknown(Bound::Any) | Term::Array(..))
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
                let items =
                    tuple.elems.iter().map(|item| self.bind_unset(item)).collect::<Result<_>>()?;
                Ok(self.types.add(Term::Tuple(items)))
            }
            Pat::Ident(syn::PatIdent { ident, by_ref: None, subpat: None, .. }) => {
                let ty = self.types.unknown(Bound::Any);
                let local = self.code.declare_unset(&local_name(ident), ty, ident.span());
                self.scopes.bind(ident, Value::Expr(local));
                Ok(ty)
            }
            _ => refuse(pattern, "a `let` with no value declares a name or a tuple of names"),
        }
    }

    /// Gives a value the type that is written for it, with Rust's coercions.
    pub(super) fn coerce(&mut self, value: Value, written: &syn::Type) -> Result<Value> {
        let (ty, is_exclusive) = referent(written);
        if let Some(opaque) = Opaque::of(ty)?.filter(|_| !matches!(value, Value::Never)) {
            return self.coerce_opaque(value, opaque, ty);
        }
        Ok(match (ty, value) {
            (syn::Type::Infer(_), value) if !matches!(written, syn::Type::Reference(_)) => value,
            (_, Value::Never) => Value::Never,
            (syn::Type::Slice(written), value) => {
                let (slice, item) =
                    (self.as_slice(value, written.span())?, self.annotation(&written.elem)?);
                self.types.unify(item, slice.item, written.span())?;
                Slice { is_exclusive, ..slice }.into()
            }
            (syn::Type::Tuple(written), Value::Tuple(parts))
                if parts.len() == written.elems.len() =>
            {
                let parts =
                    parts.into_iter().zip(&written.elems).map(|(part, ty)| self.coerce(part, ty));
                Value::Tuple(parts.collect::<Result<_>>()?)
            }
            (_, Value::Borrowed(place)) if is_exclusive => {
                let ty = self.annotation(ty)?;
                Value::Borrowed(self.conform(place, ty)?)
            }
            (_, Value::Expr(value) | Value::Borrowed(value)) => {
                let ty = self.annotation(ty)?;
                Value::Expr(self.conform(value, ty)?)
            }
            (_, other) => other,
        })
    }

    /// A type as written in a body, where parts may be `_`. References are erased.
    pub(super) fn annotation(&mut self, written: &syn::Type) -> Result<TypeId> {
        let term = match referent(written).0 {
            syn::Type::Infer(_) => Term::Unknown(Bound::Any),
            inner @ syn::Type::Reference(_) => return self.annotation(inner),
            syn::Type::Tuple(tuple) => Term::Tuple(
                tuple.elems.iter().map(|item| self.annotation(item)).collect::<Result<_>>()?,
            ),
            syn::Type::Array(array) => {
                Term::Array(self.annotation(&array.elem)?, self.length(&array.len)?)
            }
            ty @ syn::Type::Path(named) => {
                match named.path.segments.last().and_then(only_type_argument) {
                    Some(value) if self.names.is_option(&named.path) => {
                        Term::Option(self.annotation(value)?)
                    }
                    _ => return Ok(self.types.known(&value_type(ty, self.names)?)),
                }
            }
            ty => return Ok(self.types.known(&value_type(ty, self.names)?)),
        };
        let ty = self.types.add(term);
        self.types.size(ty).check(written.span())?;
        Ok(ty)
    }

    /// The type of a const that the body declares. A table may be too long for a value, and then
    /// its length is left unknown.
    pub(super) fn const_annotation(&mut self, written: &syn::Type) -> Result<TypeId> {
        let (item, len) = match referent(written).0 {
            syn::Type::Array(array) => {
                (&array.elem, if_accepted(literal_len(&array.len))?.flatten())
            }
            syn::Type::Slice(slice) => (&slice.elem, None),
            other => return self.annotation(other),
        };
        let item = self.const_annotation(item)?;
        let len = len.filter(|len| self.types.size(item).fits_times(*len));
        let len = self
            .types
            .add(len.map_or(Term::Unknown(Bound::Any), |it| Term::Length(Len::Known(it))));
        Ok(self.types.add(Term::Array(item, len)))
    }
}
