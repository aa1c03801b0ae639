//! Looks up the interfaces of the `#[kernel]` items that an item depends on, by path.

use std::rc::Rc;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{BinOp, Expr, Ident, Path};

use super::dependencies::Dependencies;
use super::types::{EMPTY_ARRAY, literal_len, primitive_name, ungrouped, unsupported};
use crate::chain::{self, Interface, MemberKey, Request};
use crate::diagnostic::{Diagnostic, Result, refuse};
use crate::ir::{Adt, Len, Prim, Type};

/// Names from the standard library and its prelude, which are never `#[kernel]` items.
const STANDARD: &str = "std core alloc Box Err None Ok Option Result Self Some String Vec \
    Default From Into drop size_of";

pub fn is_capitalized(name: &Ident) -> bool {
    name.to_string().starts_with(char::is_uppercase)
}

/// The type in a path such as `Mode::Fast`.
pub fn owner(path: &Path) -> Option<Path> {
    let segments = path.segments.iter().take(path.segments.len().checked_sub(1)?);
    let owner = Path { leading_colon: path.leading_colon, segments: segments.cloned().collect() };
    is_capitalized(&owner.segments.last()?.ident).then_some(owner)
}

/// Whether `expr` is `owner::name` or `<owner>::name`.
pub fn is_owned_by(expr: &Expr, owner: &Ident) -> bool {
    let Expr::Path(syn::ExprPath { qself, path, .. }) = ungrouped(expr) else { return false };
    match qself {
        Some(qualified) => qualified.position == 0 && *owner == spelled(&qualified.ty),
        None => path.segments.len() == 2 && path.segments[0].ident == *owner,
    }
}

/// The enum of a path that, by Rust's naming conventions, is a variant and not a const.
pub fn enum_of(path: &Path) -> Option<Path> {
    let name = path.segments.last()?.ident.to_string();
    let is_camel_case = name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase);
    owner(path).filter(|_| is_camel_case)
}

/// Whether `path` could be a `#[kernel]` item. Any other has no macro for the chain to call, and
/// rustc's "cannot find macro" would hide our own error.
pub fn may_be_kernel_item(path: &Path) -> bool {
    let (Some(first), Some(last)) = (path.segments.first(), path.segments.last()) else {
        return false;
    };
    path.segments.iter().all(|segment| primitive_name(&segment.ident).is_none())
        && !STANDARD.split(' ').any(|name| first.ident == name)
        && owner(path).is_none()
        && !chain::is_reserved(&last.ident)
}

/// `path` without generic arguments, as a macro's or a hidden type's name.
pub fn strip_generics(path: &Path) -> Path {
    let segments =
        path.segments.iter().map(|segment| syn::PathSegment::from(segment.ident.clone()));
    Path { leading_colon: path.leading_colon, segments: segments.collect() }
}

pub fn same_path(a: &Path, b: &Path) -> bool {
    a.leading_colon.is_some() == b.leading_colon.is_some()
        && a.segments.iter().map(|s| &s.ident).eq(b.segments.iter().map(|s| &s.ident))
}

pub fn spelled(tokens: impl ToTokens) -> String {
    tokens.into_token_stream().to_string().replace(char::is_whitespace, "")
}

/// Whether a path is spelled as the type `name` of this module of the standard library.
pub fn is_standard_type(path: &Path, module: &str, name: &str) -> bool {
    let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
    names.next().is_some_and(|it| it == name) && names.next().is_none_or(|it| it == module)
}

/// An item's symbol table: the interface of each of its [`Dependencies`], and of what it has
/// requested since.
#[derive(Clone, Default)]
pub struct Names {
    interfaces: Vec<(Path, Interface)>,
    /// The paths of the types that need no `#[kernel]`.
    built_in: Vec<Path>,
    /// The generic parameter, and what it stands for.
    float: Option<(Ident, Type)>,
    lengths: Vec<(Expr, Prim)>,
}

impl Names {
    /// `interfaces` has one for each dependency, and then one for each path that was `requested`.
    pub fn new(deps: Dependencies, requested: &[Path], interfaces: Vec<Interface>) -> Self {
        let float = deps.float.map(|name| (name, Type::Float));
        let interfaces = deps.paths.into_iter().chain(requested.to_vec()).zip(interfaces).collect();
        Self { interfaces, built_in: deps.built_in, float, lengths: deps.lengths }
    }

