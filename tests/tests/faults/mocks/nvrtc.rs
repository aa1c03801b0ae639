//! A mock NVRTC, which compiles anything to nothing. `MAJOR` is appended.

/// As with the real ones, version 13 has dropped Volta.
const ARCHITECTURES: [i32; 2] = [if MAJOR < 13 { 70 } else { 75 }, 90];

macro_rules! functions {
    ($($name:ident($($param:ident: $ty:ty),*) $body:block)*) => {$(
        #[no_mangle]
        extern "C" fn $name($($param: $ty),*) -> i32 { $body; 0 }
    )*};
    ($($name:ident)*) => { functions! { $($name() {})* } };
}

functions! {
    nvrtcCreateProgram nvrtcCompileProgram nvrtcDestroyProgram nvrtcGetErrorString nvrtcGetCUBINSize
    nvrtcGetCUBIN nvrtcGetPTXSize nvrtcGetPTX nvrtcGetProgramLogSize nvrtcGetProgramLog
}

functions! {
    nvrtcVersion(major: &mut i32, minor: &mut i32) { (*major, *minor) = (MAJOR, 1) }
    nvrtcGetNumSupportedArchs(count: &mut i32) { *count = 2 }
    nvrtcGetSupportedArchs(all: &mut [i32; 2]) { *all = ARCHITECTURES }
}
