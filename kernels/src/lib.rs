//! [Layers](nn), norms, gradient clipping and fused optimizers, written with [`kernwise`]'s `#[kernel]`.
//!
//! Each function at this level takes a buffer, a view or a list of them, stored as any mix of f32, f16 and bf16.
//! Norms and clipping also take f64, on CUDA and the CPU.
//! None waits for the device: results are [`Scalar`](kernwise::Scalar)s, to read when needed.
//!
//! ```
//! use kernwise::Device;
//! use kernwise_kernels::{Norm, clip_grad_norm};
//!
//! let device = Device::best()?;
//! let mut grads = vec![device.upload(&[3.0_f32])?, device.upload(&[4.0_f32])?];
//! let before = clip_grad_norm(&mut grads, 1.0, Norm::L2)?;
//! assert!((before.read()? - 5.0).abs() < 1e-6);
//! assert!((grads[0].to_vec()?[0] - 0.6).abs() < 1e-6);
//! # Ok::<(), kernwise::Error>(())
//! ```

#[cfg(feature = "candle")]
pub mod candle;
mod clip;
pub mod collective;
mod elementwise;
pub mod math;
pub mod nn;
mod norm;
pub mod optim;
pub mod random;

pub use clip::{clip_grad_norm, clip_grad_norm_sharded, clip_grad_value, grad_norm_sharded};
pub use elementwise::{accumulate, clamp, scale, update_average};
pub use norm::{Norm, grad_norm, reduce_sum_sq, tensor_norms};

use kernwise::{Error, ErrorKind, Result};

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

/// Returns an invalid-argument error with `message`, unless the condition `holds`.
#[inline]
fn require(holds: bool, message: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(invalid(message())) }
}

/// Puts `context` in front of an error's message.
fn prefixed(context: impl std::fmt::Display, error: Error) -> Error {
    Error::new(error.kind(), format!("{context}: {error}"))
}
