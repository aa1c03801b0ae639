//! The check for each kind of claim about an expression.

use std::mem::discriminant;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Ident};

use super::identity::{self, adt_parts};
use super::{Rewriter, referent};
use crate::front::assumption::Claim;
use crate::front::names::{is_owned_by, strip_generics};
use crate::front::types::ungrouped;
use crate::runtime;

/// The consts of `f32` itself. Where `F` stands for `f32`, they hide those of `F`'s bounds.
const INHERENT_CONSTS: &str = "DIGITS EPSILON INFINITY MANTISSA_DIGITS MAX MAX_10_EXP MAX_EXP \
    MIN MIN_10_EXP MIN_EXP MIN_POSITIVE NAN NEG_INFINITY RADIX";

impl Rewriter<'_> {
    /// Puts the checks in `expr`, where rustc knows as much of its type as in the user's function.
    pub(super) fn apply(&self, mut claims: Vec<Claim>, expr: &mut Expr) {
        // Drop duplicates: a closure is lowered for each call, and an arm for each alternative.
        let mut seen = Vec::new();
        claims.retain(|claim| {
            let is_new = !seen.contains(&discriminant(claim));
            seen.push(discriminant(claim));
            is_new
        });
        let Some(span) = claims.first().map(|_| expr.span()) else { return };
        if let Some(checked) = self.checked_path(&claims[0], expr, span) {
            *expr = Expr::Verbatim(checked);
            return;
        }
        let value = Ident::new("__value", span);
        let checks = claims.iter().filter_map(|claim| self.check(claim, &value, span));
        let checks = Vec::from_iter(checks.map(|check| quote!({ #check })));
        if !checks.is_empty() {
            // The borrow keeps a place a place, and works for a slice too.
            *expr = Expr::Verbatim(
                quote_spanned!(span=> (*{ let #value = &(#expr); #(#checks)* #value })),
            );
        }
    }

    /// A function's path with its check. It stays outside any block, through which rustc would not
    /// infer the types of a closure that the function is given.
    fn checked_path(&self, claim: &Claim, expr: &Expr, span: Span) -> Option<TokenStream> {
        let Expr::Path(path) = ungrouped(expr) else { return None };
        let is_built_in =
            |own| quote_spanned!(span=> __confirm::built_in(__confirm::Both(#expr, #own)));
        let check = match claim {
            Claim::Associated(owner, name) => {
                return Some(is_built_in(self.associated(expr, *owner, name)));
            }
            Claim::Standard(own) => return Some(is_built_in(own.clone())),
            Claim::Constructor(ty) => identity::is_constructor(&path.path, self.function.ty(*ty)),
            Claim::Kernel(signature, None) => identity::is_kernel(&path.path, signature),
            Claim::Kernel(signature, Some(key)) if !key.is_of_trait() => {
                let bare = syn::ExprPath { path: strip_generics(&path.path), ..path.clone() };
                identity::is_member(quote!(#bare), key, signature, span)
            }
            _ => return None,
        };
        Some(quote_spanned!(span=> __confirm::after({ #check }, #expr)))
    }

    /// The statements that check a claim about an expression that is borrowed as `value`.
    fn check(&self, claim: &Claim, value: &Ident, span: Span) -> Option<TokenStream> {
        let simple = |check: &str| {
            let check = Ident::new(check, span);
            quote_spanned!(span=> __confirm::#check(*#value);)
        };
        let has_type = |check: &str, value: TokenStream, ty: TokenStream| {
            let check = Ident::new(check, span);
            quote_spanned!(span=> __confirm::#check(__confirm::Both(#value, ::core::marker::PhantomData::<#ty>));)
        };
        Some(match claim {
            Claim::Integer => simple("integer"),
            Claim::RightFirst => simple("right_first"),
            Claim::Dereferenced => simple("reference"),
            Claim::DefaultLiteral(ty) => has_type(
                "literal",
                quote!(#value),
                self.function.ty(*ty).as_prim()?.to_token_stream(),
            ),
            Claim::Operand { key, role, is_literal } => {
                let is_indexed = *role == "Owner" && key.name.starts_with("impl Index<");
                let value =
                    if is_indexed { referent(quote!(#value), span) } else { quote!(#value) };
                has_type(
                    if *is_literal { "literal" } else { "operand" },
                    value,
                    key.projection(role),
                )
            }
            // rustc takes a const as a pattern only if its `==` is derived.
            Claim::Compared(ty) => {
                let parts = adt_parts(quote!(#value), self.function.ty(*ty), span);
                let parts = Vec::from_iter(parts.into_iter().map(|(part, _)| part));
                parts.first()?;
                quote_spanned!(span=> #(if let <_ as __confirm::Marked>::SAMPLE = *#parts {})*)
            }
            // Rust skips a private field, and looks for one in the `Deref` target.
            Claim::Field(member) => {
                let value = referent(quote!(#value), span);
                quote_spanned!(span=> _ = __confirm::fields(#value).#member;)
            }
            Claim::Receiver(name, method) => self.method(value, name, method)?,
            // Only the call shows which `from` a path names.
            Claim::Kernel(signature, Some(key)) => {
                identity::is_member(quote!(*#value), key, signature, span)
            }
            Claim::Kernel(..)
            | Claim::Constructor(_)
            | Claim::Associated(..)
            | Claim::Standard(_) => return None,
        })
    }

    /// Checks that a const such as `F::MAX` is `Float`'s. Hoisted, it resolves to `f32`'s own.
    pub(super) fn check_generic_const(&mut self, expr: &Expr) {
        if let (Expr::Path(path), Some(float)) = (expr, self.names.float())
            && let Some(name) = path.path.segments.last().map(|last| &last.ident)
            && is_owned_by(expr, float)
            && INHERENT_CONSTS.split(' ').any(|inherent| name == inherent)
        {
            let runtime = runtime();
            self.checks.extend([quote!(_ = <#float as #runtime::Float>::#name;)]);
        }
    }
}
