//! Put [`#[kernel]`](kernel) on a plain Rust function, and run it over tensors on CUDA, wgpu or
//! the CPU.
//!
//! ```
//! use kernwise::{Device, Sum, bf16, kernel};
//!
//! #[kernel]
//! fn axpy(y: &mut f32, x: f32, a: f32) {
//!     *y += a * x;
//! }
//!
//! #[kernel]
//! fn square(x: f32) -> f32 {
//!     x * x
//! }
//!
//! let device = Device::best()?;
//! let x = device.upload(&[bf16::ONE; 5])?;
//! let mut y = device.zeros::<f32>(5)?;
//! axpy::launch(&mut y, &x, 2.0)?;
//! assert_eq!(square::reduce(Sum, &y)?.read()?, 20.0);
//! # Ok::<(), kernwise::Error>(())
//! ```
//!
//! Start with [`kernel`] for what a kernel can do, and [`Device`] for where it runs.
//!
//! | feature | adds |
//! | --- | --- |
//! | `cuda`, `wgpu` | the GPU back ends. Both are on by default, and build with no GPU or toolkit |
//! | `candle` | candle's tensors as arguments |
//! | `candle-cuda` | the same for tensors on CUDA. candle then needs nvcc to build |

// Some shared code has a use only with one of the GPU back ends.
#![cfg_attr(
    not(all(feature = "cuda", feature = "wgpu", not(target_family = "wasm"))),
    allow(dead_code, unused_imports)
)]

// Generated code says `::kernwise`, in this crate too.
extern crate self as kernwise;

mod backend;
mod base;
mod device;
mod interop;
mod kernel;
mod launch;
mod tensor;

#[cfg(all(feature = "cuda", not(target_family = "wasm")))]
pub use backend::cuda::CudaHost;
pub use base::{Error, ErrorKind, Float, Holds, Max, Min, Result, Stats, Storage, Sum, Value};
pub use base::{f8e4m3, f8e5m2};
/// The version of cudarc that [`Device::from_cuda`] takes.
#[cfg(all(feature = "cuda", not(target_family = "wasm")))]
pub use cudarc;
pub use device::{Device, Pending};
pub use half::{bf16, f16};
#[cfg(feature = "wgpu")]
pub use interop::WgpuRange;
#[cfg(feature = "candle")]
pub use interop::candle;
pub use kernel::marks::{Unordered, detach};
pub use kernel::{Combine, Loop, Reduction};
#[doc = include_str!("kernel/attribute.md")]
pub use kernwise_macros::kernel;
pub use launch::{Index, Input, Output, Unused, WrappingIndex};
pub use tensor::{Borrowed, BorrowedMut, Buffer, PerTensor, Scalar, Shaped, ShapedMut};
pub use tensor::{BoundList, BoundListMut, Tensors, TensorsMut, View, ViewMut, find_overlap};
pub use tensor::{Chunks, Columns, chunks};
/// The version of wgpu that [`Device::from_wgpu`] takes.
#[cfg(feature = "wgpu")]
pub use wgpu;

// Generated code cannot see this crate's features, so it asks through these.
#[cfg(feature = "candle")]
#[doc(hidden)]
#[macro_export]
macro_rules! __with_candle {
    ($($item:tt)*) => { $($item)* };
}

#[cfg(not(feature = "candle"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __with_candle {
    ($($item:tt)*) => {};
}

// Ends a chain of `#[kernel]` items' macros, and drops the interfaces that they appended.
#[doc(hidden)]
#[macro_export]
macro_rules! __first {
    ($first:tt $($rest:tt)*) => {
        $first
    };
}

// Stands in a chain for the macro of an item that has no `#[kernel]`.
#[doc(hidden)]
#[macro_export]
macro_rules! __unmarked {
    ([$($next:tt)*] $($state:tt)*) => { $($next)*! { $($state)* { ! } } };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __nothing {
    ($($ignored:tt)*) => {};
}

/// For generated code and kernwise's own tests. Not part of the public API.
#[doc(hidden)]
pub mod __private {
    pub use std::string::String;
    pub use std::vec::Vec;

    pub use kernwise_macros::resume;

    #[cfg(feature = "__testing")]
    pub use crate::backend::testing;
    pub use crate::base::{ByField, reinterpret, table_words, words_of};
    #[cfg(feature = "candle")]
    pub use crate::interop::candle::{
        Operand,
        operation::{Applied, apply, output},
    };
    pub use crate::kernel::lengths::{array_len, with_lengths};
    pub use crate::kernel::link::{cuda, wgsl};
    pub use crate::kernel::slice::{LANES, RowShape, Slice, blocks, halve, runs};
    pub use crate::kernel::{Access, Def, Leaf, ParamDef, Prim, Source, TypeLayout};
    pub use crate::kernel::{
        Adjoint, BackwardEntry, LengthFault, Loop, LoopDef, RowDef, SliceDef, SourceLine, loops,
    };
    pub use crate::kernel::{
        Backward, Column, Entry, HasPlainOutputs, Kernel, TILE, Tangent, confirm, fold,
        store_result,
    };
    pub use crate::kernel::{Identity, Key, Member, Undefined, consts};
    pub use crate::tensor::{NarrowInput, NarrowOutput};
    pub use crate::{__first as first, __with_candle as with_candle};
    pub use crate::{__nothing as nothing, __unmarked as unmarked, bf16, f16};
    pub use crate::{Buffer, Columns, Combine, Float, Holds, Input, Output, PerTensor, Reduction};
    pub use crate::{Result, Scalar, Value};
    #[cfg(feature = "candle")]
    pub use candle_core::Tensor;
}
