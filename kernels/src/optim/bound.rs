//! An optimizer with its parameters bound, which takes every step.

use std::fmt;

use kernwise::{Buffer, Device, Result, Scalar, View, ViewMut};

use super::bound_params::BoundParams;
use super::groups::{GroupSettings, Groups};
use super::guard::{Guard, NextStep};
use super::launches::queue_step;
use super::lifecycle::Lifecycle;
use super::matmul::MatMul;
use super::param_list::{GradList, ParamList};
use super::report::Step;
use super::rule::Rule;
use crate::collective::Collective;
use crate::collective::exchange::{RankExchange, RankStatus, with_exchange};
use crate::{invalid, prefixed, require};

/// An [`Optimizer`](super::Optimizer) and the parameters that it was [bound](super::Optimizer::bind)
/// to, which it steps without checking them again.
///
/// Its steps give the same bits as ordinary ones. It borrows the optimizer and the tensors, so read
/// and write those through it. To save a checkpoint or to step other parameters, let it go and bind
/// again afterwards: the optimizer keeps all the state.
///
/// ```
/// use kernwise::{Device, kernel};
/// use kernwise_kernels::optim::{Optimizer, Param, Sgd};
///
/// // The derivative of `(w − 3)² / 2`.
/// #[kernel]
/// fn slope(grad: &mut f32, w: f32) {
///     *grad = w - 3.0;
/// }
///
/// let device = Device::best()?;
/// let (mut w, mut dw) = (device.zeros::<f32>(4)?, device.zeros::<f32>(4)?);
/// let mut optimizer = Optimizer::new(Sgd { lr: 0.5, ..Sgd::default() });
///
/// let mut bound = optimizer.bind([Param::writable("w", &mut w, &mut dw)])?;
/// for _ in 0..2 {
///     let (weights, grads) = bound.weights_and_grads_mut("w")?;
///     slope::launch(grads, weights)?;
///     bound.step()?;
/// }
/// assert_eq!(w.to_vec()?, [2.25; 4]);
/// # Ok::<(), kernwise::Error>(())
/// ```
pub struct BoundOptimizer<'a, R: Rule> {
    pub(super) params: BoundParams<'a>,
    pub(super) groups: &'a mut Groups<R>,
    pub(super) guard: &'a Guard,
    pub(super) next: &'a mut NextStep,
    pub(super) was_scale_read: &'a mut bool,
    pub(super) lifecycle: &'a mut Lifecycle,
    pub(super) matmul: Option<&'a dyn MatMul>,
    pub(super) exchange_slots: &'a mut Option<Buffer<f32>>,
}

