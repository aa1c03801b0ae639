//! The functions that only the `library` can call, and that it cannot define itself.

use proc_macro2::Span;

use super::compound::UNKNOWN_TYPE;
use super::infer::{Bound, Term};
use super::iterator::Iter;
use super::library::{self, FUNCTIONS, HELPERS};
use super::{Lowerer, Value};
use crate::diagnostic::{Diagnostic, Result, untyped};
use crate::ir::{Expr, ExprKind, Prim, RowOp, Type};

impl Lowerer<'_> {
    /// Calls an intrinsic, or else one of the library's own functions.
    pub(super) fn intrinsic(&mut self, name: &str, args: Vec<Value>, span: Span) -> Result<Value> {
        Ok(match (name, &args[..]) {
            ("panic", []) => return self.panic(span),
            ("zero", []) => {
                let ty = self.types.unknown(Bound::Any);
                Value::Expr(self.zero(ty, span))
            }
            ("default", []) => Value::Expr(self.default(None, span)),
            ("same_type", [a, b]) => {
                let [a, b] = [a, b].map(|value| self.type_of(value));
                self.types.unify(a, b, span)?;
                Value::Unit
            }
            // An array of zeros with the length of another, or with a byte for each of a number's.
            ("as_long_as", [Value::Expr(array)]) => {
                let Term::Array(_, len) = *self.types.term(array.ty) else {
                    return Err(Diagnostic::IllTyped(span));
                };
                let item = self.types.unknown(Bound::Any);
                let ty = self.types.add(Term::Array(item, len));
                Value::Expr(self.zero(ty, span))
            }
            ("bytes_of", [Value::Expr(number)]) => {
                let Some(prim) = self.types.as_prim(number.ty) else {
                    return untyped(span, UNKNOWN_TYPE);
                };
                let byte = self.types.prim(Prim::U8);
                let ty = self.types.array(byte, prim.bits() / 8);
                Value::Expr(self.zero(ty, span))
            }
            ("option", [Value::Expr(is_some), value]) => {
                Value::Expr(self.option(is_some.clone(), value.clone())?)
            }
            ("ordering", [Value::Expr(sign)]) => {
                Value::Expr(Expr { ty: self.types.known(&Type::ordering()), ..sign.clone() })
            }
            ("item", [Value::Slice(slice), Value::Expr(position)]) => {
                self.item(slice, position.clone())?
            }
            ("view", [Value::Slice(slice), Value::Expr(start), Value::Expr(len)]) => {
                self.expect(len, Prim::U32)?;
                self.view(slice, start.clone(), len.clone())?.into()
            }
            ("offset", [Value::Expr(start), Value::Expr(by)]) => {
                Value::Expr(self.op("add", vec![start.clone(), by.clone()], span)?)
            }
            ("counted", [Value::Expr(any), Value::Expr(last), item]) => {
                Iter::Counted(self.counted(any.clone(), last.clone(), item.clone())?).into()
            }
            ("combines", [Value::Expr(total), Value::Expr(item)]) => {
                let always = self.flag(true, span);
                let marked = ExprKind::Row(RowOp::Combines, vec![total.clone(), item.clone()]);
                let is_row = self.signature.has_slices();
                Value::Expr(if is_row { Expr { kind: marked, ..always } } else { always })
            }
            ("combines", _) => Value::Expr(self.flag(true, span)),
            ("repeatable", [make]) => self.repeatable(make.clone(), span)?,
            ("started", [step]) => Iter::Step(step.clone()).into(),
            ("into_iter", [iterable]) => Value::Iterator(self.iterator(iterable.clone(), span)?),
            ("pull", [Value::Iterator(iterator)]) => self.pull(iterator, span)?,
            ("pull_alone", [Value::Iterator(iterator)]) => match &**iterator {
                Iter::Cursor { .. } => self.pull(iterator, span)?,
                _ => return self.call_library(HELPERS, "pull_next", args, span),
            },
            ("contains", [Value::Range(range), item]) => {
                let item = self.as_value(item.clone().shared(), &span)?;
                Value::Expr(self.range_contains(range, item)?)
            }
            ("clone", [value]) => self.cloned(value.clone(), span)?,
            ("same", [value]) => value.clone(),
            ("by_ref", [iterator]) => self.started(iterator.clone(), span)?,
            _ if library::find(HELPERS, name).is_some() => {
                return self.call_library(HELPERS, name, args, span);
            }
            _ => return self.call_library(FUNCTIONS, name, args, span),
        })
    }
}
