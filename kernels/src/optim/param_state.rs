//! The state that an optimizer keeps beside each tensor of weights: its moments and its low part.

use kernwise::{Buffer, Device, PerTensor, Result, Storage, ViewMut, bf16};

use super::param_step::ParamStep;
use super::registry::ParamRegistry;
use super::rounding::Mode;
use super::step_params::StepParams;

/// The buffers are in the registry's order, and each is allocated when a step first needs it.
pub struct ParamState {
    pub registry: ParamRegistry,
    pub low: Vec<Option<Buffer<i16>>>,
    /// A list for each of the rule's moments.
    pub moments: Vec<Vec<Option<Moment>>>,
    /// Where the buffers are. A checkpoint's stay on the CPU until a step needs them elsewhere.
    pub device: Option<Device>,
}

pub enum Moment {
    Exact(Buffer<f32>),
    Compact(Buffer<bf16>),
}

impl Moment {
    /// The view for the update kernel, which rounds a bf16 moment itself.
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_, f32> {
        match self {
            Self::Exact(buffer) => buffer.view_mut(),
            Self::Compact(buffer) => {
                let mut view = buffer.view_mut();
                view.truncate_bf16();
                view
            }
        }
    }
}

impl ParamState {
    pub fn new(moments: usize) -> Self {
        let moments = (0..moments).map(|_| Vec::new()).collect();
        Self { registry: ParamRegistry::default(), low: Vec::new(), moments, device: None }
    }

    fn copy_to(&self, device: &Device) -> Result<Self> {
        fn copy<S: Storage>(buffer: &Buffer<S>, device: &Device) -> Result<Buffer<S>> {
            device.upload(&buffer.to_vec()?)
        }

        let moment = |moment: &Moment| match moment {
            Moment::Exact(buffer) => copy(buffer, device).map(Moment::Exact),
            Moment::Compact(buffer) => copy(buffer, device).map(Moment::Compact),
        };
        let low = self.low.iter().map(|low| low.as_ref().map(|it| copy(it, device)).transpose());
        let lists = self.moments.iter();
        let moments =
            lists.map(|list| list.iter().map(|it| it.as_ref().map(moment).transpose()).collect());
        let (low, moments) = (low.collect::<Result<_>>()?, moments.collect::<Result<_>>()?);
        Ok(Self { registry: self.registry.clone(), low, moments, device: Some(device.clone()) })
    }

    /// Registers `params`, and gives each an entry in `steps`, its low part, and the moments that
    /// have a bit in `uses`, on the device of `steps`. If memory runs out, nothing has changed.
    pub fn allocate(
        &mut self,
        params: &StepParams,
        steps: &mut PerTensor<ParamStep>,
        mode: Mode,
        uses: u32,
    ) -> Result<()> {
        let device = &steps.device().clone();
        let is_elsewhere = self.device.as_ref() != Some(device);
        let moved = is_elsewhere.then(|| self.copy_to(device)).transpose()?;
        let zeros = |len| match mode {
            Mode::Exact => device.zeros(len).map(Moment::Exact),
            Mode::Compact { .. } => device.zeros(len).map(Moment::Compact),
        };
        let (mut changed, mut moments) = (Vec::new(), Vec::new());
        for (index, layout) in params.layouts() {
            // A low part means nothing beside weights of another type.
            if self.registry.params().get(index).is_none_or(|known| known.layout != layout) {
                let low = mode.has_low_part(layout.dtype).then(|| device.zeros(layout.len));
                changed.push((index, layout, low.transpose()?));
            }
            for (bit, list) in self.moments.iter().enumerate() {
                if uses >> bit & 1 == 1 && list.get(index).is_none_or(Option::is_none) {
                    moments.push((bit, index, zeros(layout.len)?));
                }
            }
        }
        steps.extend_from_slice(&vec![ParamStep::default(); params.new_names.len()])?;

        if let Some(moved) = moved {
            *self = moved;
        }
        self.low.resize_with(params.kinds.len(), || None);
        self.moments.iter_mut().for_each(|list| list.resize_with(params.kinds.len(), || None));
        for (index, layout, low) in changed {
            let name = params.name(index, &self.registry).to_owned();
            self.registry.register(index, &name, layout);
            self.low[index] = low;
        }
        for (bit, index, moment) in moments {
            self.moments[bit][index] = Some(moment);
        }
        Ok(())
    }
}
