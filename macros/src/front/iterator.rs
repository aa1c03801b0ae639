//! Ranges and iterators. A chain of adapters and its consumer become one loop.
//!
//! An iterator is *counted* for as long as its items can be computed from a counter: then `rev`,
//! `skip` or `zip` is arithmetic on that counter. Any other has a *step*, a closure that is inlined
//! at the top of the consumer's loop, where it gives an item, or does `continue` or `break`.

use std::rc::Rc;

use proc_macro2::Span;
use syn::RangeLimits;
use syn::spanned::Spanned;

use super::call::Callable;
use super::infer::{Bound, Term};
use super::library::{self, ADAPTERS, COUNTED_ADAPTERS, OPTIONS};
use super::loops::BlockKind;
use super::{Lowerer, Value};
use crate::diagnostic::{Diagnostic, Result, refuse_at};
use crate::ir::{Expr, LocalKind, StmtKind};

pub struct Range {
    pub start: Option<Expr>,
    pub end: Option<Expr>,
    pub is_closed: bool,
}

/// An iterator is *started* once it has state at run time, as the last two kinds have.
pub enum Iter {
    Counted(Counted),
    /// One of the library's adapters, and its receiver and arguments.
    Adapted(&'static str, Vec<Value>),
    Cursor {
        counted: Counted,
        turn: Expr,
        more: Expr,
    },
    Step(Value),
}

/// The counter starts at 0, has the range's own type, and wraps. That lets it cover any range, even
/// `i32::MIN..=i32::MAX`, as long as it is compared only for equality.
#[derive(Clone)]
pub struct Counted {
    /// Whether there is any item.
    pub any: Expr,
    /// The counter's last value, if `any` holds.
    pub last: Expr,
    /// The function from the counter to an item.
    pub item: Value,
    /// Whether `item` may run a closure of the user's that has effects.
    may_have_effects: bool,
}

/// The counted adapters that compute every item of their receiver, as Rust's do. The others leave
/// some out, so they serve only where that has no effect.
const KEEP_ALL_ITEMS: [&str; 3] = ["enumerate", "map", "rev"];
/// The adapters that can go before a `rev` as well as after it.
const COMMUTE_WITH_REV: [&str; 4] = ["filter", "filter_map", "inspect", "map"];

impl Lowerer<'_> {
    pub(super) fn range(&mut self, range: &syn::ExprRange) -> Result<Value> {
        let ty = self.types.unknown(Bound::Any);
        let mut bound = |written: &syn::Expr| {
            let bound = self.whole_constant(written)?.map_or_else(|| self.value(written), Ok)?;
            self.types.unify(ty, bound.ty, bound.span)?;
            Ok::<_, Diagnostic>(self.code.as_temp(bound))
        };
        let start = range.start.as_deref().map(&mut bound).transpose()?;
        let end = range.end.as_deref().map(&mut bound).transpose()?;
        let is_closed = matches!(range.limits, RangeLimits::Closed(_));
        Ok(Value::Range(Rc::new(Range { start, end, is_closed })))
    }

    pub(super) fn range_contains(&mut self, range: &Range, item: Expr) -> Result<Expr> {
        let (span, item) = (item.span, self.code.as_temp(item));
        let mut tests = vec![self.flag(true, span)];
        for (name, bound) in
            [("ge", &range.start), (if range.is_closed { "le" } else { "lt" }, &range.end)]
        {
            tests.extend(
                bound.clone().map(|it| self.op(name, vec![item.clone(), it], span)).transpose()?,
            );
        }
        let all = tests.split_off(usize::from(tests.len() > 1));
        self.reduce("bitand", all, span)
    }

    pub(super) fn counted(&mut self, any: Expr, last: Expr, item: Value) -> Result<Counted> {
        if let Value::Function(function) = &item
            && let Callable::Closure(closure) = &**function
            && let Some(counter) = closure.first_param()
        {
            self.types.unify(counter, last.ty, last.span)?;
        }
        let [any, last] = [any, last].map(|it| self.code.as_temp(it));
        Ok(Counted { any, last, item, may_have_effects: false })
    }

