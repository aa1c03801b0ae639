//! The standard library's functions and methods that kernels may call, beyond the op table's.
//!
//! They are written in the kernel language, and inlined as closures are, so their parameters take their
//! types from each call. They may call the op table's internal rows and the functions in `intrinsic`.
//! They check no borrows or bounds, since rustc has checked the user's call.

/// A list of [`Definition`]s, written as functions whose parameters need no types.
macro_rules! definitions {
    ($(fn $name:ident $params:tt $body:tt)*) => {
        &[$(super::Definition { name: stringify!($name), source: stringify!($params $body) }),*]
    };
}

mod functions;
mod iterators;
mod numbers;
mod options;
mod slices;

use std::rc::Rc;

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use syn::parse::{ParseStream, Parser};
use syn::{Pat, Token, parse_quote};

pub use self::functions::{FUNCTIONS, HELPERS, standard_function};
pub use self::iterators::{ADAPTERS, CONSUMERS, COUNTED_ADAPTERS};
pub use self::numbers::{BOOLS, FLOATS, INTEGERS, ORDERINGS};
pub use self::options::OPTIONS;
pub use self::slices::{ARRAYS, SLICES};
use super::call::Callable;
use super::closure::{Closure, Code};
use super::scope::Scopes;
use super::{Lowerer, Source, Value};
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::{Expr, Receiver};

pub type Definitions = &'static [Definition];

pub struct Definition {
    pub name: &'static str,
    /// The parameters in parentheses, and the body.
    source: &'static str,
}

pub fn find(definitions: Definitions, name: &str) -> Option<&'static Definition> {
    definitions.iter().find(|definition| definition.name == name)
}

impl Definition {
    /// How the standard library's method takes `self`. `None` if this is not a method.
    pub fn receiver(&self) -> Option<Receiver> {
        let first = self.source[1..].split([',', ')']).next()?.replace(char::is_whitespace, "");
        match first.as_str() {
            "self" | "mutself" => Some(Receiver::Value),
            "&self" => Some(Receiver::Shared),
            "&mutself" => Some(Receiver::Exclusive),
            _ => None,
        }
    }

    /// Parses the definition. Its tokens get `span`, so that an error in it points at the call.
    pub(super) fn callable(&self, span: Span) -> Result<Callable> {
        let parser = |input: ParseStream| {
            let list;
            syn::parenthesized!(list in input);
            let params = list.parse_terminated(param, Token![,])?.into_iter().collect();
            Ok(Code { params, output: syn::ReturnType::Default, body: input.parse()? })
        };
        let code = parser.parse2(respan(syn::parse_str(self.source)?, span))?;
        Ok(Callable::Closure(Closure::function(Rc::new(code), Scopes::default(), Source::Kernwise)))
    }
}

fn param(input: ParseStream) -> syn::Result<Pat> {
    // The caller has applied the `&` or `&mut` before `self`.
    if input.parse::<Option<Token![&]>>()?.is_some() {
        input.parse::<Option<Token![mut]>>()?;
    }
    let name = Pat::parse_single(input)?;
    if input.parse::<Option<Token![:]>>()?.is_none() {
        return Ok(name);
    }
    let ty: syn::Type = input.parse()?;
    Ok(Pat::Type(parse_quote!(#name: #ty)))
}

fn respan(tokens: TokenStream, span: Span) -> TokenStream {
    let moved = tokens.into_iter().map(|token| {
        let mut token = match token {
            TokenTree::Group(it) => Group::new(it.delimiter(), respan(it.stream(), span)).into(),
            other => other,
        };
        token.set_span(span);
        token
    });
    moved.collect()
}

impl Lowerer<'_> {
    pub(super) fn call_library(
        &mut self,
        definitions: Definitions,
        name: &str,
        args: Vec<Value>,
        span: Span,
    ) -> Result<Value> {
        let definition = find(definitions, name).ok_or(Diagnostic::IllTyped(span))?;
        self.apply(&definition.callable(span)?, args, span)
    }

    /// Calls one of the [`HELPERS`] whose arguments and result exist at run time.
    pub(super) fn helper(&mut self, name: &str, args: Vec<Expr>, span: Span) -> Result<Expr> {
        let result =
            self.call_library(HELPERS, name, args.into_iter().map(Value::Expr).collect(), span)?;
        self.as_value(result, &span)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_definition_parses() {
        let methods = [ADAPTERS, CONSUMERS, COUNTED_ADAPTERS, BOOLS, FLOATS, INTEGERS, ORDERINGS];
        for it in methods.into_iter().chain([OPTIONS, ARRAYS, SLICES, FUNCTIONS, HELPERS]).flatten()
        {
            assert!(it.callable(Span::call_site()).is_ok(), "{}", it.name);
        }
    }
}
