//! Constants. A macro cannot see a const's value, so each use is *hoisted* into the kernel's `Def` as
//! a Rust expression, which rustc evaluates and checks against the inferred type.
//!
//! A const that is indexed becomes a *table*. A field, a row or a cast of a table's entry becomes
//! another table, so the entry's own type need not be known. Those that go unused are dropped.

use std::rc::Rc;

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};

use super::call::Site;
use super::infer::{Bound, Term};
use super::scope::Scopes;
use super::slice::{Base, Slice};
use super::{Lowerer, Value, library};
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::Prim::{U32, Usize};
use crate::ir::{Constant, ConstantOrigin, Expr, ExprKind, Prim, TypeId};
use crate::runtime;

/// Limits a const table, since WGSL gives each thread its own copy.
const MAX_TABLE_LEN: usize = 1024;
const TABLE_ADVICE: &str =
    "a kernel's table has 1 to 1,024 entries; compute the values, or pass a tensor";

/// Gives the Rust for a table's entry at a position. That for any other constant ignores it.
pub type Entry = Rc<dyn Fn(&TokenStream) -> TokenStream>;

#[derive(Clone)]
pub struct Hoisted {
    pub name: String,
    pub ty: TypeId,
    pub span: Span,
    pub entry: Entry,
    /// The number of entries, if this is a table.
    pub count: Option<TokenStream>,
    /// Const expressions that fail the build if a launch could not use the value.
    pub checks: Vec<TokenStream>,
    /// The items of the body that its Rust may name.
    pub scopes: Scopes,
    pub origin: Origin,
}

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "a kernel has few of these")]
pub enum Origin {
    /// A path, which may yet turn out to be a function's.
    Path(Site),
    Expression,
    /// A length or a const argument, which types name even if no expression does.
    Length,
    /// `Default::default()`, whose Rust is written once its type is known.
    Default,
}

impl Hoisted {
    /// The value, or the table's first entry.
    pub fn first(&self) -> TokenStream {
        (self.entry)(&quote!(0))
    }

