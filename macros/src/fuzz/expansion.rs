//! Plays rustc's part: expands each `#[kernel]` item, and follows the chains that they start.

use std::collections::{HashMap, VecDeque};

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Item, UseTree};

use crate::expand;
use crate::front::names::spelled;
use crate::front::nesting;

pub const ATTRIBUTE: &str = "#[kernel]";

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// rustc would report a syntax error.
    Unparsed,
    /// Holds the first error.
    Refused(String),
    Compiled,
}

/// Expands a program. Panics if the output is not Rust, or reports a bug in kernwise.
pub fn expand(program: &str) -> Outcome {
    let outcome = expand_with(program, false);
    if outcome == Outcome::Compiled {
        // Its derivatives may be refused, but not as a bug.
        expand_with(program, true);
    }
    outcome
}

fn expand_with(program: &str, with_grad: bool) -> Outcome {
    // Outside the compiler, every source text is kept until this is called.
    proc_macro2::extra::invalidate_current_thread_spans();
    let mut rustc = FakeRustc::default();
    for item in program.split(ATTRIBUTE).skip(1) {
        let Ok(item) = item.parse::<TokenStream>() else { return Outcome::Unparsed };
        let is_function = matches!(
            nesting::check(&item).map(|()| syn::parse2(item.clone())),
            Ok(Ok(Item::Fn(_) | Item::Impl(_)))
        );
        let options = (with_grad && is_function).then(|| quote!(grad));
        let expansion = expand::begin(options.unwrap_or_default(), item.clone());
        if nesting::check(&item).is_ok() && syn::parse2::<Item>(item.clone()).is_err() {
            return Outcome::Unparsed;
        }
        rustc.take(expansion.into_iter().skip(item.into_iter().count()).collect());
        rustc.follow_chains();
    }
    rustc.error.map_or(Outcome::Compiled, Outcome::Refused)
}

#[derive(Default)]
struct FakeRustc {
    /// The braced interface that each item's macro appends. Paths count by their last name.
    interfaces: HashMap<String, Group>,
    chains: VecDeque<syn::Macro>,
    error: Option<String>,
}

impl FakeRustc {
    fn take(&mut self, expansion: TokenStream) {
        let file: syn::File = syn::parse2(expansion).expect("the expansion is not Rust");
        self.take_items(file.items);
    }

    fn take_items(&mut self, items: Vec<Item>) {
        for item in items {
            match item {
                Item::Macro(syn::ItemMacro { ident: Some(name), mac, .. }) => {
                    let interface =
                        last_group(last_group(last_group(mac.tokens).stream()).stream());
                    self.interfaces.insert(name.to_string(), interface);
                }
                Item::Use(import) => self.import(&import.tree),
                Item::Macro(item) if callee(&item.mac.path) != "compile_error" => {
                    self.chains.push_back(item.mac);
                }
                // Errors expand to these items. Const assertions are left to rustc.
                Item::Macro(_) | Item::Type(_) if spelled(&item).contains("compile_error") => {
                    self.report(item.to_token_stream().to_string());
                }
                Item::Const(item) if is_deferred_error(&item.expr) => {
                    self.report(crate::diagnostic::CANNOT_INFER.into());
                }
                Item::Const(syn::ItemConst { expr, .. }) => {
                    let syn::Expr::Block(block) = *expr else { continue };
                    self.take_items(block.block.stmts.into_iter().filter_map(as_item).collect());
                }
                _ => {}
            }
        }
    }

    /// Follows a `use .. as ..`. A name that has no macro leaves the alias as it was.
    fn import(&mut self, tree: &UseTree) {
        match tree {
            UseTree::Path(path) => self.import(&path.tree),
            UseTree::Rename(syn::UseRename { ident, rename, .. }) => {
                let unmarked = (ident == "unmarked").then(|| last_group(quote!({ ! })));
                let interface =
                    unmarked.or_else(|| self.interfaces.get(&ident.to_string()).cloned());
                self.interfaces.extend(interface.map(|it| (rename.to_string(), it)));
            }
            _ => {}
        }
    }

    fn report(&mut self, error: String) {
        assert!(!error.contains("bug in kernwise"), "{error}");
        self.error.get_or_insert(error);
    }

    fn follow_chains(&mut self) {
        while let Some(chain) = self.chains.pop_front() {
            let Some(gathered) = self.gather(chain) else {
                self.report("cannot find macro".into());
                continue;
            };
            let expansion = expand::resume(gathered);
            // A refused item still gets stubs, so only a broken chain gives a lone error.
            let first = expansion.clone().into_iter().next();
            let is_broken = matches!(first, Some(TokenTree::Punct(punct)) if punct.as_char() == ':')
                && syn::parse2::<Item>(expansion.clone()).is_ok();
            assert!(!is_broken, "the chain is broken: {expansion}");
            self.take(expansion);
        }
    }

    /// The input that reaches `resume`, if every link is defined.
    fn gather(&self, chain: syn::Macro) -> Option<TokenStream> {
        let (mut name, mut state) = (chain.path, chain.tokens);
        while !spelled(&name).ends_with("__private::resume") {
            let (interface, mut tokens) = (self.interfaces.get(&callee(&name))?, state.into_iter());
            let next = last_group(tokens.next().into_iter().collect());
            name = syn::parse2(next.stream()).expect("a link is not a path");
            state = quote!(#(#tokens)* #interface);
        }
        Some(state)
    }
}

fn as_item(stmt: syn::Stmt) -> Option<Item> {
    match stmt {
        syn::Stmt::Item(item) => Some(item),
        other => syn::parse2(other.into_token_stream()).ok(),
    }
}

fn callee(path: &syn::Path) -> String {
    path.segments.last().unwrap().ident.to_string()
}

fn last_group(tokens: TokenStream) -> Group {
    let groups = tokens.into_iter().filter_map(|token| match token {
        TokenTree::Group(group) => Some(group),
        _ => None,
    });
    groups.last().unwrap()
}

fn is_deferred_error(value: &syn::Expr) -> bool {
    matches!(value, syn::Expr::Block(it) if matches!(it.block.stmts[0], syn::Stmt::Item(Item::Fn(_))))
}
