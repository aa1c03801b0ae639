//! The optimizer's public methods, and the checks and allocations that bind its parameters.

use std::fmt;

use kernwise::{Buffer, Device, Result, Scalar, View};

use super::bound::BoundOptimizer;
use super::bound_params::BoundParams;
use super::groups::{GroupSettings, Groups};
use super::guard::{Guard, NextStep};
use super::lifecycle::Lifecycle;
use super::loss_scale::LossScale;
use super::matmul::MatMul;
use super::param::Param;
use super::param_state::ParamState;
use super::report::Step;
use super::rounding::{Mode, Precision};
use super::rule::Rule;
use super::step_params::StepParams;
use super::store::{AnyStore, StateStore, Zeros};
use crate::collective::Collective;
use crate::collective::exchange::{RankExchange, with_exchange};
use crate::{invalid, prefixed};

/// Applies a [`Rule`] to named parameters, and keeps its state.
///
/// It lives on the device of its first step. Beside each f16 or bf16 weight it keeps the low bits
/// that rounding dropped, so that training follows the path of f32 weights; or see
/// [`compact`](Self::compact) and [`quantized`](Self::quantized).
///
/// ```
/// use kernwise_kernels::optim::{AdamW, LossScale, Optimizer};
///
/// let optimizer = Optimizer::new(AdamW { lr: 3e-4, ..AdamW::default() })
///     .group(|name| name.ends_with(".bias"), |rule| rule.weight_decay = 0.0)
///     .clip_norm(1.0)
///     .loss_scale(LossScale::dynamic(65536.0));
/// ```
pub struct Optimizer<R: Rule> {
    pub(super) groups: Groups<R>,
    pub(super) guard: Guard,
    pub(super) mode: Mode,
    matmul: Option<Box<dyn MatMul>>,
    store: Box<dyn AnyStore>,
    next: NextStep,
    /// Whether `current_scale` has been called since the loss scale was chosen.
    was_scale_read: bool,
    pub(super) lifecycle: Lifecycle,
    /// The moments are outside `lifecycle`, since bound lists borrow them while that changes.
    pub(super) param_state: ParamState,
    /// The device of the latest `bind`, for the empty views in its lists to borrow.
    bound_device: Option<Device>,
    /// The all-reduce's buffer is kept, since a step cannot allocate during a CUDA graph capture.
    exchange_slots: Option<Buffer<f32>>,
}

impl<R: Rule> Optimizer<R> {
    /// Makes an optimizer with no state. All settings are checked at each step.
    pub fn new(rule: R) -> Self {
        Self {
            groups: Groups::new(rule),
            guard: Guard::default(),
            mode: Mode::EXACT,
            matmul: None,
            store: Box::new(Zeros),
            next: NextStep::default(),
            was_scale_read: false,
            lifecycle: Lifecycle::New(None),
            param_state: ParamState::default(),
            bound_device: None,
            exchange_slots: None,
        }
    }

    /// Clips the L2 norm of all gradients together, as [`clip_grad_norm`](crate::clip_grad_norm)
    /// does, and skips a step whose norm is not finite.
    ///
    /// The factor is applied inside the update, so the gradients themselves are left as they are.
    #[must_use]
    pub fn clip_norm(mut self, max_norm: impl Into<f64>) -> Self {
        self.guard.max_norm = Some(max_norm.into());
        self
    }

    /// Divides the gradients by the [current scale](Self::current_scale), before any clipping, and
    /// skips a step whose norm is not finite.
    ///
    /// Multiplying the loss by that scale is up to the caller. A step cannot tell whether it was.
    #[must_use]
    pub fn loss_scale(mut self, scale: LossScale) -> Self {
        self.was_scale_read &= self.guard.loss_scale == Some(scale);
        self.guard.loss_scale = Some(scale);
        self
    }

    /// Skips a step whose gradients' norm is not finite, with no need to clip or scale.
    #[must_use]
    pub fn skip_non_finite(mut self) -> Self {
        self.guard.skips_non_finite = true;
        self
    }

    /// Skips a step whose gradients' norm is not finite, and has its [`report`](Step::report) give
    /// an error of the kind [`NonFinite`](kernwise::ErrorKind::NonFinite).
    #[must_use]
    pub fn error_if_non_finite(mut self) -> Self {
        self.guard.reports_errors = true;
        self.skip_non_finite()
    }

    /// Keeps the moments in bf16 and no low bits, and rounds moments and 16-bit weights
    /// stochastically. The draws depend on `seed`, the parameter's name and its step count.
    ///
    /// Choose this before the first step or [`load`](Self::load).
    #[must_use]
    pub fn compact(mut self, seed: u64) -> Self {
        self.mode = Mode { precision: Precision::Compact, seed };
        self
    }

