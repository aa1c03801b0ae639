//! Reads a checkpoint of any version.

use kernwise::{Buffer, Device, Result, Storage};

use super::file::{Element, Reader, Source};
use super::header::{Header, SavedParam, damaged, missing};
use crate::optim::device_state::DeviceState;
use crate::optim::moment::{Moment, scales_of};
use crate::optim::param::{ParamLayout, Treatment, fills};
use crate::optim::param_state::ParamState;
use crate::optim::param_step::ParamStep;
use crate::optim::quantize::BLOCK;
use crate::optim::rounding::Precision;
use crate::optim::spec::RuleSpec;
use crate::{invalid, require};

/// Reads a checkpoint into a new `state`, and returns the parameters' buffers, on its device.
pub fn load(
    state: &mut DeviceState,
    rules: &[RuleSpec],
    takes_scale: bool,
    source: &mut dyn Source,
) -> Result<ParamState> {
    let mut file = Reader::open(source)?;
    let header = Header::read(&file)?;
    // Damage to the list is reported last, in case a more exact cause is found.
    let are_params_whole = header.version == 1 || file.read_checksums()?;
    let (saved, own) = (&header.rule, rules[0].name);
    require(saved == own, || format!("it is from {saved}, not {own}; load it with that rule"))?;
    let (saved, own) = (header.precision, state.mode.precision);
    require(saved == own, || match (saved, saved.name(), own.name()) {
        (Precision::Exact, _, own) => format!("it is not {own}; load it without calling `{own}`"),
        (_, saved, _) => format!("it is {saved}; call `{saved}` before loading it"),
    })?;
    if saved != Precision::Exact {
        state.mode.seed = read_scalar::<i64>(&mut file, "seed")? as u64;
    }
    if let Some(scale) = file.scalar::<f32>("loss_scale")? {
        require(takes_scale, || "it has a loss scale; call `loss_scale` before loading it".into())?;
        if !(scale > 0.0 && scale.is_finite()) {
            return Err(damaged(&format!("its loss scale is {scale}")));
        }
        state.scale.write(state.schedule.bounded(scale))?;
        state.clean_steps.write(read_count(&mut file, "clean_steps")?)?;
    }

    let mut tensors = ParamState { device: Some(state.device.clone()), ..ParamState::default() };
    tensors.make_room(header.params.len(), rules);
    let mut steps = Vec::new();
    for (index, saved) in header.params.iter().enumerate() {
        let layout = layout(saved, &header, rules)?;
        if tensors.registry.index_of(&saved.name).is_some() {
            return Err(damaged(&format!("it lists `{}` twice", saved.name)));
        }
        tensors.registry.register(index, &saved.name, layout);
        saved.shape.iter().for_each(|shape| tensors.registry.set_shape(index, shape));
        let mut param = ParamReader { file: &mut file, device: &state.device, saved };
        steps.push(param.read(&rules[layout.treatment.rule as usize], index, &mut tensors)?);
    }
    if let Some(name) = file.unread().next() {
        return Err(damaged(&format!("{} keeps nothing like its `{name}`", header.rule)));
    }
    if !are_params_whole {
        return Err(damaged("its `params` do not match their checksum; use another copy"));
    }
    state.workspace.steps = state.device.per_tensor(&steps)?;
    Ok(tensors)
}

fn layout(saved: &SavedParam, header: &Header, rules: &[RuleSpec]) -> Result<ParamLayout> {
    let (name, wanted) = (&saved.name, saved.rule.as_ref().unwrap_or(&header.rule));
    let rule = rules.iter().position(|rule| rule.name == wanted).ok_or_else(|| {
        invalid(format!(
            "its `{name}` is from {wanted}; add that rule with `group_with` before loading it"
        ))
    })?;
    let shape = saved.shape.as_deref();
    if shape.is_some_and(|shape| !fills(saved.len, shape))
        || rules[rule].check_shape(name, shape).is_err()
    {
        return Err(damaged(&format!("`{name}` cannot have its shape")));
    }
    let treatment =
        Treatment { rule: rule as u32, precision: saved.mode.unwrap_or(header.precision) };
    Ok(ParamLayout { len: saved.len, dtype: saved.dtype, treatment })
}

fn read_scalar<T: Element>(file: &mut Reader, name: &str) -> Result<T> {
    file.scalar(name)?.ok_or_else(|| missing(name))
}

fn read_count(file: &mut Reader, name: &str) -> Result<u32> {
    let count: i64 = read_scalar(file, name)?;
    count.try_into().map_err(|_| damaged(&format!("`{name}` is {count}")))
}

struct ParamReader<'a, 'f> {
    file: &'a mut Reader<'f>,
    device: &'a Device,
    saved: &'a SavedParam,
}

impl ParamReader<'_, '_> {
    /// Fills in the buffers of the parameter that is registered at `index`, and returns its other state.
    fn read(
        &mut self,
        rule: &RuleSpec,
        index: usize,
        tensors: &mut ParamState,
    ) -> Result<ParamStep> {
        let (saved, param) = (self.saved, &tensors.registry.params()[index]);
        let (precision, mut step) = (param.layout.treatment.precision, ParamStep::default());
        let low =
            precision.has_low_part(saved.dtype).then(|| self.buffer("low_part", param.dims()));
        tensors.low[index] = low.transpose()?;
        for (bit, (key, kind)) in rule.tensors().enumerate() {
            let is_in = |names: &[String]| names.iter().any(|name| name == key);
            if let Some(shape) = rule.shape_of(bit, param.dims()).filter(|_| is_in(&saved.moments))
            {
                tensors.moments[bit][index] =
                    Some(self.moment(key, &shape, precision.of_moment(kind))?);
                step.used |= u32::from(!is_in(&saved.unused)) << bit;
            }
        }
        for (key, value) in rule.scalars.iter().zip(&mut step.scalars) {
            *value = read_scalar(self.file, &format!("{}.{key}", saved.name))?;
        }
        step.count = read_count(self.file, &format!("{}.step", saved.name))?;
        Ok(step)
    }

    fn moment(&mut self, key: &str, shape: &[usize], precision: Precision) -> Result<Moment> {
        Ok(match precision {
            Precision::Exact => Moment::Exact(self.buffer(key, shape)?),
            Precision::Compact => Moment::Compact(self.buffer(key, shape)?),
            Precision::Quantized => Moment::Quantized {
                codes: self.buffer(key, shape)?,
                scales: self.buffer(&scales_of(key), &[self.saved.len.div_ceil(BLOCK)])?,
            },
        })
    }

    fn buffer<S: Storage + Element>(&mut self, key: &str, shape: &[usize]) -> Result<Buffer<S>> {
        let name = format!("{}.{key}", self.saved.name);
        self.device.upload(&self.file.tensor(&name, shape)?.ok_or_else(|| missing(&name))?)
    }
}
