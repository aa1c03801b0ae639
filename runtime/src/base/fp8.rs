//! The 8-bit floats of the Open Compute Project, which convert as PyTorch 2.13's do.

#![allow(non_camel_case_types, reason = "they are named like `f16` and `bf16`")]

use std::cmp::Ordering;
use std::fmt;

use bytemuck::{Pod, Zeroable};

/// What tells the two types apart. `fp8.cu` and `fp8.wgsl` have the same arithmetic.
#[derive(Clone, Copy)]
struct Encoding {
    mantissa_bits: u32,
    /// How far f32's exponent bias exceeds this type's.
    rebias: u32,
    /// The bits of the greatest magnitude that is not a NaN.
    greatest: u32,
    has_infinity: bool,
}

const NAN: u32 = 0x7f;

impl Encoding {
    /// The distance between subnormals.
    #[inline(always)]
    fn least(self) -> f32 {
        f32::from_bits((self.rebias + 1 - self.mantissa_bits) << 23)
    }

    #[inline(always)]
    fn decode(self, bits: u8) -> f32 {
        let size = u32::from(bits & 0x7f);
        let wide = if size > self.greatest {
            f32::NAN
        } else if self.has_infinity && size == self.greatest {
            f32::INFINITY
        } else if size >> self.mantissa_bits == 0 {
            size as f32 * self.least()
        } else {
            f32::from_bits((size << (23 - self.mantissa_bits)) + (self.rebias << 23))
        };
        f32::from_bits(wide.to_bits() | u32::from(bits & 0x80) << 24)
    }

    #[inline(always)]
    fn encode(self, value: f32) -> u8 {
        let (size, dropped) = (value.abs().to_bits(), 23 - self.mantissa_bits);
        let code = if value.is_nan() {
            NAN
        } else if size >> 23 <= self.rebias {
            // The last bit of this sum is worth one subnormal, so the addition does the rounding.
            let base = self.least() * (1 << 23) as f32;
            (value.abs() + base).to_bits() - base.to_bits()
        } else {
            let rounded = size + (1 << (dropped - 1)) - 1 + (size >> dropped & 1);
            ((rounded - (self.rebias << 23)) >> dropped).min(self.greatest)
        };
        code as u8 | (value.to_bits() >> 24) as u8 & 0x80
    }
}

macro_rules! fp8 {
    ($(#[$docs:meta])* $name:ident, max: $max:literal, $encoding:expr) => {
        $(#[$docs])*
        ///
        /// It is a type to store tensors as. A kernel reads and writes it as an `f32`.
        #[derive(Clone, Copy, Default, Pod, Zeroable)]
        #[repr(transparent)]
        pub struct $name(u8);

        impl $name {
            /// The greatest finite value.
            pub const MAX: Self = Self($max);
            const ENCODING: Encoding = $encoding;

            /// The value with these bits.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// The value's bits.
            pub const fn to_bits(self) -> u8 {
                self.0
            }

            /// The nearest value, with ties to even.
            #[inline(always)]
            pub fn from_f32(value: f32) -> Self {
                Self(Self::ENCODING.encode(value))
            }

            /// The same value, exactly.
            #[inline(always)]
            pub fn to_f32(self) -> f32 {
                Self::ENCODING.decode(self.0)
            }
        }

        impl From<$name> for f32 {
            fn from(value: $name) -> Self {
                value.to_f32()
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.to_f32().partial_cmp(&other.to_f32())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.to_f32(), f)
            }
        }
    };
}

fp8! {
    /// A float with 4 exponent bits and 3 of mantissa: PyTorch's `float8_e4m3fn`. It has no infinity,
    /// so anything beyond ±448 is stored as ±448.
    f8e4m3, max: 0x7e, Encoding { mantissa_bits: 3, rebias: 120, greatest: 0x7e, has_infinity: false }
}

fp8! {
    /// A float with 5 exponent bits and 2 of mantissa: PyTorch's `float8_e5m2`. It reaches ±57,344,
    /// and overflows to infinity.
    f8e5m2, max: 0x7b, Encoding { mantissa_bits: 2, rebias: 112, greatest: 0x7c, has_infinity: true }
}
