//! The optimizer's settings, and the checks before a step.

use std::fmt;
use std::path::Path;

use kernwise::{Buffer, Device, Error, Result, Scalar};

use super::groups::Groups;
use super::guard::Guard;
use super::resident::Resident;
use super::roster::Roster;
use super::seats::Seats;
use super::state::{Mode, State};
use super::{LossScale, Param, Rule, Step, checkpoint};
use crate::collective::Collective;
use crate::collective::poll::{self, Poll, Stance};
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
    /// Whether `current_scale` has been called since the loss scale was chosen.
    has_shown_scale: bool,
    /// Until the optimizer has learnt its device, this waits on the CPU.
    resident: Option<Resident<R::Settings>>,
    knows_device: bool,
    /// What to compare a checkpoint with, while the roster is that of another checkpoint.
    met_before_loading: Roster,
    /// Kept, since a step that is being captured in a CUDA graph cannot make a buffer.
    poll_slots: Option<Buffer<f32>>,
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
            has_shown_scale: false,
            resident: None,
            knows_device: false,
            met_before_loading: Roster::default(),
            poll_slots: None,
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
        self.has_shown_scale &= self.guard.loss_scale == Some(scale);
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
        *self.groups.adjuster(index).ok_or_else(|| no_group(index))? = Box::new(adjust);
        Ok(())
    }

    /// The names in a [group](Self::group), among the parameters that have been in a step or a loaded
    /// checkpoint. After a step, an empty group is likely to have a misspelt name, or to be covered
    /// by an earlier group.
    ///
    /// # Errors
    ///
    /// If there is no such group.
    pub fn group_members(&self, index: usize) -> Result<Vec<&str>> {
        if !self.groups.contains(index) {
            return Err(no_group(index));
        }
        let members = self.resident.iter().flat_map(|resident| resident.state.roster.members());
        let names = members.map(|member| member.name.as_str());
        Ok(names.filter(|name| self.groups.group_of(name) == Some(index)).collect())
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
        let advice = "ask for its scale there";
        self.settle_on(device, advice)?;
        self.has_shown_scale = true;
        Ok(&self.settle_on(device, advice)?.scale)
    }

    fn settle_on(&mut self, device: &Device, advice: &str) -> Result<&State> {
        let resident = Self::up_to_date(&mut self.resident, self.mode, self.guard.schedule()?)?;
        if resident.state.device != *device {
            require(!self.knows_device, || {
                let (home, asked) = (resident.state.device.name(), device.name());
                format!("the optimizer is on {home}, not on {asked}; {advice}")
            })?;
            *resident = Resident::new(resident.state.copy_to(device)?, R::UPDATE)?;
        }
        self.knows_device = true;
        Ok(&resident.state)
    }

    /// Queues an update of `params`, and returns without waiting for it.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, a name or memory appears twice, a tensor's length or device is not what
    /// it should be, or there is no room for the state. If a loss scale or a skip depends on NaNs that the
    /// device [loses](Device::propagates_non_finite). Nothing has changed then.
    ///
    /// If the device fails part of the way through, every later step and save is an error, until a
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
        let mut slots = self.poll_slots.take();
        let step = poll::hold(collective, &mut slots, |poll| {
            self.try_step(params.into_iter(), Some(poll))
        });
        self.poll_slots = slots;
        step.map_err(|error| prefixed("cannot step", error))
    }

    fn try_step<'a>(
        &mut self,
        params: impl Iterator<Item = Param<'a>>,
        poll: Option<&mut Poll>,
    ) -> Result<Step> {
        let mut params = params.peekable();
        let stance = match params.peek() {
            _ if self.skips_next => Stance::Skipping,
            None => Stance::Empty,
            Some(_) => Stance::Ready,
        };
        let (groups, terms) = (self.groups.resolve()?, self.guard.terms()?);
        if let Some(poll) = &poll {
            self.settle_on(poll.collective.device(), "use a collective on that device")?;
        }
        let first_device = params.peek().map(|first| first.weights.device().clone());
        let is_empty = first_device.is_none();

        let resident = Self::up_to_date(&mut self.resident, self.mode, terms.schedule)?;
        let State { device: home, roster, .. } = &resident.state;
        let device = first_device.filter(|_| !self.knows_device).unwrap_or_else(|| home.clone());
        let needs_non_finite = self.guard.skips_non_finite || self.guard.loss_scale.is_some();
        if needs_non_finite && !device.propagates_non_finite()? {
            let message = format!(
                "the shaders of {device} lose NaNs and infinities, so a step with one would not be \
                 skipped; use another device, or do without `skip_non_finite`, \
                 `error_if_non_finite` and `loss_scale`"
            );
            return Err(kernwise::Error::new(kernwise::ErrorKind::Unsupported, message));
        }
        let seats = Seats::new(roster, params, &device)?;
        if poll.is_some()
            && R::UPDATE.measure.is_some()
            && let Some(name) = seats.first_split(roster)
        {
            return Err(invalid(format!(
                "{} needs the norms of whole tensors, and `{name}` may be a piece of one; give each \
                 tensor to one rank and mark it `whole`, or mark it `replicated`",
                R::NAME
            )));
        }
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
            resident.queue(seats, terms, stance, poll)
        })?;
        // Only now has the batch been submitted.
        resident.is_torn = false;
        self.skips_next = false;
        let (has_norm, reports_errors) = (terms.needs_norm, self.guard.reports_errors);
        Ok(Step { verdict, stance, has_norm, reports_errors })
    }

    /// Waits for the device, and writes the state to a safetensors file: the moments, low bits, step
    /// counts, loss scale and seed. It holds no weights or hyperparameters.
    ///
    /// A file that is already there is replaced only once the new one is whole and on disk. It
    /// keeps its mode, and a symbolic link is followed.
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
            None => {
                self.guard.schedule().and_then(|it| write(&new_state::<R>(None, self.mode, it)?))
            }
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
            let blank =
                new_state::<R>(known.map(|it| &it.device), self.mode, self.guard.schedule()?)?;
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

    /// The loss scale, if there is one and the caller has never asked for its value.
    #[cfg(feature = "candle")]
    pub(crate) fn unread_loss_scale(&self) -> Option<LossScale> {
        self.guard.loss_scale.filter(|_| !self.has_shown_scale)
    }

    /// The resident, made if there is none, and told of settings that were chosen since.
    fn up_to_date(
        resident: &mut Option<Resident<R::Settings>>,
        mode: Mode,
        schedule: LossScale,
    ) -> Result<&mut Resident<R::Settings>> {
        let resident = match resident {
            Some(resident) => resident,
            vacant => {
                vacant.insert(Resident::new(new_state::<R>(None, mode, schedule)?, R::UPDATE)?)
            }
        };
        whole(resident)?;
        resident.state.follow(mode, schedule)?;
        Ok(resident)
    }
}

fn no_group(index: usize) -> Error {
    invalid(format!("there is no group {index}; they are numbered from 0"))
}

/// It waits on the CPU if the device is not known.
fn new_state<R: Rule>(device: Option<&Device>, mode: Mode, schedule: LossScale) -> Result<State> {
    let device = device.cloned().map_or_else(|| Device::open("cpu"), Ok)?;
    State::new(&device, R::UPDATE.moments.len(), mode, schedule)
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