impl<R: Rule> BoundOptimizer<'_, R> {
    /// Queues an update of the bound parameters, and returns without waiting for it.
    ///
    /// On a GPU the host's cost does not depend on the number of tensors, after the first step. The
    /// exceptions are Muon, Adafactor, a first pass over 8-bit moments, and the norm of writable
    /// gradients. That is gathered at each step if the
    /// parameters differ in storage type, constructor or placement, or if the optimizer also has
    /// state for parameters that are not bound.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or needs a moment that those at `bind` did not. Nothing has
    /// changed then. A device that fails has the same effect as in an
    /// [ordinary step](super::Optimizer::step).
    pub fn step(&mut self) -> Result<Step> {
        let scale = self.next.scale.take();
        let step = self.groups.resolve().and_then(|groups| self.run(&groups, scale, None));
        step.map_err(|error| prefixed("cannot step", error))
    }

    /// Like [`step`](Self::step), for one rank's share of the parameters, as in
    /// [`Optimizer::step_sharded`](super::Optimizer::step_sharded). Other ranks need not be bound.
    pub fn step_sharded(&mut self, collective: &dyn Collective) -> Result<Step> {
        let mut slots = self.exchange_slots.take();
        let step = with_exchange(collective, &mut slots, |exchange| {
            let (scale, groups) = (self.next.scale.take(), self.groups.resolve()?);
            self.lifecycle.move_to(collective.device(), "use a collective on that device")?;
            let BoundParams { lists, kinds, registry, .. } = &self.params;
            for list in lists {
                list.kind.check_sharded(&self.groups.rules, kinds, |index| registry.name(index))?;
            }
            self.run(&groups, scale, Some(exchange))
        });
        *self.exchange_slots = slots;
        step.map_err(|error| prefixed("cannot step", error))
    }

    /// Uploads the hyperparameters in `groups` if they have changed, and queues the launches. A `scale`
    /// takes the place of the loss scale.
    pub(super) fn run(
        &mut self,
        groups: &[GroupSettings],
        scale: Option<Scalar<f32>>,
        exchange: Option<&mut RankExchange>,
    ) -> Result<Step> {
        #[cfg(feature = "tracing")]
        let _entered = tracing::debug_span!(target: "kernwise", "step", rule = R::NAME).entered();
        let (params, assignment) = (&mut self.params, &self.groups.assignment);
        let (guard, uses) = (self.guard.config()?, assignment.used_moments(groups));
        for ((rule, needed), bound) in self.groups.rules.iter().zip(&uses).zip(&params.uses) {
            if let Some((moment, _)) =
                rule.tensors().nth((needed & !bound).trailing_zeros() as usize)
            {
                return Err(invalid(format!(
                    "the new settings need `{moment}`, which is not bound; call `bind` again"
                )));
            }
        }
        params.select_moments(&uses);
        let status = match params.lists[..] {
            _ if self.next.is_skipped => RankStatus::Skipping,
            [] => RankStatus::Empty,
            _ => RankStatus::Ready,
        };

        let decision = self.lifecycle.run_step(|state, has_begun| {
            if state.table.kinds.is_none() {
                // An optimizer that is bound to no parameters has moved to its device since.
                self.guard.check_device(&state.device)?;
                state.prepare(&params.kinds, (groups, &uses), false, |_| Ok(()))?;
            }
            require(scale.as_ref().is_none_or(|it| *it.device() == state.device), || {
                format!("the optimizer is on {}; put the loss scale there", state.device.name())
            })?;
            state.table.uses = uses;
            state.table.upload(groups, assignment, params.registry)?;
            let host = (&assignment.group_of[..], self.matmul);
            queue_step(state, params, host, (guard, status, scale), exchange, has_begun)
        })?;
        self.next.is_skipped = false;
        let (has_norm, reports_errors) = (guard.needs_norm, self.guard.reports_errors);
        Ok(Step { decision, status, has_norm, reports_errors })
    }

    /// The rule's settings.
    pub fn rule(&self) -> &R {
        &self.groups.rule
    }

    /// The rule's settings, to change between steps. On a GPU, the host's cost of a change grows
    /// only with the number of groups.
    pub fn rule_mut(&mut self) -> &mut R {
        &mut self.groups.rule
    }

    /// As [`Optimizer::set_group`](super::Optimizer::set_group).
    pub fn set_group(
        &mut self,
        index: usize,
        adjust: impl Fn(&mut R) + Send + Sync + 'static,
    ) -> Result<()> {
        self.groups.set(index, Box::new(adjust))
    }

    /// As [`Optimizer::set_group_with`](super::Optimizer::set_group_with).
    pub fn set_group_with<Q: Rule + 'static>(
        &mut self,
        index: usize,
        derive: impl Fn(&R) -> Q + Send + Sync + 'static,
    ) -> Result<()>
    where
        R: 'static,
    {
        self.groups.set_with(index, derive)
    }

    /// As [`Optimizer::upload_settings`](super::Optimizer::upload_settings).
    pub fn upload_settings(&mut self) -> Result<()> {
        let groups = self.groups.resolve()?;
        let Ok(state) = self.lifecycle.state_mut() else { return Ok(()) };
        state.table.upload_for_replay(&groups, &self.groups.assignment, self.params.registry)
    }

    /// As [`Optimizer::skip_next_step`](super::Optimizer::skip_next_step).
    pub fn skip_next_step(&mut self) {
        self.next.is_skipped = true;
    }

    /// As [`Optimizer::unscale_next_step`](super::Optimizer::unscale_next_step).
    pub fn unscale_next_step(
        &mut self,
        scale: Option<View<'_, f32>>,
        found_inf: View<'_, f32>,
    ) -> Result<()> {
        self.next.unscale(self.guard, scale, found_inf)
    }

    /// As [`Optimizer::current_scale`](super::Optimizer::current_scale).
    pub fn current_scale(&mut self, device: &Device) -> Result<&Scalar<f32>> {
        self.lifecycle.move_to(device, "ask for its scale there")?;
        *self.was_scale_read = true;
        Ok(&self.lifecycle.state_mut()?.scale)
    }

    /// The weights of the parameter `name`.
    ///
    /// # Errors
    ///
    /// If no parameter of that name is bound.
    pub fn weights(&self, name: &str) -> Result<View<'_, f32>> {
        let (list, index) = self.params.find(name)?;
        Ok(self.params.lists[list].weights.get(index).expect(LISTS_ARE_PADDED))
    }

    /// The gradient of the parameter `name`.
    ///
    /// # Errors
    ///
    /// If no parameter of that name is bound.
    pub fn grads(&self, name: &str) -> Result<View<'_, f32>> {
        let (list, index) = self.params.find(name)?;
        Ok(self.params.lists[list].grads.as_input().get(index).expect(LISTS_ARE_PADDED))
    }

    /// The gradient of the parameter `name`, to write before the next step.
    ///
    /// # Errors
    ///
    /// If no parameter of that name is bound, or it was made by [`Param::new`](super::Param::new),
    /// whose gradient is read-only.
    pub fn grads_mut(&mut self, name: &str) -> Result<ViewMut<'_, f32>> {
        Ok(self.weights_and_grads_mut(name)?.1)
    }

    /// Both [`weights`](Self::weights) and [`grads_mut`](Self::grads_mut), for a launch that reads
    /// the one and writes the other.
    pub fn weights_and_grads_mut(
        &mut self,
        name: &str,
    ) -> Result<(View<'_, f32>, ViewMut<'_, f32>)> {
        let (list, index) = self.params.find(name)?;
        let ParamList { weights, grads, .. } = &mut self.params.lists[list];
        let (GradList::Writable(grads) | GradList::Zeroed(grads)) = grads else {
            return Err(invalid(format!(
                "the gradients of `{name}` are read-only; bind them with `Param::writable` or \
                 `Param::zeroing`"
            )));
        };
        Ok(weights.get(index).zip(grads.get_mut(index)).expect(LISTS_ARE_PADDED))
    }
}

const LISTS_ARE_PADDED: &str = "each list has an entry for every registered parameter";

impl<R: Rule + fmt::Debug> fmt::Debug for BoundOptimizer<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BoundOptimizer")
            .field("rule", self.rule())
            .field("guard", self.guard)
            .field("params", &self.params.kinds.iter().flatten().count())
            .finish_non_exhaustive()
    }
}
