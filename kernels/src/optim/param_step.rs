//! What the device keeps for each parameter: its step count, and its values for the latest step.

#![allow(missing_docs, reason = "public only for the expansion of `fuse!`")]

use kernwise::{PerTensor, kernel};

use super::context::{Context, context};
use super::extended::{Extended, power_of_two};
use super::guard::GuardDecision;
use crate::norm::euclidean::{Squares, has_terms, root, scaled_squares};
use crate::random::philox;

/// A gradient factor too small for a normal f32 is stored times 2 to this power.
const FACTOR_RAISE: i32 = 48;

/// The fields before `skip` are those of the [`Context`] that launches work out.
#[kernel]
#[derive(Clone, Copy, Default)]
pub struct ParamStep {
    pub(super) count: u32,
    debias: [f32; 2],
    root_debias: f32,
    first_uses: u32,
    pub(super) weight_norm: f32,
    pub(super) result_norm: f32,
    pub(super) rate: f32,
    pub(super) rate_factors: [f32; 3],
    pub(super) has_rate: bool,
    sums: [f32; 4],
    totals: [f32; 4],
    pub scalars: [f32; 4],
    pub skip: bool,
    /// Seeds this step's stochastic rounding.
    pub key: u32,
    /// What each gradient is multiplied by, to unscale and clip it.
    pub(super) factor: f32,
    pub(super) is_factor_raised: bool,
    /// A bit for each moment that any step has updated.
    pub(super) used: u32,
    /// After a transform, the step is `rate · direction + shrink · weight`.
    pub(super) descent: [f32; 2],
}

/// What launches need from the host for one parameter.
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
    /// The position of its rule among the optimizer's.
    pub rule: u32,
    pub moment_epsilon: f32,
    pub rank: usize,
    pub shape: [usize; 4],
}

/// What the host has for a rule's launches, in the registry's order.
pub struct Tables<'a, S> {
    pub hyperparams: &'a PerTensor<Hyperparams>,
    pub settings: &'a PerTensor<S>,
}

#[kernel]
pub fn context_of(step: ParamStep, hyper: Hyperparams) -> Context {
    Context {
        step: step.count,
        debias: step.debias,
        weight_norm: step.weight_norm,
        result_norm: step.result_norm,
        moment_epsilon: hyper.moment_epsilon,
        // wgpu's drivers would run a loop here for each element, even if `len` goes unused.
        len: hyper.shape[0] * hyper.shape[1] * hyper.shape[2] * hyper.shape[3],
        rank: hyper.rank,
        shape: hyper.shape,
        sums: step.sums,
        totals: step.totals,
        scalars: step.scalars,
        root_debias: step.root_debias,
        first_uses: step.first_uses,
        rate: step.rate,
        rate_factors: step.rate_factors,
        has_rate: step.has_rate,
    }
}

/// Begins a step in this context, which has no norms or sums yet.
#[kernel]
pub(super) fn begin(step: &mut ParamStep, context: Context) {
    let Context { debias, root_debias, first_uses, rate, has_rate, sums, .. } = context;
    *step = ParamStep {
        count: context.step,
        debias,
        root_debias,
        first_uses,
        rate,
        has_rate,
        sums,
        weight_norm: 0.0,
        result_norm: 0.0,
        ..*step
    };
}

/// A shape as `Context::shape` has it.
pub(super) fn four_axes(shape: &[usize]) -> [usize; 4] {
    let mut axes = [1; 4];
    shape.iter().enumerate().for_each(|(axis, len)| axes[axis.min(3)] *= len);
    axes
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
    seed: [u32; 2],
) {
    step.skip = decision.skip || !hyper.has_grad;
    if step.skip {
        return;
    }
    let (count, first_uses) = (step.count.saturating_add(1), hyper.uses & !step.used);
    begin(step, context(count, first_uses, hyper.one_minus_betas, hyper.moment_epsilon));
    step.key = philox([count, 0, hyper.stream[0], hyper.stream[1]], seed)[0];
    let Extended { fraction, exponent } = decision.factor;
    step.is_factor_raised = exponent < -126;
    let exponent = if step.is_factor_raised { exponent + FACTOR_RAISE } else { exponent };
    step.factor = Extended { fraction, exponent }.to_f32();
    step.used |= hyper.uses;
}

/// Whether this step updates the parameter, and by that rule.
#[kernel]
pub fn is_stepped_by(step: ParamStep, hyper: Hyperparams, rule: u32) -> bool {
    !step.skip && hyper.rule == rule
}

/// What a first pass adds up for a tensor: the squares of its weights and of the kernel's results,
/// or else up to four of the kernel's own sums.
#[kernel]
pub type FirstPassSums = [Squares; 2];

/// The pass over each list has no terms for the tensors of the others, whose norms must stay.
#[kernel]
pub(super) fn store_norms(step: &mut ParamStep, [weights, results]: FirstPassSums) {
    if has_terms(weights) {
        (step.weight_norm, step.result_norm) = (root(weights), root(results));
    }
}

/// Up to four values, followed by zeros.
#[kernel]
pub fn four<const N: usize>(values: [f32; N]) -> [f32; 4] {
    let mut all = [0.0; 4];
    for (to, from) in all.iter_mut().zip(values) {
        *to = from;
    }
    all
}

/// One element's terms of the two norms. `exact` is the `stored` weight with its low part.
#[kernel]
pub fn norm_terms(stored: f32, exact: f32, result: f32) -> FirstPassSums {
    // Weights that the caller has zeroed must have norm 0, whatever low parts are left.
    [weight_squares(if stored == 0.0 { 0.0 } else { exact }), scaled_squares(result)]
}

/// An infinite weight, as in a mask, is left out of a norm, so that it does not spoil the others' steps.
#[kernel]
pub(super) fn weight_squares(weight: f32) -> Squares {
    scaled_squares(if weight.is_finite() { weight } else { 0.0 })
}

/// One element's terms of the kernel's own sums.
#[kernel]
pub fn sum_terms<const N: usize>(_stored: f32, _exact: f32, result: [f32; N]) -> FirstPassSums {
    let [a, b, c, d] = four(result);
    [[a, b, c], [d, 0.0, 0.0]]
}

/// Sums are added, since the pass over each list gives zeros for the tensors of the others.
#[kernel]
pub(super) fn add_sums(step: &mut ParamStep, [[a, b, c], [d, _, _]]: FirstPassSums) {
    let old = step.sums;
    step.sums = [old[0] + a, old[1] + b, old[2] + c, old[3] + d];
}

#[kernel]
pub(super) fn sums_of_rule(step: ParamStep, hyper: Hyperparams, rule: u32) -> [f32; 4] {
    if is_stepped_by(step, hyper, rule) { step.sums } else { [0.0; 4] }
}

#[kernel]
pub(super) fn store_totals(step: &mut ParamStep, totals: [f32; 4]) {
    step.totals = totals;
}

/// The gradient, unscaled and clipped. Either `kept` or `zeroed` is `Unused`, and has no bits set.
#[kernel]
pub fn gradient(kept: f32, zeroed: f32, step: ParamStep) -> f32 {
    let scaled = f32::from_bits(kept.to_bits() | zeroed.to_bits()) * step.factor;
    if step.is_factor_raised { scaled * power_of_two(-FACTOR_RAISE) } else { scaled }
}
