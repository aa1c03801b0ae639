//! Compiles CUDA C. It needs no GPU.

use std::ffi::CString;
use std::ptr;

use libloading::Library;

use super::libraries::OLDEST_CUDA;
use super::nvrtc_api::{self, Api, GetBytes, GetSize, Handle};
use crate::base::{Error, Result};

pub struct Nvrtc {
    api: Api,
    pub major_version: i32,
    minor_version: i32,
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

/// How to get an NVRTC for a driver of this major version and a GPU of this compute capability.
fn advice(driver: i32, capability: i32) -> String {
    // CUDA 13 cannot compile for GPUs before Turing.
    let (major, package) = match driver {
        _ if driver == 12 || capability < 75 => (12, "nvidia-cuda-nvrtc-cu12".into()),
        _ => (driver, format!("\"nvidia-cuda-nvrtc=={driver}.*\"")),
    };
    let (reducer, variable) =
        if cfg!(windows) { ("DLLs", "PATH") } else { ("libraries", "LD_LIBRARY_PATH") };
    format!(
        "install the CUDA {major} toolkit, or `pip install {package}` and put the reducer of its \
         {reducer} on `{variable}`, or use the `wgpu` device"
    )
}

impl Nvrtc {
    /// The first NVRTC that works for a driver of this major version and a GPU of this compute
    /// capability, such as 90. It tries the toolkit's own link, and then goes from newest to oldest.
    pub fn find(driver: i32, capability: i32) -> Result<(Self, Target)> {
        // The last cannot work, but it is a likely mistake, which the error should name.
        let majors = (OLDEST_CUDA..=driver).rev().chain([driver + 1]).map(Some);
        let files = [None].into_iter().chain(majors).map(nvrtc_api::file_name);
        let mut faults = Vec::new();
        for (library, version) in files.filter_map(|file| nvrtc_api::load(&file)) {
            let nvrtc = Self::new(library, version, driver);
            match nvrtc.and_then(|nvrtc| Ok((nvrtc.target(capability)?, nvrtc))) {
                Ok((target, nvrtc)) => return Ok((nvrtc, target)),
                Err(error) if faults.contains(&error.to_string()) => {}
                Err(error) => faults.push(error.to_string()),
            }
        }
        if faults.is_empty() {
            faults.push("NVRTC (libnvrtc) was not found".into());
        }
        Err(Error::unavailable(format!("{}; {}", faults.join("; "), advice(driver, capability))))
    }

    fn new(library: &'static Library, (major, minor): (i32, i32), driver: i32) -> Result<Self> {
        let fault = if major < OLDEST_CUDA {
            format!("NVRTC {major}.{minor} is older than {OLDEST_CUDA}.0")
        } else if major > driver {
            format!("NVRTC is from CUDA {major}, but the driver supports only CUDA {driver}")
        } else {
            return Ok(Self {
                api: Api::new(library)?,
                major_version: major,
                minor_version: minor,
            });
        };
        Err(Error::unavailable(fault))
    }

    /// The target for a GPU of this compute capability, once it is known to work.
    fn target(&self, capability: i32) -> Result<Target> {
        let (api, mut count) = (&self.api, 0);
        // SAFETY: it writes one integer.
        api.check(unsafe { (api.count_architectures)(&raw mut count) })?;
        let mut architectures = vec![0; count as usize];
        // SAFETY: it writes the `count` integers that it announced.
        api.check(unsafe { (api.architectures)(architectures.as_mut_ptr()) })?;
        let target = match architectures.into_iter().filter(|&known| known <= capability).max() {
            Some(known) if known == capability => Target::Binary(known),
            Some(older) => Target::Portable(older),
            None => {
                return Err(Error::unavailable(format!(
                    "NVRTC {} cannot compile for a GPU as old as sm_{capability}",
                    self.major_version
                )));
            }
        };
        // NVRTC opens a second library only when it compiles.
        self.compile("", target).map(|_| target)
    }

    /// All that the result of [`Self::compile`] depends on.
    pub fn cache_key(&self, source: &str, target: Target) -> String {
        let (major, minor) = (self.major_version, self.minor_version);
        format!("NVRTC {major}.{minor} {}\n{source}", target.options().join(" "))
    }

    /// Returns a module's image: machine code, or PTX that ends in a zero byte.
    pub fn compile(&self, source: &str, target: Target) -> Result<Vec<u8>> {
        let text =
            |text: &str| CString::new(text).map_err(|error| Error::invalid(error.to_string()));
        let owned = target.options().iter().map(|it| text(it)).collect::<Result<Vec<_>>>()?;
        let options = Vec::from_iter(owned.iter().map(|option| option.as_ptr()));
        let (api, source, name) = (&self.api, text(source)?, c"kernwise.cu");
        let (mut handle, none) = (ptr::null_mut(), ptr::null());
        // SAFETY: both strings end in a zero byte and outlive the program, and there are no headers.
        api.check(unsafe {
            (api.create)(&raw mut handle, source.as_ptr(), name.as_ptr(), 0, none, none)
        })?;
        let program = Program { api, handle };
        // SAFETY: the program is alive, and so are that many strings.
        let status = unsafe { (api.compile)(handle, options.len() as i32, options.as_ptr()) };
        if let Err(error) = api.check(status) {
            let log = program.output(api.log_size, api.log)?;
            let log = String::from_utf8_lossy(&log);
            let log = log.trim_end_matches(['\0', '\n']);
            return Err(Error::new(error.kind(), format!("{error}: {log}")));
        }
        match target {
            Target::Binary(_) => program.output(api.binary_size, api.binary),
            Target::Portable(_) => program.output(api.ptx_size, api.ptx),
        }
    }
}

struct Program<'a> {
    api: &'a Api,
    handle: Handle,
}

impl Program<'_> {
    /// The log, PTX or machine code, given that output's two functions.
    fn output(&self, get_size: GetSize, get_bytes: GetBytes) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the program is alive, and the call writes one size.
        self.api.check(unsafe { get_size(self.handle, &raw mut size) })?;
        let mut bytes = vec![0; size];
        // SAFETY: it writes the `size` bytes that its partner announced.
        self.api.check(unsafe { get_bytes(self.handle, bytes.as_mut_ptr()) })?;
        Ok(bytes)
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: this is the program's only owner. Nothing can be done about a failure.
        unsafe { (self.api.destroy)(&raw mut self.handle) };
    }
}
