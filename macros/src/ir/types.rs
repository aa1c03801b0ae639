//! The types that a kernel computes with.

use std::fmt::{self, Display};
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prim {
    F32,
    U32,
    I32,
    Bool,
}

impl Prim {
    pub const ALL: [Self; 4] = [Self::F32, Self::U32, Self::I32, Self::Bool];

    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::U32 => "u32",
            Self::I32 => "i32",
            Self::Bool => "bool",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|prim| prim.name() == name)
    }

    pub fn is_float(self) -> bool {
        self == Self::F32
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::U32 | Self::I32)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Prim(Prim),
    Tuple(Vec<Type>),
    Struct(Rc<Struct>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Struct {
    pub name: String,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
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

    pub fn fields(&self) -> Vec<Field> {
        match self {
            Self::Prim(_) => Vec::new(),
            Self::Struct(layout) => layout.fields.clone(),
            Self::Tuple(items) => (0..)
                .zip(items.iter().cloned())
                .map(|(position, ty): (usize, _)| Field { name: position.to_string(), ty })
                .collect(),
        }
    }

    /// The primitives in this type, in order, each with the field indices that lead to it.
    pub fn leaves(&self) -> Vec<(Vec<usize>, Prim)> {
        if let Self::Prim(prim) = self {
            return vec![(Vec::new(), *prim)];
        }
        let mut leaves = Vec::new();
        for (index, field) in self.fields().iter().enumerate() {
            for (mut path, prim) in field.ty.leaves() {
                path.insert(0, index);
                leaves.push((path, prim));
            }
        }
        leaves
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prim(prim) => f.write_str(prim.name()),
            Self::Struct(layout) => f.write_str(&layout.name),
            Self::Tuple(items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(f, "({})", items.join(", "))
            }
        }
    }
}

/// All that a caller needs to know of a kernel.
#[derive(Clone, Debug)]
pub struct Signature {
    pub params: Vec<ParamType>,
    pub result: Type,
}

#[derive(Clone, Debug)]
pub struct ParamType {
    pub ty: Type,
    /// Taken by `&mut`. A shared reference counts as a value: nothing can change behind it.
    pub writable: bool,
}
