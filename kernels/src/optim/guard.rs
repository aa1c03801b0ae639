//! The decision, made on the device, of whether to take a step and how to scale its gradients.

use kernwise::{Result, kernel};

use super::loss_scale::{LossScale, adjust};
use crate::clip::{checked_limit, clip_factor};
use crate::collective::poll::Stance;
use crate::norm::euclidean::{Squares, root};

/// What the caller has asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Guard {
    pub max_norm: Option<f64>,
    pub loss_scale: Option<LossScale>,
    pub skips_non_finite: bool,
    pub reports_errors: bool,
}

impl Guard {
    /// The loss scale, where none is a fixed scale of 1.
    pub fn schedule(&self) -> Result<LossScale> {
        self.loss_scale.unwrap_or(LossScale::fixed(1.0)).checked()
    }

    pub fn terms(&self) -> Result<Terms> {
        Ok(Terms {
            max_norm: checked_limit("max_norm", self.max_norm.unwrap_or(f64::INFINITY))?,
            schedule: self.schedule()?,
            needs_norm: self.max_norm.is_some()
                || self.loss_scale.is_some()
                || self.skips_non_finite,
        })
    }
}

/// The same, checked.
#[kernel]
#[derive(Clone, Copy)]
pub struct Terms {
    pub max_norm: f32,
    pub schedule: LossScale,
    /// Whether the gradients need a pass of their own.
    pub needs_norm: bool,
}

#[kernel]
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    /// That of the unscaled gradients.
    pub norm: f32,
    pub clip_factor: f32,
    pub loss_scale: f32,
    pub skip: bool,
    pub stance: Stance,
}

impl Verdict {
    pub fn unguarded(stance: Stance) -> Self {
        Self { norm: 0.0, clip_factor: 1.0, loss_scale: 1.0, skip: stance != Stance::Ready, stance }
    }
}

#[kernel]
pub(super) fn decide(
    scale: &mut f32,
    clean_steps: &mut u32,
    squares: Squares,
    terms: Terms,
    stance: Stance,
) -> Verdict {
    let (loss_scale, scaled_norm) = (*scale, root(squares));
    let norm = scaled_norm / loss_scale;
    // WGSL may turn the division of a NaN into anything.
    let is_clean = scaled_norm.is_finite() && norm.is_finite();
    if stance == Stance::Ready {
        adjust(scale, clean_steps, is_clean, terms.schedule);
    }
    let skip = stance != Stance::Ready || !is_clean;
    let clip_factor = if skip { 1.0 } else { clip_factor(norm, terms.max_norm) };
    Verdict { norm, clip_factor, loss_scale, skip, stance }
}
