//! The handle to a queued step, and its report.

use std::sync::Arc;

use kernwise::{Error, ErrorKind, Pending, Result, Scalar};

use super::guard::GuardDecision;
use crate::collective::exchange::RankStatus;

/// A step that has been queued. Drop it, or ask for its report now or later.
#[derive(Clone, Debug)]
pub struct Step {
    /// `None` if the step was neither guarded nor sharded, so that the host knows the outcome.
    pub(super) decision: Option<Arc<Scalar<GuardDecision>>>,
    pub(super) status: RankStatus,
    pub(super) has_norm: bool,
    pub(crate) reports_errors: bool,
}

/// What a [`Step`] did.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The L2 norm of all gradients, unscaled and before clipping, if the optimizer clips, scales
    /// the loss or checks for non-finite gradients.
    pub grad_norm: Option<f32>,
    /// What clipping multiplied the gradients by: 1 if they were not clipped.
    pub clip_factor: f32,
    /// What this step's gradients were divided by: 1 if there is no loss scale.
    pub loss_scale: f32,
    /// Why the step changed no weights or moments, if so.
    pub skipped: Option<SkipReason>,
}

/// Why a step changed no weights or moments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SkipReason {
    /// It was given no parameters, on any rank.
    Empty,
    /// The gradients' norm was infinite or NaN.
    NonFinite,
    /// The caller asked, with [`Optimizer::skip_next_step`](super::Optimizer::skip_next_step).
    /// This reason goes before the two above.
    Requested,
    /// The step was sharded, and gave an error on another rank.
    RankFailed,
    /// The step was sharded, and the ranks' guards or loss scales differ.
    RanksDisagree,
}

impl Step {
    /// Says what the step did. If the device decided that, this waits for it.
    ///
    /// # Errors
    ///
    /// If the device fails, or as [`error_if_non_finite`](super::Optimizer::error_if_non_finite)
    /// asked.
    pub fn report(&self) -> Result<Report> {
        self.report_on(self.decision.as_ref().map(|decision| decision.read()).transpose()?)
    }

    /// As [`report`](Self::report), without waiting.
    pub fn report_async(&self) -> Pending<Report> {
        // The copy leaves out the decision, so that a later step can use its memory again.
        let step = Self { decision: None, ..*self };
        match &self.decision {
            Some(decision) => decision.read_async().and_then(move |it| step.report_on(Some(it))),
            None => Pending::ready(step.report_on(None)),
        }
    }

    fn report_on(&self, decision: Option<GuardDecision>) -> Result<Report> {
        let GuardDecision { norm, clip_factor, loss_scale, skip, status, .. } =
            decision.unwrap_or(GuardDecision::unguarded(self.status));
        let skipped = skip.then_some(match status {
            RankStatus::Empty => SkipReason::Empty,
            RankStatus::Ready => SkipReason::NonFinite,
            RankStatus::Skipping => SkipReason::Requested,
            RankStatus::Disagreeing => SkipReason::RanksDisagree,
            RankStatus::Failed => SkipReason::RankFailed,
        });
        if self.reports_errors && skipped == Some(SkipReason::NonFinite) {
            let message = format!(
                "the gradients' norm is {norm}, so the step was skipped; look for the cause with \
                 `tensor_norms`"
            );
            return Err(Error::new(ErrorKind::NonFinite, message));
        }
        Ok(Report { grad_norm: self.has_norm.then_some(norm), clip_factor, loss_scale, skipped })
    }
}
