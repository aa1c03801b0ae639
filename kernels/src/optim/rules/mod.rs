//! The built-in rules, and the little that they share.
//!
//! A step on 16-bit state is bound by its instruction count, so sums of products use `mul_add`.

pub mod adagrad;
pub mod adam;
pub mod lamb;
pub mod lars;
pub mod lion;
mod overflow;
pub mod rmsprop;
pub mod sgd;
mod trust;

use kernwise::{Result, kernel};

use super::{Adagrad, Adam, AdamW, Lamb, Lars, LearningRate, Lion, RmsProp, Rule, Sgd};
use crate::require;

macro_rules! learning_rates {
    ($($rule:ty)*) => {$(
        impl LearningRate for $rule {
            fn learning_rate(&self) -> f64 {
                self.lr
            }

            fn set_learning_rate(&mut self, lr: f64) {
                self.lr = lr;
            }
        }
    )*};
}

learning_rates!(Adagrad Adam AdamW Lamb Lars Lion RmsProp Sgd);

/// A field of the rule `R` that must be finite, and 0 or more.
fn size<R: Rule>(field: &str, value: f64) -> Result<f32> {
    require(value >= 0.0 && (value as f32).is_finite(), || {
        format!("{}'s `{field}` is {value}; it must be finite, and 0 or more", R::NAME)
    })?;
    Ok(value as f32)
}

/// A field that must lie in `0..=1`.
fn decay<R: Rule>(field: &str, keep: f64) -> Result<Decay> {
    require((0.0..=1.0).contains(&keep), || {
        format!("{}'s `{field}` is {keep}; it must be between 0 and 1", R::NAME)
    })?;
    Ok(Decay { keep: keep as f32, take: (1.0 - keep) as f32 })
}

fn betas<R: Rule>(rule: &R) -> Result<[Decay; 2]> {
    super::context::shares(rule)?;
    Ok([decay::<R>("betas", rule.betas().0)?, decay::<R>("betas", rule.betas().1)?])
}

/// `lr · weight_decay`, the share of a weight that decoupled decay removes in a step.
fn decoupled<R: Rule>(lr: f64, weight_decay: f64) -> Result<f32> {
    size::<R>("weight_decay", weight_decay)?;
    size::<R>("lr * weight_decay", lr * weight_decay)
}

fn direction(maximize: bool) -> f32 {
    if maximize { -1.0 } else { 1.0 }
}

/// `β`, and `1 − β` with the digits that f32 would lose.
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Decay {
    keep: f32,
    take: f32,
}

#[kernel]
fn average(old: f32, new: f32, beta: Decay) -> f32 {
    beta.take.mul_add(new, beta.keep * old)
}

/// `decay · w`. An infinite weight, as in a mask, takes no decay, which would make it NaN.
#[kernel]
fn pull(w: f32, decay: f32) -> f32 {
    decay * if w.is_finite() { w } else { 0.0 }
}

/// `sign · grad + decay · w`.
#[kernel]
fn with_decay(grad: f32, sign: f32, w: f32, decay: f32) -> f32 {
    sign.mul_add(grad, pull(w, decay))
}
