//! Finds the `#[kernel]` items that an item depends on, and looks up their interfaces by path.

use std::rc::Rc;

use quote::ToTokens;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Expr, Ident, Path};

use super::types::{primitive_name, ungrouped, unsupported};
use crate::chain::{self, Interface};
use crate::diagnostic::{Diagnostic, Result, refuse};
use crate::ir::{Adt, Prim, Type};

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
fn may_be_kernel_item(path: &Path) -> bool {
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

/// The paths of the types and functions that some syntax names, each once, in a fixed order.
pub struct Dependencies {
    pub paths: Vec<Path>,
    /// The primitive types that the syntax names.
    primitives: Vec<Ident>,
    /// The item's generic parameter.
    float: Option<Ident>,
}

impl Dependencies {
    pub fn new(generics: &syn::Generics) -> Self {
        let float = generics.type_params().next().map(|param| param.ident.clone());
        Self { paths: Vec::new(), primitives: Vec::new(), float }
    }

    pub fn add(&mut self, path: &Path) {
        let is_float = self.float.as_ref().is_some_and(|float| path.is_ident(float));
        if may_be_kernel_item(path)
            && !is_float
            && !self.paths.iter().any(|seen| same_path(seen, path))
        {
            self.paths.push(strip_generics(path));
        }
    }
}

impl Visit<'_> for Dependencies {
    fn visit_type_path(&mut self, ty: &syn::TypePath) {
        if ty.qself.is_none() && ty.path.segments.iter().all(|segment| segment.arguments.is_none())
        {
            self.add(&ty.path);
        }
        let primitive = ty.path.get_ident().filter(|name| Prim::named(&name.to_string()).is_some());
        if let Some(name) = primitive.filter(|name| !self.primitives.contains(name)) {
            self.primitives.push(name.clone());
        }
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let Expr::Path(callee @ syn::ExprPath { qself: None, .. }) = ungrouped(&call.func) {
            self.add(&callee.path);
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_expr_path(&mut self, expr: &syn::ExprPath) {
        if let Some(owner) = enum_of(&expr.path) {
            self.add(&owner);
        }
        visit::visit_expr_path(self, expr);
    }

    fn visit_expr_struct(&mut self, literal: &syn::ExprStruct) {
        self.add(&literal.path);
        visit::visit_expr_struct(self, literal);
    }

    fn visit_pat_struct(&mut self, pattern: &syn::PatStruct) {
        self.add(&pattern.path);
        visit::visit_pat_struct(self, pattern);
    }

    fn visit_pat_tuple_struct(&mut self, pattern: &syn::PatTupleStruct) {
        self.add(&pattern.path);
        visit::visit_pat_tuple_struct(self, pattern);
    }

    // rustc evaluates a `const` in the body, so it may name anything.
    fn visit_item(&mut self, _: &syn::Item) {}

    fn visit_generics(&mut self, _: &syn::Generics) {}
}

pub fn same_path(a: &Path, b: &Path) -> bool {
    a.leading_colon.is_some() == b.leading_colon.is_some()
        && a.segments.iter().map(|s| &s.ident).eq(b.segments.iter().map(|s| &s.ident))
}

pub fn spelled(tokens: impl ToTokens) -> String {
    tokens.into_token_stream().to_string().replace(' ', "")
}

/// An item's symbol table: the interface of each of its [`Dependencies`].
#[derive(Clone, Default)]
pub struct Names {
    interfaces: Vec<(Path, Interface)>,
    primitives: Vec<Ident>,
    /// The generic parameter, and what it stands for.
    float: Option<(Ident, Type)>,
}

impl Names {
    pub fn new(deps: Dependencies, interfaces: Vec<Interface>) -> Self {
        let float = deps.float.map(|name| (name, Type::Float));
        let interfaces = deps.paths.into_iter().zip(interfaces).collect();
        Self { interfaces, primitives: deps.primitives, float }
    }

    /// Gives every dependency a dummy type, to check a signature before any chain has run.
    pub fn assumed(deps: Dependencies) -> Self {
        let unknown = Adt { name: String::new(), fields: Vec::new(), derives_eq: false };
        let interfaces = vec![Interface::Type(Type::Adt(Rc::new(unknown))); deps.paths.len()];
        Self::new(deps, interfaces)
    }

    pub fn with_float(&self, prim: Prim) -> Self {
        let float = self.float.clone().map(|(name, _)| (name, Type::Prim(prim)));
        Self { float, ..self.clone() }
    }

    pub fn is_generic(&self) -> bool {
        self.float.is_some()
    }

    /// The generic parameter.
    pub fn float(&self) -> Option<&Ident> {
        self.float.as_ref().map(|(name, _)| name)
    }

    /// Each type path in the item, except its generic parameter, and the type assumed for it.
    pub fn types(&self) -> impl Iterator<Item = (Path, Type)> {
        let primitives = self.primitives.iter().filter(|name| self.float() != Some(name));
        let primitives =
            primitives.filter_map(|name| Some((name.clone().into(), self.simple_type(name)?)));
        primitives.chain(self.interfaces.iter().filter_map(|(path, interface)| match interface {
            Interface::Type(ty) => Some((path.clone(), ty.clone())),
            _ => None,
        }))
    }

    pub fn any_refused(&self) -> bool {
        self.interfaces.iter().any(|(_, interface)| matches!(interface, Interface::Refused))
    }

    pub fn get(&self, path: &Path) -> Option<&Interface> {
        let found = self.interfaces.iter().find(|(known, _)| same_path(known, path));
        found.map(|(_, interface)| interface)
    }

    /// The type that a single name stands for, if it is a primitive or the generic parameter.
    pub fn simple_type(&self, name: &Ident) -> Option<Type> {
        let float = self.float.as_ref().filter(|(float, _)| float == name);
        float.map(|(_, ty)| ty.clone()).or_else(|| Prim::named(&name.to_string()).map(Type::Prim))
    }

    pub fn ty(&self, path: &Path) -> Result<Type> {
        if let Some(ty) = path.get_ident().and_then(|name| self.simple_type(name)) {
            return Ok(ty);
        }
        match (self.get(path), path.segments.last()) {
            (Some(Interface::Type(ty)), _) => Ok(ty.clone()),
            (Some(_), _) => Err(Diagnostic::IllTyped(path.span())),
            (None, last) => {
                let primitive = last.and_then(|last| primitive_name(&last.ident));
                refuse(path, unsupported(primitive.unwrap_or(&spelled(path))))
            }
        }
    }
}
