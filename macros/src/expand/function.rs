//! The stages of a `#[kernel]` function, and what is left of them when it is refused.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Item, ItemFn};

use super::{Grad, Stage, definition, launchers, mentions, start};
use crate::chain::{self, Interface};
use crate::derive;
use crate::front::names::Names;
use crate::front::{self, screen, types};
use crate::ir::{Form, Instance, Prim, Signature};
use crate::rejection::{Rejection, Result, UNCHECKED, refuse};

pub fn begin(function: &ItemFn, grad: &Grad) -> Result<TokenStream> {
    if let Some(receiver) = function.sig.receiver() {
        return refuse(receiver, "a kernel is a free function; move it out of the `impl`");
    }
    let item = Item::Fn(function.clone());
    let accepted = screen::function(function).and_then(|()| {
        types::signature(&function.sig, &Names::assumed(mentions(Stage::Publish, &item, grad)))?;
        Ok([
            launchers::expand(function),
            start(Stage::Publish, &item, grad)?,
            start(Stage::Define, &item, grad)?,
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

pub fn publish(function: &ItemFn, grad: &Grad, names: &Names) -> TokenStream {
    // A fault in the signature is reported once, by the other stage.
    let signature = types::signature(&function.sig, names).ok().filter(|_| !names.any_refused());
    let signature =
        signature.map(|signature| Signature { has_grad: grad.is_wanted(), ..signature });
    let has_backward =
        |it: &&Signature| it.has_grad && derive::signature(Form::Backward, it).is_some();
    let backward =
        signature.as_ref().filter(has_backward).map(|it| launchers::backward(function, it));
    let interface = signature.map_or(Interface::Refused, Interface::Function);
    let publish = chain::publish(&function.vis, &function.sig.ident, &interface);
    quote!(#publish #backward)
}

pub fn define(function: &ItemFn, grad: &Grad, names: &Names) -> TokenStream {
    let floats: &[_] = if types::is_generic(&function.sig) {
        &[Some(Prim::F32), Some(Prim::F64)]
    } else {
        &[None]
    };
    let each_float = || {
        floats.iter().map(|&float| (float, float.map_or(names.clone(), |it| names.with_float(it))))
    };
    let stand_ins = || each_float().map(|(float, names)| stand_ins(function, grad, float, &names));
    if names.any_refused() {
        return stand_ins().collect();
    }
    let instances = each_float().map(|(float, names)| forms(function, grad, float, &names));
    let instances = instances.collect::<Result<_>>();
    instances.unwrap_or_else(|rejection| stand_ins().chain([report(function, rejection)]).collect())
}

/// The kernel itself, and then its derivatives.
fn forms(item: &ItemFn, grad: &Grad, float: Option<Prim>, names: &Names) -> Result<TokenStream> {
    let expand = |form, function: &_| definition::expand(item, function, Instance { form, float });
    let plain = front::lower(item, names)?;
    let mut tokens = expand(Form::Plain, &plain)?;
    let tangent = match grad {
        Grad::None => return Ok(tokens),
        Grad::Derived => derive::tangent(&plain),
        Grad::ByHand(slope) => derive::by_hand(&plain, float, slope, names),
    };
    tokens.extend(expand(Form::Tangent, &tangent?)?);
    if let Some(signature) = derive::signature(Form::Backward, &plain.signature) {
        tokens.extend(expand(Form::Backward, &derive::backward(&plain, float, signature)?)?);
    }
    Ok(tokens)
}

fn stand_ins(item: &ItemFn, grad: &Grad, float: Option<Prim>, names: &Names) -> TokenStream {
    let mut tokens = definition::stand_in(item, None, Instance { form: Form::Plain, float });
    let plain = types::signature(&item.sig, names).ok().filter(|_| grad.is_wanted());
    for form in [Form::Tangent, Form::Backward] {
        let signature = plain.as_ref().and_then(|plain| derive::signature(form, plain));
        tokens.extend(
            signature.map(|it| definition::stand_in(item, Some(&it), Instance { form, float })),
        );
    }
    tokens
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
