//! Lowers `==` field by field, as `#[derive(PartialEq)]` does, and `<` on tuples and arrays.

use proc_macro2::Span;

use super::Lowerer;
use super::infer::Term;
use super::variant::Constructor;
use crate::diagnostic::{Diagnostic, Result, refuse_at};
use crate::ir::Expr;

impl Lowerer<'_> {
    pub(super) fn is_compound(&self, value: &Expr) -> bool {
        !matches!(self.types.term(value.ty), Term::Prim(_) | Term::Unknown(_))
    }

    /// Lowers `a == b`. `is_derived` skips the check for `#[derive(PartialEq)]`.
    pub(super) fn equal(&mut self, a: Expr, b: Expr, is_derived: bool, span: Span) -> Result<Expr> {
        self.types.unify(a.ty, b.ty, b.span)?;
        let variants = match self.types.term(a.ty) {
            Term::Adt(adt) if !(is_derived || adt.derives_eq) => {
                let name = &adt.name;
                return refuse_at(
                    span,
                    format!(
                        "a kernel can compare `{name}` only with `#[derive(PartialEq)]` below its `#[kernel]`"
                    ),
                );
            }
            Term::Adt(adt) if adt.fields.is_empty() => return self.op("eq", vec![a, b], span),
            Term::Prim(_) | Term::Unknown(_) => return self.op("eq", vec![a, b], span),
            Term::Array(_, len) if self.types.count(*len).is_none() => {
                return self.helper("equal", vec![a, b], span);
            }
            Term::Adt(adt) => adt.variants.len(),
            Term::Option(_) => 2,
            _ => 0,
        };
        let pair = [a, b].map(|it| self.code.as_temp(it));
        let mut names = Vec::from_iter(self.fields_of(&pair[0])?.into_iter().map(|(name, _)| name));
        self.count_exprs(2 * names.len(), &span)?;
        // Of an enum, compare the tags, and then only the fields of the variant that they select.
        names.truncate(if variants > 0 { 1 } else { names.len() });
        let mut tests = self.equal_fields(&pair, names, is_derived, span)?;
        for position in 0..variants {
            let members = self.members(&Constructor { ty: pair[0].ty, variant: Some(position) });
            let own = self.equal_fields(
                &pair,
                members.into_iter().map(|(_, name)| name),
                is_derived,
                span,
            )?;
            if !own.is_empty() {
                let is_selected = self.is_variant(&pair[0], position)?;
                let either = vec![
                    self.op("not", vec![is_selected], span)?,
                    self.reduce("bitand", own, span)?,
                ];
                tests.push(self.op("bitor", either, span)?);
            }
        }
        self.reduce("bitand", tests, span)
    }

    /// Lowers `<` or one of its kin. The first parts that are not equal decide.
    pub(super) fn ordered(&mut self, name: &str, a: Expr, b: Expr, span: Span) -> Result<Expr> {
        self.types.unify(a.ty, b.ty, b.span)?;
        let is_sequence = matches!(self.types.term(a.ty), Term::Tuple(_) | Term::Array(..));
        let fields = if is_sequence { self.fields_of(&a)? } else { Vec::new() };
        let Some(((last, _), earlier)) = fields.split_last() else {
            return self.op(name, vec![a, b], span);
        };
        self.count_exprs(4 * fields.len(), &span)?;
        let [a, b] = [a, b].map(|it| self.code.as_temp(it));
        let parts = |this: &mut Self, name: &str| {
            Ok::<_, Diagnostic>((
                this.field(a.clone(), name, span)?,
                this.field(b.clone(), name, span)?,
            ))
        };
        let (a, b) = parts(self, last)?;
        let mut holds = self.ordered(name, a, b, span)?;
        for (field, _) in earlier.iter().rev() {
            let (a, b) = parts(self, field)?;
            let decides = self.ordered(
                if name.starts_with('l') { "lt" } else { "gt" },
                a.clone(),
                b.clone(),
                span,
            )?;
            let later = vec![self.equal(a, b, false, span)?, holds];
            let either = vec![decides, self.op("bitand", later, span)?];
            holds = self.reduce("bitor", either, span)?;
        }
        Ok(holds)
    }

    fn equal_fields(
        &mut self,
        [a, b]: &[Expr; 2],
        names: impl IntoIterator<Item = String>,
        is_derived: bool,
        span: Span,
    ) -> Result<Vec<Expr>> {
        let mut tests = Vec::new();
        for name in names {
            let (a, b) = (self.field(a.clone(), &name, span)?, self.field(b.clone(), &name, span)?);
            if !matches!(self.types.term(a.ty), Term::Tuple(parts) if parts.is_empty()) {
                tests.push(self.equal(a, b, is_derived, span)?);
            }
        }
        Ok(tests)
    }
}
