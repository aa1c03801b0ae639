//! Lowers calls: finds what a path names, and applies any kind of function to its arguments.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::spanned::Spanned;
use syn::{Expr as Syntax, ExprPath, GenericArgument, Ident, PathArguments};

use super::assumption::{Claim, NodeId};
use super::check::ALLOCATION;
use super::closure::Closure;
use super::hoist::{Hoisted, Origin};
use super::infer::{Bound, Term};
use super::library::{self, FUNCTIONS};
use super::names::{may_be_kernel_item, owner, spelled, strip_generics};
use super::placeholder::Typed;
use super::scope::Scopes;
use super::types::{primitive_name, ungrouped};
use super::variant::Constructor;
use super::{Lowerer, Value};
use crate::chain::{self, Interface};
use crate::diagnostic::{Diagnostic, Result, if_accepted, refuse, refuse_at};
use crate::ir::{Expr, Prim, TypeId};

#[allow(clippy::large_enum_variant, reason = "a kernel has few of these")]
pub enum Callable {
    Closure(Closure),
    /// An index into the function's callees.
    Kernel(usize),
    /// An index into the namespaces.
    Inlined(usize),
    Typed(Typed),
    Constructor(Constructor),
    /// A row of the op table, and its `$T`.
    Row(Ident, TypeId),
    /// `from`, `into` or one of their kin, with the source's type and the target's.
    Conversion(TypeId, TypeId),
    /// `Owner::from`, which its argument's type decides between a conversion and a member.
    From(TypeId, Site),
    /// A library method that is named by its path, and the type that it is named on.
    Method(Ident, TypeId),
    Adapter(&'static str),
    /// An intrinsic, and its first arguments.
    Intrinsic(String, Vec<Value>),
    /// `default`, with its path and type unless it is named through the trait.
    Default(Option<(TokenStream, TypeId)>),
}

/// A path in the user's code, which may be called from elsewhere, as in `map(f32::sqrt)`.
#[derive(Clone)]
pub struct Site {
    pub expr: ExprPath,
    pub node: NodeId,
    pub scopes: Scopes,
}

/// The generic arguments at the end of a path, without lifetimes.
pub fn generic_args(path: &syn::Path) -> Vec<&GenericArgument> {
    match path.segments.last().map(|last| &last.arguments) {
        Some(PathArguments::AngleBracketed(list)) => without_lifetimes(list),
        _ => Vec::new(),
    }
}

pub fn without_lifetimes(list: &syn::AngleBracketedGenericArguments) -> Vec<&GenericArgument> {
    list.args.iter().filter(|arg| !matches!(arg, GenericArgument::Lifetime(_))).collect()
}

impl Lowerer<'_> {
    pub(super) fn site(&self, expr: &Syntax) -> Option<Site> {
        let node = ungrouped(expr);
        let Syntax::Path(expr) = node else { return None };
        Some(Site { expr: expr.clone(), node: NodeId::of(node), scopes: self.scopes.items() })
    }

    pub(super) fn call(&mut self, call: &syn::ExprCall) -> Result<Value> {
        let span = call.func.span();
        let Some(site) = self.site(&call.func).filter(|site| self.names_an_item(&site.expr.path))
        else {
            let function = self.in_place(&call.func)?;
            let args = self.in_order(None, &call.args)?;
            return self.call_value(function, args, span);
        };
        let callable = match site.expr.path.get_ident() {
            Some(name) if !self.is_users() && name != "Some" => {
                Callable::Intrinsic(name.to_string(), Vec::new())
            }
            _ => self.function_at(&site)?,
        };
        if let Some(constant) = self.converted_constant(&callable, &site, call) {
            return Ok(Value::Expr(constant));
        }
        let args = self.in_order(None, &call.args)?;
        let result = self.apply(&callable, args, span)?;
        self.apply_turbofish(&callable, &site.expr.path, &result)?;
        Ok(result)
    }

