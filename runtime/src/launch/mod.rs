//! Takes a call's arguments, checks them into a plan, and runs that.

mod argument;
mod axes;
mod broadcast;
mod calls;
mod check;
pub(crate) mod overlap;
mod planner;
mod signature;

pub(crate) use argument::ArgumentKind;
pub use argument::{Argument, Index, Input, Output, Unused, WrappingIndex};
#[cfg(feature = "candle")]
pub(crate) use planner::Planner;
