//! Confirms that a path leads to the `#[kernel]` item whose interface the macro was given.
//!
//! Functions, types and macros have separate namespaces. So an item without `#[kernel]` can shadow
//! one of the three that a `#[kernel]` item defines, and leave the others visible.

use std::hash::{DefaultHasher, Hash, Hasher};

use proc_macro2::{Literal, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Fields, Item, ItemFn, Path};

use super::with_confirm;
use crate::back::rust::{member, partial_type};
use crate::front::names::{Names, strip_generics};
use crate::ir::{Prim, Signature, Type};

/// A unit type, `Id<HASH>`, that stands for a signature or a layout.
fn id(interface: &impl Hash) -> TokenStream {
    let mut hasher = DefaultHasher::new();
    interface.hash(&mut hasher);
    let hash = Literal::u64_unsuffixed(hasher.finish());
    quote!(__confirm::Id::<#hash>)
}

/// The function at `path`, or its `f32` instance.
fn instance(path: &Path, signature: &Signature) -> TokenStream {
    let float = signature.is_generic.then_some(Prim::F32).into_iter();
    quote!(#path #(::<#float>)*)
}

/// Emits `__is`, through which a caller checks that it calls `own`, with the interface `id`.
fn identity_fn(visibility: &syn::Visibility, own: TokenStream, id: &TokenStream) -> TokenStream {
    quote! {
        #[doc(hidden)]
        #visibility fn __is<__Called>(__called: __Called, _: #id) -> impl ::core::marker::Sized {
            __confirm::Both(__called, #own)
        }
    }
}

fn check_identity(path: &Path, called: TokenStream, id: TokenStream) -> TokenStream {
    quote_spanned!(path.span()=> let _: &dyn ::core::marker::Unpin = &<#path>::__is(#called, #id);)
}

pub fn kernel_identity(function: &ItemFn, signature: &Signature) -> TokenStream {
    let name = &function.sig.ident;
    let own = instance(&name.clone().into(), signature);
    let identity_fn = identity_fn(&function.vis, own, &id(signature));
    with_confirm(quote!(impl #name { #identity_fn }))
}

pub fn is_kernel(path: &Path, signature: &Signature) -> TokenStream {
    let path = strip_generics(path);
    check_identity(&path, instance(&path, signature), id(signature))
}

pub fn is_constructor(path: &Path, ty: &Type) -> TokenStream {
    check_identity(path, quote!(#path), id(ty))
}

/// Emits the impls through which other items' checks identify a struct or an enum.
pub fn type_identity(item: &Item, ty: &Type) -> TokenStream {
    let id = id(ty);
    let (name, sample, fields, more) = match item {
        Item::Struct(it) => {
            let (name, members) = (&it.ident, it.fields.members());
            let samples = ty.fields().into_iter().map(|field| sample(&field.ty));
            let constructor = matches!(it.fields, Fields::Unnamed(_)).then(|| {
                let identity_fn = identity_fn(&it.vis, quote!(#name), &id);
                quote!(impl #name { #identity_fn })
            });
            let fields = it.fields.iter().map(
                |syn::Field { vis, ident, colon_token, .. }| quote!(#vis #ident #colon_token ()),
            );
            let fields = match constructor {
                Some(_) => quote!((#(#fields),*);),
                None => quote!({ #(#fields),* }),
            };
            (name, quote!(Self { #(#members: #samples),* }), fields, constructor)
        }
        Item::Enum(it) => {
            let (name, first) = (&it.ident, it.variants.first().map(|first| &first.ident));
            (name, quote!(Self::#first), quote!(;), Some(quote!(impl __confirm::Enum for #name {})))
        }
        _ => return TokenStream::new(),
    };
    quote! {
        #[allow(dead_code)]
        pub struct __Fields #fields

        #[diagnostic::do_not_recommend]
        impl __confirm::Marked for #name {
            type Layout = #id;
            type Fields = __Fields;
            const SAMPLE: Self = #sample;
        }
        #more
    }
}

fn sample(ty: &Type) -> TokenStream {
    match ty {
        Type::Prim(Prim::Bool) => quote!(false),
        Type::Prim(_) | Type::Float => quote!(0 as _),
        Type::Adt(_) => quote!(__confirm::Marked::SAMPLE),
        Type::Array(item, len) => {
            let item = sample(item);
            quote!([#item; #len])
        }
        Type::Tuple(items) => {
            let items = items.iter().map(sample);
            quote!((#(#items,)*))
        }
    }
}

/// Checks that each type path in an item resolves to the type that was assumed for it.
pub fn written_types(names: &Names) -> impl Iterator<Item = TokenStream> {
    names.types().map(|(path, ty)| {
        let (span, assumed) = (path.span(), partial_type(&ty));
        let layouts = has_layouts(&quote_spanned!(span=> __value), &ty, span);
        quote_spanned! {span=>
            __confirm::same_type::<#path, #assumed>();
            _ = |__value: #path| { #layouts };
        }
    })
}

/// Checks that the structs and enums in `value` are those of `ty`.
pub fn has_layouts(value: &TokenStream, ty: &Type, span: Span) -> TokenStream {
    let checks = adt_parts(value.clone(), ty).into_iter().map(|(part, ty)| {
        let id = id(&ty);
        quote_spanned!(span=> __confirm::marked(__confirm::Both(#part, #id));)
    });
    checks.collect()
}

/// The outermost structs and enums in `value`. An array's first item stands for the others.
pub fn adt_parts(value: TokenStream, ty: &Type) -> Vec<(TokenStream, Type)> {
    match ty {
        Type::Adt(_) => vec![(value, ty.clone())],
        Type::Array(item, _) => adt_parts(quote_spanned!(value.span()=> #value[0]), item),
        Type::Tuple(items) => {
            let parts = items.iter().enumerate().map(|(index, item)| (member(ty, index), item));
            parts
                .flat_map(|(member, item)| {
                    adt_parts(quote_spanned!(value.span()=> #value.#member), item)
                })
                .collect()
        }
        Type::Prim(_) | Type::Float => Vec::new(),
    }
}
