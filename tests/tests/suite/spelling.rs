//! Code whose spelling misleads, and which must still give Rust's answer. The expected values are
//! worked out by hand. What must be refused instead is in `ui/misleading_*.rs`.

use kernwise::{Float, kernel};
use kernwise_tests::{assert_same, each_device, is_wgpu};

/// Checks a kernel of one parameter, called and launched.
macro_rules! assert_gives {
    ($kernel:ident($input:expr) == $expected:expr) => {{
        assert_same(&[$kernel($input)], &[$expected]);
        each_device(|device| {
            assert_same(&$kernel::map(&device.upload(&[$input])?)?.to_vec()?, &[$expected]);
            Ok(())
        });
    }};
}

#[test]
fn a_fragment_keeps_its_grouping() {
    const N: u32 = 2;
    const SQUARES: [u32; 8] = [0, 1, 4, 9, 16, 25, 36, 49];

    macro_rules! write_kernel {
        ($k:expr, $negative:literal, $few:pat, $declare:stmt, $local:ident) => {
            #[kernel]
            fn grouped(x: u32) -> u32 {
                const OWN: u32 = $k * 2;
                const SIZE: i32 = $negative.abs();
                let (mut turns, found) = (0, 7);
                for _ in 0..$k * 2 {
                    turns += 1;
                }
                let bound = match x {
                    found @ $few => found,
                    _ => found,
                };
                $declare
                let (cast, test) = (($k * 2) as f32, $k * 2 == 6);
                let digits = [turns, OWN, cast as u32, test as u32, SIZE as u32, bound, $local];
                let mut number = SQUARES[$k as usize * 2];
                for digit in digits {
                    number = number * 10 + digit;
                }
                number
            }
        };
    }
    write_kernel!(N + 1, -4_i32, 1 | 2, let three = N + 1, three);
    assert_gives!(grouped(2_u32) == 366_661_423_u32);
}

#[test]
#[allow(non_upper_case_globals, non_snake_case, unused_variables, clippy::match_single_binding)]
fn a_const_and_a_local_hide_each_other_as_in_rust() {
    #[kernel]
    fn hidden_local(x: f32) -> f32 {
        let k = 2.0;
        k + {
            const k: f32 = 5.0;
            x * k
        }
    }
    assert_gives!(hidden_local(1.0_f32) == 7.0_f32);

    #[kernel]
    fn const_pattern(n: u32) -> u32 {
        const three: u32 = 3;
        match n {
            three => 1,
            _ => 0,
        }
    }
    assert_gives!(const_pattern(4_u32) == 0_u32);

    #[kernel]
    fn capital_binding(n: u32) -> u32 {
        let N = 3_u32;
        match n {
            N if N > 9 => 0,
            N => N,
        }
    }
    assert_gives!(capital_binding(10_u32) == 0_u32);
    assert_gives!(capital_binding(4_u32) == 4_u32);
}

#[test]
#[allow(unused_labels, clippy::never_loop)]
fn a_macros_label_is_not_its_callers() {
    macro_rules! write_kernel {
        ($outer:lifetime) => {
            #[kernel]
            fn leaves(mut n: u32) -> u32 {
                $outer: for _ in 0..5 {
                    'a: loop {
                        n += 1;
                        break $outer;
                    }
                }
                n
            }
        };
    }
    write_kernel!('a);
    assert_gives!(leaves(0_u32) == 1_u32);
}

#[test]
#[allow(unreachable_patterns, clippy::wildcard_in_or_patterns)]
fn a_guard_runs_for_each_alternative_and_later_arms_see_its_writes() {
    #[kernel]
    fn fails(count: &mut u32) -> bool {
        *count += 1;
        false
    }

    #[kernel]
    fn counted(x: u32) -> u32 {
        let mut n = 0;
        match (x, x) {
            (1 | _, 0..5 | 1 | 9) if fails(&mut n) => 0,
            _ => n,
        }
    }
    assert_gives!(counted(1_u32) == 4_u32);

    #[kernel]
    fn seen(x: u32) -> u32 {
        let mut pair = (x, 0);
        match pair {
            (1, _) if fails(&mut pair.1) => 9,
            (_, later) => later,
        }
    }
    assert_gives!(seen(1_u32) == 1_u32);
}

#[test]
#[allow(unused_assignments)]
fn an_assignment_reaches_only_its_place() {
    #[kernel]
    fn right_first(x: u32) -> u32 {
        let (mut pair, mut at) = ([0; 2], 0);
        pair[at] += {
            at = 1;
            x
        };
        pair[1]
    }
    assert_gives!(right_first(3_u32) == 3_u32);

    #[kernel]
    fn temporary(mut x: u32) -> u32 {
        x += 1;
        let reference = &mut &x;
        *reference = &9;
        x
    }
    assert_gives!(temporary(3_u32) == 4_u32);
}

