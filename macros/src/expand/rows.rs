//! Emits a row kernel's `RowDef`, which tells the runtime of its slices and its loops.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::Ident;

use super::definition::layout;
use crate::back::rust;
use crate::diagnostic::Result;
use crate::rows::schedule::ParamUse;
use crate::rows::{Loop, Program, Scheduled};
use crate::runtime;

fn option(value: Option<impl quote::ToTokens>) -> TokenStream {
    value.map_or(
        quote!(::core::option::Option::None),
        |it| quote!(::core::option::Option::Some(#it)),
    )
}

/// The file and the line of `span`.
fn place(span: Span) -> TokenStream {
    let runtime = runtime();
    let [file, line] =
        [quote_spanned!(span=> ::core::file!()), quote_spanned!(span=> ::core::line!())];
    quote!(#runtime::SourceLine { file: #file, line: #line })
}

pub fn def(scheduled: &Scheduled, program: &Program) -> Result<TokenStream> {
    let (runtime, Scheduled { function, requirements, params, loops }) = (runtime(), scheduled);
    let slices = function.params().zip(params).map(|((_, param), usage)| {
        let ParamUse { filled_by, is_read_back, is_indexed, is_summable, .. } = usage;
        option(param.is_slice.then(|| quote! {
            #runtime::SliceDef { filled_by: &[#(#filled_by),*], is_read_back: #is_read_back, is_indexed: #is_indexed, is_summable: #is_summable }
        }))
    });
    let parallel = program.loops.iter().map(|each| {
        let Loop { bounds, stores, has_totals, guards, .. } = each;
        let items = each.items.iter().map(|(slice, access)| quote!((#slice, #access)));
        let [captures, totals] = [&each.captures, &each.totals].map(layout);
        quote! {
            #runtime::LoopDef { bounds: &[#(#bounds),*], items: &[#(#items),*], stores: #stores, captures: #captures, totals: #totals, has_totals: #has_totals, guards: #guards }
        }
    });
    let broadcasts = program.broadcasts.iter().map(layout);
    let loops = loops.iter().map(|(span, reason)| {
        let (place, reason) = (place(*span), option(reason.as_ref()));
        quote!(#runtime::Loop::__new(#place, #reason))
    });

    let faults = requirements.faults.iter().map(|fault| {
        let (slice, place) = (option(fault.short_slice), place(fault.span));
        quote!(#runtime::LengthFault { short_slice: #slice, place: #place })
    });
    let (all, check) = (Ident::new("__lens", Span::mixed_site()), rust::body(&requirements.check)?);
    let lens = function.params().filter(|(_, param)| param.is_slice).map(|(id, _)| {
        let (len, at) = (rust::len_name(id.0), id.0);
        quote!(let #len = #all[#at];)
    });
    Ok(quote! {
        #runtime::RowDef {
            slices: &[#(#slices),*],
            parallel: &[#(#parallel),*],
            broadcasts: &[#(#broadcasts),*],
            loops: &[#(#loops),*],
            check: |#all| { #(#lens)* #check },
            faults: &[#(#faults),*],
        }
    })
}
