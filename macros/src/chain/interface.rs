//! What other items may know of a `#[kernel]` item, and its encoding as tokens.

use std::rc::Rc;

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Ident, LitBool, LitInt, LitStr, Token, braced, bracketed, parenthesized, token};

use super::parse_all;
use crate::front::fragments;
use crate::front::inlining::Inlined;
use crate::ir::Variant;
use crate::ir::{Adt, Field, Generic, Len, Origin, ParamType, Prim, Receiver, Signature, Type};

#[derive(Clone)]
pub enum Interface {
    Function(Signature),
    /// The source of a function that its callers inline.
    Inlined(Rc<Inlined>),
    Type(Type),
    /// A const or a static, and its value if that is an integer which the macro could work out. A
    /// slice is an array whose length is not known.
    Const(Type, Option<usize>),
    /// The item has no `#[kernel]`. The runtime's `unmarked!` gives this.
    Unmarked,
    /// The item has reported an error, so its dependents report none of their own.
    Refused,
}

const RECEIVERS: [Option<Receiver>; 4] =
    [None, Some(Receiver::Value), Some(Receiver::Shared), Some(Receiver::Exclusive)];

pub fn encode_receiver(receiver: Option<Receiver>) -> TokenStream {
    RECEIVERS.iter().position(|it| *it == receiver).to_token_stream()
}

pub fn decode_receiver(input: ParseStream) -> syn::Result<Option<Receiver>> {
    Ok(RECEIVERS.get(number(input)?).copied().flatten())
}

