//! Lowers expressions: the dispatch, the order of evaluation, literals, names and references.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{Expr as Syntax, Lit, UnOp};

use super::assumption::ClaimKind;
use super::infer::Bound;
use super::types::{member_name, ungrouped, unsupported};
use super::{Lowerer, Value};
use crate::diagnostic::{Diagnostic, Result, refuse};
use crate::ir::{Expr, ExprKind, Literal, Prim, TypeId};

pub const NOT_A_VALUE: &str =
    "a kernel can only name a `&mut` with `let` or pass it to a call; use `*` for its value";

impl Value {
    /// Applies `*`. Shared references are erased, so only a `&mut` changes.
    pub(super) fn dereferenced(self) -> Self {
        match self {
            Self::Borrowed(place) => Self::Expr(place),
            other => other,
        }
    }
}

impl Lowerer<'_> {
    pub(super) fn expr(&mut self, expr: &Syntax) -> Result<Value> {
        let expr = ungrouped(expr);
        self.count_exprs(1, expr)?;
        if let Some(constant) = self.constant(expr)? {
            return Ok(Value::Expr(constant));
        }
        match expr {
            Syntax::Assign(assign) => self.assign(assign),
            Syntax::Binary(binary) => self.binary(binary),
            Syntax::Block(block) if block.label.is_none() => self.block(&block.block),
            Syntax::Block(block) => self.labelled_block(block),
            Syntax::Break(leave) => self.break_expr(leave),
            Syntax::Continue(next) => self.continue_expr(next),
            Syntax::ForLoop(repeat) => self.for_loop(repeat),
            Syntax::Loop(repeat) => self.endless_loop(repeat),
            Syntax::While(repeat) => self.while_loop(repeat),
            Syntax::Match(choice) => self.match_expr(choice),
            Syntax::Call(call) => self.call(call),
            Syntax::If(branch) => self.if_else(branch),
            Syntax::Path(path) => self.local(path),
            Syntax::Reference(reference) => self.reference(reference),
            Syntax::Return(leave) => self.return_expr(leave),
            Syntax::Tuple(tuple) if tuple.elems.is_empty() => Ok(Value::Unit),
            Syntax::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. }) => {
                let value = self.expr(expr)?;
                if let Value::Expr(value) = &value {
                    self.assume(expr, value.ty, ClaimKind::Dereferenced);
                }
                Ok(value.dereferenced())
            }
            _ => self.operation(expr).map(Value::Expr),
        }
    }

    /// Lowers the kinds of expression that always have a value.
    fn operation(&mut self, expr: &Syntax) -> Result<Expr> {
        match expr {
            Syntax::Array(array) => self.array(array),
            Syntax::Cast(cast) => self.cast(cast),
            Syntax::Field(access) => {
                let base = self.referent(&access.base)?;
                self.assume(&access.base, base.ty, ClaimKind::Field(access.member.clone()));
                let base = if is_place(&access.base) { base } else { self.code.limit_depth(base) };
                self.field(base, &member_name(&access.member), access.member.span())
            }
            Syntax::Index(access) => {
                let (array, _) = self.indexable(&access.expr)?;
                self.index(&array, &access.index)
            }
            Syntax::Lit(literal) => self.literal(expr, &literal.lit, false),
            Syntax::MethodCall(call) => self.method_call(call),
            Syntax::Repeat(array) => self.repeat(array),
            Syntax::Struct(literal) => self.struct_literal(literal),
            Syntax::Tuple(tuple) => self.tuple(tuple),
            Syntax::Unary(unary) => self.unary(expr, unary),
            _ => refuse(expr, unsupported_expression(expr)),
        }
    }

    /// Lowers an expression that must have a value.
    pub(super) fn value(&mut self, expr: &Syntax) -> Result<Expr> {
        let value = self.expr(expr)?;
        self.as_value(value, expr)
    }

    /// Like [`Self::value`], but looks through a `&mut`, as `.` does.
    pub(super) fn referent(&mut self, expr: &Syntax) -> Result<Expr> {
        let value = self.expr(expr)?.dereferenced();
        self.as_value(value, expr)
    }

    pub(super) fn as_value(&mut self, value: Value, source: &Syntax) -> Result<Expr> {
        match value {
            Value::Expr(value) => Ok(value),
            Value::Borrowed(_) => refuse(source, NOT_A_VALUE),
            Value::Unit => refuse(source, "this is `()`, which a kernel cannot use as a value"),
            Value::Never => {
                let ty = self.types.unknown(Bound::Any);
                Ok(self.code.declare_unset("unreached", ty, source.span()))
            }
        }
    }

    /// Lowers expressions from left to right, copying any value that a later one could change.
    pub(super) fn in_order<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Syntax>,
        mut adjust: impl FnMut(usize, Value) -> Value,
    ) -> Result<Vec<Value>> {
        let mut lowered = Vec::new();
        for (index, expr) in exprs.into_iter().enumerate() {
            let value = match adjust(index, self.expr(expr)?) {
                Value::Expr(value) => Value::Expr(self.code.limit_depth(value)),
                borrowed @ Value::Borrowed(_) => borrowed,
                other => Value::Expr(self.as_value(other, expr)?),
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
        let values = self.in_order(exprs.clone(), |_, value| value)?;
        values.into_iter().zip(exprs).map(|(value, expr)| self.as_value(value, expr)).collect()
    }

    /// Like [`Self::values`], but looks through `&mut`s, as operators and methods do.
    pub(super) fn operands<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Syntax> + Clone,
    ) -> Result<Vec<Expr>> {
        let values = self.in_order(exprs.clone(), |_, value| value.dereferenced())?;
        values.into_iter().zip(exprs).map(|(value, expr)| self.as_value(value, expr)).collect()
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
            Lit::Bool(flag) => (Literal::Bool(flag.value), Bound::Any),
            Lit::Int(int) if !int.suffix().starts_with('f') => {
                let value: i128 = int.base10_parse()?;
                (Literal::Int(if negated { -value } else { value }), Bound::Integer)
            }
            Lit::Int(int) => (float(sign, int.base10_digits()), Bound::Float),
            Lit::Float(digits) => (float(sign, digits.base10_digits()), Bound::Float),
            _ => return refuse(written, "kernels have no text; use a number"),
        };
        let ty = match (written.suffix(), &literal) {
            (_, Literal::Bool(_)) => self.types.prim(Prim::Bool),
            ("", _) => self.types.unknown(bound),
            (suffix, _) => match Prim::named(suffix) {
                Some(prim) => self.types.prim(prim),
                None => return refuse(written, unsupported(suffix)),
            },
        };
        if written.suffix().is_empty() {
            self.assume(expr, ty, ClaimKind::DefaultLiteral);
        }
        if matches!(literal, Literal::Int(value) if i32::try_from(value).is_err()) {
            self.pending.width_matters.push(ty);
        }
        Ok(Expr { kind: ExprKind::Literal(literal), ty, span })
    }

    pub(super) fn integer(&self, value: i128, ty: TypeId, span: Span) -> Expr {
        Expr { kind: ExprKind::Literal(Literal::Int(value)), ty, span }
    }

    fn local(&mut self, path: &syn::ExprPath) -> Result<Value> {
        let span = path.span();
        let found = path.path.get_ident().and_then(|name| self.scopes.local(name));
        let (value, ambiguity) = found.ok_or(Diagnostic::IllTyped(span))?;
        self.assumptions.locals.extend(ambiguity);
        Ok(match value.clone() {
            Value::Expr(value) => Value::Expr(Expr { span, ..value }),
            Value::Borrowed(place) => Value::Borrowed(Expr { span, ..place }),
            other => other,
        })
    }

    fn reference(&mut self, reference: &syn::ExprReference) -> Result<Value> {
        if reference.mutability.is_none() {
            return self.referent(&reference.expr).map(Value::Expr);
        }
        let mut target = self.value(&reference.expr)?;
        // `&mut &x` points at a temporary reference, and gives no way to write `x`.
        if matches!(ungrouped(&reference.expr), Syntax::Reference(_)) {
            target = self.code.as_temp(target);
        }
        Ok(Value::Borrowed(self.borrowable(target)))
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

fn unsupported_expression(expr: &Syntax) -> &'static str {
    match expr {
        Syntax::Range(_) => {
            "a kernel can use a range only in `for` or a pattern; compare with its ends"
        }
        Syntax::Let(_) => "kernels cannot chain `let` with `&&`; nest the `if`s",
        Syntax::Try(_) => "kernels cannot use `?`; return a flag beside the value",
        Syntax::Unsafe(_) => "kernels cannot use `unsafe`; remove the block",
        _ => "kernels cannot use this kind of expression; compute it on the host and pass it in",
    }
}
