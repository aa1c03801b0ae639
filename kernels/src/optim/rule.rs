//! What an update rule gives the optimizer.

use kernwise::{Result, Value};

use super::spec::RuleSpec;
use super::update::Update;
use crate::require;

/// An update rule: a kernel for one weight, and the settings that it takes.
///
/// The [`Optimizer`](super::Optimizer) adds the rest: clipping, loss scaling, groups, 16-bit weights
/// and checkpoints. [`fuse!`](super::fuse) describes the kernel.
///
/// ```
#[doc = include_str!("../../examples/own_rule.rs")]
/// ```
pub trait Rule: Clone {
    /// Names the rule in errors and checkpoints. A checkpoint opens only under the same name.
    const NAME: &'static str;

    /// The kernel, as [`fuse!`](super::fuse) wraps it.
    const UPDATE: Update<Self::Settings>;

    /// The hyperparameters, in the form that the kernel takes.
    type Settings: Value + PartialEq;

    /// Checks and converts the hyperparameters. It is called for each group at each step.
    fn settings(&self) -> Result<Self::Settings>;

    /// The two decay rates that [`debias`](super::Context::debias) corrects for, each in `0..1`.
    fn betas(&self) -> (f64, f64) {
        (0.0, 0.0)
    }

    /// Whether these hyperparameters need the moment of this name. One that no group needs takes no
    /// memory, and reads as zero.
    fn uses(&self, _moment: &str) -> bool {
        true
    }
}

/// A rule with a learning rate, for code that schedules any rule's, such as candle's trait.
pub trait LearningRate {
    /// The learning rate.
    fn learning_rate(&self) -> f64;
    /// Replaces the learning rate.
    fn set_learning_rate(&mut self, lr: f64);
}

pub(super) fn spec_of<R: Rule>() -> RuleSpec {
    RuleSpec { name: R::NAME, ..R::UPDATE.spec }
}

/// Checks the rule's betas, and returns `1 − β` for each. In f32 the subtraction would lose digits.
pub(super) fn one_minus_betas<R: Rule>(rule: &R) -> Result<[f32; 2]> {
    let betas = rule.betas();
    require([betas.0, betas.1].iter().all(|beta| (0.0..1.0).contains(beta)), || {
        format!("{}'s `betas` are {betas:?}; each must be at least 0 and below 1", R::NAME)
    })?;
    Ok([betas.0, betas.1].map(|beta| (1.0 - beta) as f32))
}
