//! Finds the CUDA driver and NVRTC before cudarc does, which would panic if one were missing.

use cudarc::driver::sys as driver;
use libloading::Library;

use crate::{Error, Result};

/// The oldest major version whose driver and NVRTC have every function that we call.
pub const OLDEST_CUDA: i32 = 12;

/// Whether the library that cudarc would load exists, and has `symbol`.
pub fn is_present(name: &str, symbol: &str) -> bool {
    let mut candidates = cudarc::get_lib_name_candidates(name).into_iter();
    // SAFETY: loading runs the library's initialisers. It is the one that cudarc loads next.
    let Some(library) = candidates.find_map(|file| unsafe { Library::new(file) }.ok()) else {
        return false;
    };
    // SAFETY: the symbol is only looked up, never used.
    let found = unsafe { library.get::<*const ()>(symbol) }.is_ok();
    // Unloading it only for cudarc to load it again would be slow.
    std::mem::forget(library);
    found
}

/// The newest major version of CUDA that the driver supports.
pub fn driver_version() -> Result<i32> {
    if !["cuda", "nvcuda"].iter().any(|name| is_present(name, "cuDriverGetVersion")) {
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
