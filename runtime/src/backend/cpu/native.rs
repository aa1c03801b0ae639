//! A CPU buffer as a slice.

use std::slice;

use super::memory;
use crate::{Buffer, Device, Error, Result, Storage};

impl<S: Storage> Buffer<S> {
    /// The elements of a buffer on the CPU, with no copy.
    ///
    /// # Errors
    ///
    /// If the buffer is on a GPU.
    pub fn as_slice(&self) -> Result<&[S]> {
        self.require_cpu()?;
        // SAFETY: it is live memory on the CPU, and writing it takes a `&mut` of the buffer. It
        // holds valid `S`s, since kernels store a `bool` as 0 or 1.
        Ok(unsafe {
            slice::from_raw_parts(memory::pointer(self.memory.region()).cast(), self.len())
        })
    }

    /// Like [`as_slice`](Self::as_slice), for writing.
    pub fn as_mut_slice(&mut self) -> Result<&mut [S]> {
        self.require_cpu()?;
        // SAFETY: as in `as_slice`, and the slice borrows the buffer exclusively.
        Ok(unsafe {
            slice::from_raw_parts_mut(memory::pointer(self.memory.region()).cast(), self.len())
        })
    }

    fn require_cpu(&self) -> Result<()> {
        if self.device() == Device::cpu() {
            return Ok(());
        }
        let name = self.device().name();
        Err(Error::invalid(format!("a buffer on {name} is not a slice; copy it with `to_vec`")))
    }
}