    /// Whether a callee is an item. A number that another macro expansion has named alike does not hide one.
    fn names_an_item(&self, path: &syn::Path) -> bool {
        match path.get_ident().and_then(|name| self.scopes.local(name)) {
            Some((value, Some(_))) => value.referent().is_some_and(|it| !self.is_hoisted(it)),
            _ => !self.is_named(path),
        }
    }

    /// Has rustc evaluate a conversion, so that `F::from_f64(0.5)` needs no `f64` on the device.
    fn converted_constant(
        &mut self,
        callable: &Callable,
        site: &Site,
        call: &syn::ExprCall,
    ) -> Option<Expr> {
        let (&(Callable::Conversion(_, to) | Callable::From(to, _)), 1) =
            (callable, call.args.len())
        else {
            return None;
        };
        let (to, name) = (self.types.as_prim(to)?, &site.expr.path.segments.last()?.ident);
        let constant = self.constant_call(to, &call.func, name, call.args.first()?)?;
        if let Callable::From(..) = callable {
            self.assumptions.add(site.node, Claim::Associated(to, name.clone()));
        }
        Some(constant)
    }

    /// Gives the result of `from_fn::<T, N, _>` its type. No other library function needs it.
    fn apply_turbofish(
        &mut self,
        callable: &Callable,
        path: &syn::Path,
        result: &Value,
    ) -> Result<()> {
        if let (Callable::Closure(_), Value::Expr(array), [GenericArgument::Type(item), len, _]) =
            (callable, result, &generic_args(path)[..])
        {
            let term = Term::Array(self.annotation(item)?, self.generic_const(len, Prim::Usize)?);
            let ty = self.types.add(term);
            self.types.unify(ty, array.ty, path.span())?;
        }
        Ok(())
    }

    /// Calls a closure, or a path that was taken for a const until now.
    pub(super) fn call_value(
        &mut self,
        function: Value,
        args: Vec<Value>,
        span: Span,
    ) -> Result<Value> {
        let origin =
            function.referent().and_then(|it| self.constant_of(it)).map(|it| it.origin.clone());
        match (function, origin) {
            (Value::Function(callable), _) => self.apply(&callable, args, span),
            (_, Some(Origin::Path(site))) => {
                let callable = self.within(&site.scopes, |this| this.function_at(&site))?;
                self.apply(&callable, args, site.expr.span())
            }
            _ => refuse_at(
                span,
                "a kernel cannot call a function that is chosen at run time; call each in its own branch",
            ),
        }
    }

    pub(super) fn apply(
        &mut self,
        callable: &Callable,
        args: Vec<Value>,
        span: Span,
    ) -> Result<Value> {
        let value = match callable {
            Callable::Closure(closure) => return self.inline(closure, args, span),
            Callable::Kernel(callee) => return self.call_kernel(*callee, args, span),
            Callable::Inlined(namespace) => return self.call_inlined(*namespace, args, span),
            Callable::Typed(typed) => return self.call_typed(typed, args, span),
            Callable::Method(name, owner) => return self.call_by_path(name, *owner, args),
            Callable::From(owner, site) => return self.call_from(*owner, site, args),
            Callable::Adapter(name) => return self.adapt(name, args, span),
            Callable::Intrinsic(name, first) => {
                return self.intrinsic(name, [first.clone(), args].concat(), span);
            }
            Callable::Constructor(constructor) => self.construct_from(constructor, args, span)?,
            Callable::Row(name, on) => {
                let operands = self.as_operands(args, span)?;
                self.op_on(&name.to_string(), *on, operands, name.span())?
            }
            Callable::Conversion(from, to) => {
                let value =
                    self.as_operands(args, span)?.pop().ok_or(Diagnostic::IllTyped(span))?;
                self.types.unify(*from, value.ty, value.span)?;
                self.convert(value, *to, span)
            }
            Callable::Default(own) => self.default(own.clone(), span),
        };
        Ok(Value::Expr(value))
    }

