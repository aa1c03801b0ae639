//! Slices and parallel loops in the CPU's copy of a row kernel.
//!
//! One thread runs a whole loop, a block of turns at a time. Each turn of a block has its own lane
//! of every total, so that nothing is carried between them and they can fill a vector.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::Ident;

use super::{Printer, held_type, local};
use crate::ir::Prim::U32;
use crate::ir::access::{self, Access};
use crate::ir::{For, LocalId, Parallel, RowOp};
use crate::runtime;

/// The variable that holds a slice's length.
pub fn len_name(slice: usize) -> Ident {
    format_ident!("__len{slice}", span = Span::mixed_site())
}

fn rounding_name(slice: usize) -> Ident {
    format_ident!("__rounding{slice}", span = Span::mixed_site())
}

/// Declares what a loop may need to know of a slice while it has borrowed the items.
pub(super) fn facts(id: LocalId) -> TokenStream {
    let (len, rounding, slice) = (len_name(id.0), rounding_name(id.0), local(id));
    quote!(let (#len, #rounding) = (#slice.len(), #slice.rounding());)
}

pub(super) fn operation(op: RowOp, operands: &[TokenStream]) -> TokenStream {
    let (slice, method) = match op {
        RowOp::Len(slice) => return quote::ToTokens::into_token_stream(len_name(slice)),
        RowOp::Item { slice, is_clamped: true } => (slice, quote!(clamped_item)),
        RowOp::Item { slice, is_clamped: false } => (slice, quote!(item)),
        RowOp::Rounded(slice) => {
            let rounding = rounding_name(slice);
            return quote!(#rounding.of(#(#operands),*));
        }
        RowOp::Combines => return quote!(true),
        RowOp::Group(_) => unreachable!("only a GPU's copy has groups"),
    };
    let slice = local(LocalId(slice));
    quote!(#slice.#method(#(#operands),*))
}

impl Printer<'_> {
    pub(super) fn parallel_loop(&mut self, each: &For) -> TokenStream {
        let Some(parallel) = &each.parallel else { unreachable!("a serial loop has been lowered") };
        let (runtime, count) = (runtime(), self.expr(&each.count));
        let [run, turns, lane, half, first] = ["__run", "__turns", "__lane", "__half", "__first"]
            .map(|name| Ident::new(name, Span::mixed_site()));
        let (totals, others): (Vec<_>, Vec<_>) =
            parallel.totals.iter().map(|(total, other)| (local(*total), local(*other))).unzip();
        let lanes = Vec::from_iter(totals.iter().map(|total| format_ident!("{total}_lanes")));
        let load_totals = quote!(#(let mut #totals = #lanes[#lane];)*);
        let store_totals = quote!(#(#lanes[#lane] = #totals;)*);

        let block =
            self.block_of_turns(each, parallel, [&turns, &lane], [&load_totals, &store_totals]);
        if totals.is_empty() {
            return quote!(for #turns in #runtime::runs(#count) { #block });
        }
        let (start, merge) = (self.block(&parallel.start), self.block(&parallel.merge));
        quote! {
            let #first = { #(let mut #totals = #totals;)* #start (#(#totals,)*) };
            for #run in #runtime::runs(#count) {
                let (#(#lanes,)*) = #first;
                #(let mut #lanes = [#lanes; #runtime::LANES];)*
                for #turns in #runtime::blocks(#run.clone()) { #block }
                #runtime::halve(#run, #[inline(always)] |#half| {
                    for #lane in 0..#half {
                        #load_totals
                        #(let #others = #lanes[#lane + #half];)*
                        #merge
                        #store_totals
                    }
                });
                #(let #others = #lanes[0];)*
                #merge
            }
        }
    }

    /// Runs the range of `turns`. Cutting each swept slice to it first spares the loop bounds checks.
    fn block_of_turns(
        &mut self,
        each: &For,
        parallel: &Parallel,
        [turns, lane]: [&Ident; 2],
        [load_totals, store_totals]: [&TokenStream; 2],
    ) -> TokenStream {
        let runtime = runtime();
        let [mut before, mut loads, mut stores, mut after] = [(); 4].map(|()| TokenStream::new());
        for &(slice, item) in &parallel.items {
            let ty = held_type(self.function, self.function.local_type(item));
            let is_read_only = access::of_local(&each.body, item) == Access::Read;
            let (slice, item) = (local(LocalId(slice)), local(item));
            let [words, spare] = ["words", "spare"].map(|it| format_ident!("{item}_{it}"));
            let cut = if is_read_only { quote!(items) } else { quote!(items_mut) };
            before.extend(quote! {
                let mut #spare = #runtime::Vec::new();
                let #words = #slice.#cut(#turns.clone(), &mut #spare);
            });
            loads.extend(quote!(let mut #item = <#ty as #runtime::Value>::load(#words, 1, #lane);));
            if !is_read_only {
                stores.extend(quote!(#runtime::Value::store(#item, #words, 1, #lane);));
                after.extend(quote!(#slice.put_back(#turns.clone(), &#spare);));
            }
        }
        let (turn, body) = (local(each.turn), self.block(&each.body));
        quote! {
            #before
            for #lane in 0..#turns.end - #turns.start {
                let #turn = (#turns.start + #lane) as #U32;
                #loads #load_totals #body #store_totals #stores
            }
            #after
        }
    }
}
