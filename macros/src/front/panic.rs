//! What a kernel does where Rust would panic: it returns at once, with NaN in every float of its
//! result and of its `&mut` parameters, and zero in all else.

use proc_macro2::Span;

use super::infer::Term;
use super::{Lowerer, Value};
use crate::diagnostic::Result;
use crate::ir::{Expr, ExprKind, Literal, LocalId, StmtKind, TypeId};

impl Lowerer<'_> {
    pub(super) fn panic(&mut self, span: Span) -> Result<Value> {
        for (at, param) in self.signature.params.clone().into_iter().enumerate() {
            if param.writable {
                let place = self.code.read(LocalId(at), span);
                let poison = self.poison(place.ty, span)?;
                self.code.emit(StmtKind::Assign(place, poison), span);
            }
        }
        let returns = !self.signature.result.is_unit();
        let result = returns.then(|| self.poison(self.result, span)).transpose()?;
        self.code.emit(StmtKind::Return(result), span);
        self.code.diverge();
        Ok(Value::Never)
    }

    fn poison(&mut self, ty: TypeId, span: Span) -> Result<Expr> {
        let zero = self.zero(ty, span);
        let kind = match self.types.term(ty).clone() {
            Term::Prim(prim) if prim.widened().is_float() => ExprKind::Literal(Literal::Poison),
            Term::Array(item, len) => {
                let item = self.poison(item, span)?;
                return self.filled(item, len, span);
            }
            // An `Option` is `None`, and an enum its first variant.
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
