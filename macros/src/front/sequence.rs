//! What a `for` runs over: ranges and arrays, and the adapters that only renumber their items.

use syn::spanned::Spanned;
use syn::{Expr as Syntax, Pat, RangeLimits};

use super::assumption::ClaimKind;
use super::compound::Indexable;
use super::infer::Bound;
use super::types::ungrouped;
use super::{Lowerer, Value};
use crate::diagnostic::{Diagnostic, Result, refuse};
use crate::ir::{Expr, ExprKind, Literal, Prim};

/// Items that can be computed from their turn, which counts from 0.
///
/// Turns have the range's own type, and wrap. That lets them count any range, `i32::MIN..=i32::MAX`
/// included, as long as they are compared only for equality.
pub struct Sequence {
    /// Whether there is any item.
    pub any: Expr,
    /// The last turn, if there is any.
    pub last: Expr,
    pub items: Items,
}

pub enum Items {
    From(Expr),
    Elements { of: Indexable, borrowed: bool },
    Reversed { inner: Box<Items>, last: Expr },
    Stepped { inner: Box<Items>, step: Expr },
    Enumerated(Box<Items>),
}

const ADAPTERS: &str = "a kernel loops over a range or an array, with `iter`, `iter_mut`, `copied`, \
    `rev`, `step_by` or `enumerate`; loop over the indices for anything else";