    /// Gives every dependency a dummy type, to check a signature before any chain has run.
    pub fn assumed(deps: Dependencies) -> Self {
        let interfaces =
            vec![Interface::Type(Type::Adt(Rc::new(Adt::default()))); deps.paths.len()];
        Self::new(deps, &[], interfaces)
    }

    pub fn with_float(&self, prim: Prim) -> Self {
        let float = self.float.clone().map(|(name, _)| (name, Type::Prim(prim)));
        Self { float, ..self.clone() }
    }

    /// The generic parameter.
    pub fn float(&self) -> Option<&Ident> {
        self.float.as_ref().map(|(name, _)| name)
    }

    /// A function's const parameters, and then the other consts that its signature has as lengths.
    pub fn lengths(&self) -> &[(Expr, Prim)] {
        &self.lengths
    }

    /// Each type path in the item, except its generic parameter, and the type assumed for it.
    pub fn types(&self) -> impl Iterator<Item = (Path, Type)> {
        let built_in = self
            .built_in
            .iter()
            .filter(|path| path.get_ident().is_none_or(|it| self.float() != Some(it)));
        let paths = built_in.chain(self.interfaces.iter().map(|(path, _)| path));
        paths.filter_map(|path| match self.is_option(path) {
            true => Some((syn::parse_quote!(#path<()>), Type::Option(Type::UNIT.into()))),
            false => Some((path.clone(), self.known_type(path)?)),
        })
    }

    /// `ty` as Rust tokens, if the item names a path for each struct and enum in it.
    pub fn spell(&self, ty: &Type) -> Option<TokenStream> {
        let parts =
            || ty.parts().into_iter().map(|part| self.spell(part)).collect::<Option<Vec<_>>>();
        Some(match ty {
            Type::Prim(prim) => quote!(#prim),
            Type::Tuple(_) => parts().map(|items| quote!((#(#items,)*)))?,
            Type::Array(_, Len::Known(len)) => parts().map(|item| quote!([#(#item)*; #len]))?,
            Type::Option(_) => parts().map(|value| quote!(::core::option::Option<#(#value)*>))?,
            Type::Adt(adt) => {
                let is_same = |it: &Type| matches!(it, Type::Adt(it) if it == adt && it.origin.id == adt.origin.id);
                self.types().find(|(_, it)| is_same(it))?.0.into_token_stream()
            }
            Type::Array(..) | Type::Float => return None,
        })
    }

    pub fn any_refused(&self) -> bool {
        self.interfaces.iter().any(|(_, interface)| matches!(interface, Interface::Refused))
    }

    pub fn get(&self, path: &Path) -> Option<&Interface> {
        let found = self.interfaces.iter().find(|(known, _)| same_path(known, path));
        found.map(|(_, interface)| interface)
    }

    /// Asks for the interfaces at any of `paths` that are not known yet.
    pub fn request(&self, paths: impl Iterator<Item = Path>) -> Result<()> {
        let mut unknown = Vec::new();
        for path in paths.filter(|path| self.get(path).is_none()) {
            if !unknown.iter().any(|seen| same_path(seen, &path)) {
                unknown.push(strip_generics(&path));
            }
        }
        if unknown.is_empty() { Ok(()) } else { Err(Diagnostic::Needs(Request::Items(unknown))) }
    }

    /// Like [`Self::get`], but asks for the interface if the path could have one.
    pub fn probe(&self, path: &Path) -> Result<Option<&Interface>> {
        self.request(may_be_kernel_item(path).then(|| path.clone()).into_iter())?;
        Ok(self.get(path))
    }

    pub fn member(&self, key: &MemberKey) -> Result<&Interface> {
        self.get(&key.path()).ok_or_else(|| Diagnostic::Needs(Request::Member(key.clone())))
    }

    /// An enum that the item names, and that has this variant.
    pub fn enum_with(&self, variant: &Ident) -> Option<&Type> {
        self.interfaces.iter().find_map(|(_, interface)| match interface {
            Interface::Type(ty @ Type::Adt(adt)) => {
                adt.variant(&variant.unraw().to_string()).map(|_| ty)
            }
            _ => None,
        })
    }

    pub fn is_option(&self, path: &Path) -> bool {
        is_standard_type(path, "option", "Option") && self.get(path).is_none()
    }

    /// The 16-bit float that a path ends in, from whichever crate it comes.
    pub fn half(&self, path: &Path) -> Option<Prim> {
        Prim::named(&path.segments.last()?.ident.to_string()).filter(|prim| prim.is_half())
    }

    /// The type that a single name stands for, if it is a primitive or the generic parameter.
    pub fn simple_type(&self, name: &Ident) -> Option<Type> {
        let float = self.float.as_ref().filter(|(float, _)| float == name);
        float.map(|(_, ty)| ty.clone()).or_else(|| Prim::named(&name.to_string()).map(Type::Prim))
    }

    fn known_type(&self, path: &Path) -> Option<Type> {
        let simple = path.get_ident().and_then(|name| self.simple_type(name));
        simple.or(self.half(path).map(Type::Prim)).or_else(|| match self.get(path) {
            Some(Interface::Type(ty)) => Some(ty.clone()),
            None if may_be_kernel_item(path) && path.segments.len() == 1 => None,
            None | Some(Interface::Unmarked) => {
                is_standard_type(path, "cmp", "Ordering").then(Type::ordering)
            }
            Some(_) => None,
        })
    }

    pub fn ty(&self, path: &Path) -> Result<Type> {
        let has_args = path.segments.iter().any(|segment| !segment.arguments.is_none());
        if let Some(ty) = self.known_type(path) {
            return Ok(ty);
        }
        let name = path.segments.last().and_then(|last| primitive_name(&last.ident));
        match if has_args { None } else { self.probe(path)? } {
            Some(Interface::Unmarked) => refuse(
                path,
                format!("a kernel cannot see `{}`; put `#[kernel]` on it", spelled(path)),
            ),
            Some(_) => Err(Diagnostic::IllTyped(path.span())),
            None => refuse(path, unsupported(name.unwrap_or(&spelled(path)))),
        }
    }

    /// An array's length as it is written in a signature or a type's declaration.
    pub fn len(&self, written: &Expr) -> Result<Len> {
        if let Some(len) = literal_len(written)? {
            return Ok(Len::Known(len));
        }
        match (
            self.lengths.iter().position(|(it, _)| same_len(it, written)),
            self.evaluate(written),
        ) {
            (Some(index), _) => Ok(Len::Const(index)),
            (None, Some(0)) => refuse(written, EMPTY_ARRAY),
            (None, Some(len)) => Ok(Len::Known(len)),
            (None, None) => refuse(
                written,
                "`#[kernel]` cannot work out this length; use numbers, arithmetic and `#[kernel]` consts",
            ),
        }
    }

    /// The value of integer arithmetic on numbers and `#[kernel]` consts. rustc checks it later.
    pub fn evaluate(&self, expr: &Expr) -> Option<usize> {
        match bare(expr) {
            Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(digits), .. }) => {
                digits.base10_parse().ok()
            }
            Expr::Cast(cast) => self.evaluate(&cast.expr),
            Expr::Path(path) => {
                if let Interface::Const(_, value) = self.get(&path.path)? {
                    *value
                } else {
                    None
                }
            }
            Expr::Binary(binary) => {
                let (left, right) = (self.evaluate(&binary.left)?, self.evaluate(&binary.right)?);
                match binary.op {
                    BinOp::Add(_) => left.checked_add(right),
                    BinOp::Sub(_) => left.checked_sub(right),
                    BinOp::Mul(_) => left.checked_mul(right),
                    BinOp::Div(_) => left.checked_div(right),
                    BinOp::Shl(_) => left.checked_shl(right.try_into().ok()?),
                    BinOp::Shr(_) => left.checked_shr(right.try_into().ok()?),
                    _ => None,
                }
            }
            _ => None,
        }
    }
}

/// A const expression without the parentheses or braces around it.
pub fn bare(expr: &Expr) -> &Expr {
    match ungrouped(expr) {
        whole @ Expr::Block(block) => match &block.block.stmts[..] {
            [syn::Stmt::Expr(only, None)] => bare(only),
            _ => whole,
        },
        other => other,
    }
}

pub fn same_len(a: &Expr, b: &Expr) -> bool {
    spelled(bare(a)) == spelled(bare(b))
}
