//! The copy of a kernel that the CPU runs. It differs from the user's function where that would
//! panic, and it is always inlined, so that the loop around it can use vector instructions.
//!
//! It has the IR's layouts, and names no type of the user's: every aggregate but an array is a tuple.

mod rows;

use proc_macro2::{Group, Literal as Token, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::{Ident, Lifetime};

pub use self::rows::len_name;
use super::template;
use crate::diagnostic::Result;
use crate::ir::Prim::{U32, Usize};
use crate::ir::ops::{CpuImpl, Instance};
use crate::ir::{Block, Call, Expr, ExprKind, Function, Jump, Label, Literal, LocalId, LocalKind};
use crate::ir::{KernelInstance, Prim, StmtKind, Type};
use crate::runtime;

/// The runtime carries tuples of up to 12, so a longer one nests its other fields in its twelfth.
const FLAT_FIELDS: usize = 11;

pub fn local(id: LocalId) -> Ident {
    format_ident!("__v{}", id.0, span = Span::mixed_site())
}

/// The name of the CPU's copy of a kernel instance.
pub fn cpu_name(KernelInstance { form, float }: KernelInstance) -> Ident {
    format_ident!("__{}{}", format!("{form:?}"), float.map_or("", Prim::name))
}

/// The type with which the copy holds a primitive.
fn held(prim: Prim) -> Prim {
    if prim.is_half() { Prim::F32 } else { prim }
}

fn tuple(parts: &[TokenStream]) -> TokenStream {
    let (flat, rest) = parts.split_at(parts.len().min(FLAT_FIELDS));
    let rest = (!rest.is_empty()).then(|| tuple(rest));
    quote!((#(#flat,)* #rest))
}

/// Spells a type, or with another `leaf` a value of it. An array's value is written as its type is.
fn layout(function: &Function, ty: &Type, leaf: fn(Prim) -> TokenStream) -> TokenStream {
    match (ty.scalar(), ty) {
        (Some(prim), _) => leaf(held(prim)),
        (None, Type::Array(item, len)) => {
            let (item, len) = (layout(function, item, leaf), function.spell_len(*len));
            quote!([#item; #len])
        }
        (None, _) => {
            tuple(&Vec::from_iter(ty.fields().iter().map(|it| layout(function, &it.ty, leaf))))
        }
    }
}

/// The type with which the copy holds a value.
pub fn held_type(function: &Function, ty: &Type) -> TokenStream {
    layout(function, ty, |prim| prim.to_token_stream())
}

/// The parameters and the result of the copy.
pub fn header(function: &Function) -> TokenStream {
    let (runtime, spell) = (runtime(), |ty| held_type(function, ty));
    let params = function.params().map(|(id, param)| {
        let (name, ty) = (local(id), spell(&param.ty));
        match (param.is_slice, param.writable) {
            (true, true) => quote!(mut #name: #runtime::Slice<&mut [#U32], #ty>),
            (true, false) => quote!(#name: #runtime::Slice<&[#U32], #ty>),
            (false, true) => quote!(#name: &mut #ty),
            (false, false) => quote!(#name: #ty),
        }
    });
    let result = spell(&function.signature.result);
    quote!((#(#params),*) -> #result)
}

/// The function's statements, after a helper `fn` for each op-table definition that they use.
pub fn body(function: &Function) -> Result<TokenStream> {
    let mut rows = Vec::new();
    let statements = Printer { function, rows: &mut rows }.block(&function.body);
    let mut helpers = Vec::new();
    while let Some(&row) = rows.get(helpers.len()) {
        let helper = super::definition(row)?;
        let body = Printer { function: &helper, rows: &mut rows }.block(&helper.body);
        let (name, header) = (helper_name(row), header(&helper));
        helpers.push(quote!(#[inline(always)] fn #name #header { #body }));
    }
    let facts = function.params().filter(|(_, it)| it.is_slice).map(|(id, _)| rows::facts(id));
    Ok(quote!(#(#helpers)* #(#facts)* #statements))
}

fn helper_name(row: Instance) -> Ident {
    format_ident!("__{}", row.symbol())
}

struct Printer<'a> {
    function: &'a Function,
    /// The rows whose definitions are needed.
    rows: &'a mut Vec<Instance>,
}

impl Printer<'_> {
    fn block(&mut self, block: &Block) -> TokenStream {
        block.iter().map(|stmt| self.statement(&stmt.kind)).collect()
    }

    fn statement(&mut self, stmt: &StmtKind) -> TokenStream {
        match stmt {
            StmtKind::Let(id, value) => {
                let ty = self.function.ty(self.function.locals[id.0].ty);
                let value = value.as_ref().map(|value| self.expr(value));
                let (name, value) = (local(*id), value.unwrap_or_else(|| self.zero(ty)));
                quote!(let mut #name = #value;)
            }
            StmtKind::Assign(place, value) => {
                let value = self.expr(value);
                if let Some(slice) = place.slice() {
                    let (slice, position) = (local(LocalId(slice)), self.exprs(place.operands()));
                    return quote!(#slice.set_item(#(#position,)* #value););
                }
                let place = self.expr(place);
                quote!(#place = #value;)
            }
            StmtKind::For(each) => self.parallel_loop(each),
            StmtKind::Call(result, call) => {
                let (result, call) = (result.map(local).into_iter(), self.call(call));
                quote!(#(let #result =)* #call;)
            }
            StmtKind::If(condition, yes, no) => {
                let (condition, yes, no) = (self.expr(condition), self.block(yes), self.block(no));
                quote!(if (#condition) { #yes } else { #no })
            }
            StmtKind::Loop(name, body) | StmtKind::Block(name, body) => {
                let repeats = matches!(stmt, StmtKind::Loop(..)).then(|| quote!(loop));
                let (name, body) = (label(*name), self.block(body));
                quote!(#name: #repeats { #body };)
            }
            StmtKind::Jump(jump) => {
                let name = label(jump.label());
                if matches!(jump, Jump::Break(_)) {
                    quote!(break #name;)
                } else {
                    quote!(continue #name;)
                }
            }
            StmtKind::Return(value) => {
                let value = value.as_ref().map(|value| self.expr(value));
                quote!(return #value;)
            }
        }
    }

    fn exprs(&mut self, exprs: &[Expr]) -> Vec<TokenStream> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    fn expr(&mut self, expr: &Expr) -> TokenStream {
        let function = self.function;
        let (ty, parts) = (function.ty(expr.ty), self.exprs(expr.operands()));
        match &expr.kind {
            ExprKind::Literal(value) => {
                ty.scalar().map_or_else(|| self.zero(ty), |prim| literal(value, held(prim)))
            }
            ExprKind::Constant(index) => self.converted(&function.constants[*index].rust, ty),
            ExprKind::Lookup(index, _) => {
                let table = &function.constants[*index].rust;
                self.converted(&quote!(((#table).1)(#(#parts)* as #Usize)), ty)
            }
            ExprKind::Local(id) => self.place(*id),
            ExprKind::Borrow(id) => {
                let place = self.place(*id);
                quote!(&mut #place)
            }
            ExprKind::Field(base, index) => match function.ty(base.ty) {
                Type::Array(..) => quote!(#(#parts)*[#index]),
                _ => {
                    let nested = std::iter::repeat_n(FLAT_FIELDS, index / FLAT_FIELDS);
                    let path = nested.chain([index % FLAT_FIELDS]).map(Token::usize_unsuffixed);
                    quote!(#(#parts)* #(.#path)*)
                }
            },
            ExprKind::Element(_) => {
                let (array, position) = (&parts[0], &parts[1]);
                quote!(#array[#position as #Usize])
            }
            ExprKind::Op(index, _) => self.op(function.ops[*index], &parts),
            ExprKind::Construct(_) if matches!(ty, Type::Array(..)) => quote!([#(#parts),*]),
            ExprKind::Construct(_) => tuple(&parts),
            ExprKind::Call(call) => self.call_with(call, &parts),
            ExprKind::Row(op, _) => rows::operation(*op, &parts),
        }
    }

    fn zero(&self, ty: &Type) -> TokenStream {
        layout(self.function, ty, |prim| literal(&Literal::Zero, prim))
    }

    /// Brings a const of the user's, which has their own type, into the copy's layout.
    fn converted(&self, value: &TokenStream, ty: &Type) -> TokenStream {
        if ty.as_prim().is_some_and(|prim| !prim.is_half()) {
            return quote!((#value));
        }
        let (runtime, words) = (runtime(), ty.words());
        let ty = held_type(self.function, ty);
        quote!(#runtime::reinterpret::<_, #ty, #words>(#value))
    }

    fn place(&self, id: LocalId) -> TokenStream {
        let name = local(id);
        if self.function.locals[id.0].kind == LocalKind::Pointer {
            quote!((*#name))
        } else {
            quote!(#name)
        }
    }

    fn call(&mut self, call: &Call) -> TokenStream {
        let args = self.exprs(&call.args);
        self.call_with(call, &args)
    }

    fn call_with(&self, call: &Call, args: &[TokenStream]) -> TokenStream {
        let callee = &self.function.callees[call.callee];
        let (path, cpu_name) = (&callee.path, cpu_name(callee.instance));
        let consts = callee.consts.iter().map(|len| self.function.spell_len(*len));
        quote!(<#path>::#cpu_name::<#(#consts),*>(#(#args),*))
    }

    fn op(&mut self, row: Instance, operands: &[TokenStream]) -> TokenStream {
        match row.op.cpu {
            CpuImpl::Vectorized if row.on == Prim::F32 => self.call_helper(row, operands),
            CpuImpl::Standard | CpuImpl::Vectorized => {
                let (on, name) = (row.on, format_ident!("{}", row.op.name));
                quote!(#on::#name(#(#operands),*))
            }
            CpuImpl::Template(template) => {
                let template = row.specialize(template, Prim::name).parse().unwrap_or_default();
                fill(template, operands)
            }
            CpuImpl::Definition => self.call_helper(row, operands),
        }
    }

    fn call_helper(&mut self, row: Instance, operands: &[TokenStream]) -> TokenStream {
        if !self.rows.iter().any(|known| known.symbol() == row.symbol()) {
            self.rows.push(row);
        }
        let name = helper_name(row);
        quote!(#name(#(#operands),*))
    }
}

fn label(label: Label) -> Lifetime {
    Lifetime::new(&format!("'label{}", label.0), Span::mixed_site())
}

fn literal(literal: &Literal, ty: Prim) -> TokenStream {
    let bits = literal.bits(ty);
    match ty {
        Prim::Bool => (bits != 0).to_token_stream(),
        _ if ty.is_integer() => {
            format!("({}{})", ty.wrap(bits.into()), ty.name()).parse().unwrap_or_default()
        }
        _ => {
            let bits = Token::u64_unsuffixed(bits);
            quote!(#ty::from_bits(#bits))
        }
    }
}

/// Puts the operands into a template as tokens, which keeps their spans and hygiene. Primitive
/// types get their full paths.
fn fill(template: TokenStream, operands: &[TokenStream]) -> TokenStream {
    let mut filled = TokenStream::new();
    let mut tokens = template.into_iter();
    while let Some(token) = tokens.next() {
        match token {
            TokenTree::Punct(punct) if punct.as_char() == '$' => {
                let name = tokens.next().map(|name| name.to_string());
                let index = template::OPERANDS.iter().position(|it| Some(*it) == name.as_deref());
                filled.extend(index.and_then(|index| operands.get(index)).cloned());
            }
            TokenTree::Group(group) => {
                let inner = Group::new(group.delimiter(), fill(group.stream(), operands));
                filled.extend([TokenTree::from(inner)]);
            }
            other => match Prim::named(&other.to_string()) {
                Some(prim) => held(prim).to_tokens(&mut filled),
                None => filled.extend([other]),
            },
        }
    }
    filled
}
