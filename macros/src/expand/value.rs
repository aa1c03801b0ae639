//! `#[kernel]` types. A struct travels to and from a device as the words of its fields in order,
//! and an enum as its discriminant.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Fields, Ident, Item, ItemEnum, ItemStruct};

use super::{Grad, Stage, confirm, runtime, start_chain};
use crate::chain::{self, Interface};
use crate::diagnostic::Diagnostic;
use crate::front::names::Names;
use crate::front::{check, types};

pub fn begin(item: &Item) -> TokenStream {
    let checked = match item {
        Item::Struct(item) => check::structure(item),
        Item::Enum(item) => check::enumeration(item),
        Item::Type(item) => check::no_generics(&item.generics),
        _ => Ok(()),
    };
    checked
        .and_then(|()| start_chain(Stage::Publish, item, &Grad::None))
        .unwrap_or_else(|diagnostic| refused(item, Some(diagnostic)))
}

pub fn publish(item: &Item, names: &Names) -> TokenStream {
    let (ty, conversions) = match item {
        _ if names.any_refused() => return refused(item, None),
        Item::Struct(it) => (types::adt(&it.ident, &it.attrs, &it.fields, names), structure(it)),
        Item::Enum(it) => (types::adt(&it.ident, &it.attrs, &Fields::Unit, names), enumeration(it)),
        Item::Type(alias) => (types::value_type(&alias.ty, names), TokenStream::new()),
        _ => return TokenStream::new(),
    };
    match ty {
        Ok(ty) => {
            let confirmed = confirm::value(item, &ty, names);
            [interface(item, &Interface::Type(ty)), conversions, confirmed].into_iter().collect()
        }
        Err(diagnostic) => refused(item, Some(diagnostic)),
    }
}

fn interface(item: &Item, interface: &Interface) -> TokenStream {
    match item {
        Item::Struct(ItemStruct { vis, ident, .. })
        | Item::Enum(ItemEnum { vis, ident, .. })
        | Item::Type(syn::ItemType { vis, ident, .. }) => chain::publish(vis, ident, interface),
        _ => TokenStream::new(),
    }
}

/// The error, and stubs that prevent follow-on errors where the type is used.
fn refused(item: &Item, diagnostic: Option<Diagnostic>) -> TokenStream {
    let conversions = match item {
        Item::Struct(ItemStruct { ident, generics, .. })
        | Item::Enum(ItemEnum { ident, generics, .. })
            if generics.params.is_empty() =>
        {
            Some(implement(ident, quote!(1), quote!(loop {}), quote!()))
        }
        _ => None,
    };
    let error = diagnostic.map(|diagnostic| diagnostic.into_error().into_compile_error());
    let interface = interface(item, &Interface::Refused);
    quote!(#error #interface #conversions)
}

fn structure(item: &ItemStruct) -> TokenStream {
    let runtime = runtime();
    let mut offset = quote!(0);
    let (mut loads, mut stores) = (Vec::new(), TokenStream::new());
    for (field, member) in item.fields.iter().zip(item.fields.members()) {
        let (ty, rest) = (&field.ty, quote!(__words[(#offset) * __stride..]));
        loads.push(quote!(#member: #runtime::Value::load(&#rest, __stride, __lane)));
        stores.extend(quote!(#runtime::Value::store(self.#member, &mut #rest, __stride, __lane);));
        offset.extend(quote!(+ <#ty as #runtime::Value>::WORDS));
    }
    let (name, types) = (&item.ident, item.fields.iter().map(|field| &field.ty));
    let value = implement(name, offset, quote!(Self { #(#loads),* }), stores);
    quote!(#value impl<__Op> #runtime::ByField<__Op> for #name where #(#types: #runtime::ByField<__Op>),* {})
}

fn enumeration(item: &ItemEnum) -> TokenStream {
    let name = &item.ident;
    let variants: Vec<_> = item.variants.iter().map(|variant| &variant.ident).collect();
    let first = variants.first();
    let load = quote!(#(if __words[__lane] == Self::#variants as i32 as u32 { Self::#variants } else)* { Self::#first });
    let mut tokens =
        implement(name, quote!(1), load, quote!(__words[__lane] = self as i32 as u32;));
    for variant in
        item.variants.iter().filter(|_| item.variants.iter().any(|it| it.discriminant.is_some()))
    {
        let variant = &variant.ident;
        tokens.extend(quote_spanned! {variant.span()=>
            #[allow(clippy::all)]
            const _: () = ::core::assert!(
                #name::#variant as i128 == #name::#variant as i32 as i128,
                "a `#[kernel]` enum's discriminants must fit in an `i32`"
            );
        });
    }
    tokens
}

fn implement(
    name: &Ident,
    words: TokenStream,
    load: TokenStream,
    store: TokenStream,
) -> TokenStream {
    let runtime = runtime();
    quote! {
        #[automatically_derived]
        #[allow(clippy::all)]
        unsafe impl #runtime::Value for #name {
            const WORDS: usize = #words;

            #[inline(always)]
            fn load(__words: &[u32], __stride: usize, __lane: usize) -> Self {
                #load
            }

            #[inline(always)]
            fn store(self, __words: &mut [u32], __stride: usize, __lane: usize) {
                #store
            }
        }
    }
}
