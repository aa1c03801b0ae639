//! The decision, made on the device, of whether to take a step and how to scale its gradients.

use kernwise::{Result, kernel};

use super::extended::{Extended, extend, extended_root, narrow, quotient};
use super::loss_scale::{LossScale, adjust};
use crate::clip::{NORM_PADDING, checked_limit};
use crate::collective::poll::Stance;
use crate::norm::euclidean::Squares;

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
    /// The first of those two over the second.
    pub factor: Extended,
    pub skip: bool,
    pub stance: Stance,
}

impl Verdict {
    pub fn unguarded(stance: Stance) -> Self {
        let (factor, skip) = (extend(1.0), stance != Stance::Ready);
        Self { norm: 0.0, clip_factor: 1.0, loss_scale: 1.0, factor, skip, stance }
    }
}

/// The norm of the unscaled gradients, which may fit where that of the scaled ones does not.
#[kernel]
pub(super) fn unscaled_norm(squares: Squares, loss_scale: f32) -> f32 {
    narrow(quotient(extended_root(squares), extend(loss_scale)))
}

/// `squares` are those of the gradients as they were given, unless `is_unscaled`.
#[kernel]
pub(super) fn decide(
    scale: &mut f32,
    clean_steps: &mut u32,
    squares: Squares,
    is_unscaled: bool,
    terms: Terms,
    stance: Stance,
) -> Verdict {
    let loss_scale = *scale;
    let norm = unscaled_norm(squares, if is_unscaled { 1.0 } else { loss_scale });
    if stance == Stance::Ready {
        adjust(scale, clean_steps, norm.is_finite(), terms.schedule);
    }
    let skip = stance != Stance::Ready || !norm.is_finite();
    let padded = norm + NORM_PADDING as f32;
    let clip = if skip || padded <= terms.max_norm {
        extend(1.0)
    } else {
        quotient(extend(terms.max_norm), extend(padded))
    };
    let factor = quotient(clip, extend(loss_scale));
    Verdict { norm, clip_factor: narrow(clip), loss_scale, factor, skip, stance }
}
