//! Stochastic gradient descent, with momentum.

use kernwise::{Result, kernel};

use super::common::{decay, direction, non_negative, with_decay};
use super::overflow::{after_shrunk_step, grow, shrink};
use crate::optim::context::{Context, is_first_use};
use crate::optim::fuse::fuse;
use crate::optim::rule::Rule;
use crate::optim::update::Update;
use crate::require;

/// SGD, with the defaults and arithmetic of PyTorch's. Without momentum it keeps no moment.
///
/// It may gain fields, so build it with `..Default::default()`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sgd {
    /// The learning rate. By default 1e-3.
    pub lr: f64,
    /// How much of the last direction a step keeps. By default 0.
    pub momentum: f64,
    /// How much of each gradient but the first is left out of the momentum. By default 0.
    pub dampening: f64,
    /// The share of each weight that is added to its gradient. By default 0.
    pub weight_decay: f64,
    /// Whether to look a step ahead. It needs momentum, and no dampening.
    pub nesterov: bool,
    /// Whether to climb the gradient.
    pub maximize: bool,
}

impl Default for Sgd {
    fn default() -> Self {
        let (nesterov, maximize) = (false, false);
        Self { lr: 1e-3, momentum: 0.0, dampening: 0.0, weight_decay: 0.0, nesterov, maximize }
    }
}

/// What [`update`] takes, made by [`Rule::settings`].
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    lr: f32,
    momentum: f32,
    undamped: f32,
    l2: f32,
    nesterov: bool,
    sign: f32,
}

/// One weight's step. `buffer` may be [`Unused`](kernwise::Unused) without momentum.
#[kernel]
pub fn update(w: &mut f32, grad: f32, buffer: &mut f32, s: Settings, context: Context) {
    let old = *buffer;
    let stepped = s.lr.mul_add(-descent(*w, grad, buffer, s, context), *w);
    if stepped.is_finite() {
        *w = stepped;
        return;
    }
    let mut shrunk = shrink(old);
    *w = after_shrunk_step(*w, s.lr * descent(shrink(*w), shrink(grad), &mut shrunk, s, context));
    *buffer = if s.momentum == 0.0 { old } else { grow(shrunk) };
}

/// Updates the momentum, and returns the direction.
#[kernel]
fn descent(w: f32, grad: f32, buffer: &mut f32, s: Settings, context: Context) -> f32 {
    let g = with_decay(grad, s.sign, w, s.l2);
    if s.momentum == 0.0 {
        return g;
    }
    *buffer =
        if is_first_use(context, 0) { g } else { s.momentum.mul_add(*buffer, s.undamped * g) };
    if s.nesterov { s.momentum.mul_add(*buffer, g) } else { *buffer }
}

impl Rule for Sgd {
    const NAME: &str = "Sgd";
    const UPDATE: Update<Settings> = fuse!(update(momentum_buffer: Signed; Settings));
    type Settings = Settings;

    fn settings(&self) -> Result<Settings> {
        require(!self.nesterov || (self.momentum > 0.0 && self.dampening == 0.0), || {
            "Sgd's `nesterov` is set; it needs a `momentum` above 0, and a `dampening` of 0".into()
        })?;
        Ok(Settings {
            lr: non_negative::<Self>("lr", self.lr)?,
            momentum: non_negative::<Self>("momentum", self.momentum)?,
            undamped: decay::<Self>("dampening", self.dampening)?.take,
            l2: non_negative::<Self>("weight_decay", self.weight_decay)?,
            nesterov: self.nesterov,
            sign: direction(self.maximize),
        })
    }

    fn uses(&self, _: &str) -> bool {
        self.momentum != 0.0
    }
}
