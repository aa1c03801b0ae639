//! The back ends that this machine has.

use std::io::Write;
use std::sync::{Arc, LazyLock};

use kernwise::__private::testing;
use kernwise::cudarc::driver::{CudaGraph, CudaStream, sys};
use kernwise::{Device, Result};

/// The binding limit of the second wgpu device, low enough for small tensors to cross it.
pub const SMALL_BINDING: u32 = 256 << 10;

static DEVICES: LazyLock<std::result::Result<Vec<Device>, String>> = LazyLock::new(open_all);

fn open_all() -> std::result::Result<Vec<Device>, String> {
    let cuda = Device::open("cuda");
    let nvrtc = match &cuda {
        // A GPU compiles every kernel anyway.
        Ok(_) => None,
        Err(_) => Some(("nvrtc", testing::simulated_cuda())),
    };
    let found = [
        ("cpu", Device::open("cpu")),
        ("wgpu", Device::open("wgpu")),
        ("wgpu", testing::wgpu_with_binding_limit(SMALL_BINDING)),
        ("cuda", cuda),
    ];
    let found: Vec<(&str, Result<Device>)> = found.into_iter().chain(nvrtc).collect();

    let required = std::env::var("KERNWISE_REQUIRE").unwrap_or_default();
    let required: Vec<_> = required.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
    if let Some(name) = required.iter().find(|it| !["cpu", "wgpu", "nvrtc", "cuda"].contains(it)) {
        return Err(format!("KERNWISE_REQUIRE names `{name}`; use cpu, wgpu, nvrtc or cuda"));
    }
    let mut devices = Vec::new();
    for (name, device) in found {
        let line = match &device {
            Ok(device) => format!("testing on {device}"),
            Err(error) if required.contains(&name) => {
                return Err(format!("KERNWISE_REQUIRE names `{name}`, but: {error}"));
            }
            Err(error) => format!("SKIPPING {name}: {error}"),
        };
        // The test harness would swallow `eprintln!`.
        writeln!(std::io::stderr(), "{line}").map_err(|error| error.to_string())?;
        devices.extend(device);
    }
    Ok(devices)
}

/// Runs `test` on every back end that is present. `KERNWISE_REQUIRE` makes absences fail.
pub fn each_device(mut test: impl FnMut(&Device) -> Result<()>) {
    for device in DEVICES.as_ref().unwrap_or_else(|error| panic!("{error}")) {
        // Shown only if the test fails.
        println!("on {device}");
        test(device).unwrap();
    }
}

/// Runs `test` on the device of this name, or says that the calling test is skipped.
pub fn on_device(name: &str, mut test: impl FnMut(&Device) -> Result<()>) {
    let mut has_run = false;
    each_device(|device| {
        has_run |= device.name() == name;
        if device.name() == name { test(device) } else { Ok(()) }
    });
    if !has_run {
        let thread = std::thread::current();
        let test = thread.name().unwrap_or("a test");
        // The harness would capture `eprintln!`.
        let _ = writeln!(std::io::stderr(), "SKIPPING {test}: it needs {name}");
    }
}

/// As [`each_device`], without the two that stand in for limits and for a compiler. It is for tests
/// whose programs others already compile there, or that size would only slow.
pub fn each_real_device(mut test: impl FnMut(&Device) -> Result<()>) {
    each_device(|device| match device.name() {
        "wgpu-limited" | "nvrtc" => Ok(()),
        _ => test(device),
    });
}

/// Whether arithmetic follows WGSL's bounds, and is not Rust's bit for bit.
pub fn is_wgpu(device: &Device) -> bool {
    device.name().starts_with("wgpu")
}

/// Whether it is Mesa's wgpu device, which compiles slowly and limits the turns of loops.
pub fn is_software(device: &Device) -> bool {
    device.to_string().contains("llvmpipe")
}

/// Captures `work` in a CUDA graph.
pub fn capture<T>(stream: &Arc<CudaStream>, work: impl FnOnce() -> T) -> (CudaGraph, T) {
    stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).unwrap();
    let outcome = work();
    let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    (stream.end_capture(flags).unwrap().unwrap(), outcome)
}