    /// Like [`compact`](Self::compact), but keeps each moment in 8 bits, with a scale for each block
    /// of 16. AdamW's state is then 2.125 bytes a parameter.
    ///
    /// A moment is stored to within about 6%, and is right on average. Where one is hundreds of times
    /// smaller than another in its block, its weight learns more slowly. See
    /// [`full_precision`](Self::full_precision) for tensors that are like that.
    #[must_use]
    pub fn quantized(mut self, seed: u64) -> Self {
        self.mode = Mode { precision: Precision::Quantized, seed };
        self
    }

    /// Has the parameters whose names `matches` accepts, such as embeddings, keep f32 moments and low
    /// bits although the optimizer is compact or quantized. They stay in their [groups](Self::group).
    #[must_use]
    pub fn full_precision(
        mut self,
        matches: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.groups.add_full_precision(Box::new(matches));
        self
    }

    /// Gives [`Muon`](super::Muon) its matrix products.
    #[must_use]
    pub fn matmul(mut self, matmul: impl MatMul + 'static) -> Self {
        self.matmul = Some(Box::new(matmul));
        self
    }

    /// Has `store` provide the state of each parameter that the optimizer has none for.
    /// [`load`](Self::load) and its kin do not go through the store, and make buffers of their own.
    #[must_use]
    pub fn state_store(mut self, store: impl StateStore + 'static) -> Self {
        self.store = Box::new(store);
        self
    }

    /// Adds a group: the parameters whose names `matches` accepts, and no earlier group does.
    ///
    /// At each step the group gets a copy of the [rule](Self::rule), changed by `adjust`. So a
    /// schedule that sets the rule's learning rate reaches every group.
    ///
    /// A group may be empty, as on some ranks of a sharded run. [`group_members`](Self::group_members)
    /// shows what it has matched.
    #[must_use]
    pub fn group(
        mut self,
        matches: impl Fn(&str) -> bool + Send + Sync + 'static,
        adjust: impl Fn(&mut R) + Send + Sync + 'static,
    ) -> Self {
        self.groups.add(Box::new(matches), Box::new(adjust));
        self
    }

