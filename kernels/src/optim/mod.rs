//! Optimizers that update all of a model's tensors together, and never wait for the device.
//!
//! ```
//! use kernwise::Device;
//! use kernwise_kernels::optim::{AdamW, Optimizer, Param};
//!
//! let device = Device::best()?;
//! let mut weights = device.upload(&[1.0_f32, 2.0])?;
//! let grads = device.upload(&[3.0_f32, 4.0])?;
//!
//! let mut optimizer = Optimizer::new(AdamW { lr: 3e-4, ..AdamW::default() }).clip_norm(1.0);
//! let step = optimizer.step([Param::new("weights", &mut weights, &grads)])?;
//! assert!(step.report()?.grad_norm.is_some_and(|norm| (norm - 5.0).abs() < 1e-6));
//! # Ok::<(), kernwise::Error>(())
//! ```

mod adamw;
mod guard;
mod optimizer;
mod param;
mod report;
mod roster;
mod rule;

pub use adamw::AdamW;
pub use optimizer::Optimizer;
pub use param::Param;
pub use report::{Report, SkipReason, Step};
