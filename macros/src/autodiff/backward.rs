//! The adjoint form of a kernel over one element, and the backward form that a launch runs.

use std::slice::from_ref;

use super::activity::Activity;
use super::reverse::Tape;
use super::slices::Slices;
use super::{
    Outcome, adjoint_signature, as_callee, begin, call_form, shadow, tangent_type, wanted_bit,
};
use crate::diagnostic::Result;
use crate::ir::access::Usage;
use crate::ir::{Block, Expr, ExprKind, Form, Function, IrBuilder, LocalId, LocalKind, ParamType};
use crate::ir::{Prim, Signature, StmtKind, Type, edit};

/// The parameters of a backward form: gradients, inputs, and then upstream gradients.
pub struct Backward {
    /// The positions of the primal's floats and float slices that are not `&mut`.
    pub gradients: Vec<usize>,
    /// Those of all its parameters that are not `&mut`.
    pub inputs: Vec<usize>,
    pub upstreams: Vec<(Upstream, ParamType)>,
}

/// An output that is a float or a float slice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Upstream {
    Param(usize),
    Result,
    /// A field of a result that is a tuple.
    Field(usize),
}

impl Backward {
    /// `None` unless floats go in and come out, and no others come out inside a struct or an array.
    pub fn of(primal: &Signature) -> Option<Self> {
        let (mut upstreams, mut inputs) = (Vec::new(), Vec::new());
        for (at, param) in primal.params.iter().enumerate() {
            match param.writable {
                true => upstreams
                    .push((Upstream::Param(at), ParamType { writable: false, ..param.clone() })),
                false => inputs.push(at),
            }
        }
        let results = match &primal.result {
            Type::Tuple(parts) => (0..).map(Upstream::Field).zip(parts).collect(),
            result => vec![(Upstream::Result, result)],
        };
        upstreams
            .extend(results.into_iter().map(|(it, ty)| (it, ParamType::new(ty.clone(), false))));
        upstreams.retain(|(_, param)| tangent_type(&param.ty).is_some());
        let gradients =
            Vec::from_iter(inputs.iter().copied().filter(|&at| primal.params[at].ty.is_float()));
        let is_plain = upstreams.iter().all(|(_, param)| param.ty.is_float());
        (is_plain && !gradients.is_empty() && !upstreams.is_empty()).then_some(Self {
            gradients,
            inputs,
            upstreams,
        })
    }

    pub fn signature(&self, primal: &Signature) -> Signature {
        let gradients = self
            .gradients
            .iter()
            .map(|&at| ParamType { writable: true, ..primal.params[at].clone() });
        let inputs = self.inputs.iter().map(|&at| primal.params[at].clone());
        let params = gradients.chain(inputs).chain(self.upstreams.iter().map(|it| it.1.clone()));
        Signature { params: params.collect(), result: Type::UNIT, ..primal.clone() }
    }

    /// New locals for the gradients and for the upstream gradients.
    pub(super) fn locals(&self, out: &mut IrBuilder) -> [Vec<LocalId>; 2] {
        let gradients = self
            .gradients
            .iter()
            .filter_map(|&at| shadow(out, LocalId(at), "gradient", LocalKind::Pointer));
        let gradients = gradients.collect();
        let upstreams = self.upstreams.iter().map(|(output, param)| {
            let name = output.name(|at| out.function.locals[at].name.clone());
            out.local(name, &param.ty, LocalKind::Immutable)
        });
        [gradients, upstreams.collect()]
    }

    pub(super) fn params(&self, [gradients, upstreams]: [&[LocalId]; 2]) -> Vec<LocalId> {
        [gradients, &Vec::from_iter(self.inputs.iter().copied().map(LocalId)), upstreams].concat()
    }
}

impl Upstream {
    pub fn name(self, of_param: impl FnOnce(usize) -> String) -> String {
        match self {
            Self::Param(at) => format!("{}_upstream", of_param(at)),
            Self::Result => "upstream".into(),
            Self::Field(at) => format!("upstream_{at}"),
        }
    }
}

