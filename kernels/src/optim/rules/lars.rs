//! LARS (You, Gitman and Ginsburg, 2017).

use kernwise::{Result, kernel};

use super::common::{decay_term, non_negative};
use super::overflow::{after_shrunk_step, grow, shrink};
use super::trust::{Trust, cap, store_rate, times_rate};
use crate::optim::context::Context;
use crate::optim::fuse::fuse;
use crate::optim::param_step::{FirstPassSums, ParamStep};
use crate::optim::rule::Rule;
use crate::optim::update::Update;

/// LARS: SGD with momentum, and a learning rate for each tensor from the norms of its weights and
/// its gradient.
///
/// It may gain fields, so build it with `..Default::default()`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lars {
    /// The learning rate. By default 1.
    pub lr: f64,
    /// How much of the last step a step keeps. By default 0.9.
    pub momentum: f64,
    /// The share of each weight that is added to its gradient. By default 0.
    pub weight_decay: f64,
    /// A step's size beside the weights', before `lr`. By default 1e-3.
    pub trust_coefficient: f64,
    /// A cap on the trust ratio, the coefficient included. By default none.
    pub max_trust: Option<f64>,
    /// Whether to use the trust ratio, which biases and norms often go without. By default true.
    pub adapt: bool,
}

impl Default for Lars {
    fn default() -> Self {
        let (trust_coefficient, max_trust, adapt) = (1e-3, None, true);
        Self { lr: 1.0, momentum: 0.9, weight_decay: 0.0, trust_coefficient, max_trust, adapt }
    }
}

/// What [`update`] takes, made by [`Rule::settings`].
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    trust: Trust,
    momentum: f32,
}

/// One weight's step. It returns the gradient, whose norm the context must hold. `buffer` may be
/// [`Unused`](kernwise::Unused) without momentum.
#[kernel]
pub fn update(w: &mut f32, g: f32, buffer: &mut f32, s: Settings, context: Context) -> f32 {
    let mut step = s.momentum.mul_add(*buffer, context.rate * (g + decay_term(*w, s.trust.decay)));
    if step.is_finite() {
        *w -= step;
    } else {
        step = careful_step(w, g, *buffer, s, context);
    }
    if s.momentum != 0.0 {
        *buffer = step;
    }
    g
}

/// Steps the weight and returns the new momentum, where the rate or the step may not fit an f32.
#[kernel]
fn careful_step(w: &mut f32, g: f32, buffer: f32, s: Settings, context: Context) -> f32 {
    let step = next_momentum(*w, g, buffer, s, context);
    if step.is_finite() {
        *w -= step;
        return step;
    }
    let shrunk = next_momentum(shrink(*w), shrink(g), shrink(buffer), s, context);
    *w = after_shrunk_step(*w, shrunk);
    grow(shrunk)
}

/// What to subtract from the weight, which is also the new momentum.
#[kernel]
fn next_momentum(w: f32, g: f32, buffer: f32, s: Settings, context: Context) -> f32 {
    s.momentum.mul_add(buffer, times_rate(g + decay_term(w, s.trust.decay), s.trust, context))
}

#[kernel]
fn store_norms(step: &mut ParamStep, squares: FirstPassSums, s: Settings) {
    store_rate(step, squares, s.trust);
}

impl Rule for Lars {
    const NAME: &str = "Lars";
    const UPDATE: Update<Settings> = fuse!(update(momentum_buffer: Signed; Settings) -> f32)
        .with_store_norms(|steps, squares, settings| store_norms::launch(steps, squares, settings));
    type Settings = Settings;

    fn settings(&self) -> Result<Settings> {
        let cap = cap::<Self>(self.max_trust)?;
        let trust = Trust {
            lr: non_negative::<Self>("lr", self.lr)?,
            coefficient: non_negative::<Self>("trust_coefficient", self.trust_coefficient)?,
            decay: non_negative::<Self>("weight_decay", self.weight_decay)?,
            cap: if self.adapt { cap } else { f32::INFINITY },
            adapt: self.adapt,
        };
        Ok(Settings { trust, momentum: non_negative::<Self>("momentum", self.momentum)? })
    }

    fn uses(&self, _: &str) -> bool {
        self.momentum != 0.0
    }
}
