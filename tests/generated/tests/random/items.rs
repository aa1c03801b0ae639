//! What the random kernels name.

use std::ops::{Deref, Not, Shl};

use kernwise::{Float, kernel};

pub const LIMIT: i32 = 12;
pub const PRIMES: [u8; 5] = [2, 3, 5, 7, 251];

#[kernel]
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mode {
    Off = -1,
    #[default]
    Low = 4,
    High,
}

#[kernel]
impl Mode {
    pub fn next(self) -> Self {
        match self {
            Self::Off => Self::Low,
            Self::Low => Self::High,
            Self::High => Self::Off,
        }
    }
}

#[kernel]
impl Not for Mode {
    type Output = Self;

    fn not(self) -> Self {
        if self == Self::Off { Self::High } else { Self::Off }
    }
}

#[kernel]
pub fn bump(by: i32, total: &mut i32) -> bool {
    *total = *total * 3 + by;
    *total & 4 == 0
}

#[kernel(grad)]
pub fn limited<F: Float>(x: F, limit: F) -> F {
    if x.abs() > limit { -limit } else { x }
}

#[kernel]
#[allow(dead_code, reason = "only some seeds name it")]
pub type Word = i32;

#[kernel]
#[derive(Clone, Copy)]
pub struct Couple(pub i32, pub i32);

/// Its variants are spelled like consts.
#[kernel]
#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    L1 = 1,
    L2,
}

impl Deref for Level {
    type Target = i32;

    fn deref(&self) -> &i32 {
        &70
    }
}

impl Shl<Mode> for i32 {
    type Output = Self;

    fn shl(self, _: Mode) -> Self {
        self
    }
}
