//! Expands `assert!`, `matches!` and their kin, leaving only `panic!()` and `cfg!(..)`.

use proc_macro2::TokenStream;
use quote::quote_spanned;
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Ident, Item, ItemFn, Macro, Pat, Stmt, Token};

use crate::diagnostic::{Result, refuse};
use crate::front::check::ALLOCATION;
use crate::front::fragments;

pub fn expand(item: &mut ItemFn) -> Result<Vec<Ident>> {
    let mut expander = Expander { names: Vec::new(), result: Ok(()) };
    expander.visit_signature_mut(&mut item.sig);
    expander.visit_block_mut(&mut item.block);
    expander.result.map(|()| expander.names)
}

struct Expander {
    names: Vec<Ident>,
    result: Result<()>,
}

impl Expander {
    fn expansion(&mut self, call: &Macro) -> Result<Expr> {
        let (segments, span) =
            (Vec::from_iter(call.path.segments.iter().map(|it| &it.ident)), call.path.span());
        let name = match segments[..] {
            [name] => name,
            [krate, name] if krate == "std" || krate == "core" => name,
            _ => return unknown(call),
        };
        let spelling = name.to_string();
        let (base, is_debug) =
            spelling.strip_prefix("debug_").map_or((&*spelling, false), |it| (it, true));
        // A message is dropped, since it is evaluated only on the way to a panic.
        let operands =
            |count| (|input: ParseStream| first_args(input, count)).parse2(call.tokens.clone());
        let holds = match (base, &call.tokens) {
            ("assert", _) => operands(1).map(|args| quote_spanned!(span=> #(#args)*))?,
            ("assert_eq", _) => operands(2).map(|args| quote_spanned!(span=> #((#args))==*))?,
            ("assert_ne", _) => operands(2).map(|args| quote_spanned!(span=> #((#args))!=*))?,
            _ if is_debug => return unknown(call),
            ("panic" | "todo" | "unimplemented" | "unreachable", _) => {
                return self.finish(call, quote_spanned!(span=> ::core::panic!()));
            }
            ("cfg", condition) => {
                return self.finish(call, quote_spanned!(span=> ::core::cfg!(#condition)));
            }
            ("matches", tokens) => {
                let (value, pattern, guard) = match_args.parse2(tokens.clone())?;
                let guard = guard.iter();
                return self.finish(call, quote_spanned!(span=> match (#value) { #pattern #(if #guard)* => true, _ => false }));
            }
            _ => return unknown(call),
        };
        let applies = is_debug.then(|| quote_spanned!(span=> ::core::cfg!(debug_assertions) &&));
        self.finish(call, quote_spanned!(span=> if #applies !(#holds) { ::core::panic!() }))
    }

    fn finish(&mut self, call: &Macro, expansion: TokenStream) -> Result<Expr> {
        self.names.extend(call.path.get_ident().filter(|name| !self.names.contains(name)).cloned());
        let mut expr = syn::parse2(expansion)?;
        fragments::ungroup(&mut expr);
        Ok(expr)
    }

    fn note(&mut self, result: Result<()>) {
        if self.result.is_ok() {
            self.result = result;
        }
    }
}

fn unknown<T>(call: &Macro) -> Result<T> {
    match call.path.segments.last().map(|last| last.ident.to_string()).as_deref() {
        Some("vec" | "format") => refuse(&call.path, ALLOCATION),
        Some("print" | "println" | "eprint" | "eprintln" | "dbg") => {
            refuse(&call.path, "a GPU cannot print; return the value, and print it on the host")
        }
        _ => refuse(
            &call.path,
            "`#[kernel]` cannot see what this macro expands to; write the code out, or call another `#[kernel]`",
        ),
    }
}

/// The first `count` arguments of a macro.
fn first_args(input: ParseStream, count: usize) -> syn::Result<Vec<Expr>> {
    let mut args = Vec::new();
    while args.len() < count {
        args.push(input.parse()?);
        input.parse::<Option<Token![,]>>()?;
    }
    input.parse::<TokenStream>()?;
    Ok(args)
}

fn match_args(input: ParseStream) -> syn::Result<(Expr, Pat, Option<Expr>)> {
    let (value, _) = (input.parse()?, input.parse::<Token![,]>()?);
    let pattern = Pat::parse_multi_with_leading_vert(input)?;
    let guard = input.parse::<Option<Token![if]>>()?.map(|_| input.parse()).transpose()?;
    input.parse::<Option<Token![,]>>()?;
    Ok((value, pattern, guard))
}

impl VisitMut for Expander {
    fn visit_stmt_mut(&mut self, stmt: &mut Stmt) {
        if let Stmt::Macro(syn::StmtMacro { attrs, mac, semi_token }) = stmt {
            let call = syn::ExprMacro { attrs: attrs.clone(), mac: mac.clone() };
            *stmt = Stmt::Expr(Expr::Macro(call), *semi_token);
        }
        visit_mut::visit_stmt_mut(self, stmt);
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if let Expr::Macro(syn::ExprMacro { attrs, mac }) = expr {
            // A block keeps any attributes, for `check` to see.
            let expansion = self.expansion(mac).map(|it| {
                if attrs.is_empty() { it } else { syn::parse_quote!(#(#attrs)* { #it }) }
            });
            let result = expansion.map(|expansion| *expr = expansion);
            self.note(result);
        }
        if !matches!(expr, Expr::Macro(_)) {
            visit_mut::visit_expr_mut(self, expr);
        }
    }

    // Any that is left stands for a type or a pattern.
    fn visit_macro_mut(&mut self, call: &mut Macro) {
        self.note(unknown(call));
    }

    // rustc itself evaluates the body's consts.
    fn visit_item_mut(&mut self, item: &mut Item) {
        if let Item::Fn(function) = item {
            self.visit_item_fn_mut(function);
        }
    }
}
