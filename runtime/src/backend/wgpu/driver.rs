//! Opens an adapter, and turns wgpu's errors and panics into ours.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock, mpsc};

use pollster::block_on;
use wgpu::{DeviceType, ErrorFilter};

use super::fxc;
use crate::base::{Error, ErrorKind, Result};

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
}

pub fn failure(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Driver, format!("wgpu failed: {cause}"))
}

impl Driver {
    /// Opens an adapter with no optional features, at `limits` or else the best that it has.
    pub fn open(number: usize, limits: Option<wgpu::Limits>) -> Result<Self> {
        let mut options = wgpu::InstanceDescriptor::new_without_display_handle();
        options.flags = wgpu::InstanceFlags::empty();
        let instance = wgpu::Instance::new(options.with_env());
        let mut adapters = block_on(instance.enumerate_adapters(wgpu::Backends::all()));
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
        let request = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
        let (device, queue) = block_on(adapter.request_device(&request))
            .map_err(|error| Error::unavailable(format!("the adapter did not open: {error}")))?;
        Ok(Self::new(device, queue))
    }

    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let (adapter, limits) = (device.adapter_info(), device.limits());
        let is_software = adapter.device_type == DeviceType::Cpu;
        let may_use_fxc = adapter.backend == wgpu::Backend::Dx12;
        Self { device, queue, limits, is_software, may_use_fxc, failure: Arc::default() }
    }

    pub fn lost(&self) -> Error {
        self.failure.get_or_init(|| failure("the device was lost; open a new one")).clone()
    }

    /// Runs `calls`, catching the errors that wgpu would otherwise panic with.
    pub fn checked<T>(&self, calls: impl FnOnce(&wgpu::Device) -> T) -> Result<T> {
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        let value = calls(&self.device);
        let errors: Vec<_> =
            scopes.into_iter().rev().filter_map(|scope| block_on(scope.pop())).collect();
        match errors.first() {
            None => Ok(value),
            Some(wgpu::Error::OutOfMemory { .. }) => Err(Error::new(
                ErrorKind::OutOfMemory,
                "the GPU is out of memory; free some buffers first",
            )),
            Some(error) => Err(failure(error)),
        }
    }

    /// wgpu reports a loss only to a handler, which is the caller's to set, and by refusing a submit.
    pub fn require_alive(&self) -> Result<()> {
        self.checked(|_| self.queue.submit([]))?.map(drop).ok_or_else(|| self.lost())
    }

    /// Waits for a submission, or for all of them.
    pub fn wait(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        let wait = wgpu::PollType::Wait { submission_index, timeout: None };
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
    pub fn layout(&self, count: usize, is_table: bool) -> Result<wgpu::BindGroupLayout> {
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
        self.checked(|device| device.create_bind_group_layout(&descriptor))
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

    /// Waits for the submission that fills `staging`, and copies its start to `bytes`.
    pub fn download(
        &self,
        staging: &wgpu::Buffer,
        submission: Option<wgpu::SubmissionIndex>,
        bytes: &mut [u8],
    ) -> Result<()> {
        let (sender, receiver) = mpsc::channel();
        let notify = move |outcome| drop(sender.send(outcome));
        self.checked(|_| staging.map_async(wgpu::MapMode::Read, .., notify))?;
        self.wait(submission)?;
        receiver.recv().map_err(failure)?.map_err(failure)?;
        bytes.copy_from_slice(&staging.get_mapped_range(..).map_err(failure)?[..bytes.len()]);
        Ok(())
    }
}
