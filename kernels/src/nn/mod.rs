//! The layers of a transformer, as kernels with derivatives.
//!
//! A slice takes its tensor's last axis, and the other axes broadcast. Each layer computes in `f32`
//! for tensors of f32, f16 and bf16, and in `f64` for tensors of that. With the `candle` feature,
//! `candle::ops` has them under candle's names.
//!
//! ```
//! use kernwise::{Device, Unused};
//! use kernwise_kernels::nn;
//!
//! let device = Device::best()?;
//! let (x, w) = (device.upload(&[2.0_f32, -2.0, 4.0, 4.0])?, device.upload(&[1.0_f32, 3.0])?);
//! let (x, mut y) = (x.shaped(&[2, 2])?, device.zeros::<f32>(4)?);
//! nn::rms_norm::launch(y.shaped_mut(&[2, 2])?, &x, &w, 0.0)?;
//! assert_eq!(y.to_vec()?, [1.0, -3.0, 1.0, 3.0]);
//!
//! let mut dw = device.zeros::<f32>(2)?;
//! nn::rms_norm::backward(Unused, &mut dw, Unused, &x, &w, 0.0, &y)?;
//! assert_eq!(dw.to_vec()?, [2.0, 6.0]);
//! # Ok::<(), kernwise::Error>(())
//! ```

mod elementwise;
mod logits;
mod norms;
mod rotary;

pub use elementwise::{dropout, geglu, swiglu};
pub use logits::{argmax, causal_softmax, cross_entropy, log_softmax, masked_softmax, softmax};
pub use norms::{add_rms_norm, layer_norm, rms_norm};
pub use rotary::{rope, rope_interleaved};
