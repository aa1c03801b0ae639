//! The printer that WGSL and CUDA C share. Each supplies its syntax as a [`Target`].
//!
//! What only the runtime's linker knows is left as a placeholder: `$self$` for the function's name,
//! `$call0$` for its first callee's, `$const0$` for all the words of its first constant,
//! `$const0.1$` for the second of those, and `$len0$` for that constant as an array's length.

use std::collections::BTreeSet;

use proc_macro2::Span;

use super::support::Support;
use super::{Target, namer, template};
use crate::diagnostic::Result;
use crate::ir::{Block, Call, Expr, ExprKind, Function, Jump, Label, Literal, LocalId, LocalKind};
use crate::ir::{GroupOp, Prim, RowOp, Stmt, StmtKind, Type, all_exprs, edit};
use crate::rows::Program;

/// The source text of one function, in WGSL or CUDA C.
#[derive(Default)]
pub struct Shader {
    /// The struct declarations and helper functions that it needs, in dependency order.
    pub support: Vec<String>,
    pub text: String,
    /// The Rust that each line of `text` came from.
    pub spans: Vec<Span>,
}

/// The first parameter of each function of a row kernel, through which it reaches the slices.
pub const SLICES: [&str; 2] = ["kw_slices", "kw_Slices"];

pub fn print(function: &Function, target: &dyn Target) -> Result<Shader> {
    let mut printer = Printer::new(function, target);
    printer.function("$self$", false)?;
    Ok(Shader { support: printer.support.items, ..printer.shader })
}

/// Prints a row kernel. The runtime puts its loops at `$loops$`, between what they call and their caller.
pub fn print_rows(program: &Program, target: &dyn Target) -> Result<Shader> {
    let mut printer = Printer::new(&program.main, target);
    for (number, each) in program.loops.iter().enumerate() {
        printer.function = &each.turn;
        printer.function(&format!("kw_turn{number}"), true)?;
        printer.function = &each.merge;
        printer.function(&format!("kw_merge{number}"), true)?;
    }
    printer.function = &program.main;
    printer.line("$loops$", program.main.name.span());
    printer.function("$self$", true)?;
    Ok(Shader { support: printer.support.items, ..printer.shader })
}

struct Printer<'a> {
    function: &'a Function,
    target: &'a dyn Target,
    support: Support<'a>,
    shader: Shader,
    depth: usize,
    /// The open loops and blocks, each with the jumps in it whose target lies further out.
    enclosing: Vec<(Label, Vec<Jump>)>,
}

impl<'a> Printer<'a> {
    fn new(function: &'a Function, target: &'a dyn Target) -> Self {
        let (shader, support) = (Shader::default(), Support::new(target));
        Self { function, target, support, shader, depth: 0, enclosing: Vec::new() }
    }

    fn line(&mut self, line: impl AsRef<str>, span: Span) {
        self.shader.text += &format!("{}{}\n", "    ".repeat(self.depth), line.as_ref());
        self.shader.spans.push(span);
    }

    fn function(&mut self, name: &str, takes_slices: bool) -> Result<()> {
        let (function, target) = (self.function, self.target);
        let (own, span) = (&function.signature, function.name.span());
        for signature in function.callees.iter().map(|callee| &callee.signature).chain([own]) {
            signature.types().for_each(|ty| _ = self.support.ty(ty));
        }
        let slices = takes_slices.then(|| target.param(SLICES[0], SLICES[1], true));
        let header = target.signature(name, slices, own, &|at| namer::local(function, LocalId(at)));
        self.line(format!("{header} {{"), span);
        self.depth = 1;
        let tables = all_exprs(&function.body).filter_map(|expr| match expr.kind {
            ExprKind::Lookup(table, _) => Some(table),
            _ => None,
        });
        for index in BTreeSet::from_iter(tables) {
            self.line(target.table(&self.table_name(index), &format!("$const{index}$")), span);
        }
        function.body.iter().try_for_each(|stmt| self.statement(stmt))?;
        let ends_in_return =
            matches!(function.body.last(), Some(Stmt { kind: StmtKind::Return(_), .. }));
        if !own.result.is_unit() && !ends_in_return {
            let zero = self.literal(&Literal::Zero, &own.result)?;
            self.line(format!("return {zero}; // not reached"), span);
        }
        self.depth = 0;
        self.line("}", span);
        Ok(())
    }

    fn table_name(&self, index: usize) -> String {
        format!("{}_table{index}", namer::sanitize(&self.function.constants[index].name))
    }

    fn block(&mut self, block: &[Stmt]) -> Result<()> {
        self.depth += 1;
        block.iter().try_for_each(|stmt| self.statement(stmt))?;
        self.depth -= 1;
        Ok(())
    }

