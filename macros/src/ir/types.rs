//! The types that a kernel computes with.

use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::rc::Rc;

use proc_macro2::TokenTree;

use super::Prim;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Prim(Prim),
    Tuple(Vec<Type>),
    Array(Box<Type>, Len),
    /// A flag and a value, which means nothing unless the flag is set.
    Option(Box<Type>),
    Adt(Rc<Adt>),
    /// A generic kernel's float parameter. It appears only in a published signature.
    Float,
}

/// An array's length, or the argument for a const parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Len {
    Known(usize),
    /// An index into `Function::constants`, which begin with the kernel's const parameters and
    /// the other consts that its signature has as lengths. Only rustc knows the value, so the
    /// linker fills it in.
    Const(usize),
}

/// A `#[kernel]` struct or enum.
///
/// A *fieldless* enum has no `fields`, and is held as its `i32` discriminant. Any other enum's
/// fields are an `i32` *tag*, which is a position in `variants`, and then those of every variant.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Adt {
    pub name: String,
    pub fields: Vec<Field>,
    pub variants: Vec<Variant>,
    /// Whether `==` is known to compare the fields, and not to call some code of the user's.
    pub derives_eq: bool,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    pub name: String,
    /// Its own among [`Adt::fields`].
    pub fields: Range<usize>,
}

/// Where a type was declared, which is how its methods are found. It is no part of the layout, so
/// all origins compare equal.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// Tells the type from others of its name.
    pub id: u64,
    /// The `$crate` of the type's macro, once that has been called.
    pub krate: Option<TokenTree>,
}

impl PartialEq for Origin {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Origin {}

impl Hash for Origin {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// An identifier without `r#`, or the position of a field that has none.
    pub name: String,
    pub ty: Type,
}

impl Adt {
    pub fn variant(&self, name: &str) -> Option<usize> {
        self.variants.iter().position(|variant| variant.name == name)
    }

    pub fn has_tag(&self) -> bool {
        !self.variants.is_empty() && !self.fields.is_empty()
    }
}

impl Type {
    pub const UNIT: Self = Self::Tuple(Vec::new());

    /// `std::cmp::Ordering`, which is a fieldless enum whose name no `#[kernel]` type can have.
    pub fn ordering() -> Self {
        Self::Adt(Rc::new(Adt { name: ORDERING.into(), derives_eq: true, ..Adt::default() }))
    }

    pub fn is_ordering(&self) -> bool {
        matches!(self, Self::Adt(adt) if adt.name == ORDERING)
    }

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

    /// The primitive that represents a number, `bool` or fieldless enum. `None` for aggregates.
    pub fn scalar(&self) -> Option<Prim> {
        match self {
            Self::Adt(adt) if adt.fields.is_empty() => Some(Prim::I32),
            _ => self.as_prim(),
        }
    }

    /// The parts of an aggregate. An array whose length is not known has none.
    pub fn fields(&self) -> Vec<Field> {
        let items = match self {
            Self::Prim(_) | Self::Float | Self::Array(_, Len::Const(_)) => Vec::new(),
            Self::Adt(adt) => return adt.fields.clone(),
            Self::Option(value) => {
                let fields = [("is_some", Self::Prim(Prim::Bool)), ("value", (**value).clone())];
                let fields = fields.into_iter().filter(|(_, ty)| !ty.is_unit());
                return fields.map(|(name, ty)| Field { name: name.into(), ty }).collect();
            }
            Self::Tuple(items) => items.clone(),
            Self::Array(item, Len::Known(len)) => vec![(**item).clone(); *len],
        };
        items.into_iter().enumerate().map(|(at, ty)| Field { name: at.to_string(), ty }).collect()
    }

    /// The types directly inside this one, with an array's item once.
    pub fn parts(&self) -> Vec<&Self> {
        match self {
            Self::Prim(_) | Self::Float => Vec::new(),
            Self::Tuple(items) => items.iter().collect(),
            Self::Array(item, _) | Self::Option(item) => vec![item],
            Self::Adt(adt) => adt.fields.iter().map(|field| &field.ty).collect(),
        }
    }

    /// The first result of `test` on this type or one inside it.
    pub fn find<T>(&self, test: &impl Fn(&Self) -> Option<T>) -> Option<T> {
        test(self).or_else(|| self.parts().into_iter().find_map(|part| part.find(test)))
    }

    pub fn has_const_len(&self) -> bool {
        self.find(&|ty| matches!(ty, Self::Array(_, Len::Const(_))).then_some(())).is_some()
    }

    /// The size in 32-bit words. A generic float counts as an `f64`, and an unknown length as 1.
    pub fn words(&self) -> usize {
        let parts = || self.parts().iter().fold(0, |sum, part| part.words().saturating_add(sum));
        match self {
            Self::Float => Prim::F64.words(),
            Self::Array(item, Len::Known(len)) => item.words().saturating_mul(*len),
            Self::Option(value) => value.words().saturating_add(1),
            _ => self.scalar().map_or_else(parts, Prim::words),
        }
    }

