//! Errors, number and storage types, shapes and strides, and counters.

mod error;
mod fieldwise;
mod float;
mod fp8;
mod layout;
mod stats;
mod storage;
mod value;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use error::{Error, ErrorKind, Result};
pub use fieldwise::{ByField, Fieldwise, Max, Min, Sum};
pub use float::{Absent, Float};
pub use fp8::{f8e4m3, f8e5m2};
pub(crate) use layout::{Layout, element_count};
pub use stats::Stats;
pub(crate) use stats::{Counter, Counters};
pub(crate) use storage::round_to_bf16;
pub use storage::{Format, Holds, Storage};
pub(crate) use value::to_words;
pub use value::{Value, reinterpret, table_words, words_of};

/// Whether the code runs in a browser, where nothing may wait.
pub(crate) const IS_WEB: bool = cfg!(target_family = "wasm");

/// With the feature `tracing`, enters a span until the end of the block.
macro_rules! span {
    ($($span:tt)*) => {
        #[cfg(feature = "tracing")]
        let _entered = tracing::debug_span!(target: "kernwise", $($span)*).entered();
    };
}

pub(crate) use span;

/// Locks, even after a panic elsewhere: no user code runs under this crate's locks.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work`, and then `finish` even if that failed or panicked. The first failure is returned.
pub(crate) fn finally<T>(
    work: impl FnOnce() -> Result<T>,
    finish: impl FnOnce() -> Result<()>,
) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    let finished = finish();
    let value = outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
    finished.map(|()| value)
}