    fn statement(&mut self, Stmt { kind, span }: &Stmt) -> Result<()> {
        let line = match kind {
            StmtKind::Let(local, None)
                if self.function.ty(self.function.locals[local.0].ty).has_unit() =>
            {
                return Ok(());
            }
            StmtKind::Let(local, None) => {
                format!("{}{};", self.declaration(*local), self.target.zero_initializer())
            }
            StmtKind::Let(local, Some(value)) => {
                format!("{} = {};", self.declaration(*local), self.full_expr(value)?)
            }
            StmtKind::Assign(place, value) if place.slice().is_some() => {
                let slice = place.slice().unwrap_or_default();
                let operands = [place.operands(), std::slice::from_ref(value)].concat();
                format!("{};", self.runtime_call(&format!("set_item{slice}"), &operands)?)
            }
            StmtKind::For(_) => unreachable!("`rows::spmd` leaves only plain loops"),
            StmtKind::Assign(place, value) => {
                format!("{} = {};", self.full_expr(place)?, self.full_expr(value)?)
            }
            StmtKind::Call(None, call) => format!("{};", self.call(call)?),
            StmtKind::Call(Some(local), call) => {
                format!("{} = {};", self.declaration(*local), self.call(call)?)
            }
            StmtKind::Return(None) => "return;".into(),
            StmtKind::Return(Some(value)) => format!("return {};", self.full_expr(value)?),
            StmtKind::Jump(jump) => self.jump(*jump),
            StmtKind::Loop(label, body) => {
                return self.breakable(*label, body, [self.target.loop_opening(), "}"], *span);
            }
            StmtKind::Block(label, body) => {
                return self.breakable(*label, body, [self.target.block_opening(), "}}"], *span);
            }
            StmtKind::If(condition, yes, no) => {
                let condition = self.target.condition(&self.full_expr(condition)?);
                self.line(format!("if {condition} {{"), *span);
                self.block(yes)?;
                if !no.is_empty() {
                    self.line("} else {", *span);
                    self.block(no)?;
                }
                "}".into()
            }
        };
        self.line(line, *span);
        Ok(())
    }

    /// Prints a loop or a labelled block. Neither language has labelled jumps, so a jump to an
    /// outer target sets a flag and breaks, and is repeated after the block if the flag is set.
    fn breakable(
        &mut self,
        label: Label,
        body: &Block,
        [opening, closing]: [&str; 2],
        span: Span,
    ) -> Result<()> {
        let mut escaping = Vec::new();
        for jump in edit::exits(body).into_iter().filter(|jump| jump.label() != label) {
            escaping.extend((!escaping.contains(&jump)).then_some(jump));
        }
        for &jump in &escaping {
            let flag = self.target.variable(&flag(jump, label), "bool", LocalKind::Mutable);
            self.line(format!("{flag} = false;"), span);
        }
        self.line(opening, span);
        self.enclosing.push((label, escaping.clone()));
        self.block(body)?;
        self.enclosing.pop();
        self.line(closing, span);
        for jump in escaping {
            let condition = self.target.condition(&flag(jump, label));
            self.line(format!("if {condition} {{ {} }}", self.jump(jump)), span);
        }
        Ok(())
    }

    fn jump(&self, jump: Jump) -> String {
        match (self.enclosing.last(), jump) {
            (Some((label, escaping)), _) if escaping.contains(&jump) => {
                format!("{} = true; break;", flag(jump, *label))
            }
            (_, Jump::Break(_)) => "break;".into(),
            (_, Jump::Continue(_)) => "continue;".into(),
        }
    }

    fn declaration(&mut self, id: LocalId) -> String {
        let local = &self.function.locals[id.0];
        let ty = self.support.ty(self.function.ty(local.ty));
        self.target.variable(&namer::local(self.function, id), &ty, local.kind)
    }

    /// Prints an outermost expression, which needs no parentheses.
    fn full_expr(&mut self, expr: &Expr) -> Result<String> {
        Ok(template::strip_parens(&self.expr(expr)?).to_owned())
    }

