//! The end of lowering: what waited for types gets them.

use proc_macro2::Span;
use quote::{quote, quote_spanned};

use super::Lowerer;
use super::call::unknown_method;
use super::infer::{Bound, Inference, Term};
use crate::ir::{self, Function, Prim, Signature, Type, TypeId, ops};
use crate::rejection::{Rejection, Result, refuse_at};

#[derive(Default)]
pub struct Pending {
    pub ops: Vec<PendingOp>,
    pub callees: Vec<PendingCallee>,
    pub constants: Vec<(ir::Constant, Span)>,
    pub assumed_bindings: Vec<syn::Ident>,
    /// Integers that are computed with, or written as literals beyond an `i32`. For these it
    /// matters which integer type they are.
    pub width_matters: Vec<TypeId>,
    /// The types on both sides of each `from` and `into`.
    pub conversions: Vec<(TypeId, TypeId, Span)>,
}

/// A use of the table whose row depends on types that may not be known yet.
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
    pub(super) fn settle(self, name: syn::Ident, signature: Signature) -> Result<Function> {
        let Pending { ops, callees, constants, assumed_bindings, width_matters, conversions } =
            self.pending;
        let types = self.types.settle(name.span())?;
        let constants = constants
            .into_iter()
            .map(|(constant, span)| typed(constant, span, &self.types, &width_matters))
            .collect::<Result<_>>()?;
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
            ir::Callee { path, instance: ir::Instance { form: ir::Form::Plain, float }, signature }
        });
        let callees = callees.collect();
        let (body, locals) = self.code.finish();
        no_unit_values(&body, &types)?;
        Ok(Function {
            name,
            signature,
            body,
            locals,
            types,
            ops,
            callees,
            constants,
            assumed_bindings,
        })
    }
}

/// Catches the `()`s that only inference shows: a const's, and that of a name that is never set.
fn no_unit_values(body: &ir::Block, types: &[Type]) -> Result<()> {
    match ir::all_exprs(body).find(|expr| types[expr.ty.0].has_unit()) {
        None => Ok(()),
        Some(expr) => refuse_at(
            expr.span,
            "this holds a `()` or is never set, so a kernel cannot use it as a value; remove it",
        ),
    }
}

/// Makes sure that a const's type is known, or makes no difference.
fn typed(
    mut constant: ir::Constant,
    span: Span,
    types: &Inference,
    width_matters: &[TypeId],
) -> Result<ir::Constant> {
    if types.is_decided(constant.ty) {
        return Ok(constant);
    }
    // In `for i in 0..N`, an `i` that is only compared and cast has one meaning in every type.
    let is_integer = matches!(types.term(constant.ty), Term::Unknown(Bound::Integer));
    if is_integer
        && !constant.is_table
        && !width_matters.iter().any(|&ty| types.same(ty, constant.ty))
    {
        let value = &constant.rust;
        let advice =
            format!("`{}` is beyond an `i32`; tell the kernel its type with `as`", constant.name);
        let fits = quote!((#value) as i128 == (#value) as i32 as i128);
        constant.checks.push(quote_spanned!(span=> ::core::assert!(#fits, "{}", #advice)));
        return Ok(ir::Constant { rust: quote!((#value) as i32), ..constant });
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

impl PendingOp {
    fn resolve(&self, types: &[Type]) -> Result<ops::Instance> {
        let (name, on) = (self.name, &types[self.on.0]);
        let to = self.to.map(|to| types[to.0].as_prim().ok_or(Rejection::IllTyped(self.span)));
        let to: Option<Prim> = to.transpose()?;
        // An enum can be cast, and nothing else.
        let Some(prim) = (if to.is_some() { on.held_as() } else { on.as_prim() }) else {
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
            None => Err(Rejection::IllTyped(self.span)),
        }
    }
}
