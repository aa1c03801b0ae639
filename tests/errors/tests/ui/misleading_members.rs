//! Code that is spelled like what a kernel knows, but means something else.

#![allow(unused)]

use std::ops::Mul;

use kernwise::kernel;

#[kernel]
#[derive(Clone, Copy)]
struct Point(f32);

#[kernel]
impl Point {
    fn norm(&self) -> f32 {
        self.0.abs()
    }
}

#[kernel]
impl Mul<f32> for Point {
    type Output = f32;

    fn mul(self, by: f32) -> f32 {
        self.0 * by
    }
}

impl Mul<f64> for Point {
    type Output = f32;

    fn mul(self, _: f64) -> f32 {
        0.0
    }
}

impl Mul<f32> for &Point {
    type Output = f32;

    fn mul(self, _: f32) -> f32 {
        0.0
    }
}

#[kernel]
fn literal(point: Point) -> f32 {
    point * 2.0
}

#[kernel]
fn reference(point: &Point, by: f32) -> f32 {
    point * by
}

mod methods {
    use super::{Point, kernel};

    trait Earlier: Sized {
        fn norm(self) -> f32 {
            0.0
        }

        fn is_some(self) -> bool {
            false
        }
    }

    impl Earlier for Point {}
    impl Earlier for Option<f32> {}

    #[kernel]
    fn member(point: Point) -> f32 {
        point.norm()
    }

    #[kernel]
    fn standard(x: Option<f32>) -> bool {
        x.is_some()
    }
}

mod names {
    use super::kernel;

    #[kernel]
    #[derive(Clone, Copy)]
    enum Shape {
        Circle(f32),
        Square(f32),
    }

    use Shape::Square as Circle;

    #[kernel]
    fn renamed(x: f32) -> Shape {
        Circle(x)
    }

    fn swap(_: &mut f32, _: &mut f32) {}

    #[kernel]
    fn own_swap(a: &mut f32, b: &mut f32) {
        swap(a, b);
    }

    macro_rules! assert {
        ($holds:expr) => {};
    }

    #[kernel]
    fn own_macro(x: f32) -> f32 {
        assert!(x > 0.0);
        x
    }
}

fn main() {}
