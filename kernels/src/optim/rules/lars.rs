//! LARS (You, Gitman and Ginsburg, 2017).

use kernwise::{Result, kernel};

use super::{cap, pull, size, trust};
use crate::optim::{Context, Rule, Update, fuse};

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
        Self {
            lr: 1.0,
            momentum: 0.9,
            weight_decay: 0.0,
            trust_coefficient: 1e-3,
            max_trust: None,
            adapt: true,
        }
    }
}

/// What [`update`] takes, made by [`Rule::settings`].
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    lr: f32,
    momentum: f32,
    l2: f32,
    coefficient: f32,
    cap: f32,
    adapt: bool,
}

/// One weight's step. It returns the gradient, whose norm the context must hold. `buffer` may be
/// [`Unused`](kernwise::Unused) without momentum.
#[kernel]
pub fn update(w: &mut f32, g: f32, buffer: &mut f32, s: Settings, context: Context) -> f32 {
    let Context { weight_norm, result_norm, .. } = context;
    let ratio = s.coefficient * weight_norm / (result_norm + s.l2 * weight_norm);
    let lr = if s.adapt { s.lr * trust(ratio, context, s.cap) } else { s.lr };
    let mut step = lr * (g + pull(*w, s.l2));
    if s.momentum != 0.0 {
        *buffer = s.momentum * *buffer + step;
        step = *buffer;
    }
    *w -= step;
    g
}

impl Rule for Lars {
    const NAME: &str = "Lars";
    const UPDATE: Update<Settings> = fuse!(update(momentum_buffer; Settings) -> f32);
    type Settings = Settings;

    fn settings(&self) -> Result<Settings> {
        Ok(Settings {
            lr: size::<Self>("lr", self.lr)?,
            momentum: size::<Self>("momentum", self.momentum)?,
            l2: size::<Self>("weight_decay", self.weight_decay)?,
            coefficient: size::<Self>("trust_coefficient", self.trust_coefficient)?,
            cap: cap::<Self>(self.max_trust)?,
            adapt: self.adapt,
        })
    }

    fn uses(&self, _: &str) -> bool {
        self.momentum != 0.0
    }
}
