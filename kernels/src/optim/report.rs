//! What a step did, for whoever asks.

use std::sync::Arc;

use kernwise::{Result, Scalar};

use super::guard::Verdict;

/// A step that has been queued. Drop it, or ask for its report now or later.
#[derive(Clone, Debug)]
pub struct Step(pub(super) Outcome);

#[derive(Clone, Debug)]
pub(super) enum Outcome {
    Known(Report),
    OnDevice(Arc<Scalar<Verdict>>),
}

/// What a [`Step`] did.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The L2 norm of all gradients before clipping, if the optimizer clips.
    pub grad_norm: Option<f32>,
    /// Why the step changed nothing, if so.
    pub skipped: Option<SkipReason>,
}

/// Why a step changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SkipReason {
    /// It was given no parameters.
    Empty,
    /// The gradients' norm was infinite or NaN.
    NonFinite,
}

impl Step {
    /// Says what the step did. If the device decided that, this waits for it.
    pub fn report(&self) -> Result<Report> {
        match &self.0 {
            Outcome::Known(report) => Ok(*report),
            Outcome::OnDevice(verdict) => {
                let Verdict { norm, skip, .. } = verdict.read()?;
                Ok(Report { grad_norm: Some(norm), skipped: skip.then_some(SkipReason::NonFinite) })
            }
        }
    }
}
