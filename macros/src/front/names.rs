//! The other items that an item names, and what the chain found out about them.

use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::{Expr, Path};

use super::types::{primitive_name, ungrouped};
use crate::chain::{self, Interface};
use crate::ir::Type;
use crate::rejection::{Rejection, Result, refuse};

/// Names from the standard library and its prelude, which are never `#[kernel]` items.
const STANDARD: &str = "std core alloc Box Err Ok Option Result Self Some String Vec \
    Default From Into drop size_of";

/// Whether `path` could be a `#[kernel]` item. Asking any other for its interface would only bury
/// our own error under rustc's.
fn may_be_marked(path: &Path) -> bool {
    let (Some(first), Some(last)) = (path.segments.first(), path.segments.last()) else {
        return false;
    };
    let is_associated = path
        .segments
        .iter()
        .rev()
        .nth(1)
        .is_some_and(|owner| owner.ident.to_string().starts_with(char::is_uppercase));
    path.segments.iter().all(|segment| segment.arguments.is_none())
        && primitive_name(&first.ident).is_none()
        && !STANDARD.split(' ').any(|name| first.ident == name)
        && !is_associated
        && !chain::is_taken(&last.ident)
}

/// The paths of the types and functions that some syntax names, each once, in a fixed order.
#[derive(Default)]
pub struct Mentions(pub Vec<Path>);

impl Mentions {
    fn add(&mut self, path: &Path) {
        if may_be_marked(path) && !self.0.iter().any(|seen| same_path(seen, path)) {
            self.0.push(path.clone());
        }
    }
}

impl Visit<'_> for Mentions {
    fn visit_type_path(&mut self, ty: &syn::TypePath) {
        if ty.qself.is_none() {
            self.add(&ty.path);
        }
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let Expr::Path(callee @ syn::ExprPath { qself: None, .. }) = ungrouped(&call.func) {
            self.add(&callee.path);
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_expr_struct(&mut self, literal: &syn::ExprStruct) {
        self.add(&literal.path);
        visit::visit_expr_struct(self, literal);
    }

    fn visit_pat_struct(&mut self, pattern: &syn::PatStruct) {
        self.add(&pattern.path);
        visit::visit_pat_struct(self, pattern);
    }

    fn visit_pat_tuple_struct(&mut self, pattern: &syn::PatTupleStruct) {
        self.add(&pattern.path);
        visit::visit_pat_tuple_struct(self, pattern);
    }

    // rustc evaluates a `const` in the body, so it may name anything.
    fn visit_item(&mut self, _: &syn::Item) {}
}

pub fn same_path(a: &Path, b: &Path) -> bool {
    a.leading_colon.is_some() == b.leading_colon.is_some()
        && a.segments.iter().map(|s| &s.ident).eq(b.segments.iter().map(|s| &s.ident))
}

pub fn spelled(tokens: impl ToTokens) -> String {
    tokens.into_token_stream().to_string().replace(' ', "")
}

/// The interface of each of an item's [`Mentions`].
pub struct Names(Vec<(Path, Interface)>);

impl Names {
    pub fn new(mentions: Mentions, interfaces: Vec<Interface>) -> Self {
        Self(mentions.0.into_iter().zip(interfaces).collect())
    }

    pub fn any_refused(&self) -> bool {
        self.0.iter().any(|(_, interface)| matches!(interface, Interface::Refused))
    }

    pub fn get(&self, path: &Path) -> Option<&Interface> {
        let found = self.0.iter().find(|(known, _)| same_path(known, path));
        found.filter(|_| may_be_marked(path)).map(|(_, interface)| interface)
    }

    pub fn ty(&self, path: &Path) -> Result<Type> {
        match self.get(path) {
            Some(Interface::Type(ty)) => Ok(ty.clone()),
            Some(_) => Err(Rejection::IllTyped(syn::spanned::Spanned::span(path))),
            None => refuse(path, super::types::unsupported(&spelled(path))),
        }
    }
}
