//! The optimizer's methods that read and write one parameter's state by name.

use kernwise::{Buffer, Result, View};

use super::moment::moved_to;
use super::optimizer::Optimizer;
use super::param_step::ParamStep;
use super::rule::Rule;
use super::spec::{MomentKind, RuleSpec};
use super::store::Progress;
use crate::math::cast;
use crate::{invalid, prefixed, require};

/// Where a name leads in a parameter's state.
enum Place {
    Tensor { bit: usize, kind: MomentKind, len: usize },
    Scalar(usize),
}

impl<R: Rule> Optimizer<R> {
    /// The names of the state that the optimizer has for the parameter `name`: its rule's moments, as
    /// far as they are [used](Rule::uses), and its scalars. It is `None` for a parameter that has not been
    /// bound, stepped or loaded.
    pub fn state_names(&self, name: &str) -> Option<Vec<&'static str>> {
        let (index, rule) = self.find_param(name).ok()?;
        let tensors = rule.tensors().enumerate();
        let held = tensors.filter(|&(bit, _)| self.param_state.moment(bit, index).is_some());
        Some(held.map(|(_, (key, _))| key).chain(rule.scalars.iter().copied()).collect())
    }

    /// A copy in f32 of one of a parameter's [moments or scalars](Self::state_names). It is on the
    /// optimizer's device, or on the CPU while a loaded optimizer has none.
    ///
    /// ```
    /// use kernwise::Device;
    /// use kernwise_kernels::optim::{AdamW, Optimizer, Param};
    ///
    /// let device = Device::best()?;
    /// let (mut w, dw) = (device.zeros::<f32>(2)?, device.zeros::<f32>(2)?);
    /// let mut optimizer = Optimizer::new(AdamW { betas: (0.5, 0.5), ..AdamW::default() });
    ///
    /// // Binding allocates the state, which is then set as another program left it.
    /// optimizer.bind([Param::new("w", &mut w, &dw)])?;
    /// optimizer.set_state("w", "exp_avg", &[1.0_f32, -2.0])?;
    /// optimizer.set_state("w", "exp_avg_sq", &[1.0_f32, 4.0])?;
    /// optimizer.set_step_count("w", 100)?;
    ///
    /// optimizer.step([Param::new("w", &mut w, &dw)])?;
    /// assert_eq!(optimizer.state("w", "exp_avg")?.to_vec()?, [0.5, -1.0]);
    /// assert_eq!(optimizer.step_count("w")?, 101);
    /// # Ok::<(), kernwise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the optimizer has no such parameter, or no such state for it.
    pub fn state(&self, name: &str, key: &str) -> Result<Buffer<f32>> {
        let read = || match self.find_state(name, key)? {
            (index, Place::Tensor { bit, .. }) => {
                self.param_state.moment(bit, index).expect(IS_HELD).read()
            }
            (index, Place::Scalar(at)) => {
                let device = self.param_state.device.as_ref().expect(IS_HELD);
                device.upload(&[self.steps()?[index].scalars[at]])
            }
        };
        read().map_err(|error| prefixed(format_args!("cannot read `{key}` of `{name}`"), error))
    }

    /// Replaces what [`state`](Self::state) gives, from any device, and waits for the optimizer's.
    /// Compact and quantized moments take the nearest values.
    ///
    /// # Errors
    ///
    /// As for `state`, if the number of values is wrong, or if a quantized moment gets one that is not
    /// finite or is a negative square. Nothing has changed then.
    pub fn set_state<'a>(
        &mut self,
        name: &str,
        key: &str,
        values: impl Into<View<'a, f32>>,
    ) -> Result<()> {
        self.write_state(name, key, values.into())
            .map_err(|error| prefixed(format_args!("cannot set `{key}` of `{name}`"), error))
    }

    /// Waits for the device, and gives the number of steps that have updated the parameter `name`.
    pub fn step_count(&self, name: &str) -> Result<u32> {
        let (index, _) = self.find_param(name)?;
        Ok(self.steps()?[index].count)
    }

    /// Replaces a parameter's [step count](Self::step_count), on which its bias corrections depend.
    pub fn set_step_count(&mut self, name: &str, count: u32) -> Result<()> {
        self.edit_step(self.find_param(name)?.0, |step| step.count = count)
    }

    /// Waits for the device, and gives the name and the progress of each parameter that has state.
    pub fn progress(&self) -> Result<Vec<(&str, Progress)>> {
        let Some(state) = self.lifecycle.state()? else { return Ok(Vec::new()) };
        let params = self.param_state.registry.iter().zip(state.workspace.steps.to_vec()?);
        let all = params.map(|((name, layout), step)| {
            (name, Progress::of_step(step, &self.groups.rules[layout.treatment.rule as usize]))
        });
        Ok(all.collect())
    }

    fn write_state(&mut self, name: &str, key: &str, values: View<f32>) -> Result<()> {
        let (index, place) = self.find_state(name, key)?;
        let len = if let Place::Tensor { len, .. } = place { len } else { 1 };
        require(values.len() == len, || format!("it has {len} values, not {}", values.len()))?;
        let values = cast::map::<f32, f32>(values)?;
        match place {
            Place::Scalar(at) => {
                let value = values.to_vec()?[0];
                self.edit_step(index, |step| step.scalars[at] = value)
            }
            Place::Tensor { bit, kind, .. } => {
                let device = self.param_state.device.as_ref().expect(IS_HELD);
                let values = moved_to(values, device)?;
                self.param_state.moments[bit][index]
                    .as_mut()
                    .expect(IS_HELD)
                    .write(&values, kind)?;
                // Otherwise the next step might take the moment for new, and overwrite it.
                self.edit_step(index, |step| step.used |= 1 << bit)
            }
        }
    }

    fn find_param(&self, name: &str) -> Result<(usize, &RuleSpec)> {
        let registry = &self.param_state.registry;
        let index = registry.index_of(name).ok_or_else(|| {
            invalid(format!(
                "the optimizer has no parameter `{name}`; bind it, step it or load it first"
            ))
        })?;
        Ok((index, &self.groups.rules[registry.params()[index].layout.treatment.rule as usize]))
    }

    fn find_state(&self, name: &str, key: &str) -> Result<(usize, Place)> {
        self.lifecycle.state()?;
        let (index, rule) = self.find_param(name)?;
        let tensor = rule.tensors().enumerate().find_map(|(bit, (own, kind))| {
            self.param_state.moment(bit, index).filter(|_| own == key)?;
            let shape = rule.shape_of(bit, self.param_state.registry.params()[index].dims())?;
            Some(Place::Tensor { bit, kind, len: shape.iter().product() })
        });
        let place = tensor.or(rule.scalars.iter().position(|&own| own == key).map(Place::Scalar));
        let unknown = || {
            let names = self.state_names(name).unwrap_or_default();
            invalid(format!("{} keeps only {names:?} for it; use one of those", rule.name))
        };
        Ok((index, place.ok_or_else(unknown)?))
    }

    fn steps(&self) -> Result<Vec<ParamStep>> {
        self.lifecycle.state()?.expect(IS_HELD).workspace.steps.to_vec()
    }

    fn edit_step(&mut self, index: usize, edit: impl FnOnce(&mut ParamStep)) -> Result<()> {
        let mut steps = self.steps()?;
        edit(&mut steps[index]);
        self.lifecycle.state_mut()?.workspace.steps.write(&steps)
    }
}

const IS_HELD: &str = "the state of a registered parameter has been allocated";
