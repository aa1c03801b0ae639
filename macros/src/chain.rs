//! Passes signatures and layouts between `#[kernel]` items, in any module or crate.
//!
//! A macro sees only its own item. So each `#[kernel]` item also defines a `macro_rules` macro of
//! its own name, which the same `use` imports. That macro appends the item's [`Interface`] to its
//! input and calls the next macro named there:
//!
//! ```text
//! Affine! { [relu] [resume] STATE }
//! relu!   { [resume] STATE {Affine's layout} }
//! resume! { STATE {Affine's layout} {relu's signature} }
//! ```

use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Ident, LitBool, LitInt, LitStr, Path, Token, Visibility};
use syn::{braced, bracketed, parenthesized, token};

use crate::ir::{Adt, Field, ParamType, Prim, Signature, Type};

/// What other items may know of a `#[kernel]` item.
#[derive(Clone, Debug)]
pub enum Interface {
    Function(Signature),
    Type(Type),
    /// The item has reported an error, so its dependents report none of their own.
    Refused,
}

/// Macros that are in scope without a `use`. An item of the same name must not shadow them.
const RESERVED_NAMES: &str = "assert assert_eq assert_ne cfg cfg_select column compile_error concat \
    dbg debug_assert debug_assert_eq debug_assert_ne env eprint eprintln file format format_args \
    include include_bytes include_str kernel line matches module_path option_env panic print \
    println stringify thread_local todo unimplemented unreachable vec write writeln";

pub fn is_reserved(name: &Ident) -> bool {
    RESERVED_NAMES.split(' ').any(|reserved| name == reserved)
}

/// Defines the macro `name!`, which appends `interface` to its input and calls the next macro.
pub fn publish(visibility: &Visibility, name: &Ident, interface: &Interface) -> TokenStream {
    // Exported macros share the crate's root, and macro-made items can share a name and a span.
    static PUBLISHED: AtomicUsize = AtomicUsize::new(0);

    if is_reserved(name) {
        return TokenStream::new();
    }
    let mut place = DefaultHasher::new();
    (format!("{:?}", name.span()), PUBLISHED.fetch_add(1, Ordering::Relaxed)).hash(&mut place);
    let unique = format_ident!("__kernwise_{}_{:x}", name.unraw(), place.finish());
    let export = matches!(visibility, Visibility::Public(_)).then(|| quote!(#[macro_export]));
    quote! {
        #[doc(hidden)]
        #[allow(unused_macros, non_local_definitions)]
        #export
        macro_rules! #unique {
            ([$($next:tt)*] $($state:tt)*) => { $($next)*! { $($state)* { #interface } } };
        }
        #[doc(hidden)]
        #[allow(unused_imports)]
        #visibility use #unique as #name;
    }
}

/// Starts a chain that calls `last!` with `state`, then the interfaces of `first` and `rest`.
pub fn gather(first: &Path, rest: &[Path], last: TokenStream, state: TokenStream) -> TokenStream {
    quote!(#first! { #([#rest])* [#last] #state })
}

impl ToTokens for Interface {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(match self {
            Self::Refused => quote!(),
            Self::Type(ty) => encode(ty),
            Self::Function(Signature { is_generic, has_grad, params, result }) => {
                let params = params.iter().map(|param| {
                    let (writable, ty) = (param.writable.then(|| quote!(mut)), encode(&param.ty));
                    quote!(#writable #ty)
                });
                let result = encode(result);
                quote!(fn #is_generic #has_grad (#(#params)*) #result)
            }
        });
    }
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
            quote!([#item #len])
        }
        Type::Adt(adt) => {
            let Adt { name, fields, derives_eq } = &**adt;
            let names = fields.iter().map(|field| &field.name);
            let types = fields.iter().map(|field| encode(&field.ty));
            quote!(#name #derives_eq { #(#names #types)* })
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
        }
        if input.parse::<Option<Token![fn]>>()?.is_none() {
            return decode(&input).map(Self::Type);
        }
        let is_generic = input.parse::<LitBool>()?.value;
        let has_grad = input.parse::<LitBool>()?.value;
        let list;
        parenthesized!(list in input);
        let params = parse_all(&list, |param| {
            let writable = param.parse::<Option<Token![mut]>>()?.is_some();
            Ok(ParamType { writable, ty: decode(param)? })
        })?;
        Ok(Self::Function(Signature { is_generic, has_grad, params, result: decode(&input)? }))
    }
}

fn decode(input: ParseStream) -> syn::Result<Type> {
    let inner;
    if input.peek(token::Paren) {
        parenthesized!(inner in input);
        parse_all(&inner, decode).map(Type::Tuple)
    } else if input.peek(token::Bracket) {
        bracketed!(inner in input);
        Ok(Type::Array(Box::new(decode(&inner)?), inner.parse::<LitInt>()?.base10_parse()?))
    } else if input.parse::<Option<Token![_]>>()?.is_some() {
        Ok(Type::Float)
    } else if input.peek(LitStr) {
        let name = input.parse::<LitStr>()?.value();
        let derives_eq = input.parse::<LitBool>()?.value;
        braced!(inner in input);
        let fields = parse_all(&inner, |field| {
            Ok(Field { name: field.parse::<LitStr>()?.value(), ty: decode(field)? })
        })?;
        Ok(Type::Adt(Rc::new(Adt { name, fields, derives_eq })))
    } else {
        let prim = Prim::named(&input.parse::<Ident>()?.to_string());
        prim.map(Type::Prim).ok_or_else(|| input.error("built by another version of kernwise"))
    }
}

/// Parses items, with nothing between them, to the end of `input`.
pub fn parse_all<T>(
    input: ParseStream,
    item: impl Fn(ParseStream) -> syn::Result<T>,
) -> syn::Result<Vec<T>> {
    std::iter::from_fn(|| (!input.is_empty()).then(|| item(input))).collect()
}
