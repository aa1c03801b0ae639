//! Kernels, structs and consts for the tests to reach across a crate boundary.

use kernwise::kernel;

pub use self::inner::{Affine, apply};

/// Read by kernels of other crates.
pub const OFFSET: f32 = 0.25;

mod inner {
    use kernwise::kernel;

    const HIDDEN: f32 = 3.0;

    /// A map from one number to another.
    #[kernel]
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Affine {
        /// Multiplies.
        pub gain: f32,
        /// Is added.
        pub shift: i32,
        /// Negates the result.
        pub flip: bool,
    }

    #[kernel]
    fn helper(x: f32) -> f32 {
        x + HIDDEN
    }

    /// Uses a private helper, which uses a private const.
    #[kernel]
    pub fn apply(x: f32, by: Affine) -> f32 {
        let y = helper(x) * by.gain + by.shift as f32;
        if by.flip { -y } else { y }
    }
}

/// A struct whose field other crates cannot name.
#[kernel]
#[derive(Clone, Copy)]
pub struct Counter {
    count: u32,
}

/// A counter to start from.
pub const STARTED: Counter = Counter { count: 40 };

/// Counts one more, and returns the count.
#[kernel]
pub fn advance(counter: &mut Counter) -> u32 {
    counter.count += 1;
    counter.count
}

/// A point on a spring, whose fields other crates cannot name.
#[kernel]
#[derive(Clone, Copy)]
pub struct Spring {
    steps: u32,
    place: f32,
    speed: f32,
}

/// One at rest.
#[kernel(grad)]
pub fn spring(place: f32) -> Spring {
    Spring { steps: 0, place, speed: 0.0 }
}

/// Takes a step of time, and returns the place and the steps so far.
#[kernel(grad)]
pub fn swing(spring: &mut Spring, stiffness: f32) -> (f32, u32) {
    spring.speed -= stiffness * spring.place;
    spring.place += spring.speed;
    spring.steps += 1;
    (spring.place, spring.steps)
}

/// A complex number, whose members other crates call.
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Complex {
    re: f32,
    im: f32,
}

#[kernel(grad)]
impl Complex {
    /// The origin.
    pub const ZERO: Self = Self::new(0.0, 0.0);

    /// From its two parts.
    pub const fn new(re: f32, im: f32) -> Self {
        Self { re, im }
    }

    /// The square of the distance from 0.
    pub fn norm_squared(self) -> f32 {
        self.re * self.re + self.im * self.im
    }

    /// Applies `f` to each part.
    pub fn map(self, f: impl Fn(f32) -> f32) -> Self {
        Self { re: f(self.re), im: f(self.im) }
    }

    /// Whether the real part has its sign bit set. Bits have no derivative.
    #[kernel]
    pub fn has_sign(self) -> bool {
        self.re.to_bits() >> 31 == 1
    }
}

#[kernel(grad)]
impl std::ops::Add for Complex {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.re + other.re, self.im + other.im)
    }
}

#[kernel(grad)]
impl std::ops::Mul for Complex {
    type Output = Self;

    fn mul(self, Self { re, im }: Self) -> Self {
        Self::new(self.re * re - self.im * im, self.re * im + self.im * re)
    }
}

const NODES: [f32; 3] = [0.125, 0.5, 0.875];
const SPARE: usize = 2;

#[kernel(grad)]
fn weight(node: f32) -> f32 {
    if node == 0.5 { 0.25 } else { 0.375 }
}

/// Estimates an integral from 0 to `end`. It is inlined in other crates, with private names in it.
#[kernel]
pub fn integrate(end: f32, f: impl Fn(f32) -> f32) -> f32 {
    let mut terms = [0.0; NODES.len() + SPARE];
    for (term, &node) in terms.iter_mut().zip(&NODES) {
        *term = weight(node) * f(node * end);
    }
    end * terms.iter().sum::<f32>()
}
