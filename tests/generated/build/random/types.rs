//! The types of a random kernel's values.

use std::fmt::{self, Display};

use super::Generator;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ty {
    Int(&'static str),
    Float(&'static str),
    Bool,
    Pair,
    Record,
    /// An enum with no fields.
    Mode,
    /// An enum with fields.
    Shape,
    /// An array of three.
    Array(&'static Ty),
    Option(&'static Ty),
    /// No variable has this type or the next.
    Ordering,
    Unit,
}

pub const I32: Ty = Ty::Int("i32");
pub const U32: Ty = Ty::Int("u32");
pub const USIZE: Ty = Ty::Int("usize");
pub const F32: Ty = Ty::Float("f32");
pub const TRIPLE: Ty = Ty::Array(&I32);

pub const NARROW: [Ty; 4] = [Ty::Int("u8"), Ty::Int("i8"), Ty::Int("u16"), Ty::Int("i16")];
/// The integers that WGSL lacks.
pub const WIDE: [Ty; 2] = [Ty::Int("i64"), Ty::Int("u64")];
const OTHER_ELEMENTS: [Ty; 10] =
    [I32, U32, USIZE, F32, Ty::Float("f64"), Ty::Bool, Ty::Pair, Ty::Record, Ty::Mode, Ty::Shape];

/// The types that an array or an `Option` can hold.
fn elements() -> impl Iterator<Item = &'static Ty> {
    OTHER_ELEMENTS.iter().chain(&NARROW).chain(&WIDE)
}

impl Ty {
    /// The type that is displayed as `name`.
    pub fn named(name: &str) -> Option<Self> {
        if let Some(element) = name.strip_prefix("Option<").and_then(|it| it.strip_suffix('>')) {
            Self::named(element)?.in_option()
        } else if let Some(element) = name.strip_prefix('[').and_then(|it| it.strip_suffix("; 3]"))
        {
            Self::named(element)?.in_array()
        } else {
            elements()
                .chain(&[Self::Ordering, Self::Unit])
                .find(|ty| ty.to_string() == name)
                .copied()
        }
    }

    pub fn in_array(self) -> Option<Self> {
        elements().find(|ty| **ty == self).map(Self::Array)
    }

    pub fn in_option(self) -> Option<Self> {
        elements().find(|ty| **ty == self).map(Self::Option)
    }

    /// What an array or an `Option` holds. Any other type that one could hold is its own element.
    pub fn element(self) -> Option<Self> {
        match self {
            Self::Array(element) | Self::Option(element) => Some(*element),
            Self::Ordering | Self::Unit => None,
            _ => Some(self),
        }
    }

    /// A `u32` that depends on all of `value`, which is a place of this type.
    pub fn digest(self, value: &str) -> String {
        match self {
            _ if self == USIZE || WIDE.contains(&self) => {
                format!("({value} ^ {value} >> 32) as u32")
            }
            Self::Int(_) | Self::Bool | Self::Mode | Self::Ordering => format!("{value} as u32"),
            Self::Float(_) => format!("({value} * 8.0) as i32 as u32"),
            Self::Pair => format!("({value}.0 as i32 ^ {value}.1) as u32"),
            Self::Record => format!("weigh(&{value}) as u32"),
            Self::Shape => format!("encode({value})"),
            Self::Array(element) => {
                let [first, second, third] =
                    [0, 1, 2].map(|at| element.digest(&format!("{value}[{at}]")));
                format!("({first} + {second} * 3 + {third} * 5)")
            }
            Self::Option(element) => {
                format!("(match {value} {{ Some(it) => {} + 1, None => 0 }})", element.digest("it"))
            }
            Self::Unit => "0u32".into(),
        }
    }

    /// An `f32` that depends smoothly on the floats in `value`, if it has any.
    pub fn float_part(self, value: &str) -> Option<String> {
        Some(match self {
            F32 => value.into(),
            Self::Pair => format!("{value}.0"),
            Self::Record => format!("{value}.size"),
            Self::Shape => format!("{value}.extent()"),
            Self::Array(element) => {
                let [first, second, third] =
                    [0, 1, 2].map(|at| element.float_part(&format!("{value}[{at}]")));
                format!("blend(blend({}, {}), {})", first?, second?, third?)
            }
            Self::Option(element) => {
                format!("{value}.map_or(0.5, |it| {})", element.float_part("it")?)
            }
            _ => return None,
        })
    }
}

impl Display for Ty {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Int(name) | Self::Float(name) => name,
            Self::Bool => "bool",
            Self::Pair => "(f32, i32)",
            Self::Record => "Record",
            Self::Mode => "Mode",
            Self::Shape => "Shape",
            Self::Array(element) => return write!(out, "[{element}; 3]"),
            Self::Option(element) => return write!(out, "Option<{element}>"),
            Self::Ordering => "Ordering",
            Self::Unit => "()",
        })
    }
}

impl Generator {
    pub(super) fn integer_type(&mut self) -> Ty {
        match self.random.u8(..8) {
            0 | 1 if self.is_wide => self.pick(&WIDE),
            2 | 3 => self.pick(&NARROW),
            _ => self.pick(&[I32, I32, U32, USIZE]),
        }
    }

    pub(super) fn number_type(&mut self) -> Ty {
        match self.random.u8(..6) {
            0 if self.is_wide => Ty::Float("f64"),
            0 | 1 => F32,
            2 if self.is_smooth => F32,
            _ => self.integer_type(),
        }
    }

    /// A type that an array or an `Option` can hold.
    pub(super) fn element_type(&mut self) -> Ty {
        match self.random.u8(..3) {
            0 => self.pick(&[Ty::Bool, Ty::Pair, Ty::Record, Ty::Record, Ty::Mode, Ty::Shape]),
            _ => self.number_type(),
        }
    }

    pub(super) fn any_type(&mut self) -> Ty {
        let element = self.element_type();
        let whole = match self.random.u8(..12) {
            0 => Some(TRIPLE),
            1 => element.in_array(),
            2 => element.in_option(),
            3 => Some(Ty::Record),
            _ => None,
        };
        whole.unwrap_or(element)
    }
}
