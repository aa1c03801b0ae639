//! What each name in a body refers to.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Ident, ItemConst};

use super::Value;

#[derive(Default)]
pub struct Scopes(Vec<Scope>);

#[derive(Default)]
struct Scope {
    bindings: Vec<(Ident, Value)>,
    consts: Vec<ItemConst>,
}

impl Scopes {
    pub fn enter(&mut self, consts: Vec<ItemConst>) {
        self.0.push(Scope { bindings: Vec::new(), consts });
    }

    pub fn leave(&mut self) {
        self.0.pop();
    }

    pub fn bind(&mut self, name: &Ident, value: Value) {
        if let Some(scope) = self.0.last_mut() {
            scope.bindings.push((name.unraw(), value));
        }
    }

    /// The innermost local of this name, preferring one that the same macro expansion wrote.
    pub fn local(&self, name: &Ident) -> Option<&Value> {
        let name = name.unraw();
        let bindings = self.0.iter().flat_map(|scope| &scope.bindings);
        let mut named = bindings.rev().filter(|(bound, _)| *bound == name);
        let hygienic = named.clone().find(|(bound, _)| expansion(bound) == expansion(&name));
        hygienic.or_else(|| named.next()).map(|(_, value)| value)
    }

    /// The innermost `const` of this name that the body declares.
    pub fn constant(&self, name: &Ident) -> Option<&ItemConst> {
        self.0.iter().rev().flat_map(|scope| &scope.consts).find(|item| item.ident == *name)
    }

    /// `expr` in a form that means the same outside the body, with the body's `const`s around it.
    pub fn detach(&self, expr: TokenStream) -> TokenStream {
        let scopes = self.0.iter().rev().filter(|scope| !scope.consts.is_empty());
        scopes.fold(expr, |inner, Scope { consts, .. }| quote!({ #(#consts)* #inner }))
    }
}

/// Tells apart the `x` that a `macro_rules` wrote from an `x` that was passed to it. Stable Rust
/// shows a span's hygiene only in its debug form, `#7 bytes(..)`.
fn expansion(name: &Ident) -> Option<String> {
    let span = format!("{:?}", name.span());
    Some(span.strip_prefix('#')?.split_once(' ')?.0.to_owned())
}
