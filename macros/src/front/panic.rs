//! What a kernel does where Rust would panic: it returns at once, with NaN in every float of its
//! result and of its `&mut` parameters, and zero in all else.

use proc_macro2::Span;

use super::infer::Term;
use super::library::SLICES;
use super::loops::BlockKind;
use super::{Lowerer, Value};
use crate::diagnostic::Result;
use crate::ir::{Expr, ExprKind, Literal, LocalId, StmtKind, TypeId};

impl Lowerer<'_> {
    pub(super) fn panic(&mut self, span: Span) -> Result<Value> {
        if let Some(label) = self.on_panic {
            return self.break_to(label, Value::Unit, span).map(|()| Value::Never);
        }
        for (at, param) in self.signature.params.clone().into_iter().enumerate() {
            if !param.writable {
                continue;
            }
            let place = self.code.read(LocalId(at), span);
            let poison = self.poison(place.ty, span)?;
            if param.is_slice {
                let args = vec![self.slice_param(at, true, span).into(), Value::Expr(poison)];
                self.call_library(SLICES, "fill", args, span)?;
            } else {
                self.code.emit(StmtKind::Assign(place, poison), span);
            }
        }
        let returns = !self.signature.result.is_unit();
        let result = returns.then(|| self.poison(self.result, span)).transpose()?;
        self.code.emit(StmtKind::Return(result), span);
        self.code.diverge();
        Ok(Value::Never)
    }

    /// Lowers a row kernel's body into a block that each panic leaves. Filling a slice takes a loop,
    /// so all panics share the code after that block.
    pub(super) fn row_body(&mut self, body: &syn::Block) -> Result<()> {
        let span = body.brace_token.span.close();
        self.breakable(BlockKind::Block, None, span, |this, label| {
            this.on_panic = Some(label);
            let value = this.block(body)?;
            this.emit_return(value, span)
        })?;
        self.on_panic = None;
        self.panic(span).map(drop)
    }

    fn poison(&mut self, ty: TypeId, span: Span) -> Result<Expr> {
        let zero = self.zero(ty, span);
        let kind = match self.types.term(ty).clone() {
            Term::Prim(prim) if prim.widened().is_float() => ExprKind::Literal(Literal::Poison),
            Term::Array(item, len) => {
                let item = self.poison(item, span)?;
                return self.filled(item, len, span);
            }
            // An `Option` is `None`, and an enum has the tag or the discriminant 0.
            Term::Prim(_) | Term::Option(_) => zero.kind,
            Term::Adt(adt) if adt.fields.is_empty() => zero.kind,
            _ => {
                let fields =
                    self.fields_of(&zero)?.into_iter().map(|(_, ty)| self.poison(ty, span));
                ExprKind::Construct(fields.collect::<Result<_>>()?)
            }
        };
        Ok(Expr { kind, ty, span })
    }
}
