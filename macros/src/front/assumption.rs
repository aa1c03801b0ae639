//! The guesses made in lowering, which `expand::confirm` has rustc check. The macro resolves names
//! by their spelling and erases references, where rustc goes by scope and by type.

use std::collections::HashMap;

use proc_macro2::{Span, TokenStream};
use syn::visit::{self, Visit};
use syn::{Expr as Syntax, Ident, Lifetime};

use super::Lowerer;
use super::hygiene::Ambiguity;
use super::scope::Scopes;
use crate::chain::MemberKey;
use crate::ir::{Prim, Receiver, Signature, TypeId};

#[derive(Default)]
pub struct Assumptions {
    pub claims: Vec<(NodeId, Claim)>,
    pub constants: Vec<ConstClaim>,
    pub variants: Vec<VariantClaim>,
    /// Names in patterns that were taken for new bindings, and not for consts.
    pub bindings: Vec<Ident>,
    pub locals: Vec<Ambiguity<Ident>>,
    pub labels: Vec<Ambiguity<Lifetime>>,
    /// The original of each expression in a closure's copy of its code.
    originals: HashMap<NodeId, NodeId>,
}

/// Identifies an expression by its address, for as long as its syntax tree stays in place.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct NodeId(*const Syntax);

impl NodeId {
    pub fn of(expr: &Syntax) -> Self {
        Self(expr)
    }

    /// Every expression that `visit` comes to, in order.
    pub fn all(visit: impl FnOnce(&mut NodeIds)) -> Vec<Self> {
        let mut nodes = NodeIds(Vec::new());
        visit(&mut nodes);
        nodes.0
    }
}

pub struct NodeIds(Vec<NodeId>);

impl Visit<'_> for NodeIds {
    fn visit_expr(&mut self, expr: &Syntax) {
        self.0.push(NodeId::of(expr));
        visit::visit_expr(self, expr);
    }
}

/// An assumption about one expression. A `TypeId` is the expression's type without references.
pub enum Claim {
    /// The path resolves to the kernel with this signature, which may be a member of an `impl`.
    Kernel(Signature, Option<MemberKey>),
    /// The path resolves to the constructor of this tuple struct.
    Constructor(TypeId),
    /// The path resolves to a primitive type's built-in function of this name.
    Associated(Prim, Ident),
    /// The path resolves to this function of the standard library.
    Standard(TokenStream),
    /// The method of this name, called on the expression, is the one that was lowered.
    Receiver(Ident, Method),
    /// The expression has the type that an operator's `impl` has as its `Owner` or `Argument`.
    Operand { key: MemberKey, role: &'static str, is_literal: bool },
    /// The field belongs to the expression's own type, and is not reached through `Deref`.
    Field(syn::Member),
    /// The operand of `*` is a reference, and not a type with a `Deref` of the user's.
    Dereferenced,
    /// This operand of `==` has a derived `PartialEq`.
    Compared(TypeId),
    /// The expression is an integer, of any type.
    Integer,
    /// The right side of a compound assignment such as `+=` is evaluated before the left.
    RightFirst,
    /// Nothing decides the literal's type, so it has Rust's default.
    DefaultLiteral(TypeId),
}

/// Whose method a call was taken for.
#[allow(clippy::large_enum_variant, reason = "a kernel has few of these")]
pub enum Method {
    /// A number's own, or one of `Float`'s.
    Number(TypeId, Receiver),
    Clone(TypeId),
    /// One of the standard library's that takes its receiver in this way.
    Standard(Receiver),
    /// A slice's, which an array has too.
    Slice(Receiver),
    /// One of `Iterator`'s that takes `self`.
    Iterator,
    Member(Signature, MemberKey),
}

/// An assumption about a const, or about each entry of a table.
pub struct ConstClaim {
    /// The const, or the table's first entry.
    pub value: TokenStream,
    pub ty: TypeId,
    pub kind: ConstKind,
    pub span: Span,
}

/// A path names the variant at this position of an enum or an `Option`.
pub struct VariantClaim {
    pub path: syn::Path,
    pub ty: TypeId,
    pub position: usize,
    pub scopes: Scopes,
}

pub enum ConstKind {
    /// Its structs and enums are those of the claim's type.
    Typed,
    /// It is a `#[kernel]` enum, the same one for all claims of this type.
    Variant,
    Integer,
}

impl Assumptions {
    /// Has claims about `copies` apply to `originals`. The copies must then stay in place too.
    pub fn alias(&mut self, copies: Vec<NodeId>, originals: Vec<NodeId>) {
        for (copy, original) in copies.into_iter().zip(originals) {
            self.originals.insert(copy, self.original(original));
        }
    }

    fn original(&self, node: NodeId) -> NodeId {
        self.originals.get(&node).copied().unwrap_or(node)
    }

    /// Records a claim. One about the library's code matches nothing of the user's, and is lost.
    pub fn add(&mut self, node: NodeId, claim: Claim) {
        self.claims.push((self.original(node), claim));
    }
}

impl Lowerer<'_> {
    pub(super) fn assume(&mut self, expr: &Syntax, claim: Claim) {
        self.assumptions.add(NodeId::of(expr), claim);
    }
}
