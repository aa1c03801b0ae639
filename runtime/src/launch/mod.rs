//! Takes a call's arguments, checks them into a plan, and runs that.

mod argument;
pub(crate) mod axes;
mod bound;
mod broadcast;
mod calls;
mod check;
mod chunks;
pub(crate) mod fields;
pub(crate) mod overlap;
pub(crate) mod planner;
mod row_sums;
mod rows;
mod signature;

pub(crate) use argument::ArgumentKind;
pub use argument::{Argument, Index, Input, Output, Unused, WrappingIndex};
pub(crate) use bound::BoundRegions;
