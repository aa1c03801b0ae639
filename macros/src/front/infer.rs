//! Type inference by unification, following rustc on the little that kernels need.

use std::rc::Rc;

use proc_macro2::Span;

use crate::ir::{Prim, Struct, Type, TypeId};
use crate::rejection::{Rejection, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bound {
    Any,
    Integer,
    Float,
}

#[derive(Clone)]
pub enum Term {
    Unknown(Bound),
    Prim(Prim),
    Tuple(Vec<TypeId>),
    Struct(Rc<Struct>),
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
        let term = match ty {
            Type::Prim(prim) => Term::Prim(*prim),
            Type::Tuple(items) => Term::Tuple(items.iter().map(|item| self.known(item)).collect()),
            Type::Struct(layout) => Term::Struct(layout.clone()),
        };
        self.add(term)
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
        match (self.term(a).clone(), self.term(b).clone()) {
            _ if a == b => {}
            (_, Term::Unknown(bound)) if self.fits(a, bound, b) => self.parents[b.0] = a,
            (Term::Unknown(bound), _) if self.fits(b, bound, a) => self.parents[a.0] = b,
            (Term::Prim(a), Term::Prim(b)) if a == b => {}
            (Term::Struct(a), Term::Struct(b)) if a == b => {}
            (Term::Tuple(a), Term::Tuple(b)) if a.len() == b.len() => {
                for (a, b) in a.into_iter().zip(b) {
                    self.unify(a, b, span)?;
                }
            }
            _ => return Err(Rejection::IllTyped(span)),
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
            _ => self.root(ty) == part,
        }
    }

    /// Whether the type is known without falling back on a literal's default.
    pub fn is_decided(&self, id: TypeId) -> bool {
        match self.term(id) {
            Term::Unknown(_) => false,
            Term::Tuple(items) => items.iter().all(|&item| self.is_decided(item)),
            Term::Prim(_) | Term::Struct(_) => true,
        }
    }

    /// Every type, indexed by [`TypeId`]. The caller has ruled out undecided floats.
    pub fn settle(&self) -> Vec<Type> {
        (0..self.terms.len()).map(|id| self.settled(TypeId(id))).collect()
    }

    fn settled(&self, id: TypeId) -> Type {
        match self.term(id) {
            Term::Unknown(Bound::Integer) => Type::Prim(Prim::I32),
            // Only code that is never reached leaves a type wholly open.
            Term::Unknown(_) => Type::UNIT,
            Term::Prim(prim) => Type::Prim(*prim),
            Term::Tuple(items) => Type::Tuple(items.iter().map(|&id| self.settled(id)).collect()),
            Term::Struct(layout) => Type::Struct(layout.clone()),
        }
    }
}
