//! The tangent form of a `#[kernel(grad = slope)]`, where another kernel gives the derivative.

use quote::ToTokens;

use super::{as_callee, begin_tangent, tangent_type};
use crate::chain::Interface;
use crate::diagnostic::{Result, refuse};
use crate::front::names::{Names, spelled, strip_generics};
use crate::ir::{Callee, Form, Function, KernelInstance, LocalId, Prim, StmtKind, Type};

pub const NOT_FOR_CUSTOM: &str = "a derivative by hand is for a kernel that takes floats one by one, \
    by value, and returns a float; move that part to a kernel of its own";

pub fn custom(
    primal: &Function,
    float: Option<Prim>,
    slope: &syn::Path,
    names: &Names,
) -> Result<Function> {
    let slope = slope_callee(primal, float, slope, names)?;
    let (mut out, count) = (begin_tangent(primal), primal.signature.params.len());
    let args = Vec::from_iter((0..count).map(|at| out.read(LocalId(at))));
    let value = out.call_for_result(&as_callee(primal, float), Form::Plain, args.clone());
    let slopes = out.call_for_result(&slope, Form::Plain, args);
    let slopes = out.as_temp(slopes);

    let floats = out.function.signature.params.len() - count;
    let terms = (0..floats).map(|at| {
        let slope = if floats == 1 { slopes.clone() } else { out.field(slopes.clone(), at) };
        (out.read(LocalId(count + at)), Some(slope))
    });
    let terms = terms.collect();
    let tangent = out.chain_rule(terms, &primal.signature.result)?;
    let pair = out.tuple(vec![value, tangent]);
    out.emit(StmtKind::Return(Some(pair)));
    Ok(out.finish())
}

fn slope_callee(
    primal: &Function,
    float: Option<Prim>,
    slope: &syn::Path,
    names: &Names,
) -> Result<Callee> {
    let own = &primal.signature;
    let is_simple = |ty: &Type| ty.is_float() || tangent_type(ty).is_none();
    if super::signature(Form::Backward, own).is_none()
        || !own.params.iter().all(|it| is_simple(&it.ty))
    {
        return refuse(slope, NOT_FOR_CUSTOM);
    }
    let types = Vec::from_iter(own.params.iter().map(|param| param.ty.clone()));
    let slopes = match Vec::from_iter(types.iter().filter(|ty| ty.is_float()).cloned()) {
        floats if floats.len() == 1 => floats[0].clone(),
        floats => Type::Tuple(floats),
    };
    if let Some(Interface::Function(given)) = names.get(slope)
        && given.constants() == 0
    {
        let first_float = types.iter().find(|ty| ty.is_float()).and_then(Type::as_prim);
        let float = float.or(first_float).filter(|_| given.has_float());
        let signature = given.instantiate(float, &[]);
        let given_types = signature.params.iter().map(|it| (!it.writable).then_some(&it.ty));
        if given_types.eq(types.iter().map(Some)) && signature.result == slopes {
            let instance = KernelInstance { form: Form::Plain, float };
            let (name, path) = (spelled(slope), strip_generics(slope).to_token_stream());
            return Ok(Callee { name, path, instance, consts: Vec::new(), signature });
        }
    }
    let (name, params) = (spelled(slope), Type::Tuple(types));
    refuse(
        slope,
        format!(
            "`{name}` must be a `#[kernel] fn{params} -> {slopes}`, with the slope for each float \
             parameter"
        ),
    )
}
