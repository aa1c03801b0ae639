//! Derivatives, from IR to IR.
//!
//! A kernel's *tangent form* carries a tangent beside each float, through the same branches, loops and
//! calls, so it stores nothing. Its *backward* kernel calls that once for each float parameter.

mod activity;
mod by_hand;
mod tangent;
mod writer;

pub use by_hand::by_hand;
pub use tangent::tangent;

use self::writer::Writer;
use crate::diagnostic::Result;
use crate::ir::{Callee, Expr, Form, Function, Instance, LocalId, ParamType, Prim, Signature};
use crate::ir::{StmtKind, Type};

/// The floats in a type. They are in tuples and arrays, which any crate can build.
fn tangent_type(ty: &Type) -> Option<Type> {
    match ty {
        _ if ty.is_float() => Some(ty.clone()),
        Type::Array(item, len) => tangent_type(item).map(|item| Type::Array(Box::new(item), *len)),
        _ => {
            let parts =
                Vec::from_iter(ty.fields().iter().filter_map(|field| tangent_type(&field.ty)));
            (!parts.is_empty()).then_some(Type::Tuple(parts))
        }
    }
}

/// The signature of one of the forms of a `#[kernel(grad)]`, if it has that form.
pub fn signature(form: Form, plain: &Signature) -> Option<Signature> {
    let own = plain.params.iter().cloned();
    let (params, result) = match form {
        Form::Plain => return Some(plain.clone()),
        Form::Tangent => {
            let tangents =
                own.clone().filter_map(|it| Some(ParamType { ty: tangent_type(&it.ty)?, ..it }));
            let pair =
                tangent_type(&plain.result).map(|it| Type::Tuple(vec![plain.result.clone(), it]));
            (own.chain(tangents).collect(), pair.unwrap_or(plain.result.clone()))
        }
        Form::Backward => {
            let floats = own.clone().filter(|param| param.ty.is_float());
            let is_pure = plain.params.iter().all(|param| !param.writable);
            if !(is_pure && plain.result.is_float()) || floats.clone().next().is_none() {
                return None;
            }
            let gradients = floats.map(|param| ParamType { writable: true, ..param });
            let upstream = ParamType { ty: plain.result.clone(), writable: false };
            (gradients.chain(own).chain([upstream]).collect(), Type::UNIT)
        }
    };
    Some(Signature { params, result, ..*plain })
}

/// The tangent's type in the result of a tangent form. A result with no float in it is no pair.
pub fn paired_tangent(result: &Type) -> Option<&Type> {
    match (result, tangent_type(result)) {
        (Type::Tuple(pair), Some(_)) => pair.last(),
        _ => None,
    }
}

/// `plain` as its own derivatives call it.
fn itself(plain: &Function, float: Option<Prim>) -> Callee {
    let instance = Instance { form: Form::Plain, float };
    Callee { path: plain.name.clone().into(), instance, signature: plain.signature.clone() }
}

fn param_names(plain: &Function, wanted: impl Fn(&Type) -> bool, suffix: &str) -> Vec<String> {
    let params = plain.params().filter(|(_, param)| wanted(&param.ty));
    params.map(|(id, _)| format!("{}{suffix}", plain.locals[id.0].name)).collect()
}

/// A writer whose function has the parameters of `plain`'s tangent form.
fn begin_tangent(plain: &Function) -> Writer {
    let names = [
        param_names(plain, |_| true, ""),
        param_names(plain, |it| tangent_type(it).is_some(), "_tangent"),
    ];
    let signature = signature(Form::Tangent, &plain.signature).unwrap_or(plain.signature.clone());
    Writer::new(plain, "tangent", signature, names.concat())
}

/// With the tangent form inlined, compilers share what its calls have in common.
pub fn backward(plain: &Function, float: Option<Prim>, signature: Signature) -> Result<Function> {
    let gradients = param_names(plain, Type::is_float, "_gradient");
    let first = gradients.len();
    let names = [gradients, param_names(plain, |_| true, ""), vec!["upstream".into()]].concat();
    let mut out = Writer::new(plain, "backward", signature, names);
    let args = Vec::from_iter(
        (first..first + plain.signature.params.len()).map(|at| out.read(LocalId(at))),
    );
    let upstream = out.read(LocalId(first + args.len()));

    let floats = plain.params().filter(|(_, param)| param.ty.is_float());
    for (gradient, (varied, param)) in floats.enumerate() {
        let seeds = plain.params().filter_map(|(id, it)| match id == varied {
            true => Some(out.float(&it.ty, "1.0")),
            false => tangent_type(&it.ty).map(|ty| out.zero(&ty)),
        });
        let args: Vec<Expr> = args.iter().cloned().chain(Vec::from_iter(seeds)).collect();
        let pair = out.call_for_result(&itself(plain, float), Form::Tangent, args);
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
                Derivative::Needless => assert!(op.name.starts_with("is_"), "{}", op.name),
                _ => {}
            }
        }
    }
}
