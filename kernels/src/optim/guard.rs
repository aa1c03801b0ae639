//! The decision, made on the device, of whether to take a step and how to scale its gradients.

use kernwise::{Device, Error, ErrorKind, Result, Scalar, Sum, View, kernel};

use super::extended::Extended;
use super::loss_scale::{LossScale, adjust};
use crate::clip::{NORM_PADDING, checked_limit};
use crate::collective::exchange::RankStatus;
use crate::norm::euclidean::Squares;
use crate::require;

/// The guard's options, as the caller set them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Guard {
    pub max_norm: Option<f64>,
    pub loss_scale: Option<LossScale>,
    pub skips_non_finite: bool,
    pub reports_errors: bool,
}

impl Guard {
    /// The checked loss scale, which is a fixed scale of 1 if the caller set none.
    pub fn schedule(&self) -> Result<LossScale> {
        self.loss_scale.unwrap_or(LossScale::fixed(1.0)).checked()
    }

    /// Refuses a device that loses NaNs and infinities, if these options depend on them.
    pub fn check_device(&self, device: &Device) -> Result<()> {
        if self.needs_non_finite() && !device.propagates_non_finite()? {
            let message = format!(
                "the shaders of {device} lose NaNs and infinities, so a step with one would not be \
                 skipped; use another device, or do without `skip_non_finite`, \
                 `error_if_non_finite` and `loss_scale`"
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(())
    }

    pub fn config(&self) -> Result<GuardConfig> {
        let max_norm = checked_limit("max_norm", self.max_norm.unwrap_or(f64::INFINITY))?;
        let needs_norm = self.max_norm.is_some() || self.needs_non_finite();
        Ok(GuardConfig { max_norm, schedule: self.schedule()?, needs_norm })
    }

    fn needs_non_finite(&self) -> bool {
        self.loss_scale.is_some() || self.skips_non_finite
    }
}

/// What the caller has asked of the next step alone.
#[derive(Default)]
pub struct NextStep {
    pub is_skipped: bool,
    /// A loss scale of the caller's. A NaN makes the norm one too, and so skips the step.
    pub scale: Option<Scalar<f32>>,
}

impl NextStep {
    pub fn unscale(
        &mut self,
        guard: &Guard,
        scale: Option<View<f32>>,
        found_inf: View<f32>,
    ) -> Result<()> {
        #[kernel]
        fn scale_or_nan(found_inf: f32, scale: f32, has_scale: bool) -> f32 {
            match (found_inf == 0.0, has_scale) {
                (true, true) => scale,
                (true, false) => 1.0,
                (false, _) => f32::NAN,
            }
        }

        require(guard.loss_scale.is_none(), || {
            "cannot unscale: the optimizer has a `loss_scale` of its own; use only one".into()
        })?;
        require(scale.iter().chain([&found_inf]).all(|it| it.len() == 1), || {
            "cannot unscale: `scale` and `found_inf` must each have one element".into()
        })?;
        Guard { skips_non_finite: true, ..*guard }.check_device(found_inf.device())?;
        let has_scale = scale.is_some();
        self.scale = Some(scale_or_nan::reduce(Sum, found_inf, scale, has_scale)?);
        Ok(())
    }
}

/// The guard's options, checked and in the form that a kernel takes.
#[kernel]
#[derive(Clone, Copy)]
pub struct GuardConfig {
    pub max_norm: f32,
    pub schedule: LossScale,
    /// Whether a step takes the gradients' norm, which costs a pass over them.
    pub needs_norm: bool,
}

#[kernel]
#[derive(Clone, Copy, Debug)]
pub struct GuardDecision {
    /// The L2 norm of the unscaled gradients.
    pub norm: f32,
    pub clip_factor: f32,
    pub loss_scale: f32,
    /// `clip_factor / loss_scale`, which multiplies each gradient.
    pub factor: Extended,
    pub skip: bool,
    pub status: RankStatus,
}

impl GuardDecision {
    pub fn unguarded(status: RankStatus) -> Self {
        let (factor, skip) = (Extended::new(1.0), status != RankStatus::Ready);
        Self { norm: 0.0, clip_factor: 1.0, loss_scale: 1.0, factor, skip, status }
    }
}

/// The norm of the unscaled gradients, which may fit where that of the scaled ones does not.
#[kernel]
pub(super) fn unscaled_norm(squares: Squares, loss_scale: f32) -> f32 {
    (Extended::root(squares) / Extended::new(loss_scale)).to_f32()
}

/// Decides on a step, and updates the loss scale. `squares` include that scale unless `is_unscaled`.
#[kernel]
pub(super) fn decide(
    scale: &mut f32,
    clean_steps: &mut u32,
    squares: Squares,
    is_unscaled: bool,
    config: GuardConfig,
    status: RankStatus,
) -> GuardDecision {
    let loss_scale = *scale;
    let norm = unscaled_norm(squares, if is_unscaled { 1.0 } else { loss_scale });
    if status == RankStatus::Ready {
        adjust(scale, clean_steps, norm.is_finite(), config.schedule);
    }
    let skip = status != RankStatus::Ready || !norm.is_finite();
    let padded = norm + NORM_PADDING as f32;
    let clip = if skip || padded <= config.max_norm {
        Extended::new(1.0)
    } else {
        Extended::new(config.max_norm) / Extended::new(padded)
    };
    let factor = clip / Extended::new(loss_scale);
    GuardDecision { norm, clip_factor: clip.to_f32(), loss_scale, factor, skip, status }
}
