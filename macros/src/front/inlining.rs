//! Functions that take or return a closure, an iterator or a slice. None of those exists at run
//! time, so such a function is inlined in each caller, from source that its interface carries.
//!
//! Its names mean nothing where it is called. So it is first lowered where it stands, on
//! [`placeholder`](super::placeholder)s. That has rustc confirm it, and finds the consts and the
//! kernels that it names, which `expand` exports under names that a caller can work out.

use std::rc::Rc;

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::visit::{self, Visit};
use syn::{Ident, ItemFn};

use super::closure::{Closure, Code};
use super::dependencies::Dependencies;
use super::names::{Names, spelled};
use super::scope::Scopes;
use super::types::{referent, typed_params};
use super::{Lowerer, Source, Value};
use crate::chain::{self, Interface};
use crate::diagnostic::{Diagnostic, Result, untyped};
use crate::ir::{Constant, ConstantOrigin, Prim, TypeId};

pub struct Inlined {
    /// Keys what the function exports.
    pub id: u64,
    pub item: ItemFn,
    /// What its lowering asked for beyond its dependencies, and the interfaces of both.
    pub requested: Vec<syn::Path>,
    pub interfaces: Vec<Interface>,
    /// Its names where its generic float is `f32`, and where that is `f64`.
    names: [Names; 2],
}

impl Inlined {
    pub fn new(
        id: u64,
        item: ItemFn,
        requested: Vec<syn::Path>,
        interfaces: Vec<Interface>,
    ) -> Self {
        let deps = Dependencies::of(&syn::Item::Fn(item.clone()), true);
        let names = Names::new(deps, &requested, interfaces.clone());
        let names = [Prim::F32, Prim::F64].map(|float| names.with_float(float));
        Self { id, item, requested, interfaces, names }
    }
}

/// What names mean in some code: that of the kernel itself, or of one use of an inlined function.
pub struct Namespace<'a> {
    pub function: Option<&'a Inlined>,
    pub float: Option<TypeId>,
    /// The arguments for its const parameters.
    pub consts: Vec<TypeId>,
}

pub fn is_inlined(signature: &syn::Signature) -> bool {
    struct Finder(bool);

    impl Visit<'_> for Finder {
        fn visit_type(&mut self, ty: &syn::Type) {
            use syn::Type::{FnPtr, ImplTrait, Slice, TraitObject};
            self.0 |= matches!(ty, FnPtr(_) | ImplTrait(_) | Slice(_) | TraitObject(_));
            visit::visit_type(self, ty);
        }
    }

    let mut finder =
        Finder(matches!(&signature.output, syn::ReturnType::Type(_, ty) if referent(ty).1));
    finder.visit_signature(signature);
    finder.0
}

/// The name under which a constant is exported, for one instance of a generic function.
pub fn export_name(rust: &TokenStream, float: Option<Prim>, is_length: bool) -> Ident {
    format_ident!("__export_{:x}", chain::hash(&(spelled(rust), float, is_length)))
}

/// The key under which a function exports the kernel that it calls by `path`.
pub fn callee_key(function: u64, path: &TokenStream) -> u64 {
    chain::hash(&(function, spelled(path)))
}

impl<'a> Lowerer<'a> {
    /// Runs `work` in other scopes. Those of the library leave the namespace as it is.
    pub(super) fn within<T>(
        &mut self,
        scopes: &Scopes,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut scopes = scopes.clone();
        scopes.namespace = scopes.namespace.or(self.scopes.namespace);
        let names = self.names_in(&scopes);
        let outer = (
            std::mem::replace(&mut self.scopes, scopes),
            std::mem::replace(&mut self.names, names),
        );
        let result = work(self);
        (self.scopes, self.names) = outer;
        result
    }

