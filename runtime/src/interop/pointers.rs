//! Memory at a raw address, on the CPU or CUDA.

#![allow(unsafe_code, reason = "the caller vouches for a raw address")]

use crate::base::{Error, Result, Storage};
use crate::device::{Allocation, Block, Borrow, Device, ExternalMemory};
use crate::tensor::{BorrowedMut, Buffer};

impl Device {
    /// Borrows `len` elements at a raw address, on the CPU or CUDA.
    ///
    /// Such borrows may overlap, as a framework's tensors do, since each launch checks them.
    ///
    /// # Errors
    ///
    /// If this is a wgpu device, or the address is null or not aligned for an `S`.
    ///
    /// # Safety
    ///
    /// The memory must hold valid `S`s on this device, until all launches that are given it have run.
    /// Other threads and streams must not use it during one that writes it, nor write it during any.
    pub unsafe fn borrow_ptr<S: Storage>(
        &self,
        address: u64,
        len: usize,
    ) -> Result<BorrowedMut<'static, S::Computed>> {
        self.check_address::<S>(address, len, size_of::<S>())?;
        let (device, format, borrow) = (self.clone(), S::FORMAT, Some(Borrow::default()));
        let _guard = Box::new(());
        Ok(BorrowedMut::new(ExternalMemory { device, address, format, len, borrow, _guard }))
    }

    /// Makes a buffer of the `len` elements at a raw address, on the CPU or CUDA, with no copy. It keeps
    /// their `owner` until it is dropped.
    ///
    /// ```
    /// use kernwise::Device;
    ///
    /// #[repr(align(16))]
    /// struct Aligned([f32; 4]);
    ///
    /// let mut memory = vec![Aligned([1.0, 2.0, 3.0, 4.0])];
    /// let address = memory.as_mut_ptr() as u64;
    /// // SAFETY: the buffer takes over the vector, which frees the memory when it is dropped.
    /// let buffer = unsafe { Device::open("cpu")?.adopt_ptr::<f32>(address, 4, memory) }?;
    /// assert_eq!(buffer.to_vec()?, [1.0, 2.0, 3.0, 4.0]);
    /// # Ok::<(), kernwise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If this is a wgpu device, or the address is null or not a multiple of 16.
    ///
    /// # Safety
    ///
    /// The memory must hold valid `S`s on this device while `owner` lives, and on CUDA until the work that
    /// is queued by then has run. Nothing else may use it during a call, or queued work, that has the buffer.
    pub unsafe fn adopt_ptr<S: Storage>(
        &self,
        address: u64,
        len: usize,
        owner: impl Send + Sync + 'static,
    ) -> Result<Buffer<S>> {
        self.check_address::<S>(address, len, 16)?;
        let block = Block { address, _owner: Box::new(owner) };
        Ok(Buffer::new(Allocation::of_block(self, S::FORMAT, len, block)))
    }

    fn check_address<S>(&self, address: u64, len: usize, alignment: usize) -> Result<()> {
        if !self.backend().has_pointers() {
            let name = self.name();
            return Err(Error::invalid(format!("{name} has no raw addresses; use `borrow_wgpu`")));
        }
        let size = size_of::<S>();
        let end = len.checked_mul(size).and_then(|bytes| address.checked_add(bytes as u64));
        let is_aligned = address != 0 && address.is_multiple_of(alignment as u64);
        if end.is_none() || (len > 0 && !is_aligned) {
            return Err(Error::invalid(format!(
                "there cannot be {len} elements of {size} bytes at {address:#x}; pass a device \
                 address that is a multiple of {alignment}"
            )));
        }
        Ok(())
    }
}
