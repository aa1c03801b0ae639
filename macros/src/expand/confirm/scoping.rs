//! Confirms which declaration a local's name or a label refers to.
//!
//! Each check redeclares the candidates, each with its own type, and tests which one rustc finds.

use proc_macro2::{Literal, TokenStream};
use quote::{quote, quote_spanned};

use crate::front::assumption::Assumptions;
use crate::front::hygiene::Ambiguity;

/// All the checks as one item, since `Checks` would drop those that differ only in hygiene.
pub fn checks(assumptions: &Assumptions) -> Option<TokenStream> {
    let Assumptions { bindings, locals, labels, .. } = assumptions;
    let (locals, labels) = (locals.iter().map(local), labels.iter().map(label));
    // `let name = ();` fails to compile if `name` is really a const, which makes it a pattern.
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
