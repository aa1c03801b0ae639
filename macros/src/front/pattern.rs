//! Lowers patterns to tests and bindings.

use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr as Syntax, Ident, Pat, RangeLimits, Token};

use super::infer::{Bound, Term};
use super::names::is_capitalized;
use super::types::member_name;
use super::variant::Constructor;
use super::{Lowerer, Value};
use crate::diagnostic::{Diagnostic, Result, refuse, refuse_at};
use crate::ir::{Expr, LocalKind, Prim};

type Patterns = Punctuated<Pat, Token![,]>;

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

impl Lowerer<'_> {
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
            Pat::Type(typed) => {
                let value = self.coerce(value, &typed.ty)?;
                return self.cases(&typed.pat, value, context);
            }
            Pat::Or(alternatives) => return self.or_cases(alternatives, value, context),
            Pat::Ident(name) if context.may_fail() && self.is_constant(name) => {
                let ident = &name.ident;
                return self.path_cases(&syn::parse_quote!(#ident), value, context);
            }
            Pat::Ident(name) => return self.binding_cases(name, value, context),
            Pat::Lit(literal) => Some(self.compare("eq", &value, &Syntax::Lit(literal.clone()))?),
            Pat::Path(path) => return self.path_cases(path, value, context),
            Pat::Range(range) => {
                let below =
                    if matches!(range.limits, RangeLimits::Closed(_)) { "le" } else { "lt" };
                let low =
                    range.start.as_ref().map(|low| self.compare("ge", &value, low)).transpose()?;
                let high =
                    range.end.as_ref().map(|high| self.compare(below, &value, high)).transpose()?;
                self.and(low, high)?
            }
            Pat::Tuple(tuple) => {
                return self.tuple_cases(&tuple.elems, value, pattern.span(), context);
            }
            Pat::Slice(array) => {
                return self.slice_cases(&array.elems, value, pattern.span(), context);
            }
            Pat::TupleStruct(tuple) => {
                let fields = |count| by_position(&tuple.elems, count);
                return self.constructor_cases(&tuple.path, fields, value, context);
            }
            Pat::Struct(record) => {
                let fields = record.fields.iter().map(|it| (member_name(&it.member), &*it.pat));
                return self.constructor_cases(&record.path, |_| fields.collect(), value, context);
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
            Some((_, inner)) => self.cases(inner, value.clone(), context)?,
            None => vec![Case::default()],
        };
        if context.may_fail() && self.is_own() {
            self.assumptions.bindings.push(name.ident.clone());
        }
        let kind = name.mutability.map_or(LocalKind::Immutable, |_| LocalKind::Mutable);
        for case in &mut cases {
            case.bindings.push((name.ident.clone(), kind, value.clone()));
        }
        Ok(cases)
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
        let (value, span) = (self.as_value(value.clone().shared(), with)?, with.span());
        let with = self.value(with)?;
        match operator {
            // rustc allows a const as a pattern only if its `==` is derived.
            "eq" => self.equal(value, with, true, span),
            _ => self.op(operator, vec![value, with], span),
        }
    }

    pub(super) fn and(&mut self, a: Option<Expr>, b: Option<Expr>) -> Result<Option<Expr>> {
        match (a, b) {
            (Some(a), Some(b)) => {
                let span = a.span;
                self.reduce("bitand", vec![a, b], span).map(Some)
            }
            (a, b) => Ok(a.or(b)),
        }
    }

    /// The cases of a struct's or a variant's pattern. `fields` lists its subpatterns by name, given
    /// how many fields there are.
    fn constructor_cases<'p>(
        &mut self,
        path: &syn::Path,
        fields: impl FnOnce(usize) -> Vec<(String, &'p Pat)>,
        value: Value,
        context: Context,
    ) -> Result<Vec<Case>> {
        let (span, scopes) = (path.span(), self.scopes.items());
        let value = self.matched(value);
        let whole = value.referent().cloned().ok_or(Diagnostic::IllTyped(span))?;
        let constructor = match self.types.term(whole.ty) {
            Term::Unknown(_) => self.constructor(path, &scopes)?,
            Term::Adt(adt) if adt.variants.is_empty() => {
                Some(Constructor { ty: whole.ty, variant: None })
            }
            _ => self.variant_of(whole.ty, path, &scopes),
        };
        let constructor = constructor.ok_or(Diagnostic::IllTyped(span))?;
        self.types.unify(constructor.ty, whole.ty, span)?;
        let members = self.members(&constructor);
        let mut parts = Vec::new();
        for (written, pattern) in
            fields(members.len()).into_iter().filter(|it| !matches!(it.1, Pat::Wild(_)))
        {
            let (_, name) =
                members.iter().find(|it| it.0 == written).ok_or(Diagnostic::IllTyped(span))?;
            parts.push((self.matched_part(&value, name, pattern)?, pattern));
        }
        let test = constructor.variant.map(|at| self.is_variant(&whole, at)).transpose()?;
        self.part_cases(test, parts, span, context)
    }

    /// The cases of a path, which is a const, or a variant with no fields.
    fn path_cases(
        &mut self,
        path: &syn::ExprPath,
        value: Value,
        context: Context,
    ) -> Result<Vec<Case>> {
        let name = path
            .path
            .segments
            .last()
            .map(|last| last.ident.unraw().to_string())
            .unwrap_or_default();
        let is_variant = match value.referent().map(|whole| self.types.term(whole.ty)) {
            Some(Term::Adt(adt)) => adt.has_tag() && adt.variant(&name).is_some(),
            Some(Term::Option(_)) => name == "None",
            _ => self.is_none(&path.path),
        };
        if is_variant {
            return self.constructor_cases(&path.path, |_| Vec::new(), value, context);
        }
        let test = Some(self.compare("eq", &value, &Syntax::Path(path.clone()))?);
        Ok(vec![Case { test, bindings: Vec::new() }])
    }

    /// A value whose parts a pattern is about to read.
    fn matched(&mut self, value: Value) -> Value {
        if let Value::Expr(whole) = value { Value::Expr(self.code.as_temp(whole)) } else { value }
    }

    fn matched_part(&mut self, whole: &Value, name: &str, pattern: &Pat) -> Result<Value> {
        let whole = if copies(pattern) { whole.clone().dereferenced() } else { whole.clone() };
        self.part(whole, name, pattern.span())
    }

    fn tuple_cases(
        &mut self,
        patterns: &Patterns,
        value: Value,
        span: Span,
        context: Context,
    ) -> Result<Vec<Case>> {
        let count = match &value {
            Value::Tuple(parts) => parts.len(),
            Value::Expr(whole) | Value::Borrowed(whole) => {
                if rest_position(patterns).is_none() && self.types.is_open(whole.ty) {
                    let parts = patterns.iter().map(|_| self.types.unknown(Bound::Any)).collect();
                    let shape = self.types.add(Term::Tuple(parts));
                    self.types.unify(shape, whole.ty, span)?;
                }
                self.fields_of(whole)?.len()
            }
            _ => return Err(Diagnostic::IllTyped(span)),
        };
        let value = self.matched(value);
        let parts = by_position(patterns, count).into_iter();
        let parts =
            parts.map(|(name, pattern)| Ok((self.matched_part(&value, &name, pattern)?, pattern)));
        let parts = parts.collect::<Result<_>>()?;
        self.part_cases(None, parts, span, context)
    }

    /// The cases of `[a, .., z]`, on an array or a slice.
    fn slice_cases(
        &mut self,
        patterns: &Patterns,
        value: Value,
        span: Span,
        context: Context,
    ) -> Result<Vec<Case>> {
        let (rest, value) = (rest_position(patterns), self.settled(value));
        let mut named_rest = Vec::new();
        if let Some(at) = rest.filter(|at| matches!(patterns[*at], Pat::Ident(_))) {
            named_rest
                .push((self.rest(value.clone(), at, patterns.len() - 1, span)?, &patterns[at]));
        }
        if let Some(whole) = value.referent() {
            if rest.is_none() {
                let item = self.types.unknown(Bound::Any);
                let shape = self.types.array(item, patterns.len());
                self.types.unify(shape, whole.ty, span)?;
            }
            let is_known = matches!(*self.types.term(whole.ty), Term::Array(_, len) if self.types.count(len).is_some());
            if is_known && named_rest.is_empty() {
                return self.tuple_cases(patterns, value, span, context);
            }
        }
        let (slice, mut parts) = (self.as_slice(value, span)?, Vec::new());
        for (at, pattern) in patterns.iter().enumerate().filter(|(at, _)| Some(*at) != rest) {
            let index = match rest.is_some_and(|rest| at > rest) {
                true => {
                    let from_end = self.number((patterns.len() - at) as i128, Prim::U32, span);
                    let index = self.op("sub", vec![slice.len.clone(), from_end], span)?;
                    self.cast_as(index, Prim::Usize)
                }
                false => self.number(at as i128, Prim::Usize, span),
            };
            let item = self.index(&slice, index)?;
            parts.push((
                if slice.is_exclusive && !copies(pattern) {
                    Value::Borrowed(item)
                } else {
                    Value::Expr(item)
                },
                pattern,
            ));
        }
        let least = self.number(parts.len() as i128, Prim::U32, span);
        let test =
            self.op(if rest.is_some() { "ge" } else { "eq" }, vec![slice.len, least], span)?;
        parts.extend(named_rest);
        self.part_cases(Some(test), parts, span, context)
    }

    /// What `name @ ..` binds: all but `others` items, from `start` on. Of an array it is an array.
    fn rest(&mut self, whole: Value, start: usize, others: usize, span: Span) -> Result<Value> {
        if let Value::Expr(array) = &whole
            && let Term::Array(_, len) = *self.types.term(array.ty)
            && let Some(len) = self.types.count(len)
        {
            let items = (start..(start + len).saturating_sub(others))
                .map(|at| self.field(array.clone(), &at.to_string(), span));
            let items = items.collect::<Result<_>>()?;
            return self.array_of(items, Ident::new("rest", span)).map(Value::Expr);
        }
        let slice = self.as_slice(whole, span)?;
        let [start, others] = [start, others].map(|it| self.number(it as i128, Prim::U32, span));
        let len = self.op("sub", vec![slice.len.clone(), others], span)?;
        self.view(&slice, start, len).map(Value::from)
    }

    /// Combines the cases of each part of a value, under a test of the whole.
    fn part_cases(
        &mut self,
        test: Option<Expr>,
        parts: Vec<(Value, &Pat)>,
        span: Span,
        context: Context,
    ) -> Result<Vec<Case>> {
        let mut cases = vec![Case { test, bindings: Vec::new() }];
        for (part, pattern) in parts {
            let options = self.cases(pattern, part, context)?;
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
}

/// In editions before 2024, `mut` makes a copy where a bare name would borrow.
fn copies(pattern: &Pat) -> bool {
    matches!(pattern, Pat::Ident(name) if name.mutability.is_some())
}

fn rest_position(patterns: &Patterns) -> Option<usize> {
    patterns.iter().position(|pattern| match pattern {
        Pat::Ident(syn::PatIdent { subpat: Some((_, inner)), .. }) => {
            matches!(**inner, Pat::Rest(_))
        }
        other => matches!(other, Pat::Rest(_)),
    })
}

/// Names each pattern by the position that it matches, among `count` fields.
fn by_position(patterns: &Patterns, count: usize) -> Vec<(String, &Pat)> {
    let rest = rest_position(patterns);
    let fields = patterns.iter().enumerate().filter_map(|(written, pattern)| {
        let position = match rest {
            Some(rest) if written == rest => return None,
            Some(rest) if written > rest => (count + written).saturating_sub(patterns.len()),
            _ => written,
        };
        Some((position.to_string(), pattern))
    });
    fields.collect()
}
