//! Spells a kernel's generic parameters and arguments in the code around it.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::GenericParam;

use crate::ir::{Form, Generic, KernelInstance, Prim};
use crate::runtime;

/// The kernel's float and const parameters in their own order, each followed by a comma.
pub fn params(signature: &syn::Signature) -> TokenStream {
    let runtime = runtime();
    let params = signature.generics.params.iter().map(|param| match param {
        GenericParam::Type(syn::TypeParam { ident, .. }) => quote!(#ident: #runtime::Float,),
        GenericParam::Const(syn::ConstParam { ident, ty, .. }) => quote!(const #ident: #ty,),
        GenericParam::Lifetime(_) => quote!(),
    });
    params.collect()
}

/// The arguments that pass [`params`] on.
pub fn args(signature: &syn::Signature) -> TokenStream {
    let names = signature.generics.params.iter().filter_map(|param| match param {
        GenericParam::Type(syn::TypeParam { ident, .. })
        | GenericParam::Const(syn::ConstParam { ident, .. }) => Some(ident),
        GenericParam::Lifetime(_) => None,
    });
    quote!(#(#names,)*)
}

pub fn const_params(signature: &syn::Signature) -> TokenStream {
    let params = signature.generics.const_params();
    params.map(|syn::ConstParam { ident, ty, .. }| quote!(const #ident: #ty,)).collect()
}

pub fn const_args(signature: &syn::Signature) -> TokenStream {
    signature.generics.const_params().map(|syn::ConstParam { ident, .. }| quote!(#ident,)).collect()
}

pub fn float(signature: &syn::Signature) -> Option<&syn::Ident> {
    signature.generics.type_params().next().map(|param| &param.ident)
}

/// Gives the name of the generic float to one `float`, for the Rust of hoisted constants.
pub fn float_alias(signature: &syn::Signature, float: Option<Prim>) -> Option<TokenStream> {
    self::float(signature).zip(float).map(|(name, float)| quote!(type #name = #float;))
}

/// A turbofish that names some instance of a function, for checks that hold for all or none.
pub fn any_instance(generics: &[Generic]) -> Option<TokenStream> {
    let args = generics.iter().map(|generic| match generic {
        Generic::Float => Prim::F32.to_token_stream(),
        Generic::Const(Prim::Bool) => quote!(false),
        Generic::Const(_) => quote!(1),
    });
    (!generics.is_empty()).then(|| quote!(::<#(#args),*>))
}

/// The type argument of the `Kernel` trait that selects an instance, with these const arguments.
pub fn marker(
    instance: KernelInstance,
    consts: impl Iterator<Item = (Prim, TokenStream)>,
) -> TokenStream {
    let (runtime, float) =
        (runtime(), instance.float.map_or(quote!(()), |it| it.to_token_stream()));
    let form = match instance.form {
        Form::Plain => float,
        Form::Tangent => quote!(#runtime::Tangent<#float>),
        Form::Adjoint => quote!(#runtime::Adjoint<#float>),
        Form::Backward => quote!(#runtime::Backward<#float>),
    };
    consts.fold(form, |earlier, (ty, value)| {
        let ty = format_ident!("{}", ty.name());
        quote!((#earlier, #runtime::consts::#ty<#value>))
    })
}

/// The [`marker`] of one of a kernel's own instances, where its const parameters are in scope.
pub fn own_marker(instance: KernelInstance, signature: &syn::Signature) -> TokenStream {
    let consts = signature.generics.const_params().filter_map(|param| {
        Some((crate::front::types::const_param_type(param)?, param.ident.to_token_stream()))
    });
    marker(instance, consts)
}
