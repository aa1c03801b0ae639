//! [candle](candle_core)'s tensors as arguments, with no copy.
//!
//! ```
//! use candle_core::{Device, Tensor};
//! use kernwise::candle::{borrow, borrow_mut, map_like};
//! use kernwise::kernel;
//!
//! #[kernel]
//! fn axpy(y: &mut f32, x: f32, a: f32) {
//!     *y += a * x;
//! }
//!
//! #[kernel]
//! fn cube(x: f32) -> f32 {
//!     x * x * x
//! }
//!
//! let x = Tensor::new(&[1.0_f32, 2.0], &Device::cuda_if_available(0)?)?;
//! let y = map_like(&x, |out| cube::map_into(out, borrow(&x)?))?;
//! axpy::launch(borrow_mut(&y)?, borrow(&x)?, 10.0)?;
//! assert_eq!(y.to_vec1::<f32>()?, [11.0, 28.0]);
//! # Ok::<(), candle_core::Error>(())
//! ```
//!
//! A launch sees a tensor's elements in row-major order, and compares lengths but not shapes. It
//! records nothing for candle's backward pass; a `#[kernel(grad)]`'s `apply` does, and broadcasts.
//! Tensors on CUDA need the `candle-cuda` feature.

mod backward;
mod graph;
mod guards;
mod locks;
mod operand;
pub(crate) mod operation;
mod saved;
mod scratch;
mod storage;

use candle_core::Tensor;

use self::locks::TensorLock;
pub use self::operand::Operand;
use crate::backend;
use crate::base::{Error, ErrorKind, Format, Holds, Result};
use crate::device::{Borrow, Device, ExternalMemory};
use crate::tensor::{Borrowed, BorrowedMut};

// Not a `From`: with a second one, turning this feature on would break inference for users' `?`.
fn failure(error: candle_core::Error) -> Error {
    Error::new(ErrorKind::Driver, format!("candle failed: {error}"))
}

impl From<Error> for candle_core::Error {
    fn from(error: Error) -> Self {
        Self::wrap(error)
    }
}

/// The device whose buffers and scalars can go with tensors on this one of candle's.
///
/// On CUDA it launches on candle's stream. It is kept for the rest of the process, with the kernels
/// that it has compiled.
pub fn device(device: &candle_core::Device) -> Result<Device> {
    match device {
        candle_core::Device::Cpu => Ok(backend::cpu().clone()),
        #[cfg(feature = "candle-cuda")]
        candle_core::Device::Cuda(cuda) => {
            static KEPT: std::sync::Mutex<Vec<Device>> = std::sync::Mutex::new(Vec::new());

            let (device, mut kept) =
                (Device::from_cuda(&cuda.cuda_stream())?, crate::base::lock(&KEPT));
            if !kept.contains(&device) {
                kept.push(device.clone());
            }
            Ok(device)
        }
        #[cfg(not(feature = "candle-cuda"))]
        candle_core::Device::Cuda(_) => {
            Err(Error::unavailable("for tensors on CUDA, enable kernwise's `candle-cuda` feature"))
        }
        candle_core::Device::Metal(_) => Err(Error::unsupported(
            "kernels cannot run on candle's Metal tensors; move them to the CPU",
        )),
    }
}

/// Has CUDA keep the memory that candle frees on this device for its next tensors. Call it once.
///
/// Otherwise CUDA returns that memory to the system at each wait, and mapping it again can take longer
/// than all of a step's kernels. It changes the GPU's default memory pool for the whole process, whose
/// peak then stays out of other processes' reach. On the CPU it does nothing.
pub fn keep_freed_memory(device: &candle_core::Device) -> Result<()> {
    match device {
        #[cfg(feature = "candle-cuda")]
        candle_core::Device::Cuda(cuda) => {
            backend::cuda::Cuda::keep_default_pool(&cuda.cuda_stream())
        }
        _ => self::device(device).map(drop),
    }
}

/// Borrows a tensor for reading. One that is not contiguous is copied first.
///
/// It locks nothing between launches, so candle can go on using the tensor. A `U8` tensor also
/// serves as `bool`s, of which all but 0 are true.
///
/// # Errors
///
/// If the tensor's type does not [hold](Holds) a `V`.
pub fn borrow<V: Holds<V>>(tensor: &Tensor) -> Result<Borrowed<'static, V>> {
    let contiguous = if tensor.is_contiguous() {
        tensor
    } else {
        &tensor.detach().contiguous().map_err(failure)?
    };
    whole::<V>(contiguous).map(Borrowed::new)
}

/// Borrows a tensor for writing in place. Its clones, and tensors that share its storage, see the
/// change. So does a backward pass that has yet to run, and one through a kernel's `apply` then fails.
///
/// # Errors
///
/// If the tensor is not contiguous, or its type does not [hold](Holds) a `V`.
pub fn borrow_mut<V: Holds<V>>(tensor: &Tensor) -> Result<BorrowedMut<'static, V>> {
    if !tensor.is_contiguous() {
        return Err(Error::invalid(format!(
            "cannot write to a tensor of shape {:?} and strides {:?}; make it contiguous first",
            tensor.dims(),
            tensor.stride()
        )));
    }
    whole::<V>(tensor).map(BorrowedMut::new)
}

/// A new tensor with the shape, type and device of `like`, which `fill` writes, usually with a
/// kernel's `map_into`. For any other shape or type, fill [`borrow_mut`] of `Tensor::zeros`.
pub fn map_like<V: Holds<V>>(
    like: &Tensor,
    fill: impl FnOnce(BorrowedMut<'static, V>) -> Result<()>,
) -> Result<Tensor> {
    let tensor = like.zeros_like().map_err(failure)?;
    fill(borrow_mut(&tensor)?)?;
    Ok(tensor)
}

fn whole<V: Holds<V>>(tensor: &Tensor) -> Result<ExternalMemory<'static>> {
    memory_of(tensor, format_of::<V>(tensor)?, tensor.elem_count())
}

fn format_of<V: Holds<V>>(tensor: &Tensor) -> Result<Format> {
    let format = match storage::format(tensor.dtype()) {
        // candle has no `bool`, and its masks are bytes.
        Some(Format::U8) if V::FORMAT == Format::Bool => Some(Format::Bool),
        format => format.filter(|format| format.computed() == V::FORMAT),
    };
    format.ok_or_else(|| {
        let (stored, computed) = (tensor.dtype(), std::any::type_name::<V>());
        Error::invalid(format!(
            "a tensor of {stored:?} cannot hold a kernel's `{computed}`; convert it with `to_dtype`"
        ))
    })
}

/// The `len` elements of a tensor's storage that start at the tensor's offset.
fn memory_of(tensor: &Tensor, format: Format, len: usize) -> Result<ExternalMemory<'static>> {
    let (device, lock) = (device(tensor.device())?, TensorLock::new(tensor)?);
    let start = tensor.layout().start_offset();
    let address = lock.address_of(start * format.size(), len.saturating_mul(format.size()))?;
    let borrow = Some(Borrow { lock: Some(Box::new(lock)) });
    Ok(ExternalMemory { device, address, format, len, borrow, _guard: Box::new(()) })
}
