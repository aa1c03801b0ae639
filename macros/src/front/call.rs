//! Lowers calls of other kernels, of built-in methods, and of tuple structs' constructors.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{Expr as Syntax, GenericArgument, Ident, Path, PathArguments};

use super::assumption::ClaimKind;
use super::check::ALLOCATION;
use super::infer::{Bound, Term};
use super::names::{owner, same_path, spelled, strip_generics};
use super::resolve::PendingCallee;
use super::types::{primitive_name, ungrouped, value_type};
use super::{Lowerer, Value};
use crate::chain::{self, Interface};
use crate::diagnostic::{Diagnostic, Result, refuse};
use crate::ir::{Call, Expr, ExprKind, LocalKind, Prim, Signature, StmtKind, Type, TypeId, ops};

pub fn unknown_method(name: &str) -> String {
    let advice = match name.rsplit("::").next().unwrap_or(name) {
        "contains" => "compare with the range's ends",
        "iter" | "sum" | "map" | "fold" => "use a `for` loop",
        name if name.starts_with("checked_") => "use the `overflowing_` form, which returns a flag",
        _ => "use a method from the reference, or call a `#[kernel]` function",
    };
    format!("kernels have no `{name}`; {advice}")
}

fn own_method(name: &str) -> String {
    format!(
        "kernels have `{name}` only for numbers, and cannot see a method of your own; write a free \
         function, and mark it `#[kernel]`"
    )
}

