//! Checks that need no types. They run before a `chain` starts, which would otherwise look up a
//! generic parameter as if it were a `#[kernel]` item.

use syn::visit::{self, Visit};
use syn::{GenericParam, Item, ItemEnum, ItemFn, ItemImpl, ItemStruct, Safety};

use super::names::spelled;
use super::types::const_param_type;
use crate::diagnostic::{Result, refuse};

pub fn function(item: &ItemFn) -> Result<()> {
    qualifiers(&item.sig)?;
    generic_params(&item.sig.generics)?;
    Checker::run(|checker| {
        checker.visit_signature(&item.sig);
        checker.visit_block(&item.block);
    })
}

fn qualifiers(signature: &syn::Signature) -> Result<()> {
    if let Some(keyword) = &signature.asyncness {
        return refuse(keyword, "a kernel cannot be `async`; a launch is already queued");
    }
    if let Safety::Unsafe(keyword) = &signature.safety {
        return refuse(keyword, "a kernel cannot be `unsafe`; remove the keyword");
    }
    Ok(())
}

fn generic_params(generics: &syn::Generics) -> Result<()> {
    let clause = generics.where_clause.as_ref().map(spelled).unwrap_or_default();
    for (position, param) in generics.type_params().enumerate() {
        if position > 0 || !(spelled(&param.bounds) + &clause).contains("Float") {
            return refuse(
                param,
                "a kernel's only generic type is one float, as in `<F: kernwise::Float>`; take a \
                 closure or an iterator as `impl Fn` or `impl Iterator`",
            );
        }
    }
    match generics.const_params().find(|param| const_param_type(param).is_none()) {
        Some(param) => refuse(
            &param.ty,
            "a kernel's const parameter is a `bool` or an integer of up to 64 bits",
        ),
        None => Ok(()),
    }
}

pub fn implementation(block: &ItemImpl) -> Result<()> {
    let mut params = block.generics.params.iter();
    if let Some(param) = params.find(|it| !matches!(it, GenericParam::Lifetime(_))) {
        return refuse(param, "a `#[kernel] impl` cannot be generic; make its functions generic");
    }
    match block.trait_.as_ref().and_then(|(path, _)| path.segments.last()) {
        Some(name) if name.ident == "IndexMut" => {
            refuse(name, "a kernel cannot return a `&mut`; write a method that sets the item")
        }
        _ => Ok(()),
    }
}

pub fn structure(item: &ItemStruct) -> Result<()> {
    if item.fields.is_empty() {
        return refuse(&item.ident, "a `#[kernel]` struct needs at least one field");
    }
    no_generics(&item.generics)?;
    Checker::run(|checker| checker.visit_fields(&item.fields))
}

pub fn enumeration(item: &ItemEnum) -> Result<()> {
    if item.variants.is_empty() {
        return refuse(&item.ident, "a `#[kernel]` enum needs at least one variant");
    }
    no_generics(&item.generics)?;
    Checker::run(|checker| {
        for variant in &item.variants {
            variant.attrs.iter().for_each(|attribute| checker.visit_attribute(attribute));
            checker.visit_fields(&variant.fields);
        }
    })
}

pub fn no_generics(generics: &syn::Generics) -> Result<()> {
    match generics.params.first() {
        None => Ok(()),
        Some(param) => {
            refuse(param, "a `#[kernel]` type cannot be generic; use a tuple or an array")
        }
    }
}

pub const ALLOCATION: &str = "kernels cannot allocate; use an array, such as `[0.0; 4]`";

struct Checker {
    result: Result<()>,
}

impl Checker {
    fn run(visit: impl FnOnce(&mut Self)) -> Result<()> {
        let mut checker = Self { result: Ok(()) };
        visit(&mut checker);
        checker.result
    }

    fn refuse(&mut self, tokens: impl quote::ToTokens, message: &str) {
        if self.result.is_ok() {
            self.result = refuse(tokens, message);
        }
    }
}

impl Visit<'_> for Checker {
    fn visit_attribute(&mut self, attribute: &syn::Attribute) {
        let path = attribute.path();
        if path.is_ident("cfg")
            || (path.is_ident("cfg_attr") && spelled(attribute).contains(",cfg("))
        {
            self.refuse(attribute, "`#[kernel]` cannot see a `cfg` inside it; put it on the item");
        }
    }

    fn visit_field(&mut self, field: &syn::Field) {
        if let Some(name) = field.ident.as_ref().filter(|name| *name == "_") {
            self.refuse(name, "a `#[kernel]` struct's field cannot be `_`; give it a name");
        }
        visit::visit_field(self, field);
    }

    fn visit_expr_closure(&mut self, closure: &syn::ExprClosure) {
        if let Some(keyword) = &closure.asyncness {
            self.refuse(keyword, "a kernel's closure cannot be `async`; remove the keyword");
        }
        visit::visit_expr_closure(self, closure);
    }

    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Const(syn::ItemConst { attrs, .. })
            | Item::Static(syn::ItemStatic { attrs, .. })
            | Item::Use(syn::ItemUse { attrs, .. }) => {
                attrs.iter().for_each(|attribute| self.visit_attribute(attribute));
            }
            Item::Fn(function) => {
                let mut params = function.sig.generics.params.iter();
                if let Some(param) = params.find(|it| !matches!(it, GenericParam::Lifetime(_))) {
                    self.refuse(param, "a function inside a kernel cannot be generic; take an `impl Fn` or a slice, or move it out");
                }
                if self.result.is_ok() {
                    self.result = qualifiers(&function.sig);
                }
                visit::visit_item_fn(self, function);
            }
            _ => self.refuse(
                item,
                "a kernel can declare only a `const`, a `static`, a `fn` or a `use`; move this out",
            ),
        }
    }
}
