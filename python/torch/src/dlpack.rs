//! PyTorch's table of DLPack functions, version 1. Each is many times as fast as a call through Python.

#![allow(unsafe_code, reason = "it calls PyTorch through a C interface")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{ptr, slice};

use kernwise::{Error, ErrorKind};
use pyo3::exceptions::{PyImportError, PyTypeError};
use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyCapsule;

pub const CPU: i32 = 1;
pub const CUDA: i32 = 2;

/// `DLPackExchangeAPI`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Api {
    version: [u32; 2],
    _older: usize,
    allocate: unsafe extern "C" fn(*mut Tensor, *mut *mut Managed, *mut c_void, SetError) -> c_int,
    _conversions: [usize; 2],
    describe: unsafe extern "C" fn(*mut PyObject, *mut Tensor) -> c_int,
    current_stream: unsafe extern "C" fn(i32, i32, *mut *mut c_void) -> c_int,
}

type SetError = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char);

/// `DLTensor`.
#[repr(C)]
pub struct Tensor {
    data: usize,
    /// The kind, and the number among those.
    pub device: [i32; 2],
    rank: i32,
    /// The kind of number, and its bits.
    pub dtype: [u8; 2],
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Managed {
    _version: [u32; 2],
    _context: usize,
    free: unsafe extern "C" fn(*mut Managed),
    _flags: u64,
    tensor: Tensor,
}

/// Memory from PyTorch's allocator, which gets it back when this is dropped.
pub struct Allocation(*mut Managed);

// SAFETY: it is only freed, which any thread may do, with or without Python's lock.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: this is the tensor's only owner.
        unsafe { ((*self.0).free)(self.0) }
    }
}

impl Tensor {
    fn of_bytes(device: [i32; 2], len: &i64) -> Self {
        let (shape, strides) = (ptr::from_ref(len), ptr::null());
        Self { data: 0, device, rank: 1, dtype: [1, 8], lanes: 1, shape, strides, byte_offset: 0 }
    }

    pub fn address(&self) -> u64 {
        self.data as u64 + self.byte_offset
    }

    /// The length and the stride of each axis. PyTorch has no negative strides.
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        let [shape, strides] = [self.shape, self.strides].map(|list| match self.rank {
            0 => &[][..],
            // SAFETY: a `Tensor` is only lent by `Api::describe`, while PyTorch keeps both lists.
            rank => unsafe { slice::from_raw_parts(list, rank as usize) },
        });
        shape.iter().zip(strides).map(|(&len, &stride)| (len as usize, stride as usize))
    }
}

fn tensor_class(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static TENSOR: PyOnceLock<Py<PyAny>> = PyOnceLock::new();

    TENSOR.import(py, "torch", "Tensor")
}

/// Whether it is a `Tensor` or a `Parameter`, and not of a subclass.
pub fn is_plain(tensor: &Bound<PyAny>) -> PyResult<bool> {
    static PARAMETER: PyOnceLock<Py<PyAny>> = PyOnceLock::new();

    let (py, class) = (tensor.py(), tensor.get_type_ptr().cast());
    Ok(class == tensor_class(py)?.as_ptr()
        || class == PARAMETER.import(py, "torch.nn", "Parameter")?.as_ptr())
}

impl Api {
    pub fn get(py: Python<'_>) -> PyResult<&Self> {
        static API: PyOnceLock<Api> = PyOnceLock::new();

        API.get_or_try_init(py, || {
            let unfit = || {
                PyImportError::new_err(
                    "this PyTorch lacks DLPack 1's C interface; use 2.10 or later",
                )
            };
            let tensor = py.import("torch")?.getattr("Tensor")?;
            let capsule = tensor.getattr_opt("__dlpack_c_exchange_api__")?.ok_or_else(unfit)?;
            let table =
                capsule.cast::<PyCapsule>()?.pointer_checked(Some(c"dlpack_exchange_api"))?;
            // SAFETY: a capsule of that name points at a table that starts with its version. In version 1
            // it has these fields, and PyTorch fills in all of them.
            unsafe {
                (table.cast::<u32>().read() == 1).then(|| table.cast().read()).ok_or_else(unfit)
            }
        })
    }

    /// Lends the description of a `torch.Tensor` to `read`, which must run no Python.
    pub fn describe<T>(
        &self,
        tensor: &Bound<PyAny>,
        read: impl FnOnce(&Tensor) -> T,
    ) -> PyResult<T> {
        let py = tensor.py();
        if !is_plain(tensor)? && !tensor.get_type().is_subclass(tensor_class(py)?)? {
            let found = tensor.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "kernwise was given a {found}; pass a tensor"
            )));
        }
        let mut described = Tensor::of_bytes([0; 2], &0);
        // SAFETY: the object is a tensor, and this thread is attached to Python.
        match unsafe { (self.describe)(tensor.as_ptr(), &raw mut described) } {
            0 => Ok(read(&described)),
            _ => Err(PyErr::fetch(py)),
        }
    }

    pub fn current_stream(&self, py: Python, gpu: i32) -> PyResult<*mut c_void> {
        let mut stream = ptr::null_mut();
        // SAFETY: it writes one pointer, and this thread is attached to Python.
        match unsafe { (self.current_stream)(CUDA, gpu, &raw mut stream) } {
            0 => Ok(stream),
            _ => Err(PyErr::fetch(py)),
        }
    }

    /// Allocates for the current stream, and returns the address too.
    pub fn allocate(&self, gpu: i32, bytes: usize) -> kernwise::Result<(u64, Allocation)> {
        unsafe extern "C" fn set_error(
            message: *mut c_void,
            _kind: *const c_char,
            text: *const c_char,
        ) {
            // SAFETY: PyTorch passes on the pointer to `message` below, and a C string.
            unsafe { *message.cast::<String>() = CStr::from_ptr(text).to_string_lossy().into() }
        }

        let (len, mut managed, mut message) = (bytes as i64, ptr::null_mut(), String::new());
        let mut wanted = Tensor::of_bytes([CUDA, gpu], &len);
        // SAFETY: all three pointers are to locals. On success, `managed` points at a new tensor.
        unsafe {
            match (self.allocate)(
                &raw mut wanted,
                &raw mut managed,
                (&raw mut message).cast(),
                set_error,
            ) {
                0 => Ok(((*managed).tensor.address(), Allocation(managed))),
                _ => Err(Error::new(ErrorKind::OutOfMemory, message)),
            }
        }
    }
}
