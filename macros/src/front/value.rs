//! What an expression lowers to. Only some kinds of value exist at run time; the others are taken
//! apart or inlined wherever they are used.

use std::rc::Rc;

use proc_macro2::Span;
use syn::spanned::Spanned;

use super::Lowerer;
use super::call::Callable;
use super::infer::{Bound, Term};
use super::iterator::{Iter, Range};
use super::slice::Slice;
use crate::diagnostic::{Result, refuse_at};
use crate::ir::{Expr, TypeId};

/// The result of lowering an expression, besides the statements that were emitted.
#[derive(Clone)]
pub enum Value {
    Expr(Expr),
    /// `&mut` of this place. No pointer exists at run time: each use is replaced by the place.
    Borrowed(Expr),
    Unit,
    /// Control does not get here, as after a `return`.
    Never,
    /// A tuple that is kept as its parts, which may be of any kind.
    Tuple(Vec<Value>),
    Function(Rc<Callable>),
    Iterator(Rc<Iter>),
    Range(Rc<Range>),
    Slice(Rc<Slice>),
}

impl Value {
    /// Applies `*`. Shared references are erased, so only a `&mut` changes.
    pub fn dereferenced(self) -> Self {
        match self {
            Self::Borrowed(place) => Self::Expr(place),
            other => other,
        }
    }

    /// Applies `&`, through which nothing can be written.
    pub fn shared(self) -> Self {
        match self {
            Self::Tuple(parts) => Self::Tuple(parts.into_iter().map(Self::shared).collect()),
            Self::Slice(slice) => Slice { is_exclusive: false, ..(*slice).clone() }.into(),
            other => other.dereferenced(),
        }
    }

    /// The value, or the place that it points to.
    pub fn referent(&self) -> Option<&Expr> {
        if let Self::Expr(expr) | Self::Borrowed(expr) = self { Some(expr) } else { None }
    }

    pub fn exists_at_run_time(&self) -> bool {
        match self {
            Self::Tuple(parts) => parts.iter().all(Self::exists_at_run_time),
            other => matches!(other, Self::Expr(_)),
        }
    }
}

impl From<Callable> for Value {
    fn from(callable: Callable) -> Self {
        Self::Function(Rc::new(callable))
    }
}

impl From<Iter> for Value {
    fn from(iterator: Iter) -> Self {
        Self::Iterator(Rc::new(iterator))
    }
}

impl From<Slice> for Value {
    fn from(slice: Slice) -> Self {
        Self::Slice(Rc::new(slice))
    }
}

impl Lowerer<'_> {
    /// Requires a value that exists at run time, as one that is stored or chosen by a branch must.
    pub(super) fn as_value(&mut self, value: Value, source: &impl Spanned) -> Result<Expr> {
        let message = match value {
            Value::Expr(value) => return Ok(value),
            Value::Never => {
                let ty = self.types.unknown(Bound::Any);
                return Ok(self.code.declare_unset("unreached", ty, source.span()));
            }
            Value::Tuple(parts) => {
                let parts = self.as_values(parts, source.span())?;
                return self.tuple_of(parts, source.span());
            }
            Value::Unit => "this is `()`, which a kernel cannot use as a value",
            Value::Borrowed(_) => {
                "a kernel cannot store a `&mut` or choose one at run time; use `*` for its value, \
                 or keep an index instead"
            }
            Value::Slice(_) => {
                "a kernel cannot store, compare or choose a slice at run time; keep its range \
                 instead, or copy it to an array"
            }
            Value::Function(_) => {
                "a kernel cannot store a function or choose one at run time; make the choice \
                 inside one closure"
            }
            Value::Iterator(_) | Value::Range(_) => {
                "a kernel cannot store a range or an iterator, or choose one at run time; store or \
                 choose its ends instead"
            }
        };
        refuse_at(source.span(), message)
    }

    /// Like [`Self::as_value`] for each, but looks through `&mut`s, as operators and methods do.
    pub(super) fn as_operands(&mut self, values: Vec<Value>, span: Span) -> Result<Vec<Expr>> {
        self.as_values(values.into_iter().map(Value::shared).collect(), span)
    }

    pub(super) fn as_values(&mut self, values: Vec<Value>, span: Span) -> Result<Vec<Expr>> {
        values.into_iter().map(|value| self.as_value(value, &span)).collect()
    }

    /// Makes a value safe to keep: later statements do not change it, and using it twice is cheap.
    pub(super) fn settled(&mut self, value: Value) -> Value {
        match value {
            Value::Expr(value) if !self.is_hoisted(&value) => Value::Expr(self.code.as_temp(value)),
            Value::Tuple(parts) => {
                Value::Tuple(parts.into_iter().map(|it| self.settled(it)).collect())
            }
            other => other,
        }
    }

    /// The type of a value, with an unknown for each part that does not exist at run time.
    pub(super) fn type_of(&mut self, value: &Value) -> TypeId {
        let term = match value {
            Value::Expr(expr) | Value::Borrowed(expr) => return expr.ty,
            Value::Tuple(parts) => Term::Tuple(parts.iter().map(|it| self.type_of(it)).collect()),
            _ => Term::Unknown(Bound::Any),
        };
        self.types.add(term)
    }

    /// Unifies a value's type with the one that its destination has.
    pub(super) fn conform(&mut self, value: Expr, ty: TypeId) -> Result<Expr> {
        self.types.unify(ty, value.ty, value.span)?;
        self.copy_if_table(value)
    }
}
