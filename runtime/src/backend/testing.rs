//! Devices that let kernwise's own tests reach code that their machine would not.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use super::Cpu;
use super::cuda::{self, nvrtc::Nvrtc};
use super::gpu::Variants;
use super::wgpu::schedule::{Limits, Pass, STORING_WORKGROUPS};
use super::wgpu::source::{AccessUnit, Program, Quirks};
use super::wgpu::{Driver, Wgpu};
use crate::base::{Result, lock};
use crate::device::{Backend, Block, Device, Plan, Region, Request};

/// Shows each launch to `observe`, and then runs it on the CPU.
struct Simulated<F> {
    hardware: String,
    observe: F,
}

impl<F: Fn(&Plan) -> Result<()> + Send + Sync + 'static> Backend for Simulated<F> {
    fn hardware(&self) -> String {
        self.hardware.clone()
    }

    fn allocate(&self, request: Request) -> Result<Block> {
        Cpu.allocate(request)
    }

    fn write(&self, to: Region, bytes: &[u8]) -> Result<()> {
        Cpu.write(to, bytes)
    }

    fn read(&self, from: Region, bytes: &mut [u8]) -> Result<()> {
        Cpu.read(from, bytes)
    }

    fn run(&self, plan: &Plan) -> Result<()> {
        (self.observe)(plan).and_then(|()| Cpu.run(plan))
    }
}

/// A CPU that also compiles the CUDA C of every launch, which takes NVRTC but no GPU.
pub fn simulated_cuda() -> Result<Device> {
    const DRIVER_VERSION: i32 = 13;
    const HOPPER: i32 = 90;

    let (nvrtc, compiled) = (Nvrtc::find(DRIVER_VERSION, HOPPER)?, Mutex::new(HashSet::new()));
    let hardware = format!("compiled by NVRTC {}, run on the CPU", nvrtc.version.0);
    let observe = move |plan: &Plan| {
        for variant in Variants::of_plan(plan, cuda::source::GROUP_LIMITS).all {
            if !lock(&compiled).contains(&variant) {
                nvrtc.compile(&cuda::source::program(&variant)?)?;
                plan.device.counters().compilations.increment();
                lock(&compiled).insert(variant);
            }
        }
        Ok(())
    };
    Ok(Device::new("nvrtc", Simulated { hardware, observe }))
}

/// The WGSL and the CUDA C programs for the launches that `work` makes on the device it is given.
pub fn programs_of(work: impl FnOnce(&Device) -> Result<()>) -> Result<[Vec<String>; 2]> {
    let programs = Arc::new(Mutex::new([Vec::new(), Vec::new()]));
    let seen = programs.clone();
    let observe = move |plan: &Plan| {
        let [wgsl, cuda_c] = &mut *lock(&seen);
        for variant in Variants::of_plan(plan, cuda::source::GROUP_LIMITS).all {
            cuda_c.push(cuda::source::program(&variant)?);
        }
        wgsl.extend(wgsl_programs(plan)?);
        Ok(())
    };
    work(&Device::new("programs", Simulated { hardware: String::new(), observe }))?;
    Ok(lock(&programs).clone())
}

/// The programs of a hardware adapter with all memory in one binding, a reduction's merge last.
fn wgsl_programs(plan: &Plan) -> Result<Vec<String>> {
    let quirks = Quirks { workgroup_bytes: 16 << 10, ..Quirks::default() };
    let limits = Limits {
        window_bytes: 1 << 62,
        windows: 7,
        table_words: 1 << 18,
        storing_workgroups: STORING_WORKGROUPS,
        quirks,
    };
    let (pass, common) = (Pass::of_plan(plan, quirks), [1 << 62]);
    let dispatches =
        pass.dispatches(&pass.segments(limits)?, &common, 0, limits, limits.windows)?;
    let mut programs = Vec::from_iter(dispatches.iter().map(|it| it.program(&pass, 1, quirks)));
    if plan.reduction().is_some() {
        let variant = programs[0].variant.merger();
        programs.push(Program { variant, unit: AccessUnit::Words, ..programs[0] });
    }
    programs.iter().map(Program::source).collect()
}

/// The first wgpu adapter at WebGPU's default limits, but binding at most `bytes` at a time. It
/// converts f16 with integers, writes to arrays as DirectX 12 needs, and cuts small launches as it would large ones.
pub fn wgpu_with_binding_limit(bytes: u32) -> Result<Device> {
    let limits =
        wgpu::Limits { max_storage_buffer_binding_size: bytes.into(), ..Default::default() };
    let mut wgpu = Wgpu::new(Driver { may_use_fxc: true, ..Driver::open(0, Some(limits))? })?;
    wgpu.limits.storing_workgroups = 2;
    wgpu.f16_probe.result.get_or_init(|| false);
    Ok(Device::new("wgpu-limited", wgpu))
}

/// The pool that a CUDA device's buffers come from.
pub fn cuda_pool(device: &Device) -> Option<cudarc::driver::sys::CUmemoryPool> {
    device.backend_as::<cuda::Cuda>()?.pool()
}

/// What wgpu's allocator has taken from the driver, where it says.
pub fn wgpu_reserved_bytes(device: &Device) -> Option<u64> {
    let driver = &device.backend_as::<Wgpu>()?.driver;
    Some(driver.device.generate_allocator_report()?.total_reserved_bytes)
}

/// The first wgpu adapter, as if it had failed the probe for NaNs and infinities.
pub fn wgpu_with_fast_maths() -> Result<Device> {
    let wgpu = Wgpu::open(0)?;
    wgpu.non_finite_probe.result.get_or_init(|| false);
    Ok(Device::new("wgpu-fast-maths", wgpu))
}
