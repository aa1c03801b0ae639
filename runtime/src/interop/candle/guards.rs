//! Takes several of candle's locks at once.
//!
//! candle locks tensors in the order of an operation's operands, so no order of ours is safe.
//! Instead, a thread waits for a lock only while it holds no other.

use std::thread;
use std::time::Duration;

use candle_core::{Storage, Tensor};
use parking_lot::{RwLock, RwLockReadGuard, RwLockUpgradableReadGuard, RwLockWriteGuard};

use crate::base::Result;

/// A waiting writer blocks `storage_and_layout`, perhaps in a task that the lock's reader is waiting
/// for. So a writer gives up after this long, and pauses before it tries again.
const TIMEOUT: Duration = Duration::from_millis(10);
const PAUSE: Duration = Duration::from_micros(200);

#[derive(Clone, Copy)]
pub enum LockMode {
    Read,
    /// Keeps writers out, but not readers.
    Upgradable,
    Write,
}

pub enum Guard<'a> {
    Read(RwLockReadGuard<'a, Storage>),
    Upgradable(RwLockUpgradableReadGuard<'a, Storage>),
    Write(RwLockWriteGuard<'a, Storage>),
}

impl Guard<'_> {
    pub fn storage(&self) -> &Storage {
        match self {
            Self::Read(guard) => guard,
            Self::Upgradable(guard) => guard,
            Self::Write(guard) => guard,
        }
    }

    /// Makes an upgradable guard a write guard, unless the lock has readers.
    pub fn try_upgrade(self) -> Self {
        let Self::Upgradable(guard) = self else { return self };
        RwLockUpgradableReadGuard::try_upgrade(guard).map_or_else(Self::Upgradable, Self::Write)
    }

    /// The reverse of [`Self::try_upgrade`].
    pub fn downgrade(self) -> Self {
        let Self::Write(guard) = self else { return self };
        Self::Upgradable(RwLockWriteGuard::downgrade_to_upgradable(guard))
    }
}

fn try_lock(lock: &RwLock<Storage>, mode: LockMode, timeout: Duration) -> Option<Guard<'_>> {
    match mode {
        // As in candle, a reader goes ahead of a waiting writer, since it may hold the lock already.
        LockMode::Read => lock.try_read_recursive_for(timeout).map(Guard::Read),
        LockMode::Upgradable => lock.try_upgradable_read_for(timeout).map(Guard::Upgradable),
        LockMode::Write => lock.try_write_for(timeout).map(Guard::Write),
    }
}

/// Locks tensors that each have their own storage, and returns the guards in the same order. When
/// one is busy, it releases the rest and starts again from that one.
pub fn lock_all<'a>(tensors: impl Iterator<Item = (&'a Tensor, LockMode)>) -> Vec<Guard<'a>> {
    let lock_of = |tensor: &'a Tensor| RwLockReadGuard::rwlock(&tensor.storage_and_layout().0);
    let locks = Vec::from_iter(tensors.map(|(tensor, mode)| (lock_of(tensor), mode)));
    let (mut guards, mut first) = (Vec::with_capacity(locks.len()), 0);
    while guards.len() < locks.len() {
        let next = (first + guards.len()) % locks.len();
        let (lock, mode) = locks[next];
        match try_lock(lock, mode, if guards.is_empty() { TIMEOUT } else { Duration::ZERO }) {
            Some(guard) => guards.push(guard),
            None if guards.is_empty() => thread::sleep(PAUSE),
            None => {
                guards.clear();
                first = next;
            }
        }
    }
    guards.rotate_right(first);
    guards
}

/// Upgrades each guard, passes its storage and item to `write`, and releases it. One that stays busy
/// is left until after the others, since its reader may be waiting for one of those.
pub fn upgrade_each<'a, T>(
    guards: impl IntoIterator<Item = (RwLockUpgradableReadGuard<'a, Storage>, T)>,
    mut write: impl FnMut(&mut Storage, T) -> Result<()>,
) -> Result<()> {
    let mut waiting = std::collections::VecDeque::from_iter(guards);
    while let Some((guard, item)) = waiting.pop_front() {
        match RwLockUpgradableReadGuard::try_upgrade_for(guard, TIMEOUT) {
            Ok(mut storage) => write(&mut storage, item)?,
            Err(guard) => {
                waiting.push_back((guard, item));
                thread::sleep(PAUSE);
            }
        }
    }
    Ok(())
}
