//! The last step of lowering: resolves the ops, callees and constants that wait for inferred types.

use std::collections::HashSet;
use std::mem;
use std::rc::Rc;

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};

use super::assumption::{Claim, ConstClaim, ConstKind};
use super::callee::PendingCallee;
use super::hoist::{Hoisted, Origin, fixed};
use super::infer::{Bound, Term};
use super::method::unknown_method;
use super::{Lowerer, length};
use crate::diagnostic::{Diagnostic, Result, refuse_at, untyped};
use crate::ir::Prim::{I32, U32};
use crate::ir::{self, Adt, ExprKind, Function, Len, LocalId, Prim, Type, TypeId, ops};

#[derive(Default)]
pub struct Pending {
    pub ops: Vec<PendingOp>,
    pub callees: Vec<PendingCallee>,
    pub constants: Vec<Hoisted>,
    /// The constants that are to have the value of a length.
    pub lengths: Vec<(usize, TypeId)>,
    /// The constants that are `Default::default()`.
    pub defaults: Vec<usize>,
    /// The consts whose types were left to infer.
    pub untyped_consts: Vec<(syn::Path, TypeId)>,
    /// Types used in arithmetic, or for literals beyond an `i32`. A const of such a type cannot be
    /// treated as just any integer.
    pub width_matters: Vec<TypeId>,
    /// The types on both sides of each `from` and `into`.
    pub conversions: Vec<(TypeId, TypeId, Span)>,
}

const UNKNOWN_LENGTH: &str =
    "a kernel cannot see this array's length; give it a type, as in `let a: [f32; 4] = ..`";

/// An operation whose row in the op table is chosen once its types are inferred.
pub struct PendingOp {
    pub name: &'static str,
    pub on: TypeId,
    pub to: Option<TypeId>,
    pub span: Span,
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

    pub(super) fn resolve(&mut self, name: &syn::Ident) -> Result<Function> {
        self.narrow_conversions()?;
        let params =
            (0..self.signature.params.len()).map(|at| self.code.read(LocalId(at), name.span()).ty);
        let (params, (body, locals)) = (Vec::from_iter(params), mem::take(&mut self.code).finish());
        let constants = self.typed_constants(&body)?;
        let types = self.types.resolve(name.span())?;
        for &(from, to, span) in &self.pending.conversions {
            if [from, to].iter().any(|ty| types[ty.0].as_prim().is_none()) {
                return untyped(
                    span,
                    "a kernel's `into` converts only between numbers; write `Target::from(x)`, and mark that `impl` `#[kernel]`",
                );
            }
        }
        let ops = self.pending.ops.iter().map(|op| op.resolve(&types)).collect::<Result<_>>()?;
        let callees =
            self.pending.callees.iter().map(|it| self.resolve_callee(it)).collect::<Result<_>>()?;
        check_values(&body, &types)?;

        // A const that is a length here may have turned out to be a number, or another const.
        let mut signature = self.signature.clone();
        signature
            .params
            .iter_mut()
            .zip(params)
            .for_each(|(param, ty)| param.ty = types[ty.0].clone());
        signature.result = types[self.result.0].clone();
        let mut function = Function {
            name: name.clone(),
            signature,
            body,
            locals,
            types,
            ops,
            callees,
            constants,
            labels: self.blocks,
        };
        length::check_sizes(&mut function);
        Ok(function)
    }

    fn resolve_callee(&self, callee: &PendingCallee) -> Result<ir::Callee> {
        let float = callee.float.and_then(|float| self.types.resolved(float).as_prim());
        let Some(mut consts) =
            callee.lengths.iter().map(|&it| self.types.length(it)).collect::<Option<Vec<_>>>()
        else {
            return untyped(
                callee.span,
                "a kernel cannot infer this call's const arguments; write them, as in `f::<4>(x)`",
            );
        };
        let signature = callee.signature.instantiate(float, &consts);
        consts.truncate(signature.consts().count());
        let instance = ir::KernelInstance { form: ir::Form::Plain, float };
        Ok(ir::Callee {
            name: callee.name.clone(),
            path: callee.path.clone(),
            instance,
            consts,
            signature,
        })
    }

    /// Gives each constant its final type, and records the claim with which rustc confirms it.
    fn typed_constants(&mut self, body: &ir::Block) -> Result<Vec<ir::Constant>> {
        let used = ir::all_exprs(body).filter_map(|expr| match expr.kind {
            ExprKind::Constant(index) | ExprKind::Lookup(index, _) => Some(index),
            _ => None,
        });
        let (used, mut constants) =
            (HashSet::<_>::from_iter(used), mem::take(&mut self.pending.constants));
        for (index, constant) in constants.iter_mut().enumerate() {
            let is_filled_in = self.pending.lengths.iter().any(|(it, _)| *it == index);
            if !used.contains(&index)
                && (is_filled_in || !matches!(constant.origin, Origin::Length))
            {
                let ty = self.types.prim(U32);
                *constant = self.hoisted("unused".into(), quote!(0), ty, constant.span);
            }
        }
        self.fill_in(&mut constants, &used)?;
        self.keep_default_literals(&constants);
        let (mut variants, mut typed) = (Vec::new(), Vec::new());
        for constant in &constants {
            let own = self.typed_constant(constant, &mut variants)?;
            let spell = |len| self.spell_length(len, &constants, constant.span);
            let is_foreign = constant.scopes.is_foreign();
            typed.push(if is_foreign {
                self.imported_constant(own, &constant.scopes, spell)?
            } else {
                own
            });
        }
        Ok(typed)
    }

