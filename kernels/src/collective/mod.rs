//! Training in which each process holds a shard of the gradients, as in ZeRO and FSDP.
//!
//! [`Optimizer::step_sharded`](crate::optim::Optimizer::step_sharded) and
//! [`clip_grad_norm_sharded`](crate::clip_grad_norm_sharded) take a [`Collective`], and make the
//! norm and the decision to skip global with one all-reduce.
//!
//! | feature | adds |
//! | --- | --- |
//! | `nccl` | `Nccl`, over cudarc's communicator. It never waits for the host |
//! | `mpi` | `Mpi`, over one of the `mpi` crate. Building needs an MPI library and libclang |

pub(crate) mod exchange;
#[cfg(feature = "mpi")]
mod over_mpi;
#[cfg(feature = "nccl")]
mod over_nccl;

use kernwise::{Buffer, Device, Result};
/// The version of `mpi` that [`Mpi`] takes.
#[cfg(feature = "mpi")]
pub use mpi;

#[cfg(feature = "mpi")]
pub use self::over_mpi::Mpi;
#[cfg(feature = "nccl")]
pub use self::over_nccl::Nccl;

/// One rank's end of a group that can add up numbers.
///
/// Every rank must make the same sharded calls in the same order, even with no tensors.
///
/// ```
/// use kernwise::{Buffer, Device, Result};
/// use kernwise_kernels::collective::Collective;
///
/// struct Alone(Device);
///
/// impl Collective for Alone {
///     fn device(&self) -> &Device { &self.0 }
///     fn rank(&self) -> usize { 0 }
///     fn ranks(&self) -> usize { 1 }
///     fn all_reduce(&self, _: &mut Buffer<f32>) -> Result<()> { Ok(()) }
/// }
/// ```
pub trait Collective {
    /// The device of this rank's tensors.
    fn device(&self) -> &Device;

    /// This rank's number, from 0.
    fn rank(&self) -> usize;

    /// How many ranks there are.
    fn ranks(&self) -> usize;

    /// Replaces each of `values` with its sum over all ranks, in order with the device's other work.
    fn all_reduce(&self, values: &mut Buffer<f32>) -> Result<()>;

    /// Takes part in an all-reduce with `len` zeros, so that the others do not wait for ever for a
    /// rank that has failed. Replace it if that can be done with no new device memory.
    fn abstain(&self, len: usize) -> Result<()> {
        self.all_reduce(&mut self.device().zeros(len)?)
    }
}
