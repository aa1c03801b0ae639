//! The decision, made on the device, of whether to take a step and how far to clip it.

use kernwise::kernel;

use crate::clip::clip_factor;
use crate::norm::{Squares, root};

#[kernel]
#[derive(Clone, Copy, Default)]
pub struct Verdict {
    pub norm: f32,
    /// What each gradient is multiplied by.
    pub factor: f32,
    pub skip: bool,
}

/// What the host adds to the decision.
#[kernel]
#[derive(Clone, Copy)]
pub struct Terms {
    pub max_norm: f32,
    /// Whether the update that followed the last decision was queued, and did not fail.
    pub last_update_ran: bool,
}

/// With no guard, `squares` is zero and `max_norm` infinite, which lets every step through.
#[kernel]
pub(super) fn judge(squares: Squares, terms: Terms) -> Verdict {
    let norm = root(squares);
    Verdict { norm, factor: clip_factor(norm, terms.max_norm), skip: !norm.is_finite() }
}

/// A tensor's step count. A step is counted only once its update is known to have run.
#[kernel]
#[derive(Clone, Copy, Default)]
pub(super) struct Steps {
    finished: u32,
    is_taking_one: bool,
}

/// Returns the number, from 1, that this step has if the tensor takes it.
#[kernel]
pub(super) fn advance(steps: &mut Steps, takes_it: bool, terms: Terms) -> u32 {
    let finished =
        steps.finished.saturating_add((steps.is_taking_one && terms.last_update_ran) as u32);
    *steps = Steps { finished, is_taking_one: takes_it };
    finished.saturating_add(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_whose_update_failed_is_taken_again() {
        let mut steps = Steps::default();
        let mut next =
            |last_update_ran| advance(&mut steps, true, Terms { max_norm: 1.0, last_update_ran });
        assert_eq!([next(true), next(true), next(false), next(true)], [1, 2, 2, 3]);
    }
}
