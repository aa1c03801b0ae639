//! Emits `launch`, `map` and the other typed launchers.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{Ident, ItemFn};

use super::generics;
use crate::front::names::spelled;
use crate::front::types::{self, referent, result_type, typed_params};
use crate::ir::{Form, KernelInstance, Prim, Signature, Type};
use crate::{autodiff, runtime};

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
struct Param<'a> {
    name: Ident,
    ty: &'a syn::Type,
    writable: bool,
    /// Whether it has 8 or 16 bits, and so takes its arguments by other traits.
    is_narrow: bool,
}

fn is_narrow(ty: Option<&Type>) -> bool {
    ty.and_then(Type::as_prim).is_some_and(Prim::is_narrow)
}

fn own_params<'a>(item: &'a ItemFn, signature: Option<&Signature>) -> Vec<Param<'a>> {
    let params = typed_params(&item.sig).enumerate().map(|(position, param)| {
        let (ty, writable) = referent(&param.ty);
        let is_narrow = is_narrow(signature.map(|it| &it.params[position].ty));
        Param { name: param_name(position, param), ty, writable, is_narrow }
    });
    params.collect()
}

impl Param<'_> {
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
fn arguments(params: &[Param]) -> (TokenStream, TokenStream) {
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
fn entry(item: &ItemFn, form: Form, reduces: bool) -> TokenStream {
    let (runtime, [single, double]) = (runtime(), markers(item, form));
    let float =
        generics::float(&item.sig).map_or(Prim::F32.to_token_stream(), Ident::to_token_stream);
    quote!(#runtime::Entry::of::<Self, #single, #double, #float, #reduces>())
}

/// `backward` and `apply`. Where the kernel has no backward form they are under a false bound, so
/// that a call gets an error that says why.
fn backward(item: &ItemFn, signature: &Signature) -> TokenStream {
    let (runtime, visibility, name) = (runtime(), &item.vis, &item.sig.ident);
    let (Some(result), Some(_)) =
        (result_type(&item.sig), autodiff::signature(Form::Backward, signature))
    else {
        return quote! {
            #[allow(dead_code)]
            impl #name where for<'__any> #name: #runtime::HasBackward {
                #visibility fn backward() {}
                #visibility fn apply() {}
            }
        };
    };
    let own = own_params(item, Some(signature));
    let floats = own.iter().zip(&signature.params).filter(|(_, param)| param.ty.is_float());
    let gradients = floats.map(|(param, _)| {
        let name = format_ident!("{}_gradient", param.name.unraw(), span = Span::mixed_site());
        Param { name, writable: true, ..*param }
    });
    let upstream = Ident::new("upstream", Span::mixed_site());
    let upstream = Param { name: upstream, ty: result, writable: false, is_narrow: false };
    let (params, args) = arguments(&Vec::from_iter(gradients.chain(own.clone()).chain([upstream])));
    let (names, types): (Vec<_>, Vec<_>) = own.into_iter().map(|it| (it.name, it.ty)).unzip();

    let (generic, instance) = (generics::params(&item.sig), generics::args(&item.sig));
    let entry = entry(item, Form::Backward, false);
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
                    #runtime::apply::<#result>([Self::__entry::<#instance>(), #entry], [#(#runtime::Operand::keep(#names)),*].into())
                }
            }
        }
    }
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
    let [entry, reducing_entry] = [false, true].map(|reduces| entry(item, Form::Plain, reduces));
    let backward = signature.filter(|it| it.has_grad).map(|it| backward(item, it));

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
        let (out_param, out) = Param { name: out, ty: result, writable: true, is_narrow }.spell();
        let (storage_param, storage) = match is_narrow {
            true => (quote!(), quote!(#result)),
            false => (quote!(__Storage: #runtime::Holds<#result>), quote!(__Storage)),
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
            #visibility fn reduce_axes<#generic #storage_param>(
                #reduction: impl #runtime::Reduction<#result>,
                #axes: &[usize],
                #params
            ) -> #runtime::Result<#runtime::Buffer<#storage>> {
                #own_entry.reduce_axes(#reduction, #axes, #args)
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
        }

        #backward
    }
}
