//! `launch`, `map` and the rest: a kernel's typed face, which needs only its written signature.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::{Ident, ItemFn};

use super::runtime;
use crate::front::types::{referent, result_type, typed_params};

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

    let with_result = result_type(&item.sig).map(|result| {
        quote! {
            /// Runs the kernel on every element, and returns its results in a new buffer.
            #visibility fn map<__Storage: #runtime::Holds<#result>>(#params)
                -> #runtime::Result<#runtime::Buffer<__Storage>>
            {
                Self::__entry().map(#args)
            }

            /// Runs the kernel on every element, and writes its results to `out`.
            #visibility fn map_into(mut #out: impl #runtime::Output<#result>, #params)
                -> #runtime::Result<()>
            {
                Self::__entry().map_into(#runtime::Output::output(&mut #out), #args)
            }

            /// Runs the kernel on every element, and combines all its results.
            #visibility fn reduce(#reduction: impl #runtime::Reduction<#result>, #params)
                -> #runtime::Result<#runtime::Scalar<#result>>
            {
                Self::__entry().reduce(#reduction, #args)
            }

            /// Runs the kernel on every element, and combines its results for each tensor.
            #visibility fn reduce_each(#reduction: impl #runtime::Reduction<#result>, #params)
                -> #runtime::Result<#runtime::PerTensor<#result>>
            {
                Self::__entry().reduce_each(#reduction, #args)
            }

            /// `reduce` into an existing `Scalar`, or `reduce_each` into an existing `PerTensor`.
            #visibility fn reduce_into(
                mut #out: impl #runtime::Output<#result>,
                #reduction: impl #runtime::Reduction<#result>,
                #params
            ) -> #runtime::Result<()> {
                Self::__entry().reduce_into(#runtime::Output::output(&mut #out), #reduction, #args)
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
            fn __entry() -> #runtime::Entry {
                // Launches run a copy, but count as uses of the function.
                #[allow(deprecated)]
                let _ = #name;
                #runtime::Entry::of::<Self>()
            }

            /// Runs the kernel on every element.
            #visibility fn launch(#params) -> #runtime::Result<()> {
                Self::__entry().launch(#args)
            }

            #with_result

            /// The kernel as a WGSL function, after all that it needs.
            #[inline]
            #visibility fn wgsl() -> #runtime::String {
                Self::__entry().wgsl()
            }

            /// The kernel as a CUDA C device function, after all that it needs.
            #[inline]
            #visibility fn cuda() -> #runtime::String {
                Self::__entry().cuda()
            }
        }
    }
}