    /// Applies `IntoIterator`.
    pub(super) fn iterator(&mut self, iterable: Value, span: Span) -> Result<Rc<Iter>> {
        let term = iterable.referent().map(|it| self.types.term(it.ty));
        let counted = match iterable {
            Value::Iterator(iterator) => return Ok(iterator),
            Value::Range(range) => self.count_through(&range, span)?,
            Value::Expr(_) if matches!(term, Some(Term::Option(_))) => {
                let items = self.call_library(OPTIONS, "iter", vec![iterable], span)?;
                return self.iterator(items, span);
            }
            _ if matches!(term, Some(Term::Adt(_))) => {
                return refuse_at(
                    span,
                    "a kernel cannot loop over a type of your own; loop over a range, or an array in it",
                );
            }
            _ => {
                let array = self.settled(iterable);
                let slice = self.as_slice(array, span)?;
                let zero = self.integer(0, slice.len.ty, span);
                let any = self.op("gt", vec![slice.len.clone(), zero], span)?;
                let last = self.minus_one(slice.len.clone())?;
                self.counted(
                    any,
                    last,
                    Callable::Intrinsic("item".into(), vec![slice.into()]).into(),
                )?
            }
        };
        Ok(Rc::new(Iter::Counted(counted)))
    }

    fn count_through(&mut self, range: &Range, span: Span) -> Result<Counted> {
        let start = range.start.clone().ok_or(Diagnostic::IllTyped(span))?;
        let integer = self.types.unknown(Bound::Integer);
        self.types.unify(integer, start.ty, start.span)?;
        let (any, last) = match range.end.clone() {
            None => (self.flag(true, span), self.integer(-1, integer, span)),
            Some(end) => {
                let any = self.op(
                    if range.is_closed { "le" } else { "lt" },
                    vec![start.clone(), end.clone()],
                    span,
                )?;
                let last = self.op("sub", vec![end, start.clone()], span)?;
                (any, if range.is_closed { last } else { self.minus_one(last)? })
            }
        };
        self.counted(
            any,
            last,
            Callable::Intrinsic("offset".into(), vec![Value::Expr(start)]).into(),
        )
    }

    /// Applies the adapter `name` to the first of `operands`.
    pub(super) fn adapt(
        &mut self,
        name: &'static str,
        mut operands: Vec<Value>,
        span: Span,
    ) -> Result<Value> {
        let iterators = if matches!(name, "zip" | "chain") { 2 } else { 1 };
        let (mut is_counted, mut has_effects) =
            (library::find(COUNTED_ADAPTERS, name).is_some(), name == "map");
        for (at, operand) in operands.iter_mut().enumerate() {
            if at >= iterators {
                *operand = self.settled(operand.clone());
                continue;
            }
            let iterator = self.iterator(operand.clone(), span)?;
            match &*iterator {
                Iter::Counted(counted) if KEEP_ALL_ITEMS.contains(&name) => {
                    has_effects |= counted.may_have_effects
                }
                Iter::Counted(counted) => {
                    is_counted = is_counted && !self.has_effects(counted, span)?
                }
                _ => is_counted = false,
            }
            *operand = Value::Iterator(iterator);
        }
        if !is_counted {
            return match (name, &operands[..]) {
                ("rev", [Value::Iterator(iterator)]) => self.reversed(iterator, span),
                _ => Ok(Iter::Adapted(name, operands).into()),
            };
        }
        let adapted = self.call_library(COUNTED_ADAPTERS, name, operands, span)?;
        let Iter::Counted(counted) = &*self.iterator(adapted, span)? else {
            return Err(Diagnostic::IllTyped(span));
        };
        Ok(Iter::Counted(Counted { may_have_effects: has_effects, ..counted.clone() }).into())
    }

    /// Lowers an item on trial, to see whether it writes anything or can panic.
    fn has_effects(&mut self, counted: &Counted, span: Span) -> Result<bool> {
        let mut has_effects = false;
        if counted.may_have_effects {
            self.arm(span, |this| {
                let counter = this.code.declare_unset("turn", counted.last.ty, span);
                let start = this.code.checkpoint();
                this.call_value(counted.item.clone(), vec![Value::Expr(counter)], span)?;
                let effects = this.code.effects_since(start);
                has_effects = effects.writes || effects.jumps;
                Ok(Value::Unit)
            })?;
        }
        Ok(has_effects)
    }

    /// Calls `make` for a counted iterator, which can be made and run again to the same effect.
    pub(super) fn repeatable(&mut self, make: Value, span: Span) -> Result<Value> {
        let start = self.code.checkpoint();
        let iterable = self.call_value(make, Vec::new(), span)?;
        let (iterator, writes) =
            (self.iterator(iterable, span)?, self.code.effects_since(start).writes);
        match &*iterator {
            Iter::Counted(counted) if !writes && !self.has_effects(counted, span)? => {
                Ok(Value::Iterator(iterator))
            }
            _ => refuse_at(
                span,
                "a kernel can repeat or flatten only an iterator that filters nothing and changes \
                 nothing; write one loop inside another",
            ),
        }
    }

