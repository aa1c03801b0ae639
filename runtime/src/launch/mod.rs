//! Takes a call's arguments, checks them into a plan, and runs that.

mod argument;
mod axes;
mod bound;
mod broadcast;
mod calls;
mod check;
pub(crate) mod overlap;
pub(crate) mod planner;
mod signature;

pub(crate) use argument::ArgumentKind;
pub use argument::{Argument, Index, Input, Output, Unused, WrappingIndex};
pub(crate) use bound::BoundRegions;
