//! `launch`, `map` and the rest: a kernel's typed face, which needs only its written signature.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::{Ident, ItemFn};

use super::runtime;
use crate::front::names::spelled;
use crate::front::types::{referent, result_type, typed_params};

/// Whether the kernel has the form `fn(T, T) -> T`, and so can serve as a reduction.
pub fn is_combiner(signature: &syn::Signature) -> bool {
    let (params, result): (Vec<_>, _) =
        (typed_params(signature).collect(), result_type(signature).map(spelled));
    params.len() == 2 && params.iter().all(|param| Some(spelled(&param.ty)) == result)
}

pub fn expand(item: &ItemFn) -> TokenStream {
    let (runtime, visibility, name) = (runtime(), &item.vis, &item.sig.ident);
    let mut params = Vec::new();
    let mut args = Vec::new();
    for (position, param) in typed_params(&item.sig).enumerate() {
        // The user's name shows in rustc's errors; its hygiene keeps it apart from ours.
        let name = match &*param.pat {
            syn::Pat::Ident(binding) => binding.ident.clone(),
            _ => format_ident!("argument_{position}", span = Span::mixed_site()),
        };
        let (ty, writable) = referent(&param.ty);
        if writable {
            params.push(quote!(mut #name: impl #runtime::Output<#ty>));
            args.push(quote!(#runtime::Output::output(&mut #name)));
        } else {
            params.push(quote!(#name: impl #runtime::Input<#ty>));
            args.push(quote!(#runtime::Input::input(&#name)));
        }
    }
    let (params, args) = (quote!(#(#params),*), quote!(&[#(#args),*]));
    let [out, reduction] = ["out", "reduction"].map(|name| Ident::new(name, Span::mixed_site()));

    // A generic kernel has two instances, and its launchers pick one by their own parameter.
    let float = item.sig.generics.type_params().next().map(|param| &param.ident);
    let generic = float.map(|float| quote!(#float: #runtime::Float,));
    let (entry, instances, used) = match float {
        Some(float) => (
            quote!(#runtime::Entry::of_float::<Self, #float>()),
            quote!(&[<Self as #runtime::Kernel<f32>>::DEF, <Self as #runtime::Kernel<f64>>::DEF]),
            quote!(#name::<f32>),
        ),
        None => (
            quote!(#runtime::Entry::of::<Self, ()>()),
            quote!(&[Self::__entry().def()]),
            quote!(#name),
        ),
    };
    let own_entry = quote!(Self::__entry::<#float>());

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
                #own_entry.reduce(#reduction, #args)
            }

            /// Runs the kernel on every element, and combines its results for each tensor.
            #visibility fn reduce_each<#generic>(#reduction: impl #runtime::Reduction<#result>, #params)
                -> #runtime::Result<#runtime::PerTensor<#result>>
            {
                #own_entry.reduce_each(#reduction, #args)
            }

            /// `reduce` into an existing `Scalar`, or `reduce_each` into an existing `PerTensor`.
            #visibility fn reduce_into<#generic>(
                mut #out: impl #runtime::Output<#result>,
                #reduction: impl #runtime::Reduction<#result>,
                #params
            ) -> #runtime::Result<()> {
                #own_entry.reduce_into(#runtime::Output::output(&mut #out), #reduction, #args)
            }
        }
    });

    quote! {
        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #visibility struct #name {}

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
