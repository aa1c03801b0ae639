//! Confirms that a method call reaches the method that was lowered, and not a namesake.
//!
//! Rust tries the receiver's type and then each that it dereferences to, and at each such *step*
//! first `self`, then `&self`, then `&mut self`. A trait's method at an earlier try would win.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Expr, Ident};

use super::{Rewriter, identity, referent};
use crate::front::assumption::Method;
use crate::front::names::is_owned_by;
use crate::ir::{Prim, Receiver, ops};
use crate::runtime;

/// The methods of `Float` that are not in the op table.
const CONVERSIONS: [&str; 2] = ["to_f32", "to_f64"];
/// The methods of traits that references have too, with the same meaning.
const FORWARDED: [&str; 3] = ["clone", "cmp", "partial_cmp"];

/// Calls `callback!` with the numbers' common methods, for the runtime's `Probe` to declare.
pub fn with_methods(callback: TokenStream) -> TokenStream {
    let rows = ops::all().filter(|op| op.is_method).map(|op| op.name);
    let mut names = Vec::from_iter(rows.chain(CONVERSIONS));
    names.sort_unstable();
    names.dedup();
    let methods = names.into_iter().map(|name| {
        let (params, name) =
            ((0..arity(name).unwrap_or(0)).map(|_| quote!(_)), format_ident!("{name}"));
        quote!(#name(#(#params)*))
    });
    quote!(#callback! { #(#methods)* })
}

/// The number of arguments after the receiver, if `Probe` has this method.
fn arity(method: &str) -> Option<usize> {
    let row = ops::named(method).filter(|op| op.is_method).map(|op| op.types.operands.len() - 1);
    row.or(CONVERSIONS.contains(&method).then_some(0))
}

impl Rewriter<'_> {
    /// The check of a call of `name`, whose receiver is borrowed as `value`.
    pub(super) fn method(
        &self,
        value: &Ident,
        name: &Ident,
        method: &Method,
    ) -> Option<TokenStream> {
        let (spelling, span) = (name.to_string(), name.span());
        Some(match method {
            // Method lookup finds these first, so a user's method would be an ambiguity error.
            Method::Number(ty, _)
                if self
                    .function
                    .ty(*ty)
                    .as_prim()
                    .is_some_and(|it| is_ord_method(&spelling, it)) =>
            {
                return None;
            }
            Method::Iterator => quote_spanned!(span=> __confirm::iterator(#value);),
            Method::Number(ty, takes) => {
                let arity = arity(&spelling);
                let probes = arity.map_or_else(
                    || no_earlier_method(value, name, *takes, false),
                    |it| probes(value, name, it),
                );
                let is_half = self.function.ty(*ty).as_prim().is_some_and(Prim::is_half);
                let own = numbers_own(value, &spelling, is_half, span);
                quote!(#probes #own)
            }
            Method::Clone(ty) => {
                let ty = self.names.spell(self.function.ty(*ty))?;
                let both = quote_spanned!(span=> __confirm::Both(<#ty>::clone, <#ty as ::core::clone::Clone>::clone));
                quote_spanned!(span=> _ = __confirm::built_in(#both);)
            }
            // An array has `as_slice` and `as_mut_slice` itself.
            Method::Slice(takes) => {
                no_earlier_method(value, name, *takes, !spelling.starts_with("as_"))
            }
            Method::Standard(takes) => no_earlier_method(value, name, *takes, false),
            Method::Member(signature, key) => {
                let (owner, receiver) = (key.projection("Owner"), referent(quote!(#value), span));
                let probes = no_earlier_method(value, name, signature.receiver?, false);
                let identity = identity::is_member(
                    quote_spanned!(span=> <#owner>::#name),
                    key,
                    signature,
                    span,
                );
                let both = quote_spanned!(span=> __confirm::Both(#receiver, ::core::marker::PhantomData::<#owner>));
                quote_spanned!(span=> #probes #identity __confirm::has_type(#both);)
            }
        })
    }

    /// The full path of the built-in function that `Owner::name` was assumed to be.
    pub(super) fn associated(&self, path: &Expr, owner: Prim, name: &Ident) -> TokenStream {
        let (runtime, spelling) = (runtime(), name.to_string());
        let generic = self.names.float().filter(|float| is_owned_by(path, float));
        let ty = generic.map_or(quote!(#owner), |float| quote!(#float));
        let converts = spelling.strip_prefix("from_").and_then(Prim::named).is_some()
            || CONVERSIONS.contains(&&*spelling);
        match spelling.as_str() {
            "from" => quote!(<#ty as ::core::convert::From<_>>::from),
            "try_from" => quote!(<#ty as ::core::convert::TryFrom<_>>::try_from),
            "partial_cmp" => quote!(<#ty as ::core::cmp::PartialOrd>::#name),
            _ if generic.is_some() || (converts && !owner.is_half()) => {
                quote!(<#ty as #runtime::Float>::#name)
            }
            _ if name == "cmp" || is_ord_method(&spelling, owner) => {
                quote!(<#ty as ::core::cmp::Ord>::#name)
            }
            _ => quote!(<#ty>::#name),
        }
    }
}

fn is_ord_method(method: &str, on: Prim) -> bool {
    matches!(method, "min" | "max" | "clamp") && !on.is_float()
}

/// Takes the references off `value`, as the steps `__outer` and `__inner`.
fn steps(value: &Ident, span: Span) -> TokenStream {
    quote_spanned! {span=>
        let (__outer, #value) = __confirm::Steps(#value).__outer();
        let (__inner, #value) = __confirm::Steps(#value).__split();
        __confirm::few_references(__confirm::Steps(#value).__split().0);
    }
}

/// Checks that no reference has a method `name`, by reaching that of `Probe`, which is tried last.
fn probes(value: &Ident, name: &Ident, arity: usize) -> TokenStream {
    let (span, args) = (name.span(), vec![quote!(loop {}); arity]);
    let steps = steps(value, span);
    quote_spanned! {span=> {
        use __confirm::Probe as _;
        #steps
        _ = __confirm::built_in(__confirm::Both(__outer.#name(#(#args),*), __confirm::Absent));
        _ = __confirm::built_in(__confirm::Both(__inner.#name(#(#args),*), __confirm::Absent));
    }}
}

/// As [`probes`], for any method. It gives a namesake to each receiver that Rust tries before the
/// method itself, which a method of the user's there makes ambiguous.
fn no_earlier_method(
    value: &Ident,
    name: &Ident,
    takes: Receiver,
    is_on_slice: bool,
) -> TokenStream {
    let span = name.span();
    let inner = |function: &str| {
        let function = Ident::new(function, span);
        quote_spanned!(span=> __confirm::Steps(__inner).#function())
    };
    let [outer, array] =
        [quote_spanned!(span=> __outer), quote_spanned!(span=> __confirm::Steps(#value).__array())];
    let (whole_steps, others) = match (takes, is_on_slice) {
        _ if FORWARDED.iter().any(|it| name == it) => {
            (vec![], vec![quote_spanned!(span=> *#value)])
        }
        (Receiver::Value, _) => (vec![outer, quote_spanned!(span=> __inner)], vec![]),
        (Receiver::Shared, false) => {
            (vec![outer, inner("__unless_shared")], vec![quote_spanned!(span=> *#value)])
        }
        (Receiver::Shared, true) => (vec![outer, inner("__unless_shared_slice"), array], vec![]),
        (Receiver::Exclusive, false) => {
            (vec![outer], vec![quote_spanned!(span=> *#value), quote!(#value)])
        }
        (Receiver::Exclusive, true) => (
            vec![outer, inner("__unless_exclusive_slice"), array],
            vec![quote_spanned!(span=> &#value[..])],
        ),
    };
    let tried = whole_steps.iter().flat_map(|step| {
        [quote!(#step), quote_spanned!(span=> &#step), quote_spanned!(span=> &mut #step)]
    });
    let (steps, tried) = (steps(value, span), tried.chain(others));
    // `NoStep` has the methods of `Probe`, with their arguments.
    let args = vec![quote!(()); arity(&name.to_string()).unwrap_or(0)];
    let call = quote_spanned!(span=> (#(#args),*));
    quote_spanned! {span=> {
        trait WhatTheKernelCalls: ::core::marker::Sized { fn #name(self #(, _: #args)*) {} }
        impl<__Any> WhatTheKernelCalls for __Any {}
        #steps
        #((#tried).#name #call;)*
    }}
}

/// Checks that the method is the number's own, or else that of `Float`. That is done at the call,
/// since a later use may yet decide a literal's type.
fn numbers_own(value: &Ident, method: &str, is_half: bool, span: Span) -> TokenStream {
    let number = referent(quote!(#value), span);
    let inherent = match CONVERSIONS.contains(&method) && !is_half {
        true => quote!(__confirm::NoInherent),
        false => quote_spanned!(span=> __number.to_ne_bytes()),
    };
    let of_float = match arity(method).is_none() || method == "to_bits" {
        true => quote!(__confirm::NoFloat),
        false => quote_spanned!(span=> __number.__is_float()),
    };
    quote_spanned!(span=> let __number = *#number; __confirm::reaches_built_in((#inherent, #of_float));)
}
