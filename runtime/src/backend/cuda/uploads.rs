//! The sources of uploads that the GPU may not have read yet.
//!
//! An asynchronous copy from ordinary memory is often staged before the call returns, but CUDA does
//! not promise that. So each source is kept until an event that was recorded after it has passed.

use std::collections::VecDeque;

use cudarc::driver::{CudaEvent, DriverError};

use super::capture::relaxed;
use crate::base::Result;

/// A host that is further ahead than this waits.
const MOST_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Uploads {
    /// The oldest comes first.
    pending: VecDeque<(CudaEvent, Vec<u8>)>,
    bytes: usize,
}

impl Uploads {
    pub fn keep_until(&mut self, copied: CudaEvent, source: Vec<u8>) {
        self.bytes += source.len();
        self.pending.push_back((copied, source));
    }

    /// Frees the sources that have been read.
    pub fn reclaim(&mut self) -> Result<(), DriverError> {
        self.shrink_to(MOST_BYTES)
    }

    fn shrink_to(&mut self, most: usize) -> Result<(), DriverError> {
        // A capture on some other stream would otherwise forbid looking at an event.
        relaxed(|| {
            while let Some((copied, source)) = self.pending.front() {
                if self.bytes > most {
                    copied.synchronize()?;
                } else if !copied.is_complete() {
                    break;
                }
                self.bytes -= source.len();
                self.pending.pop_front();
            }
            Ok(())
        })
    }
}

impl Drop for Uploads {
    fn drop(&mut self) {
        if !self.pending.is_empty() && self.shrink_to(0).is_err() {
            // It is not known that the copies have ended.
            std::mem::forget(std::mem::take(&mut self.pending));
        }
    }
}
