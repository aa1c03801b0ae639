//! Lowers expressions: the dispatch, the order of evaluation, literals, names and references.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{Expr as Syntax, Lit, UnOp};

use super::assumption::Claim;
use super::call::Callable;
use super::closure::{Closure, MAX_DEPTH, TOO_MANY_CALLS};
use super::infer::{Bound, Term};
use super::types::{ungrouped, unsupported};
use super::{Lowerer, Value};
use crate::diagnostic::{Diagnostic, Result, refuse};
use crate::ir::{Expr, ExprKind, Literal, Prim, TypeId};

impl Lowerer<'_> {
    pub(super) fn expr(&mut self, expr: &Syntax) -> Result<Value> {
        let expr = ungrouped(expr);
        self.count_exprs(1, expr)?;
        if self.depth == MAX_DEPTH {
            return refuse(expr, TOO_MANY_CALLS);
        }
        self.depth += 1;
        let value = match self.constant(expr)? {
            Some(constant) => Ok(Value::Expr(constant)),
            None => self.dispatch(expr),
        };
        self.depth -= 1;
        value
    }

    fn dispatch(&mut self, expr: &Syntax) -> Result<Value> {
        match expr {
            Syntax::Assign(assign) => self.assign(assign),
            Syntax::Binary(binary) => self.binary(binary),
            Syntax::Block(block) if block.label.is_none() => self.block(&block.block),
            Syntax::Block(block) => self.labelled_block(block),
            Syntax::Break(leave) => self.break_expr(leave),
            Syntax::Call(call) => self.call(call),
            Syntax::Closure(closure) => self.closure(closure),
            Syntax::Continue(next) => self.continue_expr(next),
            Syntax::Field(access) => self.field_access(access),
            Syntax::ForLoop(repeat) => self.for_loop(repeat),
            Syntax::If(branch) => self.if_else(branch),
            Syntax::Index(access) => self.index_access(access),
            Syntax::Loop(repeat) => self.endless_loop(repeat),
            // `desugar` leaves no macros but `cfg!`, which is a constant, and `panic!`.
            Syntax::Macro(panic) => self.panic(panic.mac.bang_token.span),
            Syntax::Match(choice) => self.match_expr(choice),
            Syntax::MethodCall(call) => self.method_call(call),
            Syntax::Path(path) => self.named(path).map(|value| self.by_value(value)),
            Syntax::Range(range) => self.range(range),
            Syntax::Reference(reference) => self.reference(reference),
            Syntax::Return(leave) => self.return_expr(leave),
            Syntax::Try(question) => self.try_expr(question),
            Syntax::Tuple(tuple) => self.tuple(tuple),
            Syntax::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. }) => self.deref(expr),
            Syntax::While(repeat) => self.while_loop(repeat),
            _ => self.operation(expr).map(Value::Expr),
        }
    }

    /// Lowers the kinds of expression that always have a value at run time.
    fn operation(&mut self, expr: &Syntax) -> Result<Expr> {
        match expr {
            Syntax::Array(array) => self.array(array),
            Syntax::Cast(cast) => self.cast(cast),
            Syntax::Lit(literal) => self.literal(expr, &literal.lit, false),
            Syntax::Repeat(array) => self.repeat(array),
            Syntax::Struct(literal) => self.struct_literal(literal),
            Syntax::Unary(unary) => self.unary(expr, unary),
            Syntax::Unsafe(_) => refuse(expr, "kernels cannot use `unsafe`; remove the block"),
            _ => refuse(
                expr,
                "kernels cannot use this kind of expression; compute it on the host and pass it in",
            ),
        }
    }

    /// Lowers an expression that must have a value at run time.
    pub(super) fn value(&mut self, expr: &Syntax) -> Result<Expr> {
        let value = self.expr(expr)?;
        self.as_value(value, expr)
    }

    /// Lowers expressions from left to right, after the value `first` if there is one. Any value
    /// that a later one could change is copied.
    pub(super) fn in_order<'e>(
        &mut self,
        first: Option<Value>,
        exprs: impl IntoIterator<Item = &'e Syntax>,
    ) -> Result<Vec<Value>> {
        let (mut first, mut exprs, mut lowered) = (first.map(Ok), exprs.into_iter(), Vec::new());
        while let Some(value) = first.take().or_else(|| exprs.next().map(|it| self.expr(it))) {
            let value = match value? {
                Value::Expr(value) => Value::Expr(self.code.limit_depth(value)),
                Value::Never => Value::Expr(self.as_value(Value::Never, &Span::call_site())?),
                tuple @ Value::Tuple(_) => self.settled(tuple),
                other => other,
            };
            lowered.push((value, self.code.position()));
        }
        for (value, position) in lowered.iter_mut().rev() {
            if let Value::Expr(value) = value {
                self.code.snapshot(value, *position);
            }
        }
        Ok(lowered.into_iter().map(|(value, _)| value).collect())
    }

    /// The values of `exprs`, from left to right.
    pub(super) fn values<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Syntax> + Clone,
    ) -> Result<Vec<Expr>> {
        let values = self.in_order(None, exprs.clone())?;
        values.into_iter().zip(exprs).map(|(value, expr)| self.as_value(value, expr)).collect()
    }

    /// Like [`Self::values`], but looks through `&mut`s, as operators do.
    pub(super) fn operands<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Syntax> + Clone,
    ) -> Result<Vec<Expr>> {
        let values = self.in_order(None, exprs.clone())?.into_iter().map(Value::shared);
        values.zip(exprs).map(|(value, expr)| self.as_value(value, expr)).collect()
    }

    /// Copies a place, as the end of a block or of a function does.
    pub(super) fn as_rvalue(&mut self, value: Value) -> Value {
        match value {
            Value::Expr(place) if self.code.is_assignable(&place) => {
                Value::Expr(self.code.as_temp(place))
            }
            other => other,
        }
    }

    pub(super) fn expect(&mut self, value: &Expr, prim: Prim) -> Result<()> {
        let ty = self.types.prim(prim);
        self.types.unify(ty, value.ty, value.span)
    }

    /// Lowers a literal. `expr` is the whole expression, with any minus sign.
    pub(super) fn literal(&mut self, expr: &Syntax, written: &Lit, negated: bool) -> Result<Expr> {
        let span = written.span();
        let sign = if negated { "-" } else { "" };
        let (literal, bound) = match written {
            Lit::Bool(flag) => return Ok(self.flag(flag.value, span)),
            Lit::Byte(byte) => return Ok(self.number(byte.value().into(), Prim::U8, span)),
            Lit::ByteStr(bytes) => {
                let bytes =
                    bytes.value().into_iter().map(|it| self.number(it.into(), Prim::U8, span));
                let bytes = bytes.collect();
                return self.array_of(bytes, expr);
            }
            Lit::Int(int) if !int.suffix().starts_with('f') => {
                let value: i128 = int.base10_parse()?;
                (Literal::Int(if negated { -value } else { value }), Bound::Integer)
            }
            Lit::Int(int) => (float(sign, int.base10_digits()), Bound::Float),
            Lit::Float(digits) => (float(sign, digits.base10_digits()), Bound::Float),
            _ => {
                return refuse(
                    written,
                    "kernels have no text; use a number, or bytes as in `b'a'`",
                );
            }
        };
        let ty = match written.suffix() {
            "" => self.types.unknown(bound),
            suffix => match Prim::named(suffix).filter(|prim| !prim.is_half()) {
                Some(prim) => self.types.prim(prim),
                None => return refuse(written, unsupported(suffix)),
            },
        };
        if written.suffix().is_empty() {
            self.assume(expr, Claim::DefaultLiteral(ty));
        }
        if matches!(literal, Literal::Int(value) if i32::try_from(value).is_err()) {
            self.pending.width_matters.push(ty);
        }
        Ok(Expr { kind: ExprKind::Literal(literal), ty, span })
    }

    pub(super) fn integer(&self, value: i128, ty: TypeId, span: Span) -> Expr {
        Expr { kind: ExprKind::Literal(Literal::Int(value)), ty, span }
    }

    pub(super) fn number(&mut self, value: i128, ty: Prim, span: Span) -> Expr {
        let ty = self.types.prim(ty);
        self.integer(value, ty, span)
    }

    pub(super) fn flag(&mut self, value: bool, span: Span) -> Expr {
        Expr {
            kind: ExprKind::Literal(Literal::Bool(value)),
            ty: self.types.prim(Prim::Bool),
            span,
        }
    }

    /// The value of type `ty` whose words are all 0.
    pub(super) fn zero(&self, ty: TypeId, span: Span) -> Expr {
        Expr { kind: ExprKind::Literal(Literal::Zero), ty, span }
    }

    /// Lowers a path that is not a const: a local, a nested `fn`, or `None`.
    pub(super) fn named(&mut self, path: &syn::ExprPath) -> Result<Value> {
        let (span, name) = (path.span(), path.path.get_ident());
        if let Some((value, ambiguity)) = name.and_then(|name| self.scopes.local(name)) {
            let ambiguity = ambiguity.filter(|_| self.is_own());
            self.assumptions.locals.extend(ambiguity);
            return Ok(match value.clone() {
                Value::Expr(value) => Value::Expr(Expr { span, ..value }),
                Value::Borrowed(place) => Value::Borrowed(Expr { span, ..place }),
                other => other,
            });
        }
        if let Some((code, scopes)) = name.and_then(|name| self.scopes.function(name)) {
            return Ok(Callable::Closure(Closure::function(code, scopes, self.frame.source)).into());
        }
        if !self.is_none(&path.path) {
            return Err(Diagnostic::IllTyped(span));
        }
        self.none(&path.path).map(Value::Expr)
    }

    /// Whether `path` is one that [`Self::named`] lowers.
    pub(super) fn is_named(&self, path: &syn::Path) -> bool {
        let is_declared = |name| self.scopes.is_local(name) || self.scopes.function(name).is_some();
        path.get_ident().is_some_and(is_declared) || self.is_none(path)
    }

    /// Lowers an expression that is called or borrowed, which does not copy a closure's state.
    pub(super) fn in_place(&mut self, expr: &Syntax) -> Result<Value> {
        match ungrouped(expr) {
            Syntax::Path(path) if self.is_named(&path.path) => {
                self.named(path).map(Value::sharing_state)
            }
            _ => self.expr(expr),
        }
    }

    fn deref(&mut self, operand: &Syntax) -> Result<Value> {
        let value = self.expr(operand)?;
        if matches!(&value, Value::Expr(it) if matches!(self.types.term(it.ty), Term::Adt(_) | Term::Unknown(Bound::Any)))
        {
            self.assume(operand, Claim::Dereferenced);
        }
        Ok(value.dereferenced())
    }

    fn reference(&mut self, reference: &syn::ExprReference) -> Result<Value> {
        let target = self.in_place(&reference.expr)?;
        match (target, reference.mutability) {
            (target, None) => Ok(target.shared()),
            // `&mut &x` points at a temporary reference, and gives no way to write `x`.
            (Value::Expr(target), _)
                if matches!(ungrouped(&reference.expr), Syntax::Reference(_)) =>
            {
                let copy = self.code.as_temp(target);
                Ok(Value::Borrowed(self.borrowable(copy)))
            }
            (target @ Value::Borrowed(_), _) => {
                self.as_value(target, &reference.expr).map(Value::Expr)
            }
            (target, _) => self.exclusive(target, reference.and_token.span),
        }
    }

    /// Applies `&mut`, or reborrows what is a `&mut` already.
    pub(super) fn exclusive(&mut self, target: Value, span: Span) -> Result<Value> {
        match target {
            Value::Borrowed(_) | Value::Function(_) => Ok(target),
            Value::Slice(slice) => self.exclusive_slice(&slice).map(Value::from),
            Value::Iterator(_) | Value::Range(_) => self.started(target, span),
            _ => {
                let target = self.as_value(target, &span)?;
                Ok(Value::Borrowed(self.borrowable(target)))
            }
        }
    }
}

fn float(sign: &str, digits: &str) -> Literal {
    Literal::Float(format!("{sign}{digits}"))
}

/// Whether `expr` is a place expression. `{ x }` is not, though it can lower to the same IR as `x`.
pub fn is_place(expr: &Syntax) -> bool {
    match ungrouped(expr) {
        Syntax::Field(access) => is_place(&access.base),
        Syntax::Reference(reference) => is_place(&reference.expr),
        Syntax::Index(access) => is_place(&access.expr),
        Syntax::Path(_) | Syntax::Unary(syn::ExprUnary { op: UnOp::Deref(_), .. }) => true,
        _ => false,
    }
}
