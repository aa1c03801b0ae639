//! Compile errors: why an item cannot be a kernel.

use std::fmt::Display;

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::spanned::Spanned;

use crate::chain::Request;

pub type Result<T> = std::result::Result<T, Diagnostic>;

#[derive(Debug)]
pub enum Diagnostic {
    /// Valid Rust, perhaps, but outside the kernel language.
    Unsupported(syn::Error),
    /// Apparently invalid Rust. rustc explains that better, so this shows only if rustc is silent.
    IllTyped(Span),
    /// A refusal that may be only for want of a const's type, which `#[kernel]` on it would give.
    Untyped(syn::Error),
    /// No error yet: the item must be compiled again, with these interfaces too.
    Needs(Request),
}

pub const CANNOT_INFER: &str =
    "a kernel cannot work out the types here; spell them out with a `let`";

impl Diagnostic {
    pub fn into_compile_error(self) -> TokenStream {
        let error = match self {
            Self::Unsupported(error) | Self::Untyped(error) => error,
            Self::IllTyped(span) => syn::Error::new(span, CANNOT_INFER),
            Self::Needs(request) => syn::Error::new(request.paths()[0].span(), CANNOT_INFER),
        };
        error.into_compile_error()
    }
}

impl From<syn::Error> for Diagnostic {
    fn from(error: syn::Error) -> Self {
        Self::Unsupported(error)
    }
}

/// Returns an error that points at `tokens`. The message should say what to write instead.
pub fn refuse<T>(tokens: impl ToTokens, message: impl Display) -> Result<T> {
    Err(syn::Error::new_spanned(tokens, message).into())
}

pub fn refuse_at<T>(span: Span, message: impl Display) -> Result<T> {
    Err(syn::Error::new(span, message).into())
}

pub fn untyped<T>(span: Span, message: impl Display) -> Result<T> {
    Err(Diagnostic::Untyped(syn::Error::new(span, message)))
}

/// Turns a refusal into `None`, but not a need for more interfaces.
pub fn if_accepted<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(needs @ Diagnostic::Needs(_)) => Err(needs),
        result => Ok(result.ok()),
    }
}
