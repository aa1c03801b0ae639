//! The typed form of a kernel, from which every target is printed.
//!
//! Expressions have no effects, so a target may evaluate them in any order. Whatever has an
//! effect, or is evaluated only sometimes, is a statement. Each local is declared once, which
//! makes shadowing and Rust's inner blocks disappear.

pub mod access;
mod builder;
pub mod cursor;
pub mod edit;
pub mod ops;
mod prim;
mod rows;
mod simplify;
mod types;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};

pub use builder::IrBuilder;
pub use prim::Prim;
pub use rows::{For, GroupOp, Parallel, RowOp};
pub use simplify::simplify;
pub use types::{Adt, Field, Generic, Len, Origin, ParamType, Receiver, Signature, Type, Variant};

// Not in `prim.rs`, which the tests' build script includes without these crates.
impl ToTokens for Prim {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        // The whole path, since a user's item may have the primitive's name.
        let name = syn::Ident::new(self.name(), Span::call_site());
        let module = if self.is_half() { crate::runtime() } else { quote!(::core::primitive) };
        tokens.extend(quote!(#module::#name));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LocalId(pub usize);

/// Names a [`StmtKind::Loop`] or a [`StmtKind::Block`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Label(pub usize);

#[derive(Clone)]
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
    /// No label is as great as this.
    pub labels: usize,
}

impl Function {
    pub fn ty(&self, id: TypeId) -> &Type {
        &self.types[id.0]
    }

    pub fn local_type(&self, local: LocalId) -> &Type {
        self.ty(self.locals[local.0].ty)
    }

    pub fn can_change(&self, local: LocalId) -> bool {
        self.locals[local.0].kind != LocalKind::Immutable
    }

    /// The name of the op table's row that `expr` applies, and the operands.
    pub fn op<'e>(&self, expr: &'e Expr) -> Option<(&'static str, &'e [Expr])> {
        let ExprKind::Op(row, operands) = &expr.kind else { return None };
        Some((self.ops[*row].op.name, operands))
    }

    /// The first 64-bit type in the function that WGSL lacks, if there is one.
    pub fn wide_type(&self) -> Option<Prim> {
        let wide = |ty: &Type| ty.as_prim().filter(|it| it.words() == 2 && *it != Prim::Usize);
        let locals = self.locals.iter().map(|local| local.ty);
        let used = locals.chain(all_exprs(&self.body).map(|expr| expr.ty));
        used.map(|id| self.ty(id)).chain([&self.signature.result]).find_map(|ty| ty.find(&wide))
    }

    /// A length or a const argument, as a Rust expression that can be a generic argument.
    pub fn spell_len(&self, len: Len) -> TokenStream {
        match len {
            Len::Known(len) => quote!(#len),
            Len::Const(index) => {
                let value = &self.constants[index].rust;
                quote!({ #value })
            }
        }
    }

    pub fn params(&self) -> impl Iterator<Item = (LocalId, &ParamType)> {
        (0..).map(LocalId).zip(&self.signature.params)
    }
}

#[derive(Clone)]
pub struct Local {
    pub name: String,
    pub ty: TypeId,
    pub kind: LocalKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LocalKind {
    /// Has one value, from its declaration on.
    Immutable,
    Mutable,
    /// A `&mut` parameter. Naming it means the place that it points to.
    Pointer,
}

/// One of the functions compiled from a `#[kernel] fn`, which has one for each form and float type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct KernelInstance {
    pub form: Form,
    /// The type argument of a generic kernel.
    pub float: Option<Prim>,
}

/// The kernel as written (`Plain`), or one of the derivatives that `autodiff` makes from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Plain,
    /// Forward mode: also takes each parameter's tangent, and returns the result's.
    Tangent,
    /// Reverse mode: gives each parameter's adjoint, from those of the outputs.
    Adjoint,
    /// What `backward` launches: writes each float input's gradient, given those of the outputs.
    Backward,
}

/// Another kernel, known here by its signature alone.
#[derive(Clone)]
pub struct Callee {
    /// What an error calls it.
    pub name: String,
    /// The hidden type that implements the runtime's `Kernel` for it.
    pub path: TokenStream,
    pub instance: KernelInstance,
    /// The arguments for its const parameters.
    pub consts: Vec<Len>,
    /// With the generic arguments filled in.
    pub signature: Signature,
}

/// An expression over Rust `const`s. rustc evaluates it, and the runtime splices in the value.
#[derive(Clone)]
pub struct Constant {
    pub name: String,
    pub rust: TokenStream,
    /// For a const table, the type of one entry.
    pub ty: TypeId,
    /// Whether this is a *const table*: an array or slice, read by [`ExprKind::Lookup`], whose
    /// length only rustc knows. `rust` is then that length and a closure that gives each entry.
    pub is_table: bool,
    pub origin: ConstantOrigin,
    /// Const expressions that fail the build if a launch could not use the value.
    pub checks: Vec<TokenStream>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConstantOrigin {
    Expression,
    /// An array's length or a const argument, which is valid in a type.
    Length,
    /// What an inlined function exports, which has the layout of the CPU's copy.
    Imported,
}

pub type Block = Vec<Stmt>;

#[derive(Clone)]
pub struct Stmt {
    pub kind: StmtKind,
    pub span: Span,
}

#[derive(Clone)]
pub enum StmtKind {
    Let(LocalId, Option<Expr>),
    /// The target is a local, a part of one, or a slice's item.
    Assign(Expr, Expr),
    /// A call that may write through its arguments. It declares the local that takes its result.
    Call(Option<LocalId>, Call),
    If(Expr, Block, Block),
    /// Repeats until something jumps out.
    Loop(Label, Block),
    For(Box<For>),
    /// Runs once, and may be left early.
    Block(Label, Block),
    Jump(Jump),
    Return(Option<Expr>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Jump {
    Break(Label),
    Continue(Label),
}

impl Jump {
    pub fn label(self) -> Label {
        let (Self::Break(label) | Self::Continue(label)) = self;
        label
    }
}

/// Calls `visit` on each statement of `block`, and of the blocks inside it.
pub fn walk<'a>(block: &'a [Stmt], visit: &mut impl FnMut(&'a StmtKind)) {
    for Stmt { kind, .. } in block {
        visit(kind);
        kind.blocks().for_each(|block| walk(block, visit));
    }
}

/// Every expression in `block`, at any depth.
pub fn all_exprs(block: &[Stmt]) -> impl Iterator<Item = &Expr> {
    let mut pending = Vec::new();
    walk(block, &mut |stmt| pending.extend(stmt.exprs()));
    std::iter::from_fn(move || pending.pop().inspect(|expr| pending.extend(expr.operands())))
}

impl StmtKind {
    /// The expressions of the statement itself, without those in its blocks.
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::Let(_, value) | Self::Return(value) => value.iter().collect(),
            Self::Assign(place, value) => vec![place, value],
            Self::Call(_, call) => call.args.iter().collect(),
            Self::If(condition, ..) => vec![condition],
            Self::For(each) => vec![&each.count],
            Self::Loop(..) | Self::Block(..) | Self::Jump(_) => Vec::new(),
        }
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        let blocks = match self {
            Self::If(_, yes, no) => [Some(yes), Some(no)],
            Self::Loop(_, body) | Self::Block(_, body) => [Some(body), None],
            Self::For(each) => [Some(&each.body), None],
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }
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
    /// A field, or an array's element at a known position.
    Field(Box<Expr>, usize),
    /// An array, and a `u32` position that is in range.
    Element(Box<[Expr; 2]>),
    /// An index into [`Function::constants`], and a `u32` position in that table.
    Lookup(usize, Box<Expr>),
    /// An index into [`Function::ops`], and the operands.
    Op(usize, Vec<Expr>),
    /// An aggregate, from its [`Type::fields`].
    Construct(Vec<Expr>),
    /// A call with no `&mut` argument.
    Call(Call),
    /// `&mut` of a local, as an argument of a [`StmtKind::Call`].
    Borrow(LocalId),
    Row(RowOp, Vec<Expr>),
}

#[derive(Clone, PartialEq)]
pub enum Literal {
    Bool(bool),
    Int(i128),
    /// Decimal digits, so that they are rounded once, to the type that inference settles on.
    Float(String),
    /// The value of any type whose words are all 0.
    Zero,
    /// The NaN that a kernel gives where Rust would panic. Its derivative is NaN too.
    Poison,
}

impl Literal {
    /// The bit pattern of the literal as a `ty`.
    pub fn bits(&self, ty: Prim) -> u64 {
        match self {
            Self::Bool(flag) => u64::from(*flag),
            Self::Int(value) => ty.widened().unsigned().wrap(ty.wrap(*value)) as u64,
            Self::Zero => 0,
            Self::Poison => Self::Float("NaN".into()).bits(ty.widened()),
            Self::Float(digits) if ty == Prim::F32 => {
                digits.parse().unwrap_or(f32::NAN).to_bits().into()
            }
            Self::Float(digits) => digits.parse().unwrap_or(f64::NAN).to_bits(),
        }
    }
}

impl Expr {
    pub fn operands(&self) -> &[Expr] {
        match &self.kind {
            ExprKind::Field(only, _) | ExprKind::Lookup(_, only) => std::slice::from_ref(only),
            ExprKind::Element(both) => &both[..],
            ExprKind::Op(_, args)
            | ExprKind::Row(_, args)
            | ExprKind::Construct(args)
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

    /// The slice parameter that this is an item of.
    pub fn slice(&self) -> Option<usize> {
        if let ExprKind::Row(RowOp::Item { slice, .. }, _) = self.kind { Some(slice) } else { None }
    }

    /// Whether the value depends on an item of a slice parameter that passes `test`.
    pub fn reads_items(&self, test: &impl Fn(usize) -> bool) -> bool {
        self.slice().is_some_and(test) || self.operands().iter().any(|it| it.reads_items(test))
    }

    pub fn as_local(&self) -> Option<LocalId> {
        if let ExprKind::Local(local) = self.kind { Some(local) } else { None }
    }

    /// The local at the base of a place such as `a.b[i]`, or `None` if this is not a place.
    pub fn root(&self) -> Option<LocalId> {
        match &self.kind {
            ExprKind::Local(local) => Some(*local),
            ExprKind::Field(..) | ExprKind::Element(_) => self.operands()[0].root(),
            _ => None,
        }
    }

    /// Whether the expression calls a kernel. A call may never return, so it cannot be speculated.
    pub fn calls(&self) -> bool {
        matches!(self.kind, ExprKind::Call(_)) || self.operands().iter().any(Self::calls)
    }

    pub fn depth(&self) -> usize {
        1 + self.operands().iter().map(Self::depth).max().unwrap_or(0)
    }
}
