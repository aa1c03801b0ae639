//! The guesses made in lowering, which `expand::confirm` has rustc check. The macro resolves names
//! by their spelling and erases references, where rustc goes by scope and by type.

use syn::{Expr as Syntax, Ident, Lifetime};

use super::Lowerer;
use super::hygiene::Ambiguity;
use crate::ir::{Signature, TypeId};

#[derive(Default)]
pub struct Assumptions {
    pub claims: Vec<Claim>,
    /// Names in patterns that were taken for new bindings, and not for consts.
    pub bindings: Vec<Ident>,
    pub locals: Vec<Ambiguity<Ident>>,
    pub labels: Vec<Ambiguity<Lifetime>>,
}

/// Identifies an expression by its address, for as long as its syntax tree stays in place.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct NodeId(*const Syntax);

impl NodeId {
    pub fn of(expr: &Syntax) -> Self {
        Self(expr)
    }
}

/// An assumption about one expression.
pub struct Claim {
    pub node: NodeId,
    /// The expression's type without references. For a called path, its `Self` or result type.
    pub ty: TypeId,
    pub kind: ClaimKind,
}

pub enum ClaimKind {
    /// The called path resolves to the kernel with this signature.
    Kernel(Signature),
    /// The called path resolves to the constructor of a tuple struct.
    Constructor,
    /// The called path resolves to a primitive type's built-in function of this name.
    Associated(Ident),
    /// The method of this name, called on the expression, is the built-in one.
    Receiver(Ident),
    /// The field belongs to the expression's own type, and is not reached through `Deref`.
    Field(syn::Member),
    /// The operand of `*` is a reference, and not a type with a `Deref` of the user's.
    Dereferenced,
    /// The left operand of `==` has a derived `PartialEq`.
    Compared,
    /// The expression is an integer, of any type.
    Integer,
    /// The right side of a compound assignment such as `+=` is evaluated before the left.
    RightFirst,
    /// Nothing decides the literal's type, so it has Rust's default.
    DefaultLiteral,
    /// The structs and enums in the const, or in each table entry, are those of the claim's type.
    Constant { is_table: bool },
    /// The const or table entry is a `#[kernel]` enum, the same one for all claims of this type.
    Variant { is_table: bool },
}

impl Lowerer<'_> {
    pub(super) fn assume(&mut self, expr: &Syntax, ty: TypeId, kind: ClaimKind) {
        self.assumptions.claims.push(Claim { node: NodeId::of(expr), ty, kind });
    }
}