    fn spell_length(&self, len: TypeId, constants: &[Hoisted], span: Span) -> Result<TokenStream> {
        match self.types.length(len) {
            Some(Len::Known(len)) => Ok(quote!(#len)),
            Some(Len::Const(at)) => Ok(constants[at].first()),
            None => untyped(span, UNKNOWN_LENGTH),
        }
    }

    /// Writes the Rust of the constants that wait for a length or a type.
    fn fill_in(&self, constants: &mut [Hoisted], used: &HashSet<usize>) -> Result<()> {
        for &(index, len) in self.pending.lengths.iter().filter(|(it, _)| used.contains(it)) {
            let len = self.spell_length(len, constants, constants[index].span)?;
            constants[index].origin = Origin::Expression;
            constants[index].entry = fixed(quote!((#len) as #U32));
        }
        for &index in self.pending.defaults.iter().filter(|it| used.contains(it)) {
            let Hoisted { ty, span, entry, scopes, .. } = &mut constants[index];
            let Some(ty) = self
                .names_in(scopes)
                .spell(&self.types.resolved(*ty))
                .filter(|_| self.types.is_decided(*ty))
            else {
                return untyped(
                    *span,
                    "a kernel cannot see whose default this is; name the type, as in `f32::default()`",
                );
            };
            *entry = fixed(quote!(<#ty as ::core::default::Default>::default()));
        }
        Ok(())
    }

    /// Keeps the `DefaultLiteral` claims only of literals that really get Rust's default type.
    fn keep_default_literals(&mut self, constants: &[Hoisted]) {
        let types = &self.types;
        let is_default =
            |ty| !types.is_decided(ty) && !constants.iter().any(|it| types.same(it.ty, ty));
        self.assumptions
            .claims
            .retain(|(_, it)| !matches!(*it, Claim::DefaultLiteral(ty) if !is_default(ty)));
    }

    /// `variants` gathers the types of the consts that are taken for enums' variants.
    fn typed_constant(
        &mut self,
        constant: &Hoisted,
        variants: &mut Vec<TypeId>,
    ) -> Result<ir::Constant> {
        let (ty, span, value) =
            (constant.ty, constant.span, constant.scopes.with_items(constant.first()));
        let constant_is_foreign = constant.scopes.is_foreign();
        if self.may_be_enum(ty) {
            if constant.count.is_some() {
                self.request_tables()?;
            }
            let unnamed = Adt { name: "enum".into(), derives_eq: true, ..Adt::default() };
            variants.push(self.types.add(Term::Adt(Rc::new(unnamed))));
            self.types.unify(variants[variants.len() - 1], ty, span)?;
        }
        let variant = variants.iter().copied().find(|&it| self.types.same(it, ty));
        let (constant, kind) = match (variant, self.types.term(ty)) {
            (Some(_), _) => (constant.finish(), ConstKind::Variant),
            (None, &Term::Array(_, len)) if self.types.count(len).is_none() => {
                return untyped(span, UNKNOWN_LENGTH);
            }
            (None, _) if self.types.is_decided(ty) => (constant.finish(), ConstKind::Typed),
            (None, _) => (self.as_any_integer(constant.finish(), span)?, ConstKind::Integer),
        };
        let claim = ConstClaim { value, ty: variant.unwrap_or(ty), kind, span };
        self.assumptions.constants.extend((!constant_is_foreign).then_some(claim));
        Ok(constant)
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
        untyped(
            span,
            format!(
                "a kernel learns a const's type from its use, and this use does not show it; write \
                 `{name} as {example}` with the type that it has, or mark the const `#[kernel]`"
            ),
        )
    }
}

/// Whether `op` applies to an enum, which can only be cast and compared, as its discriminant.
fn takes_enums(op: &str) -> bool {
    matches!(op, "as" | "eq" | "ne")
}

/// Refuses values that inference has left as `()` or with no length, and consts of such types.
fn check_values(body: &ir::Block, types: &[Type]) -> Result<()> {
    for expr in ir::all_exprs(body) {
        let ty = &types[expr.ty.0];
        let is_hoisted = matches!(expr.kind, ExprKind::Constant(_) | ExprKind::Lookup(..));
        let has_no_len =
            ty.find(&|it| matches!(it, Type::Array(_, Len::Known(0))).then_some(())).is_some();
        if has_no_len || (is_hoisted && ty.has_const_len()) {
            return untyped(expr.span, UNKNOWN_LENGTH);
        } else if ty.has_unit() {
            return refuse_at(
                expr.span,
                "this holds a `()` or is never set, so a kernel cannot use it as a value; remove it",
            );
        }
    }
    Ok(())
}

impl PendingOp {
    fn resolve(&self, types: &[Type]) -> Result<ops::Instance> {
        let (name, on) = (self.name, &types[self.on.0]);
        let to = self.to.map(|to| types[to.0].as_prim().ok_or(Diagnostic::IllTyped(self.span)));
        let to: Option<Prim> = to.transpose()?;
        let Some(prim) = (if takes_enums(name) { on.scalar() } else { on.as_prim() }) else {
            return untyped(
                self.span,
                format!(
                    "kernels have this for numbers, not for `{on}`; work on its parts, or call a \
                     `#[kernel]` function"
                ),
            );
        };
        match ops::find(name, prim, to) {
            Some(instance) => Ok(instance),
            None if prim.is_half() || to.is_some_and(Prim::is_half) => refuse_at(
                self.span,
                "kernels only convert and compare 16-bit floats; compute in `f32`, between `to_f32` and `from_f32`",
            ),
            None if ops::named(name).is_some_and(|op| op.is_method) => {
                refuse_at(self.span, unknown_method(&format!("{on}::{name}")))
            }
            None => Err(Diagnostic::IllTyped(self.span)),
        }
    }
}
