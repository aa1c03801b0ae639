//! Adafactor (Shazeer and Stern, 2018).

use kernwise::{Buffer, Result, Sum, kernel};

use super::common::{decoupled, direction, non_negative};
use crate::norm::euclidean::{Squares, scaled_root, scaled_squares};
use crate::optim::context::Context;
use crate::optim::fuse::fuse;
use crate::optim::param_step::{Hyperparams, ParamStep, weight_squares};
use crate::optim::rule::Rule;
use crate::optim::spec::TransformSpec;
use crate::optim::transform::{Batch, Stack, Transform, directions, unstack};
use crate::optim::update::Update;
use crate::require;

/// Adafactor, with the defaults and arithmetic of PyTorch's. For a matrix it keeps only the mean squared
/// gradient of each row and of each column, so each parameter needs its [shape](crate::optim::Param::shaped).
///
/// It may gain fields, so build it with `..Default::default()`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adafactor {
    /// The greatest size of a step, relative to that of the weights. By default 0.01.
    pub lr: f64,
    /// Step `t` takes a share `t^beta2_decay` of the new squares. By default -0.8.
    pub beta2_decay: f64,
    /// The least denominator, for which `None` is f32's epsilon, and the least size that the weights
    /// count as. By default (`None`, 1e-3).
    pub eps: (Option<f64>, f64),
    /// The root mean square that a tensor's direction is clipped to, 1 or more. By default 1.
    pub d: f64,
    /// The share of each weight that a step removes, before `lr`. By default 0.
    pub weight_decay: f64,
    /// Whether to climb the gradient.
    pub maximize: bool,
}

impl Default for Adafactor {
    fn default() -> Self {
        Self {
            lr: 0.01,
            beta2_decay: -0.8,
            eps: (None, 1e-3),
            d: 1.0,
            weight_decay: 0.0,
            maximize: false,
        }
    }
}

/// What the kernels take, made by [`Rule::settings`].
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    lr: f32,
    beta2_decay: f32,
    eps: [f32; 2],
    d: f32,
    shrink: f32,
    sign: f32,
}

const FACTORS: [&str; 3] = ["row_var", "col_var", "variance"];

/// The last two axes are factored. A tensor with fewer has a plain second moment.
fn factor_shape(factor: usize, shape: &[usize]) -> Option<Vec<usize>> {
    match (FACTORS[factor], shape) {
        ("row_var", [outer @ .., rows, _]) => Some([outer, &[*rows, 1]].concat()),
        ("col_var", [outer @ .., _, columns]) => Some([outer, &[1, *columns]].concat()),
        ("variance", [] | [_]) => Some(shape.to_vec()),
        _ => None,
    }
}

#[kernel]
fn signed_gradient(direction: &mut f32, g: f32, s: Settings, _: Context) {
    *direction = s.sign * g;
}

/// A square is capped where a mean of them might overflow.
#[kernel]
fn share_of_square(g: f32, count: f32) -> f32 {
    (g * g).clamp(0.0, f32::MAX / 4.0) / count
}

#[kernel]
fn share(value: f32, count: f32) -> f32 {
    value / count
}

/// Updates a factor with this step's `mean`, and leaves its new value there too.
#[kernel]
fn average(factor: &mut f32, mean: &mut f32, step: ParamStep, s: Settings) {
    if !step.skip {
        let take = (step.count as f32).powf(s.beta2_decay);
        *factor = take.mul_add(*mean, (1.0 - take) * *factor);
        *mean = *factor;
    }
}

#[kernel]
fn divide(g: &mut f32, variance: f32, eps: f32) {
    *g /= variance.sqrt().max(eps);
}

/// The roots are taken apart, since the variance itself may overflow.
#[kernel]
fn divide_factored(g: &mut f32, row: f32, column: f32, mean_of_rows: f32, eps: f32) {
    *g /= ((row / mean_of_rows.max(eps)).sqrt() * column.sqrt()).max(eps);
}

#[kernel]
fn store_descent(
    step: &mut ParamStep,
    hyper: Hyperparams,
    weights: Squares,
    directions: Squares,
    s: Settings,
) {
    let len: usize = hyper.shape.iter().product();
    let root_mean = |[root, scale]: [f32; 2]| root / (len as f32).sqrt() / scale;
    let [weights, directions] =
        [weights, directions].map(|squares| root_mean(scaled_root(squares)));
    let relative = s.lr.min((step.count as f32).sqrt().recip());
    step.descent = [relative * weights.max(s.eps[1]) / (directions / s.d).max(1.0), s.shrink];
}

