//! A step: reduce the gradients, decide on the device, update.

use std::fmt;
use std::sync::Arc;

use kernwise::{Device, PerTensor, Result, Scalar, Sum};

use super::guard::{Terms, Verdict};
use super::report::Outcome;
use super::roster::{Roster, Seating};
use super::rule::{Given, Rule};
use super::{Param, Report, SkipReason, Step};
use crate::clip::checked_limit;
use crate::norm::{Squares, sorted_square};

/// Applies a rule, such as [`AdamW`](super::AdamW), to named parameters, and keeps its state.
///
/// It lives on the device of its first step. Weights are read and written in their own storage
/// type, so an update below half the last bit of an f16 or bf16 weight is rounded away.
pub struct Optimizer<R: Rule> {
    rule: R,
    max_norm: Option<f64>,
    roster: Roster,
    resident: Option<Resident<R>>,
}

/// What stays on the device between steps, apart from the moments.
struct Resident<R: Rule> {
    device: Device,
    clocks: PerTensor<R::Clock>,
    squares: Scalar<Squares>,
    last_update_ran: bool,
    /// These two are beside their copies on the host, so that only a change is uploaded.
    hyper: (R::Hyper, Scalar<R::Hyper>),
    has_grad: (Vec<bool>, PerTensor<bool>),
    /// The latest steps' verdicts. One that no [`Step`] still holds is used again.
    verdicts: Vec<Arc<Scalar<Verdict>>>,
}

impl<R: Rule> Optimizer<R> {
    /// Makes an optimizer with no state. The rule's settings are checked at each step.
    pub fn new(rule: R) -> Self {
        Self { rule, max_norm: None, roster: Roster::default(), resident: None }
    }

    /// Clips the L2 norm of all gradients together, as [`clip_grad_norm`](crate::clip_grad_norm)
    /// does, and skips a step whose norm is not finite.
    ///
    /// The factor is applied inside the update, so the gradients themselves are left as they are.
    #[must_use]
    pub fn clip_norm(self, max_norm: impl Into<f64>) -> Self {
        Self { max_norm: Some(max_norm.into()), ..self }
    }

    /// The rule's settings.
    pub fn rule(&self) -> &R {
        &self.rule
    }

    /// The rule's settings, to change between steps. A change compiles nothing.
    pub fn rule_mut(&mut self) -> &mut R {
        &mut self.rule
    }

    /// Queues an update of `params`, and returns without waiting for it.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, a name appears twice, or a tensor's length or device is not
    /// what it should be. Nothing has changed then.
    pub fn step<'a>(&mut self, params: impl IntoIterator<Item = Param<'a>>) -> Result<Step> {
        let hyper = self.rule.hyper()?;
        let max_norm = self.max_norm.map(|limit| checked_limit("max_norm", limit)).transpose()?;
        let mut params = params.into_iter().peekable();
        let Some(first) = params.peek() else {
            let report =
                Report { grad_norm: max_norm.map(|_| 0.0), skipped: Some(SkipReason::Empty) };
            return Ok(Step(Outcome::Known(report)));
        };
        let device =
            self.resident.as_ref().map_or(first.weights.device(), |known| &known.device).clone();
        let seating = self.roster.seat(params, &device)?;
        let verdict = device.batch(|| self.queue(seating, &device, hyper, max_norm))?;
        Ok(Step(match max_norm {
            Some(_) => Outcome::OnDevice(verdict),
            None => Outcome::Known(Report { grad_norm: None, skipped: None }),
        }))
    }

    fn queue(
        &mut self,
        seating: Seating,
        device: &Device,
        hyper: R::Hyper,
        max_norm: Option<f32>,
    ) -> Result<Arc<Scalar<Verdict>>> {
        let newcomers = self.roster.newcomers(&seating, R::MOMENTS)?;
        let resident = match &mut self.resident {
            Some(resident) => resident,
            vacant => vacant.insert(Resident::new(device, hyper)?),
        };
        resident.refresh(hyper, seating.attendance())?;
        resident.clocks.extend_from_slice(&vec![R::Clock::default(); newcomers.len()])?;
        self.roster.admit(newcomers);

        let mut verdict = resident.spare_verdict()?;
        let lists = self.roster.lists(seating, R::MOMENTS, device);
        let Resident { clocks, squares, hyper: (_, hyper), has_grad: (_, has_grad), .. } = resident;
        if max_norm.is_some() {
            sorted_square::reduce_into(&mut *squares, Sum, &lists.grads)?;
        }
        let max_norm = max_norm.unwrap_or(f32::INFINITY);
        let terms = Terms { max_norm, last_update_ran: resident.last_update_ran };
        R::tick(&mut verdict, clocks, Given { has_grad, squares, terms, hyper })?;
        let updated = R::update(lists, clocks, &verdict, hyper);
        resident.last_update_ran = updated.is_ok();
        updated?;

        let verdict = Arc::new(verdict);
        resident.verdicts.push(verdict.clone());
        Ok(verdict)
    }
}

impl<R: Rule> Resident<R> {
    fn new(device: &Device, hyper: R::Hyper) -> Result<Self> {
        Ok(Self {
            device: device.clone(),
            clocks: device.per_tensor(&[])?,
            squares: device.scalar(Squares::default())?,
            last_update_ran: true,
            hyper: (hyper, device.scalar(hyper)?),
            has_grad: (Vec::new(), device.per_tensor(&[])?),
            verdicts: Vec::new(),
        })
    }

    fn refresh(&mut self, hyper: R::Hyper, has_grad: Vec<bool>) -> Result<()> {
        if self.hyper.0 != hyper {
            self.hyper.1.write(hyper)?;
            self.hyper.0 = hyper;
        }
        if self.has_grad.0.len() != has_grad.len() {
            self.has_grad.1 = self.device.per_tensor(&has_grad)?;
        } else if self.has_grad.0 != has_grad {
            self.has_grad.1.write(&has_grad)?;
        }
        self.has_grad.0 = has_grad;
        Ok(())
    }

    fn spare_verdict(&mut self) -> Result<Scalar<Verdict>> {
        /// Enough for a caller who reads each report a few steps late.
        const MOST_KEPT: usize = 8;

        let spare = self.verdicts.iter().position(|verdict| Arc::strong_count(verdict) == 1);
        let oldest = (self.verdicts.len() >= MOST_KEPT).then_some(0);
        let reused =
            spare.or(oldest).and_then(|index| Arc::into_inner(self.verdicts.remove(index)));
        reused.map_or_else(|| self.device.scalar(Verdict::default()), Ok)
    }
}

impl<R: Rule + fmt::Debug> fmt::Debug for Optimizer<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Optimizer")
            .field("rule", &self.rule)
            .field("max_norm", &self.max_norm)
            .finish_non_exhaustive()
    }
}
