//! The last step of lowering: resolves the ops, callees and constants that wait for inferred types.

use std::rc::Rc;

use proc_macro2::Span;
use quote::{quote, quote_spanned};

use super::Lowerer;
use super::assumption::{Assumptions, Claim, ClaimKind, NodeId};
use super::call::unknown_method;
use super::infer::{Bound, Term};
use crate::diagnostic::{Diagnostic, Result, refuse_at};
use crate::ir::Prim::I32;
use crate::ir::{self, Adt, Function, Prim, Signature, Type, TypeId, ops};

#[derive(Default)]
pub struct Pending {
    pub ops: Vec<PendingOp>,
    pub callees: Vec<PendingCallee>,
    pub constants: Vec<(ir::Constant, ConstantOrigin)>,
    /// Types used in arithmetic, or for literals beyond an `i32`. A const of such a type cannot be
    /// treated as just any integer.
    pub width_matters: Vec<TypeId>,
    /// The types on both sides of each `from` and `into`.
    pub conversions: Vec<(TypeId, TypeId, Span)>,
}

/// The expression that a constant comes from.
#[derive(Clone, Copy)]
pub struct ConstantOrigin {
    pub node: NodeId,
    pub span: Span,
}

/// An operation whose row in the op table is chosen once its types are inferred.
pub struct PendingOp {
    pub name: &'static str,
    pub on: TypeId,
    pub to: Option<TypeId>,
    pub span: Span,
}

pub struct PendingCallee {
    pub path: syn::Path,
    pub signature: Signature,
    pub float: Option<TypeId>,
}

