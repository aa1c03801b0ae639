//! Finds a method or an associated function by the type that it is called on: a row of the op table,
//! a definition in the `library`, or a member of a `#[kernel] impl`.

use proc_macro2::Span;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Expr as Syntax, GenericArgument, Ident, Lit};

use super::assumption::{Claim, Method};
use super::call::{Callable, Site, generic_args, without_lifetimes};
use super::check::ALLOCATION;
use super::compound::UNKNOWN_TYPE;
use super::infer::{Bound, Term};
use super::library::{self, Definition, Definitions};
use super::overload::operator_trait;
use super::{Lowerer, Value};
use crate::chain::MemberKey;
use crate::diagnostic::{Diagnostic, Result, untyped};
use crate::ir::{Expr, Prim, Receiver, Type, TypeId, ops};

pub fn unknown_method(name: &str) -> String {
    let advice = match name.rsplit("::").next().unwrap_or(name) {
        "collect" | "to_vec" | "to_string" | "to_owned" => return ALLOCATION.into(),
        "peekable" => "keep the last item in a variable",
        "ok_or" | "ok_or_else" | "map_err" | "try_fold" => {
            "they have no `Result`, so use an `Option`"
        }
        "as_mut" | "get_mut" | "first_mut" | "last_mut" => {
            "index the array, or match on `&mut option`"
        }
        _ => "use a method from the reference, or call a `#[kernel]` function",
    };
    format!("kernels have no `{name}`; {advice}")
}

/// Whether a number's method that kernels lack is the standard library's, by its first word.
fn is_standard_method(name: &str) -> bool {
    const FAMILIES: &str = "borrow carrying checked classify fmt hash overflowing saturating strict \
        unbounded unchecked wrapping eq ne lt le gt ge";
    const OTHERS: &str = "abs_sub to_int_unchecked to_owned to_string";
    let family = name.split('_').next().unwrap_or(name);
    FAMILIES.split(' ').any(|it| it == family)
        || OTHERS.split(' ').any(|it| it == name)
        || operator_trait(name).is_some()
}

/// A method, how it takes its receiver, and what rustc is to confirm.
struct Found {
    callable: Callable,
    takes: Option<Receiver>,
    claim: Option<Method>,
}

impl Found {
    fn intrinsic(name: &str, claim: Option<Method>) -> Self {
        Self { callable: Callable::Intrinsic(name.into(), Vec::new()), takes: None, claim }
    }

    fn defined(
        definition: &Definition,
        span: Span,
        claim: impl FnOnce(Receiver) -> Method,
    ) -> Result<Self> {
        let takes = definition.receiver();
        Ok(Self { callable: definition.callable(span)?, takes, claim: takes.map(claim) })
    }
}

