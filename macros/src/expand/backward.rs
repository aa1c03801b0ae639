//! Emits `backward` and `apply`. Where a kernel cannot have them they stand under a false bound, so
//! that a call gets an error that says why.

use std::slice::from_ref;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Ident, ItemFn};

use super::launchers::{Param, arguments, entry, own_params};
use super::{Grad, generics};
use crate::autodiff::{Backward, Outcome};
use crate::front::names::strip_generics;
use crate::front::types::typed_params;
use crate::ir::{Form, Signature, Type};
use crate::runtime;

const NO_FLOATS: &str = "it must take a float or a float slice, and give floats that are plain, in a \
    slice or in a tuple; call it from such a kernel";

/// Whether the body, and not the signature alone, decides if there is a backward form.
fn depends_on_body(signature: &Signature, grad: &Grad) -> bool {
    grad.is_wanted()
        && signature.params.iter().any(|param| param.writable || param.is_slice)
        && Backward::of(signature).is_some()
}

/// The launchers that need no look at the body. They exist even if that is never compiled.
pub fn from_signature(item: &ItemFn, signature: &Signature, grad: &Grad) -> TokenStream {
    match (grad, Backward::of(signature)) {
        (Grad::None | Grad::Detached, _) => TokenStream::new(),
        _ if depends_on_body(signature, grad) => TokenStream::new(),
        (_, Some(backward)) => launchers(item, signature, &backward, grad),
        (_, None) => refused(item, &syn::Error::new(item.sig.ident.span(), NO_FLOATS)),
    }
}

pub fn from_body(
    item: &ItemFn,
    signature: &Signature,
    grad: &Grad,
    outcome: Outcome<()>,
) -> TokenStream {
    match (Backward::of(signature).filter(|_| depends_on_body(signature, grad)), outcome) {
        (None, _) => TokenStream::new(),
        (Some(backward), Ok(())) => launchers(item, signature, &backward, grad),
        (_, Err(reason)) => refused(item, &reason),
    }
}

fn refused(item: &ItemFn, reason: &syn::Error) -> TokenStream {
    let (visibility, name) = (&item.vis, &item.sig.ident);
    let message = format!("`{}` has no `backward` or `apply`: {reason}", name.unraw());
    let bound = quote_spanned!(reason.span()=> for<'__any> Self: HasBackward);
    quote! {
        #[allow(dead_code, unreachable_pub, unnameable_types)]
        const _: () = {
            #[diagnostic::on_unimplemented(message = #message, label = "other kernels can still use its derivative")]
            pub trait HasBackward {}

            impl #name where #bound {
                #visibility fn backward() {}
                #visibility fn apply() {}
            }
        };
    }
}

fn launchers(
    item: &ItemFn,
    signature: &Signature,
    backward: &Backward,
    grad: &Grad,
) -> TokenStream {
    let (runtime, visibility, name) = (runtime(), &item.vis, &item.sig.ident);
    let own = own_params(item, Some(signature));
    let inputs = Vec::from_iter(backward.inputs.iter().map(|&at| own[at].clone()));
    let gradients = backward.gradients.iter().map(|&at| {
        let name = format_ident!("{}_gradient", own[at].name.unraw(), span = Span::mixed_site());
        Param { name, writable: true, ..own[at].clone() }
    });
    let upstreams = backward.upstreams.iter().map(|(output, param)| {
        let name =
            Ident::new(&output.name(|at| own[at].name.unraw().to_string()), Span::mixed_site());
        let ty = match param.ty {
            Type::Prim(prim) => prim.to_token_stream(),
            _ => generics::float(&item.sig).to_token_stream(),
        };
        Param { name, ty, writable: false, is_narrow: false }
    });
    let all = Vec::from_iter(gradients.chain(inputs.clone()).chain(upstreams));
    let ((params, args), generic) = (arguments(&all), generics::params(&item.sig));

    let (kernel, check) = match grad {
        Grad::Backward(path) => {
            let check = has_signature(item, path, signature, backward, &all);
            (entry(item, strip_generics(path), Form::Plain, false), check)
        }
        _ => (entry(item, quote!(Self), Form::Backward, false), TokenStream::new()),
    };
    let (gradients, upstreams) = (backward.gradients.len(), backward.upstreams.len());
    let kernel = quote!(#runtime::BackwardEntry { kernel: #kernel, gradients: #gradients, upstreams: #upstreams });
    let apply = apply(item, signature, &own, &kernel);
    quote! {
        #[allow(dead_code, non_snake_case, clippy::too_many_arguments)]
        impl #name {
            /// Writes the gradient of each float input, given the inputs and those of the outputs.
            #visibility fn backward<#generic>(#params) -> #runtime::Result<()> {
                #check
                #kernel.launch(#args)
            }

            #runtime::with_candle! { #apply }
        }
    }
}