    fn exprs(&mut self, exprs: &[Expr]) -> Result<Vec<String>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    fn expr(&mut self, expr: &Expr) -> Result<String> {
        let function = self.function;
        let ty = function.ty(expr.ty);
        let is_pointer = |id: &LocalId| function.locals[id.0].kind == LocalKind::Pointer;
        Ok(match &expr.kind {
            ExprKind::Literal(literal) => self.literal(literal, ty)?,
            ExprKind::Constant(index) => {
                let value =
                    self.unpack(ty, &mut (0..).map(|word| format!("$const{index}.{word}$")))?;
                let name = function.constants[*index].name.replace(['*', '$'], "·");
                format!("{value} /* {name} */")
            }
            ExprKind::Lookup(index, position) => {
                let (table, position, words) =
                    (self.table_name(*index), self.expr(position)?, ty.words());
                let load = |word| format!("{table}[{position} * {words}u + {word}u]");
                self.unpack(ty, &mut (0..).map(load))?
            }
            ExprKind::Local(id) if is_pointer(id) => format!("(*{})", namer::local(function, *id)),
            ExprKind::Borrow(id) if !is_pointer(id) => format!("&{}", namer::local(function, *id)),
            ExprKind::Local(id) | ExprKind::Borrow(id) => namer::local(function, *id),
            ExprKind::Field(base, index) => {
                format!("{}.{}", self.expr(base)?, namer::field(function.ty(base.ty), *index))
            }
            ExprKind::Element(parts) => {
                format!("{}.items[{}]", self.expr(&parts[0])?, self.full_expr(&parts[1])?)
            }
            ExprKind::Op(index, operands) => {
                // WGSL folds an operation on literals itself, and refuses `1.0 / 0.0`.
                let folds = !operands.iter().any(is_non_const);
                let operands = self.exprs(operands)?;
                self.support.apply(function.ops[*index], &operands, folds)?
            }
            ExprKind::Construct(parts) => {
                let parts = self.exprs(parts)?;
                self.construct(ty, parts)
            }
            ExprKind::Call(call) => self.call(call)?,
            ExprKind::Row(op, operands) => {
                let name = match *op {
                    RowOp::Combines => return Ok("true".into()),
                    RowOp::Len(slice) => format!("len{slice}"),
                    RowOp::Item { slice, is_clamped: true } => format!("clamped_item{slice}"),
                    RowOp::Item { slice, is_clamped: false } => format!("item{slice}"),
                    RowOp::Rounded(slice) => format!("rounded{slice}"),
                    RowOp::Group(GroupOp::IsLive) => "is_live".into(),
                    RowOp::Group(GroupOp::Elect) => "elect".into(),
                    RowOp::Group(GroupOp::Any) => "any".into(),
                    RowOp::Group(GroupOp::Broadcast(number)) => format!("broadcast{number}"),
                    RowOp::Group(GroupOp::Loop(number)) => format!("loop{number}"),
                };
                self.runtime_call(&name, operands)?
            }
        })
    }

    fn runtime_call(&mut self, name: &str, operands: &[Expr]) -> Result<String> {
        let args = [vec![SLICES[0].to_owned()], self.exprs(operands)?].concat();
        Ok(format!("kw_{name}({})", args.join(", ")))
    }

    fn construct(&mut self, ty: &Type, mut parts: Vec<String>) -> String {
        if let Type::Array(..) = ty {
            parts = vec![self.target.array_items(&parts)];
        }
        self.target.construct(&self.support.ty(ty), &parts)
    }

    fn call(&mut self, call: &Call) -> Result<String> {
        Ok(format!("$call{}$({})", call.callee, self.exprs(&call.args)?.join(", ")))
    }

    fn literal(&mut self, literal: &Literal, ty: &Type) -> Result<String> {
        let Some(prim) = ty.scalar() else {
            return Ok(self.target.construct(&self.support.ty(ty), &[]));
        };
        let bits = literal.bits(prim);
        let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
        let text = match literal {
            _ if prim == Prim::Bool => (bits != 0).to_string(),
            Literal::Zero if prim.is_integer() => self.target.integer(0, prim),
            Literal::Int(value) if !prim.is_signed() || prim.wrap(*value) != prim.range().0 => {
                self.target.integer(prim.wrap(*value), prim)
            }
            _ if prim.widened() == Prim::F32 && (single.is_normal() || bits == 0) => {
                format!("{single:?}f")
            }
            _ if prim == Prim::F64 && double.is_finite() => format!("{double:?}"),
            _ => {
                let mut words =
                    [bits as u32, (bits >> 32) as u32].into_iter().map(|it| format!("{it:#010x}u"));
                return self.unpack(ty, &mut words);
            }
        };
        Ok(if text.starts_with('-') { format!("({text})") } else { text })
    }

    /// An expression that builds a `ty` from its 32-bit words.
    fn unpack(&mut self, ty: &Type, words: &mut dyn Iterator<Item = String>) -> Result<String> {
        if let Some(prim) = ty.scalar() {
            return self.support.decode(prim, &words.take(prim.words()).collect::<Vec<_>>());
        }
        let parts =
            ty.fields().iter().map(|field| self.unpack(&field.ty, words)).collect::<Result<_>>()?;
        Ok(self.construct(ty, parts))
    }
}

fn flag(jump: Jump, through: Label) -> String {
    let verb = if matches!(jump, Jump::Break(_)) { "break" } else { "continue" };
    format!("kw_{verb}{}_from{}", jump.label().0, through.0)
}

/// Whether WGSL cannot constant-fold `expr`. Operations count, as they are printed not to fold.
fn is_non_const(expr: &Expr) -> bool {
    match expr.kind {
        ExprKind::Literal(_) => false,
        // A field of a constructor expression may be a literal.
        ExprKind::Field(..) | ExprKind::Element(_) => expr.root().is_some(),
        _ => true,
    }
}
