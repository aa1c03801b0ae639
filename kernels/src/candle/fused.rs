//! An optimizer over candle's variables.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::path::Path;

use candle_core::backprop::GradStore;
use candle_core::{DType, Tensor, Var};
use candle_nn::VarMap;
use kernwise::candle::{borrow, borrow_mut, device, map_like};
use kernwise::{Borrowed, BorrowedMut, Result};

use crate::collective::Collective;
use crate::collective::exchange::with_exchange;
use crate::math::cast;
use crate::optim::schedule_free::evaluation_weights;
use crate::optim::{LearningRate, LossScale, Optimizer, Param, Rule, Step};
use crate::{invalid, prefixed, require};

/// An [`Optimizer`] and the variables that it updates. It is a [`candle_nn::Optimizer`].
///
/// Variables may be any mix of f32, f16 and bf16. Those of an integer type are left out, as candle
/// does, and so in each step are those with no gradient. Tied weights, which are one `Var` given
/// twice, are updated once. Each has its shape, and Muon gets candle's matrix product.
pub struct Fused<R: Rule> {
    optimizer: Optimizer<R>,
    variables: Vec<Variable>,
    /// Whether the variables get the same names in every run, as a checkpoint needs.
    has_lasting_names: bool,
}

struct Variable {
    name: String,
    var: Var,
    weights: BorrowedMut<'static, f32>,
    is_replicated: bool,
}

impl<R: Rule> Fused<R> {
    /// Takes the variables that `map` has now, under their names. Groups and checkpoints go by those.
    pub fn from_varmap(map: &VarMap, optimizer: Optimizer<R>) -> Result<Self> {
        let vars = map.data().lock().map_err(|_| invalid("the `VarMap`'s lock is poisoned"))?;
        Self::from_named(BTreeMap::from_iter(vars.clone()), optimizer)
    }

    /// Takes variables with their names. One that is given twice has its first name.
    pub fn from_named(
        vars: impl IntoIterator<Item = (String, Var)>,
        mut optimizer: Optimizer<R>,
    ) -> Result<Self> {
        let mut seen = HashSet::new();
        let vars =
            vars.into_iter().filter(|(_, var)| !var.dtype().is_int() && seen.insert(var.id()));
        let variables = vars.map(|(name, var)| match borrow_mut(&var) {
            Ok(weights) => Ok(Variable { name, var, weights, is_replicated: false }),
            Err(error) => Err(prefixed(format_args!("cannot train `{name}`"), error)),
        });
        let variables = variables.collect::<Result<Vec<_>>>()?;
        if let Some(first) = variables.first().filter(|_| !optimizer.has_matmul()) {
            optimizer = optimizer.matmul(first.var.device().clone());
        }
        Ok(Self { optimizer, variables, has_lasting_names: true })
    }

    /// For [`apply_sharded`](Self::apply_sharded), picks by name the variables that all ranks have, with
    /// the same gradients. They count once in the norm.
    #[must_use]
    pub fn replicated(mut self, matches: impl Fn(&str) -> bool) -> Self {
        self.variables.iter_mut().for_each(|it| it.is_replicated = matches(&it.name));
        self
    }

