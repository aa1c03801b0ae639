//! What a launch costs the host: a cached one, and a process's first.

#![allow(unsafe_code, reason = "a raw launch is the peer")]

use std::process::Command;
use std::time::Instant;

use kernwise::cudarc::driver::{LaunchConfig, PushKernelArg};
use kernwise::cudarc::nvrtc::compile_ptx;
use kernwise::{Buffer, Device};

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
