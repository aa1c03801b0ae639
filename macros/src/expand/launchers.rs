//! Emits `launch`, `map` and the other typed launchers, which need only the written signature.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{Ident, ItemFn};

use super::definition::marker;
use super::runtime;
use crate::front::names::spelled;
use crate::front::types::{referent, result_type, typed_params};
use crate::ir::{Form, KernelInstance, Prim, Signature};

/// Whether the kernel has the form `fn(T, T) -> T`, and so can serve as a reduction.
pub fn is_combiner(signature: &syn::Signature) -> bool {
    let (params, result): (Vec<_>, _) =
        (typed_params(signature).collect(), result_type(signature).map(spelled));
    params.len() == 2 && params.iter().all(|param| Some(spelled(&param.ty)) == result)
}

/// The user's name for a parameter, which rustc's errors show. Hygiene keeps it apart from ours.
fn param_name(position: usize, param: &syn::PatType) -> Ident {
    match &*param.pat {
        syn::Pat::Ident(binding) => binding.ident.clone(),
        _ => format_ident!("argument_{position}", span = Span::mixed_site()),
    }
}

/// Each parameter's name and type, and whether it is a `&mut`.
fn own_params(item: &ItemFn) -> impl Iterator<Item = (Ident, &syn::Type, bool)> {
    typed_params(&item.sig).enumerate().map(|(position, param)| {
        let (ty, writable) = referent(&param.ty);
        (param_name(position, param), ty, writable)
    })
}

