//! The CPU's loops around a kernel: the functions of the runtime's `Kernel` trait.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::{Ident, ItemFn};

use super::generics;
use super::launchers::is_combiner;
use crate::back::rust;
use crate::ir::{Form, Function, KernelInstance, Prim, Type};
use crate::runtime;

pub fn loops(item: &ItemFn, function: &Function, instance: KernelInstance) -> TokenStream {
    let (runtime, cpu_name, bool) = (runtime(), rust::cpu_name(instance), Prim::Bool);
    let consts = generics::const_args(&item.sig);
    let words_of = |ty: &Type| {
        let held = rust::held_type(function, ty);
        quote!(<#held as #runtime::Value>::WORDS)
    };
    let [len, columns, lane, result, shapes] =
        ["__len", "__columns", "__lane", "__result", "__shapes"]
            .map(|name| Ident::new(name, Span::mixed_site()));
    let (mut names, mut before, mut args, mut after) = (vec![], vec![], vec![], vec![]);
    for (id, param) in function.params() {
        let (value, words) = (rust::local(id), words_of(&param.ty));
        let column = format_ident!("{value}_column");
        let is_per_lane = param.ty.scalar().is_some();
        let (words, place) = match is_per_lane {
            true => (quote!(#words * #runtime::TILE), quote!(#runtime::TILE, #lane)),
            false => (quote!(#words), quote!(1, 0)),
        };
        let load = quote!(#runtime::Value::load(#column, #place));
        if param.is_slice {
            let (at, all) = (id.0, if param.writable { quote!(all_mut) } else { quote!(all) });
            before.push(quote!(let (#column, #value) = (#column.#all(), #runtime::RowShape::of(#shapes, #at));));
            let row = if param.writable { quote!(row_mut) } else { quote!(row) };
            args.push((quote!(), quote!(#value.#row(#column, #lane))));
        } else if param.writable {
            before.push(quote!(let #column = #column.writable(#words);));
            args.push((quote!(let mut #value = #load;), quote!(&mut #value)));
            after.push(quote!(#runtime::Value::store(#value, #column, #place);));
        } else if is_per_lane {
            before.push(quote!(let #column = #column.readable(#words);));
            args.push((quote!(), load));
        } else {
            before.push(quote!(let #column = #column.readable(#words); let #value = #load;));
            args.push((quote!(), quote!(#value)));
        }
        names.push(column);
    }
    if !function.signature.result.is_unit() {
        let (column, words) =
            (format_ident!("{result}_column"), words_of(&function.signature.result));
        before.push(quote!(let #column = #column.writable(#words * #runtime::TILE);));
        after.push(quote!(#runtime::store_result::<_, __ADDS>(#result, #column, #lane);));
        names.push(column);
    }
    names.extend(function.signature.has_slices().then_some(shapes));
    let (loads, args): (Vec<_>, Vec<_>) = args.into_iter().unzip();
    let fold = (instance.form == Form::Plain && is_combiner(&item.sig)).then(|| {
        quote! {
            #[inline]
            fn fold(#len: usize, #columns: &mut [u32]) {
                #runtime::fold(#len, #columns, Self::#cpu_name::<#consts>);
            }
        }
    });
    quote! {
        #[inline(always)]
        fn tile<const __ADDS: #bool>(#len: usize, #columns: &mut [#runtime::Column<'_>]) {
            let [#(#names),*] = #columns else { return };
            #(#before)*
            for #lane in 0..usize::min(#len, #runtime::TILE) {
                #(#loads)*
                let #result = Self::#cpu_name::<#consts>(#(#args),*);
                #(#after)*
            }
        }

        #fold
    }
}
