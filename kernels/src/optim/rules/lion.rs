//! Lion (Chen and others, 2023).

use kernwise::{Result, kernel};

use super::common::{Decay, betas, decay_term, decoupled, non_negative};
use crate::optim::context::Context;
use crate::optim::fuse::fuse;
use crate::optim::rule::Rule;
use crate::optim::update::Update;

/// Lion, which steps by the sign of a smoothed gradient.
///
/// It may gain fields, so build it with `..Default::default()`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lion {
    /// The learning rate. By default 1e-4.
    pub lr: f64,
    /// How much of the moment goes into the sign, and how much a step keeps. By default (0.9, 0.99).
    pub betas: (f64, f64),
    /// The share of each weight that a step removes, before `lr`. By default 0.
    pub weight_decay: f64,
}

impl Default for Lion {
    fn default() -> Self {
        Self { lr: 1e-4, betas: (0.9, 0.99), weight_decay: 0.0 }
    }
}

/// What [`update`] takes, made by [`Rule::settings`].
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    lr: f32,
    /// `β₁ / (1 − β₁)`.
    odds: f32,
    beta: Decay,
    shrink: f32,
}

/// One weight's step.
#[kernel]
pub fn update(w: &mut f32, g: f32, m: &mut f32, s: Settings, _: Context) {
    // This is `β₁ m + (1 − β₁) g` over `1 − β₁`, so that the least gradient keeps its sign.
    let smoothed = s.odds.mul_add(*m, g);
    let sign = if smoothed == 0.0 { 0.0 } else { smoothed.signum() };
    *w -= s.lr.mul_add(sign, decay_term(*w, s.shrink));
    *m = s.beta.average(*m, g);
}

impl Rule for Lion {
    const NAME: &str = "Lion";
    const UPDATE: Update<Settings> = fuse!(update(exp_avg: Signed; Settings));
    type Settings = Settings;

    fn settings(&self) -> Result<Settings> {
        Ok(Settings {
            lr: non_negative::<Self>("lr", self.lr)?,
            odds: (self.betas.0 / (1.0 - self.betas.0)) as f32,
            beta: betas(self)?[1],
            shrink: decoupled::<Self>(self.lr, self.weight_decay)?,
        })
    }

    fn betas(&self) -> (f64, f64) {
        self.betas
    }
}
