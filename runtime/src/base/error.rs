//! The one error type.

use std::fmt;

/// A `Result` whose error is, by default, [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something failed, in words that name the cause and the fix.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The sort of an [`Error`], for a program to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument is wrong, or does not fit the others. Nothing was changed.
    InvalidArgument,
    /// A device, or a library that it needs, is missing.
    Unavailable,
    /// The request is sound, but beyond this device. Nothing was changed.
    Unsupported,
    /// The device has too little free memory.
    OutOfMemory,
    /// The driver or its compiler reported a failure.
    Driver,
    /// A file could not be read or written.
    Io,
    /// A computation met an infinity or a NaN, and was asked to report that as an error.
    NonFinite,
}

impl Error {
    /// For a call that would wait for the GPU in a browser.
    pub(crate) fn would_block(instead: &str) -> Self {
        Self::unsupported(format!("a browser cannot wait for the GPU; await {instead}"))
    }

    /// Makes an error, for a library that builds on kernwise and checks arguments of its own.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The sort of error that this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn out_of_memory(bytes: usize, place: &str) -> Self {
        let message = format!("no room for {bytes} bytes on {place}; free some buffers first");
        Self::new(ErrorKind::OutOfMemory, message)
    }

    /// Puts what was being done in front of the message.
    pub(crate) fn during(self, action: impl fmt::Display) -> Self {
        Self::new(self.kind, format!("cannot {action}: {}", self.message))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// `unwrap` and a `main` that returns `Err` print this, so it is prose too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {}
