//! What a device must do, and one module for each kind of device.

mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod gpu;
#[cfg(feature = "__testing")]
pub mod testing;
#[cfg(feature = "wgpu")]
mod wgpu;

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) use self::cpu::{Cpu, TileFn, vectorized};
#[cfg(feature = "wgpu")]
pub use self::wgpu::WgpuRange;
use crate::memory::Region;
use crate::plan::Plan;
use crate::stats::Counters;
use crate::{Error, Result};

/// At most this many terms are added in a row, since long f32 sums lose accuracy.
pub const LONGEST_RUN: usize = 32;

/// Operations take effect in the order that they are called. No size or region is empty.
pub(crate) trait Backend: Any + Send + Sync {
    fn hardware(&self) -> String;
    fn is_gpu(&self) -> bool;
    fn allocate(&self, request: Request) -> Result<Block>;
    /// `to` is a whole allocation, which the caller borrows exclusively.
    fn write(&self, to: Region, bytes: &[u8]) -> Result<()>;
    /// `from` is a whole allocation.
    fn read(&self, from: Region, bytes: &mut [u8]) -> Result<()>;
    fn run(&self, plan: &Plan) -> Result<()>;
    fn synchronize(&self) -> Result<()>;

    /// The fewest results in a row of a fold that it can work on at speed.
    fn narrowest_fold(&self) -> usize {
        1
    }

    /// Refuses a tensor that a launch with a walk could not reach.
    fn check_walked(&self, _: Region) -> Result<()> {
        Ok(())
    }

    fn propagates_non_finite(&self) -> Result<bool> {
        Ok(true)
    }

    /// Whether it can do no more work, but a new one on the same hardware could.
    fn is_lost(&self) -> bool {
        false
    }

    /// Holds back this thread's [`Self::submit`] until the matching [`Self::end_batch`].
    fn begin_batch(&self) {}
    fn end_batch(&self) {}

    /// Starts the work that has been recorded, on a back end that records before it runs.
    fn submit(&self) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "wgpu"), allow(dead_code))]
pub(crate) struct Request {
    pub bytes: usize,
    pub contents: Contents,
    /// Whether it is for a `Scalar` or a `PerTensor`, and not for a tensor.
    pub holds_values: bool,
}

/// What new memory must hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Contents {
    Zeros,
    /// The caller writes all of it.
    Any,
}

/// Memory at a 16-byte boundary. Work queued before it is dropped may still use it.
pub(crate) struct Block {
    pub address: u64,
    pub _owner: Box<dyn Send + Sync>,
}

/// A device's name, parsed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Choice {
    Cpu,
    Cuda(usize),
    Wgpu(usize),
}

impl Choice {
    pub fn parse(name: &str) -> Result<Self> {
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

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(number) => write!(f, "cuda:{number}"),
            Self::Wgpu(number) => write!(f, "wgpu:{number}"),
        }
    }
}

#[cfg_attr(not(any(feature = "cuda", feature = "wgpu")), allow(unused_variables))]
pub(crate) fn open(choice: Choice, counters: Arc<Counters>) -> Result<Box<dyn Backend>> {
    match choice {
        Choice::Cpu => Ok(Box::new(Cpu)),
        #[cfg(feature = "cuda")]
        Choice::Cuda(number) => Ok(Box::new(cuda::Cuda::open(number, counters)?)),
        #[cfg(feature = "wgpu")]
        Choice::Wgpu(number) => {
            Ok(Box::new(wgpu::Wgpu::new(wgpu::Driver::open(number, None)?, counters)?))
        }
        #[cfg(not(feature = "cuda"))]
        Choice::Cuda(_) => Err(Error::unavailable("enable kernwise's `cuda` feature")),
        #[cfg(not(feature = "wgpu"))]
        Choice::Wgpu(_) => Err(Error::unavailable("enable kernwise's `wgpu` feature")),
    }
}

/// Locks, even after a panic elsewhere: no user code runs under this crate's locks.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
