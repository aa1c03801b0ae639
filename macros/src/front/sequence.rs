//! Lowers what a `for` iterates over: ranges, arrays, and adapters such as `rev` and `step_by`.

use syn::spanned::Spanned;
use syn::{Expr as Syntax, Pat, RangeLimits};

use super::assumption::ClaimKind;
use super::compound::Indexable;
use super::infer::Bound;
use super::types::ungrouped;
use super::{Lowerer, Value};
use crate::diagnostic::{Diagnostic, Result, refuse};
use crate::ir::{Expr, ExprKind, Literal, Prim};

/// An iterator whose items are computed from a loop counter that starts at 0.
///
/// The counter has the range's own type, and wraps. That lets it cover any range, even
/// `i32::MIN..=i32::MAX`, as long as it is compared only for equality.
pub struct Sequence {
    /// Whether the sequence has any item.
    pub any: Expr,
    /// The counter's last value, if `any` holds.
    pub last: Expr,
    pub items: Items,
}

/// How an item is computed from the loop counter.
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
                let items = Items::Reversed { inner: items.into(), last: last.clone() };
                Ok(Sequence { any, last, items })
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
                let step = self.code.as_temp(step);
                let last = self.op("strides", vec![last, step.clone()], span)?;
                let step = self.cast_to(step, last.ty, span);
                let items = Items::Stepped { inner: items.into(), step: self.code.as_temp(step) };
                Ok(Sequence { any, last: self.code.as_temp(last), items })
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
            Ok::<_, Diagnostic>(self.code.as_temp(bound))
        };
        let (start, end) = (bound(start)?, bound(end)?);
        let is_closed = matches!(range.limits, RangeLimits::Closed(_));
        let any =
            self.op(if is_closed { "le" } else { "lt" }, vec![start.clone(), end.clone()], span)?;
        let mut last =
            if is_zero(&start) { end } else { self.op("sub", vec![end, start.clone()], span)? };
        if !is_closed {
            last = self.minus_one(last)?;
        }
        Ok(Sequence { any, last: self.code.as_temp(last), items: Items::From(start) })
    }

    /// An array's elements. `by_reference` is `Some(is_mutable)` if the source borrows the array.
    fn elements(&mut self, array: &Syntax, by_reference: Option<bool>) -> Result<Sequence> {
        let (of, is_borrow) = self.indexable(array)?;
        let borrowed = by_reference.unwrap_or(is_borrow);
        let of = match of {
            Indexable::Array(array, len) if !borrowed => {
                Indexable::Array(self.code.as_temp(array), len)
            }
            Indexable::Array(place, len) => Indexable::Array(self.borrowable(place), len),
            table => table,
        };
        let (last, span) = (self.last_position(&of)?, array.span());
        let ty = self.types.prim(Prim::Bool);
        let any = Expr { kind: ExprKind::Literal(Literal::Bool(true)), ty, span };
        Ok(Sequence { any, last: self.code.as_temp(last), items: Items::Elements { of, borrowed } })
    }

    pub(super) fn minus_one(&mut self, number: Expr) -> Result<Expr> {
        let span = number.span;
        if let ExprKind::Literal(Literal::Int(value)) = number.kind {
            return Ok(self.integer(value - 1, number.ty, span));
        }
        let one = self.integer(1, number.ty, span);
        self.op("sub", vec![number, one], span)
    }

    pub(super) fn bind_item(&mut self, pattern: &Pat, items: &Items, counter: Expr) -> Result<()> {
        let (span, counter) = (counter.span, self.code.limit_depth(counter));
        let value = match items {
            Items::From(start) if is_zero(start) => Value::Expr(counter),
            Items::From(start) => {
                Value::Expr(self.op("add", vec![start.clone(), counter], span)?)
            }
            Items::Elements { of, borrowed } => {
                let ty = self.types.prim(Prim::U32);
                let position = self.cast_to(counter, ty, span);
                let element = self.element(of, position)?;
                if *borrowed { Value::Borrowed(element) } else { Value::Expr(element) }
            }
            Items::Reversed { inner, last } => {
                let counter = self.op("sub", vec![last.clone(), counter], span)?;
                return self.bind_item(pattern, inner, counter);
            }
            Items::Stepped { inner, step } => {
                let counter = self.op("mul", vec![counter, step.clone()], span)?;
                return self.bind_item(pattern, inner, counter);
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
                let position = self.op("position", vec![counter.clone()], span)?;
                self.bind(count, Value::Expr(position))?;
                return self.bind_item(item, inner, counter);
            }
        };
        self.bind(pattern, value)
    }
}

fn is_zero(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Literal(Literal::Int(0)))
}
