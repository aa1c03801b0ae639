//! Statements and expressions mean what they mean in Rust. The plain function is the oracle.

#![allow(clippy::all, unused_assignments, unreachable_code, reason = "odd code is the point")]

use kernwise::kernel;
use kernwise_tests::{assert_same, each_device};

use crate::assert_as_in_rust;

const FLOATS: [f32; 6] = [-2.0, -0.5, 0.0, 0.25, 1.0, 3.0];
const INTS: [i32; 6] = [-8, -7, 0, 1, 2, 100];

#[test]
fn branches_give_values() {
    #[kernel]
    fn step(x: f32) -> f32 {
        let sign = if x > 0.0 {
            1.0
        } else if x == 0.0 {
            0.5
        } else {
            0.0
        };
        let (low, high) = if x < 1.0 { (x, 1.0) } else { (1.0, x) };
        sign + low * 4.0 + {
            let twice = high + high;
            twice * 8.0
        }
    }
    assert_as_in_rust!(step, x = FLOATS);
}

#[test]
fn returns_leave_early() {
    #[kernel]
    fn early(x: i32) -> i32 {
        if x < -7 {
            return 10;
        }
        let y = if x == 0 { return 20 } else { x * 2 };
        let z = y + if y > 100 {
            return 30;
            5
        } else {
            1
        };
        if z == 3 {
            return 40;
        } else {
            return z;
        }
        50
    }
    assert_as_in_rust!(early, x = INTS);
}

#[test]
fn a_mut_parameter_leaves_its_buffer_alone() {
    #[kernel]
    fn double(mut x: f32) -> f32 {
        x *= 2.0;
        x
    }
    each_device(|device| {
        let x = device.upload(&FLOATS)?;
        assert_same(&double::map(&x)?.to_vec()?, &FLOATS.map(|x| 2.0 * x));
        assert_same(&x.to_vec()?, &FLOATS);
        Ok(())
    });
}

#[kernel]
fn bump(counter: &mut i32, by: i32) -> bool {
    *counter = *counter * 3 + by;
    *counter > 0
}

#[test]
fn effects_happen_in_rusts_order() {
    #[kernel]
    fn order(mut x: i32) -> i32 {
        let a = x + {
            x += 1;
            x
        } * {
            x *= 2;
            x
        } - x;
        x += {
            x = a % 7;
            5
        };
        let pair = (x, bump(&mut x, 1), x);
        let alias = &mut x;
        bump(alias, *alias);
        let (mut p, mut q) = (pair.0, pair.2);
        (p, q) = (q, p);
        a + 10 * p + 1000 * q + x
    }
    assert_as_in_rust!(order, x = INTS);
}

#[test]
fn logic_short_circuits() {
    #[kernel]
    fn lazy(x: i32) -> i32 {
        let mut n = x;
        let a = x > 0 && bump(&mut n, 1);
        let b = x < 0 || bump(&mut n, 2);
        let c = (x > 1) & bump(&mut n, 3);
        let _ = x != 2 || return -1;
        n * 8 + a as i32 + 2 * b as i32 + 4 * (c ^ a) as i32
    }
    assert_as_in_rust!(lazy, x = INTS);
}

#[test]
fn operators_keep_their_precedence() {
    #[kernel]
    fn mixed(x: i32) -> bool {
        (x & 3 == 1 || x >> 1 == -4) && !(x | 1 ^ 2 < 0) != (-x - -1 > 1 << 2 - 1) | (x % 3 == -1)
    }
    assert_as_in_rust!(mixed, x = INTS);
}

