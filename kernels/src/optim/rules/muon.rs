//! Muon (Jordan and others, 2024).

use kernwise::{Result, Sum, kernel};

use super::common::{Decay, decay, decoupled, non_negative};
use crate::norm::euclidean::{Squares, scaled_root, scaled_squares};
use crate::optim::context::Context;
use crate::optim::fuse::fuse;
use crate::optim::matmul::{MatMul, Product};
use crate::optim::param_step::{Hyperparams, ParamStep};
use crate::optim::rule::Rule;
use crate::optim::spec::TransformSpec;
use crate::optim::transform::{Batch, Stack, Transform, directions, scratch};
use crate::optim::update::Update;
use crate::require;

/// Muon, with the defaults of PyTorch's: momentum, made nearly orthogonal by Newton–Schulz steps.
///
/// It takes only matrices, each with its [shape](crate::optim::Param::shaped), and needs a
/// [`MatMul`]. Give the other parameters [another rule](crate::optim::Optimizer::group_with).
///
/// It may gain fields, so build it with `..Default::default()`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Muon {
    /// The learning rate. By default 1e-3.
    pub lr: f64,
    /// The share of each weight that a step removes, before `lr`. By default 0.1.
    pub weight_decay: f64,
    /// How much of the momentum a step keeps, in `0..=1`. By default 0.95.
    pub momentum: f64,
    /// Whether to look a step ahead. By default it does.
    pub nesterov: bool,
    /// The `a`, `b` and `c` of a Newton–Schulz step. By default (3.4445, -4.775, 2.0315).
    pub ns_coefficients: (f64, f64, f64),
    /// The least norm that a direction is divided by. By default 1e-7.
    pub eps: f64,
    /// The number of Newton–Schulz steps, below 100. By default 5.
    pub ns_steps: u32,
    /// How a matrix's shape scales its learning rate.
    pub adjust_lr_fn: AdjustLr,
}

/// [`Muon`]'s factor on the learning rate of a matrix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AdjustLr {
    /// `√max(1, rows / columns)`.
    #[default]
    Original,
    /// `0.2 √max(rows, columns)`, with which AdamW's learning rate and weight decay suit Muon too.
    MatchRmsAdamW,
}

impl Default for Muon {
    fn default() -> Self {
        Self {
            lr: 1e-3,
            weight_decay: 0.1,
            momentum: 0.95,
            nesterov: true,
            ns_coefficients: (3.4445, -4.775, 2.0315),
            eps: 1e-7,
            ns_steps: 5,
            adjust_lr_fn: AdjustLr::Original,
        }
    }
}

/// What the kernels take, made by [`Rule::settings`].
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    lr: f32,
    shrink: f32,
    momentum: Decay,
    nesterov: bool,
    coefficients: [f32; 3],
    eps: f32,
    ns_steps: u32,
    matches_adamw: bool,
}

#[kernel]
fn momentum(direction: &mut f32, g: f32, m: &mut f32, s: Settings, _: Context) {
    *m = s.momentum.average(*m, g);
    *direction = if s.nesterov { s.momentum.average(*m, g) } else { *m };
}

/// Divides by the Frobenius norm, so that no singular value is above 1.
#[kernel]
fn normalize(direction: &mut f32, squares: Squares, s: Settings) {
    let [root, scale] = scaled_root(squares);
    *direction *= scale;
    *direction /= root.clamp((s.eps * scale).max(f32::MIN_POSITIVE), f32::INFINITY);
}

#[kernel]
fn combine(y: &mut f32, b: f32, x: f32, a: f32) {
    *y = a.mul_add(x, b * *y);
}

#[kernel]
fn store_descent(step: &mut ParamStep, hyper: Hyperparams, s: Settings) {
    let (rows, columns) = (hyper.shape[0] as f32, hyper.shape[1] as f32);
    let square = if s.matches_adamw { 0.04 * rows.max(columns) } else { (rows / columns).max(1.0) };
    step.descent = [s.lr * square.sqrt(), s.shrink];
}

fn orthogonalize(batch: &mut Batch<Settings>) -> Result<()> {
    let Batch { device, ref mut stacks, ref mut steps, tables, matmul, .. } = *batch;
    let mut all = directions(stacks, steps.len(), device)?;
    let squares = scaled_squares::reduce_each(Sum, &all)?;
    normalize::launch(&mut all, &squares, tables.settings)?;
    let matmul = matmul.expect("binding has checked that there is one");
    stacks.iter_mut().try_for_each(|stack| newton_schulz(stack, matmul))?;
    store_descent::launch(&mut **steps, tables.hyperparams, tables.settings)
}

/// Repeats `X = a X + (b G + c G²) X` with `G = X Xᵀ`, or its transpose if that has a smaller `G`.
fn newton_schulz(stack: &mut Stack<Settings>, matmul: &dyn MatMul) -> Result<()> {
    let Stack { shape, settings, indices, directions: x } = stack;
    let ([a, b, c], batch, [rows, columns]) =
        (settings.coefficients, indices.len(), [shape[0], shape[1]]);
    let (is_tall, side) = (rows > columns, rows.min(columns));
    let square = Product { batch, m: side, n: side, k: side, transposed: [false; 2] };
    let of_gram = Product { k: rows.max(columns), transposed: [is_tall, !is_tall], ..square };
    let new = |len| scratch(x.view(), len);
    let (mut gram, mut next) = (new(batch * side * side)?, new(x.len())?);
    let mut polynomial = new(gram.len())?;
    for _ in 0..settings.ns_steps {
        matmul.matmul(&mut gram, [x, x], of_gram)?;
        matmul.matmul(&mut polynomial, [&gram, &gram], square)?;
        combine::launch(&mut polynomial, c, &gram, b)?;
        let factors = if is_tall { [&*x, &polynomial] } else { [&polynomial, &*x] };
        matmul.matmul(&mut next, factors, Product { m: rows, n: columns, ..square })?;
        combine::launch(&mut *x, a, &next, 1.0)?;
    }
    Ok(())
}

impl Rule for Muon {
    const NAME: &str = "Muon";
    const UPDATE: Update<Settings> = fuse!(momentum(momentum_buffer: Signed; Settings))
        .with_transform(
            TransformSpec { factors: &[], factor_shape: |_, _| None, multiplies: true },
            Transform {
                run: orthogonalize,
                has_same_launches: |a, b| {
                    (a.ns_steps, a.coefficients) == (b.ns_steps, b.coefficients)
                },
            },
        );
    type Settings = Settings;

    fn settings(&self) -> Result<Settings> {
        let coefficients = <[f64; 3]>::from(self.ns_coefficients).map(|it| it as f32);
        require(coefficients.iter().all(|it| it.is_finite()), || {
            format!("Muon's `ns_coefficients` are {:?}; each must be finite", self.ns_coefficients)
        })?;
        require(self.ns_steps < 100, || {
            format!("Muon's `ns_steps` is {}; it must be below 100", self.ns_steps)
        })?;
        Ok(Settings {
            lr: non_negative::<Self>("lr", self.lr)?,
            shrink: decoupled::<Self>(self.lr, self.weight_decay)?,
            momentum: decay::<Self>("momentum", self.momentum)?,
            nesterov: self.nesterov,
            coefficients,
            eps: non_negative::<Self>("eps", self.eps)?,
            ns_steps: self.ns_steps,
            matches_adamw: self.adjust_lr_fn == AdjustLr::MatchRmsAdamW,
        })
    }
}
