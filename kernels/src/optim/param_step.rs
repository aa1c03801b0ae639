//! What the device keeps for each parameter: its step count, and its values for the latest step.

#![allow(missing_docs, reason = "public only for the expansion of `fuse!`")]

use kernwise::kernel;

use super::context::{Context, context};
use super::extended::Extended;
use super::guard::GuardDecision;
use crate::norm::euclidean::{Squares, root};
use crate::random::philox;

/// A gradient factor too small for a normal f32 is stored times 2 to this power.
pub(super) const FACTOR_RAISE: i32 = 48;

#[kernel]
#[derive(Clone, Copy, Default)]
pub struct ParamStep {
    pub context: Context,
    pub skip: bool,
    /// Seeds this step's stochastic rounding.
    pub key: u32,
    /// What each gradient is multiplied by, to unscale and clip it.
    pub(super) factor: f32,
    pub(super) is_factor_raised: bool,
    /// A bit for each moment that any step has updated.
    pub(super) used: u32,
}

/// What `advance` needs from the host for one parameter.
#[kernel]
#[derive(Clone, Copy, Default)]
pub struct Hyperparams {
    pub group: u32,
    pub has_grad: bool,
    /// A bit for each moment that the parameter's group uses.
    pub uses: u32,
    pub one_minus_betas: [f32; 2],
    /// The parameter's stream of random numbers.
    pub stream: [u32; 2],
}

/// Copies the group's values from `new` if the parameter is in that group, and says whether it is.
#[kernel]
pub fn set_group_values(hyper: &mut Hyperparams, new: Hyperparams) -> bool {
    if hyper.group == new.group {
        (hyper.uses, hyper.one_minus_betas) = (new.uses, new.one_minus_betas);
    }
    hyper.group == new.group
}

/// Counts a parameter's step, and derives its bias corrections, random key and gradient factor.
#[kernel]
pub(super) fn advance(
    step: &mut ParamStep,
    hyper: Hyperparams,
    decision: GuardDecision,
    (seed, moment_epsilon): ([u32; 2], f32),
) {
    step.skip = decision.skip || !hyper.has_grad;
    if step.skip {
        return;
    }
    let (count, first_uses) = (step.context.step.saturating_add(1), hyper.uses & !step.used);
    step.context = context(count, first_uses, hyper.one_minus_betas, moment_epsilon);
    step.key = philox([count, 0, hyper.stream[0], hyper.stream[1]], seed)[0];
    let Extended { fraction, exponent } = decision.factor;
    step.is_factor_raised = exponent < -126;
    let exponent = if step.is_factor_raised { exponent + FACTOR_RAISE } else { exponent };
    step.factor = Extended { fraction, exponent }.to_f32();
    step.used |= hyper.uses;
}

/// The summed squares of a tensor's weights, and of a layer-wise rule's results for it.
#[kernel]
pub type LayerSquares = [Squares; 2];

#[kernel]
pub(super) fn store_norms(step: &mut ParamStep, [weights, results]: LayerSquares) {
    step.context.weight_norm = root(weights);
    step.context.result_norm = root(results);
}