/// A launcher's parameters, and the slice of arguments that it makes of them.
fn arguments<'a>(
    params: impl Iterator<Item = (Ident, &'a syn::Type, bool)>,
) -> (TokenStream, TokenStream) {
    let runtime = runtime();
    let (params, args): (Vec<_>, Vec<_>) = params
        .map(|(name, ty, writable)| match writable {
            true => (
                quote!(mut #name: impl #runtime::Output<#ty>),
                quote!(#runtime::Output::output(&mut #name)),
            ),
            false => {
                (quote!(#name: impl #runtime::Input<#ty>), quote!(#runtime::Input::input(&#name)))
            }
        })
        .unzip();
    (quote!(#(#params),*), quote!(&mut [#(#args),*]))
}

/// The expression for a kernel's `Entry`. One that is not generic has the same marker twice.
fn entry(markers: &TokenStream, float: Option<&Ident>, reduces: bool) -> TokenStream {
    let runtime = runtime();
    let float = float.map_or(Prim::F32.to_token_stream(), Ident::to_token_stream);
    quote!(#runtime::Entry::of::<Self, #markers, #float, #reduces>())
}

/// The launchers of a kernel that has a backward form.
pub fn backward(item: &ItemFn, signature: &Signature) -> TokenStream {
    let (runtime, visibility, name) = (runtime(), &item.vis, &item.sig.ident);
    let Some(result) = result_type(&item.sig) else { return TokenStream::new() };
    let floats = own_params(item).zip(&signature.params).filter(|(_, param)| param.ty.is_float());
    let gradients = floats.map(|((name, ty, _), _)| {
        (format_ident!("{}_gradient", name.unraw(), span = Span::mixed_site()), ty, true)
    });
    let upstream = (Ident::new("upstream", Span::mixed_site()), result, false);
    let (params, args) = arguments(gradients.chain(own_params(item)).chain([upstream]));
    let (names, types): (Vec<_>, Vec<_>) = own_params(item).map(|(name, ty, _)| (name, ty)).unzip();

    let float = item.sig.generics.type_params().next().map(|param| &param.ident);
    let generic = float.map(|float| quote!(#float: #runtime::Float,));
    let [single, double] = [Prim::F32, Prim::F64]
        .map(|prim| marker(KernelInstance { form: Form::Backward, float: float.map(|_| prim) }));
    let entry = entry(&quote!(#single, #double), float, false);
    quote! {
        #[allow(dead_code, non_snake_case, clippy::too_many_arguments)]
        impl #name {
            /// Writes the gradient of each float parameter, given the arguments and that of the result.
            #visibility fn backward<#generic>(#params) -> #runtime::Result<()> {
                #entry.backward(#args)
            }

            #runtime::with_candle! {
                /// Runs the kernel as a differentiable operation on candle's tensors.
                #visibility fn apply<#generic>(#(#names: impl #runtime::Operand<#types>),*) -> #runtime::Applied {
                    #runtime::apply::<#result>([Self::__entry::<#float>(), #entry], [#(#runtime::Operand::keep(#names)),*].into())
                }
            }
        }
    }
}

pub fn expand(item: &ItemFn) -> TokenStream {
    let (runtime, visibility, name) = (runtime(), &item.vis, &item.sig.ident);
    let (params, args) = arguments(own_params(item));
    let [out, reduction, axes] =
        ["out", "reduction", "axes"].map(|name| Ident::new(name, Span::mixed_site()));

    // A generic kernel has two instances, and its launchers pick one by their own parameter.
    let float = item.sig.generics.type_params().next().map(|param| &param.ident);
    let generic = float.map(|float| quote!(#float: #runtime::Float,));
    let (markers, instances, used) = match float {
        Some(_) => (
            quote!(f32, f64),
            quote!(&[<Self as #runtime::Kernel<f32>>::DEF, <Self as #runtime::Kernel<f64>>::DEF]),
            quote!(#name::<f32>),
        ),
        None => (quote!((), ()), quote!(&[Self::__entry().def()]), quote!(#name)),
    };
    let own_entry = quote!(Self::__entry::<#float>());
    let [entry, reducing_entry] = [false, true].map(|reduces| entry(&markers, float, reduces));

    let reduction_by = result_type(&item.sig).filter(|_| is_combiner(&item.sig)).map(|value| {
        quote! {
            /// A reduction that combines with this kernel, starting from `identity`.
            #visibility fn reduction<#generic>(identity: #value) -> #runtime::Combine<#value> {
                #runtime::Combine::new(#own_entry, identity)
            }
        }
    });
    let with_result = result_type(&item.sig).map(|result| {
        quote! {
            /// Runs the kernel on every element, and returns its results in a new buffer.
            #visibility fn map<#generic __Storage: #runtime::Holds<#result>>(#params)
                -> #runtime::Result<#runtime::Buffer<__Storage>>
            {
                #own_entry.map(#args)
            }

            /// Runs the kernel on every element, and writes its results to `out`.
            #visibility fn map_into<#generic>(mut #out: impl #runtime::Output<#result>, #params)
                -> #runtime::Result<()>
            {
                #own_entry.map_into(#runtime::Output::output(&mut #out), #args)
            }

            /// Runs the kernel on every element, and combines all its results.
            #visibility fn reduce<#generic>(#reduction: impl #runtime::Reduction<#result>, #params)
                -> #runtime::Result<#runtime::Scalar<#result>>
            {
                #reducing_entry.reduce(#reduction, #args)
            }

            /// Runs the kernel on every element, and combines its results for each tensor.
            #visibility fn reduce_each<#generic>(#reduction: impl #runtime::Reduction<#result>, #params)
                -> #runtime::Result<#runtime::PerTensor<#result>>
            {
                #reducing_entry.reduce_each(#reduction, #args)
            }

            /// Runs the kernel on every element, and combines its results along `axes`.
            #visibility fn reduce_axes<#generic __Storage: #runtime::Holds<#result>>(
                #reduction: impl #runtime::Reduction<#result>,
                #axes: &[usize],
                #params
            ) -> #runtime::Result<#runtime::Buffer<__Storage>> {
                #own_entry.reduce_axes(#reduction, #axes, #args)
            }

            /// Any of the three reductions, into a `Scalar`, `PerTensor` or tensor that exists.
            #visibility fn reduce_into<#generic>(
                mut #out: impl #runtime::Output<#result>,
                #reduction: impl #runtime::Reduction<#result>,
                #params
            ) -> #runtime::Result<()> {
                #reducing_entry.reduce_into(#runtime::Output::output(&mut #out), #reduction, #args)
            }
        }
    });

    quote! {
        #[allow(dead_code, non_snake_case, clippy::too_many_arguments)]
        impl #name {
            #[inline]
            fn __entry<#generic>() -> #runtime::Entry {
                // Launches run a copy, but count as uses of the function.
                #[allow(deprecated)]
                let _ = #used;
                #entry
            }

            /// Runs the kernel on every element.
            #visibility fn launch<#generic>(#params) -> #runtime::Result<()> {
                #own_entry.launch(#args)
            }

            #with_result
            #reduction_by

            /// The kernel as a WGSL function, after all that it needs.
            #[inline]
            #visibility fn wgsl() -> #runtime::String {
                #runtime::wgsl(#instances)
            }

            /// The kernel as a CUDA C device function, after all that it needs.
            #[inline]
            #visibility fn cuda() -> #runtime::String {
                #runtime::cuda(#instances)
            }
        }
    }
}
