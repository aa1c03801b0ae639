//! From Rust syntax to the IR, in one pass that infers types as it goes.
//!
//! Nodes refer to their types and operations by index, so both are filled in at the end, when
//! inference is done. rustc checks the function itself; this only has to agree with it on the
//! programs that it accepts.

mod builder;
mod call;
mod constant;
mod control;
mod expr;
mod infer;
pub mod names;
mod operator;
mod pattern;
mod scope;
pub mod screen;
pub mod types;

use proc_macro2::Span;
use syn::ItemFn;
use syn::spanned::Spanned;

use self::builder::Builder;
use self::infer::{Bound, Inference, Term};
use self::names::Names;
use self::scope::Scopes;
use crate::ir::{self, Expr, Function, LocalKind, Type, TypeId, ops};
use crate::rejection::{Result, refuse_at};

/// What lowering an expression leaves behind, besides the statements that it emits.
#[derive(Clone)]
enum Value {
    Is(Expr),
    /// `&mut` of this place. It never exists at run time: using it names the place again.
    Borrowed(Expr),
    Unit,
    /// Control does not get here, as after a `return`.
    Never,
}

/// A use of the table whose row depends on a type that may not be known yet.
struct PendingOp {
    name: &'static str,
    on: TypeId,
    span: Span,
}

struct Lowerer<'a> {
    names: &'a Names,
    result: Type,
    types: Inference,
    scopes: Scopes,
    code: Builder,
    ops: Vec<PendingOp>,
    callees: Vec<ir::Callee>,
    constants: Vec<(ir::Constant, Span)>,
    float_literals: Vec<(TypeId, Span)>,
}

pub fn lower(item: &ItemFn, names: &Names) -> Result<Function> {
    let signature = types::signature(&item.sig, names)?;
    let mut lowerer = Lowerer {
        names,
        result: signature.result.clone(),
        types: Inference::default(),
        scopes: Scopes::default(),
        code: Builder::default(),
        ops: Vec::new(),
        callees: Vec::new(),
        constants: Vec::new(),
        float_literals: Vec::new(),
    };
    lowerer.params(&item.sig, &signature)?;
    let value = lowerer.block(&item.block)?;
    if !(matches!(value, Value::Unit) && signature.result.is_unit()) {
        lowerer.leave_with(value, item.block.brace_token.span.close())?;
    }
    lowerer.finish(item.sig.ident.clone(), signature)
}

impl Lowerer<'_> {
    fn params(&mut self, written: &syn::Signature, signature: &ir::Signature) -> Result<()> {
        let mut declared = Vec::new();
        for (param, ir::ParamType { ty, writable }) in
            types::typed_params(written).zip(&signature.params)
        {
            let kind = if *writable { LocalKind::Pointer } else { LocalKind::Fixed };
            let name = pattern::plain_name(&param.pat).map_or("_".into(), pattern::local_name);
            let local = self.code.local(name, self.types.known(ty), kind);
            declared.push((&param.pat, self.code.read(local, param.pat.span()), *writable));
        }
        self.scopes.enter(Vec::new());
        for (pattern, param, writable) in declared {
            match &**pattern {
                _ if writable => self.bind(pattern, Value::Borrowed(param))?,
                syn::Pat::Ident(syn::PatIdent {
                    ident, mutability: None, subpat: None, ..
                }) => {
                    self.scopes.bind(ident, Value::Is(param));
                }
                _ => self.bind(pattern, Value::Is(param))?,
            }
        }
        Ok(())
    }

    fn finish(self, name: syn::Ident, signature: ir::Signature) -> Result<Function> {
        for (constant, span) in &self.constants {
            if !self.types.is_decided(constant.ty) {
                let name = &constant.name;
                return refuse_at(
                    *span,
                    format!(
                        "a kernel learns a const's type from its use, and this use does not show \
                         it; write `{name} as f32`, or the type that it has"
                    ),
                );
            }
        }
        for &(ty, span) in &self.float_literals {
            if matches!(self.types.term(ty), Term::Unknown(Bound::Float)) {
                return refuse_at(
                    span,
                    "nothing makes this literal an `f32`, so Rust makes it an `f64`, which \
                     kernels cannot use; add the suffix `f32`",
                );
            }
        }
        let types = self.types.settle();
        let ops = self.ops.iter().map(|op| op.resolve(&types)).collect::<Result<_>>()?;
        let (body, locals) = self.code.finish();
        let constants = self.constants.into_iter().map(|(constant, _)| constant).collect();
        Ok(Function { name, signature, body, locals, types, ops, callees: self.callees, constants })
    }
}

impl PendingOp {
    fn resolve(&self, types: &[Type]) -> Result<ops::Instance> {
        let (name, on) = (self.name, &types[self.on.0]);
        match on.as_prim().map(|prim| ops::find(name, prim)) {
            Some(Some(instance)) => Ok(instance),
            Some(None)
                if ops::named(name).is_some_and(|op| op.spelling == ops::Spelling::Method) =>
            {
                refuse_at(self.span, call::unknown_method(&format!("{on}::{name}")))
            }
            Some(None) => Err(crate::rejection::Rejection::IllTyped(self.span)),
            None => refuse_at(
                self.span,
                format!(
                    "kernels have operators and methods for numbers and `bool`, not for `{on}`; \
                     work on its fields, or call a `#[kernel]` function"
                ),
            ),
        }
    }
}