#[test]
fn names_may_be_any_that_rust_allows() {
    #[kernel]
    fn float(target: f32) -> f32 {
        target + 1.0
    }
    #[kernel]
    #[allow(non_snake_case)]
    fn main(min: f32) -> f32 {
        let (r#loop, __x, größe, fn_float, kw_min_f32, threadIdx) = (min, 2.0, 3.0, 4.0, 5.0, 6.0);
        let min = float(r#loop).min(__x);
        let min = min * größe;
        let float = min + fn_float + kw_min_f32;
        float + threadIdx
    }
    assert_as_in_rust!(main, x = FLOATS);
}

#[test]
fn a_macros_locals_stay_its_own() {
    macro_rules! define {
        ($name:ident, $x:ident) => {
            #[kernel]
            fn $name($x: f32) -> f32 {
                let x = 100.0;
                x - $x
            }
        };
    }
    define!(hygienic, x);
    assert_as_in_rust!(hygienic, x = FLOATS);
}

#[test]
fn constants_need_no_spelling_in_the_target() {
    #[kernel]
    fn special(which: i32) -> f32 {
        if which == -8 {
            return f32::NEG_INFINITY;
        }
        if which == -7 {
            return f32::NAN;
        }
        if which == 0 {
            return f32::MAX;
        }
        if which == 1 {
            return 1.0 / 0.0;
        }
        if which == 2 {
            return (i32::MIN + 1) as f32 + (-2147483648 + which) as f32;
        }
        let huge = 3e38;
        huge * 10.0 + (4000000000 as u32) as f32 + -0.0
    }
    assert_as_in_rust!(special, x = INTS);
}

#[test]
fn tuples_and_structs_nest_and_come_apart() {
    #[kernel]
    #[derive(Clone, Copy)]
    struct Pair(i32, (i32, bool));
    #[kernel]
    #[derive(Clone, Copy)]
    struct Outer {
        r#type: i32,
        pair: Pair,
    }
    #[kernel]
    fn swap(a: &mut i32, b: &mut i32) {
        (*a, *b) = (*b, *a);
    }
    #[kernel]
    fn total(&Pair(first, (second, _)): &Pair) -> i32 {
        first * 10 + second
    }
    #[kernel]
    fn nested(x: i32) -> i32 {
        let mut outer = Outer { pair: Pair(x, (x + 1, x > 0)), r#type: 7 };
        let before = outer;
        swap(&mut outer.r#type, &mut outer.pair.1.0);
        let (inner, _) = &mut outer.pair.1;
        *inner += 1;
        let Outer { r#type: kind, .. } = Outer { pair: before.pair, ..outer };
        let (.., flag) = before.pair.1;
        let late;
        if flag {
            late = 1;
        } else {
            late = 2;
        }
        total(&outer.pair) * 1000 + kind * 10 + late + total(&before.pair)
    }
    assert_as_in_rust!(nested, x = INTS);
}

#[test]
fn an_output_is_read_unless_every_path_overwrites_it() {
    #[kernel]
    fn sometimes(kept: &mut f32, early: &mut f32, always: &mut f32, x: f32) {
        if x > 0.0 {
            *kept = 1.0;
            *always = 1.0;
        } else {
            *always = 2.0;
        }
        if x < 0.0 {
            return;
        }
        *early = 3.0;
    }
    each_device(|device| {
        let [mut kept, mut early, mut always] =
            [(); 3].map(|()| device.upload(&[9.0_f32; 2]).unwrap());
        sometimes::launch(&mut kept, &mut early, &mut always, &device.upload(&[-1.0_f32, 1.0])?)?;
        assert_eq!(
            [kept.to_vec()?, early.to_vec()?, always.to_vec()?],
            [[9.0, 1.0], [9.0, 3.0], [2.0, 1.0]]
        );
        Ok(())
    });
}

#[test]
fn what_would_panic_has_one_answer() {
    #[kernel]
    fn arithmetic(
        sum: &mut i32,
        quotient: &mut i32,
        rest: &mut i32,
        shifted: &mut i32,
        a: i32,
        b: i32,
    ) {
        (*sum, *quotient, *rest, *shifted) = (a + b, a / b, a % b, a << b);
    }
    each_device(|device| {
        let (a, b) = (device.upload(&[7, i32::MIN, i32::MAX])?, device.upload(&[0, -1, 33])?);
        let [mut sum, mut quotient, mut rest, mut shifted] =
            [(); 4].map(|()| device.zeros::<i32>(3).unwrap());
        arithmetic::launch(&mut sum, &mut quotient, &mut rest, &mut shifted, &a, &b)?;
        assert_eq!(sum.to_vec()?, [7, i32::MAX, i32::MIN + 32]);
        assert_eq!(quotient.to_vec()?, [7, i32::MIN, i32::MAX / 33]);
        assert_eq!(rest.to_vec()?, [0, 0, i32::MAX % 33]);
        assert_eq!(shifted.to_vec()?, [7, 0, -2]);
        Ok(())
    });
}

#[test]
fn a_borrow_reaches_its_place_and_a_block_does_not() {
    #[kernel]
    fn places(x: i32) -> i32 {
        let (mut row, mut pair) = ([x; 2], (x, 1));
        for item in (&mut row).iter_mut() {
            *item += 1;
        }
        bump(&mut (&mut pair).0, 2);
        bump(&mut { pair }.1, 3);
        bump(&mut row[0].clone(), 4);
        row[0] * 10_000 + pair.0 * 10 + pair.1
    }
    assert_as_in_rust!(places, x = INTS);
}

/// Written in the obvious way, the CUDA C for these is miscompiled by NVRTC 13.
#[test]
fn comparisons_survive_the_optimizer() {
    #[kernel]
    fn signs(x: f32) -> u32 {
        let sizes = [x.abs(), x.copysign(1.0), (x * x).sqrt(), x.exp(), x.cosh(), x.hypot(1.0)];
        let mut flags = (x.abs() > -1.5) as u32;
        for size in sizes {
            flags = flags << 1 | (size >= 0.0) as u32;
        }
        flags
    }
    #[kernel]
    fn logic(a: bool, b: bool) -> u32 {
        let low =
            (a & b) as u32 | ((a | b) as u32) << 1 | ((a ^ b) as u32) << 2 | ((a == b) as u32) << 3;
        low | ((a < b) as u32) << 4
            | ((a <= b) as u32) << 5
            | ((a > b) as u32) << 6
            | ((a >= b) as u32) << 7
    }
    assert_as_in_rust!(signs, x = [f32::NAN, -2.0]);
    assert_as_in_rust!(logic, a = [false, false, true, true], b = [false, true, false, true]);
}
