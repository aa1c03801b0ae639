//! LAMB (You and others, 2020).

use kernwise::{Result, kernel};

use super::{Decay, average, betas, cap, pull, size, trust};
use crate::optim::{Context, Rule, Update, fuse};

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
    lr: f32,
    betas: [Decay; 2],
    eps: f32,
    decay: f32,
    cap: f32,
}

/// One weight's step. It returns the direction, whose norm the context must hold.
#[kernel]
pub fn update(w: &mut f32, g: f32, m: &mut f32, v: &mut f32, s: Settings, context: Context) -> f32 {
    *m = average(*m, g, s.betas[0]);
    *v = average(*v, g * g, s.betas[1]);
    let [first, second] = context.debias;
    let direction = first * *m / ((second * *v).sqrt() + s.eps) + pull(*w, s.decay);
    *w -= s.lr * trust(context.weight_norm / context.result_norm, context, s.cap) * direction;
    direction
}

impl Rule for Lamb {
    const NAME: &str = "Lamb";
    const UPDATE: Update<Settings> = fuse!(update(exp_avg, exp_avg_sq; Settings) -> f32);
    type Settings = Settings;

    fn settings(&self) -> Result<Settings> {
        Ok(Settings {
            lr: size::<Self>("lr", self.lr)?,
            betas: betas(self)?,
            eps: size::<Self>("eps", self.eps)?,
            decay: size::<Self>("weight_decay", self.weight_decay)?,
            cap: cap::<Self>(self.max_trust)?,
        })
    }

    fn betas(&self) -> (f64, f64) {
        self.betas
    }
}