    /// [Saves](Optimizer::save) the optimizer's state.
    ///
    /// # Errors
    ///
    /// Also if `new` was given variables out of the order that they were made in, as by
    /// `VarMap::all_vars`. That order may change from run to run, so they need names.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.require_lasting_names().and_then(|()| self.optimizer.save(path))
    }

    /// [Loads](Optimizer::load) the optimizer's state. It needs names as [`save`](Self::save) does.
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.require_lasting_names().and_then(|()| self.optimizer.load(path))
    }

    fn require_lasting_names(&self) -> Result<()> {
        require(self.has_lasting_names, || {
            "a checkpoint would mix up variables whose order may change; name them with \
             `Fused::from_varmap` or `Fused::from_named`"
                .into()
        })
    }

    /// The optimizer, as for [`rule_mut`](Optimizer::rule_mut).
    pub fn optimizer_mut(&mut self) -> &mut Optimizer<R> {
        &mut self.optimizer
    }

    /// New tensors with the [weights to evaluate and publish](evaluation_weights), by name. Only under a
    /// schedule-free rule do they differ from the variables. `VarBuilder::from_tensors` takes them.
    pub fn evaluation_weights(&self) -> Result<HashMap<String, Tensor>> {
        require(
            !self.optimizer.was_loaded_with_other_names(self.variables.iter().map(|it| &*it.name)),
            || {
                "the checkpoint has other names than the variables; use the names that it was saved with".into()
            },
        )?;
        let tensors = self.variables.iter().map(|Variable { name, var, weights, .. }| {
            let tensor = map_like(var, |mut out| match self.optimizer.state_names(name) {
                Some(_) => {
                    evaluation_weights(&self.optimizer, name, weights.view(), out.view_mut())
                }
                None => cast::map_into(out, weights.view()),
            });
            Ok((name.clone(), tensor?))
        });
        tensors.collect()
    }

    /// The loss in f32, times the [current scale](Optimizer::current_scale), with no wait.
    ///
    /// `backward_step` calls this. Call it yourself before a `backward` of your own.
    pub fn scale_loss(&mut self, loss: &Tensor) -> candle_core::Result<Tensor> {
        let scale = Tensor::zeros((), DType::F32, loss.device())?;
        let current = self.optimizer.current_scale(&device(loss.device())?)?;
        cast::map_into(borrow_mut::<f32>(&scale)?, current)?;
        loss.to_dtype(DType::F32)?.broadcast_mul(&scale)
    }

    /// Takes a step, as `step` does, and returns it for its [report](Step::report).
    ///
    /// A gradient that is not contiguous is copied first.
    ///
    /// # Errors
    ///
    /// Also if the loss scale is dynamic, and neither [`scale_loss`](Self::scale_loss) nor
    /// [`current_scale`](Optimizer::current_scale) has ever been called to learn its value.
    pub fn apply(&mut self, grads: &GradStore) -> Result<Step> {
        let grads = self.borrow_grads(grads)?;
        self.optimizer.step(params(&mut self.variables, &grads))
    }

    /// Like [`apply`](Self::apply), as one rank of a [sharded step](Optimizer::step_sharded).
    ///
    /// Each variable is a whole tensor that this rank alone updates, unless it is
    /// [replicated](Self::replicated). Summing the gradients and sending the weights on are up to you.
    pub fn apply_sharded(
        &mut self,
        grads: &GradStore,
        collective: &dyn Collective,
    ) -> Result<Step> {
        // The other ranks must learn of a failure here, or they would wait for ever.
        let grads = self
            .borrow_grads(grads)
            .or_else(|error| with_exchange(collective, &mut None, |_| Err(error)))?;
        let marks = Vec::from_iter(
            self.variables
                .iter()
                .zip(&grads)
                .filter(|it| it.1.is_some())
                .map(|it| it.0.is_replicated),
        );
        let params = params(&mut self.variables, &grads).zip(marks);
        let params = params.map(
            |(param, is_replicated)| if is_replicated { param.replicated() } else { param.whole() },
        );
        self.optimizer.step_sharded(params, collective)
    }

    /// Each variable's gradient, if it has one.
    fn borrow_grads(&self, grads: &GradStore) -> Result<Vec<Option<Borrowed<'static, f32>>>> {
        // A fixed scale is known to the caller, who may have multiplied by it.
        require_scaled(!self.optimizer.unread_loss_scale().is_some_and(LossScale::can_change))?;
        let borrowed = self.variables.iter().map(|Variable { name, var, .. }| {
            let Some(grad) = grads.get(var) else { return Ok(None) };
            require(grad.shape() == var.shape(), || {
                let (ours, theirs) = (var.dims(), grad.dims());
                format!("cannot step: `{name}` has the shape {ours:?} but its gradient {theirs:?}")
            })?;
            borrow(grad)
                .map(Some)
                .map_err(|error| prefixed(format_args!("cannot step `{name}`"), error))
        });
        borrowed.collect()
    }
}

fn params<'a>(
    variables: &'a mut [Variable],
    grads: &'a [Option<Borrowed<'static, f32>>],
) -> impl Iterator<Item = Param<'a>> {
    let pairs = variables.iter_mut().zip(grads);
    pairs.filter_map(|(variable, grad)| {
        Some(
            Param::new(&variable.name, &mut variable.weights, grad.as_ref()?)
                .shaped(variable.var.dims()),
        )
    })
}

fn require_scaled(may_be_scaled: bool) -> Result<()> {
    require(may_be_scaled, || {
        "cannot step: the gradients are not scaled; use `backward_step` or `scale_loss`, or multiply \
         the loss by `current_scale`"
            .into()
    })
}

impl<R: Rule + LearningRate> candle_nn::Optimizer for Fused<R> {
    type Config = Optimizer<R>;

    /// Names the variables by their positions: `0`, `1` and so on.
    fn new(vars: Vec<Var>, optimizer: Optimizer<R>) -> candle_core::Result<Self> {
        // candle's ids count up, but only `Debug` shows them. Length and then text sorts as numbers.
        let age = |variable: &Variable| {
            let id = format!("{:?}", variable.var.id());
            (id.len(), id)
        };
        let mut fused = Self::from_named((0..).map(|at| format!("{at}")).zip(vars), optimizer)?;
        fused.has_lasting_names = fused.variables.is_sorted_by_key(age);
        // The last bits of the norm depend on the order, so it must not be a hash map's.
        fused.variables.sort_by_cached_key(age);
        Ok(fused)
    }

    fn step(&mut self, grads: &GradStore) -> candle_core::Result<()> {
        require_scaled(self.optimizer.unread_loss_scale().is_none())?;
        let step = self.apply(grads)?;
        // There is no other way for the caller to get the error that was asked for.
        if step.reports_errors {
            step.report()?;
        }
        Ok(())
    }

    fn backward_step(&mut self, loss: &Tensor) -> candle_core::Result<()> {
        let grads = self.scale_loss(loss)?.backward()?;
        self.step(&grads)
    }

    fn learning_rate(&self) -> f64 {
        self.optimizer.rule().learning_rate()
    }

    fn set_learning_rate(&mut self, lr: f64) {
        self.optimizer.rule_mut().set_learning_rate(lr);
    }
}

impl<R: Rule + fmt::Debug> fmt::Debug for Fused<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.variables.iter().map(|variable| &variable.name).collect();
        f.debug_struct("Fused")
            .field("optimizer", &self.optimizer)
            .field("variables", &names)
            .finish()
    }
}
