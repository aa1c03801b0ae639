//! A mock CUDA driver with one GPU, whose memory is the host's. `VERSION` and `CAPABILITY` are
//! appended. It reads an upload's source as late as CUDA's documentation allows.

use std::sync::Mutex;

/// The copies that have been queued and not yet run: destination, source and length.
static QUEUED: Mutex<Vec<(usize, usize, usize)>> = Mutex::new(Vec::new());
const NOT_READY: i32 = 600;

unsafe fn finish() -> i32 {
    for (to, from, len) in QUEUED.lock().unwrap().drain(..) {
        std::ptr::copy(from as *const u8, to as *mut u8, len);
    }
    0
}

macro_rules! functions {
    ($($name:ident($($param:ident: $ty:ty),*) $body:block)*) => {$(
        #[no_mangle]
        unsafe extern "C" fn $name($($param: $ty),*) -> i32 $body
    )*};
    ($($name:ident)*) => { functions! { $($name() { 0 })* } };
}

functions! {
    cuInit cuCtxGetCurrent cuCtxSetCurrent cuStreamCreate cuStreamDestroy_v2 cuDevicePrimaryCtxRetain
    cuDevicePrimaryCtxRelease_v2 cuEventCreate cuEventRecord cuEventDestroy_v2 cuMemFreeAsync
    cuThreadExchangeStreamCaptureMode cuMemPoolCreate cuMemPoolSetAttribute cuMemPoolDestroy
}

functions! {
    cuDriverGetVersion(version: &mut i32) { *version = VERSION; 0 }
    cuDeviceGetCount(count: &mut i32) { *count = 1; 0 }
    cuDeviceGet(device: &mut i32) { *device = 0; 0 }
    cuDeviceGetName(name: &mut [u8; 5]) { *name = *b"mock\0"; 0 }
    cuDeviceGetAttribute(value: &mut i32, attribute: i32) {
        *value = match attribute { 75 => CAPABILITY / 10, 76 => CAPABILITY % 10, _ => 1 };
        0
    }
    cuStreamIsCapturing(_stream: usize, status: &mut i32) { *status = 0; 0 }
    cuMemAllocFromPoolAsync(address: &mut *mut u8, len: usize) { *address = vec![0; len].leak().as_mut_ptr(); 0 }
    cuMemcpyHtoDAsync_v2(to: usize, from: usize, len: usize) { QUEUED.lock().unwrap().push((to, from, len)); 0 }
    cuMemcpyDtoHAsync_v2(to: usize, from: usize, len: usize) { QUEUED.lock().unwrap().push((to, from, len)); 0 }
    cuEventQuery() { if QUEUED.lock().unwrap().is_empty() { 0 } else { NOT_READY } }
    cuEventSynchronize() { finish() }
    cuStreamSynchronize() { finish() }
    cuCtxSynchronize() { finish() }
}