    /// How deeply aggregates nest in the type.
    pub fn depth(&self) -> usize {
        self.parts().iter().map(|part| 1 + part.depth()).max().unwrap_or(0)
    }

    /// Whether the type is or contains `()`, which the GPU targets cannot represent.
    pub fn has_unit(&self) -> bool {
        match self {
            Self::Array(item, _) => item.has_unit(),
            Self::Option(value) => !value.is_unit() && value.has_unit(),
            Self::Tuple(items) => items.is_empty() || items.iter().any(Self::has_unit),
            Self::Prim(_) | Self::Adt(_) | Self::Float => false,
        }
    }

    /// A type from a generic signature, with these arguments for the parameters.
    pub fn instantiate(&self, float: Option<Prim>, consts: &[Len]) -> Self {
        let inner = |ty: &Self| ty.instantiate(float, consts);
        match self {
            Self::Float => float.map_or(Self::Float, Self::Prim),
            Self::Tuple(items) => Self::Tuple(items.iter().map(inner).collect()),
            Self::Array(item, Len::Const(param)) => Self::Array(inner(item).into(), consts[*param]),
            Self::Array(item, len) => Self::Array(inner(item).into(), *len),
            Self::Option(value) => Self::Option(inner(value).into()),
            Self::Prim(_) | Self::Adt(_) => self.clone(),
        }
    }
}

const ORDERING: &str = "cmp::Ordering";

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prim(prim) => f.write_str(prim.name()),
            Self::Adt(adt) => f.write_str(&adt.name),
            Self::Array(item, Len::Known(len)) => write!(f, "[{item}; {len}]"),
            Self::Array(item, Len::Const(_)) => write!(f, "[{item}; _]"),
            Self::Option(value) => write!(f, "Option<{value}>"),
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
    pub generics: Vec<Generic>,
    /// Whether it is a `#[kernel(grad)]`, and so has a tangent form and an adjoint form.
    pub has_grad: bool,
    /// Whether it is `detach`, whose result has no slope.
    pub is_detached: bool,
    /// How a method takes its first parameter.
    pub receiver: Option<Receiver>,
    /// Where the source is, of a function that callers inline. It then lists no parameters here.
    pub inlined: Option<Origin>,
    pub params: Vec<ParamType>,
    pub result: Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Generic {
    Float,
    Const(Prim),
}

/// `self`, `&self` or `&mut self`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Receiver {
    Value,
    Shared,
    Exclusive,
}

#[derive(Clone, Debug, Hash)]
pub struct ParamType {
    pub ty: Type,
    /// Taken by `&mut`. A shared reference counts as a value: nothing can change behind it.
    pub writable: bool,
    /// Whether it is a slice of `ty`s. Callers inline a kernel that has one, and never see this.
    pub is_slice: bool,
}

impl ParamType {
    pub fn new(ty: Type, writable: bool) -> Self {
        Self { ty, writable, is_slice: false }
    }
}

impl Signature {
    pub fn has_slices(&self) -> bool {
        self.params.iter().any(|param| param.is_slice)
    }

    pub fn has_float(&self) -> bool {
        self.generics.contains(&Generic::Float)
    }

    /// The types of the const parameters.
    pub fn consts(&self) -> impl Iterator<Item = Prim> {
        self.generics.iter().filter_map(|generic| match generic {
            Generic::Const(ty) => Some(*ty),
            Generic::Float => None,
        })
    }

    /// How many of the kernel's constants its signature depends on.
    pub fn constants(&self) -> usize {
        fn count(ty: &Type) -> usize {
            let own = if let Type::Array(_, Len::Const(index)) = ty { index + 1 } else { 0 };
            ty.parts().into_iter().map(count).fold(own, usize::max)
        }
        self.types().map(count).fold(self.consts().count(), usize::max)
    }

    /// The const parameters, as the arguments that leave them as they are.
    pub fn own_consts(&self) -> Vec<Len> {
        (0..self.consts().count()).map(Len::Const).collect()
    }

    /// The types of the parameters, and then of the result.
    pub fn types(&self) -> impl Iterator<Item = &Type> {
        self.params.iter().map(|param| &param.ty).chain([&self.result])
    }

    pub fn instantiate(&self, float: Option<Prim>, consts: &[Len]) -> Self {
        let params = self.params.iter();
        let params = params.map(|it| ParamType { ty: it.ty.instantiate(float, consts), ..*it });
        let (params, result) = (params.collect(), self.result.instantiate(float, consts));
        Self { params, result, ..self.clone() }
    }
}
