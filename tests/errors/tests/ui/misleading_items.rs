//! An unmarked item has the name of one that a kernel knows.

mod math {
    #[kernwise::kernel]
    pub fn relu(x: f32) -> f32 {
        x.max(0.0)
    }

    #[kernwise::kernel]
    pub type Word = i32;

    #[kernwise::kernel]
    #[derive(Clone, Copy)]
    pub struct Pair(pub f32, pub f32);
}

mod function {
    use super::math::*;

    fn relu(x: f32) -> f32 {
        x
    }

    #[kernwise::kernel]
    fn calls(x: f32) -> f32 {
        relu(x)
    }

    #[kernwise::kernel(grad = relu)]
    fn slope(x: f32) -> f32 {
        x
    }
}

mod in_the_body {
    use super::math::relu;

    #[kernwise::kernel]
    #[allow(non_upper_case_globals)]
    fn calls(x: f32) -> f32 {
        const relu: fn(f32) -> f32 = f32::abs;
        relu(x)
    }
}

mod constructor {
    use super::math::*;

    #[allow(non_snake_case)]
    fn Pair(a: f32, b: f32) -> Pair {
        super::math::Pair(b, a)
    }

    #[kernwise::kernel]
    fn builds(x: f32) -> f32 {
        Pair(x, 1.0).0
    }
}

mod alias {
    use super::math::*;

    type Word = u32;

    #[kernwise::kernel]
    fn casts(x: i32) -> i32 {
        (x as Word >> 1) as i32
    }
}

mod primitive {
    #[allow(non_camel_case_types)]
    type u64 = u32;

    mod f32 {
        pub fn sqrt(x: f32) -> f32 {
            x
        }
    }

    #[kernwise::kernel]
    fn casts(x: i32) -> f32 {
        x as u64 as f32
    }

    #[kernwise::kernel]
    fn calls(x: f32) -> f32 {
        f32::sqrt(x)
    }
}

mod constants {
    #[kernwise::kernel]
    #[derive(Clone, Copy)]
    enum Mode {
        Only,
    }

    #[allow(non_upper_case_globals)]
    impl Mode {
        const Gain: f32 = 0.5;
    }

    const STEPS: u32 = 3;

    #[kernwise::kernel]
    fn not_a_variant(x: f32) -> f32 {
        let gain = Mode::Gain;
        x * gain as f32
    }

    #[kernwise::kernel]
    fn undecided(x: f32) -> f32 {
        let mut steps = STEPS;
        steps = steps;
        x * steps as f32
    }

    #[kernwise::kernel]
    fn endless(x: &mut f32) {
        for _ in 0..u128::MAX {
            *x += 1.0;
        }
    }
}

fn main() {}