    pub(super) fn namespace(&self, scopes: &Scopes) -> &Namespace<'a> {
        &self.namespaces[scopes.namespace.unwrap_or(0)]
    }

    pub(super) fn names_in(&self, scopes: &Scopes) -> &'a Names {
        let is_double = self.float_in(scopes) == Some(Prim::F64);
        self.namespace(scopes)
            .function
            .map_or(self.own_names, |it| &it.names[usize::from(is_double)])
    }

    fn float_in(&self, scopes: &Scopes) -> Option<Prim> {
        self.types.as_prim(self.namespace(scopes).float?)
    }

    /// Whether this code is in the kernel itself, and so is for its own checks to confirm.
    pub(super) fn is_own(&self) -> bool {
        self.is_users() && !self.scopes.is_foreign()
    }

    pub(super) fn call_inlined(
        &mut self,
        namespace: usize,
        args: Vec<Value>,
        span: Span,
    ) -> Result<Value> {
        let Namespace { function, float, .. } = self.namespaces[namespace];
        let Inlined { item, names, .. } = function.ok_or(Diagnostic::IllTyped(span))?;
        if let (Some(float), Some(name)) =
            (float.filter(|it| !self.types.is_decided(*it)), names[0].float())
        {
            // The body is lowered for one float. A wrong guess fails to unify with a parameter.
            let generic =
                typed_params(&item.sig).zip(&args).filter(|(param, _)| mentions(&param.ty, name));
            let Some(prim) = generic.filter_map(|(_, arg)| self.float_of(arg)).next() else {
                return untyped(
                    span,
                    "a kernel cannot infer this call's float type; write it, as in `f::<f32>(x)`",
                );
            };
            let prim = self.types.prim(prim);
            self.types.unify(float, prim, span)?;
        }
        let scopes = Scopes::of_namespace(namespace);
        let result = self.inline(
            &Closure::function(Rc::new(Code::of(item)), scopes, Source::User),
            args,
            span,
        )?;
        Ok(self.settled(result))
    }

    fn float_of(&self, value: &Value) -> Option<Prim> {
        let ty = if let Value::Slice(slice) = value { slice.item } else { value.referent()?.ty };
        let ty = self.types.is_decided(ty).then(|| self.types.resolved(ty))?;
        ty.find(&|ty| ty.as_prim().filter(|prim| prim.is_float()))
    }

    /// A length that is written in `scopes`, as Rust that means the same here.
    pub(super) fn imported_length(&self, rust: TokenStream, scopes: &Scopes) -> TokenStream {
        self.export(rust, scopes, true)
    }

    fn export(&self, rust: TokenStream, scopes: &Scopes, is_length: bool) -> TokenStream {
        let Some(function) = self.namespace(scopes).function else { return rust };
        let (exports, name) = (
            chain::projection(function.id, "Kernel"),
            export_name(&rust, self.float_in(scopes), is_length),
        );
        quote!(<#exports>::#name)
    }

    /// Likewise for the hidden type of a kernel.
    pub(super) fn imported_callee(&self, path: TokenStream) -> TokenStream {
        let function = self.namespace(&self.scopes).function;
        function.map_or(path.clone(), |it| chain::projection(callee_key(it.id, &path), "Kernel"))
    }

    /// Likewise for any other constant. `spell` gives the Rust for a const argument.
    pub(super) fn imported_constant(
        &self,
        constant: Constant,
        scopes: &Scopes,
        spell: impl Fn(TypeId) -> Result<TokenStream>,
    ) -> Result<Constant> {
        let consts = self
            .namespace(scopes)
            .consts
            .iter()
            .map(|it| spell(*it))
            .collect::<Result<Vec<_>>>()?;
        let function = self.export(constant.rust, scopes, false);
        let (rust, origin) = (quote!(#function::<#({ #consts }),*>()), ConstantOrigin::Imported);
        Ok(Constant { rust, origin, checks: Vec::new(), ..constant })
    }
}

fn mentions(ty: &syn::Type, name: &Ident) -> bool {
    quote!(#ty)
        .to_string()
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .any(|word| name == word)
}
