//! Refusals that need no types. They come first, so that a chain never asks after a closure or
//! a generic parameter as if it were a `#[kernel]` item.

use syn::visit::{self, Visit};
use syn::{Expr, Ident, ItemFn, ItemStruct, Safety};

use super::names::spelled;
use super::types::ungrouped;
use crate::rejection::{Result, refuse};

/// Whether the signature is plain enough for `launch` and its kin to be written at all.
pub fn signature(signature: &syn::Signature) -> Result<()> {
    if let Some(receiver) = signature.receiver() {
        return refuse(receiver, "a kernel is a free function; move it out of the `impl`");
    }
    if let Some(keyword) = &signature.asyncness {
        return refuse(keyword, "a kernel cannot be `async`; a launch is already queued");
    }
    if let Safety::Unsafe(keyword) = &signature.safety {
        return refuse(keyword, "a kernel cannot be `unsafe`; remove the keyword");
    }
    no_generics(&signature.generics)?;
    Screen::run(None, |screen| screen.visit_signature(signature))
}

pub fn body(item: &ItemFn) -> Result<()> {
    Screen::run(Some(&item.sig.ident), |screen| screen.visit_block(&item.block))
}

pub fn structure(item: &ItemStruct) -> Result<()> {
    if item.fields.is_empty() {
        return refuse(&item.ident, "a `#[kernel]` struct needs at least one field");
    }
    no_generics(&item.generics)?;
    Screen::run(None, |screen| screen.visit_fields(&item.fields))
}

fn no_generics(generics: &syn::Generics) -> Result<()> {
    match generics.params.first() {
        None => Ok(()),
        Some(param) => refuse(
            param,
            "`#[kernel]` items cannot be generic; write `f32`, which serves f16 and bf16 \
             buffers too",
        ),
    }
}

struct Screen<'a> {
    kernel: Option<&'a Ident>,
    verdict: Result<()>,
}

impl<'a> Screen<'a> {
    fn run(kernel: Option<&'a Ident>, visit: impl FnOnce(&mut Self)) -> Result<()> {
        let mut screen = Self { kernel, verdict: Ok(()) };
        visit(&mut screen);
        screen.verdict
    }

    fn refuse(&mut self, tokens: impl quote::ToTokens, message: &str) {
        if self.verdict.is_ok() {
            self.verdict = refuse(tokens, message);
        }
    }
}

impl Visit<'_> for Screen<'_> {
    fn visit_attribute(&mut self, attribute: &syn::Attribute) {
        if attribute.path().is_ident("cfg") {
            self.refuse(attribute, "`#[kernel]` cannot see a `cfg` inside it; put it on the item");
        }
    }

    fn visit_macro(&mut self, invocation: &syn::Macro) {
        let message = match spelled(&invocation.path).as_str() {
            "vec" | "format" => "kernels cannot allocate; use a tuple or a `#[kernel]` struct",
            _ => "kernels cannot use macros; write the code out, or call another `#[kernel]`",
        };
        self.refuse(&invocation.path, message);
    }

    fn visit_expr_closure(&mut self, closure: &syn::ExprClosure) {
        self.refuse(closure, "kernels cannot use closures; write another `#[kernel]` function");
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let (Expr::Path(callee), Some(kernel)) = (ungrouped(&call.func), self.kernel)
            && callee.path.is_ident(kernel)
        {
            self.refuse(callee, "a kernel cannot call itself, since a GPU has no call stack");
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_item(&mut self, item: &syn::Item) {
        if !matches!(item, syn::Item::Const(_)) {
            self.refuse(item, "only a `const` can be declared inside a kernel; move this out");
        }
    }
}
