//! The optimizer's settings, and the checks before a step.

use std::fmt;
use std::path::Path;

use kernwise::{Device, Result, Scalar};

use super::groups::Groups;
use super::guard::Guard;
use super::resident::Resident;
use super::roster::Roster;
use super::seats::Seats;
use super::state::{Mode, State};
use super::{LossScale, Param, Rule, SkipReason, Step, checkpoint};
use crate::{invalid, prefixed, require};

/// Applies a [`Rule`] to named parameters, and keeps its state.
///
/// It lives on the device of its first step. Beside each f16 or bf16 weight it keeps the low bits
/// that rounding dropped, so that training follows the path of f32 weights; or see
/// [`compact`](Self::compact).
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
    groups: Groups<R>,
    guard: Guard,
    mode: Mode,
    skips_next: bool,
    /// Until the optimizer has learnt its device, this waits on the CPU.
    resident: Option<Resident<R::Settings>>,
    knows_device: bool,
    /// What to compare a checkpoint with, while the roster is that of another checkpoint.
    met_before_loading: Roster,
}

impl<R: Rule> Optimizer<R> {
    /// Makes an optimizer with no state. All settings are checked at each step.
    pub fn new(rule: R) -> Self {
        let (groups, guard) = (Groups::new(rule), Guard::default());
        Self {
            groups,
            guard,
            mode: Mode::Exact,
            skips_next: false,
            resident: None,
            knows_device: false,
            met_before_loading: Roster::default(),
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
    #[must_use]
    pub fn loss_scale(mut self, scale: LossScale) -> Self {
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
        self.mode = Mode::Compact { seed };
        self
    }

    /// Adds a group: the parameters whose names `matches` accepts, and no earlier group does.
    ///
    /// At each step the group gets a copy of the [rule](Self::rule), changed by `adjust`. So a
    /// schedule that sets the rule's learning rate reaches every group.
    #[must_use]
    pub fn group(
        mut self,
        matches: impl Fn(&str) -> bool + Send + Sync + 'static,
        adjust: impl Fn(&mut R) + Send + Sync + 'static,
    ) -> Self {
        self.groups.add(Box::new(matches), Box::new(adjust));
        self
    }

    /// Replaces the `adjust` of a [group](Self::group), for one with a schedule of its own.
    ///
    /// # Errors
    ///
    /// If there is no such group. They are numbered from 0, in the order that they were added.
    pub fn set_group(
        &mut self,
        index: usize,
        adjust: impl Fn(&mut R) + Send + Sync + 'static,
    ) -> Result<()> {
        let missing = || invalid(format!("there is no group {index}; they are numbered from 0"));
        *self.groups.adjuster(index).ok_or_else(missing)? = Box::new(adjust);
        Ok(())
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
    /// If a setting is out of range, or needs a moment that the last step did not.
    pub fn upload_settings(&mut self) -> Result<()> {
        let groups = self.groups.resolve()?;
        let Some(resident) = &mut self.resident else { return Ok(()) };
        let members = resident.state.roster.members();
        self.groups.forget_from(members.len());
        let group_of = self.groups.assign(members.iter().map(|member| member.name.as_str()));
        resident.retune(&groups, group_of)
    }

    /// Has the next step change nothing, not even the loss scale. It still reports the norm, and
    /// zeroes the gradients that it is asked to.
    pub fn skip_next_step(&mut self) {
        self.skips_next = true;
    }

    /// What to multiply the next loss by: 1 if there is no [loss scale](Self::loss_scale). As a
    /// kernel's argument it needs no wait.
    ///
    /// # Errors
    ///
    /// If the optimizer is on another device. One that is on none yet settles on this one.
    pub fn current_scale(&mut self, device: &Device) -> Result<&Scalar<f32>> {
        let resident = Self::up_to_date(&mut self.resident, self.mode, &self.guard)?;
        if resident.state.device != *device {
            require(!self.knows_device, || {
                let (home, asked) = (resident.state.device.name(), device.name());
                format!("the optimizer is on {home}, not on {asked}; ask for its scale there")
            })?;
            *resident = Resident::new(resident.state.copy_to(device)?, R::UPDATE)?;
        }
        self.knows_device = true;
        Ok(&resident.state.scale)
    }

    /// Queues an update of `params`, and returns without waiting for it.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, a name or memory appears twice, a tensor's length or device is not what
    /// it should be, or there is no room for the state. Nothing has changed then.
    ///
    /// If the device fails part of the way through, every later step and save is an error, until a
    /// [`load`](Self::load).
    pub fn step<'a>(&mut self, params: impl IntoIterator<Item = Param<'a>>) -> Result<Step> {
        self.try_step(params.into_iter()).map_err(|error| prefixed("cannot step", error))
    }

    fn try_step<'a>(&mut self, params: impl Iterator<Item = Param<'a>>) -> Result<Step> {
        let mut params = params.peekable();
        let first_device = params.peek().map(|first| first.weights.device().clone());
        let is_empty = first_device.is_none();
        let skipped_by_host = self
            .skips_next
            .then_some(SkipReason::Requested)
            .or(is_empty.then_some(SkipReason::Empty));
        let groups = self.groups.resolve()?;
        let terms = self.guard.terms(skipped_by_host.is_some())?;

        let resident = Self::up_to_date(&mut self.resident, self.mode, &self.guard)?;
        let State { device: home, roster, .. } = &resident.state;
        let device = first_device.filter(|_| !self.knows_device).unwrap_or_else(|| home.clone());
        let seats = Seats::new(roster, params, &device)?;
        let members = roster.members().iter().map(|member| member.name.as_str());
        self.groups.forget_from(members.len());
        let group_of = self.groups.assign(members.chain(seats.newcomers.iter().copied()));

        let is_home = device == *home;
        let verdict = device.batch(|| {
            if is_home {
                resident.prepare(&seats, &groups, group_of)?;
            } else {
                let mut moved = Resident::new(resident.state.copy_to(&device)?, R::UPDATE)?;
                moved.prepare(&seats, &groups, group_of)?;
                *resident = moved;
            }
            self.knows_device |= !is_empty;
            resident.queue(seats, terms, skipped_by_host.is_some())
        })?;
        // Only now has the batch been submitted.
        resident.is_torn = false;
        self.skips_next = false;
        Ok(Step { verdict, skipped_by_host, reports_errors: self.guard.reports_errors })
    }

    /// Waits for the device, and writes the state to a safetensors file: the moments, low bits, step
    /// counts, loss scale and seed. It holds no weights or hyperparameters.
    ///
    /// A file that is already there is replaced only once the new one is whole and on disk.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let write = |state: &State| {
            state.check_mode(self.mode)?;
            let schedule = self.guard.loss_scale.map(LossScale::checked).transpose()?;
            let scale = schedule.map(|schedule| state.read_scale(schedule)).transpose()?;
            checkpoint::save::<R>(state, self.mode, scale, path)
        };
        let saved = match &self.resident {
            Some(resident) => whole(resident).and_then(|()| write(&resident.state)),
            None => new_state::<R>(None, self.mode, &self.guard).and_then(|state| write(&state)),
        };
        saved.map_err(|error| prefixed(format_args!("cannot save `{}`", path.display()), error))
    }

    /// Replaces the state with that of a [saved](Self::save) optimizer, from any device.
    ///
    /// # Errors
    ///
    /// If the file is cut short, foreign or newer than this release, or is from another rule, mode
    /// or model. The optimizer is then as it was. One that has met no parameters yet learns of
    /// another model from its next step, which gives the error.
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.load_file(path.as_ref(), true)
    }

    /// Like [`load`](Self::load), for a model that has changed. Parameters that the file lacks
    /// start afresh, those whose storage type has changed lose their low bits, and a loss scale
    /// that the optimizer does not use is dropped. A resized parameter still needs a new name.
    pub fn load_lenient(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.load_file(path.as_ref(), false)
    }

    fn load_file(&mut self, path: &Path, is_strict: bool) -> Result<()> {
        let known = self.resident.as_ref().filter(|_| self.knows_device).map(|it| &it.state);
        let met = known.map(|known| &known.roster).filter(|roster| !roster.is_unconfirmed);
        let met = met.unwrap_or(&self.met_before_loading);
        let load = || {
            let blank = new_state::<R>(known.map(|it| &it.device), self.mode, &self.guard)?;
            let takes_scale = self.guard.loss_scale.is_some() || !is_strict;
            let mut state = checkpoint::load::<R>(blank, takes_scale, path)?;
            if is_strict {
                let members = met.members().iter();
                state.roster.fits(members.map(|member| (member.name.as_str(), member.layout)))?;
            }
            state.roster.is_unconfirmed = is_strict;
            Resident::new(state, R::UPDATE)
        };
        let resident = load()
            .map_err(|error| prefixed(format_args!("cannot load `{}`", path.display()), error))?;
        self.met_before_loading = met.clone();
        self.mode = resident.state.mode;
        self.resident = Some(resident);
        self.groups.forget_from(0);
        Ok(())
    }

    #[cfg(feature = "candle")]
    pub(crate) fn scales_loss(&self) -> bool {
        self.guard.loss_scale.is_some()
    }

    /// The resident, made if there is none, and told of settings that were chosen since.
    fn up_to_date<'a>(
        resident: &'a mut Option<Resident<R::Settings>>,
        mode: Mode,
        guard: &Guard,
    ) -> Result<&'a mut Resident<R::Settings>> {
        let resident = match resident {
            Some(resident) => resident,
            vacant => vacant.insert(Resident::new(new_state::<R>(None, mode, guard)?, R::UPDATE)?),
        };
        whole(resident)?;
        resident.state.follow(mode, guard.schedule()?)?;
        Ok(resident)
    }
}

/// It waits on the CPU if the device is not known.
fn new_state<R: Rule>(device: Option<&Device>, mode: Mode, guard: &Guard) -> Result<State> {
    let device = device.cloned().map_or_else(|| Device::open("cpu"), Ok)?;
    State::new(&device, R::UPDATE.moments.len(), mode, guard.schedule()?)
}

fn whole<S>(resident: &Resident<S>) -> Result<()> {
    require(!resident.is_torn, || {
        "an earlier step failed part of the way through; load the weights and the optimizer from a \
         checkpoint"
            .into()
    })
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
