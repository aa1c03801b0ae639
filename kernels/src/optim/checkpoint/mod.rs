//! An optimizer's state in a file. `docs/checkpoints.md` describes the format.

mod draft;
mod file;
mod header;
mod load;
mod save;

pub use draft::{io_error, replace};
pub use file::Source;
pub use load::load;
pub use save::save;
