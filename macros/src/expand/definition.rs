//! A kernel's body, as the runtime takes it: const data for the GPUs, and a loop for the CPU.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Ident, ItemFn};

use super::runtime;
use crate::back::shader::{self, Shader, Target};
use crate::back::{Cuda, Wgsl, namer, rust};
use crate::front::types::{referent, typed_params};
use crate::ir::{Function, LocalId, Type, access};
use crate::rejection::Result;
use crate::valid;

pub fn expand(item: &ItemFn, function: &Function) -> Result<TokenStream> {
    let wgsl = shader::print(function, &Wgsl);
    valid::check(function, &wgsl)?;
    let def = def(function, [wgsl, shader::print(function, &Cuda)]);
    Ok(implement(item, def, tile(function), rust::body(function)))
}

/// The definition of a kernel that was refused. It is never run, as the build has failed.
pub fn stand_in(item: &ItemFn) -> TokenStream {
    let runtime = runtime();
    implement(item, quote!(#runtime::Def::REFUSED), quote!(), quote!(loop {}))
}

fn implement(
    item: &ItemFn,
    def: TokenStream,
    tile: TokenStream,
    element: TokenStream,
) -> TokenStream {
    let (runtime, visibility, name, output) =
        (runtime(), &item.vis, &item.sig.ident, &item.sig.output);
    let params = typed_params(&item.sig).enumerate().map(|(position, param)| {
        let (name, (ty, writable)) = (rust::local(LocalId(position)), referent(&param.ty));
        if writable { quote!(#name: &mut #ty) } else { quote!(#name: #ty) }
    });
    let [len, columns] = tile_params();
    quote! {
        #[allow(unused, clippy::all, clippy::pedantic)]
        impl #runtime::Kernel for #name {
            const DEF: &'static #runtime::Def = &#def;

            #[inline(always)]
            fn tile(#len: usize, #columns: &mut [#runtime::Column<'_>]) {
                #tile
            }
        }

        #[allow(unused, clippy::all, clippy::pedantic)]
        impl #name {
            #[doc(hidden)]
            #[inline(always)]
            #visibility fn __element(#(#params),*) #output {
                #element
            }
        }
    }
}

fn def(function: &Function, shaders: [Shader; 2]) -> TokenStream {
    let runtime = runtime();
    let name = function.name.unraw().to_string();
    let symbol = namer::plain(&name);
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
    let callees = function.callees.iter().map(|callee| &callee.path);
    let words = Ident::new("words", Span::mixed_site());
    let constants = function.constants.iter().map(|constant| {
        // Naming the inferred type has rustc confirm it.
        let ty = function.ty(constant.ty).as_prim().map_or("_", |prim| prim.name());
        let (ty, value) = (format_ident!("{ty}"), &constant.rust);
        quote!(#runtime::push_words::<#ty>(#words, #value);)
    });
    quote! {
        #runtime::Def {
            name: #name,
            symbol: #symbol,
            params: &[#(#params),*],
            result: #result,
            wgsl: #wgsl,
            cuda: #cuda,
            callees: &[#(<#callees as #runtime::Kernel>::DEF),*],
            constants: |#words| { #(#constants)* },
        }
    }
}

fn shape(ty: &Type) -> TokenStream {
    let runtime = runtime();
    let (wgsl, cuda) = (Wgsl.type_name(ty), Cuda.type_name(ty));
    let leaves = ty.leaves().into_iter().map(|(indices, prim)| {
        let mut path = String::new();
        let mut part = ty.clone();
        for index in indices {
            path += &format!(".{}", namer::field(&part, index));
            part = part.fields().swap_remove(index).ty;
        }
        let prim = format_ident!("{prim:?}");
        quote!(#runtime::Leaf { path: #path, prim: #runtime::Prim::#prim })
    });
    quote!(#runtime::Shape { wgsl: #wgsl, cuda: #cuda, leaves: &[#(#leaves),*] })
}

fn tile_params() -> [Ident; 2] {
    ["len", "columns"].map(|name| Ident::new(name, Span::mixed_site()))
}

/// The body of `Kernel::tile`, whose documentation gives the layout of the columns.
fn tile(function: &Function) -> TokenStream {
    let runtime = runtime();
    let [len, columns] = tile_params();
    let [lane, result] = ["lane", "result"].map(|name| Ident::new(name, Span::mixed_site()));
    let (mut names, mut before, mut args, mut after) = (vec![], vec![], vec![], vec![]);
    for (id, param) in function.params() {
        let value = rust::local(id);
        let column = format_ident!("{value}_column");
        let words = param.ty.leaves().len();
        let (words, place) = match param.ty {
            Type::Prim(_) => (quote!(#words * #runtime::TILE), quote!(#runtime::TILE, #lane)),
            _ => (quote!(#words), quote!(1, 0)),
        };
        let load = quote!(#runtime::Value::load(#column, #place));
        if param.writable {
            before.push(quote!(let #column = #column.writable(#words);));
            args.push((quote!(let mut #value = #load;), quote!(&mut #value)));
            after.push(quote!(#runtime::Value::store(#value, #column, #place);));
        } else if param.ty.as_prim().is_some() {
            before.push(quote!(let #column = #column.readable(#words);));
            args.push((quote!(), load));
        } else {
            before.push(quote!(let #column = #column.readable(#words); let #value = #load;));
            args.push((quote!(), quote!(#value)));
        }
        names.push(column);
    }
    if !function.signature.result.is_unit() {
        let column = format_ident!("{result}_column");
        let words = function.signature.result.leaves().len();
        before.push(quote!(let #column = #column.writable(#words * #runtime::TILE);));
        after.push(quote!(#runtime::Value::store(#result, #column, #runtime::TILE, #lane);));
        names.push(column);
    }
    let (loads, args): (Vec<_>, Vec<_>) = args.into_iter().unzip();
    quote! {
        let [#(#names),*] = #columns else { return };
        #(#before)*
        for #lane in 0..usize::min(#len, #runtime::TILE) {
            #(#loads)*
            let #result = Self::__element(#(#args),*);
            #(#after)*
        }
    }
}
