//! The state that an optimizer keeps beside each tensor of weights: its moments and its low part.

use kernwise::{Buffer, Device, PerTensor, Result};

use super::moment::{Moment, download};
use super::param_step::ParamStep;
use super::registry::ParamRegistry;
use super::spec::RuleSpec;
use super::step_params::StepParams;
use super::store::{AnyStore, StateRequest};

/// The buffers are in the registry's order, and each is allocated when a step first needs it.
#[derive(Default)]
pub struct ParamState {
    pub registry: ParamRegistry,
    pub low: Vec<Option<Buffer<i16>>>,
    /// A list for each position among a rule's moments and factors.
    pub moments: Vec<Vec<Option<Moment>>>,
    /// Where the buffers are. A checkpoint's stay on the CPU until a step needs them elsewhere.
    pub device: Option<Device>,
}

async fn await_each<T>(
    list: Vec<Option<impl Future<Output = Result<T>>>>,
) -> Result<Vec<Option<T>>> {
    let mut values = Vec::new();
    for future in list {
        values.push(if let Some(future) = future { Some(future.await?) } else { None });
    }
    Ok(values)
}

impl ParamState {
    fn copy_to(&self, device: &Device) -> Result<Self> {
        let low = self.low.iter().map(|low| low.as_ref().map(|it| it.copy_to(device)).transpose());
        let moment =
            |moment: &Option<Moment>| moment.as_ref().map(|it| it.copy_to(device)).transpose();
        let moments = self.moments.iter().map(|list| list.iter().map(moment).collect());
        let (low, moments) = (low.collect::<Result<_>>()?, moments.collect::<Result<_>>()?);
        Ok(Self { registry: self.registry.clone(), low, moments, device: Some(device.clone()) })
    }

    /// Starts a copy to the CPU device.
    pub fn download(&self) -> impl Future<Output = Result<Self>> + use<> {
        let low: Vec<_> = self.low.iter().map(|low| low.as_ref().map(download)).collect();
        let start = |moment: &Option<Moment>| moment.as_ref().map(Moment::download);
        let lists: Vec<Vec<_>> =
            self.moments.iter().map(|it| it.iter().map(start).collect()).collect();
        let registry = self.registry.clone();
        async move {
            let mut moments = Vec::new();
            for list in lists {
                moments.push(await_each(list).await?);
            }
            let (low, device) = (await_each(low).await?, Some(Device::open("cpu")?));
            Ok(Self { registry, low, moments, device })
        }
    }

    /// Makes a place for the state of `params` parameters under any of these `rules`.
    pub fn make_room(&mut self, params: usize, rules: &[RuleSpec]) {
        let most = rules.iter().map(|rule| rule.tensors().count()).max().unwrap_or(0);
        self.low.resize_with(params, || None);
        self.moments.resize_with(most, Vec::new);
        self.moments.iter_mut().for_each(|list| list.resize_with(params, || None));
    }

    /// One of the moments or factors of the parameter at `index`, if it has been allocated.
    pub fn moment(&self, bit: usize, index: usize) -> Option<&Moment> {
        self.moments.get(bit)?.get(index)?.as_ref()
    }

    /// Registers `params`, and gives each an entry in `steps`, its low part, and the moments that
    /// have a bit in its rule's `uses`, from `store`. If that fails, nothing has changed.
    pub fn allocate(
        &mut self,
        params: &StepParams,
        steps: &mut PerTensor<ParamStep>,
        (rules, uses): (&[RuleSpec], &[u32]),
        store: &dyn AnyStore,
    ) -> Result<()> {
        let device = &steps.device().clone();
        let is_elsewhere = self.device.as_ref() != Some(device);
        let moved = is_elsewhere.then(|| self.copy_to(device)).transpose()?;
        let (mut changed, mut moments, mut new_steps) = (Vec::new(), Vec::new(), Vec::new());
        for (index, layout) in params.layouts() {
            let (known, precision) =
                (self.registry.params().get(index), layout.treatment.precision);
            let (rule, flat) = (layout.treatment.rule as usize, [layout.len]);
            let shape = params.new_shapes.get(&index).map(|shape| &**shape);
            let shape = shape.or(known.map(|known| known.dims())).unwrap_or(&flat);
            let param = params.name(index, &self.registry);
            if known.is_none() {
                new_steps.push(store.progress_of(param)?.to_step(&rules[rule]));
            }
            // A low part means nothing beside weights of another type.
            if known.is_none_or(|known| known.layout != layout) {
                let request = StateRequest { param, key: "low_part", shape, device };
                let low = precision.has_low_part(layout.dtype).then(|| store.i16s(request));
                changed.push((index, layout, low.transpose()?));
            }
            for (bit, (key, kind)) in rules[rule].tensors().enumerate() {
                if uses[rule] >> bit & 1 == 1
                    && self.moment(bit, index).is_none()
                    && let Some(shape) = &rules[rule].shape_of(bit, shape)
                {
                    let request = StateRequest { param, key, shape, device };
                    let moment = Moment::of_store(store, request, precision.of_moment(kind))?;
                    moments.push((bit, index, moment));
                }
            }
        }
        steps.extend_from_slice(&new_steps)?;

        if let Some(moved) = moved {
            *self = moved;
        }
        self.make_room(params.kinds.len(), rules);
        for (index, layout, low) in changed {
            let name = params.name(index, &self.registry).to_owned();
            self.registry.register(index, &name, layout);
            self.low[index] = low;
        }
        for (&index, shape) in &params.new_shapes {
            self.registry.set_shape(index, shape);
        }
        for (bit, index, moment) in moments {
            self.moments[bit][index] = Some(moment);
        }
        Ok(())
    }
}
