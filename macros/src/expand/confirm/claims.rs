//! The check for each kind of claim about an expression.

use std::mem::discriminant;

use proc_macro2::{Literal, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Ident, Lit};

use super::Rewriter;
use super::identity::{self, declared_parts, has_layouts};
use crate::expand::runtime;
use crate::front::assumption::{Claim, ClaimKind};
use crate::front::names::is_owned_by;
use crate::front::types::ungrouped;
use crate::ir::{Prim, Type, ops};

/// The built-in methods that are not rows of the table.
const OTHER_METHODS: [&str; 5] = ["iter", "iter_mut", "len", "to_f32", "to_f64"];
/// The consts of `f32` itself. Where `F` stands for `f32`, they hide those of `F`'s bounds.
const INHERENT_CONSTS: &str = "DIGITS EPSILON INFINITY MANTISSA_DIGITS MAX MAX_10_EXP MAX_EXP MIN \
    MIN_10_EXP MIN_EXP MIN_POSITIVE NAN NEG_INFINITY RADIX";

/// Calls `callback` with the methods that the runtime's probes need.
pub fn with_methods(callback: TokenStream) -> TokenStream {
    let rows = ops::all().filter(|op| op.is_method).map(|op| op.name);
    let mut names = Vec::from_iter(rows.chain(OTHER_METHODS));
    names.sort_unstable();
    names.dedup();
    let methods = names.into_iter().map(|name| {
        let (params, name) = ((0..arguments(name)).map(|_| quote!(_)), format_ident!("{name}"));
        quote!(#name(#(#params)*))
    });
    quote!(#callback! { #(#methods)* })
}

/// How many a method takes after its receiver.
fn arguments(method: &str) -> usize {
    ops::named(method).map_or(0, |op| op.types.operands.len() - 1)
}

impl Rewriter<'_> {
    pub(super) fn apply(&mut self, mut claims: Vec<Claim>, expr: &mut Expr) {
        // An arm is lowered once for each of its alternatives.
        let mut seen = Vec::new();
        claims.retain(|claim| {
            let is_new = !seen.contains(&discriminant(&claim.kind));
            seen.push(discriminant(&claim.kind));
            is_new
        });
        let Some(span) = claims.first().map(|_| expr.span()) else { return };
        for Claim { ty, kind, .. } in claims {
            let check = self.claim(kind, self.function.ty(ty), expr, span);
            self.checks.extend(check);
        }
    }

    /// Rewrites `expr` as the claim needs, and returns what is left to check at the end.
    fn claim(
        &mut self,
        kind: ClaimKind,
        ty: &Type,
        expr: &mut Expr,
        span: Span,
    ) -> Option<TokenStream> {
        let has_declared = !declared_parts(quote!(), ty).is_empty();
        let mut simple = |this: &mut Self, check: &str, index: TokenStream| {
            let (value, check) = (this.capture(expr, span), Ident::new(check, span));
            Some(quote_spanned!(span=> __confirm::#check(#value #index);))
        };
        match kind {
            ClaimKind::Integer => simple(self, "integer", quote!()),
            ClaimKind::RightFirst => simple(self, "right_first", quote!()),
            ClaimKind::Variant { is_table } => simple(self, "variant", entry(is_table, span)),
            ClaimKind::Dereferenced if matches!(ty, Type::Declared(_)) => {
                simple(self, "reference", quote!())
            }
            ClaimKind::Constant { is_table } if has_declared => {
                let (value, entry) = (self.capture(expr, span), entry(is_table, span));
                Some(has_layouts(&quote!(#value #entry), ty, span))
            }
            ClaimKind::Compared if has_declared => Some(self.derived_eq(expr, ty, span)),
            ClaimKind::Field(member) if has_declared => self.own_field(expr, ty, &member),
            ClaimKind::Receiver(method) => self.method(expr, ty, &method),
            ClaimKind::Kernel(signature) => {
                check_in_place(expr, |path| identity::is_kernel(path, &signature))
            }
            ClaimKind::Constructor => {
                check_in_place(expr, |path| identity::is_constructor(path, ty))
            }
            ClaimKind::Associated(name) => {
                let built_in = self.associated(expr, ty.as_prim()?, &name);
                *expr = Expr::Verbatim(
                    quote_spanned!(span=> __confirm::built_in(__confirm::Both(#expr, #built_in))),
                );
                None
            }
            ClaimKind::DefaultLiteral => {
                let mut typed: Literal = format!("{}{ty}", digits(expr)?).parse().ok()?;
                typed.set_span(span);
                *expr = Expr::Verbatim(quote!(#typed));
                None
            }
            ClaimKind::Dereferenced
            | ClaimKind::Constant { .. }
            | ClaimKind::Compared
            | ClaimKind::Field(_) => None,
        }
    }

    /// The function that `Owner::name` was taken for.
    fn associated(&self, path: &Expr, owner: Prim, name: &Ident) -> TokenStream {
        let (runtime, spelling) = (runtime(), name.to_string());
        let generic = self.names.float().filter(|float| is_owned_by(path, float));
        let ty = generic.map_or(quote!(#owner), |float| quote!(#float));
        let converts = spelling.strip_prefix("from_").and_then(Prim::named).is_some();
        match spelling.as_str() {
            "from" => quote!(<#ty as ::core::convert::From<_>>::from),
            _ if generic.is_some() || converts => quote!(<#ty as #runtime::Float>::#name),
            _ if is_of_ord(&spelling, owner) => quote!(<#ty as ::core::cmp::Ord>::#name),
            _ => quote!(<#ty>::#name),
        }
    }

    /// Checks that `receiver.method(..)` reaches the built-in method.
    fn method(&mut self, receiver: &mut Expr, ty: &Type, method: &Ident) -> Option<TokenStream> {
        let (name, span) = (method.to_string(), method.span());
        match name.as_str() {
            // Rust finds these at the first step, where a rival would be ambiguous.
            "into" => return None,
            _ if ty.as_prim().is_some_and(|prim| is_of_ord(&name, prim)) => return None,
            "clone" => {
                let ty = self.path_to(ty)?;
                let both = quote_spanned!(span=> __confirm::Both(<#ty>::clone, <#ty as ::core::clone::Clone>::clone));
                return Some(quote_spanned!(span=> __confirm::built_in(#both);));
            }
            _ => {}
        }
        let value = self.capture(receiver, span);
        let args = vec![quote!(loop {}); arguments(&name)];
        let is_absent = |result| quote_spanned!(span=> __confirm::built_in(__confirm::Both(#result, __confirm::Absent)););
        let probe = |step| is_absent(quote_spanned!(span=> #step.#method(#(#args),*)));
        let receiver = quote_spanned!(span=> __confirm::Receiver(#value));
        let probed = probe(quote_spanned!(span=> __step));
        let reference = quote_spanned!(span=> let (__step, #value) = #receiver.__split(); #probed);
        let is_generic_float = self.names.is_generic() && ty.is_float();
        let last = match name.as_str() {
            "iter" | "iter_mut" | "len" => probe(quote_spanned!(span=> #receiver.__array())),
            "to_f32" | "to_f64" => is_absent(quote_spanned!(span=> #value.__is_float())),
            "to_bits" if is_generic_float => {
                quote_spanned!(span=> __confirm::concrete_float(#value);)
            }
            _ if is_generic_float => quote_spanned!(span=> __confirm::float(#value);),
            _ => quote!(),
        };
        let no_third = quote_spanned!(span=> __confirm::few_references(#receiver.__split().0););
        Some(quote!({ #reference #reference #no_third #last }))
    }

    /// Checks that each struct and enum in `left` has a derived `==`, as patterns need too.
    fn derived_eq(&mut self, left: &mut Expr, ty: &Type, span: Span) -> TokenStream {
        let value = self.capture(left, span);
        let parts = declared_parts(quote!(#value), ty).into_iter().map(|(part, _)| referent(part));
        quote_spanned! {span=>
            #(if let <_ as __confirm::Marked>::SAMPLE = #parts {})*
        }
    }

    /// Rust passes over a private field, and looks in what the struct derefs to.
    fn own_field(
        &mut self,
        base: &mut Expr,
        ty: &Type,
        field: &syn::Member,
    ) -> Option<TokenStream> {
        let (Type::Declared(_), span) = (ty, field.span()) else { return None };
        Some(match self.path_to(ty) {
            Some(path) => quote_spanned!(span=> ::core::mem::offset_of!(#path, #field);),
            None => {
                let value = self.capture(base, span);
                let value = referent(quote!(#value));
                quote_spanned!(span=> __confirm::no_deref(__confirm::Receiver(#value).__derefs());)
            }
        })
    }

    /// `F::MAX` is evaluated with `F` as an alias, which gives the bound's const only for `Float`.
    pub(super) fn check_generic_const(&mut self, expr: &Expr) {
        if let (Expr::Path(path), Some(float)) = (expr, self.names.float())
            && let Some(name) = path.path.segments.last().map(|last| &last.ident)
            && is_owned_by(expr, float)
            && INHERENT_CONSTS.split(' ').any(|inherent| name == inherent)
        {
            let runtime = runtime();
            self.checks.extend([quote!(<#float as #runtime::Float>::#name;)]);
        }
    }

    /// How the kernel can write `ty`, if it names each struct and enum in it.
    fn path_to(&self, ty: &Type) -> Option<TokenStream> {
        Some(match ty {
            Type::Prim(prim) => quote!(#prim),
            Type::Tuple(items) => {
                let items = items.iter().map(|item| self.path_to(item));
                let items = items.collect::<Option<Vec<_>>>()?;
                quote!((#(#items,)*))
            }
            Type::Array(item, len) => {
                let item = self.path_to(item)?;
                quote!([#item; #len])
            }
            _ => self.names.types().find(|(_, it)| it == ty).map(|(path, _)| quote!(#path))?,
        })
    }
}

/// A number in a form that can take a suffix, as `1.` and `0xe` cannot.
fn digits(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Lit(syn::ExprLit { lit: Lit::Int(number), .. }) => {
            Some(number.base10_digits().into())
        }
        Expr::Lit(syn::ExprLit { lit: Lit::Float(number), .. }) => {
            Some(number.base10_digits().trim_end_matches('.').into())
        }
        _ => None,
    }
}

fn entry(is_table: bool, span: Span) -> TokenStream {
    if is_table { quote_spanned!(span=> [0]) } else { quote!() }
}

/// `value` without the references, up to two, that are before it.
fn referent(value: TokenStream) -> TokenStream {
    quote_spanned!(value.span()=> __confirm::Receiver(__confirm::Receiver(#value).__split().1).__split().1)
}

fn is_of_ord(method: &str, on: Prim) -> bool {
    matches!(method, "min" | "max" | "clamp") && !on.is_float()
}

/// Puts a check of a callee's path before it, where the body's locals and consts are in scope.
fn check_in_place(
    callee: &mut Expr,
    check: impl FnOnce(&syn::Path) -> TokenStream,
) -> Option<TokenStream> {
    let Expr::Path(path) = ungrouped(callee) else { return None };
    let check = check(&path.path);
    *callee = Expr::Verbatim(quote!(({ #check #callee })));
    None
}
