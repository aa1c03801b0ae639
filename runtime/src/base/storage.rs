//! The types that tensors are stored as.

use bytemuck::{NoUninit, Pod};
use half::{bf16, f16};

use super::{Value, f8e4m3, f8e5m2};

/// How the elements of a tensor lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    F32,
    F16,
    Bf16,
    /// bf16 that is written as an f32's upper half, for a kernel that does its own rounding.
    Bf16Truncated,
    F8E4M3,
    F8E5M2,
    U32,
    U16,
    U8,
    I32,
    I16,
    I8,
    Bool,
    F64,
    U64,
    I64,
    /// A [`Value`] of this many words, in a `Scalar` or a `PerTensor`.
    Words(u32),
}

impl Format {
    pub(crate) fn of_value<V: Value>() -> Self {
        Self::Words(V::WORDS as u32)
    }

    /// The format of the type that a kernel computes with.
    pub(crate) fn computed(self) -> Self {
        match self {
            Self::F16 | Self::Bf16 | Self::Bf16Truncated | Self::F8E4M3 | Self::F8E5M2 => Self::F32,
            Self::U16 | Self::U8 => Self::U32,
            Self::I16 | Self::I8 => Self::I32,
            whole => whole,
        }
    }

    /// The bytes in one element.
    #[inline]
    pub(crate) fn size(self) -> usize {
        match self {
            Self::F64 | Self::U64 | Self::I64 => 8,
            Self::F32 | Self::U32 | Self::I32 => 4,
            Self::F16 | Self::Bf16 | Self::Bf16Truncated | Self::U16 | Self::I16 => 2,
            Self::F8E4M3 | Self::F8E5M2 | Self::U8 | Self::I8 | Self::Bool => 1,
            Self::Words(count) => 4 * count as usize,
        }
    }
}

/// As `bf16::from_f32`, but with no branch.
#[inline(always)]
pub(crate) fn round_to_bf16(value: f32) -> u16 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    ((if value.is_nan() { bits | 0x40_0000 } else { rounded }) >> 16) as u16
}

/// The element type of a [`Buffer`](crate::Buffer). [`Holds`] lists them.
pub trait Storage: sealed::Element {
    /// What a kernel computes with, such as `f32` for `bf16`.
    type Computed;
}

/// A [`Storage`] type that a kernel reads and writes as a `V`.
///
/// | a kernel's | is stored as | and rounded |
/// | --- | --- | --- |
/// | `f32` | `f32`, [`f16`](struct@f16), [`bf16`], [`f8e5m2`] | to nearest, ties to even; overflow gives infinity |
/// | `f32` | [`f8e4m3`] | likewise, but overflow gives ±448 |
/// | `u32` | `u32`, `u16`, `u8` | by `as`, which keeps the low bits |
/// | `i32` | `i32`, `i16`, `i8` | likewise |
/// | `bool`, `f64`, `u64`, `i64` | itself | |
#[diagnostic::on_unimplemented(
    message = "a buffer of `{Self}` cannot hold a kernel's `{V}`",
    note = "`f32` is stored as f32, f16, bf16 or an 8-bit float; `u32` as u32, u16 or u8; `i32` as i32, i16 or i8"
)]
pub trait Holds<V>: Storage + sealed::Holds<V> {}

mod sealed {
    use super::{Format, NoUninit, Pod};

    pub trait Holds<V> {}

    pub trait Element: NoUninit + Send + Sync {
        const FORMAT: Format;
        /// A type of the same size for which any bytes are valid.
        type Raw: Pod + Send;

        fn from_raw(raw: Vec<Self::Raw>) -> Vec<Self>;
    }
}

macro_rules! storage {
    ($($ty:ty: $format:ident holds $value:ty;)*) => {$(
        impl sealed::Element for $ty {
            const FORMAT: Format = Format::$format;
            type Raw = Self;

            fn from_raw(raw: Vec<Self>) -> Vec<Self> {
                raw
            }
        }

        impl Storage for $ty {
            type Computed = $value;
        }

        impl sealed::Holds<$value> for $ty {}
        impl Holds<$value> for $ty {}
    )*};
}

storage! {
    f32: F32 holds f32;
    f16: F16 holds f32;
    bf16: Bf16 holds f32;
    f8e4m3: F8E4M3 holds f32;
    f8e5m2: F8E5M2 holds f32;
    u32: U32 holds u32;
    u16: U16 holds u32;
    u8: U8 holds u32;
    i32: I32 holds i32;
    i16: I16 holds i32;
    i8: I8 holds i32;
    f64: F64 holds f64;
    u64: U64 holds u64;
    i64: I64 holds i64;
}

impl sealed::Element for bool {
    const FORMAT: Format = Format::Bool;
    type Raw = u8;

    fn from_raw(raw: Vec<u8>) -> Vec<Self> {
        raw.into_iter().map(|byte| byte != 0).collect()
    }
}

impl Storage for bool {
    type Computed = bool;
}

impl sealed::Holds<bool> for bool {}
impl Holds<bool> for bool {}
