//! Prints the IR. Types are settled by now, so nothing here can fail.

mod cuda;
mod form;
pub mod namer;
pub mod rust;
pub mod shader;
mod wgsl;

pub use cuda::Cuda;
pub use wgsl::Wgsl;
