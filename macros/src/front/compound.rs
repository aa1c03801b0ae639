//! Lowers tuples, structs and arrays: construction, field access and indexing.

use proc_macro2::Span;
use syn::Expr as Syntax;
use syn::spanned::Spanned;

use super::expr::is_place;
use super::infer::{Bound, Term};
use super::types::{array_len, member_name, ungrouped};
use super::{Lowerer, Value};
use crate::diagnostic::{Diagnostic, Result, refuse, refuse_at};
use crate::ir::{Expr, ExprKind, Literal, Prim, TypeId};

pub const UNKNOWN_TYPE: &str =
    "a kernel cannot see the type of this value; give it one, as in `let x: f32 = ..`";

/// What can be indexed, and looped over.
pub enum Indexable {
    Array(Expr, usize),
    /// A const table: its index in the function's constants, and its length, also a constant.
    Table(usize, Expr),
}

impl Lowerer<'_> {
    pub(super) fn tuple(&mut self, tuple: &syn::ExprTuple) -> Result<Expr> {
        let items = self.values(&tuple.elems)?;
        let ty = self.types.add(Term::Tuple(items.iter().map(|item| item.ty).collect()));
        self.types.size(ty).check(tuple)?;
        Ok(Expr { kind: ExprKind::Construct(None, items), ty, span: tuple.paren_token.span.join() })
    }

    pub(super) fn array(&mut self, array: &syn::ExprArray) -> Result<Expr> {
        let items = self.values(&array.elems)?;
        let Some(first) = items.first() else {
            return refuse(array, "kernels cannot use empty arrays; remove it");
        };
        for item in &items {
            self.types.unify(first.ty, item.ty, item.span)?;
        }
        let ty = self.array_type(first.ty, items.len(), array)?;
        let span = array.bracket_token.span.join();
        Ok(Expr { kind: ExprKind::Construct(None, items), ty, span })
    }

    pub(super) fn repeat(&mut self, array: &syn::ExprRepeat) -> Result<Expr> {
        let (item, len) = (self.value(&array.expr)?, array_len(&array.len)?);
        let ty = self.array_type(item.ty, len, array)?;
        self.count_exprs(len, array)?;
        let kind = ExprKind::Construct(None, vec![self.code.as_temp(item); len]);
        Ok(Expr { kind, ty, span: array.bracket_token.span.join() })
    }

    fn array_type(
        &mut self,
        item: TypeId,
        len: usize,
        tokens: impl quote::ToTokens,
    ) -> Result<TypeId> {
        let ty = self.types.add(Term::Array(item, len));
        self.types.size(ty).check(tokens)?;
        Ok(ty)
    }

    pub(super) fn struct_literal(&mut self, literal: &syn::ExprStruct) -> Result<Expr> {
        let written = literal.fields.iter().map(|field| &field.expr);
        let mut values = self.values(written.chain(literal.rest.as_deref()))?;
        let base = literal.rest.as_ref().and_then(|_| values.pop());
        let names = literal.fields.iter().map(|field| member_name(&field.member));
        self.construct(&literal.path, names.zip(values).collect(), base)
    }

    /// The struct at `path`, from some named fields and a `base` that has the others.
    pub(super) fn construct(
        &mut self,
        path: &syn::Path,
        given: Vec<(String, Expr)>,
        base: Option<Expr>,
    ) -> Result<Expr> {
        let (layout, span) = (self.names.ty(path)?, path.span());
        if layout.scalar().is_some() {
            return Err(Diagnostic::IllTyped(span));
        }
        let ty = self.types.known(&layout);
        let base = base.map(|base| self.code.as_temp(base));
        if let Some(base) = &base {
            self.types.unify(ty, base.ty, base.span)?;
        }
        let mut fields = Vec::new();
        for field in layout.fields() {
            let value = match (given.iter().find(|(name, _)| *name == field.name), &base) {
                (Some((_, value)), _) => value.clone(),
                (None, Some(base)) => self.field(base.clone(), &field.name, span)?,
                (None, None) => return Err(Diagnostic::IllTyped(span)),
            };
            let declared = self.types.known(&field.ty);
            self.types.unify(declared, value.ty, value.span)?;
            fields.push(value);
        }
        Ok(Expr { kind: ExprKind::Construct(Some(path.clone()), fields), ty, span })
    }

    /// The names and types of the parts of `whole`.
    pub(super) fn fields_of(&mut self, whole: &Expr) -> Result<Vec<(String, TypeId)>> {
        self.types.check_inferred(whole.ty, whole.span)?;
        let items = match self.types.term(whole.ty).clone() {
            Term::Tuple(items) => items,
            Term::Array(item, len) => vec![item; len],
            Term::Adt(adt) => {
                let fields = adt.fields.iter();
                return Ok(fields.map(|it| (it.name.clone(), self.types.known(&it.ty))).collect());
            }
            Term::Unknown(Bound::Any) => return refuse_at(whole.span, UNKNOWN_TYPE),
            _ => return Err(Diagnostic::IllTyped(whole.span)),
        };
        Ok((0..).map(|at: usize| at.to_string()).zip(items).collect())
    }

    pub(super) fn field(&mut self, whole: Expr, name: &str, span: Span) -> Result<Expr> {
        if let Term::Array(ty, len) = *self.types.term(whole.ty) {
            let index = name.parse().ok().filter(|index| *index < len);
            let index = index.ok_or(Diagnostic::IllTyped(span))?;
            return Ok(Expr { kind: ExprKind::Field(Box::new(whole), index), ty, span });
        }
        let fields = self.fields_of(&whole)?;
        let index = fields.iter().position(|(field, _)| field == name);
        let index = index.ok_or(Diagnostic::IllTyped(span))?;
        Ok(Expr { kind: ExprKind::Field(Box::new(whole), index), ty: fields[index].1, span })
    }

    /// Lowers an array or a const table. Also returns whether `expr` is a `&mut` of the array.
    pub(super) fn indexable(&mut self, expr: &Syntax) -> Result<(Indexable, bool)> {
        if let Some(table) = self.table(expr, None)? {
            return Ok((table, false));
        }
        let value = self.expr(expr)?;
        let is_borrow = matches!(value, Value::Borrowed(_));
        let array = self.as_value(value.dereferenced(), expr)?;
        let array = if is_borrow || is_place(expr) { array } else { self.code.as_temp(array) };
        match *self.types.term(array.ty) {
            Term::Array(_, len) => Ok((Indexable::Array(array, len), is_borrow)),
            Term::Unknown(Bound::Any) => refuse(expr, UNKNOWN_TYPE),
            _ => Err(Diagnostic::IllTyped(array.span)),
        }
    }

    /// The array's type, or that of one of the table's entries.
    pub(super) fn type_of(&self, of: &Indexable) -> TypeId {
        match of {
            Indexable::Array(array, _) => array.ty,
            Indexable::Table(table, _) => self.pending.constants[*table].0.ty,
        }
    }

    pub(super) fn len(&mut self, of: &Indexable) -> Expr {
        match of {
            Indexable::Table(_, len) => len.clone(),
            Indexable::Array(array, len) => {
                let ty = self.types.prim(Prim::Usize);
                self.integer(*len as i128, ty, array.span)
            }
        }
    }

    pub(super) fn last_position(&mut self, of: &Indexable) -> Result<Expr> {
        let len = self.len(of);
        self.minus_one(len)
    }

    pub(super) fn index(&mut self, of: &Indexable, index: &Syntax) -> Result<Expr> {
        if let Syntax::Range(_) = ungrouped(index) {
            return refuse(index, "kernels cannot slice an array; loop over a range of indices");
        }
        let (index, span) = (self.value(index)?, index.span());
        self.expect(&index, Prim::Usize)?;
        if let (Indexable::Array(array, len), ExprKind::Literal(Literal::Int(at))) =
            (of, &index.kind)
        {
            return self.field(array.clone(), &(*at).min(*len as i128 - 1).to_string(), span);
        }
        let last = self.last_position(of)?;
        let position = self.op("in_range", vec![index, last], span)?;
        self.element(of, position)
    }

    /// The element at a `u32` position that is in range.
    pub(super) fn element(&mut self, of: &Indexable, position: Expr) -> Result<Expr> {
        // Snapshot the index, so that a `&mut` of the element is unaffected if the index changes.
        let (span, position) = (position.span, self.code.as_temp(position));
        Ok(match of {
            Indexable::Table(table, _) => {
                Expr { kind: ExprKind::Lookup(*table, position.into()), ty: self.type_of(of), span }
            }
            Indexable::Array(array, _) => {
                let ty = self.field(array.clone(), "0", span)?.ty;
                Expr { kind: ExprKind::Element(Box::new([array.clone(), position])), ty, span }
            }
        })
    }
}
