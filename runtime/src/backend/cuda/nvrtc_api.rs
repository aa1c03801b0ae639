//! NVRTC's functions, from a library that is chosen at run time.
//!
//! cudarc's bindings keep the first library that they find, under names fixed at build time. That
//! may be one which the driver cannot use.

use std::ffi::{CStr, c_char, c_int, c_void};

use libloading::Library;

use crate::base::{Error, ErrorKind, Result};

pub type Handle = *mut c_void;
pub type GetSize = unsafe extern "C" fn(Handle, *mut usize) -> c_int;
pub type GetBytes = unsafe extern "C" fn(Handle, *mut u8) -> c_int;
type Text = *const c_char;

/// The file of one major version, or the link that a toolkit makes to its own.
pub fn file_name(major: Option<i32>) -> String {
    match (major, cfg!(windows)) {
        (None, true) => "nvrtc.dll".into(),
        (None, false) => "libnvrtc.so".into(),
        (Some(major), true) => format!("nvrtc64_{major}0_0.dll"),
        (Some(major), false) => format!("libnvrtc.so.{major}"),
    }
}

/// Loads a library for the rest of the process, if it is an NVRTC, and returns its version too.
pub fn load(file: &str) -> Option<(&'static Library, (i32, i32))> {
    // SAFETY: loading runs the initialisers of what the user has installed as NVRTC.
    let library: &Library = Box::leak(Box::new(unsafe { Library::new(file) }.ok()?));
    let (mut major, mut minor) = (0, 0);
    // SAFETY: that is its signature in `nvrtc.h`, and it writes two integers.
    let status = unsafe {
        let get =
            library.get::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>("nvrtcVersion");
        get.ok()?(&raw mut major, &raw mut minor)
    };
    (status == 0).then_some((library, (major, minor)))
}

macro_rules! functions {
    ($($field:ident = $symbol:literal: $ty:ty;)*) => {
        pub struct Api {
            $(pub $field: $ty,)*
        }

        impl Api {
            pub fn new(library: &'static Library) -> Result<Self> {
                let missing = |symbol| Error::unavailable(format!("NVRTC lacks `{symbol}`"));
                Ok(Self {$(
                    // SAFETY: the type is the function's in `nvrtc.h`, and the library stays loaded.
                    $field: *unsafe { library.get::<$ty>($symbol) }.map_err(|_| missing($symbol))?,
                )*})
            }
        }
    };
}

functions! {
    error_name = "nvrtcGetErrorString": unsafe extern "C" fn(c_int) -> Text;
    count_architectures = "nvrtcGetNumSupportedArchs": unsafe extern "C" fn(*mut c_int) -> c_int;
    architectures = "nvrtcGetSupportedArchs": unsafe extern "C" fn(*mut c_int) -> c_int;
    create = "nvrtcCreateProgram":
        unsafe extern "C" fn(*mut Handle, Text, Text, c_int, *const Text, *const Text) -> c_int;
    compile = "nvrtcCompileProgram": unsafe extern "C" fn(Handle, c_int, *const Text) -> c_int;
    destroy = "nvrtcDestroyProgram": unsafe extern "C" fn(*mut Handle) -> c_int;
    log_size = "nvrtcGetProgramLogSize": GetSize;
    log = "nvrtcGetProgramLog": GetBytes;
    ptx_size = "nvrtcGetPTXSize": GetSize;
    ptx = "nvrtcGetPTX": GetBytes;
    binary_size = "nvrtcGetCUBINSize": GetSize;
    binary = "nvrtcGetCUBIN": GetBytes;
}

impl Api {
    pub fn check(&self, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it returns a static string for any status.
        let name = unsafe { CStr::from_ptr((self.error_name)(status)) }.to_string_lossy();
        Err(Error::new(ErrorKind::Driver, format!("NVRTC failed with {name}")))
    }
}
