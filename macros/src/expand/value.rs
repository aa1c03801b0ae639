//! `#[kernel]` types and consts. A value travels to and from a device as the words of its fields
//! in order. An enum has its discriminant, or else a tag and then the fields of every variant.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{Fields, Ident, Item, ItemEnum, ItemStruct};

use super::{Grad, Job, confirm, start};
use crate::chain::{self, Interface};
use crate::diagnostic::{Diagnostic, Result};
use crate::front::names::Names;
use crate::front::{check, types};
use crate::ir::{Prim, Type};
use crate::runtime;

pub fn begin(item: Item) -> TokenStream {
    let checked = match &item {
        Item::Struct(item) => check::structure(item),
        Item::Enum(item) => check::enumeration(item),
        Item::Type(item) => check::no_generics(&item.generics),
        _ => Ok(()),
    };
    checked
        .and_then(|()| start(Job::new(item.clone(), Grad::None, None)))
        .unwrap_or_else(|diagnostic| refused(&item, Some(diagnostic)))
}

pub fn interface(item: &Item, names: &Names) -> Result<Interface> {
    Ok(match item {
        Item::Struct(it) => Interface::Type(types::structure(it, names)?),
        Item::Enum(it) => Interface::Type(types::enumeration(it, names)?),
        Item::Type(alias) => Interface::Type(types::value_type(&alias.ty, names)?),
        Item::Const(syn::ItemConst { ty, expr, .. })
        | Item::Static(syn::ItemStatic { ty, expr, .. }) => {
            let ty = types::const_type(ty, names)?;
            let value = names.evaluate(expr).filter(|_| ty == Type::Prim(Prim::Usize));
            Interface::Const(ty, value)
        }
        _ => Interface::Refused,
    })
}

pub fn publish(item: &Item, names: &Names) -> TokenStream {
    let interface = match interface(item, names) {
        _ if names.any_refused() => return refused(item, None),
        Ok(interface) => interface,
        Err(diagnostic) => return refused(item, Some(diagnostic)),
    };
    let conversions = match item {
        Item::Struct(it) => Some(structure(it)),
        Item::Enum(it) if it.variants.iter().all(|it| matches!(it.fields, Fields::Unit)) => {
            Some(fieldless_enum(it))
        }
        Item::Enum(it) => Some(tagged_enum(it)),
        _ => None,
    };
    let confirmed = if let Interface::Type(ty) = &interface {
        Some(confirm::value(item, ty, names))
    } else {
        None
    };
    let interface = with_macro(item, &interface);
    quote!(#interface #conversions #confirmed)
}

fn with_macro(item: &Item, interface: &Interface) -> TokenStream {
    match item {
        Item::Struct(ItemStruct { vis, ident, .. })
        | Item::Enum(ItemEnum { vis, ident, .. })
        | Item::Type(syn::ItemType { vis, ident, .. })
        | Item::Const(syn::ItemConst { vis, ident, .. })
        | Item::Static(syn::ItemStatic { vis, ident, .. }) => chain::publish(vis, ident, interface),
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
    let error = diagnostic.map(Diagnostic::into_compile_error);
    let interface = with_macro(item, &Interface::Refused);
    quote!(#error #interface #conversions)
}

/// The code that converts a struct or a variant.
struct Conversion {
    /// Builds it from its words.
    load: TokenStream,
    /// Binds its fields, for `store`.
    pattern: TokenStream,
    store: TokenStream,
}

/// Converts `fields`, whose words start at `offset`, and moves that past them.
fn conversion(path: TokenStream, fields: &Fields, offset: &mut TokenStream) -> Conversion {
    let (runtime, members) = (runtime(), Vec::from_iter(fields.members()));
    let names = Vec::from_iter((0..fields.len()).map(|at| format_ident!("__field{at}")));
    let words = Vec::from_iter(fields.iter().map(|syn::Field { ty, .. }| {
        let words = quote!(__words[(#offset) * __stride..]);
        offset.extend(quote!(+ <#ty as #runtime::Value>::WORDS));
        words
    }));
    Conversion {
        load: quote!(#path { #(#members: #runtime::Value::load(&#words, __stride, __lane)),* }),
        pattern: quote!(#path { #(#members: #names),* }),
        store: quote!(#(#runtime::Value::store(#names, &mut #words, __stride, __lane);)*),
    }
}

fn structure(item: &ItemStruct) -> TokenStream {
    let (runtime, mut words) = (runtime(), quote!(0));
    let Conversion { load, pattern, store } = conversion(quote!(Self), &item.fields, &mut words);
    let (name, types) = (&item.ident, item.fields.iter().map(|field| &field.ty));
    let value = implement(name, words, load, quote!(let #pattern = self; #store));
    quote!(#value impl<__Op> #runtime::ByField<__Op> for #name where #(#types: #runtime::ByField<__Op>),* {})
}

fn tagged_enum(item: &ItemEnum) -> TokenStream {
    let (mut words, mut loads, mut stores) = (quote!(1), Vec::new(), Vec::new());
    for (tag, syn::Variant { ident, fields, .. }) in (0_u32..).zip(&item.variants) {
        let Conversion { load, pattern, store } =
            conversion(quote!(Self::#ident), fields, &mut words);
        loads.push(if tag == 0 { quote!(_ => #load,) } else { quote!(#tag => #load,) });
        stores.push(quote!(#pattern => { __words[__lane] = #tag; #store }));
    }
    loads.reverse();
    implement(
        &item.ident,
        words,
        quote!(match __words[__lane] { #(#loads)* }),
        quote!(match self { #(#stores)* }),
    )
}

fn fieldless_enum(item: &ItemEnum) -> TokenStream {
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
