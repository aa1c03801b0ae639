//! The bound that lets one kernel serve `f32` and `f64`.

use std::fmt::{Debug, Display};
use std::iter;
use std::ops::{
    Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, RemAssign, Sub, SubAssign,
};

use super::{ByField, Holds, Max, Min, Sum, Value};

/// Declares the trait and its two impls, whose listed items are the types' own.
macro_rules! float {
    (
        $(#[$docs:meta])*
        consts: $($constant:ident: $constant_type:ty),*;
        maths: $($maths:ident)*;
        unary: $($unary:ident)*;
        binary: $($binary:ident)*;
        tests: $($test:ident)*;
        others: $($method:ident($($param:ident: $param_type:ty),*) -> $result:ty),*;
    ) => {
        float! {
            @all [$(#[$docs])*] [$($constant: $constant_type),*] [$($maths)*]
            [
                $($unary() -> Self,)*
                $($binary(other: Self) -> Self,)*
                $($test() -> bool,)*
                $($method($($param: $param_type),*) -> $result,)*
            ]
        }
    };
    (@all $docs:tt $constants:tt $maths:tt $methods:tt) => {
        float!(@trait $docs $constants $maths $methods);
        float!(@impl f32 $constants $maths $methods);
        float!(@impl f64 $constants $maths $methods);
    };
    (
        @trait [$(#[$docs:meta])*] [$($constant:ident: $constant_type:ty),*] [$($maths:ident)*]
        [$($method:ident($($param:ident: $param_type:ty),*) -> $result:ty,)*]
    ) => {
        $(#[$docs])*
        pub trait Float:
            sealed::Sealed + Value + Holds<Self> + ByField<Sum> + ByField<Max> + ByField<Min>
            + Debug + Display + Default + PartialOrd
            + Neg<Output = Self> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
            + Div<Output = Self> + Rem<Output = Self>
            + AddAssign + SubAssign + MulAssign + DivAssign + RemAssign
            + iter::Sum + for<'a> iter::Sum<&'a Self> + iter::Product + for<'a> iter::Product<&'a Self>
        {
            /// 0.
            const ZERO: Self;
            /// 1.
            const ONE: Self;
            $(#[doc = concat!("As [`f32::", stringify!($constant), "`].")] const $constant: $constant_type;)*
            $(#[doc = concat!("As [`std::f32::consts::", stringify!($maths), "`].")] const $maths: Self;)*

            /// `value as Self`.
            fn from_f32(value: f32) -> Self;
            /// `value as Self`. Of a literal or a const, it needs no `f64` on the device.
            fn from_f64(value: f64) -> Self;
            /// `value as Self`.
            fn from_u32(value: u32) -> Self;
            /// `value as Self`.
            fn from_i32(value: i32) -> Self;
            /// `value as Self`.
            fn from_usize(value: usize) -> Self;
            /// `self as f32`.
            fn to_f32(self) -> f32;
            /// `self as f64`.
            fn to_f64(self) -> f64;
            /// Shows `#[kernel]` that a call of `to_f32` reaches this trait, and not a namesake.
            #[doc(hidden)]
            fn __is_float(self) -> Absent { Absent }
            $(
                #[doc = concat!("As [`f32::", stringify!($method), "`].")]
                fn $method(self $(, $param: $param_type)*) -> $result;
            )*
        }
    };
    (
        @impl $ty:ident [$($constant:ident: $constant_type:ty),*] [$($maths:ident)*]
        [$($method:ident($($param:ident: $param_type:ty),*) -> $result:ty,)*]
    ) => {
        impl sealed::Sealed for $ty {}

        impl Float for $ty {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            $(const $constant: $constant_type = $ty::$constant;)*
            $(const $maths: Self = std::$ty::consts::$maths;)*

            #[inline]
            fn from_f32(value: f32) -> Self { value as $ty }
            #[inline]
            fn from_f64(value: f64) -> Self { value as $ty }
            #[inline]
            fn from_u32(value: u32) -> Self { value as $ty }
            #[inline]
            fn from_i32(value: i32) -> Self { value as $ty }
            #[inline]
            fn from_usize(value: usize) -> Self { value as $ty }
            #[inline]
            fn to_f32(self) -> f32 { self as f32 }
            #[inline]
            fn to_f64(self) -> f64 { self as f64 }
            $(
                #[inline]
                fn $method(self $(, $param: $param_type)*) -> $result { $ty::$method(self $(, $param)*) }
            )*
        }
    };
}

/// What a check in `kernel::confirm` returns if no method of the user's hides the built-in one.
pub struct Absent;

mod sealed {
    pub trait Sealed {}
}

float! {
    /// `f32` or `f64`: the one generic parameter that a kernel may have.
    ///
    /// A launch takes `F` from its arguments. It is `f32` for f32, f16 and bf16 buffers.
    ///
    /// ```
    /// use kernwise::{Device, Float, kernel};
    ///
    /// #[kernel]
    /// fn halve<F: Float>(x: &mut F) {
    ///     *x *= F::from_f64(0.5);
    /// }
    ///
    /// let device = Device::open("cpu")?;
    /// let (mut single, mut double) = (device.upload(&[1.0_f32])?, device.upload(&[1e-300_f64])?);
    /// halve::launch(&mut single)?;
    /// halve::launch(&mut double)?;
    /// assert_eq!((single.to_vec()?[0], double.to_vec()?[0]), (0.5, 5e-301));
    /// # Ok::<(), kernwise::Error>(())
    /// ```
    consts: EPSILON: Self, INFINITY: Self, NEG_INFINITY: Self, NAN: Self, MAX: Self, MIN: Self,
        MIN_POSITIVE: Self, MANTISSA_DIGITS: u32, MIN_EXP: i32, MAX_EXP: i32;
    maths: E FRAC_1_SQRT_2 LN_2 PI SQRT_2 TAU;
    unary: abs acos acosh asin asinh atan atanh cbrt ceil cos cosh exp exp2 exp_m1 floor fract ln
        ln_1p log10 log2 next_down next_up recip round round_ties_even signum sin sinh sqrt tan
        tanh to_degrees to_radians trunc;
    binary: atan2 copysign div_euclid hypot log max midpoint min powf rem_euclid;
    tests: is_finite is_infinite is_nan is_normal is_sign_negative is_sign_positive is_subnormal;
    others: clamp(min: Self, max: Self) -> Self, mul_add(a: Self, b: Self) -> Self,
        powi(n: i32) -> Self, sin_cos() -> (Self, Self);
}
