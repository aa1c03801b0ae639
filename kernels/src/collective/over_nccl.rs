//! A collective over NCCL.

use std::cell::RefCell;
use std::sync::Arc;

use cudarc::driver::{CudaStream, DevicePtrMut, DeviceSlice, SyncOnDrop};
use cudarc::nccl::{Comm, ReduceOp};
use kernwise::{Buffer, Device, Error, ErrorKind, Result};

use super::Collective;
use super::exchange::slot_count;
use crate::require;

/// A [`Collective`] over a borrowed NCCL communicator.
///
/// Its device is that of the communicator's stream, so the all-reduce is queued between the launches
/// and nothing waits. Dropping a `Comm` aborts its work, so
/// [synchronize](Device::synchronize) first.
///
/// cudarc opens the library as `libnccl.so`, and panics without it. Where there is only a
/// `libnccl.so.2`, as in NVIDIA's wheels, add a link of that name on the loader's path.
///
/// ```no_run
/// use kernwise::cudarc::nccl::{Comm, Id};
/// use kernwise::{Device, Result};
/// use kernwise_kernels::collective::Nccl;
/// use kernwise_kernels::optim::{AdamW, Optimizer, Param};
///
/// // Rank 0 makes the `id`, and sends it to the others.
/// fn train(rank: usize, ranks: usize, id: Id) -> Result<()> {
///     let device = Device::open(&format!("cuda:{rank}"))?;
///     let stream = device.cuda_stream()?;
///     // NCCL takes the GPU of the thread's current context, and cudarc does not set that.
///     stream.context().bind_to_thread().unwrap();
///     let comm = Comm::from_rank(stream.clone(), rank, ranks, id).unwrap();
///     let nccl = Nccl::new(&comm)?;
///
///     let (mut w, dw) = (device.zeros::<f32>(1024)?, device.zeros::<f32>(1024)?);
///     let mut optimizer = Optimizer::new(AdamW::default()).clip_norm(1.0);
///     optimizer.step_sharded([Param::new("w", &mut w, &dw)], &nccl)?;
///     device.synchronize()
/// }
/// ```
#[derive(Debug)]
pub struct Nccl<'a> {
    comm: &'a Comm,
    device: Device,
    /// The zeros that `abstain` sends, allocated early since a failed rank may be out of memory.
    spare: RefCell<Buffer<f32>>,
}

impl<'a> Nccl<'a> {
    /// Make it once, since it holds the device and so its compiled kernels.
    pub fn new(comm: &'a Comm) -> Result<Self> {
        let device = Device::from_cuda(&comm.stream())?;
        Ok(Self { comm, spare: device.zeros(slot_count(comm.world_size()))?.into(), device })
    }
}

impl Collective for Nccl<'_> {
    fn device(&self) -> &Device {
        &self.device
    }

    fn rank(&self) -> usize {
        self.comm.rank()
    }

    fn ranks(&self) -> usize {
        self.comm.world_size()
    }

    fn all_reduce(&self, values: &mut Buffer<f32>) -> Result<()> {
        require(*values.device() == self.device, || {
            let (theirs, ours) = (values.device().name(), self.device.name());
            format!("the values are on {theirs} but NCCL is on {ours}; make them on its `device()`")
        })?;
        let stream = self.device.cuda_stream()?;
        let mut slice = RawSlice { address: values.cuda_ptr()?, len: values.len(), stream };
        self.comm.all_reduce_in_place(&mut slice, &ReduceOp::Sum).map(drop).map_err(|error| {
            let message = format!("NCCL failed with {:?}; `NCCL_DEBUG=WARN` says why", error.0);
            Error::new(ErrorKind::Driver, message)
        })
    }

    fn abstain(&self, len: usize) -> Result<()> {
        let spare = &mut *self.spare.borrow_mut();
        if spare.len() == len {
            spare.write(&vec![0.0; len])?;
        } else {
            *spare = self.device.zeros(len)?;
        }
        self.all_reduce(spare)
    }
}

/// A buffer's memory, with the traits that cudarc's all-reduce needs.
struct RawSlice<'a> {
    address: u64,
    len: usize,
    stream: &'a Arc<CudaStream>,
}

impl DeviceSlice<f32> for RawSlice<'_> {
    fn len(&self) -> usize {
        self.len
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.stream
    }
}

impl DevicePtrMut<f32> for RawSlice<'_> {
    fn device_ptr_mut<'a>(&'a mut self, _: &'a CudaStream) -> (u64, SyncOnDrop<'a>) {
        (self.address, SyncOnDrop::Record(None))
    }
}
