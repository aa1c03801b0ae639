//! Any adapter that wgpu finds, with no optional feature.

mod commands;
mod driver;
mod free_list;
mod fxc;
mod heap;
mod launcher;
mod probe;
mod recorder;
pub(super) mod schedule;
mod sharing;
pub(super) mod source;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use rustc_hash::FxHashMap;
use wgpu::BufferUsages;

pub use self::driver::Driver;
use self::heap::Heap;
use self::recorder::Recorder;
use self::schedule::Limits;
use self::source::{Program, Quirks};
use crate::backend::gpu::Variants;
use crate::base::{Error, ErrorKind, Result, lock};
use crate::device::{Backend, Block, Contents, Plan, Region, Request};

/// Reads go through a staging buffer of at most this size.
const READ_BYTES: usize = 64 << 20;

/// No function holds two of the locks of `heap`, `pipelines` and `recorder` at once.
pub struct Wgpu {
    pub driver: Driver,
    limits: Limits,
    heap: Arc<Mutex<Heap>>,
    pipelines: Mutex<FxHashMap<Program, wgpu::ComputePipeline>>,
    recorder: Mutex<Recorder>,
    /// Whether the caller submits to the queue too. Then uploads cannot wait for our next launch.
    is_shared: AtomicBool,
    /// Mesa's software adapter silently ends a thread's loops after 65,535 turns in all. There
    /// each launch checks for that, and sets this word.
    loop_limit_flag: Option<Block>,
    /// The results of the probes, each of which runs when it is first needed.
    pub(super) converts_f16: OnceLock<bool>,
    pub(super) propagates_non_finite: OnceLock<bool>,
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
            converts_f16: OnceLock::new(),
            propagates_non_finite: OnceLock::new(),
        };
        let word = Request { bytes: 4, contents: Contents::Zeros, holds_values: true };
        backend.loop_limit_flag =
            quirks.limits_loops.then(|| backend.allocate(word)).transpose()?;
        Ok(backend)
    }

    fn converts_f16(&self) -> bool {
        *self.converts_f16.get_or_init(|| probe::converts_f16(&self.driver).unwrap_or(false))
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

    fn check_loop_limit(&self) -> Result<()> {
        let mut word = [0; 4];
        if let Some(limit_flag) = &self.loop_limit_flag {
            self.read_piece(limit_flag.address, &mut word)?;
        }
        if word == [0; 4] {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Driver,
            "this software adapter cut a kernel's loops short after 65,535 turns, so its memory \
             holds wrong results; use the CPU or a real GPU",
        ))
    }

    /// Reads from an address that starts a word.
    fn read_piece(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        let (place, size) = (self.locate(address), bytes.len().next_multiple_of(4) as u64);
        let staging = self.driver.buffer(size, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        let submission = {
            let mut recorder = lock(&self.recorder);
            if recorder.is_recording() {
                return Err(Error::invalid(
                    "cannot read inside `record_wgpu`, whose work has not run; read after you submit",
                ));
            }
            recorder.commands(0)?.download(place, &staging);
            recorder.submit()?
        };
        self.driver.download(&staging, submission, bytes)
    }
}

impl Backend for Wgpu {
    fn hardware(&self) -> String {
        let info = self.driver.device.adapter_info();
        format!("{}, {}", info.name, info.backend)
    }

    fn is_gpu(&self) -> bool {
        !self.driver.is_software
    }

    fn allocate(&self, request: Request) -> Result<Block> {
        // A released slab lives on until the commands that use it have run.
        if lock(&self.heap).has_released_much() {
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
        let mut pieces = (from.address()..).step_by(READ_BYTES).zip(bytes.chunks_mut(READ_BYTES));
        pieces.try_for_each(|(address, piece)| self.read_piece(address, piece))?;
        self.check_loop_limit()
    }

    fn run(&self, plan: &Plan) -> Result<()> {
        launcher::run(self, plan)?;
        self.submit()
    }

    fn synchronize(&self) -> Result<()> {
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
        if let Some(&known) = self.propagates_non_finite.get() {
            return Ok(known);
        }
        let found = probe::propagates_non_finite(&self.driver)?;
        Ok(*self.propagates_non_finite.get_or_init(|| found))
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
