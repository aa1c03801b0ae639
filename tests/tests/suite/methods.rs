//! Each operator, cast and method, on special values and a seeded sweep.

use kernwise::kernel;
use kernwise_tests::{Same, each_device, is_wgpu};

fn floats() -> Vec<f32> {
    let sizes =
        [0.0, 1e-30, 1e-7, 0.25, 0.499_999_97, 0.5, 1.0, 1.25, 1.5, 2.0, 2.5, 3.0, 7.5, 20.0, 50.0];
    let large = [100.0, 8_388_609.0, 2_147_483_648.0, 4_294_967_296.0, 1e20, f32::INFINITY];
    let mut random = fastrand::Rng::with_seed(1);
    let sweep = (0..40).map(|_| (random.f32() * 24.0 - 12.0).exp2());
    sizes.into_iter().chain(large).chain(sweep).flat_map(|x| [x, -x]).chain([f32::NAN]).collect()
}

fn ints() -> Vec<i32> {
    vec![
        i32::MIN,
        i32::MIN + 1,
        -16_777_217,
        -8,
        -7,
        -1,
        0,
        1,
        2,
        3,
        31,
        32,
        33,
        16_777_219,
        i32::MAX,
    ]
}

fn words() -> Vec<u32> {
    ints().into_iter().map(i32::cast_unsigned).collect()
}

fn bools() -> Vec<bool> {
    vec![false, true]
}

fn pairs<A: Copy, B: Copy>(a: &[A], b: &[B]) -> (Vec<A>, Vec<B>) {
    a.iter().flat_map(|&a| b.iter().map(move |&b| (a, b))).unzip()
}

/// Defines a test that runs `$body` on all pairs, and has `$accept` judge each result.
macro_rules! case {
    ($name:ident, $a:ident: $A:ty = $as:expr, $b:ident: $B:ty = $bs:expr => $R:ty, $body:expr, $accept:expr) => {
        #[test]
        #[allow(unused_variables, clippy::all)]
        fn $name() {
            #[kernel]
            fn tested($a: $A, $b: $B) -> $R {
                $body
            }
            let (first, second): (Vec<$A>, Vec<$B>) = pairs(&$as, &$bs);
            each_device(|device| {
                let found = tested::map::<$R>(&device.upload(&first)?, &device.upload(&second)?)?;
                for ((found, &a), &b) in found.to_vec()?.into_iter().zip(&first).zip(&second) {
                    let accept: fn(bool, $R, $A, $B) -> bool = $accept;
                    assert!(accept(is_wgpu(device), found, a, b), "{a:?}, {b:?} gave {found:?}");
                }
                Ok(())
            });
        }
    };
}

/// The result is Rust's on every device: that of the same expression, or of a stated one.
macro_rules! exact {
    ($a:ident, $b:ident: $T:ty = $values:expr; $($name:ident: $R:ty = $body:expr $(=> $rust:expr)?;)*) => {$(
        case!($name, $a: $T = $values, $b: $T = $values => $R, $body,
            |_, found, $a, $b| found.same(exact!(@last $body $(, $rust)?)));
    )*};
    (@last $body:expr) => { $body };
    (@last $body:expr, $rust:expr) => { $rust };
}

exact! { a, b: f32 = floats();
    float_comparisons: u32 = (a == b) as u32 | ((a != b) as u32) << 1 | ((a < b) as u32) << 2
        | ((a <= b) as u32) << 3 | ((a > b) as u32) << 4 | ((a >= b) as u32) << 5
        | (!(a < b) as u32) << 6 | ((a != a) as u32) << 7;
    float_classes: u32 = a.is_nan() as u32 | (a.is_finite() as u32) << 1 | (a.is_infinite() as u32) << 2
        | (a.is_sign_negative() as u32) << 3 | (a.is_sign_positive() as u32) << 4;
    float_bits: f32 = f32::from_bits(a.to_bits() ^ 0x8000_0000);
    float_neg: f32 = -a;
    float_abs: f32 = f32::abs(a);
    float_rem: f32 = a % b;
    copysign: f32 = a.copysign(b);
    signum: f32 = a.signum();
    floor: f32 = a.floor();
    ceil: f32 = a.ceil();
    trunc: f32 = a.trunc();
    round: f32 = a.round();
    round_ties_even: f32 = a.round_ties_even();
    fract: f32 = a.fract();
    float_clamp: f32 = a.clamp(-1.0, 2.5);
    float_as_u32: u32 = a as u32;
    float_as_i32: i32 = a as i32;
}

// The sign of a zero is not promised.
case!(float_min, a: f32 = floats(), b: f32 = floats() => f32, a.min(b),
    |_, found, a, b| found == a.min(b) || found.same(a.min(b)));