/// The reason that a kernel which reads the old value of its `&mut` parameter has no backward form.
pub(super) fn reads_its_output(primal: &Function, param: usize) -> syn::Error {
    let name = &primal.locals[param].name;
    let reason = format!(
        "it may read the value that `{name}` comes in with, which is gone by then; take that as \
         another parameter, and only assign `{name}`"
    );
    syn::Error::new(primal.name.span(), reason)
}

/// With `by_tangents`, or where a loop needs those, it calls the kernel's tangent form.
pub fn adjoint(primal: &Function, float: Option<Prim>, by_tangents: bool) -> Result<Function> {
    let mut out = begin(primal, "adjoint");
    let own = Vec::from_iter(primal.params().map(|(id, _)| id));
    let mut params = Vec::new();
    for (id, param) in primal.params() {
        params.push(if param.writable { out.local_like(id, LocalKind::Immutable) } else { id });
        if param.writable {
            out.function.locals[id.0].kind = LocalKind::Mutable;
            out.emit(StmtKind::Let(id, Some(out.read(params[id.0]))));
        }
    }
    let adjoints = Vec::from_iter(
        own.iter()
            .filter_map(|&id| Some((id, shadow(&mut out, id, "gradient", LocalKind::Pointer)?))),
    );
    let upstream = tangent_type(&primal.signature.result)
        .map(|ty| out.local("upstream", &ty, LocalKind::Immutable));
    let wanted = out.local("wanted", &Type::Prim(Prim::U32), LocalKind::Immutable);
    params.extend(adjoints.iter().map(|it| it.1).chain(upstream).chain([wanted]));

    let (mut body, result) = out.single_exit(primal.body.clone());
    let outputs = own.iter().copied().filter(|id| primal.can_change(*id)).chain(result).collect();
    let activity = Activity::of(&out.function, &body, own.clone());
    let mut activity = activity.leading_to(&out.function, &body, outputs);
    let is_active_loop = |stmt: &StmtKind| matches!(stmt, StmtKind::Loop(_, body) if !edit::carried(body).is_disjoint(&activity.0));
    let by_tangents = by_tangents || edit::any(&body, is_active_loop);
    if by_tangents {
        body = own_call(&mut out, primal, float, result)?;
        activity = Activity::of(&out.function, &[], own.iter().copied().chain(result));
    }

    let (mut tape, slices) = (Tape::new(&mut out, activity, &body), &mut Slices::default());
    for &id in &own {
        let [bit, none] = [wanted_bit(id.0), 0].map(|it| out.word(it));
        let bit = out.op("bitand", [out.read(wanted), bit])?;
        tape.wanted.insert(id, out.op("ne", [bit, none])?);
    }
    tape.wanted.extend(result.map(|result| (result, out.flag(false))));
    tape.forward(&mut out, slices, &body)?;
    let seeds = adjoints
        .iter()
        .copied()
        .filter(|(id, _)| primal.can_change(*id))
        .chain(result.zip(upstream));
    for (adjoint, seed) in seeds.filter_map(|(local, seed)| Some((tape.adjoint_of(local)?, seed))) {
        out.assign(&adjoint, out.read(seed));
    }
    tape.reverse(&mut out, slices)?;
    for (id, pointer) in adjoints {
        let pointer = out.read(pointer);
        let adjoint = tape.adjoint_of(id).unwrap_or_else(|| out.zero(&out.type_of(&pointer)));
        out.assign(&pointer, adjoint);
        add_poison(&mut out, &tape, &pointer)?;
    }
    let mut function = out.finish(&params, adjoint_signature(&primal.signature));
    let mut out = IrBuilder::new(&function);
    out.lower_loops(&mut function.body)?;
    Ok(Function { body: function.body, ..out.function })
}

