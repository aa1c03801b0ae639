//! The checks of what a body names outside its expressions: consts, variants and macros.

use std::collections::HashMap;

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::Ident;
use syn::spanned::Spanned;

use super::identity::{adt_parts, has_layouts, layout_id};
use super::with_confirm;
use crate::front::assumption::{ConstClaim, ConstKind, VariantClaim};
use crate::front::names::owner;
use crate::ir::{Function, Type};

pub fn constants<'a>(
    claims: &'a [ConstClaim],
    function: &'a Function,
) -> impl Iterator<Item = TokenStream> {
    let mut first_variants = HashMap::new();
    claims.iter().filter_map(move |ConstClaim { value, ty: id, kind, span }| {
        let (ty, span) = (function.ty(*id), *span);
        Some(match kind {
            ConstKind::Typed if adt_parts(quote!(), ty, span).is_empty() => return None,
            ConstKind::Typed => has_layouts(&quote_spanned!(span=> &(#value)), ty, span),
            ConstKind::Integer => quote_spanned!(span=> __confirm::integer(#value);),
            ConstKind::Variant => {
                // An array's items have one type, so this checks that the variants share an enum.
                let first = first_variants.entry(id.0).or_insert(value);
                quote_spanned!(span=> __confirm::variant([#first, #value][0]);)
            }
        })
    })
}

/// Matches a value of the assumed variant against the path, in a const.
pub fn variant(
    VariantClaim { path, ty, position, scopes }: &VariantClaim,
    function: &Function,
) -> TokenStream {
    let (span, ty) = (path.span(), function.ty(*ty));
    let (sample, first_field) = match ty {
        Type::Adt(adt) => {
            let (id, fields) = (layout_id(ty), &adt.fields[adt.variants[*position].fields.clone()]);
            (
                quote_spanned!(span=> __confirm::nth_variant(#id, #position)),
                fields.first().map(|it| &*it.name),
            )
        }
        _ if path.segments.last().is_some_and(|it| it.ident == "Ok" || it.ident == "Err") => {
            let variant = if *position == 0 { quote!(Err) } else { quote!(Ok) };
            (quote!(::core::result::Result::<(), ()>::#variant(())), Some(".0"))
        }
        _ if *position == 0 => (quote!(::core::option::Option::None::<()>), None),
        _ => (quote!(::core::option::Option::Some(())), Some(".0")),
    };
    // A lone name may be a function's or a const's too, which a pattern in braces would not find.
    let fields = match first_field {
        None if owner(path).is_none() => quote!(),
        Some(name) if name.ends_with(".0") => quote!((..)),
        _ => quote!({ .. }),
    };
    let message = "this is not the variant that the kernel took it for; name it by its enum";
    let check =
        quote_spanned!(span=> ::core::assert!(::core::matches!(#sample, #path #fields), #message));
    let check = scopes.with_items(check);
    quote!(const _: () = #check;)
}

/// Checks that these names are the standard library's macros, which `desugar` has expanded.
pub fn standard_macros(names: &[Ident]) -> TokenStream {
    if names.is_empty() {
        return TokenStream::new();
    }
    with_confirm(quote!(const _: () = { use __confirm::macros::*; #(use #names as _;)* };))
}
