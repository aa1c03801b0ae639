//! Schedule-free AdamW (Defazio and others, 2024), which averages its weights in place of decaying
//! its learning rate.
//!
//! The paper has three sequences: `z` takes the steps, `x` is their average, and gradients are taken at
//! `y = (1 − β₁) z + β₁ x`. The model's tensors hold `y`, and [`evaluation_weights`] gives `x`.

use kernwise::{Result, View, ViewMut, kernel};

use super::common::{betas, decay_term, non_negative};
use super::overflow::{SquareDecay, average_square, root};
use crate::math::cast;
use crate::optim::context::Context;
use crate::optim::fuse::fuse;
use crate::optim::moment::moved_to;
use crate::optim::optimizer::Optimizer;
use crate::optim::rule::Rule;
use crate::optim::update::Update;

/// Schedule-free AdamW. Train with a constant `lr`, and evaluate and publish the [`evaluation_weights`].
///
/// It may gain fields, so build it with `..Default::default()`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScheduleFreeAdamW {
    /// The learning rate. By default 0.0025.
    pub lr: f64,
    /// How near to the average the gradients are taken, and how much of the second moment a step keeps,
    /// each in `0..1`. By default (0.9, 0.999).
    pub betas: (f64, f64),
    /// Added to the denominator. By default 1e-8.
    pub eps: f64,
    /// The share of each weight that is added to its direction. By default 0.
    pub weight_decay: f64,
    /// The steps in which the learning rate rises from 0. By default none.
    pub warmup_steps: u32,
}

impl Default for ScheduleFreeAdamW {
    fn default() -> Self {
        Self { lr: 0.0025, betas: (0.9, 0.999), eps: 1e-8, weight_decay: 0.0, warmup_steps: 0 }
    }
}

/// What the kernels take, made by [`Rule::settings`].
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    lr: f32,
    warmup_steps: f32,
    /// `1 − β₁`.
    share_of_z: f32,
    beta2: SquareDecay,
    eps: f32,
    decay: f32,
}

#[kernel]
fn rate(s: Settings, context: Context) -> f32 {
    s.lr * (context.step as f32 / s.warmup_steps).min(1.0)
}

/// The moment is `z − x`, so that the state does not repeat the weights, which stay the caller's to set.
#[kernel]
fn step(y: &mut f32, g: f32, z_minus_x: &mut f32, v: &mut f32, s: Settings, context: Context) {
    let ([weight_sum, last_share_of_z, _, _], lr) = (context.scalars, rate(s, context));
    let share_in_x = lr * lr / lr.mul_add(lr, weight_sum).max(f32::MIN_POSITIVE);
    let mut no_mean = 0.0;
    let g = average_square(v, &mut no_mean, g, g, s.beta2);
    let descent = lr * (g / root(*v).mul_add(context.root_debias, s.eps) + decay_term(*y, s.decay));
    let lead = *z_minus_x - descent;
    let for_new_beta = (s.share_of_z - last_share_of_z) * *z_minus_x;
    *y += (share_in_x * (1.0 - s.share_of_z))
        .mul_add(lead, s.share_of_z.mul_add(-descent, for_new_beta));
    *z_minus_x = (1.0 - share_in_x) * lead;
}

#[kernel]
fn count(weight_sum: &mut f32, share_of_z: &mut f32, s: Settings, context: Context) {
    let lr = rate(s, context);
    (*weight_sum, *share_of_z) = (lr.mul_add(lr, *weight_sum), s.share_of_z);
}

impl Rule for ScheduleFreeAdamW {
    const NAME: &str = "ScheduleFreeAdamW";
    // `z − x` decays ever more slowly, so errors of rounding would pile up in it.
    const UPDATE: Update<Settings> = fuse!(step(z_minus_x: Exact, exp_avg_sq: Square; Settings), then count(weight_sum, share_of_z));
    type Settings = Settings;

    fn settings(&self) -> Result<Settings> {
        Ok(Settings {
            lr: non_negative::<Self>("lr", self.lr)?,
            warmup_steps: self.warmup_steps.max(1) as f32,
            share_of_z: betas(self)?[0].take,
            beta2: SquareDecay::of_average(self.betas.1),
            eps: non_negative::<Self>("eps", self.eps)?,
            decay: non_negative::<Self>("weight_decay", self.weight_decay)?,
        })
    }

    fn betas(&self) -> (f64, f64) {
        self.betas
    }
}

/// Writes to `out` the weights to evaluate and publish, given the `training` weights of the parameter
/// `name`. Under the other built-in rules the two are the same. It waits for the device.
///
/// ```
/// use kernwise::Device;
/// use kernwise_kernels::optim::{Optimizer, Param, ScheduleFreeAdamW, schedule_free};
///
/// let device = Device::best()?;
/// let (mut w, dw) = (device.zeros::<f32>(1)?, device.upload(&[-1.0_f32])?);
/// let mut optimizer = Optimizer::new(ScheduleFreeAdamW { lr: 1.0, ..Default::default() });
/// for _ in 0..3 {
///     optimizer.step([Param::new("w", &mut w, &dw)])?;
/// }
/// // The steps have led to 1, 2 and 3.
/// let mut average = device.zeros::<f32>(1)?;
/// schedule_free::evaluation_weights(&optimizer, "w", &w, &mut average)?;
/// assert!((average.to_vec()?[0] - 2.0).abs() < 1e-5);
/// # Ok::<(), kernwise::Error>(())
/// ```
///
/// # Errors
///
/// If the optimizer has not bound, stepped or loaded that parameter, or a length or device is wrong.
pub fn evaluation_weights<'a, R: Rule>(
    optimizer: &Optimizer<R>,
    name: &str,
    training: impl Into<View<'a, f32>>,
    out: impl Into<ViewMut<'a, f32>>,
) -> Result<()> {
    #[kernel]
    fn average(training: f32, state: f32, share_of_z: f32) -> f32 {
        share_of_z.mul_add(-state, training)
    }

    let (training, out) = (training.into(), out.into());
    if optimizer.state_names(name).is_some_and(|names| !names.contains(&"z_minus_x")) {
        return cast::map_into(out, training);
    }
    // A loaded optimizer's state is on the CPU until its first step.
    let state = moved_to(optimizer.state(name, "z_minus_x")?, training.device())?;
    average::map_into(out, training, &state, optimizer.state(name, "share_of_z")?.to_vec()?[0])
}
