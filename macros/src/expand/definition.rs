//! A kernel's body, as the runtime takes it: const data for the GPUs, and a loop for the CPU.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Ident, ItemFn};

use super::{runtime, tile};
use crate::back::shader::{self, Shader};
use crate::back::{Cuda, Target, Wgsl, namer, rust};
use crate::front::types::{referent, typed_params};
use crate::ir::{Function, LocalId, Prim, Type, access};
use crate::rejection::Result;
use crate::valid;

/// `float` is what the kernel's generic parameter is in this instance.
pub fn expand(item: &ItemFn, function: &Function, float: Option<Prim>) -> Result<TokenStream> {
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
    let loops = tile::loops(item, function, float);
    let mut tokens = implement(item, float, def, loops, rust::body(function)?);
    if !function.callees.is_empty() {
        // Evaluating the definition has rustc report a cycle of calls during `cargo check`.
        let (runtime, name, float) = (runtime(), &item.sig.ident, instance(float));
        tokens.extend(quote!(const _: &#runtime::Def = <#name as #runtime::Kernel<#float>>::DEF;));
    }
    Ok(tokens)
}

/// The definition of a kernel that was refused. It is never run, as the build has failed.
pub fn stand_in(item: &ItemFn, float: Option<Prim>) -> TokenStream {
    let runtime = runtime();
    implement(item, float, quote!(#runtime::Def::REFUSED), quote!(), quote!(loop {}))
}

/// The argument of the `Kernel` trait.
fn instance(float: Option<Prim>) -> TokenStream {
    rust::partial_type(&float.map_or(Type::UNIT, Type::Prim))
}

fn implement(
    item: &ItemFn,
    float: Option<Prim>,
    def: TokenStream,
    loops: TokenStream,
    body: TokenStream,
) -> TokenStream {
    let (runtime, visibility, name, output) =
        (runtime(), &item.vis, &item.sig.ident, &item.sig.output);
    let params = typed_params(&item.sig).enumerate().map(|(position, param)| {
        let (name, (ty, writable)) = (rust::local(LocalId(position)), referent(&param.ty));
        if writable { quote!(#name: &mut #ty) } else { quote!(#name: #ty) }
    });
    let (element, instance) = (rust::element(float), instance(float));
    let alias = item
        .sig
        .generics
        .type_params()
        .next()
        .map(|syn::TypeParam { ident, .. }| quote!(type #ident = #instance;));
    quote! {
        #[allow(unused, non_snake_case, unconditional_recursion, unconditional_panic, clippy::all, clippy::pedantic)]
        const _: () = {
            use #runtime::Float as _;
            #alias

            #[diagnostic::do_not_recommend]
        impl #runtime::Kernel<#instance> for #name {
                const DEF: &'static #runtime::Def = &#def;
                #loops
            }

            impl #name {
                #[doc(hidden)]
                #[inline(always)]
                #visibility fn #element(#(#params),*) #output {
                    #body
                }
            }
        };
    }
}

fn def(function: &Function, shaders: [Shader; 2], wide: Option<Prim>) -> TokenStream {
    let runtime = runtime();
    let name = function.name.unraw().to_string();
    let (symbol, wide) = (namer::plain(&name), wide.map_or("", Prim::name));
    let params = function.params().map(|(id, param)| {
        let access = match param.writable {
            false => quote!(Read),
            true if access::is_write_only(function, id) => quote!(Write),
            true => quote!(Update),
        };
        let (name, shape) = (&function.locals[id.0].name, shape(&param.ty));
        quote!(#runtime::ParamDef { name: #name, access: #runtime::Access::#access, shape: #shape })
    });
    let result = shape(&function.signature.result);
    let [wgsl, cuda] = shaders.map(|Shader { support, text, .. }| {
        quote!(#runtime::Source { support: &[#(#support),*], text: #text })
    });
    let callees = function.callees.iter().map(|callee| {
        let (path, float) = (&callee.path, instance(callee.float));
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
    // These fail to compile if the name is a const's, which a pattern would compare with.
    let bindings = &function.assumed_bindings;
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
            constants: |#words| { #(#constants)* #({ let #bindings = (); })* },
        }
    }
}

fn shape(ty: &Type) -> TokenStream {
    let runtime = runtime();
    if let Type::Prim(prim) = ty {
        let name = format_ident!("{}", prim.name().to_uppercase());
        return quote!(#runtime::Shape::#name);
    }
    let (wgsl, cuda, mut leaves) = (Wgsl.type_name(ty), Cuda.type_name(ty), Vec::new());
    add_leaves(ty, String::new(), &mut leaves);
    let leaves = leaves
        .iter()
        .map(|(path, kind)| quote!(#runtime::Leaf { path: #path, prim: #runtime::Prim::#kind }));
    quote!(#runtime::Shape { wgsl: #wgsl, cuda: #cuda, leaves: &[#(#leaves),*] })
}

fn add_leaves(ty: &Type, path: String, leaves: &mut Vec<(String, Ident)>) {
    match ty.held_as() {
        Some(prim) => leaves.push((path, format_ident!("{prim:?}"))),
        None => {
            for (index, field) in ty.fields().iter().enumerate() {
                add_leaves(&field.ty, format!("{path}.{}", namer::field(ty, index)), leaves);
            }
        }
    }
}
