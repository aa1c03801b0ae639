//! The handle to an open back end. `tensor/device.rs` has the methods that open one and fill it.

use std::fmt;
use std::sync::Arc;

use super::Backend;
use crate::base::{Counters, Result, finally};

/// A place where tensors live and kernels run: a CUDA GPU, a wgpu adapter or the CPU.
///
/// This is a cheap handle. Opening the same device twice gives equal handles, which share memory
/// and compiled kernels for the rest of the process. Work runs in the order that it was given.
///
/// ```
/// let device = kernwise::Device::open("cpu")?;
/// let x = device.upload(&[1.0_f32, 2.0])?;
/// assert_eq!(x.to_vec()?, [1.0, 2.0]);
/// # Ok::<(), kernwise::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(pub(crate) Arc<OpenDevice>);

pub(crate) struct OpenDevice {
    name: String,
    backend: Box<dyn Backend>,
    counters: Counters,
}

impl Device {
    pub(crate) fn new(name: &str, backend: impl Backend) -> Self {
        let counters = Counters::default();
        Self(Arc::new(OpenDevice { name: name.into(), backend: Box::new(backend), counters }))
    }

    /// The name that [opens](Self::open) this device, such as `"cuda:0"`. One that was made from a
    /// caller's queue or stream is numbered instead, as in `"wgpu#1"`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Runs `work`, and hands all the launches that it makes on this thread to the GPU together.
    ///
    /// On wgpu that makes them one submit; reading a result inside `work` submits early. CUDA and
    /// the CPU have nothing to gain, and launch as usual. If `work` fails or panics, the launches
    /// that it had already made still run.
    pub fn batch<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.backend().begin_batch();
        finally(work, || self.backend().end_batch())
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    pub(crate) fn backend_as<B: Backend>(&self) -> Option<&B> {
        (self.backend() as &dyn std::any::Any).downcast_ref()
    }

    pub(crate) fn counters(&self) -> &Counters {
        &self.0.counters
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

/// The name and the hardware, as in `cuda:0 (NVIDIA H200)`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name(), self.backend().hardware())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.name()).finish()
    }
}
