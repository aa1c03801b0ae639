//! What a back end must do.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;
#[cfg(not(target_family = "wasm"))]
use std::time::Instant;

#[cfg(target_family = "wasm")]
use web_time::Instant;

use super::{Pending, Plan, Region, Transfer};
use crate::base::{Error, Result};

/// At most this many terms are added in a row, since long f32 sums lose accuracy.
pub const LONGEST_RUN: usize = 32;

/// Operations take effect in the order that they are called. No size or region is empty.
pub(crate) trait Backend: Any + Send + Sync {
    fn hardware(&self) -> String;
    fn allocate(&self, request: Request) -> Result<Block>;
    /// The caller borrows `to` exclusively. It starts a word, and ends one or else its allocation.
    fn write(&self, to: Region, bytes: &[u8]) -> Result<()>;
    fn read(&self, from: Region, bytes: &mut [u8]) -> Result<()>;
    fn run(&self, plan: &Plan) -> Result<()>;

    // The defaults suit a back end that runs on the host, and finishes each call before it returns.

    /// Queues a read, without waiting for it.
    fn start_read(&self, from: Region) -> Result<Arc<dyn Transfer>> {
        let no_room = |()| Error::out_of_memory(from.bytes(), "the host");
        let mut bytes: Vec<u8> = bytemuck::try_zeroed_vec(from.bytes()).map_err(no_room)?;
        self.read(from, &mut bytes)?;
        Ok(Arc::new(bytes))
    }

    /// Calls `work` once, and measures the device's time from before what it queues until after.
    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Pending<Duration>> {
        let start = Instant::now();
        work().map(|()| Pending::ready(Ok(start.elapsed())))
    }

    fn is_gpu(&self) -> bool {
        false
    }

    /// Whether its addresses are pointers that other libraries know too.
    fn has_pointers(&self) -> bool {
        true
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    /// Whether an [`AxisReduction`](super::AxisReduction) may have a `tree` of several lanes.
    fn combines_lanes(&self) -> bool {
        true
    }

    /// The fewest lanes in a row of an [`AxisReduction`](super::AxisReduction) for full speed.
    fn min_axis_reduction_width(&self) -> usize {
        1
    }

    /// How many groups of this plan's rows fill the device. Only the plan's types and strides count.
    fn resident_groups(&self, _: &Plan) -> Result<usize> {
        // Enough for any host's threads, since a sum must not depend on their number.
        Ok(64)
    }

    /// The most bytes that a launch with strides can reach in one tensor.
    fn most_strided_bytes(&self) -> usize {
        usize::MAX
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

    /// Holds back this thread's work until the matching [`Self::end_batch`] submits it.
    fn begin_batch(&self) {}

    fn end_batch(&self) -> Result<()> {
        Ok(())
    }

    /// How many times it has submitted to a queue, if it records work before it runs it.
    fn submits(&self) -> u64 {
        0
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

/// Device memory, aligned to 16 bytes. Dropping it frees it, after the work that is already queued.
pub(crate) struct Block {
    pub address: u64,
    pub _owner: Box<dyn Send + Sync>,
}
