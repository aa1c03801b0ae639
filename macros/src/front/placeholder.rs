//! The written types of closures and iterators, and stand-ins for values of any written type.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{GenericArgument, PathArguments, ReturnType, Type, TypeParamBound, parse_quote};

use super::call::Callable;
use super::iterator::Iter;
use super::loops::BlockKind;
use super::names::spelled;
use super::scope::Scopes;
use super::slice::{Base, Slice};
use super::types::referent;
use super::{Lowerer, Value};
use crate::diagnostic::{Diagnostic, Result, refuse};
use crate::ir::{Expr, LocalKind, Prim};

/// What an `impl Trait`, a `dyn Trait` or a function pointer stands for.
pub enum Opaque {
    Function(Vec<Type>, Type),
    Iterator(Type),
}

impl Opaque {
    /// `None` for any other kind of type.
    pub fn of(ty: &Type) -> Result<Option<Self>> {
        let output = |written: &ReturnType| match written {
            ReturnType::Type(_, ty) => (**ty).clone(),
            ReturnType::Default => parse_quote!(()),
        };
        let bounds = match ty {
            Type::FnPtr(it) => {
                return Ok(Some(Self::Function(
                    it.inputs.iter().map(|it| it.ty.clone()).collect(),
                    output(&it.output),
                )));
            }
            Type::ImplTrait(it) => &it.bounds,
            Type::TraitObject(it) => &it.bounds,
            _ => return Ok(None),
        };
        let known = bounds.iter().find_map(|bound| {
            let TypeParamBound::Trait(bound) = bound else { return None };
            match &bound.path.segments.last()?.arguments {
                PathArguments::Parenthesized(it) => Some(Self::Function(
                    it.inputs.iter().map(|it| it.ty.clone()).collect(),
                    output(&it.output),
                )),
                PathArguments::AngleBracketed(it) => match it.args.first()? {
                    GenericArgument::AssocType(item) if item.ident == "Item" => {
                        Some(Self::Iterator(item.ty.clone()))
                    }
                    _ => None,
                },
                PathArguments::None => None,
            }
        });
        known.map_or_else(
            || refuse(ty, "a kernel's `impl` type is an `Fn` or an `Iterator`; name this type"),
            |it| Ok(Some(it)),
        )
    }
}

/// A function with the types that are written for it, which its calls are held to.
pub struct Typed {
    function: Body,
    inputs: Vec<Type>,
    output: Type,
    scopes: Scopes,
}

enum Body {
    Calls(Value),
    Identity,
    /// Uses its arguments, and gives a placeholder.
    Placeholder,
}

