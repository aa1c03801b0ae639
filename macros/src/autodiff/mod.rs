//! Automatic differentiation, from IR to IR.
//!
//! The *primal* is the kernel as written. Its *tangent form* is forward mode: it carries a tangent
//! beside each float, and needs no tape. The *backward* form calls that for each float parameter.

mod activity;
mod builder;
mod custom;
mod tangent;

pub use custom::{NOT_FOR_CUSTOM, custom};
pub use tangent::tangent;

use quote::quote;

use self::builder::IrBuilder;
use crate::diagnostic::Result;
use crate::ir::{Callee, Expr, Form, Function, KernelInstance, LocalId, ParamType, Prim};
use crate::ir::{Signature, StmtKind, Type};

/// The type of a tangent of `ty`: its floats alone, in tuples and arrays.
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

/// The signature of one of the forms of a `#[kernel(grad)]`, if it has that form.
pub fn signature(form: Form, primal: &Signature) -> Option<Signature> {
    let own = primal.params.iter().cloned();
    let (params, result) = match form {
        Form::Plain => return Some(primal.clone()),
        Form::Tangent => {
            let tangents =
                own.clone().filter_map(|it| Some(ParamType { ty: tangent_type(&it.ty)?, ..it }));
            let pair =
                tangent_type(&primal.result).map(|it| Type::Tuple(vec![primal.result.clone(), it]));
            (own.chain(tangents).collect(), pair.unwrap_or(primal.result.clone()))
        }
        Form::Backward => {
            let floats = own.clone().filter(|param| param.ty.is_float());
            let is_pure = primal.params.iter().all(|param| !param.writable);
            if !(is_pure && primal.result.is_float()) || floats.clone().next().is_none() {
                return None;
            }
            let gradients = floats.map(|param| ParamType { writable: true, ..param });
            let upstream = ParamType { ty: primal.result.clone(), writable: false };
            (gradients.chain(own).chain([upstream]).collect(), Type::UNIT)
        }
    };
    Some(Signature { params, result, ..primal.clone() })
}

/// `primal` as a callee of its own derivatives.
fn as_callee(primal: &Function, float: Option<Prim>) -> Callee {
    let instance = KernelInstance { form: Form::Plain, float };
    let (name, path) = (primal.name.to_string(), quote!(Self));
    let (consts, signature) = (primal.signature.own_consts(), primal.signature.clone());
    Callee { name, path, instance, consts, signature }
}

fn param_names(primal: &Function, wanted: impl Fn(&Type) -> bool, suffix: &str) -> Vec<String> {
    let params = primal.params().filter(|(_, param)| wanted(&param.ty));
    params.map(|(id, _)| format!("{}{suffix}", primal.locals[id.0].name)).collect()
}

/// Starts the tangent form of `primal`, with its parameters and an empty body.
fn begin_tangent(primal: &Function) -> IrBuilder {
    let names = [
        param_names(primal, |_| true, ""),
        param_names(primal, |it| tangent_type(it).is_some(), "_tangent"),
    ];
    let signature = signature(Form::Tangent, &primal.signature).unwrap_or(primal.signature.clone());
    IrBuilder::new(primal, "tangent", signature, names.concat())
}

/// Builds the backward form. Shader compilers inline its tangent calls and share their common work.
pub fn backward(primal: &Function, float: Option<Prim>, signature: Signature) -> Result<Function> {
    let gradients = param_names(primal, Type::is_float, "_gradient");
    let first = gradients.len();
    let names = [gradients, param_names(primal, |_| true, ""), vec!["upstream".into()]].concat();
    let mut out = IrBuilder::new(primal, "backward", signature, names);
    let args = Vec::from_iter(
        (first..first + primal.signature.params.len()).map(|at| out.read(LocalId(at))),
    );
    let upstream = out.read(LocalId(first + args.len()));

    let floats = primal.params().filter(|(_, param)| param.ty.is_float());
    for (gradient, (varied, param)) in floats.enumerate() {
        let seeds = primal.params().filter_map(|(id, it)| match id == varied {
            true => Some(out.float(&it.ty, "1.0")),
            false => tangent_type(&it.ty).map(|ty| out.zero(&ty)),
        });
        let args: Vec<Expr> = args.iter().cloned().chain(Vec::from_iter(seeds)).collect();
        let pair = out.call_for_result(&as_callee(primal, float), Form::Tangent, args);
        let slope = out.field(pair, 1);
        let product = out.op("chain", vec![upstream.clone(), slope])?;
        let product = out.convert(product, &param.ty)?;
        out.emit(StmtKind::Assign(out.read(LocalId(gradient)), product));
    }
    Ok(out.finish())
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
