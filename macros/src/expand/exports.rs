//! Defines a function that its callers inline: publishes its source, and exports the consts and the
//! kernels that it names. See `front::inlining`.

use std::collections::HashSet;
use std::rc::Rc;

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::ItemFn;

use super::definition::partial_type;
use super::{Job, generics};
use crate::back::rust::held_type;
use crate::chain::{Interface, MemberKey};
use crate::front::inlining::{Inlined, callee_key, export_name};
use crate::front::names::spelled;
use crate::ir::{Constant, ConstantOrigin, Function, Origin, Prim};
use crate::runtime;

fn key(job: &Job) -> MemberKey {
    MemberKey::of_body(&Origin { id: job.id, krate: None }, Span::call_site())
}

pub fn refused(job: &Job) -> TokenStream {
    key(job).publish(&Interface::Refused)
}

/// Publishes the source beside the exports of its `instances`.
pub fn publish(
    job: &Job,
    item: &ItemFn,
    gathered: &[Interface],
    instances: TokenStream,
) -> TokenStream {
    let item = ItemFn { attrs: Vec::new(), ..item.clone() };
    let source = Inlined::new(job.id, item, job.requested.clone(), gathered.to_vec());
    let (source, own) =
        (key(job).publish(&Interface::Inlined(Rc::new(source))), keyed(job.id, &quote!(__Exports)));
    quote! {
        #source
        #[allow(warnings, clippy::all, clippy::pedantic)]
        const _: () = { pub struct __Exports; #own #instances };
    }
}

/// Lets a caller reach a hidden type by this key.
fn keyed(key: u64, hidden_type: &TokenStream) -> TokenStream {
    let runtime = runtime();
    quote! {
        impl #runtime::Member<#hidden_type, __Exports, ()> for #runtime::Key<#key> {
            type Kernel = #hidden_type;
            type Owner = __Exports;
            type Argument = ();
        }
    }
}

pub fn callees(job: &Job, function: &Function) -> TokenStream {
    // The path to a member begins with `<`, and is a key already.
    let paths =
        function.callees.iter().map(|it| &it.path).filter(|path| !spelled(path).starts_with('<'));
    let mut seen = HashSet::new();
    let keys =
        paths.map(|path| (callee_key(job.id, path), path)).filter(|(key, _)| seen.insert(*key));
    keys.map(|(key, path)| keyed(key, path)).collect()
}

pub fn constants(item: &ItemFn, function: &Function, float: Option<Prim>) -> TokenStream {
    let (runtime, consts, mut seen) =
        (runtime(), generics::const_params(&item.sig), HashSet::new());
    let constants = function.constants.iter().skip(function.signature.consts().count());
    let exports = constants.filter(|it| it.origin != ConstantOrigin::Imported).filter_map(|constant| {
        let Constant { rust, ty, is_table, origin, checks, .. } = constant;
        let (ty, is_length) = (function.ty(*ty), *origin == ConstantOrigin::Length);
        let (name, held) = (export_name(rust, float, is_length), held_type(function, ty));
        let (own, words) = (partial_type(ty), ty.words());
        let convert = quote!(#runtime::reinterpret::<#own, #held, #words>);
        let (result, value) = match is_table {
            true => (
                quote!((usize, impl Fn(usize) -> #held)),
                quote!(let (__len, __entry) = #rust; (__len, move |__at| #convert(__entry(__at)))),
            ),
            false => (quote!(#held), quote!(#convert(#rust))),
        };
        seen.insert(name.clone()).then(|| match is_length {
            true => quote!(pub const #name: #held = #rust;),
            false => quote!(#[inline(always)] pub fn #name<#consts>() -> #result { #(const { #checks };)* #value }),
        })
    });
    let alias = generics::float_alias(&item.sig, float);
    quote!(const _: () = { use #runtime::Float as _; #alias impl __Exports { #(#exports)* } };)
}