impl Lowerer<'_> {
    /// Whether a float literal of undecided type is the source of a `from` or an `into`.
    pub(super) fn converts_a_literal(&self) -> bool {
        self.pending.conversions.iter().any(|&(from, ..)| self.is_unknown_float(from))
    }

    fn is_unknown_float(&self, ty: TypeId) -> bool {
        matches!(self.types.term(ty), Term::Unknown(Bound::Float))
    }

    /// Of the floats, only `f32` converts into `f32`, and rustc infers a literal's type from that.
    /// Returns, for each conversion, whether its source is then an `f32`.
    pub(super) fn narrow_conversions(&mut self) -> Result<Vec<bool>> {
        let is_single = |this: &Self, ty| matches!(this.types.term(ty), Term::Prim(Prim::F32));
        while let Some(&(from, to, span)) = (self.pending.conversions.iter())
            .find(|&&(from, to, _)| self.is_unknown_float(from) && is_single(self, to))
        {
            self.types.unify(from, to, span)?;
        }
        Ok(self.pending.conversions.iter().map(|&(from, ..)| is_single(self, from)).collect())
    }

    /// Applies what [`Self::narrow_conversions`] found for another instance of the kernel.
    pub(super) fn apply_narrowing(&mut self, narrowed: &[bool]) -> Result<()> {
        for (&(from, _, span), &is_single) in self.pending.conversions.iter().zip(narrowed) {
            if is_single && self.is_unknown_float(from) {
                let single = self.types.prim(Prim::F32);
                self.types.unify(from, single, span)?;
            }
        }
        Ok(())
    }

    pub(super) fn resolve(mut self, name: &syn::Ident) -> Result<(Function, Assumptions)> {
        self.narrow_conversions()?;
        self.keep_default_literals();
        let constants = self.typed_constants()?;
        let Pending { ops, callees, conversions, .. } = self.pending;
        let types = self.types.resolve(name.span())?;
        for (from, to, span) in conversions {
            if [from, to].iter().any(|ty| types[ty.0].as_prim().is_none()) {
                return refuse_at(
                    span,
                    "a kernel converts only between numbers; use `as`, or a `#[kernel]` function",
                );
            }
        }
        let ops = ops.iter().map(|op| op.resolve(&types)).collect::<Result<_>>()?;
        let callees = callees.into_iter().map(|PendingCallee { path, signature, float }| {
            let float = float.and_then(|float| types[float.0].as_prim());
            let signature = float.map_or(signature.clone(), |float| signature.with_float(float));
            let instance = ir::KernelInstance { form: ir::Form::Plain, float };
            ir::Callee { path, instance, signature }
        });
        let callees = callees.collect();
        let (body, locals) = self.code.finish();
        no_unit_values(&body, &types)?;
        let (name, signature) = (name.clone(), self.signature);
        let function = Function { name, signature, body, locals, types, ops, callees, constants };
        Ok((function, self.assumptions))
    }

    /// Keeps the `DefaultLiteral` claims only of literals that really get Rust's default type.
    fn keep_default_literals(&mut self) {
        let (types, constants) = (&self.types, &self.pending.constants);
        let is_default =
            |ty| !types.is_decided(ty) && !constants.iter().any(|(it, _)| types.same(it.ty, ty));
        let claims = &mut self.assumptions.claims;
        claims.retain(|it| !matches!(it.kind, ClaimKind::DefaultLiteral) || is_default(it.ty));
    }

    /// Gives each constant its final type, and records the claim with which rustc confirms it.
    fn typed_constants(&mut self) -> Result<Vec<ir::Constant>> {
        let constants = std::mem::take(&mut self.pending.constants);
        let mut variants = Vec::new();
        let typed = constants.into_iter().map(|(constant, origin)| {
            let (ty, is_table) = (constant.ty, constant.is_table);
            if self.may_be_enum(ty) {
                let unnamed = Adt { name: "enum".into(), fields: vec![], derives_eq: true };
                variants.push(self.types.add(Term::Adt(Rc::new(unnamed))));
                self.types.unify(variants[variants.len() - 1], ty, origin.span)?;
            }
            let variant = variants.iter().copied().find(|&it| self.types.same(it, ty));
            let (constant, kind) = match variant {
                Some(_) => (constant, ClaimKind::Variant { is_table }),
                None if self.types.is_decided(ty) => (constant, ClaimKind::Constant { is_table }),
                None => (self.as_any_integer(constant, origin.span)?, ClaimKind::Integer),
            };
            let ty = variant.unwrap_or(ty);
            self.assumptions.claims.push(Claim { node: origin.node, ty, kind });
            Ok(constant)
        });
        typed.collect()
    }

    /// Whether `ty` is still unknown, and its values are only compared and cast. Such a const is
    /// taken for an enum's variant: the spelling of `Norm::L1` does not tell the two apart.
    fn may_be_enum(&self, ty: TypeId) -> bool {
        let mut ops = self.pending.ops.iter().filter(|op| self.types.same(op.on, ty));
        matches!(self.types.term(ty), Term::Unknown(Bound::Any))
            && ops.all(|op| takes_enums(op.name))
    }

    /// Types an integer const as `i32` if its width cannot matter, as in `for i in 0..N` where `i`
    /// is only compared and cast. Refuses any other const of unknown type.
    fn as_any_integer(&self, mut constant: ir::Constant, span: Span) -> Result<ir::Constant> {
        let is_integer = matches!(self.types.term(constant.ty), Term::Unknown(Bound::Integer));
        let width_matters =
            || self.pending.width_matters.iter().any(|&ty| self.types.same(ty, constant.ty));
        if is_integer && !constant.is_table && !width_matters() {
            let value = &constant.rust;
            let advice = format!(
                "`{}` is beyond an `i32`; tell the kernel its type with `as`",
                constant.name
            );
            // The cast to `i128` would make the greatest `u128`s look negative.
            let fits = quote! {
                (#value) as ::core::primitive::i128 == (#value) as #I32 as ::core::primitive::i128
                    && ((#value) as #I32 >= 0 || ::core::mem::size_of_val(&(#value)) < 16)
            };
            constant.checks.push(quote_spanned!(span=> ::core::assert!(#fits, "{}", #advice)));
            return Ok(ir::Constant { rust: quote!((#value) as #I32), ..constant });
        }
        let name = format!("{}{}", constant.name, if constant.is_table { "[..]" } else { "" });
        let example = if is_integer { "u32" } else { "f32" };
        refuse_at(
            span,
            format!(
                "a kernel learns a const's type from its use, and this use does not show it; write \
                 `{name} as {example}` with the type that it has, or give it a typed `let`"
            ),
        )
    }
}

/// Whether `op` applies to an enum, which can only be cast and compared, as its discriminant.
fn takes_enums(op: &str) -> bool {
    matches!(op, "as" | "eq" | "ne")
}

/// Refuses values that inference made `()`: an untyped const, or a local that is never assigned.
fn no_unit_values(body: &ir::Block, types: &[Type]) -> Result<()> {
    match ir::all_exprs(body).find(|expr| types[expr.ty.0].has_unit()) {
        None => Ok(()),
        Some(expr) => refuse_at(
            expr.span,
            "this holds a `()` or is never set, so a kernel cannot use it as a value; remove it",
        ),
    }
}

impl PendingOp {
    fn resolve(&self, types: &[Type]) -> Result<ops::Instance> {
        let (name, on) = (self.name, &types[self.on.0]);
        let to = self.to.map(|to| types[to.0].as_prim().ok_or(Diagnostic::IllTyped(self.span)));
        let to: Option<Prim> = to.transpose()?;
        let Some(prim) = (if takes_enums(name) { on.scalar() } else { on.as_prim() }) else {
            return refuse_at(
                self.span,
                format!(
                    "kernels have this for numbers, not for `{on}`; work on its parts, or call a \
                     `#[kernel]` function"
                ),
            );
        };
        match ops::find(name, prim, to) {
            Some(instance) => Ok(instance),
            None if ops::named(name).is_some_and(|op| op.is_method) => {
                refuse_at(self.span, unknown_method(&format!("{on}::{name}")))
            }
            None => Err(Diagnostic::IllTyped(self.span)),
        }
    }
}
