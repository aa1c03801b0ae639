//! Finds the methods, operators and consts of `#[kernel] impl`s from a type alone.
//!
//! A caller may have no path to the type, or to the module of the `impl`. But the type's macro gives
//! it `$crate`, so each member's macro is exported to the crate's root, under a name that the
//! caller can work out.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{format_ident, quote};
use syn::{Ident, Path};

use super::{Interface, define, hash};
use crate::back::namer::sanitize;
use crate::ir::{Origin, Type};
use crate::runtime;

#[derive(Clone, Debug)]
pub struct MemberKey {
    /// As the user would write it, such as `Vec3::dot`.
    pub name: String,
    /// The macro's name, which is also all that rustc's error says if there is no such member.
    ident: Ident,
    id: u64,
    /// The crates that may have the `impl`.
    crates: Vec<TokenTree>,
}

/// One of the associated types of the runtime's `Member`, for the key with this `id`.
pub fn projection(id: u64, name: &str) -> TokenStream {
    let (runtime, name) = (runtime(), format_ident!("{name}"));
    quote!(<#runtime::Key<#id> as #runtime::Member<_, _, _>>::#name)
}

impl MemberKey {
    /// The key of the source of a function that its callers inline.
    pub fn of_body(Origin { id, krate }: &Origin, span: Span) -> Self {
        let ident = format_ident!("body_{id:x}", span = span);
        Self { name: ident.to_string(), ident, id: *id, crates: krate.iter().cloned().collect() }
    }

    /// The key of a method, an associated function or a const.
    pub fn named(owner: &Type, member: &str, span: Span) -> Self {
        Self::new(format!("{owner}::{member}"), &[owner], span)
    }

    /// The key of a trait that a type may implement for several arguments, as `Mul` or `From`.
    pub fn of_trait(owner: &Type, name: &str, argument: Option<&Type>, span: Span) -> Self {
        let generic = argument.map(|argument| format!("<{argument}>")).unwrap_or_default();
        let types = Vec::from_iter([owner].into_iter().chain(argument));
        Self::new(format!("impl {name}{generic} for {owner}"), &types, span)
    }

    fn new(name: String, types: &[&Type], span: Span) -> Self {
        let origins = types.iter().filter_map(|ty| {
            ty.find(&|ty| if let Type::Adt(adt) = ty { Some(adt.origin.clone()) } else { None })
        });
        let (ids, crates): (Vec<_>, Vec<_>) = origins.map(|it| (it.id, it.krate)).unzip();
        // A trait's `impl` for a number is found only in its own crate, and others may have its like.
        let krate = ids.is_empty().then(|| std::env::var_os("CARGO_CRATE_NAME"));
        let id = hash(&(&name, ids, krate));
        let ident = format_ident!("{}_{:08x}", sanitize(&name), id as u32, span = span);
        Self { name, ident, id, crates: crates.into_iter().flatten().collect() }
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    /// Whether one of its types is a `#[kernel]` struct or enum.
    pub fn has_crate(&self) -> bool {
        !self.crates.is_empty()
    }

    pub fn is_of_trait(&self) -> bool {
        self.name.starts_with("impl ")
    }

    pub fn path(&self) -> Path {
        self.ident.clone().into()
    }

    pub fn projection(&self, name: &str) -> TokenStream {
        projection(self.id, name)
    }

    pub fn publish(&self, interface: &Interface) -> TokenStream {
        define(&self.ident, true, interface)
    }

    /// Makes the macro reachable, and passes its path to `chains`.
    ///
    /// In its own crate, a generated macro is reachable only through a glob. The call beside that
    /// glob has rustc wait until the `impl` has expanded, and not give up on the name.
    pub(super) fn import(&self, chains: impl Fn(&Path) -> TokenStream) -> TokenStream {
        let (runtime, Self { ident, crates, .. }) = (runtime(), self);
        let own_crate = crates.is_empty().then(|| {
            quote!(
                pub use crate::*;
            )
        });
        let module = Ident::new("any_impl_marked_kernel", ident.span());
        let chains = chains(&syn::parse_quote!(__members::#module::#ident));
        quote! {
            mod __members {
                pub mod #module {
                    #(pub use #crates::*;)*
                    #own_crate
                    super::#module::#ident! { [#runtime::nothing] }
                }
            }
            #chains
        }
    }
}
