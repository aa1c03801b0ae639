//! The error function, from two Chebyshev fits for each precision, highest power first.

#![allow(clippy::approx_constant, reason = "a fitted coefficient may lie near a named constant")]
#![allow(clippy::needless_range_loop, reason = "converting `TABLE[at]` keeps f64 off the device")]

use kernwise::{Float, kernel};

// erf(x) / x, in x² from 0 to 1.
#[rustfmt::skip]
const NEAR_SINGLE: [f64; 7] = [
    7.875875063e-05, -0.0008016864287, 0.005189087423, -0.02685421201,
    0.1128359472, -0.3761262667, 1.128379166,
];
#[rustfmt::skip]
const NEAR_DOUBLE: [f64; 12] = [
    -7.795898827002142e-10, 1.3720064546777686e-08, -1.6208483801871705e-07, 1.6447424703317362e-06,
    -1.492473690741966e-05, 0.00012055294904839707, -0.0008548325975389692, 0.0052239776071164225,
    -0.02686617064323777, 0.11283791670945006, -0.37612638903183543, 1.1283791670955126,
];

// (1 + 2x) exp(x²) erfc(x), in (x − 3) / (x + 3), for x from 0 to where erfc underflows.
#[rustfmt::skip]
const TAIL_SINGLE: [f64; 10] = [
    -0.0002059181526, 0.002137201498, 0.002175755627, -0.02398236064,
    0.06838656076, -0.1192232942, 0.1296380331, -0.04756605593,
    -0.1356208896, 1.253008101,
];
#[rustfmt::skip]
const TAIL_DOUBLE: [f64; 23] = [
    -4.210104975119195e-09, -8.500119502115306e-09, 3.29163439676632e-08, 9.186243026143847e-08,
    -1.311166137536459e-07, -6.050048623933503e-07, 3.4899197889744293e-07, 3.463997532352904e-06,
    -7.275875746667183e-07, -2.009663087595395e-05, 4.948147875576539e-06, 0.00012509815174864322,
    -0.00010515949033775975, -0.0007798320379611115, 0.001888690312003782, 0.002529391788270445,
    -0.02377051491423367, 0.06830802734580459, -0.11927366341552853, 0.12964515870270552,
    -0.047562294353446374, -0.1356211061245807, 1.2530080582697296,
];

/// The error function.
#[kernel(grad = super::slopes::erf)]
pub fn erf<F: Float>(x: F) -> F {
    if x.abs() >= F::ONE {
        return (F::ONE - tail(x.abs())).copysign(x);
    }
    let mut fit = F::ZERO;
    if F::MANTISSA_DIGITS == f32::MANTISSA_DIGITS {
        for at in 0..NEAR_SINGLE.len() {
            fit = fit * (x * x) + F::from_f64(NEAR_SINGLE[at]);
        }
    } else {
        for at in 0..NEAR_DOUBLE.len() {
            fit = fit * (x * x) + F::from_f64(NEAR_DOUBLE[at]);
        }
    }
    x * fit
}

/// `1 − erf(x)` for `x` of 0 or more, with all its digits however small it is.
#[kernel]
pub(super) fn tail<F: Float>(x: F) -> F {
    let (x, three) = (x.clamp(F::ZERO, F::from_f32(28.0)), F::from_f32(3.0));
    let t = (x - three) / (x + three);
    let mut fit = F::ZERO;
    if F::MANTISSA_DIGITS == f32::MANTISSA_DIGITS {
        for at in 0..TAIL_SINGLE.len() {
            fit = fit * t + F::from_f64(TAIL_SINGLE[at]);
        }
    } else {
        for at in 0..TAIL_DOUBLE.len() {
            fit = fit * t + F::from_f64(TAIL_DOUBLE[at]);
        }
    }
    (-x * x).exp() * (fit / (F::ONE + x + x))
}
