//! The factor that keeps f16 gradients from underflowing.

use std::ops::RangeInclusive;

use kernwise::{Result, kernel};

use crate::require;

/// What the loss is multiplied by before the backward pass, and a step divides the gradients by.
///
/// Its settings are checked when it is used. See
/// [`Optimizer::loss_scale`](super::Optimizer::loss_scale).
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LossScale {
    initial: f32,
    growth: f32,
    interval: u32,
    backoff: f32,
    least: f32,
    greatest: f32,
}

impl LossScale {
    /// A scale that never changes.
    pub fn fixed(scale: impl Into<f64>) -> Self {
        let scale = scale.into();
        Self::dynamic(scale).bounds(scale..=scale)
    }

    /// The schedule of PyTorch's `GradScaler`, where `initial` is 65,536 by default.
    ///
    /// The scale halves when a step is skipped as not finite, and doubles after 2,000 clean steps in
    /// a row. It stays between 2⁻²⁴ and 2³².
    pub fn dynamic(initial: impl Into<f64>) -> Self {
        let (least, greatest) = (1.0 / 16_777_216.0, 4_294_967_296.0);
        let initial = initial.into() as f32;
        Self { initial, growth: 2.0, interval: 2000, backoff: 0.5, least, greatest }
    }

    /// Multiplies the scale by `factor` after each `interval` clean steps in a row.
    #[must_use]
    pub fn growth(self, factor: f64, interval: u32) -> Self {
        Self { growth: factor as f32, interval, ..self }
    }

    /// Multiplies the scale by `factor` after each step that is not finite.
    #[must_use]
    pub fn backoff(self, factor: f64) -> Self {
        Self { backoff: factor as f32, ..self }
    }

    /// Keeps the scale within `bounds`.
    #[must_use]
    pub fn bounds(self, bounds: RangeInclusive<f64>) -> Self {
        Self { least: *bounds.start() as f32, greatest: *bounds.end() as f32, ..self }
    }

    pub(super) fn checked(self) -> Result<Self> {
        let Self { initial, growth, interval, backoff, least, greatest } = self;
        let is_usable = |scale: f32| (1e-30..=1e30).contains(&scale);
        require(is_usable(initial), || {
            format!("the loss scale is {initial}; it must be between 1e-30 and 1e30")
        })?;
        let holds_initial = (least..=greatest).contains(&initial);
        require(is_usable(least) && is_usable(greatest) && holds_initial, || {
            format!(
                "the loss scale's `bounds` are {least:e}..={greatest:e}; they must hold its first \
                 value of {initial:e}, and lie between 1e-30 and 1e30"
            )
        })?;
        require(growth >= 1.0 && growth.is_finite() && interval > 0, || {
            format!(
                "the loss scale's `growth` is {growth} every {interval} steps; both must be finite, \
                 and 1 or more"
            )
        })?;
        require(backoff > 0.0 && backoff <= 1.0, || {
            format!("the loss scale's `backoff` is {backoff}; it must be above 0, and at most 1")
        })?;
        Ok(self)
    }

    #[cfg(feature = "candle")]
    pub(crate) fn can_change(self) -> bool {
        self.least < self.greatest && (self.growth, self.backoff) != (1.0, 1.0)
    }

    pub(super) fn initial(self) -> f32 {
        self.initial
    }

    pub(super) fn bounded(self, scale: f32) -> f32 {
        scale.max(self.least).min(self.greatest)
    }
}

/// Backs the scale off after a step that is not finite, and grows it after enough clean ones.
#[kernel]
pub(super) fn adjust(scale: &mut f32, clean_steps: &mut u32, is_clean: bool, schedule: LossScale) {
    *clean_steps = if is_clean { clean_steps.saturating_add(1) } else { 0 };
    if !is_clean {
        *scale *= schedule.backoff;
    } else if *clean_steps >= schedule.interval {
        (*scale, *clean_steps) = (*scale * schedule.growth, 0);
    }
    *scale = scale.clamp(schedule.least, schedule.greatest);
}