    pub fn finish(&self) -> Constant {
        let entry = (self.entry)(&quote!(__at));
        let rust = self
            .count
            .as_ref()
            .map_or(entry.clone(), |count| quote!((#count, |__at: #Usize| #entry)));
        let checks = self.checks.iter().map(|it| self.scopes.with_items(it.clone())).collect();
        let (name, rust) = (self.name.clone(), self.scopes.with_items(rust));
        let origin = if matches!(self.origin, Origin::Length) {
            ConstantOrigin::Length
        } else {
            ConstantOrigin::Expression
        };
        Constant { name, rust, origin, ty: self.ty, is_table: self.count.is_some(), checks }
    }
}

pub fn fixed(rust: TokenStream) -> Entry {
    Rc::new(move |_| rust.clone())
}

impl Lowerer<'_> {
    /// A constant that is still to be added with [`Self::add_constant`].
    pub(super) fn hoisted(
        &self,
        name: String,
        rust: TokenStream,
        ty: TypeId,
        span: Span,
    ) -> Hoisted {
        let (entry, scopes, origin) = (fixed(rust), self.scopes.items(), Origin::Expression);
        Hoisted { name, ty, span, entry, count: None, checks: Vec::new(), scopes, origin }
    }

    pub(super) fn add_constant(&mut self, constant: Hoisted) -> Expr {
        let (kind, Hoisted { ty, span, .. }) =
            (ExprKind::Constant(self.pending.constants.len()), &constant);
        let expr = Expr { kind, ty: *ty, span: *span };
        self.pending.constants.push(constant);
        expr
    }

    /// Adds a constant for a length, and returns its index. `rust` must name no item of the body.
    pub(super) fn hoist_length(
        &mut self,
        name: String,
        rust: TokenStream,
        ty: Prim,
        span: Span,
    ) -> usize {
        let ty = self.types.prim(ty);
        let constant = self.hoisted(name, rust, ty, span);
        self.add_constant(Hoisted {
            origin: Origin::Length,
            scopes: Scopes::default(),
            ..constant
        });
        self.pending.constants.len() - 1
    }

    /// The constant that a hoisted value reads.
    pub(super) fn constant_of(&self, value: &Expr) -> Option<&Hoisted> {
        match value.kind {
            ExprKind::Constant(index) | ExprKind::Lookup(index, _) => {
                self.pending.constants.get(index)
            }
            _ => None,
        }
    }

    /// Has rustc apply `project` to a hoisted value, which gives a `ty`.
    pub(super) fn derive(
        &mut self,
        value: &Expr,
        ty: TypeId,
        project: impl Fn(TokenStream) -> TokenStream + 'static,
    ) -> Expr {
        let Some(whole) = self.constant_of(value).cloned() else { return value.clone() };
        let inner = whole.entry.clone();
        let entry = Rc::new(move |at: &_| project(inner(at)));
        let part = self.add_constant(Hoisted { ty, entry, origin: Origin::Expression, ..whole });
        match (&value.kind, &part.kind) {
            (ExprKind::Lookup(_, at), &ExprKind::Constant(table)) => {
                Expr { kind: ExprKind::Lookup(table, at.clone()), ..part }
            }
            _ => part,
        }
    }

    /// Whether rustc can be asked for the parts of a value. A default's Rust is not written yet, and
    /// an inlined function exports only the parts that it uses itself.
    pub(super) fn is_hoisted(&self, value: &Expr) -> bool {
        self.constant_of(value).is_some_and(|it| match it.origin {
            Origin::Path(_) if self.types.is_open(value.ty) => true,
            Origin::Path(_) | Origin::Expression => it.scopes.namespace <= self.scopes.namespace,
            Origin::Length | Origin::Default => false,
        })
    }

    /// The length of a hoisted array, as a const expression.
    fn table_len(whole: &Hoisted) -> TokenStream {
        let (first, runtime) = (whole.first(), runtime());
        match whole.count {
            // The pattern admits only arrays and slices: another type's `Index` could be user code.
            None => quote!({ let [__entries @ ..] = &(#first); <[_]>::len(__entries) }),
            // The rows of a table must be equally long.
            Some(_) => quote!(#runtime::array_len(&(#first))),
        }
    }

    /// Views a hoisted array as a slice of a table. The rows of a table make one longer table.
    pub(super) fn table(&mut self, array: &Expr) -> Result<Slice> {
        let whole = self.constant_of(array).cloned().ok_or(Diagnostic::IllTyped(array.span))?;
        let (len, inner, span) = (Self::table_len(&whole), whole.entry.clone(), whole.span);
        let item = match *self.types.term(array.ty) {
            Term::Array(item, _) => item,
            _ => self.types.unknown(Bound::Any),
        };
        let count = whole.count.as_ref().map_or(len.clone(), |rows| quote!((#rows) * #len));
        let [len_value, capacity] = [&len, &count].map(|value| {
            let (ty, entry) = (self.types.prim(U32), fixed(quote!((#value) as #U32)));
            let (checks, origin) = (Vec::new(), Origin::Expression);
            self.add_constant(Hoisted { ty, entry, count: None, checks, origin, ..whole.clone() })
        });
        let fits = quote!(::core::matches!(#len, 1..=#MAX_TABLE_LEN));
        let mut checks = whole.checks.clone();
        checks.push(quote_spanned!(span=> ::core::assert!(#fits, #TABLE_ADVICE)));
        let is_row = whole.count.is_some();
        let entry = Rc::new(move |at: &TokenStream| {
            let (array, at) = if is_row {
                (inner(&quote!((#at / #len))), quote!(#at % #len))
            } else {
                (inner(at), at.clone())
            };
            quote!((&(#array))[#at])
        });
        let (base, origin) = (Base::Table(self.pending.constants.len()), Origin::Expression);
        self.add_constant(Hoisted { ty: item, entry, count: Some(count), checks, origin, ..whole });

        let start = match &array.kind {
            ExprKind::Lookup(_, row) => {
                let start = self.op("mul", vec![(**row).clone(), len_value.clone()], span)?;
                Some(self.code.as_temp(start))
            }
            _ => None,
        };
        Ok(Slice { base, capacity, start, len: len_value, item, is_exclusive: false })
    }

    /// A hoisted array can be a value only if its length is a number. Any other is copied by a loop.
    pub(super) fn copy_if_table(&mut self, value: Expr) -> Result<Expr> {
        let (&Term::Array(_, len), Some(whole)) =
            (self.types.term(value.ty), self.constant_of(&value))
        else {
            return Ok(value);
        };
        if self.types.count(len).is_some() || !self.is_hoisted(&value) {
            return Ok(value);
        }
        let (name, own_len) = (
            format!("{}.len()", whole.name),
            self.imported_length(whole.scopes.with_items(Self::table_len(whole)), &whole.scopes),
        );
        let (span, own_len) = (value.span, self.const_length(name, own_len, Usize, value.span));
        self.types.unify(len, own_len, span)?;
        let args = vec![Value::Expr(self.zero(value.ty, span)), self.table(&value)?.into()];
        let copy = self.call_library(library::HELPERS, "copied", args, span)?;
        self.as_value(copy, &span)
    }
}
