//! Confirms which declaration a local's name or a label refers to.
//!
//! Each check declares the same tokens again in a skeleton, with a type of its own for each.

use proc_macro2::{Literal, TokenStream};
use quote::{quote, quote_spanned};

use crate::front::assumption::Assumptions;
use crate::front::hygiene::Ambiguity;

/// All the checks in one, since those of different expansions print alike.
pub fn checks(assumptions: &Assumptions) -> Option<TokenStream> {
    let Assumptions { bindings, locals, labels, .. } = assumptions;
    let (locals, labels) = (locals.iter().map(local), labels.iter().map(label));
    // As a const's name, a binding would be a pattern of another type.
    let checks = quote!(#({ let #bindings = (); })* #(#locals)* #(#labels)*);
    (!checks.is_empty()).then_some(checks)
}

fn tag(candidate: usize) -> TokenStream {
    let number = Literal::usize_unsuffixed(candidate);
    quote!(__confirm::Id::<#number>)
}

fn local(Ambiguity { name, candidates, chosen }: &Ambiguity<syn::Ident>) -> TokenStream {
    let (outermost_first, tags) = (candidates.iter().rev(), (0..candidates.len()).rev().map(tag));
    let chosen = tag(*chosen);
    quote_spanned! {name.span()=> {
        #(let #outermost_first = #tags;)*
        __confirm::same_binding(__confirm::Both(#name, #chosen));
    }}
}

fn label(Ambiguity { name, candidates, chosen }: &Ambiguity<syn::Lifetime>) -> TokenStream {
    let chosen = tag(*chosen);
    candidates.iter().enumerate().fold(quote!(break #name #chosen;), |inner, (at, declared)| {
        let tag = tag(at);
        quote!({ let _: #tag = #declared: { #inner loop {} }; })
    })
}
