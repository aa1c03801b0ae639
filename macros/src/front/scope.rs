//! What each name in a body refers to.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Ident, ItemConst};

use super::Value;
use super::hygiene::{self, Ambiguity};

#[derive(Default)]
pub struct Scopes(Vec<Scope>);

#[derive(Default)]
struct Scope {
    bindings: Vec<(Ident, Value)>,
    consts: Vec<ItemConst>,
}

impl Scope {
    fn constant(&self, name: &Ident) -> Option<&ItemConst> {
        self.consts.iter().find(|item| item.ident.unraw() == name.unraw())
    }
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
            scope.bindings.push((name.clone(), value));
        }
    }

    /// The locals spelled like `name`, innermost first. A block's `const` hides those outside it.
    fn locals(&self, name: &Ident) -> impl Iterator<Item = (&Ident, &Value)> {
        let scopes = self.0.iter().rev().take_while(|scope| scope.constant(name).is_none());
        let (bindings, name) = (scopes.flat_map(|scope| scope.bindings.iter().rev()), name.unraw());
        bindings.filter(move |(bound, _)| bound.unraw() == name).map(|(bound, it)| (bound, it))
    }

    pub fn is_local(&self, name: &Ident) -> bool {
        self.locals(name).next().is_some()
    }

    pub fn local(&self, name: &Ident) -> Option<(&Value, Option<Ambiguity<Ident>>)> {
        hygiene::lookup(name, self.locals(name), |name| name)
    }

    /// The innermost `const` of this name that the body declares.
    pub fn constant(&self, name: &Ident) -> Option<&ItemConst> {
        self.0.iter().rev().find_map(|scope| scope.constant(name))
    }

    /// Wraps `expr` in the body's `const` items, so that it means the same outside the body.
    pub fn with_consts(&self, expr: TokenStream) -> TokenStream {
        let scopes = self.0.iter().rev().filter(|scope| !scope.consts.is_empty());
        scopes.fold(expr, |inner, Scope { consts, .. }| quote!({ #(#consts)* #inner }))
    }
}
