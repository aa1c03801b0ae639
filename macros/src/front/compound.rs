//! Lowers tuples, structs and arrays: their construction, and access to their fields.

use proc_macro2::Span;
use quote::{ToTokens, quote};
use syn::spanned::Spanned;

use super::assumption::Claim;
use super::expr::is_place;
use super::infer::{Bound, Term};
use super::iterator::Iter;
use super::types::{EMPTY_ARRAY, member_name};
use super::{Lowerer, Value};
use crate::diagnostic::{Diagnostic, Result, refuse, untyped};
use crate::ir::{Expr, ExprKind, Prim, TypeId};

pub const UNKNOWN_TYPE: &str = "a kernel cannot see the type of this value; give it one, as in \
    `let x: f32 = ..`, or mark the const that it comes from `#[kernel]`";

impl Lowerer<'_> {
    pub(super) fn tuple(&mut self, tuple: &syn::ExprTuple) -> Result<Value> {
        let (parts, span) = (self.in_order(None, &tuple.elems)?, tuple.paren_token.span.join());
        if parts.is_empty() {
            return Ok(Value::Unit);
        } else if parts.iter().any(Value::has_state) {
            return refuse(
                tuple,
                "a kernel cannot put a `move` closure in a tuple; name it with `let`",
            );
        } else if self.is_users() && parts.iter().all(Value::exists_at_run_time) {
            return self.as_value(Value::Tuple(parts), &span).map(Value::Expr);
        }
        Ok(Value::Tuple(parts.into_iter().map(|part| self.settled(part)).collect()))
    }

    pub(super) fn tuple_of(&mut self, parts: Vec<Expr>, span: Span) -> Result<Expr> {
        let ty = self.types.add(Term::Tuple(parts.iter().map(|part| part.ty).collect()));
        self.types.size(ty).check(span)?;
        Ok(Expr { kind: ExprKind::Construct(parts), ty, span })
    }

    pub(super) fn array(&mut self, array: &syn::ExprArray) -> Result<Expr> {
        let items = self.values(&array.elems)?;
        self.array_of(items, array)
    }

    pub(super) fn array_of(&mut self, items: Vec<Expr>, source: impl ToTokens) -> Result<Expr> {
        let (Some(first), span) = (items.first(), source.span()) else {
            return refuse(source, EMPTY_ARRAY);
        };
        for item in &items {
            self.types.unify(first.ty, item.ty, item.span)?;
        }
        let ty = self.types.array(first.ty, items.len());
        self.types.size(ty).check(span)?;
        Ok(Expr { kind: ExprKind::Construct(items), ty, span })
    }

    pub(super) fn repeat(&mut self, array: &syn::ExprRepeat) -> Result<Expr> {
        let (item, len) = (self.value(&array.expr)?, self.length(&array.len)?);
        self.filled(item, len, array.bracket_token.span.join())
    }

    /// An array of `len` copies of `item`.
    pub(super) fn filled(&mut self, item: Expr, len: TypeId, span: Span) -> Result<Expr> {
        let ty = self.types.add(Term::Array(item.ty, len));
        self.types.size(ty).check(span)?;
        let Some(len) = self.types.count(len) else {
            return self.helper("filled", vec![self.zero(ty, span), item], span);
        };
        self.count_exprs(len, &span)?;
        Ok(Expr { kind: ExprKind::Construct(vec![self.code.as_temp(item); len]), ty, span })
    }

    pub(super) fn struct_literal(&mut self, literal: &syn::ExprStruct) -> Result<Expr> {
        let written = literal.fields.iter().map(|field| &field.expr);
        let mut values = self.values(written.chain(literal.rest.as_deref()))?;
        let base = literal.rest.as_ref().and_then(|_| values.pop());
        let names = literal.fields.iter().map(|field| member_name(&field.member));
        let constructor = self.constructor(&literal.path, &self.scopes.items())?;
        let constructor = constructor.ok_or(Diagnostic::IllTyped(literal.path.span()))?;
        self.construct(&constructor, names.zip(values).collect(), base, literal.path.span())
    }

    /// The names and types of the parts of `whole`.
    pub(super) fn fields_of(&mut self, whole: &Expr) -> Result<Vec<(String, TypeId)>> {
        self.types.check_inferred(whole.ty, whole.span)?;
        let items = match self.types.term(whole.ty).clone() {
            Term::Tuple(items) => items,
            Term::Array(item, len) => vec![item; self.types.count(len).unwrap_or(0)],
            Term::Option(value) => {
                let is_some = self.types.prim(Prim::Bool);
                return Ok(vec![("is_some".into(), is_some), ("value".into(), value)]);
            }
            Term::Adt(adt) => {
                let fields = adt.fields.iter();
                return Ok(fields.map(|it| (it.name.clone(), self.types.known(&it.ty))).collect());
            }
            Term::Unknown(Bound::Any) => return untyped(whole.span, UNKNOWN_TYPE),
            _ => return Err(Diagnostic::IllTyped(whole.span)),
        };
        Ok((0..).map(|at: usize| at.to_string()).zip(items).collect())
    }

    pub(super) fn field(&mut self, whole: Expr, name: &str, span: Span) -> Result<Expr> {
        if let Term::Array(ty, len) = *self.types.term(whole.ty) {
            let index = name.parse().ok().filter(|index| Some(*index) < self.types.count(len));
            let index = index.ok_or(Diagnostic::IllTyped(span))?;
            return Ok(Expr { kind: ExprKind::Field(Box::new(whole), index), ty, span });
        }
        let fields = self.fields_of(&whole)?;
        let index = fields.iter().position(|(field, _)| field == name);
        let index = index.ok_or(Diagnostic::IllTyped(span))?;
        Ok(Expr { kind: ExprKind::Field(Box::new(whole), index), ty: fields[index].1, span })
    }

    /// A field of any kind of value. That of a `&mut` is a `&mut`.
    pub(super) fn part(&mut self, whole: Value, name: &str, span: Span) -> Result<Value> {
        let part = match (&whole, name) {
            (Value::Expr(expr) | Value::Borrowed(expr), _) => {
                let field = self.field(expr.clone(), name, span)?;
                Some(match (self.types.term(field.ty), &whole) {
                    (Term::Tuple(parts), _) if parts.is_empty() => Value::Unit,
                    (_, Value::Borrowed(_)) => Value::Borrowed(field),
                    _ => Value::Expr(field),
                })
            }
            (Value::Tuple(parts), _) => {
                name.parse().ok().and_then(|at: usize| parts.get(at).cloned())
            }
            (Value::Range(range), "start") => range.start.clone().map(Value::Expr),
            (Value::Range(range), "end") => range.end.clone().map(Value::Expr),
            (Value::Slice(slice), "len") => Some(Value::Expr(slice.len.clone())),
            (Value::Iterator(iterator), _) => match (&**iterator, name) {
                (Iter::Counted(counted), "any") => Some(Value::Expr(counted.any.clone())),
                (Iter::Counted(counted), "last") => Some(Value::Expr(counted.last.clone())),
                (Iter::Counted(counted), "item") => Some(counted.item.clone()),
                _ => None,
            },
            _ => None,
        };
        part.ok_or(Diagnostic::IllTyped(span))
    }

    pub(super) fn field_access(&mut self, access: &syn::ExprField) -> Result<Value> {
        let (member, span) = (&access.member, access.member.span());
        let base = match self.expr(&access.base)?.dereferenced() {
            Value::Expr(base) if self.is_hoisted(&base) && self.types.is_open(base.ty) => {
                let (ty, member) = (self.types.unknown(Bound::Any), member.clone());
                return Ok(Value::Expr(self.derive(&base, ty, move |it| quote!((#it).#member))));
            }
            Value::Expr(base) => {
                if let Term::Adt(_) = self.types.term(base.ty) {
                    self.assume(&access.base, Claim::Field(member.clone()));
                }
                Value::Expr(if is_place(&access.base) { base } else { self.code.limit_depth(base) })
            }
            Value::Never => Value::Expr(self.as_value(Value::Never, &span)?),
            other => other,
        };
        self.part(base, &member_name(member), span)
    }
}
