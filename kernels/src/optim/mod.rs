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
//!
//! An [`Optimizer`] applies a [`Rule`]: one of those here, or your own. A rule's module also has
//! its bare kernel, for a framework that keeps the moments itself.

mod bound;
mod bound_params;
mod checkpoint;
mod context;
mod device_state;
mod extended;
mod fuse;
mod groups;
mod guard;
mod hyperparams;
mod launches;
mod lifecycle;
mod loss_scale;
mod matmul;
mod moment;
mod named_state;
mod optimizer;
mod param;
mod param_list;
mod param_state;
mod param_step;
mod persistence;
mod quantize;
mod registry;
mod report;
mod rounding;
mod rule;
mod rule_table;
mod rules;
mod schedule;
mod spec;
mod standalone;
mod step_params;
mod store;
mod transform;
mod update;

pub use bound::BoundOptimizer;
pub use context::{Context, is_first_use};
pub use loss_scale::LossScale;
pub use matmul::{MatMul, Product};
pub use moment::{decode_moment, encode_moment};
pub use optimizer::Optimizer;
pub use param::Param;
pub use report::{Report, SkipReason, Step};
pub use rule::{LearningRate, Rule};
pub use rules::adam::{Adam, AdamW};
pub use rules::{adafactor::Adafactor, muon::AdjustLr, muon::Muon};
pub use rules::{adagrad, adam, lamb, lars, lion, rmsprop, sgd};
pub use rules::{adagrad::Adagrad, lamb::Lamb, lars::Lars, lion::Lion, rmsprop::RmsProp, sgd::Sgd};
pub use rules::{schedule_free, schedule_free::ScheduleFreeAdamW};
pub use schedule::Schedule;
pub use store::{Progress, StateRequest, StateStore};
pub use update::Update;

#[doc(inline)]
pub use crate::__fuse as fuse;

/// For the expansion of [`fuse!`]. Not part of the public API.
#[doc(hidden)]
pub mod __private {
    pub use kernwise::{Sum, Unused, WrappingIndex, chunks, kernel};

    pub use super::param_list::{InBlocks, in_chunks};
    pub use super::param_step::{FirstPassSums, Hyperparams, ParamStep, set_group_values};
    pub use super::param_step::{context_of, four, gradient, is_stepped_by, norm_terms, sum_terms};
    pub use super::quantize::{BLOCK, BLOCKS_IN_ROW, block_scale, magnitude};
    pub use super::quantize::{decode, encode, read_exact, write_exact};
    pub use super::rounding::{Dtype, Precision, StateFormat, draw, first_noise, restore};
    pub use super::rounding::{round_weight, store_moment, store_weight};
    pub use super::spec::{FirstPass, MomentKind};
}
