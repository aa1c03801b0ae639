//! Compiles CUDA C. It needs no GPU.

use std::ffi::{CString, c_char};

use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::sys;

use super::libraries::{OLDEST_CUDA, find_symbol};
use crate::{Error, ErrorKind, Result};

const INSTALL: &str = "install the CUDA toolkit, or `pip install nvidia-cuda-nvrtc` and put its \
    `lib` folder on the library path (`LD_LIBRARY_PATH` on Linux)";

pub struct Nvrtc {
    pub major_version: i32,
    minor_version: i32,
    /// The compute capabilities that it can target, such as 90.
    architectures: Vec<i32>,
}

/// What to compile for.
#[derive(Clone, Copy)]
pub enum Target {
    /// Machine code. Unlike PTX, it loads on a driver that is a little older than NVRTC.
    Binary(i32),
    /// PTX, for a GPU that is newer than NVRTC.
    Portable(i32),
}

impl Target {
    fn options(self) -> [String; 3] {
        let architecture = match self {
            Self::Binary(number) => format!("--gpu-architecture=sm_{number}"),
            Self::Portable(number) => format!("--gpu-architecture=compute_{number}"),
        };
        // Rust never fuses `a * b + c`.
        [architecture, "--fmad=false".into(), "--disable-warnings".into()]
    }
}

fn failure(error: NvrtcError) -> Error {
    Error::new(ErrorKind::Driver, format!("NVRTC failed with {:?}", error.0))
}

impl Nvrtc {
    pub fn load() -> Result<Self> {
        if find_symbol("nvrtc", "nvrtcVersion").is_none() {
            return Err(Error::unavailable(format!("NVRTC (libnvrtc) was not found; {INSTALL}")));
        }
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: the function is there, and writes two integers.
        unsafe { sys::nvrtcVersion(&raw mut major, &raw mut minor) }.result().map_err(failure)?;
        if major < OLDEST_CUDA {
            let message = format!("NVRTC {major}.{minor} is older than {OLDEST_CUDA}.0; {INSTALL}");
            return Err(Error::unavailable(message));
        }
        // SAFETY: this version has the function, which writes one integer.
        unsafe { sys::nvrtcGetNumSupportedArchs(&raw mut count) }.result().map_err(failure)?;
        let mut architectures = vec![0; count as usize];
        // SAFETY: it writes the `count` integers that it announced.
        unsafe { sys::nvrtcGetSupportedArchs(architectures.as_mut_ptr()) }
            .result()
            .map_err(failure)?;
        Ok(Self { major_version: major, minor_version: minor, architectures })
    }

    /// The target for a GPU of this compute capability, once it is known to work.
    pub fn target(&self, capability: i32) -> Result<Target> {
        let target = match self.architectures.iter().filter(|&&known| known <= capability).max() {
            Some(&known) if known == capability => Target::Binary(known),
            Some(&older) => Target::Portable(older),
            None => {
                return Err(Error::unavailable(format!(
                    "NVRTC {} cannot compile for a GPU as old as sm_{capability}; install an \
                     older NVRTC, or use the `wgpu` device",
                    self.major_version
                )));
            }
        };
        // NVRTC opens a second library only when it compiles.
        let trial = self.compile("", target);
        trial.map_err(|error| Error::unavailable(format!("{error}; {INSTALL}")))?;
        Ok(target)
    }

    /// All that the result of [`Self::compile`] depends on.
    pub fn cache_key(&self, source: &str, target: Target) -> String {
        let (major, minor) = (self.major_version, self.minor_version);
        format!("NVRTC {major}.{minor} {}\n{source}", target.options().join(" "))
    }

    /// Returns a module's image: machine code, or PTX that ends in a zero byte.
    pub fn compile(&self, source: &str, target: Target) -> Result<Vec<u8>> {
        let source = CString::new(source).map_err(|error| Error::invalid(error.to_string()))?;
        let program =
            Program(result::create_program(&source, Some(c"kernwise.cu")).map_err(failure)?);
        // SAFETY: `program` is alive, and `source` outlives it.
        if let Err(error) = unsafe { result::compile_program(program.0, &target.options()) } {
            // SAFETY: `program` is alive.
            let log = text(&unsafe { result::get_program_log(program.0) }.map_err(failure)?);
            return Err(Error::new(ErrorKind::Driver, format!("{}: {log}", failure(error))));
        }
        match target {
            Target::Binary(_) => program.binary(),
            Target::Portable(_) => {
                // SAFETY: `program` is alive and compiled.
                Ok(bytemuck::cast_vec(unsafe { result::get_ptx(program.0) }.map_err(failure)?))
            }
        }
    }
}

struct Program(sys::nvrtcProgram);

impl Program {
    fn binary(&self) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the program is alive, and the call writes one size.
        unsafe { sys::nvrtcGetCUBINSize(self.0, &raw mut size) }.result().map_err(failure)?;
        let mut binary = vec![0_u8; size];
        // SAFETY: it writes the `size` bytes that it announced.
        unsafe { sys::nvrtcGetCUBIN(self.0, binary.as_mut_ptr().cast()) }
            .result()
            .map_err(failure)?;
        Ok(binary)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: this is the program's only owner. Nothing can be done about a failure.
        let _ = unsafe { result::destroy_program(self.0) };
    }
}

fn text(chars: &[c_char]) -> String {
    String::from_utf8_lossy(bytemuck::cast_slice(chars)).trim_end_matches(['\0', '\n']).to_owned()
}
