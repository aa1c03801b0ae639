//! PyTorch's tensors as kernwise's, with no copy. Each is checked here, so Python cannot pass a bad address.

#![allow(unsafe_code, reason = "a tensor is known by its address")]

use std::any::TypeId;

use kernwise::{BorrowedMut, Buffer, Device, Float, Holds, Shaped, ShapedMut, Storage, bf16, f16};
use pyo3::exceptions::{PyNotImplementedError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;

use crate::device::{Location, Place};
use crate::dlpack::{self, Api};
use crate::error::raised;

/// The types of tensor that kernwise uses.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Dtype {
    Float32,
    Bfloat16,
    Float16,
    Float64,
    Int32,
    Int16,
    Uint8,
}

/// Each with PyTorch's name, DLPack's code and bits, and the type that kernwise stores it as.
const DTYPES: [(Dtype, &str, [u8; 2], TypeId); 7] = [
    (Dtype::Float32, "float32", [2, 32], TypeId::of::<f32>()),
    (Dtype::Bfloat16, "bfloat16", [4, 16], TypeId::of::<bf16>()),
    (Dtype::Float16, "float16", [2, 16], TypeId::of::<f16>()),
    (Dtype::Float64, "float64", [2, 64], TypeId::of::<f64>()),
    (Dtype::Int32, "int32", [0, 32], TypeId::of::<u32>()),
    (Dtype::Int16, "int16", [0, 16], TypeId::of::<i16>()),
    (Dtype::Uint8, "uint8", [1, 8], TypeId::of::<u8>()),
];

impl Dtype {
    /// The type of a tensor, if it is one of these.
    pub fn of(tensor: &Bound<PyAny>) -> PyResult<Option<Self>> {
        Ok(Memory::of(tensor, |_| ())?.0.dtype)
    }

    /// The `torch.dtype` for an `S`.
    pub fn for_storage<S: Storage>(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        let found = DTYPES.iter().find(|it| it.3 == TypeId::of::<S>());
        let unknown = || PyNotImplementedError::new_err(std::any::type_name::<S>());
        py.import("torch")?.getattr(found.ok_or_else(unknown)?.1)
    }
}

/// What a kernel computes with, for some types of tensor.
pub trait Word: Holds<Self> {
    /// Those types, for a message.
    const STORED_AS: &str;

    /// `Device::borrow_ptr` for a tensor of this type, if it holds these values.
    fn borrower(dtype: Dtype) -> Option<Borrower<Self>>;
}

type Borrower<V> = unsafe fn(&Device, u64, usize) -> kernwise::Result<BorrowedMut<'static, V>>;

macro_rules! words {
    ($($word:ty, $names:literal: $($dtype:ident as $storage:ty),*;)*) => {$(
        impl Word for $word {
            const STORED_AS: &str = $names;

            fn borrower(dtype: Dtype) -> Option<Borrower<Self>> {
                match dtype {
                    $(Dtype::$dtype => Some(Device::borrow_ptr::<$storage>),)*
                    _ => None,
                }
            }
        }
    )*};
}

words! {
    f32, "float32, bfloat16 or float16": Float32 as f32, Bfloat16 as bf16, Float16 as f16;
    f64, "float64": Float64 as f64;
    u32, "int32 or uint8": Int32 as u32, Uint8 as u8;
}

/// `f32` or `f64`.
pub trait Real: Word + Float {}

impl<F: Word + Float> Real for F {}

/// The memory from a tensor's first element to its last.
struct Memory {
    location: Location,
    dtype: Option<Dtype>,
    address: u64,
    len: usize,
    is_contiguous: bool,
    is_aligned: bool,
}

impl Memory {
    /// Also returns what `read` makes of the tensor's description.
    fn of<T>(
        tensor: &Bound<PyAny>,
        read: impl FnOnce(&dlpack::Tensor) -> T,
    ) -> PyResult<(Self, T)> {
        let found =
            Api::get(tensor.py())?.describe(tensor, |it| Some((Self::described(it)?, read(it))));
        match found {
            Ok(Some(found))
                if found.0.len == 0 || (found.0.address != 0 && has_memory(tensor)?) =>
            {
                Ok(found)
            }
            Err(error) if error.is_instance_of::<PyTypeError>(tensor.py()) => Err(error),
            _ => Err(unsupported(tensor)?),
        }
    }

    fn described(tensor: &dlpack::Tensor) -> Option<Self> {
        let location = match tensor.device {
            [dlpack::CPU, _] => Location::Cpu,
            [dlpack::CUDA, gpu] => Location::Cuda(gpu),
            _ => return None,
        };
        let (mut len, mut is_contiguous) = (1, true);
        if tensor.axes().any(|(len, _)| len == 0) {
            len = 0;
        } else {
            for (own, stride) in tensor.axes().rev().filter(|&(len, _)| len > 1) {
                is_contiguous &= stride == len;
                len += (own - 1) * stride;
            }
        }
        let (dtype, address) =
            (DTYPES.iter().find(|it| it.2 == tensor.dtype).map(|it| it.0), tensor.address());
        let is_aligned = address.is_multiple_of(u64::from(tensor.dtype[1].div_ceil(8)));
        Some(Self { location, dtype, address, len, is_contiguous, is_aligned })
    }
}

/// A subclass that wraps other tensors, as `DTensor` does, has none, and gives its offset for an address.
fn has_memory(tensor: &Bound<PyAny>) -> PyResult<bool> {
    let start =
        || tensor.call_method0("untyped_storage")?.call_method0("data_ptr")?.extract::<u64>();
    Ok(dlpack::is_plain(tensor)? || start().is_ok_and(|it| it != 0))
}

