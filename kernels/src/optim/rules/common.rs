//! What the rules share: checks of hyperparameters, moving averages and weight decay.

use kernwise::{Result, kernel};

use crate::optim::rule::{Rule, one_minus_betas};
use crate::require;

/// Checks that a field of the rule `R` is finite, and 0 or more.
pub fn non_negative<R: Rule>(field: &str, value: f64) -> Result<f32> {
    require(value >= 0.0 && (value as f32).is_finite(), || {
        format!("{}'s `{field}` is {value}; it must be finite, and 0 or more", R::NAME)
    })?;
    Ok(value as f32)
}

/// Checks that a decay rate lies in `0..=1`.
pub fn decay<R: Rule>(field: &str, keep: f64) -> Result<Decay> {
    require((0.0..=1.0).contains(&keep), || {
        format!("{}'s `{field}` is {keep}; it must be between 0 and 1", R::NAME)
    })?;
    Ok(Decay { keep: keep as f32, take: (1.0 - keep) as f32 })
}

pub fn betas<R: Rule>(rule: &R) -> Result<[Decay; 2]> {
    one_minus_betas(rule)?;
    Ok([decay::<R>("betas", rule.betas().0)?, decay::<R>("betas", rule.betas().1)?])
}

/// `lr · weight_decay`, the share of a weight that decoupled decay removes in a step.
pub fn decoupled<R: Rule>(lr: f64, weight_decay: f64) -> Result<f32> {
    non_negative::<R>("weight_decay", weight_decay)?;
    non_negative::<R>("lr * weight_decay", lr * weight_decay)
}

pub fn direction(maximize: bool) -> f32 {
    if maximize { -1.0 } else { 1.0 }
}

/// `β`, and `1 − β` with the digits that f32 would lose.
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decay {
    keep: f32,
    pub take: f32,
}

#[kernel]
impl Decay {
    pub fn average(self, old: f32, new: f32) -> f32 {
        self.take.mul_add(new, self.keep * old)
    }
}

/// `decay · w`. An infinite weight, as in a mask, takes no decay, which would make it NaN.
#[kernel]
pub fn decay_term(w: f32, decay: f32) -> f32 {
    decay * if w.is_finite() { w } else { 0.0 }
}

/// `sign · grad + decay · w`.
#[kernel]
pub fn with_decay(grad: f32, sign: f32, w: f32, decay: f32) -> f32 {
    sign.mul_add(grad, decay_term(w, decay))
}
