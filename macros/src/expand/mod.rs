//! What `#[kernel]` expands to.
//!
//! The item itself is always emitted untouched. Beside it go up to two chains: one that publishes
//! its interface, and for a function one that defines its body. Keeping them apart lets a caller
//! go on as soon as its callee's signature is known.

mod definition;
mod launchers;
mod value;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::visit::Visit;
use syn::{Ident, Item, ItemFn, Visibility, braced};

use crate::chain::{self, Interface};
use crate::front::names::{Mentions, Names};
use crate::front::{self, screen, types};
use crate::rejection::{Rejection, Result, refuse};

/// The path of the runtime's items for generated code.
fn runtime() -> TokenStream {
    quote!(::kernwise::__private)
}

#[derive(Clone, Copy)]
enum Stage {
    Publish,
    Define,
}

pub fn begin(options: TokenStream, tokens: TokenStream) -> TokenStream {
    let rest = match syn::parse2(tokens.clone()) {
        _ if !options.is_empty() => refuse(options, "`#[kernel]` takes no options"),
        Ok(item) => accept(&item),
        // rustc has reported the syntax error.
        Err(_) => Ok(TokenStream::new()),
    };
    let rest = rest.unwrap_or_else(report);
    quote!(#tokens #rest)
}

fn accept(item: &Item) -> Result<TokenStream> {
    match item {
        Item::Fn(function) => {
            screen::signature(&function.sig)?;
            let define = match screen::body(function) {
                Ok(()) => start(Stage::Define, item),
                Err(rejection) => refused(function, rejection),
            };
            let (launchers, publish) = (launchers::expand(function), start(Stage::Publish, item));
            Ok(quote!(#launchers #publish #define))
        }
        Item::Struct(structure) => {
            screen::structure(structure)?;
            Ok(start(Stage::Publish, item))
        }
        _ => {
            Err(syn::Error::new(Span::call_site(), "`#[kernel]` goes on a function or a struct")
                .into())
        }
    }
}

fn mentions(stage: Stage, item: &Item) -> Mentions {
    let mut mentions = Mentions::default();
    match item {
        Item::Fn(function) => {
            mentions.visit_signature(&function.sig);
            if let Stage::Define = stage {
                mentions.visit_block(&function.block);
            }
        }
        Item::Struct(structure) => mentions.visit_fields(&structure.fields),
        _ => {}
    }
    mentions
}

fn start(stage: Stage, item: &Item) -> TokenStream {
    let mentions = mentions(stage, item);
    let Some((first, rest)) = mentions.0.split_first() else {
        return finish(stage, item, &Names::new(mentions, Vec::new()));
    };
    let (runtime, defines) = (runtime(), matches!(stage, Stage::Define));
    chain::gather(first, rest, quote!(#runtime::resume), quote!(#defines { #item }))
}

pub fn resume(gathered: TokenStream) -> TokenStream {
    let parser = |input: ParseStream| {
        let defines: syn::LitBool = input.parse()?;
        let stage = if defines.value { Stage::Define } else { Stage::Publish };
        let item;
        braced!(item in input);
        let item: Item = item.parse()?;
        let names = Names::new(mentions(stage, &item), chain::repeat(input, |rest| rest.parse())?);
        Ok(finish(stage, &item, &names))
    };
    parser.parse2(gathered).unwrap_or_else(syn::Error::into_compile_error)
}

fn finish(stage: Stage, item: &Item, names: &Names) -> TokenStream {
    match (item, stage) {
        (Item::Fn(function), Stage::Define) if names.any_refused() => {
            definition::stand_in(function)
        }
        (Item::Fn(function), Stage::Define) => front::lower(function, names)
            .and_then(|lowered| definition::expand(function, &lowered))
            .unwrap_or_else(|rejection| refused(function, rejection)),
        // A fault in the signature is reported once, by the other stage.
        (Item::Fn(function), Stage::Publish) => {
            let signature =
                types::signature(&function.sig, names).ok().filter(|_| !names.any_refused());
            publish(&function.vis, &function.sig.ident, signature.map(Interface::Function))
        }
        (Item::Struct(structure), _) => {
            let layout = (!names.any_refused()).then(|| types::layout(structure, names));
            let (layout, error) = match layout.transpose() {
                Ok(layout) => (layout, None),
                Err(rejection) => (None, Some(report(rejection))),
            };
            let value = value::expand(structure, layout.is_some());
            let publish = publish(&structure.vis, &structure.ident, layout.map(Interface::Type));
            quote!(#error #value #publish)
        }
        _ => TokenStream::new(),
    }
}

fn publish(visibility: &Visibility, name: &Ident, interface: Option<Interface>) -> TokenStream {
    chain::publish(visibility, name, &interface.unwrap_or(Interface::Refused))
}

const UNCHECKED: &str = "a kernel cannot work out the types here; spell them out with a `let`";

fn report(rejection: Rejection) -> TokenStream {
    match rejection {
        Rejection::Unsupported(error) => error,
        Rejection::IllTyped(span) => syn::Error::new(span, UNCHECKED),
    }
    .into_compile_error()
}

/// The error, and a definition that spares the function's callers errors of their own.
fn refused(function: &ItemFn, rejection: Rejection) -> TokenStream {
    let error = match rejection {
        // rustc does not evaluate a const that holds a type error, and shows identical errors once.
        // So with a copy of the function in it, this one panics only if rustc found none.
        Rejection::IllTyped(span) => {
            let (inputs, output, body) =
                (&function.sig.inputs, &function.sig.output, &function.block);
            let panic = quote::quote_spanned!(span=> ::core::panic!(#UNCHECKED));
            quote!(#[allow(warnings)] const _: () = { let _ = |#inputs| #output #body; #panic };)
        }
        other => report(other),
    };
    let mut tokens = definition::stand_in(function);
    error.to_tokens(&mut tokens);
    tokens
}
