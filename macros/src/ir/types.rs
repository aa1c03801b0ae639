//! The types that a kernel computes with.

use std::fmt::{self, Display};
use std::rc::Rc;

use super::Prim;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Prim(Prim),
    Tuple(Vec<Type>),
    Array(Box<Type>, usize),
    Adt(Rc<Adt>),
    /// A generic kernel's float parameter. It appears only in a published signature.
    Float,
}

/// A `#[kernel]` struct, or an enum, which has no fields and is held as its `i32` discriminant.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Adt {
    pub name: String,
    pub fields: Vec<Field>,
    /// Whether `==` is known to compare the fields, and not to call some code of the user's.
    pub derives_eq: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// An identifier without `r#`, or the position of a field that has none.
    pub name: String,
    pub ty: Type,
}

impl Type {
    pub const UNIT: Self = Self::Tuple(Vec::new());

    pub fn is_unit(&self) -> bool {
        *self == Self::UNIT
    }

    pub fn as_prim(&self) -> Option<Prim> {
        match self {
            Self::Prim(prim) => Some(*prim),
            _ => None,
        }
    }

    pub fn is_float(&self) -> bool {
        *self == Self::Float || self.as_prim().is_some_and(Prim::is_float)
    }

    pub fn is_enum(&self) -> bool {
        matches!(self, Self::Adt(adt) if adt.fields.is_empty())
    }

    /// The primitive that represents a number, `bool` or enum on a GPU. `None` for aggregates.
    pub fn scalar(&self) -> Option<Prim> {
        if self.is_enum() { Some(Prim::I32) } else { self.as_prim() }
    }

    /// The parts of a struct, tuple or array.
    pub fn fields(&self) -> Vec<Field> {
        let items = match self {
            Self::Prim(_) | Self::Float => Vec::new(),
            Self::Adt(adt) => return adt.fields.clone(),
            Self::Tuple(items) => items.clone(),
            Self::Array(item, len) => vec![(**item).clone(); *len],
        };
        items.into_iter().enumerate().map(|(at, ty)| Field { name: at.to_string(), ty }).collect()
    }

    /// The size in 32-bit words. A generic float counts as an `f64`.
    pub fn words(&self) -> usize {
        match self {
            Self::Float => Prim::F64.words(),
            Self::Array(item, len) => item.words().saturating_mul(*len),
            _ => self.scalar().map_or_else(
                || self.fields().iter().fold(0, |sum, field| field.ty.words().saturating_add(sum)),
                Prim::words,
            ),
        }
    }

    /// How deeply tuples, arrays and structs nest in the type.
    pub fn depth(&self) -> usize {
        match self {
            Self::Array(item, _) => 1 + item.depth(),
            _ => self.fields().iter().map(|field| 1 + field.ty.depth()).max().unwrap_or(0),
        }
    }

    /// Whether the type is or contains `()`, which the GPU targets cannot represent.
    pub fn has_unit(&self) -> bool {
        match self {
            Self::Array(item, _) => item.has_unit(),
            Self::Tuple(items) => items.is_empty() || items.iter().any(Self::has_unit),
            Self::Prim(_) | Self::Adt(_) | Self::Float => false,
        }
    }

    pub fn with_float(&self, float: Prim) -> Self {
        match self {
            Self::Float => Self::Prim(float),
            Self::Tuple(items) => {
                Self::Tuple(items.iter().map(|it| it.with_float(float)).collect())
            }
            Self::Array(item, len) => Self::Array(Box::new(item.with_float(float)), *len),
            Self::Prim(_) | Self::Adt(_) => self.clone(),
        }
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prim(prim) => f.write_str(prim.name()),
            Self::Adt(adt) => f.write_str(&adt.name),
            Self::Array(item, len) => write!(f, "[{item}; {len}]"),
            Self::Float => f.write_str("F"),
            Self::Tuple(items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(f, "({})", items.join(", "))
            }
        }
    }
}

/// All that a caller needs to know of a kernel.
#[derive(Clone, Debug, Hash)]
pub struct Signature {
    pub is_generic: bool,
    /// Whether it is a `#[kernel(grad)]`, and so has a tangent form.
    pub has_grad: bool,
    pub params: Vec<ParamType>,
    pub result: Type,
}

#[derive(Clone, Debug, Hash)]
pub struct ParamType {
    pub ty: Type,
    /// Taken by `&mut`. A shared reference counts as a value: nothing can change behind it.
    pub writable: bool,
}

impl Signature {
    pub fn with_float(&self, float: Prim) -> Self {
        let params = self.params.iter().map(|it| ParamType { ty: it.ty.with_float(float), ..*it });
        let (params, result) = (params.collect(), self.result.with_float(float));
        Self { is_generic: false, params, result, ..*self }
    }
}
