//! f64 arithmetic that carries a bound on how far an f32 computation may stray from it.

use std::ops::{Add, Div, Mul, Sub};

/// The relative error allowed to one operation. WGSL's division may be off by 2.5 ULPs.
const ROUNDING: f64 = 3.0 * f32::EPSILON as f64;

/// A value, and an absolute error. Operations add rounding errors but never leave a range: only
/// [`Format::store`] does, so an overflow or underflow in between is outside the bound.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bounded {
    pub value: f64,
    /// Infinite where nothing can be said.
    pub error: f64,
}

pub fn exact(value: f64) -> Bounded {
    Bounded { value, error: 0.0 }
}

pub const UNKNOWN: Bounded = Bounded { value: 0.0, error: f64::INFINITY };

fn rounded(value: f64, error: f64) -> Bounded {
    let error = error + ROUNDING * value.abs();
    if error.is_finite() { Bounded { value, error } } else { UNKNOWN }
}

impl Bounded {
    pub fn may_be_zero(self) -> bool {
        self.value.abs() <= self.error
    }

    pub fn is_zero(self) -> bool {
        self.value == 0.0 && self.error == 0.0
    }

    pub fn sqrt(self) -> Self {
        let (root, least) = (self.value.sqrt(), (self.value - self.error).max(0.0).sqrt());
        rounded(root, f64::max(root - least, (self.value + self.error).sqrt() - root))
    }

    pub fn max(self, other: Self) -> Self {
        rounded(self.value.max(other.value), self.error.max(other.error))
    }

    pub fn min(self, limit: f64) -> Self {
        if self.value - self.error > limit {
            exact(limit)
        } else {
            rounded(self.value.min(limit), self.error)
        }
    }

    pub fn sign(self) -> Self {
        match self.may_be_zero() {
            true => Self { value: 0.0, error: if self.is_zero() { 0.0 } else { 1.0 } },
            false => exact(self.value.signum()),
        }
    }
}

pub fn norm(values: &[Bounded]) -> Bounded {
    let norm = |of: fn(&Bounded) -> f64| values.iter().map(of).fold(0.0, f64::hypot);
    rounded(norm(|it| it.value), norm(|it| it.error))
}

impl Add for Bounded {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        rounded(self.value + other.value, self.error + other.error)
    }
}

impl Sub for Bounded {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        rounded(self.value - other.value, self.error + other.error)
    }
}

impl Mul for Bounded {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let error = self.error * (other.value.abs() + other.error) + other.error * self.value.abs();
        rounded(self.value * other.value, error)
    }
}

impl Mul<Bounded> for f64 {
    type Output = Bounded;

    fn mul(self, other: Bounded) -> Bounded {
        if self == 0.0 { exact(0.0) } else { exact(self) * other }
    }
}

impl Div for Bounded {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        if other.may_be_zero() {
            return UNKNOWN;
        }
        let value = self.value / other.value;
        rounded(value, (self.error + value.abs() * other.error) / (other.value.abs() - other.error))
    }
}

/// A floating-point type, as a device keeps it.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub epsilon: f64,
    /// The spacing of its least values.
    pub least: f64,
    pub greatest: f64,
}

impl Format {
    /// Rounds either way. Nothing is known of a value that may not fit.
    pub fn store(self, Bounded { value, error }: Bounded) -> Bounded {
        if value.abs() + error > self.greatest * (1.0 + 8.0 * ROUNDING) {
            return UNKNOWN;
        }
        let is_zero = value == 0.0 && error == 0.0;
        let rounding = self.epsilon * (value.abs() + error) + 2.0 * self.least;
        Bounded { value, error: if is_zero { 0.0 } else { error + rounding } }
    }
}
