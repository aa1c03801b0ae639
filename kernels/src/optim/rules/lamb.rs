//! LAMB (You and others, 2020).

use kernwise::{Result, kernel};

use super::common::{Decay, betas, decay_term, decoupled, non_negative};
use super::overflow::{SquareDecay, after_shrunk_step, average_square, root, shrink};
use super::trust::{Trust, cap, store_rate, times_rate};
use crate::optim::context::{Context, with_root_debias};
use crate::optim::fuse::fuse;
use crate::optim::param_step::{FirstPassSums, ParamStep};
use crate::optim::rule::Rule;
use crate::optim::update::Update;

/// LAMB: AdamW's bias-corrected direction, scaled in each tensor to the norm of its weights.
///
/// It may gain fields, so build it with `..Default::default()`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lamb {
    /// The learning rate. By default 1e-3.
    pub lr: f64,
    /// How much of each moment a step keeps, each in `0..1`. By default (0.9, 0.999).
    pub betas: (f64, f64),
    /// Added to the denominator. By default 1e-6.
    pub eps: f64,
    /// The share of each weight that is added to its direction. By default 0.01.
    pub weight_decay: f64,
    /// A cap on the trust ratio. By default none.
    pub max_trust: Option<f64>,
}

impl Default for Lamb {
    fn default() -> Self {
        Self { lr: 1e-3, betas: (0.9, 0.999), eps: 1e-6, weight_decay: 0.01, max_trust: None }
    }
}

/// What [`update`] takes, made by [`Rule::settings`].
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    trust: Trust,
    beta1: Decay,
    beta2: SquareDecay,
    eps: f32,
    decay: f32,
    /// The factor on the direction: 1, or `1 / weight_decay` if that is less.
    scale: f32,
}

/// One weight's step. It returns the direction, whose norm the context must hold. A
/// `weight_decay` above 1 is divided out of it, so that it cannot overflow.
#[kernel]
pub fn update(w: &mut f32, g: f32, m: &mut f32, v: &mut f32, s: Settings, context: Context) -> f32 {
    step(w, g, m, v, s, with_root_debias(context))
}

#[kernel]
fn step(w: &mut f32, g: f32, m: &mut f32, v: &mut f32, s: Settings, context: Context) -> f32 {
    let g = average_square(v, m, g, g, s.beta2);
    *m = s.beta1.average(*m, g);
    let ratio = *m / root(*v).mul_add(context.root_debias, s.eps);
    let direction = (s.scale * context.debias[0]).mul_add(ratio, decay_term(*w, s.decay));
    let stepped = context.rate.mul_add(-direction, *w);
    *w = if stepped.is_finite() { stepped } else { careful_step(*w, direction, s.trust, context) };
    direction
}

/// The new weight, where the rate or the step may not fit an f32.
#[kernel]
fn careful_step(w: f32, direction: f32, trust: Trust, context: Context) -> f32 {
    let step = times_rate(direction, trust, context);
    if step.is_finite() {
        w - step
    } else {
        after_shrunk_step(w, times_rate(shrink(direction), trust, context))
    }
}

#[kernel]
fn store_norms(step: &mut ParamStep, squares: FirstPassSums, s: Settings) {
    store_rate(step, squares, s.trust);
}

impl Rule for Lamb {
    const NAME: &str = "Lamb";
    const UPDATE: Update<Settings> =
        fuse!(step(exp_avg: Signed, exp_avg_sq: Square; Settings) -> f32).with_store_norms(
            |steps, squares, settings| store_norms::launch(steps, squares, settings),
        );
    type Settings = Settings;

    fn settings(&self) -> Result<Settings> {
        let lr = non_negative::<Self>("lr", self.lr)?;
        let decay = non_negative::<Self>("weight_decay", self.weight_decay)?;
        let scale = decay.max(1.0).recip();
        // The trust ratio and the learning rate make up for `scale`.
        let trust = Trust {
            lr: lr.max(decoupled::<Self>(self.lr, self.weight_decay)?),
            coefficient: scale,
            decay: 0.0,
            cap: cap::<Self>(self.max_trust)?,
            adapt: true,
        };
        let (beta1, beta2) = (betas(self)?[0], SquareDecay::of_average(self.betas.1));
        let eps = non_negative::<Self>("eps", self.eps)?;
        Ok(Settings { trust, beta1, beta2, eps, decay: decay.min(1.0), scale })
    }

    fn betas(&self) -> (f64, f64) {
        self.betas
    }
}