case!(float_max, a: f32 = floats(), b: f32 = floats() => f32, a.max(b),
    |_, found, a, b| found == a.max(b) || found.same(a.max(b)));

macro_rules! integer_cases {
    ($module:ident, $T:ty, $values:expr) => {
        mod $module {
            use super::*;

            exact! { a, b: $T = $values;
                ring: $T = a * b + a - (b << 3) => a.wrapping_mul(b).wrapping_add(a).wrapping_sub(b << 3);
                wrapping: $T = a.wrapping_mul(b).wrapping_add(a).wrapping_sub(b).wrapping_neg();
                div: $T = a / b => a.checked_div(b).unwrap_or(a);
                rem: $T = a % b => a.checked_rem(b).unwrap_or(0);
                shl: $T = a << b => a.wrapping_shl(b as u32);
                shr: $T = a >> b => a.wrapping_shr(b as u32);
                bits: $T = (a & b) ^ !(a | 5);
                order: $T = a.min(b) ^ a.max(3) ^ b.clamp(1, 31);
                comparisons: u32 = (a == b) as u32 | ((a != b) as u32) << 1 | ((a < b) as u32) << 2
                    | ((a <= b) as u32) << 3 | ((a > b) as u32) << 4 | ((a >= b) as u32) << 5;
                as_f32: f32 = a as f32;
                as_other: u32 = a as u32 ^ (b as i32 >> 4) as u32;
            }
        }
    };
}

integer_cases!(signed, i32, ints());
integer_cases!(unsigned, u32, words());

exact! { a, b: i32 = ints();
    int_abs: i32 = a.abs() ^ -b => a.wrapping_abs() ^ b.wrapping_neg();
}

exact! { a, b: bool = bools();
    logic: u32 = (a & b) as u32 | ((a | b) as u32) << 1 | ((a ^ b) as u32) << 2 | ((a == b) as u32) << 3
        | ((a < b) as u32) << 4 | ((a <= b) as u32) << 5 | ((a > b) as u32) << 6 | ((a >= b) as u32) << 7;
}

/// Whether `found` is within `ulps` of `exact`, or both are below the normal range.
fn near(found: f32, exact: f64, ulps: f64) -> bool {
    let rounded = exact as f32;
    if !rounded.is_finite() || !found.is_finite() {
        return found.same(rounded);
    }
    let ulp = f64::from(f32::from_bits(rounded.to_bits() & 0x7f80_0000)) * f64::from(f32::EPSILON);
    (f64::from(found) - exact).abs() <= (ulps * ulp).max(f32::MIN_POSITIVE.into())
}

/// The result is Rust's bit for bit, but on wgpu within a few ULPs.
macro_rules! rounded {
    ($a:ident, $b:ident; $($name:ident = $body:expr;)*) => {$(
        case!($name, $a: f32 = floats(), $b: f32 = floats() => f32, $body,
            |wgpu, found, $a, $b| if wgpu { near(found, f64::from($body), 3.0) } else { found.same($body) });
    )*};
}

rounded! { a, b;
    add = a + b;
    sub = a - b;
    mul = a * b;
    div = a / b;
    recip = a.recip();
    sqrt = a.sqrt();
    fused = a.abs().mul_add(b.abs(), 0.1);
    unfused = a.abs() * b.abs() + 0.1;
}

/// The result is within the bound of `docs/language.md`, against the same expression in f64.
macro_rules! approximate {
    ($a:ident, $b:ident; $($name:ident = $body:expr, $ulps:expr;)*) => {$(
        case!($name, $a: f32 = floats(), $b: f32 = floats() => f32, $body, |_, found, $a, $b| {
            let ($a, $b) = (f64::from($a), f64::from($b));
            near(found, $body, $ulps)
        });
    )*};
}

approximate! { a, b;
    exp = a.exp(), 4.0 + 2.0 * a.abs();
    exp2 = a.exp2(), 4.0 + 2.0 * a.abs();
    exp_m1 = a.exp_m1(), 8.0 + 2.0 * a.max(0.0);
    ln = a.ln(), 8.0;
    log2 = a.log2(), 8.0;
    log10 = a.log10(), 8.0;
    ln_1p = a.ln_1p(), 8.0;
    tanh = a.tanh(), 8.0;
    sin = a.sin(), 8.0;
    cos = a.cos(), 8.0;
    powf = a.powf(b), 8.0 + 8.0 * (b * a.abs().log2()).abs().min(150.0);
}

case!(powi, a: f32 = floats(), n: i32 = [-3, -1, 0, 1, 2, 5] => f32, a.powi(n),
    |_, found, a, n| near(found, f64::from(a).powi(n), 8.0));
