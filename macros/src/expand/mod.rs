//! What `#[kernel]` expands to.
//!
//! The item itself is always emitted untouched. Beside it go up to two chains: one that publishes
//! its interface, and for a function one that defines its body. Keeping them apart lets a caller
//! go on as soon as its callee's signature is known.

mod confirm;
mod definition;
mod function;
mod launchers;
mod options;
mod tile;
mod value;

use proc_macro_crate::FoundCrate;
use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::visit::Visit;
use syn::{Item, braced};

pub use self::confirm::with_methods;
use self::options::Grad;
use crate::chain;
use crate::diagnostic::{Result, refuse, refuse_at};
use crate::front::names::{Dependencies, Names};
use crate::front::{fragments, nesting};

/// Each dependency adds one level of macro expansion, of which rustc allows 128.
const MAX_DEPENDENCIES: usize = 100;

/// The path of the runtime's items for generated code, under the name that the caller gave it.
fn runtime() -> TokenStream {
    match proc_macro_crate::crate_name("kernwise") {
        Ok(FoundCrate::Name(name)) => {
            let name = Ident::new(&name, Span::call_site());
            quote!(::#name::__private)
        }
        Ok(FoundCrate::Itself) | Err(_) => quote!(::kernwise::__private),
    }
}

/// What a chain ends in: publishing the item's interface, or compiling a function's body.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Publish,
    Define,
}

pub fn begin(options: TokenStream, tokens: TokenStream) -> TokenStream {
    let checked = nesting::check(&tokens).and_then(|()| nesting::check(&options));
    let rest = checked.and_then(|()| match fragments::parse(tokens.clone()) {
        Ok(Item::Fn(item)) => function::begin(&item, &syn::parse2(options)?),
        _ if !options.is_empty() => refuse(options, "only a function's `#[kernel]` takes options"),
        Ok(item @ (Item::Struct(_) | Item::Enum(_) | Item::Type(_))) => Ok(value::begin(&item)),
        Ok(_) => refuse_at(
            Span::call_site(),
            "`#[kernel]` goes on a function, struct, enum or type alias",
        ),
        // rustc has reported the syntax error.
        Err(_) => Ok(TokenStream::new()),
    });
    let rest = rest.unwrap_or_else(|diagnostic| diagnostic.into_error().into_compile_error());
    quote!(#tokens #rest)
}

fn deps(stage: Stage, item: &Item, grad: &Grad) -> Dependencies {
    let no_generics = syn::Generics::default();
    let mut deps =
        Dependencies::new(if let Item::Fn(it) = item { &it.sig.generics } else { &no_generics });
    match item {
        Item::Fn(function) => {
            deps.visit_signature(&function.sig);
            if stage == Stage::Define {
                deps.visit_block(&function.block);
            }
        }
        Item::Struct(structure) => deps.visit_fields(&structure.fields),
        Item::Type(alias) => deps.visit_type(&alias.ty),
        _ => {}
    }
    if let (Stage::Define, Grad::Custom(slope)) = (stage, grad) {
        deps.add(slope);
    }
    deps
}

/// Gathers the interfaces that a stage needs, and then finishes it.
fn start_chain(stage: Stage, item: &Item, grad: &Grad) -> Result<TokenStream> {
    let deps = deps(stage, item, grad);
    if let Some(excess) = deps.paths.get(MAX_DEPENDENCIES) {
        return refuse(
            excess,
            format!("a kernel names at most {MAX_DEPENDENCIES} other items; split it"),
        );
    }
    let Some((first, rest)) = deps.paths.split_first() else {
        return Ok(finish(stage, item, grad, &Names::new(deps, Vec::new())));
    };
    let (runtime, defines) = (runtime(), stage == Stage::Define);
    Ok(chain::gather(first, rest, quote!(#runtime::resume), quote!(#defines { #grad } { #item })))
}

pub fn resume(gathered: TokenStream) -> TokenStream {
    let parser = |input: ParseStream| {
        let defines: syn::LitBool = input.parse()?;
        let stage = if defines.value { Stage::Define } else { Stage::Publish };
        let (grad, item);
        braced!(grad in input);
        braced!(item in input);
        let (grad, item): (Grad, Item) = (grad.parse()?, fragments::parse(item.parse()?)?);
        let names =
            Names::new(deps(stage, &item, &grad), chain::parse_all(input, |rest| rest.parse())?);
        Ok(finish(stage, &item, &grad, &names))
    };
    parser.parse2(gathered).unwrap_or_else(syn::Error::into_compile_error)
}

fn finish(stage: Stage, item: &Item, grad: &Grad, names: &Names) -> TokenStream {
    match (item, stage) {
        (Item::Fn(item), Stage::Publish) => function::publish(item, grad, names),
        (Item::Fn(item), Stage::Define) => function::define(item, grad, names),
        _ => value::publish(item, names),
    }
}
