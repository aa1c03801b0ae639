//! Checks that need no types. They run before a `chain` starts, which would otherwise look up a
//! closure or a generic parameter as if it were a `#[kernel]` item.

use syn::visit::{self, Visit};
use syn::{Expr, GenericParam, Ident, ItemEnum, ItemFn, ItemStruct, Safety};

use super::names::spelled;
use super::types::ungrouped;
use crate::diagnostic::{Result, refuse};

pub fn function(item: &ItemFn) -> Result<()> {
    let signature = &item.sig;
    if let Some(keyword) = &signature.asyncness {
        return refuse(keyword, "a kernel cannot be `async`; a launch is already queued");
    }
    if let Safety::Unsafe(keyword) = &signature.safety {
        return refuse(keyword, "a kernel cannot be `unsafe`; remove the keyword");
    }
    one_float_parameter(&signature.generics)?;
    Checker::run(Some(&signature.ident), |checker| {
        checker.visit_signature(signature);
        checker.visit_block(&item.block);
    })
}

fn one_float_parameter(generics: &syn::Generics) -> Result<()> {
    let clause = generics.where_clause.as_ref().map(spelled).unwrap_or_default();
    let params = generics.params.iter().filter(|param| !matches!(param, GenericParam::Lifetime(_)));
    for (position, param) in params.enumerate() {
        let is_float = matches!(param, GenericParam::Type(ty) if (spelled(&ty.bounds) + &clause).contains("Float"));
        if position > 0 || !is_float {
            return refuse(
                param,
                "a kernel's only generic parameter is one float, as in `<F: kernwise::Float>`",
            );
        }
    }
    Ok(())
}

pub fn structure(item: &ItemStruct) -> Result<()> {
    if item.fields.is_empty() {
        return refuse(&item.ident, "a `#[kernel]` struct needs at least one field");
    }
    no_generics(&item.generics)?;
    Checker::run(None, |checker| checker.visit_fields(&item.fields))
}

pub fn enumeration(item: &ItemEnum) -> Result<()> {
    if item.variants.is_empty() {
        return refuse(&item.ident, "a `#[kernel]` enum needs at least one variant");
    }
    if let Some(variant) = item.variants.iter().find(|it| !matches!(it.fields, syn::Fields::Unit)) {
        return refuse(
            &variant.fields,
            "a `#[kernel]` enum has no fields; put them in a struct beside it",
        );
    }
    no_generics(&item.generics)?;
    let mut attributes = item.variants.iter().flat_map(|variant| &variant.attrs);
    Checker::run(None, |checker| attributes.by_ref().for_each(|it| checker.visit_attribute(it)))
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

struct Checker<'a> {
    kernel: Option<&'a Ident>,
    result: Result<()>,
}

impl<'a> Checker<'a> {
    fn run(kernel: Option<&'a Ident>, visit: impl FnOnce(&mut Self)) -> Result<()> {
        let mut checker = Self { kernel, result: Ok(()) };
        visit(&mut checker);
        checker.result
    }

    fn refuse(&mut self, tokens: impl quote::ToTokens, message: &str) {
        if self.result.is_ok() {
            self.result = refuse(tokens, message);
        }
    }
}

impl Visit<'_> for Checker<'_> {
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

    fn visit_macro(&mut self, invocation: &syn::Macro) {
        let message = match spelled(&invocation.path).as_str() {
            "vec" | "format" => ALLOCATION,
            "matches" => "kernels cannot use macros; write a `match`",
            _ => "kernels cannot use macros; write the code out, or call another `#[kernel]`",
        };
        self.refuse(&invocation.path, message);
    }

    fn visit_expr_closure(&mut self, closure: &syn::ExprClosure) {
        self.refuse(
            closure,
            "kernels cannot use closures; use a `for` loop, or another `#[kernel]` function",
        );
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let (Expr::Path(callee), Some(kernel)) = (ungrouped(&call.func), self.kernel)
            && super::names::strip_generics(&callee.path).is_ident(kernel)
        {
            self.refuse(
                callee,
                "a kernel cannot call itself, since a GPU has no call stack; use a loop",
            );
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_item(&mut self, item: &syn::Item) {
        if !matches!(item, syn::Item::Const(_)) {
            self.refuse(item, "only a `const` can be declared inside a kernel; move this out");
        }
    }
}