impl Lowerer<'_> {
    fn typed(&self, function: Body, inputs: Vec<Type>, output: Type) -> Value {
        Callable::Typed(Typed { function, inputs, output, scopes: self.scopes.items() }).into()
    }

    /// Holds a function or an iterator to its `written` type, which may decide a literal's.
    pub(super) fn coerce_opaque(
        &mut self,
        value: Value,
        opaque: Opaque,
        written: &Type,
    ) -> Result<Value> {
        if value.has_state()
            && ["+Copy", "+Clone"].iter().any(|bound| spelled(written).contains(bound))
        {
            return refuse(
                written,
                "a kernel cannot copy a closure that has state; remove that bound",
            );
        }
        match opaque {
            Opaque::Function(inputs, output) => Ok(self.typed(Body::Calls(value), inputs, output)),
            Opaque::Iterator(item) => {
                let identity = self.typed(Body::Identity, vec![item.clone()], item);
                self.adapt("map", vec![value, identity], written.span())
            }
        }
    }

    pub(super) fn call_typed(
        &mut self,
        typed: &Typed,
        args: Vec<Value>,
        span: Span,
    ) -> Result<Value> {
        let Typed { function, inputs, output, scopes } = typed;
        let mut args = self.within(scopes, |this| {
            args.into_iter()
                .zip(inputs)
                .map(|(arg, ty)| this.coerce(arg, ty))
                .collect::<Result<Vec<_>>>()
        })?;
        let result = match function {
            Body::Calls(function) => self.call_value(function.clone(), args, span)?,
            Body::Identity => return args.pop().ok_or(Diagnostic::IllTyped(span)),
            Body::Placeholder => {
                return self.within(scopes, |this| {
                    args.into_iter().zip(inputs).try_for_each(|(arg, ty)| this.observe(arg, ty))?;
                    this.placeholder(output)
                });
            }
        };
        self.within(scopes, |this| this.coerce(result, output))
    }

    fn unknown_number(&mut self, ty: Prim, span: Span) -> Expr {
        let ty = self.types.prim(ty);
        let number = self.code.declare_unset("unknown", ty, span);
        self.code.as_temp(number)
    }

    /// A value of this type, of which nothing else is known.
    pub(super) fn placeholder(&mut self, written: &Type) -> Result<Value> {
        let ((ty, is_exclusive), span) = (referent(written), written.span());
        Ok(match (ty, Opaque::of(ty)?) {
            (_, Some(Opaque::Function(inputs, output))) => {
                self.typed(Body::Placeholder, inputs, output)
            }
            (_, Some(Opaque::Iterator(item))) => {
                let [any, last] = [Prim::Bool, Prim::U32].map(|ty| self.unknown_number(ty, span));
                let item = self.typed(Body::Placeholder, Vec::new(), item);
                Iter::Counted(self.counted(any, last, item)?).into()
            }
            (Type::Slice(slice), _) => {
                let item = self.annotation(&slice.elem)?;
                let array = self.types.array(item, 1);
                let base = Base::Array(self.code.declare_unset("items", array, span));
                let [capacity, start, len] = [(); 3].map(|()| self.unknown_number(Prim::U32, span));
                Slice { base, capacity, start: Some(start), len, item, is_exclusive }.into()
            }
            (Type::Tuple(tuple), _) if tuple.elems.is_empty() => Value::Unit,
            (Type::Tuple(tuple), _) if !is_exclusive => Value::Tuple(
                tuple.elems.iter().map(|it| self.placeholder(it)).collect::<Result<_>>()?,
            ),
            _ => {
                let ty = self.annotation(ty)?;
                let local = self.code.declare_unset("unknown", ty, span);
                if is_exclusive { Value::Borrowed(local) } else { Value::Expr(local) }
            }
        })
    }

    /// Uses a value as a caller might, so that all the code behind it is lowered.
    pub(super) fn observe(&mut self, value: Value, written: &Type) -> Result<()> {
        let (ty, span) = (referent(written).0, written.span());
        match (value, ty, Opaque::of(ty)?) {
            (function, _, Some(Opaque::Function(inputs, output))) => {
                let args = inputs.iter().map(|ty| self.placeholder(ty)).collect::<Result<_>>()?;
                let result = self.call_value(function, args, span)?;
                self.observe(result, &output)
            }
            (iterable, _, Some(Opaque::Iterator(item))) => {
                let started = self.started(iterable, span)?;
                let iterator = self.iterator(started, span)?;
                let each = |this: &mut Self, _| {
                    this.pull(&iterator, span).and_then(|it| this.observe(it, &item))
                };
                self.breakable(BlockKind::Loop, None, span, each).map(drop)
            }
            (Value::Slice(slice), Type::Slice(written), _) => {
                let index = self.unknown_number(Prim::Usize, span);
                let item = self.index(&slice, index)?;
                self.observe(Value::Expr(item), &written.elem)
            }
            (Value::Tuple(parts), Type::Tuple(written), _) => parts
                .into_iter()
                .zip(&written.elems)
                .try_for_each(|(part, ty)| self.observe(part, ty)),
            (other, ..) => {
                if let Some(value) = other.referent() {
                    self.code.declare("t", LocalKind::Immutable, value.clone());
                }
                Ok(())
            }
        }
    }
}
