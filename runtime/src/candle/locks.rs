//! Holds candle's own locks on a launch's tensors while it uses them.
//!
//! The CPU goes through a list tensor by tensor, as candle's own in-place operations would.

use std::ops::Range;

use candle_core::Tensor;

use super::guards::{self, Guard, Mode};
use super::scratch::Scratch;
use super::storage::{self, Extent};
use crate::memory::{Loan, Region};
use crate::plan::{Operand, Plan, role};
use crate::{Error, Result};

pub(crate) struct Lender {
    tensor: Tensor,
    /// The same for all tensors that share a lock.
    pub(super) storage: usize,
    extent: Extent,
}

fn moved() -> Error {
    Error::invalid("a tensor's storage has been replaced since it was borrowed; borrow it again")
}

impl Lender {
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
pub(super) struct Lent<'a> {
    pub lender: &'a Lender,
    pub region: Region<'a>,
    pub writes: bool,
    operand: usize,
}

/// Those at these positions of a plan's lists, unless they are empty.
pub(super) fn lent<'a>(plan: &Plan<'a>, tensors: Range<usize>) -> impl Iterator<Item = Lent<'a>> {
    let def = plan.kernel().def();
    plan.operands().iter().enumerate().flat_map(move |(operand, given)| {
        let regions = if let Operand::Stream(all) = *given { &all[tensors.clone()] } else { &[] };
        let writes = role(def, operand).1.writes();
        regions.iter().filter_map(move |&region| match region.loan() {
            Some(Loan::Candle(lender)) if region.len() > 0 => {
                Some(Lent { lender, region, writes, operand })
            }
            _ => None,
        })
    })
}

/// The same, with one for each storage: a written one if there is any.
fn one_for_each_storage<'a>(plan: &Plan<'a>, tensors: Range<usize>) -> Result<Vec<Lent<'a>>> {
    let mut all = Vec::from_iter(lent(plan, tensors));
    all.sort_unstable_by_key(|it| (it.lender.storage, !it.writes));
    all.dedup_by_key(|it| (it.lender.storage, it.lender.extent));
    let is_torn = all.windows(2).any(|pair| pair[0].lender.storage == pair[1].lender.storage);
    if is_torn { Err(moved()) } else { Ok(all) }
}

/// Checks that each storage is still where it was borrowed.
fn begin_uses<'g>(guards: &'g [Guard], storages: &[Lent]) -> Result<Vec<storage::Use<'g>>> {
    let uses = guards.iter().zip(storages).map(|(guard, lent)| {
        let found = storage::extent(guard.storage());
        found.filter(|it| it.0 == lent.lender.extent).map(|it| it.1).ok_or_else(moved)
    });
    uses.collect()
}

/// Runs `work` with the locks for one of a plan's tensors on the CPU. It must not wait for rayon's
/// pool. It is given the operands that are to be written elsewhere, each with its substitute.
pub(crate) fn on_cpu(
    plan: &Plan,
    tensor: usize,
    work: impl FnOnce(&[(usize, Region)]),
) -> Result<()> {
    let storages = one_for_each_storage(plan, tensor..tensor + 1)?;
    // Readers of `a + b` and `b + a` could keep two write locks from ever being free together.
    let written = storages.iter().filter(|it| it.writes).count();
    let writing = if written > 1 { Mode::Upgradable } else { Mode::Write };
    let mode = |lent: &Lent| if lent.writes { writing } else { Mode::Read };
    let guards = guards::lock_all(storages.iter().map(|it| (&it.lender.tensor, mode(it))));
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

/// Runs `work` on copies of what it writes, and then writes those back one at a time. Other writers
/// are locked out throughout, so no update is lost.
fn through_scratch(
    plan: &Plan,
    tensor: usize,
    guards: Vec<Guard>,
    storages: &[Lent],
    work: impl FnOnce(&[(usize, Region)]),
) -> Result<()> {
    let guards = Vec::from_iter(guards.into_iter().map(Guard::downgrade));
    let (mut copies, mut read_guards) = (Vec::new(), Vec::new());
    for (guard, Lent { lender, .. }) in guards.into_iter().zip(storages) {
        let Guard::Upgradable(guard) = guard else {
            read_guards.push(guard);
            continue;
        };
        let written = lent(plan, tensor..tensor + 1)
            .filter(|it| it.writes && it.lender.storage == lender.storage);
        let copy = Scratch::new(&guard, written.map(|it| (it.operand, it.region)).collect())?;
        copies.push((guard, copy));
    }
    work(&Vec::from_iter(copies.iter().flat_map(|(_, copy)| copy.substitutes())));
    drop(read_guards);
    guards::upgrade_each(copies, |storage, copy| copy.write_back(storage))
}

/// Runs `launch` with read locks, which is enough where a stream orders the work.
#[cfg(feature = "candle-cuda")]
pub(crate) fn on_cuda(plan: &Plan, launch: impl FnOnce() -> Result<()>) -> Result<()> {
    let storages = one_for_each_storage(plan, 0..plan.lens().len())?;
    let is_tracked = plan.device().cuda_stream()?.context().is_managing_stream_synchronization();
    // Each of these takes a write lock for a moment, with no other held.
    let note_writes = || {
        for lent in storages.iter().filter(|it| it.writes && is_tracked) {
            let mut guards = guards::lock_all([(&lent.lender.tensor, Mode::Write)].into_iter());
            if let [Guard::Write(storage)] = &mut guards[..] {
                storage::note_write(storage);
            }
        }
    };
    note_writes();
    let guards = guards::lock_all(storages.iter().map(|it| (&it.lender.tensor, Mode::Read)));
    let uses = begin_uses(&guards, &storages)?;
    launch()?;
    drop(uses);
    drop(guards);
    note_writes();
    Ok(())
}
