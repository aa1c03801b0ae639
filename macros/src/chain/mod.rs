//! Passes signatures and layouts between `#[kernel]` items, in any module or crate.
//!
//! A macro sees only its own item. So each `#[kernel]` item also defines a `macro_rules` macro of
//! its own name, which the same `use` imports. That macro appends the item's [`Interface`] to its
//! input and calls the next macro named there:
//!
//! ```text
//! Affine! { [relu] [resume] STATE }
//! relu!   { [resume] STATE {Affine's layout} }
//! resume! { STATE {Affine's layout} {relu's signature} }
//! ```
//!
//! What only lowering can discover, such as the type that a method is called on, is a [`Request`].
//! That starts another chain, at whose end the item is lowered again.

mod interface;
mod member;

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, PoisonError};

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{Ident, Path, Visibility};

pub use self::interface::{Interface, decode_receiver, encode_receiver, number, paths};
pub use self::member::{MemberKey, projection};
use crate::runtime;

/// Interfaces that lowering has found that it needs.
pub enum Request {
    /// Those of items that may well lack `#[kernel]`, which are then [`Interface::Unmarked`].
    Items(Vec<Path>),
    Member(MemberKey),
}

/// Macros that are in scope without a `use`. An item of the same name must not shadow them.
const RESERVED_NAMES: &str = "assert assert_eq assert_ne cfg cfg_select column compile_error concat \
    dbg debug_assert debug_assert_eq debug_assert_ne env eprint eprintln file format format_args \
    include include_bytes include_str kernel line matches module_path option_env panic print \
    println stringify thread_local todo unimplemented unreachable vec write writeln";

pub fn is_reserved(name: &Ident) -> bool {
    let name = name.to_string();
    RESERVED_NAMES.split(' ').any(|reserved| name == reserved)
}

pub fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A number for one declaration, the same in every build, since errors can show it. Macro-made items
/// can share a place, so it counts those.
pub fn unique_id(span: Span) -> u64 {
    static COUNTS: Mutex<BTreeMap<u64, usize>> = Mutex::new(BTreeMap::new());

    let krate = ["CARGO_CRATE_NAME", "CARGO_BIN_NAME", "CARGO_PKG_VERSION"].map(std::env::var_os);
    let position =
        proc_macro::is_available().then(|| (span.unwrap().line(), span.unwrap().column()));
    let place = hash(&(krate, position));
    let mut counts = COUNTS.lock().unwrap_or_else(PoisonError::into_inner);
    hash(&(place, *counts.entry(place).and_modify(|count| *count += 1).or_default()))
}

/// Defines a macro that appends `interface` to its input and calls the next macro.
fn define(name: &Ident, is_exported: bool, interface: &Interface) -> TokenStream {
    let export = is_exported.then(|| quote!(#[macro_export]));
    quote! {
        #[doc(hidden)]
        #[allow(unused_macros, non_local_definitions)]
        #export
        macro_rules! #name {
            ([$($next:tt)*] $($state:tt)*) => { $($next)*! { $($state)* #interface } };
        }
    }
}

/// Defines the macro `name!` for an item.
pub fn publish(visibility: &Visibility, name: &Ident, interface: &Interface) -> TokenStream {
    if is_reserved(name) {
        return TokenStream::new();
    }
    // Exported macros share the crate's root.
    let unique = format_ident!("__kernwise_{}_{:x}", name.unraw(), unique_id(name.span()));
    let definition = define(&unique, matches!(visibility, Visibility::Public(_)), interface);
    quote! {
        #definition
        #[doc(hidden)]
        #[allow(unused_imports)]
        #visibility use #unique as #name;
    }
}

/// Starts a chain that calls `last!` with `state`, then the interfaces of `first` and `rest`.
pub fn gather(first: &Path, rest: &[Path], last: TokenStream, state: TokenStream) -> TokenStream {
    quote!(#first! { #([#rest])* [#last] #state })
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths = self.paths();
        write!(f, "{}", quote!(#(#paths),*))
    }
}

impl Request {
    /// The paths under which the interfaces are to be kept.
    pub fn paths(&self) -> Vec<Path> {
        match self {
            Self::Items(paths) => paths.clone(),
            Self::Member(key) => vec![key.path()],
        }
    }

    /// Brings the macros into scope, and passes their paths to `chains`, which calls [`gather`].
    pub fn gather(&self, chains: impl Fn(&Path, &[Path]) -> TokenStream) -> TokenStream {
        let body = match self {
            Self::Member(key) => key.import(|path| chains(path, &[])),
            // Importing an item that has no macro leaves the outer alias visible. The chain has a
            // block of its own, since rustc settles no import beside a macro that is still to expand.
            Self::Items(paths) => {
                let aliases = (0..paths.len()).map(|at| Path::from(format_ident!("__item{at}")));
                let (runtime, aliases) = (runtime(), Vec::from_iter(aliases));
                let chains = chains(&aliases[0], &aliases[1..]);
                quote! {
                    #(use #runtime::unmarked as #aliases;)*
                    const _: () = { #(use #paths as #aliases;)* const _: () = { #chains }; };
                }
            }
        };
        quote!(#[allow(unused, unreachable_pub, deprecated, clippy::all, clippy::pedantic)] const _: () = { #body };)
    }
}

/// Parses items, with nothing between them, to the end of `input`.
pub fn parse_all<T>(
    input: ParseStream,
    item: impl Fn(ParseStream) -> syn::Result<T>,
) -> syn::Result<Vec<T>> {
    std::iter::from_fn(|| (!input.is_empty()).then(|| item(input))).collect()
}
