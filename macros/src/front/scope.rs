//! What each name in a body refers to.

use std::rc::Rc;

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Ident, Item};

use super::Value;
use super::closure::Code;
use super::hygiene::{self, Ambiguity};

#[derive(Clone, Default)]
pub struct Scopes {
    /// The locals in scope, outermost first.
    pub bindings: Vec<(Ident, Value)>,
    /// For each open block, where its bindings begin and the items that it declares.
    blocks: Vec<(usize, Rc<Items>)>,
    /// An index into `Lowerer::namespaces`. The library's code has none of its own.
    pub namespace: Option<usize>,
}

#[derive(Default)]
pub struct Items {
    /// The items that a const expression may name.
    pub hoisted: Vec<Item>,
    pub functions: Vec<(Ident, Rc<Code>)>,
}

/// A `const` or a `static` that a body declares.
pub struct LocalConst<'a> {
    pub ty: &'a syn::Type,
    pub value: &'a syn::Expr,
}

impl Items {
    fn constant(&self, name: &Ident) -> Option<LocalConst<'_>> {
        self.hoisted.iter().find_map(|item| match item {
            Item::Const(syn::ItemConst { ident, ty, expr: value, .. })
            | Item::Static(syn::ItemStatic { ident, ty, expr: value, .. }) => {
                (ident.unraw() == name.unraw()).then_some(LocalConst { ty, value })
            }
            _ => None,
        })
    }

    fn function(&self, name: &Ident) -> Option<&Rc<Code>> {
        self.functions.iter().find(|(own, _)| own.unraw() == name.unraw()).map(|(_, code)| code)
    }
}

impl Scopes {
    pub fn of_namespace(index: usize) -> Self {
        Self { namespace: Some(index), ..Self::default() }
    }

    /// Whether these are in a function that is inlined from elsewhere.
    pub fn is_foreign(&self) -> bool {
        self.namespace > Some(0)
    }

    pub fn enter(&mut self, items: Items) {
        self.blocks.push((self.bindings.len(), Rc::new(items)));
    }

    pub fn leave(&mut self) {
        self.bindings.truncate(self.blocks.pop().map_or(0, |(start, _)| start));
    }

    pub fn bind(&mut self, name: &Ident, value: Value) {
        self.bindings.push((name.clone(), value));
    }

    /// The innermost block that has an item of this name.
    fn declaring(&self, name: &Ident) -> Option<usize> {
        let declares =
            |items: &Items| items.constant(name).is_some() || items.function(name).is_some();
        self.blocks.iter().rposition(|(_, items)| declares(items))
    }

    /// The locals spelled like `name`, innermost first. A block's item hides those outside it.
    fn locals(&self, name: &Ident) -> impl Iterator<Item = (&Ident, &Value)> {
        let (first, name) = (self.declaring(name).map_or(0, |at| self.blocks[at].0), name.unraw());
        let bindings = self.bindings[first..].iter().rev();
        bindings.filter(move |(bound, _)| bound.unraw() == name).map(|(bound, it)| (bound, it))
    }

    pub fn is_local(&self, name: &Ident) -> bool {
        self.locals(name).next().is_some()
    }

    pub fn local(&self, name: &Ident) -> Option<(&Value, Option<Ambiguity<Ident>>)> {
        hygiene::lookup(name, self.locals(name), |name| name)
    }

    pub fn constant(&self, name: &Ident) -> Option<LocalConst<'_>> {
        self.blocks[self.declaring(name)?].1.constant(name)
    }

    /// The nested `fn` of this name, and the scopes that its body sees.
    pub fn function(&self, name: &Ident) -> Option<(Rc<Code>, Self)> {
        let depth = self.declaring(name)?;
        Some((self.blocks[depth].1.function(name)?.clone(), self.items_to(depth + 1)))
    }

    /// These scopes without their locals.
    pub fn items(&self) -> Self {
        self.items_to(self.blocks.len())
    }

    fn items_to(&self, depth: usize) -> Self {
        let blocks = self.blocks[..depth].iter().map(|(_, items)| (0, items.clone()));
        Self { bindings: Vec::new(), blocks: blocks.collect(), namespace: self.namespace }
    }

    /// Wraps `expr` in the body's items, so that it means the same outside the body.
    pub fn with_items(&self, expr: TokenStream) -> TokenStream {
        let blocks = self.blocks.iter().rev().map(|(_, items)| &items.hoisted);
        blocks.filter(|it| !it.is_empty()).fold(expr, |inner, items| quote!({ #(#items)* #inner }))
    }
}
