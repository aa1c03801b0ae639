//! All that an optimizer carries from step to step, which is what a checkpoint holds.

use kernwise::{Buffer, Device, PerTensor, Result, Scalar, Storage, ViewMut, bf16};

use super::LossScale;
use super::param::{Layout, Stored};
use super::roster::Roster;
use super::seats::Seats;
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
    pub tensors: Tensors,
    pub tickets: PerTensor<Ticket>,
    /// The schedule that the two below have followed.
    pub schedule: LossScale,
    pub scale: Scalar<f32>,
    pub clean_steps: Scalar<u32>,
}

/// What lies beside each tensor of weights. Each is allocated when it is first needed.
pub struct Tensors {
    pub low: Vec<Option<Buffer<i16>>>,
    /// A list for each of the rule's moments.
    pub moments: Vec<Vec<Option<Moment>>>,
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
        let seed = self.seed().unwrap_or(0);
        Rounding { seed: [seed as u32, (seed >> 32) as u32], moment_epsilon }
    }

    pub fn has_low_part(self, stored: Stored) -> bool {
        self == Self::Exact && stored != Stored::F32
    }
}

impl<'a> From<&'a mut Moment> for ViewMut<'a, f32> {
    #[inline]
    fn from(moment: &'a mut Moment) -> Self {
        match moment {
            Moment::Exact(buffer) => buffer.view_mut(),
            Moment::Compact(buffer) => buffer.view_mut(),
        }
    }
}

impl State {
    pub fn new(device: &Device, moments: usize, mode: Mode, schedule: LossScale) -> Result<Self> {
        Ok(Self {
            device: device.clone(),
            mode,
            roster: Roster::default(),
            tensors: Tensors {
                low: Vec::new(),
                moments: (0..moments).map(|_| Vec::new()).collect(),
            },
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
        let low =
            self.tensors.low.iter().map(|low| low.as_ref().map(|it| copy(it, device)).transpose());
        let moments = self.tensors.moments.iter();
        let moments =
            moments.map(|list| list.iter().map(|it| it.as_ref().map(moment).transpose()).collect());
        Ok(Self {
            device: device.clone(),
            roster: self.roster.clone(),
            tensors: Tensors {
                low: low.collect::<Result<_>>()?,
                moments: moments.collect::<Result<_>>()?,
            },
            tickets: device.per_tensor(&self.tickets.to_vec()?)?,
            scale: device.scalar(self.scale.read()?)?,
            clean_steps: device.scalar(self.clean_steps.read()?)?,
            ..*self
        })
    }

    pub fn check_mode(&self, mode: Mode) -> Result<()> {
        require(self.mode == mode || self.tickets.is_empty(), || {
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

    /// Gives each of the step's parameters its low part, and the moments that have a bit in `uses`.
    /// If memory runs out, nothing has changed.
    pub fn provide(&mut self, seats: &Seats, uses: u32) -> Result<()> {
        let (mut changed, mut moments) = (Vec::new(), Vec::new());
        for (place, layout) in seats.layouts() {
            // A low part means nothing beside weights of another type.
            if self.roster.members().get(place).is_none_or(|known| known.layout != layout) {
                let low =
                    self.mode.has_low_part(layout.stored).then(|| self.device.zeros(layout.len));
                changed.push((place, layout, low.transpose()?));
            }
            for (bit, list) in self.tensors.moments.iter().enumerate() {
                if uses >> bit & 1 == 1 && list.get(place).is_none_or(Option::is_none) {
                    moments.push((bit, place, self.moment(layout)?));
                }
            }
        }
        self.tickets.extend_from_slice(&vec![Ticket::default(); seats.newcomers.len()])?;

        let len = seats.kinds.len();
        self.tensors.low.resize_with(len, || None);
        self.tensors.moments.iter_mut().for_each(|list| list.resize_with(len, || None));
        for (place, layout, low) in changed {
            let name = seats.name(place, &self.roster).to_owned();
            self.roster.enter(place, &name, layout);
            self.tensors.low[place] = low;
        }
        for (bit, place, moment) in moments {
            self.tensors.moments[bit][place] = Some(moment);
        }
        self.roster.is_unconfirmed &= seats.lineups.is_empty();
        Ok(())
    }

    fn moment(&self, layout: Layout) -> Result<Moment> {
        match self.mode {
            Mode::Exact => self.device.zeros(layout.len).map(Moment::Exact),
            Mode::Compact { .. } => self.device.zeros(layout.len).map(Moment::Compact),
        }
    }
}
