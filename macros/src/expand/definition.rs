//! Emits a kernel's `Kernel` impl: its `Def`, which is const data for the GPUs, and the CPU's loop.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Ident, ItemFn};

use super::{runtime, tile};
use crate::autodiff;
use crate::back::shader::{self, Shader};
use crate::back::{Cuda, Target, Wgsl, namer, rust};
use crate::diagnostic::Result;
use crate::front::types::{referent, result_type, typed_params};
use crate::ir::{Form, Function, KernelInstance, LocalId, Prim, Signature, Type, access};
use crate::valid;

pub fn expand(item: &ItemFn, function: &Function, instance: KernelInstance) -> Result<TokenStream> {
    let wide = function.wide_type();
    let wgsl = match wide {
        Some(ty) => Shader {
            text: format!("// $self$ uses {}, which WGSL lacks.\n", ty.name()),
            ..Shader::default()
        },
        None => {
            let wgsl = shader::print(function, &Wgsl)?;
            valid::check(function, &wgsl)?;
            wgsl
        }
    };
    let def = def(function, [wgsl, shader::print(function, &Cuda)?], wide);
    // Only other kernels run a tangent form.
    let loops = (instance.form != Form::Tangent).then(|| tile::loops(item, function, instance));
    let header = header(item, Some(&function.signature), instance);
    let mut tokens = implement(item, instance, header, quote!(#def; #loops), rust::body(function)?);
    if instance.form == Form::Plain && !function.callees.is_empty() {
        // Evaluating the definition has rustc report a cycle of calls during `cargo check`.
        let (runtime, name, float) = (runtime(), &item.sig.ident, marker(instance));
        tokens.extend(quote!(const _: &#runtime::Def = <#name as #runtime::Kernel<#float>>::DEF;));
    }
    Ok(tokens)
}

/// The definition of a kernel that was refused. It is never run, as the build has failed.
pub fn stub(item: &ItemFn, signature: Option<&Signature>, instance: KernelInstance) -> TokenStream {
    let (runtime, header) = (runtime(), header(item, signature, instance));
    implement(item, instance, header, quote!(#runtime::Def::REFUSED;), quote!(loop {}))
}

fn float_type(instance: KernelInstance) -> TokenStream {
    rust::partial_type(&instance.float.map_or(Type::UNIT, Type::Prim))
}

/// The type argument of the `Kernel` trait that selects this instance.
pub fn marker(instance: KernelInstance) -> TokenStream {
    let (runtime, float) = (runtime(), float_type(instance));
    match instance.form {
        Form::Plain => float,
        Form::Tangent => quote!(#runtime::Tangent<#float>),
        Form::Backward => quote!(#runtime::Backward<#float>),
    }
}

/// The signature of the CPU's copy. The user's parameters keep their written types, since the IR
/// has no paths for structs; `signature` supplies those that a derivative adds.
fn header(item: &ItemFn, signature: Option<&Signature>, instance: KernelInstance) -> TokenStream {
    let spell = |ty: TokenStream, writable| if writable { quote!(&mut #ty) } else { ty };
    let written = typed_params(&item.sig).map(|param| referent(&param.ty));
    let written = Vec::from_iter(written.map(|(ty, writable)| spell(quote!(#ty), writable)));
    let all = signature.iter().flat_map(|signature| &signature.params);
    let mut types = Vec::from_iter(all.map(|it| spell(rust::partial_type(&it.ty), it.writable)));
    let (added, output) = (types.len().saturating_sub(written.len()), &item.sig.output);
    let first = if instance.form == Form::Backward { added - 1 } else { 0 };
    types.splice(first..types.len().min(first + written.len()), written);

    let result = signature.map(|signature| &signature.result);
    let output =
        match (instance.form, result_type(&item.sig), result.and_then(autodiff::paired_tangent)) {
            (Form::Backward, ..) => quote!(),
            (Form::Tangent, Some(value), Some(tangent)) => {
                let tangent = rust::partial_type(tangent);
                quote!(-> (#value, #tangent))
            }
            _ => quote!(#output),
        };
    let (cpu_name, names) =
        (rust::cpu_name(instance), (0..types.len()).map(|at| rust::local(LocalId(at))));
    quote!(#cpu_name(#(#names: #types),*) #output)
}

/// Emits the impls. `def` is the value of `Kernel::DEF`, followed by the trait's other items.
///
/// The `unsafe` holds because the printers clamp every index. It has this macro's span, so a
/// caller's `forbid(unsafe_code)` does not see it.
fn implement(
    item: &ItemFn,
    instance: KernelInstance,
    header: TokenStream,
    def: TokenStream,
    body: TokenStream,
) -> TokenStream {
    let (runtime, visibility, name) = (runtime(), &item.vis, &item.sig.ident);
    let (marker, float) = (marker(instance), float_type(instance));
    let generic = item.sig.generics.type_params().next();
    let alias = generic.map(|syn::TypeParam { ident, .. }| quote!(type #ident = #float;));
    quote! {
        #[allow(unused, non_snake_case, unconditional_recursion, unconditional_panic, clippy::all, clippy::pedantic)]
        const _: () = {
            use #runtime::Float as _;
            #alias

            #[diagnostic::do_not_recommend]
            unsafe impl #runtime::Kernel<#marker> for #name {
                const DEF: &'static #runtime::Def = &#def
            }

            impl #name {
                #[doc(hidden)]
                #[inline(always)]
                #visibility fn #header {
                    #body
                }
            }
        };
    }
}

fn def(function: &Function, shaders: [Shader; 2], wide: Option<Prim>) -> TokenStream {
    let runtime = runtime();
    let name = function.name.unraw().to_string();
    let (symbol, wide) = (namer::sanitize(&name), wide.map_or("", Prim::name));
    let params = function.params().map(|(id, param)| {
        let access = match param.writable {
            false => quote!(Read),
            true if access::is_write_only(function, id) => quote!(Write),
            true => quote!(Update),
        };
        let (name, shape) = (&function.locals[id.0].name, shape(&param.ty));
        quote!(#runtime::ParamDef { name: #name, access: #runtime::Access::#access, layout: #shape })
    });
    let result = shape(&function.signature.result);
    let [wgsl, cuda] = shaders.map(|Shader { support, text, .. }| {
        quote!(#runtime::Source { support: &[#(#support),*], text: #text })
    });
    let callees = function.callees.iter().map(|callee| {
        let (path, float) = (&callee.path, marker(callee.instance));
        quote!(<#path as #runtime::Kernel<#float>>::DEF)
    });
    let words = Ident::new("__words", Span::mixed_site());
    let constants = function.constants.iter().map(|constant| {
        // Naming the inferred type has rustc confirm it.
        let (ty, value) = (rust::partial_type(function.ty(constant.ty)), &constant.rust);
        let encode =
            if constant.is_table { quote!(table_words::<#ty>) } else { quote!(words_of::<#ty>) };
        let checks = &constant.checks;
        quote!(#(const _: () = #checks;)* #words.push(#runtime::#encode(#value));)
    });
    quote! {
        #runtime::Def {
            name: #name,
            symbol: #symbol,
            params: &[#(#params),*],
            result: #result,
            wide_type: #wide,
            wgsl: #wgsl,
            cuda: #cuda,
            callees: &[#(#callees),*],
            constants: |#words| { #(#constants)* },
        }
    }
}

fn shape(ty: &Type) -> TokenStream {
    let runtime = runtime();
    if let Type::Prim(prim) = ty {
        let name = format_ident!("{}", prim.name().to_uppercase());
        return quote!(#runtime::TypeLayout::#name);
    }
    let (wgsl, cuda, mut leaves) = (Wgsl.type_name(ty), Cuda.type_name(ty), Vec::new());
    add_leaves(ty, String::new(), &mut leaves);
    let leaves = leaves
        .iter()
        .map(|(path, kind)| quote!(#runtime::Leaf { path: #path, prim: #runtime::Prim::#kind }));
    quote!(#runtime::TypeLayout { wgsl: #wgsl, cuda: #cuda, leaves: &[#(#leaves),*] })
}

fn add_leaves(ty: &Type, path: String, leaves: &mut Vec<(String, Ident)>) {
    match ty.scalar() {
        Some(prim) => leaves.push((path, format_ident!("{prim:?}"))),
        None => {
            for (index, field) in ty.fields().iter().enumerate() {
                add_leaves(&field.ty, format!("{path}.{}", namer::field(ty, index)), leaves);
            }
        }
    }
}
