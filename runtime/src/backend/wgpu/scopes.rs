//! wgpu's error scopes, which resolve at once natively, and in a browser only from its event loop.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock};

use super::driver::failure;
use crate::base::{Error, ErrorKind, Result, lock};
use crate::device::Callback;

/// The calls whose errors are not known yet. Clones share them.
#[derive(Clone, Default)]
pub struct Scopes(Arc<Mutex<Unresolved>>);

#[derive(Default)]
struct Unresolved {
    /// Calls are numbered in order.
    next: u64,
    open: BTreeSet<u64>,
    /// Each waits for the calls before its number.
    waiting: Vec<(u64, Callback)>,
}

fn convert(error: wgpu::Error) -> Error {
    match error {
        wgpu::Error::OutOfMemory { .. } => {
            Error::new(ErrorKind::OutOfMemory, "the GPU is out of memory; free some buffers first")
        }
        other => failure(other),
    }
}

impl Scopes {
    /// Ends a call's scopes, innermost first, and returns its first error.
    #[cfg(not(target_family = "wasm"))]
    pub fn end(&self, scopes: [wgpu::ErrorScopeGuard; 3], _: &Arc<OnceLock<Error>>) -> Result<()> {
        let errors = scopes.map(|scope| pollster::block_on(scope.pop()));
        errors.into_iter().flatten().next().map(convert).map_or(Ok(()), Err)
    }

    /// Ends a call's scopes, innermost first. By the time that its error is known, later work has used
    /// what it failed to make, so that becomes the device's `failure`.
    #[cfg(target_family = "wasm")]
    pub fn end(
        &self,
        scopes: [wgpu::ErrorScopeGuard; 3],
        failure: &Arc<OnceLock<Error>>,
    ) -> Result<()> {
        let (errors, all, failure) =
            (scopes.map(|scope| scope.pop()), self.0.clone(), failure.clone());
        let mut unresolved = lock(&self.0);
        let number = unresolved.next;
        unresolved.next += 1;
        unresolved.open.insert(number);
        wasm_bindgen_futures::spawn_local(async move {
            for error in errors {
                if let Some(error) = error.await {
                    failure.get_or_init(|| convert(error));
                }
            }
            let mut unresolved = lock(&all);
            unresolved.open.remove(&number);
            let first = unresolved.open.first().copied().unwrap_or(u64::MAX);
            let due = Vec::from_iter(unresolved.waiting.extract_if(.., |(end, _)| *end <= first));
            drop(unresolved);
            due.into_iter().for_each(|(_, callback)| callback());
        });
        Ok(())
    }

    /// Calls `callback` once the errors of all calls so far are known.
    pub fn when_resolved(&self, callback: Callback) {
        let mut unresolved = lock(&self.0);
        if unresolved.open.is_empty() {
            drop(unresolved);
            return callback();
        }
        let end = unresolved.next;
        unresolved.waiting.push((end, callback));
    }
}