impl Lowerer<'_> {
    pub(super) fn sequence(&mut self, expr: &Syntax) -> Result<Sequence> {
        let call = match ungrouped(expr) {
            Syntax::Range(range) => return self.range(range),
            Syntax::MethodCall(call) => call,
            Syntax::Reference(array) => {
                return self.elements(&array.expr, Some(array.mutability.is_some()));
            }
            array => return self.elements(array, None),
        };
        let (name, span) = (call.method.to_string(), call.method.span());
        let on_iterator =
            matches!(ungrouped(&call.receiver), Syntax::Range(_) | Syntax::MethodCall(_));
        match (name.as_str(), call.args.first()) {
            ("iter" | "iter_mut", None) => {
                let sequence = self.elements(&call.receiver, Some(name == "iter_mut"))?;
                if let Items::Elements { of, .. } = &sequence.items {
                    let claim = ClaimKind::Receiver(call.method.clone());
                    self.assume(&call.receiver, self.type_of(of), claim);
                }
                Ok(sequence)
            }
            // An array has none of these, unless a trait of the user's gives it one.
            ("copied" | "cloned" | "rev" | "enumerate" | "step_by", _) if !on_iterator => {
                refuse(&call.method, format!("an array has no `{name}`; call `iter` first"))
            }
            ("into_iter" | "copied" | "cloned", None) => self.sequence(&call.receiver),
            ("rev", None) => {
                let Sequence { any, last, items } = self.sequence(&call.receiver)?;
                Ok(Sequence {
                    any,
                    items: Items::Reversed { inner: items.into(), last: last.clone() },
                    last,
                })
            }
            ("enumerate", None) => {
                let inner = self.sequence(&call.receiver)?;
                Ok(Sequence { items: Items::Enumerated(inner.items.into()), ..inner })
            }
            ("step_by", Some(step)) => {
                let Sequence { any, last, items } = self.sequence(&call.receiver)?;
                let step = self.value(step)?;
                self.expect(&step, Prim::Usize)?;
                // Rust panics on a step of 0.
                let one = self.integer(1, step.ty, span);
                let step = self.op("max", vec![step, one], span)?;
                let step = self.code.pin(step);
                let last = self.op("strides", vec![last, step.clone()], span)?;
                let step = self.cast_to(step, last.ty, span);
                let items = Items::Stepped { inner: items.into(), step: self.code.pin(step) };
                Ok(Sequence { any, last: self.code.pin(last), items })
            }
            _ => refuse(&call.method, ADAPTERS),
        }
    }

    fn range(&mut self, range: &syn::ExprRange) -> Result<Sequence> {
        let span = range.limits.span();
        let (Some(start), Some(end)) = (&range.start, &range.end) else {
            return refuse(range, "a kernel's range needs both ends; use `loop` to go on for ever");
        };
        let ty = self.types.unknown(Bound::Integer);
        let mut bound = |written: &Syntax| {
            let bound = self.whole_constant(written)?.map_or_else(|| self.value(written), Ok)?;
            self.types.unify(ty, bound.ty, bound.span)?;
            Ok::<_, Diagnostic>(self.code.pin(bound))
        };
        let (start, end) = (bound(start)?, bound(end)?);
        let is_closed = matches!(range.limits, RangeLimits::Closed(_));
        let any =
            self.op(if is_closed { "le" } else { "lt" }, vec![start.clone(), end.clone()], span)?;
        let mut last =
            if is_zero(&start) { end } else { self.op("sub", vec![end, start.clone()], span)? };
        if !is_closed {
            last = self.before(last)?;
        }
        Ok(Sequence { any, last: self.code.pin(last), items: Items::From(start) })
    }

    /// `by_reference` says whether the source borrows the array mutably, if it borrows it at all.
    fn elements(&mut self, array: &Syntax, by_reference: Option<bool>) -> Result<Sequence> {
        let (of, is_borrow) = self.indexable(array)?;
        let borrowed = by_reference.unwrap_or(is_borrow);
        let of = match of {
            Indexable::Array(array, len) if !borrowed => {
                Indexable::Array(self.code.pin(array), len)
            }
            Indexable::Array(place, len) => Indexable::Array(self.borrowable(place), len),
            table => table,
        };
        let (last, span) = (self.last_position(&of)?, array.span());
        let any = Expr {
            kind: ExprKind::Literal(Literal::Bool(true)),
            ty: self.types.prim(Prim::Bool),
            span,
        };
        Ok(Sequence { any, last: self.code.pin(last), items: Items::Elements { of, borrowed } })
    }

    pub(super) fn before(&mut self, number: Expr) -> Result<Expr> {
        let span = number.span;
        if let ExprKind::Literal(Literal::Int(value)) = number.kind {
            return Ok(self.integer(value - 1, number.ty, span));
        }
        let one = self.integer(1, number.ty, span);
        self.op("sub", vec![number, one], span)
    }

    pub(super) fn bind_item(&mut self, pattern: &Pat, items: &Items, turn: Expr) -> Result<()> {
        let (span, turn) = (turn.span, self.code.shallow(turn));
        let value = match items {
            Items::From(start) if is_zero(start) => Value::Is(turn),
            Items::From(start) => Value::Is(self.op("add", vec![start.clone(), turn], span)?),
            Items::Elements { of, borrowed } => {
                let ty = self.types.prim(Prim::U32);
                let position = self.cast_to(turn, ty, span);
                let element = self.element(of, position)?;
                if *borrowed { Value::Borrowed(element) } else { Value::Is(element) }
            }
            Items::Reversed { inner, last } => {
                let turn = self.op("sub", vec![last.clone(), turn], span)?;
                return self.bind_item(pattern, inner, turn);
            }
            Items::Stepped { inner, step } => {
                let turn = self.op("mul", vec![turn, step.clone()], span)?;
                return self.bind_item(pattern, inner, turn);
            }
            Items::Enumerated(inner) => {
                let pair = if let Pat::Tuple(pair) = pattern {
                    pair.elems.iter().collect()
                } else {
                    vec![]
                };
                let [count, item] = pair[..] else {
                    return refuse(
                        pattern,
                        "take `enumerate`'s items apart, as in `for (i, x) in ..`",
                    );
                };
                let position = self.op("position", vec![turn.clone()], span)?;
                self.bind(count, Value::Is(position))?;
                return self.bind_item(item, inner, turn);
            }
        };
        self.bind(pattern, value)
    }
}

fn is_zero(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Literal(Literal::Int(0)))
}
