//! Builds structs, `Option`s and the variants of enums with fields, and tells those variants apart.

use proc_macro2::Span;
use syn::Path;
use syn::ext::IdentExt;
use syn::spanned::Spanned;

use super::assumption::VariantClaim;
use super::infer::{Bound, Term};
use super::names::{is_capitalized, owner, strip_generics};
use super::scope::Scopes;
use super::types::only_type_argument;
use super::{Lowerer, Value};
use crate::chain::Interface;
use crate::diagnostic::{Diagnostic, Result, if_accepted};
use crate::ir::{Expr, ExprKind, Prim, Type, TypeId};

/// A struct, or one variant of an enum or an `Option`.
pub struct Constructor {
    pub ty: TypeId,
    /// The variant's position. `None` comes before `Some`.
    pub variant: Option<usize>,
}

impl Lowerer<'_> {
    /// The position of `None` or `Some`, if `path` is spelled as one and no known enum has the name.
    pub(super) fn option_variant(&self, path: &Path) -> Option<usize> {
        let name = &path.segments.last()?.ident;
        let position = ["None", "Some"].iter().position(|it| name == it)?;
        let is_standard = match owner(path) {
            Some(owner) => self.names.is_option(&owner),
            None => {
                path.segments.len() == 1
                    && !(self.is_users() && self.names.enum_with(name).is_some())
            }
        };
        is_standard.then_some(position)
    }

    pub(super) fn is_none(&self, path: &Path) -> bool {
        self.option_variant(path) == Some(0)
    }

    pub(super) fn none(&mut self, path: &Path) -> Result<Expr> {
        let constructor = self.constructor(path, &self.scopes.items())?;
        let constructor = constructor.ok_or(Diagnostic::IllTyped(path.span()))?;
        Ok(self.zero(constructor.ty, path.span()))
    }

    /// The struct or variant that `path` names, if it names one.
    pub(super) fn constructor(
        &mut self,
        path: &Path,
        scopes: &Scopes,
    ) -> Result<Option<Constructor>> {
        let Some(name) = path.segments.last().map(|last| &last.ident) else { return Ok(None) };
        let ty = if self.option_variant(path).is_some() {
            let written = path.segments.iter().find_map(only_type_argument);
            let value = written.map(|ty| self.annotation(ty)).transpose()?;
            let value = value.unwrap_or_else(|| self.types.unknown(Bound::Any));
            Some(self.types.add(Term::Option(value)))
        } else {
            let ty = match owner(path) {
                Some(owner) => if_accepted(self.names.ty(&owner))?,
                None => match self.names.probe(path)? {
                    Some(Interface::Type(ty @ Type::Adt(adt))) if adt.variants.is_empty() => {
                        return Ok(Some(Constructor { ty: self.types.known(ty), variant: None }));
                    }
                    Some(Interface::Function(_)) => None,
                    _ => self.names.enum_with(name).filter(|_| is_capitalized(name)).cloned(),
                },
            };
            ty.map(|ty| self.types.known(&ty))
        };
        Ok(ty.and_then(|ty| self.variant_of(ty, path, scopes)))
    }

    /// The variant of an `Option` or of an enum with fields that has the name at the end of `path`.
    pub(super) fn variant_of(
        &mut self,
        ty: TypeId,
        path: &Path,
        scopes: &Scopes,
    ) -> Option<Constructor> {
        let name = path.segments.last()?.ident.unraw().to_string();
        let position = match self.types.term(ty) {
            // The `Result` of `try_from` is held as an `Option`.
            Term::Option(_) => ["None", "Some", "Err", "Ok"].iter().position(|it| name == *it)? % 2,
            Term::Adt(adt) if adt.has_tag() => adt.variant(&name)?,
            _ => return None,
        };
        if (self.is_users() || owner(path).is_some()) && !scopes.is_foreign() {
            let (path, scopes) = (strip_generics(path), scopes.clone());
            self.assumptions.variants.push(VariantClaim { path, ty, position, scopes });
        }
        Some(Constructor { ty, variant: Some(position) })
    }

    /// For each field of a struct or a variant, its name as written and as [`Self::field`] knows it.
    pub(super) fn members(&self, constructor: &Constructor) -> Vec<(String, String)> {
        match (self.types.term(constructor.ty), constructor.variant) {
            (Term::Option(_), Some(1)) => vec![("0".into(), "value".into())],
            (Term::Adt(adt), variant) => {
                let own = variant.map_or(0..adt.fields.len(), |at| adt.variants[at].fields.clone());
                let names = adt.fields[own].iter().map(|field| field.name.clone());
                names
                    .map(|name| (name.rsplit('.').next().unwrap_or_default().into(), name))
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    /// The test of whether `whole` is the variant at `position`.
    pub(super) fn is_variant(&mut self, whole: &Expr, position: usize) -> Result<Expr> {
        let span = whole.span;
        if let Term::Option(_) = self.types.term(whole.ty) {
            let is_some = self.field(whole.clone(), "is_some", span)?;
            return if position == 1 { Ok(is_some) } else { self.op("not", vec![is_some], span) };
        }
        let operands = vec![
            self.field(whole.clone(), "tag", span)?,
            self.number(position as i128, Prim::I32, span),
        ];
        self.op("eq", operands, span)
    }

    /// An `Option`, whose value is kept even if it is `None`.
    pub(super) fn option(&mut self, is_some: Expr, value: Value) -> Result<Expr> {
        self.expect(&is_some, Prim::Bool)?;
        let (span, mut parts) = (is_some.span, vec![is_some]);
        if !matches!(value, Value::Unit) {
            parts.push(self.as_value(value, &span)?);
        }
        let value = parts.get(1).map_or_else(|| self.types.known(&Type::UNIT), |value| value.ty);
        let ty = self.types.add(Term::Option(value));
        self.types.size(ty).check(span)?;
        Ok(Expr { kind: ExprKind::Construct(parts), ty, span })
    }

    /// Calls a constructor as a function.
    pub(super) fn construct_from(
        &mut self,
        constructor: &Constructor,
        args: Vec<Value>,
        span: Span,
    ) -> Result<Expr> {
        if let (Term::Option(_), [value]) = (self.types.term(constructor.ty), &args[..]) {
            let is_some = self.flag(true, span);
            let option = self.option(is_some, value.clone())?;
            return self.conform(option, constructor.ty);
        }
        let fields = (0..).map(|at: usize| at.to_string()).zip(self.as_values(args, span)?);
        self.construct(constructor, fields.collect(), None, span)
    }

    /// Builds a struct or a variant from some named fields, and a `base` that has the others.
    pub(super) fn construct(
        &mut self,
        constructor: &Constructor,
        given: Vec<(String, Expr)>,
        base: Option<Expr>,
        span: Span,
    ) -> Result<Expr> {
        let (ty, members) = (constructor.ty, self.members(constructor));
        let base =
            base.map(|base| self.conform(base, ty)).transpose()?.map(|it| self.code.as_temp(it));
        let mut parts = Vec::new();
        for (name, declared) in self.fields_of(&self.zero(ty, span))? {
            let member = members.iter().find(|(_, own)| *own == name);
            let given =
                member.and_then(|(written, _)| given.iter().find(|(name, _)| name == written));
            let value = match (given, &base, constructor.variant) {
                (Some((_, value)), ..) => value.clone(),
                (None, Some(base), _) => self.field(base.clone(), &name, span)?,
                (None, None, Some(tag)) if parts.is_empty() => {
                    self.number(tag as i128, Prim::I32, span)
                }
                (None, None, _) if member.is_none() => self.zero(declared, span),
                (None, None, _) => return Err(Diagnostic::IllTyped(span)),
            };
            parts.push(self.conform(value, declared)?);
        }
        if parts.is_empty() {
            return Err(Diagnostic::IllTyped(span));
        }
        Ok(Expr { kind: ExprKind::Construct(parts), ty, span })
    }
}
