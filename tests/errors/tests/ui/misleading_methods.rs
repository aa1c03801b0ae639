//! A method or an operator of the user's is spelled like a built-in one.

use kernwise::kernel;

trait Own: Sized {
    fn to_f32(self) -> f32 {
        1.0
    }

    fn from_u32(_: u32) -> f32 {
        1.0
    }

    fn abs(&self) -> f32 {
        1.0
    }

    fn len(&self) -> usize {
        1
    }

    fn rev(self) -> Self {
        self
    }
}

impl Own for f32 {}
impl Own for [f32; 2] {}

#[kernel]
fn converts(x: f32) -> f32 {
    x.to_f32()
}

#[kernel]
fn associated(n: u32) -> f32 {
    f32::from_u32(n)
}

#[kernel]
fn through_a_reference(x: &f32) -> f32 {
    x.abs()
}

#[kernel]
fn on_an_array(pair: [f32; 2]) -> usize {
    pair.len()
}

#[kernel]
fn adapts(pair: [f32; 2], last: &mut f32) {
    for x in pair.rev() {
        *last = x;
    }
}

mod literals {
    trait Own: Sized {
        fn sqrt(self) -> Self {
            self
        }
    }

    impl Own for f32 {}

    #[kernwise::kernel]
    fn still_open(x: f32) -> f32 {
        x * 4.0.sqrt()
    }
}

mod bounds {
    pub trait MyFloat: Copy {
        const EPSILON: Self;

        fn sqrt(self) -> Self {
            self
        }
    }

    impl MyFloat for f32 {
        const EPSILON: f32 = 0.5;
    }

    impl MyFloat for f64 {
        const EPSILON: f64 = 0.5;
    }

    #[kernwise::kernel]
    fn root<F: MyFloat>(x: F) -> F {
        x.sqrt()
    }

    #[kernwise::kernel]
    fn small<F: MyFloat>(_: F) -> F {
        F::EPSILON
    }
}

mod operators {
    use kernwise::kernel;

    #[kernel]
    #[derive(Clone, Copy)]
    enum Mode {
        Only,
    }

    impl std::ops::Deref for Mode {
        type Target = u32;

        fn deref(&self) -> &u32 {
            &7
        }
    }

    impl std::ops::Shl<Mode> for u32 {
        type Output = u32;

        fn shl(self, _: Mode) -> u32 {
            7
        }
    }

    #[kernel]
    #[derive(Clone, Copy, PartialEq)]
    enum Left {
        L1,
    }

    #[kernel]
    #[derive(Clone, Copy, PartialEq)]
    enum Right {
        R1,
    }

    impl PartialEq<Right> for Left {
        fn eq(&self, _: &Right) -> bool {
            false
        }
    }

    #[kernel]
    fn two_enums(n: u32) -> u32 {
        let left = Left::L1;
        n + (left == Right::R1) as u32
    }

    #[kernel]
    fn derefs(mode: Mode) -> u32 {
        *mode as u32
    }

    #[kernel]
    fn shifts(mode: Mode) -> u32 {
        1_u32 << mode
    }

    #[kernel]
    fn left_first(x: f32) -> f32 {
        let (mut pair, mut at) = ([x; 2], 0);
        pair[at] += { at = 1; &x };
        pair[at]
    }
}

mod structs {
    use std::hash::Hash as PartialEq;

    use kernwise::kernel;

    #[kernel]
    #[derive(Clone, Copy, PartialEq)]
    pub struct Count {
        n: u32,
    }

    pub struct Shown {
        pub n: u32,
    }

    impl Count {
        fn clone(&self) -> Self {
            Self { n: 0 }
        }

        fn abs(self) -> u32 {
            self.n
        }
    }

    impl std::cmp::PartialEq for Count {
        fn eq(&self, _: &Self) -> bool {
            true
        }
    }

    impl std::ops::Deref for Count {
        type Target = Shown;

        fn deref(&self) -> &Shown {
            &Shown { n: 7 }
        }
    }

    #[kernel]
    pub fn one() -> Count {
        Count { n: 1 }
    }

    #[kernel]
    fn compares(a: Count, b: Count) -> bool {
        a == b
    }

    #[kernel]
    fn clones(count: Count) -> u32 {
        count.clone().n
    }

    #[kernel]
    fn own_method(count: Count) -> u32 {
        count.abs()
    }
}

#[kernel]
fn private_field(count: structs::Count) -> u32 {
    count.n
}

#[kernel]
fn private_field_of_an_unnamed_type(n: u32) -> u32 {
    n + structs::one().n
}

fn main() {}
