//! What a back end must do.

use std::any::Any;

use super::{Plan, Region};
use crate::base::Result;

/// At most this many terms are added in a row, since long f32 sums lose accuracy.
pub const LONGEST_RUN: usize = 32;

/// Operations take effect in the order that they are called. No size or region is empty.
pub(crate) trait Backend: Any + Send + Sync {
    fn hardware(&self) -> String;
    fn is_gpu(&self) -> bool;
    fn allocate(&self, request: Request) -> Result<Block>;
    /// `to` is a whole allocation, which the caller borrows exclusively.
    fn write(&self, to: Region, bytes: &[u8]) -> Result<()>;
    /// `from` is a whole allocation.
    fn read(&self, from: Region, bytes: &mut [u8]) -> Result<()>;
    fn run(&self, plan: &Plan) -> Result<()>;
    fn synchronize(&self) -> Result<()>;

    /// The least [`AxisReduction::width`](super::AxisReduction) that it runs at full speed.
    fn min_axis_reduction_width(&self) -> usize {
        1
    }

    /// Refuses a tensor that a launch with strides could not reach.
    fn check_strided(&self, _: Region) -> Result<()> {
        Ok(())
    }

    fn propagates_non_finite(&self) -> Result<bool> {
        Ok(true)
    }

    /// Whether the device has failed for good, so that it must be opened again.
    fn is_lost(&self) -> bool {
        false
    }

    /// Holds back this thread's [`Self::submit`] until the matching [`Self::end_batch`].
    fn begin_batch(&self) {}
    fn end_batch(&self) {}

    /// Starts the work that has been recorded, on a back end that records before it runs.
    fn submit(&self) -> Result<()> {
        Ok(())
    }
}

/// A request for memory.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub bytes: usize,
    pub contents: Contents,
    /// Whether it is for a `Scalar` or a `PerTensor`, and not for a tensor.
    pub holds_values: bool,
}

/// What new memory must hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Contents {
    Zeros,
    /// The caller writes all of it.
    Any,
}

/// Memory at a 16-byte boundary. Work queued before it is dropped may still use it.
pub(crate) struct Block {
    pub address: u64,
    pub _owner: Box<dyn Send + Sync>,
}
