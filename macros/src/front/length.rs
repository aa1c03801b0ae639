//! Arrays' lengths, and the arguments of const parameters.
//!
//! A length that is not a number stays a constant, whose value the linker puts into the types.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::Expr as Syntax;
use syn::spanned::Spanned;

use super::Lowerer;
use super::infer::{Bound, Term};
use super::names::{bare, spelled};
use super::size::{MAX_PASSED_WORDS, MAX_VALUE_WORDS};
use super::types::{literal_len, ungrouped};
use crate::diagnostic::Result;
use crate::ir::{Expr, ExprKind, Function, Len, Prim, Type, TypeId};

impl Lowerer<'_> {
    /// Hoists the kernel's const parameters and the other consts in its signature, which come first.
    pub(super) fn signature_lengths(&mut self) -> Vec<TypeId> {
        let lengths = self.names.lengths().iter();
        let lengths = lengths.map(|(value, ty)| {
            self.const_length(spelled(value), value.to_token_stream(), *ty, value.span())
        });
        let lengths = Vec::from_iter(lengths);
        self.namespaces[0].consts = lengths[..self.signature.consts().count()].to_vec();
        lengths
    }

    pub(super) fn const_length(
        &mut self,
        name: String,
        value: TokenStream,
        ty: Prim,
        span: Span,
    ) -> TypeId {
        let index = self.hoist_length(name, value, ty, span);
        self.types.add(Term::Length(Len::Const(index)))
    }

    /// An array's length as it is written in the body.
    pub(super) fn length(&mut self, written: &Syntax) -> Result<TypeId> {
        let name =
            if let Syntax::Path(path) = ungrouped(written) { path.path.get_ident() } else { None };
        let value = name.and_then(|name| self.scopes.constant(name)).map_or(written, |it| it.value);
        match literal_len(value)? {
            Some(len) => Ok(self.types.add(Term::Length(Len::Known(len)))),
            None => Ok(self.const_argument(written, Prim::Usize)),
        }
    }

    pub(super) fn const_argument(&mut self, written: &Syntax, ty: Prim) -> TypeId {
        let inner = bare(written);
        if let Syntax::Infer(_) = inner {
            return self.types.unknown(Bound::Any);
        }
        // A const parameter must stay a bare name, which is all that Rust allows in a type.
        match self.const_param(inner) {
            Some(param) => self.namespace(&self.scopes).consts[param],
            None => {
                let value = self
                    .imported_length(self.scopes.with_items(inner.to_token_stream()), &self.scopes);
                self.const_length(spelled(inner), value, ty, inner.span())
            }
        }
    }

    /// The position of the const parameter that `expr` names, if it names one.
    pub(super) fn const_param(&self, expr: &Syntax) -> Option<usize> {
        let Syntax::Path(path) = expr else { return None };
        let name = path.path.get_ident().filter(|name| self.scopes.constant(name).is_none())?;
        let params = self.names.lengths().iter().take(self.namespace(&self.scopes).consts.len());
        params.map(|(param, _)| spelled(param)).position(|param| *name == param)
    }

    /// A length as a `u32`. One that is still to be inferred is a constant that `resolve` fills in.
    pub(super) fn length_value(&mut self, len: TypeId, span: Span) -> Expr {
        if let Some(len) = self.types.count(len) {
            return self.number(len as i128, Prim::U32, span);
        }
        let index = self.hoist_length("length".into(), TokenStream::new(), Prim::U32, span);
        self.pending.lengths.push((index, len));
        Expr { kind: ExprKind::Constant(index), ty: self.types.prim(Prim::U32), span }
    }
}

/// Has rustc check the limits on each type whose size only it knows.
pub fn check_sizes(function: &mut Function) {
    let passed =
        function.signature.types().map(|ty| (ty, MAX_PASSED_WORDS, "a parameter or result"));
    let locals =
        function.locals.iter().map(|it| (function.ty(it.ty), MAX_VALUE_WORDS, "a kernel's value"));
    let (mut seen, mut checks) = (Vec::new(), Vec::new());
    for (ty, limit, subject) in passed.chain(locals) {
        let first =
            ty.find(&|ty| if let Type::Array(_, Len::Const(at)) = ty { Some(*at) } else { None });
        if let Some(first) = first.filter(|_| !seen.contains(&ty)) {
            let (words, name) = (words(function, ty), &function.constants[first].name);
            let message =
                format!("{subject} holds 1 to {} bytes, which `{name}` does not allow", 4 * limit);
            let fits = quote!(::core::matches!(#words, 1..=#limit));
            checks.push((
                first,
                quote_spanned!(function.name.span()=> ::core::assert!(#fits, "{}", #message)),
            ));
            seen.push(ty);
        }
    }
    checks.into_iter().for_each(|(at, check)| function.constants[at].checks.push(check));
}

/// A const expression for the size of `ty` in words. An empty array counts as too large.
fn words(function: &Function, ty: &Type) -> TokenStream {
    match ty {
        _ if !ty.has_const_len() => ty.words().to_token_stream(),
        Type::Array(item, len) => {
            let (item, len) = (words(function, item), function.spell_len(*len));
            quote!((#item * match (#len) { 0 => #MAX_VALUE_WORDS + 1, __len => __len }))
        }
        _ => {
            let parts = ty.fields().into_iter().map(|field| words(function, &field.ty));
            quote!((#(#parts)+*))
        }
    }
}
