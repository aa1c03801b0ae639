//! The CPU's addresses are pointers.

use std::{ptr, slice};

use crate::base::{Error, Result};
use crate::device::{Block, Region};

pub const CACHE_LINE: usize = 64;

pub fn allocate(bytes: usize) -> Result<Block> {
    // Asking the allocator for the alignment would make it clear every page at once.
    let mut owner = bytemuck::try_zeroed_vec::<u8>(bytes + CACHE_LINE)
        .map_err(|()| Error::out_of_memory(bytes, "the host"))?;
    let address = owner.as_mut_ptr().expose_provenance().next_multiple_of(CACHE_LINE);
    Ok(Block { address: address as u64, _owner: Box::new(owner) })
}

/// # Safety
///
/// The region is on the CPU, and nothing writes it while the slice lives.
pub unsafe fn shared(region: Region<'_>) -> &[u8] {
    // SAFETY: a region lies within a live allocation, all of which is initialised.
    unsafe { slice::from_raw_parts(pointer(region), region.bytes()) }
}

/// # Safety
///
/// The region is on the CPU, and nothing else reads or writes it while the slice lives.
pub unsafe fn exclusive(region: Region<'_>) -> &mut [u8] {
    // SAFETY: as for `shared`.
    unsafe { slice::from_raw_parts_mut(pointer(region), region.bytes()) }
}

/// Asks for memory that is needed soon, so that it arrives while the kernel computes.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
#[inline(always)]
pub fn prefetch(region: Region) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..region.bytes()).step_by(CACHE_LINE) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 has SSE, and a prefetch has no effect on the program.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(pointer(region).wrapping_add(offset).cast()) };
    }
}

pub fn pointer(region: Region) -> *mut u8 {
    match region.len() {
        0 => ptr::dangling_mut::<u64>().cast(),
        _ => ptr::with_exposed_provenance_mut(region.address() as usize),
    }
}
