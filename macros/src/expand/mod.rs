//! What `#[kernel]` expands to.
//!
//! The item itself is always emitted untouched. Beside it go up to two [`Job`]s: one that publishes
//! its interface, and for a function one that defines its body. Keeping them apart lets a caller
//! go on as soon as its callee's signature is known.

mod backward;
mod confirm;
mod definition;
mod exports;
mod function;
mod generics;
mod job;
mod launchers;
mod members;
mod options;
mod rows;
mod tile;
mod value;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::Item;
use syn::parse::{ParseStream, Parser};

pub use self::confirm::with_methods;
use self::job::{Job, Stage};
use self::options::Grad;
use crate::chain::{self, Interface};
use crate::diagnostic::{Diagnostic, Result, refuse, refuse_at};
use crate::front::{fragments, nesting};

pub fn begin(options: TokenStream, mut tokens: TokenStream) -> TokenStream {
    let checked = nesting::check(&tokens).and_then(|()| nesting::check(&options));
    let rest = checked.and_then(|()| match fragments::parse(tokens.clone()) {
        Ok(Item::Fn(item)) => function::begin(item, syn::parse2(options)?),
        Ok(Item::Impl(mut block)) => {
            let own_options = members::take_options(&mut block);
            if own_options.iter().any(Option::is_some) {
                tokens = block.to_token_stream();
            }
            members::begin(&block, &syn::parse2(options)?, own_options)
        }
        _ if !options.is_empty() => {
            refuse(options, "`#[kernel]` takes options only on a function or an `impl`")
        }
        Ok(
            item @ (Item::Struct(_)
            | Item::Enum(_)
            | Item::Type(_)
            | Item::Const(_)
            | Item::Static(_)),
        ) => Ok(value::begin(item)),
        Ok(_) => refuse_at(
            Span::call_site(),
            "`#[kernel]` goes on a function, struct, enum, type alias, `impl`, const or static",
        ),
        // rustc has reported the syntax error.
        Err(_) => Ok(TokenStream::new()),
    });
    let rest = rest.unwrap_or_else(Diagnostic::into_compile_error);
    quote!(#tokens #rest)
}

pub fn resume(gathered: TokenStream) -> TokenStream {
    let parser = |input: ParseStream| {
        let job: Job = input.parse()?;
        Ok(finish(&job, chain::parse_all(input, |rest| rest.parse())?))
    };
    parser.parse2(gathered).unwrap_or_else(syn::Error::into_compile_error)
}

/// Gathers the interfaces that a job needs, and then finishes it.
fn start(job: Job) -> Result<TokenStream> {
    Ok(job.chain()?.unwrap_or_else(|| finish(&job, Vec::new())))
}

fn finish(job: &Job, interfaces: Vec<Interface>) -> TokenStream {
    let names = job.names(interfaces.clone());
    match (&job.item, job.stage, &job.member) {
        (Item::Fn(item), Stage::Define, _) => function::define(job, item, &names, &interfaces),
        (_, _, Some(member)) => members::publish(job, member, &names),
        (Item::Fn(item), ..) => function::publish(job, item, &names),
        (item, ..) => value::publish(item, &names),
    }
}
