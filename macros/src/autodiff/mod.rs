//! Automatic differentiation, from IR to IR.
//!
//! The *primal* is the kernel as written. Derivatives go in reverse: an *adjoint* is the gradient by
//! one variable, and `reverse` passes those from the outputs back to the inputs. That would take a
//! tape of unknown length in a loop that carries a float, so such a loop gets `tangent`s instead,
//! which go forward, once for each float that enters it. Other loops are run again, by `replay`.

mod activity;
mod backward;
mod custom;
mod replay;
mod reverse;
mod rows;
mod slices;
mod stores;
mod tangent;

pub use backward::{Backward, Upstream, adjoint, backward};
pub use custom::{NOT_FOR_CUSTOM, custom};
pub use rows::backward_rows;
pub use tangent::tangent;

use quote::quote;

use crate::diagnostic::{Diagnostic, Result, refuse_at};
use crate::front;
use crate::ir::ops::{self, Derivative};
use crate::ir::{
    Call, Callee, Expr, Form, Function, IrBuilder, KernelInstance, LocalId, LocalKind,
};
use crate::ir::{ParamType, Prim, Signature, Type};

/// A backward form, or the reason that the kernel's body allows none.
pub type Outcome<T> = std::result::Result<T, syn::Error>;

/// The type of a tangent or an adjoint of `ty`: its floats alone, in tuples and arrays.
fn tangent_type(ty: &Type) -> Option<Type> {
    match ty {
        _ if ty.is_float() => Some(ty.clone()),
        Type::Prim(prim) if prim.is_half() => Some(Type::Prim(Prim::F32)),
        Type::Array(item, len) => tangent_type(item).map(|item| Type::Array(Box::new(item), *len)),
        _ => {
            let parts =
                Vec::from_iter(ty.fields().iter().filter_map(|field| tangent_type(&field.ty)));
            (!parts.is_empty()).then_some(Type::Tuple(parts))
        }
    }
}

/// Where a field of `whole` lies in its tangent.
fn tangent_field(whole: &Type, index: usize) -> usize {
    let earlier = whole.fields().into_iter().take(index);
    index - earlier.filter(|it| tangent_type(&it.ty).is_none()).count()
}

/// The signature of the tangent form: a tangent for each parameter, and one beside the result.
fn tangent_signature(primal: &Signature) -> Signature {
    let own = primal.params.iter().cloned();
    let tangents = own.clone().filter_map(|it| Some(ParamType { ty: tangent_type(&it.ty)?, ..it }));
    let pair = tangent_type(&primal.result).map(|it| Type::Tuple(vec![primal.result.clone(), it]));
    let (params, result) = (own.chain(tangents).collect(), pair.unwrap_or(primal.result.clone()));
    Signature { params, result, ..primal.clone() }
}

/// The signature of the adjoint form. It takes each argument by value, `&mut` each one's adjoint, the
/// result's adjoint, and a [`wanted_bit`] for each argument whose adjoint the caller needs. A `&mut`
/// parameter's adjoint goes in as that of its new value, and any other as zero.
fn adjoint_signature(primal: &Signature) -> Signature {
    let types = primal.params.iter().map(|param| param.ty.clone());
    let adjoints = types.clone().filter_map(|ty| Some(ParamType::new(tangent_type(&ty)?, true)));
    let last = tangent_type(&primal.result).into_iter().chain([Type::Prim(Prim::U32)]);
    let by_value = |ty| ParamType::new(ty, false);
    let params = types.map(by_value).chain(adjoints).chain(last.map(by_value)).collect();
    Signature { params, result: Type::UNIT, ..primal.clone() }
}

fn wanted_bit(param: usize) -> usize {
    1 << param.min(31)
}

/// A call of one form of a kernel.
fn call_form(out: &mut IrBuilder, primal: &Callee, form: Form, args: Vec<Expr>) -> Call {
    let signature = match form {
        Form::Tangent => tangent_signature(&primal.signature),
        Form::Adjoint => adjoint_signature(&primal.signature),
        Form::Plain | Form::Backward => primal.signature.clone(),
    };
    let instance = KernelInstance { form, ..primal.instance };
    out.call(Callee { instance, signature, ..primal.clone() }, args)
}

/// `primal` as a callee of its own derivatives.
fn as_callee(primal: &Function, float: Option<Prim>) -> Callee {
    let instance = KernelInstance { form: Form::Plain, float };
    let (name, path) = (primal.name.to_string(), quote!(Self));
    let (consts, signature) = (primal.signature.own_consts(), primal.signature.clone());
    Callee { name, path, instance, consts, signature }
}

/// Starts a derivative of `primal`, which is called `{primal}_{suffix}`.
fn begin(primal: &Function, suffix: &str) -> IrBuilder {
    let (mut out, name) = (IrBuilder::new(primal), syn::ext::IdentExt::unraw(&primal.name));
    out.function.name = quote::format_ident!("{name}_{suffix}", span = name.span());
    out
}

/// A new local for the tangent or the adjoint of another, if that has floats.
fn shadow(out: &mut IrBuilder, local: LocalId, suffix: &str, kind: LocalKind) -> Option<LocalId> {
    let (name, ty) = (&out.function.locals[local.0].name, out.function.local_type(local));
    let (name, ty) = (format!("{name}_{suffix}"), tangent_type(ty)?);
    Some(out.local(name, &ty, kind))
}

/// The slope of an operation by one operand. `values` are its operands, and then its result.
/// `None` stands for 1.
fn slope(
    out: &mut IrBuilder,
    row: ops::Instance,
    operand: usize,
    values: &[Expr],
) -> Result<Option<Expr>> {
    let Derivative::Slopes(slopes) = row.op.derivative else {
        let message = format!("`{}` has no derivative, which is a bug in kernwise", row.op.name);
        return refuse_at(out.span, message);
    };
    match *slopes.get(operand).ok_or(Diagnostic::IllTyped(out.span))? {
        "1.0" => Ok(None),
        slope => out.inline(&front::lower_slope(row, slope)?, values).map(Some),
    }
}

/// The sum of each tangent or adjoint times its slope, where a slope of `None` is 1.
fn chain_rule(out: &mut IrBuilder, terms: Vec<(Expr, Option<Expr>)>, ty: &Type) -> Result<Expr> {
    let mut sum = None;
    for (factor, slope) in terms {
        let mut term = out.convert(factor, ty)?;
        if let Some(slope) = slope {
            let slope = out.convert(slope, ty)?;
            term = out.op("chain", [term, slope])?;
        }
        if let Some(sum) = sum {
            term = out.op("add", [sum, term])?;
        }
        sum = Some(out.as_temp(term));
    }
    Ok(sum.unwrap_or_else(|| out.zero(ty)))
}

#[cfg(test)]
mod tests {
    use crate::ir::ops::{self, Derivative, Slot};

    #[test]
    fn every_method_of_floats_has_its_slopes() {
        let on_floats = ops::all().filter(|op| op.is_method && op.on[0].is_float());
        for op in on_floats.filter(|op| op.types.operands[0] == Slot::T) {
            let floats = op.types.operands.iter().filter(|slot| **slot == Slot::T).count();
            match op.derivative {
                Derivative::Slopes(slopes) => assert_eq!(slopes.len(), floats, "{}", op.name),
                Derivative::NotApplicable => assert!(op.name.starts_with("is_"), "{}", op.name),
                _ => {}
            }
        }
    }
}
