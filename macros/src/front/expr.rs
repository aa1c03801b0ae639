//! Expressions: the dispatch, and literals, names, references, tuples and structs.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{Expr as Syntax, Lit, UnOp};

use super::infer::{Bound, Term};
use super::types::{member_name, ungrouped, unsupported};
use super::{Lowerer, Value};
use crate::ir::{Expr, ExprKind, Literal, LocalKind, Prim, TypeId};
use crate::rejection::{Rejection, Result, refuse, refuse_at};

pub const NOT_A_VALUE: &str =
    "a kernel can only name a `&mut` with `let` or pass it to a call; use `*` for its value";

impl Value {
    /// What `*` gives. Shared references are erased, so it changes nothing else.
    pub(super) fn dereferenced(self) -> Self {
        match self {
            Self::Borrowed(place) => Self::Is(place),
            other => other,
        }
    }
}

impl Lowerer<'_> {
    pub(super) fn expr(&mut self, expr: &Syntax) -> Result<Value> {
        let expr = ungrouped(expr);
        if let Some(constant) = self.constant(expr)? {
            return Ok(Value::Is(constant));
        }
        let value = match expr {
            Syntax::Assign(assign) => return self.assign(assign),
            Syntax::Binary(binary) => return self.binary(binary),
            Syntax::Block(block) if block.label.is_none() => return self.block(&block.block),
            Syntax::Call(call) => return self.call(call),
            Syntax::If(branch) => return self.if_else(branch),
            Syntax::Path(path) => return self.local(path),
            Syntax::Reference(reference) => return self.reference(reference),
            Syntax::Return(leave) => return self.return_expr(leave),
            Syntax::Tuple(tuple) if tuple.elems.is_empty() => return Ok(Value::Unit),
            Syntax::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. }) => {
                return Ok(self.expr(expr)?.dereferenced());
            }
            Syntax::Cast(cast) => self.cast(cast)?,
            Syntax::Field(access) => {
                let base = self.referent(&access.base)?;
                self.field(base, &member_name(&access.member), access.member.span())?
            }
            Syntax::Lit(literal) => self.literal(&literal.lit, false)?,
            Syntax::MethodCall(call) => self.method_call(call)?,
            Syntax::Struct(literal) => self.struct_literal(literal)?,
            Syntax::Tuple(tuple) => {
                let items = self.values(&tuple.elems)?;
                let ty = self.types.add(Term::Tuple(items.iter().map(|item| item.ty).collect()));
                let span = tuple.paren_token.span.join();
                Expr { kind: ExprKind::Construct(None, items), ty, span }
            }
            Syntax::Unary(unary) => self.unary(unary)?,
            _ => return refuse(expr, unsupported_expression(expr)),
        };
        Ok(Value::Is(value))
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
            Value::Is(value) => Ok(value),
            Value::Borrowed(_) => refuse(source, NOT_A_VALUE),
            Value::Unit => refuse(source, "this is `()`, which a kernel cannot use as a value"),
            Value::Never => {
                let ty = self.types.unknown(Bound::Any);
                Ok(self.code.declare_unset("unreached", ty, source.span()))
            }
        }
    }

    /// Lowers expressions from left to right, so that the effects of one spare those before it.
    pub(super) fn in_order<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Syntax>,
        mut adjust: impl FnMut(usize, Value) -> Value,
    ) -> Result<Vec<Value>> {
        let mut lowered = Vec::new();
        for (index, expr) in exprs.into_iter().enumerate() {
            let value = match adjust(index, self.expr(expr)?) {
                Value::Is(value) => Value::Is(self.code.shallow(value)),
                borrowed @ Value::Borrowed(_) => borrowed,
                other => Value::Is(self.as_value(other, expr)?),
            };
            lowered.push((value, self.code.position()));
        }
        for (value, position) in lowered.iter_mut().rev() {
            if let Value::Is(value) = value {
                self.code.protect(value, *position);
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

    pub(super) fn literal(&mut self, written: &Lit, negated: bool) -> Result<Expr> {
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
        if bound == Bound::Float {
            self.float_literals.push((ty, span));
        }
        Ok(Expr { kind: ExprKind::Literal(literal), ty, span })
    }

    fn local(&mut self, path: &syn::ExprPath) -> Result<Value> {
        let span = path.span();
        match path.path.get_ident().and_then(|name| self.scopes.local(name)).cloned() {
            Some(Value::Is(value)) => Ok(Value::Is(Expr { span, ..value })),
            Some(Value::Borrowed(place)) => Ok(Value::Borrowed(Expr { span, ..place })),
            Some(other) => Ok(other),
            None => Err(Rejection::IllTyped(span)),
        }
    }

    fn reference(&mut self, reference: &syn::ExprReference) -> Result<Value> {
        if reference.mutability.is_none() {
            return self.referent(&reference.expr).map(Value::Is);
        }
        let target = self.value(&reference.expr)?;
        Ok(Value::Borrowed(if is_place(&reference.expr) && target.root().is_some() {
            target
        } else {
            self.code.declare("t", LocalKind::Variable, target)
        }))
    }

    /// The names and types of the fields of `whole`.
    pub(super) fn fields_of(&mut self, whole: &Expr) -> Result<Vec<(String, TypeId)>> {
        match self.types.term(whole.ty).clone() {
            Term::Tuple(items) => Ok((0..).map(|at: usize| at.to_string()).zip(items).collect()),
            Term::Struct(layout) => {
                let fields = layout.fields.iter();
                Ok(fields.map(|field| (field.name.clone(), self.types.known(&field.ty))).collect())
            }
            Term::Unknown(Bound::Any) => refuse_at(
                whole.span,
                "a kernel cannot see the type of this value; give it one, as in `let x: T = ..`",
            ),
            _ => Err(Rejection::IllTyped(whole.span)),
        }
    }

    pub(super) fn field(&mut self, whole: Expr, name: &str, span: Span) -> Result<Expr> {
        let fields = self.fields_of(&whole)?;
        let index = fields.iter().position(|(field, _)| field == name);
        let index = index.ok_or(Rejection::IllTyped(span))?;
        Ok(Expr { kind: ExprKind::Field(Box::new(whole), index), ty: fields[index].1, span })
    }

    fn struct_literal(&mut self, literal: &syn::ExprStruct) -> Result<Expr> {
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
        let ty = self.types.known(&layout);
        let base = base.map(|base| self.code.pin(base));
        if let Some(base) = &base {
            self.types.unify(ty, base.ty, base.span)?;
        }
        let mut fields = Vec::new();
        for field in layout.fields() {
            let value = match (given.iter().find(|(name, _)| *name == field.name), &base) {
                (Some((_, value)), _) => value.clone(),
                (None, Some(base)) => self.field(base.clone(), &field.name, span)?,
                (None, None) => return Err(Rejection::IllTyped(span)),
            };
            let declared = self.types.known(&field.ty);
            self.types.unify(declared, value.ty, value.span)?;
            fields.push(value);
        }
        Ok(Expr { kind: ExprKind::Construct(Some(path.clone()), fields), ty, span })
    }
}

fn float(sign: &str, digits: &str) -> Literal {
    Literal::Float(format!("{sign}{digits}"))
}

/// Whether `expr` names memory. `{ x }` does not, though it lowers to the same IR as `x`.
pub fn is_place(expr: &Syntax) -> bool {
    match ungrouped(expr) {
        Syntax::Field(access) => is_place(&access.base),
        Syntax::Path(_) | Syntax::Unary(syn::ExprUnary { op: UnOp::Deref(_), .. }) => true,
        _ => false,
    }
}

fn unsupported_expression(expr: &Syntax) -> &'static str {
    match expr {
        Syntax::ForLoop(_) | Syntax::While(_) | Syntax::Loop(_) | Syntax::Block(_) => {
            "kernels cannot use loops or labels; write the steps out"
        }
        Syntax::Match(_) | Syntax::Let(_) => "kernels cannot match on patterns; use `if`",
        Syntax::Array(_) | Syntax::Repeat(_) | Syntax::Index(_) => {
            "kernels cannot use arrays; use a tuple or a `#[kernel]` struct"
        }
        Syntax::Unsafe(_) => "kernels cannot use `unsafe`; remove the block",
        _ => "kernels cannot use this kind of expression; compute it on the host and pass it in",
    }
}
