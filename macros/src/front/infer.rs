//! Type inference by unification, following rustc on the little that kernels need.

use std::rc::Rc;

use proc_macro2::Span;

use super::size::TypeSize;
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::{Adt, Len, Prim, Type, TypeId};

/// What an inference variable may become. `Integer` and `Float` are rustc's `{integer}`, `{float}`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bound {
    Any,
    Integer,
    Float,
}

/// A type during inference: a variable, or a constructor whose parts may be variables.
#[derive(Clone)]
pub enum Term {
    Unknown(Bound),
    Prim(Prim),
    Tuple(Vec<TypeId>),
    /// The item, and the length, which is inferred as a type is.
    Array(TypeId, TypeId),
    Length(Len),
    Option(TypeId),
    Adt(Rc<Adt>),
}

/// A union-find forest of types, with what is known of each set at its root.
#[derive(Default)]
pub struct Inference {
    parents: Vec<TypeId>,
    terms: Vec<Term>,
}

impl Inference {
    pub fn add(&mut self, term: Term) -> TypeId {
        let id = TypeId(self.terms.len());
        self.parents.push(id);
        self.terms.push(term);
        id
    }

    pub fn unknown(&mut self, bound: Bound) -> TypeId {
        self.add(Term::Unknown(bound))
    }

    pub fn prim(&mut self, prim: Prim) -> TypeId {
        self.add(Term::Prim(prim))
    }

    pub fn known(&mut self, ty: &Type) -> TypeId {
        self.instantiate(ty, None, &[])
    }

    /// A type from another item, with these arguments for its generic parameters. Those that are
    /// not given are left to infer.
    pub fn instantiate(&mut self, ty: &Type, float: Option<TypeId>, lengths: &[TypeId]) -> TypeId {
        let mut inner = |ty: &Type| self.instantiate(ty, float, lengths);
        let term = match ty {
            Type::Float => return float.unwrap_or_else(|| self.unknown(Bound::Float)),
            Type::Prim(prim) => Term::Prim(*prim),
            Type::Tuple(items) => Term::Tuple(items.iter().map(inner).collect()),
            Type::Option(value) => Term::Option(inner(value)),
            Type::Adt(adt) => Term::Adt(adt.clone()),
            Type::Array(item, len) => {
                let item = inner(item);
                let len = match len {
                    Len::Known(_) => Some(self.add(Term::Length(*len))),
                    Len::Const(param) => lengths.get(*param).copied(),
                };
                Term::Array(item, len.unwrap_or_else(|| self.unknown(Bound::Any)))
            }
        };
        self.add(term)
    }

    pub fn array(&mut self, item: TypeId, len: usize) -> TypeId {
        let len = self.add(Term::Length(Len::Known(len)));
        self.add(Term::Array(item, len))
    }

    pub fn length(&self, id: TypeId) -> Option<Len> {
        if let Term::Length(len) = self.term(id) { Some(*len) } else { None }
    }

    /// The value of a length, if the macro knows it.
    pub fn count(&self, id: TypeId) -> Option<usize> {
        if let Some(Len::Known(len)) = self.length(id) { Some(len) } else { None }
    }

    pub fn as_prim(&self, id: TypeId) -> Option<Prim> {
        if let Term::Prim(prim) = self.term(id) { Some(*prim) } else { None }
    }

    /// Whether nothing at all is known of the type.
    pub fn is_open(&self, id: TypeId) -> bool {
        matches!(self.term(id), Term::Unknown(Bound::Any))
    }

    pub fn same(&self, a: TypeId, b: TypeId) -> bool {
        self.root(a) == self.root(b)
    }

    pub fn term(&self, id: TypeId) -> &Term {
        &self.terms[self.root(id).0]
    }

    fn root(&self, mut id: TypeId) -> TypeId {
        while self.parents[id.0] != id {
            id = self.parents[id.0];
        }
        id
    }

    pub fn unify(&mut self, a: TypeId, b: TypeId, span: Span) -> Result<()> {
        let (a, b) = (self.root(a), self.root(b));
        self.check_inferred(a, span)?;
        self.check_inferred(b, span)?;
        match (self.term(a).clone(), self.term(b).clone()) {
            _ if a == b => {}
            (_, Term::Unknown(bound)) if self.fits(a, bound, b) => self.parents[b.0] = a,
            (Term::Unknown(bound), _) if self.fits(b, bound, a) => self.parents[a.0] = b,
            (Term::Prim(a), Term::Prim(b)) if a == b => {}
            (Term::Adt(a), Term::Adt(b)) if a == b => {}
            (Term::Option(a), Term::Option(b)) => self.unify(a, b, span)?,
            (Term::Array(a, len), Term::Array(b, other)) => {
                self.unify(a, b, span)?;
                self.unify(len, other, span)?;
            }
            (Term::Length(Len::Known(a)), Term::Length(Len::Known(b))) if a == b => {}
            // rustc checks that a const has the value that it must. A number says the most, and of
            // two consts the earlier may be one that the signature names.
            (Term::Length(len), Term::Length(other @ Len::Const(_))) if len <= other => {
                self.parents[b.0] = a
            }
            (Term::Length(Len::Const(_)), Term::Length(_)) => self.parents[a.0] = b,
            (Term::Tuple(a), Term::Tuple(b)) if a.len() == b.len() => {
                for (a, b) in a.into_iter().zip(b) {
                    self.unify(a, b, span)?;
                }
            }
            _ => return Err(Diagnostic::IllTyped(span)),
        }
        Ok(())
    }

