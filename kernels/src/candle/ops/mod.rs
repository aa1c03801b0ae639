//! The layers of [`nn`] on candle's tensors, with `candle_nn`'s names and signatures.
//!
//! Unlike candle's fused layers, these have gradients. They take tensors of any strides, on the CPU
//! or on CUDA. A result has its inputs' type, or is f32 if they differ.
//!
//! ```
//! use candle_core::{Device, Var};
//! use kernwise_kernels::candle::ops; // in place of `candle_nn::ops`
//!
//! let device = Device::cuda_if_available(0)?;
//! let (x, weight) = (Var::new(&[[3.0_f32, -3.0]], &device)?, Var::new(&[1.0_f32, 1.0], &device)?);
//! let grads = ops::rms_norm(&x, &weight, 0.0)?.sum_all()?.backward()?;
//! assert_eq!(grads.get(&weight).unwrap().to_vec1::<f32>()?, [1.0, -1.0]);
//! # Ok::<(), candle_core::Error>(())
//! ```

// Each function is `#[inline]`, so that a program compiles only the layers that it calls.

use candle_core::shape::Dim;
use candle_core::{D, DType, Result, Tensor, bail};
use kernwise::candle::{borrow, borrow_mut};
use kernwise::{Float, Index, kernel};

use crate::nn;
use crate::random::key_of;

/// Evaluates `call` with `F` as the type that a tensor is computed in.
macro_rules! in_float_of {
    ($tensor:expr, $call:expr) => {
        if $tensor.dtype() == DType::F64 {
            type F = f64;
            $call
        } else {
            type F = f32;
            $call
        }
    };
}

// After the macro, which it uses.
mod loss;

pub use loss::{CrossEntropy, cross_entropy};

/// [`nn::rms_norm()`] along the last axis.
#[inline]
pub fn rms_norm(xs: &Tensor, alpha: &Tensor, eps: f32) -> Result<Tensor> {
    in_float_of!(xs, nn::rms_norm::apply::<F>(xs, alpha, F::from_f32(eps)))
}

/// The [`rms_norm`] of `xs + residual`, and then that sum.
#[inline]
pub fn add_rms_norm(
    xs: &Tensor,
    residual: &Tensor,
    alpha: &Tensor,
    eps: f32,
) -> Result<(Tensor, Tensor)> {
    in_float_of!(xs, nn::add_rms_norm::apply::<F>(xs, residual, alpha, F::from_f32(eps)))
}

/// [`nn::layer_norm()`] along the last axis.
#[inline]
pub fn layer_norm(xs: &Tensor, alpha: &Tensor, beta: &Tensor, eps: f32) -> Result<Tensor> {
    in_float_of!(xs, nn::layer_norm::apply::<F>(xs, alpha, beta, F::from_f32(eps)))
}

/// [`nn::softmax()`] along the last axis.
#[inline]
pub fn softmax_last_dim(xs: &Tensor) -> Result<Tensor> {
    in_float_of!(xs, nn::softmax::apply::<F>(xs))
}

/// [`nn::softmax()`] along any axis.
#[inline]
pub fn softmax<A: Dim>(xs: &Tensor, dim: A) -> Result<Tensor> {
    along(xs, dim.to_index(xs.shape(), "softmax")?, softmax_last_dim)
}

/// [`nn::log_softmax()`] along any axis.
#[inline]
pub fn log_softmax<A: Dim>(xs: &Tensor, dim: A) -> Result<Tensor> {
    let axis = dim.to_index(xs.shape(), "log_softmax")?;
    along(xs, axis, |rows| in_float_of!(rows, nn::log_softmax::apply::<F>(rows)))
}

fn along(
    xs: &Tensor,
    axis: usize,
    layer: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let last = xs.rank() - 1;
    layer(&xs.transpose(axis, last)?)?.transpose(axis, last)?.contiguous()
}

/// The softmax of `xs · scale + mask` along the last axis. The mask's other axes broadcast.
#[inline]
pub fn masked_softmax(xs: &Tensor, mask: &Tensor, scale: f64) -> Result<Tensor> {
    in_float_of!(xs, nn::masked_softmax::apply::<F>(xs, mask, F::from_f64(scale)))
}

/// The softmax of `scores · scale`, whose last two axes are queries and keys, with each query's later
/// keys hidden. If there are more keys than queries, the extra ones come first, as a cache's do.
#[inline]
pub fn causal_softmax(scores: &Tensor, scale: f64) -> Result<Tensor> {
    let (queries, keys) = (scores.dim(D::Minus2)?, scores.dim(D::Minus1)?);
    if queries > keys {
        bail!("`causal_softmax` has {queries} queries but {keys} keys; give each query its own key")
    }
    let last = Tensor::arange((keys - queries) as u32, keys as u32, scores.device())?;
    in_float_of!(scores, nn::causal_softmax::apply::<F>(scores, &last, F::from_f64(scale)))
}

