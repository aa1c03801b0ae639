//! Expands a `#[kernel]` function, stage by stage. A refused one gets stubs, so it gives one error.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Item, ItemFn};

use super::{Grad, Stage, confirm, definition, deps, launchers, runtime, start_chain};
use crate::autodiff;
use crate::chain::{self, Interface};
use crate::diagnostic::{CANNOT_INFER, Diagnostic, Result, refuse};
use crate::front::names::Names;
use crate::front::{self, check, types};
use crate::ir::{Form, KernelInstance, Prim, Signature};

pub fn begin(function: &ItemFn, grad: &Grad) -> Result<TokenStream> {
    if let Some(receiver) = function.sig.receiver() {
        return refuse(receiver, "a kernel is a free function; move it out of the `impl`");
    }
    let item = Item::Fn(function.clone());
    let accepted = check::function(function).and_then(|()| {
        types::signature(&function.sig, &Names::assumed(deps(Stage::Publish, &item, grad)))?;
        Ok([
            launcher_type(function, &deps(Stage::Define, &item, grad).paths),
            launchers::expand(function),
            start_chain(Stage::Publish, &item, grad)?,
            start_chain(Stage::Define, &item, grad)?,
        ])
    });
    Ok(accepted.map(TokenStream::from_iter).unwrap_or_else(|diagnostic| {
        // rustc reports nothing on uses of a type that has an error in it, `f::launch` included.
        let (visibility, name) = (&function.vis, &function.sig.ident);
        let error = diagnostic.into_error().into_compile_error();
        let publish = chain::publish(visibility, name, &Interface::Refused);
        quote!(#[allow(non_camel_case_types, dead_code)] #visibility type #name = [(); #error]; #publish)
    }))
}

/// The type that shares the function's name, and has its launchers.
///
/// If an item in `uses` lacks `#[kernel]`, the chain stops and the kernel is never defined. The
/// same chain then makes this type's parameter an error, and rustc is silent on every use of it.
fn launcher_type(function: &ItemFn, uses: &[syn::Path]) -> TokenStream {
    let (runtime, visibility, name) = (runtime(), &function.vis, &function.sig.ident);
    let rest = uses.split_first().map_or(quote!({}), |(first, rest)| {
        let zero = chain::gather(first, rest, quote!(#runtime::first), quote!(0));
        quote!(<__Marked = [(); #zero]> { _marked: __Marked })
    });
    quote!(#[doc(hidden)] #[allow(non_camel_case_types, dead_code)] #visibility struct #name #rest)
}

/// Emits `backward` and `apply` under a false bound, so that a call gets an error that says why.
fn no_backward(function: &ItemFn) -> TokenStream {
    let (runtime, visibility, name) = (runtime(), &function.vis, &function.sig.ident);
    quote! {
        #[allow(dead_code)]
        impl #name where for<'__any> #name: #runtime::HasBackward {
            #visibility fn backward() {}
            #visibility fn apply() {}
        }
    }
}

pub fn publish(function: &ItemFn, grad: &Grad, names: &Names) -> TokenStream {
    // An error in the signature is reported once, by `define`.
    let signature = types::signature(&function.sig, names).ok().filter(|_| !names.any_refused());
    let signature =
        signature.map(|signature| Signature { has_grad: grad.is_wanted(), ..signature });
    let backward =
        signature.as_ref().filter(|it| it.has_grad).map(|it| {
            match autodiff::signature(Form::Backward, it) {
                Some(_) => launchers::backward(function, it),
                None => no_backward(function),
            }
        });
    let identity = signature.as_ref().map(|it| confirm::kernel_identity(function, it));
    let interface = signature.map_or(Interface::Refused, Interface::Function);
    let publish = chain::publish(&function.vis, &function.sig.ident, &interface);
    quote!(#publish #identity #backward)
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
    let stubs = || each_float().map(|(float, names)| stubs(function, grad, float, &names));
    if names.any_refused() {
        return stubs().collect();
    }
    let instances = each_float().map(|(float, names)| forms(function, grad, float, &names));
    let instances = instances.collect::<Result<_>>();
    instances.unwrap_or_else(|diagnostic| stubs().chain([report(function, diagnostic)]).collect())
}

/// Compiles the kernel for one float type, and then its derivatives.
fn forms(item: &ItemFn, grad: &Grad, float: Option<Prim>, names: &Names) -> Result<TokenStream> {
    let expand =
        |form, function: &_| definition::expand(item, function, KernelInstance { form, float });
    let copy = item.clone();
    let (primal, assumptions) = front::lower(&copy, names)?;
    let mut tokens = expand(Form::Plain, &primal)?;
    // A generic kernel is confirmed once, as `f64`, where a literal left to its default shows.
    if float != Some(Prim::F32) {
        tokens.extend(confirm::function(copy, grad, names, &primal, assumptions));
    }
    let tangent = match grad {
        Grad::None => return Ok(tokens),
        Grad::Auto => autodiff::tangent(&primal),
        Grad::Custom(slope) => autodiff::custom(&primal, float, slope, names),
    };
    tokens.extend(expand(Form::Tangent, &tangent?)?);
    if let Some(signature) = autodiff::signature(Form::Backward, &primal.signature) {
        tokens.extend(expand(Form::Backward, &autodiff::backward(&primal, float, signature)?)?);
    }
    Ok(tokens)
}

fn stubs(item: &ItemFn, grad: &Grad, float: Option<Prim>, names: &Names) -> TokenStream {
    let mut tokens = definition::stub(item, None, KernelInstance { form: Form::Plain, float });
    let primal = types::signature(&item.sig, names).ok().filter(|_| grad.is_wanted());
    for form in [Form::Tangent, Form::Backward] {
        let signature = primal.as_ref().and_then(|primal| autodiff::signature(form, primal));
        tokens.extend(
            signature.map(|it| definition::stub(item, Some(&it), KernelInstance { form, float })),
        );
    }
    tokens
}

fn report(function: &ItemFn, diagnostic: Diagnostic) -> TokenStream {
    let Diagnostic::IllTyped(span) = diagnostic else {
        return diagnostic.into_error().into_compile_error();
    };
    // rustc shows identical errors once, and does not evaluate a const that calls a faulty `const
    // fn`. So with a copy of the function in that, this panics only if rustc found nothing wrong.
    let syn::Signature { inputs, output, generics, .. } = &function.sig;
    let (clause, body) = (&generics.where_clause, &function.block);
    let float = types::is_generic(&function.sig).then(|| quote!(::<f32>));
    let panic = quote_spanned!(span=> ::core::panic!(#CANNOT_INFER));
    quote! {
        #[allow(warnings)]
        const _: () = {
            const fn __checked #generics () #clause { let _ = |#inputs| #output #body; }
            __checked #float();
            #panic
        };
    }
}
