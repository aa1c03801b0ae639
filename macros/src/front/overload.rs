//! Operators and `From` on `#[kernel]` types, which call the members of their `#[kernel] impl`s.

use proc_macro2::Span;
use syn::Expr as Syntax;
use syn::spanned::Spanned;

use super::assumption::Claim;
use super::call::Site;
use super::infer::{Bound, Term};
use super::{Lowerer, Value};
use crate::chain::MemberKey;
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::{Expr, Prim, Type, TypeId};

const OPERATORS: [&str; 13] = [
    "Add", "Sub", "Mul", "Div", "Rem", "BitAnd", "BitOr", "BitXor", "Shl", "Shr", "Neg", "Not",
    "Index",
];

/// The name of the trait in `std::ops` that has this method.
pub fn operator_trait(method: &str) -> Option<String> {
    let (base, suffix) =
        method.strip_suffix("_assign").map_or((method, ""), |base| (base, "Assign"));
    OPERATORS.iter().find(|name| name.to_lowercase() == base).map(|name| format!("{name}{suffix}"))
}

impl Lowerer<'_> {
    /// Whether the value's methods and operators are the user's. The library never calls those.
    pub(super) fn is_overloaded(&self, value: &Expr) -> bool {
        self.is_users() && self.is_users_type(value.ty)
    }

    fn is_users_type(&self, ty: TypeId) -> bool {
        matches!(self.types.term(ty), Term::Adt(_)) && !self.types.resolved(ty).is_ordering()
    }

    /// Calls the `method` of an operator's trait. `written` has the syntax of each operand.
    pub(super) fn overloaded(
        &mut self,
        method: &str,
        operands: Vec<Value>,
        written: &[&Syntax],
        span: Span,
    ) -> Result<Value> {
        let name = operator_trait(method).ok_or(Diagnostic::IllTyped(span))?;
        let types = Vec::from_iter(operands.iter().map(|operand| self.type_of(operand)));
        let is_literal =
            |ty: &_| matches!(self.types.term(*ty), Term::Unknown(Bound::Integer | Bound::Float));
        let literals = Vec::from_iter(types.iter().map(is_literal));
        let key = self.trait_key(&name, &types, span)?;
        for ((operand, role), is_literal) in written.iter().zip(["Owner", "Argument"]).zip(literals)
        {
            self.assume(operand, Claim::Operand { key: key.clone(), role, is_literal });
        }
        let (callable, _) = self.member(&key, &[])?;
        self.apply(&callable, operands, span)
    }

    pub(super) fn call_from(
        &mut self,
        owner: TypeId,
        site: &Site,
        args: Vec<Value>,
    ) -> Result<Value> {
        let span = site.expr.span();
        let (Ok([value]), Some(name)) =
            (<[Expr; 1]>::try_from(self.as_operands(args, span)?), site.expr.path.segments.last())
        else {
            return Err(Diagnostic::IllTyped(span));
        };
        if !(self.is_users_type(owner) || self.is_users_type(value.ty)) {
            let claim =
                self.types.as_prim(owner).map(|prim| Claim::Associated(prim, name.ident.clone()));
            claim.into_iter().for_each(|claim| self.assumptions.add(site.node, claim));
            return Ok(Value::Expr(self.convert(value, owner, span)));
        }
        let key = self.trait_key("From", &[owner, value.ty], span)?;
        let (callable, signature) = self.member(&key, &[])?;
        self.assumptions.add(site.node, Claim::Kernel(signature.clone(), Some(key)));
        self.apply(&callable, vec![Value::Expr(value)], span)
    }

    /// The key of the trait's `impl` for an owner and perhaps an argument, one of them the user's.
    fn trait_key(&mut self, name: &str, types: &[TypeId], span: Span) -> Result<MemberKey> {
        self.request_const_types(|constant| types.iter().any(|&ty| self.types.same(ty, constant)))?;
        let own =
            types.iter().find(|&&ty| self.is_users_type(ty)).ok_or(Diagnostic::IllTyped(span))?;
        let own = self.types.resolved(*own);
        types.iter().try_for_each(|&ty| self.guess(ty, name, &own, span))?;
        let [owner, argument] =
            [types.first(), types.get(1)].map(|ty| ty.map(|&ty| self.types.resolved(ty)));
        Ok(MemberKey::of_trait(&owner.unwrap_or(own), name, argument.as_ref(), span))
    }

    /// Decides what is still unknown in an operand's type, which rustc infers from the `impl`s that
    /// there are. A number is taken to be like those in `own`, the user's type. rustc confirms it.
    fn guess(&mut self, ty: TypeId, name: &str, own: &Type, span: Span) -> Result<()> {
        let first = |test: fn(Prim) -> bool| {
            own.find(&|ty| ty.as_prim().filter(|it| test(*it))).map(Type::Prim)
        };
        let float = first(Prim::is_float).unwrap_or(Type::Prim(Prim::F32));
        let guess = match self.types.term(ty).clone() {
            Term::Tuple(parts) => {
                return parts.into_iter().try_for_each(|it| self.guess(it, name, own, span));
            }
            Term::Array(item, _) | Term::Option(item) => return self.guess(item, name, own, span),
            Term::Unknown(Bound::Float) => float,
            Term::Unknown(_) if name == "Index" => Type::Prim(Prim::Usize),
            Term::Unknown(_) if name.starts_with("Sh") => Type::Prim(Prim::U32),
            Term::Unknown(Bound::Integer) => {
                first(Prim::is_integer).unwrap_or(Type::Prim(Prim::I32))
            }
            Term::Unknown(_) if ["Mul", "Div", "From"].iter().any(|it| name.starts_with(it)) => {
                float
            }
            Term::Unknown(_) => own.clone(),
            _ => return Ok(()),
        };
        let guess = self.types.known(&guess);
        self.types.unify(guess, ty, span)
    }
}
