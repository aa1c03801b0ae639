//! Opens an adapter, and turns wgpu's errors and panics into ours.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;
use wgpu::{DeviceType, ErrorFilter};

use super::fxc;
use super::scopes::Scopes;
use crate::base::{Counter, Error, ErrorKind, IS_WEB, Result, lock, span};

const LOST: &str = "the device was lost; open a new one";

/// A handle to a wgpu device and its queue. Clones share all their state.
#[derive(Clone)]
pub struct Driver {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub limits: wgpu::Limits,
    pub is_software: bool,
    /// Whether shaders may be compiled by FXC. wgpu does not say which compiler DirectX 12 uses.
    pub may_use_fxc: bool,
    /// Set when queued work is lost. Every later call returns it, since memory may be wrong.
    pub failure: Arc<OnceLock<Error>>,
    pub scopes: Scopes,
    pub submits: Arc<Counter>,
    /// The results of [`Self::layout`], by its arguments.
    pub layouts: Arc<Mutex<FxHashMap<(usize, bool), wgpu::BindGroupLayout>>>,
}

pub fn failure(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Driver, format!("wgpu failed: {cause}"))
}

impl Driver {
    /// Opens an adapter at `limits`, or else the best that it has. Its one optional feature is for timing.
    #[cfg(not(target_family = "wasm"))]
    pub fn open(number: usize, limits: Option<wgpu::Limits>) -> Result<Self> {
        pollster::block_on(Self::open_async(number, limits))
    }

    #[cfg(target_family = "wasm")]
    pub fn open(number: usize, _: Option<wgpu::Limits>) -> Result<Self> {
        Err(match number {
            0 => Error::would_block("`Device::open_async` or `Device::best_async`"),
            _ => Error::unavailable("a browser has one adapter, which is `wgpu`"),
        })
    }

