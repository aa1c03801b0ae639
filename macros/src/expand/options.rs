//! Parses the options in `#[kernel(..)]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Ident, Path, Token};

/// Where a kernel's derivative comes from.
#[derive(Clone)]
pub enum Grad {
    None,
    Auto,
    /// The kernel at this path returns the partial derivatives.
    Custom(Path),
    /// The kernel at this path is what `backward` launches.
    Backward(Path),
    /// There is no slope. This is for the runtime's `detach`.
    Detached,
}

impl Parse for Grad {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        if input.is_empty() {
            return Ok(Self::None);
        }
        let unknown =
            input.error("write `#[kernel]`, `#[kernel(grad)]`, `#[kernel(grad = slope)]` or `#[kernel(backward = kernel)]`");
        let grad = match input.parse::<Ident>() {
            Ok(name) if name == "grad" => match input.parse::<Option<Token![=]>>()? {
                Some(_) => Self::Custom(input.parse()?),
                None => Self::Auto,
            },
            Ok(name) if name == "backward" && input.parse::<Token![=]>().is_ok() => {
                Self::Backward(input.parse()?)
            }
            Ok(name) if name == "__detached" => Self::Detached,
            _ => return Err(unknown),
        };
        if input.is_empty() { Ok(grad) } else { Err(unknown) }
    }
}

impl ToTokens for Grad {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(match self {
            Self::None => quote!(),
            Self::Auto => quote!(grad),
            Self::Custom(slope) => quote!(grad = #slope),
            Self::Backward(kernel) => quote!(backward = #kernel),
            Self::Detached => quote!(__detached),
        });
    }
}

impl Grad {
    pub fn is_wanted(&self) -> bool {
        matches!(self, Self::Auto | Self::Custom(_))
    }
}
