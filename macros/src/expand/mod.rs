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
use crate::front::names::{Mentions, Names};
use crate::front::{fragments, nesting};

/// Each name is one more level of macro expansion, of which rustc allows 128.
const MOST_MENTIONS: usize = 100;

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

fn mentions(stage: Stage, item: &Item, grad: &Grad) -> Mentions {
    let no_generics = syn::Generics::default();
    let mut mentions =
        Mentions::new(if let Item::Fn(it) = item { &it.sig.generics } else { &no_generics });
    match item {
        Item::Fn(function) => {
            mentions.visit_signature(&function.sig);
            if stage == Stage::Define {
                mentions.visit_block(&function.block);
            }
        }
        Item::Struct(structure) => mentions.visit_fields(&structure.fields),
        Item::Type(alias) => mentions.visit_type(&alias.ty),
        _ => {}
    }
    if let (Stage::Define, Grad::ByHand(slope)) = (stage, grad) {
        mentions.add(slope);
    }
    mentions
}

/// Gathers the interfaces that a stage needs, and then finishes it.
fn start(stage: Stage, item: &Item, grad: &Grad) -> Result<TokenStream> {
    let mentions = mentions(stage, item, grad);
    if let Some(excess) = mentions.paths.get(MOST_MENTIONS) {
        return refuse(
            excess,
            format!("a kernel names at most {MOST_MENTIONS} other items; split it"),
        );
    }
    let Some((first, rest)) = mentions.paths.split_first() else {
        return Ok(finish(stage, item, grad, &Names::new(mentions, Vec::new())));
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
            Names::new(mentions(stage, &item, &grad), chain::repeat(input, |rest| rest.parse())?);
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
