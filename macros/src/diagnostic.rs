//! Compile errors: why an item cannot be a kernel.

use std::fmt::Display;

use proc_macro2::Span;
use quote::ToTokens;

pub type Result<T> = std::result::Result<T, Diagnostic>;

#[derive(Debug)]
pub enum Diagnostic {
    /// Valid Rust, perhaps, but outside the kernel language.
    Unsupported(syn::Error),
    /// Apparently invalid Rust. rustc explains that better, so this shows only if rustc is silent.
    IllTyped(Span),
}

pub const CANNOT_INFER: &str =
    "a kernel cannot work out the types here; spell them out with a `let`";

impl Diagnostic {
    pub fn into_error(self) -> syn::Error {
        match self {
            Self::Unsupported(error) => error,
            Self::IllTyped(span) => syn::Error::new(span, CANNOT_INFER),
        }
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