/// [`nn::rope()`] on `xs` of the shape `(batch, heads, time, size)`. `cos` and `sin` have the shape
/// `(time, size / 2)` or `(batch, time, size / 2)`, and may cover more time.
#[inline]
pub fn rope(xs: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
    let [cos, sin] = [cos, sin].map(|table| angles(table, xs, 2));
    in_float_of!(xs, nn::rope::apply::<F>(xs, &cos?, &sin?))
}

/// As [`rope`], with the pairs of [`nn::rope_interleaved()`].
#[inline]
pub fn rope_i(xs: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
    let [cos, sin] = [cos, sin].map(|table| angles(table, xs, 2));
    in_float_of!(xs, nn::rope_interleaved::apply::<F>(xs, &cos?, &sin?))
}

/// As [`rope`], on `xs` of the shape `(batch, time, heads, size)`.
#[inline]
pub fn rope_thd(xs: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
    let [cos, sin] = [cos, sin].map(|table| angles(table, xs, 1));
    in_float_of!(xs, nn::rope::apply::<F>(xs, &cos?, &sin?))
}

/// Cuts a table of sines or cosines to the time that `xs` has along `time_axis`, and gives it its axes.
fn angles(table: &Tensor, xs: &Tensor, time_axis: usize) -> Result<Tensor> {
    let (batch, time) = (xs.dims4()?.0, xs.dim(time_axis)?);
    let table = match *table.dims() {
        [covered, _] if covered >= time => table.unsqueeze(0)?,
        [own, covered, _] if own == batch && covered >= time => table.clone(),
        ref shape => bail!(
            "`rope` has angles of the shape {shape:?} for {:?}; pass a row for each of the {time} positions",
            xs.dims()
        ),
    };
    table.narrow(1, 0, time)?.unsqueeze(3 - time_axis)
}

/// [`nn::swiglu()`] of the two halves of the last axis, of which the first is the gate.
#[inline]
pub fn swiglu(xs: &Tensor) -> Result<Tensor> {
    let (gate, up) = halves(xs)?;
    in_float_of!(xs, nn::swiglu::apply::<F>(&gate, &up))
}

/// [`nn::geglu()`] of the two halves of the last axis, of which the first is the gate.
#[inline]
pub fn geglu(xs: &Tensor) -> Result<Tensor> {
    let (gate, up) = halves(xs)?;
    in_float_of!(xs, nn::geglu::apply::<F>(&gate, &up))
}

fn halves(xs: &Tensor) -> Result<(Tensor, Tensor)> {
    let len = xs.dim(D::Minus1)?;
    if len % 2 == 1 {
        bail!("a gated unit cannot halve the shape {:?}; give it an even last axis", xs.dims())
    }
    Ok((xs.narrow(D::Minus1, 0, len / 2)?, xs.narrow(D::Minus1, len / 2, len / 2)?))
}

/// [`nn::dropout()`] with a key from candle's generator, so `Device::set_seed` repeats the draws.
#[inline]
pub fn dropout(xs: &Tensor, drop_p: f32) -> Result<Tensor> {
    #[kernel(grad)]
    fn seeded_dropout<F: Float>(x: F, low: u32, high: u32, index: usize, rate: F) -> F {
        nn::dropout(x, key_of([low, high]), index, rate)
    }

    if !(0.0..1.0).contains(&drop_p) {
        bail!("`dropout` has the probability {drop_p}; pass one that is at least 0 and below 1")
    }
    let seed = Tensor::rand(0.0, u32::MAX as f32, 2, xs.device())?.to_dtype(DType::U32)?;
    let (low, high) = (seed.get(0)?, seed.get(1)?);
    in_float_of!(xs, seeded_dropout::apply::<F>(xs, &low, &high, Index, F::from_f32(drop_p)))
}

/// [`nn::argmax()`] along the last axis, as `U32`s. A tensor that is not contiguous is copied first.
#[inline]
pub fn argmax_last_dim(xs: &Tensor) -> Result<Tensor> {
    let Some((_, outer)) = xs.dims().split_last() else {
        bail!("`argmax_last_dim` has a tensor without axes; pass a vector")
    };
    let positions = Tensor::zeros(outer, DType::U32, xs.device())?;
    let mut out = borrow_mut(&positions)?;
    let out = out.view_mut().shaped(outer)?;
    in_float_of!(xs, nn::argmax::map_into::<F>(out, borrow(xs)?.view().shaped(xs.dims())?))?;
    Ok(positions)
}
