//! The typed form of a kernel, from which every target is printed.
//!
//! Expressions have no effects, so a target may evaluate them in any order. Whatever has an
//! effect, or is evaluated only sometimes, is a statement. Each local is declared once, which
//! makes shadowing and Rust's inner blocks disappear.

pub mod access;
pub mod ops;
mod types;

use proc_macro2::{Span, TokenStream};

pub use types::{Field, ParamType, Prim, Signature, Struct, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalId(pub usize);

pub struct Function {
    pub name: syn::Ident,
    pub signature: Signature,
    pub body: Block,
    /// The parameters come first, in order.
    pub locals: Vec<Local>,
    pub types: Vec<Type>,
    pub ops: Vec<ops::Instance>,
    pub callees: Vec<Callee>,
    pub constants: Vec<Constant>,
}

impl Function {
    pub fn ty(&self, id: TypeId) -> &Type {
        &self.types[id.0]
    }

    pub fn params(&self) -> impl Iterator<Item = (LocalId, &ParamType)> {
        (0..).map(LocalId).zip(&self.signature.params)
    }
}

pub struct Local {
    pub name: String,
    pub ty: TypeId,
    pub kind: LocalKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LocalKind {
    /// Has one value, from its declaration on.
    Fixed,
    Variable,
    /// A `&mut` parameter. Naming it means the place that it points to.
    Pointer,
}

/// Another kernel, known here by its signature alone.
pub struct Callee {
    pub path: syn::Path,
    pub signature: Signature,
}

/// An expression over Rust `const`s. rustc evaluates it, and the runtime splices in the value.
pub struct Constant {
    pub name: String,
    pub rust: TokenStream,
    pub ty: TypeId,
}

pub type Block = Vec<Stmt>;

pub struct Stmt {
    pub kind: StmtKind,
    pub span: Span,
}

pub enum StmtKind {
    Let(LocalId, Option<Expr>),
    /// The target is a local, or a chain of fields of one.
    Assign(Expr, Expr),
    /// A call that may write through its arguments. It declares the local that takes its result.
    Call(Option<LocalId>, Call),
    If(Expr, Block, Block),
    Return(Option<Expr>),
}

#[derive(Clone)]
pub struct Call {
    /// An index into [`Function::callees`].
    pub callee: usize,
    pub args: Vec<Expr>,
}

#[derive(Clone)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: TypeId,
    pub span: Span,
}

#[derive(Clone)]
pub enum ExprKind {
    Literal(Literal),
    /// An index into [`Function::constants`].
    Constant(usize),
    Local(LocalId),
    Field(Box<Expr>, usize),
    /// An index into [`Function::ops`], and the operands.
    Op(usize, Vec<Expr>),
    /// A tuple, or the struct at this path, from its fields in their declared order.
    Construct(Option<syn::Path>, Vec<Expr>),
    /// A call with no `&mut` argument.
    Call(Call),
    /// `&mut` of a local, as an argument of a [`StmtKind::Call`].
    Borrow(LocalId),
}

#[derive(Clone)]
pub enum Literal {
    Bool(bool),
    Int(i128),
    /// Decimal digits, so that they are rounded once, to the type that inference settles on.
    Float(String),
}

impl Expr {
    pub fn operands(&self) -> &[Expr] {
        match &self.kind {
            ExprKind::Field(base, _) => std::slice::from_ref(base),
            ExprKind::Op(_, args)
            | ExprKind::Construct(_, args)
            | ExprKind::Call(Call { args, .. }) => args,
            _ => &[],
        }
    }

    /// Whether the value depends on a local that passes `test`.
    pub fn reads(&self, test: &impl Fn(LocalId) -> bool) -> bool {
        match self.kind {
            ExprKind::Local(local) | ExprKind::Borrow(local) => test(local),
            _ => self.operands().iter().any(|operand| operand.reads(test)),
        }
    }

    /// The local that this is, or is a part of.
    pub fn root(&self) -> Option<LocalId> {
        match &self.kind {
            ExprKind::Local(local) => Some(*local),
            ExprKind::Field(base, _) => base.root(),
            _ => None,
        }
    }

    pub fn depth(&self) -> usize {
        1 + self.operands().iter().map(Self::depth).max().unwrap_or(0)
    }
}
