//! Any adapter that wgpu finds, or a browser's WebGPU.

mod commands;
mod download;
mod driver;
mod free_list;
mod fxc;
mod heap;
mod launcher;
mod probe;
mod recorder;
pub(super) mod schedule;
mod scopes;
mod sharing;
pub(super) mod source;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rustc_hash::FxHashMap;
use wgpu::BufferUsages;

use self::commands::Place;
use self::download::{Download, Staging};
pub use self::driver::Driver;
use self::heap::Heap;
use self::probe::Probe;
use self::recorder::Recorder;
use self::schedule::Limits;
use self::source::{Program, Quirks};
use crate::backend::gpu::Variants;
use crate::base::{Error, ErrorKind, IS_WEB, Result, lock};
use crate::device::{Backend, Block, Contents, Pending, Plan, Region, Request, Transfer};

/// Reads go through a staging buffer of at most this size.
const READ_BYTES: usize = 64 << 20;

/// No function holds two of the locks of `heap`, `pipelines` and `recorder` at once.
pub struct Wgpu {
    pub driver: Driver,
    pub limits: Limits,
    heap: Arc<Mutex<Heap>>,
    pipelines: Mutex<FxHashMap<Program, wgpu::ComputePipeline>>,
    recorder: Mutex<Recorder>,
    /// Whether the caller submits to the queue too. Then uploads cannot wait for our next launch.
    is_shared: AtomicBool,
    /// Mesa's software adapter silently ends a thread's loops after 65,535 turns in all. There
    /// each launch checks for that, and sets this word.
    loop_limit_flag: Option<Block>,
    pub(super) f16_probe: Probe,
    pub(super) non_finite_probe: Probe,
}

/// Returns a range of addresses to the heap when it is dropped.
struct HeapRange(Range<u64>, Arc<Mutex<Heap>>);

impl Drop for HeapRange {
    fn drop(&mut self) {
        lock(&self.1).free(self.0.clone());
    }
}

impl Wgpu {
    pub fn open(number: usize) -> Result<Self> {
        Self::new(Driver::open(number, None)?)
    }

    #[cfg(target_family = "wasm")]
    pub async fn open_in_browser() -> Result<Self> {
        let backend = Self::new(Driver::open_async(0, None).await?)?;
        for probe in backend.start_probes() {
            probe.await?;
        }
        Ok(backend)
    }

    pub fn new(driver: Driver) -> Result<Self> {
        let quirks = Quirks {
            is_software: driver.is_software,
            // No more than WebGPU's default, so that larger limits do not change the order of a sum.
            workgroup_bytes: driver.limits.max_compute_workgroup_storage_size.min(16 << 10)
                as usize,
            limits_loops: driver.device.adapter_info().name.contains("llvmpipe"),
            converts_f16: false,
        };
        let limits = Limits {
            window_bytes: heap::window_bytes(&driver.limits),
            // The table takes one binding.
            windows: driver.limits.max_storage_buffers_per_shader_stage.saturating_sub(1) as usize,
            table_words: recorder::table_bytes(&driver.limits) as usize / 4,
            // A thread's rounds would share the turns that Mesa allows its loops.
            storing_workgroups: if quirks.limits_loops {
                usize::MAX
            } else {
                schedule::STORING_WORKGROUPS
            },
            quirks,
        };
        let mut backend = Self {
            heap: Arc::new(Mutex::new(Heap::new(limits.window_bytes))),
            recorder: Mutex::new(Recorder::new(driver.clone())?),
            driver,
            limits,
            pipelines: Mutex::default(),
            is_shared: false.into(),
            loop_limit_flag: None,
            f16_probe: Probe::of_f16(),
            non_finite_probe: Probe::of_non_finite(),
        };
        let word = Request { bytes: 4, contents: Contents::Zeros, holds_values: true };
        backend.loop_limit_flag =
            quirks.limits_loops.then(|| backend.allocate(word)).transpose()?;
        if IS_WEB {
            // A launch there cannot wait for them.
            drop(backend.start_probes());
        }
        Ok(backend)
    }

    fn start_probes(&self) -> [Pending<bool>; 2] {
        [&self.f16_probe, &self.non_finite_probe].map(|probe| probe.start(&self.driver))
    }

    fn converts_f16(&self) -> bool {
        self.f16_probe.passes(&self.driver).unwrap_or(false)
    }

    pub fn locate(&self, address: u64) -> (wgpu::Buffer, u64) {
        lock(&self.heap).locate(address)
    }

    pub fn bind_group(&self, windows: &[u64]) -> Result<wgpu::BindGroup> {
        lock(&self.heap).bind_group(&self.driver, windows)
    }

    /// Submits the recorded commands, unless this thread is in a batch.
    fn submit(&self) -> Result<()> {
        let mut recorder = lock(&self.recorder);
        let is_batching = recorder.batches.contains(&thread::current().id());
        if is_batching { Ok(()) } else { recorder.submit().map(drop) }
    }

    fn submit_if_shared(&self) -> Result<()> {
        if self.is_shared.load(Ordering::Relaxed) { self.submit() } else { Ok(()) }
    }

    /// Submits a copy of `bytes` from `place` to the host.
    fn download(&self, (buffer, offset): Place, bytes: usize) -> Result<Arc<dyn Transfer>> {
        let stage = |size: usize| {
            self.driver.buffer(size as u64, BufferUsages::MAP_READ | BufferUsages::COPY_DST)
        };
        let (skip, flag) = (
            (offset % 4) as usize,
            self.loop_limit_flag.as_ref().map(|it| self.locate(it.address)),
        );
        let staging = Staging {
            buffer: stage((skip + bytes).next_multiple_of(4))?,
            skip,
            loop_limit_flag: flag.as_ref().map(|_| stage(4)).transpose()?,
        };
        let submission = {
            let mut recorder = lock(&self.recorder);
            recorder.refuse_in_recording("read")?;
            let commands = recorder.commands(0)?;
            commands.download((buffer, offset - skip as u64), &staging.buffer);
            flag.into_iter()
                .zip(&staging.loop_limit_flag)
                .for_each(|(from, to)| commands.download(from, to));
            recorder.submit()?
        };
        Download::start(&self.driver, staging, submission)
    }
}