/// A stack's shape as that of a number of matrices, unless its tensors have fewer than two axes.
fn as_matrices(stack: &Stack<Settings>) -> Option<[usize; 3]> {
    let &[.., rows, columns] = stack.shape else { return None };
    Some([stack.directions.len() / (rows * columns), rows, columns])
}

/// This step's mean squares, for each of the [`FACTORS`] that the stack's tensors have.
fn mean_squares(stack: &Stack<Settings>) -> Result<[Option<Buffer<f32>>; 3]> {
    let Some(shape) = as_matrices(stack) else {
        return Ok([None, None, Some(share_of_square::map(&stack.directions, 1.0)?)]);
    };
    let grads = stack.directions.shaped(&shape)?;
    let along =
        |axis: usize| share_of_square::reduce_axes::<f32>(Sum, &[axis], &grads, shape[axis] as f32);
    Ok([Some(along(2)?), Some(along(1)?), None])
}

fn divide_stack(stack: &mut Stack<Settings>, factors: &[Option<Buffer<f32>>; 3]) -> Result<()> {
    let (shape, eps, grads) = (as_matrices(stack), stack.settings.eps[0], &mut stack.directions);
    let (Some([count, height, width]), [Some(rows), Some(columns), _]) = (shape, factors) else {
        return divide::launch(grads, factors[2].as_ref(), eps);
    };
    let (rows, columns) = (rows.shaped(&[count, height, 1])?, columns.shaped(&[count, 1, width])?);
    let means = share::reduce_axes::<f32>(Sum, &[1, 2], &rows, height as f32)?;
    let (grads, means) =
        (grads.shaped_mut(&[count, height, width])?, means.shaped(&[count, 1, 1])?);
    divide_factored::launch(grads, rows, columns, means, eps)
}

fn precondition(batch: &mut Batch<Settings>) -> Result<()> {
    let Batch { device, ref mut stacks, ref mut list, ref mut steps, tables, .. } = *batch;
    let mut means = stacks.iter().map(mean_squares).collect::<Result<Vec<_>>>()?;
    for (at, factor) in list.moments.iter_mut().enumerate().take(FACTORS.len()) {
        let stacked = means.iter_mut().zip(&*stacks);
        let stacked =
            stacked.filter_map(|(means, stack)| Some((means[at].as_mut()?, &stack.indices[..])));
        average::launch(
            factor.values(),
            &mut unstack(stacked, steps.len(), device)?,
            &**steps,
            tables.settings,
        )?;
    }
    stacks.iter_mut().zip(&means).try_for_each(|(stack, factors)| divide_stack(stack, factors))?;
    let weights = weight_squares::reduce_each(Sum, &list.weights)?;
    let directions = scaled_squares::reduce_each(Sum, &directions(stacks, steps.len(), device)?)?;
    store_descent::launch(&mut **steps, tables.hyperparams, &weights, &directions, tables.settings)
}

impl Rule for Adafactor {
    const NAME: &str = "Adafactor";
    const UPDATE: Update<Settings> = fuse!(signed_gradient(; Settings)).with_transform(
        TransformSpec { factors: &FACTORS, factor_shape, multiplies: false },
        Transform { run: precondition, has_same_launches: |a, b| a.eps[0] == b.eps[0] },
    );
    type Settings = Settings;

    fn settings(&self) -> Result<Settings> {
        require(self.beta2_decay <= 0.0, || {
            format!("Adafactor's `beta2_decay` is {}; it must be 0 or less", self.beta2_decay)
        })?;
        require(self.d >= 1.0, || format!("Adafactor's `d` is {}; it must be 1 or more", self.d))?;
        let least = non_negative::<Self>("eps", self.eps.0.unwrap_or(f32::EPSILON.into()))?;
        Ok(Settings {
            lr: non_negative::<Self>("lr", self.lr)?,
            beta2_decay: self.beta2_decay as f32,
            // So an `eps` of 0 does not divide 0 by 0.
            eps: [least.max(f32::MIN_POSITIVE.sqrt()), non_negative::<Self>("eps", self.eps.1)?],
            d: self.d as f32,
            shrink: decoupled::<Self>(self.lr, self.weight_decay)?,
            sign: direction(self.maximize),
        })
    }
}
