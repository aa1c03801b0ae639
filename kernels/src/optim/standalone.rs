//! Contexts for a caller who launches a rule's kernel without an optimizer.

use kernwise::{PerTensor, Result, Tensors, TensorsMut, kernel};

use super::bound_params::ParamList;
use super::context::{Context, context};
use super::param::{Dtype, GradAccess, ParamKind, Placement};
use super::param_step::{LayerSquares, ParamStep};
use super::rule::{Rule, one_minus_betas};
use super::step_params::ParamViews;
use crate::{invalid, require};

impl Context {
    /// The context of step number `step`, to launch a rule's kernel on f32 moments of your own.
    ///
    /// ```
    /// use kernwise::{Device, Unused};
    /// use kernwise_kernels::optim::{AdamW, Context, Rule, adam};
    ///
    /// let device = Device::best()?;
    /// let (mut w, g) = (device.zeros::<f32>(2)?, device.upload(&[3.0_f32, -4.0])?);
    /// let (mut m, mut v) = (device.zeros::<f32>(2)?, device.zeros::<f32>(2)?);
    ///
    /// let rule = AdamW::default();
    /// let (settings, context) = (rule.settings()?, Context::new(&rule, 1)?);
    /// adam::update::launch(&mut w, &g, &mut m, &mut v, Unused, settings, context)?;
    /// assert!((w.to_vec()?[1] - 1e-3).abs() < 1e-9);
    /// # Ok::<(), kernwise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `step` is 0, the rule's betas are out of range, or it needs [`Self::with_norms`].
    pub fn new<R: Rule>(rule: &R, step: u32) -> Result<Self> {
        require(R::UPDATE.sum_squares.is_none(), || {
            format!("{} needs each tensor's norms; use `Context::with_norms`", R::NAME)
        })?;
        Self::without_norms(rule, step)
    }

    /// Like [`new`](Self::new), for a layer-wise rule such as LAMB. It takes the tensors that the
    /// kernel will get, changes none of them, and gives each its context on the device.
    ///
    /// Where a trust ratio of LAMB or LARS is beyond f32's range, the context holds the tensor's
    /// whole learning rate, from this `rule`. So launch with the same settings.
    pub fn with_norms<R: Rule>(
        rule: &R,
        step: u32,
        mut weights: impl TensorsMut<f32>,
        grads: impl Tensors<f32>,
        moments: impl IntoIterator<Item = impl TensorsMut<f32>>,
    ) -> Result<PerTensor<Self>> {
        #[kernel]
        fn unpack(step: ParamStep) -> Context {
            // The caller may edit the norms, or launch with other settings.
            Context { rate: f32::INFINITY, ..step.context }
        }

        let (context, weights) = (Self::without_norms(rule, step)?, weights.views_mut());
        let first =
            weights.first().ok_or_else(|| invalid("there are no weights to take norms of"))?;
        let (device, len) = (first.device().clone(), weights.len());
        let mut contexts = device.per_tensor(&vec![context; len])?;
        if R::UPDATE.sum_squares.is_none() {
            return Ok(contexts);
        }

        let mut moments: Vec<_> = moments.into_iter().collect();
        let (mut given, names) = (moments.iter_mut().map(TensorsMut::views_mut), R::UPDATE.moments);
        let used = names.iter().filter(|name| rule.uses(name)).count();
        require(given.len() == used, || {
            format!("{} uses {used} moments with these settings, not {}", R::NAME, given.len())
        })?;
        let moments = names.iter().map(|name| Some(rule.uses(name).then(|| given.next())??.into()));
        let (dtype, access, placement) = (Dtype::F32, GradAccess::ReadOnly, Placement::Whole);
        let (kind, grads) = (ParamKind { dtype, access, placement }, grads.views());
        let mut list = ParamList::new(ParamViews { kind, weights, grads, grads_mut: Vec::new() });
        list.moments.extend(moments);
        let step = ParamStep { context, factor: 1.0, ..ParamStep::default() };
        let mut steps = device.per_tensor(&vec![step; len])?;
        let settings = device.per_tensor(&vec![rule.settings()?; len])?;
        let mut squares = device.per_tensor(&vec![LayerSquares::default(); len])?;
        R::UPDATE.find_norms(&list, &mut steps, &settings, &mut squares)?;
        unpack::map_into(&mut contexts, &steps)?;
        Ok(contexts)
    }

    fn without_norms(rule: &impl Rule, step: u32) -> Result<Self> {
        require(step > 0, || "cannot take step 0; count steps from 1".into())?;
        let first_uses = if step == 1 { u32::MAX } else { 0 };
        Ok(context(step, first_uses, one_minus_betas(rule)?, f32::EPSILON))
    }
}
