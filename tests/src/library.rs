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
