//! The public tensor types: buffers, views, lists and values on a device.

mod borrowed;
mod bound;
mod buffer;
mod calls;
mod chunks;
mod columns;
mod copy;
mod device;
mod list;
mod list_items;
mod narrow;
mod scalar;
mod shaped;
mod view;

pub use borrowed::{Borrowed, BorrowedMut, find_overlap};
pub use bound::{BoundList, BoundListMut};
pub use buffer::Buffer;
pub use chunks::{Chunks, chunks};
pub use columns::Columns;
use copy::copy_bits;
pub use list::{Tensors, TensorsMut};
pub use narrow::{NarrowInput, NarrowOutput};
pub use scalar::{PerTensor, Scalar};
pub use shaped::{Shaped, ShapedMut};
pub use view::{View, ViewMut};
