//! What a launch costs the host: a cached one, and a process's first.

#![allow(unsafe_code, reason = "a raw launch is the peer")]

use std::process::Command;
use std::time::Instant;

use kernwise::cudarc::driver::{LaunchConfig, PushKernelArg};
use kernwise::cudarc::nvrtc::compile_ptx;
use kernwise::{Buffer, Device, wgpu};

use crate::Result;
use crate::data::{GRADS, WEIGHTS, Workload, check_tensor};
use crate::elementwise::axpy;
use crate::timing::{Bench, Case, median, median_ms};

/// The option with which the benchmark runs itself as a new process.
pub const FIRST_LAUNCH: &str = "first-launch";
const SMALL: usize = 1024;
const LAUNCHES: usize = 2000;

const RAW_AXPY: &str = r#"extern "C" __global__ void axpy(float* y, const float* x, float a) {
    const unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
    y[at] += a * x[at];
}"#;

const RAW_AXPY_WGSL: &str = "
@group(0) @binding(0) var<storage, read_write> y: array<f32>;
@group(0) @binding(1) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(256) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    y[id.x] += 0.5 * x[id.x];
}";

fn case(job: &str) -> Case<'_> {
    Case { workload: "small", dtype: "f32", job, bytes: 0 }
}

pub fn time(bench: &mut Bench) -> Result<()> {
    if !bench.wants("launch") {
        return Ok(());
    }
    let (device, workload) = (bench.device, Workload::new("small", &[SMALL]));
    let (x, y) = (
        &workload.tensors::<f32>(device, GRADS)?[0],
        &mut workload.tensors::<f32>(device, WEIGHTS)?[0],
    );
    axpy::launch(&mut *y, x, 0.5)?;
    check_tensor::<f32>("launch", y.view(), |y, x| y + 0.5 * x)?;
    let wait = || Ok(device.synchronize()?);
    let ours =
        |y: &mut Buffer<f32>| median_ms(LAUNCHES, || Ok(axpy::launch(&mut *y, x, 0.5)?), wait);
    if bench.is("wgpu") {
        return time_on_wgpu(bench, y, x);
    }
    if !bench.is("cuda") {
        bench.record(case("launch"), &bench.own_name(), ours(y)?);
        return Ok(());
    }

    let stream = device.cuda_stream()?;
    let function = stream.context().load_module(compile_ptx(RAW_AXPY)?)?.load_function("axpy")?;
    // Plain addresses, so that cudarc's event tracking adds nothing to the peer's time.
    let (y_address, x_address) = (y.cuda_ptr()?, x.cuda_ptr()?);
    let raw = || {
        let mut launch = stream.launch_builder(&function);
        launch.arg(&y_address).arg(&x_address).arg(&0.5_f32);
        // SAFETY: the arguments match, and there is one thread for each element of both buffers.
        unsafe { launch.launch(LaunchConfig::for_num_elems(SMALL as u32)) }?;
        Ok(())
    };
    // They take turns, since the host's speed drifts by more than they differ.
    let turns = (0..15).map(|_| Ok((ours(y)?, median_ms(LAUNCHES, raw, wait)?)));
    let (ours, theirs) = turns.collect::<Result<_>>()?;
    bench.record(case("launch"), &bench.own_name(), median(ours));
    bench.record(case("launch"), "cudarc", median(theirs));
    time_first_launches(bench)
}

/// The host's time alone: few enough launches that none waits for the GPU, and the wait is not counted.
fn host_ms(device: &Device, launches: usize, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let turns = (0..201).map(|_| {
        device.synchronize()?;
        let start = Instant::now();
        work().map(|()| start.elapsed().as_secs_f64() * 1e3 / launches as f64)
    });
    turns.collect::<Result<_>>().map(median)
}

fn time_on_wgpu(bench: &mut Bench, y: &mut Buffer<f32>, x: &Buffer<f32>) -> Result<()> {
    const COUNT: usize = 50;

    let (device, name) = (bench.device, bench.own_name());
    let (gpu, queue) = device.wgpu_handles()?;
    let source = wgpu::ShaderSource::Wgsl(RAW_AXPY_WGSL.into());
    let pipeline = gpu.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &gpu.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let (size, usage) = (4 * SMALL as u64, wgpu::BufferUsages::STORAGE);
    let buffers = [0, 1].map(|_| {
        gpu.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    });
    let entries = [0, 1].map(|binding| wgpu::BindGroupEntry {
        binding,
        resource: buffers[binding as usize].as_entire_binding(),
    });
    let layout = &pipeline.get_bind_group_layout(0);
    let bindings = gpu.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout,
        entries: &entries,
    });
    let raw = |dispatches: usize| {
        let mut encoder = gpu.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &bindings, &[]);
        (0..dispatches).for_each(|_| pass.dispatch_workgroups(SMALL as u32 / 256, 1, 1));
        drop(pass);
        queue.submit([encoder.finish()]);
    };
    let mut launches = || (0..COUNT).try_for_each(|_| axpy::launch(&mut *y, x, 0.5));
    let figures = [
        ("launch", &*name, host_ms(device, COUNT, || Ok(launches()?))?),
        (
            "launch",
            "raw wgpu",
            host_ms(device, COUNT, || {
                (0..COUNT).for_each(|_| raw(1));
                Ok(())
            })?,
        ),
        ("launch in a batch", &*name, host_ms(device, COUNT, || Ok(device.batch(&mut launches)?))?),
        (
            "launch in a batch",
            "raw wgpu",
            host_ms(device, COUNT, || {
                raw(COUNT);
                Ok(())
            })?,
        ),
    ];
    figures.into_iter().for_each(|(job, peer, ms)| bench.record(case(job), peer, ms));
    Ok(())
}

fn time_first_launches(bench: &mut Bench) -> Result<()> {
    let (mut cold, mut cached) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        let cache = tempfile::tempdir()?;
        for times in [&mut cold, &mut cached] {
            let mut child = Command::new(std::env::current_exe()?);
            child.arg(format!("--{FIRST_LAUNCH}")).env("KERNWISE_DEVICE", bench.device.name());
            // The driver's own cache would hide the cost of a cold start.
            let output = child
                .env("KERNWISE_CACHE", cache.path())
                .env("CUDA_CACHE_DISABLE", "1")
                .output()?;
            let ms = String::from_utf8(output.stdout)?.trim().parse();
            times.push(ms.map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())?);
        }
    }
    bench.record(case("first_launch_cold"), &bench.own_name(), median(cold));
    bench.record(case("first_launch_cached"), &bench.own_name(), median(cached));
    Ok(())
}

/// Prints the milliseconds of this process's first launch, and exits.
pub fn be_the_child() -> Result<()> {
    let device = Device::best()?;
    let (mut y, x) = (device.zeros::<f32>(SMALL)?, device.upload(&[2.0_f32; SMALL])?);
    device.synchronize()?;
    let start = Instant::now();
    axpy::launch(&mut y, &x, 0.5)?;
    device.synchronize()?;
    let ms = start.elapsed().as_secs_f64() * 1e3;
    if y.to_vec()? != [1.0; SMALL] {
        return Err("the first launch gave a wrong result".into());
    }
    println!("{ms}");
    std::process::exit(0)
}
