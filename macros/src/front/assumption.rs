//! What lowering takes for granted. It resolves names by their spelling and erases references,
//! where rustc goes by scope and by type, so each guess is recorded for rustc to confirm.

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
    /// The expression's type without references. For a callee, that of its owner or its result.
    pub ty: TypeId,
    pub kind: ClaimKind,
}

pub enum ClaimKind {
    /// The path that is called leads to the kernel with this signature.
    Kernel(Signature),
    /// It leads to the constructor of a tuple struct.
    Constructor,
    /// It leads to a primitive type's built-in function of this name.
    Associated(Ident),
    /// The method of this name, called on the expression, is the built-in one.
    Receiver(Ident),
    /// This field is the expression's own, and not one that it derefs to.
    Field(syn::Member),
    /// The `*` before it is that of a reference.
    Dereferenced,
    /// The `==` after it compares field by field.
    Compared,
    /// It is an integer, though which one makes no difference.
    Integer,
    /// As the right side of `+=` or its kin, it is evaluated before the left.
    RightFirst,
    /// Nothing decides the literal's type, so it has Rust's default.
    DefaultLiteral,
    /// The const, or each entry of the table, has the structs and enums of the claim's type.
    Constant { is_table: bool },
    /// The const, or each entry, is of some `#[kernel]` enum: the same for all with the claim's type.
    Variant { is_table: bool },
}

impl Lowerer<'_> {
    pub(super) fn assume(&mut self, expr: &Syntax, ty: TypeId, kind: ClaimKind) {
        self.assumptions.claims.push(Claim { node: NodeId::of(expr), ty, kind });
    }
}
