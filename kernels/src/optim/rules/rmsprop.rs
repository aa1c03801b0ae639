//! RMSprop (Tieleman and Hinton, 2012).

use kernwise::{Result, kernel};

use super::common::{Decay, decay, direction, non_negative, with_decay};
use super::overflow::{SquareDecay, average_square, root, saturate};
use crate::optim::context::Context;
use crate::optim::fuse::fuse;
use crate::optim::rule::Rule;
use crate::optim::update::Update;

/// RMSprop, with the defaults and arithmetic of PyTorch's.
///
/// It may gain fields, so build it with `..Default::default()`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RmsProp {
    /// The learning rate. By default 0.01.
    pub lr: f64,
    /// How much of the averages a step keeps. By default 0.99.
    pub alpha: f64,
    /// Added to the denominator. By default 1e-8.
    pub eps: f64,
    /// The share of each weight that is added to its gradient. By default 0.
    pub weight_decay: f64,
    /// How much of the last direction a step keeps, which takes another moment. By default 0.
    pub momentum: f64,
    /// Whether to divide by the gradient's standard deviation, which takes another moment.
    pub centered: bool,
    /// Whether to climb the gradient.
    pub maximize: bool,
}

impl Default for RmsProp {
    fn default() -> Self {
        let (weight_decay, centered, maximize) = (0.0, false, false);
        Self { lr: 0.01, alpha: 0.99, eps: 1e-8, weight_decay, momentum: 0.0, centered, maximize }
    }
}

/// What [`update`] takes, made by [`Rule::settings`].
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    lr: f32,
    alpha: Decay,
    square_alpha: SquareDecay,
    eps: f32,
    l2: f32,
    momentum: f32,
    centered: bool,
    sign: f32,
}

/// One weight's step. `buffer` may be [`Unused`](kernwise::Unused) without momentum, and `mean`
/// unless `centered`.
#[kernel]
pub fn update(
    w: &mut f32,
    grad: f32,
    square: &mut f32,
    buffer: &mut f32,
    mean: &mut f32,
    s: Settings,
    context: Context,
) {
    let g = average_square(square, mean, with_decay(grad, s.sign, *w, s.l2), grad, s.square_alpha);
    let mut spread = *square;
    if s.centered {
        *mean = s.alpha.average(*mean, g);
        // Under a steady gradient, rounding can make the variance negative. It is only known to
        // the last bit of `square`.
        spread = (*square - *mean * *mean).clamp(context.moment_epsilon * *square, f32::INFINITY);
    }
    let mut step = g / (root(spread) + s.eps);
    if s.momentum != 0.0 {
        *buffer = saturate(s.momentum.mul_add(*buffer, step));
        step = *buffer;
    }
    *w = s.lr.mul_add(-step, *w);
}

impl Rule for RmsProp {
    const NAME: &str = "RmsProp";
    const UPDATE: Update<Settings> =
        fuse!(update(square_avg: Square, momentum_buffer: Signed, grad_avg: Signed; Settings));
    type Settings = Settings;

    fn settings(&self) -> Result<Settings> {
        Ok(Settings {
            lr: non_negative::<Self>("lr", self.lr)?,
            alpha: decay::<Self>("alpha", self.alpha)?,
            square_alpha: SquareDecay::of_average(self.alpha),
            eps: non_negative::<Self>("eps", self.eps)?,
            l2: non_negative::<Self>("weight_decay", self.weight_decay)?,
            momentum: non_negative::<Self>("momentum", self.momentum)?,
            centered: self.centered,
            sign: direction(self.maximize),
        })
    }

    fn uses(&self, moment: &str) -> bool {
        match moment {
            "momentum_buffer" => self.momentum != 0.0,
            "grad_avg" => self.centered,
            _ => true,
        }
    }
}
