//! Adam with decoupled weight decay.

use kernwise::{Max, PerTensor, Result, Scalar, kernel};

use super::guard::{Steps, Terms, Verdict, advance, judge};
use super::rule::{Given, Lists, Rule};
use crate::norm::Squares;
use crate::require;

/// AdamW (Loshchilov and Hutter, 2019), with the defaults and arithmetic of PyTorch's.
///
/// At a tensor's step `t`, for each weight `w` with gradient `g`:
///
/// ```text
/// m = β₁ m + (1 − β₁) g
/// v = β₂ v + (1 − β₂) g²
/// w = w − lr · weight_decay · w − lr · (m / (1 − β₁ᵗ)) / (√(v / (1 − β₂ᵗ)) + eps)
/// ```
///
/// It keeps `m` and `v` in f32. It may gain fields, so build it with `..AdamW::default()`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AdamW {
    /// The learning rate. By default 1e-3.
    pub lr: f64,
    /// How much of `m` and of `v` a step keeps, each in `0..1`. By default (0.9, 0.999).
    pub betas: (f64, f64),
    /// Added to the denominator. By default 1e-8.
    pub eps: f64,
    /// The share of each weight that a step removes, before `lr`. By default 0.01.
    pub weight_decay: f64,
}

impl Default for AdamW {
    fn default() -> Self {
        Self { lr: 1e-3, betas: (0.9, 0.999), eps: 1e-8, weight_decay: 0.01 }
    }
}

#[kernel]
#[derive(Clone, Copy, PartialEq)]
pub struct Hyper {
    lr: f32,
    decay: f32,
    eps: f32,
    beta1: Beta,
    beta2: Beta,
}

/// A beta, with what would lose its digits if it were derived in f32.
#[kernel]
#[derive(Clone, Copy, PartialEq)]
struct Beta {
    keep: f32,
    take: f32,
    ln: f32,
}

#[kernel]
#[derive(Clone, Copy, Default)]
pub struct Clock {
    steps: Steps,
    /// `lr / (1 − β₁ᵗ)`
    step_size: f32,
    /// `1 / √(1 − β₂ᵗ)`
    root_correction: f32,
}

/// `1 − βᵗ`
#[kernel]
fn correction(beta: Beta, steps: u32) -> f32 {
    -(steps as f32 * beta.ln).exp_m1()
}

#[kernel]
fn tick(
    clock: &mut Clock,
    has_grad: bool,
    squares: Squares,
    terms: Terms,
    hyper: Hyper,
) -> Verdict {
    let verdict = judge(squares, terms);
    let t = advance(&mut clock.steps, has_grad && !verdict.skip, terms);
    clock.step_size = hyper.lr / correction(hyper.beta1, t);
    clock.root_correction = correction(hyper.beta2, t).sqrt().recip();
    verdict
}

#[kernel]
fn adamw(
    w: &mut f32,
    grad: f32,
    m: &mut f32,
    v: &mut f32,
    clock: Clock,
    verdict: Verdict,
    hyper: Hyper,
) {
    if verdict.skip {
        return;
    }
    let g = grad * verdict.factor;
    *m += hyper.beta1.take * (g - *m);
    *v = hyper.beta2.keep * *v + hyper.beta2.take * g * g;
    *w -= hyper.decay * *w + clock.step_size * *m / (v.sqrt() * clock.root_correction + hyper.eps);
}

impl Rule for AdamW {
    const MOMENTS: usize = 2;
    type Hyper = Hyper;
    type Clock = Clock;

    fn hyper(&self) -> Result<Hyper> {
        let Self { lr, betas, eps, weight_decay } = *self;
        for (field, value) in [("lr", lr), ("eps", eps), ("weight_decay", weight_decay)] {
            require(value >= 0.0 && (value as f32).is_finite(), || {
                format!("AdamW's `{field}` is {value}; it must be finite, and 0 or more")
            })?;
        }
        let [beta1, beta2] = [betas.0, betas.1].map(|beta| {
            require((0.0..1.0).contains(&beta), || {
                format!("AdamW's `betas` are {betas:?}; each must be at least 0 and below 1")
            })?;
            // A beta of 0 gets a finite logarithm, whose powers are 0 all the same.
            Result::<_>::Ok(Beta {
                keep: beta as f32,
                take: (1.0 - beta) as f32,
                ln: beta.ln().max(-200.0) as f32,
            })
        });
        let decay = (lr * weight_decay) as f32;
        Ok(Hyper { lr: lr as f32, decay, eps: eps as f32, beta1: beta1?, beta2: beta2? })
    }

    fn tick(
        verdict: &mut Scalar<Verdict>,
        clocks: &mut PerTensor<Clock>,
        given: Given<Self>,
    ) -> Result<()> {
        // Every tensor reaches the same verdict, so their `Max` is that verdict.
        let Given { has_grad, squares, terms, hyper } = given;
        tick::reduce_into(verdict, Max, clocks, has_grad, squares, terms, hyper)
    }

    fn update(
        lists: Lists,
        clocks: &PerTensor<Clock>,
        verdict: &Scalar<Verdict>,
        hyper: &Scalar<Hyper>,
    ) -> Result<()> {
        let Lists { weights, grads, mut moments } = lists;
        let (m, v) = moments.split_at_mut(1);
        adamw::launch(weights, grads, &mut m[0], &mut v[0], clocks, verdict, hyper)
    }
}
