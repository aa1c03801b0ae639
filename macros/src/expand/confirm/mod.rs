//! Has rustc confirm what the macro assumed from spelling.
//!
//! A function gets a copy that is never run, in the same scope and with the same tokens, so rustc
//! resolves each name in it as in the original. Every assumption becomes a check from the runtime's
//! `confirm` module, which fails to build if the assumption is wrong.

mod claims;
mod identity;
mod items;
mod methods;
mod scoping;

use std::collections::{HashMap, HashSet};

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Ident, Item, ItemFn, Pat, parse_quote};

pub use self::identity::kernel_identity;
pub use self::items::standard_macros;
pub use self::methods::with_methods;
use super::Grad;
use crate::chain::Interface;
use crate::front::assumption::{Assumptions, Claim, NodeId};
use crate::front::names::Names;
use crate::ir::{Function, Type};
use crate::runtime;

/// The checks for a function. `copy` is the syntax tree that was lowered, and `function` its IR.
pub fn function(
    mut copy: ItemFn,
    grad: &Grad,
    names: &Names,
    function: &Function,
    assumptions: Assumptions,
) -> TokenStream {
    let mut checks = Checks::default();
    checks.extend(identity::written_types(names).chain(scoping::checks(&assumptions)));
    checks.extend(items::constants(&assumptions.constants, function));
    checks.extend(assumptions.variants.iter().map(|claim| items::variant(claim, function)));
    // The slope's path is outside the function, where no parameter hides it.
    let slope = if let Grad::Custom(slope) = grad
        && let Some(Interface::Function(signature)) = names.get(slope)
    {
        let check = identity::is_kernel(slope, signature);
        quote!(fn __slope() { #check })
    } else {
        quote!()
    };
    let mut claims = HashMap::<_, Vec<_>>::new();
    for (node, claim) in assumptions.claims {
        claims.entry(node).or_default().push(claim);
    }
    let mut rewriter = Rewriter { names, function, claims, checks };
    rewriter.visit_item_fn_mut(&mut copy);

    let syn::Signature { inputs, output, generics, .. } = &copy.sig;
    let (clause, body, statements) =
        (&generics.where_clause, &copy.block, rewriter.checks.statements);
    let allowed = copy.attrs.iter().filter(|attribute| attribute.path().is_ident("allow"));
    // Only the contents, so that an inner `#![allow(..)]` becomes an outer attribute of the copy.
    let allowed = allowed.map(|attribute| &attribute.meta);
    with_confirm(quote! {
        #slope

        #[allow(unused, deprecated)]
        fn __checks #generics () #clause {
            use __confirm::Fallback as _;
            loop {}
            #statements
        }

        #[allow(unused, deprecated)]
        #(#[#allowed])*
        fn __copy #generics (#inputs) #output #clause {
            use __confirm::{Fallback as _, Namesakes as _, Unordered as _};
            #body
        }
    })
}

/// The checks for a struct, an enum or an alias, and the impls that other items' checks use.
pub fn value(item: &Item, ty: &Type, names: &Names) -> TokenStream {
    let (written, marked) = (identity::written_types(names), identity::type_identity(item, ty));
    with_confirm(quote!(#marked fn __types() { use __confirm::Fallback as _; #(#written)* }))
}

/// Wraps `items` in a scope that imports `__confirm` and silences the user's lints.
fn with_confirm(items: TokenStream) -> TokenStream {
    let runtime = runtime();
    quote! {
        #[allow(warnings, clippy::all, clippy::pedantic)]
        const _: () = {
            use #runtime::confirm as __confirm;
            #items
        };
    }
}

/// Takes up to two references off a borrowed value, and leaves it borrowed.
fn referent(value: TokenStream, span: Span) -> TokenStream {
    quote_spanned!(span=> __confirm::Steps(__confirm::Steps(#value).__split().1).__split().1)
}

/// The checks that need no place in the copy, without duplicates.
#[derive(Default)]
struct Checks {
    statements: TokenStream,
    seen: HashSet<String>,
}

impl Extend<TokenStream> for Checks {
    fn extend<I: IntoIterator<Item = TokenStream>>(&mut self, checks: I) {
        self.statements.extend(checks.into_iter().filter(|it| self.seen.insert(it.to_string())));
    }
}

/// Rewrites the copy, adding each claim's check to the expression that it is about.
struct Rewriter<'a> {
    names: &'a Names,
    function: &'a Function,
    claims: HashMap<NodeId, Vec<Claim>>,
    checks: Checks,
}

impl VisitMut for Rewriter<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        let claims = self.claims.remove(&NodeId::of(expr)).unwrap_or_default();
        self.check_generic_const(expr);
        visit_mut::visit_expr_mut(self, expr);
        self.apply(claims, expr);
    }

    // rustc checks the types of code that is never reached, but not its borrows. So with this
    // `loop` before each body, the checks may move and borrow what they like.
    fn visit_item_fn_mut(&mut self, function: &mut ItemFn) {
        visit_mut::visit_item_fn_mut(self, function);
        function.block.stmts.insert(0, parse_quote!(loop {};));
    }

    fn visit_expr_closure_mut(&mut self, closure: &mut syn::ExprClosure) {
        visit_mut::visit_expr_closure_mut(self, closure);
        let body = &closure.body;
        closure.body = Expr::Verbatim(quote!({ loop {}; #body })).into();
    }

    fn visit_field_value_mut(&mut self, field: &mut syn::FieldValue) {
        // Without the colon, syn would print only the field's name.
        field.colon_token.get_or_insert_default();
        visit_mut::visit_field_value_mut(self, field);
    }

    // A range's ends must stay literals or paths, and rustc gives them the scrutinee's type.
    fn visit_pat_mut(&mut self, pattern: &mut Pat) {
        if !matches!(pattern, Pat::Range(_)) {
            visit_mut::visit_pat_mut(self, pattern);
        }
    }

    // `expect` becomes `allow`, since the lint may not fire in the unreachable copy.
    fn visit_attribute_mut(&mut self, attribute: &mut syn::Attribute) {
        if let syn::Meta::List(list) = &mut attribute.meta
            && list.path.is_ident("expect")
        {
            list.path = Ident::new("allow", Span::call_site()).into();
        }
    }

    // rustc itself evaluates the body's consts.
    fn visit_item_mut(&mut self, item: &mut Item) {
        if let Item::Fn(function) = item {
            self.visit_item_fn_mut(function);
        }
    }
}