    fn reversed(&mut self, iterator: &Iter, span: Span) -> Result<Value> {
        let (name, mut operands, iterators) = match iterator {
            Iter::Adapted(name, operands) if COMMUTE_WITH_REV.contains(name) => {
                (*name, operands.clone(), 1)
            }
            Iter::Adapted("chain", operands) => {
                ("chain", operands.iter().rev().cloned().collect(), 2)
            }
            _ => {
                return refuse_at(
                    span,
                    "a kernel cannot reverse an iterator that is `mut`, or whose closure has effects \
                     on items that it skips; call `rev` earlier in the chain",
                );
            }
        };
        for operand in operands.iter_mut().take(iterators) {
            *operand = self.adapt("rev", vec![operand.clone()], span)?;
        }
        Ok(Iter::Adapted(name, operands).into())
    }

    /// Applies `Clone`. An iterator can be used again, if it has no state.
    pub(super) fn cloned(&mut self, value: Value, span: Span) -> Result<Value> {
        let is_stateless = match &value {
            Value::Iterator(iterator) => match &**iterator {
                Iter::Counted(counted) => !self.has_effects(counted, span)?,
                Iter::Adapted(_, operands) => {
                    operands.iter().try_for_each(|it| self.cloned(it.clone(), span).map(drop))?;
                    true
                }
                Iter::Cursor { .. } | Iter::Step(_) => false,
            },
            other => !other.has_state(),
        };
        if !is_stateless {
            return refuse_at(
                span,
                "a kernel cannot clone an iterator or a closure that has state; write it out again",
            );
        }
        Ok(self.settled(value.shared()))
    }

    /// Declares the iterator's state, unless it has started already.
    pub(super) fn started(&mut self, iterable: Value, span: Span) -> Result<Value> {
        let iterator = self.iterator(iterable, span)?;
        Ok(match &*iterator {
            Iter::Counted(counted) => {
                let zero = self.integer(0, counted.last.ty, span);
                let turn = self.code.declare("turn", LocalKind::Mutable, zero);
                let more = self.code.declare("more", LocalKind::Mutable, counted.any.clone());
                Iter::Cursor { counted: counted.clone(), turn, more }.into()
            }
            Iter::Adapted(name, operands) => {
                Iter::Step(self.call_library(ADAPTERS, name, operands.clone(), span)?).into()
            }
            Iter::Cursor { .. } | Iter::Step(_) => Value::Iterator(iterator),
        })
    }

    /// The next item of a started iterator. If there is none, this leaves the innermost loop.
    pub(super) fn pull(&mut self, iterator: &Iter, span: Span) -> Result<Value> {
        let (counted, turn, more) = match iterator {
            Iter::Step(step) => return self.call_value(step.clone(), Vec::new(), span),
            Iter::Cursor { counted, turn, more } => (counted, turn, more),
            _ => return Err(Diagnostic::IllTyped(span)),
        };
        // The counter advances before the item is used, so that `continue` needs no code of its own.
        let label = self.label(None, span)?;
        self.break_unless(label, more.clone())?;
        let counter = self.code.as_temp(turn.clone());
        let is_before_last = self.op("ne", vec![counter.clone(), counted.last.clone()], span)?;
        self.code.emit(StmtKind::Assign(more.clone(), is_before_last), span);
        let one = self.integer(1, counter.ty, span);
        let next = self.op("add", vec![counter.clone(), one], span)?;
        self.code.emit(StmtKind::Assign(turn.clone(), next), span);
        self.call_value(counted.item.clone(), vec![Value::Expr(counter)], span)
    }

    pub(super) fn for_loop(&mut self, expr: &syn::ExprForLoop) -> Result<Value> {
        let (iterable, span) = (self.expr(&expr.expr)?, expr.for_token.span);
        let started = self.started(iterable, expr.expr.span())?;
        let iterator = self.iterator(started, span)?;
        self.breakable(BlockKind::Loop, expr.label.as_ref(), span, |this, _| {
            let item = this.pull(&iterator, span)?;
            this.bind(&expr.pat, item)?;
            this.block(&expr.body).map(drop)
        })
    }
}
