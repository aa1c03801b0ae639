//! Finding and opening devices, and putting data on them.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, LazyLock, Mutex};

use crate::backend::{self, Backend, Choice, Contents, lock};
use crate::memory::Allocation;
use crate::stats::Counters;
use crate::{Buffer, PerTensor, Result, Scalar, Stats, Storage, Value};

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
pub struct Device(Arc<Shared>);

struct Shared {
    name: String,
    backend: Box<dyn Backend>,
    counters: Arc<Counters>,
}

static OPENED: Mutex<Vec<(Choice, Device)>> = Mutex::new(Vec::new());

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
        let choice = Choice::parse(name)?;
        if choice == Choice::Cpu {
            return Ok(Self::cpu().clone());
        }
        let mut opened = lock(&OPENED);
        opened.retain(|(known, device)| *known != choice || !device.backend().is_lost());
        if let Some((_, device)) = opened.iter().find(|(known, _)| *known == choice) {
            return Ok(device.clone());
        }
        let device = Self::new(&choice.to_string(), |counters| backend::open(choice, counters))
            .map_err(|error| error.during(format_args!("open `{name}`")))?;
        opened.push((choice, device.clone()));
        Ok(device)
    }

    pub(crate) fn new(
        name: &str,
        open: impl FnOnce(Arc<Counters>) -> Result<Box<dyn Backend>>,
    ) -> Result<Self> {
        let counters = Arc::<Counters>::default();
        let backend = open(counters.clone())?;
        Ok(Self(Arc::new(Shared { name: name.into(), backend, counters })))
    }

    /// The device over a caller's queue: the one in use whose back end `is_it`, or else a new one.
    #[cfg(any(feature = "cuda", feature = "wgpu"))]
    pub(crate) fn adopt<B: Backend>(
        family: &str,
        is_it: impl Fn(&B) -> bool,
        open: impl FnOnce(Arc<Counters>) -> Result<B>,
    ) -> Result<Self> {
        static ADOPTED: Mutex<(usize, Vec<std::sync::Weak<Shared>>)> = Mutex::new((0, Vec::new()));

        let (count, adopted) = &mut *lock(&ADOPTED);
        adopted.retain(|device| device.strong_count() > 0);
        let opened: Vec<_> = lock(&OPENED).iter().map(|(_, device)| device.clone()).collect();
        let mut known = adopted.iter().filter_map(|it| it.upgrade().map(Self)).chain(opened);
        if let Some(device) = known.find(|device| device.backend_as().is_some_and(&is_it)) {
            return Ok(device);
        }
        *count += 1;
        let device = Self::new(&format!("{family}#{count}"), |it| Ok(Box::new(open(it)?)))?;
        adopted.push(Arc::downgrade(&device.0));
        Ok(device)
    }

    fn on_the_cpu(name: &str) -> Self {
        let (backend, counters) = (Box::new(backend::Cpu), Arc::default());
        Self(Arc::new(Shared { name: name.into(), backend, counters }))
    }

    pub(crate) fn cpu() -> &'static Self {
        static CPU: LazyLock<Device> = LazyLock::new(|| Device::on_the_cpu("cpu"));
        &CPU
    }

    /// Where the reduction of an empty list is held. Any device can take its values as inputs.
    pub(crate) fn host() -> &'static Self {
        static HOST: LazyLock<Device> = LazyLock::new(|| Device::on_the_cpu("host"));
        &HOST
    }

    /// The name that [opens](Self::open) this device, such as `"cuda:0"`. One that was made from a
    /// caller's queue or stream is numbered instead, as in `"wgpu#1"`.
    pub fn name(&self) -> &str {
        &self.0.name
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
        Scalar::upload(self, value)
    }

    /// Copies one value for each tensor of a list to the device.
    pub fn per_tensor<V: Value>(&self, values: &[V]) -> Result<PerTensor<V>> {
        PerTensor::upload(self, values)
    }

    /// Runs `work`, and hands all the launches that it makes on this thread to the GPU together.
    ///
    /// On wgpu that makes them one submit; reading a result inside `work` submits early. CUDA and
    /// the CPU have nothing to gain, and launch as usual. If `work` fails or panics, the launches
    /// that it had already made still run.
    pub fn batch<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.backend().begin_batch();
        let outcome = catch_unwind(AssertUnwindSafe(work));
        self.backend().end_batch();
        let submitted = self.backend().submit();
        outcome
            .unwrap_or_else(|panic| resume_unwind(panic))
            .and_then(|value| submitted.map(|()| value))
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

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    #[cfg(any(feature = "cuda", feature = "wgpu"))]
    pub(crate) fn backend_as<B: Backend>(&self) -> Option<&B> {
        (self.backend() as &dyn std::any::Any).downcast_ref()
    }

    /// Tells address spaces apart.
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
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