    /// Adds a [group](Self::group) with another type of rule, which `derive` makes from the main rule at
    /// each step. All rules share one norm, loss scale, skip and checkpoint.
    ///
    /// ```
    /// use kernwise_kernels::optim::{AdamW, Muon, Optimizer};
    ///
    /// let optimizer = Optimizer::new(AdamW { lr: 3e-4, ..AdamW::default() })
    ///     .group_with(|name| name.ends_with("proj.weight"), |adamw| Muon { lr: 50.0 * adamw.lr, ..Muon::default() })
    ///     .clip_norm(1.0);
    /// ```
    #[must_use]
    pub fn group_with<Q: Rule + 'static>(
        mut self,
        matches: impl Fn(&str) -> bool + Send + Sync + 'static,
        derive: impl Fn(&R) -> Q + Send + Sync + 'static,
    ) -> Self
    where
        R: 'static,
    {
        self.groups.add_with(Box::new(matches), derive);
        self
    }

    /// Replaces the `derive` of a [group with a rule of its own](Self::group_with).
    ///
    /// # Errors
    ///
    /// If there is no such group, or it has another type of rule.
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

    /// Replaces the `adjust` of a [group](Self::group), for one with a schedule of its own.
    ///
    /// # Errors
    ///
    /// If there is no such group, or it has another rule. They are numbered from 0, in the order that they were added.
    pub fn set_group(
        &mut self,
        index: usize,
        adjust: impl Fn(&mut R) + Send + Sync + 'static,
    ) -> Result<()> {
        self.groups.set(index, Box::new(adjust))
    }

    /// The names in a [group](Self::group), among the parameters that have been in a step or a loaded
    /// checkpoint. After a step, an empty group is likely to have a misspelt name, or to be covered
    /// by an earlier group.
    ///
    /// # Errors
    ///
    /// If there is no such group.
    pub fn group_members(&self, index: usize) -> Result<Vec<&str>> {
        self.groups.check_index(index)?;
        let names = self.param_state.registry.iter().map(|(name, _)| name);
        Ok(names.filter(|name| self.groups.find(name) == index).collect())
    }

    /// The rule's settings.
    pub fn rule(&self) -> &R {
        &self.groups.rule
    }

    /// The rule's settings, to change between steps. A new learning rate compiles nothing.
    pub fn rule_mut(&mut self) -> &mut R {
        &mut self.groups.rule
    }

    /// Sends changed hyperparameters to the device without taking a step. A step that was captured in
    /// a CUDA graph then replays with them.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or needs a moment or launches that the last step did not.
    /// Muon's `ns_steps` and `ns_coefficients`, and Adafactor's first `eps`, are part of the launches.
    pub fn upload_settings(&mut self) -> Result<()> {
        let groups = self.groups.resolve()?;
        let Ok(state) = self.lifecycle.state_mut() else { return Ok(()) };
        self.groups.assign(&self.param_state.registry);
        state.table.upload_for_replay(&groups, &self.groups.assignment, &self.param_state.registry)
    }

    /// Has the next step change nothing, not even the loss scale. It still reports the norm, and
    /// zeroes the gradients that it is asked to.
    pub fn skip_next_step(&mut self) {
        self.next.is_skipped = true;
    }

    /// Has the next step follow a loss scale that the caller keeps on the device, as PyTorch's `GradScaler`
    /// does. It divides the gradients by `scale` if there is one, and is skipped as
    /// [`NonFinite`](super::SkipReason::NonFinite) unless `found_inf` is 0. Nothing waits.
    ///
    /// It lapses with that step, even one that is refused.
    ///
    /// # Errors
    ///
    /// If the optimizer has a [loss scale](Self::loss_scale) of its own, or unless each view has one
    /// element on a device that [keeps NaNs](Device::propagates_non_finite).
    pub fn unscale_next_step(
        &mut self,
        scale: Option<View<'_, f32>>,
        found_inf: View<'_, f32>,
    ) -> Result<()> {
        self.next.unscale(&self.guard, scale, found_inf)
    }

    /// What to multiply the next loss by: 1 if there is no [loss scale](Self::loss_scale). As a
    /// kernel's argument it needs no wait.
    ///
    /// # Errors
    ///
    /// If the optimizer is on another device. If it has no device yet, it takes this one.
    pub fn current_scale(&mut self, device: &Device) -> Result<&Scalar<f32>> {
        self.lifecycle.configure(self.mode, self.guard.schedule()?)?;
        self.lifecycle.move_to(device, "ask for its scale there")?;
        self.was_scale_read = true;
        Ok(&self.lifecycle.state_mut()?.scale)
    }

    /// Queues an update of `params`, and returns without waiting for it. This [binds](Self::bind)
    /// them and takes one step.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, a name or memory appears twice, a tensor's length, shape or device is not what
    /// it should be, or there is no room for the state. If a loss scale or a skip depends on NaNs that the
    /// device [loses](Device::propagates_non_finite). Nothing has changed then.
    ///
    /// If the device fails part of the way through, or has no room for Muon's or Adafactor's scratch, every later step and save is an error, until a
    /// [`load`](Self::load).
    pub fn step<'a>(&mut self, params: impl IntoIterator<Item = Param<'a>>) -> Result<Step> {
        self.try_step(params.into_iter(), None).map_err(|error| prefixed("cannot step", error))
    }

    /// Like [`step`](Self::step), for one rank's share of the parameters, which may be none.
    ///
    /// The norm, the loss scale and the decision to skip are those of all ranks together, from one
    /// all-reduce. Give all ranks the same guard, and the same seed if they are compact. A parameter
    /// is taken to be a piece of a tensor, unless it is marked as [replicated](Param::replicated) or
    /// [whole](Param::whole).
    ///
    /// # Errors
    ///
    /// As for `step`, or if a layer-wise rule such as LAMB is given a piece. The other ranks do not
    /// hang then: they skip the step, as [`RankFailed`](super::SkipReason::RankFailed).
    pub fn step_sharded<'a>(
        &mut self,
        params: impl IntoIterator<Item = Param<'a>>,
        collective: &dyn Collective,
    ) -> Result<Step> {
        let mut slots = self.exchange_slots.take();
        let step = with_exchange(collective, &mut slots, |exchange| {
            self.try_step(params.into_iter(), Some(exchange))
        });
        self.exchange_slots = slots;
        step.map_err(|error| prefixed("cannot step", error))
    }

    /// Checks `params` and allocates their state once, for any number of steps. That spares each
    /// step the host's work for each tensor, which is most of a step on thousands of small ones.
    ///
    /// It involves no other rank of a sharded run, and takes no step.
    ///
    /// # Errors
    ///
    /// For the same causes as [`step`](Self::step). Nothing has changed then.
    pub fn bind<'a, 'p: 'a>(
        &'a mut self,
        params: impl IntoIterator<Item = Param<'p>>,
    ) -> Result<BoundOptimizer<'a, R>> {
        let bound =
            self.groups.resolve().and_then(|it| self.try_bind(params.into_iter(), &it, None));
        bound.map_err(|error| prefixed("cannot bind", error))
    }

    fn try_step<'a>(
        &mut self,
        params: impl Iterator<Item = Param<'a>>,
        exchange: Option<&mut RankExchange>,
    ) -> Result<Step> {
        let (scale, groups) = (self.next.scale.take(), self.groups.resolve()?);
        let collective = exchange.as_ref().map(|it| it.collective);
        self.try_bind(params, &groups, collective)?.run(&groups, scale, exchange)
    }

    /// A `collective` adds the checks of a sharded step, so that they come before any allocation.
    fn try_bind<'a, 'p: 'a>(
        &'a mut self,
        params: impl Iterator<Item = Param<'p>>,
        groups: &[GroupSettings],
        collective: Option<&dyn Collective>,
    ) -> Result<BoundOptimizer<'a, R>> {
        let Self { lifecycle, param_state, guard, mode, .. } = self;
        lifecycle.configure(*mode, guard.config()?.schedule)?;
        if let Some(collective) = collective {
            lifecycle.move_to(collective.device(), "use a collective on that device")?;
        }
        let mut params = params.peekable();
        let device = lifecycle.device().or(params.peek().map(|it| it.weights.device())).cloned();
        let device = &*self.bound_device.insert(device.map_or_else(|| Device::open("cpu"), Ok)?);
        guard.check_device(device)?;

        let (registry, rules) = (&param_state.registry, &self.groups.rules.clone());
        self.groups.assign(registry);
        let treatment = |index, name: &str| self.groups.treatment(index, name, mode.precision);
        let params =
            StepParams::new(params, (registry, lifecycle.unverified()), rules, treatment, device)?;
        for kind in params.lists.iter().map(|list| list.kind) {
            if collective.is_some() {
                kind.check_sharded(rules, &params.kinds, |index| params.name(index, registry))?;
            }
            let rule = &rules[kind.rule()];
            if rule.transform.is_some_and(|transform| transform.multiplies) {
                let lack = || {
                    invalid(format!(
                        "{} needs matrix products; give the optimizer a `MatMul` with `matmul`",
                        rule.name
                    ))
                };
                self.matmul.as_ref().ok_or_else(lack)?.check_device(device)?;
            }
        }
        let uses = self.groups.assignment.used_moments(groups);

        // The state moves to the parameters' device only if all of it fits there.
        let state = lifecycle.state_mut()?;
        let mut moved = state.copy_to(device)?;
        let state = moved.as_mut().unwrap_or(state);
        if !params.new_shapes.is_empty() {
            state.table.kinds = None;
        }
        let has_first_pass = rules.iter().any(|rule| rule.first_pass.is_some());
        let allocate =
            |steps: &mut _| param_state.allocate(&params, steps, (rules, &uses), &*self.store);
        state.prepare(&params.kinds, (groups, &uses), has_first_pass, allocate)?;
        if params.count > 0 {
            lifecycle.enter_device(moved, None);
        }
        Ok(BoundOptimizer {
            params: BoundParams::new(params, param_state, uses, device),
            matmul: self.matmul.as_deref(),
            groups: &mut self.groups,
            guard,
            next: &mut self.next,
            was_scale_read: &mut self.was_scale_read,
            lifecycle,
            exchange_slots: &mut self.exchange_slots,
        })
    }

    #[cfg(feature = "candle")]
    pub(crate) fn has_matmul(&self) -> bool {
        self.matmul.is_some()
    }

    /// Whether the model lacks some of a checkpoint's names and has others, where a step would refuse that.
    #[cfg(feature = "candle")]
    pub(crate) fn was_loaded_with_other_names<'a>(
        &self,
        names: impl Iterator<Item = &'a str> + Clone,
    ) -> bool {
        let registry = &self.param_state.registry;
        let shared = names.clone().filter(|name| registry.index_of(name).is_some()).count();
        let is_allowed =
            self.lifecycle.unverified().is_none_or(|it| it.allows_changes && shared > 0);
        !is_allowed && shared < names.count() && shared < registry.params().len()
    }

    /// The loss scale, if there is one and the caller has never asked for its value.
    #[cfg(feature = "candle")]
    pub(crate) fn unread_loss_scale(&self) -> Option<LossScale> {
        self.guard.loss_scale.filter(|_| !self.was_scale_read)
    }
}

impl<R: Rule + fmt::Debug> fmt::Debug for Optimizer<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Optimizer")
            .field("rule", self.rule())
            .field("guard", &self.guard)
            .field("mode", &self.mode)
            .finish_non_exhaustive()
    }
}
