//! Finds the CUDA driver before cudarc does, which would panic if it were missing.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};

use cudarc::driver::sys as driver;
use libloading::Library;

use crate::base::{Error, Result};

/// The oldest major version whose driver and NVRTC have every function that we call.
pub const OLDEST_CUDA: i32 = 12;

/// The files that cudarc tries, in its order. Its own list is compiled out when candle links it.
fn file_names(name: &str) -> Vec<String> {
    let (major, minor) = (driver::CUDA_VERSION / 1000, driver::CUDA_VERSION % 1000 / 10);
    let file = |tag: &str| format!("{DLL_PREFIX}{name}{tag}{DLL_SUFFIX}");
    let tags = format!(
        "64 64_{major} 64_{major}{minor} 64_{major}{minor}_0 64_{major}0_{minor} 64_10 64_11 64_12 64_{major}0_0 64_9"
    );
    let versioned = [major, 12, 11, 10, 9, 1].map(|version| format!("{}.{version}", file("")));
    [""].into_iter().chain(tags.split(' ')).map(file).chain(versioned).collect()
}

/// The address of `symbol` in the library that cudarc would load, if both exist.
fn find_symbol(name: &str, symbol: &str) -> Option<*const ()> {
    // SAFETY: loading runs the library's initialisers. It is the one that cudarc loads too.
    let library =
        file_names(name).into_iter().find_map(|file| unsafe { Library::new(file) }.ok())?;
    // SAFETY: only the address is taken.
    let address = unsafe { library.get::<*const ()>(symbol) }.ok().map(|address| *address);
    // That keeps the address valid, and spares cudarc loading it again.
    std::mem::forget(library);
    address
}

pub fn driver_symbol(symbol: &str) -> Option<*const ()> {
    ["cuda", "nvcuda"].iter().find_map(|name| find_symbol(name, symbol))
}

/// The newest major version of CUDA that the driver supports.
pub fn driver_version() -> Result<i32> {
    if driver_symbol("cuDriverGetVersion").is_none() {
        return Err(Error::unavailable(
            "the CUDA driver (libcuda) was not found; install NVIDIA's driver, version 525 or later",
        ));
    }
    let mut version = 0;
    // SAFETY: the function exists, needs no `cuInit`, and writes one integer.
    let status = unsafe { driver::cuDriverGetVersion(&raw mut version) };
    match version / 1000 {
        major if status.result().is_ok() && major >= OLDEST_CUDA => Ok(major),
        major => Err(Error::unavailable(format!(
            "the driver supports CUDA {major}, but {OLDEST_CUDA} is needed; install NVIDIA's \
             driver, version 525 or later"
        ))),
    }
}
