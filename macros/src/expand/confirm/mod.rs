//! Has rustc confirm what the macro assumed from spelling.
//!
//! A function gets a copy that is never run, in the same scope and with the same tokens, so rustc
//! resolves each name in it as in the original. Every assumption becomes a check from the runtime's
//! `confirm` module, which fails to build if the assumption is wrong.

mod claims;
mod identity;
mod scoping;

use std::collections::{HashMap, HashSet};

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Ident, Item, ItemFn, Pat};

pub use self::claims::with_methods;
pub use self::identity::kernel_identity;
use super::{Grad, runtime};
use crate::chain::Interface;
use crate::front::assumption::{Assumptions, Claim, NodeId};
use crate::front::names::Names;
use crate::ir::{Function, Type};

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
    for claim in assumptions.claims {
        claims.entry(claim.node).or_default().push(claim);
    }
    let (captures, variants) = Default::default();
    let mut rewriter = Rewriter { names, function, claims, captures, variants, checks };
    rewriter.visit_item_fn_mut(&mut copy);

    let Rewriter { captures, checks: Checks { statements, .. }, .. } = rewriter;
    let syn::Signature { inputs, output, generics, .. } = &copy.sig;
    let (clause, body) = (&generics.where_clause, &copy.block);
    let result = Ident::new("__result", Span::mixed_site());
    let result_type =
        if let syn::ReturnType::Type(_, ty) = output { quote!(#ty) } else { quote!(()) };
    let allowed = copy.attrs.iter().filter(|attribute| attribute.path().is_ident("allow"));
    // Only the contents, so that an inner `#![allow(..)]` becomes an outer attribute of the copy.
    let allowed = allowed.map(|attribute| &attribute.meta);
    // rustc checks the types of code that is never reached, but not its borrows, so the copy may
    // move what it likes.
    with_confirm(quote! {
        #slope

        #[allow(unused, deprecated)]
        #(#[#allowed])*
        fn __copy #generics (#inputs) #output #clause {
            use __confirm::{Fallback as _, Namesakes as _};
            loop {}
            #(let #captures;)*
            let #result: #result_type = #body;
            {
                use __confirm::Probe as _;
                #statements
            }
            #result
        }
    })
}

/// The checks for a struct, an enum or an alias, and the impls that other items' checks use.
pub fn value(item: &Item, ty: &Type, names: &Names) -> TokenStream {
    let (written, marked) = (identity::written_types(names), identity::type_identity(item, ty));
    with_confirm(quote!(#marked fn __types() { #(#written)* }))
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

/// The checks that go at the end of the copy, without duplicates.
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
    /// Variables that are assigned an expression, so that a check at the end can see its type.
    captures: Vec<Ident>,
    /// For each `TypeId` that is assumed to be an enum, the first variant seen.
    variants: HashMap<usize, TokenStream>,
    checks: Checks,
}

impl Rewriter<'_> {
    /// Assigns the value of `expr` to a new variable where it stands, and returns that variable.
    fn capture(&mut self, expr: &mut Expr, span: Span) -> Ident {
        let variable = format_ident!("__value{}", self.captures.len(), span = span);
        *expr = Expr::Verbatim(quote!(({ #variable = #expr; #variable })));
        self.captures.push(variable.clone());
        variable
    }
}

impl VisitMut for Rewriter<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        let claims = self.claims.remove(&NodeId::of(expr)).unwrap_or_default();
        self.check_generic_const(expr);
        visit_mut::visit_expr_mut(self, expr);
        self.apply(claims, expr);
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
    fn visit_item_mut(&mut self, _: &mut Item) {}
}
