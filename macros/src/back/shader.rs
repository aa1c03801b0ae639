//! The printer that WGSL and CUDA C share. Each supplies its syntax as a [`Target`].
//!
//! What only the linker knows is left as a hole between dollar signs: `$self$` for the function's
//! name, `$call0$` for its first callee's, and `$word0$` for the first word of its constants.

use proc_macro2::Span;

use super::{form, namer};
use crate::ir::ops::{self, Instance, Op};
use crate::ir::{Block, Call, Expr, ExprKind, Function, Literal, LocalId, LocalKind};
use crate::ir::{Prim, StmtKind, Type};

pub trait Target {
    fn prim(&self, prim: Prim) -> &'static str;
    fn form(&self, op: &Op) -> &'static str;
    /// The ending of an `i32` literal.
    fn int_suffix(&self) -> &'static str;
    /// Declares a local or a parameter.
    fn variable(&self, name: &str, ty: &str, kind: LocalKind) -> String;
    fn param(&self, name: &str, ty: &str, writable: bool) -> String;
    /// A function's first line, up to its brace.
    fn header(&self, name: &str, params: &[String], result: Option<&str>) -> String;
    fn structure(&self, name: &str, fields: &[(String, String)]) -> String;
    fn construct(&self, ty: &str, fields: &[String]) -> String;
    fn condition(&self, test: &str) -> String;

    fn type_name(&self, ty: &Type) -> String {
        ty.as_prim().map_or_else(|| namer::compound(ty), |prim| self.prim(prim).to_owned())
    }
}

/// A function in one target.
pub struct Shader {
    /// The types and helpers that it needs, each after those that it needs itself.
    pub support: Vec<String>,
    pub text: String,
    /// The Rust that each line of `text` came from.
    pub spans: Vec<Span>,
}

pub fn print(function: &Function, target: &dyn Target) -> Shader {
    let shader = Shader { support: Vec::new(), text: String::new(), spans: Vec::new() };
    let mut printer = Printer { function, target, shader, depth: 0 };
    let signatures = function.callees.iter().map(|callee| &callee.signature);
    for signature in signatures.chain([&function.signature]) {
        for ty in signature.params.iter().map(|param| &param.ty).chain([&signature.result]) {
            printer.type_name(ty);
        }
    }
    let params: Vec<_> = function
        .params()
        .map(|(id, param)| {
            target.param(&namer::local(function, id), &target.type_name(&param.ty), param.writable)
        })
        .collect();
    let result = &function.signature.result;
    let result = (!result.is_unit()).then(|| target.type_name(result));
    let span = function.name.span();
    printer.line(format!("{} {{", target.header("$self$", &params, result.as_deref())), span);
    printer.block(&function.body);
    printer.line("}".into(), span);
    printer.shader
}

struct Printer<'a> {
    function: &'a Function,
    target: &'a dyn Target,
    shader: Shader,
    depth: usize,
}

