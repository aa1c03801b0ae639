//! Results that are on their way from a device.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use crate::base::{Error, Result, lock};

pub(crate) type Callback = Box<dyn FnOnce() + Send>;

/// Bytes that a device is copying to the host. One that has failed is done too.
pub(crate) trait Transfer: Send + Sync + 'static {
    fn is_done(&self) -> bool;

    fn wait(&self) -> Result<()>;

    /// Fills `bytes`, which are as many as were asked for, once it is done.
    fn copy_to(&self, bytes: &mut [u8]) -> Result<()>;

    /// Has `callback` called once it is done. No driver makes progress unasked, so a thread waits for it.
    fn when_done(self: Arc<Self>, callback: Callback) -> Result<()> {
        let thread = std::thread::Builder::new().name("kernwise-read".into()).spawn(move || {
            // `copy_to` gives any failure again.
            let _ = self.wait();
            // The memory must be freed by the time the caller goes on, perhaps to capture a graph.
            drop(self);
            callback();
        });
        thread.map(drop).map_err(|error| {
            Error::unavailable(format!("no thread can wait for the device: {error}"))
        })
    }
}

/// Bytes that are on the host already.
impl Transfer for Vec<u8> {
    fn is_done(&self) -> bool {
        true
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn copy_to(&self, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(self);
        Ok(())
    }
}

type Finish<T> = Box<dyn FnOnce() -> Result<T> + Send>;

/// A result that is on its way from a device. Await it, or ask in each frame whether it
/// [is ready](Self::is_ready).
///
/// It has the values as of the call that made it, and borrows nothing, so work can go on meanwhile.
/// It needs no particular executor. A GPU holds a copy of the values until they are taken. On CUDA, taking them
/// does not wait for other work, but lasts as long as their crossing to the host.
///
/// ```
/// let device = kernwise::Device::best()?;
/// let mut x = device.upload(&[1.0_f32, 2.0])?;
/// let pending = x.to_vec_async();
/// x.write(&[3.0, 4.0])?;
/// while !pending.is_ready() {
///     // Draw a frame.
/// }
/// assert_eq!(pending.wait()?, [1.0, 2.0]);
/// # Ok::<(), kernwise::Error>(())
/// ```
#[must_use = "the result, or its error, is lost unless it is awaited or waited for"]
pub struct Pending<T> {
    /// `None` if there is nothing to wait for.
    transfer: Option<Arc<dyn Transfer>>,
    /// `None` once the result has been taken. The mutex only makes this type `Sync`.
    finish: Mutex<Option<Finish<T>>>,
    /// The task to wake, once one has polled.
    waker: Option<Arc<Mutex<Waker>>>,
}

impl<T: 'static> Pending<T> {
    /// What `finish` makes of a transfer, or the error with which that failed to start.
    pub(crate) fn new(
        started: Result<Arc<dyn Transfer>>,
        finish: impl FnOnce(&dyn Transfer) -> Result<T> + Send + 'static,
    ) -> Self {
        let transfer = started.as_ref().ok().cloned();
        let finish: Finish<T> = Box::new(move || finish(&*started?));
        Self { transfer, finish: Mutex::new(Some(finish)), waker: None }
    }

    /// A result that is known already.
    pub fn ready(result: Result<T>) -> Self
    where
        T: Send,
    {
        Self { transfer: None, finish: Mutex::new(Some(Box::new(|| result))), waker: None }
    }

    /// Has `convert` applied to the result when that is taken, unless it is an error.
    pub fn and_then<U>(self, convert: impl FnOnce(T) -> Result<U> + Send + 'static) -> Pending<U> {
        let finish = lock(&self.finish)
            .take()
            .map(|finish| -> Finish<U> { Box::new(|| convert(finish()?)) });
        Pending { transfer: self.transfer, finish: Mutex::new(finish), waker: self.waker }
    }
}

impl<T> Pending<T> {
    /// Whether the device is done, or has failed. It never waits. In a browser that can change
    /// only after the page has returned to its event loop.
    pub fn is_ready(&self) -> bool {
        self.transfer.as_ref().is_none_or(|transfer| transfer.is_done())
    }

    /// Takes the result, and waits for it first unless it [is ready](Self::is_ready).
    ///
    /// # Errors
    ///
    /// As for the call's blocking form. In a browser, also if it is not ready.
    pub fn wait(self) -> Result<T> {
        self.transfer.as_ref().map_or(Ok(()), |transfer| transfer.wait())?;
        self.take()
    }

    fn take(&self) -> Result<T> {
        let finish = lock(&self.finish).take();
        finish.ok_or_else(|| Error::invalid("this result has been awaited already"))?()
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<T>> {
        // The waker is stored before the test, so that a transfer which ends in between wakes this task.
        self.waker.iter().for_each(|waker| lock(waker).clone_from(context.waker()));
        let Some(transfer) = self.transfer.clone().filter(|transfer| !transfer.is_done()) else {
            return Poll::Ready(self.take());
        };
        if self.waker.is_none() {
            let waker = self.waker.insert(Arc::new(Mutex::new(context.waker().clone()))).clone();
            transfer.when_done(Box::new(move || {
                let task = lock(&waker).clone();
                task.wake();
            }))?;
        }
        Poll::Pending
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("is_ready", &self.is_ready()).finish()
    }
}
