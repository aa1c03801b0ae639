//! The learning rate that LAMB and LARS give a tensor.

use kernwise::{Result, kernel};

use crate::optim::context::Context;
use crate::optim::extended::{Extended, power_of_two};
use crate::optim::param_step::{FirstPassSums, ParamStep, store_norms};
use crate::optim::rule::Rule;
use crate::require;

/// The rate is `lr · min(cap, coefficient ‖w‖ / (‖r‖ + decay ‖w‖))` for the kernel's results `r`.
/// The ratio is 1 where a norm is 0, and unless `adapt`.
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trust {
    pub lr: f32,
    pub coefficient: f32,
    pub decay: f32,
    pub cap: f32,
    pub adapt: bool,
}

/// Checks the limit on a trust ratio, which is infinity if the caller set none.
pub fn cap<R: Rule>(max_trust: Option<f64>) -> Result<f32> {
    let cap = max_trust.unwrap_or(f64::INFINITY);
    require(cap > 0.0, || format!("{}'s `max_trust` is {cap}; it must be above 0", R::NAME))?;
    Ok(cap as f32)
}

/// `value` times the tensor's learning rate, however far that is outside f32's range.
#[kernel]
pub fn times_rate(value: f32, trust: Trust, context: Context) -> f32 {
    let [first, second, third] = if context.has_rate {
        context.rate_factors
    } else {
        [1.0, 1.0, rate_from_norms(trust, context.weight_norm, context.result_norm)]
    };
    // Each `abs` keeps a WGSL driver from multiplying the factors together.
    (((value * first).abs() * second).abs() * third).copysign(value)
}

#[kernel]
fn rate_from_norms(trust: Trust, weight_norm: f32, result_norm: f32) -> f32 {
    let ratio = trust.coefficient * weight_norm / (result_norm + trust.decay * weight_norm);
    let is_defined = trust.adapt && weight_norm != 0.0 && result_norm != 0.0;
    trust.lr * (if is_defined { ratio } else { 1.0 }).clamp(0.0, trust.cap)
}

/// Gives a tensor's context its norms, and its learning rate, which is worked out in a wider range.
#[kernel]
pub fn store_rate(step: &mut ParamStep, squares: FirstPassSums, trust: Trust) {
    store_norms(step, squares);
    let [weights, results] = squares.map(Extended::root);
    let [lr, coefficient, decay, cap] =
        [trust.lr, trust.coefficient, trust.decay, trust.cap].map(Extended::new);
    let mut ratio = Extended::new(1.0);
    if trust.adapt && weights.fraction.is_normal() && results.fraction.is_normal() {
        ratio = coefficient * weights / (results + decay * weights);
    }
    let rate = lr * ratio.lesser(cap);
    let (near, derived) =
        (rate.to_f32(), rate_from_norms(trust, step.weight_norm, step.result_norm));
    let (is_known, fits) = (results.fraction.is_finite(), near.is_normal() || rate.fraction == 0.0);
    let is_derivable = fits && (derived - near).abs() <= 1e-6 * near;
    step.rate = if is_known && fits { near } else { f32::INFINITY };
    step.rate_factors = factors(rate);
    step.has_rate = is_known && !is_derivable;
}

/// Splits a number into three f32 factors. Applied in turn, they overflow only if the result does.
#[kernel]
fn factors(Extended { fraction, exponent }: Extended) -> [f32; 3] {
    let last = exponent.clamp(-126, 126);
    let second = (exponent - last).clamp(-126, 126);
    let first = (exponent - last - second).clamp(-126, 126);
    [power_of_two(first), power_of_two(second), fraction * power_of_two(last)]
}
