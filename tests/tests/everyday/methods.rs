//! `#[kernel] impl`s: methods, operators, consts and defaults, across modules and crates.

use std::ops::{AddAssign, Index, Mul, Neg};

use kernwise::{Float, kernel};
use kernwise_tests::library::Complex;

mod shapes {
    use kernwise::kernel;

    #[kernel]
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub struct Point {
        pub x: f32,
        pub y: f32,
    }

    #[kernel]
    impl Point {
        pub const UNIT: Self = Self { x: 1.0, y: 1.0 };
        pub const SCALE: f32 = 0.5;
        pub const NAME: &str = "point";

        pub fn new(x: f32, y: f32) -> Self {
            Self { x, y }
        }

        pub fn norm(&self) -> f32 {
            self.dot(*self).sqrt()
        }
    }

    #[kernel]
    impl Point {
        fn dot(self, other: Self) -> f32 {
            self.x * other.x + self.y * other.y
        }

        pub fn shift(&mut self, by: f32) {
            *self = Self { x: self.x + by, ..*self };
        }
    }

    #[kernel]
    pub fn corner(x: f32) -> Point {
        Point { x, ..Default::default() }
    }
}

use shapes::Point;

#[kernel]
impl Mul<Point> for f32 {
    type Output = Point;

    fn mul(self, point: Point) -> Self::Output {
        Point::new(self * point.x, self * point.y)
    }
}

#[kernel]
impl AddAssign<&Point> for Point {
    fn add_assign(&mut self, other: &Self) {
        self.x += other.x;
        self.y += other.y;
    }
}

#[kernel]
impl Neg for Point {
    type Output = Self;

    fn neg(self) -> Self {
        -1.0 * self
    }
}

#[kernel]
impl Index<usize> for Point {
    type Output = f32;

    fn index(&self, at: usize) -> &f32 {
        if at == 0 { &self.x } else { &self.y }
    }
}

#[kernel]
impl Point {
    fn repeated<const TIMES: u32, F: Float>(self, like: F) -> F {
        like * F::from_f32(self.x) * F::from_u32(TIMES)
    }
}

#[test]
fn members_are_found_from_the_type() {
    #[kernel]
    fn walk(at: &mut Point, x: f32, axis: usize) -> (f32, Point) {
        at.shift(Point::SCALE);
        *at += &(2.0 * -shapes::corner(x));
        let mut both = [Point::UNIT, Point::default()];
        both[axis].shift(at[axis]);
        (both.iter().map(Point::norm).sum::<f32>() + at.repeated::<3, _>(x), both[0])
    }
    assert_eq!(Point::NAME, "point");
    agrees!(
        walk(&mut at, x, axis),
        [(Point::new(1.0, 2.0), 3.0, 0), (Point::new(0.0, -1.0), 0.5, 1)]
    );
}

#[test]
fn a_caller_needs_no_path_to_the_type() {
    mod far {
        #[kernwise::kernel]
        pub fn distance(x: f32) -> f32 {
            super::shapes::corner(x).norm()
        }
    }
    use far::distance;
    agrees!(distance(x), [-3.0_f32]);
}

#[test]
fn members_cross_crates() {
    #[kernel]
    fn escape(c: Complex) -> Option<usize> {
        let mut z = Complex::ZERO;
        (0..20).position(|_| {
            z = z * z + c;
            z.norm_squared() > 4.0
        })
    }
    agrees!(escape(c), [Complex::new(0.0, 0.5), Complex::new(0.5, 0.5), Complex::new(-2.0, 1.0)]);
}

#[test]
fn an_enum_has_methods_and_a_default_of_its_own() {
    #[kernel]
    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Gain {
        Off,
        Fixed(f32),
        Ramp { from: f32, steps: u8 },
    }

    impl Default for Gain {
        fn default() -> Self {
            Self::Ramp { from: "0.5".parse().unwrap(), steps: 2 }
        }
    }

    #[kernel]
    impl Gain {
        fn advance(&mut self) -> f32 {
            match self {
                Self::Off => 0.0,
                Self::Ramp { from, steps: 0 } => {
                    *self = Self::Fixed(*from);
                    -1.0
                }
                Self::Ramp { from, steps } => {
                    *steps -= 1;
                    *from *= 2.0;
                    *from
                }
                &mut Self::Fixed(gain) => gain,
            }
        }
    }

    #[kernel]
    fn play(gain: &mut Gain) -> (f32, bool) {
        if *gain == Gain::Off {
            *gain = Gain::default();
        }
        (gain.advance() + gain.advance(), matches!(gain, Gain::Fixed(level) if *level > 1.0))
    }
    agrees!(play(&mut gain), [Gain::Off, Gain::Fixed(3.0), Gain::Ramp { from: 1.0, steps: 1 }]);
}

#[test]
fn a_later_arm_sees_what_a_guards_method_wrote() {
    #[kernel]
    #[derive(Clone, Copy)]
    struct Tally {
        count: u32,
    }

    #[kernel]
    impl Tally {
        fn min(&mut self, limit: u32) -> bool {
            self.count = self.count.min(limit);
            false
        }
    }

    #[kernel]
    fn limited(count: u32) -> u32 {
        let mut tally = Tally { count };
        match tally {
            _ if tally.min(3) => 0,
            Tally { count } => count,
        }
    }
    agrees!(limited(count), [9_u32, 1]);
}