/// Has rustc check that a backward kernel by hand has these `params`.
fn has_signature(
    item: &ItemFn,
    path: &syn::Path,
    primal: &Signature,
    backward: &Backward,
    params: &[Param],
) -> TokenStream {
    let written = Vec::from_iter(typed_params(&item.sig).map(|param| param.ty.to_token_stream()));
    let (first, signature) = (backward.gradients.len(), backward.signature(primal));
    let types =
        params.iter().zip(&signature.params).enumerate().map(|(at, (Param { ty, .. }, param))| {
            match (
                at.checked_sub(first).and_then(|at| backward.inputs.get(at)),
                param.is_slice,
                param.writable,
            ) {
                (Some(&input), ..) => written[input].clone(),
                (_, true, true) => quote!(&mut [#ty]),
                (_, true, false) => quote!(&[#ty]),
                (_, false, true) => quote!(&mut #ty),
                (_, false, false) => quote!(#ty),
            }
        });
    let (instance, function) = (generics::args(&item.sig), strip_generics(path));
    // A parameter may have the kernel's name, so the check has a function of its own.
    let generic = generics::params(&item.sig);
    quote!(fn __check<#generic>() { let _: fn(#(#types),*) = #function::<#instance>; })
}

/// `apply` takes the inputs, and returns a tensor for each output.
fn apply(item: &ItemFn, signature: &Signature, own: &[Param], kernel: &TokenStream) -> TokenStream {
    let (runtime, visibility) = (runtime(), &item.vis);
    let (generic, instance) = (generics::params(&item.sig), generics::args(&item.sig));
    let inputs = own.iter().filter(|param| !param.writable);
    let params = inputs.map(|Param { name, ty, .. }| quote!(#name: impl #runtime::Operand<#ty>));
    let operands = own.iter().map(|Param { name, writable, .. }| match writable {
        true => quote!(#runtime::output()),
        false => quote!(#runtime::Operand::keep(#name)),
    });
    let results = if let Type::Tuple(fields) = &signature.result {
        fields
    } else {
        from_ref(&signature.result)
    };
    let written = signature.params.iter().filter(|param| param.writable).map(|param| &param.ty);
    let outputs = Vec::from_iter(written.chain(results));
    if outputs.iter().any(|ty| !ty.is_float() && ty.as_prim().is_none()) {
        return quote! {
            #[doc(hidden)]
            #visibility fn apply() where for<'__any> Self: #runtime::HasPlainOutputs {}
        };
    }
    let names = Vec::from_iter((0..outputs.len()).map(|at| format_ident!("__output{at}")));
    let tensors = names.iter().map(|_| quote!(#runtime::Tensor));
    quote! {
        /// Runs the kernel as a differentiable operation on candle's tensors.
        #[allow(unused_parens, clippy::double_parens)]
        #visibility fn apply<#generic>(#(#params),*) -> #runtime::Applied<(#(#tensors),*)> {
            let __outputs = #runtime::apply(Self::__entry::<#instance>(), #kernel, [#(#operands),*].into());
            __outputs.map(|[#(#names),*]| (#(#names),*))
        }
    }
}
