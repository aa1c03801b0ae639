//! Finding and opening devices, and putting data on them.

use super::scalar;
use super::{Buffer, PerTensor, Scalar};
use crate::backend;
use crate::base::{Result, Stats, Storage, Value};
use crate::device::{Allocation, Contents, Device};

impl Device {
    /// Opens the first CUDA GPU, or else the best hardware wgpu adapter, or else the CPU.
    ///
    /// If the variable `KERNWISE_DEVICE` is set, this [opens](Self::open) that device or fails.
    pub fn best() -> Result<Self> {
        if let Some(name) = std::env::var_os("KERNWISE_DEVICE").filter(|name| !name.is_empty()) {
            let opened = Self::open(&name.to_string_lossy());
            return opened.map_err(|error| error.during("use `KERNWISE_DEVICE`"));
        }
        let gpu = |name| Self::open(name).ok().filter(|device| device.backend().is_gpu());
        gpu("cuda").or_else(|| gpu("wgpu")).map_or_else(|| Self::open("cpu"), Ok)
    }

    /// Opens `"cpu"`, `"cuda"` or `"wgpu"`. A number picks among several, as in `"cuda:1"`.
    ///
    /// wgpu's adapters are numbered from the fastest kind to the slowest, so `"wgpu"` gives a
    /// software adapter where there is no other. One that has reported its loss is opened anew.
    pub fn open(name: &str) -> Result<Self> {
        backend::open(name)
    }

    /// Copies `data` into a new buffer.
    pub fn upload<S: Storage>(&self, data: &[S]) -> Result<Buffer<S>> {
        Allocation::upload(self, S::FORMAT, bytemuck::cast_slice(data)).map(Buffer::new)
    }

    /// Makes a buffer of `len` zeros.
    pub fn zeros<S: Storage>(&self, len: usize) -> Result<Buffer<S>> {
        Allocation::new(self, S::FORMAT, len, Contents::Zeros).map(Buffer::new)
    }

    /// Copies one value to the device.
    pub fn scalar<V: Value>(&self, value: V) -> Result<Scalar<V>> {
        scalar::upload(self, &[value]).map(Scalar::new)
    }

    /// Copies one value for each tensor of a list to the device.
    pub fn per_tensor<V: Value>(&self, values: &[V]) -> Result<PerTensor<V>> {
        scalar::upload(self, values).map(PerTensor::new)
    }

    /// Waits until all queued work is done. Reading does so by itself; this is for timing.
    pub fn synchronize(&self) -> Result<()> {
        self.backend().synchronize()
    }

    /// Whether a NaN or an infinity survives arithmetic here, so that `is_finite` can find it.
    ///
    /// It does on the CPU and CUDA. WGSL lets a driver assume that there are none, and Metal compiles
    /// with fast maths, so on wgpu the first call runs a small probe and waits for it.
    pub fn propagates_non_finite(&self) -> Result<bool> {
        self.backend().propagates_non_finite()
    }

    /// Counts of the launches, compilations and transfers so far.
    pub fn stats(&self) -> Stats {
        self.counters().snapshot()
    }
}
