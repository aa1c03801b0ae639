//! Training in [candle](candle_core): the optimizers in place on its variables, and the layers in [`ops`].
//!
//! ```
//! use candle_core::{Device, Var};
//! use candle_nn::Optimizer as _;
//! use kernwise_kernels::candle::Fused;
//! use kernwise_kernels::optim::{AdamW, Optimizer};
//!
//! let x = Var::new(&[3.0_f32, -2.0], &Device::cuda_if_available(0)?)?;
//!
//! // These two lines replace those with `ParamsAdamW` and `candle_nn::AdamW::new`.
//! let config = Optimizer::new(AdamW { lr: 0.1, ..AdamW::default() }).clip_norm(1.0);
//! let mut optimizer = Fused::new(vec![x.clone()], config)?;
//!
//! for _ in 0..200 {
//!     optimizer.backward_step(&x.sqr()?.sum_all()?)?;
//! }
//! assert!(x.abs()?.max_all()?.to_scalar::<f32>()? < 0.01);
//! # Ok::<(), candle_core::Error>(())
//! ```

mod fused;
mod matmul;
pub mod ops;
mod running;

pub use fused::Fused;
pub use kernwise::candle::keep_freed_memory;
pub use running::{accumulate, update_average};