impl Lowerer<'_> {
    pub(super) fn method_call(&mut self, call: &syn::ExprMethodCall) -> Result<Value> {
        let (name, span) = (&call.method, call.method.span());
        let written = call.turbofish.as_ref().map(without_lifetimes).unwrap_or_default();
        let mut receiver = match self.expr(&call.receiver)? {
            Value::Never => return Ok(Value::Never),
            receiver => receiver,
        };
        let Found { callable, takes, claim } = self.method(&mut receiver, name, &written)?;
        let sums = matches!(claim, Some(Method::Iterator)) && (name == "sum" || name == "product");
        if let Some(claim) = claim {
            self.assume(&call.receiver, Claim::Receiver(name.clone(), claim));
        }
        let receiver = self.as_receiver(receiver, takes, span)?;
        // The message of `expect` is for a panic, which a kernel cannot show.
        let has_text =
            |arg: &Syntax| matches!(arg, Syntax::Lit(it) if matches!(it.lit, Lit::Str(_)));
        let args = match name == "expect" && call.args.iter().all(has_text) {
            true => [receiver].into_iter().chain(call.args.iter().map(|_| Value::Unit)).collect(),
            false => self.in_order(Some(receiver), &call.args)?,
        };
        let result = self.apply(&callable, args, span)?;
        if let (true, Value::Expr(total)) = (sums, &result) {
            self.pending.width_matters.push(total.ty);
            if let [GenericArgument::Type(ty)] = written[..] {
                return self.coerce(result, ty);
            }
        }
        Ok(result)
    }

    fn as_receiver(
        &mut self,
        receiver: Value,
        takes: Option<Receiver>,
        span: Span,
    ) -> Result<Value> {
        match (takes, &receiver) {
            // An iterator that has a name and is `mut` has started, and any other is used up.
            (None, _) | (_, Value::Iterator(_)) => Ok(receiver),
            (Some(Receiver::Exclusive), _) => self.exclusive(receiver, span),
            _ => Ok(receiver.shared()),
        }
    }

    /// Finds a method, and turns `receiver` into the slice or iterator that it is a method of.
    fn method(
        &mut self,
        receiver: &mut Value,
        name: &Ident,
        written: &[&GenericArgument],
    ) -> Result<Found> {
        let spelling = name.unraw().to_string();
        let found = match (&*receiver, spelling.as_str()) {
            (Value::Expr(value) | Value::Borrowed(value), "clone") => {
                Some(Found::intrinsic("clone", Some(Method::Clone(value.ty))))
            }
            (_, "clone") => {
                Some(Found::intrinsic("clone", Some(Method::Standard(Receiver::Shared))))
            }
            (Value::Range(_), "contains") => {
                Some(Found::intrinsic("contains", Some(Method::Standard(Receiver::Shared))))
            }
            (Value::Range(_) | Value::Iterator(_), _) => {
                *receiver = Value::Iterator(self.iterator(receiver.clone(), name.span())?);
                iterator_method(&spelling, name.span())?
            }
            (Value::Expr(value) | Value::Borrowed(value), _)
                if self.is_overloaded(value) && name != "into" =>
            {
                Some(self.member_method(value.ty, name, written)?)
            }
            (Value::Slice(slice), "try_into") if !slice.is_exclusive => {
                Some(Found::intrinsic("slice_to_array", None))
            }
            (Value::Expr(_), "try_into") => Some(Found::intrinsic("fitted", None)),
            // Method lookup finds this first, so one of the user's would be an ambiguity error.
            (_, "into_iter") => Some(Found::intrinsic("into_iter", None)),
            _ => match receiver
                .referent()
                .map(|it| it.ty)
                .map(|ty| self.scalar_method(ty, name))
                .transpose()?
                .flatten()
            {
                Some(found) => Some(found),
                None => self.collection_method(receiver, name)?,
            },
        };
        let number = receiver.referent().map(|it| it.ty).and_then(|ty| self.types.as_prim(ty));
        match found {
            Some(found) => Ok(found),
            // An extension trait's method, unless the standard library has the name.
            None if number.is_some() && self.is_users() && !is_standard_method(&spelling) => {
                let number = self.type_of(receiver);
                self.member_method(number, name, written)
            }
            None if receiver.referent().is_some_and(|it| self.types.is_open(it.ty)) => {
                untyped(name.span(), UNKNOWN_TYPE)
            }
            None => untyped(name.span(), unknown_method(&spelling)),
        }
    }

    fn member_method(
        &mut self,
        owner: TypeId,
        name: &Ident,
        written: &[&GenericArgument],
    ) -> Result<Found> {
        let key =
            MemberKey::named(&self.types.resolved(owner), &name.unraw().to_string(), name.span());
        let (callable, signature) = self.member(&key, written)?;
        Ok(Found {
            callable,
            takes: signature.receiver,
            claim: Some(Method::Member(signature.clone(), key)),
        })
    }

    /// The library's methods for a type. A const's type may be unknown, and then the name decides.
    fn definitions_for(&self, ty: TypeId) -> &'static [Definitions] {
        match self.types.term(ty) {
            Term::Prim(Prim::Bool) => &[library::BOOLS],
            Term::Prim(prim) if prim.is_integer() => &[library::INTEGERS],
            Term::Prim(_) | Term::Unknown(Bound::Float) => &[library::FLOATS],
            Term::Unknown(Bound::Integer) => &[library::INTEGERS],
            Term::Unknown(Bound::Any) => &[library::FLOATS, library::INTEGERS, library::BOOLS],
            Term::Adt(_) => &[library::ORDERINGS],
            Term::Option(_) => &[library::OPTIONS],
            Term::Tuple(_) | Term::Array(..) | Term::Length(_) => &[],
        }
    }

    /// A method of a number, an `Ordering` or an `Option`.
    fn scalar_method(&mut self, ty: TypeId, name: &Ident) -> Result<Option<Found>> {
        let (spelling, is_number) =
            (name.to_string(), matches!(self.types.term(ty), Term::Prim(_) | Term::Unknown(_)));
        let by_value = Some(Method::Number(ty, Receiver::Value));
        if let "to_f32" | "to_f64" | "into" = spelling.as_str() {
            let to = Prim::named(spelling.trim_start_matches("to_"));
            let callable = Callable::Conversion(
                ty,
                self.types.add(to.map_or(Term::Unknown(Bound::Any), Term::Prim)),
            );
            return Ok(Some(Found { callable, takes: None, claim: to.and(by_value) }));
        }
        let is_row =
            is_number && ops::named(&spelling).is_some_and(|op| op.is_method || !self.is_users());
        let definition =
            self.definitions_for(ty).iter().find_map(|it| library::find(it, &spelling));
        if is_number && (is_row || definition.is_some()) && self.is_users() {
            self.pending.width_matters.push(ty);
        }
        if is_row {
            return Ok(Some(Found {
                callable: Callable::Row(name.clone(), ty),
                takes: None,
                claim: by_value,
            }));
        }
        let is_inherent =
            is_number && !matches!(spelling.as_str(), "cmp" | "partial_cmp" | "then" | "then_some");
        let claim =
            |takes| if is_inherent { Method::Number(ty, takes) } else { Method::Standard(takes) };
        definition.map(|it| Found::defined(it, name.span(), claim)).transpose()
    }

    /// A method of an array or a slice.
    fn collection_method(&mut self, receiver: &mut Value, name: &Ident) -> Result<Option<Found>> {
        let (spelling, span) = (name.to_string(), name.span());
        if !self.may_be_slice(receiver) {
            return Ok(None);
        }
        if let (Some(definition), Some(array)) =
            (library::find(library::ARRAYS, &spelling), receiver.referent())
        {
            let term = Term::Array(self.types.unknown(Bound::Any), self.types.unknown(Bound::Any));
            let ty = self.types.add(term);
            *receiver = Value::Expr(self.conform(array.clone(), ty)?);
            return Found::defined(definition, span, Method::Standard).map(Some);
        }
        let Some(definition) = library::find(library::SLICES, &spelling) else { return Ok(None) };
        *receiver = self.as_slice(receiver.clone(), span)?.into();
        Found::defined(definition, span, Method::Slice).map(Some)
    }

    /// The function `Owner::name`.
    pub(super) fn associated(
        &mut self,
        owner: TypeId,
        name: &Ident,
        site: &Site,
    ) -> Result<Callable> {
        let (spelling, ty) = (name.unraw().to_string(), self.types.resolved(owner));
        if spelling == "default" {
            return Ok(Callable::Default(Some((site.expr.to_token_stream(), owner))));
        } else if spelling == "from" {
            return Ok(Callable::From(owner, site.clone()));
        } else if matches!(ty, Type::Adt(_)) && !ty.is_ordering() {
            let key = MemberKey::named(&ty, &spelling, name.span());
            let (callable, signature) = self.member(&key, &generic_args(&site.expr.path))?;
            self.assumptions.add(site.node, Claim::Kernel(signature.clone(), Some(key)));
            return Ok(callable);
        }
        let Some(prim) = ty.as_prim() else {
            let module =
                if ty.is_ordering() { quote!(cmp::Ordering) } else { quote!(option::Option) };
            self.assumptions.add(site.node, Claim::Standard(quote!(::core::#module::#name)));
            return Ok(Callable::Method(name.clone(), owner));
        };
        self.assumptions.add(site.node, Claim::Associated(prim, name.clone()));
        Ok(match spelling.strip_prefix("from_").and_then(Prim::named) {
            Some(from) => Callable::Conversion(self.types.prim(from), owner),
            None if ops::named(&spelling).is_some_and(|op| op.is_method || !self.is_users()) => {
                Callable::Row(name.clone(), owner)
            }
            None => Callable::Method(name.clone(), owner),
        })
    }

    /// Calls one of the library's methods or associated functions as `Owner::name(args)`.
    pub(super) fn call_by_path(
        &mut self,
        name: &Ident,
        owner: TypeId,
        mut args: Vec<Value>,
    ) -> Result<Value> {
        let span = name.span();
        let Some(Found { callable, takes, claim }) = self.scalar_method(owner, name)? else {
            return untyped(
                span,
                unknown_method(&format!("{}::{name}", self.types.resolved(owner))),
            );
        };
        if claim.is_none() && matches!(callable, Callable::Closure(_)) {
            args.insert(0, Value::Expr(self.zero(owner, span)));
        }
        let first = args.first_mut().ok_or(Diagnostic::IllTyped(span))?;
        *first = self.as_receiver(first.clone(), takes, span)?;
        let ty = self.type_of(first);
        self.types.unify(owner, ty, span)?;
        self.apply(&callable, args, span)
    }

    /// Lowers `from` or `into` to a cast. `resolve` later refuses any but those between primitives.
    pub(super) fn convert(&mut self, value: Expr, to: TypeId, span: Span) -> Expr {
        let hoisted = self.types.as_prim(value.ty).and_then(|_| self.cast_hoisted(&value, to));
        hoisted.unwrap_or_else(|| {
            self.pending.conversions.push((value.ty, to, span));
            self.cast_to(value, to, span)
        })
    }
}

fn iterator_method(name: &str, span: Span) -> Result<Option<Found>> {
    let claim =
        |takes| if takes == Receiver::Value { Method::Iterator } else { Method::Standard(takes) };
    let adapter = [library::COUNTED_ADAPTERS, library::ADAPTERS]
        .into_iter()
        .find_map(|it| library::find(it, name));
    Ok(match (name, adapter) {
        ("copied" | "cloned" | "into_iter", _) => {
            Some(Found::intrinsic("same", Some(Method::Iterator)))
        }
        ("by_ref", _) => Some(Found::intrinsic("by_ref", Some(claim(Receiver::Exclusive)))),
        (_, Some(adapter)) => Some(Found {
            callable: Callable::Adapter(adapter.name),
            takes: None,
            claim: Some(Method::Iterator),
        }),
        _ => library::find(library::CONSUMERS, name)
            .map(|it| Found::defined(it, span, claim))
            .transpose()?,
    })
}
