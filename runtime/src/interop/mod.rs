//! Memory that other libraries own: slices, pointers, wgpu buffers, CUDA allocations and candle's tensors.

#[cfg(feature = "candle")]
pub mod candle;
#[cfg(all(feature = "cuda", not(target_family = "wasm")))]
mod cuda;
mod pointers;
mod slices;
#[cfg(feature = "wgpu")]
mod wgpu;

#[cfg(feature = "wgpu")]
pub use self::wgpu::WgpuRange;
