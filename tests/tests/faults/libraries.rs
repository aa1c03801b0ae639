//! Mock CUDA drivers and NVRTCs: too old, too new, several at once, or not what their names say.

use std::path::Path;
use std::process::Command;

use kernwise::Device;
use kernwise_tests::{child, output_of};

#[test]
#[ignore = "run by the other tests here, in a child process"]
fn print_cuda() {
    let opened = Device::open("cuda");
    println!("{opened:?}");
    assert_eq!(Device::best().unwrap().name() == "cuda:0", opened.is_ok());
}

fn driver(version: i32, capability: i32) -> String {
    let mock = include_str!("mocks/cuda.rs");
    format!("{mock}\nconst VERSION: i32 = {version};\nconst CAPABILITY: i32 = {capability};")
}

fn build(source: &str, library: &Path) {
    let path = library.with_file_name("mock.rs");
    std::fs::write(&path, source).unwrap();
    let mut rustc = Command::new("rustc");
    let options = ["--edition=2021", "--crate-type=cdylib", "-Awarnings", "-o"];
    assert!(rustc.args(options).args([library, &path]).status().unwrap().success());
}

/// What `test` prints with this driver, and NVRTCs of these major versions under the names
/// `libnvrtc.so`, `libnvrtc.so.12` and `libnvrtc.so.13`. An empty library hides any real one.
fn run_with(test: &str, driver: &str, nvrtcs: [Option<i32>; 3]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let empty = folder.path().join("empty.so");
    build("", &empty);
    build(driver, &folder.path().join("libcuda.so"));
    for (ending, major) in ["", ".12", ".13"].into_iter().zip(nvrtcs) {
        let (library, mock) =
            (folder.path().join(format!("libnvrtc.so{ending}")), include_str!("mocks/nvrtc.rs"));
        match major {
            Some(major) => build(&format!("{mock}\nconst MAJOR: i32 = {major};"), &library),
            None => std::fs::hard_link(&empty, library).unwrap(),
        }
    }
    let mut child = child(&[], &format!("libraries::{test}"));
    output_of(child.env("LD_LIBRARY_PATH", folder.path()).env("WGPU_BACKEND", "noop"))
}

#[test]
fn each_fault_is_named_with_its_fix() {
    const FOR_12: &str = "`pip install nvidia-cuda-nvrtc-cu12`";
    const FOR_13: &str = "`pip install \"nvidia-cuda-nvrtc==13.*\"`";
    for (driver, nvrtcs, cause, fix) in [
        (String::new(), [None; 3], "driver (libcuda) was not found", "525 or later"),
        (driver(11_080, 90), [None; 3], "the driver supports CUDA 11", "525 or later"),
        (driver(12_000, 90), [None; 3], "NVRTC (libnvrtc) was not found", FOR_12),
        (driver(13_000, 90), [Some(10), None, None], "NVRTC 10.1 is older than 12.0", FOR_13),
        (driver(12_000, 90), [None, None, Some(13)], "NVRTC is from CUDA 13", FOR_12),
        (driver(13_000, 70), [None, None, Some(13)], "as old as sm_70", FOR_12),
    ] {
        let error = run_with("print_cuda", &driver, nvrtcs);
        assert!([cause, fix, "Unavailable"].iter().all(|it| error.contains(it)), "{error}");
    }
}

#[test]
fn the_search_goes_on_to_an_nvrtc_that_suits_the_driver_and_the_gpu() {
    for (driver, nvrtcs) in [
        (driver(12_000, 90), [Some(13), Some(12), Some(13)]),
        (driver(13_000, 70), [None, Some(12), Some(13)]),
        (driver(13_000, 90), [Some(11), None, Some(13)]),
    ] {
        let opened = run_with("print_cuda", &driver, nvrtcs);
        assert!(opened.contains(r#"Ok(Device("cuda:0"))"#), "{opened}");
    }
}

#[test]
#[ignore = "run by the other tests here, in a child process"]
fn upload_and_read_back() -> kernwise::Result<()> {
    let device = Device::open("cuda")?;
    // The allocator gives each source the memory of the one before, if that has been freed.
    let buffers = Vec::from_iter((0..100).map(|value| device.upload(&[value; 64])));
    for (value, buffer) in (0_u32..).zip(buffers) {
        assert_eq!(buffer?.to_vec()?, [value; 64]);
    }
    Ok(())
}

#[test]
fn an_uploads_source_lives_until_the_driver_has_read_it() {
    run_with("upload_and_read_back", &driver(12_000, 90), [Some(12), None, None]);
}
