//! The stages of a `#[kernel]` function, and what is left of them when it is refused.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Item, ItemFn};

use super::{Stage, definition, launchers, mentions, start};
use crate::chain::{self, Interface};
use crate::front::names::Names;
use crate::front::{self, screen, types};
use crate::ir::Prim;
use crate::rejection::{Rejection, Result, UNCHECKED, refuse};

pub fn begin(function: &ItemFn) -> Result<TokenStream> {
    if let Some(receiver) = function.sig.receiver() {
        return refuse(receiver, "a kernel is a free function; move it out of the `impl`");
    }
    let item = Item::Fn(function.clone());
    let accepted = screen::function(function).and_then(|()| {
        types::signature(&function.sig, &Names::assumed(mentions(Stage::Publish, &item)))?;
        Ok([
            launchers::expand(function),
            start(Stage::Publish, &item)?,
            start(Stage::Define, &item)?,
        ])
    });
    Ok(accepted.map(TokenStream::from_iter).unwrap_or_else(|rejection| {
        // Every use of a type with an error in it is silent, `f::launch` included.
        let (visibility, name) = (&function.vis, &function.sig.ident);
        let error = rejection.into_error().into_compile_error();
        let publish = chain::publish(visibility, name, &Interface::Refused);
        quote!(#[allow(non_camel_case_types, dead_code)] #visibility type #name = [(); #error]; #publish)
    }))
}

pub fn publish(function: &ItemFn, names: &Names) -> TokenStream {
    // A fault in the signature is reported once, by the other stage.
    let signature = types::signature(&function.sig, names).ok().filter(|_| !names.any_refused());
    chain::publish(
        &function.vis,
        &function.sig.ident,
        &signature.map_or(Interface::Refused, Interface::Function),
    )
}

pub fn define(function: &ItemFn, names: &Names) -> TokenStream {
    let floats: &[_] = if types::is_generic(&function.sig) {
        &[Some(Prim::F32), Some(Prim::F64)]
    } else {
        &[None]
    };
    let stand_ins = || floats.iter().map(|&float| definition::stand_in(function, float));
    if names.any_refused() {
        return stand_ins().collect();
    }
    let instances = floats.iter().map(|&float| {
        let names = float.map_or(names.clone(), |float| names.with_float(float));
        definition::expand(function, &front::lower(function, &names)?, float)
    });
    let instances = instances.collect::<Result<_>>();
    instances.unwrap_or_else(|rejection| stand_ins().chain([report(function, rejection)]).collect())
}

fn report(function: &ItemFn, rejection: Rejection) -> TokenStream {
    let Rejection::IllTyped(span) = rejection else {
        return rejection.into_error().into_compile_error();
    };
    // rustc shows identical errors once, and does not evaluate a const that calls a faulty `const
    // fn`. So with a copy of the function in that, this panics only if rustc found nothing wrong.
    let syn::Signature { inputs, output, generics, .. } = &function.sig;
    let (clause, body) = (&generics.where_clause, &function.block);
    let float = types::is_generic(&function.sig).then(|| quote!(::<f32>));
    let panic = quote_spanned!(span=> ::core::panic!(#UNCHECKED));
    quote! {
        #[allow(warnings)]
        const _: () = {
            const fn __checked #generics () #clause { let _ = |#inputs| #output #body; }
            __checked #float();
            #panic
        };
    }
}
