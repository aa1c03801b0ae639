//! Contexts for a caller who launches a rule's kernel without an optimizer.

use std::slice;

use kernwise::{PerTensor, Result, Tensors, TensorsMut, kernel};

use super::context::{Context, context};
use super::param::{GradAccess, ParamKind, Placement, Treatment};
use super::param_list::{MomentList, ParamList};
use super::param_step::{
    FirstPassSums, Hyperparams, ParamStep, Tables, begin, context_of, four_axes,
};
use super::rounding::{Dtype, Precision};
use super::rule::{Rule, one_minus_betas};
use super::step_params::ParamViews;
use super::update::Workspace;
use crate::{invalid, require};

impl Context {
    /// The context of step number `step`, to launch a rule's kernel on f32 moments of your own.
    /// Its length, shape and scalars are zeros, for the caller to set if the rule reads them.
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
        require(R::UPDATE.spec.first_pass.is_none(), || {
            format!("{} needs each tensor's norms; use `Context::with_norms`", R::NAME)
        })?;
        Self::without_norms(rule, step)
    }

    /// Like [`new`](Self::new), for a rule that takes norms or sums, such as LAMB. It takes the tensors that the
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
        fn unpack(step: ParamStep, hyper: Hyperparams) -> Context {
            // The caller may edit the norms, or launch with other settings.
            Context { rate: f32::INFINITY, ..context_of(step, hyper) }
        }

        let (context, weights) = (Self::without_norms(rule, step)?, weights.views_mut());
        let first =
            weights.first().ok_or_else(|| invalid("there are no weights to take norms of"))?;
        let (device, len) = (first.device().clone(), weights.len());
        let flat = |len| Context { len, rank: 1, shape: four_axes(&[len]), ..context };
        let each = Vec::from_iter(weights.iter().map(|tensor| flat(tensor.len())));
        let mut contexts = device.per_tensor(&each)?;
        if R::UPDATE.spec.first_pass.is_none() {
            return Ok(contexts);
        }

        let mut moments: Vec<_> = moments.into_iter().collect();
        let (mut given, names) =
            (moments.iter_mut().map(TensorsMut::views_mut), R::UPDATE.spec.moments);
        let used = names.iter().filter(|(name, _)| rule.uses(name)).count();
        require(given.len() == used, || {
            format!("{} uses {used} moments with these settings, not {}", R::NAME, given.len())
        })?;
        let moments = names.iter().map(|(name, _)| MomentList {
            floats: rule.uses(name).then(|| given.next()).flatten().map(Into::into),
            ..MomentList::default()
        });
        let (dtype, access, placement) = (Dtype::F32, GradAccess::ReadOnly, Placement::Whole);
        let treatment = Treatment { rule: 0, precision: Precision::Exact };
        let (kind, grads) = (ParamKind { dtype, access, placement, treatment }, grads.views());
        let mut list = ParamList::new(ParamViews { kind, weights, grads, grads_mut: Vec::new() });
        list.moments.extend(moments);
        let mut step = ParamStep::default();
        begin(&mut step, context);
        step.factor = 1.0;
        let mut workspace = Workspace {
            steps: device.per_tensor(&vec![step; len])?,
            first_pass_sums: device.per_tensor(&vec![FirstPassSums::default(); len])?,
            totals: device.scalar([0.0; 4])?,
        };
        let settings = device.per_tensor(&vec![rule.settings()?; len])?;
        let hyper = |it: &Context| Hyperparams {
            moment_epsilon: it.moment_epsilon,
            rank: it.rank,
            shape: it.shape,
            ..Hyperparams::default()
        };
        let hyperparams = device.per_tensor(&Vec::from_iter(each.iter().map(hyper)))?;
        let tables = Tables { hyperparams: &hyperparams, settings: &settings };
        R::UPDATE.find_norms(&mut list, &tables, &mut workspace)?;
        R::UPDATE.find_sums((0, slice::from_mut(&mut list)), &tables, &mut workspace)?;
        unpack::map_into(&mut contexts, &workspace.steps, &hyperparams)?;
        Ok(contexts)
    }

    fn without_norms<R: Rule>(rule: &R, step: u32) -> Result<Self> {
        require(R::UPDATE.spec.transform.is_none(), || {
            format!("{} is more than a kernel for one weight; use an `Optimizer`", R::NAME)
        })?;
        require(step > 0, || "cannot take step 0; count steps from 1".into())?;
        let first_uses = if step == 1 { u32::MAX } else { 0 };
        Ok(context(step, first_uses, one_minus_betas(rule)?, f32::EPSILON))
    }
}
