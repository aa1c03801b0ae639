//! Closures, nested functions, and paths as arguments.

#![allow(clippy::all, reason = "odd code is the point")]

use kernwise::kernel;

#[test]
fn a_closure_sees_the_names_that_it_was_written_with() {
    #[kernel]
    fn shadowed(x: i32) -> (i32, i32, i32) {
        let mut count = 0;
        let mut bump = |by: i32| {
            count += by;
            count
        };
        let first = bump(x) + bump(2);
        let scale = x + 1;
        let times = |v| v * scale;
        let scale = 100;
        (first, times(3) + scale, count)
    }
    agrees!(shadowed(x), [0, 5, -3]);
}

#[test]
fn a_move_closure_has_its_own_copy() {
    #[kernel]
    fn copies(mut x: u32) -> [u32; 4] {
        let mut next = move || {
            x += 1;
            x
        };
        x += 10;
        let first = next();
        let mut twin = next;
        [first, next() + next(), twin(), x]
    }
    agrees!(copies(x), [0_u32, 7]);
}

#[test]
fn return_leaves_only_the_closure_or_the_nested_function() {
    #[kernel]
    fn early(x: f32) -> f32 {
        fn ramp(x: f32, top: f32) -> f32 {
            if x < 0.0 {
                return 0.0;
            }
            x.min(top)
        }
        fn twice(f: impl Fn(f32) -> f32, x: f32) -> f32 {
            f(f(x))
        }
        let fold = |v: f32| {
            if v > 1.0 {
                return 2.0 - v;
            }
            v * 3.0
        };
        ramp(x, 2.0) + twice(fold, x) + twice(f32::abs, x)
    }
    agrees!(early(x), [-1.5_f32, 0.25, 0.5, 7.0]);
}

#[test]
fn a_path_names_a_method_a_kernel_or_a_constructor() {
    #[kernel]
    #[derive(Clone, Copy, Debug)]
    struct Metres(f32);

    #[kernel]
    fn double(x: f32) -> f32 {
        x + x
    }

    #[kernel]
    fn paths(a: [f32; 3], n: [u8; 2]) -> (f32, [Metres; 3], [Option<u32>; 2]) {
        let top = a.into_iter().map(double).fold(f32::NEG_INFINITY, f32::max);
        (top, a.map(Metres), n.map(u32::from).map(Some))
    }
    agrees!(paths(a, n), [([1.0, -2.0, 0.5], [3, 255])]);
}

#[test]
fn a_written_type_decides_a_literal() {
    #[kernel]
    fn wraps(x: u8) -> u32 {
        fn call(f: impl Fn(u8) -> u32) -> u32 {
            f(200)
        }
        call(|v| (!v) as u32 + x as u32)
    }
    agrees!(wraps(x), [1_u8]);
}
