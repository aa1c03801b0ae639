//! Adagrad (Duchi, Hazan and Singer, 2011).

use kernwise::{Result, kernel};

use super::common::{direction, non_negative, with_decay};
use super::overflow::{SquareDecay, average_square, root};
use crate::optim::context::{Context, is_first_use};
use crate::optim::fuse::fuse;
use crate::optim::rule::Rule;
use crate::optim::update::Update;

/// Adagrad, with the defaults and arithmetic of PyTorch's.
///
/// It may gain fields, so build it with `..Default::default()`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adagrad {
    /// The learning rate. By default 0.01.
    pub lr: f64,
    /// Step `t` has the learning rate `lr / (1 + (t − 1) lr_decay)`. By default 0.
    pub lr_decay: f64,
    /// The share of each weight that is added to its gradient. By default 0.
    pub weight_decay: f64,
    /// What the sum of squares starts from. By default 0.
    pub initial_accumulator_value: f64,
    /// Added to the denominator. By default 1e-10.
    pub eps: f64,
    /// Whether to climb the gradient.
    pub maximize: bool,
}

impl Default for Adagrad {
    fn default() -> Self {
        Self {
            lr: 0.01,
            lr_decay: 0.0,
            weight_decay: 0.0,
            initial_accumulator_value: 0.0,
            eps: 1e-10,
            maximize: false,
        }
    }
}

/// What [`update`] takes, made by [`Rule::settings`].
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    lr: f32,
    lr_decay: f32,
    l2: f32,
    initial: f32,
    no_decay: SquareDecay,
    eps: f32,
    sign: f32,
}

/// One weight's step.
#[kernel]
pub fn update(w: &mut f32, grad: f32, sum: &mut f32, s: Settings, context: Context) {
    if is_first_use(context, 0) {
        *sum = s.initial;
    }
    let mut no_mean = 0.0;
    let g = average_square(sum, &mut no_mean, with_decay(grad, s.sign, *w, s.l2), grad, s.no_decay);
    let mut lr = s.lr;
    if s.lr_decay != 0.0 {
        lr /= 1.0 + (context.step as f32 - 1.0) * s.lr_decay;
    }
    *w = lr.mul_add(-g / (root(*sum) + s.eps), *w);
}

impl Rule for Adagrad {
    const NAME: &str = "Adagrad";
    const UPDATE: Update<Settings> = fuse!(update(sum: Square; Settings));
    type Settings = Settings;

    fn settings(&self) -> Result<Settings> {
        let initial = self.initial_accumulator_value;
        Ok(Settings {
            lr: non_negative::<Self>("lr", self.lr)?,
            lr_decay: non_negative::<Self>("lr_decay", self.lr_decay)?,
            l2: non_negative::<Self>("weight_decay", self.weight_decay)?,
            initial: non_negative::<Self>("initial_accumulator_value", initial)?,
            no_decay: SquareDecay::new(1.0, 1.0),
            eps: non_negative::<Self>("eps", self.eps)?,
            sign: direction(self.maximize),
        })
    }
}
