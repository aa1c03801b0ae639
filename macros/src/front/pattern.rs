//! Lowers patterns to tests and bindings.

use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr as Syntax, Ident, Pat, RangeLimits, Token};

use super::infer::{Bound, Term};
use super::names::is_capitalized;
use super::types::{array_len, member_name, referent, value_type};
use super::{Lowerer, Value};
use crate::diagnostic::{Diagnostic, Result, refuse, refuse_at};
use crate::ir::{Expr, LocalKind, TypeId};

/// Limits a pattern's cases, since each gets a copy of the arm's code.
const MAX_CASES: usize = 64;

/// One way for a pattern to match. Alternatives that bind names are separate cases.
#[derive(Clone, Default)]
pub struct Case {
    /// The condition for a match, or `None` if the case always matches.
    pub test: Option<Expr>,
    pub bindings: Vec<(Ident, LocalKind, Value)>,
}

/// The position of a pattern, which decides how its names and alternatives are lowered.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Context {
    /// In a `let`, a `for` or a parameter.
    Irrefutable,
    Refutable,
    /// Before a guard that may write. Rust runs that once for each alternative that matches, so
    /// every alternative is a case.
    GuardWrites,
}

impl Context {
    fn may_fail(self) -> bool {
        self != Self::Irrefutable
    }
}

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
        self.bind_all(case.bindings);
        Ok(())
    }

    pub(super) fn bind_all(&mut self, bindings: Vec<(Ident, LocalKind, Value)>) {
        for (name, kind, value) in bindings {
            let value = match value {
                Value::Expr(value) => {
                    Value::Expr(self.code.declare(&local_name(&name), kind, value))
                }
                other => other,
            };
            self.scopes.bind(&name, value);
        }
    }

    /// Whether a name in a refutable pattern is a const or a variant, and not a new binding. If the
    /// body does not declare the name, a capital letter decides.
    fn is_constant(&self, name: &syn::PatIdent) -> bool {
        let ident = &name.ident;
        let is_bare = name.by_ref.is_none() && name.mutability.is_none() && name.subpat.is_none();
        is_bare
            && !self.scopes.is_local(ident)
            && (is_capitalized(ident) || self.scopes.constant(ident).is_some())
    }

    pub(super) fn cases(
        &mut self,
        pattern: &Pat,
        value: Value,
        context: Context,
    ) -> Result<Vec<Case>> {
        let test = match pattern {
            Pat::Wild(_) | Pat::Rest(_) => None,
            Pat::Tuple(unit) if unit.elems.is_empty() => None,
            Pat::Paren(inner) => return self.cases(&inner.pat, value, context),
            Pat::Reference(inner) => return self.cases(&inner.pat, value.dereferenced(), context),
            Pat::Type(typed) => return self.annotated(typed, value),
            Pat::Or(alternatives) => return self.or_cases(alternatives, value, context),
            Pat::Ident(name) if context.may_fail() && self.is_constant(name) => {
                let ident = &name.ident;
                Some(self.compare("eq", &value, &syn::parse_quote!(#ident))?)
            }
            Pat::Ident(name) => return self.binding_cases(name, value, context),
            Pat::Lit(literal) => Some(self.compare("eq", &value, &Syntax::Lit(literal.clone()))?),
            Pat::Path(path) => Some(self.compare("eq", &value, &Syntax::Path(path.clone()))?),
            Pat::Range(range) => {
                let below =
                    if matches!(range.limits, RangeLimits::Closed(_)) { "le" } else { "lt" };
                let low =
                    range.start.as_ref().map(|low| self.compare("ge", &value, low)).transpose()?;
                let high =
                    range.end.as_ref().map(|high| self.compare(below, &value, high)).transpose()?;
                self.and(low, high)?
            }
            Pat::Tuple(tuple) => return self.tuple_cases(&tuple.elems, value, pattern, context),
            Pat::Slice(array) => return self.tuple_cases(&array.elems, value, pattern, context),
            Pat::TupleStruct(tuple) => {
                self.expect_adt(&value, &tuple.path)?;
                return self.tuple_cases(&tuple.elems, value, pattern, context);
            }
            Pat::Struct(record) => {
                self.expect_adt(&value, &record.path)?;
                let fields = record.fields.iter().map(|it| (member_name(&it.member), &*it.pat));
                return self.field_cases(fields.collect(), value, pattern.span(), context);
            }
            _ => return refuse(pattern, "kernels cannot use this pattern; test with `if` instead"),
        };
        Ok(vec![Case { test, bindings: Vec::new() }])
    }

    fn binding_cases(
        &mut self,
        name: &syn::PatIdent,
        value: Value,
        context: Context,
    ) -> Result<Vec<Case>> {
        let mut cases = match &name.subpat {
            _ if name.by_ref.is_some() && name.mutability.is_some() => {
                return refuse(name, "kernels cannot use `ref mut`; match on `&mut value` instead");
            }
            Some((_, inner)) if matches!(**inner, Pat::Rest(_)) => {
                return refuse(name, "a kernel cannot name the rest of an array; index it instead");
            }
            Some((_, inner)) => self.cases(inner, value.clone(), context)?,
            None => vec![Case::default()],
        };
        if context.may_fail() {
            self.assumptions.bindings.push(name.ident.clone());
        }
        let kind = name.mutability.map_or(LocalKind::Immutable, |_| LocalKind::Mutable);
        for case in &mut cases {
            case.bindings.push((name.ident.clone(), kind, value.clone()));
        }
        Ok(cases)
    }

    fn annotated(&mut self, typed: &syn::PatType, value: Value) -> Result<Vec<Case>> {
        if let Value::Expr(expr) | Value::Borrowed(expr) = &value {
            let ty = self.annotation(&typed.ty)?;
            self.types.unify(ty, expr.ty, expr.span)?;
        }
        // `let shared: &f32 = exclusive;` coerces.
        let value = if referent(&typed.ty).1 || matches!(*typed.ty, syn::Type::Infer(_)) {
            value
        } else {
            value.dereferenced()
        };
        self.cases(&typed.pat, value, Context::Irrefutable)
    }

    fn or_cases(
        &mut self,
        pattern: &syn::PatOr,
        value: Value,
        context: Context,
    ) -> Result<Vec<Case>> {
        let mut cases = Vec::new();
        for alternative in &pattern.cases {
            let refutable = context.max(Context::Refutable);
            cases.extend(self.cases(alternative, value.clone(), refutable)?);
        }
        if context == Context::GuardWrites || cases.iter().any(|case| !case.bindings.is_empty()) {
            return Ok(cases);
        }
        let tests: Option<Vec<_>> = cases.into_iter().map(|case| case.test).collect();
        let test = tests.map(|tests| self.reduce("bitor", tests, pattern.span())).transpose()?;
        Ok(vec![Case { test, bindings: Vec::new() }])
    }

    fn compare(&mut self, operator: &str, value: &Value, with: &Syntax) -> Result<Expr> {
        let (value, span) = (self.as_value(value.clone().dereferenced(), with)?, with.span());
        let with = self.value(with)?;
        match operator {
            // rustc allows a const as a pattern only if its `==` is derived.
            "eq" => self.equal(value, with, true, span),
            _ => self.op(operator, vec![value, with], span),
        }
    }

    fn and(&mut self, a: Option<Expr>, b: Option<Expr>) -> Result<Option<Expr>> {
        match (a, b) {
            (Some(a), Some(b)) => {
                let span = a.span;
                self.reduce("bitand", vec![a, b], span).map(Some)
            }
            (a, b) => Ok(a.or(b)),
        }
    }

    fn expect_adt(&mut self, value: &Value, path: &syn::Path) -> Result<()> {
        let ty = self.types.known(&self.names.ty(path)?);
        match value {
            Value::Expr(expr) | Value::Borrowed(expr) => self.types.unify(ty, expr.ty, expr.span),
            Value::Unit | Value::Never => Ok(()),
        }
    }

    fn tuple_cases(
        &mut self,
        patterns: &Punctuated<Pat, Token![,]>,
        value: Value,
        whole_pattern: &Pat,
        context: Context,
    ) -> Result<Vec<Case>> {
        let span = whole_pattern.span();
        let (Value::Expr(whole) | Value::Borrowed(whole)) = &value else {
            return Err(Diagnostic::IllTyped(span));
        };
        let rest = patterns.iter().position(|pattern| matches!(pattern, Pat::Rest(_)));
        if rest.is_none() && matches!(self.types.term(whole.ty), Term::Unknown(_)) {
            let term = match whole_pattern {
                Pat::Slice(_) => Term::Array(self.types.unknown(Bound::Any), patterns.len()),
                _ => Term::Tuple(patterns.iter().map(|_| self.types.unknown(Bound::Any)).collect()),
            };
            let shape = self.types.add(term);
            self.types.unify(shape, whole.ty, span)?;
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
        self.field_cases(fields.collect(), value, span, context)
    }

    fn field_cases(
        &mut self,
        fields: Vec<(String, &Pat)>,
        value: Value,
        span: Span,
        context: Context,
    ) -> Result<Vec<Case>> {
        let (whole, wrap): (_, fn(_) -> _) = match value {
            Value::Expr(whole) => (self.code.as_temp(whole), Value::Expr),
            Value::Borrowed(place) => (place, Value::Borrowed),
            Value::Unit | Value::Never => return Err(Diagnostic::IllTyped(span)),
        };
        let mut cases = vec![Case::default()];
        for (name, pattern) in fields {
            let field = self.field(whole.clone(), &name, pattern.span())?;
            // In editions before 2024, `mut` makes a copy where a bare name would borrow.
            let copies = matches!(pattern, Pat::Ident(name) if name.mutability.is_some());
            let options = self.cases(
                pattern,
                if copies { Value::Expr(field) } else { wrap(field) },
                context,
            )?;
            if cases.len() * options.len() > MAX_CASES {
                return refuse_at(span, "this pattern has too many alternatives; use several arms");
            }
            let mut combined = Vec::new();
            for (case, option) in
                cases.iter().flat_map(|case| options.iter().map(move |it| (case, it)))
            {
                let test = self.and(case.test.clone(), option.test.clone())?;
                combined
                    .push(Case { test, bindings: [&case.bindings[..], &option.bindings].concat() });
            }
            cases = combined;
        }
        Ok(cases)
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

    /// A type as written in a body, where parts may be `_`.
    pub(super) fn annotation(&mut self, written: &syn::Type) -> Result<TypeId> {
        let term = match referent(written).0 {
            syn::Type::Infer(_) => Term::Unknown(Bound::Any),
            syn::Type::Tuple(tuple) if !tuple.elems.is_empty() => Term::Tuple(
                tuple.elems.iter().map(|item| self.annotation(item)).collect::<Result<_>>()?,
            ),
            syn::Type::Array(array) if matches!(*array.elem, syn::Type::Infer(_)) => {
                Term::Array(self.types.unknown(Bound::Any), array_len(&array.len)?)
            }
            ty => return Ok(self.types.known(&value_type(ty, self.names)?)),
        };
        let ty = self.types.add(term);
        self.types.check_inferred(ty, written.span())?;
        Ok(ty)
    }
}
