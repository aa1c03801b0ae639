//! Confirms that a path leads to the `#[kernel]` item whose interface the macro was given.
//!
//! Functions, types and macros have separate namespaces. So an item without `#[kernel]` can shadow
//! one of the three that a `#[kernel]` item defines, and leave the others visible.

use std::hash::Hash;

use proc_macro2::{Literal, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Fields, Ident, Item, ItemFn, Path};

use super::{referent, with_confirm};
use crate::chain::{self, MemberKey};
use crate::expand::definition::partial_type;
use crate::expand::{Job, generics};
use crate::front::desugar::with_static_lifetimes;
use crate::front::names::{Names, strip_generics};
use crate::front::placeholder::Opaque;
use crate::front::types::typed_params;
use crate::ir::{Len, Prim, Signature, Type};

/// A unit type, `Id<HASH>`, that stands for a signature or a layout.
fn id(interface: &impl Hash) -> TokenStream {
    let hash = Literal::u64_unsuffixed(chain::hash(interface));
    quote!(__confirm::Id::<#hash>)
}

pub fn layout_id(ty: &Type) -> TokenStream {
    if ty.is_ordering() { quote!(__confirm::Id::<0>) } else { id(ty) }
}

/// Emits `__is`, through which a caller checks that it calls `own`, with the interface `id`.
///
/// A function with `impl` parameters has a type for each choice of those. So both sides take the
/// one that can be called on `samples`, which has a type for each such parameter.
fn identity_fn(
    name: &Ident,
    own: TokenStream,
    id: &TokenStream,
    samples: &[Option<TokenStream>],
) -> TokenStream {
    let others = Vec::from_iter((0..samples.len()).map(|at| format_ident!("__Param{at}")));
    let generics = others.iter().zip(samples).filter(|(_, sample)| sample.is_none()).map(|it| it.0);
    let params =
        others.iter().zip(samples).map(|(other, sample)| sample.clone().unwrap_or(quote!(#other)));
    let generics = match samples.iter().any(Option::is_some) {
        true => {
            quote!(<__Called: ::core::ops::FnOnce(#(#params),*) -> __Result, __Result, #(#generics),*>)
        }
        false => quote!(<__Called>),
    };
    quote! {
        fn __chosen #generics (function: __Called) -> __Called { function }

        impl #name {
            #[doc(hidden)]
            pub fn __is #generics (__called: __Called, _: #id) -> impl ::core::marker::Sized {
                __confirm::Both(__called, __chosen(#own))
            }
        }
    }
}

/// A type that can be passed for `ty`, if that is an `impl` type or a reference to one.
fn sample_type(ty: &syn::Type) -> Option<TokenStream> {
    match (ty, Opaque::of(ty).ok()?) {
        (syn::Type::Reference(syn::TypeReference { mutability, elem, .. }), _) => {
            sample_type(elem).map(|inner| quote!(&#mutability #inner))
        }
        (syn::Type::Paren(inner), _) => sample_type(&inner.elem),
        (syn::Type::ImplTrait(_), Some(Opaque::Function(inputs, output))) => {
            Some(quote!(fn(#(#inputs),*) -> #output))
        }
        (syn::Type::ImplTrait(_), Some(Opaque::Iterator(item))) => {
            let item = with_static_lifetimes(&item);
            Some(quote!(::core::iter::Empty<#item>))
        }
        _ => None,
    }
}

fn check_identity(
    hidden_type: impl ToTokens,
    called: TokenStream,
    id: TokenStream,
    span: Span,
) -> TokenStream {
    quote_spanned!(span=> let _: &dyn ::core::marker::Unpin = &<#hidden_type>::__is(#called, #id);)
}

/// Lets callers identify the function at `path`.
pub fn kernel_identity(
    job: &Job,
    function: &ItemFn,
    path: TokenStream,
    signature: &Signature,
) -> TokenStream {
    let (name, instance) = (job.kernel_type(), generics::any_instance(&signature.generics));
    let samples = Vec::from_iter(typed_params(&function.sig).map(|param| sample_type(&param.ty)));
    let identity_fn = identity_fn(&name, quote!(#path #instance), &id(signature), &samples);
    let alias = generics::float_alias(&function.sig, Some(Prim::F32));
    with_confirm(quote!(#alias #identity_fn))
}

pub fn is_kernel(path: &Path, signature: &Signature) -> TokenStream {
    let (path, instance) = (strip_generics(path), generics::any_instance(&signature.generics));
    check_identity(&path, quote!(#path #instance), id(signature), path.span())
}

/// Checks that `function`, which has no generic arguments yet, is the member with this key.
pub fn is_member(
    function: TokenStream,
    key: &MemberKey,
    signature: &Signature,
    span: Span,
) -> TokenStream {
    let instance = generics::any_instance(&signature.generics);
    check_identity(key.projection("Kernel"), quote!(#function #instance), id(signature), span)
}

pub fn is_constructor(path: &Path, ty: &Type) -> TokenStream {
    check_identity(path, quote!(#path), id(ty), path.span())
}

/// Emits the impls through which other items' checks identify a struct or an enum.
pub fn type_identity(item: &Item, ty: &Type) -> TokenStream {
    let (id, has_tag) = (id(ty), matches!(ty, Type::Adt(adt) if adt.has_tag()));
    let mut parts = ty.parts().into_iter().skip(usize::from(has_tag)).map(sample);
    let mut build = |path, fields: &Fields| {
        let values =
            fields.members().zip(&mut parts).map(|(member, value)| quote!(#member: #value));
        quote!(#path { #(#values),* })
    };
    let (name, samples, fields, more) = match item {
        Item::Struct(it) => {
            let name = &it.ident;
            let constructor = matches!(it.fields, Fields::Unnamed(_))
                .then(|| identity_fn(name, quote!(#name), &id, &[]));
            let fields = it.fields.iter().map(
                |syn::Field { vis, ident, colon_token, .. }| quote!(#vis #ident #colon_token ()),
            );
            let fields = match constructor {
                Some(_) => quote!((#(#fields),*);),
                None => quote!({ #(#fields),* }),
            };
            (name, vec![build(quote!(Self), &it.fields)], fields, constructor)
        }
        Item::Enum(it) => {
            let variants = it
                .variants
                .iter()
                .map(|syn::Variant { ident, fields, .. }| build(quote!(Self::#ident), fields));
            let name = &it.ident;
            (
                name,
                variants.collect(),
                quote!(;),
                ty.scalar().map(|_| quote!(impl __confirm::Enum for #name {})),
            )
        }
        _ => return TokenStream::new(),
    };
    let (sample, variants) =
        (samples.first(), has_tag.then(|| quote!(const VARIANTS: &[Self] = &[#(#samples),*];)));
    quote! {
        #[allow(dead_code)]
        pub struct __Fields #fields

        #[diagnostic::do_not_recommend]
        impl __confirm::Marked for #name {
            type Layout = #id;
            type Fields = __Fields;
            const SAMPLE: Self = #sample;
            #variants
        }
        #more
    }
}

fn sample(ty: &Type) -> TokenStream {
    let parts = ty.parts().into_iter().map(sample);
    match ty {
        Type::Prim(Prim::Bool) => quote!(false),
        Type::Prim(prim) if prim.is_half() => quote!(#prim::ZERO),
        Type::Prim(_) | Type::Float => quote!(0 as _),
        Type::Adt(_) => quote!(__confirm::Marked::SAMPLE),
        Type::Array(_, Len::Known(len)) => quote!([#(#parts)*; #len]),
        Type::Array(..) => quote!([#(#parts)*; _]),
        Type::Option(_) => quote!(::core::option::Option::Some(#(#parts)*)),
        Type::Tuple(_) => quote!((#(#parts,)*)),
    }
}

/// Checks that each type path in an item resolves to the type that was assumed for it.
pub fn written_types(names: &Names) -> impl Iterator<Item = TokenStream> {
    names.types().map(|(path, ty)| {
        let (span, assumed) = (path.span(), partial_type(&ty));
        let layouts = has_layouts(&quote_spanned!(span=> __value), &ty, span);
        quote_spanned! {span=>
            __confirm::same_type::<#path, #assumed>();
            _ = |__value: &#path| { #layouts };
        }
    })
}

/// Checks that the structs and enums in a borrowed `value` are those of `ty`.
pub fn has_layouts(value: &TokenStream, ty: &Type, span: Span) -> TokenStream {
    let checks = adt_parts(value.clone(), ty, span).into_iter().map(|(part, ty)| {
        let id = layout_id(ty);
        quote_spanned!(span=> __confirm::marked(__confirm::Both(#part, #id));)
    });
    checks.collect()
}

/// Borrows the outermost structs and enums in a borrowed `value`. An array's first item stands for
/// the others.
pub fn adt_parts(value: TokenStream, ty: &Type, span: Span) -> Vec<(TokenStream, &Type)> {
    let value = referent(value, span);
    let part = |at: usize| match ty {
        Type::Array(..) => quote_spanned!(span=> &#value[0]),
        Type::Option(_) => quote_spanned!(span=> __confirm::some(#value)),
        _ => {
            let at = syn::Index::from(at);
            quote_spanned!(span=> &#value.#at)
        }
    };
    match ty {
        Type::Adt(_) => vec![(value, ty)],
        _ => ty
            .parts()
            .into_iter()
            .enumerate()
            .flat_map(|(at, ty)| adt_parts(part(at), ty, span))
            .collect(),
    }
}