impl Backend for Wgpu {
    fn hardware(&self) -> String {
        let info = self.driver.device.adapter_info();
        // A browser may keep the name to itself.
        let name = if info.name.is_empty() { "unnamed adapter" } else { &info.name };
        format!("{name}, {}", info.backend)
    }

    fn has_pointers(&self) -> bool {
        false
    }

    fn is_gpu(&self) -> bool {
        !self.driver.is_software
    }

    fn allocate(&self, request: Request) -> Result<Block> {
        // A released slab lives on until the commands that use it have run.
        if !IS_WEB && lock(&self.heap).has_released_much() {
            self.synchronize()?;
        }
        let attempt = || lock(&self.heap).allocate(&self.driver, request);
        let range = match attempt() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.synchronize().and_then(|()| attempt())
            }
            outcome => outcome,
        }?;
        let (address, size) = (range.start, range.end - range.start);
        let block = Block { address, _owner: Box::new(HeapRange(range, self.heap.clone())) };
        if request.contents == Contents::Zeros {
            let place = self.locate(address);
            lock(&self.recorder).commands(0)?.clear(place, size);
            self.submit_if_shared()?;
        }
        Ok(block)
    }

    fn write(&self, to: Region, bytes: &[u8]) -> Result<()> {
        let place = self.locate(to.address());
        lock(&self.recorder).write(place, bytes)?;
        self.submit_if_shared()
    }

    fn read(&self, from: Region, bytes: &mut [u8]) -> Result<()> {
        if IS_WEB {
            return Err(Error::would_block(
                "an async read: `to_vec_async`, `read_async`, `report_async`, or for an optimizer's state `to_bytes_async`",
            ));
        }
        for (address, piece) in
            (from.address()..).step_by(READ_BYTES).zip(bytes.chunks_mut(READ_BYTES))
        {
            let transfer = self.download(self.locate(address), piece.len())?;
            transfer.wait().and_then(|()| transfer.copy_to(piece))?;
        }
        Ok(())
    }

    fn start_read(&self, from: Region) -> Result<Arc<dyn Transfer>> {
        self.download(self.locate(from.address()), from.bytes())
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Pending<Duration>> {
        if !self.driver.device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            return Err(Error::unsupported(
                "the wgpu device has no `TIMESTAMP_QUERY`; request that feature, or time a `synchronize`",
            ));
        }
        lock(&self.recorder).refuse_in_recording("time launches")?;
        let descriptor =
            wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
        let queries = self.driver.checked(|device| device.create_query_set(&descriptor))?;
        let times = self.driver.buffer(16, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?;
        lock(&self.recorder).commands(0)?.timestamp(&queries, 0);
        work()?;
        lock(&self.recorder).commands(0).map(|commands| {
            commands.timestamp(&queries, 1);
            commands.resolve(queries, &times);
        })?;
        let nanoseconds_in_tick = f64::from(self.driver.queue.get_timestamp_period());
        Ok(Pending::new(self.download((times, 0), 16), move |transfer| {
            let mut ticks = [0_u64; 2];
            transfer.copy_to(bytemuck::cast_slice_mut(&mut ticks))?;
            Ok(Duration::from_nanos(
                (ticks[1].saturating_sub(ticks[0]) as f64 * nanoseconds_in_tick) as u64,
            ))
        }))
    }

    fn run(&self, plan: &Plan) -> Result<()> {
        launcher::run(self, plan)?;
        self.submit()
    }

    fn synchronize(&self) -> Result<()> {
        if IS_WEB {
            return Err(Error::would_block("`synchronize_async`"));
        }
        lock(&self.recorder).submit()?;
        // For all submissions, since the caller's may hold work of ours.
        self.driver.wait(None).and_then(|()| self.driver.require_alive())
    }

    fn combines_lanes(&self) -> bool {
        // Core WGSL has no shuffles between threads.
        false
    }

    fn resident_groups(&self, plan: &Plan) -> Result<usize> {
        // wgpu does not tell a GPU's size, and this many workgroups come close to filling any.
        const WORKGROUPS: usize = 512;

        let variants = Variants::of_plan(plan, self.limits.quirks.group_limits());
        let in_workgroup = variants.all[0].groups().map_or(1, |groups| groups.block / groups.group);
        Ok(in_workgroup * if self.driver.is_software { 8 } else { WORKGROUPS })
    }

    fn most_strided_bytes(&self) -> usize {
        self.limits.window_bytes as usize
    }

    fn check_strided(&self, region: Region) -> Result<()> {
        self.limits.check_strided(region)
    }

    fn propagates_non_finite(&self) -> Result<bool> {
        self.non_finite_probe.passes(&self.driver)
    }

    fn is_lost(&self) -> bool {
        self.driver.failure.get().is_some()
    }

    fn begin_batch(&self) {
        lock(&self.recorder).batches.push(thread::current().id());
    }

    fn end_batch(&self) -> Result<()> {
        let this = thread::current().id();
        lock(&self.recorder).batches.extract_if(.., |thread| *thread == this).next();
        self.submit()
    }

    fn submits(&self) -> u64 {
        self.driver.submits.get()
    }
}
