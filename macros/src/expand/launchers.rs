//! Emits `launch`, `map` and the other typed launchers.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::{Ident, ItemFn};

use super::generics;
use crate::front::names::spelled;
use crate::front::types::{self, referent, result_type, typed_params};
use crate::ir::{Form, KernelInstance, Prim, Signature, Type};
use crate::runtime;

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

/// One of a launcher's parameters.
#[derive(Clone)]
pub struct Param {
    pub name: Ident,
    /// Its type, or that of its items if it is a slice.
    pub ty: TokenStream,
    pub writable: bool,
    /// Whether it has 8 or 16 bits, and so takes its arguments by other traits.
    pub is_narrow: bool,
}

fn is_narrow(ty: Option<&Type>) -> bool {
    ty.and_then(Type::as_prim).is_some_and(Prim::is_narrow)
}

pub fn own_params(item: &ItemFn, signature: Option<&Signature>) -> Vec<Param> {
    let params = typed_params(&item.sig).enumerate().map(|(position, param)| {
        let (ty, writable) = referent(&param.ty);
        let ty = if let syn::Type::Slice(slice) = ty { &slice.elem } else { ty }.to_token_stream();
        let is_narrow = is_narrow(signature.map(|it| &it.params[position].ty));
        Param { name: param_name(position, param), ty, writable, is_narrow }
    });
    params.collect()
}

impl Param {
    /// The parameter's declaration, and the argument that the runtime is given for it.
    fn spell(&self) -> (TokenStream, TokenStream) {
        let (runtime, Self { name, ty, .. }) = (runtime(), self);
        let prefix = if self.is_narrow { "Narrow" } else { "" };
        let [input, output] = ["Input", "Output"].map(|it| format_ident!("{prefix}{it}"));
        match self.writable {
            true => (
                quote!(mut #name: impl #runtime::#output<#ty>),
                quote!(#runtime::#output::output(&mut #name)),
            ),
            false => {
                (quote!(#name: impl #runtime::#input<#ty>), quote!(#runtime::#input::input(&#name)))
            }
        }
    }
}

/// A launcher's parameters, and the slice of arguments that it makes of them.
pub fn arguments(params: &[Param]) -> (TokenStream, TokenStream) {
    let (params, args): (Vec<_>, Vec<_>) = params.iter().map(Param::spell).unzip();
    (quote!(#(#params),*), quote!(&mut [#(#args),*]))
}

/// The markers of a form's `f32` and `f64` instances. Without a generic float they are the same.
fn markers(item: &ItemFn, form: Form) -> [TokenStream; 2] {
    [Prim::F32, Prim::F64].map(|prim| {
        let float = generics::float(&item.sig).map(|_| prim);
        generics::own_marker(KernelInstance { form, float }, &item.sig)
    })
}

/// The expression for the `Entry` of a form, in which the launcher's own float picks an instance.
pub fn entry(item: &ItemFn, kernel: impl ToTokens, form: Form, reduces: bool) -> TokenStream {
    let (runtime, [single, double]) = (runtime(), markers(item, form));
    let float =
        generics::float(&item.sig).map_or(Prim::F32.to_token_stream(), Ident::to_token_stream);
    quote!(#runtime::Entry::of::<#kernel, #single, #double, #float, #reduces>())
}

/// All the launchers. A kernel whose `signature` has an error gets them too, so that calls compile.
pub fn expand(item: &ItemFn, signature: Option<&Signature>) -> TokenStream {
    let (runtime, visibility, name) = (runtime(), &item.vis, &item.sig.ident);
    let (params, args) = arguments(&own_params(item, signature));
    let [out, reduction, axes] =
        ["out", "reduction", "axes"].map(|name| Ident::new(name, Span::mixed_site()));

    let (generic, instance) = (generics::params(&item.sig), generics::args(&item.sig));
    let (consts, used) =
        (generics::const_params(&item.sig), generics::any_instance(&types::generics(&item.sig)));
    let instances =
        markers(item, Form::Plain).into_iter().take(1 + item.sig.generics.type_params().count());
    let instances = quote!(&[#(<Self as #runtime::Kernel<#instances>>::DEF),*]);
    let own_entry = quote!(Self::__entry::<#instance>());
    let [entry, reducing_entry] =
        [false, true].map(|reduces| entry(item, quote!(Self), Form::Plain, reduces));
    let inspection = match signature.is_some_and(Signature::has_slices) {
        true => quote! {
            /// The kernel's loops over slices: which are parallel, and why the others are not.
            #visibility fn loops<#consts>() -> &'static [#runtime::Loop] {
                #runtime::loops(#instances)
            }
        },
        false => quote! {
            /// The kernel as a WGSL function, after all that it needs.
            #[inline]
            #visibility fn wgsl<#consts>() -> #runtime::String {
                #runtime::wgsl(#instances)
            }

            /// The kernel as a CUDA C device function, after all that it needs.
            #[inline]
            #visibility fn cuda<#consts>() -> #runtime::String {
                #runtime::cuda(#instances)
            }
        },
    };

    let reduction_by = result_type(&item.sig).filter(|_| is_combiner(&item.sig)).map(|value| {
        quote! {
            /// A reduction that combines with this kernel, starting from `identity`.
            #visibility fn reduction<#generic>(identity: #value) -> #runtime::Combine<#value> {
                #runtime::Combine::new(#own_entry, identity)
            }
        }
    });
    let with_result = result_type(&item.sig).map(|result| {
        let is_narrow = is_narrow(signature.map(|it| &it.result));
        let (out_param, out) = Param { name: out, ty: quote!(#result), writable: true, is_narrow }.spell();
        let (storage_param, storage) = match is_narrow {
            true => (quote!(), quote!(#result)),
            false => (quote!(__Storage: #runtime::Holds<#result>), quote!(__Storage)),
        };
        let (axes_param, totals, reduce_axes) = match signature.map(|it| &it.result) {
            Some(Type::Tuple(_)) => (quote!(__Buffers: #runtime::Columns<#result>), quote!(__Buffers), quote!(reduce_axes_apart)),
            _ => (storage_param.clone(), quote!(#runtime::Buffer<#storage>), quote!(reduce_axes)),
        };
        quote! {
            /// Runs the kernel on every element, and returns its results in a new buffer.
            #visibility fn map<#generic #storage_param>(#params)
                -> #runtime::Result<#runtime::Buffer<#storage>>
            {
                #own_entry.map(#args)
            }

            /// Runs the kernel on every element, and writes its results to `out`.
            #visibility fn map_into<#generic>(#out_param, #params)
                -> #runtime::Result<()>
            {
                #own_entry.map_into(#out, #args)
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
            #visibility fn reduce_axes<#generic #axes_param>(
                #reduction: impl #runtime::Reduction<#result>,
                #axes: &[usize],
                #params
            ) -> #runtime::Result<#totals> {
                #own_entry.#reduce_axes(#reduction, #axes, #args)
            }

            /// Any of the three reductions, into a `Scalar`, `PerTensor` or tensor that exists.
            #visibility fn reduce_into<#generic>(
                #out_param,
                #reduction: impl #runtime::Reduction<#result>,
                #params
            ) -> #runtime::Result<()> {
                #reducing_entry.reduce_into(#out, #reduction, #args)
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
                let _ = #name #used;
                #entry
            }

            /// Runs the kernel on every element.
            #visibility fn launch<#generic>(#params) -> #runtime::Result<()> {
                #own_entry.launch(#args)
            }

            #with_result
            #reduction_by
            #inspection
        }
    }
}