fn unsupported(tensor: &Bound<PyAny>) -> PyResult<PyErr> {
    let (device, layout) = (tensor.getattr("device")?, tensor.getattr("layout")?.to_string());
    let family = device.getattr("type")?.to_string();
    let fault = if !matches!(&family[..], "cpu" | "cuda") {
        format!("the device `{device}`; move the tensors to the CPU or CUDA")
    } else if layout != "torch.strided" {
        format!("the layout {layout}; use dense tensors")
    } else {
        format!(
            "this {}, which has no plain memory of its own; pass one that has",
            tensor.get_type().name()?
        )
    };
    Ok(PyNotImplementedError::new_err(format!("kernwise does not support {fault}")))
}

/// A borrowed tensor with any strides.
pub(crate) struct Strided<V> {
    memory: BorrowedMut<'static, V>,
    pub dtype: Option<Dtype>,
    pub shape: Vec<usize>,
    strides: Vec<isize>,
}

impl<V> Strided<V> {
    pub fn shaped(&self) -> kernwise::Result<Shaped<'_, V>> {
        self.memory.view().strided(&self.shape, &self.strides)
    }

    pub fn shaped_mut(&mut self) -> kernwise::Result<ShapedMut<'_, V>> {
        self.memory.view_mut().strided(&self.shape, &self.strides)
    }
}

fn is_negated(tensor: &Bound<PyAny>) -> PyResult<bool> {
    tensor.call_method0(intern!(tensor.py(), "is_neg"))?.is_truthy()
}

/// The tensor, or a copy if it is lazily negated, or is not aligned, as one in a mapped file may be.
pub(crate) fn readable<'py>(tensor: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let is_aligned = Memory::of(tensor, |_| ())?.0.is_aligned;
    if is_aligned && !is_negated(tensor)? {
        return Ok(tensor.clone());
    }
    tensor.call_method0("clone")
}

impl Place {
    /// Where a tensor is.
    pub fn of(tensor: &Bound<PyAny>) -> PyResult<Self> {
        Self::new(tensor.py(), Memory::of(tensor, |_| ())?.0.location)
    }

    /// Borrows a contiguous tensor. The caller holds the tensor until its launches are queued.
    pub fn flat<V: Word>(&self, tensor: &Bound<PyAny>) -> PyResult<BorrowedMut<'static, V>> {
        self.borrow(tensor, &self.contiguous(tensor)?)
    }

    /// Like [`Self::flat`], for a tensor with any strides.
    pub(crate) fn strided<V: Word>(&self, tensor: &Bound<PyAny>) -> PyResult<Strided<V>> {
        let (memory, (shape, strides)) =
            Memory::of(tensor, |it| it.axes().map(|(len, by)| (len, by as isize)).unzip())?;
        self.require_here(&memory)?;
        Ok(Strided { memory: self.borrow(tensor, &memory)?, dtype: memory.dtype, shape, strides })
    }

    /// Makes a buffer of a contiguous tensor of `S`s, whose storage it keeps alive.
    pub fn adopt<S: Storage>(&self, tensor: &Bound<PyAny>) -> PyResult<Buffer<S>> {
        let (dtype, wanted) = (tensor.getattr("dtype")?, Dtype::for_storage::<S>(tensor.py())?);
        if !dtype.is(&wanted) {
            return Err(PyValueError::new_err(format!(
                "the tensor has {dtype}; pass one of {wanted}"
            )));
        }
        let (owner, memory) = (tensor.call_method0("untyped_storage")?, self.contiguous(tensor)?);
        // SAFETY: as in `borrow`, and the buffer holds the tensor's storage.
        unsafe { self.device.adopt_ptr(memory.address, memory.len, owner.unbind()) }.map_err(raised)
    }

    fn contiguous(&self, tensor: &Bound<PyAny>) -> PyResult<Memory> {
        let (memory, ()) = Memory::of(tensor, |_| ())?;
        // PyTorch negates the `imag` of a `conj` lazily, and that is contiguous if it has one element.
        if !memory.is_contiguous || (memory.len == 1 && is_negated(tensor)?) {
            return Err(PyValueError::new_err("the tensor is not contiguous; pass one that is"));
        }
        self.require_here(&memory).map(|()| memory)
    }

    fn require_here(&self, memory: &Memory) -> PyResult<()> {
        if memory.location == self.location {
            return Ok(());
        }
        Err(PyNotImplementedError::new_err(format!(
            "kernwise does not support tensors on both {} and {} in one call; use one device",
            self.location, memory.location
        )))
    }

    /// `memory` is that of `tensor`, and is on this device.
    fn borrow<V: Word>(
        &self,
        tensor: &Bound<PyAny>,
        memory: &Memory,
    ) -> PyResult<BorrowedMut<'static, V>> {
        let Some(borrow) = memory.dtype.and_then(V::borrower) else {
            return Err(PyNotImplementedError::new_err(format!(
                "kernwise does not support a tensor of {} here; convert it to {}",
                tensor.getattr("dtype")?,
                V::STORED_AS
            )));
        };
        // SAFETY: the tensor has these elements of its type on this device. Our caller holds it until the
        // launches are queued, after which PyTorch frees it in the stream's order. As for PyTorch's own
        // operations, its user keeps other threads and streams away from it.
        unsafe { borrow(&self.device, memory.address, memory.len) }.map_err(raised)
    }
}