impl Printer<'_> {
    fn line(&mut self, line: String, span: Span) {
        self.shader.text += &format!("{}{line}\n", "    ".repeat(self.depth));
        self.shader.spans.push(span);
    }

    fn support(&mut self, item: String) {
        if !self.shader.support.contains(&item) {
            self.shader.support.push(item);
        }
    }

    fn type_name(&mut self, ty: &Type) -> String {
        let name = self.target.type_name(ty);
        let fields: Vec<_> = (ty.fields().iter().enumerate())
            .map(|(index, field)| (namer::field(ty, index), self.type_name(&field.ty)))
            .collect();
        if !fields.is_empty() {
            self.support(self.target.structure(&name, &fields));
        }
        name
    }

    fn block(&mut self, block: &Block) {
        self.depth += 1;
        for stmt in block {
            let line = match &stmt.kind {
                StmtKind::Let(local, None) => format!("{};", self.declaration(*local)),
                StmtKind::Let(local, Some(value)) => {
                    format!("{} = {};", self.declaration(*local), self.whole(value))
                }
                StmtKind::Assign(place, value) => {
                    format!("{} = {};", self.whole(place), self.whole(value))
                }
                StmtKind::Call(None, call) => format!("{};", self.call(call)),
                StmtKind::Call(Some(local), call) => {
                    format!("{} = {};", self.declaration(*local), self.call(call))
                }
                StmtKind::Return(None) => "return;".into(),
                StmtKind::Return(Some(value)) => format!("return {};", self.whole(value)),
                StmtKind::If(condition, yes, no) => {
                    let condition = self.target.condition(&self.whole(condition));
                    self.line(format!("if {condition} {{"), stmt.span);
                    self.block(yes);
                    if !no.is_empty() {
                        self.line("} else {".into(), stmt.span);
                        self.block(no);
                    }
                    "}".into()
                }
            };
            self.line(line, stmt.span);
        }
        self.depth -= 1;
    }

    fn declaration(&mut self, id: LocalId) -> String {
        let local = &self.function.locals[id.0];
        let ty = self.type_name(self.function.ty(local.ty));
        self.target.variable(&namer::local(self.function, id), &ty, local.kind)
    }

    /// An expression that nothing else surrounds.
    fn whole(&mut self, expr: &Expr) -> String {
        form::bare(&self.expr(expr)).to_owned()
    }

    fn exprs(&mut self, exprs: &[Expr]) -> Vec<String> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    fn expr(&mut self, expr: &Expr) -> String {
        let function = self.function;
        let ty = function.ty(expr.ty);
        let is_pointer = |id: &LocalId| function.locals[id.0].kind == LocalKind::Pointer;
        match &expr.kind {
            ExprKind::Literal(literal) => self.literal(literal, ty),
            ExprKind::Constant(index) => {
                let earlier = &function.constants[..*index];
                let mut word = earlier.iter().map(|c| function.ty(c.ty).leaves().len()).sum();
                let name = namer::plain(&function.constants[*index].name);
                format!("{} /* {name} */", self.constant(ty, &mut word))
            }
            ExprKind::Local(id) if is_pointer(id) => format!("(*{})", namer::local(function, *id)),
            ExprKind::Borrow(id) if !is_pointer(id) => format!("&{}", namer::local(function, *id)),
            ExprKind::Local(id) | ExprKind::Borrow(id) => namer::local(function, *id),
            ExprKind::Field(base, index) => {
                format!("{}.{}", self.expr(base), namer::field(function.ty(base.ty), *index))
            }
            ExprKind::Op(index, operands) => {
                // WGSL folds an operation on literals itself, and refuses `1.0 / 0.0`.
                let folds = !operands.iter().any(is_run_time);
                let operands = self.exprs(operands);
                self.op(function.ops[*index], &operands, folds)
            }
            ExprKind::Construct(_, fields) => {
                let (name, fields) = (self.type_name(ty), self.exprs(fields));
                self.target.construct(&name, &fields)
            }
            ExprKind::Call(call) => self.call(call),
        }
    }

    fn call(&mut self, call: &Call) -> String {
        format!("$call{}$({})", call.callee, self.exprs(&call.args).join(", "))
    }

    fn literal(&mut self, literal: &Literal, ty: &Type) -> String {
        let text = match literal {
            Literal::Bool(flag) => flag.to_string(),
            Literal::Int(value) if *ty == Type::Prim(Prim::U32) => format!("{}u", *value as u32),
            Literal::Int(value) if *value as i32 == i32::MIN => {
                return self.decode(Prim::I32, "0x80000000u");
            }
            Literal::Int(value) => format!("{}{}", *value as i32, self.target.int_suffix()),
            Literal::Float(digits) => match digits.parse::<f32>().unwrap_or(f32::NAN) {
                value if value.is_normal() || value.to_bits() == 0 => format!("{value:?}f"),
                value => return self.decode(Prim::F32, &format!("{:#010x}u", value.to_bits())),
            },
        };
        if text.starts_with('-') { format!("({text})") } else { text }
    }

    fn constant(&mut self, ty: &Type, word: &mut usize) -> String {
        if let Some(prim) = ty.as_prim() {
            *word += 1;
            return self.decode(prim, &format!("$word{}$", *word - 1));
        }
        let fields: Vec<_> = ty.fields().iter().map(|f| self.constant(&f.ty, word)).collect();
        let name = self.type_name(ty);
        self.target.construct(&name, &fields)
    }

    /// The value with these bits, which no target takes for a constant expression.
    fn decode(&mut self, prim: Prim, word: &str) -> String {
        let (name, on, operands) = match prim {
            Prim::F32 => ("from_bits", prim, vec![word]),
            Prim::U32 => ("as_u32", prim, vec![word]),
            Prim::I32 => ("as_i32", Prim::U32, vec![word]),
            Prim::Bool => ("ne", Prim::U32, vec![word, "0u"]),
        };
        ops::find(name, on).map(|op| self.op(op, &operands, true)).unwrap_or_default()
    }

    fn op(&mut self, op: Instance, operands: &[impl AsRef<str>], as_call: bool) -> String {
        let form = self.form(op);
        if !as_call && !form::is_body(&form) {
            return form::with_operands(&form, operands);
        }
        let arguments = form::OPERANDS[..operands.len()].join(", $");
        form::with_operands(&format!("{}(${arguments})", self.helper(op)), operands)
    }

    /// The form of `op`, after declaring the helpers that it calls.
    fn form(&mut self, op: Instance) -> String {
        let form = form::on_type(self.target.form(op.op), op.on);
        for called in form::calls(&form).filter_map(|(name, on)| ops::find(name, on)) {
            self.helper(called);
        }
        form
    }

    /// Declares `op` as a function, and returns its name.
    fn helper(&mut self, op: Instance) -> String {
        let (target, types) = (self.target, op.op.types);
        let name = format!("kw_{}_{}", op.op.name, op.on.name());
        let params: Vec<_> = (form::OPERANDS.iter().zip(types.operands))
            .map(|(name, slot)| target.param(name, target.prim(op.resolve(*slot)), false))
            .collect();
        let header = target.header(&name, &params, Some(target.prim(op.resolve(types.result))));
        let mut body = form::with_operands(&self.form(op), &form::OPERANDS);
        if !form::is_body(&body) {
            body = format!("return {};", form::bare(&body));
        }
        self.support(format!("{header} {{\n{}}}\n", form::indented(&body)));
        name
    }
}

/// Whether `expr` is surely no constant expression, given that no operation in it is.
fn is_run_time(expr: &Expr) -> bool {
    match expr.kind {
        ExprKind::Literal(_) => false,
        ExprKind::Field(..) | ExprKind::Construct(..) => expr.operands().iter().any(is_run_time),
        _ => true,
    }
}
