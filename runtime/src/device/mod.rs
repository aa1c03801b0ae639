//! The contract with a back end: its trait, memory regions, and the checked description of a launch.

mod backend;
mod handle;
mod memory;
mod pending;
mod plan;
mod prepared;
mod rows;
mod strided;

pub(crate) use backend::{Backend, Block, Contents, LONGEST_RUN, Request};
pub use handle::Device;
pub(crate) use handle::OpenDevice;
pub(crate) use memory::{Allocation, Borrow, ExternalMemory, Lock, Region, Substitute, within};
pub use pending::Pending;
pub(crate) use pending::{Callback, Transfer};
pub(crate) use plan::{ListReduction, Mode, Operand, Plan, Summary};
pub(crate) use prepared::Prepared;
pub(crate) use rows::{MOST_ITEMS, Rows, SliceAxis};
pub(crate) use strided::{AxisReduction, IndexSpace, StridedLoop, Strides};
