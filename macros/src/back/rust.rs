//! The copy of a kernel that the CPU runs. It differs from the user's function where that would
//! panic, and it is always inlined, so that the loop around it can use vector instructions.

use proc_macro2::{Group, Literal as Token, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::{Ident, Lifetime};

use super::template;
use crate::diagnostic::Result;
use crate::ir::Prim::{I32, Usize};
use crate::ir::ops::{CpuImpl, Instance};
use crate::ir::{Block, Call, Expr, ExprKind, Function, Jump, Label, Literal, LocalId, LocalKind};
use crate::ir::{KernelInstance, Prim, StmtKind, Type, walk};

pub fn local(id: LocalId) -> Ident {
    format_ident!("__v{}", id.0, span = Span::mixed_site())
}

/// The name of the CPU's copy of a kernel instance.
pub fn cpu_name(KernelInstance { form, float }: KernelInstance) -> Ident {
    format_ident!("__{}{}", format!("{form:?}"), float.map_or("", Prim::name))
}

/// `ty`, with `_` for the structs and enums, whose paths are not known.
pub fn partial_type(ty: &Type) -> TokenStream {
    match ty {
        Type::Prim(prim) => prim.to_token_stream(),
        Type::Tuple(items) => {
            let items = items.iter().map(partial_type);
            quote!((#(#items,)*))
        }
        Type::Array(item, len) => {
            let item = partial_type(item);
            quote!([#item; #len])
        }
        Type::Adt(_) | Type::Float => quote!(_),
    }
}

/// The function's statements, after a helper `fn` for each op-table definition that they use.
pub fn body(function: &Function) -> Result<TokenStream> {
    let mut rows = Vec::new();
    let statements = Printer::new(function, &mut rows).block(&function.body);
    let mut helpers = Vec::new();
    while let Some(&row) = rows.get(helpers.len()) {
        let helper = super::definition(row)?;
        let body = Printer::new(&helper, &mut rows).block(&helper.body);
        let (names, types): (Vec<_>, Vec<_>) =
            helper.params().map(|(id, it)| (local(id), partial_type(&it.ty))).unzip();
        let (name, result) = (helper_name(row), partial_type(&helper.signature.result));
        helpers.push(quote!(#[inline(always)] fn #name(#(#names: #types),*) -> #result { #body }));
    }
    Ok(quote!(#(#helpers)* #statements))
}

fn helper_name(row: Instance) -> Ident {
    format_ident!("__{}", row.symbol())
}

struct Printer<'a> {
    function: &'a Function,
    /// The rows whose definitions are needed.
    rows: &'a mut Vec<Instance>,
    assigned: Vec<LocalId>,
}

impl<'a> Printer<'a> {
    fn new(function: &'a Function, rows: &'a mut Vec<Instance>) -> Self {
        let mut assigned = Vec::new();
        walk(&function.body, &mut |stmt| {
            if let StmtKind::Assign(place, _) = stmt {
                assigned.extend(place.root());
            }
        });
        Self { function, rows, assigned }
    }

    fn block(&mut self, block: &Block) -> TokenStream {
        block.iter().map(|stmt| self.statement(&stmt.kind)).collect()
    }

    fn statement(&mut self, stmt: &StmtKind) -> TokenStream {
        match stmt {
            // Omit a local that is never assigned, since rustc could not infer its type.
            StmtKind::Let(id, None) if !self.assigned.contains(id) => quote!(),
            StmtKind::Let(id, value) => {
                let (name, value) = (local(*id), value.iter().map(|value| self.expr(value)));
                quote!(let mut #name #(= #value)*;)
            }
            StmtKind::Assign(place, value) => {
                let (place, value) = (self.expr(place), self.expr(value));
                quote!(#place = #value;)
            }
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
            ExprKind::Literal(value) => literal(value, ty.as_prim().unwrap_or(Prim::Bool)),
            ExprKind::Constant(index) => {
                let constant = &function.constants[*index].rust;
                quote!((#constant))
            }
            ExprKind::Lookup(index, _) => {
                let table = &function.constants[*index].rust;
                quote!(((#table).1)(#(#parts)* as #Usize))
            }
            ExprKind::Local(id) => self.place(*id),
            ExprKind::Borrow(id) => {
                let place = self.place(*id);
                quote!(&mut #place)
            }
            ExprKind::Field(base, index) => match function.ty(base.ty) {
                Type::Array(..) => quote!(#(#parts)*[#index]),
                whole => {
                    let member = member(whole, *index);
                    quote!(#(#parts)*.#member)
                }
            },
            ExprKind::Element(_) => {
                let (array, position) = (&parts[0], &parts[1]);
                quote!(#array[#position as #Usize])
            }
            ExprKind::Op(index, operands) => {
                // An operation takes an enum as its discriminant, as on the GPUs.
                let numbers = operands.iter().zip(parts).map(|(operand, part)| {
                    if function.ty(operand.ty).is_enum() { quote!((#part as #I32)) } else { part }
                });
                self.op(function.ops[*index], &Vec::from_iter(numbers))
            }
            ExprKind::Construct(Some(path), _) => {
                let members = (0..parts.len()).map(|index| member(ty, index));
                quote!((#path { #(#members: #parts),* }))
            }
            ExprKind::Construct(None, _) if matches!(ty, Type::Array(..)) => quote!([#(#parts),*]),
            ExprKind::Construct(None, _) => quote!((#(#parts,)*)),
            ExprKind::Call(call) => self.call_with(call, &parts),
        }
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
        quote!(<#path>::#cpu_name(#(#args),*))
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
    match literal {
        Literal::Bool(flag) => quote!(#flag),
        Literal::Int(value) => {
            format!("({}{})", ty.wrap(*value), ty.name()).parse().unwrap_or_default()
        }
        Literal::Float(_) => {
            let bits = Token::u64_unsuffixed(literal.bits(ty));
            quote!(#ty::from_bits(#bits))
        }
    }
}

/// The name or number of a field.
pub fn member(ty: &Type, index: usize) -> TokenStream {
    match &ty.fields()[index].name {
        name if name.parse::<usize>().is_ok() => Token::usize_unsuffixed(index).to_token_stream(),
        name => Ident::new_raw(name, Span::call_site()).to_token_stream(),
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
                Some(prim) => prim.to_tokens(&mut filled),
                None => filled.extend([other]),
            },
        }
    }
    filled
}