/// Makes each float of a gradient NaN, if a callee's assertion has failed.
fn add_poison(out: &mut IrBuilder, tape: &Tape, gradient: &Expr) -> Result<()> {
    let Some(poison) = &tape.poison else { return Ok(()) };
    out.each_part(from_ref(gradient), 0, &mut |out, parts| {
        let poison = out.convert(poison.clone(), &out.type_of(&parts[0]))?;
        out.update(&parts[0], "add", poison)
    })
}

/// A body that calls the kernel itself, in a loop of one turn so that it is differentiated by tangents.
fn own_call(
    out: &mut IrBuilder,
    primal: &Function,
    float: Option<Prim>,
    result: Option<LocalId>,
) -> Result<Block> {
    let args = primal.params().map(|(id, param)| {
        out.expr(if param.writable { ExprKind::Borrow(id) } else { ExprKind::Local(id) }, &param.ty)
    });
    let args = args.collect();
    let (call, label) = (out.call(as_callee(primal, float), args), out.label());
    let turn = out.block(|out| {
        let returned = result.map(|result| out.local_like(result, LocalKind::Immutable));
        out.emit(StmtKind::Call(returned, call));
        result
            .zip(returned)
            .into_iter()
            .for_each(|(to, from)| out.assign(&out.read(to), out.read(from)));
        out.emit(StmtKind::Jump(crate::ir::Jump::Break(label)));
        Ok(())
    })?;
    let declaration = result.map(|result| StmtKind::Let(result, None));
    Ok(declaration
        .into_iter()
        .chain([StmtKind::Loop(label, turn)])
        .map(|it| out.stmt(it))
        .collect())
}

pub fn backward(
    primal: &Function,
    float: Option<Prim>,
    backward: &Backward,
) -> Result<Outcome<Function>> {
    let is_read = |id| Usage::of_local(&primal.body, id).reads_old;
    if let Some((id, _)) = primal.params().find(|(id, param)| param.writable && is_read(*id)) {
        return Ok(Err(reads_its_output(primal, id.0)));
    }
    let mut out = begin(primal, "backward");
    let [gradients, upstreams] = backward.locals(&mut out);
    let upstream = |out: &IrBuilder, output| {
        backward.upstreams.iter().position(|it| it.0 == output).map(|at| out.read(upstreams[at]))
    };
    let values =
        primal.params().map(|(id, it)| if it.writable { out.zero(&it.ty) } else { out.read(id) });
    let (mut args, mut adjoints) = (Vec::from_iter(values), Vec::new());
    for (id, _) in primal.params() {
        let Some(adjoint) = shadow(&mut out, id, "adjoint", LocalKind::Mutable) else { continue };
        out.emit(StmtKind::Let(adjoint, upstream(&out, Upstream::Param(id.0))));
        args.push(Expr { kind: ExprKind::Borrow(adjoint), ..out.read(adjoint) });
        adjoints.extend(backward.gradients.contains(&id.0).then_some(adjoint));
    }
    let fields = (0..primal.signature.result.fields().len())
        .filter_map(|at| upstream(&out, Upstream::Field(at)));
    let fields = Vec::from_iter(fields);
    args.extend(
        upstream(&out, Upstream::Result).or((!fields.is_empty()).then(|| out.tuple(fields))),
    );
    args.push(out.word(backward.gradients.iter().fold(0, |all, &at| all | wanted_bit(at))));
    let call = call_form(&mut out, &as_callee(primal, float), Form::Adjoint, args);
    out.emit(StmtKind::Call(None, call));
    for (&gradient, adjoint) in gradients.iter().zip(adjoints) {
        // An adjoint to which nothing was added is -0.
        let zero = out.zero(&out.function.local_type(adjoint).clone());
        let adjoint = out.op("add", [out.read(adjoint), zero])?;
        out.assign(&out.read(gradient), adjoint);
    }
    Ok(Ok(out
        .finish(&backward.params([&gradients, &upstreams]), backward.signature(&primal.signature))))
}