impl ToTokens for Interface {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let contents = match self {
            Self::Refused => quote!(),
            Self::Unmarked => quote!(!),
            Self::Type(ty) => encode(ty),
            Self::Const(ty, value) => {
                let ty = encode(ty);
                quote!(const #ty #value)
            }
            Self::Function(signature) => {
                let Signature {
                    generics,
                    has_grad,
                    is_detached,
                    receiver,
                    inlined,
                    params,
                    result,
                } = signature;
                let generics = generics.iter().map(|generic| match generic {
                    Generic::Float => encode(&Type::Float),
                    Generic::Const(ty) => encode(&Type::Prim(*ty)),
                });
                let receiver = encode_receiver(*receiver);
                let params = params.iter().map(|param| {
                    let (writable, ty) = (param.writable.then(|| quote!(mut)), encode(&param.ty));
                    quote!(#writable #ty)
                });
                let result = encode(result);
                let inlined = inlined.as_ref().map(encode_origin);
                quote!(fn (#(#generics)*) #has_grad #is_detached #receiver (#(#params)*) #result #inlined)
            }
            Self::Inlined(function) => {
                let Inlined { id, item, requested, interfaces, .. } = &**function;
                quote!(impl #id { #item } [#(#requested),*] #(#interfaces)*)
            }
        };
        tokens.extend(quote!({ #contents }));
    }
}

fn encode_origin(Origin { id, krate }: &Origin) -> TokenStream {
    // Until it has been called, the item is being encoded into its own macro.
    let krate = krate.as_ref().map_or(quote!($crate), ToTokens::to_token_stream);
    quote!(#id [#krate])
}

fn encode(ty: &Type) -> TokenStream {
    match ty {
        Type::Prim(prim) => format_ident!("{}", prim.name()).to_token_stream(),
        Type::Tuple(items) => {
            let items = items.iter().map(encode);
            quote!((#(#items)*))
        }
        Type::Array(item, len) => {
            let item = encode(item);
            match len {
                Len::Known(len) => quote!([#item #len]),
                Len::Const(param) => quote!([#item const #param]),
            }
        }
        Type::Option(value) => {
            let value = encode(value);
            quote!(? #value)
        }
        Type::Adt(adt) => {
            let Adt { name, fields, variants, derives_eq, origin } = &**adt;
            let origin = encode_origin(origin);
            let names = fields.iter().map(|field| &field.name);
            let types = fields.iter().map(|field| encode(&field.ty));
            let variants = variants.iter().map(|Variant { name, fields }| {
                let (start, end) = (fields.start, fields.end);
                quote!(#name #start #end)
            });
            quote!(#name #derives_eq #origin { #(#names #types)* } { #(#variants)* })
        }
        Type::Float => quote!(_),
    }
}

impl Parse for Interface {
    fn parse(outer: ParseStream) -> syn::Result<Self> {
        let input;
        braced!(input in outer);
        if input.is_empty() {
            return Ok(Self::Refused);
        } else if input.parse::<Option<Token![!]>>()?.is_some() {
            return Ok(Self::Unmarked);
        } else if input.parse::<Option<Token![const]>>()?.is_some() {
            return Ok(Self::Const(decode(&input)?, parse_all(&input, number)?.pop()));
        } else if input.parse::<Option<Token![impl]>>()?.is_some() {
            return decode_inlined(&input).map(|function| Self::Inlined(Rc::new(function)));
        } else if input.parse::<Option<Token![fn]>>()?.is_none() {
            return decode(&input).map(Self::Type);
        }
        let generics = decode(&input)?;
        let generics = generics.parts().into_iter().map(Type::as_prim);
        let generics = generics.map(|ty| ty.map_or(Generic::Float, Generic::Const)).collect();
        let has_grad = input.parse::<LitBool>()?.value;
        let is_detached = input.parse::<LitBool>()?.value;
        let receiver = decode_receiver(&input)?;
        let list;
        parenthesized!(list in input);
        let params = parse_all(&list, |param| {
            let writable = param.parse::<Option<Token![mut]>>()?.is_some();
            Ok(ParamType::new(decode(param)?, writable))
        })?;
        let result = decode(&input)?;
        let inlined = parse_all(&input, decode_origin)?.pop();
        Ok(Self::Function(Signature {
            generics,
            has_grad,
            is_detached,
            receiver,
            inlined,
            params,
            result,
        }))
    }
}

pub fn number(input: ParseStream) -> syn::Result<usize> {
    input.parse::<LitInt>()?.base10_parse()
}

fn string(input: ParseStream) -> syn::Result<String> {
    Ok(input.parse::<LitStr>()?.value())
}

fn decode(input: ParseStream) -> syn::Result<Type> {
    let inner;
    if input.peek(token::Paren) {
        parenthesized!(inner in input);
        parse_all(&inner, decode).map(Type::Tuple)
    } else if input.peek(token::Bracket) {
        bracketed!(inner in input);
        let item = decode(&inner)?;
        let len =
            if inner.parse::<Option<Token![const]>>()?.is_some() { Len::Const } else { Len::Known };
        Ok(Type::Array(item.into(), len(number(&inner)?)))
    } else if input.parse::<Option<Token![?]>>()?.is_some() {
        Ok(Type::Option(decode(input)?.into()))
    } else if input.parse::<Option<Token![_]>>()?.is_some() {
        Ok(Type::Float)
    } else if input.peek(LitStr) {
        decode_adt(input).map(|adt| Type::Adt(Rc::new(adt)))
    } else {
        let prim = Prim::named(&input.parse::<Ident>()?.to_string());
        prim.map(Type::Prim).ok_or_else(|| input.error("built by another version of kernwise"))
    }
}

fn decode_origin(input: ParseStream) -> syn::Result<Origin> {
    let id = input.parse::<LitInt>()?.base10_parse()?;
    let krate;
    bracketed!(krate in input);
    Ok(Origin { id, krate: krate.parse::<TokenStream>()?.into_iter().last() })
}

fn decode_inlined(input: ParseStream) -> syn::Result<Inlined> {
    let id = input.parse::<LitInt>()?.base10_parse()?;
    let item;
    braced!(item in input);
    let syn::Item::Fn(item) = fragments::parse(item.parse()?)? else {
        return Err(input.error("not a function"));
    };
    Ok(Inlined::new(id, item, paths(input)?, parse_all(input, Interface::parse)?))
}

/// Parses a list of paths in brackets.
pub fn paths(input: ParseStream) -> syn::Result<Vec<syn::Path>> {
    let list;
    bracketed!(list in input);
    Ok(list.parse_terminated(syn::Path::parse, Token![,])?.into_iter().collect())
}

fn decode_adt(input: ParseStream) -> syn::Result<Adt> {
    let (name, derives_eq) = (string(input)?, input.parse::<LitBool>()?.value);
    let origin = decode_origin(input)?;
    let (fields, variants);
    braced!(fields in input);
    braced!(variants in input);
    let fields = parse_all(&fields, |it| Ok(Field { name: string(it)?, ty: decode(it)? }))?;
    let variants = parse_all(&variants, |it| {
        Ok(Variant { name: string(it)?, fields: number(it)?..number(it)? })
    })?;
    Ok(Adt { name, fields, variants, derives_eq, origin })
}
