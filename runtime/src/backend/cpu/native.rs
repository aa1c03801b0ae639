//! A CPU buffer as a slice.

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
        // SAFETY: it is on the CPU, and writing it takes a `&mut` of the buffer.
        let bytes = unsafe { memory::shared(self.memory.region()) };
        Ok(if bytes.is_empty() { &[] } else { bytemuck::checked::cast_slice(bytes) })
    }

    /// Like [`as_slice`](Self::as_slice), for writing.
    pub fn as_mut_slice(&mut self) -> Result<&mut [S]> {
        self.require_cpu()?;
        // SAFETY: it is on the CPU, and the slice borrows the buffer exclusively.
        let bytes = unsafe { memory::exclusive(self.memory.region()) };
        Ok(if bytes.is_empty() { &mut [] } else { bytemuck::checked::cast_slice_mut(bytes) })
    }

    fn require_cpu(&self) -> Result<()> {
        if self.device() == Device::cpu() {
            return Ok(());
        }
        let name = self.device().name();
        Err(Error::invalid(format!("a buffer on {name} is not a slice; copy it with `to_vec`")))
    }
}
