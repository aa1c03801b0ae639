//! Finding and opening devices, and putting data on them.

use std::time::Duration;

use super::scalar;
use super::{Buffer, PerTensor, Scalar};
use crate::backend;
use crate::base::{Error, ErrorKind, IS_WEB, Result, Stats, Storage, Value};
use crate::device::{Allocation, Contents, Device, Pending};

impl Device {
    /// Opens the first CUDA GPU, or else the best hardware wgpu adapter, or else the CPU.
    ///
    /// If the variable `KERNWISE_DEVICE` is set, this [opens](Self::open) that device or fails.
    pub fn best() -> Result<Self> {
        if IS_WEB {
            return Err(Error::would_block("`Device::best_async`"));
        }
        if let Some(name) = std::env::var_os("KERNWISE_DEVICE").filter(|name| !name.is_empty()) {
            let opened = Self::open(&name.to_string_lossy());
            return opened.map_err(|error| error.during("use `KERNWISE_DEVICE`"));
        }
        let gpu = |name| Self::open(name).ok().filter(|device| device.backend().is_gpu());
        gpu("cuda").or_else(|| gpu("wgpu")).map_or_else(|| Self::open("cpu"), Ok)
    }

    /// As [`best`](Self::best), in the form that a browser needs. There it gives WebGPU's adapter, or if
    /// there is none, the CPU on one thread.
    pub async fn best_async() -> Result<Self> {
        if !IS_WEB {
            return Self::best();
        }
        match Self::open_async("wgpu").await {
            Err(error) if error.kind() == ErrorKind::Unavailable => Self::open("cpu"),
            opened => opened,
        }
    }

    /// As [`open`](Self::open), in the form that a browser needs for `"wgpu"`.
    pub async fn open_async(name: &str) -> Result<Self> {
        #[cfg(all(feature = "wgpu", target_family = "wasm"))]
        backend::open_in_browser(name).await?;
        Self::open(name)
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

    /// As [`synchronize`](Self::synchronize), without waiting.
    pub fn synchronize_async(&self) -> Pending<()> {
        // A read comes after all that is queued.
        let read = self.scalar(0_u32).map(|word| word.read_async().and_then(|_| Ok(())));
        read.unwrap_or_else(|error| Pending::ready(Err(error)))
    }

    /// Runs `work` as a [batch](Self::batch), and gives its value and the time that the device takes for what it
    /// launches. That includes any gaps in which the device waits for the host, as for a first compilation.
    ///
    /// ```
    /// use kernwise::{Device, kernel};
    ///
    /// #[kernel]
    /// fn double(x: &mut f32) {
    ///     *x *= 2.0;
    /// }
    ///
    /// let device = Device::best()?;
    /// let mut x = device.zeros::<f32>(1 << 16)?;
    /// let ((), time) = device.time(|| double::launch(&mut x))?;
    /// println!("{:?}", time.wait()?);
    /// # Ok::<(), kernwise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `work`. Before running it, if a wgpu device lacks `TIMESTAMP_QUERY`, which kernwise asks
    /// for where an adapter has it, or if launches are being recorded or captured.
    pub fn time<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Pending<Duration>)> {
        let (mut work, mut value) = (Some(work), None);
        let mut run = || work.take().map_or(Ok(()), |work| work().map(|it| value = Some(it)));
        let time = self.batch(|| self.backend().time(&mut run))?;
        Ok((value.expect("a back end runs the work"), time))
    }

    /// Whether a NaN or an infinity survives arithmetic here, so that `is_finite` can find it.
    ///
    /// It does on the CPU and CUDA. WGSL lets a driver assume that there are none, and Metal compiles
    /// with fast maths, so on wgpu the first call runs a small probe and waits for it. In a browser
    /// the probe starts when the device is made: after `from_wgpu`, first await [`Self::synchronize_async`].
    pub fn propagates_non_finite(&self) -> Result<bool> {
        self.backend().propagates_non_finite()
    }

    /// Counts of the launches, compilations and transfers so far.
    pub fn stats(&self) -> Stats {
        self.counters().snapshot(self.backend().submits())
    }
}
