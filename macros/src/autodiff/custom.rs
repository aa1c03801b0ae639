//! The tangent form of a `#[kernel(grad = slope)]`, where another kernel gives the derivative.

use quote::ToTokens;

use super::activity::Activity;
use super::tangent::ForwardPass;
use super::{as_callee, begin, chain_rule, tangent_type};
use crate::chain::Interface;
use crate::diagnostic::{Result, refuse};
use crate::front::names::{Names, spelled, strip_generics};
use crate::ir::{Callee, Form, Function, KernelInstance, Prim, StmtKind, Type};

pub const NOT_FOR_CUSTOM: &str = "slopes by hand are for a kernel that takes floats one by one, by \
    value, and returns a float; move that part to a kernel of its own, or use `backward = kernel`";

pub fn custom(
    primal: &Function,
    float: Option<Prim>,
    slope: &syn::Path,
    names: &Names,
) -> Result<Function> {
    let slope = slope_callee(primal, float, slope, names)?;
    let mut out = begin(primal, "tangent");
    let pass =
        ForwardPass::new(&mut out, Activity::of(primal, &[], primal.params().map(|(id, _)| id)));
    let args = Vec::from_iter(primal.params().map(|(id, _)| out.read(id)));
    let [value, slopes] = [as_callee(primal, float), slope].map(|callee| {
        let call = out.call(callee, args.clone());
        out.result_of(call)
    });
    let slopes = out.as_temp(slopes);

    let terms = pass.tangents.values().enumerate().map(|(at, tangent)| {
        let slope =
            if pass.tangents.len() == 1 { slopes.clone() } else { out.field(slopes.clone(), at) };
        (out.read(*tangent), Some(slope))
    });
    let terms = terms.collect();
    let tangent = chain_rule(&mut out, terms, &primal.signature.result)?;
    let pair = out.tuple(vec![value, tangent]);
    out.emit(StmtKind::Return(Some(pair)));
    Ok(pass.finish(out, primal))
}

fn slope_callee(
    primal: &Function,
    float: Option<Prim>,
    slope: &syn::Path,
    names: &Names,
) -> Result<Callee> {
    let own = &primal.signature;
    let is_simple = |ty: &Type| ty.is_float() || tangent_type(ty).is_none();
    if !own.result.is_float()
        || !own.params.iter().any(|it| it.ty.is_float())
        || !own.params.iter().all(|it| is_simple(&it.ty) && !it.writable)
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
