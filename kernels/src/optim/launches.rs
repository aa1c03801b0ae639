//! A step's launches: reduce the gradients, decide, advance each step count, update the weights.

use std::sync::Arc;

use kernwise::{Result, Scalar, Sum};

use super::bound_params::{BoundParams, Subset};
use super::device_state::{DeviceState, POOLED_DECISIONS};
use super::guard::{GuardConfig, GuardDecision, decide, unscaled_norm};
use super::matmul::MatMul;
use super::param_step::advance;
use crate::collective::exchange::{RankExchange, RankStatus};
use crate::norm::euclidean::{Squares, scaled_squares};

/// Queues a step that has been prepared, and returns the guard's decision if the device makes one.
///
/// It sets `has_begun` at the point after which an error leaves the state half updated.
pub fn queue_step(
    state: &mut DeviceState,
    params: &mut BoundParams,
    (group_of, matmul): (&[usize], Option<&dyn MatMul>),
    (guard, status, mut external_scale): (GuardConfig, RankStatus, Option<Scalar<f32>>),
    mut exchange: Option<&mut RankExchange>,
    has_begun: &mut bool,
) -> Result<Option<Arc<Scalar<GuardDecision>>>> {
    let is_guarded = guard.needs_norm || exchange.is_some() || external_scale.is_some();
    let mut decision = is_guarded.then(|| take_decision(state)).transpose()?;
    let reduced = reduce_grads(
        state,
        params,
        (guard, status, external_scale.as_ref()),
        exchange.as_deref_mut(),
    );
    // After the all-reduce the other ranks step, whatever happens on this one.
    *has_begun = reduced.is_ok() || exchange.is_some_and(|exchange| exchange.has_sent);
    let common_status = reduced?;

    let DeviceState { workspace, scale, clean_steps, table, squares, .. } = state;
    let scale = external_scale.as_mut().unwrap_or(scale);
    let (hyperparams, steps) = (&table.hyperparams, &mut workspace.steps);
    let (squares, seed) = (&*squares, state.mode.key());
    if let Some(out) = &mut decision {
        match &common_status {
            Some(all) => decide::map_into(&mut *out, scale, clean_steps, squares, true, guard, all),
            None => decide::map_into(&mut *out, scale, clean_steps, squares, false, guard, status),
        }?;
        advance::launch(steps, hyperparams, &*out, seed)?;
    } else {
        advance::launch(steps, hyperparams, GuardDecision::unguarded(status), seed)?;
    }
    for lists in params.lists.chunk_by_mut(|a, b| a.kind.rule() == b.kind.rule()) {
        let rule = lists[0].kind.rule();
        table.rules[rule].queue(
            (rule as u32, lists),
            (params.registry, group_of),
            hyperparams,
            matmul,
            workspace,
        )?;
    }
    let decision = decision.map(Arc::new);
    state.decisions.extend(decision.clone().filter(|_| state.decisions.len() < POOLED_DECISIONS));
    Ok(decision)
}

/// Sums the gradients' squares into the state, if the guard needs them. In a sharded step the sum
/// is over all ranks and already unscaled, and this returns the ranks' common status.
fn reduce_grads(
    state: &mut DeviceState,
    params: &mut BoundParams,
    (guard, status, external_scale): (GuardConfig, RankStatus, Option<&Scalar<f32>>),
    exchange: Option<&mut RankExchange>,
) -> Result<Option<Scalar<RankStatus>>> {
    let Some(exchange) = exchange else {
        if guard.needs_norm {
            params.sum_squares(Subset::All, &mut state.squares)?;
        }
        return Ok(None);
    };
    let scale = external_scale.unwrap_or(&state.scale);
    let [shards, replicas] = [Subset::Shards, Subset::Replicas].map(|subset| {
        // The sum of no gradients would be an upload, which a CUDA graph cannot capture.
        if !(guard.needs_norm && params.lists.iter().any(|list| subset.contains(list.kind))) {
            return unscaled_norm::reduce(Sum, Squares::default(), scale);
        }
        params.sum_squares(subset, &mut state.squares)?;
        unscaled_norm::reduce(Sum, &state.squares, scale)
    });
    let settings = [guard.max_norm, f32::from(u8::from(guard.needs_norm))];
    let (norms, status) = exchange.share(&[shards?, replicas?], status, scale, settings)?;
    scaled_squares::reduce_into(&mut state.squares, Sum, norms)?;
    Ok(Some(status))
}

/// Takes a decision that no `Step` holds out of the pool, or else allocates one.
fn take_decision(state: &mut DeviceState) -> Result<Scalar<GuardDecision>> {
    let free = state.decisions.iter().position(|decision| Arc::strong_count(decision) == 1);
    let reused = free.and_then(|index| Arc::into_inner(state.decisions.swap_remove(index)));
    reused.map_or_else(|| state.device.scalar(GuardDecision::unguarded(RankStatus::Empty)), Ok)
}
