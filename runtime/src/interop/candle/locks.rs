//! Holds candle's own locks on a launch's tensors while it uses them.
//!
//! The CPU goes through a list tensor by tensor, as candle's own in-place operations would.

use std::any::Any;
use std::ops::Range;

use candle_core::Tensor;

use super::guards::{self, Guard, LockMode};
use super::saved;
use super::scratch::Scratch;
use super::storage::{self, Extent};
use crate::base::{Error, Result};
use crate::device::{Lock, Operand, Plan, Region, Substitute};

/// A borrowed tensor, and where its storage was at the time.
pub(super) struct TensorLock {
    tensor: Tensor,
    /// Identifies the storage, and so the lock.
    pub(super) storage: usize,
    extent: Extent,
}

fn moved() -> Error {
    Error::invalid("a tensor's storage has been replaced since it was borrowed; borrow it again")
}

impl TensorLock {
    pub fn of(region: Region<'_>) -> Option<&Self> {
        (region.lock()? as &dyn Any).downcast_ref()
    }

    pub(super) fn new(tensor: &Tensor) -> Result<Self> {
        let (storage, _) = tensor.storage_and_layout();
        let (extent, _) = storage::extent(&storage).ok_or_else(moved)?;
        Ok(Self { tensor: tensor.clone(), storage: std::ptr::from_ref(&*storage).addr(), extent })
    }

    pub(super) fn address_of(&self, offset: usize, bytes: usize) -> Result<u64> {
        let (start, size) = self.extent;
        if bytes > 0 && offset.saturating_add(bytes) > size {
            return Err(Error::invalid("a tensor's shape reaches beyond its storage"));
        }
        Ok(start + offset as u64)
    }
}

/// One of candle's tensors among a launch's arguments.
pub(super) struct PlanTensor<'a> {
    pub lock: &'a TensorLock,
    pub region: Region<'a>,
    pub writes: bool,
    operand: usize,
}

/// candle's tensors at these positions of a plan's lists, but for the empty ones.
pub(super) fn plan_tensors<'a>(
    plan: &Plan<'a>,
    tensors: Range<usize>,
) -> impl Iterator<Item = PlanTensor<'a>> {
    let def = plan.kernel.def();
    plan.operands.iter().enumerate().flat_map(move |(operand, values)| {
        let regions = if let Operand::List(all) = *values { &all[tensors.clone()] } else { &[] };
        let writes = def.operand(operand).1.writes();
        regions.iter().filter(|region| region.len() > 0).filter_map(move |&region| {
            Some(PlanTensor { lock: TensorLock::of(region)?, region, writes, operand })
        })
    })
}

/// Like [`plan_tensors`], but only one for each storage: a written one if there is any.
fn one_for_each_storage<'a>(plan: &Plan<'a>, tensors: Range<usize>) -> Result<Vec<PlanTensor<'a>>> {
    let mut all = Vec::from_iter(plan_tensors(plan, tensors));
    all.sort_unstable_by_key(|it| (it.lock.storage, !it.writes));
    all.dedup_by_key(|it| (it.lock.storage, it.lock.extent));
    let has_moved = all.windows(2).any(|pair| pair[0].lock.storage == pair[1].lock.storage);
    if has_moved { Err(moved()) } else { Ok(all) }
}

/// Checks that each storage is still where it was borrowed, and tells cudarc of its use.
fn begin_uses<'g>(guards: &'g [Guard], storages: &[PlanTensor]) -> Result<Vec<storage::Use<'g>>> {
    let uses = guards.iter().zip(storages).map(|(guard, tensor)| {
        let found = storage::extent(guard.storage());
        found.filter(|it| it.0 == tensor.lock.extent).map(|it| it.1).ok_or_else(moved)
    });
    uses.collect()
}

impl Lock for TensorLock {
    fn note_writes(&self, plan: &Plan) {
        saved::note_writes(plan);
    }

    fn on_cpu(&self, plan: &Plan, tensor: usize, work: &dyn Fn(&[Substitute])) -> Result<()> {
        let storages = one_for_each_storage(plan, tensor..tensor + 1)?;
        // Readers of `a + b` and `b + a` could keep two write locks from ever being free together.
        let written = storages.iter().filter(|it| it.writes).count();
        let writing = if written > 1 { LockMode::Upgradable } else { LockMode::Write };
        let mode = |it: &PlanTensor| if it.writes { writing } else { LockMode::Read };
        let guards = guards::lock_all(storages.iter().map(|it| (&it.lock.tensor, mode(it))));
        begin_uses(&guards, &storages)?;

        let mut guards = Vec::from_iter(guards.into_iter().map(Guard::try_upgrade));
        if guards.iter().any(|guard| matches!(guard, Guard::Upgradable(_))) {
            return through_scratch(plan, tensor, guards, &storages, work);
        }
        for guard in &mut guards {
            if let Guard::Write(storage) = guard {
                // The launch makes pointers from addresses, and they need the right to write.
                storage::bytes_mut(storage).as_mut_ptr().expose_provenance();
            }
        }
        work(&[]);
        Ok(())
    }

    /// Read locks are enough, since the stream orders the work.
    #[cfg(feature = "candle-cuda")]
    fn on_stream(&self, plan: &Plan, launch: &dyn Fn() -> Result<()>) -> Result<()> {
        let storages = one_for_each_storage(plan, 0..plan.lens.len())?;
        let is_tracked = plan.device.cuda_stream()?.context().is_managing_stream_synchronization();
        // Each of these takes a write lock for a moment, with no other held.
        let note_writes = || {
            for it in storages.iter().filter(|it| it.writes && is_tracked) {
                let mut guards = guards::lock_all([(&it.lock.tensor, LockMode::Write)].into_iter());
                if let [Guard::Write(storage)] = &mut guards[..] {
                    storage::note_write(storage);
                }
            }
        };
        note_writes();
        let guards = guards::lock_all(storages.iter().map(|it| (&it.lock.tensor, LockMode::Read)));
        let uses = begin_uses(&guards, &storages)?;
        launch()?;
        drop(uses);
        drop(guards);
        note_writes();
        Ok(())
    }
}

/// Runs `work` on copies of what it writes, and then writes those back one at a time. Other writers
/// are locked out throughout, so no update is lost.
fn through_scratch(
    plan: &Plan,
    tensor: usize,
    guards: Vec<Guard>,
    storages: &[PlanTensor],
    work: &dyn Fn(&[Substitute]),
) -> Result<()> {
    let guards = Vec::from_iter(guards.into_iter().map(Guard::downgrade));
    let (mut copies, mut read_guards) = (Vec::new(), Vec::new());
    for (guard, PlanTensor { lock, .. }) in guards.into_iter().zip(storages) {
        let Guard::Upgradable(guard) = guard else {
            read_guards.push(guard);
            continue;
        };
        let written = plan_tensors(plan, tensor..tensor + 1)
            .filter(|it| it.writes && it.lock.storage == lock.storage);
        let copy = Scratch::new(&guard, written.map(|it| (it.operand, it.region)).collect())?;
        copies.push((guard, copy));
    }
    work(&Vec::from_iter(copies.iter().flat_map(|(_, copy)| copy.substitutes())));
    drop(read_guards);
    guards::upgrade_each(copies, |storage, copy| copy.write_back(storage))
}
