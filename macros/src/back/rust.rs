//! The copy of a kernel that the CPU runs. It differs from the user's function where that would
//! panic, and it is always inlined, so that the loop around it can use vector instructions.

use proc_macro2::{Literal as Token, Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::Ident;

use super::form;
use crate::ir::ops::Instance;
use crate::ir::{Block, Call, Expr, ExprKind, Function, Literal, LocalId, LocalKind};
use crate::ir::{Prim, StmtKind, Type};

pub fn local(id: LocalId) -> Ident {
    format_ident!("v{}", id.0, span = Span::mixed_site())
}

pub fn body(function: &Function) -> TokenStream {
    Printer(function).block(&function.body)
}

struct Printer<'a>(&'a Function);

impl Printer<'_> {
    fn block(&self, block: &Block) -> TokenStream {
        let stmts = block.iter().map(|stmt| match &stmt.kind {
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
            StmtKind::Return(value) => {
                let value = value.as_ref().map(|value| self.expr(value));
                quote!(return #value;)
            }
        });
        stmts.collect()
    }

    fn expr(&self, expr: &Expr) -> TokenStream {
        let ty = self.0.ty(expr.ty);
        match &expr.kind {
            ExprKind::Literal(value) => literal(value, ty),
            ExprKind::Constant(index) => {
                let constant = &self.0.constants[*index].rust;
                quote!((#constant))
            }
            ExprKind::Local(id) => self.place(*id),
            ExprKind::Borrow(id) => {
                let place = self.place(*id);
                quote!(&mut #place)
            }
            ExprKind::Field(base, index) => {
                let (member, base) = (member(self.0.ty(base.ty), *index), self.expr(base));
                quote!(#base.#member)
            }
            ExprKind::Op(index, operands) => {
                let operands: Vec<_> = operands.iter().map(|operand| self.expr(operand)).collect();
                op(self.0.ops[*index], &operands)
            }
            ExprKind::Construct(path, fields) => {
                let members = (0..fields.len()).map(|index| member(ty, index));
                let fields = fields.iter().map(|field| self.expr(field));
                match path {
                    Some(path) => quote!((#path { #(#members: #fields),* })),
                    None => quote!((#(#fields,)*)),
                }
            }
            ExprKind::Call(call) => self.call(call),
        }
    }

    fn place(&self, id: LocalId) -> TokenStream {
        let name = local(id);
        if self.0.locals[id.0].kind == LocalKind::Pointer {
            quote!((*#name))
        } else {
            quote!(#name)
        }
    }

    fn call(&self, call: &Call) -> TokenStream {
        let path = &self.0.callees[call.callee].path;
        let args = call.args.iter().map(|arg| self.expr(arg));
        quote!(<#path>::__element(#(#args),*))
    }
}

fn literal(literal: &Literal, ty: &Type) -> TokenStream {
    match literal {
        Literal::Bool(flag) => quote!(#flag),
        Literal::Int(value) if *ty == Type::Prim(Prim::U32) => (*value as u32).to_token_stream(),
        Literal::Int(value) => {
            let value = *value as i32;
            quote!((#value))
        }
        Literal::Float(digits) => {
            let bits = digits.parse::<f32>().unwrap_or(f32::NAN).to_bits();
            quote!(f32::from_bits(#bits))
        }
    }
}

fn member(ty: &Type, index: usize) -> TokenStream {
    match &ty.fields()[index].name {
        name if name.parse::<usize>().is_ok() => Token::usize_unsuffixed(index).to_token_stream(),
        name => Ident::new_raw(name, Span::call_site()).to_token_stream(),
    }
}

fn op(Instance { op, on }: Instance, operands: &[TokenStream]) -> TokenStream {
    let Some(form) = op.rust else {
        let (on, name) = (format_ident!("{}", on.name()), format_ident!("{}", op.name));
        return quote!(#on::#name(#(#operands),*));
    };
    let form = form::on_type(form, on);
    if !form::is_body(&form) {
        return fill(&form, operands);
    }
    // A body ends in its only `return`, and may use an operand twice.
    let names: Vec<_> = (form::OPERANDS[..operands.len()].iter())
        .map(|name| Ident::new(name, Span::mixed_site()).to_token_stream())
        .collect();
    let body = fill(form.replace("return ", "").trim_end_matches(';'), &names);
    quote!(({ let (#(#names,)*) = (#(#operands,)*); #body }))
}

/// Parses `form`, and puts in the operands as tokens, which keeps their spans and hygiene.
fn fill(form: &str, operands: &[TokenStream]) -> TokenStream {
    fn substitute(form: TokenStream, operands: &[TokenStream]) -> TokenStream {
        use proc_macro2::{Group, TokenTree};

        let mut filled = TokenStream::new();
        let mut tokens = form.into_iter();
        while let Some(token) = tokens.next() {
            match token {
                TokenTree::Punct(mark) if mark.as_char() == '$' => {
                    let name = tokens.next().map(|name| name.to_string());
                    let index = form::OPERANDS.iter().position(|it| Some(*it) == name.as_deref());
                    filled.extend(index.and_then(|index| operands.get(index)).cloned());
                }
                TokenTree::Group(group) => {
                    let inner = substitute(group.stream(), operands);
                    filled.extend([TokenTree::from(Group::new(group.delimiter(), inner))]);
                }
                other => filled.extend([other]),
            }
        }
        filled
    }
    substitute(form.parse().unwrap_or_default(), operands)
}
