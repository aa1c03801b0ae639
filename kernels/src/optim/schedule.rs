//! Learning rates that change with the step.

use std::f64::consts::PI;

/// A learning rate for each step: an optional linear warm-up to a peak, and then a decay.
///
/// Up to the last step, the rates are those of the schedules of the same names in `transformers`.
///
/// ```
/// use kernwise_kernels::optim::{AdamW, Optimizer, Schedule};
///
/// let schedule = Schedule::cosine(3e-4, 1000).warm_up(100).floor(3e-5);
/// let mut optimizer = Optimizer::new(AdamW::default());
/// for step in 0..1000 {
///     optimizer.rule_mut().lr = schedule.at(step);
/// }
/// assert_eq!([0, 100, 1000].map(|step| schedule.at(step)), [0.0, 3e-4, 3e-5]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Schedule {
    decay: Decay,
    peak: f64,
    floor: f64,
    warm_up: u64,
    steps: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Decay {
    None,
    Linear,
    Cosine,
}

impl Schedule {
    /// Stays at `peak`.
    pub fn constant(peak: f64) -> Self {
        Self { decay: Decay::None, peak, floor: 0.0, warm_up: 0, steps: 0 }
    }

    /// Falls from `peak` in a straight line, and reaches its floor after `steps` in all.
    pub fn linear(peak: f64, steps: u64) -> Self {
        Self { decay: Decay::Linear, steps, ..Self::constant(peak) }
    }

    /// Falls from `peak` along half a cosine, and reaches its floor after `steps` in all.
    pub fn cosine(peak: f64, steps: u64) -> Self {
        Self { decay: Decay::Cosine, steps, ..Self::constant(peak) }
    }

    /// Rises from 0 over the first `steps`, and only then decays.
    pub fn warm_up(self, steps: u64) -> Self {
        Self { warm_up: steps, ..self }
    }

    /// The rate at which the decay ends, and then stays. It is 0 unless it is set.
    pub fn floor(self, rate: f64) -> Self {
        Self { floor: rate, ..self }
    }

    /// The rate for a step, counting from 0.
    pub fn at(&self, step: u64) -> f64 {
        let Some(decayed) = step.checked_sub(self.warm_up) else {
            return self.peak * step as f64 / self.warm_up as f64;
        };
        let progress =
            (decayed as f64 / self.steps.saturating_sub(self.warm_up).max(1) as f64).min(1.0);
        let left = match self.decay {
            Decay::None => 1.0,
            Decay::Linear => 1.0 - progress,
            Decay::Cosine => 0.5 + 0.5 * (PI * progress).cos(),
        };
        self.peak * left + self.floor * (1.0 - left)
    }
}