#[test]
#[allow(clippy::useless_conversion)]
fn a_conversion_gives_a_literal_its_type() {
    #[kernel]
    fn single(x: f32) -> f32 {
        let tenth = 0.1;
        let converted: f32 = tenth.into();
        x * converted
    }
    assert_gives!(single(1.0_f32) == 0.1_f32);

    #[kernel]
    fn generic<F: Float + From<f32>>(x: F) -> F {
        let tenth: F = 0.1.into();
        x * tenth + F::from(0.1)
    }
    assert_gives!(generic(1.0_f32) == 0.2_f32);
    each_device(|device| {
        if !is_wgpu(device) {
            let found = generic::map::<_, f64>(&device.upload(&[1.0_f64])?)?.to_vec()?;
            assert_same(&found, &[2.0 * f64::from(0.1_f32)]);
        }
        Ok(())
    });
}

#[test]
fn a_variant_needs_no_small_letter() {
    #[kernel]
    #[derive(Clone, Copy, PartialEq)]
    #[allow(clippy::upper_case_acronyms)]
    enum Norm {
        L1 = 1,
        L2,
        MAX = 9,
    }
    use Norm::L2;

    impl Norm {
        const P: f32 = 0.5;
    }

    #[kernel]
    fn chosen(x: f32) -> f32 {
        let mut n = Norm::L1;
        if x > 0.0 {
            n = L2;
        }
        let scale = match n {
            Norm::L1 => 10.0,
            Norm::L2 | Norm::MAX => 100.0,
        };
        scale * n as u32 as f32 + f32::from(n != Norm::MAX) * Norm::P
    }
    assert_gives!(chosen(1.0_f32) == 200.5_f32);
    assert_gives!(chosen(-1.0_f32) == 10.5_f32);
}

#[test]
#[allow(dead_code, non_camel_case_types)]
fn namesakes_that_rust_passes_over_do_no_harm() {
    trait Signed {
        fn abs(&self) -> f32 {
            9.0
        }

        fn to_f32(&self) -> f32 {
            9.0
        }
    }
    impl<T> Signed for T {}

    type i64 = bool;
    mod f32 {}

    #[kernel]
    #[derive(Clone, Copy)]
    struct Metres(f32);

    impl std::ops::Deref for Metres {
        type Target = f32;

        fn deref(&self) -> &f32 {
            &self.0
        }
    }

    #[kernel]
    fn metres(x: f32) -> Metres {
        Metres(x)
    }

    #[kernel]
    fn size(x: f32) -> f32 {
        let (length, reference) = (&metres(x), &x);
        length.0.abs().to_f32() + f32::sqrt(4.0) + reference.floor()
    }
    assert_gives!(size(-3.0_f32) == 2.0_f32);
}

#[test]
fn the_advice_for_a_narrow_cast_keeps_its_value() {
    #[kernel]
    fn narrow(x: f32) -> i32 {
        let (saturated, wrapped) = (x.clamp(-128.0, 127.0) as i32, (x as i32) << 24 >> 24);
        saturated * 1000 + wrapped
    }
    for x in [306.0_f32, -200.5, 1.9, f32::NAN] {
        assert_gives!(narrow(x) == i32::from(x as i8) * 1000 + i32::from(x as i32 as i8));
    }
}

#[test]
fn the_checks_accept_ordinary_code() {
    #![forbid(unused_results)]
    #![deny(unfulfilled_lint_expectations)]

    const LAST: u32 = 2;
    const WEIGHTS: &[f32; 2] = &[8.0, 0.5];

    #[kernel]
    fn slope(_: f32, slope: f32) -> (f32, f32) {
        (slope, 0.0)
    }

    #[kernel(grad = slope)]
    fn scaled(x: f32, slope: f32) -> f32 {
        x * slope
    }

    #[kernel]
    fn sum<F: Float>(x: F) -> F {
        #[expect(unused_mut)]
        let mut root = 4.0.sqrt();
        let (mut sums, mut at) = ([F::from_f32(scaled(root, WEIGHTS[root as usize - 1])); 2], 0);
        for i in 0..5 {
            at = 1 - at;
            sums[at] += if let 1..=LAST = i { x } else { continue };
        }
        sums[0] + sums[1]
    }
    assert_gives!(sum(3.0_f32) == 8.0_f32);
}
