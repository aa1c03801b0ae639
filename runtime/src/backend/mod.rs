//! One module for each kind of device, and the devices that are open.

pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod gpu;
#[cfg(feature = "__testing")]
pub mod testing;
#[cfg(feature = "wgpu")]
pub(crate) mod wgpu;

use std::fmt;
use std::sync::{Arc, LazyLock, Mutex};

use self::cpu::Cpu;
use crate::base::{Counters, Error, Result, lock};
use crate::device::{Backend, Device, OpenDevice};

static OPENED: Mutex<Vec<(DeviceId, Device)>> = Mutex::new(Vec::new());

/// A device's name, parsed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum DeviceId {
    Cpu,
    Cuda(usize),
    Wgpu(usize),
}

impl DeviceId {
    fn parse(name: &str) -> Result<Self> {
        let (family, number) = name.split_once(':').unwrap_or((name, "0"));
        match (family, number.parse()) {
            ("cpu", Ok(0)) => Ok(Self::Cpu),
            ("cuda", Ok(number)) => Ok(Self::Cuda(number)),
            ("wgpu", Ok(number)) => Ok(Self::Wgpu(number)),
            _ => Err(Error::invalid(format!(
                "there is no device named `{name}`; use `cpu`, `cuda` or `wgpu`, or pick one of \
                 several GPUs as in `cuda:1`"
            ))),
        }
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(number) => write!(f, "cuda:{number}"),
            Self::Wgpu(number) => write!(f, "wgpu:{number}"),
        }
    }
}

pub(crate) fn cpu() -> &'static Device {
    static CPU: LazyLock<Device> = LazyLock::new(|| Device::new("cpu", Cpu, Arc::default()));
    &CPU
}

/// Where the reduction of an empty list is held. Any device can take its values as inputs.
pub(crate) fn host() -> &'static Device {
    static HOST: LazyLock<Device> = LazyLock::new(|| Device::new("host", Cpu, Arc::default()));
    &HOST
}

/// The device of this name, which is opened on first use and after it has been lost.
pub(crate) fn open(name: &str) -> Result<Device> {
    let id = DeviceId::parse(name)?;
    if id == DeviceId::Cpu {
        return Ok(cpu().clone());
    }
    let mut opened = lock(&OPENED);
    opened.retain(|(known, device)| *known != id || !device.backend().is_lost());
    if let Some((_, device)) = opened.iter().find(|(known, _)| *known == id) {
        return Ok(device.clone());
    }
    let device = match id {
        #[cfg(feature = "cuda")]
        DeviceId::Cuda(number) => create(&id.to_string(), |it| cuda::Cuda::open(number, it)),
        #[cfg(feature = "wgpu")]
        DeviceId::Wgpu(number) => {
            create(&id.to_string(), |it| wgpu::Wgpu::new(wgpu::Driver::open(number, None)?, it))
        }
        _ => {
            let feature = if matches!(id, DeviceId::Cuda(_)) { "cuda" } else { "wgpu" };
            Result::<Device>::Err(Error::unavailable(format!(
                "enable kernwise's `{feature}` feature"
            )))
        }
    };
    let device = device.map_err(|error| error.during(format_args!("open `{name}`")))?;
    opened.push((id, device.clone()));
    Ok(device)
}

fn create<B: Backend>(name: &str, open: impl FnOnce(Arc<Counters>) -> Result<B>) -> Result<Device> {
    let counters = Arc::<Counters>::default();
    Ok(Device::new(name, open(counters.clone())?, counters))
}

/// The device over a caller's queue: the one in use whose back end `matches`, or else a new one.
pub(crate) fn adopt<B: Backend>(
    family: &str,
    matches: impl Fn(&B) -> bool,
    open: impl FnOnce(Arc<Counters>) -> Result<B>,
) -> Result<Device> {
    static ADOPTED: Mutex<Vec<std::sync::Weak<OpenDevice>>> = Mutex::new(Vec::new());
    static COUNT: Mutex<usize> = Mutex::new(0);

    let (mut adopted, mut count) = (lock(&ADOPTED), lock(&COUNT));
    adopted.retain(|device| device.strong_count() > 0);
    let opened: Vec<_> = lock(&OPENED).iter().map(|(_, device)| device.clone()).collect();
    let mut known = adopted.iter().filter_map(|it| it.upgrade().map(Device)).chain(opened);
    if let Some(device) = known.find(|device| device.backend_as().is_some_and(&matches)) {
        return Ok(device);
    }
    *count += 1;
    let device = create(&format!("{family}#{count}"), open)?;
    adopted.push(Arc::downgrade(&device.0));
    Ok(device)
}
