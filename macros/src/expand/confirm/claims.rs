//! The check for each kind of claim about an expression.

use std::mem::discriminant;

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Ident};

use super::Rewriter;
use super::identity::{self, adt_parts, has_layouts};
use crate::expand::runtime;
use crate::front::assumption::{Claim, ClaimKind};
use crate::front::names::is_owned_by;
use crate::front::types::ungrouped;
use crate::ir::{Prim, Type, TypeId, ops};

/// The built-in methods that are not in the op table.
const OTHER_METHODS: [&str; 5] = ["iter", "iter_mut", "len", "to_f32", "to_f64"];
/// The consts of `f32` itself. Where `F` stands for `f32`, they hide those of `F`'s bounds.
const INHERENT_CONSTS: &str = "DIGITS EPSILON INFINITY MANTISSA_DIGITS MAX MAX_10_EXP MAX_EXP \
    MIN MIN_10_EXP MIN_EXP MIN_POSITIVE NAN NEG_INFINITY RADIX";

/// Calls `callback!` with every built-in method, for the runtime's `confirm::Probe` to declare.
pub fn with_methods(callback: TokenStream) -> TokenStream {
    let rows = ops::all().filter(|op| op.is_method).map(|op| op.name);
    let mut names = Vec::from_iter(rows.chain(OTHER_METHODS));
    names.sort_unstable();
    names.dedup();
    let methods = names.into_iter().map(|name| {
        let (params, name) = ((0..arity(name)).map(|_| quote!(_)), format_ident!("{name}"));
        quote!(#name(#(#params)*))
    });
    quote!(#callback! { #(#methods)* })
}

/// The number of arguments that a method takes after its receiver.
fn arity(method: &str) -> usize {
    ops::named(method).map_or(0, |op| op.types.operands.len() - 1)
}

impl Rewriter<'_> {
    pub(super) fn apply(&mut self, mut claims: Vec<Claim>, expr: &mut Expr) {
        // Drop duplicates: an arm is lowered once for each alternative of its pattern.
        let mut seen = Vec::new();
        claims.retain(|claim| {
            let is_new = !seen.contains(&discriminant(&claim.kind));
            seen.push(discriminant(&claim.kind));
            is_new
        });
        let Some(span) = claims.first().map(|_| expr.span()) else { return };
        for Claim { ty, kind, .. } in claims {
            let check = self.claim(kind, ty, expr, span);
            self.checks.extend(check);
        }
    }

    /// Rewrites `expr` as the claim needs, and returns what is left to check at the end.
    fn claim(
        &mut self,
        kind: ClaimKind,
        id: TypeId,
        expr: &mut Expr,
        span: Span,
    ) -> Option<TokenStream> {
        let ty = self.function.ty(id);
        let has_adt = !adt_parts(quote!(), ty).is_empty();
        let mut simple = |this: &mut Self, check: &str| {
            let (value, check) = (this.capture(expr, span), Ident::new(check, span));
            Some(quote_spanned!(span=> __confirm::#check(#value);))
        };
        match kind {
            ClaimKind::Integer => simple(self, "integer"),
            ClaimKind::RightFirst => simple(self, "right_first"),
            ClaimKind::Dereferenced if matches!(ty, Type::Adt(_)) => simple(self, "reference"),
            ClaimKind::Variant { is_table } => {
                let (value, entry) = (self.capture(expr, span), entry(is_table, span));
                let own = quote_spanned!(span=> #value #entry);
                // An array's items have one type, so this checks that the variants share an enum.
                let first = self.variants.entry(id.0).or_insert_with(|| own.clone());
                Some(quote_spanned!(span=> __confirm::variant([#first, #own][0]);))
            }
            ClaimKind::Constant { is_table } if has_adt => {
                let (value, entry) = (self.capture(expr, span), entry(is_table, span));
                Some(has_layouts(&quote!(#value #entry), ty, span))
            }
            ClaimKind::Compared if has_adt => Some(self.derived_eq(expr, ty, span)),
            // Rust skips a private field, and looks for one in the `Deref` target.
            ClaimKind::Field(member) if matches!(ty, Type::Adt(_)) => {
                let value = self.capture(expr, span);
                let value = referent(quote!(#value));
                Some(quote_spanned!(span=> _ = __confirm::fields(#value).#member;))
            }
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
                let (value, ty) = (self.capture(expr, span), ty.as_prim()?);
                Some(quote_spanned!(span=> let _: #ty = #value;))
            }
            ClaimKind::Dereferenced
            | ClaimKind::Constant { .. }
            | ClaimKind::Compared
            | ClaimKind::Field(_) => None,
        }
    }

    /// The full path of the built-in function that `Owner::name` was assumed to be.
    fn associated(&self, path: &Expr, owner: Prim, name: &Ident) -> TokenStream {
        let (runtime, spelling) = (runtime(), name.to_string());
        let generic = self.names.float().filter(|float| is_owned_by(path, float));
        let ty = generic.map_or(quote!(#owner), |float| quote!(#float));
        let converts = spelling.strip_prefix("from_").and_then(Prim::named).is_some();
        match spelling.as_str() {
            "from" => quote!(<#ty as ::core::convert::From<_>>::from),
            _ if generic.is_some() || converts => quote!(<#ty as #runtime::Float>::#name),
            _ if is_ord_method(&spelling, owner) => quote!(<#ty as ::core::cmp::Ord>::#name),
            _ => quote!(<#ty>::#name),
        }
    }

    /// Checks that `receiver.method(..)` reaches the built-in method.
    fn method(&mut self, receiver: &mut Expr, ty: &Type, method: &Ident) -> Option<TokenStream> {
        let (name, span) = (method.to_string(), method.span());
        match name.as_str() {
            // Method lookup finds these first, so a user's method would be an ambiguity error.
            "into" => return None,
            _ if ty.as_prim().is_some_and(|prim| is_ord_method(&name, prim)) => return None,
            "clone" => {
                let ty = self.path_to(ty)?;
                let both = quote_spanned!(span=> __confirm::Both(<#ty>::clone, <#ty as ::core::clone::Clone>::clone));
                return Some(quote_spanned!(span=> _ = __confirm::built_in(#both);));
            }
            _ => {}
        }
        let value = self.capture(receiver, span);
        let args = vec![quote!(loop {}); arity(&name)];
        let probe = |step| {
            let both = quote_spanned!(span=> __confirm::Both(#step.#method(#(#args),*), __confirm::Absent));
            quote_spanned!(span=> _ = __confirm::built_in(#both);)
        };
        let steps = quote_spanned!(span=> __confirm::Steps(#value));
        let probed = probe(quote_spanned!(span=> __step));
        let reference = quote_spanned!(span=> let (__step, #value) = #steps.__split(); #probed);
        let no_third = quote_spanned!(span=> __confirm::few_references(#steps.__split().0););
        let last = match name.as_str() {
            "iter" | "iter_mut" | "len" => probe(quote_spanned!(span=> #steps.__array())),
            _ => self.on_number(receiver, &value, method),
        };
        Some(quote!({ #reference #reference #no_third #last }))
    }

    /// Checks that the method is the number's own, or else that of `Float`.
    fn on_number(&mut self, receiver: &mut Expr, value: &Ident, method: &Ident) -> TokenStream {
        let span = method.span();
        let inherent = if method == "to_f32" || method == "to_f64" {
            quote!(__confirm::NoInherent)
        } else {
            // Check at the call site, since a later use may yet decide a literal's type.
            let number = referent(quote!(#value));
            let mut call = Expr::Verbatim(quote_spanned!(span=> #number.to_ne_bytes()));
            let result = self.capture(&mut call, span);
            *receiver = Expr::Verbatim(quote!(({ _ = #receiver; _ = #call; #value })));
            quote!(#result)
        };
        let of_float = match method == "to_bits" {
            true => quote!(__confirm::NoFloat),
            false => quote_spanned!(span=> #value.__is_float()),
        };
        quote_spanned!(span=> __confirm::reaches_built_in((#inherent, #of_float));)
    }

    /// Checks that each struct and enum in `left` has a derived `==`, as patterns need too.
    fn derived_eq(&mut self, left: &mut Expr, ty: &Type, span: Span) -> TokenStream {
        let value = self.capture(left, span);
        let parts = adt_parts(quote!(#value), ty).into_iter().map(|(part, _)| referent(part));
        quote_spanned! {span=>
            #(if let <_ as __confirm::Marked>::SAMPLE = #parts {})*
        }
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

    /// `ty` as Rust tokens, if the kernel names a path for each struct and enum in it.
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

fn entry(is_table: bool, span: Span) -> TokenStream {
    if is_table { quote_spanned!(span=> [0]) } else { quote!() }
}

/// An expression for `value` with up to two references removed.
fn referent(value: TokenStream) -> TokenStream {
    quote_spanned!(value.span()=> __confirm::Steps(__confirm::Steps(#value).__split().1).__split().1)
}

fn is_ord_method(method: &str, on: Prim) -> bool {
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
