//! Lowers indexing, and slices: views of part of an array, a const table or a row.

use proc_macro2::Span;
use syn::spanned::Spanned;

use super::compound::UNKNOWN_TYPE;
use super::expr::is_place;
use super::infer::{Bound, Term};
use super::iterator::Range;
use super::{Lowerer, Value, library};
use crate::diagnostic::{Diagnostic, Result, untyped};
use crate::ir::{Expr, ExprKind, Literal, LocalId, Prim, RowOp, TypeId};

/// Positions and lengths are `u32`s, which every GPU computes with quickly.
#[derive(Clone)]
pub struct Slice {
    pub base: Base,
    /// The number of items in `base`.
    pub capacity: Expr,
    /// The position in `base` of the first item, unless the slice is all of it.
    pub start: Option<Expr>,
    pub len: Expr,
    pub item: TypeId,
    /// Whether it is a `&mut`, whose items are too.
    pub is_exclusive: bool,
}

#[derive(Clone)]
pub enum Base {
    Array(Expr),
    /// An index into the function's constants.
    Table(usize),
    /// The position of a row kernel's slice parameter.
    Param(usize),
}

impl Lowerer<'_> {
    /// Views an array or a const table as a slice. An array that is a place is not copied.
    pub(super) fn as_slice(&mut self, value: Value, span: Span) -> Result<Slice> {
        let is_exclusive = matches!(value, Value::Borrowed(_));
        let array = match value {
            Value::Slice(slice) => return Ok((*slice).clone()),
            other => self.as_value(other.dereferenced(), &span)?,
        };
        match *self.types.term(array.ty) {
            Term::Array(..) | Term::Unknown(Bound::Any) if self.is_hoisted(&array) => {
                self.table(&array)
            }
            Term::Array(item, len) => {
                let array = if array.root().is_some() { array } else { self.code.as_temp(array) };
                let (base, len) = (Base::Array(array), self.length_value(len, span));
                Ok(Slice { base, capacity: len.clone(), start: None, len, item, is_exclusive })
            }
            Term::Unknown(Bound::Any) => untyped(span, UNKNOWN_TYPE),
            _ => Err(Diagnostic::IllTyped(span)),
        }
    }

    pub(super) fn exclusive_slice(&mut self, slice: &Slice) -> Result<Slice> {
        let base = match &slice.base {
            Base::Array(array) => Base::Array(self.borrowable(array.clone())),
            Base::Param(param) => Base::Param(*param),
            Base::Table(_) => {
                let message = "a kernel cannot change a const; copy it with a typed `let mut`";
                return untyped(slice.len.span, message);
            }
        };
        Ok(Slice { base, is_exclusive: true, ..slice.clone() })
    }

    /// The `len` items from `start` on, which must lie within `slice`.
    pub(super) fn view(&mut self, slice: &Slice, start: Expr, len: Expr) -> Result<Slice> {
        let start = self.in_base(slice, start)?;
        let [start, len] = [start, len].map(|it| self.code.as_temp(it));
        Ok(Slice { start: Some(start), len, ..slice.clone() })
    }

    fn in_base(&mut self, slice: &Slice, position: Expr) -> Result<Expr> {
        self.expect(&position, Prim::U32)?;
        let span = position.span;
        slice
            .start
            .clone()
            .map_or(Ok(position.clone()), |start| self.op("add", vec![start, position], span))
    }

    pub(super) fn index_access(&mut self, access: &syn::ExprIndex) -> Result<Value> {
        let (base, span) = (self.expr(&access.expr)?, access.bracket_token.span.join());
        if self.is_users() && base.referent().is_some_and(|base| self.is_overloaded(base)) {
            let operands = self.in_order(Some(base), [&*access.index])?;
            return self.overloaded("index", operands, &[&access.expr, &access.index], span);
        }
        let base = if is_place(&access.expr) { base } else { self.settled(base) };
        let slice = self.as_slice(base, access.expr.span())?;
        match self.expr(&access.index)? {
            Value::Range(range) => self.subslice(slice, &range, span),
            index => {
                let index = self.as_value(index, &access.index)?;
                self.index(&slice, index).map(Value::Expr)
            }
        }
    }

    fn subslice(&mut self, slice: Slice, range: &Range, span: Span) -> Result<Value> {
        let start = range.start.clone().unwrap_or_else(|| self.number(0, Prim::Usize, span));
        let end = match range.end.clone() {
            Some(end) if range.is_closed => {
                let one = self.number(1, Prim::Usize, span);
                self.op("saturating_add", vec![end, one], span)?
            }
            Some(end) => end,
            None => self.cast_as(slice.len.clone(), Prim::Usize),
        };
        let args = vec![slice.into(), Value::Expr(start), Value::Expr(end)];
        self.call_library(library::HELPERS, "subslice", args, span)
    }

    /// The item at a `usize` index, or the last one if that is beyond the end.
    pub(super) fn index(&mut self, slice: &Slice, index: Expr) -> Result<Expr> {
        self.expect(&index, Prim::Usize)?;
        if let Base::Param(param) = slice.base {
            let index = self.op("slice_index", vec![index.clone()], index.span)?;
            return Ok(self.param_item(
                slice,
                RowOp::Item { slice: param, is_clamped: true },
                index,
            ));
        }
        let (span, last) = (index.span, self.minus_one(slice.len.clone())?);
        let last = self.cast_as(last, Prim::Usize);
        let position = self.op("in_range", vec![index, last], span)?;
        let mut position = self.in_base(slice, position)?;
        // An empty slice has no last item, and must still not reach outside its array.
        if slice.start.is_some() && !matches!(slice.len.kind, ExprKind::Literal(Literal::Int(1..)))
        {
            let last = self.minus_one(slice.capacity.clone())?;
            position = self.op("min", vec![position, last], span)?;
        }
        Ok(self.element(slice, position))
    }

    /// The item at a position that is known to be within the slice.
    pub(super) fn item(&mut self, slice: &Slice, position: Expr) -> Result<Value> {
        self.expect(&position, Prim::U32)?;
        let item = if let Base::Param(param) = slice.base {
            self.param_item(slice, RowOp::Item { slice: param, is_clamped: false }, position)
        } else {
            let position = self.in_base(slice, position)?;
            self.element(slice, position)
        };
        Ok(if slice.is_exclusive { Value::Borrowed(item) } else { Value::Expr(item) })
    }

    /// All of the slice parameter at this position, whose local has the type of its items.
    pub(super) fn slice_param(&mut self, position: usize, is_exclusive: bool, span: Span) -> Slice {
        let (item, ty) = (self.code.read(LocalId(position), span).ty, self.types.prim(Prim::U32));
        let len = Expr { kind: ExprKind::Row(RowOp::Len(position), Vec::new()), ty, span };
        let base = Base::Param(position);
        Slice { base, capacity: len.clone(), start: None, len, item, is_exclusive }
    }

    fn param_item(&mut self, view: &Slice, item: RowOp, index: Expr) -> Expr {
        let span = index.span;
        let start = view.start.clone().unwrap_or_else(|| self.number(0, Prim::U32, span));
        let operands = vec![start, view.len.clone(), self.code.as_temp(index)];
        Expr { kind: ExprKind::Row(item, operands), ty: view.item, span }
    }

    fn element(&mut self, slice: &Slice, position: Expr) -> Expr {
        // The position is copied, so that a `&mut` of the item stays put if the index changes.
        let (span, position) = (position.span, self.code.as_temp(position));
        let kind = match (&slice.base, &position.kind, &slice.capacity.kind) {
            (Base::Table(table), ..) => ExprKind::Lookup(*table, position.into()),
            (Base::Param(_), ..) => unreachable!("a parameter's items come from `param_item`"),
            (
                Base::Array(array),
                ExprKind::Literal(Literal::Int(at)),
                ExprKind::Literal(Literal::Int(len)),
            ) => ExprKind::Field(array.clone().into(), Prim::U32.wrap(*at).min(len - 1) as usize),
            (Base::Array(array), ..) => ExprKind::Element(Box::new([array.clone(), position])),
        };
        Expr { kind, ty: slice.item, span }
    }

    pub(super) fn minus_one(&mut self, number: Expr) -> Result<Expr> {
        let (one, span) = (self.integer(1, number.ty, number.span), number.span);
        self.op("sub", vec![number, one], span)
    }

    /// Whether a value is a slice or an array, or is a const that could be one.
    pub(super) fn may_be_slice(&self, value: &Value) -> bool {
        match value.referent().map(|it| (self.types.term(it.ty), it)) {
            Some((Term::Unknown(Bound::Any), value)) => self.is_hoisted(value),
            Some((term, _)) => matches!(term, Term::Array(..)),
            None => matches!(value, Value::Slice(_)),
        }
    }
}