    /// Whether `ty` can be the value of `unknown`, which has this bound.
    fn fits(&self, ty: TypeId, bound: Bound, unknown: TypeId) -> bool {
        match (bound, self.term(ty)) {
            (Bound::Any, _) => !self.contains(ty, unknown),
            (_, Term::Unknown(other)) => bound == *other,
            (Bound::Integer, Term::Prim(prim)) => prim.is_integer(),
            (Bound::Float, Term::Prim(prim)) => prim.is_float(),
            _ => false,
        }
    }

    fn contains(&self, ty: TypeId, part: TypeId) -> bool {
        match self.term(ty) {
            Term::Tuple(items) => items.iter().any(|&item| self.contains(item, part)),
            Term::Array(item, _) | Term::Option(item) => self.contains(*item, part),
            _ => self.root(ty) == part,
        }
    }

    /// Whether the type is known without falling back on a literal's default.
    pub fn is_decided(&self, id: TypeId) -> bool {
        match self.term(id) {
            Term::Unknown(_) => false,
            Term::Tuple(items) => items.iter().all(|&item| self.is_decided(item)),
            Term::Array(item, len) => self.is_decided(*item) && self.is_decided(*len),
            Term::Option(value) => self.is_decided(*value),
            Term::Prim(_) | Term::Adt(_) | Term::Length(_) => true,
        }
    }

    /// A lower bound on the type's size: each unknown counts one word. Shared parts can make a size
    /// exponential in the source, so measuring stops once it is excessive.
    pub fn size(&self, id: TypeId) -> TypeSize {
        let mut size = TypeSize { words: 0, depth: 0 };
        self.measure(id, 1, 0, &mut size);
        size
    }

    /// Adds the size of `copies` values of type `id`, nested at `depth`, to `whole`.
    fn measure(&self, id: TypeId, copies: usize, depth: usize, whole: &mut TypeSize) {
        whole.depth = whole.depth.max(depth);
        let leaf = match self.term(id) {
            _ if whole.is_excessive() => return,
            Term::Tuple(items) if !items.is_empty() => {
                return items.iter().for_each(|&item| self.measure(item, copies, depth + 1, whole));
            }
            Term::Array(item, len) => {
                let copies = copies.saturating_mul(self.count(*len).unwrap_or(1));
                return self.measure(*item, copies, depth + 1, whole);
            }
            Term::Option(value) => {
                self.measure(*value, copies, depth + 1, whole);
                TypeSize { words: 1, depth: 0 }
            }
            Term::Unknown(_) | Term::Tuple(_) | Term::Length(_) => TypeSize { words: 1, depth: 0 },
            Term::Prim(_) | Term::Adt(_) => TypeSize::of(&self.resolved(id)),
        };
        whole.words = whole.words.saturating_add(leaf.words.saturating_mul(copies));
        whole.depth = whole.depth.max(depth + leaf.depth);
    }

    /// Checks the size limits. Unification can grow a type, so call this before recursing into one.
    pub fn check_inferred(&self, id: TypeId, span: Span) -> Result<()> {
        self.size(id).check_inferred(span)
    }

    /// Every type, indexed by [`TypeId`], with Rust's defaults for literals that nothing decides.
    pub fn resolve(&self, span: Span) -> Result<Vec<Type>> {
        let ids = (0..self.terms.len()).map(TypeId);
        ids.map(|id| self.check_inferred(id, span).map(|()| self.resolved(id))).collect()
    }

    /// The type as far as it is known. An array whose length is not known is empty.
    pub fn resolved(&self, id: TypeId) -> Type {
        match self.term(id) {
            Term::Unknown(Bound::Integer) => Type::Prim(Prim::I32),
            Term::Unknown(Bound::Float) => Type::Prim(Prim::F64),
            // Only code that is never reached leaves a type wholly open.
            Term::Unknown(Bound::Any) | Term::Length(_) => Type::UNIT,
            Term::Prim(prim) => Type::Prim(*prim),
            Term::Tuple(items) => Type::Tuple(items.iter().map(|&id| self.resolved(id)).collect()),
            Term::Array(item, len) => {
                Type::Array(self.resolved(*item).into(), self.length(*len).unwrap_or(Len::Known(0)))
            }
            Term::Option(value) => Type::Option(self.resolved(*value).into()),
            Term::Adt(adt) => Type::Adt(adt.clone()),
        }
    }
}
