//! Notices when a launch overwrites a tensor that `apply` has saved for the backward pass.
//!
//! candle's tensors have no version counter, so the saved ranges are kept in a table here.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use super::locks::{TensorLock, plan_tensors};
use crate::base::lock;
use crate::device::{ExternalMemory, Plan, Region};

/// The identity of a storage, and a number that tells its entries apart.
type Key = (usize, u64);

/// The addresses of each saved tensor that is still intact. A write removes those that it touches.
static INTACT: Mutex<BTreeMap<Key, Range<u64>>> = Mutex::new(BTreeMap::new());

/// Watches one tensor until it is dropped.
pub struct Saved {
    key: Key,
    /// Keeps the storage alive, so that no other can take its identity.
    _tensor: ExternalMemory<'static>,
}

fn addresses(region: Region) -> Range<u64> {
    region.address()..region.address() + region.bytes() as u64
}

impl Saved {
    pub fn new(tensor: ExternalMemory<'static>) -> Option<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);

        let key = (TensorLock::of(tensor.region())?.storage, NEXT.fetch_add(1, Ordering::Relaxed));
        lock(&INTACT).insert(key, addresses(tensor.region()));
        Some(Self { key, _tensor: tensor })
    }

    pub fn is_overwritten(&self) -> bool {
        !lock(&INTACT).contains_key(&self.key)
    }
}

impl Drop for Saved {
    fn drop(&mut self) {
        lock(&INTACT).remove(&self.key);
    }
}

/// Marks the saved tensors that a plan writes to.
pub fn note_writes(plan: &Plan) {
    let mut intact = lock(&INTACT);
    if intact.is_empty() {
        return;
    }
    for tensor in plan_tensors(plan, 0..plan.lens.len()).filter(|it| it.writes) {
        let (storage, written) = (tensor.lock.storage, addresses(tensor.region));
        let is_hit = |_: &Key, saved: &mut Range<u64>| {
            saved.start.max(written.start) < saved.end.min(written.end)
        };
        intact.extract_if((storage, 0)..=(storage, u64::MAX), is_hit).for_each(drop);
    }
}
