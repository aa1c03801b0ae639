//! kernwise's errors as Python's exceptions, and the other way.

use std::cell::RefCell;

use kernwise::{Error, ErrorKind};
use pyo3::exceptions::{PyNotImplementedError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

thread_local! {
    /// What a callback has raised, while an [`Error`] stands for it in kernwise's code.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Runs Python code that kernwise has called. An exception, such as PyTorch's `OutOfMemoryError`,
/// comes out of [`raised`] unchanged.
pub fn in_callback<T>(callback: impl FnOnce(Python) -> PyResult<T>) -> kernwise::Result<T> {
    Python::attach(callback).map_err(|exception| {
        let error = Error::new(ErrorKind::Driver, exception.to_string());
        RAISED.set(Some(exception));
        error
    })
}

/// The exception to raise for an error.
pub fn raised(error: Error) -> PyErr {
    let message = error.to_string();
    // kernwise may have dropped a callback's error for an earlier one of its own.
    let own = RAISED.take().filter(|exception| message.ends_with(&exception.to_string()));
    own.unwrap_or_else(|| match error.kind() {
        ErrorKind::InvalidArgument => PyValueError::new_err(message),
        ErrorKind::Unsupported => PyNotImplementedError::new_err(message),
        ErrorKind::OutOfMemory => Python::attach(|py| {
            let exception =
                py.import("torch").and_then(|it| it.call_method1("OutOfMemoryError", (message,)));
            exception.map_or_else(|error| error, PyErr::from_value)
        }),
        _ => PyRuntimeError::new_err(message),
    })
}