    /// Hoists a type's default, so that it may come from any `impl`.
    pub(super) fn default(&mut self, own: Option<(TokenStream, TypeId)>, span: Span) -> Expr {
        let is_by_trait = own.is_none();
        let (rust, ty) =
            own.unwrap_or_else(|| (TokenStream::new(), self.types.unknown(Bound::Any)));
        self.pending.defaults.extend(is_by_trait.then_some(self.pending.constants.len()));
        let constant = self.hoisted("default".into(), quote!(#rust()), ty, span);
        self.add_constant(Hoisted { origin: Origin::Default, ..constant })
    }

    /// The function that a path names.
    fn function_at(&mut self, site: &Site) -> Result<Callable> {
        let ExprPath { qself, path, .. } = &site.expr;
        let name = &path.segments.last().ok_or(Diagnostic::IllTyped(path.span()))?.ident;
        let is_named = |names: &[&str]| {
            path.segments.iter().any(|it| names.iter().any(|name| it.ident == name))
        };
        if is_named(&["Box", "String", "Vec"]) && !may_be_kernel_item(path) {
            return refuse(path, ALLOCATION);
        } else if name == "default" && qself.is_none() && is_named(&["Default"]) {
            self.assumptions
                .add(site.node, Claim::Standard(quote!(::core::default::Default::default)));
            return Ok(Callable::Default(None));
        } else if let Some(constructor) =
            qself.is_none().then(|| self.constructor(path, &site.scopes)).transpose()?.flatten()
        {
            if constructor.variant.is_none() {
                self.assumptions.add(site.node, Claim::Constructor(constructor.ty));
            }
            return Ok(Callable::Constructor(constructor));
        } else if let Some(owner) = self.owner_type(&site.expr)? {
            return self.associated(owner, name, site);
        }
        if let (None, Some(Interface::Function(signature))) = (qself, self.names.probe(path)?) {
            self.assumptions.add(site.node, Claim::Kernel(signature.clone(), None));
            let own = strip_generics(path);
            return self.callee(
                spelled(&own),
                self.imported_callee(own.to_token_stream()),
                signature,
                &generic_args(path),
            );
        }
        if let Some((module, function)) = library::standard_function(path) {
            let module = format_ident!("{module}");
            self.assumptions.add(site.node, Claim::Standard(quote!(::core::#module::#name)));
            return library::find(FUNCTIONS, function)
                .ok_or(Diagnostic::IllTyped(name.span()))?
                .callable(name.span());
        }
        let message = match spelled(&site.expr) {
            _ if chain::is_reserved(name) => {
                "a kernel that shares its name with a standard macro can \
                be launched, but not called by another; rename it"
                    .into()
            }
            _ if name == "Ok" || name == "Err" => {
                "kernels have no `Result`; use an `Option`".into()
            }
            name if name.starts_with("std::") || name.starts_with("core::") => {
                format!(
                    "kernels have no `{name}`; use a function from the reference, or write your own"
                )
            }
            name => format!(
                "a kernel cannot call `{name}`; put `#[kernel]` on it, or on its `impl` and type"
            ),
        };
        refuse(&site.expr, message)
    }

    /// The type in `f32::sqrt`, `Vec3::new` or `<[f32; 3]>::default`, if kernels have that type.
    fn owner_type(&mut self, ExprPath { qself, path, .. }: &ExprPath) -> Result<Option<TypeId>> {
        let parent = syn::Path {
            segments: path.segments.iter().take(path.segments.len() - 1).cloned().collect(),
            ..*path
        };
        let is_primitive =
            parent.segments.last().is_some_and(|last| primitive_name(&last.ident).is_some());
        match (qself, owner(path)) {
            (Some(qualified), _) => {
                (qualified.position == 0).then(|| self.annotation(&qualified.ty)).transpose()
            }
            (None, Some(owner)) if self.names.is_option(&owner) => {
                let value = self.types.unknown(Bound::Any);
                Ok(Some(self.types.add(Term::Option(value))))
            }
            (None, Some(owner)) => {
                Ok(if_accepted(self.names.ty(&owner))?.map(|ty| self.types.known(&ty)))
            }
            (None, None)
                if is_primitive
                    && (parent.segments.len() == 1 || self.names.half(&parent).is_some()) =>
            {
                Ok(Some(self.types.known(&self.names.ty(&parent)?)))
            }
            (None, None) => Ok(None),
        }
    }
}
