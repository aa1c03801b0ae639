//! What the device keeps for each tensor: its step count, and its part in the latest step.

#![allow(missing_docs, reason = "public only for the expansion of `fuse!`")]

use kernwise::kernel;

use super::context::{Context, context};
use super::extended::{Extended, narrow};
use super::fuse::LayerSquares;
use super::guard::Verdict;
use crate::norm::euclidean::root;
use crate::random::philox;

pub(super) const FACTOR_RAISE: i32 = 48;

#[kernel]
#[derive(Clone, Copy, Default)]
pub struct Ticket {
    pub context: Context,
    pub skip: bool,
    /// Seeds this step's stochastic rounding.
    pub key: u32,
    /// What each gradient is multiplied by.
    pub(super) factor: f32,
    /// Whether `factor` is too large by `2^FACTOR_RAISE`, since it would not be a normal f32.
    pub(super) is_factor_raised: bool,
    /// A bit for each moment that a step has updated.
    pub(super) used: u32,
}

impl Ticket {
    pub(super) fn after(steps: u32, used: u32) -> Self {
        Self { context: Context { step: steps, ..Context::default() }, used, ..Self::default() }
    }
}

/// What the host asks of a tensor.
#[kernel]
#[derive(Clone, Copy, Default)]
pub(super) struct Order {
    pub has_grad: bool,
    /// A bit for each moment that its group uses.
    pub uses: u32,
    /// `1 − β` for each beta.
    pub shares: [f32; 2],
    /// Gives it random numbers of its own.
    pub stream: [u32; 2],
}

#[kernel]
#[derive(Clone, Copy)]
pub(super) struct Rounding {
    pub seed: [u32; 2],
    pub moment_epsilon: f32,
}

#[kernel]
pub(super) fn tick(ticket: &mut Ticket, order: Order, verdict: Verdict, rounding: Rounding) {
    ticket.skip = verdict.skip || !order.has_grad;
    if ticket.skip {
        return;
    }
    let step = ticket.context.step.saturating_add(1);
    ticket.context =
        context(step, order.uses & !ticket.used, order.shares, rounding.moment_epsilon);
    ticket.key = philox([step, 0, order.stream[0], order.stream[1]], rounding.seed)[0];
    let Extended { fraction, exponent } = verdict.factor;
    ticket.is_factor_raised = exponent < -126;
    let exponent = if ticket.is_factor_raised { exponent + FACTOR_RAISE } else { exponent };
    ticket.factor = narrow(Extended { fraction, exponent });
    ticket.used |= order.uses;
}

#[kernel]
pub(super) fn note_norms(ticket: &mut Ticket, [weights, results]: LayerSquares) {
    ticket.context.weight_norm = root(weights);
    ticket.context.result_norm = root(results);
}
