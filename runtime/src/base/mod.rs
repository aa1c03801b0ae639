//! Errors, number and storage types, shapes and strides, and counters.

mod error;
mod fieldwise;
mod float;
mod layout;
mod stats;
mod storage;
mod value;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use error::{Error, ErrorKind, Result};
pub use fieldwise::{ByField, Fieldwise, Max, Min, Sum};
pub use float::{Absent, Float};
pub(crate) use layout::{Layout, element_count};
pub(crate) use stats::Counters;
pub use stats::Stats;
pub use storage::{Format, Holds, Storage};
pub(crate) use value::to_words;
pub use value::{Value, table_words, words_of};

/// Locks, even after a panic elsewhere: no user code runs under this crate's locks.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