impl Lowerer<'_> {
    pub(super) fn method_call(&mut self, call: &syn::ExprMethodCall) -> Result<Expr> {
        let (receiver, span) = (&*call.receiver, call.method.span());
        let (on, result) = match (call.method.to_string().as_str(), call.args.is_empty()) {
            ("clone", true) => {
                let value = self.referent(receiver)?;
                (value.ty, self.code.as_temp(value))
            }
            ("len", true) => {
                let (array, _) = self.indexable(receiver)?;
                (self.type_of(&array), self.len(&array))
            }
            (name @ ("to_f32" | "to_f64" | "into"), true) => {
                let to = Prim::named(name.trim_start_matches("to_"));
                let to = self.types.add(to.map_or(Term::Unknown(Bound::Any), Term::Prim));
                let value = self.referent(receiver)?;
                (value.ty, self.convert(value, to, span))
            }
            _ => {
                let on = self.types.unknown(Bound::Any);
                (on, self.method(&call.method, on, std::iter::once(receiver).chain(&call.args))?)
            }
        };
        self.assume(receiver, on, ClaimKind::Receiver(call.method.clone()));
        Ok(result)
    }

    fn method<'e>(
        &mut self,
        name: &Ident,
        on: TypeId,
        operands: impl IntoIterator<Item = &'e Syntax> + Clone,
    ) -> Result<Expr> {
        let spelling = name.to_string();
        if !ops::named(&spelling).is_some_and(|op| op.is_method || self.is_op_body) {
            return refuse(name, unknown_method(&spelling));
        }
        let operands = self.operands(operands)?;
        if operands.first().is_some_and(|receiver| self.is_compound(receiver)) {
            return refuse(name, own_method(&spelling));
        }
        self.pending.width_matters.push(on);
        self.op_on(&spelling, on, operands, name.span())
    }

    /// Lowers a call of a primitive type's associated function, such as `f32::sqrt`.
    fn associated(&mut self, owner: Prim, name: &Ident, call: &syn::ExprCall) -> Result<Expr> {
        let (on, spelling) = (self.types.prim(owner), name.to_string());
        self.assume(&call.func, on, ClaimKind::Associated(name.clone()));
        let from = spelling.strip_prefix("from_").and_then(Prim::named);
        let converts = call.args.len() == 1 && (from.is_some() || spelling == "from");
        let (Some(source), true) = (call.args.first(), converts) else {
            return self.method(name, on, &call.args);
        };
        // rustc evaluates a constant, so that `F::from_f64(0.5)` needs no `f64` on the device.
        let mut constant = self.constant_call(owner, &call.func, name, source);
        if constant.is_none() && from.is_some() {
            constant = self.constant_as(source, owner)?;
        }
        if let Some(constant) = constant {
            return Ok(constant);
        }
        let value = self.referent(source)?;
        if let Some(from) = from {
            self.expect(&value, from)?;
        }
        Ok(self.convert(value, on, name.span()))
    }

    /// Lowers `from` or `into` to a cast. `resolve` later refuses any but those between primitives.
    fn convert(&mut self, value: Expr, to: TypeId, span: Span) -> Expr {
        self.pending.conversions.push((value.ty, to, span));
        self.cast_to(value, to, span)
    }

    /// The primitive type in `f32::sqrt` or `<f32>::sqrt`, or in the same with an alias.
    fn primitive_owner(&self, callee: &syn::ExprPath) -> Result<Option<Prim>> {
        let segments = &callee.path.segments;
        let ty = match (&callee.qself, owner(&callee.path)) {
            (Some(qualified), _) if qualified.position == 0 => {
                value_type(&qualified.ty, self.names)?
            }
            (None, _) if segments.len() == 2 && primitive_name(&segments[0].ident).is_some() => {
                self.names.ty(&segments[0].ident.clone().into())?
            }
            (None, Some(owner)) => self.names.ty(&owner).unwrap_or(Type::UNIT),
            _ => Type::UNIT,
        };
        Ok(ty.as_prim())
    }

    pub(super) fn call(&mut self, call: &syn::ExprCall) -> Result<Value> {
        let Syntax::Path(callee @ syn::ExprPath { path, .. }) = ungrouped(&call.func) else {
            return refuse(
                &call.func,
                "a kernel can call only a `#[kernel]` function, by its path",
            );
        };
        let names: Vec<_> = path.segments.iter().map(|segment| &segment.ident).collect();
        if let (Some(owner), Some(name)) = (self.primitive_owner(callee)?, names.last()) {
            return self.associated(owner, name, call).map(Value::Expr);
        }
        let allocates = |name: &&Ident| ["Box", "String", "Vec"].iter().any(|it| name == it);
        match self.names.get(path).filter(|_| callee.qself.is_none()) {
            Some(Interface::Function(signature)) => self.call_kernel(path, signature, call),
            Some(_) => {
                let fields = (0..).map(|at: usize| at.to_string()).zip(self.values(&call.args)?);
                let value = self.construct(path, fields.collect(), None)?;
                self.assume(&call.func, value.ty, ClaimKind::Constructor);
                Ok(Value::Expr(value))
            }
            None if names.iter().any(allocates) => refuse(path, ALLOCATION),
            None if names.last().is_some_and(|name| chain::is_reserved(name)) => refuse(
                path,
                "a kernel that shares its name with a standard macro can be launched, but not \
                 called by another; rename it",
            ),
            None => refuse(
                path,
                format!(
                    "a kernel cannot call `{}`; use a method such as `a.max(b)`, or write a free \
                     function and mark it `#[kernel]`",
                    spelled(path)
                ),
            ),
        }
    }

    /// The type argument of a generic callee: the one in `f::<f32>`, or else one to infer.
    fn float_argument(&mut self, path: &Path) -> Result<TypeId> {
        let float = self.types.unknown(Bound::Float);
        if let Some(PathArguments::AngleBracketed(list)) =
            path.segments.last().map(|last| &last.arguments)
            && let Some(GenericArgument::Type(written)) = list.args.last()
        {
            let given = self.annotation(written)?;
            self.types.unify(float, given, written.span())?;
        }
        Ok(float)
    }

    fn call_kernel(
        &mut self,
        path: &Path,
        signature: &Signature,
        call: &syn::ExprCall,
    ) -> Result<Value> {
        let (params, span) = (&signature.params, path.span());
        if call.args.len() != params.len() {
            return Err(Diagnostic::IllTyped(span));
        }
        let float = signature.is_generic.then(|| self.float_argument(path)).transpose()?;
        let values = self.in_order(&call.args, |index, value| {
            if params[index].writable { value } else { value.dereferenced() }
        })?;
        let writes = params.iter().any(|param| param.writable);
        let mut args = Vec::new();
        let mut write_backs = Vec::new();
        for (value, param) in values.into_iter().zip(params) {
            let arg = match value {
                Value::Borrowed(place) if self.code.is_assignable(&place) => {
                    self.borrow(place, &mut write_backs)
                }
                Value::Expr(value) if param.writable => {
                    return Err(Diagnostic::IllTyped(value.span));
                }
                // In `f(y, *y)` the value is read before the borrow begins.
                Value::Expr(value) if writes && self.code.can_change(&value) => {
                    self.code.as_temp(value)
                }
                Value::Expr(value) => value,
                _ => return Err(Diagnostic::IllTyped(span)),
            };
            let declared = self.types.instantiate(&param.ty, float);
            self.types.unify(declared, arg.ty, arg.span)?;
            args.push(arg);
        }

        let ty = self.types.instantiate(&signature.result, float);
        self.assume(&call.func, ty, ClaimKind::Kernel(signature.clone()));
        let call = Call { callee: self.callee(path, signature, float), args };
        let returns = !signature.result.is_unit();
        if returns && !writes {
            return Ok(Value::Expr(Expr { kind: ExprKind::Call(call), ty, span }));
        }
        let result = returns.then(|| self.code.local("t".into(), ty, LocalKind::Immutable));
        self.code.emit(StmtKind::Call(result, call), span);
        for (place, copy) in write_backs {
            self.code.emit(StmtKind::Assign(place, copy), span);
        }
        Ok(result.map_or(Value::Unit, |result| Value::Expr(self.code.read(result, span))))
    }

    /// Lowers a `&mut` argument. WGSL can point only at a whole variable, so a field or element is
    /// copied out and written back. A `&mut` is exclusive, so nothing can tell.
    fn borrow(&mut self, place: Expr, write_backs: &mut Vec<(Expr, Expr)>) -> Expr {
        let (ty, span) = (place.ty, place.span);
        let local = match place.kind {
            ExprKind::Local(local) => local,
            _ => {
                let copy = self.code.local("t".into(), ty, LocalKind::Mutable);
                self.code.emit(StmtKind::Let(copy, Some(place.clone())), span);
                write_backs.push((place, self.code.read(copy, span)));
                copy
            }
        };
        Expr { kind: ExprKind::Borrow(local), ty, span }
    }

    fn callee(&mut self, path: &Path, signature: &Signature, float: Option<TypeId>) -> usize {
        let callees = &mut self.pending.callees;
        let known =
            callees.iter().position(|callee| float.is_none() && same_path(&callee.path, path));
        known.unwrap_or_else(|| {
            let path = strip_generics(path);
            callees.push(PendingCallee { path, signature: signature.clone(), float });
            callees.len() - 1
        })
    }
}
