//! The learning rate that LAMB and LARS give a tensor.

use kernwise::{Result, kernel};

use crate::optim::extended::{
    Extended, extend, extended_root, lesser, narrow, power_of_two, product, quotient, sum,
};
use crate::optim::fuse::LayerSquares;
use crate::optim::ticket::{Ticket, note_norms};
use crate::optim::{Context, Rule};
use crate::require;

/// The rate is `lr · min(cap, coefficient ‖w‖ / (‖r‖ + decay ‖w‖))` for the kernel's results `r`.
/// The ratio is 1 where a norm is 0.
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trust {
    pub lr: f32,
    pub coefficient: f32,
    pub decay: f32,
    pub cap: f32,
}

/// The limit on a trust ratio, where none is infinity.
pub fn cap<R: Rule>(max_trust: Option<f64>) -> Result<f32> {
    let cap = max_trust.unwrap_or(f64::INFINITY);
    require(cap > 0.0, || format!("{}'s `max_trust` is {cap}; it must be above 0", R::NAME))?;
    Ok(cap as f32)
}

/// `value` times the tensor's learning rate.
#[kernel]
pub fn trusted(value: f32, trust: Trust, context: Context) -> f32 {
    let Context { weight_norm, result_norm, .. } = context;
    let ratio = trust.coefficient * weight_norm / (result_norm + trust.decay * weight_norm);
    let is_defined = weight_norm != 0.0 && result_norm != 0.0;
    let rate = trust.lr * (if is_defined { ratio } else { 1.0 }).clamp(0.0, trust.cap);
    // Each `abs` keeps a WGSL driver from multiplying the factors together.
    let [first, second, third] = context.extreme_rate;
    if context.has_extreme_norms {
        (((value * first).abs() * second).abs() * third).copysign(value)
    } else {
        rate * value
    }
}

/// Between these powers of two, a norm leaves room for the ratio and the settings.
const ORDINARY_EXPONENT: i32 = 40;

/// Gives a tensor's context its norms, and its learning rate if f32 may not hold that.
#[kernel]
pub fn note_trust(ticket: &mut Ticket, squares: LayerSquares, trust: Trust) {
    note_norms(ticket, squares);
    let (weights, results) = (extended_root(squares[0]), extended_root(squares[1]));
    ticket.context.has_extreme_norms = weights.fraction.is_normal()
        && results.fraction.is_normal()
        && weights.exponent.abs().max(results.exponent.abs()) > ORDINARY_EXPONENT;
    if ticket.context.has_extreme_norms {
        let divisor = sum(results, product(extend(trust.decay), weights));
        let ratio = quotient(product(extend(trust.coefficient), weights), divisor);
        let rate = product(extend(trust.lr), lesser(ratio, extend(trust.cap)));
        ticket.context.extreme_rate = factors(rate);
    }
}

/// Three f32s with this product. Multiplying by each in turn leaves the range only if the result does.
#[kernel]
fn factors(Extended { fraction, exponent }: Extended) -> [f32; 3] {
    let first = exponent.clamp(-126, 126);
    let second = (exponent - first).clamp(-126, 126);
    let rest = narrow(Extended { fraction, exponent: exponent - first - second });
    [power_of_two(first), power_of_two(second), rest]
}
