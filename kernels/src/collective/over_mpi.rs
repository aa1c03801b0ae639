//! A collective over MPI.

use std::fmt;

use kernwise::{Buffer, Device, Result};
use mpi::collective::SystemOperation;
use mpi::traits::{Communicator, CommunicatorCollectives};

use super::Collective;

/// A [`Collective`] over a borrowed MPI communicator, for tensors on any device.
///
/// Its numbers go through the host, so on a GPU each call waits for the device.
///
/// kernwise runs threads of its own, so start MPI with `Threading::Funneled` or more. MPI is called
/// only on the thread that makes the sharded call.
///
/// ```no_run
#[doc = include_str!("../../examples/sharded.rs")]
/// ```
pub struct Mpi<'a, C> {
    communicator: &'a C,
    device: Device,
}

impl<'a, C: Communicator> Mpi<'a, C> {
    /// `device` is that of this rank's tensors.
    pub fn new(communicator: &'a C, device: &Device) -> Self {
        Self { communicator, device: device.clone() }
    }

    fn sum(&self, own: &[f32]) -> Vec<f32> {
        let mut sums = vec![0.0; own.len()];
        self.communicator.all_reduce_into(own, &mut sums[..], SystemOperation::sum());
        sums
    }
}

impl<C: Communicator> Collective for Mpi<'_, C> {
    fn device(&self) -> &Device {
        &self.device
    }

    fn rank(&self) -> usize {
        self.communicator.rank() as usize
    }

    fn ranks(&self) -> usize {
        self.communicator.size() as usize
    }

    fn all_reduce(&self, values: &mut Buffer<f32>) -> Result<()> {
        let own = values.to_vec().or_else(|error| self.abstain(values.len()).and(Err(error)))?;
        values.write(&self.sum(&own))
    }

    fn abstain(&self, len: usize) -> Result<()> {
        self.sum(&vec![0.0; len]);
        Ok(())
    }
}

impl<C> fmt::Debug for Mpi<'_, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mpi").field("device", &self.device).finish_non_exhaustive()
    }
}
