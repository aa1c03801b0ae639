//! Lets a `#[kernel]` struct travel to and from a device, as the words of its fields in order.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ItemStruct;

use super::runtime;

/// For a struct that was not `accepted`, gives a stand-in that spares its users further errors.
pub fn expand(item: &ItemStruct, accepted: bool) -> TokenStream {
    let (runtime, name) = (runtime(), &item.ident);
    let mut offset = quote!(0);
    let (mut loads, mut stores) = (Vec::new(), Vec::new());
    for (field, member) in item.fields.iter().zip(item.fields.members()).filter(|_| accepted) {
        let (ty, rest) = (&field.ty, quote!(__words[(#offset) * __stride..]));
        loads.push(quote!(#member: #runtime::Value::load(&#rest, __stride, __lane)));
        stores.push(quote!(#runtime::Value::store(self.#member, &mut #rest, __stride, __lane);));
        offset.extend(quote!(+ <#ty as #runtime::Value>::WORDS));
    }
    let load = if accepted { quote!(Self { #(#loads),* }) } else { quote!(loop {}) };
    quote! {
        #[automatically_derived]
        #[allow(clippy::all)]
        impl #runtime::Value for #name {
            const WORDS: usize = #offset;

            #[inline(always)]
            fn load(__words: &[u32], __stride: usize, __lane: usize) -> Self {
                #load
            }

            #[inline(always)]
            fn store(self, __words: &mut [u32], __stride: usize, __lane: usize) {
                #(#stores)*
            }
        }
    }
}
