//! All that an optimizer carries from step to step, which is what a checkpoint holds.

use kernwise::{Buffer, Device, PerTensor, Result, Scalar, Storage, ViewMut, bf16};

use super::LossScale;
use super::param::{Layout, Stored};
use super::roster::{Roster, Seats};
use super::ticket::{Rounding, Ticket};
use crate::require;

/// How weights and moments are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Exact,
    Compact { seed: u64 },
}

pub struct State {
    pub device: Device,
    pub mode: Mode,
    pub roster: Roster,
    /// These two are in the roster's order.
    pub tensors: Vec<Tensors>,
    pub tickets: PerTensor<Ticket>,
    /// The schedule that the two below have followed.
    pub schedule: LossScale,
    pub scale: Scalar<f32>,
    pub clean_steps: Scalar<u32>,
}

/// What lies beside one tensor of weights. Each part is allocated when it is first needed.
#[derive(Default)]
pub struct Tensors {
    pub low: Option<Buffer<i16>>,
    pub moments: Vec<Option<Moment>>,
}

pub enum Moment {
    Exact(Buffer<f32>),
    Compact(Buffer<bf16>),
}

impl Mode {
    pub fn seed(self) -> Option<u64> {
        if let Self::Compact { seed } = self { Some(seed) } else { None }
    }

    pub fn rounding(self) -> Rounding {
        let moment_epsilon = self.seed().map_or(f32::EPSILON, |_| bf16::EPSILON.into());
        Rounding { seed: bytemuck::cast(self.seed().unwrap_or(0)), moment_epsilon }
    }

    pub fn has_low_part(self, stored: Stored) -> bool {
        self == Self::Exact && stored != Stored::F32
    }
}

impl Moment {
    pub fn view_mut(&mut self) -> ViewMut<'_, f32> {
        match self {
            Self::Exact(buffer) => buffer.view_mut(),
            Self::Compact(buffer) => buffer.view_mut(),
        }
    }
}

impl State {
    pub fn new(device: &Device, mode: Mode, schedule: LossScale) -> Result<Self> {
        Ok(Self {
            device: device.clone(),
            mode,
            roster: Roster::default(),
            tensors: Vec::new(),
            tickets: device.per_tensor(&[])?,
            schedule,
            scale: device.scalar(schedule.initial())?,
            clean_steps: device.scalar(0)?,
        })
    }

    pub fn copy_to(&self, device: &Device) -> Result<Self> {
        fn copy<S: Storage>(buffer: &Buffer<S>, device: &Device) -> Result<Buffer<S>> {
            device.upload(&buffer.to_vec()?)
        }

        let moment = |moment: &Moment| match moment {
            Moment::Exact(buffer) => copy(buffer, device).map(Moment::Exact),
            Moment::Compact(buffer) => copy(buffer, device).map(Moment::Compact),
        };
        let tensors = self.tensors.iter().map(|Tensors { low, moments }| {
            let moments = moments.iter().map(|held| held.as_ref().map(moment).transpose());
            let low = low.as_ref().map(|low| copy(low, device)).transpose()?;
            Ok(Tensors { low, moments: moments.collect::<Result<_>>()? })
        });
        Ok(Self {
            device: device.clone(),
            roster: self.roster.clone(),
            tensors: tensors.collect::<Result<_>>()?,
            tickets: device.per_tensor(&self.tickets.to_vec()?)?,
            scale: device.scalar(self.scale.read()?)?,
            clean_steps: device.scalar(self.clean_steps.read()?)?,
            ..*self
        })
    }

    pub fn check_mode(&self, mode: Mode) -> Result<()> {
        require(self.mode == mode || self.tensors.is_empty(), || {
            "the optimizer already has state; call `compact` before the first step or load".into()
        })
    }

    /// The loss scale and its clean steps, which start again if the schedule has been replaced.
    pub fn read_scale(&self, schedule: LossScale) -> Result<(f32, u32)> {
        if self.schedule != schedule {
            return Ok((schedule.initial(), 0));
        }
        Ok((self.scale.read()?, self.clean_steps.read()?))
    }

    /// Takes up settings that were chosen after the state was made.
    pub fn follow(&mut self, mode: Mode, schedule: LossScale) -> Result<()> {
        self.check_mode(mode)?;
        self.mode = mode;
        if self.schedule != schedule {
            self.scale.write(schedule.initial())?;
            self.clean_steps.write(0)?;
            self.schedule = schedule;
        }
        Ok(())
    }

    /// Gives each of the step's parameters its low part, and those of the rule's `count` moments
    /// that have a bit in `uses`. If memory runs out, nothing has changed.
    pub fn provide(&mut self, seats: &Seats, count: usize, uses: u32) -> Result<()> {
        let mut additions = Vec::new();
        for (place, param) in seats.iter().enumerate() {
            let Some(param) = param else { continue };
            let (layout, known) = (param.layout(), self.roster.members().get(place));
            let held = |bit| known.is_some() && Option::is_some(&self.tensors[place].moments[bit]);
            let is_lacking = |bit: usize| uses >> bit & 1 == 1 && !held(bit);
            let is_same = known.is_some_and(|known| known.layout == layout);
            if !is_same || (0..count).any(is_lacking) {
                let moments = (0..count).map(|bit| is_lacking(bit).then(|| self.moment(layout)));
                let needs_low = !is_same && self.mode.has_low_part(layout.stored);
                let added = Tensors {
                    low: needs_low.then(|| self.device.zeros(layout.len)).transpose()?,
                    moments: moments.map(Option::transpose).collect::<Result<_>>()?,
                };
                additions.push((place, param, is_same, added));
            }
        }
        self.tickets
            .extend_from_slice(&vec![Ticket::default(); seats.len() - self.tensors.len()])?;

        for (place, param, is_same, added) in additions {
            self.roster.enter(place, param.name, param.layout());
            let Some(tensors) = self.tensors.get_mut(place) else {
                self.tensors.push(added);
                continue;
            };
            // A low part means nothing beside weights of another type.
            if !is_same {
                tensors.low = added.low;
            }
            for (moment, added) in tensors.moments.iter_mut().zip(added.moments) {
                *moment = moment.take().or(added);
            }
        }
        self.roster.is_unconfirmed &= seats.iter().all(Option::is_none);
        Ok(())
    }

    fn moment(&self, layout: Layout) -> Result<Moment> {
        match self.mode {
            Mode::Exact => self.device.zeros(layout.len).map(Moment::Exact),
            Mode::Compact { .. } => self.device.zeros(layout.len).map(Moment::Compact),
        }
    }
}
