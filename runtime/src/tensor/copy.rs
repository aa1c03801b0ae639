//! Copies within a device.

use kernwise_macros::kernel;

use super::{View, ViewMut};
use crate::base::{Format, Result};
use crate::device::Region;

/// Copies the bits of `from` over `to`, which has as many bytes and which the caller borrows exclusively.
pub(super) fn copy_bits(to: Region, from: Region) -> Result<()> {
    #[kernel]
    fn copy(to: &mut u32, from: u32) {
        *to = from;
    }

    let format = match to.address() | from.address() | from.bytes() as u64 {
        all if all % 4 == 0 => Format::U32,
        all if all % 2 == 0 => Format::U16,
        _ => Format::U8,
    };
    copy::launch(ViewMut::new(to.cast(format)), View::new(from.cast(format)))
}
