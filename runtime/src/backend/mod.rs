//! One module for each kind of device, and the devices that are open.

pub(crate) mod cpu;
#[cfg(all(feature = "cuda", not(target_family = "wasm")))]
pub(crate) mod cuda;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod gpu;
#[cfg(feature = "__testing")]
pub mod testing;
#[cfg(feature = "wgpu")]
pub(crate) mod wgpu;

use std::sync::{Arc, LazyLock, Mutex, Weak};

use self::cpu::Cpu;
use crate::base::{Error, Result, lock};
use crate::device::{Backend, Device, OpenDevice};

/// The GPUs that have been opened by name.
static OPENED: Mutex<Vec<Device>> = Mutex::new(Vec::new());

pub(crate) fn cpu() -> &'static Device {
    static CPU: LazyLock<Device> = LazyLock::new(|| Device::new("cpu", Cpu));
    &CPU
}

/// Where the reduction of an empty list is held. Any device can take its values as inputs.
pub(crate) fn host() -> &'static Device {
    static HOST: LazyLock<Device> = LazyLock::new(|| Device::new("host", Cpu));
    &HOST
}

/// The device of this name, which is opened on first use and after it has been lost.
pub(crate) fn open(name: &str) -> Result<Device> {
    let (family, number) = name.split_once(':').unwrap_or((name, "0"));
    let number: usize = match (family, number.parse()) {
        ("cpu", Ok(0)) => return Ok(cpu().clone()),
        ("cuda" | "wgpu", Ok(number)) => number,
        _ => {
            return Err(Error::invalid(format!(
                "there is no device named `{name}`; use `cpu`, `cuda` or `wgpu`, or pick one of \
                 several GPUs as in `cuda:1`"
            )));
        }
    };
    let (full_name, mut opened) = (format!("{family}:{number}"), lock(&OPENED));
    opened.retain(|device| device.name() != full_name || !device.backend().is_lost());
    if let Some(device) = opened.iter().find(|device| device.name() == full_name) {
        return Ok(device.clone());
    }
    let device: Result<Device> = match family {
        #[cfg(all(feature = "cuda", not(target_family = "wasm")))]
        "cuda" => cuda::Cuda::open(number).map(|it| Device::new(&full_name, it)),
        #[cfg(feature = "wgpu")]
        "wgpu" => wgpu::Wgpu::open(number).map(|it| Device::new(&full_name, it)),
        #[cfg(target_family = "wasm")]
        "cuda" => Err(Error::unavailable("a browser has no CUDA; use `wgpu` or `cpu`")),
        _ => Err(Error::unavailable(format!("enable kernwise's `{family}` feature"))),
    };
    let device = device.map_err(|error| error.during(format_args!("open `{name}`")))?;
    opened.push(device.clone());
    Ok(device)
}

/// Opens the browser's adapter if `name` is its name, so that [`open`] finds it.
#[cfg(all(feature = "wgpu", target_family = "wasm"))]
pub(crate) async fn open_in_browser(name: &str) -> Result<()> {
    let is_open = || lock(&OPENED).iter().any(|device| !device.backend().is_lost());
    if matches!(name, "wgpu" | "wgpu:0") && !is_open() {
        let opened = wgpu::Wgpu::open_in_browser()
            .await
            .map_err(|error| error.during(format_args!("open `{name}`")))?;
        // Another task may have opened it meanwhile.
        if !is_open() {
            lock(&OPENED).push(Device::new("wgpu:0", opened));
        }
    }
    Ok(())
}

/// The device over a caller's queue: the one in use whose back end `matches`, or else a new one.
pub(crate) fn adopt<B: Backend>(
    family: &str,
    matches: impl Fn(&B) -> bool,
    open: impl FnOnce() -> Result<B>,
) -> Result<Device> {
    static ADOPTED: Mutex<Vec<Weak<OpenDevice>>> = Mutex::new(Vec::new());
    static COUNT: Mutex<usize> = Mutex::new(0);

    let (mut adopted, mut count) = (lock(&ADOPTED), lock(&COUNT));
    adopted.retain(|device| device.strong_count() > 0);
    let opened = lock(&OPENED).clone();
    let mut known = adopted.iter().filter_map(|it| it.upgrade().map(Device)).chain(opened);
    if let Some(device) = known.find(|device| device.backend_as().is_some_and(&matches)) {
        return Ok(device);
    }
    *count += 1;
    let device = Device::new(&format!("{family}#{count}"), open()?);
    adopted.push(Arc::downgrade(&device.0));
    Ok(device)
}
