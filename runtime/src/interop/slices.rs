//! A CPU buffer as a slice.

#![allow(unsafe_code, reason = "the CPU's addresses are pointers")]

use std::slice;

use crate::backend;
use crate::backend::cpu::pointer;
use crate::base::{Error, Result, Storage};
use crate::tensor::Buffer;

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
        Ok(unsafe { slice::from_raw_parts(pointer(self.memory.region()).cast(), self.len()) })
    }

    /// Like [`as_slice`](Self::as_slice), for writing.
    pub fn as_mut_slice(&mut self) -> Result<&mut [S]> {
        self.require_cpu()?;
        // SAFETY: as in `as_slice`, and the slice borrows the buffer exclusively.
        Ok(unsafe { slice::from_raw_parts_mut(pointer(self.memory.region()).cast(), self.len()) })
    }

    fn require_cpu(&self) -> Result<()> {
        if self.device() == backend::cpu() {
            return Ok(());
        }
        let name = self.device().name();
        Err(Error::invalid(format!("a buffer on {name} is not a slice; copy it with `to_vec`")))
    }
}
