//! A CUDA driver or an NVRTC that is too old, or is not what its name says. These are mocks.

use std::process::Command;

use kernwise::Device;
use kernwise_tests::{child, output_of};

#[test]
#[ignore = "run by the other tests here, in a child process"]
fn print_cuda() {
    println!("{:?}", Device::open("cuda").unwrap_err());
    assert_ne!(Device::best().unwrap().name(), "cuda:0");
}

/// A function that writes these numbers through its first parameters, and succeeds.
fn answering(name: &str, numbers: &[i64]) -> String {
    let params: String = (0..numbers.len()).map(|at| format!("p{at}: &mut i32,")).collect();
    let body: String =
        numbers.iter().enumerate().map(|(at, it)| format!("*p{at} = {it};")).collect();
    format!("#[no_mangle] extern \"C\" fn {name}({params}) -> i32 {{ {body} 0 }}\n")
}

/// One that has a GPU, and does just enough to open it.
fn driver(version: i64) -> String {
    let quiet = "cuInit cuCtxGetCurrent cuCtxSetCurrent cuCtxSynchronize cuStreamCreate \
        cuStreamDestroy_v2 cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease_v2";
    let quiet: String = quiet.split(' ').map(|name| answering(name, &[])).collect();
    let ones = ["cuDeviceGetCount", "cuDeviceGet", "cuDeviceGetAttribute"];
    quiet
        + &answering("cuDriverGetVersion", &[version])
        + &ones.map(|it| answering(it, &[1])).concat()
}

fn nvrtc(major: i64) -> String {
    let architectures = ["nvrtcGetNumSupportedArchs", "nvrtcGetSupportedArchs"];
    let architectures = architectures.map(|name| answering(name, &[1])).concat();
    answering("nvrtcVersion", &[major, 1]) + if major > 11 { &architectures } else { "" }
}

fn error_with(driver: &str, nvrtc: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    for (name, source) in [("cuda.rs", driver), ("nvrtc.rs", nvrtc)] {
        std::fs::write(folder.path().join(name), source).unwrap();
        let mut rustc = Command::new("rustc");
        let built =
            rustc.args(["--crate-type=cdylib", "-Awarnings", name]).current_dir(&folder).status();
        assert!(built.unwrap().success());
    }
    let mut child = child(&[], "libraries::print_cuda");
    output_of(child.env("LD_LIBRARY_PATH", folder.path()).env("WGPU_BACKEND", "noop"))
}

#[test]
fn each_is_named_with_its_fix() {
    for (driver, nvrtc, cause, fix) in [
        (String::new(), nvrtc(12), "driver (libcuda) was not found", "525 or later"),
        (driver(11_080), nvrtc(12), "the driver supports CUDA 11", "525 or later"),
        (driver(12_000), String::new(), "NVRTC (libnvrtc) was not found", "pip install"),
        (driver(12_000), nvrtc(10), "NVRTC 10.1 is older than 12.0", "pip install"),
        (driver(12_000), nvrtc(13), "NVRTC is from CUDA 13", "update the driver"),
    ] {
        let error = error_with(&driver, &nvrtc);
        assert!([cause, fix, "Unavailable"].iter().all(|it| error.contains(it)), "{error}");
    }
}
