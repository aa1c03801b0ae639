//! Keeps the grouping of `macro_rules` fragments, as in `$k * 2` where `$k` is `N + 1`.
//!
//! A fragment arrives in invisible brackets. syn sees through those in patterns and statements, and
//! rustc ignores them in what a procedural macro emits. So they are replaced on the way in.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::quote;
use syn::parse::Parser;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Item, Pat, Type};

/// Parses an item into a tree with no invisible brackets. syn prints real ones where it needs them.
pub fn parse(tokens: TokenStream) -> syn::Result<Item> {
    let mut item = syn::parse2(delimit(&tokens).unwrap_or(tokens))?;
    Ungroup.visit_item_mut(&mut item);
    Ok(item)
}

/// Does the same for an expression that was parsed from a macro's arguments.
pub fn ungroup(expr: &mut Expr) {
    Ungroup.visit_expr_mut(expr);
}

/// Delimits the fragments that syn would parse beyond: patterns with `|` or `..`, and `let`
/// statements. `None` if there are none, since rebuilding a bracket loses the spans of its ends.
fn delimit(tokens: &TokenStream) -> Option<TokenStream> {
    let mut has_changed = false;
    let delimited = tokens.clone().into_iter().map(|token| {
        let changed =
            if let TokenTree::Group(group) = &token { delimit_group(group) } else { None };
        has_changed |= changed.is_some();
        changed.unwrap_or_else(|| token.into())
    });
    let delimited = delimited.collect();
    has_changed.then_some(delimited)
}

fn delimit_group(group: &Group) -> Option<TokenStream> {
    let changed = delimit(&group.stream());
    let inner = changed.clone().unwrap_or_else(|| group.stream());
    let delimiter = match group.delimiter() {
        Delimiter::None if is_let(&inner) => return Some(quote!(#inner;)),
        Delimiter::None if is_open_pattern(&inner) => Delimiter::Parenthesis,
        delimiter => changed.map(|_| delimiter)?,
    };
    let mut copy = Group::new(delimiter, inner);
    copy.set_span(group.span());
    Some(TokenTree::from(copy).into())
}

fn is_let(tokens: &TokenStream) -> bool {
    matches!(tokens.clone().into_iter().next(), Some(TokenTree::Ident(word)) if word == "let")
}

fn is_open_pattern(tokens: &TokenStream) -> bool {
    let pattern = Pat::parse_multi_with_leading_vert.parse2(tokens.clone());
    matches!(pattern, Ok(Pat::Or(_) | Pat::Range(_)))
}

struct Ungroup;

impl VisitMut for Ungroup {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        visit_mut::visit_expr_mut(self, expr);
        if let Expr::Group(group) = expr {
            *expr = std::mem::replace(&mut *group.expr, Expr::PLACEHOLDER);
        }
    }

    fn visit_type_mut(&mut self, ty: &mut Type) {
        visit_mut::visit_type_mut(self, ty);
        if let Type::Group(group) = ty {
            *ty = (*group.elem).clone();
        }
    }
}
