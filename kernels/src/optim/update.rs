//! A rule's launches, as `fuse!` makes them, and the order in which a step queues them.

use std::fmt;

use kernwise::{PerTensor, Result, Scalar, Sum, Value};

use super::param_list::ParamList;
use super::param_step::{FirstPassSums, Hyperparams, ParamStep, Tables};
use super::param_step::{add_sums, store_norms, store_totals, sums_of_rule};
use super::spec::{FirstPass, MomentKind, RuleSpec, TransformSpec};
use super::transform::{Apply, StepInputs, Transform, queue_transformed};

type Steps = PerTensor<ParamStep>;
type Gather<S> =
    fn(&mut ParamList, &Steps, &Tables<S>, &mut PerTensor<FirstPassSums>) -> Result<()>;
type StoreNorms<S> = fn(&mut Steps, &PerTensor<FirstPassSums>, &PerTensor<S>) -> Result<()>;
type Spread<S> =
    fn(&mut PerTensor<S>, &mut PerTensor<Hyperparams>, &Scalar<S>, Hyperparams) -> Result<()>;
type Finish<S> = fn(&mut Steps, &Tables<S>, u32) -> Result<()>;

/// A rule's kernel with settings of type `S`, as [`fuse!`](super::fuse) wraps it.
pub struct Update<S> {
    /// It has no name, which is the `Rule`'s.
    pub(super) spec: RuleSpec,
    /// The first pass, and the launch that puts a layer-wise rule's norms in each context.
    gather: Option<Gather<S>>,
    store_norms: StoreNorms<S>,
    /// The launch that copies one group's hyperparameters to each of its tensors.
    pub(super) spread: Spread<S>,
    /// The update launch for each `Precision`, and within that for each `Dtype`.
    apply: [[Apply<S>; 3]; 3],
    pub(super) transform: Option<Transform<S>>,
    /// The launch that updates each tensor's scalars.
    finish: Option<Finish<S>>,
}

/// The values on the device through which a step's launches pass their results.
pub struct Workspace {
    pub steps: Steps,
    pub first_pass_sums: PerTensor<FirstPassSums>,
    pub totals: Scalar<[f32; 4]>,
}

impl<S> Update<S> {
    #[doc(hidden)]
    pub const fn new(
        moments: &'static [(&'static str, MomentKind)],
        scalars: &'static [&'static str],
        first_pass: Option<(FirstPass, Gather<S>)>,
        spread: Spread<S>,
        apply: [[Apply<S>; 3]; 3],
        finish: Option<Finish<S>>,
    ) -> Self {
        let (first_pass, gather) = match first_pass {
            Some((pass, gather)) => (Some(pass), Some(gather)),
            None => (None, None),
        };
        let spec = RuleSpec { name: "", moments, scalars, first_pass, transform: None };
        spec.check_names();
        let store_norms: StoreNorms<S> = |steps, squares, _| store_norms::launch(steps, squares);
        Self { spec, gather, store_norms, spread, apply, transform: None, finish }
    }

    /// Replaces the launch that stores the norms, for a rule that derives a learning rate there.
    pub(super) const fn with_store_norms(self, store_norms: StoreNorms<S>) -> Self {
        Self { store_norms, ..self }
    }

    /// Has the kernel write a direction in place of each weight, for `transform` to turn into a step.
    pub(super) const fn with_transform(self, spec: TransformSpec, transform: Transform<S>) -> Self {
        let spec = RuleSpec { transform: Some(spec), ..self.spec };
        Self { spec, transform: Some(transform), ..self }
    }
}

impl<S: Value> Update<S> {
    /// Queues the update of `lists`, which are those of the rule at this position.
    pub(super) fn queue(
        &self,
        (rule, lists): (u32, &mut [ParamList]),
        tables: &Tables<S>,
        inputs: &StepInputs<S>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        self.find_sums((rule, lists), tables, workspace)?;
        for list in lists {
            self.find_norms(list, tables, workspace)?;
            let apply = &self.apply[list.kind.treatment.precision as usize];
            let steps = &mut workspace.steps;
            match self.transform {
                Some(Transform { run, .. }) => {
                    queue_transformed(list, (apply, run), tables, inputs, steps)
                }
                None => apply[list.kind.dtype as usize](list, steps, tables),
            }?;
        }
        self.finish.map_or(Ok(()), |finish| finish(&mut workspace.steps, tables, rule))
    }

    /// Puts the norms of the list's tensors in their contexts, if the rule is layer-wise.
    pub(super) fn find_norms(
        &self,
        list: &mut ParamList,
        tables: &Tables<S>,
        Workspace { steps, first_pass_sums, .. }: &mut Workspace,
    ) -> Result<()> {
        let Some(gather) = self.gather_of(FirstPass::Norms) else { return Ok(()) };
        gather(list, steps, tables, first_pass_sums)?;
        (self.store_norms)(steps, first_pass_sums, tables.settings)
    }

    /// Puts the sums and the totals in each context, if the rule takes any.
    pub(super) fn find_sums(
        &self,
        (rule, lists): (u32, &mut [ParamList]),
        tables: &Tables<S>,
        Workspace { steps, first_pass_sums, totals }: &mut Workspace,
    ) -> Result<()> {
        let Some(gather) = self.gather_of(FirstPass::Sums) else { return Ok(()) };
        for list in lists {
            gather(list, steps, tables, first_pass_sums)?;
            add_sums::launch(&mut *steps, &*first_pass_sums)?;
        }
        sums_of_rule::reduce_into(&mut *totals, Sum, &*steps, tables.hyperparams, rule)?;
        store_totals::launch(steps, &*totals)
    }

    fn gather_of(&self, pass: FirstPass) -> Option<Gather<S>> {
        self.gather.filter(|_| self.spec.first_pass == Some(pass))
    }
}

impl<S> fmt::Debug for Update<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let moments = Vec::from_iter(self.spec.tensors().map(|(name, _)| name));
        f.debug_struct("Update").field("moments", &moments).finish_non_exhaustive()
    }
}