    pub async fn open_async(number: usize, limits: Option<wgpu::Limits>) -> Result<Self> {
        if IS_WEB && !wgpu::util::is_browser_webgpu_supported().await {
            return Err(Error::unavailable(
                "this browser offers no WebGPU; it needs a GPU, and a page from HTTPS or localhost",
            ));
        }
        let mut options = wgpu::InstanceDescriptor::new_without_display_handle();
        options.flags = wgpu::InstanceFlags::empty();
        let instance = wgpu::Instance::new(options.with_env());
        let mut adapters = instance.enumerate_adapters(wgpu::Backends::all()).await;
        adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            DeviceType::VirtualGpu | DeviceType::Other => 2,
            DeviceType::Cpu => 3,
        });
        let adapter = adapters.get(number).ok_or_else(|| match adapters.len() {
            0 => Error::unavailable(
                "wgpu found no adapter; install a Vulkan driver (on Debian, `mesa-vulkan-drivers \
                 libvulkan1` includes a software one)",
            ),
            count => Error::unavailable(format!("wgpu counts {count} adapters, numbered from 0")),
        })?;
        let required_limits = limits.unwrap_or_else(|| adapter.limits());
        let required_features = adapter.features() & wgpu::Features::TIMESTAMP_QUERY;
        let request =
            wgpu::DeviceDescriptor { required_features, required_limits, ..Default::default() };
        let (device, queue) = adapter
            .request_device(&request)
            .await
            .map_err(|error| Error::unavailable(format!("the adapter did not open: {error}")))?;
        let driver = Self::new(device, queue);
        if IS_WEB {
            let slot = driver.failure.clone();
            driver.device.set_device_lost_callback(move |_, _| _ = slot.set(failure(LOST)));
        }
        Ok(driver)
    }

    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let (adapter, limits) = (device.adapter_info(), device.limits());
        let is_software = adapter.device_type == DeviceType::Cpu;
        let may_use_fxc = adapter.backend == wgpu::Backend::Dx12;
        let (failure, scopes, submits, layouts) = Default::default();
        Self { device, queue, limits, is_software, may_use_fxc, failure, scopes, submits, layouts }
    }

    /// Marks the device as failed for good, and returns its first failure.
    pub fn fail(&self, cause: impl std::fmt::Display) -> Error {
        self.failure.get_or_init(|| failure(cause)).clone()
    }

    pub fn lost(&self) -> Error {
        self.fail(LOST)
    }

    /// Runs `calls`, catching the errors that wgpu would otherwise panic with.
    pub fn checked<T>(&self, calls: impl FnOnce(&wgpu::Device) -> T) -> Result<T> {
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let mut scopes = filters.map(|filter| self.device.push_error_scope(filter));
        let value = calls(&self.device);
        scopes.reverse();
        self.scopes.end(scopes, &self.failure).map(|()| value)
    }

    /// Checks what a submit returned. Natively that is an index unless the device is lost, and in a
    /// browser never.
    pub fn submitted(
        &self,
        index: Option<wgpu::SubmissionIndex>,
    ) -> Result<Option<wgpu::SubmissionIndex>> {
        if index.is_none() && !IS_WEB { Err(self.lost()) } else { Ok(index) }
    }

    /// wgpu reports a loss only to a handler, which is the caller's to set, and by refusing a submit.
    pub fn require_alive(&self) -> Result<()> {
        self.submitted(self.checked(|_| self.queue.submit([]))?).map(drop)
    }

    /// Waits for a submission, or for all of them.
    pub fn wait(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        self.poll(wgpu::PollType::Wait { submission_index, timeout: None })
    }

    /// Runs the callbacks of finished work. In a browser it does nothing.
    pub fn poll(&self, wait: wgpu::PollType) -> Result<()> {
        // `poll` panics when the driver reports a lost device.
        let polled = catch_unwind(AssertUnwindSafe(|| self.device.poll(wait)));
        polled.map_err(|_| self.lost())?.map(drop).map_err(failure)
    }

    pub fn buffer(&self, size: u64, usage: wgpu::BufferUsages) -> Result<wgpu::Buffer> {
        let label = Some("kernwise");
        let descriptor = wgpu::BufferDescriptor { label, size, usage, mapped_at_creation: false };
        self.checked(|device| device.create_buffer(&descriptor))
    }

    /// A layout of `count` storage buffers. A table is read-only, and is bound at an offset.
    /// wgpu refuses one buffer bound both for reading and for writing, so all windows are writable.
    pub fn layout(&self, count: usize, is_table: bool) -> Result<wgpu::BindGroupLayout> {
        let mut layouts = lock(&self.layouts);
        if let Some(layout) = layouts.get(&(count, is_table)) {
            return Ok(layout.clone());
        }
        let entries = (0..count as u32).map(|binding| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: wgpu::BufferBindingType::Storage { read_only: is_table },
                has_dynamic_offset: is_table,
                min_binding_size: None,
            },
            count: None,
        });
        let entries: Vec<_> = entries.collect();
        let descriptor = wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries };
        let layout = self.checked(|device| device.create_bind_group_layout(&descriptor))?;
        Ok(layouts.entry((count, is_table)).or_insert(layout).clone())
    }

    pub fn bind_group<'a>(
        &self,
        layout: &wgpu::BindGroupLayout,
        ranges: impl IntoIterator<Item = wgpu::BufferBinding<'a>>,
    ) -> Result<wgpu::BindGroup> {
        let resources = ranges.into_iter().map(wgpu::BindingResource::Buffer);
        let entries = (0..)
            .zip(resources)
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource });
        let entries: Vec<_> = entries.collect();
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
        self.checked(|device| device.create_bind_group(&descriptor))
    }

    pub fn pipeline(
        &self,
        name: &str,
        source: String,
        bind_group_layouts: &[Option<&wgpu::BindGroupLayout>],
    ) -> Result<wgpu::ComputePipeline> {
        span!("compile", kernel = name);
        let source = if self.may_use_fxc { fxc::write_through_copies(&source) } else { source };
        let (label, source) = (Some(name), wgpu::ShaderSource::Wgsl(source.into()));
        self.checked(|device| {
            let layout =
                wgpu::PipelineLayoutDescriptor { label, bind_group_layouts, immediate_size: 0 };
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&device.create_pipeline_layout(&layout)),
                module: &device
                    .create_shader_module(wgpu::ShaderModuleDescriptor { label, source }),
                entry_point: None,
                compilation_options: wgpu::PipelineCompilationOptions {
                    // The template writes its workgroup memory before it reads it.
                    zero_initialize_workgroup_memory: false,
                    ..Default::default()
                },
                cache: None,
            })
        })
    }
}
